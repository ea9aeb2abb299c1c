"""A column of a source, which every package may refer to."""

from dataclasses import dataclass
from enum import Enum, auto

# Every column adds to the SQL that reads a table, so a wider one is refused and not left to crawl.
MOST_COLUMNS = 20_000


class Kind(Enum):
    """How a column is stored."""

    TEXT = auto()
    BOOLEAN = auto()
    INTEGER = auto()
    DECIMAL = auto()
    FLOAT32 = auto()
    FLOAT64 = auto()
    DATE = auto()
    NAIVE = auto()
    ZONED = auto()
    DURATION = auto()
    OTHER = auto()

    @property
    def floating(self) -> bool:
        return self in (Kind.FLOAT32, Kind.FLOAT64)

    @property
    def numeric(self) -> bool:
        return self.floating or self in (Kind.INTEGER, Kind.DECIMAL)

    @property
    def temporal(self) -> bool:
        return self in (Kind.DATE, Kind.NAIVE, Kind.ZONED)


@dataclass(frozen=True)
class Column:
    name: str
    """As the user wrote it. It never enters a query: `sql` does."""
    sql: str
    kind: Kind
    zone: str | None = None

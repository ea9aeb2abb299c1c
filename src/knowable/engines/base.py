"""What checks may ask of an engine.

Queries are written once, in the plain part of DuckDB's dialect that sqlglot can carry to other
engines. What does not carry is behind these functions, which each engine supplies:

    micros_of_date(t)         microseconds since 1970; also micros_of_naive, and micros_of_zoned in UTC
    date_of(n)                the date that is n days after 1970 began
    wall_clock(n, zone)       UTC microseconds as the clock in `zone` shows them
    utc_of(n, zone)           the reverse: UTC microseconds when the clock in `zone` shows n
    months_later(n, months)   the same time of day that many months on; the month's last day if it is short
    parse_time(text, formats) microseconds by the first strptime format that fits; DuckDB only
    tidy(text)                without the space around it; composed, where the engine can
    fingerprint(x)            a 64-bit hash
    monthday(n)               of a time in microseconds
    earliest(t, v)            aggregate: the v of the least t, and among ties the least; skips NULL
    latest(t, v)              aggregate: the v of the greatest t, and among ties the greatest
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from knowable.columns import Column, Kind
from knowable.engines.billing import Bill

if TYPE_CHECKING:
    import pyarrow as pa


class QueryError(RuntimeError):
    """The engine refused a query, or the data under it."""


@dataclass(frozen=True)
class Aliased:
    """An expression to select, and the name under which later steps read it."""

    sql: str
    name: str

    def __str__(self) -> str:
        return f"{self.sql} AS {self.name}"


def select_list(*selected: Aliased | str) -> str:
    return ", ".join(map(str, selected))


@dataclass(frozen=True)
class Relation:
    sql: str
    columns: tuple[Column, ...]


class Engine(ABC):
    keeps_order = False
    """Whether a table gives its rows in one order of its own."""
    stores = False
    """Whether `keep` computes its query just once."""
    for_any_data = False
    """Whether its queries will be run on other rows than these."""
    sweeps = False
    """Whether every aggregate runs over a range of time in one sorted pass."""
    bill: Bill | None = None
    """Set for an engine that charges by the bytes that it reads."""

    def cost(self, query: str) -> int:
        """The bytes that the query would add to `bill`. Asking is free."""
        return 0

    def will_read_often(self, relation: str) -> None:  # noqa: B027
        """A hint about a source of modest size, which may be costly to compute."""

    def positioned(self, relation: str) -> str | None:
        """An attached relation with `place`, which counts its rows from 0, if it has that for free."""
        return None

    def computed_once(self, rows: str) -> str:
        """A hint that later steps read costly columns of `rows` many times. Both follow FROM."""
        return rows

    def key_of_a_whole_pass(self, integer: str) -> str:
        """A hint that a join on this identifier reads its whole table, and is then grouped."""
        return integer

    def join_of_a_whole_pass(self, records: str, cohort: str) -> str:
        """Such a join, up to its USING, with its sides in the order that suits the engine."""
        return f"{records} JOIN {cohort}"

    @abstractmethod
    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """The result of a query that returns aggregates or a bounded sample."""

    @abstractmethod
    def arrow(self, query: str) -> "pa.Table":
        """The result of a query, as columns."""

    @abstractmethod
    def keep(self, query: str) -> str:
        """SQL that stands for the result of `query` after FROM. It may be computed just once."""

    @abstractmethod
    def attach_arrow(self, table: "pa.Table") -> Relation:
        """Make local data visible to queries, without writing to the user's database."""

    def attach_named(self, table: "pa.Table") -> str:
        """SQL that stands for local data under its own column names, which must be our own."""
        relation = self.attach_arrow(table)
        named = ", ".join(f"{column.sql} AS {column.name}" for column in relation.columns)
        return f"(SELECT {named} FROM {relation.sql})"

    def bring(self, origin: "Engine", query: str) -> str:
        """SQL that stands here for the result of a query on `origin`."""
        return self.keep(query) if origin is self else self.attach_named(origin.arrow(query))

    def has_rows(self, rows: str) -> bool:
        """`rows` is what follows FROM, with any WHERE."""
        return bool(self.rows(f"SELECT 1 FROM {rows} LIMIT 1"))

    def count(self, rows: str) -> int:
        return int(self.value(f"SELECT COUNT(*) FROM {rows}"))

    def row(self, query: str) -> tuple[Any, ...]:
        return self.rows(query)[0]

    @abstractmethod
    def named_counts(self, query: str) -> dict[str, int]:
        """The one row of a query that counts, by the names of its columns."""

    def value(self, query: str) -> Any:
        """The first value of the result, or None if there are no rows."""
        rows = self.rows(query)
        return rows[0][0] if rows else None


def by_type_name(kinds: Mapping[Kind, str]) -> dict[str, Kind]:
    """The kind of each of an engine's types, given each kind's types with spaces between."""
    return {name: kind for kind, names in kinds.items() for name in names.split()}


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def double(number: float) -> str:
    """A literal for exactly this float. A bare one would be read as a decimal."""
    return f"CAST('{float(number)!r}' AS DOUBLE)"

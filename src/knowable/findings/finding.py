"""One check's result on one source, column or split."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Literal

from knowable.findings.disclosure import Disclosure
from knowable.findings.pictures import Picture
from knowable.findings.values import Identifier, Instant, Text, Value

if TYPE_CHECKING:
    import pyarrow as pa

Library = Literal["pyarrow", "pandas", "polars"]


class Verdict(StrEnum):
    """From the gravest down."""

    VIOLATION = "violation"
    UNCHECKED = "unchecked"
    SUSPECT = "suspect"
    CLEAR = "clear"
    SKIPPED = "skipped"

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)


class Severity(StrEnum):
    MAJOR = "major"
    MINOR = "minor"
    """A proven leak that cannot carry labels, such as a scaler that was fitted on all rows."""


@dataclass(frozen=True)
class Evidence:
    """A small table that a person can judge."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Value]]

    @property
    def stands_alone(self) -> bool:
        """Whether it says something without the identifiers and dates of single rows."""
        return not any(isinstance(cell, Identifier | Instant) for row in self.rows for cell in row)


@dataclass(frozen=True, repr=False)
class Finding:
    verdict: Verdict
    says: Text
    advises: Text | None = None
    check: str = ""
    source: str | None = None
    columns: tuple[str, ...] = ()
    counts: Mapping[str, int] = field(default_factory=dict)
    """`compared` is what the check looked at, and `rows` and `entities` are the offending ones.

    `unchecked` of `total` could not be compared.
    """
    severity: Severity = Severity.MAJOR
    figures: Mapping[str, float] = field(default_factory=dict)
    """Measurements that are not counts."""
    evidence: tuple[Evidence, ...] = ()
    tables: Mapping[str, Callable[[], "pa.Table"]] = field(default_factory=dict, compare=False)
    """The whole evidence, fetched on demand."""
    pictures: Callable[[], Iterable[Picture]] | None = field(default=None, compare=False)
    about: str = ""
    """What its check looks for, in a sentence."""
    causes: tuple[str, ...] = ()
    """The checks whose findings wholly explain why this one is unchecked, or may be all that it saw."""
    signs: tuple["Finding", ...] = ()
    """What other checks found on the same columns."""
    shown_under: str | None = None
    """The check whose finding took this one in as a sign."""
    unlocked_by: str | None = None
    """The declaration that a skipped check lacks."""
    waived: str | None = None
    library: Library = "pyarrow"

    @property
    def is_minor(self) -> bool:
        return self.severity is Severity.MINOR and self.verdict is Verdict.VIOLATION

    @property
    def order(self) -> tuple[int, bool]:
        """Gravest first, but a minor leak after all else that needs attention."""
        verdict = Verdict.SUSPECT if self.is_minor else self.verdict
        return verdict.rank, self.is_minor

    @property
    def message(self) -> str:
        return Disclosure(show_ids=True).words(self.says)

    @property
    def remedy(self) -> str:
        return Disclosure(show_ids=True).words(self.advises)

    def rows(self, library: Library | None = None) -> Any:
        """All offending rows, as the kind of frame that was audited, or else as an Arrow table."""
        return self._frame("rows", library)

    def entities(self, library: Library | None = None) -> Any:
        """One row for each offending entity."""
        return self._frame("entities", library)

    def _frame(self, name: str, library: Library | None) -> Any:
        import narwhals
        import pyarrow as pa

        table = self.tables[name]() if name in self.tables else pa.table({})
        return narwhals.from_arrow(table, backend=library or self.library).to_native()

    def __repr__(self) -> str:
        return f"<{self.verdict} {self.check}: {self.message}>"

"""One check's result on one source, column or split."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from math import inf
from typing import TYPE_CHECKING, Any

from knowable.columns import Column
from knowable.errors import InputError
from knowable.findings.disclosure import in_words
from knowable.findings.pictures import Picture
from knowable.findings.repairs import RebuildFeatures, Repair
from knowable.findings.scores import Cost
from knowable.findings.topics import Leakage, Question
from knowable.findings.values import Identifier, Instant, Location, Name, Text, Value
from knowable.study.values import Library

if TYPE_CHECKING:
    import pyarrow as pa


class Verdict(StrEnum):
    """From the gravest down."""

    VIOLATION = "violation"
    UNCHECKED = "unchecked"
    SUSPECT = "suspect"
    CLEAR = "clear"
    SKIPPED = "skipped"

    @property
    def rank(self) -> int:
        """0 for the gravest."""
        return list(Verdict).index(self)


class Severity(StrEnum):
    """How much a proven leak matters."""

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


@dataclass(frozen=True)
class Extras:
    """What a check may yield beside its findings, for the report as a whole."""

    notes: Sequence[Text] = ()
    """What the reader should know of how the check went about its work."""
    ask_first: tuple[str, ...] = ()
    """The unsorted columns on which the score leans most."""
    questions: Sequence[Text] = ()
    """What only someone who knows the process can settle, where nothing is suspected."""
    bins_by_moment: Evidence | None = None
    derivations: Mapping[Column, Text] = field(default_factory=dict)
    """How the features that it recognised were made."""


@dataclass(frozen=True, repr=False)
class Finding:
    """One check's result on one source, column or split."""

    verdict: Verdict
    says: Text
    """What was found. `message` gives it as a string."""
    advises: Text | None = None
    """What to do. `remedy` gives it as a string. Without it, the `repair` speaks for itself."""
    repair: Repair | None = None
    """What would mend it, if that is known."""
    source: str | None = None
    """The source of records that it is about."""
    columns: tuple[str, ...] = ()
    """The columns that it is about."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """`compared` is what the check looked at, and `rows` and `entities` are the offending ones.

    `unchecked` of `total` could not be compared.
    """
    severity: Severity = Severity.MAJOR
    figures: Mapping[str, float] = field(default_factory=dict)
    """Measurements that are not counts."""
    evidence: tuple[Evidence, ...] = ()
    """Small tables that are shown under it."""
    tables: Mapping[str, Callable[[], "pa.Table"]] = field(default_factory=dict, compare=False)
    """Fetches the whole evidence, for `rows`, `entities` and the evidence files."""
    draw: Callable[[], Iterable[Picture]] | None = field(default=None, compare=False)
    """Makes its pictures. The audit calls it for a finding that the page will show."""
    causes: tuple[str, ...] = ()
    """The checks whose findings wholly explain why this one is unchecked, or may be all that it saw."""
    follows_from: str | None = None
    """The column whose finding is the ground for this one, which is waived along with it."""
    unlocked_by: str | None = None
    """The declaration that a skipped check lacks."""
    location: Location | None = None
    """The line of watched code that leaks."""
    score_location: Location | None = None
    """The line of watched code that takes the score."""
    spoils: tuple[Location, ...] = ()
    """All lines whose scores it is behind. `score_location` is the last."""
    code: str = ""
    """The repair, as a few lines of code."""

    # The audit fills in the rest.
    check: str = ""
    """The name of the check that found it."""
    about: str = ""
    """What its check looks for, in a sentence."""
    topics: tuple[Leakage | Question, ...] = ()
    """Where the write-up shows it."""
    pictures: tuple[Picture, ...] = ()
    signs: tuple["Finding", ...] = ()
    """What other checks found on the same columns."""
    shown_under: str | None = None
    """The check whose finding took this one in as a sign."""
    waived: str | None = None
    """The reason that a waiver gives for it."""
    cost: Cost | None = None
    """What it adds to the score, if the study was priced."""
    library: Library = "pyarrow"

    @property
    def needs_attention(self) -> bool:
        """Whether it is a violation, a suspect, or rows that could not be compared."""
        return self.verdict not in (Verdict.CLEAR, Verdict.SKIPPED)

    @property
    def is_minor(self) -> bool:
        """Whether it is a proven leak that cannot carry labels."""
        return self.severity is Severity.MINOR and self.verdict is Verdict.VIOLATION

    @property
    def order(self) -> tuple[int, bool, float]:
        """Gravest first, and among those the costliest. A minor leak follows all else that needs attention."""
        verdict = Verdict.SUSPECT if self.is_minor else self.verdict
        cost = self.cost.estimate.value if self.cost else None
        return verdict.rank, self.is_minor, inf if cost is None else -cost

    @property
    def subject(self) -> tuple[str, str | None, tuple[str, ...]]:
        """What tells it from the other findings of an audit, and finds it again in the next."""
        return self.check, self.source, self.columns

    @property
    def cause(self) -> Text | None:
        """What it may have in common with other findings."""
        # In watched code, each line is a cause of its own.
        if not (self.repair and self.repair.cause) or self.spoils:
            return None
        if not isinstance(self.repair, RebuildFeatures):
            return Text(self.repair.cause)
        return Text(self.repair.cause, source=Name(self.source)) if self.source else None

    @property
    def message(self) -> str:
        """What was found, with real identifiers."""
        return in_words(self.says)

    @property
    def remedy(self) -> str:
        """What to do about it, or an empty string."""
        return in_words(self.advises)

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

    def __getstate__(self) -> dict[str, Any]:
        """A pickled finding shows all that it did, but cannot take the audit's database along."""
        return vars(self) | {"draw": None, "tables": dict.fromkeys(self.tables, _left_behind)}

    def __deepcopy__(self, memo: object) -> "Finding":
        return self

    def __repr__(self) -> str:
        return f"<{self.verdict} {self.check}: {self.message}>"


def _left_behind() -> "pa.Table":
    raise InputError("A report that was pickled no longer has its rows. Run the audit again.")

"""What would mend a finding. Its remedy's words, `knowable repair` and the price all follow from this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

from knowable.findings.values import Name, Text
from knowable.study import ColumnSpec

if TYPE_CHECKING:
    import pyarrow as pa

    from knowable.stats.variables import Floats, Fold, Ints


@dataclass(frozen=True, eq=False)
class Rebuilt:
    """A feature as it stood at each moment."""

    says: Text
    """Completes "It is now ..."."""
    cells: "pa.Array | pa.ChunkedArray"
    """Its value on every example."""
    reads: tuple[str, ...] = ()
    """The other columns that it is made from. If one of them leaks, so would this."""
    as_declared: bool = False
    """Whether the study itself says how it stood, which overrules a recipe that was only recognised."""


@dataclass(frozen=True, eq=False)
class Refitted:
    """A feature that is learned from rows, and so has other values under each split."""

    says: Text
    fit: Callable[["Fold"], "Floats"]
    """Its value on every example, learned from the fold's training rows alone."""
    reads: tuple[str, ...] = ()
    reads_labels: bool = False


@dataclass(frozen=True, eq=False)
class Changes:
    """What a repair does to the examples and to the study. Features go by their names."""

    rebuilt: Mapping[str, Rebuilt] = field(default_factory=dict)
    refitted: Mapping[str, Refitted] = field(default_factory=dict)
    dropped: Mapping[str, Text | None] = field(default_factory=dict)
    """Each with the reason why it cannot be rebuilt, where that is not plain."""
    set_aside: "Ints | None" = None
    """The positions of rows, from 0."""
    declared: Mapping[str, ColumnSpec] = field(default_factory=dict)
    """New entries for `[columns]`."""
    whole_records: tuple[str, ...] = ()
    """The sources whose later records no feature reads any more, which get the role `history`."""
    notes: tuple[Text, ...] = ()
    obstacle: Text | None = None
    """Why nothing can be changed."""

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.rebuilt, *self.refitted, *self.dropped)

    @property
    def mend_anything(self) -> bool:
        """Whether they change a feature, a source or the rows. An entry or a note alone mends nothing."""
        return bool(self.columns or self.whole_records or self.set_aside is not None)


@dataclass(frozen=True, init=False)
class Repair:
    """What to do about a finding."""

    columns: tuple[str, ...]
    """The features that it changes."""
    plan: Callable[[], Changes] | None = field(compare=False, repr=False)
    """Works out the changes, when they are wanted. Without it, the features can only be dropped."""
    remedy: ClassVar[str]
    cause: ClassVar[str | None] = None
    """What the findings with this kind of repair, and with one `{source}`, have in common."""

    def __init__(self, *columns: str, plan: Callable[[], Changes] | None = None) -> None:
        object.__setattr__(self, "columns", columns)
        object.__setattr__(self, "plan", plan)

    @property
    def advice(self) -> Text:
        """The remedy of a finding that has no closer advice of its own."""
        return Text(self.remedy, names=tuple(map(Name, self.columns)) or "the features")

    def changes(self) -> Changes:
        """What it does to the study."""
        if self.plan:
            return self.plan()
        unknown = Text("nothing says how {names:it is|they are} made", names=self.columns)
        return Changes(dropped=dict.fromkeys(self.columns, unknown))

    def without_plan(self) -> Self:
        """A plan reaches the rows, so it stays behind when a finding is stored or redacted."""
        return type(self)(*self.columns)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.without_plan())


class DropColumns(Repair):
    """The named features can never be known in time."""

    remedy = "Leave {names} out of the model, and list {names:it|them} in examples.ignore."

    def changes(self) -> Changes:
        """The features are left out, and that needs no reason."""
        return Changes(dropped=dict.fromkeys(self.columns))


class RebuildFeatures(Repair):
    """The named features read too late, and would be fair as they stood at the moment."""

    remedy = "Rebuild {names} from the records available before the moment."
    cause = "Features read records of {source} that they may not use"


class RefitStep(Repair):
    """A scaler, an encoder or a selection behind the named features saw held-out rows."""

    remedy = "Fit the step behind {names} on the training rows only."
    cause = "Steps were fitted on held-out rows"


class SplitAgain(Repair):
    """The split does not keep apart what the claim needs kept apart."""

    remedy = "Split again with knowable split, which honours the claim."
    cause = "The split does not keep training and test apart"


class SetRowsAside(Repair):
    """Some rows should not be examples at all."""

    remedy = "Leave those examples out."


class DeclareTime(Repair):
    """The named column, or with none the frame's index, is to be declared as the examples' time.

    The study is then read again with that time, and its split is judged and mended like any other.
    """

    remedy = "Declare the time, and split again with knowable split."

    def changes(self) -> Changes:
        """No feature and no row changes."""
        return Changes(obstacle=Text("Declare the time first."))

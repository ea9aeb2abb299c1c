"""What would mend a finding. The price acts on these, and each can say itself in words."""

from dataclasses import dataclass
from typing import ClassVar

from knowable.findings.values import Name, Text


@dataclass(frozen=True, init=False)
class Repair:
    """What to do about a finding."""

    columns: tuple[str, ...]
    """The features that it changes. The price leaves them out of the repaired model."""
    remedy: ClassVar[str]

    def __init__(self, *columns: str) -> None:
        object.__setattr__(self, "columns", columns)

    @property
    def advice(self) -> Text:
        """The remedy of a finding that has no closer advice of its own."""
        return Text(self.remedy, names=tuple(map(Name, self.columns)) or "the features")


class DropColumns(Repair):
    """The named features can never be known in time."""

    remedy = "Leave {names} out of the model, and list {names:it|them} in examples.ignore."


class RebuildFeatures(Repair):
    """The named features read too late, and would be fair as they stood at the moment."""

    remedy = "Rebuild {names} from the records available before the moment."


class RefitStep(Repair):
    """A scaler, an encoder or a selection behind the named features saw held-out rows."""

    remedy = "Fit the step behind {names} on the training rows only."


class SplitAgain(Repair):
    """The split does not keep apart what the claim needs kept apart."""

    remedy = "Split again with knowable split, which honours the claim."


class SetRowsAside(Repair):
    """The finding's `rows()` should not be examples at all."""

    remedy = "Leave those examples out."

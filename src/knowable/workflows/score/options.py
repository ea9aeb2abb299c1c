"""What `score` was asked for, beside the study."""

from dataclasses import dataclass
from math import isfinite
from typing import Literal

from knowable.errors import InputError

DEFAULT_THRESHOLD = 0.5


@dataclass(frozen=True)
class Options:
    predictions: tuple[str, ...]
    """One for each target."""
    against: tuple[str, ...]
    metric: str | None
    threshold: float | None
    """None if the user gave none."""
    aggregate: Literal["mean", "max"] | None
    predicts: Literal["risk", "survival"] | None
    alert_time: str | None
    outcome_time: str | None
    horizon: float | None
    """A bare number, in the unit of the follow-up time."""
    calendar_unit: str | None
    """Months or years as the unit of the follow-up time, which a study's `time_unit` cannot be."""
    asks_for_horizon: bool
    """Whether a horizon was given to `score` itself, and not only by the study's file."""

    def __post_init__(self) -> None:
        if bool(self.alert_time) != bool(self.outcome_time):
            raise InputError("A lead time needs both --alert-time and --outcome-time.")
        if not (self.predictions or self.alert_time):
            raise InputError("Name the column of predictions with --prediction.")
        if self.threshold is not None and not isfinite(self.threshold):
            raise InputError("--threshold must be a finite number.")
        if self.horizon is not None and not (isfinite(self.horizon) and self.horizon > 0):
            raise InputError("--horizon must be greater than zero.")
        if self.aggregate not in (None, "mean", "max"):
            raise InputError(f"--aggregate is mean or max, not {self.aggregate!r}.")
        if self.predicts not in (None, "risk", "survival"):
            raise InputError(f"--predicts is risk or survival, not {self.predicts!r}.")

    @property
    def cut(self) -> float:
        return DEFAULT_THRESHOLD if self.threshold is None else float(self.threshold)

    def columns_of_targets(self, targets: int) -> list[tuple[str, ...]]:
        """The one or two columns of predictions for each target."""
        if not targets:
            raise InputError("Name the column of true values with --target.")
        names = (*self.predictions, *self.against)
        if len(names) in (targets, 2 * targets) and len(self.against) in (0, targets):
            return [names[place::targets] for place in range(targets)]
        if targets == 1:
            raise InputError("Give --prediction once, or twice to compare.")
        raise InputError(
            f"There are {targets} targets, so give --prediction {targets} times, in the order of "
            f"the targets. To compare two models, give the second one's {targets} after those."
        )

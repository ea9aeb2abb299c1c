"""A time to an event, which for the censored rows is only known to be longer than their follow-up."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from knowable.stats.hazards import Cox, HazardTrees, RiskSets
from knowable.stats.metrics import METRICS, Predictions
from knowable.stats.targets import Target
from knowable.stats.variables import Floats, Ints, Mask, Variable

# The events and the censored rows are each cut into this many spans of time, for strata,
_MOST_SPANS = 5
# or into fewer, so that a span has about this many rows to share between the sides.
_ROWS_PER_SPAN = 20


@dataclass(frozen=True, eq=False, kw_only=True)
class Survival(Target):
    """`variable` is the event's column, and `y` the martingale residual.

    So whatever takes `y` for a quantity sees how much sooner than usual the event came, and is not
    misled by who was followed for longer.
    """

    time: Floats
    """NaN where the time or the event is unknown."""
    event: Floats
    """1 for the event and 0 for a censored row. NaN where `time` is."""

    name, metrics_read, has_classes, is_survival = "survival", ("risk",), False, True

    @classmethod
    def of(cls, time: Floats, event: Floats, variable: Variable) -> Self:
        known = ~np.isnan(time) & ~np.isnan(event)
        y = np.full(len(time), np.nan)
        y[known] = RiskSets(time[known], event[known] == 1).residuals
        time, event = (np.where(known, values, np.nan) for values in (time, event))
        return cls(y, variable, time=time, event=event)

    @classmethod
    def recognise(cls, variable: Variable, happened: Floats | None, task: str | None) -> None:
        """No single column is a survival target."""

    @property
    def outcome(self) -> Floats:
        return np.column_stack([self.time, self.event])

    @property
    def labels(self) -> Any:
        """As scikit-survival takes them."""
        labels = np.empty(len(self.y), dtype=[("event", bool), ("time", float)])
        labels["event"], labels["time"] = self.event == 1, self.time
        return labels

    @property
    def class_of_row(self) -> Floats:
        return self.event

    def take(self, rows: Ints | Mask) -> Self:
        return replace(super().take(rows), time=self.time[rows], event=self.event[rows])

    def as_known_from(self, training: Ints) -> Self:
        y = np.full(len(self.y), np.nan)
        y[training] = RiskSets(self.time[training], self.event[training] == 1).residuals
        return replace(self, y=y)

    def concordance(self, risk: Floats) -> float:
        """Harrell's. NaN if no pair of rows can be compared."""
        count = len(risk)
        together = Predictions(self.outcome, risk, np.ones(count), np.zeros(count, np.intp), 1)
        return float(METRICS["concordance"].without_each(together)[-1])

    def familiar_score(self, estimates: Floats, skill: float, folds: Ints) -> tuple[str, float]:
        # Fold by fold, since two folds' models need not rank on one scale.
        parts = [folds == fold for fold in np.unique(folds)]
        scores = [self.take(rows).concordance(estimates[rows, 0]) for rows in parts]
        # If no fold has a pair to compare, the score is that of chance.
        return "concordance", float(np.mean([s for s in scores if not np.isnan(s)] or [0.5]))

    def strata(self) -> Ints:
        strata = np.zeros(len(self.y), dtype=np.intp)
        for happened in (0, 1):
            rows = self.event == happened
            if rows.any():
                spans = int(np.clip(rows.sum() // _ROWS_PER_SPAN, 1, _MOST_SPANS))
                cuts = np.quantile(self.time[rows], np.linspace(0, 1, spans + 1)[1:-1])
                strata[rows] = 1 + happened * _MOST_SPANS + np.searchsorted(cuts, self.time[rows])
        return strata

    def boosted_trees(self, **settings: Any) -> Any:
        return HazardTrees(**settings)

    def linear_model(self) -> Any:
        return Cox()

    def estimates(self, model: Any, rows: Any) -> Floats:
        predicted = np.asarray(model.predict(rows), dtype=float).reshape(-1, 1)
        # This is how scikit-survival marks the few of its models that predict a time.
        return predicted if getattr(model, "_predict_risk_score", True) else -predicted

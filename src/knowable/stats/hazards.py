"""The hazard of an event over the follow-up, and two small models of how features multiply it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask, renumber

# The weights of standardised features are shrunk as by a normal prior with this precision. It is
# slight beside a hundred events, and keeps a weight finite where a feature parts the rows exactly.
_PENALTY = 2.0
# A baseline need not converge, and more steps than these hardly move its score.
_MOST_STEPS = 150
# A row that left at once counts as exposed for this share of the mean, so that its rate is finite.
_LEAST_EXPOSURE = 0.05
# Beyond this, the exponential of a log hazard ratio would swamp all other rows.
_LARGEST_LOG_RATIO = 30


@dataclass(frozen=True, eq=False)
class RiskSets:
    """Who is still followed at each distinct time. A row is at risk up to and including its own."""

    time: Floats
    event: Mask

    @cached_property
    def step(self) -> Ints:
        """Each row's position among the distinct times."""
        return renumber(self.time)

    def at_each_time(self, weights: Floats | Mask) -> Floats:
        """The total weight of the rows that leave at each time."""
        return np.bincount(self.step, weights).astype(float)

    def at_risk(self, weights: Floats | Mask) -> Floats:
        """The total weight of the rows that are still followed at each time."""
        return self.at_each_time(weights)[::-1].cumsum()[::-1]

    @cached_property
    def events(self) -> Floats:
        return self.at_each_time(self.event)

    @cached_property
    def followed(self) -> Floats:
        return self.at_risk(np.ones(len(self.time)))

    @cached_property
    def hazard(self) -> Floats:
        """The share of those at risk who have the event, at each time."""
        return self.events / self.followed

    @cached_property
    def exposure(self) -> Floats:
        """The events expected of each row in its time: the Nelson-Aalen cumulative hazard."""
        return self.hazard.cumsum()[self.step]

    @property
    def residuals(self) -> Floats:
        """Martingale residuals: each row's event, less what was expected of it."""
        return np.asarray(self.event - self.exposure)


class HazardModel:
    """Fits on scikit-survival's structured labels, and predicts each row's martingale residual.

    That rises with the row's hazard, and so serves as a risk.
    """

    def fit(self, rows: Any, labels: Any) -> Self:
        risk_sets = RiskSets(labels["time"], labels["event"])
        self._event_share = float(risk_sets.event.mean())
        if self._event_share:
            self._fit(rows, risk_sets)
        return self

    def predict(self, rows: Any) -> Floats:
        if not self._event_share:
            return np.zeros(rows.shape[0])
        ratio = self._hazard_ratio(rows)
        # Where censoring has the hazard c beside the event's r, the mean residual is (r - 1) / (r + c).
        # Without a floor under c it would have no lower bound.
        censoring = max(1 / self._event_share - 1, 0.25)
        return np.asarray((ratio - 1) / (ratio + censoring))

    def _fit(self, rows: Any, risk_sets: RiskSets) -> None:
        raise NotImplementedError

    def _hazard_ratio(self, rows: Any) -> Floats:
        raise NotImplementedError


class Cox(HazardModel):
    """Proportional hazards with a ridge penalty, and Breslow's handling of tied times."""

    def _fit(self, rows: Any, risk_sets: RiskSets) -> None:
        from scipy.optimize import minimize

        def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
            log_ratio = (rows @ weights).clip(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)
            ratio = np.exp(log_ratio)
            at_risk = risk_sets.at_risk(ratio)
            loss = risk_sets.events @ np.log(at_risk) - log_ratio[risk_sets.event].sum()
            expected = ratio * (risk_sets.events / at_risk).cumsum()[risk_sets.step]
            gradient = rows.T @ (expected - risk_sets.event)
            return loss + _PENALTY * weights @ weights / 2, gradient + _PENALTY * weights

        start, options = np.zeros(rows.shape[1]), {"maxiter": _MOST_STEPS}
        self.weights = minimize(
            loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options
        ).x
        self._centre = float(np.mean(rows @ self.weights))

    def _hazard_ratio(self, rows: Any) -> Floats:
        log_ratio = rows @ self.weights - self._centre
        return np.asarray(np.exp(log_ratio.clip(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)))


class HazardTrees(HazardModel):
    """Boosted trees for the rate of events in each row's exposure, which is its hazard ratio."""

    def __init__(self, **settings: Any) -> None:
        from sklearn.ensemble import HistGradientBoostingRegressor

        # The penalty keeps a leaf with little exposure from getting an enormous rate.
        self._trees = HistGradientBoostingRegressor(
            loss="poisson", l2_regularization=5.0, **settings
        )

    def _fit(self, rows: Any, risk_sets: RiskSets) -> None:
        exposure = np.maximum(risk_sets.exposure, _LEAST_EXPOSURE * risk_sets.exposure.mean())
        self._trees.fit(rows, risk_sets.event / exposure, sample_weight=exposure)

    def _hazard_ratio(self, rows: Any) -> Floats:
        return np.asarray(self._trees.predict(rows).clip(max=np.exp(_LARGEST_LOG_RATIO)))

"""95% intervals that treat the cluster as the unit.

They come from a delete-one-cluster jackknife, with a t quantile, on a scale that has no bounds.
Unlike a cluster bootstrap, that keeps its coverage with a few clusters of unequal size.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, stdtrit

from knowable.stats.estimates import Estimate
from knowable.stats.metrics import Metric, Predictions
from knowable.stats.variables import Floats

_TAIL = 0.025


@dataclass(frozen=True, eq=False)
class Jackknife:
    metric: Metric
    value: float
    without_each: Floats
    weights: Floats
    """Each cluster's; zero if it has none of these rows."""
    rarest: int
    """The clusters that the scarcer class has, if the metric rests on that."""

    @classmethod
    def of(cls, metric: Metric, predictions: Predictions) -> "Jackknife":
        values = metric.without_each(predictions)
        weights = np.bincount(predictions.clusters, predictions.weights, predictions.cluster_count)
        sides = (
            [predictions.y == 1, predictions.y != 1] if metric.reads == "score" else [slice(None)]
        )
        rarest = min(np.count_nonzero(np.bincount(predictions.clusters[side])) for side in sides)
        return cls(metric, float(values[-1]), values[:-1], weights.astype(float), int(rarest))

    @property
    def variance(self) -> float:
        values = self.without_each[self.weights > 0]
        return float((len(values) - 1) * values.var()) if len(values) > 1 else np.nan

    def estimate(self) -> Estimate:
        value, margin = self.value, self._margin()
        match self.metric.bounds:
            case _ if np.isnan(margin):
                return _estimate(value, np.nan, np.nan)
            case "share" if min(value, 1 - value) < 1e-12:
                # No errors leave no spread to measure: this is the exact bound for so many units.
                bound = _TAIL ** (1 / self.rarest)
                return _estimate(value, bound, 1) if value > 0.5 else _estimate(value, 0, 1 - bound)
            case "share":
                centre, reach = np.log(value / (1 - value)), margin / (value * (1 - value))
                return _estimate(value, expit(centre - reach), expit(centre + reach))
            case "positive":
                factor = _stretch(margin, value)
                return _estimate(value, value / factor, value * factor)
            case _:
                factor = _stretch(margin, 1 - value)
                return _estimate(value, 1 - (1 - value) * factor, 1 - (1 - value) / factor)

    def minus(self, other: "Jackknife") -> Estimate:
        """The paired difference: each cluster is left out of both at once."""
        both = replace(
            self,
            value=self.value - other.value,
            without_each=self.without_each - other.without_each,
            weights=self.weights / self.weights.sum() + other.weights / other.weights.sum(),
        )
        return _estimate(both.value, both.value - both._margin(), both.value + both._margin())

    def _margin(self) -> float:
        effective = self.weights.sum() ** 2 / np.sum(self.weights**2)
        return float(stdtrit(max(effective - 1, 1), 1 - _TAIL) * np.sqrt(self.variance))


def _stretch(margin: float, size: float) -> float:
    return float(np.exp(min(margin / size, 50))) if size > 0 else 1.0


def _estimate(*numbers: float) -> Estimate:
    return Estimate(*(None if np.isnan(number) else float(number) for number in numbers))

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

# What a two-sided 95% interval leaves out on each side.
_TAIL = 0.025


@dataclass(frozen=True, eq=False)
class Jackknife:
    metric: Metric
    value: float
    without_each: Floats
    weights: Floats
    """The total weight of each cluster, which is zero if it has none of these rows."""
    rarest: int
    """The number of clusters. For a metric of ranking, only those with the scarcer class count."""

    @classmethod
    def of(cls, metric: Metric, predictions: Predictions) -> "Jackknife":
        values = metric.without_each(predictions)
        weights = np.bincount(predictions.clusters, predictions.weights, predictions.cluster_count)
        counted = [predictions.clusters]
        if metric.reads == "score":
            counted = [
                predictions.clusters[side] for side in (predictions.y == 1, predictions.y != 1)
            ]
        rarest = min(np.count_nonzero(np.bincount(clusters)) for clusters in counted)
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
            # The value is 0 or 1, but for floating-point error.
            case "share" if min(value, 1 - value) < 1e-12:
                # No errors leave no spread to measure: this is the exact bound for so many units.
                bound = _TAIL ** (1 / self.rarest)
                return _estimate(value, bound, 1) if value > 0.5 else _estimate(value, 0, 1 - bound)
            case "share":
                centre, half_width = np.log(value / (1 - value)), margin / (value * (1 - value))
                return _estimate(value, expit(centre - half_width), expit(centre + half_width))
            case "positive":
                factor = _log_margin(margin, value)
                return _estimate(value, value / factor, value * factor)
            case _:
                factor = _log_margin(margin, 1 - value)
                return _estimate(value, 1 - (1 - value) * factor, 1 - (1 - value) / factor)

    def minus(self, other: "Jackknife") -> Estimate:
        """The paired difference: each cluster is left out of both at once."""
        value, without_each = self.value - other.value, self.without_each - other.without_each
        weights = self.weights / self.weights.sum() + other.weights / other.weights.sum()
        margin = replace(self, without_each=without_each, weights=weights)._margin()
        return _estimate(value, value - margin, value + margin)

    def _margin(self) -> float:
        # Kish's effective number of clusters gives the degrees of freedom.
        effective = self.weights.sum() ** 2 / np.sum(self.weights**2)
        return float(stdtrit(max(effective - 1, 1), 1 - _TAIL) * np.sqrt(self.variance))


def _log_margin(margin: float, size: float) -> float:
    """The margin as a factor, for an interval on the log scale. The cap only prevents overflow."""
    return float(np.exp(min(margin / size, 50))) if size > 0 else 1.0


def _estimate(*numbers: float) -> Estimate:
    return Estimate(*(None if np.isnan(number) else float(number) for number in numbers))

"""95% intervals that treat the cluster as the unit.

They come from a delete-one-cluster jackknife, with a t quantile, on a scale that has no bounds.
Unlike a cluster bootstrap, that keeps its coverage with a few clusters of unequal size.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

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
    effective: float
    """The effective number of clusters, among the rows that the metric rests on."""

    @classmethod
    def of(cls, metric: Metric, predictions: Predictions) -> "Jackknife":
        def by_cluster(weights: Floats) -> Floats:
            return predictions.by_cluster(weights)[:-1]

        values = metric.without_each(predictions)
        weights = predictions.cluster_weights[:-1]
        counted, informative = [weights], weights
        if metric.rests_on:
            counted = [by_cluster(predictions.weights * s) for s in metric.rests_on(predictions)]
            informative = sum(counted[1:], start=counted[0])
        elif metric.reads == "score":
            counted = [by_cluster(side) for side in (predictions.y, 1 - predictions.y)]
        rarest = int(min(map(np.count_nonzero, counted)))
        return cls(metric, float(values[-1]), values[:-1], weights, rarest, _kish(informative))

    @classmethod
    def mean(cls, parts: Sequence["Jackknife"], sizes: Sequence[int] | None = None) -> "Jackknife":
        """The mean of several scores whose clusters are numbered alike, each left out of all at once."""
        if len(parts) == 1:
            return parts[0]
        size = max(len(part.weights) for part in parts)
        without_each, weights = np.zeros(size), np.zeros(size)
        shares = np.ones(len(parts)) if sizes is None else np.array(sizes, dtype=float)
        shares /= shares.sum()
        for part, share in zip(parts, shares, strict=True):
            lacking = (0, size - len(part.weights))
            without_each += share * np.pad(part.without_each, lacking, constant_values=part.value)
            weights += np.pad(part.weights, lacking)
        return cls(
            parts[0].metric,
            float(shares @ [part.value for part in parts]),
            without_each,
            weights,
            min(part.rarest for part in parts),
            float(np.mean([part.effective for part in parts])),
        )

    @cached_property
    def variance(self) -> float:
        values = self.without_each[self.weights > 0]
        with np.errstate(over="ignore"):
            variance = float((len(values) - 1) * values.var()) if len(values) > 1 else np.nan
        return variance if np.isfinite(variance) else np.nan

    def estimate(self) -> Estimate:
        return _estimate(self.value, *self._limits())

    def minus(self, other: "Jackknife") -> Estimate:
        """The paired difference: each cluster is left out of both at once."""
        value, without_each = self.value - other.value, self.without_each - other.without_each
        weights = self.weights / self.weights.sum() + other.weights / other.weights.sum()
        paired = replace(self, without_each=without_each, weights=weights, effective=_kish(weights))
        if self.metric.rests_on and self.metric.reads == "class":
            return _estimate(value, *self._limits_of_difference(other, paired.variance))
        return _estimate(value, value - paired._margin(), value + paired._margin())

    def _limits(self) -> tuple[float, float]:
        value, margin = self.value, self._margin()
        match self.metric.bounds:
            case _ if np.isnan(margin):
                return np.nan, np.nan
            # The value is 0 or 1, but for floating-point error.
            case "share" if min(value, 1 - value) < 1e-12:
                # No errors leave no spread to measure: this is the exact bound for so many units.
                bound = _TAIL ** (1 / max(self.rarest, 1))
                return (bound, 1) if value > 0.5 else (0, 1 - bound)
            case "share":
                centre, half_width = np.log(value / (1 - value)), margin / (value * (1 - value))
                return expit(centre - half_width), expit(centre + half_width)
            # With no event, a ratio of events has no spread either, and no exact bound.
            case "positive" if value == 0 and self.metric.rests_on:
                return np.nan, np.nan
            case "positive":
                factor = _log_margin(margin, value)
                return value / factor, value * factor
            case "none":
                return value - margin, value + margin
            case _:
                factor = _log_margin(margin, 1 - value)
                return 1 - (1 - value) * factor, 1 - (1 - value) / factor

    def _limits_of_difference(self, other: "Jackknife", variance: float) -> tuple[float, float]:
        """Newcombe's interval, which joins the two shares' own and so stays sensible at 0 and 1."""
        spreads = np.sqrt(self.variance * other.variance)
        # A smaller product of two standard errors is floating-point error.
        covariance = (self.variance + other.variance - variance) / 2
        correlation = covariance / spreads if spreads > 1e-14 else 0
        # Two models that agree on every unit here may still differ on the next.
        correlation *= 1 - 1 / max(min(self.effective, other.effective), 1)

        def joined(own: float, others: float) -> float:
            return float(np.sqrt(own**2 + others**2 - 2 * correlation * own * others))

        (low, high), (other_low, other_high) = self._limits(), other._limits()
        value = self.value - other.value
        return (
            value - joined(self.value - low, other_high - other.value),
            value + joined(high - self.value, other.value - other_low),
        )

    def _margin(self) -> float:
        return t_quantile(self.effective - 1) * float(np.sqrt(self.variance))


def t_quantile(degrees_of_freedom: float) -> float:
    """How many standard errors a 95% interval reaches to each side."""
    return float(stdtrit(max(degrees_of_freedom, 1), 1 - _TAIL))


def _kish(weights: Floats) -> float:
    """Kish's effective number of clusters, which gives the degrees of freedom."""
    return float(weights.sum() ** 2 / np.sum(weights**2)) if weights.any() else 0.0


def _log_margin(margin: float, size: float) -> float:
    """The margin as a factor, for an interval on the log scale. The cap only prevents overflow."""
    return float(np.exp(min(margin / size, 50))) if size > 0 else 1.0


def _estimate(*numbers: float) -> Estimate:
    return Estimate(*(None if np.isnan(number) else float(number) for number in numbers))

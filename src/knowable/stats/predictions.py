"""Predictions beside the truth, in clusters of rows, and what a metric of them is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, Literal, TypeVar

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask

Measured = TypeVar("Measured")


@dataclass(frozen=True, eq=False)
class Predictions:
    y: Floats
    """The truth. For a metric that reads a risk, a column of times and a column of events."""
    predicted: Floats
    """A number, a class, a score for the positive class or a risk, as the metric `reads`."""
    weights: Floats
    clusters: Ints
    cluster_count: int
    measured: dict[object, Any] = field(default_factory=dict)
    """What `shared` remembers. The same weighted rows in other clusters may be given the same dict."""

    def by_cluster(self, values: Floats) -> Floats:
        """The sum of `values` in each cluster, and last a zero for leaving none out."""
        return np.asarray(np.bincount(self.clusters, values, self.cluster_count + 1), dtype=float)

    @cached_property
    def cluster_weights(self) -> Floats:
        return self.by_cluster(self.weights)

    def without_each(self, values: Floats | Mask) -> Floats:
        """The weighted sum of `values` without each cluster in turn, and last with all of them."""
        sums = self.by_cluster(self.weights * values)
        return remainder(sums.sum(), sums, np.abs(sums).sum())

    def mean_without_each(self, values: Floats | Mask) -> Floats:
        total = self.cluster_weights.sum()
        return self.without_each(values) / remainder(total, self.cluster_weights, total)


def remainder(whole: Floats | float, part: Floats, scale: float) -> Floats:
    """`whole` less `part`, where the sums are about as large as `scale`."""
    left = whole - part
    # A remainder this small is floating-point error, and must be exactly zero as a divisor.
    left[np.abs(left) <= 1e-12 * scale] = 0
    return left


def shared(measure: Callable[[Predictions], Measured]) -> Callable[[Predictions], Measured]:
    """Work that does not depend on the clusters is done once, for all metrics and clusterings."""

    @wraps(measure)
    def remembered(predictions: Predictions) -> Measured:
        if measure not in predictions.measured:
            predictions.measured[measure] = measure(predictions)
        found: Measured = predictions.measured[measure]
        return found

    return remembered


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    reads: Literal["score", "chance", "class", "number", "risk"]
    bounds: Literal["share", "positive", "at most one", "none"]
    compute: Callable[[Predictions], Floats]
    rests_on: Callable[[Predictions], Sequence[Mask]] | None = None
    """The sets of rows whose size limits its precision, such as the positives for sensitivity."""

    @property
    def higher_is_better(self) -> bool:
        return self.reads != "chance" and self.bounds != "positive"

    def without_each(self, predictions: Predictions) -> Floats:
        """As `Predictions.without_each`. NaN where what is left cannot be scored."""
        with np.errstate(divide="ignore", invalid="ignore"):
            values = self.compute(predictions)
        return np.where(np.isfinite(values), values, np.nan)

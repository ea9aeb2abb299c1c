"""A metric by row, with entities weighted equally, and aggregated to the entity."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knowable.stats.estimates import MetricScore, View
from knowable.stats.intervals import Jackknife
from knowable.stats.metrics import Metric, Predictions
from knowable.stats.variables import Floats, Ints


@dataclass(frozen=True, eq=False)
class Scorer:
    y: Floats
    predictions: Sequence[Floats]
    """One column, or two to be compared."""
    entities: Ints
    """Numbered from 0, with no gaps."""
    labelled: bool
    """Whether the predictions are classes, and not scores or numbers."""
    threshold: float

    def score(self, metric: Metric) -> MetricScore:
        sizes = np.bincount(self.entities)
        by_row = self._view(metric, np.ones(len(self.y)))
        if sizes.max() == 1:
            return MetricScore(metric.name, metric.label, by_row, by_row, by_row)
        whole = self._aggregated()
        aggregated = whole._view(metric, np.ones(len(sizes))) if whole else None
        by_entity = self._view(metric, 1 / sizes[self.entities])
        return MetricScore(metric.name, metric.label, by_row, by_entity, aggregated)

    def _view(self, metric: Metric, weights: Floats) -> View:
        def jackknife(predicted: Floats, clusters: Ints) -> Jackknife:
            if metric.reads == "class" and not self.labelled:
                predicted = (predicted >= self.threshold).astype(float)
            return Jackknife.of(
                metric, Predictions(self.y, predicted, weights, clusters, clusters.max() + 1)
            )

        own, *other = (jackknife(predicted, self.entities) for predicted in self.predictions)
        independent = len(own.weights) == len(self.y)
        naive = own if independent else jackknife(self.predictions[0], np.arange(len(self.y)))
        effect = own.variance / naive.variance if naive.variance > 1e-24 else np.nan
        compared = (other[0].estimate(), own.minus(other[0])) if other else ()
        return View(
            own.estimate(), naive.estimate(), None if np.isnan(effect) else effect, *compared
        )

    def _aggregated(self) -> "Scorer | None":
        """One row for each entity, with its mean prediction or its commonest class."""
        sizes = np.bincount(self.entities)
        y = np.zeros(len(sizes))
        y[self.entities] = self.y
        if np.any(y[self.entities] != self.y):
            return None
        pooled = [
            self._vote(predicted)
            if self.labelled
            else np.bincount(self.entities, predicted) / sizes
            for predicted in self.predictions
        ]
        return Scorer(y, pooled, np.arange(len(sizes)), self.labelled, self.threshold)

    def _vote(self, predicted: Floats) -> Floats:
        classes, which = np.unique(predicted, return_inverse=True)
        votes = np.zeros((self.entities.max() + 1, len(classes)), dtype=np.int32)
        np.add.at(votes, (self.entities, which), 1)
        return np.asarray(classes[votes.argmax(axis=1)], dtype=float)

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
            predictions = Predictions(self.y, predicted, weights, clusters, clusters.max() + 1)
            return Jackknife.of(metric, predictions)

        clustered, *rivals = (jackknife(column, self.entities) for column in self.predictions)
        independent = len(clustered.weights) == len(self.y)
        naive = clustered if independent else jackknife(self.predictions[0], np.arange(len(self.y)))
        # A smaller variance is a standard error under 1e-12, which is floating-point error.
        effect = clustered.variance / naive.variance if naive.variance > 1e-24 else np.nan
        design_effect = None if np.isnan(effect) else effect
        compared = (rivals[0].estimate(), clustered.minus(rivals[0])) if rivals else ()
        return View(clustered.estimate(), naive.estimate(), design_effect, *compared)

    def _aggregated(self) -> "Scorer | None":
        """One row for each entity, with its mean prediction or its commonest class."""
        sizes = np.bincount(self.entities)
        y = np.zeros(len(sizes))
        y[self.entities] = self.y
        if np.any(y[self.entities] != self.y):
            return None
        pooled = [self._pool(predicted) for predicted in self.predictions]
        return Scorer(y, pooled, np.arange(len(sizes)), self.labelled, self.threshold)

    def _pool(self, predicted: Floats) -> Floats:
        if not self.labelled:
            return np.bincount(self.entities, predicted) / np.bincount(self.entities)
        classes, which = np.unique(predicted, return_inverse=True)
        votes = np.zeros((self.entities.max() + 1, len(classes)), dtype=np.int32)
        np.add.at(votes, (self.entities, which), 1)
        return np.asarray(classes[votes.argmax(axis=1)], dtype=float)

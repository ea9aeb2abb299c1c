"""A metric by row, with entities weighted equally, and aggregated to the entity."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from knowable.stats.estimates import Compared, Estimate, MetricScore, View
from knowable.stats.intervals import Jackknife
from knowable.stats.metrics import Metric, Predictions
from knowable.stats.roll_up import differing, pooled
from knowable.stats.variables import Floats, Ints, renumber

Unit = Literal["row", "entity", "site"]
"""What the jackknife leaves out, one at a time."""


@dataclass(frozen=True, eq=False)
class Scorer:
    y: Floats
    """For a metric that reads a risk, a column of times and a column of events."""
    predictions: Sequence[Floats]
    """One column, or two to be compared."""
    entities: Ints
    """Numbered from 0."""
    labelled: bool
    """Whether the predictions are classes, and not scores or numbers."""
    threshold: float
    aggregate: Literal["mean", "max"] = "mean"
    """How an entity's predictions become one. The mean of classes is the commonest."""
    entity_labels: Floats | None = None
    """The label of each row's entity. By default there is one only if each entity's rows agree."""
    sites: Ints | None = None
    """If given, no interval is narrower than the one that leaves out whole sites."""
    rows: Ints | None = None
    """Each row's number, where the scorers of a mean hold different rows."""
    _prepared: dict[object, Predictions] = field(default_factory=dict, init=False)

    def score(self, metric: Metric) -> MetricScore:
        return mean_score([(self, metric)])

    @cached_property
    def repeats(self) -> bool:
        """Whether some entity has several rows."""
        return bool(np.bincount(self.entities).max() > 1)

    @cached_property
    def classes(self) -> Sequence[Floats]:
        """The predicted classes."""
        if self.labelled:
            return self.predictions
        return [(column >= self.threshold).astype(float) for column in self.predictions]

    @cached_property
    def aggregated(self) -> "Scorer | None":
        """One row for each entity. None if that has no one label."""
        if not self.repeats and self.entity_labels is None:
            return self
        if self.entity_labels is None and differing(self.y, self.entities):
            return None
        entities, first, members = np.unique(self.entities, return_index=True, return_inverse=True)
        labels = self.y if self.entity_labels is None else self.entity_labels
        by_vote = self.labelled and self.aggregate == "mean"
        predictions = [
            pooled(column, members, "commonest" if by_vote else self.aggregate)
            for column in self.predictions
        ]
        sites = None if self.sites is None else self.sites[first]
        return Scorer(
            labels[first], predictions, entities, self.labelled, self.threshold, sites=sites
        )

    def take(self, rows: Ints) -> "Scorer":
        return replace(
            self,
            y=self.y[rows],
            predictions=[column[rows] for column in self.predictions],
            entities=renumber(self.entities[rows]),
            entity_labels=None if self.entity_labels is None else self.entity_labels[rows],
            sites=None if self.sites is None else self.sites[rows],
            rows=None,
        )

    def one_against_rest(self, label: float) -> "Scorer":
        """Whether each row is of this class, and whether it is predicted to be."""
        flagged = [(column == label).astype(float) for column in self.classes]
        return replace(self, y=(self.y == label).astype(float), predictions=flagged, labelled=True)

    def jackknife(
        self, metric: Metric, column: int = 0, unit: Unit = "entity", *, by_entity: bool = False
    ) -> Jackknife:
        """The metric of one column of predictions. `by_entity` has each entity's rows share a weight."""
        are_classes = metric.reads == "class"
        counting = are_classes, column, by_entity
        if counting not in self._prepared:
            predicted = (self.classes if are_classes else self.predictions)[column]
            weights = np.ones(len(self.y))
            if by_entity:
                weights /= np.bincount(self.entities)[self.entities]
            self._prepared[counting] = Predictions(self.y, predicted, weights, self.entities, 0)
        if (counting, unit) not in self._prepared:
            clusters = self._clusters(unit)
            self._prepared[counting, unit] = replace(
                self._prepared[counting], clusters=clusters, cluster_count=clusters.max() + 1
            )
        return Jackknife.of(metric, self._prepared[counting, unit])

    def _clusters(self, unit: Unit) -> Ints:
        if unit == "row":
            return np.arange(len(self.y)) if self.rows is None else self.rows
        return self.sites if unit == "site" and self.sites is not None else self.entities


Scored = Sequence[tuple[Scorer, Metric]]
"""One scorer with its metric, or several whose mean is wanted. Their entities are numbered alike."""


def mean_score(scored: Scored) -> MetricScore:
    metric, by_row = scored[0][1], _view(scored)
    by_entity = _view(scored, by_entity=True) if _repeats(scored) else by_row
    wholes = [(scorer.aggregated, metric) for scorer, metric in scored if scorer.aggregated]
    aggregated = None
    if len(wholes) == len(scored):
        aggregated = by_row if wholes == list(scored) else _view(wholes)
    return MetricScore(metric.name, metric.label, by_row, by_entity, aggregated)


def compare(scored: Scored, *, by_entity: bool = False) -> Compared:
    """The metric of the first predictions, that of the second, and their paired difference."""
    scorer, metric = scored[0]
    units: list[Unit] = ["entity"] if scorer.sites is None else ["entity", "site"]
    columns = range(len(scorer.predictions))
    own, *rival = ([_mean(scored, column, unit, by_entity) for unit in units] for column in columns)
    estimate, variance = _widest([one.estimate() for one in own]), max(one.variance for one in own)
    if not rival:
        return Compared(metric.name, metric.label, estimate, variance)
    against = _widest([one.estimate() for one in rival[0]])
    difference = _widest([one.minus(other) for one, other in zip(own, rival[0], strict=True)])
    return Compared(metric.name, metric.label, estimate, variance, against, difference)


def _view(scored: Scored, *, by_entity: bool = False) -> View:
    clustered = compare(scored, by_entity=by_entity)
    naive, variance = clustered.estimate, clustered.variance
    if _repeats(scored) or scored[0][0].sites is not None:
        independent = _mean(scored, 0, "row", by_entity)
        naive, variance = independent.estimate(), independent.variance
    # A smaller variance is a standard error under 1e-12, which is floating-point error.
    effect = clustered.variance / variance if variance > 1e-24 else np.nan
    design_effect = None if np.isnan(effect) else effect
    return View(clustered.estimate, naive, design_effect, clustered.against, clustered.difference)


def _repeats(scored: Scored) -> bool:
    return any(scorer.repeats for scorer, _ in scored)


def _mean(scored: Scored, column: int, unit: Unit, by_entity: bool) -> Jackknife:
    return Jackknife.mean(
        [scorer.jackknife(metric, column, unit, by_entity=by_entity) for scorer, metric in scored]
    )


def _widest(estimates: Sequence[Estimate]) -> Estimate:
    """The interval that spans several of one value. There is none if one of them is lacking."""
    lows = [one.low for one in estimates if one.low is not None]
    highs = [one.high for one in estimates if one.high is not None]
    if len(lows) < len(estimates):
        return Estimate(estimates[0].value, None, None)
    return Estimate(estimates[0].value, min(lows), max(highs))

"""Scores to hold the repaired one against: of plain models, the last known label and shuffled labels."""

import numpy as np

from knowable.findings import Estimate
from knowable.findings.scores import Control
from knowable.progress import announce
from knowable.stats import pricing_models, refitting
from knowable.stats.intervals import Jackknife
from knowable.stats.sample import Sample
from knowable.stats.variables import Ints
from knowable.tables.in_memory import unit_numbers, whole_target
from knowable.tables.row_times import last_known_labels, moments

from .refits import Refits, State

# With an earlier label for fewer of the held-out rows, the baseline would be mostly a guess.
_LEAST_WITH_A_PAST = 0.25
# Without an entity, the rows are one series if nearly each has a time of its own.
_LEAST_DISTINCT = 0.9


def trees_and_linear(refits: Refits) -> tuple[Estimate, Estimate]:
    """Each alone, on the repaired study. The default model has already fitted both."""
    state = refits.proven
    if not (parts := refits.fit(state).parts):
        announce("Fitting the baselines")
        fit = refits.refit(
            refits.samples(state), refits.folds(state), pricing_models.trees_and_linear
        )
        parts = (fit.pooled, *fit.parts)
    return parts[0].estimate(), parts[1].estimate()


def last_value(refits: Refits) -> Estimate | None:
    """The score of repeating the entity's latest label that is known at the moment."""
    data, sample = refits.repairs.data, refits.sample
    # A label is no chance, and a metric of chances would punish it without bound.
    if not data.examples.time_column or refits.metric.reads == "chance":
        return None
    # An earlier row's follow-up may still be running, and several labels each have their own past.
    if len(data.examples.outcome_columns) > 1:
        return None
    if data.examples.entity:
        series = unit_numbers(data, "entity")
    elif len(np.unique(moments(data))) >= _LEAST_DISTINCT * data.examples.count:
        series = np.zeros(data.examples.count, dtype=np.intp)
    else:
        return None
    latest, folds = last_known_labels(data, series)[sample.rows], refits.folds(refits.proven)
    if np.mean(latest[np.concatenate([rows for _, rows in folds])] >= 0) < _LEAST_WITH_A_PAST:
        return None
    labels = whole_target(data).matrix
    estimates = [
        np.where(latest[rows, None] >= 0, labels[latest[rows]], guess)
        for (_, rows), guess in zip(folds, refitting.guess(sample, folds), strict=True)
    ]
    return refitting.score(sample, folds, estimates, refits.metric).pooled.estimate()


def negative_control(refits: Refits) -> Control | None:
    sample, metric = refits.sample, refits.metric
    if not refits.planner.claim.new_entities or not 2 < sample.unit_count < len(sample):
        return None
    announce("Refitting with labels shuffled between entities")
    shuffled = sample.target.take(_donors(sample))
    # Of the default model, the trees are what could recognise an entity, and alone they are quicker.
    model = pricing_models.trees_alone if refits.model is pricing_models.blend else refits.model

    def score(state: State) -> Jackknife:
        samples = [one.predicting(shuffled) for one in refits.samples(state)]
        return refits.refit(samples, refits.folds(state), model).pooled

    old_split = refits.proven - refits.new_split
    leaky = score(old_split)
    fair = score(refits.proven) if refits.splits_again else leaky
    meaningless, folds = sample.predicting(shuffled), refits.folds(old_split)
    chance = refitting.score(meaningless, folds, refitting.guess(meaningless, folds), metric).pooled
    memorises = all(
        _better(metric.higher_is_better, leaky.minus(other)) for other in (fair, chance)
    )
    return Control(leaky.estimate(), fair.estimate(), chance.estimate().value, memorises)


def _donors(sample: Sample) -> Ints:
    """For each row, a row of the one other entity whose labels its own entity takes over."""
    rng = np.random.default_rng(sample.seed)
    _, unit, sizes = np.unique(sample.units, return_inverse=True, return_counts=True)
    donor = rng.permutation(len(sizes))[unit]
    place: Ints = (sizes.cumsum() - sizes)[donor] + rng.integers(sizes[donor])
    return np.argsort(unit, kind="stable")[place]


def _better(higher_is_better: bool, difference: Estimate) -> bool:
    return (difference.low or 0) > 0 if higher_is_better else (difference.high or 0) < 0

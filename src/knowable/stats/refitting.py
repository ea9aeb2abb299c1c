"""Fits a model on each fold of a split, and scores what it predicts for the rows held out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from knowable.errors import InputError
from knowable.stats.intervals import Jackknife
from knowable.stats.metrics import Metric, Predictions
from knowable.stats.models import trivial
from knowable.stats.sample import Sample
from knowable.stats.threads import fit_at_once
from knowable.stats.variables import Floats, Fold, Ints, renumber

Model = Callable[[Sample, Fold], Sequence[Floats]]
"""Estimates for the fold's held-out rows: the model's own, and then those of any parts that it has."""


@dataclass(frozen=True, eq=False)
class Refit:
    pooled: Jackknife
    folds: tuple[float, ...]
    parts: tuple[Jackknife, ...] = ()
    """The pooled score of each part of the model."""
    by_target: tuple[Jackknife, ...] = ()
    """Of several targets, the score of each. `pooled` is their mean."""


def refit(
    model: Model, samples: Sequence[Sample], folds: Sequence[Fold], metric: Metric, *, at_once: bool
) -> Refit:
    """Each fold has a sample of its own, since some features are learned from its training rows.

    The folds are fitted `at_once` only where the model is known to allow it.
    """
    by_target = [
        _refit_one(model, *_of_one(samples, folds, place), metric, at_once=at_once)
        for place in range(len(samples[0].target.each))
    ]
    return _mean(by_target)


def _refit_one(
    model: Model, samples: Sequence[Sample], folds: Sequence[Fold], metric: Metric, *, at_once: bool
) -> Refit:
    if at_once:
        pairs = zip(samples, folds, strict=True)
        by_fold = fit_at_once(lambda pair: model(*pair), pairs, len(samples[0]))
    else:
        by_fold = list(map(model, samples, folds))
    own, *parts = (
        _score_one(samples[0], folds, each, metric) for each in zip(*by_fold, strict=True)
    )
    return replace(own, parts=tuple(part.pooled for part in parts))


def score(
    sample: Sample, folds: Sequence[Fold], estimates: Sequence[Floats], metric: Metric
) -> Refit:
    """The score of `estimates` for each fold's held-out rows."""
    return _mean(list(_score_each(sample, folds, estimates, metric)))


def _score_one(
    sample: Sample, folds: Sequence[Fold], estimates: Sequence[Floats], metric: Metric
) -> Refit:
    clusters, outcome = renumber(sample.units), sample.target.outcome

    def jackknife(rows: Ints, estimated: Floats) -> Jackknife:
        if metric.reads != "class":
            predicted = estimated[:, 0]
        elif estimated.shape[1] > 1:
            predicted = estimated.argmax(axis=1).astype(float)
        else:
            # The likelier of two classes.
            predicted = (estimated[:, 0] >= 0.5).astype(float)
        y, weights = outcome[rows], np.ones(len(rows))
        predictions = Predictions(y, predicted, weights, clusters[rows], clusters.max() + 1)
        return Jackknife.of(metric, predictions)

    held_out = [rows for _, rows in folds]
    by_fold = [
        jackknife(rows, estimated)
        for rows, estimated in zip(held_out, estimates, strict=True)
        if len(rows)
    ]
    values = tuple(fold.value for fold in by_fold if not np.isnan(fold.value))
    # A site with a single case has a score, but no interval.
    steady = [fold for fold in by_fold if np.isfinite([fold.value, *fold.without_each]).all()]
    if metric.reads in ("score", "risk") and steady and _leave_sites_out(sample, folds):
        mean = Jackknife.mean(steady, [round(fold.weights.sum()) for fold in steady])
        # The folds have different clusters, so their numbers add up.
        rarest, effective = sum(f.rarest for f in steady), sum(f.effective for f in steady)
        return Refit(replace(mean, rarest=rarest, effective=effective), values)
    return Refit(jackknife(np.concatenate(held_out), np.concatenate(estimates)), values)


def _leave_sites_out(sample: Sample, folds: Sequence[Fold]) -> bool:
    """Then rows are ranked only within a fold.

    A model that lacks the site with the most cases rates all of that site's rows too low, so pooled
    ranks would put even a sound model below chance.
    """
    if sample.sites is None or len(folds) < 2:
        return False
    sites = sample.sites
    return not any(np.isin(sites[held_out], sites[training]).any() for training, held_out in folds)


def _of_one(
    samples: Sequence[Sample], folds: Sequence[Fold], place: int
) -> tuple[list[Sample], list[Fold]]:
    """The samples and folds for one target, without the rows that lack its label."""
    target = samples[0].target.each[place]
    labelled = ~np.isnan(target.y)
    kept_samples, kept_folds = [], []
    for sample, fold in zip(samples, folds, strict=True):
        training, held_out = (side[labelled[side]] for side in fold)
        if len(training) and len(held_out):
            kept_samples.append(sample.predicting(sample.target.each[place]))
            kept_folds.append((training, held_out))
    if not kept_folds:
        name = target.variable.name
        raise InputError(f"The study cannot be priced. One side has no label for {name!r}.")
    return kept_samples, kept_folds


def _score_each(
    sample: Sample, folds: Sequence[Fold], estimates: Sequence[Floats], metric: Metric
) -> Iterator[Refit]:
    """The estimates hold the columns of each target in turn."""
    start = 0
    for target in sample.target.each:
        columns, labelled = slice(start, start + target.matrix.shape[1]), ~np.isnan(target.y)
        own_folds = [(training, rows[labelled[rows]]) for training, rows in folds]
        own = [
            estimated[labelled[rows], columns]
            for (_, rows), estimated in zip(folds, estimates, strict=True)
        ]
        yield _score_one(sample.predicting(target), own_folds, own, metric)
        start = columns.stop


def _mean(by_target: Sequence[Refit]) -> Refit:
    """Each cluster is left out of every target's score at once, so the mean has an interval too."""
    if len(by_target) == 1:
        return by_target[0]
    pooled = tuple(one.pooled for one in by_target)
    parts = tuple(map(Jackknife.mean, zip(*(one.parts for one in by_target), strict=True)))
    folds: tuple[float, ...] = ()
    # A fold that cannot score one of the targets is missing from that target's list.
    if len({len(one.folds) for one in by_target}) == 1:
        folds = tuple(np.mean([one.folds for one in by_target], axis=0).tolist())
    return Refit(Jackknife.mean(pooled), folds, parts, pooled)


def guess(sample: Sample, folds: Sequence[Fold]) -> list[Floats]:
    # One value for all folds: separate means would rank the pooled rows, and wrongly.
    rows = np.concatenate([training for training, _ in folds])
    models = [trivial(target, rows[~np.isnan(target.y[rows])]) for target in sample.target.each]
    return [np.hstack([model(np.empty((len(rows), 0))) for model in models]) for _, rows in folds]

"""Fits a model on each fold of a split, and scores what it predicts for the rows held out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.base import clone

from knowable.errors import InputError
from knowable.stats.intervals import Jackknife
from knowable.stats.metrics import Metric, Predictions
from knowable.stats.models import MANY_ROWS, Design, boosted, estimate, linear_design, trivial
from knowable.stats.sample import Sample, inner_parts
from knowable.stats.targets import Target
from knowable.stats.threads import fit_at_once
from knowable.stats.variables import Floats, Fold, Ints, Variable, renumber

Model = Callable[[Sample, Fold], Sequence[Floats]]
"""Estimates for the fold's held-out rows: the model's own, and then those of any parts that it has."""

# A quarter of the training rows is set against the rest, to weigh the trees against the linear model.
_PARTS = 4
# In a small table further quarters take their turn, until the weight rests on this many rows.
_FEWEST_VALIDATED = 400
# The trees that only decide the weight learn from at most this many rows, for speed.
_MOST_FOR_WEIGHING = 10_000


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


def blend(sample: Sample, fold: Fold) -> tuple[Floats, Floats, Floats]:
    """Boosted trees and a regularised linear model together, and then each alone.

    Their weights are those with the least squared error on parts of the training rows.
    """
    gain = spread = 0.0
    labels = sample.target.as_known_from(fold[0]).matrix
    for validation in _validations(sample, fold):
        trees, linear = trees_and_linear(sample, validation, hurried=True)
        gain += np.sum((labels[validation[1]] - linear) * (trees - linear))
        spread += np.sum((trees - linear) ** 2)
    weight = np.clip(gain / spread, 0, 1) if spread else 0.5
    trees, linear = trees_and_linear(sample, fold)
    return linear + weight * (trees - linear), trees, linear


def trees_and_linear(sample: Sample, fold: Fold, *, hurried: bool = False) -> tuple[Floats, Floats]:
    """As a `Model`, it is the trees, with the linear model beside them."""
    training, held_out = fold
    trees, design, target = _trees(sample, fold, hurried=hurried)
    if not design.owners or np.ptp(target.y[training]) == 0:
        return trees, trees
    matrix, linear = linear_design(design, training), target.linear_model()
    if target.has_classes and len(training) >= MANY_ROWS:
        linear.set_params(tol=1e-3)
    linear.fit(matrix[training], target.labels[training])
    return trees, estimate(linear, target, matrix[held_out])


def trees_alone(sample: Sample, fold: Fold) -> tuple[Floats]:
    return (_trees(sample, fold, hurried=False)[0],)


def _trees(sample: Sample, fold: Fold, *, hurried: bool) -> tuple[Floats, Design, Target]:
    """Their estimates, and what they were fitted to."""
    training, held_out = fold
    target = sample.target.as_known_from(training)
    design = Design(sample.features, target, training)
    predict = boosted(design, target, training, sample.seed, thorough=True, hurried=hurried)
    return predict(design.matrix[held_out]), design, target


def _validations(sample: Sample, fold: Fold) -> Iterator[Fold]:
    """Folds within the training rows, which hold rows out in the way that the fold itself does.

    Where the split lets trees recognise entities, they do so here too, and so keep their weight.
    """
    training, held_out = fold
    parts, turns = inner_parts(sample.units, fold, _PARTS, sample.seed), _PARTS
    if (moments := sample.moments) is not None and np.ptp(moments[training]) > 0:
        is_later = moments[held_out].min() >= moments[training].max()
        if is_later:
            latest_first = np.argsort(-moments[training], kind="stable")
            parts, turns = latest_first.argsort() * _PARTS // len(training), 1
    rng, validated = np.random.default_rng(sample.seed), 0
    for part in range(turns):
        rows, rest = training[parts == part], training[parts != part]
        if len(rows) and len(rest) and validated < _FEWEST_VALIDATED:
            validated += len(rows)
            yield np.sort(rng.permutation(rest)[:_MOST_FOR_WEIGHING]), rows


def user_estimator(estimator: Any, frame: Any | None, given: Sample) -> Model:
    """The user's estimator, on the features of their own `frame`, or else on a matrix of numbers.

    `given` holds the features as they are in the frame.
    """

    def fit(sample: Sample, fold: Fold) -> tuple[Floats]:
        training, held_out = fold
        target = sample.target.as_known_from(training)
        if frame is None:
            rows = Design(sample.features, target, training).matrix
        else:
            rows = _frame_features(frame, given, sample)
        if not rows.shape[1]:
            return (guess(sample, [fold])[0],)
        train = nw.to_native(rows[training], pass_through=True)
        test = nw.to_native(rows[held_out], pass_through=True)
        try:
            model = clone(estimator).fit(train, target.labels[training])
            estimates = estimate(model, target, test)
            if target.is_survival:
                # A risk has no scale of its own, and the folds' risks are pooled.
                usual = estimate(model, target, train)
                estimates = (estimates - usual.mean()) / (usual.std() or 1.0)
            return (estimates,)
        except (ValueError, TypeError, AttributeError) as error:
            message = f"The estimator failed on the study's features: {error}"
            raise InputError(message) from error

    return fit


def _frame_features(frame: Any, given: Sample, repaired: Sample) -> Any:
    """A dropped column stays, as a constant, so that a pipeline that names it still runs."""
    rows = nw.from_native(frame, eager_only=True)
    names = {str(name): name for name in rows.columns}
    features = [feature for feature in given.features if feature.name in names]
    rows = rows[given.rows, [rows.columns.index(names[feature.name]) for feature in features]]
    kept = {feature.name: feature for feature in repaired.features}
    for feature in features:
        column = rows.get_column(names[feature.name])
        if feature.name not in kept:
            rows = rows.with_columns(column[[int(feature.missing.argmin())] * len(rows)])
        elif kept[feature.name] is not feature:
            cells = _cells(kept[feature.name], is_number=column.dtype != nw.String)
            rows = rows.with_columns(nw.new_series(column.name, cells, backend=rows.implementation))
    return rows


def _cells(variable: Variable, *, is_number: bool) -> Any:
    """A rebuilt feature, for the place of the old one in a frame."""
    if variable.kind == "time":
        return (variable.values * 86_400_000).round().astype("datetime64[ms]")
    if variable.ordered or (variable.is_flag and is_number):
        return variable.as_numbers().values
    return [None if np.isnan(value) else variable.spell(value) for value in variable.values]

"""Fits a model on each fold of a split, and scores what it predicts for the rows held out."""

import os
import warnings
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from knowable.errors import InputError
from knowable.stats.intervals import Jackknife
from knowable.stats.metrics import Metric, Predictions
from knowable.stats.models import Design, boosted, estimate, linear_design, one_thread, trivial
from knowable.stats.sample import Sample
from knowable.stats.variables import Floats, Fold, Ints, Variable, renumber

Model = Callable[[Sample, Collection[Variable], Sequence[Fold]], list[Floats]]
"""Given the features to leave out, estimates for each fold's held-out rows."""


@dataclass(frozen=True, eq=False)
class Refit:
    pooled: Jackknife
    folds: tuple[float, ...]


def refit(
    model: Model,
    sample: Sample,
    dropped: Collection[Variable],
    folds: Sequence[Fold],
    metric: Metric,
) -> Refit:
    estimates = model(sample, dropped, folds)
    clusters = renumber(sample.units)

    def jackknife(rows: Ints, estimated: Floats) -> Jackknife:
        if metric.reads != "class":
            predicted = estimated[:, 0]
        elif estimated.shape[1] > 1:
            predicted = estimated.argmax(axis=1).astype(float)
        else:
            # The likelier of two classes.
            predicted = (estimated[:, 0] >= 0.5).astype(float)
        y, weights = sample.target.y[rows], np.ones(len(rows))
        predictions = Predictions(y, predicted, weights, clusters[rows], clusters.max() + 1)
        return Jackknife.of(metric, predictions)

    held_out = [rows for _, rows in folds]
    by_fold = [fold.value for fold in map(jackknife, held_out, estimates)]
    pooled = jackknife(np.concatenate(held_out), np.concatenate(estimates))
    return Refit(pooled, tuple(value for value in by_fold if not np.isnan(value)))


def trees(sample: Sample, dropped: Collection[Variable], folds: Sequence[Fold]) -> list[Floats]:
    def fit(fold: Fold) -> Floats:
        training, held_out = fold
        design = _design(sample, dropped, training)
        predict = boosted(design, sample.target, training, sample.seed, thorough=True)
        return predict(design.matrix[held_out])

    # The limit is restored once, here, however the workers' own limits interleave.
    with one_thread(), warnings.catch_warnings(), ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(fit, folds))


def constant(sample: Sample, dropped: Collection[Variable], folds: Sequence[Fold]) -> list[Floats]:
    # One value for all folds: separate means would rank the pooled rows, and wrongly.
    predict = trivial(sample.target, np.concatenate([training for training, _ in folds]))
    return [predict(np.empty((len(held_out), 0))) for _, held_out in folds]


def linear(sample: Sample, dropped: Collection[Variable], folds: Sequence[Fold]) -> list[Floats]:
    target, estimates = sample.target, []
    for training, held_out in folds:
        design = _design(sample, dropped, training)
        if not design.owners or np.ptp(target.y[training]) == 0:
            estimates += constant(sample, dropped, [(training, held_out)])
            continue
        matrix = linear_design(design, training)
        model = target.linear_model()
        with one_thread(), warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit(matrix[training], target.y[training])
        estimates.append(estimate(model, target, matrix[held_out]))
    return estimates


def user_estimator(estimator: Any, frame: Any | None) -> Model:
    """The user's estimator, on the features of their own `frame`, or else on a matrix of numbers."""

    def fit(sample: Sample, dropped: Collection[Variable], folds: Sequence[Fold]) -> list[Floats]:
        target, estimates = sample.target, []
        for training, held_out in folds:
            if frame is None:
                rows = _design(sample, dropped, training).matrix
            else:
                rows = _frame_features(frame, sample, dropped)
            if not rows.shape[1]:
                return constant(sample, dropped, folds)
            train = nw.to_native(rows[training], pass_through=True)
            test = nw.to_native(rows[held_out], pass_through=True)
            try:
                model = clone(estimator).fit(train, target.labels[training])
                estimates.append(estimate(model, target, test))
            except (ValueError, TypeError) as error:
                message = f"The estimator failed on the study's features: {error}"
                raise InputError(message) from error
        return estimates

    return fit


def _frame_features(frame: Any, sample: Sample, dropped: Collection[Variable]) -> Any:
    """A dropped column stays, as a constant, so that a pipeline that names it still runs."""
    rows = nw.from_native(frame, eager_only=True)
    names = {str(name): name for name in rows.columns}
    columns = [rows.columns.index(names[f.name]) for f in sample.features if f.name in names]
    rows = rows[sample.rows, columns]
    blanks = [
        rows.get_column(names[feature.name])[[int(feature.missing.argmin())] * len(rows)]
        for feature in dropped
        if feature.name in names
    ]
    return rows.with_columns(*blanks) if blanks else rows


def _design(sample: Sample, dropped: Collection[Variable], training: Ints) -> Design:
    kept = [feature for feature in sample.features if feature not in dropped]
    return Design(kept, sample.target, training)

"""The models that a price is measured with: our blend and its parts, or the user's estimator."""

from collections.abc import Iterator
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.base import clone

from knowable.errors import InputError
from knowable.stats.models import MANY_ROWS, Design, boosted, estimate, linear_design
from knowable.stats.refitting import Model, guess
from knowable.stats.sample import Sample, inner_parts
from knowable.stats.targets import Target
from knowable.stats.variables import Floats, Fold, Variable

# A quarter of the training rows is set against the rest, to weigh the trees against the linear model.
_PARTS = 4
# In a small table further quarters take their turn, until the weight rests on this many rows.
_FEWEST_VALIDATED = 400
# The trees that only decide the weight learn from at most this many rows, for speed.
_MOST_FOR_WEIGHING = 10_000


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


OURS = (blend, trees_and_linear, trees_alone)
"""These may be fitted on several threads at once."""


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

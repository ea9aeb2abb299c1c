"""Sensitivity, specificity, precision, negative predictive value and F1, and their macro averages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from knowable.stats.predictions import Metric, Predictions, remainder, shared
from knowable.stats.variables import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class _Confusion:
    """The four cells of one class against the rest."""

    true_positive: Floats
    false_negative: Floats
    false_positive: Floats
    true_negative: Floats


@dataclass(frozen=True)
class _Rate:
    label: str
    of: Callable[[_Confusion], Floats]
    among: Callable[[Mask, Mask], Mask]
    """The rows in its denominator, given which are positive and which are predicted to be."""


def _share(right: Floats, wrong: Floats) -> Floats:
    return right / (right + wrong)


_RATES = {
    "sensitivity": _Rate(
        "sensitivity",
        lambda c: _share(c.true_positive, c.false_negative),
        lambda positive, _: positive,
    ),
    "specificity": _Rate(
        "specificity",
        lambda c: _share(c.true_negative, c.false_positive),
        lambda positive, _: ~positive,
    ),
    "precision": _Rate(
        "precision",
        lambda c: _share(c.true_positive, c.false_positive),
        lambda _, flagged: flagged,
    ),
    "npv": _Rate(
        "negative predictive value",
        lambda c: _share(c.true_negative, c.false_negative),
        lambda _, flagged: ~flagged,
    ),
    "f1": _Rate(
        "F1",
        lambda c: _share(2 * c.true_positive, c.false_negative + c.false_positive),
        lambda positive, flagged: positive | flagged,
    ),
}


@dataclass(frozen=True, eq=False)
class _ManyClasses:
    """Every class's cells without each cluster, in room that grows only with the rows.

    Leaving out a cluster takes only true negatives from a class that it neither holds nor predicts.
    So clusters of one weight share those cells, and the pairs of a cluster and a class that it
    touches are kept apart.
    """

    untouched: _Confusion
    """A row for each weight that a cluster has, and a column for each class."""
    weight_of: Ints
    """Each cluster's row in `untouched`."""
    touched: _Confusion
    clusters: Ints
    classes: Ints
    """The pair of each value in `touched`."""


# The five metrics read the same cells, which are kept for as long as the predictions are.
_two_class_cells: WeakKeyDictionary[Predictions, _Confusion] = WeakKeyDictionary()
_many_class_cells: WeakKeyDictionary[Predictions, _ManyClasses] = WeakKeyDictionary()


def _of_two_classes(p: Predictions) -> _Confusion:
    positive, flagged = p.y == 1, p.predicted == 1
    cells = positive & flagged, positive & ~flagged, ~positive & flagged, ~positive & ~flagged
    return _Confusion(*map(p.without_each, cells))


def _of_many_classes(p: Predictions) -> _ManyClasses:
    labels = np.unique(p.y)
    truth = np.searchsorted(labels, p.y)
    right = p.y == p.predicted
    # A predicted class that no row has is a miss for the true class, and has no cells of its own.
    accuses = ~right & np.isin(p.predicted, labels)
    classes = np.append(truth, np.searchsorted(labels, p.predicted[accuses]))
    keys = np.append(p.clusters, p.clusters[accuses]) * len(labels) + classes
    pairs, pair_of = np.unique(keys, return_inverse=True)
    clusters, classes = np.divmod(pairs, len(labels))
    of_truth, of_accused = np.split(pair_of, [len(truth)])
    parts = (
        np.bincount(of_truth, p.weights * right, len(pairs)),
        np.bincount(of_truth, p.weights * ~right, len(pairs)),
        np.bincount(of_accused, p.weights[accuses], len(pairs)),
    )
    wholes, total = [np.bincount(classes, part).astype(float) for part in parts], p.weights.sum()
    sizes = p.cluster_weights

    def cells(three: Sequence[Floats], size: Floats) -> _Confusion:
        hits, misses, alarms = three
        rest = remainder(total - size, hits + misses + alarms, total)
        return _Confusion(hits, misses, alarms, rest)

    distinct = np.unique(sizes)
    untouched = cells([np.tile(whole, (len(distinct), 1)) for whole in wholes], distinct[:, None])
    left = [
        remainder(whole[classes], part.astype(float), total)
        for whole, part in zip(wholes, parts, strict=True)
    ]
    weight_of = np.searchsorted(distinct, sizes)
    return _ManyClasses(untouched, weight_of, cells(left, sizes[clusters]), clusters, classes)


def _macro(rate: _Rate, p: Predictions) -> Floats:
    """The mean over the classes that the rows hold. A class never predicted has a precision of 0."""
    if p not in _many_class_cells:
        _many_class_cells[p] = _of_many_classes(p)
    cells = _many_class_cells[p]
    usual = np.nan_to_num(rate.of(cells.untouched))
    remains = cells.touched.true_positive + cells.touched.false_negative > 0
    own = np.nan_to_num(rate.of(cells.touched)) * remains
    change = own - usual[cells.weight_of[cells.clusters], cells.classes]
    gained, vanished = (
        np.bincount(cells.clusters, part, p.cluster_count + 1) for part in (change, ~remains)
    )
    return np.asarray((usual.sum(axis=1)[cells.weight_of] + gained) / (usual.shape[1] - vanished))


@shared
def _rarest_class_and_rest(p: Predictions) -> list[Mask]:
    labels, sizes = np.unique(p.y, return_counts=True)
    rarest = p.y == labels[sizes.argmin()]
    return [rarest, ~rarest]


def _compute(rate: _Rate, p: Predictions) -> Floats:
    if p.y.max() > 1:
        return _macro(rate, p)
    if p not in _two_class_cells:
        _two_class_cells[p] = _of_two_classes(p)
    return rate.of(_two_class_cells[p])


def _rests_on(rate: _Rate, p: Predictions) -> list[Mask]:
    return _rarest_class_and_rest(p) if p.y.max() > 1 else [rate.among(p.y == 1, p.predicted == 1)]


CLASS_METRICS = tuple(
    Metric(name, rate.label, "class", "share", partial(_compute, rate), partial(_rests_on, rate))
    for name, rate in _RATES.items()
)
"""Each is for class 1. Where the truth holds a class above 1, it is the macro average."""


def as_macro(metric: Metric) -> Metric:
    """The metric for a target of many classes, of which some rows may hold only the first two."""
    if not (rate := _RATES.get(metric.name)):
        return metric
    return replace(
        metric,
        label=f"macro {metric.label}",
        compute=partial(_macro, rate),
        rests_on=_rarest_class_and_rest,
    )

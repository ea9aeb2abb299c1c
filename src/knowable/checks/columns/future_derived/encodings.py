"""Finds target encodings that were computed over held-out rows: plain, smoothed, leave-one-out or median.

The sample shortlists each feature that could be a mean of the target, and the *keys* by whose
values the rows could have been grouped. The means are then computed over the whole table.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from knowable.findings import Figure, Name, Text
from knowable.stats.variables import Floats, Ints, Mask, Variable
from knowable.tables import Data
from knowable.tables.in_memory import load, whole_target

from .encoding_keys import Keys
from .formula import FEWEST_ROWS, Encoding, Formula, Reads, agrees, are_few, tolerance
from .medians import FEWEST_LABELS, could_be_a_median, reproduce_median
from .scopes import Scope, labelled_scopes, training_rows

# Means that lie within fewer steps of rounding of each other would fit any column near them.
_FEWEST_STEPS = 20
# A key has at most this many values for each row. With more, few rows would share a mean.
MOST_KEY_VALUES = 0.8
# Even in a small sample, an encoding averages more than this share of the label's own mean.
_LEAST_OF_THE_MEAN = 0.1
# A test set is small, so a well calibrated risk with fewer values may equal its rates by chance.
_FEWEST_MEANS_OF_A_SIDE = 4
# A plain encoding has a slope of exactly 1. This many standard errors leave room for a few odd cells.
_STANDARD_ERRORS = 5
_MEDIAN = "a target encoding: the median of {target} over {scope} with the same {key}"


@dataclass(frozen=True, eq=False)
class _Fitting:
    """One way in which an encoder may have been fitted."""

    scope: Scope
    labels: Floats
    learned: Floats
    """The labels within the scope, and NaN elsewhere."""
    judged: Mask
    """The rows on which the encoding must give the feature."""
    keys: Keys
    training: Ints | None
    """If these rows alone give the feature too, it is no leak."""
    is_honest: bool


def find_encodings(
    data: Data, sample: Sequence[Variable], rows: Ints, *, of_training: bool = False
) -> list[Formula]:
    """`sample` holds the features at `rows`.

    Encodings `of_training` are the honest ones. They are known by their held-out rows, since the
    training rows may each have been given a mean that leaves themselves out.
    """
    examples, target = data.examples, whole_target(data)
    if target.variable.ordered:
        labels = [target.variable.values]
    else:
        labels = [target.y, 1 - target.y] if target.is_binary else []
    held_out = ~training_rows(data) if data.split else np.ones(examples.count, dtype=bool)
    if not of_training and target.variable.missing[held_out].all():
        # No held-out row has a label, so the mean over all rows is that over the training rows.
        return []
    roles = [*examples.unit_columns, *examples.sites]
    # Of keys that group the rows alike the first is named, and an amount says least about a group.
    columns = [*load(data, roles, rows), *sorted(sample, key=lambda each: each.ordered)]
    keys = [key for key in columns if 1 < len(key.levels) <= MOST_KEY_VALUES * len(rows)]
    scopes = [Scope(~held_out, Text("the training rows"))] if of_training else labelled_scopes(data)
    training = np.flatnonzero(~held_out) if not (of_training or held_out.all()) else None
    fittings = []
    for scope, y in product(scopes, labels):
        learned = np.where(scope.rows, y, np.nan)
        judged = held_out if of_training else ~np.isnan(learned)
        if np.sum(~np.isnan(learned)) >= FEWEST_ROWS:
            shortlist = Keys(keys, np.where(judged, np.nan_to_num(learned), np.nan)[rows])
            fittings.append(_Fitting(scope, y, learned, judged, shortlist, training, of_training))
    encodings = []
    for feature in sample:
        found = []
        for formula in _formulas(data, feature, rows, fittings, repeats=feature in keys):
            found.append(formula)
            if all(_merit(formula)):
                break
        if found:
            encodings.append(max(found, key=_merit))
    return encodings


def _formulas(
    data: Data, feature: Variable, rows: Ints, fittings: Sequence[_Fitting], *, repeats: bool
) -> Iterator[Formula]:
    """The best formula of each fitting that gives the feature."""
    label = whole_target(data).variable
    has_median = label.ordered and len(label.levels) >= FEWEST_LABELS
    whole = None
    for fitting in fittings:
        if fitting.scope.is_one_side and len(feature.levels) < _FEWEST_MEANS_OF_A_SIDE:
            continue
        as_mean = _could_be_a_mean(feature, fitting.labels)
        as_median = has_median and could_be_a_median(feature, fitting.learned[rows])
        if not (as_mean or as_median):
            continue
        likely_keys = [key.column for key in fitting.keys.likely(feature)]
        if not (likely_keys or repeats):
            continue
        whole = whole or load(data, [feature.column])[0]
        # This takes every row, since a sample of a rare label can have any slope.
        if likely_keys or fitting.is_honest or as_median or _is_calibrated(whole, fitting.learned):
            # Without the category in the table, the encoding's own values still group the rows.
            keys = [*load(data, likely_keys), whole]
            yield from _best(whole, keys, fitting, Name(label.name), as_mean, as_median)


def _best(
    feature: Variable,
    keys: Sequence[Variable],
    fitting: _Fitting,
    target: Name,
    as_mean: bool,
    as_median: bool,
) -> Iterator[Formula]:
    scope, training = fitting.scope, fitting.training
    learned, judged = fitting.learned, fitting.judged
    formulas: list[Formula] = []
    for key in keys:
        if as_mean:
            formulas += _reproduce(feature, key, learned, judged, target, scope)
        if as_median:
            says = Text(_MEDIAN, target=target, scope=scope.says, key=_key_name(key, feature))
            formulas += reproduce_median(feature, key, learned, judged, training, says)
    if not formulas:
        return
    best = min(formulas, key=lambda formula: formula.misses)
    if training is not None:
        # Rounded, the means of large categories are the same with or without the held-out rows.
        of_training = np.full(len(learned), np.nan)
        of_training[training] = fitting.labels[training]
        for key in keys:
            honest = _reproduce(feature, key, of_training, judged, target, scope)
            if any(formula.rows >= best.rows for formula in honest):
                return
    assert best.encoding
    yield replace(best, encoding=replace(best.encoding, labels=fitting.labels))


def _merit(formula: Formula) -> tuple[bool, bool]:
    """An exact formula is best, and then one whose category is in the table, since it can be refitted."""
    return formula.is_exact, formula.source is not None


def _could_be_a_mean(variable: Variable, y: Floats) -> bool:
    if variable.kind != "number" or variable.whole or len(variable.levels) < 2:
        return False
    values = variable.values[~variable.missing]
    inside = values[(np.nanmin(y) <= values) & (values <= np.nanmax(y))]
    if not len(inside) or not are_few(len(values) - len(inside), len(values)):
        return False
    # A rare label's mean is close to 0, but a sparse feature's is many times closer.
    if inside.mean() - np.nanmin(y) < _LEAST_OF_THE_MEAN * (np.nanmean(y) - np.nanmin(y)):
        return False
    # Group means average to the overall mean. Half a standard deviation is ample for a sample.
    return bool(abs(inside.mean() - np.nanmean(y)) < 0.5 * np.nanstd(y))


def _is_calibrated(feature: Variable, y: Floats) -> bool:
    """Whether the labels rise one for one with the feature, as they do with their own plain means."""
    known = ~feature.missing & ~np.isnan(y)
    if not known.any():
        return True
    values = feature.values[known]
    errors = y[known] - values
    products = (values - values.mean()) * errors
    rounding = np.sum(np.abs(values - values.mean()) * tolerance(feature)[known])
    return bool(abs(products.sum()) <= _STANDARD_ERRORS * np.linalg.norm(products) + rounding)


def _key_name(key: Variable, feature: Variable) -> Name | str:
    return "category, which is no longer in the table" if key is feature else Name(key.name)


def _reproduce(
    feature: Variable, key: Variable, y: Floats, judged: Mask, target: Name, scope: Scope
) -> Iterator[Formula]:
    """Each kind of encoding by `key` that gives the feature on the `judged` rows, or on all but a few."""
    labelled = ~np.isnan(y)
    if not labelled.any():
        return
    own_label, overall = np.nan_to_num(y), np.nanmean(y)
    sizes = np.bincount(key.codes, labelled).astype(float)[key.codes]
    sums = np.bincount(key.codes, own_label).astype(float)[key.codes]
    compared = judged & ~feature.missing & ~key.missing
    source = None if key is feature else key.column
    key_name = _key_name(key, feature)
    least_spread = _FEWEST_STEPS * np.median(tolerance(feature))

    def matching(
        total: Floats, count: Floats, template: str, weight: float = 0
    ) -> Iterator[Formula]:
        rows = compared & (count > 0)
        computed = total / np.where(count > 0, count, np.nan)
        same = agrees(feature, computed, rows)[0]
        matched, misses = int(same.sum()), int(rows.sum() - same.sum())
        if matched < FEWEST_ROWS or not are_few(misses, rows.sum()):
            return
        # A column that is simply the target is no encoding, and nor is a constant.
        if np.ptp(computed[same]) > least_spread and not np.allclose(computed[same], y[same]):
            says = Text(
                template, target=target, scope=scope.says, key=key_name, weight=Figure(weight, 1)
            )
            formula = Formula(feature.column, says, Reads.ALL_ROWS, matched, source, misses)
            yield replace(formula, from_target=True, encoding=Encoding(y, weight))

    plain = "target encoding: the mean of {target} over {scope} with the same {key}"
    yield from matching(sums, sizes, f"a {plain}")
    if key is feature:
        return
    leave_one_out = f"a leave-one-out {plain}, but for the row itself"
    yield from matching(sums - own_label, sizes - 1, leave_one_out)
    # A smoothed value is (sum + weight * overall) / (size + weight). Multiplied out, that reads
    # shortfall = weight * deviation, from which the weight can be estimated.
    deviation = (feature.values - overall)[compared]
    shortfall = (sums - sizes * feature.values)[compared]
    if not deviation.any():
        return
    # Least squares is robust to rounding, and the median to an odd cell.
    least_squares = float(deviation @ shortfall / (deviation @ deviation))
    median = float(np.median(shortfall[deviation != 0] / deviation[deviation != 0]))
    smoothed = f"a {plain}, smoothed with weight {{weight}}"
    for weight in dict.fromkeys([round(least_squares), round(median), least_squares, median]):
        if weight > 0:
            total, count = sums + weight * overall, sizes + weight
            yield from matching(total, count, smoothed, weight)

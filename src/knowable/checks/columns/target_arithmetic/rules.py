"""Identities that are rules rather than sums: comparisons, look-ups, and bands of the target."""

from collections.abc import Iterator, Sequence

import numpy as np

from knowable.stats.cross_validation import CrossValidator, others
from knowable.stats.variables import Floats, Ints, Variable, logarithm

from .identity import EXACT, ROWS_PER_TERM, Identity

# Every pair of columns is first tried on this many rows of each class. That is cheap, and
# unrelated columns hardly ever separate so many.
_ROWS_PER_CLASS = 30
# Only the strongest columns are tried, for speed. One that fixes the target is seldom weak alone.
_STRONGEST_COLUMNS = 25
# With more columns in a look-up, or more values in each, most of its cells would hold one row.
_MOST_LOOK_UP_COLUMNS = 3
_MOST_LOOK_UP_VALUES = 50
# A look-up is to be exact, so its cells are not shrunk towards the mean. Zero would divide by zero.
_NO_SHRINKAGE = 1e-9


def comparisons(y: Floats, numbers: Sequence[Variable], rows: Ints) -> Iterator[Identity]:
    """A class that says whether the difference or the ratio of two columns exceeds a threshold."""
    # A column with two values is a flag, and is left to the look-ups.
    numbers = [variable for variable in numbers if len(variable.levels) > 2]
    cases, controls = (rows[y[rows] == label][:_ROWS_PER_CLASS] for label in (1, 0))
    if len(numbers) < 2 or min(len(cases), len(controls)) < ROWS_PER_TERM:
        return
    values = np.column_stack([variable.values for variable in numbers])
    for form in ("difference", "ratio"):
        scaled = values if form == "difference" else logarithm(values)
        for first in range(len(numbers)):
            high, low = (scaled[side, first, None] - scaled[side] for side in (cases, controls))
            # The second lowest case is held against the second highest control, so that one odd
            # row hides nothing.
            apart = np.sort(high, axis=0)[1] > -np.sort(-low, axis=0)[1]
            for second in np.flatnonzero(apart):
                left, right = scaled[:, first], scaled[:, second]
                accuracy, threshold = _best_threshold(left - right, y)
                alone = max(_best_threshold(left, y)[0], _best_threshold(-right, y)[0])
                # The pair may miss one row in 200, as rounding at the threshold would cause. Each
                # column alone must miss ten times that, or the other adds nothing.
                if accuracy >= 0.995 and 1 - alone >= 0.05:
                    terms = {numbers[first]: 1.0, numbers[second]: -1.0}
                    threshold = threshold if form == "difference" else np.exp(threshold)
                    yield Identity(form, terms, accuracy, threshold, by_rows=True)


def _best_threshold(score: Floats, y: Floats) -> tuple[float, float]:
    """The best balanced accuracy of `score > threshold`, and that threshold."""
    known = ~np.isnan(score)
    levels, codes = np.unique(score[known], return_inverse=True)
    cases, controls = np.bincount(codes, y[known]), np.bincount(codes, 1 - y[known])
    # A score that is missing on most rows, or on nearly all of one class, shows nothing.
    if known.mean() < 0.5 or min(cases.sum(), controls.sum()) < ROWS_PER_TERM:
        return 0.0, 0.0
    accuracy = (controls.cumsum() / controls.sum() + 1 - cases.cumsum() / cases.sum()) / 2
    return float(accuracy.max()), float(levels[accuracy.argmax()])


def single_look_ups(validator: CrossValidator, features: Sequence[Variable]) -> Iterator[Identity]:
    """Columns whose value, once seen, fixes the target."""
    for feature in features[:_STRONGEST_COLUMNS]:
        fits = validator.alone(feature), validator.look_up(feature.codes, _NO_SHRINKAGE)
        if any(fit.skill >= EXACT for fit in fits) or _classes_are_ranges(validator, feature):
            yield Identity("look-up", {feature: 1.0})


def joint_look_up(validator: CrossValidator, features: Sequence[Variable]) -> Iterator[Identity]:
    """A few columns whose values together fix the target. The best one is added at each step."""
    strongest = features[:_STRONGEST_COLUMNS]
    coarse = [feature for feature in strongest if len(feature.levels) <= _MOST_LOOK_UP_VALUES]
    cells = np.zeros(len(validator.sample), dtype=np.intp)
    chosen: list[Variable] = []
    for _ in range(min(_MOST_LOOK_UP_COLUMNS, len(coarse))):
        joined, skills = {}, {}
        for feature in others(coarse, chosen):
            joined[feature] = cells * (len(feature.levels) + 1) + feature.codes
            skills[feature] = validator.look_up(joined[feature], _NO_SHRINKAGE).skill
        best = max(skills, key=skills.__getitem__)
        chosen.append(best)
        cells = joined[best]
        if skills[best] >= EXACT:
            yield Identity("look-up", dict.fromkeys(chosen, 1.0))
            return


def _classes_are_ranges(validator: CrossValidator, variable: Variable) -> bool:
    """Whether each class is one unbroken range of the column."""
    if not validator.target.has_classes or not variable.ordered or variable.missing.any():
        return False
    # Among fewer than a hundred units, a strong but honest column can separate the classes.
    classes = validator.target.y.astype(np.intp)
    return validator.sample.unit_count >= 100 and _in_ranges(classes, variable.values)


def bands(y: Floats, features: Sequence[Variable]) -> Iterator[Identity]:
    """A grade, a flag or a rank that was cut from the target itself."""
    for feature in features[:_STRONGEST_COLUMNS]:
        known = ~feature.missing
        codes, labels = feature.codes[known], y[known]
        sizes = np.bincount(codes)
        # The column must be filled in on half of the rows, and have twenty outside its commonest
        # value. A handful could lie at one end of the target by chance.
        if len(sizes) < 2 or len(codes) - sizes.max() < 2 * ROWS_PER_TERM or known.mean() < 0.5:
            continue
        # A value that goes with just one of the target's, as a person's may, is no range. So a
        # grade's values each cover several rows and labels, and a rank's follow the target's order.
        is_grade = len(sizes) <= min(len(codes) / ROWS_PER_TERM, len(np.unique(labels)) / 2)
        steps = np.sign(np.diff(codes[np.argsort(labels)]))
        is_rank = feature.ordered and abs(steps.sum()) == len(sizes) - 1
        if (is_grade or is_rank) and _in_ranges(codes, labels):
            yield Identity("band", {feature: 1.0})


def _in_ranges(groups: Ints, values: Floats) -> bool:
    """Whether the groups take up ranges of `values` that do not touch."""
    order = np.argsort(values, kind="stable")
    changes = np.diff(groups[order]) != 0
    unbroken = changes.sum() == len(np.unique(groups)) - 1
    return bool(unbroken and np.all(np.diff(values[order])[changes] > 0))

"""Shortlists, for `class_fills.py`, the categories by which gaps may have been filled beside the class."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtrc

from knowable.stats.variables import Mask, Variable

# Gaps are filled by a column with a few values, such as sex or a band of age.
_MOST_LEVELS = 12
# Two classes by two values make four fills, of which this many must be seen.
_FEWEST_FILLS = 3
# A fill has this many rows, and this many times as many as most of the eight values around it.
_FEWEST_ROWS = 5
_LEAST_EXCESS = 2.5
# This share of a fill's rows have one value of the category. The rest are real measurements.
_LEAST_SHARE = 0.75
_MOST_CHANCE = 0.01
# Each category costs a pass over the whole column.
_MOST_TRIED = 3
# Only this many of the commonest values are looked at.
_MOST_VALUES = 48


def further_categories(
    feature: Variable, gaps: Mask | None, columns: Sequence[Variable]
) -> list[Variable]:
    """Those of `columns` of which one value goes with each of several likely fills."""
    if gaps is None:
        fills = [feature.codes == code for code in _spikes(feature)]
    else:
        counts = np.bincount(feature.codes[gaps & ~feature.missing], minlength=1)
        commonest = np.argsort(-counts)[:_MOST_VALUES]
        fills = [gaps & (feature.codes == code) for code in commonest if counts[code] > 1]
    if len(fills) < _FEWEST_FILLS:
        return []
    followed = {}
    for column in columns:
        if column is feature or not 1 < len(column.levels) <= _MOST_LEVELS:
            continue
        overall = np.bincount(column.codes) / len(column.codes)
        within = np.array([np.bincount(column.codes[rows], None, len(overall)) for rows in fills])
        most, sizes = within.max(axis=1), within.sum(axis=1)
        chance = bdtrc(most - 1, sizes, overall[within.argmax(axis=1)])
        follows = (most >= _LEAST_SHARE * sizes) & (chance < _MOST_CHANCE)
        if follows.sum() >= _FEWEST_FILLS - 1 and len(set(within.argmax(axis=1)[follows])) > 1:
            followed[column] = int(most[follows].sum())
    return sorted(followed, key=lambda column: -followed[column])[:_MOST_TRIED]


def _spikes(feature: Variable) -> list[int]:
    """The codes of the values that are far more common than those around them."""
    counts = np.bincount(feature.codes[~feature.missing], minlength=1)
    spikes = []
    for code in np.argsort(-counts)[:_MOST_VALUES].tolist():
        if counts[code] < _FEWEST_ROWS:
            break
        around = np.append(counts[max(0, code - 4) : code], counts[code + 1 : code + 5])
        if len(around) and counts[code] >= _LEAST_EXCESS * np.median(around):
            spikes.append(code)
    return spikes

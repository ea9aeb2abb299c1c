"""Recognises the median of the target over all rows of a category.

A plan can be that median honestly, as a list price is of the prices paid. So it only counts where
other rows would have given another median.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from knowable.findings import Text
from knowable.stats.variables import Floats, Ints, Mask, Variable

from .formula import FEWEST_ROWS, Encoding, Formula, Reads, agrees, are_few
from .groups import Groups, Summary

# With fewer different labels, a median is one of a few values, which many a column has.
FEWEST_LABELS = 10
# Half of the rows must give another median in this share of the categories, and in this many.
_LEAST_MOVED_SHARE, _FEWEST_MOVED = 0.25, 3
# In standard errors: how far past a half the labels on one side of a median may go in a sample.
_BY_CHANCE = 4


def medians(key: Ints, y: Floats, rows: Ints) -> Floats:
    """For each row, the median label of those of `rows` that have its key. NaN if there is none."""
    rows = rows[~np.isnan(y[rows])]
    by_key = np.full(key.max() + 1, np.nan)
    if len(rows):
        groups = Groups(rows, key[rows], np.zeros(len(rows)))
        by_key[key[groups.order]] = Summary(groups, y[groups.order])["median"]
    return by_key[key]


def could_be_a_median(variable: Variable, y: Floats) -> bool:
    """Whether it halves the labels `y`, both where it is low and where it is high."""
    known = ~variable.missing & ~np.isnan(y)
    if (
        variable.kind != "number"
        or len(variable.levels) < _FEWEST_MOVED
        or known.sum() < FEWEST_ROWS
    ):
        return False
    values, y = variable.values[known], y[known]
    middle = np.median(values)
    for rows in (values <= middle, values >= middle):
        most = rows.sum() / 2 + _BY_CHANCE * np.sqrt(rows.sum()) / 2
        if max(np.sum(y[rows] > values[rows]), np.sum(y[rows] < values[rows])) > most:
            return False
    return True


def reproduce_median(
    feature: Variable,
    key: Variable,
    y: Floats,
    judged: Mask,
    training: Ints | None,
    says: Text,
) -> Iterator[Formula]:
    """If the `training` rows alone give the feature too, it is honest."""
    every = np.flatnonzero(~np.isnan(y))
    computed = medians(key.codes, y, every)
    rows = judged & ~feature.missing & ~key.missing & ~np.isnan(computed)
    same = agrees(feature, computed, rows)[0]
    matched, misses = int(same.sum()), int(rows.sum() - same.sum())
    if matched < FEWEST_ROWS or not are_few(misses, rows.sum()):
        return

    def differs_from(other: Floats) -> Mask:
        return same & ~agrees(feature, other, same & ~np.isnan(other))[0]

    of_half = medians(key.codes, y, every[::2])
    shared = np.sum(np.bincount(key.codes[same]) > 1)
    moved = len(np.unique(key.codes[differs_from(of_half) & ~np.isnan(of_half)]))
    if moved < max(_FEWEST_MOVED, _LEAST_MOVED_SHARE * shared):
        return
    if training is not None:
        needing_others = differs_from(medians(key.codes, y, training)).sum()
        if needing_others <= max(misses, _FEWEST_MOVED):
            return
    source = None if key is feature else key.column
    formula = Formula(feature.column, says, Reads.ALL_ROWS, matched, source, misses)
    yield replace(formula, from_target=True, encoding=Encoding(y, 0, is_median=True))

"""Tells a whole-group form from a row's number, which the earlier rows alone give.

Where each member has two visits, the visit's number from 0 is also the min-max scaling of age. With
three yearly waves, the number less 1 is its z-score. Neither needs a later row.
"""

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask, Variable
from knowable.tables import Data

from .formula import tolerance
from .groups import Groups, Summary
from .ordering import series_of

# Steps are even if the longest is at most this many times the shortest, as the months' lengths are.
_MOST_UNEVEN = 1.12


def given_by_number(feature: Variable, source: Summary, numbers: Ints, rows: Mask) -> Mask:
    """Those of `rows` on which the feature has the value that all rows of that number have.

    The arrays follow the order of the source's groups.
    """
    groups = source.groups
    # Rows of one moment can be counted in any order, so a group that tells them apart shows nothing.
    is_split = Summary(groups.same_moment, feature.values)["range"] > 0
    rows = rows & ~groups.has_any(is_split)
    fixed = _alike_by_number(groups, feature.values, 2 * tolerance(feature), numbers, rows)
    # A series that all entities share, such as a price index, is the same at each number too. Its
    # scaling is made of its later values, unless it merely counts the rows or the time.
    is_shared = _alike_by_number(groups, source.values, np.zeros(len(rows)), numbers, rows)
    return np.asarray(fixed & ~source.turns & (~is_shared | _steps_evenly(source)))


def counts_waves(data: Data, feature: Variable) -> bool:
    """Whether all entities have equally many rows, and the feature counts them by even steps."""
    if not (data.examples.time_column and data.examples.entity):
        return False
    series = series_of(data)
    groups = Groups(series.order, series.entity, series.moments)
    if len(groups.sizes) < 2 or np.ptp(groups.sizes):
        return False
    ordered = feature.take(groups.order)
    itself = Summary(groups, ordered.values)
    return bool(given_by_number(ordered, itself, groups.numbers, ~ordered.missing).all())


def _alike_by_number(
    groups: Groups, values: Floats, slack: Floats, numbers: Ints, rows: Mask
) -> Mask:
    """Those of `rows` whose number is held by several groups, all with one value or all with none."""
    alike, at = np.zeros_like(rows), np.flatnonzero(rows)
    if not len(at):
        return alike
    by_number = Groups(at, numbers[at], np.zeros(len(at)))
    at = by_number.order
    held = Summary(by_number, values[at])
    is_filled = held["count"] == by_number.sizes[by_number.group]
    is_one_value = (held["count"] == 0) | (is_filled & (held["range"] <= slack[at]))
    alike[at] = is_one_value & (Summary(by_number, groups.group[at] * 1.0)["range"] > 0)
    return alike


def _steps_evenly(source: Summary) -> Mask:
    """Whether each row's group moves by the same amount at each moment, or in each unit of time."""
    groups = source.groups
    waits = Summary(groups, groups.moments).steps
    waits = np.where(waits > 0, waits, np.nan)
    even = np.zeros(len(waits), dtype=bool)
    for steps in (np.where(waits > 0, source.steps, np.nan), source.steps / waits):
        sizes = Summary(groups, np.abs(steps))
        even |= sizes["maximum"] <= _MOST_UNEVEN * sizes["minimum"]
    return even

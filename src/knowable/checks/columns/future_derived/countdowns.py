"""Finds a row's place counted from its entity's last row: a countdown, a share, or an is-last flag.

These need no source. They leak where entities differ in their number of rows, and otherwise they
are the row's number in another form.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from knowable.findings import Text
from knowable.stats.variables import Floats, Mask, Variable
from knowable.tables import Data

from .aggregates import Grouping, groupings, trial_groups
from .formula import FEWEST_ROWS, NEEDS_ALL_ROWS, Formula, agrees
from .group_matching import FEWEST_TELLING
from .groups import Groups
from .ordering import load_rows, numeric_features, whole_column
from .schedules import PLAN_DOUBT, end_may_be_planned

# Each takes the row's number from 1, and the count of its entity's rows.
_FORMS: tuple[tuple[str, Callable[[Floats, Floats], Floats]], ...] = (
    ("a flag for the last of {rows}", lambda number, count: (number == count).astype(float)),
    ("a flag for all but the last of {rows}", lambda number, count: (number < count).astype(float)),
    ("the row's place from the end of {rows}", lambda number, count: count - number),
    ("the row's place from the end of {rows}", lambda number, count: count - number + 1),
    ("the row's place as a share of {rows}", lambda number, count: number / count),
    ("the row's place as a share of {rows}", lambda number, count: (number - 1) / count),
    ("the row's place as a share of {rows}", lambda number, count: (number - 1) / (count - 1)),
)
# With fewer entities that end early, any flag for a rare event might fall on their last rows.
_FEWEST_ENDS = 3


def find_countdowns(data: Data) -> list[Formula]:
    if not (data.examples.time_column and numeric_features(data)):
        return []
    # The entities come first, and the end of a period is known in advance.
    grouping = next(groupings(data), None)
    if grouping is None or grouping.is_period or not _ends_are_unknown(grouping.groups):
        return []
    trial = trial_groups(grouping.groups)
    formulas = []
    for feature in load_rows(data, numeric_features(data), trial.order):
        if any(_forms_that_give(feature, trial)):
            formulas += _confirmed(data, grouping, whole_column(data, feature.column))
    return formulas


def _ends_are_unknown(groups: Groups) -> bool:
    """Whether neither a fixed number of rows nor a common closing date says where entities end."""
    ends = groups.moments[groups.ends]
    is_cut_short = (groups.sizes < groups.sizes.max()) & (ends < ends.max())
    return bool(is_cut_short.sum() >= _FEWEST_ENDS)


def _forms_that_give(feature: Variable, groups: Groups) -> Iterator[tuple[str, Mask]]:
    """The words of each form that gives every row, with the rows that could be compared."""
    count = groups.sizes[groups.group] * 1.0
    number = np.arange(len(count)) - groups.starts[groups.group] + 1.0
    # Rows of one moment can be counted in any order.
    is_alone = groups.same_moment.sizes[groups.same_moment.group] == 1
    for says, function in _FORMS:
        with np.errstate(invalid="ignore"):
            computed = function(number, count)
        rows = is_alone & ~feature.missing & ~np.isnan(computed)
        if np.sum(rows & (number < count)) < FEWEST_TELLING:
            continue
        if np.ptp(computed[rows]) and np.array_equal(agrees(feature, computed, rows)[0], rows):
            yield says, rows


def _confirmed(data: Data, grouping: Grouping, feature: Variable) -> list[Formula]:
    groups = grouping.groups
    for says, rows in _forms_that_give(feature.take(groups.order), groups):
        # The rows that can be compared may all belong to entities of one length.
        is_compared = groups.has_any(rows)
        if rows.sum() >= FEWEST_ROWS and _ends_are_unknown(groups.take(is_compared)):
            return [_formula(feature, Text(says, rows=grouping.rows), grouping, int(rows.sum()))]
    return []


def _formula(feature: Variable, says: Text, grouping: Grouping, rows: int) -> Formula:
    formula = Formula(feature.column, says, grouping.reads, rows, mend=lambda: NEEDS_ALL_ROWS)
    if end_may_be_planned(feature.name):
        return replace(formula, doubt=PLAN_DOUBT, may_be_planned=True)
    return formula

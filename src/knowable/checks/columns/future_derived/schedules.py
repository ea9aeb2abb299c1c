"""Tells an aggregate from a plan that the rows followed, since the two are equal either way.

A loan's term is the count of its monthly rows, and its instalment is its lowest balance. Yet both
were fixed first, and the rows came of them.
"""

import numpy as np

from knowable.findings import Text
from knowable.tables.vocabulary import WORDS, Words

from .group_forms import Form
from .groups import Summary

# From one row to the next, a schedule's step changes by at most this share, as a month's length does.
_MOST_CHANGE_OF_STEP = 0.12
# That holds on this share of its rows. The rest are holidays, and changes of rate.
_LEAST_SMOOTH = 0.8
# An extreme is a cap or a floor if several rows hold it in this share of the groups.
_LEAST_CAPPED = 0.8

_AGREED = Words(
    "term, tenor, instalment*, installment*, principal, limit, cap, capacity, quota, allowance, "
    "course, prescribed"
)
# A count of these is a length, which is as often agreed as it is observed.
_LENGTHS = Words("days, weeks, months, years, periods, payments, sessions, lessons, doses, rounds")
_NAMES_OF = {
    "count": Words("n, nb, num, number, count, cnt, total, size, freq, frequency, lifetime"),
    "sum": Words("sum, total, lifetime"),
    "maximum": Words("max, maximum, peak, highest, last, final"),
    "minimum": Words("min, minimum, lowest"),
    "last value": Words("last, final"),
    "mean": Words("mean, avg, average"),
    "median": Words("median"),
    "standard deviation": Words("std, sd, stdev"),
}
_FROM_THE_END = Words("last, final, later, future, reverse*, from end, position, share")

PLAN_DOUBT = Text(
    "A length, a limit or a schedule that was fixed in advance would be equal too, so it is no proof."
)


def end_may_be_planned(name: str) -> bool:
    """Whether a count towards an entity's last row could be one towards an end that was agreed."""
    return _is_named_a_plan(name) or name in _LENGTHS or name not in _FROM_THE_END


def _is_named_a_plan(name: str) -> bool:
    return name in WORDS["planned"] or name in _AGREED


def may_be_planned(name: str, form: Form, summary: Summary) -> bool:
    """Whether the feature could have been fixed in advance, and the summarised rows made to fit it."""
    statistic = form.statistic
    # No plan settles the spread or the order of values that are not on a schedule themselves.
    can_be_agreed = statistic in ("count", "sum", "maximum", "minimum", "last value")
    is_named_a_plan = _is_named_a_plan(name)
    if statistic == "count":
        return is_named_a_plan or name in _LENGTHS or name not in _NAMES_OF["count"]
    if is_named_a_plan and can_be_agreed:
        return True
    if statistic in _NAMES_OF and name in _NAMES_OF[statistic] and name not in _LENGTHS:
        return False
    return _is_on_a_schedule(summary) or _is_a_bound(summary, statistic)


def _is_on_a_schedule(summary: Summary) -> bool:
    """Whether the values move by steady steps within each group, as a counter or a balance does."""
    steps = summary.steps
    change, size = np.abs(np.diff(steps)), np.maximum(np.abs(steps[1:]), np.abs(steps[:-1]))
    moving = size > 0
    is_smooth = change[moving] <= _MOST_CHANGE_OF_STEP * size[moving]
    return bool(moving.any() and is_smooth.mean() >= _LEAST_SMOOTH)


def _is_a_bound(summary: Summary, statistic: str) -> bool:
    """Whether the extreme is met again and again, and by more rows than any value that is near it."""
    if statistic not in ("maximum", "minimum"):
        return False
    groups, is_extreme = summary.groups, summary.values == summary[statistic]
    others = Summary(groups, np.where(is_extreme, np.nan, summary.values))
    at_extreme = groups.reduce(np.add, is_extreme * 1.0)
    at_next = groups.reduce(np.add, (others.values == others[statistic]) * 1.0)
    return bool(np.mean((at_extreme > at_next)[groups.starts]) >= _LEAST_CAPPED)

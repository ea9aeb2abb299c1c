"""What the names of two columns that are a shift apart show about which is known at the moment."""

import re
from collections.abc import Collection

from knowable.stats.variables import Variable
from knowable.tables.vocabulary import Words

_CALENDAR = Words(
    "holiday*, weekend, weekday, workday, working day, business day, trading day, school day, "
    "day of week, dow, payday, festival, christmas, easter, ramadan, season, calendar"
)
# A calendar says which of a few kinds a day is. `holiday_sales` has more values than that.
_MOST_KINDS_OF_DAY = 12
_STARTS = Words("open, opening, start, starting, begin, beginning, initial, old, from, bop, bf")
_ENDS = Words("close, closing, end, ending, final, new, to, eop, cf")
# Two numbered columns may be a value and its lead. Three or more are a window, which ends at the moment.
_FEWEST_IN_A_CHAIN = 3


def is_a_calendar(column: Variable) -> bool:
    """Whether it says what kind of day it is, which is known for later days too."""
    return column.name in _CALENDAR and len(column.levels) <= _MOST_KINDS_OF_DAY


def close_and_open(later: str, earlier: str) -> bool:
    """Whether the names say that one column closes a period, and the other opens it."""
    return later in _ENDS and earlier in _STARTS


def is_named_after(name: str, other: str) -> bool:
    """Whether it is the other name with something added, as a derived column's often is."""
    parts, other_parts = (re.findall(r"[^\W_]+", each.casefold()) for each in (name, other))
    return len(parts) > len(other_parts) > 0 and parts[: len(other_parts)] == other_parts


def are_numbered_alike(names: Collection[str]) -> bool:
    """Whether they differ only in their numbers, as the steps of a window over the past do."""
    # `x_t+1` says which way its number counts.
    if len(names) < _FEWEST_IN_A_CHAIN or any("+" in name for name in names):
        return False
    return len({re.sub(r"\d+", "0", name) for name in names}) == 1

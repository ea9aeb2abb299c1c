"""What the names of two columns that are a shift apart show about which is known at the moment."""

from knowable.stats.variables import Variable
from knowable.tables.vocabulary import Words

_CALENDAR = Words(
    "holiday*, weekend, weekday, workday, working day, business day, trading day, school day, "
    "day of week, dow, payday, festival, christmas, easter, ramadan, season, calendar"
)
# A calendar says which of a few kinds a day is. `holiday_sales` has more values than that.
_MOST_KINDS_OF_DAY = 12


def is_a_calendar(column: Variable) -> bool:
    """Whether it says what kind of day it is, which is known for later days too."""
    return column.name in _CALENDAR and len(column.levels) <= _MOST_KINDS_OF_DAY

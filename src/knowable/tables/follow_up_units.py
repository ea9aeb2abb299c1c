"""The unit of a survival target's time. It is never guessed."""

import re

from knowable.engines import Kind
from knowable.study.durations import DAY, HOUR, MINUTE, MONTHS_IN, unit_size
from knowable.tables.data import Data
from knowable.tables.words import tokens, word_set

MONTH = round(365.25 * DAY / 12)
"""A twelfth of an average year, as is usual in survival analysis."""
_UNITS = {
    "days": (DAY, word_set("day days")),
    "weeks": (7 * DAY, word_set("week weeks wk wks")),
    "months": (MONTH, word_set("month months mo mos mth mths")),
    "years": (12 * MONTH, word_set("year years yr yrs")),
    "hours": (HOUR, word_set("hour hours hrs")),
    "minutes": (MINUTE, word_set("minute minutes mins")),
}
# In `time_5_year` the years are the study's length, and no unit. The 2 of `pfs2_months` is no count.
_COUNTED = re.compile(r"(?<![^\W_])[0-9]+[ _-]?[A-Za-z][a-z]*")


def units_named(name: str) -> dict[str, int]:
    """The units of time in a column's name, such as `os_months`, each with its microseconds."""
    words = set(tokens(_COUNTED.sub(" ", name)))
    return {unit: size for unit, (size, spellings) in _UNITS.items() if words & spellings}


def follow_up_unit(data: Data, calendar_unit: str | None = None) -> tuple[str, int] | None:
    """The unit with its microseconds. None if nothing says, or the study and the name differ.

    `calendar_unit` is months or years, which a study's `time_unit` cannot be.
    """
    examples = data.examples
    assert examples.follow_up
    if examples.follow_up.kind is Kind.DURATION:
        # A duration is loaded in days, whatever its name says.
        return "days", DAY
    declared, units = examples.spec.time_unit, units_named(examples.follow_up.name)
    moments_are_numbers = examples.time_column and examples.number(examples.time_column)
    if calendar_unit:
        units[calendar_unit] = MONTHS_IN[calendar_unit] * MONTH
    elif data.study.outcome.censoring == "time-to-event":
        # As `build` wrote it.
        units = units or {declared or "days": unit_size(declared or "days")}
    elif declared and not (units and moments_are_numbers):
        # Beside a name with a unit, `time_unit` may be that of the moments alone.
        units[declared] = unit_size(declared)
    return next(iter(units.items())) if len(set(units.values())) == 1 else None

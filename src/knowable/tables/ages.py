"""Calendar days and completed years, as SQL."""

from knowable.study.durations import DAY, YEAR
from knowable.tables.boundary import TimeComparison
from knowable.tables.times import Scale, Time, start_of_day


def day_number(time: Time) -> str:
    """The day on the wall clock, counted from 1970."""
    return f"CAST({start_of_day(time.wall)} / {DAY} AS BIGINT)"


def completed_years(born: Time, moment: Time) -> str:
    """As birthdays count them. One on 29 February falls on 1 March in other years."""
    held = TimeComparison(born, moment)
    if moment.scale is not Scale.CALENDAR:
        return f"CAST(FLOOR(-{held.elapsed} / {YEAR}) AS BIGINT)"
    return f"CAST(FLOOR(({_digits(moment)} - {_digits(born)}) / 10000) AS BIGINT)"


def calendar_years(born: Time, moment: Time) -> str:
    """The moment's year less that of birth, as FeatureExtraction counts an age. It needs dates."""
    if moment.scale is not Scale.CALENDAR:
        return "CAST(NULL AS BIGINT)"
    return f"CAST({calendar_part('YEAR', moment)} - {calendar_part('YEAR', born)} AS BIGINT)"


YEARS = {"years": completed_years, "calendar years": calendar_years}
"""The ways to count years, by their names in `Aggregation.reads`."""


def calendar_part(part: str, time: Time) -> str:
    return f"EXTRACT({part} FROM date_of({day_number(time)}))"


def _digits(time: Time) -> str:
    """The date as a number such as 20240331."""
    year, month, day = (calendar_part(part, time) for part in ("YEAR", "MONTH", "DAY"))
    return f"({year} * 10000 + {month} * 100 + {day})"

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


def _digits(time: Time) -> str:
    """The date as a number such as 20240331."""
    date = f"date_of({day_number(time)})"
    year, month, day = (f"EXTRACT({part} FROM {date})" for part in ("YEAR", "MONTH", "DAY"))
    return f"({year} * 10000 + {month} * 100 + {day})"

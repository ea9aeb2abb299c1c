"""Windows that follow the calendar. A study cannot declare them, but code can compute them."""

from collections.abc import Sequence
from typing import NamedTuple

from knowable.engines import select_list
from knowable.study.durations import DAY
from knowable.tables.ages import calendar_part
from knowable.tables.events import Events
from knowable.tables.marks import Mark, Side
from knowable.tables.times import WHOLE_DAY, Time, start_of_day
from knowable.tables.words import tokens, word_set

# The words in a name that may speak of a period of the calendar, and its length in months.
_PERIODS = {
    "year": (word_set("annual calendar cy year yearly yr ytd"), 12),
    "month": (word_set("calendar month monthly mtd"), 1),
}


class Period(NamedTuple):
    """The year or the month in which each moment lies."""

    start: Mark
    end: Mark
    start_before: Mark
    """That of the year or month before."""


def calendar_periods(events: Events, names: Sequence[str]) -> list[Period]:
    """Those that one of the features' names may speak of."""
    words = {word for name in names for word in tokens(name)}
    return [_period(events, unit) for unit, (hints, _) in _PERIODS.items() if hints & words]


def months_before(events: Events, months: int) -> Mark:
    """The same day of an earlier month. It has no words, since a length in days comes close."""
    return _mark(events, "since", f"{months}_months", events.examples.moment.plus_months(-months))


def _period(events: Events, unit: str) -> Period:
    moment, length = events.examples.moment, _PERIODS[unit][1]
    first_of_month = f"({start_of_day(moment.wall)} - ({calendar_part('DAY', moment)} - 1) * {DAY})"

    def start(periods_on: int, days_on: int = 0) -> Time:
        by_month = " ".join(
            f"WHEN {month + 1} THEN months_later({first_of_month}, {periods_on * length - month % length})"
            for month in range(12)
        )
        wall = f"(CASE {calendar_part('MONTH', moment)} {by_month} END + {days_on * DAY})"
        return moment.on_same_clock(moment.place, wall, WHOLE_DAY)

    return Period(
        _mark(events, "since", unit, start(0), f"since the start of the moment's {unit}"),
        _mark(events, "until", unit, start(1, -1), f"through the end of the moment's {unit}"),
        _mark(events, "since", f"last_{unit}", start(-1), f"since the start of the {unit} before"),
    )


def _mark(events: Events, side: Side, name: str, time: Time, words: str = "") -> Mark:
    examples, column = events.examples, f"{side}_{name}"
    stored, time = time.stored(column)
    query = f"SELECT row_no, {select_list(*stored)} FROM {examples.core}"
    return Mark(side, column, "", time, examples.engine, query, words)

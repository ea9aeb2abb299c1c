"""The days that intervals cover, as SQL. Days are those of the wall clock, counted from 1970.

An interval is cut to the days on which a record would have counted, so its true end is never read.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, assert_never

from knowable.engines import Column
from knowable.errors import InputError
from knowable.study import Boundary
from knowable.study.durations import DAY
from knowable.tables.ages import day_number
from knowable.tables.boundary import TimeComparison
from knowable.tables.events import Events
from knowable.tables.marks import Mark
from knowable.tables.numbers import no_number
from knowable.tables.times import INSTANT, WHOLE_DAY, Time

if TYPE_CHECKING:
    from knowable.tables.recipes import Reach, Recipe

NEVER = 10**9
"""Later than any day: the last of an interval that has not ended, or of a reach with no end.

Engines differ on what LEAST and GREATEST make of NULL, so that cannot stand for it.
"""


def last_day_of_record(events: Events, length: Column | None = None, key: str = "") -> str:
    """SQL over the source's table. `length` is a column of days, to read in place of its `end`."""
    if length:
        if not (days := events.number(length)):
            raise no_number(events.table, length, "the column is no number of days")
        whole = f"CASE WHEN ABS({days}) < {NEVER} THEN CAST(CEIL({days}) AS BIGINT) END"
        return f"({events.day} + {whole} - 1)"
    or_else = ", or give the recipe a value that holds its length in days"
    end = end_of_record(events, key, "days-covered", or_else)
    return f"COALESCE({_last_day_of(end)}, {NEVER})"


def end_of_record(events: Events, key: str, aggregate: str, or_else: str = "") -> Time:
    """As SQL over the source's table. The other arguments are for the error if it has no `end`."""
    if not events.spec.end:
        raise InputError(
            f"{key}: {aggregate} needs to know when each record ends. "
            f"Give [events.{events.name}] an end column{or_else}."
        )
    end = events.time_in(events.columns["end"])
    # This refuses an end that is on another clock than the start.
    TimeComparison(end, events.time()).need_one_clock()
    return end


def first_day_read(recipe: "Recipe", moment: Time) -> str:
    """SQL over an example with its marks. It is `NEVER` if the window does not open."""
    days = [str(-NEVER)]
    if recipe.lookback is not None:
        days.append(day_number(moment.plus(-recipe.lookback)))
    if recipe.since:
        days.append(f"COALESCE({day_number(recipe.since.time)}, {NEVER})")
    return days[0] if len(days) == 1 else f"GREATEST({', '.join(days)})"


def last_day_reached(events: Events, reach: "Reach", moment: Time) -> str:
    """SQL over an example with its marks, for the day after which `reach` cuts an interval off."""
    boundary = reach.boundary or events.boundary
    match reach.kind:
        case "allowed" | "undated too":
            return _last_day_known(events, moment, boundary)
        case "before mark":
            assert reach.mark
            known = _last_day_known(events, moment, boundary)
            if reach.mark.side == "until":
                return f"LEAST({known}, {last_day_until(reach.mark)})"
            before = _last_day_before(events, reach.mark.time, Boundary.BEFORE)
            return f"LEAST({known}, COALESCE({before}, {-NEVER}))"
        case "shifted":
            return _last_day_known(events, moment.plus(reach.shift), boundary)
        case "not refused":
            return _last_day_known(events, moment, Boundary.THROUGH_DAY)
        case "by event time":
            return _last_day_before(events, moment, boundary)
        case "days" if reach.months:
            return _last_day_of(moment.plus_months(reach.months))
        case "days":
            return _last_day_of(moment.plus(reach.days * DAY))
        case "until":
            return last_day_until(reach.mark)
        case "uncut" | "all":
            return str(NEVER)
        case _:
            assert_never(reach.kind)


def last_day_until(mark: Mark | None) -> str:
    return f"COALESCE({_last_day_of(mark.time)}, {NEVER})" if mark else str(NEVER)


def last_day_if_open(events: Events, reach: "Reach", moment: Time) -> str:
    """An interval that has not ended runs as far as `reach`, or to the moment if that has no end."""
    reached = last_day_reached(events, reach, moment)
    known = _last_day_known(events, moment, reach.boundary or events.boundary)
    return f"(CASE WHEN {reached} < {NEVER} THEN {reached} ELSE {known} END)"


def cut_interval(events: Events, recipe: "Recipe", cell: str) -> tuple[str, str]:
    """The first and last day of a record beside an example. `cell` holds `last_day_of_record`."""
    moment = events.examples.moment.plus(recipe.offset)
    own = f"CASE WHEN {cell} < {NEVER} THEN {cell} ELSE {last_day_if_open(events, recipe.reach, moment)} END"
    ends = [own, last_day_reached(events, recipe.reach, moment), last_day_until(recipe.until)]
    first = f"GREATEST({day_number(events.time())}, {first_day_read(recipe, moment)})"
    return first, f"LEAST({', '.join(ends)})"


def days_covered(events: Events, cuts: Mapping[str, tuple[str, str, str]], pairs: str) -> str:
    """A query for `row_no` and a count of days under each name in `cuts`.

    Each has SQL over `pairs` for whether a record counts, and for its first and last day.
    """
    stored, earlier, totals = [], [], []
    for name, (counts, first, last) in cuts.items():
        stored.append(f"{first} AS {name}_first")
        stored.append(f"CASE WHEN {counts} THEN {last} END AS {name}_last")
        earlier.append(f"""MAX({name}_last) OVER (PARTITION BY row_no ORDER BY start_day
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS {name}_covered""")
        # In the order of their starts, each interval adds its days beyond the furthest end so far.
        before = f"GREATEST({name}_first - 1, COALESCE({name}_covered, {-NEVER}))"
        added = f"CASE WHEN {name}_last > {before} THEN {name}_last - {before} END"
        totals.append(f"CAST(SUM({added}) AS BIGINT) AS {name}")
    any_counts = " OR ".join(f"({counts})" for counts, _, _ in cuts.values())
    return f"""
        SELECT row_no, {", ".join(totals)} FROM (
            SELECT *, {", ".join(earlier)} FROM (
                SELECT row_no, {day_number(events.time())} AS start_day, {", ".join(stored)}
                FROM {pairs} WHERE {any_counts}))
        GROUP BY row_no"""


def _last_day_known(events: Events, moment: Time, boundary: Boundary) -> str:
    """With a `lag`, an end in the days just before the moment has not been reported yet."""
    return _last_day_before(events, moment.plus(-events.lag), boundary, events.gap)


def _last_day_before(events: Events, moment: Time, boundary: Boundary, gap: int = 0) -> str:
    """The last day on which a record could be in time. It is the moment's own, or the one before."""
    time, edge = events.time(), moment.plus(-gap)
    day = _last_day_of(edge) if boundary is Boundary.THROUGH_DAY and not gap else day_number(edge)
    start = replace(time, at=f"({day} * {DAY})", absolute=False, stored_wall=None, or_instant=None)
    widths = [time.width] if isinstance(time.width, int) else [INSTANT, WHOLE_DAY]
    in_time = " OR ".join(
        TimeComparison(replace(start, width=width), moment).allowed(boundary, gap)
        for width in widths
    )
    return f"({day} - CASE WHEN {in_time} THEN 0 ELSE 1 END)"


def _last_day_of(time: Time) -> str:
    return f"CAST({time.last_day} / {DAY} AS BIGINT)"

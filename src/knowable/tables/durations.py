"""The lengths of intervals, each cut off at the moment, as SQL. Times are microseconds in UTC.

If the starts or the ends are dates, a length is a whole number of days on the wall clock.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, assert_never

from knowable.study import Boundary
from knowable.study.durations import DAY
from knowable.tables.events import Events
from knowable.tables.intervals import end_of_record
from knowable.tables.marks import Mark
from knowable.tables.times import INSTANT, WHOLE_DAY, PeriodWidth, Time, start_of_day

if TYPE_CHECKING:
    from knowable.tables.recipes import Reach, Recipe

ENDLESS = 2**62
"""Later than any time: the end of an interval that has not ended, or of a reach with no end."""


def start_time(events: Events) -> str:
    """SQL over `Events.records`."""
    return _start_of(events, events.time())


def end_time(events: Events, key: str = "") -> str:
    """SQL over the source's table."""
    end = end_of_record(events, key, "a duration")
    if _in_whole_days(events):
        return f"COALESCE({end.last_day}, {ENDLESS})"
    # A date among times of day lasts until midnight, or it would show an end that is still to come.
    rest = "" if end.width == INSTANT else f" + CASE WHEN {end.width} > 0 THEN {DAY} ELSE 0 END"
    return f"COALESCE({end.utc}{rest}, {ENDLESS})"


def time_reached(events: Events, reach: "Reach", moment: Time) -> str:
    """SQL over an example with its marks, for the time at which `reach` cuts an interval off."""
    boundary = reach.boundary or events.boundary
    match reach.kind:
        case "allowed" | "undated too":
            return _time_known(events, moment, boundary)
        case "before mark":
            assert reach.mark
            known = _time_known(events, moment, boundary)
            if reach.mark.side == "until":
                return f"LEAST({known}, {time_until(events, reach.mark)})"
            before = _edge(events, reach.mark.time, Boundary.BEFORE)
            return f"LEAST({known}, COALESCE({before}, {-ENDLESS}))"
        case "shifted":
            return _time_known(events, moment.plus(reach.shift), boundary)
        case "not refused":
            return _time_known(events, moment, _through(moment))
        case "by event time":
            return _edge(events, moment, boundary)
        case "days" if reach.months:
            return _edge(events, moment.plus_months(reach.months), Boundary.THROUGH_DAY)
        case "days":
            return _edge(events, moment.plus(reach.days * DAY), Boundary.THROUGH_DAY)
        case "until":
            return time_until(events, reach.mark)
        case "uncut" | "all":
            return str(ENDLESS)
        case _:
            assert_never(reach.kind)


def time_until(events: Events, mark: Mark | None) -> str:
    if not mark:
        return str(ENDLESS)
    return f"COALESCE({_edge(events, mark.time, _through(mark.time))}, {ENDLESS})"


def time_if_open(events: Events, reach: "Reach", moment: Time) -> str:
    """An interval that has not ended runs as far as `reach`, or to the moment if that has no end."""
    reached = time_reached(events, reach, moment)
    known = _time_known(events, moment, reach.boundary or events.boundary)
    return f"(CASE WHEN {reached} < {ENDLESS} THEN {reached} ELSE {known} END)"


def time_opened(events: Events, recipe: "Recipe", moment: Time) -> str:
    """SQL over an example with its marks. It is `ENDLESS` if the window does not open."""
    times = [] if recipe.lookback is None else [moment.plus(-recipe.lookback)]
    times += [recipe.since.time] if recipe.since else []
    starts = [f"COALESCE({_start_of(events, time)}, {ENDLESS})" for time in times]
    return f"GREATEST({', '.join([str(-ENDLESS), *starts])})" if starts else str(-ENDLESS)


def cut_length(events: Events, recipe: "Recipe", cell: str) -> str:
    """The length of a record beside an example, or NULL if it has none. `cell` holds `end_time`.

    It is a double, since a sum of microseconds can outgrow an integer.
    """
    moment, start = events.examples.moment.plus(recipe.offset), start_time(events)
    if_open = f"GREATEST({time_if_open(events, recipe.reach, moment)}, {start})"
    own = f"CASE WHEN {cell} < {ENDLESS} THEN {cell} ELSE {if_open} END"
    ends = [own, time_reached(events, recipe.reach, moment), time_until(events, recipe.until)]
    end, has_length = f"LEAST({', '.join(ends)})", f"{cell} IS NOT NULL AND {start} IS NOT NULL"
    if recipe.aggregate.clips_start:
        start = f"GREATEST({start}, {time_opened(events, recipe, moment)})"
        has_length += f" AND {start} <= {end}"
    length = f"CAST({end} - {start} AS DOUBLE)"
    if recipe.aggregate.inclusive:
        length = f"(FLOOR({length} / {DAY}) + 1) * {DAY}"
    return f"CASE WHEN {has_length} THEN {length} END"


def _start_of(events: Events, time: Time) -> str:
    return start_of_day(time.wall) if _in_whole_days(events) else time.utc


def _in_whole_days(events: Events) -> bool:
    widths = [events.time().width]
    if events.spec.end:
        widths.append(events.time_in(events.columns["end"]).width)
    return any(width == WHOLE_DAY or isinstance(width, PeriodWidth) for width in widths)


def _through(time: Time) -> Boundary:
    return Boundary.THROUGH if time.width == INSTANT else Boundary.THROUGH_DAY


def _time_known(events: Events, moment: Time, boundary: Boundary) -> str:
    """With a `lag`, an end just before the moment has not been reported yet."""
    reported = _edge(events, moment.plus(-events.lag), boundary)
    if not events.gap:
        return reported
    before_the_gap = _edge(events, moment.plus(-events.lag - events.gap), Boundary.BEFORE)
    return f"LEAST({before_the_gap}, {reported})"


def _edge(events: Events, moment: Time, boundary: Boundary) -> str:
    """The time up to which the boundary lets one know whether an interval has ended."""
    if _in_whole_days(events):
        return moment.last_day if boundary is Boundary.THROUGH_DAY else start_of_day(moment.wall)
    if boundary is Boundary.THROUGH_DAY:
        midnight = f"({moment.last_day} + {DAY})"
    elif boundary is Boundary.BEFORE_DAY:
        midnight = start_of_day(moment.wall)
    else:
        return moment.utc
    return replace(moment, at=midnight, absolute=False, stored_wall=None).utc

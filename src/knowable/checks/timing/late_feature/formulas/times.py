"""Parts that come from times alone: an age, a length of stay, or the day of the week."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

import numpy as np

from knowable.errors import InputError
from knowable.findings import Name, Text
from knowable.stats.variables import Floats
from knowable.study.durations import DAY, HOUR
from knowable.study.recipes import Codes, Drawing, Where
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.marks import Mark
from knowable.tables.observation import observation
from knowable.tables.recipe_words import describe_conditions
from knowable.tables.row_times import on_each_row
from knowable.tables.times import Scale
from knowable.tables.words import tokens, word_set

from ..stays import kinds_of_code, marks_of, on_each_example
from .parts import Part

# A later date of another name may have been known in time, as that of an appointment is.
_ENDS_OF_STAYS = word_set("discharge discharged dischtime outtime death deathtime died dod")
# Every pair of times makes two or three parts.
_MOST_TIMES = 12


class _Clock(NamedTuple):
    words: Text
    wall: Floats
    is_late: bool = False


def time_parts(data: Data) -> Iterator[Part]:
    moment = data.examples.moment
    clocks = [_Clock(Text("the moment"), on_each_row(data, moment.wall))]
    clocks += list(
        filter(None, (_clock(data, m) for m in [*_earlier_records(data), *marks_of(data)]))
    )
    clocks += _observation(data)
    distinct: dict[bytes, _Clock] = {}
    for clock in clocks:
        distinct.setdefault(clock.wall.tobytes(), clock)
    clocks = list(distinct.values())[:_MOST_TIMES]
    for first, second in combinations(clocks, 2):
        yield from _times_between(first, second)
    for clock in clocks:
        if not clock.is_late and moment.scale is Scale.CALENDAR:
            yield from _calendar_parts(clock)


def _earlier_records(data: Data) -> Iterator[Mark]:
    """The last discharge, the time of a person's facts, and records that speak of a birth."""
    drawings = [m.spec for m in marks_of(data) if m.side == "until" and isinstance(m.spec, Drawing)]
    drawings = [drawing for drawing in drawings if drawing.where]
    for name, spec in data.study.events.items():
        if spec.static:
            drawings.append(Drawing(from_=name))
        elif spec.role == "history" and (column := data.events(name).columns.get("concept")):
            for kind in kinds_of_code(data, name, column):
                where: Where = {column.name: Codes(starts_with=(kind,))}
                drawings += [Drawing(from_=name, where=where)] if "birth" in tokens(kind) else []
    for drawing in drawings:
        with suppress(InputError):
            yield Mark.of(data, drawing, "since")


def _observation(data: Data) -> Iterator[_Clock]:
    observed = observation(data) if data.sources.layout.observation_periods else None
    if not observed or not observed.since:
        return
    for side, time in (("start", observed.since), ("end", observed.until)):
        wall = on_each_row(data, time.wall, observed.beside(data.examples.core))
        yield _Clock(Text(f"the {side} of observation"), wall, is_late=side == "end")


def _clock(data: Data, mark: Mark) -> _Clock | None:
    """None for a time that is neither always known at the moment, nor plainly the end of a stay."""
    examples, spec = data.examples, mark.spec
    held = TimeComparison(mark.time, examples.moment)
    # A record on the moment's own day may have come after it. A column says what the row knew.
    is_in_time = f"NOT {held.after}" if isinstance(spec, str) else held.before
    times = on_each_example(data, mark, mark.time.wall)
    in_time = on_each_example(data, mark, f"CASE WHEN {is_in_time} THEN 1 ELSE 0 END")
    is_late = not in_time[~np.isnan(times)].all()
    if isinstance(spec, str):
        if is_late and not (mark.side == "until" and _ENDS_OF_STAYS & set(tokens(spec))):
            return None
        return _Clock(Text("{name}", name=Name(spec)), times, is_late)
    if is_late != (mark.side == "until"):
        return None
    says = "the end of the stay in {source}" if is_late else "the last record of {source}"
    says += " with {conditions}" if spec.where else ""
    source, conditions = Name(spec.from_ or ""), describe_conditions(spec.where)
    if "birth" in str(spec.where).lower() or data.study.events[str(spec.from_)].static:
        says = "birth"
    return _Clock(Text(says, source=source, conditions=conditions), times, is_late)


def _times_between(first: _Clock, second: _Clock) -> Iterator[Part]:
    """In days: exact, completed, and as a difference of dates."""
    if np.nansum(second.wall - first.wall) < 0:
        first, second = second, first
    days = (second.wall - first.wall) / DAY
    words = Text("the time from {first} to {second}", first=first.words, second=second.words)
    for values in (days, np.floor(days), second.wall // DAY - first.wall // DAY):
        yield Part(words, values, is_late=first.is_late or second.is_late, is_a_time=True)


def _calendar_parts(clock: _Clock) -> Iterator[Part]:
    is_known = ~np.isnan(clock.wall)
    micros = np.nan_to_num(clock.wall).astype(np.int64)
    months = micros.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)
    parts = {
        "year": months // 12 + 1970,
        "month": months % 12 + 1,
        # The first of January 1970 was a Thursday, and Monday is 0.
        "day of the week": (micros // DAY + 3) % 7,
        "hour": micros % DAY // HOUR,
    }
    for unit, values in parts.items():
        words = Text("the {unit} of {time}", unit=unit, time=clock.words)
        yield Part(words, np.where(is_known, values, np.nan), is_category=unit != "year")

"""Cuts the intervals of a few examples to many spans at once, as `tables` does in SQL."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from knowable.errors import InputError
from knowable.stats.variables import Floats, Ints, Mask
from knowable.study import Boundary
from knowable.study.durations import DAY, HOUR, MINUTE
from knowable.tables.aggregates import AGGREGATIONS, Aggregation, Subsets
from knowable.tables.durations import (
    ENDLESS,
    end_time,
    start_time,
    time_if_open,
    time_opened,
    time_reached,
    time_until,
)
from knowable.tables.events import Events
from knowable.tables.intervals import (
    NEVER,
    first_day_read,
    last_day_if_open,
    last_day_of_record,
    last_day_reached,
    last_day_until,
)
from knowable.tables.marks import with_marks
from knowable.tables.recipes import Reach, Recipe
from knowable.tables.times import Time

if TYPE_CHECKING:
    from .spans import Scope

# The numbers that `Cuts._marked` has for each scope.
_FOR_A_SCOPE = 5


def last_days(events: Events) -> list[str]:
    """The `value_sql` of `days-covered`, if the source has ends that can be read."""
    with suppress(InputError):
        return [last_day_of_record(events)]
    return []


def interval_ends(events: Events) -> list[str]:
    """The `value_sql` of each recipe from `interval_recipes`."""
    lasts = last_days(events)
    return [*lasts, end_time(events)] if lasts else []


def interval_starts(events: Events) -> str:
    """SQL over `Events.records` for the starts that `Cuts.lengths` takes."""
    return start_time(events) if last_days(events) else "0"


def interval_recipes(events: Events, aggregate: Aggregation) -> list[Recipe]:
    """The ways to apply an aggregate that reads intervals to the source's own starts and ends."""
    lasts = last_days(events)
    if lasts and aggregate.is_duration:
        units = (DAY,) if aggregate.inclusive else (DAY, HOUR, MINUTE)
        return [Recipe(aggregate, value_sql=end_time(events), unit=unit) for unit in units]
    return [Recipe(aggregate, value_sql=last) for last in lasts]


def uncut_reaches(events: Events, boundaries: Sequence[Boundary]) -> list[Reach]:
    """Those of an extraction that takes whole intervals, to try beside the others."""
    own = (spec for spec in events.examples.bins.values() if spec.from_ == events.name)
    if last_days(events) or any(spec.aggregate == "days-covered" for spec in own):
        return [Reach("uncut", boundary) for boundary in boundaries]
    return []


class Cuts:
    """Where each reach cuts intervals off, for some examples. Nothing is fetched until it is used."""

    def __init__(
        self,
        events: Events,
        examples: str,
        offset: int,
        reaches: Sequence[Reach],
        scopes: Sequence["Scope"],
    ) -> None:
        """`examples` is a relation from `Events.each_example`."""
        self._events, self._examples, self._reaches = events, examples, reaches
        self._moment = events.examples.moment.plus(offset)
        self._scopes = scopes

    def covered(
        self,
        recipe: Recipe,
        row: int,
        counted: Mask,
        times: tuple[Floats, Floats],
        spans: tuple[Ints, Ints, Floats],
    ) -> Floats:
        """One example's days covered over each span, or NaN where there is none.

        `counted` has a row for each span, with the records that it takes, however old they are.
        `times` are the records' first and last days. `spans` are each one's place among the reaches and
        the scopes, and its lookback, which is infinite for none.
        """
        (first, last), (reach, scope, lookback) = times, spans
        moment, ends = self._ends[row][0], self._ends[row][1:].reshape(-1, 2)[reach]
        since, until, *_ = self._marked[row].reshape(-1, _FOR_A_SCOPE)[scope].T
        opens = np.maximum(np.floor((moment - lookback) / DAY), since)
        last = np.minimum(np.where(last < NEVER, last, ends[:, 1:]), ends[:, :1]).clip(
            max=until[:, None]
        )
        cut = Subsets(counted, last, np.maximum(first, opens[:, None]))
        return recipe.aggregate.compute(cut)

    def lengths(
        self,
        recipe: Recipe,
        row: int,
        counted: Mask,
        times: tuple[Floats, Floats],
        spans: tuple[Ints, Ints, Floats],
    ) -> Floats:
        """Like `covered`, for the total duration. `times` are the records' starts and ends."""
        (start, end), (reach, scope, lookback) = times, spans
        *_, until, since, moment = self._marked[row].reshape(-1, _FOR_A_SCOPE)[scope].T
        ends = self._end_times[row][1:].reshape(-1, 2)[reach]
        end = np.where(end < ENDLESS, end, np.maximum(ends[:, 1:], start))
        end = np.minimum(end, ends[:, :1]).clip(max=until[:, None])
        if recipe.aggregate.clips_start:
            start = np.maximum(start, np.maximum(moment - lookback, since)[:, None])
            counted = counted & (start <= end)
        return recipe.aggregate.compute(Subsets(counted, end, start)) / recipe.unit

    @cached_property
    def _ends(self) -> dict[int, Floats]:
        return self._by_reach(last_day_reached, last_day_if_open)

    @cached_property
    def _end_times(self) -> dict[int, Floats]:
        return self._by_reach(time_reached, time_if_open)

    def _by_reach(self, *ends: Callable[[Events, Reach, Time], str]) -> dict[int, Floats]:
        """The moment, and for each reach where it cuts, and where an interval ends that has no end."""
        selected = [self._moment.wall]
        for reach in self._reaches:
            selected += [end(self._events, reach, self._moment) for end in ends]
        marks = [reach.mark for reach in self._reaches]
        return self._fetch(selected, with_marks(self._events, self._examples, marks))

    @cached_property
    def _marked(self) -> dict[int, Floats]:
        """The first and last day that each scope allows, its last and first time, and the moment."""
        selected = []
        for since, until, _ in self._scopes:
            opening = Recipe(AGGREGATIONS["days-covered"], since=since)
            selected += [first_day_read(opening, self._moment), last_day_until(until)]
            selected += [time_until(self._events, until)]
            for one in (opening, replace(opening, since=None, lookback=0)):
                selected += [time_opened(self._events, one, self._moment)]
        marks = [mark for scope in self._scopes for mark in (scope.since, scope.until)]
        return self._fetch(selected, with_marks(self._events, self._examples, marks))

    def _fetch(self, selected: Sequence[str], examples: str) -> dict[int, Floats]:
        named = ", ".join(f"{sql} AS s{place}" for place, sql in enumerate(selected))
        rows = self._events.engine.rows(f"SELECT row_no - 1, {named} FROM {examples}")
        return {row: np.array(days, dtype=float) for row, *days in rows}

"""Cuts the intervals of a few examples to many spans at once, as `tables` does in SQL."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from knowable.errors import InputError
from knowable.stats.variables import Floats, Ints, Mask
from knowable.study import Boundary
from knowable.study.durations import DAY, HOUR, MINUTE
from knowable.tables.aggregates import Aggregation, Subsets
from knowable.tables.durations import (
    ENDLESS,
    end_time,
    start_time,
    time_if_open,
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
        end = end_time(events)
        return [Recipe(aggregate, value_sql=end, unit=unit) for unit in (DAY, HOUR, MINUTE)]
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
        self, events: Events, examples: str, offset: int, reaches: Sequence[Reach]
    ) -> None:
        """`examples` is a relation from `Events.each_example`."""
        self._events, self._examples, self._reaches = events, examples, reaches
        self._moment = events.examples.moment.plus(offset)
        self._by_marks: dict[object, dict[int, Floats]] = {}

    def covered(
        self,
        recipe: Recipe,
        row: int,
        counted: Mask,
        days: tuple[Floats, Floats],
        spans: tuple[Ints, Floats],
    ) -> Floats:
        """One example's days covered over each span, or NaN where there is none.

        `counted` has a row for each span, with the records that it takes, however old they are.
        `days` are the records' first and last. `spans` are each one's place among the reaches, and
        its lookback, which is infinite for none.
        """
        (first, last), (reach, lookback) = days, spans
        moment, ends = self._ends[row][0], self._ends[row][1:].reshape(-1, 2)[reach]
        since, until = self._marked(recipe)[row][:2]
        opens = np.maximum(np.floor((moment - lookback) / DAY), since)
        last = np.minimum(np.where(last < NEVER, last, ends[:, 1:]), ends[:, :1]).clip(max=until)
        cut = Subsets(counted, last, np.maximum(first, opens[:, None]))
        return recipe.aggregate.compute(cut)

    def lengths(
        self, recipe: Recipe, row: int, counted: Mask, times: tuple[Floats, Floats], reach: Ints
    ) -> Floats:
        """One example's total duration over each span, or NaN where no record counts.

        `counted` has a row for each span, with the records that start within it. `times` are the
        records' starts and ends. `reach` is each span's place among the reaches.
        """
        (start, end), ends = times, self._end_times[row][1:].reshape(-1, 2)[reach]
        end = np.where(end < ENDLESS, end, np.maximum(ends[:, 1:], start))
        end = np.minimum(end, ends[:, :1]).clip(max=self._marked(recipe)[row][2])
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

    def _marked(self, recipe: Recipe) -> dict[int, Floats]:
        """The first and last day that the recipe's own marks allow, and the last time."""
        marks = recipe.since, recipe.until
        if marks not in self._by_marks:
            since = first_day_read(replace(recipe, lookback=None), self._moment)
            selected = [since, last_day_until(recipe.until), time_until(self._events, recipe.until)]
            examples = with_marks(self._events, self._examples, marks)
            self._by_marks[marks] = self._fetch(selected, examples)
        return self._by_marks[marks]

    def _fetch(self, selected: Sequence[str], examples: str) -> dict[int, Floats]:
        named = ", ".join(f"{sql} AS s{place}" for place, sql in enumerate(selected))
        rows = self._events.engine.rows(f"SELECT row_no - 1, {named} FROM {examples}")
        return {row: np.array(days, dtype=float) for row, *days in rows}

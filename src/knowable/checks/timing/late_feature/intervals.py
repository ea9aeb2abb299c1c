"""Cuts the intervals of a few examples to many spans at once, as `tables.intervals` does in SQL."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from knowable.errors import InputError
from knowable.stats.variables import Floats, Ints, Mask
from knowable.study import Boundary
from knowable.study.durations import DAY
from knowable.tables.aggregates import Subsets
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


def last_days(events: Events) -> list[str]:
    """The `value_sql` of `days-covered`, if the source has ends that can be read."""
    with suppress(InputError):
        return [last_day_of_record(events)]
    return []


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
        since, until = self._marked(recipe)[row]
        opens = np.maximum(np.floor((moment - lookback) / DAY), since)
        last = np.minimum(np.where(last < NEVER, last, ends[:, 1:]), ends[:, :1]).clip(max=until)
        cut = Subsets(counted, last, np.maximum(first, opens[:, None]))
        return recipe.aggregate.compute(cut)

    @cached_property
    def _ends(self) -> dict[int, Floats]:
        """The moment, and for each reach its last day and that of an interval that has not ended."""
        selected = [self._moment.wall]
        for reach in self._reaches:
            ends = (last_day_reached, last_day_if_open)
            selected += [end(self._events, reach, self._moment) for end in ends]
        marks = [reach.mark for reach in self._reaches]
        return self._fetch(selected, with_marks(self._events, self._examples, marks))

    def _marked(self, recipe: Recipe) -> dict[int, Floats]:
        """The first and last day that the recipe's own marks allow."""
        marks = recipe.since, recipe.until
        if marks not in self._by_marks:
            since = first_day_read(replace(recipe, lookback=None), self._moment)
            examples = with_marks(self._events, self._examples, marks)
            self._by_marks[marks] = self._fetch([since, last_day_until(recipe.until)], examples)
        return self._by_marks[marks]

    def _fetch(self, selected: Sequence[str], examples: str) -> dict[int, Floats]:
        named = ", ".join(f"{sql} AS s{place}" for place, sql in enumerate(selected))
        rows = self._events.engine.rows(f"SELECT row_no - 1, {named} FROM {examples}")
        return {row: np.array(days, dtype=float) for row, *days in rows}

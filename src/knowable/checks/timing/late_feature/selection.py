"""Computes a recipe for one example in memory, over thousands of spans at once.

Most of those spans take the same records, and form a group. Most records are taken by the same
spans, and form a bundle. So the work is that of a small table of groups by bundles.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask
from knowable.tables.aggregates import Subsets
from knowable.tables.recipes import Recipe

from .histories import Histories
from .spans import Spans

# The cells of a table of spans by records, which take 32 MB as numbers. A long history is screened
# in batches of spans that stay within this.
_CELLS_AT_ONCE = 4_000_000
# A screen has fewer examples than this. What is kept for a long history takes a few MB.
_EXAMPLES_KEPT = 100


class Selection:
    """The records that pass a `where`, and the spans over which they are tried."""

    def __init__(self, histories: Histories, spans: Spans, meets: Mask | None = None) -> None:
        self.histories, self.spans, self.meets = histories, spans, meets
        self._by_row: dict[int, _History] = {}

    def of(self, row: int) -> "_History":
        if row not in self._by_row:
            if len(self._by_row) == _EXAMPLES_KEPT:
                self._by_row.popitem()
            part = self.histories.records_of(row)
            records = np.arange(part.start, part.stop)
            if self.meets is not None:
                records = records[self.meets[part]]
            self._by_row[row] = _History(self, row, records)
        return self._by_row[row]

    def spans_for(self, recipe: Recipe) -> Ints:
        is_interval = recipe.aggregate.reads == "interval"
        return self.spans.for_intervals if is_interval else self.spans.for_records

    def within(self, records: Ints, spans: Ints) -> Mask:
        """For each of the spans, which of the records lie within it."""
        histories, pattern = self.histories, self.histories.pattern[records]
        within = histories.reached[:, pattern][self.spans.reach[spans]]
        within &= histories.scoped[:, pattern][self.spans.scope[spans]]
        within &= histories.age[records] <= self.spans.lookback[spans, None]
        return np.asarray(within)


class _History:
    """One example's records in a selection. What is computed is kept, for the next feature."""

    def __init__(self, selection: Selection, row: int, records: Ints) -> None:
        self._selection, self._row, self._records = selection, row, records
        self._histories, self._spans = selection.histories, selection.spans
        self._step = self._spans.steps.searchsorted(self._histories.age[records])
        self._results: dict[object, tuple[Floats, Mask]] = {}

    def can_give(self, recipe: Recipe, low: float, high: float) -> bool:
        """Whether the recipe may lie between these, over any span."""
        if not len(self._records):
            return False
        if recipe.aggregate.reads == "interval":
            return True
        if recipe.aggregate.picks_by_time:
            computed = self._values(recipe)[self._records]
        else:
            computed = self._computed(recipe, np.arange(len(self._groups[1])))
        return bool(np.any((low <= computed) & (computed <= high)))

    def holds(self, recipe: Recipe, spans: Ints, bounds: Floats) -> tuple[Mask, Mask, Mask]:
        """For each span: whether no record counts, which roundings match, and whether by a tie."""
        low, high = bounds[:, :1], bounds[:, 1:]
        by_tie: Mask = np.zeros(len(spans), dtype=bool)
        if not len(self._records):
            return ~by_tie, np.zeros((len(bounds), len(spans)), dtype=bool), by_tie
        if recipe.aggregate.reads == "interval":
            computed = self._cut(recipe, spans)
        else:
            computed = self._computed(recipe, self._groups[0][spans])
        same = (low <= computed) & (computed <= high)
        if recipe.aggregate.picks_by_time:
            among_ties = self._among_ties(recipe, spans, low, high)
            by_tie = np.asarray(among_ties.any(axis=0) & ~same.any(axis=0))
            same |= among_ties
        return np.isnan(computed), same, by_tie

    @cached_property
    def _groups(self) -> tuple[Ints, Ints]:
        """Each span's group, and a span of each group."""
        spans = self._spans
        has_records = np.bincount(self._step, minlength=len(spans.steps)) > 0
        recent = has_records.cumsum()
        keys = self._histories.alike(self._records)[spans.pair] * (recent[-1] + 1)
        return _numbered(keys + recent[spans.step])

    @cached_property
    def _bundles(self) -> tuple[Ints, Mask]:
        """Each record's bundle, and for each group the bundles that it takes."""
        keys = self._histories.pattern[self._records] * len(self._spans.steps) + self._step
        _, one, bundle = np.unique(keys, return_index=True, return_inverse=True)
        return bundle, self._selection.within(self._records[one], self._groups[1])

    def _values(self, recipe: Recipe) -> Floats:
        return self._histories.values(recipe.value, recipe.value_sql)[0]

    def _computed(self, recipe: Recipe, groups: Ints, *, time: bool = False) -> Floats:
        """The recipe for these groups, or NaN where no record counts. With `time`, that of its record."""
        key = recipe.aggregate, recipe.value, recipe.value_sql, recipe.unit, time
        size, histories = len(self._groups[1]), self._histories
        if key not in self._results:
            self._results[key] = np.full(size, np.nan), np.zeros(size, dtype=bool)
        results, is_known = self._results[key]
        if is_known[groups].all():
            return results[groups]
        (bundle, taken), values = self._bundles, self._values(recipe)
        has_value = ~np.isnan(values[self._records])
        records = self._records[has_value]
        times = histories.time[records]
        read = times if time else histories.read_by(recipe, records, values)
        lacking = np.flatnonzero((np.bincount(groups, minlength=size) > 0) & ~is_known)
        for batch in _batches(lacking, len(records)):
            subsets = Subsets(taken[batch], read, times, bundle[has_value])
            results[batch] = recipe.aggregate.compute(subsets)
        is_known[lacking] = True
        return results[groups]

    def _among_ties(self, recipe: Recipe, spans: Ints, low: Floats, high: Floats) -> Mask:
        """For each rounding and span: whether a record that shares the first or last time matches."""
        groups, (bundle, taken) = self._groups[0][spans], self._bundles
        values, times = self._values(recipe)[self._records], self._histories.time[self._records]
        fitting = (low <= values) & (values <= high)
        some = np.flatnonzero(fitting.any(axis=0))
        found = np.zeros((len(low), len(taken)), dtype=bool)
        for batch in _batches(np.flatnonzero(np.bincount(groups)), len(some)):
            ends = self._computed(recipe, batch, time=True)
            tied = taken[batch][:, bundle[some]] & (times[some] == ends[:, None])
            found[:, batch] = fitting[:, some] @ tied.T
        return found[:, groups]

    def _cut(self, recipe: Recipe, spans: Ints) -> Floats:
        """Spans that take the same intervals still cut them differently, so there are no groups."""
        histories, ends = self._histories, self._values(recipe)
        records = self._records[~np.isnan(ends[self._records] + histories.time[self._records])]
        days, starts = histories.by_time["day"][records], histories.by_time["start"][records]
        pattern, ends = histories.pattern[records], ends[records]
        computed = np.full(len(spans), np.nan)
        for batch in _batches(np.arange(len(spans)), len(records)):
            some = spans[batch]
            reach, scope = self._spans.reach[some], self._spans.scope[some]
            counted = histories.reached[:, pattern][reach] & histories.same_stay[:, pattern][scope]
            if recipe.aggregate.covers_days:
                compute, times = histories.cuts.covered, (days, ends)
            else:
                compute, times = histories.cuts.lengths, (starts, ends)
            if recipe.aggregate.is_duration and not recipe.aggregate.clips_start:
                counted = self._selection.within(records, some)
            cut_by = reach, scope, self._spans.lookback[some]
            computed[batch] = compute(recipe, self._row, counted, times, cut_by)
        return computed


def _numbered(keys: Ints) -> tuple[Ints, Ints]:
    """Small whole numbers renumbered without gaps, and a position of each. It needs no sorting."""
    numbers = (np.bincount(keys) > 0).cumsum()[keys] - 1
    position = np.zeros(numbers.max() + 1, dtype=np.intp)
    position[numbers] = np.arange(len(keys))
    return numbers, position


def _batches(groups: Ints, records: int) -> Iterator[Ints]:
    if records:
        size = max(1, _CELLS_AT_ONCE // records)
        yield from (groups[start : start + size] for start in range(0, len(groups), size))

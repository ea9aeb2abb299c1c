"""Narrows thousands of recipes to the few that give a feature on the examples in memory."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask, Variable, label_numbers
from knowable.tables.aggregates import Aggregation
from knowable.tables.recipes import Recipe

from .histories import Histories
from .selection import Selection
from .trials import Leeway, can_fill, is_own_fill, roundings_of

# A first look takes this many more examples than a recipe may miss. A wrong one misses nearly all.
_SPARE_EXAMPLES = 5


class Survivors(NamedTuple):
    """The spans over which a recipe gives nearly all the examples. The arrays run side by side."""

    spans: Ints
    misses: Ints
    two_fills: Mask
    """Whether both a constant and empty stand where no record counts."""
    leeway: Ints
    """The value of each one's `Leeway`."""


_NONE = Survivors(*(np.zeros(0, dtype=kind) for kind in (np.intp, np.intp, bool, np.intp)))


class Screen:
    """One feature's examples, on which a recipe is tried over all the spans at once."""

    def __init__(self, histories: Histories, feature: Variable, rows: list[int]) -> None:
        self._histories, self._feature, self.rows = histories, feature, rows
        self._numbers = feature.as_numbers().take(np.array(rows, dtype=np.intp))
        self._error = feature.as_numbers().error[rows]
        self._roundings = feature.as_numbers()
        self._bounds: dict[bool, Floats] = {}

    def survivors(self, recipe: Recipe, selection: Selection, most_misses: int) -> Survivors:
        stored, bounds = self._in_like_terms(recipe)
        if self._out_of_range(recipe, stored, bounds) > most_misses:
            return _NONE
        if self._beyond_any_span(recipe, selection, stored, bounds, most_misses):
            return _NONE
        alive = selection.spans_for(recipe)
        # The examples missed so far, under each rounding and over each span that is still alive.
        wrong = np.zeros((len(bounds), len(alive)), dtype=np.intp)
        tied = np.zeros(len(alive), dtype=bool)
        fills = _Fills(len(selection.spans.each), recipe.aggregate)
        misses = np.zeros(len(alive), dtype=np.intp)
        for i, row in enumerate(self.rows):
            empty, same, by_tie = selection.of(row).holds(recipe, alive, bounds[:, :, i])
            wrong += ~(same | empty)
            tied |= by_tie
            fills.add(stored[i], alive[empty])
            misses = wrong.min(axis=0) + fills.misses[alive]
            if (kept := misses <= most_misses).all():
                continue
            alive, wrong, tied, misses = alive[kept], wrong[:, kept], tied[kept], misses[kept]
            if not len(alive):
                break
        # The first rounding is none at all.
        leeway = np.where(wrong[0] > wrong.min(axis=0), Leeway.ROUNDING.value, 0)
        leeway[tied] |= Leeway.TIES.value
        leeway[fills.has_own[alive]] |= Leeway.FILL.value
        return Survivors(alive, misses, fills.has_two[alive], leeway)

    def matched(self, recipe: Recipe, selection: Selection, span: int) -> Mask:
        """The examples on which some record counts and the recipe gives the feature, over one span."""
        _, bounds = self._in_like_terms(recipe)
        return np.array([
            selection.of(row).holds(recipe, np.array([span]), bounds[:, :, i])[1].any()
            for i, row in enumerate(self.rows)
        ])  # fmt: skip

    def _in_like_terms(self, recipe: Recipe) -> tuple[Floats, Floats]:
        """The feature's values on the scale of the records', and bounds for them.

        The bounds are what a stored value can stand for, by rounding, then low or high, then example.
        """
        labels = self._histories.values(recipe.value, recipe.value_sql)[1]
        if labels and recipe.aggregate.picks_by_time:
            places = self._places(labels)
            return places, np.array([[places, places]])
        stored, is_whole = self._numbers.values, recipe.aggregate.is_whole
        if is_whole not in self._bounds:
            ways = roundings_of(self._roundings, recipe.aggregate)
            self._bounds[is_whole] = np.array([way.interval(stored, self._error) for way in ways])
        return stored, self._bounds[is_whole]

    def _places(self, labels: list[str]) -> Floats:
        """The position of each example's value among some records' labels."""
        feature, values = self._feature, self._feature.values[self.rows]
        if feature.ordered:
            # Only yes and no can be stored as numbers.
            places = dict(zip(label_numbers(labels).tolist(), range(len(labels)), strict=True))
            found = [places.get(value) for value in values.tolist()]
        else:
            spelled = {label: place for place, label in enumerate(labels)}
            found = [spelled.get(feature.spell(value)) for value in values]
        # A value that no record has gets a negative place of its own.
        own = -1.0 - feature.codes[self.rows]
        recoded = [own[i] if place is None else place for i, place in enumerate(found)]
        return np.where(np.isnan(values), np.nan, recoded)

    def _out_of_range(self, recipe: Recipe, stored: Floats, bounds: Floats) -> int:
        """How many examples the recipe must miss, whatever the span. Most recipes end here."""
        if not (recipe.value and self._feature.ordered) or recipe.value_sql:
            return 0
        least, most = self._histories.possible(recipe, self.rows)
        beyond = (bounds[:, 1].max(axis=0) < least) | (bounds[:, 0].min(axis=0) > most)
        fills = stored[beyond & can_fill(stored, recipe.aggregate)]
        return int(beyond.sum() - np.unique(fills, return_counts=True)[1].max(initial=0))

    @cached_property
    def _most_telling(self) -> list[int]:
        """The examples with a value: first one with each, and among those the short histories."""
        stored = self._feature.values[self.rows]
        sizes = self._histories.sizes[self._histories.rows.searchsorted(self.rows)]
        order = np.argsort(sizes, kind="stable")
        order = order[~np.isnan(stored[order])]
        is_first = np.isin(np.arange(len(order)), np.unique(stored[order], return_index=True)[1])
        return [*order[is_first].tolist(), *order[~is_first].tolist()]

    def _beyond_any_span(
        self, recipe: Recipe, selection: Selection, stored: Floats, bounds: Floats, most: int
    ) -> bool:
        """Whether the recipe misses more than `most` examples, even with another span for each."""
        low, high = bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)
        is_fill = can_fill(stored, recipe.aggregate)
        unmatched: Counter[float] = Counter()
        misses = 0
        for i in self._most_telling[: most + _SPARE_EXAMPLES]:
            if selection.of(self.rows[i]).can_give(recipe, low[i], high[i]):
                continue
            misses += 1
            unmatched[stored[i]] += bool(is_fill[i])
            if misses - max(unmatched.values()) > most:
                return True
        return False


class _Fills:
    """For each span, what the feature holds on the examples where no record counts."""

    def __init__(self, spans: int, aggregate: Aggregation) -> None:
        self._aggregate = aggregate
        self._counts: dict[float, Ints] = {}
        self._constants = np.zeros(spans, dtype=np.intp)
        self._commonest = np.zeros(spans, dtype=np.intp)
        self._blank = np.zeros(spans, dtype=bool)
        self.has_own = np.zeros(spans, dtype=bool)

    def add(self, value: float, spans: Ints) -> None:
        if np.isnan(value):
            self._blank[spans] = True
            return
        self._constants[spans] += 1
        if can_fill(np.array([value]), self._aggregate)[0]:
            counts = self._counts.setdefault(value, np.zeros_like(self._constants))
            counts[spans] += 1
            self._commonest[spans] = np.maximum(self._commonest[spans], counts[spans])
            self.has_own[spans] |= is_own_fill(np.array([value]), self._aggregate)[0]

    @property
    def misses(self) -> Ints:
        """The constants other than the commonest.

        Empty cells beside a constant are not misses yet. The trial on all rows looks for a rule
        that decides between the two.
        """
        return self._constants - self._commonest

    @property
    def has_two(self) -> Mask:
        return self._blank & (self._constants > 0)

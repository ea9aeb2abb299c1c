"""Holds a column against the sum of recipes that is declared for it, within the boundary and past it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from knowable.engines import Column
from knowable.findings import Text
from knowable.progress import announce
from knowable.stats.rounding import UNROUNDED
from knowable.stats.variables import Floats, Ints, Mask
from knowable.study import ColumnSpec
from knowable.study.durations import DAY
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.features import computed
from knowable.tables.in_memory import load
from knowable.tables.recipe_words import describe_declared
from knowable.tables.recipes import Reach, Recipe, boundary_of
from knowable.tables.sums import as_floats, is_whole, term_recipe, weighted_sum
from knowable.tables.timelines import among

from .placed import is_placed
from .spans import Limits, first_step
from .trials import is_permitted
from .unfinished import Unfinished, unfinished_cell

# Other readings are first tried on this many of the rows that differ, and as many of the rest.
_ROWS_SCREENED = 40
# With so few examples, only the length of a statement limits the recipes in one pass.
_SCREENED_AT_ONCE = 150
# Each costs a pass over every row. The rows on which one fails join the screen for the next.
_MOST_FULL_TRIALS = 6
# A late reading that leaves at most this share of the differing rows unexplained is a suspect.
# It is a judgement: a few corrected cells should not hide a leak.
_MOST_UNEXPLAINED = 0.2


@dataclass(frozen=True)
class _Reading:
    """A way to compute the sum, in which some terms depart from their recipes."""

    terms: tuple[str, ...] = ()
    reach: Reach | None = None
    """Theirs, in place of the declared one."""
    moved: bool = False
    """Whether their windows move along with their ends."""
    shorter: bool = False
    """Whether every window leaves out its first day."""


@dataclass(frozen=True, eq=False)
class Summed:
    """What a column has shown against its sum. Rows are positions among the examples, from 0."""

    column: Column
    spec: ColumnSpec
    compared: int
    as_it_stood: Floats
    differing: Ints
    """The rows that the sum does not give within the boundary."""
    late: _Reading | None = None
    unexplained: int = 0
    """How many rows `late` does not give either."""
    unfinished: Unfinished | None = None
    """If the sum gives every row: a cell of some term that may have been filled in later."""

    @property
    def in_words(self) -> Text:
        return describe_declared(self.spec)

    def reads(self, source: str) -> bool:
        return any(term.from_ == source for term in self.spec.terms.values())


@once
def verify_sums(data: Data) -> list[Summed]:
    """One for each feature that has a `sum_of`."""
    bins = data.examples.bins
    columns = [c for c in data.examples.features if c in bins and bins[c].sum_of]
    searches = [_Search(data, column, bins[column]) for column in columns]
    return [search.with_unfinished_cell(search.result()) for search in searches]


class _Search:
    def __init__(self, data: Data, column: Column, spec: ColumnSpec) -> None:
        announce("Recomputing a sum of recipes")
        self._data, self._spec = data, spec
        self._sources = {label: data.events(str(term.from_)) for label, term in spec.terms.items()}
        self._declared = {
            label: term_recipe(data.study, column.name, spec, label, events)
            for label, events in self._sources.items()
        }
        original = load(data, [column])[0]
        self._feature = original.as_numbers()
        self._is_blank = original.missing
        self._placed = is_placed(data, self._sources.values())

    def result(self) -> Summed:
        (totals,) = self._totals([_Reading()])
        differing = np.flatnonzero(self._differs(totals))
        as_it_stood = np.where(self._placed, totals, np.nan)
        column, compared = self._feature.column, int(self._placed.sum())
        result = Summed(column, self._spec, compared, as_it_stood, differing)
        if not len(differing):
            return result
        reading, misses = self._closest(differing)
        if not self._is_late(reading):
            return result if misses else replace(result, differing=differing[:0])
        if misses > _MOST_UNEXPLAINED * len(differing):
            return result
        # If the same windows do as well within the boundary, no record past it mattered.
        twin = {
            label: replace(recipe, reach=self._declared[label].reach)
            for label, recipe in self._recipes(reading).items()
        }
        if self._differs(self._computed([twin])[0]).sum() <= misses:
            return result
        return replace(result, late=reading, unexplained=misses)

    def with_unfinished_cell(self, result: Summed) -> Summed:
        if len(result.differing):
            return result
        cells = (
            unfinished_cell(
                self._data,
                self._sources[label],
                self._declared[label],
                term.where,
                is_vouched_for=True,
            )
            for label, term in self._spec.terms.items()
        )
        gravest = min(filter(None, cells), key=lambda one: one.certainty, default=None)
        return replace(result, unfinished=gravest)

    def _closest(self, differing: Ints) -> tuple[_Reading, int]:
        """The reading that misses the fewest rows, and their number."""
        best, trials = (_Reading(), len(differing)), 0
        rows = np.union1d(_some(differing), _some(np.flatnonzero(self._placed)))
        for readings in self._other_readings():
            while readings and trials < _MOST_FULL_TRIALS:
                misses = [self._differs(one, rows).sum() for one in self._totals(readings, rows)]
                allowed = _MOST_UNEXPLAINED * np.isin(rows, differing).sum()
                ranked = np.argsort(misses, kind="stable")
                readings = [readings[place] for place in ranked if misses[place] <= allowed]
                if not readings:
                    break
                reading, trials = readings.pop(0), trials + 1
                missed = np.flatnonzero(self._differs(self._totals([reading])[0]))
                if not len(missed):
                    return reading, 0
                best = min(best, (reading, len(missed)), key=lambda pair: pair[1])
                rows = np.union1d(rows, _some(missed))
        return best

    def _other_readings(self) -> Iterator[list[_Reading]]:
        """Each reach for all the terms, for those of one source, and for one term. The plainest come first."""
        labels, sources = tuple(self._declared), {*self._sources.values()}
        suits = {events: Limits(self._data, events, [], []).reaches for events in sources}
        reaches = dict.fromkeys(reach for label in labels for reach in suits[self._sources[label]])
        by_source = [
            tuple(label for label in labels if self._sources[label] is events)
            for events in self._sources.values()
        ]
        pairs = dict.fromkeys(
            (tuple(label for label in terms if reach in suits[self._sources[label]]), reach)
            for terms in (labels, *by_source, *((label,) for label in labels))
            for reach in reaches
        )
        readings = [_Reading(terms, reach) for terms, reach in pairs if terms]
        readings.sort(key=self._is_late)
        has_window = any(recipe.lookback is not None for recipe in self._declared.values())
        shorter = [replace(reading, shorter=True) for reading in readings if has_window]
        if has_window:
            yield [reading for reading in shorter if not self._is_late(reading)]
        yield readings
        if has_window:
            yield list(filter(self._is_late, shorter))
            past = [one for one in (*readings, *shorter) if one.reach and one.reach.days]
            yield [replace(reading, moved=True) for reading in past]

    def _is_late(self, reading: _Reading) -> bool:
        reach = reading.reach
        boundaries = (boundary_of(self._spec, self._sources[label]) for label in reading.terms)
        return bool(reach and not all(is_permitted(reach, boundary) for boundary in boundaries))

    def _recipes(self, reading: _Reading) -> dict[str, Recipe]:
        recipes = {}
        for label, recipe in self._declared.items():
            less = first_step(self._sources[label]) if reading.shorter else 0
            if reading.reach and label in reading.terms:
                recipe = replace(recipe, reach=reading.reach)
                less += reading.reach.days * DAY if reading.moved else 0
            if recipe.lookback is not None:
                recipe = replace(recipe, lookback=recipe.lookback - less)
            recipes[label] = recipe
        return recipes

    def _totals(self, readings: Sequence[_Reading], rows: Ints | None = None) -> list[Floats]:
        return self._computed(list(map(self._recipes, readings)), rows)

    def _computed(
        self, ways: Sequence[Mapping[str, Recipe]], rows: Ints | None = None
    ) -> list[Floats]:
        """The sum under each way of computing its terms, on `rows` or else on every example."""
        run = computed
        if rows is not None:
            run = partial(computed, only=among((rows + 1).tolist()), at_once=_SCREENED_AT_ONCE)
        values = {}
        for events in dict.fromkeys(self._sources.values()):
            own = (way[label] for way in ways for label in way if self._sources[label] is events)
            values[events] = {one: as_floats(cells) for one, cells in run(events, own).items()}
        return [
            weighted_sum(self._spec, {key: values[self._sources[key]][way[key]] for key in way})
            for way in ways
        ]

    def _differs(self, totals: Floats, rows: Ints | None = None) -> Mask:
        """Under the one rounding, and the one value for "nothing counts", that fit best."""
        feature, chosen = self._feature, slice(None) if rows is None else rows
        stored, error, blank = feature.values[chosen], feature.error[chosen], self._is_blank[chosen]
        # A left join leaves empty all those whose score is 0, so then the column has no zero.
        nothing = np.isnan(totals) if 0 in feature.levels else np.isnan(totals) | (totals == 0)
        roundings = [UNROUNDED] if is_whole(self._spec) else feature.roundings
        differing = (
            self._placed[chosen] & ~(rounding.holds(stored, totals, error) | (blank & nothing))
            for rounding in roundings
        )
        return np.asarray(min(differing, key=np.count_nonzero))


def _some(rows: Ints) -> Ints:
    return rows[:: len(rows) // _ROWS_SCREENED + 1]

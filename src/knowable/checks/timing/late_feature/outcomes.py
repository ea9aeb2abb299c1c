"""Searches every source for every feature's recipe, and decides what each search has shown."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum, auto

import numpy as np

from knowable.engines import Column, Kind
from knowable.errors import InputError
from knowable.findings import Text
from knowable.progress import announce
from knowable.stats.variables import Ints, Variable
from knowable.study import Boundary
from knowable.study.durations import DAY
from knowable.study.recipes import Where
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.events import Events
from knowable.tables.in_memory import load, unit_numbers
from knowable.tables.recipe_words import describe
from knowable.tables.recipes import Reach, Recipe, boundary_of
from knowable.tables.times import settle_time

from .guesses import name_suggests_records
from .screening import reaches_to_the_horizon
from .search import Search, run
from .trials import Fit, Leeway, Trial, compare

# Features are read whole, about 80 MB of them at a time.
_CELLS_AT_ONCE = 10_000_000
# Each batch reads the records again, so even a very long table gets a few features in each.
_FEWEST_AT_ONCE = 4
# A search tries some 100,000 recipes, so one in a billion (30 bits) is safely beyond coincidence.
_BITS_FOR_ANY_NAME = 30
# A name such as `n_visits` points to a few recipes before the values are looked at, so one in 4,096
# is taken to be enough. It is a judgement: more would leave small tables unverified.
_BITS_FOR_A_SUGGESTIVE_NAME = 12
# A near match may miss only this many rows for each that lacks the column's commonest value. A
# sparse column would otherwise be nearly matched by any recipe that is mostly 0. The share is a
# judgement: lower loses rare flags with a few odd cells.
_MOST_UNUSUAL_MISSED = 0.2


class Outcome(IntEnum):
    """Where two sources each give a feature, the earlier outcome counts."""

    HONEST = auto()
    """Records within the boundary give every row."""
    EITHER = auto()
    """They do so only with leeway that a late reading does not need."""
    LATE = auto()
    """Only a late reading gives every row."""
    LATE_PERHAPS = auto()
    """A late reading gives all but a few rows, or too few rows to rule out a coincidence."""
    NEARLY_HONEST = auto()
    """Records within the boundary give all but a few rows."""
    DIFFERENT = auto()
    """Nothing gives the feature, not even its declared recipe."""


@dataclass(frozen=True, eq=False)
class Recognised:
    """What the search in one source has shown about one feature."""

    column: Column
    events: Events
    boundary: Boundary
    outcome: Outcome
    fit: Fit
    """The fit of the recipe that the outcome is about."""
    as_it_stood: Fit
    """The fit of the same recipe within the boundary."""

    @property
    def in_words(self) -> Text:
        trial, recipe = self.fit.trial, self.fit.trial.recipe
        value = recipe.value.name if recipe.value else None
        return describe(recipe.aggregate, value, self.events.name, self.where, trial.window)

    @property
    def where(self) -> Where:
        """A guessed value is spelled in the feature's own name, and so is no secret."""
        if self.fit.trial.where:
            column, label = self.fit.trial.where
            return {column.name: (label,)}
        spec = self.events.examples.bins.get(self.column)
        return spec.where if spec else {}


@once
def recognise(data: Data, *also: str) -> list[Recognised]:
    """One for each declared recipe, and one for each other feature that was recognised.

    The `history` sources are searched, and `also` some others. Columns of lists, structures or bytes
    are not compared.
    """
    examples = data.examples
    declared = [column for column, spec in examples.bins.items() if spec.from_]
    searched = [name for name, spec in data.study.events.items() if spec.role == "history"]
    searched += also
    columns = [
        column
        for column in examples.features
        if column.kind is not Kind.OTHER and (searched or column in declared)
    ]
    # `sums` verifies those that are declared as a sum of recipes.
    columns = [c for c in columns if not (c in examples.bins and examples.bins[c].sum_of)]
    size = max(_FEWEST_AT_ONCE, _CELLS_AT_ONCE // max(1, examples.count))
    best: dict[Column, Recognised] = {}
    for start in range(0, len(columns), size):
        features = load(data, columns[start : start + size])
        for name in data.study.events:
            for result in _in_source(data, name, features, is_searched=name in searched):
                earlier = best.get(result.column, result)
                best[result.column] = result if result.outcome < earlier.outcome else earlier
            honest = [column for column in best if best[column].outcome is Outcome.HONEST]
            features = [feature for feature in features if feature.column not in honest]
    return [best[column] for column in columns if column in best]


def _in_source(
    data: Data, name: str, features: Sequence[Variable], *, is_searched: bool
) -> Iterator[Recognised]:
    def belongs(feature: Variable) -> bool:
        spec = data.examples.bins.get(feature.column)
        if spec and spec.from_:
            return spec.from_ == name
        # Countless recipes give a constant, so none of them could be believed.
        return is_searched and feature.varies

    features = list(filter(belongs, features))
    if not features:
        return
    announce(f"Recomputing features from {name}")
    events = data.events(name)
    placeable = f"SELECT row_no - 1 FROM {data.examples.rows} WHERE {events.placeable} ORDER BY 1"
    placed = np.asarray(data.engine.arrow(placeable)[0]).astype(np.intp)
    searches = [_search(data, events, feature, placed) for feature in features]
    dates = {}
    if any(feature.kind == "time" for feature in features):
        stamps = [c for c in events.table.columns if c.kind.temporal or c == events.columns["time"]]
        dates = {column: sql for column in stamps if (sql := _in_days(data, events, column))}
    for offset in sorted({search.offset for search in searches}):
        alike = [search for search in searches if search.offset == offset]
        run(events, alike, reaches_to_the_horizon(data), dates)
    as_it_stood = _within_the_boundary(events, searches)
    for search in searches:
        if judged := _judge(data, events, search):
            outcome, fit = judged
            stood = search.best if outcome is Outcome.EITHER else as_it_stood.get(fit)
            column = search.feature.column
            yield Recognised(column, events, search.boundary, outcome, fit, stood or fit)


def _search(data: Data, events: Events, feature: Variable, placed: Ints) -> Search:
    spec, declared = data.examples.bins.get(feature.column), None
    if spec and spec.by:
        # Only a person's `at` lets a feature read the moment itself.
        spec = None
    if spec and spec.from_:
        recipe = Recipe.declared(data.study, feature.name, spec, events)
        if feature.kind == "time" and recipe.value and recipe.aggregate.picks_by_time:
            recipe = replace(recipe, value_sql=_in_days(data, events, recipe.value))
        declared = Trial(recipe, recipe.lookback)
    # A column that is said to be known earlier or later is held against that time.
    offset = (data.study.offset_of(spec) if spec else None) or 0
    return Search(feature, boundary_of(spec, events), offset, placed, declared)


def _in_days(data: Data, events: Events, column: Column) -> str | None:
    """SQL for a column of dates in the terms of a `Variable`, if it can be read as one."""
    with suppress(InputError):
        wall = settle_time(events.table, column, data.study.moment.zone).wall
        return f"(CAST({wall} AS DOUBLE) / {DAY})"
    return None


def _within_the_boundary(events: Events, searches: Sequence[Search]) -> dict[Fit, Fit]:
    """For each best fit that is late, the fit of the recipe as it should have been.

    Each also gets a twin that starts where it does and ends at the boundary. If the twin does as
    well, the reach past the boundary found no record that mattered, and is no fault.
    """
    late = [(s, s.best) for s in searches if s.best and s.is_late(s.best) and s.is_near(s.best)]
    trials = []
    for search, fit in late:
        trial = replace(fit.trial, presence=None)
        recipe = replace(trial.recipe, reach=Reach("allowed", search.boundary))
        stated = search.declared or replace(trial, recipe=replace(recipe, lookback=trial.window))
        twin = replace(trial, recipe=recipe, window=recipe.lookback)
        trials += [(search.feature, replace(stated, fill=fit.fill)), (search.feature, twin)]
    fits = compare(events, trials)
    as_it_stood = {}
    for search, fit in late:
        as_it_stood[fit] = next(fits)
        search.fits += [as_it_stood[fit], next(fits)]
    return as_it_stood


def _judge(data: Data, events: Events, search: Search) -> tuple[Outcome, Fit] | None:
    if not (best := search.best):
        return None
    if search.declared:
        return _judge_declared(search, best)
    suggestive = name_suggests_records(search.feature.name, events.name)
    needed = _BITS_FOR_A_SUGGESTIVE_NAME if suggestive else _BITS_FOR_ANY_NAME
    if search.rival and _bits(data, search, search.rival) >= needed:
        return Outcome.EITHER, search.rival
    late = search.is_late(best)
    if best.misses:
        most = max(1, _MOST_UNUSUAL_MISSED * len(search.unusual))
        if not search.is_near(best) or best.misses > most or _bits(data, search, best) < needed:
            return None
        return Outcome.LATE_PERHAPS if late else Outcome.NEARLY_HONEST, best
    if _bits(data, search, best) >= needed:
        return Outcome.LATE if late else Outcome.HONEST, best
    # A small table cannot rule out a coincidence. A plain match that the name suggests still counts.
    if suggestive and best.leeway is Leeway.NONE and len(search.unusual):
        return Outcome.LATE_PERHAPS if late else Outcome.HONEST, best
    return None


def _judge_declared(search: Search, best: Fit) -> tuple[Outcome, Fit]:
    declared = search.fits[0]
    if search.rival:
        return Outcome.EITHER, search.rival
    if not search.is_late(best):
        as_declared = best.trial.window == declared.trial.window
        if as_declared and not best.misses:
            return Outcome.HONEST, best
        return Outcome.DIFFERENT, best if as_declared else declared
    if not best.misses:
        return Outcome.LATE, best
    # One odd cell among several may fit a late reading by chance, but not half of them.
    if search.is_near(best) and best.misses <= declared.misses / 2:
        return Outcome.LATE_PERHAPS, best
    return Outcome.DIFFERENT, declared


def _bits(data: Data, search: Search, fit: Fit) -> float:
    """How unlikely the match is for an unrelated column with these values: -log2 of its chance."""
    feature, placed = search.feature, search.placed
    counts = np.bincount(feature.codes[placed], minlength=len(feature.levels) + 1)
    chances = counts[feature.codes] / len(placed)
    if fit.tie_chances:
        rows, shares = fit.tie_chances
        chances[rows] = np.maximum(chances[rows], shares)
    chances[fit.differing] = 1
    # An entity's rows that repeat one value are one piece of evidence.
    pairs = unit_numbers(data, "entity")[placed] * len(counts) + feature.codes[placed]
    independent = placed[np.unique(pairs, return_index=True)[1]]
    # Each miss could have fallen on any row, and a fill could have been any of the values.
    choices = fit.misses * np.log2(len(placed))
    if Leeway.FILL in fit.leeway:
        choices += np.log2(len(counts))
    return float(-np.log2(chances[independent]).sum() - choices)

"""Searches every source for every feature's recipe, and decides what each search has shown."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import NamedTuple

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
from knowable.tables.recipes import Reach, Recipe, boundary_of
from knowable.tables.times import settle_time
from knowable.tables.words import tokens

from .chance import is_beyond_chance
from .guesses import name_suggests_records
from .placed import is_placed
from .rounds import try_codes, try_plain_recipes
from .search import FEW_ROWS, Search
from .trials import Fit, Leeway, Trial, compare
from .unfinished import Unfinished, unfinished_cell
from .wording import describe_trial

# Features are read whole, about 80 MB of them at a time.
_CELLS_AT_ONCE = 10_000_000
# Each batch reads the records again, so even a very long table gets a few features in each.
_FEWEST_AT_ONCE = 4
# A near match may miss only this many rows for each that lacks the column's commonest value. A
# sparse column would otherwise be nearly matched by any recipe that is mostly 0. The share is a
# judgement: lower loses rare flags with a few odd cells.
_MOST_UNUSUAL_MISSED = 0.2
# With codes that were found, a late reading must mend this many rows for each that it misses. A
# neighbouring code, such as the end of a visit for its start, mends a few by reading later.
_CLEARLY_MORE = 5


class Outcome(IntEnum):
    """Where two sources each give a feature, the earlier outcome counts."""

    HONEST = auto()
    """Records within the boundary give every row."""
    EITHER = auto()
    """They do so only with leeway that a late reading does not need."""
    LATE = auto()
    """Only a late reading gives every row."""
    UNFINISHED = auto()
    """Timely records give every row, but from a cell that may have been filled in later."""
    LATE_PERHAPS = auto()
    """A late reading gives all but a few rows, or too few rows to rule out a coincidence."""
    NEARLY_HONEST = auto()
    """Records within the boundary give all but a few rows."""
    PARTLY_FOUND = auto()
    """They do so with codes that were found from its values, which may be incomplete."""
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
    unfinished: Unfinished | None = None

    @property
    def is_settled(self) -> bool:
        """Whether no other source could give a better account. One diagnosis may imply one drug."""
        found = self.fit.trial.found
        return self.outcome is Outcome.HONEST and (
            not found or found.is_named or self.events.spec.static
        )

    @property
    def rank(self) -> tuple[Outcome, int, bool, int]:
        """Of the accounts that several sources give, the lowest counts."""
        found = self.fit.trial.found
        is_unnamed = bool(found and not found.is_named)
        return self.outcome, self.fit.misses, is_unnamed, found.groups if found else 0

    @property
    def in_words(self) -> Text:
        return describe_trial(self.fit.trial, self.events.name, self.where, self.fit.trial.window)

    @property
    def where(self) -> Where:
        if self.fit.trial.where:
            return self.fit.trial.where
        spec = self.events.examples.bins.get(self.column)
        return spec.where if spec else {}


class Searched(NamedTuple):
    results: list[Recognised]
    look_alikes: dict[Column, list[tuple[str, Trial]]]
    """For each feature that was not reproduced, some that go with it, each with its source."""


def recognise(data: Data, *also: str) -> list[Recognised]:
    return search_sources(data, *also).results


@once
def search_sources(data: Data, *also: str) -> Searched:
    """A result for each declared recipe, and one for each other feature that was recognised.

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
    whole = Searched([], {})
    for start in range(0, len(columns), size):
        # An infinite cell can only spoil a candidate, since a match is tested on every row.
        with np.errstate(all="ignore"):
            some = _in_every_source(data, load(data, columns[start : start + size]), searched)
        whole.results.extend(some.results)
        whole.look_alikes.update(some.look_alikes)
    return whole


def _in_every_source(data: Data, features: Sequence[Variable], searched: Sequence[str]) -> Searched:
    """Plain recipes over any source come before codes, which could stand in for them."""
    best: dict[Column, Recognised] = {}

    def is_open(feature: Variable) -> bool:
        return feature.column not in best or not best[feature.column].is_settled

    def is_honest(feature: Variable) -> bool:
        return feature.column in best and best[feature.column].outcome is Outcome.HONEST

    def keep(results: Iterable[Recognised]) -> None:
        for result in results:
            earlier = best.get(result.column, result)
            best[result.column] = min(earlier, result, key=lambda one: one.rank)

    searches = {}
    # A person's lasting facts are few, and quickly settle the features that they give.
    for name in sorted(data.study.events, key=lambda name: not data.study.events[name].static):
        own = [f for f in features if is_open(f) and _may_come_from(data, f, name, searched)]
        if own:
            announce(f"Recomputing features from {name}")
            searches[name] = _with_plain_recipes(data, data.events(name), own)
            keep(_results(data, data.events(name), searches[name]))
    for name, begun in searches.items():
        left = [search for search in begun if is_open(search.feature) and not search.declared]
        if name in data.sources.layout.repeats:
            left = [search for search in left if not is_honest(search.feature)]
        for search in left:
            so_far = best.get(search.feature.column)
            if so_far and so_far.outcome in (Outcome.HONEST, Outcome.LATE):
                search.known_aggregate = so_far.fit.trial.recipe.aggregate
        if left:
            announce(f"Searching for features' codes in {name}")
            for alike in _by_offset(left):
                try_codes(data, data.events(name), alike)
            keep(
                _results(
                    data, data.events(name), [s for s in left if s.best and s.best.trial.found]
                )
            )
    return Searched([best[f.column] for f in features if f.column in best], _look_alikes(searches))


def _look_alikes(searches: Mapping[str, Sequence[Search]]) -> dict[Column, list[tuple[str, Trial]]]:
    by_feature: dict[Column, list[tuple[str, Trial]]] = {}
    for source, begun in searches.items():
        for search in begun:
            trials, best = search.look_alikes, search.best
            # A recipe that gives most rows may lack only a cap, or the right length of a month.
            if best and 2 * best.misses < len(search.unusual):
                trials = [best.trial, *trials]
            by_feature.setdefault(search.feature.column, []).extend((source, t) for t in trials)
    return by_feature


def _may_come_from(data: Data, feature: Variable, source: str, searched: Sequence[str]) -> bool:
    spec = data.examples.bins.get(feature.column)
    if spec and spec.from_:
        return spec.from_ == source
    # Countless recipes give a constant, so none of them could be believed.
    return source in searched and feature.varies


def _with_plain_recipes(data: Data, events: Events, features: Sequence[Variable]) -> list[Search]:
    placed = np.flatnonzero(is_placed(data, [events]))
    entities = unit_numbers(data, "entity")
    searches = [_search(data, events, feature, placed, entities) for feature in features]
    dates = {}
    if any(feature.kind == "time" for feature in features):
        stamps = [c for c in events.table.columns if c.kind.temporal or c == events.columns["time"]]
        dates = {column: sql for column in stamps if (sql := _in_days(data, events, column))}
    for alike in _by_offset(searches):
        try_plain_recipes(data, events, alike, dates)
    return searches


def _by_offset(searches: Sequence[Search]) -> Iterator[list[Search]]:
    for offset in sorted({search.offset for search in searches}):
        yield [search for search in searches if search.offset == offset]


def _results(data: Data, events: Events, searches: Sequence[Search]) -> Iterator[Recognised]:
    as_it_stood = _within_the_boundary(events, searches)
    for search in searches:
        if judged := _judge(events, search, as_it_stood):
            outcome, fit = judged
            stood = as_it_stood.get(fit) or search.best
            column = search.feature.column
            result = Recognised(column, events, search.boundary, outcome, fit, stood or fit)
            yield _unless_unfinished(data, result) if outcome is Outcome.HONEST else result


def _unless_unfinished(data: Data, result: Recognised) -> Recognised:
    events, spec = result.events, result.events.examples.bins.get(result.column)
    is_sorted = bool(spec and spec.confirmed_bin in ("before", "at"))
    cell = unfinished_cell(
        data, events, result.fit.trial.recipe, result.where, is_vouched_for=is_sorted
    )
    return replace(result, outcome=Outcome.UNFINISHED, unfinished=cell) if cell else result


def _search(data: Data, events: Events, feature: Variable, placed: Ints, entities: Ints) -> Search:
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
    return Search(feature, boundary_of(spec, events), offset, placed, entities, declared)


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
    # Where only rare codes give the rows that a late reading explains, they show no loose rows.
    late += [(s, s.rival) for s in searches if s.rival and s.best and not len(s.best.affected)]
    trials = []
    for search, fit in late:
        trial = replace(fit.trial, presence=None)
        recipe = replace(trial.recipe, reach=Reach("allowed", search.boundary))
        stated = search.declared or replace(trial, recipe=replace(recipe, lookback=trial.window))
        # The end of a stay may lie before the moment.
        recipe = replace(recipe, until=trial.recipe.reach.mark or recipe.until)
        twin = replace(trial, recipe=recipe, window=recipe.lookback)
        trials += [(search.feature, replace(stated, fill=fit.fill)), (search.feature, twin)]
    fits = compare(events, trials)
    as_it_stood = {}
    for search, fit in late:
        as_it_stood[fit] = next(fits)
        search.fits += [as_it_stood[fit], next(fits)]
    return as_it_stood


def _judge(
    events: Events, search: Search, as_it_stood: Mapping[Fit, Fit]
) -> tuple[Outcome, Fit] | None:
    if not (best := search.best):
        return None
    if search.declared:
        return _judge_declared(search, best)
    if search.rival and is_beyond_chance(search, search.rival, events.name):
        return Outcome.EITHER, search.rival
    late, is_sure = search.is_late(best), is_beyond_chance(search, best, events.name)
    if best.misses:
        most = max(1, _MOST_UNUSUAL_MISSED * len(search.unusual))
        if not search.is_near(best) or best.misses > most or not is_sure:
            return None
        if not (late or best.trial.found) and not _is_named_after(search, best.trial, events):
            # Among so many recipes, one often comes close to a flag that has another source.
            return None
        if best.trial.found and not (
            late and as_it_stood[best].misses > _CLEARLY_MORE * best.misses
        ):
            # The search may lack a code or a rule for outliers, which is no fault of the feature.
            return Outcome.PARTLY_FOUND, as_it_stood.get(best, best)
        return Outcome.LATE_PERHAPS if late else Outcome.NEARLY_HONEST, best
    if is_sure and late and best.trial.found and as_it_stood[best].misses <= FEW_ROWS:
        # Those few may have an earlier record with a rare code, which the search did not find.
        return Outcome.LATE_PERHAPS, best
    if is_sure:
        return Outcome.LATE if late else Outcome.HONEST, best
    # A small table cannot rule out a coincidence. A plain match that the name suggests still counts.
    suggestive = not best.trial.found and name_suggests_records(search.feature.name, events.name)
    if suggestive and best.leeway is Leeway.NONE and len(search.unusual):
        return Outcome.LATE_PERHAPS if late else Outcome.HONEST, best
    return None


def _is_named_after(search: Search, trial: Trial, events: Events) -> bool:
    """Whether a flag's name points to what the trial reads. Other features need no such support."""
    name, value = search.feature.name, trial.recipe.value
    if len(search.feature.levels) > 2 or trial.where:
        return True
    if value:
        return not set(tokens(name)).isdisjoint(tokens(value.name))
    return name_suggests_records(name, events.name)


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

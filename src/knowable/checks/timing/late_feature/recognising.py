"""Searches every source for every feature's recipe, and keeps the best account of each feature."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from knowable.engines import Column, Kind
from knowable.errors import InputError
from knowable.progress import announce
from knowable.stats.variables import Ints, Variable
from knowable.study.durations import DAY
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.events import Events
from knowable.tables.in_memory import load, unit_numbers
from knowable.tables.recipes import Recipe, boundary_of
from knowable.tables.times import settle_time

from .outcomes import Outcome, Recognised, outcomes_of
from .placed import is_placed
from .rounds import try_codes, try_plain_recipes
from .search import Search
from .trials import Trial

# Features are read whole, about 80 MB of them at a time.
_CELLS_AT_ONCE = 10_000_000
# Each batch reads the records again, so even a very long table gets a few features in each.
_FEWEST_AT_ONCE = 4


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
            best[result.column] = min(earlier, result, key=lambda account: account.rank)

    searches = {}
    # A person's lasting facts are few, and quickly settle the features that they give.
    for name in sorted(data.study.events, key=lambda name: not data.study.events[name].static):
        own = [f for f in features if is_open(f) and _may_come_from(data, f, name, searched)]
        if own:
            announce(f"Recomputing features from {name}")
            searches[name] = _with_plain_recipes(data, data.events(name), own)
            keep(outcomes_of(data, data.events(name), searches[name]))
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
                outcomes_of(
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

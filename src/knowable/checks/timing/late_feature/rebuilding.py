"""Computes the features that were recognised again, from the records within the boundary."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow.compute as pc

from knowable.checks.wording import named
from knowable.engines import Column
from knowable.errors import InputError
from knowable.findings import Changes, Name, Text
from knowable.findings.repairs import Rebuilt
from knowable.stats.association import moves_with
from knowable.stats.variables import Variable
from knowable.study import ColumnSpec
from knowable.tables import Data
from knowable.tables.aggregates import AGGREGATIONS
from knowable.tables.data import once
from knowable.tables.events import Events
from knowable.tables.in_memory import load, unit_numbers, whole_target
from knowable.tables.recipe_words import describe_declared
from knowable.tables.recipes import Reach, Recipe
from knowable.tables.sums import as_floats

from .cells import computed_cells, like_the_feature, to_compute
from .entries import can_be_declared, entry_of, honest_entries, honest_recipes, known_in_time
from .outcomes import Outcome, Recognised
from .placed import is_placed
from .recognising import recognise
from .sums import verify_sums
from .wording import describe_rebuilt

WOULD_BE_CONSTANT = "as it stood at the moment, it would be the same on every row"
_PERHAPS_LATE = (Outcome.EITHER, Outcome.LATE_PERHAPS)


def rebuild_feature(data: Data, result: Recognised) -> Changes:
    """The repair of one finding of `late-feature`."""
    name, every = result.column.name, _rebuild_faulty(data)
    if name in every.dropped:
        return Changes(dropped={name: every.dropped[name]})
    declared = {**honest_entries(data), name: every.declared[name]}
    return Changes(rebuilt={name: every.rebuilt[name]}, declared=declared)


@once
def _rebuild_faulty(data: Data) -> Changes:
    """All at once, since one pass over the records serves many recipes."""
    sound = (Outcome.HONEST, Outcome.PARTLY_FOUND, Outcome.DIFFERENT)
    faulty = [result for result in recognise(data) if result.outcome not in sound]
    return _rebuild(data, faulty)


@once
def rebuild_from_source(data: Data, source: str) -> Changes:
    """The repair of a `used` source with records from outside the window: find who read them.

    The source then becomes a `history`, so that the audit verifies each feature against it.
    """
    results = recognise(data, source)
    own = [result for result in results if result.events.name == source]
    faulty = [r for r in own if r.outcome is Outcome.LATE or _reads_too_far_back(r)]
    recognised = {result.column for result in results}
    others = [c for c in data.examples.features if c not in recognised and _is_said_known(data, c)]
    is_explained = faulty or any(result.outcome in _PERHAPS_LATE for result in own)
    # A sum that reads late has a finding and a repair of its own.
    sums = [result for result in verify_sums(data) if result.reads(source)]
    is_explained = is_explained or any(result.late for result in sums)
    # Unless some feature explains those records, one that would be taken on trust may have read them.
    if not is_explained and (others or not (own or sums)):
        says = (
            "No feature is recognised as made from those records of {source}, so none can be rebuilt. "
            'Give recipes in [columns] to those that are. If none is, set role = "history".'
        )
        return Changes(obstacle=Text(says, source=Name(source)))
    changes = _rebuild(data, faulty)
    doubted = _follow_the_late_records(data, data.events(source), others)
    why = f"It moves with the late records of {source}, and no recipe reproduces it."
    unsure = {column.name: ColumnSpec(bin="unsure", why=why) for column in doubted}
    notes = []
    if trusted := [column for column in others if column not in doubted]:
        says = (
            "No recipe gives {names}. The study sorts {names:it|them} as known in time, and that is "
            "taken on trust. If {names:it is|one is} made from {source}, give it a recipe."
        )
        notes.append(Text(says, names=named(trusted), source=Name(source)))
    declared = {**honest_recipes(data, results), **unsure, **changes.declared}
    return replace(changes, declared=declared, whole_records=(source,), notes=tuple(notes))


def _reads_too_far_back(result: Recognised) -> bool:
    events, lookback = result.events, result.fit.trial.recipe.lookback
    if result.outcome is not Outcome.HONEST or events.history is None:
        return False
    return lookback is None or lookback > events.history


def _is_said_known(data: Data, column: Column) -> bool:
    spec = data.examples.bins.get(column)
    return bool(spec and spec.is_known_in_time and not spec.has_recipe)


def _follow_the_late_records(data: Data, events: Events, columns: Sequence[Column]) -> list[Column]:
    """Those that go with the number of late records, beyond what the label and the timely ones explain."""
    if not columns:
        return []
    count = Recipe(AGGREGATIONS["count"])
    every, timely = map(
        as_floats, computed_cells(events, [count, replace(count, reach=Reach("allowed"))])
    )
    beside = [timely, *([whole_target(data).y] if data.examples.target else [])]
    entities = unit_numbers(data, "entity")

    def follows(feature: Variable) -> bool:
        return moves_with(feature, every - timely, beside, entities)

    return [feature.column for feature in load(data, columns) if follows(feature)]


def _rebuild(data: Data, results: Sequence[Recognised]) -> Changes:
    rebuilt, declared = {}, {}
    dropped: dict[str, Text | None] = {}
    for source in dict.fromkeys(result.events.name for result in results):
        events, recipes = data.events(source), {}
        for result in (result for result in results if result.events.name == source):
            name = result.column.name
            if result.unfinished:
                dropped[name] = Text("the records do not say what it was at the moment")
                continue
            if not can_be_declared(result):
                recipes[result] = result.as_it_stood.trial.recipe
                declared[name] = known_in_time(source)
                continue
            spec = entry_of(result)
            try:
                recipes[result] = Recipe.declared(data.study, name, spec, events)
            except InputError:
                dropped[name] = Text("no recipe of a study can say how it is made")
            else:
                declared[name] = spec
        summaries = [to_compute(data, result, recipe) for result, recipe in recipes.items()]
        placed = is_placed(data, [events])
        for result, cells in zip(recipes, computed_cells(events, summaries), strict=True):
            spec = declared[result.column.name]
            is_found = result.fit.trial.found or not spec.from_
            # The words of a recipe that was found leave out the codes that few entities have.
            how = result.in_words if is_found else describe_declared(spec)
            cells = pc.if_else(placed, like_the_feature(data, result, cells), None)
            if len(pc.unique(cells)) > 1:
                rebuilt[result.column.name] = Rebuilt(describe_rebuilt(how), cells)
            else:
                dropped[result.column.name] = Text(WOULD_BE_CONSTANT)
                del declared[result.column.name]
    return Changes(rebuilt=rebuilt, dropped=dropped, declared=declared)

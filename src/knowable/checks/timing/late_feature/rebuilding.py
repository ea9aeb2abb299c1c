"""Computes the features that `outcomes` recognised again, from the records within the boundary."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import pyarrow.compute as pc

from knowable.checks.wording import named
from knowable.engines import Column
from knowable.errors import InputError
from knowable.findings import Changes, Name, Text
from knowable.findings.repairs import Rebuilt
from knowable.stats.association import moves_with
from knowable.stats.variables import Variable
from knowable.study import ColumnSpec
from knowable.study.durations import DAY, HOUR, MINUTE, YEAR, micros
from knowable.study.recipes import AGES
from knowable.tables import Data
from knowable.tables.aggregates import AGGREGATIONS
from knowable.tables.data import once
from knowable.tables.events import Events
from knowable.tables.in_memory import load, unit_numbers, whole_target
from knowable.tables.recipe_words import describe_declared
from knowable.tables.recipes import Reach, Recipe
from knowable.tables.sums import as_floats

from .cells import computed_cells, like_the_feature, to_compute
from .formulas import find_formulas
from .outcomes import Outcome, Recognised, recognise
from .placed import is_placed
from .sums import verify_sums
from .windows import NO_LIMIT
from .wording import describe_rebuilt

_UNITS = {DAY: "d", HOUR: "h", MINUTE: "min", YEAR: "y"}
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
    declared = {**_honest_recipes(data, results), **unsure, **changes.declared}
    return replace(changes, declared=declared, whole_records=(source,), notes=tuple(notes))


def _reads_too_far_back(result: Recognised) -> bool:
    events, lookback = result.events, result.fit.trial.recipe.lookback
    if result.outcome is not Outcome.HONEST or events.history is None:
        return False
    return lookback is None or lookback > events.history


def _is_said_known(data: Data, column: Column) -> bool:
    spec = data.examples.bins.get(column)
    return bool(spec and spec.confirmed_bin in ("before", "at") and not spec.has_recipe)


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
            if not _can_be_declared(result):
                recipes[result] = result.as_it_stood.trial.recipe
                declared[name] = _known_in_time(source)
                continue
            spec = _spec(result)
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


def honest_entries(data: Data) -> dict[str, ColumnSpec]:
    """Once a study has `[columns]`, each feature belongs there."""
    specs = _honest_recipes(data, recognise(data))
    why = "It follows from what was known at the moment."
    for formula in find_formulas(data):
        if formula.outcome is Outcome.HONEST and formula.column not in data.examples.bins:
            specs[formula.column.name] = ColumnSpec(bin="before", why=why)
    return specs


def _honest_recipes(data: Data, results: Sequence[Recognised]) -> dict[str, ColumnSpec]:
    specs = {}
    for result in results:
        if result.outcome is Outcome.HONEST and result.column not in data.examples.bins:
            specs[result.column.name] = _known_in_time(result.events.name)
    return specs


def _known_in_time(source: str) -> ColumnSpec:
    return ColumnSpec(bin="before", why=f"Records of {source} within the boundary reproduce it.")


def _can_be_declared(result: Recognised) -> bool:
    """A study has no keys for the calendar's periods, an early end, or a unit such as the month."""
    spec, recipe = result.events.examples.bins.get(result.column), result.as_it_stood.trial.recipe
    if spec and spec.from_:
        return True
    has_odd_unit = recipe.aggregate.takes_unit and recipe.unit not in _UNITS
    is_converted = result.fit.trial.found and result.fit.trial.found.unit
    return not (
        has_odd_unit
        or is_converted
        or recipe.reach.ends_early
        or (recipe.since and recipe.since.words)
    )


def _spec(result: Recognised) -> ColumnSpec:
    """The feature's entry in `[columns]`, with the recipe that it should have had."""
    events, trial = result.events, result.fit.trial
    before = events.examples.bins.get(result.column)
    keys: dict[str, Any] = before.declared() if before else {}
    if keys.pop("by", None):
        # The recipe takes the place of what was only proposed.
        keys = {key: value for key, value in keys.items() if key not in ("bin", "why")}
    window = trial.window
    if events.history is not None and events.spec.role == "used":
        window = min(window or NO_LIMIT, events.history)
    if before and before.from_:
        is_too_long = before.window is not None and micros(before.window) != window
        return before.model_copy(update={"window": _length(window)}) if is_too_long else before
    # The recipe now says when it is known.
    keys.pop("accumulates", None)
    if keys.get("bin") != "at":
        keys.pop("bin", None)
    if not trial.recipe.offset:
        keys.pop("known", None)
    recipe = trial.recipe
    keys["from_"] = events.name
    keys["aggregate"] = next(name for name, one in AGGREGATIONS.items() if one is recipe.aggregate)
    if recipe.value:
        keys["value"] = recipe.value.name
    if result.where:
        keys["where"] = result.where
    if trial.since:
        keys["since"] = trial.since.spec
    if recipe.same:
        keys["same"] = recipe.same.name
    takes_the_history = not trial.since and keys["aggregate"] not in AGES
    if window is not None or (events.history is not None and takes_the_history):
        keys["window"] = _length(window)
    if recipe.aggregate.takes_unit:
        keys["unit"] = _UNITS[recipe.unit]
    return ColumnSpec.model_validate(keys)


def _length(window: int | None) -> timedelta:
    """A recipe with no window would take the study's history."""
    return timedelta(microseconds=NO_LIMIT if window is None else window)

"""Computes the features that `outcomes` recognised again, from the records within the boundary."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.checks.wording import named
from knowable.engines import Column
from knowable.errors import InputError
from knowable.findings import Changes, Name, Text
from knowable.findings.repairs import Rebuilt
from knowable.stats.association import moves_with
from knowable.stats.variables import Floats, Variable
from knowable.study import ColumnSpec
from knowable.study.durations import DAY, HOUR, MINUTE, YEAR, micros
from knowable.tables import Data
from knowable.tables.aggregates import AGGREGATIONS
from knowable.tables.data import once
from knowable.tables.events import Events
from knowable.tables.in_memory import load, unit_numbers, whole_target
from knowable.tables.recipe_words import describe_declared
from knowable.tables.recipes import RECIPES_AT_ONCE, Reach, Recipe, evaluate

from .cells import like_the_feature, to_compute
from .outcomes import Outcome, Recognised, recognise
from .sums import verify_sums

_UNITS = {DAY: "d", HOUR: "h", MINUTE: "min", YEAR: "y"}
# A recipe with no window would take the study's history, so one that has no limit gets 200 years.
_NO_LIMIT = 200 * 365 * DAY
_PERHAPS_LATE = (Outcome.EITHER, Outcome.LATE_PERHAPS)


def rebuild_feature(data: Data, result: Recognised) -> Changes:
    """The repair of one finding of `late-feature`."""
    name, every = result.column.name, _rebuild_faulty(data)
    if name in every.dropped:
        return Changes(dropped={name: every.dropped[name]})
    declared = {**_honest_recipes(data, recognise(data)), name: every.declared[name]}
    return Changes(rebuilt={name: every.rebuilt[name]}, declared=declared)


@once
def _rebuild_faulty(data: Data) -> Changes:
    """All at once, since one pass over the records serves many recipes."""
    sound = (Outcome.HONEST, Outcome.DIFFERENT)
    return _rebuild(data, [result for result in recognise(data) if result.outcome not in sound])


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
    every, timely = map(_floats, _computed(events, [count, replace(count, reach=Reach("allowed"))]))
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
            name, spec = result.column.name, _spec(result)
            try:
                recipes[result] = Recipe.declared(data.study, name, spec, events)
            except InputError:
                dropped[name] = Text("no recipe of a study can say how it is made")
            else:
                declared[name] = spec
        summaries = [to_compute(data, result, recipe) for result, recipe in recipes.items()]
        placed = np.asarray(data.engine.arrow(_is_placed(data, events))[0])
        for result, cells in zip(recipes, _computed(events, summaries), strict=True):
            how = describe_declared(declared[result.column.name])
            says = Text("{how}, as it stood at the moment", how=how)
            cells = pc.if_else(placed, like_the_feature(data, result, cells), None)
            rebuilt[result.column.name] = Rebuilt(says, cells)
    return Changes(rebuilt=rebuilt, dropped=dropped, declared=declared)


def _is_placed(data: Data, events: Events) -> str:
    return f"SELECT {events.placeable} FROM {data.examples.rows} ORDER BY row_no"


def _computed(events: Events, recipes: Sequence[Recipe]) -> Iterator[pa.ChunkedArray]:
    """Each recipe's value on every example."""
    for start in range(0, len(recipes), RECIPES_AT_ONCE):
        some = recipes[start : start + RECIPES_AT_ONCE]
        selected = ", ".join(f"f{place}" for place in range(len(some)))
        computed = evaluate(events, some, events.each_example())
        yield from events.engine.arrow(f"SELECT {selected} FROM {computed} ORDER BY row_no").columns


def _floats(cells: pa.ChunkedArray) -> Floats:
    return np.asarray(cells.cast(pa.float64(), safe=False))


def _honest_recipes(data: Data, results: Sequence[Recognised]) -> dict[str, ColumnSpec]:
    """Once a study has `[columns]`, each feature belongs there."""
    specs = {}
    for result in results:
        if result.outcome is Outcome.HONEST and result.column not in data.examples.bins:
            why = f"Records of {result.events.name} within the boundary reproduce it."
            specs[result.column.name] = ColumnSpec(bin="before", why=why)
    return specs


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
        window = min(window or _NO_LIMIT, events.history)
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
    if window is not None or events.history is not None:
        keys["window"] = _length(window)
    if recipe.aggregate.takes_unit:
        keys["unit"] = _UNITS[recipe.unit]
    return ColumnSpec.model_validate(keys)


def _length(window: int | None) -> timedelta:
    return timedelta(microseconds=_NO_LIMIT if window is None else window)

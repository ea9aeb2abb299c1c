"""The entries in `[columns]` that a repair writes for the features that were recognised."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from knowable.study import ColumnSpec
from knowable.study.durations import DAY, HOUR, MINUTE, YEAR, micros
from knowable.study.recipes import AGES
from knowable.tables import Data
from knowable.tables.aggregates import AGGREGATIONS

from .formulas import find_formulas
from .outcomes import Outcome, Recognised
from .recognising import recognise
from .windows import NO_LIMIT

_UNITS = {DAY: "d", HOUR: "h", MINUTE: "min", YEAR: "y"}


def honest_entries(data: Data) -> dict[str, ColumnSpec]:
    """Once a study has `[columns]`, each feature belongs there."""
    specs = honest_recipes(data, recognise(data))
    why = "It follows from what was known at the moment."
    for formula in find_formulas(data):
        if formula.outcome is Outcome.HONEST and formula.column not in data.examples.bins:
            specs[formula.column.name] = ColumnSpec(bin="before", why=why)
    return specs


def honest_recipes(data: Data, results: Sequence[Recognised]) -> dict[str, ColumnSpec]:
    specs = {}
    for result in results:
        if result.outcome is Outcome.HONEST and result.column not in data.examples.bins:
            specs[result.column.name] = known_in_time(result.events.name)
    return specs


def known_in_time(source: str) -> ColumnSpec:
    return ColumnSpec(bin="before", why=f"Records of {source} within the boundary reproduce it.")


def can_be_declared(result: Recognised) -> bool:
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


def entry_of(result: Recognised) -> ColumnSpec:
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

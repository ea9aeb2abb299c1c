"""Computes a feature again, in the form of the old one: its type, its words, and its value for "no record"."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from knowable.engines import Kind
from knowable.stats.variables import Floats, Variable, label_numbers
from knowable.study.durations import DAY
from knowable.tables import Data
from knowable.tables.events import Events
from knowable.tables.features import computed
from knowable.tables.in_memory import load
from knowable.tables.recipes import Recipe
from knowable.tables.sums import as_floats

from .outcomes import Recognised
from .trials import is_text


def computed_cells(events: Events, recipes: Sequence[Recipe]) -> list[pa.ChunkedArray]:
    """Each recipe's value on every example, in the recipes' order."""
    cells = computed(events, recipes)
    return [cells[recipe] for recipe in recipes]


def to_compute(data: Data, result: Recognised, recipe: Recipe) -> Recipe:
    """The recipe, empty where no record counts, and reading its value as the feature holds it."""
    column, value, table = result.column, recipe.value, data.examples.table
    recipe = replace(recipe, gives="summary")
    if not (value and recipe.aggregate.picks_by_time):
        return recipe
    if column.kind.temporal and value.kind.temporal:
        return replace(recipe, value_sql=value.sql)
    if column.kind.temporal:
        return replace(recipe, value_sql=result.fit.trial.recipe.value_sql)
    # Leading zeros make a number a code.
    if column.kind is Kind.TEXT and table.any_row(f"regexp_matches({column.sql}, '^0[0-9]')"):
        return replace(recipe, value_sql=result.events.table.text(value))
    return recipe


def like_the_feature(data: Data, result: Recognised, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    column, fit = result.column, result.fit
    aggregate, fill = fit.trial.recipe.aggregate, fit.fill
    # A feature that was empty only for those with no later record either is filled in one way now.
    if fit.trial.presence or aggregate.result == "flag":
        fill = 0.0 if aggregate.zero_if_none else np.nan
    if column.kind.temporal:
        return _as_times(result, cells)
    old = load(data, [column])[0]
    if is_text(cells):
        return cells if np.isnan(fill) else cells.fill_null(old.spell(fill))
    values = as_floats(cells)
    fill = _filler_as_it_stood(result, old, fill, values)
    filled = pa.chunked_array(
        [pa.array(np.where(np.isnan(values), fill, values), from_pandas=True)]
    )
    if column.kind is Kind.BOOLEAN:
        return filled.cast(pa.bool_())
    if old.is_flag:
        return in_its_words(old, filled)
    is_whole = aggregate.is_whole and (np.isnan(fill) or fill % 1 == 0)
    return filled.cast(pa.int64()) if is_whole and not column.kind.floating else filled


def _filler_as_it_stood(result: Recognised, old: Variable, fill: float, new: Floats) -> float:
    """A mean or a median of the leaking values holds the future too, so it is taken anew."""
    recipe = result.fit.trial.recipe
    if recipe.aggregate.zero_if_none or np.isnan(fill) or np.isnan(new).all() or not old.ordered:
        return fill
    (cells,) = computed_cells(result.events, [replace(recipe, gives="summary")])
    measured = old.values[~np.isnan(as_floats(cells) + old.values)]
    for average in (np.median, np.mean) if len(measured) else ():
        stored, middle = np.array([fill]), np.array([average(measured)])
        is_rounded = any(way.holds(stored, middle, 0)[0] for way in old.roundings[:2])
        # The mean of rounded values is a little off that of the values themselves.
        if is_rounded or np.isclose(stored, middle, rtol=1e-3)[0]:
            return float(average(new[~np.isnan(new)]))
    return fill


def _as_times(result: Recognised, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(cells.type):
        # Dates that were read from text come as days since 1970.
        micros = pa.array(np.round(np.asarray(cells) * DAY), from_pandas=True)
        cells = pa.chunked_array([micros.cast(pa.int64()).cast(pa.timestamp("us"))])
    if result.column.kind is Kind.DATE:
        return cells.cast(pa.date32())
    if pa.types.is_timestamp(cells.type) and cells.type.tz and result.column.zone:
        return cells.cast(pa.timestamp("us", result.column.zone))
    return cells


def in_its_words(old: Variable, flags: pa.ChunkedArray) -> pa.ChunkedArray:
    words = {0.0: "no", 1.0: "yes"} | dict(zip(label_numbers(old.labels), old.labels, strict=True))
    return pa.array([words[0], words[1]]).take(flags.cast(pa.int64()))

"""Computes many recipes and sums, in as few passes over each source as will fit in memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa

from knowable.engines import Column, Kind
from knowable.progress import announce
from knowable.study import ColumnSpec, Study
from knowable.study.recipes import Range, Where
from knowable.tables.events import Events
from knowable.tables.recipes import (
    RECIPES_AT_ONCE,
    Recipe,
    evaluate,
    evaluate_by_set,
    suits_sets,
)
from knowable.tables.sums import as_cells, as_floats, term_recipe, weighted_sum

# With fewer sets of codes than this, finding the source's distinct codes costs more than it saves.
_FEWEST_SETS = 4
# Each is a condition in the statement, whose length a warehouse limits.
_SETS_AT_ONCE = 200

_Cells = dict[Recipe, pa.ChunkedArray]


def declared_features(
    study: Study, specs: Mapping[str, ColumnSpec], open_source: Callable[[str], Events], only: str
) -> dict[str, pa.Array | pa.ChunkedArray]:
    """The values of each entry of `specs`, on the examples that `only` chooses."""
    source = cache(open_source)
    wanted: dict[tuple[str, str | None], tuple[str, Recipe]] = {}
    by_source: dict[str, dict[Recipe, Where]] = {}
    for name, spec in specs.items():
        for label in spec.terms or [None]:
            part = spec if label is None else spec.terms[label]
            events = source(str(part.from_))
            if label is None:
                recipe = Recipe.declared(study, name, spec, events)
            else:
                recipe = term_recipe(study, name, spec, label, events)
            wanted[name, label] = events.name, recipe
            by_source.setdefault(events.name, {})[recipe] = part.where
    cells = {}
    for name, recipes in by_source.items():
        announce(f"Computing features from {name}")
        found = _by_sets_of_codes(source(name), recipes, only)
        cells[name] = found | computed(source(name), (r for r in recipes if r not in found), only)
    values = {key: cells[origin][recipe] for key, (origin, recipe) in wanted.items()}

    def total(name: str, spec: ColumnSpec) -> pa.Array:
        terms = {label: as_floats(values[name, label]) for label in spec.terms}
        return as_cells(spec, weighted_sum(spec, terms))

    return {
        name: total(name, spec) if spec.terms else values[name, None]
        for name, spec in specs.items()
    }


def computed(
    events: Events, recipes: Iterable[Recipe], only: str = "TRUE", at_once: int = RECIPES_AT_ONCE
) -> _Cells:
    """Each recipe's values in the order of the examples. `only`, SQL over those, chooses among them."""
    # Those with one condition share a pass, which then drops the other records early.
    ordered = sorted(dict.fromkeys(recipes), key=lambda recipe: recipe.where)
    examples = events.each_example(only=only)
    cells: _Cells = {}
    for start in range(0, len(ordered), at_once):
        some = ordered[start : start + at_once]
        selected = ", ".join(f"f{place}" for place in range(len(some)))
        query = f"SELECT {selected} FROM {evaluate(events, some, examples)} ORDER BY row_no"
        cells.update(zip(some, events.engine.arrow(query).columns, strict=True))
    return cells


def _by_sets_of_codes(events: Events, recipes: Mapping[Recipe, Where], only: str) -> _Cells:
    """The values of those recipes that choose among many sets of codes in one column.

    As in a group-by with a pivot, each record is then aggregated only under its own code.
    """
    joined = {recipe: where for recipe, where in recipes.items() if suits_sets(events, recipe)}
    if not (name := _column_of_codes(events, joined.values())):
        return {}
    # For each recipe without its codes, the recipes that it stands for, by their codes' SQL.
    families: dict[Recipe, dict[str, Recipe]] = {}
    for recipe, where in joined.items():
        if name in where:
            others = {column: where[column] for column in where if column != name}
            general = replace(recipe, where=events.where(others, "where"))
            families.setdefault(general, {})[events.where({name: where[name]}, "where")] = recipe
    examples, code = events.each_example(only=only), events.table.column(name, "where")
    rows = np.asarray(events.engine.arrow(f"SELECT row_no FROM {examples} ORDER BY row_no")[0])
    cells: _Cells = {}
    generals = list(families)
    for start in range(0, len(generals), RECIPES_AT_ONCE):
        some = generals[start : start + RECIPES_AT_ONCE]
        every = list(dict.fromkeys(codes for general in some for codes in families[general]))
        for first in range(0, len(every), _SETS_AT_ONCE):
            sets = every[first : first + _SETS_AT_ONCE]
            query = evaluate_by_set(events, some, examples, code, _members(events, code, sets))
            row_no, set_no, *results = events.engine.arrow(query).combine_chunks().columns
            # For each set and example, the row of the result, or -1 if no record counts.
            places = np.full((len(sets), len(rows)), -1)
            found = np.asarray(set_no, np.intp), rows.searchsorted(np.asarray(row_no))
            places[found] = np.arange(len(row_no))
            for codes, own in zip(sets, places, strict=True):
                taken = pa.array(own, mask=own < 0)
                for general, result in zip(some, results, strict=True):
                    if recipe_of_set := families[general].get(codes):
                        cells[recipe_of_set] = _filled(general, result.take(taken))
    return cells


def _filled(recipe: Recipe, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return cells.fill_null(0) if recipe.aggregate.zero_if_none else cells


def _column_of_codes(events: Events, wheres: Iterable[Where]) -> str | None:
    """The column with the most different conditions, if it has enough of them."""
    conditions = {
        (name, repr(condition))
        for where in wheres
        for name, condition in where.items()
        if not isinstance(condition, Range)
    }
    for name, count in Counter(name for name, _ in sorted(conditions)).most_common():
        holds_codes = events.table.column(name, "where").kind in (Kind.TEXT, Kind.INTEGER)
        if holds_codes and count >= _FEWEST_SETS:
            return name
    return None


def _members(events: Events, code: Column, sets: Sequence[str]) -> str:
    """A relation with each of the source's codes, and the `set_no` of each set that has it."""
    tests = ", ".join(f"{sql} AS in_{place}" for place, sql in enumerate(sets))
    places = range(len(sets))
    numbers = events.engine.attach_named(pa.table({"set_no": places}))
    is_member = " ".join(f"WHEN {place} THEN in_{place}" for place in places)
    # Kept, or a planner would test every record before it looked for the distinct codes.
    codes = events.engine.keep(f"SELECT DISTINCT {code.sql} FROM {events.table.sql}")
    tested = events.engine.keep(f"""
        SELECT * FROM (SELECT {code.sql}, {tests} FROM {codes})
        WHERE {" OR ".join(f"in_{place}" for place in places)}""")
    return events.engine.keep(
        f"SELECT {code.sql}, set_no FROM {tested} CROSS JOIN {numbers} WHERE CASE set_no {is_member} END"
    )

"""Computes many recipes and sums, in as few passes over each source as will fit in memory."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache

import pyarrow as pa

from knowable.progress import announce
from knowable.study import ColumnSpec, Study
from knowable.tables.events import Events
from knowable.tables.recipes import RECIPES_AT_ONCE, Recipe, evaluate
from knowable.tables.sums import as_cells, as_floats, term_recipe, weighted_sum


def computed(
    events: Events, recipes: Iterable[Recipe], only: str = "TRUE", at_once: int = RECIPES_AT_ONCE
) -> dict[Recipe, pa.ChunkedArray]:
    """Each recipe's values in the order of the examples. `only`, SQL over those, chooses among them."""
    # Those with one condition share a pass, which then drops the other records early.
    ordered = sorted(dict.fromkeys(recipes), key=lambda recipe: recipe.where)
    examples = events.each_example(only=only)
    cells: dict[Recipe, pa.ChunkedArray] = {}
    for start in range(0, len(ordered), at_once):
        some = ordered[start : start + at_once]
        selected = ", ".join(f"f{place}" for place in range(len(some)))
        query = f"SELECT {selected} FROM {evaluate(events, some, examples)} ORDER BY row_no"
        cells.update(zip(some, events.engine.arrow(query).columns, strict=True))
    return cells


def declared_features(
    study: Study, specs: Mapping[str, ColumnSpec], open_source: Callable[[str], Events], only: str
) -> dict[str, pa.Array | pa.ChunkedArray]:
    """The values of each entry of `specs`, on the examples that `only` chooses."""
    source = cache(open_source)
    wanted: dict[tuple[str, str | None], tuple[str, Recipe]] = {}
    for name, spec in specs.items():
        if spec.from_:
            wanted[name, None] = spec.from_, Recipe.declared(study, name, spec, source(spec.from_))
        for label, term in spec.terms.items():
            events = source(str(term.from_))
            wanted[name, label] = events.name, term_recipe(study, name, spec, label, events)
    cells = {}
    for name in dict.fromkeys(origin for origin, _ in wanted.values()):
        announce(f"Computing features from {name}")
        recipes = (recipe for origin, recipe in wanted.values() if origin == name)
        cells[name] = computed(source(name), recipes, only)
    values = {key: cells[origin][recipe] for key, (origin, recipe) in wanted.items()}

    def total(name: str, spec: ColumnSpec) -> pa.Array:
        terms = {label: as_floats(values[name, label]) for label in spec.terms}
        return as_cells(spec, weighted_sum(spec, terms))

    return {
        name: total(name, spec) if spec.terms else values[name, None]
        for name, spec in specs.items()
    }

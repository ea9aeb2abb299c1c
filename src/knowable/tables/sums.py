"""A weighted sum of recipes, such as a comorbidity index."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from knowable.stats.variables import Floats
from knowable.study import ColumnSpec, Study
from knowable.study.recipes import AGES
from knowable.tables.aggregates import AGGREGATIONS
from knowable.tables.events import Events
from knowable.tables.numbers import no_number
from knowable.tables.recipes import Recipe


def term_recipe(study: Study, name: str, spec: ColumnSpec, label: str, events: Events) -> Recipe:
    """The recipe of one term of the column `name`, which is taken when the sum is."""
    term = spec.terms[label].model_copy(update={"bin": spec.bin, "known": spec.known})
    if events.spec.static or term.aggregate in AGES:
        # These are dated at birth, so a window that the terms share would leave them all out.
        term = term.model_copy(update=dict.fromkeys(("window", "since", "until", "same")))
    recipe = Recipe.declared(study, f"{name}.sum_of.{label}", term, events)
    if recipe.value and recipe.aggregate.picks_by_time and not events.number(recipe.value):
        raise no_number(events.table, recipe.value, f"{name} cannot add it up")
    return recipe


def weighted_sum(spec: ColumnSpec, values: Mapping[str, Floats]) -> Floats:
    """`values` are those of the terms' recipes, with NaN for empty."""
    points = {}
    for label, term in spec.terms.items():
        points[label] = values[label]
        if term.at_least is not None:
            points[label] = (values[label] >= term.at_least).astype(float)
    counted = dict(points)
    for label in spec.terms:
        is_present = np.nan_to_num(points[label]) != 0
        for milder in spec.replaced_by(label):
            counted[milder] = np.where(is_present, 0, counted[milder])
    weighted = (term.weight * counted[label] for label, term in spec.terms.items())
    return np.asarray(spec.plus + sum(weighted))


def is_whole(spec: ColumnSpec) -> bool:
    """Whether the sum gives only whole numbers, whatever the records."""
    return spec.plus % 1 == 0 and all(
        term.weight % 1 == 0
        and (term.at_least is not None or AGGREGATIONS[term.computed_as].is_whole)
        for term in spec.terms.values()
    )


def as_cells(spec: ColumnSpec, total: Floats) -> pa.Array:
    cells = pa.array(total, from_pandas=True)
    return cells.cast(pa.int64()) if is_whole(spec) else cells


def as_floats(cells: pa.Array | pa.ChunkedArray) -> Floats:
    return np.asarray(cells.cast(pa.float64(), safe=False))

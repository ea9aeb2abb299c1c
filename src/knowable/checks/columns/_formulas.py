"""The formulas that reproduce features."""

from typing import TYPE_CHECKING

from knowable.tables import Data
from knowable.tables.data import once

if TYPE_CHECKING:
    from knowable.learning.derived import Formula

_GLIMPSE = 3000


@once
def formulas(data: Data) -> list["Formula"]:
    import numpy as np

    from knowable.learning.derived import find_encodings, find_scalings, find_windows
    from knowable.learning.sample import load, unit_numbers, whole_units

    examples = data.examples
    rows = whole_units(unit_numbers(data, "entity"), np.ones(examples.count), _GLIMPSE, data.seed)
    glimpse = load(data, examples.features, rows)
    found = find_encodings(data, glimpse, rows) if examples.target else []
    found += find_windows(data) if examples.time_column else []
    found += find_scalings(data, glimpse, rows)
    first_for_each: dict[object, Formula] = {}
    for formula in found:
        first_for_each.setdefault(formula.column, formula)
    return list(first_for_each.values())

"""The formulas that reproduce features."""

import numpy as np

from knowable.learning.derived.encodings import find_encodings
from knowable.learning.derived.formula import Formula
from knowable.learning.derived.scalings import find_scalings
from knowable.learning.derived.windows import find_windows
from knowable.learning.sample import load, unit_numbers, whole_units
from knowable.tables import Data
from knowable.tables.data import once

_GLIMPSE = 3000


@once
def formulas(data: Data) -> list[Formula]:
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

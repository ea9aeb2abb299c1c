"""The formulas that reproduce features."""

from dataclasses import replace

import numpy as np

from knowable.engines import Column
from knowable.stats.sample import whole_units
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.in_memory import load, unit_numbers

from .encodings import find_encodings
from .formula import Formula, Reads
from .scalings import find_scalings
from .windows import find_windows

_GLIMPSE = 3000


@once
def formulas(data: Data) -> list[Formula]:
    examples = data.examples
    rows = whole_units(unit_numbers(data, "entity"), np.ones(examples.count), _GLIMPSE, data.seed)
    glimpse = load(data, examples.features, rows)
    found = find_encodings(data, glimpse, rows) if examples.target else []
    found += find_windows(data) if examples.time_column else []
    found += find_scalings(data, glimpse, rows)
    best: dict[Column, Formula] = {}
    # A z-score of the whole sample stays one, although it is also the lag of another.
    for formula in sorted(found, key=lambda one: (one.reads is Reads.PAST, one.misses > 0)):
        best.setdefault(formula.column, formula)
    labelled = {column for column in best if best[column].from_target}
    return [
        replace(formula, from_target=True) if formula.source in labelled else formula
        for formula in best.values()
    ]

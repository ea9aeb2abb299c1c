"""Runs the searches for encodings, windows and scalings, and keeps one formula for each feature."""

from dataclasses import replace

import numpy as np

from knowable.engines import Column
from knowable.stats.sample import whole_units
from knowable.stats.variables import Ints, Variable
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.in_memory import load, unit_numbers

from .encodings import find_encodings
from .formula import Formula, Reads
from .scalings import find_scalings
from .windows import find_windows

# A sample of this many rows shortlists encodings and scalings, which are then tried on every row.
# It is quick to read, and still holds several rows of each common category.
_SAMPLE_ROWS = 3000


def sample_of(data: Data) -> tuple[list[Variable], Ints]:
    """The features on some rows, and those rows."""
    examples, entities = data.examples, unit_numbers(data, "entity")
    rows = whole_units(entities, np.ones(examples.count), _SAMPLE_ROWS, data.seed)
    return load(data, examples.features, rows), rows


@once
def find_formulas(data: Data) -> list[Formula]:
    examples = data.examples
    sample, rows = sample_of(data)
    formulas = find_encodings(data, sample, rows) if examples.target else []
    formulas += find_windows(data) if examples.time_column else []
    formulas += find_scalings(data, sample, rows)
    # A formula that leaks comes first, and then an exact one. So a z-score of the whole sample
    # stays one, although it is also the lag of another.
    formulas.sort(key=lambda formula: (formula.reads is Reads.PAST, formula.misses > 0))
    best: dict[Column, Formula] = {}
    for formula in formulas:
        best.setdefault(formula.column, formula)
    from_target = {column for column in best if best[column].from_target}
    return [
        replace(formula, from_target=True) if formula.source in from_target else formula
        for formula in best.values()
    ]

"""Chooses the columns in which a line can show, and reads a class's rows in them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knowable.engines import Column
from knowable.stats.segments import Points, is_wild
from knowable.stats.variables import Floats, Ints, Variable
from knowable.tables import Data
from knowable.tables.in_memory import load, typed

# Any two columns may follow one line for a while. Three are the fewest that say more.
FEWEST_COLUMNS = 3
# The time grows with the columns, and this many of the finest leave no room for chance.
_MOST_COLUMNS = 24
# A wider table is read in this many of its columns, evenly spaced, before the finest are chosen.
_MOST_COLUMNS_READ = 100
# A column with fewer values is likely a code or a flag, which oversamplers do not interpolate.
_FEWEST_VALUES = 10
# Oversamplers refuse missing values, so a column with more than a few did not go through one.
_MOST_MISSING = 0.1
# Scaling hides that values were once float32. This share of a column's spread allows for that.
_HIDDEN_ERROR = 2e-6


@dataclass(frozen=True, eq=False)
class ClassRows:
    """Some rows of one class. Rows that are equal in the columns are one point."""

    rows: Ints
    """Positions among the examples."""
    point_of: Ints
    """For each of `rows`."""
    first_rows: Ints
    """For each point, the position of the first example that has it."""
    points: Points

    @classmethod
    def of(cls, rows: Ints, values: Floats, errors: Floats) -> "ClassRows":
        # As bytes, whole rows sort much faster. Adding 0 makes -0.0 the same as 0.0.
        cells = np.ascontiguousarray(values + 0.0)
        whole_rows = cells.view(f"V{cells.shape[1] * cells.itemsize}").ravel()
        _, firsts, point_of = np.unique(whole_rows, return_index=True, return_inverse=True)
        return cls(rows, point_of, rows[firsts], Points.of(values[firsts], errors[firsts]))


def continuous_columns(data: Data, rows: Ints, table_rows: int) -> list[Column]:
    """The features that hold amounts, going by these rows. The widest in spread is first."""
    numbers = [column for column in data.examples.features if typed(data, column).kind == "number"]
    spaced = np.linspace(0, len(numbers) - 1, min(len(numbers), _MOST_COLUMNS_READ)).astype(int)
    variables = load(data, [numbers[place] for place in spaced], rows)
    usable = [variable for variable in variables if _is_amount(variable, table_rows)]
    if len(usable) > _MOST_COLUMNS:
        usable.sort(key=lambda variable: -np.nanstd(variable.values) / _errors(variable).mean())
    finest = sorted(usable[:_MOST_COLUMNS], key=lambda variable: -np.nanstd(variable.values))
    return [variable.column for variable in finest]


def read(data: Data, columns: Sequence[Column], rows: Ints) -> tuple[Floats, Floats]:
    """The values at the ascending positions `rows`, and how far rounding can have moved each."""
    variables = load(data, columns, rows)
    values = np.column_stack([variable.values for variable in variables])
    return values, np.column_stack([_errors(variable) for variable in variables])


def _is_amount(variable: Variable, table_rows: int) -> bool:
    levels = variable.levels
    if len(levels) < _FEWEST_VALUES or variable.missing.mean() > _MOST_MISSING:
        return False
    is_distinct = variable.whole and len(levels) == len(variable.values)
    # Row numbers stay dense, even after half of the rows are dropped.
    return not (is_distinct and levels[-1] - levels[0] < 2 * table_rows)


def _errors(variable: Variable) -> Floats:
    values, levels = np.nan_to_num(variable.values), variable.levels
    if len(levels) < 2:
        return np.ones(len(values))
    errors = np.zeros(len(values))
    for rounding in variable.roundings:
        if rounding.direction == "nearest":
            low, high = rounding.interval(values, variable.error)
            errors = np.maximum(errors, (high - low) / 2)
    # Rounding down moves all values one way, which a line does not mind. Cutting off the decimals
    # moves those on the two sides of zero towards each other.
    if variable.whole and levels[0] < 0:
        errors = np.maximum(errors, 1.0)
    # Numbers that were rounded and then scaled show their step only in the gaps between them.
    step = np.diff(levels).min()
    errors = np.where(step > 3 * errors, errors + step / 2, errors)
    spread = np.nanstd(variable.values[~is_wild(variable.values)])
    return np.asarray(errors + _HIDDEN_ERROR * spread)

"""The rows that a finding on columns is about, and the three of them that it shows."""

from collections.abc import Sequence

import numpy as np

from knowable.engines import Column
from knowable.findings import Evidence, Private, Value
from knowable.stats.variables import Mask
from knowable.tables import Data
from knowable.tables.in_memory import load, typed

# Three rows are chosen from this many, evenly spaced. That spans the target and is quick to read.
_ROWS_READ = 200
# The rows shown are a low, a middle and a high one by the target. The very ends may be outliers.
_QUANTILES_SHOWN = np.array([0.02, 0.5, 0.98])
# Filled rows say more than empty ones. But where a column is empty on this share of the rows,
# its gaps may be the point, so they can be shown too.
_OFTEN_MISSING = 0.2


class FindingRows:
    """The rows `where`, or all rows. One query reads a few of them, for findings on any `columns`."""

    def __init__(self, data: Data, columns: Sequence[Column], where: Mask | None = None) -> None:
        examples = data.examples
        self.positions = np.arange(examples.count) if where is None else np.flatnonzero(where)
        dates = (column for column in examples.features if typed(data, column).kind == "time")
        self._date, self._target = examples.time_column or next(dates, None), examples.target
        self._read = self.positions[:: len(self.positions) // _ROWS_READ + 1]
        loaded = load(data, self._with_date_and_target(columns), self._read)
        self._variables = {variable.column: variable for variable in loaded}

    def side_by_side(self, columns: Sequence[Column]) -> Evidence:
        """Three rows that span the target, with their dates. The first of `columns` is at fault."""
        shown = [self._variables[column] for column in self._with_date_and_target(columns)]
        at_fault = self._variables[columns[0]]
        order = np.lexsort((at_fault.codes, shown[-1].codes))
        if at_fault.missing.mean() < _OFTEN_MISSING:
            order = order[~at_fault.missing[order]]
        table: list[list[Value]] = []
        for row in np.unique(order[(_QUANTILES_SHOWN * len(order)).astype(int)]):
            cells = [Private(variable.spell(float(variable.values[row]))) for variable in shown]
            table.append([int(self._read[row]) + 1, *cells])
        return Evidence("Side by side", ["row", *(variable.name for variable in shown)], table)

    def _with_date_and_target(self, columns: Sequence[Column]) -> list[Column]:
        return [column for column in dict.fromkeys([self._date, *columns, self._target]) if column]

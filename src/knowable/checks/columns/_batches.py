"""Reads many whole columns without holding them all in memory."""

from collections.abc import Iterator, Sequence

from knowable.engines import Column
from knowable.stats.variables import Ints, Variable
from knowable.tables import Data
from knowable.tables.in_memory import load

# Each batch is one query, and 25 columns of a million rows take 200 MB.
_COLUMNS_AT_ONCE = 25


def load_in_batches(
    data: Data, columns: Sequence[Column], rows: Ints | None = None
) -> Iterator[Variable]:
    for start in range(0, len(columns), _COLUMNS_AT_ONCE):
        yield from load(data, columns[start : start + _COLUMNS_AT_ONCE], rows)

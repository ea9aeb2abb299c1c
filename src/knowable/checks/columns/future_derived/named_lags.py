"""Windows that read ahead in a column that is named as a lag of a series that the table lacks.

The next row of `sales_lag1` holds this row's sales. So a trailing mean of the sales equals a mean of
`sales_lag1` that ends one row ahead, and only the name shows that it does not read the future.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from knowable.engines import Column
from knowable.tables import Data
from knowable.tables.words import tokens, word_set

from .formula import Formula, Reads, is_settled
from .matching import ends_where_rows_do
from .ordering import in_series, series_of
from .series import Window

_LAGGED = word_set("lag lagged prev previous yesterday")
# Only a bare number beside "lag" counts rows. `lag_24h` has a unit, and `prev_30` may be a total.
_UNIT = r"[ _.-]?([hdwmqy]|hr|hour|day|wk|week|mo|month|yr|year)s?(?![a-z])"
_ROWS_IN_NAME = re.compile(rf"lag(?:ged)?[ _.-]?(\d+)(?!\d|{_UNIT})")
_NEXT_ROW = Window("value", 1, 1)


def through_named_lags(
    data: Data, windows: Sequence[Formula], known: Mapping[Column, Formula]
) -> list[Formula]:
    """The `windows`, each with what it reads once its source's name is heeded."""
    return [replace(formula, reads=_reads(data, formula, known)) for formula in windows]


def _reads(data: Data, formula: Formula, known: Mapping[Column, Formula]) -> Reads:
    source = formula.source
    if formula.reads is not Reads.LATER_ROWS or formula.from_target or not source:
        return formula.reads
    # Where the table shows how the source was made, its name adds nothing.
    if is_settled(source, known) or not _LAGGED & set(tokens(source.name)):
        return formula.reads
    if ends_where_rows_do(series_of(data), in_series(data, formula.column), _NEXT_ROW):
        return Reads.LATER_ROWS
    lag = _ROWS_IN_NAME.search(source.name.casefold())
    if lag and formula.window:
        rows_ahead = formula.window.last - int(lag[1])
        if rows_ahead < 0:
            return Reads.PAST
        if rows_ahead > 0:
            return Reads.LATER_ROWS
    # The series' present value is no column, perhaps because it is not known at the moment.
    return Reads.LATER_ROWS_OF_A_LAG

"""Windows and filters that read ahead in a column that is named as a lag of a series that the table lacks.

The next row of `sales_lag1` holds this row's sales. So a trailing mean of the sales equals a mean of
`sales_lag1` that ends one row ahead, and only the name shows that it does not read the future.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from knowable.engines import Column
from knowable.study.durations import DAY, HOUR, MINUTE
from knowable.tables import Data
from knowable.tables.vocabulary import Words

from .formula import Formula, Reads, is_settled
from .matching import ends_where_rows_do
from .ordering import in_series, series_of
from .series import Series, Window

_LAGGED = Words(
    "lag, lagged, prev, previous, prior, yesterday, ago, shifted, last hour, last day, last week, "
    "last month, last quarter, last year, last period"
)
# A word starts after no letter, or at a capital. So `SalesLag7` has "lag", and `flag7` has not.
_WORD_START = r"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))"
# `shift` and `t` speak of a lag only beside a number, as in `sales_shift_7` and `sales_t-2`.
_MARK = rf"{_WORD_START}(?P<mark>lag(?:ged)?[ _.-]?|shift(?:ed)?[ _.]?|t(?:-|_?minus_?))"
# `lag_24h` has a unit, so its number counts no rows. Nor does that of `prev_30`, which may be a total.
_UNIT = r"[ _.-]?([hdwmqy]|hr|hour|day|wk|week|mo|month|yr|year)s?(?![a-z])"
_NUMBER_IN_NAME = re.compile(rf"{_MARK}(?P<number>\d+)(?!\d|{_UNIT})", re.IGNORECASE)
# A day has up to three shifts of work, so `output_shift_2` may be no lag at all.
_MOST_SHIFTS_OF_WORK = 3


def is_named_as_a_lag(column: Column) -> bool:
    return column.name in _LAGGED or bool(re.search(rf"{_MARK}\d", column.name, re.IGNORECASE))


def through_named_lags(
    data: Data, windows: Sequence[Formula], known: Mapping[Column, Formula]
) -> list[Formula]:
    """The `windows`, each with what it reads once its source's name is heeded."""
    return [replace(formula, reads=_reads(data, formula, known)) for formula in windows]


def reads_through_a_lag(data: Data, column: Column, lag: Column, last_row: int | None) -> Reads:
    """What `column` reads, if it is computed from the rows of `lag` up to `last_row` ahead."""
    series, feature = series_of(data), in_series(data, column)
    # In a single series, one empty last row could be chance, where all that the window lacks is not.
    for reach in {1, last_row or 1}:
        if ends_where_rows_do(series, feature, Window("value", reach, reach)):
            return Reads.LATER_ROWS
    if (lengths := _lengths_in_rows(series, lag)) and last_row is not None:
        if last_row < min(lengths):
            return Reads.PAST
        if last_row > max(lengths):
            return Reads.LATER_ROWS
    # The series' present value is no column, perhaps because it is not known at the moment.
    return Reads.LATER_ROWS_OF_A_LAG


def _reads(data: Data, formula: Formula, known: Mapping[Column, Formula]) -> Reads:
    source = formula.source
    if formula.reads is not Reads.LATER_ROWS or formula.from_target or not source:
        return formula.reads
    if not is_named_as_a_lag(source) or _has_its_series(source, known):
        return formula.reads
    last_row = formula.window.last if formula.window else None
    return reads_through_a_lag(data, formula.column, source, last_row)


def _has_its_series(lag: Column, known: Mapping[Column, Formula]) -> bool:
    """Whether the table shows what the lag was made from, so that its name adds nothing.

    That two lags are shifts of each other shows nothing of the series behind them.
    """
    column, seen = lag, set()
    while is_settled(column, known) and column not in seen:
        seen.add(column)
        origin = known[column].source
        if not origin or not is_named_as_a_lag(origin):
            return True
        column = origin
    return False


def _lengths_in_rows(series: Series, lag: Column) -> list[int]:
    """How many rows the lag may be. Among weekly rows, `lag7` is seven rows or else seven days."""
    named = _NUMBER_IN_NAME.search(lag.name)
    if not named:
        return []
    number, step = int(named["number"]), float(np.median(series.steps(series.moments)))
    if named["mark"].casefold().startswith("shift") and number <= _MOST_SHIFTS_OF_WORK:
        return []
    # Among monthly rows, a lag in days takes a month as 30.
    if 28 * DAY <= step <= 31 * DAY:
        step = 30 * DAY
    lengths = [number]
    for unit in (MINUTE, HOUR, DAY):
        if unit < step and number * unit % step == 0:
            lengths.append(int(number * unit // step))
    return lengths

"""Rows as a program wants them: with numbers and times as such, though the file held text."""

import pyarrow as pa

from knowable.engines import Column, Kind
from knowable.errors import InputError
from knowable.tables.date_formats import looks_like_a_date
from knowable.tables.numbers import settle_numbers
from knowable.tables.table import Table
from knowable.tables.times import WidthByRow, settle_time


def typed_rows(
    table: Table,
    zone: str | None,
    *,
    keep_text: bool = False,
    times: bool = True,
    frames_too: bool = False,
) -> pa.Table:
    """Columns that came with a type keep it.

    With `keep_text`, for rows that are written back, a column of words stays as it was written.
    Otherwise a word that stands for a missing value becomes one. Without `times`, dates stay text.
    """
    rows = table.fetch(f"FROM {table.sql if table.engine.keeps_order else table.in_order}")
    texts = [
        column
        for column in table.columns
        if column.kind is Kind.TEXT and (table.files or frames_too)
    ]
    numbers = settle_numbers(table, texts)
    for column in texts:
        place = table.columns.index(column)
        cells = _as_numbers(table, column, numbers.get(column))
        if cells is None and times and column not in numbers:
            cells = _as_times(table, column, zone, exact=keep_text)
        if cells is None and not keep_text:
            cells = _cells(table, table.text(column, category=True))
        if cells is not None:
            rows = rows.set_column(place, rows.column_names[place], cells)
    return rows


def _cells(table: Table, sql: str) -> pa.ChunkedArray:
    return table.engine.arrow(f"SELECT {sql} FROM {table.in_order}")[0]


def _as_numbers(table: Table, column: Column, number: str | None) -> pa.ChunkedArray | None:
    text = table.text(column)
    filled, padded, integers = table.engine.row(f"""
        SELECT COUNT({text}), bool_or(regexp_matches({text}, '^0[0-9]')),
            bool_and(CAST(TRY_CAST({text} AS BIGINT) AS VARCHAR) IS NOT DISTINCT FROM {text})
        FROM {table.sql}""")
    if filled and integers:
        return _cells(table, f"TRY_CAST({text} AS BIGINT)")
    # Leading zeros make it a code.
    return _cells(table, number) if number and not padded else None


def _as_times(
    table: Table, column: Column, zone: str | None, exact: bool
) -> pa.ChunkedArray | None:
    example = table.aggregate(f"MIN({table.text(column)})")
    if example is None or not looks_like_a_date(example):
        return None
    try:
        time = settle_time(table, column, zone)
    except InputError:
        return None
    # A timestamp cannot say that some rows are whole days, and would make them midnights.
    if exact and isinstance(time.width, WidthByRow):
        return None
    stored_zone = (time.zone or "UTC") if time.absolute else None
    return _cells(table, time.at).cast(pa.timestamp("us", stored_zone))

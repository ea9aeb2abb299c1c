"""Rows as a program wants them: with numbers and times as such, though the file held text."""

from contextlib import suppress

import pyarrow as pa

from knowable.engines import Column, Kind
from knowable.errors import InputError
from knowable.tables.numbers import settle_numbers
from knowable.tables.spellings import looks_like_a_date
from knowable.tables.table import Table
from knowable.tables.times import Time, settle_time


def plain_rows(table: Table, zone: str | None, *, keep_text: bool = False) -> pa.Table:
    """Columns that came with a type keep it.

    With `keep_text`, for rows that are written back, a column of words stays as it was written.
    Otherwise a word that stands for a missing value becomes one.
    """
    rows = table.fetch(f"FROM {table.sql if table.engine.keeps_order else table.in_order}")
    texts = [column for column in table.columns if column.kind is Kind.TEXT and table.files]
    numbers = settle_numbers(table, texts)
    for column in texts:
        place = table.columns.index(column)
        cells = _typed(table, column, numbers.get(column), zone)
        if cells is None and not keep_text:
            cells = _cells(table, table.text(column, category=True))
        if cells is not None:
            rows = rows.set_column(place, rows.column_names[place], cells)
    return rows


def _cells(table: Table, sql: str) -> pa.ChunkedArray:
    return table.engine.arrow(f"SELECT {sql} FROM {table.in_order}")[0]


def as_timestamps(micros: pa.ChunkedArray, time: Time) -> pa.ChunkedArray:
    return micros.cast(pa.timestamp("us", (time.zone or "UTC") if time.absolute else None))


def _typed(
    table: Table, column: Column, number: str | None, zone: str | None
) -> pa.ChunkedArray | None:
    """The cells as numbers or times. None if they are words."""
    text = table.text(column)
    example, padded, integers = table.engine.row(f"""
        SELECT MIN({text}), bool_or(regexp_matches({text}, '^0[0-9]')),
            bool_and(CAST(TRY_CAST({text} AS BIGINT) AS VARCHAR) IS NOT DISTINCT FROM {text})
        FROM {table.sql}""")
    if example is None:
        return None
    if integers:
        return _cells(table, f"TRY_CAST({text} AS BIGINT)")
    # Leading zeros make it a code.
    if number and not padded:
        return _cells(table, number)
    if not number and looks_like_a_date(example):
        with suppress(InputError):
            time = settle_time(table, column, zone)
            return as_timestamps(_cells(table, time.at), time)
    return None

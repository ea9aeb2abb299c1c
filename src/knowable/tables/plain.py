"""Rows as a program wants them: with numbers and times as such, though the file held text."""

from collections.abc import Collection
from contextlib import suppress

import pyarrow as pa

from knowable.engines import Column, Kind
from knowable.errors import InputError
from knowable.tables.numbers import settle_numbers
from knowable.tables.spellings import looks_like_a_date
from knowable.tables.table import Table
from knowable.tables.times import Time, settle_time


def plain_rows(table: Table, zone: str | None, as_text: Collection[Column] = ()) -> pa.Table:
    """Columns that came with a type keep it, and so do those `as_text`."""
    rows = table.fetch(f"FROM {table.sql if table.engine.keeps_order else table.in_order}")
    texts = [c for c in table.columns if c.kind is Kind.TEXT and c not in as_text and table.files]
    numbers = settle_numbers(table, texts)
    for column in texts:
        place = table.columns.index(column)
        cells = _typed(table, column, numbers.get(column), zone)
        rows = rows.set_column(place, rows.column_names[place], cells)
    return rows


def as_timestamps(micros: pa.ChunkedArray, time: Time) -> pa.ChunkedArray:
    return micros.cast(pa.timestamp("us", (time.zone or "UTC") if time.absolute else None))


def _typed(table: Table, column: Column, number: str | None, zone: str | None) -> pa.ChunkedArray:
    text = table.text(column)
    example, padded, integers = table.engine.row(f"""
        SELECT MIN({text}), bool_or(regexp_matches({text}, '^0[0-9]')),
            bool_and(CAST(TRY_CAST({text} AS BIGINT) AS VARCHAR) IS NOT DISTINCT FROM {text})
        FROM {table.sql}""")

    def cells(sql: str) -> pa.ChunkedArray:
        return table.engine.arrow(f"SELECT {sql} FROM {table.in_order}")[0]

    if example is not None and integers:
        return cells(f"TRY_CAST({text} AS BIGINT)")
    # Leading zeros make it a code.
    if number and not padded:
        return cells(number)
    if example is not None and not number and looks_like_a_date(example):
        with suppress(InputError):
            time = settle_time(table, column, zone)
            return as_timestamps(cells(time.at), time)
    return cells(table.text(column, category=True))

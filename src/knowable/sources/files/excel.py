"""Spreadsheets. Cells are read as text, since a typed reader drops those that break the pattern."""

from collections.abc import Collection
from decimal import Decimal
from functools import partial
from pathlib import Path

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import DuckDB
from knowable.errors import InputError, suggest
from knowable.findings import Name, Text
from knowable.sources.files import header
from knowable.sources.files.unpacking import unpacked
from knowable.study import Reading
from knowable.tables.table import Table


def read_excel(engine: DuckDB, file: Path, reading: Reading, wanted: Collection[str]) -> Table:
    plain = unpacked(file, engine.scratch)
    sheets = _sheets(file, plain, reading.sheet)
    chosen = _choose_sheet(file, sheets, wanted)
    cells = _with_all_digits(plain, chosen, sheets[chosen])
    rows = _first_rows(cells, reading.skip or 0)
    start = header.find_start(rows, wanted, reading)
    if start is None:
        raise InputError(f"{file} is empty.")
    if header.is_header(file, rows[start:], reading, wanted):
        body, names = cells.slice(start + 1), header.column_names(rows[start])
    else:
        body, names = cells.slice(start), header.plain_names(cells.num_columns)
    relation = engine.attach_arrow(pa.table(list(map(_mark_rounded, body.columns)), names))
    filled = " OR ".join(f"tidy({column.sql}) <> ''" for column in relation.columns)
    kept = engine.keep(f"SELECT * FROM {relation.sql} WHERE {filled}")
    notes = header.skipped_note(file.name, rows[:start])
    notes += header.units_note(file.name, rows[start + 1 :])
    if others := tuple(Name(name) for name in sheets if name != chosen and sheets[name].num_rows):
        says = "Of {file}, the sheet {chosen} was read, and not {others}."
        notes += (Text(says, file=Name(file.name), chosen=Name(chosen), others=others),)
    return Table(engine, str(file), kept, relation.columns, reading, notes=notes)


def _sheets(file: Path, plain: Path, chosen: int | str | None) -> dict[str, pa.Table]:
    try:
        book = fastexcel.read_excel(plain)
        names = book.sheet_names
        if chosen is not None:
            by_number = {str(number): name for number, name in enumerate(names, 1)}
            name = str(chosen) if str(chosen) in names else by_number.get(str(chosen))
            if name is None:
                raise InputError(f"{file} has no sheet {chosen!r}. {suggest(str(chosen), names)}")
            names = [name]
        load = partial(book.load_sheet, header_row=None, skip_rows=0, dtypes="string")
        return {name: pa.table(load(name).to_arrow()) for name in names}
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"Cannot read {file} as a spreadsheet: {reason}") from None


def _with_all_digits(file: Path, sheet: str, cells: pa.Table) -> pa.Table:
    """As text, the reader rounds a number to nine decimals, which makes 4.8e-11 a zero."""
    load = fastexcel.read_excel(file).load_sheet
    numbers = pa.table(load(sheet, header_row=None, skip_rows=0, dtypes="float").to_arrow())
    columns = []
    for texts, exact in zip(cells.columns, numbers.columns, strict=True):
        is_decimal = pc.match_substring_regex(texts, r"^-?[0-9]{1,15}(\.[0-9]{1,9})?$")
        rounded = pc.if_else(is_decimal, texts, None).cast(pa.float64())
        # A sheet shows fifteen digits, and what differs beyond those is the error of its arithmetic.
        lost = pc.greater(pc.abs(pc.subtract(exact, rounded)), pc.multiply(pc.abs(exact), 1e-14))
        columns.append(pc.if_else(lost.fill_null(False), exact.cast(texts.type), texts))
    return pa.table(columns, cells.column_names)


def _choose_sheet(file: Path, sheets: dict[str, pa.Table], wanted: Collection[str]) -> str:
    matches = {
        name: max(header.names_found(row, wanted) for row in _first_rows(cells))
        for name, cells in sheets.items()
        if cells.num_rows
    }
    best = [name for name in matches if matches[name] == max(matches.values())]
    if not best:
        raise InputError(f"{file} is empty.")
    if len(best) > 1:
        raise InputError(
            f"{file} has several sheets that could be meant: {', '.join(map(repr, best))}. "
            f'Choose one, such as sheet = "{best[0]}" (--sheet).'
        )
    return best[0]


def _mark_rounded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Long numbers with an exponent, if the sheet held them as floats and so lost their digits."""
    long = cells.filter(pc.match_substring_regex(cells, r"^-?[1-9][0-9]{15,}$")).to_pylist()
    lossy = {cell for cell in long if abs(int(cell)) >= 2**53}
    # A float holds every integer below 2**53. Past that, a cell that no float gives was text.
    from_floats = all(Decimal(cell) in (Decimal(repr(float(cell))), float(cell)) for cell in lossy)
    if not (lossy and from_floats):
        return cells
    written = {cell: f"{float(cell):.16e}" for cell in lossy}
    return pa.array([written.get(cell, cell) for cell in cells.to_pylist()])


def _first_rows(cells: pa.Table, skip: int = 0) -> list[list[str]]:
    head = cells.slice(0, skip + header.ROWS_SEARCHED).to_pylist()
    return [[cell or "" for cell in row.values()] for row in head]

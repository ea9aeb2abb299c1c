"""Spreadsheets. Cells are read as text, since a typed reader drops those that break the pattern."""

from collections.abc import Collection
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

from knowable.engines import DuckDB
from knowable.errors import InputError, suggest
from knowable.findings import Name, Text
from knowable.sources.files.header import (
    ROWS_SEARCHED,
    column_names,
    find_header,
    names_found,
    skipped_note,
)
from knowable.study import Reading
from knowable.tables.table import Table

if TYPE_CHECKING:
    import pyarrow as pa


def read_excel(engine: DuckDB, file: Path, reading: Reading, wanted: Collection[str]) -> Table:
    sheets = _sheets(file, reading.sheet)
    chosen = _choose_sheet(file, sheets, wanted)
    cells = sheets[chosen]
    rows = _first_rows(cells, reading.skip or 0)
    start = find_header(rows, wanted, reading.skip)
    if start is None:
        raise InputError(f"{file} is empty.")
    body = cells.slice(start + 1)
    marked = body.from_arrays(list(map(_mark_rounded, body.columns)), column_names(rows[start]))
    relation = engine.attach_arrow(marked)
    filled = " OR ".join(f"tidy({column.sql}) <> ''" for column in relation.columns)
    kept = engine.keep(f"SELECT * FROM {relation.sql} WHERE {filled}")
    notes = skipped_note(file.name, rows[:start])
    if others := tuple(Name(name) for name in sheets if name != chosen and sheets[name].num_rows):
        says = "Of {file}, the sheet {chosen} was read, and not {others}."
        notes += (Text(says, file=Name(file.name), chosen=Name(chosen), others=others),)
    return Table(engine, str(file), kept, relation.columns, reading, notes=notes)


def _sheets(file: Path, chosen: int | str | None) -> dict[str, "pa.Table"]:
    import fastexcel
    import pyarrow as pa

    try:
        book = fastexcel.read_excel(file)
        names = book.sheet_names
        if chosen is not None:
            by_number = {str(number): name for number, name in enumerate(names, 1)}
            name = str(chosen) if str(chosen) in names else by_number.get(str(chosen))
            if name is None:
                raise InputError(f"{file} has no sheet {chosen!r}. {suggest(str(chosen), names)}")
            names = [name]
        return {
            name: pa.table(
                book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_arrow()
            )
            for name in names
        }
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"Cannot read {file} as a spreadsheet: {reason}") from None


def _choose_sheet(file: Path, sheets: dict[str, "pa.Table"], wanted: Collection[str]) -> str:
    found = {
        name: max(names_found(row, wanted) for row in _first_rows(cells))
        for name, cells in sheets.items()
        if cells.num_rows
    }
    best = [name for name in found if found[name] == max(found.values())]
    if not best:
        raise InputError(f"{file} is empty.")
    if len(best) > 1:
        raise InputError(
            f"{file} has several sheets that could be meant: {', '.join(map(repr, best))}. "
            f'Choose one, such as sheet = "{best[0]}" (--sheet).'
        )
    return best[0]


def _mark_rounded(cells: "pa.ChunkedArray") -> "pa.ChunkedArray":
    """Long numbers with an exponent, if the sheet held them as floats and so lost their digits."""
    import pyarrow as pa
    import pyarrow.compute as pc

    long = cells.filter(pc.match_substring_regex(cells, r"^-?[1-9][0-9]{15,}$")).to_pylist()
    lossy = {cell for cell in long if abs(int(cell)) >= 2**53}
    if not lossy or any(
        Decimal(cell) not in (Decimal(repr(float(cell))), float(cell)) for cell in lossy
    ):
        return cells
    return pa.array(
        [f"{float(cell):.16e}" if cell in lossy else cell for cell in cells.to_pylist()]
    )


def _first_rows(cells: "pa.Table", skip: int = 0) -> list[list[str]]:
    head = cells.slice(0, skip + ROWS_SEARCHED).to_pylist()
    return [[cell or "" for cell in row.values()] for row in head]

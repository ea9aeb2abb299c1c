"""Writes a table in the format that its name asks for."""

from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, feather, parquet

from knowable.errors import InputError
from knowable.output import IsInput, replacing

_FORMATS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".arrow", ".feather")
# How a sheet's own TRUE and FALSE are read.
_TRUTHS = {"true", "false", None}


def check_writable(path: Path) -> None:
    if not path.name.lower().endswith(_FORMATS):
        raise InputError(f"Cannot write {path}: its name must end in {', '.join(_FORMATS)}.")


def is_text(path: Path) -> bool:
    return not path.name.lower().endswith((".parquet", ".arrow", ".feather"))


def delimiter_for(path: Path, input_delimiter: str | None) -> str:
    if path.name.lower().endswith((".tsv", ".tsv.gz")):
        return "\t"
    return ";" if input_delimiter == ";" else ","


def with_decimal_commas(table: pa.Table) -> pa.Table:
    for position, cells in enumerate(table.columns):
        if pa.types.is_floating(cells.type):
            written = pc.replace_substring(cells.cast(pa.string()), ".", ",")
            table = table.set_column(position, table.field(position).name, written)
    return table


def write_table(
    table: pa.Table, path: Path, is_input: IsInput, delimiter: str | None = None
) -> None:
    """`delimiter` is the input's own. A CSV keeps it, since it says what a comma in a number means."""
    check_writable(path)
    name = path.name.lower()
    with replacing(path, is_input) as draft:
        if name.endswith(".parquet"):
            parquet.write_table(table, draft)
        elif name.endswith((".arrow", ".feather")):
            feather.write_feather(table, draft)
        elif nested := [field.name for field in table.schema if pa.types.is_nested(field.type)]:
            raise InputError(
                f"The column {nested[0]!r} holds lists, which text cannot. Write Parquet."
            )
        elif lengths := [field.name for field in table.schema if pa.types.is_duration(field.type)]:
            raise InputError(
                f"The column {lengths[0]!r} holds durations, whose unit text would lose. Write Parquet."
            )
        else:
            mark = delimiter_for(path, delimiter)
            with pa.output_stream(draft, "gzip" if name.endswith(".gz") else None) as stream:
                csv.write_csv(table, stream, csv.WriteOptions(delimiter=mark))


def write_sheet(table: pa.Table, path: Path, is_input: IsInput) -> None:
    """As an Excel workbook. Text stays text, even where it looks like a formula or a link."""
    from xlsxwriter import Workbook

    options = {
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "nan_inf_to_errors": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
    }
    with replacing(path, is_input) as draft, Workbook(draft, options) as book:
        sheet = book.add_worksheet()
        for place, (name, cells) in enumerate(zip(table.column_names, table.columns, strict=True)):
            if pa.types.is_string(cells.type) and {*pc.unique(cells).to_pylist()} <= _TRUTHS:
                cells = cells.cast(pa.bool_())
            values = (
                cells.to_pylist() if _suits_a_sheet(cells) else cells.cast(pa.string()).to_pylist()
            )
            for row, value in enumerate([name, *values]):
                # The general method would still take {=...} for a formula.
                write = sheet.write_string if isinstance(value, str) else sheet.write
                if write(row, place, value) < 0:
                    raise InputError(f"{path} cannot hold so many rows, or so long a cell.")


def _suits_a_sheet(cells: pa.ChunkedArray) -> bool:
    """A sheet has no time zones, no dates before March 1900, and only fifteen digits."""
    if pa.types.is_integer(cells.type):
        return (pc.max(pc.abs(cells)).as_py() or 0) < 10**15
    if pa.types.is_timestamp(cells.type):
        earliest = pc.min(cells).as_py()
        return not cells.type.tz and (earliest is None or earliest >= datetime(1900, 3, 1))
    return True

"""A changed copy of a source, in the format that the source came in."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from knowable.engines import Kind
from knowable.errors import InputError
from knowable.output import IsInput
from knowable.sources.files import ARROW, EXCEL, PARQUET
from knowable.sources.files.edits import Edit
from knowable.sources.files.frames import arrow_rows, to_arrow
from knowable.sources.files.rewriting import is_rewritten, own_ending, rewrite
from knowable.sources.writing import with_decimal_commas, write_sheet, write_table
from knowable.stats.variables import Mask
from knowable.study.warehouses import Warehouse
from knowable.tables.date_formats import looks_like_a_date, parse_written
from knowable.tables.numbers import decimal_mark
from knowable.tables.table import Table
from knowable.tables.typed_export import typed_rows

# A copy is in UTF-8, with its header on the first line of its only sheet or table.
OF_THE_OLD_FILE = dict.fromkeys(
    ("encoding", "delimiter", "quote", "skip", "header", "sheet", "table", "query")
)


@dataclass(frozen=True, eq=False)
class Copy:
    table: Table
    zone: str | None
    kept: Mask | None = None
    without: Collection[str] = ()
    """Columns to leave out."""
    added: Mapping[str, pa.Array | pa.ChunkedArray] = field(default_factory=dict)
    """Columns to add or to replace, each with a cell for every row of `table`."""

    def in_memory(self, frame: Any = None) -> dict[str, Any]:
        """The keys of a study that read it, or `frame` in its place. None stands for a key to remove."""
        if frame is None:
            frame = self._finished(typed_rows(self.table, self.zone))
        return {**OF_THE_OLD_FILE, "source": frame}

    def rows(self) -> pa.Table:
        """With each cell as the source holds it."""
        return self._finished(self._as_stored())

    def write(self, stem: Path, is_input: IsInput) -> dict[str, Any]:
        """Write it, with the right ending on `stem`, and give the keys that read it."""
        table, path = self.table, stem.with_name(stem.name + self._ending)
        keys = {**OF_THE_OLD_FILE, "source": path}
        if date_format := self._date_format_to_declare():
            keys["date_format"] = date_format
        if table.reading.header:
            keys["header"] = True
        if is_rewritten(path):
            rewrite(table, Edit(self.kept, self.without, self.added), path, is_input)
            return keys
        if path.suffix == ".xlsx":
            # A date that the sheet held as text, in the study's own format, stays so.
            times = not table.reading.date_format
            rows = typed_rows(table, self.zone, keep_text=True, times=times)
            write_sheet(self._finished(rows, retyped=True), path, is_input)
            return keys
        rows = self.rows()
        if path.suffix in (*PARQUET, *ARROW):
            write_table(rows, path, is_input)
            return keys
        mark = decimal_mark(table)
        rows = with_decimal_commas(rows) if mark == "," else rows
        write_table(rows, path, is_input, table.delimiter)
        # The column that showed what 1,250 means may be the one that is left out.
        return keys | {"decimal": mark}

    @property
    def _ending(self) -> str:
        if ending := own_ending(self.table):
            return ending
        endings = {file.suffix.lower() for file in self.table.files}
        if endings and endings <= {*EXCEL}:
            return ".xlsx"
        if len(endings) == 1 and endings <= {".arrow", ".feather"}:
            return endings.pop()
        if not self.table.delimiter or endings & {*PARQUET, *ARROW}:
            return ".parquet"
        text = ".tsv" if self.table.delimiter == "\t" else ".csv"
        return f"{text}.gz" if endings == {".gz"} else text

    def _as_stored(self) -> pa.Table:
        """The engine has fewer types than Arrow, so a single file or frame is taken from its source."""
        table, source = self.table, self.table.reading.source
        if isinstance(source, Path) and table.files == (source,):
            if source.suffix.lower() in PARQUET:
                return parquet.ParquetFile(source).read()
            if source.suffix.lower() in ARROW:
                return arrow_rows(source)
        if source is not None and not isinstance(source, Path | Mapping | Warehouse):
            return to_arrow(source, table.label)
        return table.fetch(f"FROM {table.in_order}")

    def _date_format_to_declare(self) -> str | None:
        """The rows that go may be the only ones that showed whether the day or the month comes first."""
        table = self.table
        if self.kept is None or self.kept.all() or table.reading.date_format or not table.files:
            return None
        numbers = table.engine.attach_named(pa.table({"row_no": np.flatnonzero(self.kept) + 1}))
        rest = replace(table, sql=f"(SELECT * FROM {table.numbered} JOIN {numbers} USING (row_no))")
        for column in (column for column in table.columns if column.kind is Kind.TEXT):
            text, date_format = table.text(column), None
            if not looks_like_a_date(table.aggregate(f"MIN({text})") or ""):
                continue
            try:
                date_format = parse_written(table, text, "").date_format
                parse_written(rest, text, "")
            except InputError:
                if date_format:
                    return date_format
        return None

    def _finished(self, rows: pa.Table, *, retyped: bool = False) -> pa.Table:
        """`retyped` rows were read as text, and new cells that are text may take their column's type."""
        for place, column in enumerate(self.table.columns):
            # The engine hands times over in UTC, and their own zone decides where a day begins.
            if column.kind is Kind.ZONED and column.zone:
                zoned = rows[place].cast(pa.timestamp(rows[place].type.unit, column.zone))
                rows = rows.set_column(place, rows.column_names[place], zoned)
        for name, cells in self.added.items():
            if name not in rows.column_names:
                rows = rows.append_column(name, cells)
                continue
            if retyped and pa.types.is_string(cells.type):
                with suppress(pa.ArrowInvalid):
                    cells = cells.cast(rows[name].type)
            rows = rows.set_column(rows.column_names.index(name), name, cells)
        rows = _without_pandas_notes(rows.drop_columns(list(self.without)), self.added)
        return rows if self.kept is None else rows.filter(self.kept)


def _without_pandas_notes(rows: pa.Table, changed: Collection[str]) -> pa.Table:
    """pandas notes each column's type in a file, and would force new values back into the old one."""
    if not (notes := rows.schema.pandas_metadata):
        return rows
    for column in notes["columns"]:
        if column["field_name"] in changed:
            column |= {"pandas_type": "object", "numpy_type": "object", "metadata": None}
    return rows.replace_schema_metadata({**rows.schema.metadata, b"pandas": json.dumps(notes)})

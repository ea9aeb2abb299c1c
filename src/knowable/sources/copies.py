"""A changed copy of a source, in the format that the source came in."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Kind
from knowable.output import IsInput
from knowable.sources.files import ARROW, EXCEL, PARQUET
from knowable.sources.writing import with_decimal_commas, write_sheet, write_table
from knowable.stats.variables import Mask
from knowable.tables.missing_values import NaQuoting
from knowable.tables.numbers import decimal_mark
from knowable.tables.table import Table
from knowable.tables.typed_export import typed_rows

# A copy is in UTF-8, with its header on the first line of its only sheet.
_OF_THE_OLD_FILE = dict.fromkeys(("encoding", "delimiter", "quote", "skip", "sheet"))


@dataclass(frozen=True, eq=False)
class Copy:
    table: Table
    zone: str | None
    kept: Mask | None = None
    without: Collection[str] = ()
    """Columns to leave out."""
    added: Mapping[str, pa.Array | pa.ChunkedArray] = field(default_factory=dict)
    """Columns to add or to replace, each with a cell for every row of `table`."""

    def typed(self) -> pa.Table:
        return self._finished(typed_rows(self.table, self.zone))

    def in_memory(self, frame: Any = None) -> dict[str, Any]:
        """The keys of a study that read it, or `frame` in its place. None stands for a key to remove."""
        return {**_OF_THE_OLD_FILE, "source": self.typed() if frame is None else frame}

    def write(self, stem: Path, is_input: IsInput) -> dict[str, Any]:
        """Write it, with the right ending on `stem`, and give the keys that read it."""
        table, path = self.table, stem.with_name(stem.name + self._ending)
        keys = {**_OF_THE_OLD_FILE, "source": path}
        if path.suffix == ".xlsx":
            # A date that the sheet held as text, in the study's own format, stays so.
            times = not table.reading.date_format
            rows = typed_rows(table, self.zone, keep_text=True, times=times)
            write_sheet(self._finished(rows), path, is_input)
            return keys
        rows = table.fetch(f"FROM {table.in_order}")
        if path.suffix in (*PARQUET, *ARROW):
            write_table(self._finished(rows), path, is_input)
            return keys
        rows, mark = self._finished(self._with_na_blank(rows)), decimal_mark(table)
        write_table(
            with_decimal_commas(rows) if mark == "," else rows, path, is_input, table.delimiter
        )
        # The column that showed what 1,250 means may be the one that is left out.
        return keys | {"decimal": mark}

    @property
    def _ending(self) -> str:
        endings = {file.suffix.lower() for file in self.table.files}
        if endings and endings <= {*EXCEL}:
            return ".xlsx"
        if len(endings) == 1 and endings <= {".arrow", ".feather"}:
            return endings.pop()
        if not self.table.delimiter or endings & {*PARQUET, *ARROW}:
            return ".parquet"
        text = ".tsv" if self.table.delimiter == "\t" else ".csv"
        return f"{text}.gz" if endings == {".gz"} else text

    def _with_na_blank(self, rows: pa.Table) -> pa.Table:
        """All text is written in quotes, where R's bare NA for a missing value could pass for Namibia."""
        table = self.table
        if NaQuoting.BARE not in table.na_quoting:
            return rows
        for place, column in enumerate(table.columns):
            is_na = f"{column.sql} = 'NA' AND {table.text(column, category=True)} IS NULL"
            if column.kind is Kind.TEXT and table.any_row(is_na):
                blanked = pc.if_else(pc.equal(rows[place], "NA"), None, rows[place])
                rows = rows.set_column(place, rows.column_names[place], blanked)
        return rows

    def _finished(self, rows: pa.Table) -> pa.Table:
        for place, column in enumerate(self.table.columns):
            # The engine hands times over in UTC, and their own zone decides where a day begins.
            if column.kind is Kind.ZONED and column.zone:
                zoned = rows[place].cast(pa.timestamp("us", column.zone))
                rows = rows.set_column(place, rows.column_names[place], zoned)
        for name, cells in self.added.items():
            if name in rows.column_names:
                rows = rows.set_column(rows.column_names.index(name), name, cells)
            else:
                rows = rows.append_column(name, cells)
        rows = rows.drop_columns(list(self.without))
        return rows if self.kept is None else rows.filter(self.kept)

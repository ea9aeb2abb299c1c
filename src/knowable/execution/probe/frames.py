"""The tables that feature code is given, and the changes that a run makes to them."""

from dataclasses import dataclass, field
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from knowable.engines import Column
from knowable.stats.variables import Ints, Mask
from knowable.study.values import Library
from knowable.tables.table import Table
from knowable.tables.typed_export import typed_rows


@dataclass
class Edit:
    """How one table differs from the original in one run."""

    removed: Mask | None = None
    """The rows to leave out."""
    cells: dict[Column, pa.ChunkedArray] = field(default_factory=dict)
    """Whole columns, to take the place of the originals."""
    added: str | None = None
    """The name of a column of numbers to add, which the code has never seen."""
    order: Ints | None = None
    """The positions of all rows, in another order."""


class Frame:
    """One input table in memory, from which each run gets an edited copy."""

    def __init__(self, table: Table, zone: str | None, library: Library) -> None:
        self.columns, self._library = table.columns, library
        self._rows = typed_rows(table, zone)
        source = table.reading.source
        is_frame = type(source).__module__.partition(".")[0] == library and hasattr(source, "shape")
        self._original = source if is_frame and library != "pyarrow" else None
        """The user's own frame, if the code takes that kind. It keeps its categories and its index."""

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, column: Column) -> pa.ChunkedArray:
        return self._rows[self.columns.index(column)]

    def blanked(self, column: Column, rows: Mask) -> pa.ChunkedArray:
        """The column, with no value on `rows`."""
        return self[column].take(pa.array(np.arange(len(self)), mask=rows))

    def replaced(self, column: Column, rows: Mask, other: pa.ChunkedArray) -> pa.ChunkedArray:
        """The column, with the cells of `other` on `rows`."""
        both = pa.chunked_array([*self[column].chunks, *other.chunks], self[column].type)
        return both.take(np.arange(len(self)) + np.where(rows, len(self), 0))

    def arrow(self, edit: Edit) -> pa.Table:
        rows = self._rows
        for column, cells in edit.cells.items():
            position = self.columns.index(column)
            rows = rows.set_column(position, rows.column_names[position], cells)
        return rows if edit.removed is None else rows.filter(~edit.removed)

    def native(self, edit: Edit) -> Any:
        """A fresh frame, so that code which changes its input harms no later run."""
        rows = self._edited(edit)
        if edit.order is not None:
            rows = nw.from_native(rows, eager_only=True)[edit.order].to_native()
        if edit.added is None:
            return rows
        numbers = np.random.default_rng(0).random(len(rows))
        if self._library == "pandas":
            return rows.assign(**{edit.added: numbers})
        series = nw.new_series(edit.added, numbers, backend=self._library)
        return nw.from_native(rows, eager_only=True).with_columns(series).to_native()

    def _edited(self, edit: Edit) -> Any:
        if self._library == "pandas":
            return self._pandas(edit)
        if self._original is None:
            return nw.from_arrow(self.arrow(edit), backend=self._library).to_native()
        import polars as pl

        schema = self._original.schema
        rows = self._original.with_columns(
            pl.Series(column.name, cells).cast(schema[column.name], strict=False)
            for column, cells in edit.cells.items()
        )
        return rows if edit.removed is None else rows.filter(pl.Series(~edit.removed))

    def _pandas(self, edit: Edit) -> Any:
        if self._original is None:
            return self.arrow(edit).to_pandas(date_as_object=False).copy()
        # Named levels of the index were read as columns, so they are edited as columns.
        levels = self._original.index.names
        index = [name for name in levels if name is not None and name not in self._original]
        rows = (self._original.reset_index(index) if index else self._original).copy()
        names = {str(name): name for name in rows.columns}
        for column, cells in edit.cells.items():
            rows[names[column.name]] = _typed_like(rows[names[column.name]], self[column], cells)
        rows = rows if edit.removed is None else rows[~edit.removed].copy()
        if index:
            return rows.set_index(index)
        return rows.reset_index(drop=True) if levels == [None] else rows


def _typed_like(original: Any, before: pa.ChunkedArray, after: pa.ChunkedArray) -> Any:
    """The cells `after` an edit, with the objects, categories or zone of the `original` pandas column."""
    series = after.to_pandas().set_axis(original.index)
    if pa.types.is_string(before.type) and original.dtype in (object, "category"):
        # Objects, such as dates, were read as text.
        objects = dict(zip(before.to_pylist(), original, strict=True))
        cells = (objects.get(text, text) for text in after.to_pylist())
        series = type(original)(list(cells), original.index, dtype=object)
    if original.dtype == "category":
        if series.dropna().isin(original.cat.categories).all():
            return series.astype(original.dtype)
        return series.astype("category")
    if getattr(original.dtype, "tz", None) and getattr(series.dtype, "tz", None):
        return series.dt.tz_convert(original.dtype.tz)
    return series

"""The tables that feature code is given, and the changes that a run makes to them."""

from dataclasses import dataclass, field
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Column
from knowable.stats.variables import Ints, Mask
from knowable.study.values import Library
from knowable.tables.table import Table
from knowable.tables.typed_export import plain_rows


@dataclass
class Edit:
    removed: Mask | None = None
    cells: dict[Column, pa.ChunkedArray] = field(default_factory=dict)
    added: str | None = None
    """The name of a column of numbers to add, which the code has never seen."""
    order: Ints | None = None
    """The positions of all rows, in another order."""


class Frame:
    def __init__(self, table: Table, zone: str | None, library: Library) -> None:
        self.table, self._library = table, library
        self._rows = plain_rows(table, zone)
        own = table.reading.source
        kind = type(own).__module__.partition(".")[0]
        # The user's own frame keeps its categories and its index.
        self._own = own if kind == library != "pyarrow" and hasattr(own, "shape") else None

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, column: Column) -> pa.ChunkedArray:
        return self._rows[self.table.columns.index(column)]

    def blanked(self, column: Column, rows: Mask) -> pa.ChunkedArray:
        return self[column].take(pa.array(np.arange(len(self)), mask=rows))

    def replaced(self, column: Column, rows: Mask, other: pa.ChunkedArray) -> pa.ChunkedArray:
        """The column, with the cells of `other` on `rows`."""
        both = pa.chunked_array([*self[column].chunks, *other.chunks], self[column].type)
        return both.take(np.arange(len(self)) + len(self) * rows)

    def arrow(self, edit: Edit) -> pa.Table:
        rows = self._rows
        for column, cells in edit.cells.items():
            place = self.table.columns.index(column)
            rows = rows.set_column(place, rows.column_names[place], cells)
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
        if self._own is None:
            return nw.from_arrow(self.arrow(edit), backend=self._library).to_native()
        import polars as pl

        schema = self._own.schema
        changed = (
            pl.Series(c.name, cells).cast(schema[c.name], strict=False)
            for c, cells in edit.cells.items()
        )
        rows = self._own.with_columns(*changed)
        return rows if edit.removed is None else rows.filter(pl.Series(~edit.removed))

    def _pandas(self, edit: Edit) -> Any:
        if self._own is None:
            return self.arrow(edit).to_pandas(date_as_object=False).copy()
        index = [
            name for name in self._own.index.names if name is not None and name not in self._own
        ]
        rows = (self._own.reset_index(index) if index else self._own).copy()
        names = {str(name): name for name in rows.columns}
        for column, cells in edit.cells.items():
            rows[names[column.name]] = _typed_like(rows[names[column.name]], self[column], cells)
        rows = rows if edit.removed is None else rows[~edit.removed].copy()
        if index:
            return rows.set_index(index)
        return rows.reset_index(drop=True) if self._own.index.names == [None] else rows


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


def altered(cells: pa.ChunkedArray, seed: int) -> pa.ChunkedArray:
    """Other values of the same kind on nearly every row."""
    shuffled = cells.take(np.random.default_rng(seed).permutation(len(cells)))
    return (
        pc.add(shuffled, pa.scalar(1, cells.type)) if pa.types.is_floating(cells.type) else shuffled
    )

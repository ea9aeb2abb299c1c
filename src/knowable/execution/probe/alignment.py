"""Lines the code's output up with the examples, since it may return any rows in any order."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Column, DuckDB
from knowable.errors import InputError
from knowable.sources.files.frames import read_frame
from knowable.tables import Data
from knowable.tables.identifiers import settle_id
from knowable.tables.table import Table
from knowable.tables.times import settle_time

from .comparing import Output, Values, as_values
from .frames import Edit, Frame


class Aligner:
    def __init__(self, data: Data, examples: Frame, key: tuple[Column, ...]) -> None:
        self._data, self._examples, self._key = data, examples, key
        self._reading = data.examples.table.reading.model_copy(update={"precision": "instant"})
        self._first_spellings: dict[str, str] = {}

    def align(self, result: Any, edit: Edit) -> Output:
        """Orders the `result` by the keys of the examples, as they were after their `edit`."""
        table = read_frame(DuckDB(), result, self._reading, "output")
        wanted = self._keys_given(edit) if edit.cells.keys() & self._key else self._original_keys
        # The columns of an empty output may have any type.
        returned = self._keys(table) if table.engine.has_rows(table.sql) else wanted[:0]
        for label, keys in (("examples", wanted), ("feature code's output", returned)):
            if pc.count_distinct(keys).as_py() < len(keys) - keys.null_count:
                names = ", ".join(column.name for column in self._key)
                says = f"The key ({names}) repeats in the {label}. Each example must be one row."
                raise InputError(says)
        positions = pc.index_in(wanted, returned, skip_nulls=True)
        if len(returned) > returned.null_count and positions.null_count == len(positions):
            raise InputError("No row of the feature code's output has the key of an example.")
        rows = table.fetch(f"FROM {table.in_order}").take(positions)
        key_columns = {table.column(column.name, "the key") for column in self._key}
        features: dict[str, Values] = {}
        for column, name, cells in zip(table.columns, rows.column_names, rows.columns, strict=True):
            if column not in key_columns:
                # pandas calls the dummy `code_7` by the name `code_7.0` once a code is missing.
                spelling = self._first_spellings.setdefault(name.removesuffix(".0"), name)
                features[name if spelling in rows.column_names else spelling] = as_values(cells)
        given = np.asarray(wanted.is_valid())
        if edit.removed is not None:
            given = given & ~edit.removed
        return Output(features, given, given & np.asarray(positions.is_valid()))

    @cached_property
    def _original_keys(self) -> pa.ChunkedArray:
        return self._keys_given(Edit())

    def _keys_given(self, edit: Edit) -> pa.ChunkedArray:
        rows = self._examples.arrow(Edit(cells=edit.cells))
        return self._keys(read_frame(DuckDB(), rows, self._reading, "examples"))

    def _keys(self, table: Table) -> pa.ChunkedArray:
        """Each row's key as one text, which is the same whatever types the code gave its columns."""
        parts = []
        for part in self._key:
            column = table.column(part.name, "the key, which the code must return")
            if column.kind.temporal or part == self._data.examples.time_column:
                parts.append(settle_time(table, column, self._data.study.moment.zone).at)
            else:
                parts.append(settle_id(table, column).sql)
        joined = " || chr(31) || ".join(f"CAST({sql} AS VARCHAR)" for sql in parts)
        return table.engine.arrow(f"SELECT {joined} FROM {table.in_order}")[0]

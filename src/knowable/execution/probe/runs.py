"""Runs the code within a budget, and lines its output up with the examples."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Column, DuckDB
from knowable.errors import InputError
from knowable.progress import announce
from knowable.sources.files.frames import read_frame
from knowable.stats.variables import Mask
from knowable.tables import Data
from knowable.tables.data import FeatureCode
from knowable.tables.identifiers import settle_id
from knowable.tables.table import Table
from knowable.tables.times import settle_time

from .comparing import Output, Values, as_values, moved
from .frames import Edit, Frame
from .unknown_columns import UnknownColumn, unknown_columns

EXAMPLES = ""
"""The name of the examples among the tables, which no source can have."""

Edits = Mapping[str, Edit]


class Runner:
    def __init__(self, data: Data, code: FeatureCode) -> None:
        self.data, self.budget, self.runs = data, code.most_runs, 0
        self._code, examples = code, data.examples
        implied = (examples.entity and examples.entity.column, examples.time_column)
        self.key: tuple[Column, ...] = examples.key or tuple(column for column in implied if column)
        if not self.key:
            raise InputError("knowable probe needs examples.key, or an entity and a time.")
        tables = {
            EXAMPLES: examples.table,
            **{name: data.sources.events(name) for name in data.study.events},
        }
        self.frames = {
            n: Frame(table, data.study.moment.zone, code.library) for n, table in tables.items()
        }
        self._reading = examples.table.reading.model_copy(update={"precision": "instant"})
        self.failures: list[str] = []
        self.left_to_chance: dict[str, Mask] = {}
        """For features that break ties by chance, the examples on which a change shows nothing."""
        self.changed_by_chance: dict[str, None] = {}
        self._names: dict[str, str] = {}
        try:
            self.whole = self._run({}, "all of the data")
        except _CodeError as error:
            raise InputError(
                f"The feature code fails on the whole data. {error}"
            ) from error.__cause__
        if not self.whole.features:
            raise InputError("The feature code returns only the key, and no feature.")

    @cached_property
    def unknown(self) -> list[UnknownColumn]:
        """The columns of the examples that have, or may have, cells not known at the moment."""
        return unknown_columns(self.data, self.frames[EXAMPLES], self.key)

    def run(self, edits: Edits, what: str, *, may_fail: bool = False) -> Output | None:
        """None if the budget is spent, or the code fails. That is recorded, unless it `may_fail`."""
        if self.runs >= self.budget:
            return None
        try:
            return self._run(edits, what)
        except (_CodeError, InputError) as error:
            if not may_fail:
                self.failures.append(str(error))
            return None

    def moved(self, output: Output, feature: str) -> Mask:
        """Where the feature is not what it was on all of the data."""
        return self.not_by_chance(moved(self.whole, output, feature), feature)

    def not_by_chance(self, rows: Mask, feature: str) -> Mask:
        """Those of the changed `rows` that no tie between records can explain."""
        if feature not in self.left_to_chance:
            return rows
        if rows.any():
            self.changed_by_chance[feature] = None
        return rows & ~self.left_to_chance[feature]

    def _run(self, edits: Edits, what: str) -> Output:
        self.runs += 1
        announce(f"Run {self.runs} of at most {self.budget}: {what}")
        tables = {
            name: frame.native(edits.get(name, Edit())) for name, frame in self.frames.items()
        }
        try:
            result = self._code.call(tables.pop(EXAMPLES), tables)
            result = (
                result.collect()
                if hasattr(result, "collect_schema") and not hasattr(result, "shape")
                else result
            )
        except (Exception, SystemExit) as error:
            said = "" if self.data.study.private else f": {str(error).partition(chr(10))[0]}"
            raise _CodeError(type(error).__name__ + said) from error
        return self._line_up(result, edits.get(EXAMPLES, Edit()))

    def _line_up(self, result: Any, edit: Edit) -> Output:
        engine = DuckDB()
        table = read_frame(engine, result, self._reading, "output")
        wanted = self._keys_given(edit) if edit.cells.keys() & self.key else self._original_keys
        # The columns of an empty output may have any type.
        has_rows = engine.count(table.sql)
        keys = self._keys(table) if has_rows else wanted[:0]
        for label, found in (("examples", wanted), ("feature code's output", keys)):
            if pc.count_distinct(found).as_py() < len(found) - found.null_count:
                names = ", ".join(column.name for column in self.key)
                raise InputError(
                    f"The key ({names}) repeats in the {label}. Each example must be one row."
                )
        places = pc.index_in(wanted, keys, skip_nulls=True)
        if len(keys) > keys.null_count and places.null_count == len(places):
            raise InputError("No row of the feature code's output has the key of an example.")
        rows = table.fetch(f"FROM {table.in_order}").take(places)
        own = {table.column(column.name, "the key") for column in self.key}
        features: dict[str, Values] = {}
        for column, name, cells in zip(table.columns, rows.column_names, rows.columns, strict=True):
            if column not in own:
                first_name = self._first_spelling(name)
                both_spellings = first_name in rows.column_names
                features[name if both_spellings else first_name] = as_values(cells)
        given = np.asarray(wanted.is_valid())
        if edit.removed is not None:
            given = given & ~edit.removed
        return Output(features, given, given & np.asarray(places.is_valid()))

    def _first_spelling(self, name: str) -> str:
        """pandas calls the dummy `code_7` by the name `code_7.0` once the codes have a gap."""
        return self._names.setdefault(name.removesuffix(".0"), name)

    @cached_property
    def _original_keys(self) -> pa.ChunkedArray:
        return self._keys_given(Edit())

    def _keys_given(self, edit: Edit) -> pa.ChunkedArray:
        rows = self.frames[EXAMPLES].arrow(Edit(None, edit.cells))
        return self._keys(read_frame(DuckDB(), rows, self._reading, "examples"))

    def _keys(self, table: Table) -> pa.ChunkedArray:
        parts = []
        for part in self.key:
            column = table.column(part.name, "the key, which the code must return")
            timed = column.kind.temporal or part == self.data.examples.time_column
            sql = (
                settle_time(table, column, self.data.study.moment.zone).at
                if timed
                else settle_id(table, column).sql
            )
            parts.append(f"CAST({sql} AS VARCHAR)")
        return table.engine.arrow(f"SELECT {' || chr(31) || '.join(parts)} FROM {table.in_order}")[
            0
        ]


class _CodeError(Exception):
    pass

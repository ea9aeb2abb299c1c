"""Runs the code within a budget, and lines its output up with the examples."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from knowable.engines import Column, DuckDB, Kind
from knowable.errors import InputError
from knowable.learning.probing.code import Code
from knowable.learning.probing.frames import Edit, Frame
from knowable.learning.variables import Mask
from knowable.progress import announce
from knowable.tables import Data
from knowable.tables.files.frames import read_frame
from knowable.tables.identifiers import settle_id
from knowable.tables.table import Table
from knowable.tables.times import settle_time

EXAMPLES = ""
"""The name of the examples among the tables, which no source can have."""

Edits = Mapping[str, Edit]
Values = NDArray[Any]


@dataclass(frozen=True)
class Output:
    """Each feature on every example: numbers with NaN, or text with None, where it has no value."""

    features: dict[str, Values]
    given: Mask
    """The examples that the code was given."""


class Runner:
    def __init__(self, data: Data, code: Code, budget: int) -> None:
        self.data, self.budget, self.runs = data, budget, 0
        self._code, examples = code, data.examples
        implied = (examples.entity and examples.entity.column, examples.time_column)
        self.key: tuple[Column, ...] = examples.key or tuple(column for column in implied if column)
        if not self.key:
            raise InputError("knowable probe needs examples.key, or an entity and a time.")
        tables = {
            EXAMPLES: examples.table,
            **{name: data.source(name) for name in data.study.events},
        }
        self.frames = {
            n: Frame(table, data.study.moment.zone, code.library) for n, table in tables.items()
        }
        self.failures: list[str] = []
        self._hidden: dict[str, str] = {}
        try:
            self.whole = self._run({}, "all of the data")
        except _CodeError as error:
            raise InputError(
                f"The feature code fails on the whole data. {error}"
            ) from error.__cause__
        if not self.whole.features:
            raise InputError("The feature code returns only the key, and no feature.")

    def run(self, edits: Edits, what: str) -> Output | None:
        """None if the code fails, or the budget is spent."""
        if self.runs >= self.budget:
            return None
        try:
            return self._run(edits, what)
        except (_CodeError, InputError) as error:
            self.failures.append(str(error))
            return None

    def moved(self, output: Output, feature: str) -> Mask:
        """Where the feature is not what it was. A column that is gone, as a dummy may be, has not moved."""
        before, after = self.whole.features[feature], output.features.get(feature)
        if after is None:
            return np.zeros(len(before), dtype=bool)
        return differ(before, after) & output.given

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
        frame, engine = self.frames[EXAMPLES], DuckDB()
        reading = frame.table.reading.model_copy(update={"precision": "instant"})
        asked = read_frame(engine, frame.arrow(Edit(None, edit.cells)), reading, "examples")
        table = read_frame(engine, result, reading, "output")
        wanted, keys = self._keys(asked), self._keys(table)
        for label, found in (("examples", wanted), ("feature code's output", keys)):
            if pc.count_distinct(found).as_py() < len(found) - found.null_count:
                names = ", ".join(column.name for column in self.key)
                raise InputError(
                    f"The key ({names}) repeats in the {label}. Each example must be one row."
                )
        places = pc.index_in(wanted, keys, skip_nulls=True)
        if len(keys) and places.null_count == len(places):
            raise InputError("No row of the feature code's output has the key of an example.")
        rows = table.fetch(f"FROM {table.in_order}").take(places)
        own = {table.column(column.name, "the key") for column in self.key}
        features = {
            self._shown(name): as_values(cells)
            for column, name, cells in zip(
                table.columns, rows.column_names, rows.columns, strict=True
            )
            if column not in own
        }
        given = np.asarray(wanted.is_valid())
        return Output(features, given if edit.removed is None else given & ~edit.removed)

    def _shown(self, name: str) -> str:
        """A dummy column is named after a value, which may be one person's."""
        endings = {name, *(name[at + 1 :] for at, mark in enumerate(name) if mark in "_=")}
        if not (self.data.study.private and endings & self._words):
            return name
        return self._hidden.setdefault(name, f"hidden name {len(self._hidden) + 1}")

    @cached_property
    def _words(self) -> set[str]:
        texts = (
            (f, c) for f in self.frames.values() for c in f.table.columns if c.kind is Kind.TEXT
        )
        return {
            str(word) for frame, column in texts for word in pc.unique(frame[column]).to_pylist()
        }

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


def as_values(cells: pa.ChunkedArray) -> Values:
    kind = cells.type
    if any(
        test(kind)
        for test in (
            pa.types.is_integer,
            pa.types.is_floating,
            pa.types.is_boolean,
            pa.types.is_decimal,
        )
    ):
        return np.asarray(cells.cast(pa.float64(), safe=False))
    return np.array(
        [None if cell is None else str(cell) for cell in cells.to_pylist()], dtype=object
    )


def is_empty(values: Values) -> Mask:
    return np.asarray(
        np.isnan(values) if values.dtype != object else np.equal(values, np.array(None))
    )


def differ(before: Values, after: Values) -> Mask:
    if before.dtype == object or after.dtype == object:
        return np.asarray((before != after) & ~(is_empty(before) & is_empty(after)))
    finite = before[np.isfinite(before)]
    noise = 1e-6 * float(np.median(np.abs(finite - np.median(finite)))) if len(finite) else 0
    same = np.isclose(after, before, rtol=1e-6, atol=noise + 1e-9, equal_nan=True)
    # Large whole numbers, such as times, are exact.
    whole = np.isfinite(before) & (np.floor(before) == before) & (np.floor(after) == after)
    return np.asarray(~same | (whole & (before != after)))


def renumbered(before: Values, after: Values, rows: Mask) -> bool:
    """Whether both are codes for the same categories on `rows`, counted from the same number."""
    if before.dtype == object or after.dtype == object:
        return False
    codes = [np.unique(values[~np.isnan(values)]) for values in (before, after)]
    if not all(len(one) and one[0] in (-1, 0, 1) and np.all(np.diff(one) == 1) for one in codes):
        return False
    pairs = np.unique(np.nan_to_num([before[rows], after[rows]], nan=-9), axis=1)
    one_to_one = all(len(np.unique(side)) == pairs.shape[1] for side in pairs)
    repeats = 1 < pairs.shape[1] <= rows.sum() / 2
    return bool(one_to_one and repeats and max(codes[0][0], 0) == max(codes[1][0], 0))

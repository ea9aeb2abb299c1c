"""A column's values in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from knowable.engines import Column, literal
from knowable.tables.values import Typed

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]

_FEWEST_PROSE_VALUES = 30


@dataclass(frozen=True, eq=False)
class Variable:
    column: Column
    sql: str
    kind: Literal["number", "time", "category", "text"]
    values: Floats
    """NaN where missing. For a category or text, positions in `labels`, commonest first."""
    labels: Sequence[str] = ()

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def ordered(self) -> bool:
        return self.kind in ("number", "time")

    @cached_property
    def missing(self) -> Mask:
        return np.isnan(self.values)

    @cached_property
    def levels(self) -> Floats:
        return np.unique(self.values[~self.missing])

    @cached_property
    def codes(self) -> Ints:
        """Positions in `levels`, with one more for missing."""
        return np.searchsorted(self.levels, self.values)

    @property
    def varies(self) -> bool:
        return len(self.levels) + bool(self.missing.any()) > 1

    @cached_property
    def whole(self) -> bool:
        return bool(np.all(self.levels % 1 == 0))

    @cached_property
    def bins(self) -> Ints:
        """Like `codes`, but an ordered column with many values is cut into equal shares."""
        most = int(np.clip(np.sqrt(len(self.values)) / 2, 4, 48))
        if not self.ordered or len(self.levels) <= most:
            return self.codes
        cuts = np.unique(
            np.quantile(self.values[~self.missing], np.linspace(0, 1, most + 1), method="lower")
        )
        return np.searchsorted(cuts, self.values)

    @cached_property
    def rounding(self) -> float:
        """How far a value may lie from the one that was computed before it was stored."""
        some = self.levels[:: max(1, len(self.levels) // 500)]
        if self.whole:
            return 0.0
        single = float(np.abs(some).max()) * 2e-7
        digits = next((d for d in range(1, 8) if np.allclose(some.round(d), some, 1e-13, 0)), None)
        return single if digits is None else max(single, 0.5001 * 10.0**-digits)

    def take(self, rows: Ints | Mask) -> "Variable":
        return replace(self, values=self.values[rows])

    def spell(self, value: float) -> str:
        if np.isnan(value):
            return "(missing)"
        if not self.ordered:
            return self.labels[int(value)]
        if self.kind == "time":
            return (
                str(np.datetime64(round(value * 86_400), "s"))
                .replace("T", " ")
                .removesuffix(" 00:00:00")
            )
        return f"{value:.0f}" if value % 1 == 0 else f"{value:.6g}"

    def equals(self, value: float) -> str:
        """SQL for: the column has this value."""
        written = (
            f"CAST('{float(value)!r}' AS DOUBLE)"
            if self.ordered
            else literal(self.labels[int(value)])
        )
        return f"({self.sql}) = {written}"


def to_variable(typed: Typed, cells: pa.ChunkedArray) -> Variable:
    if typed.kind != "text":
        values = np.asarray(cells.cast(pa.float64()))
        return Variable(
            typed.column, typed.sql, typed.kind, np.where(np.isfinite(values), values, np.nan)
        )
    cells = cells.cast(pa.large_string())
    tally = pa.Table.from_struct_array(pc.value_counts(cells.drop_null()))
    labels = tally.sort_by([("counts", "descending"), ("values", "ascending")])["values"]
    values = np.asarray(pc.index_in(cells, labels).cast(pa.float64()))
    spaces = pc.mean(pc.count_substring(labels, " ")).as_py() or 0
    prose = spaces >= 2 and len(labels) >= max(_FEWEST_PROSE_VALUES, len(cells) / 20)
    return Variable(
        typed.column, typed.sql, "text" if prose else "category", values, labels.to_pylist()
    )

"""A column's values in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from knowable.columns import Column
from knowable.stats.rounding import UNROUNDED, Rounding, arithmetic_error, possible_roundings

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]
Fold = tuple[Ints, Ints]
"""The positions of the training rows, and of the held-out ones."""

_FLAGS = {"true": 1.0, "t": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "f": 0.0, "no": 0.0, "n": 0.0}


@dataclass(frozen=True, eq=False)
class Variable:
    column: Column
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
        # The number of bins and the rows in each both grow as the square root of the rows. Quartiles
        # are the coarsest that show a shape. The cap is a judgement: more bins have noisier means.
        most = int(np.clip(np.sqrt(len(self.values)) / 2, 4, 48))
        if not self.ordered or len(self.levels) <= most:
            return self.codes
        shares = np.linspace(0, 1, most + 1)
        cuts = np.unique(np.quantile(self.values[~self.missing], shares, method="lower"))
        return np.searchsorted(cuts, self.values)

    @cached_property
    def roundings(self) -> list[Rounding]:
        """The ways of rounding that would give values like these, starting with none at all."""
        if not self.ordered or not len(self.levels):
            return [UNROUNDED]
        return [UNROUNDED, *possible_roundings(self.levels)]

    @cached_property
    def error(self) -> Floats:
        """For each row, how far floating-point arithmetic alone can have moved its value."""
        return arithmetic_error(self.values)

    @property
    def is_flag(self) -> bool:
        """Whether its labels only say yes or no."""
        return self.kind == "category" and all(label.lower() in _FLAGS for label in self.labels)

    def as_numbers(self) -> "Variable":
        """The column with its labels read as numbers. See `label_numbers`."""
        if self.ordered:
            return self
        values = look_up(label_numbers(self.labels), self.values)
        return replace(self, kind="number", values=values, labels=())

    def take(self, rows: Ints | Mask) -> "Variable":
        return replace(self, values=self.values[rows])

    def spell(self, value: float) -> str:
        if np.isnan(value):
            return "(missing)"
        if not self.ordered:
            return self.labels[int(value)]
        if self.kind == "time":
            # Times are held in days since 1970.
            moment = np.datetime64(round(value * 86_400), "s")
            return str(moment).replace("T", " ").removesuffix(" 00:00:00")
        return f"{value:.0f}" if value % 1 == 0 else f"{value:.6g}"


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """As `np.unique`. Asking for the counts makes it sort, which is far quicker than its hash table."""
    return np.unique(values, return_counts=True)[0]


def renumber(values: NDArray[Any]) -> Ints:
    """Each value's position among the sorted distinct values: numbers from 0, with no gaps."""
    return np.unique(values, return_inverse=True)[1]


def combinations_of(columns: Sequence[NDArray[Any]]) -> Ints:
    """As `renumber`, for rows of several columns of codes from 0."""
    combined, size = np.zeros(len(columns[0]), dtype=np.intp), 1
    for codes in columns:
        levels = int(codes.max(initial=0)) + 1
        # Sorting is what takes time, so it is put off until the numbers would overflow.
        if size * levels >= 2**63:
            combined, size = renumber(combined), len(combined)
        combined, size = combined * levels + codes, size * levels
    return renumber(combined)


def label_numbers(labels: Sequence[str]) -> Floats:
    """1 for a yes and 0 for a no. Any other label gets a number that no data will hold."""
    unlike_any = -1e30 * (1 + np.arange(len(labels)))
    return np.array([_FLAGS.get(a.lower(), b) for a, b in zip(labels, unlike_any, strict=True)])


def logarithm(values: Floats) -> Floats:
    """NaN where a value has none."""
    return np.log(np.where(values > 0, values, np.nan))


def look_up(numbers: Floats, positions: Floats) -> Floats:
    """`numbers` at `positions`, and NaN where the position is."""
    return np.append(numbers, np.nan)[np.nan_to_num(positions, nan=-1).astype(np.intp)]

"""The examples in order of time within each entity, and windows over them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from knowable.stats.variables import Floats, Ints, Mask

Statistic = Literal["value", "mean", "sum", "minimum", "maximum", "median", "standard deviation"]

_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Window:
    """Rows `first` to `last` from the present one, which is 0."""

    statistic: Statistic
    first: int
    last: int

    @property
    def size(self) -> int:
        return self.last - self.first + 1


class Series:
    def __init__(self, entities: Ints, moments: Floats) -> None:
        dated = np.flatnonzero(~np.isnan(moments))
        self.order = dated[np.lexsort((moments[dated], entities[dated]))]
        self.moments = moments[self.order]
        _, starts, self.entity, sizes = np.unique(
            entities[self.order], return_index=True, return_inverse=True, return_counts=True
        )
        self.before = np.arange(len(self.order)) - starts[self.entity]
        self.after = sizes[self.entity] - 1 - self.before

    def starting_at(self, start: int, rows: int) -> "Series":
        """A stretch of this series, as one of its own."""
        size = self.order.max() + 1
        entities, moments = np.zeros(size, dtype=np.intp), np.full(size, np.nan)
        stretch = slice(start, start + rows)
        entities[self.order[stretch]] = self.entity[stretch]
        moments[self.order[stretch]] = self.moments[stretch]
        return Series(entities, moments)

    def has(self, offset: int) -> Mask:
        """Whether each row's entity has a row that far from it."""
        return (self.after >= offset) & (self.before >= -offset)

    def around(self, values: Floats, rows: Ints, first: int, last: int) -> Floats:
        """For each of `rows`, the values `first` to `last` rows away; NaN outside its entity."""
        offsets = np.arange(first, last + 1)
        padded = np.pad(values, (max(0, -first), max(0, last)), constant_values=np.nan)
        near = sliding_window_view(padded, len(offsets))[rows + max(0, first)]
        inside = (offsets <= self.after[rows, None]) & (-offsets <= self.before[rows, None])
        return np.where(inside, near, np.nan)

    def evaluate(self, window: Window, values: Floats, rows: Ints | None = None) -> Floats:
        rows = np.arange(len(values)) if rows is None else rows
        parts = np.array_split(rows, len(rows) * window.size // _CELLS_AT_ONCE + 1)
        near = (self.around(values, part, window.first, window.last) for part in parts)
        return np.concatenate([summarise(window.statistic, cells) for cells in near])


def summarise(statistic: Statistic, cells: Floats) -> Floats:
    """Over the last axis, leaving out what is missing."""
    present = ~np.isnan(cells)
    count = np.where(present.any(axis=-1), present.sum(axis=-1), np.nan)
    result: Floats
    match statistic:
        case "value":
            result = cells[..., 0]
        case "minimum" | "maximum":
            result = (np.fmin if statistic == "minimum" else np.fmax).reduce(cells, axis=-1)
        case "median":
            ordered, last = (
                np.sort(cells, axis=-1),
                np.maximum(present.sum(axis=-1, keepdims=True) - 1, 0),
            )
            middles = (
                np.take_along_axis(ordered, at, -1)[..., 0] for at in (last // 2, (last + 1) // 2)
            )
            result = sum(middles, np.zeros(count.shape)) / 2
        case "sum":
            result = np.nansum(cells, axis=-1) + 0 * count
        case "mean":
            result = np.nansum(cells, axis=-1) / count
        case _:
            squares = np.nansum((cells - summarise("mean", cells)[..., None]) ** 2, axis=-1)
            result = np.sqrt(squares / np.where(count > 1, count - 1, np.nan))
    return result

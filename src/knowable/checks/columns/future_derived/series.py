"""The examples in order of time within each entity, and windows over them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from knowable.findings import Name, Text
from knowable.stats.variables import Floats, Ints, Mask

Statistic = Literal["value", "mean", "sum", "minimum", "maximum", "median", "standard deviation"]

# A window is computed in parts of this many values, or 32 MB, however wide it is.
_CELLS_AT_ONCE = 4_000_000
USUAL_SIZES = (*range(2, 16), 20, 21, 24, 25, 28, 30, 31, 50, 60, 61, 90, 100)
"""The sizes that people choose: short ones, round ones, and the lengths of days, months and quarters."""


@dataclass(frozen=True)
class Window:
    """Rows `first` to `last` from the present one, which is 0."""

    statistic: Statistic
    first: int
    last: int

    @property
    def size(self) -> int:
        return self.last - self.first + 1

    @property
    def ending_now(self) -> "Window":
        """The window of the same size whose last row is the present one."""
        return Window(self.statistic, 1 - self.size, 0)

    def describe(self, source: Name) -> Text:
        if self.statistic == "value":
            shift = "{source}"
            if self.last > 0:
                shift = "a lead: {source} {n:row} later"
            elif self.last < 0:
                shift = "a lag: {source} {n:row} earlier"
            return Text(shift, source=source, n=abs(self.last))
        return Text(
            "a {placed} moving {statistic} of {source} over {size:row}, from t{first} to t{last}",
            placed=self._placement(),
            statistic="average" if self.statistic == "mean" else self.statistic,
            source=source,
            size=self.size,
            first=f"{self.first:+}" if self.first else "",
            last=f"{self.last:+}" if self.last else "",
        )

    def _placement(self) -> str:
        if self.last <= 0:
            return "trailing"
        if self.first >= 0:
            return "forward"
        # A centred window of even size has one more row on one side.
        return "centred" if abs(self.first + self.last) <= 1 else "two-sided"


def centred_windows(statistics: Sequence[Statistic]) -> list[Window]:
    """For each statistic, the windows of usual sizes that pandas centres on a row and that read ahead."""
    return [
        Window(statistic, -(size // 2), (size - 1) // 2)
        for statistic in statistics
        for size in USUAL_SIZES
        if size > 2
    ]


class Series:
    """`order` lists the dated examples by entity and then by time. The other arrays follow it.

    `before` and `after` count the rows of the same entity on either side of each row.
    """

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

    def steps(self, values: Floats) -> Floats:
        """The changes from row to row within entities, along the last axis."""
        return np.diff(values)[..., self.before[1:] > 0]

    def around(self, values: Floats, rows: Ints, first: int, last: int) -> Floats:
        """For each of `rows`, the values `first` to `last` rows away; NaN outside its entity."""
        offsets = np.arange(first, last + 1)
        padded = np.pad(values, (max(0, -first), max(0, last)), constant_values=np.nan)
        near = sliding_window_view(padded, len(offsets))[rows + max(0, first)]
        inside = (offsets <= self.after[rows, None]) & (-offsets <= self.before[rows, None])
        return np.where(inside, near, np.nan)

    def evaluate(self, window: Window, values: Floats, rows: Ints | None = None) -> Floats:
        """The window's statistic of `values` at each of `rows`, or at every row."""
        rows = np.arange(len(values)) if rows is None else rows
        parts = np.array_split(rows, len(rows) * window.size // _CELLS_AT_ONCE + 1)
        near = (self.around(values, part, window.first, window.last) for part in parts)
        return np.concatenate([summarise(window.statistic, cells) for cells in near])

    def evaluate_each(
        self, windows: Sequence[Window], values: Floats, rows: Ints
    ) -> dict[Window, Floats]:
        """Many windows at a few `rows`."""
        reach = max(max(-window.first, window.last) for window in windows)
        near, offsets = self.around(values, rows, -reach, reach), np.arange(-reach, reach + 1)
        results: dict[Window, Floats] = {}
        for statistic in {window.statistic for window in windows}:
            alike = [window for window in windows if window.statistic == statistic]
            inside = np.array([(each.first <= offsets) & (offsets <= each.last) for each in alike])
            cells = np.where(inside[:, None], near, np.nan)
            results |= dict(zip(alike, summarise(statistic, cells), strict=True))
        return {window: results[window] for window in windows}

    def rows_until(self, offset: float, *, inclusive: bool) -> Ints:
        """How far from each row is its entity's last row before, or at, `offset` after its moment."""
        # Complex numbers sort by their real part first, so this searches within each entity.
        keys = self.entity + 1j * self.moments
        places = keys.searchsorted(keys + 1j * offset, "right" if inclusive else "left")
        return places - 1 - np.arange(len(keys))

    def evaluate_between(
        self, statistic: Statistic, values: Floats, first: Ints, last: Ints
    ) -> Floats:
        """The statistic over a window that is `first` to `last` rows away, with each row's own ends."""
        sizes, result = last - first + 1, np.full(len(values), np.nan)
        # Windows of about one size are computed together, so that a few long ones slow no others.
        widths = np.where(sizes > 0, 2 ** np.ceil(np.log2(np.maximum(sizes, 1))), 0).astype(np.intp)
        for width in np.unique(widths[widths > 0]).tolist():
            rows = np.flatnonzero(widths == width)
            cells = sliding_window_view(np.pad(values, (0, width)), width)
            for part in np.array_split(rows, len(rows) * width // _CELLS_AT_ONCE + 1):
                inside = np.arange(width) < sizes[part, None]
                result[part] = summarise(
                    statistic, np.where(inside, cells[part + first[part]], np.nan)
                )
        return result


def summarise(statistic: Statistic, cells: Floats) -> Floats:
    """The statistic over the last axis, leaving out what is missing. NaN if all of it is."""
    present = ~np.isnan(cells)
    count = np.where(present.any(axis=-1), present.sum(axis=-1), np.nan)
    result: Floats
    match statistic:
        case "value":
            result = cells[..., 0]
        case "minimum" | "maximum":
            result = (np.fmin if statistic == "minimum" else np.fmax).reduce(cells, axis=-1)
        case "median":
            ordered = np.sort(cells, axis=-1)
            last = np.maximum(present.sum(axis=-1, keepdims=True) - 1, 0)
            lower = np.take_along_axis(ordered, last // 2, -1)[..., 0]
            upper = np.take_along_axis(ordered, (last + 1) // 2, -1)[..., 0]
            result = (lower + upper) / 2
        case "sum":
            result = np.where(np.isnan(count), np.nan, np.nansum(cells, axis=-1))
        case "mean":
            result = np.nansum(cells, axis=-1) / count
        case _:
            squares = np.nansum((cells - summarise("mean", cells)[..., None]) ** 2, axis=-1)
            result = np.sqrt(squares / np.where(count > 1, count - 1, np.nan))
    return result

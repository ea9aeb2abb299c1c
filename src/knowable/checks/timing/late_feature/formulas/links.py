"""Whether a feature follows from one number on every row: as it is, rescaled, or cut into bands."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import log2

import numpy as np

from knowable.stats.rounding import Rounding
from knowable.stats.variables import Floats, Ints, Mask, Variable

# A score's bands, or a category's values. With more, a table of them could hold anything, such as
# the mean of the label for each value.
_MOST_BANDS = 8
_MOST_BANDS_OF_A_CATEGORY = 24
# A formula may have been worked out from float32 values, whose seventh digit is not their own.
_RELATIVE_ERROR = 1e-6
# It takes about this much to say a slope, or an intercept.
_BITS_FOR_A_NUMBER = 10


@dataclass(frozen=True)
class Link:
    says: str
    """With `{x}` for the number that the feature follows from."""
    apply: Callable[[Floats], Floats]
    bits: float
    """What it takes to say its constants."""
    is_banded: bool = False
    known_from: float = -np.inf
    known_to: float = np.inf
    """Beyond these, a further band may lie that no row has shown."""


class Wanted:
    """The feature that a formula must give."""

    def __init__(self, feature: Variable) -> None:
        self.feature = feature
        self.is_number = feature.ordered or feature.is_flag
        values = feature.as_numbers().values if self.is_number else feature.values
        self.values = np.where(np.isfinite(values), values, np.nan)
        self.levels, self.counts = np.unique(
            self.values[~np.isnan(self.values)], return_counts=True
        )
        self.is_whole = bool(np.all(self.levels % 1 == 0))
        self.has_few_levels = len(self.levels) <= _MOST_BANDS

    @cached_property
    def roundings(self) -> list[Rounding]:
        return self.feature.as_numbers().roundings

    @cached_property
    def _error(self) -> Floats:
        return np.asarray(_RELATIVE_ERROR * (np.abs(self.values) + self.levels.std()))

    @cached_property
    def step(self) -> Floats:
        """How far apart two numbers can be that are stored as each row's value."""
        intervals = [way.interval(self.values, self._error) for way in self.roundings]
        return np.asarray(np.max([high - low for low, high in intervals], axis=0))

    def link(self, x: Floats, rows: Ints, *, is_category: bool = False) -> Link | None:
        """The plainest way to the feature on these rows, from `x`, which runs beside them."""
        has_x = np.isfinite(x)
        fills, rows, x = np.unique(self.values[rows[~has_x]]), rows[has_x], x[has_x]
        # Any other pattern of empty cells has a cause of its own, which may lie in the future.
        if len(fills) > 1 or len(rows) < 2 or np.isnan(self.values[rows]).any():
            return None
        link = self._unchanged(x, rows) or self._as_a_function(x, rows, is_category)
        if not link:
            return None

        def filled(x: Floats) -> Floats:
            return np.where(np.isfinite(x), link.apply(x), fills[0] if len(fills) else np.nan)

        bits = link.bits + len(fills) * log2(len(self.levels) + 1)
        return replace(link, apply=filled, bits=bits)

    def _unchanged(self, x: Floats, rows: Ints) -> Link | None:
        for way in self.roundings if self.is_number else ():
            if way.holds(self.values[rows], x, self._error[rows]).all():
                return Link("{x}", np.floor if way.direction != "nearest" else lambda x: x, 0)
        return None

    def _as_a_function(self, x: Floats, rows: Ints, is_category: bool) -> Link | None:
        order = np.argsort(x, kind="stable")
        x, rows = x[order], rows[order]
        is_new_x, is_new_y = np.diff(x) != 0, np.diff(self.values[rows]) != 0
        if np.any(is_new_y & ~is_new_x) or not is_new_y.any():
            return None
        is_relabelled = is_category and not self.is_number
        if self.is_whole and (self.has_few_levels or is_relabelled):
            return self._bands(x, self.values[rows], is_new_y, is_category)
        return self._rescaled(x, rows) if self.is_number and not self.has_few_levels else None

    def _bands(self, x: Floats, y: Floats, is_new_y: Mask, is_category: bool) -> Link | None:
        starts = np.append(0, np.flatnonzero(is_new_y) + 1)
        # Points may fall and rise again, as they do on both sides of a normal range.
        most = _MOST_BANDS_OF_A_CATEGORY if is_category else 2 * len(self.levels) - 1
        if len(starts) > most:
            return None
        lowest, highest, levels = x[starts], x[np.append(starts[1:], len(x)) - 1], y[starts]

        def apply(x: Floats) -> Floats:
            band = np.maximum(lowest.searchsorted(x, side="right") - 1, 0)
            # Between two bands the cut is not known, and the nearer one is taken.
            following = np.minimum(band + 1, len(lowest) - 1)
            is_nearer = lowest[following] - x < x - highest[band]
            return np.asarray(levels[np.where(is_nearer, following, band)])

        bits = (len(starts) - 1) * (log2(len(np.unique(x))) + log2(len(self.levels)))
        says = "groups of {x}" if is_category else "bands of {x}"
        if len(self.levels) == 2:
            return Link(says, apply, bits, True)
        return Link(says, apply, bits, True, x[0], x[-1])

    def _rescaled(self, x: Floats, rows: Ints) -> Link | None:
        y = self.values[rows]
        low, high = y - self.step[rows] / 2, y + self.step[rows] / 2
        # The least and the greatest value may be caps.
        least, greatest = self.levels[0], self.levels[-1]
        low[y == least], high[y == greatest] = -np.inf, np.inf
        is_inside = (least < y) & (y < greatest)
        if is_inside.sum() < 2 or not np.ptp(x[is_inside]):
            return None
        middle = x[is_inside].mean()
        slope = float(np.polyfit(x[is_inside] - middle, y[is_inside], 1)[0])

        def excess(slope: float) -> float:
            """Above 0, no intercept puts every row within its bounds."""
            line = slope * (x - middle)
            return float((low - line).max() - (high - line).min())

        step = float(self.step[rows].max())
        if excess(slope) > 2 * step:
            return None
        if excess(slope) > 0:
            slope = _minimum(excess, slope, 2 * step / float(np.ptp(x[is_inside])))
        if excess(slope) > 0:
            return None
        intercept = float((low - slope * (x - middle)).max()) - excess(slope) / 2
        line, slack = intercept + slope * (x - middle), self.step[rows] / 2 + self._error[rows]
        floor = least if np.any(line < least - slack) else -np.inf
        cap = greatest if np.any(line > greatest + slack) else np.inf
        says = "{x}, rescaled" if (floor, cap) == (-np.inf, np.inf) else "{x}, within limits"

        def apply(x: Floats) -> Floats:
            return np.asarray(np.clip(intercept + slope * (x - middle), floor, cap))

        return Link(says, apply, 2 * _BITS_FOR_A_NUMBER)


def _minimum(convex: Callable[[float], float], near: float, within: float) -> float:
    from scipy.optimize import minimize_scalar

    best = minimize_scalar(
        lambda share: convex(near + share * within),
        bounds=(-1, 1),
        method="bounded",
        options={"xatol": 1e-9},
    )
    return near + float(best.x) * within

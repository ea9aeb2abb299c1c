"""Undoes a scaling of each column, such as a StandardScaler's after the windows were cut.

Columns one stride apart hold nearly the same values, so one straight line takes those of one to those
of the other. Finding it looks at no row, and so says nothing yet about whether rows overlap.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knowable.engines import Column
from knowable.grouping.run_hashes import Hashes, number_codes
from knowable.stats.variables import Floats, Ints, Mask, Variable, look_up

# This bounds the pairs of columns that are tried in a table that has no windows.
_WIDEST_STRIDE = 128
# The line is drawn through one of the lowest values and one of the highest. The very lowest may lie at
# the end of a series, where only one of the two columns has it.
_ANCHORS = 3
# Lines are compared on the first number of values, and the best is fitted on the second.
_VALUES_TRIED, _VALUES_FITTED = 40, 2000
# A value meets another within this share of the usual gap between values. About one in seven does so
# by chance, and a line must bring this share together.
_NEAR, _LEAST_MET = 0.1, 0.6
# Values are one if they differ by this many times the upper quartile of the lines' errors. It is
# generous because the error of a float32 grows with its size.
_ERRORS = 8
# The error of float64 arithmetic stays under this share of a column's range.
_LEAST_ERROR = 1e-12


@dataclass(frozen=True, eq=False)
class _Values:
    variable: Variable
    levels: Floats
    """The variable's distinct values in order, on any scale."""

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.variable.codes)

    @cached_property
    def gap(self) -> float:
        return float(np.median(np.diff(self.levels)))

    def some(self, count: int) -> Ints:
        return np.arange(0, len(self.levels), len(self.levels) // count + 1)

    def meet(self, values: Floats) -> tuple[Ints, Mask]:
        """The nearest level to each value, and whether it is near."""
        above = np.searchsorted(self.levels, values).clip(1, len(self.levels) - 1)
        nearest = above - (values - self.levels[above - 1] < self.levels[above] - values)
        return nearest, np.abs(self.levels[nearest] - values) <= _NEAR * self.gap


def unscaled_codes(
    variables: Sequence[Variable], target: Variable | None
) -> dict[Column, Hashes] | None:
    """Codes that are equal where the values were, if the columns seem to have been scaled apart."""
    if all(variable.whole for variable in variables):
        return None
    columns = [_Values(variable, variable.levels) for variable in variables]
    label = [_Values(target, target.levels)] if target else []
    if not (stride := _stride(columns)):
        return None
    errors = []
    for place in range(stride, len(columns)):
        if fit := _on_scale_of(columns[place - stride], columns[place]):
            columns[place] = fit[0]
            errors.append(fit[1])
    # The label may follow the last column or, if they run backwards, the first.
    for column in (columns[-stride], columns[stride - 1]):
        if label and (fit := _on_scale_of(column, label[0])):
            label = [fit[0]]
            break
    return _codes([*columns, *label], float(np.median(errors))) if errors else None


def _stride(columns: list[_Values]) -> int | None:
    # Other features may come before the window.
    for shift in range(1, min(len(columns), _WIDEST_STRIDE + 1)):
        for origin in (0, len(columns) // 2):
            if origin + shift >= len(columns):
                continue
            one, other = columns[origin], columns[origin + shift]
            if not (one.variable.whole or other.variable.whole) and _on_scale_of(one, other):
                return shift
    return None


def _on_scale_of(known: _Values, column: _Values) -> tuple[_Values, float] | None:
    """The column on the scale of the other, and how far equal values may then differ."""
    if not all(len(one.levels) > 1 and np.isfinite(one.levels).all() for one in (known, column)):
        return None
    (low, span), (known_low, known_span) = _anchors(column.levels), _anchors(known.levels)

    def share_met(places: Ints, values: Floats) -> Floats:
        # Rounded values also meet when moved by a whole step, but then their counts differ.
        nearest, met = known.meet(values)
        shared = np.minimum(known.counts[nearest], column.counts[places]) * met
        return np.asarray(shared.sum(axis=-1) / column.counts[places].sum())

    def moved(places: Ints) -> Floats:
        shares = (column.levels[places] - low[:, None]) / span[:, None]
        lines = known_low[:, None, None] + known_span[:, None, None] * shares
        return np.asarray(lines.reshape(-1, len(places)))

    tried, fitted = column.some(_VALUES_TRIED), column.some(_VALUES_FITTED)
    shares = share_met(tried, moved(tried))
    if shares.max() < _LEAST_MET:
        return None
    values = moved(fitted)[shares.argmax()]
    nearest, met = known.meet(values)
    if share_met(fitted, values) < _LEAST_MET or len(np.unique(nearest[met])) < 2:
        return None
    given, wanted = column.levels[fitted[met]], known.levels[nearest[met]]
    # Unlike least squares, medians are not moved by the few values that met by chance.
    half = len(given) // 2
    slope = np.median((wanted[-half:] - wanted[:half]) / (given[-half:] - given[:half]))
    start = np.median(wanted - slope * given)
    error = _ERRORS * np.quantile(np.abs(start + slope * given - wanted), 0.75)
    error = max(min(error, _NEAR * known.gap), _LEAST_ERROR * np.ptp(known.levels))
    return _Values(column.variable, start + slope * column.levels), float(error)


def _anchors(levels: Floats) -> tuple[Floats, Floats]:
    """The lower end and the length of each span from one of the lowest values to one of the highest."""
    count = min(_ANCHORS, len(levels) // 2)
    low = np.repeat(levels[:count], count)
    return low, np.tile(levels[-count:], count) - low


def _codes(columns: list[_Values], error: float) -> dict[Column, Hashes]:
    values = np.unique(np.concatenate([column.levels for column in columns]))
    firsts = values[np.append(True, np.diff(values) > error)]
    codes = {}
    for column in columns:
        numbers = np.searchsorted(firsts, column.levels, side="right").astype(float)
        variable = column.variable
        places = np.where(variable.missing, np.nan, variable.codes)
        codes[variable.column] = number_codes(look_up(numbers, places))
    return codes

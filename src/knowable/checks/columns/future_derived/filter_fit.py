"""Recovers a linear filter's weights by least squares, and says how exactly they give a column."""

from dataclasses import dataclass

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask, Variable

from .formula import FEWEST_ROWS, agrees, tolerance
from .series import Series

# A filter is sought within each of these reaches in turn. Weights that die away, as an exponential
# filter's do, are lost in the rounding at some reach. Beyond the last, a fit would be slow.
REACHES = (1, 2, 4, 8, 16, 32, 64, 128)
# With fewer rows to each weight, the weights would bend to the noise.
_ROWS_PER_WEIGHT = 2.5
# The weights are fitted on this many evenly spaced rows, and then tried on all.
MOST_ROWS_FITTED = 1200
# An odd cell, or a row that was dropped afterwards, spoils its neighbours. They are left out of the
# fit if their error is this many times the median one, which for normal errors is 4 deviations.
_OUTLYING = 6
_TRIMMINGS = 6
# Weights and fitted values are trusted to this many standard errors.
_STANDARD_ERRORS = 5
# Least squares on neighbouring rows, which are much alike, keeps about half of the sixteen digits.
_FITTING_ERROR = 1e-8
# A longer reach is tried only while the error falls below this share of the last, once the reach
# is past that of the common seasonal averages.
_STILL_FALLING = 0.9
_ALWAYS_TRIED = 16


@dataclass(frozen=True, eq=False)
class LinearFilter:
    first: int
    """The row that the first weight is for, counted from the present one."""
    weights: Floats
    constant: float = 0.0

    @property
    def last(self) -> int:
        return self.first + len(self.weights) - 1

    def apply(self, series: Series, values: Floats) -> Floats:
        """NaN where a row that it reads is empty, or lies outside the entity."""
        margin = max(abs(self.first), abs(self.last))
        padded = np.pad(values, margin, constant_values=np.nan)
        sums = np.correlate(padded, self.weights)[margin + self.first :][: len(values)]
        inside = series.has(self.first) & series.has(self.last)
        return np.where(inside, sums + self.constant, np.nan)


@dataclass(frozen=True, eq=False)
class FilterFit:
    filter: LinearFilter
    same: Mask
    """The rows on which it gives the column, up to rounding."""
    misses: int
    error: float
    """The root mean square of what it leaves, without outlying rows."""
    needed: Ints
    """The rows, counted from the present one, whose weights are clearly not zero."""


def fit_filter(
    series: Series, column: Variable, source: Variable, first: int, last: int
) -> FilterFit | None:
    """The best weights for rows `first` to `last` of `source`. None if there are too few rows."""
    usable = np.flatnonzero(complete(series, source, first, last) & ~column.missing)
    size = last - first + 2
    if len(usable) < max(FEWEST_ROWS + size, _ROWS_PER_WEIGHT * size):
        return None
    rows = usable[np.linspace(0, len(usable) - 1, min(len(usable), MOST_ROWS_FITTED)).astype(int)]
    level, spread = source.values[rows].mean(), source.values[rows].std() or 1.0
    cells = (source.values[rows[:, None] + np.arange(first, last + 1)] - level) / spread
    # Entities that share one series, and a source that repeats itself, add no further equations.
    if len(np.unique(cells @ np.sqrt(np.arange(2, size + 1)))) < min(len(rows), 2 * size):
        return None
    design = np.column_stack([cells, np.ones(len(rows))])
    floor = _FITTING_ERROR * column.values[rows].std()
    fitted, inverse, error = _trimmed_least_squares(design, column.values[rows], floor)
    weights = fitted[:-1] / spread
    found = LinearFilter(first, weights, float(fitted[-1] - level * weights.sum()))
    clearly = _STANDARD_ERRORS * error * np.linalg.norm(inverse, axis=1)[:-1]
    needed = first + np.flatnonzero(np.abs(fitted[:-1]) > clearly)

    computed = found.apply(series, source.values)
    comparable = ~np.isnan(computed) & ~column.missing
    rounding = float(np.median(tolerance(column)[rows]))
    # The weights are estimates, so a fitted value may be out by a few of its standard errors.
    uncertain = _STANDARD_ERRORS * np.linalg.norm(design @ inverse, axis=1).max()
    same = agrees(column, computed, comparable, floor + uncertain * min(error, rounding))[0]
    if 2 * same.sum() < comparable.sum() or error > rounding:
        # The source may have been rounded after the filter was run.
        lost = 0.0 if source.whole else float(np.median(tolerance(source)[rows]))
        if error <= rounding + lost * np.linalg.norm(weights):
            slack = floor + uncertain * error + lost * np.abs(weights).sum()
            same = agrees(column, computed, comparable, slack)[0]
        else:
            same = np.zeros_like(same)
    return FilterFit(found, same, int(comparable.sum() - same.sum()), error, needed)


def shortest_filter(
    series: Series, column: Variable, source: Variable, *, ending_at: int | None = None
) -> FilterFit | None:
    """The shortest filter that gives the column, or else the closest. It may have to end at some row."""
    best: FilterFit | None = None
    for reach in REACHES:
        last = reach if ending_at is None else ending_at
        fit = fit_filter(series, column, source, -reach, last)
        if not fit:
            break
        has_stalled = best and fit.error > _STILL_FALLING * best.error
        if not best or not fit.misses or not has_stalled:
            best = fit
        if not fit.misses or (has_stalled and reach >= _ALWAYS_TRIED):
            break
    if not best or not len(best.needed):
        return best
    # Without the weights that are as good as zero, more rows near the ends can be compared.
    trimmed = fit_filter(series, column, source, int(best.needed[0]), int(best.needed[-1]))
    is_as_good = trimmed and _STILL_FALLING * trimmed.error <= best.error
    return trimmed if trimmed and is_as_good and trimmed.misses <= best.misses else best


def trends(series: Series, column: Floats, source: Floats) -> dict[bool, Floats]:
    """What could be a smoothed `source`: the column itself (False), or what it is the residual of (True)."""
    found = {}
    for is_residual, trend in ((False, column), (True, source - column)):
        steps = series.steps(np.array([trend, source]))
        steps = steps[:, ~np.isnan(steps).any(axis=0)]
        if steps.shape[1] < FEWEST_ROWS:
            continue
        # A trend has its source's level, takes smaller steps, and stays closer to it than the mean does.
        left, spread = source - trend, np.nanstd(source)
        is_close = abs(np.nanmean(left)) < spread / 5 and np.nanstd(left) < 1.05 * spread
        if is_close and steps[0].std() < steps[1].std():
            found[is_residual] = trend
    return found


def complete(series: Series, source: Variable, first: int, last: int) -> Mask:
    """Whether each row's entity has a value on all the rows `first` to `last` from it."""
    gaps, rows = np.append(0, np.cumsum(source.missing)), np.arange(len(source.values))
    before, through = (gaps.take(rows + edge, mode="clip") for edge in (first, last + 1))
    return np.asarray(series.has(first) & series.has(last) & (before == through))


def _trimmed_least_squares(
    design: Floats, observed: Floats, floor: float
) -> tuple[Floats, Floats, float]:
    """The coefficients, the inverse of the design's triangular factor, and the error."""
    size = design.shape[1]
    # A faint ridge keeps the factor invertible where a source repeats itself, as a calendar does.
    ridge = np.column_stack([_FITTING_ERROR * np.eye(size), np.zeros(size)])
    both, kept = np.column_stack([design, observed]), np.ones(len(observed), dtype=bool)
    for _ in range(_TRIMMINGS):
        factor = np.asarray(np.linalg.qr(np.vstack([both[kept], ridge]), mode="r"))
        inverse = np.linalg.inv(factor[:size, :size])
        fitted = inverse @ factor[:size, size]
        errors = np.abs(observed - design @ fitted)
        error = float(np.sqrt(np.sum(errors[kept] ** 2) / max(1, kept.sum() - size)))
        usual = errors <= max(_OUTLYING * np.median(errors), floor)
        if np.array_equal(usual, kept) or usual.sum() < 2 * size:
            break
        kept = usual
    return fitted, inverse, max(error, floor)

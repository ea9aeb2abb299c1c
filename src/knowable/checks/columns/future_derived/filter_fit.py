"""Recovers a linear filter's weights by least squares, and says how exactly they give a column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask, Variable

from .formula import FEWEST_ROWS, agrees, tolerance
from .series import Series

# A filter is sought within each of these reaches in turn. Weights that die away, as an exponential
# filter's do, are lost in the rounding at some reach. Beyond the last, a fit would be slow.
_REACHES = (1, 2, 4, 8, 16, 32, 64, 128)
# With fewer rows to each weight, the weights would bend to the noise.
_ROWS_PER_WEIGHT = 2.5
# The weights are fitted on this many evenly spaced rows, and then tried on all.
_MOST_ROWS_FITTED = 1200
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
# Pairs are screened on single rows up to this far away, and on means of blocks of rows beyond it.
_SCREENED_SINGLY = 4
# The screen's reach must leave this share of the rows, since entities' ends and gaps cost rows.
_LEAST_SHARE_SCREENED = 0.3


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
    usable = np.flatnonzero(_complete(series, source, first, last) & ~column.missing)
    size = last - first + 2
    if len(usable) < max(FEWEST_ROWS + size, _ROWS_PER_WEIGHT * size):
        return None
    rows = usable[np.linspace(0, len(usable) - 1, min(len(usable), _MOST_ROWS_FITTED)).astype(int)]
    level, spread = source.values[rows].mean(), source.values[rows].std() or 1.0
    cells = (source.values[rows[:, None] + np.arange(first, last + 1)] - level) / spread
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
    for reach in _REACHES:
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


def unexplained(
    series: Series,
    columns: Sequence[Variable],
    sources: Sequence[Variable],
    target: Variable | None,
) -> Iterator[tuple[Variable, Floats, Floats]]:
    """For each source, the share of each column's variance that its known rows leave, and that all do.

    One projection serves every column. The second share is NaN unless it is less beyond chance.
    """
    values = np.array([column.values for column in columns]).T
    values = (values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0)
    for source in sources:
        rows, spans = _screening_spans(series, source)
        if not spans:
            continue
        # A row's own label is not known at its moment.
        latest = -1 if source is target else 0
        known = sum(last <= latest for _, last in spans)
        scaled = (source.values - source.values[rows].mean()) / (source.values[rows].std() or 1)
        totals = np.append(0, np.nancumsum(scaled))
        blocks = [totals[rows + last + 1] - totals[rows + first] for first, last in spans]
        basis = np.linalg.qr(np.column_stack([np.ones(len(rows)), *blocks]))[0]
        by_known, by_all, filled = _left_over(basis, known + 1, values[rows])
        freedom = filled - basis.shape[1]
        # What further columns gain by chance is about chi-squared, which seldom reaches this.
        by_chance = 2 * (len(spans) - known) + 12
        is_gain = (freedom > 0) & ((by_known - by_all) * freedom > by_chance * by_all)
        yield source, by_known, np.where(is_gain, by_all, np.nan)


def _left_over(basis: Floats, known: int, values: Floats) -> tuple[Floats, Floats, Ints]:
    """The mean squares left by the first `known` columns of `basis` and by all, and the rows with a value."""
    gaps = np.isnan(values)
    filled, with_gaps = np.where(gaps, 0.0, values), np.flatnonzero(gaps.any(axis=0))
    # Each round moves the gaps closer to their fitted values, where they no longer pull on the fit.
    for _ in range(3 if len(with_gaps) else 0):
        fitted = basis @ (basis.T @ filled[:, with_gaps])
        filled[:, with_gaps] = np.where(gaps[:, with_gaps], fitted, filled[:, with_gaps])
    squares, total = (basis.T @ filled) ** 2, np.einsum("ij,ij->j", filled, filled)
    by_known, by_all = total - squares[:known].sum(axis=0), total - squares.sum(axis=0)
    counts = (~gaps).sum(axis=0)
    rows = np.maximum(counts, 1)
    return np.maximum(by_known / rows, 1e-12), np.maximum(by_all / rows, 1e-12), counts


def _screening_spans(series: Series, source: Variable) -> tuple[Ints, list[tuple[int, int]]]:
    """The rows to screen on, and the first and last row of each block around them, earliest first."""
    for reach in reversed(_REACHES[:-1]):
        rows = np.flatnonzero(_complete(series, source, -reach, reach))
        ahead = [(row, row) for row in range(1, min(reach, _SCREENED_SINGLY) + 1)]
        ahead += [(far // 2 + 1, far) for far in _REACHES if _SCREENED_SINGLY < far <= reach]
        share = _LEAST_SHARE_SCREENED if reach > 1 else 0
        if len(rows) >= max(FEWEST_ROWS + 6 * len(ahead), share * np.sum(~source.missing)):
            behind = [(-last, -first) for first, last in reversed(ahead)]
            return rows[:: len(rows) // _MOST_ROWS_FITTED + 1], [*behind, (0, 0), *ahead]
    return rows, []


def _complete(series: Series, source: Variable, first: int, last: int) -> Mask:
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

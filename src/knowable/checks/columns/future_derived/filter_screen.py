"""Shortlists pairs of columns for `filters.py`, and ranks the columns by how raw they look."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask, Variable

from .filter_fit import MOST_ROWS_FITTED, REACHES, complete
from .formula import FEWEST_ROWS, tolerance
from .series import Series

# Pairs are screened on single rows up to this far away, and on means of blocks of rows beyond it.
_SCREENED_SINGLY = 4
# The screen's reach must leave this share of the rows, since entities' ends and gaps cost rows.
_LEAST_SHARE_SCREENED = 0.3
# A pair is shortlisted if later rows take away at least a quarter of what the known rows leave of
# the column's variance, and at most this share of it then remains. Both are lenient, as the blocks
# of rows only roughly follow the weights.
_MOST_OF_KNOWN = 0.75
_MOST_LEFT = 0.5
# The known rows of a source leave at most this share of a trailing filter of it.
_MOST_LEFT_BY_KNOWN = 0.2
# The source of a family of filters accounts for at least this share of what its best member does.
_LEAST_COVERAGE = 0.8
# Independent values take steps of 1.41 deviations. With larger ones than this, a column is a difference.
_LARGEST_RAW_STEPS = 1.55
# Columns whose steps are within this share of each other's size are equally rough.
_EQUALLY_ROUGH = 0.97


@dataclass(frozen=True)
class Shortlist:
    ahead: dict[Variable, dict[Variable, float]]
    """For each column, the sources whose later rows explain it, with the share that they leave."""
    behind: dict[Variable, dict[Variable, float]]
    """The same, for the sources whose known rows do."""
    rawest_first: list[Variable]
    """The features that are in a pair of `ahead`."""


def shortlist(
    series: Series,
    columns: Sequence[Variable],
    features: Sequence[Variable],
    target: Variable | None,
) -> Shortlist:
    """The sources of `columns` are sought among `features` and the `target`."""
    ahead: dict[Variable, dict[Variable, float]] = {feature: {} for feature in features}
    behind: dict[Variable, dict[Variable, float]] = {feature: {} for feature in features}
    coverage = dict.fromkeys(features, 0.0)
    sources = [*features, *filter(None, [target])]
    for source, by_known, by_all, is_gain in _unexplained(series, columns, sources, target):
        coverage[source] = float(np.sum(1 - by_all[by_all < _MOST_LEFT]))
        needs_later_rows = is_gain & (by_all < np.minimum(_MOST_OF_KNOWN * by_known, _MOST_LEFT))
        for index in np.flatnonzero(needs_later_rows).tolist():
            ahead[columns[index]][source] = by_all[index]
        for index in np.flatnonzero(by_known < _MOST_LEFT_BY_KNOWN).tolist():
            behind[columns[index]][source] = by_known[index]
    paired = {each for column in ahead for source in ahead[column] for each in (column, source)}
    # A column that is in no such pair can still be the source of both columns of one.
    paired |= {source for column in paired for source in behind.get(column, ())}
    ranked = _rawest_first(series, [each for each in features if each in paired], coverage)
    return Shortlist(ahead, behind, ranked)


def _rawest_first(
    series: Series, features: Sequence[Variable], coverage: dict[Variable, float]
) -> list[Variable]:
    """Filters of one source are filters of each other too, and only the source tells the present.

    It accounts for its smoothed columns and for its differences, and is rougher than the former.
    """
    roughness = {}
    for feature in features:
        steps = float(np.nanstd(series.steps(feature.values)) / np.nanstd(feature.values))
        roughness[feature] = steps if steps <= _LARGEST_RAW_STEPS else 0.0
    digits = {each: np.nanstd(each.values) / np.nanmedian(tolerance(each)) for each in features}
    waiting, ranked = list(features), []
    while waiting:
        widest = max(coverage[each] for each in waiting)
        wide = [each for each in waiting if coverage[each] >= _LEAST_COVERAGE * widest]
        roughest = max(roughness[each] for each in wide)
        rough = [each for each in wide if roughness[each] >= _EQUALLY_ROUGH * roughest]
        # What was measured has fewer digits than what was computed, and otherwise comes first.
        ranked.append(min(rough, key=lambda each: np.round(np.log10(digits[each]))))
        waiting.remove(ranked[-1])
    return ranked


def _unexplained(
    series: Series,
    columns: Sequence[Variable],
    sources: Sequence[Variable],
    target: Variable | None,
) -> Iterator[tuple[Variable, Floats, Floats, Mask]]:
    """For each source, the share of each column's variance that its known rows leave, and that all do.

    One projection serves every column. The mask says where the second share is less beyond chance.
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
        yield source, by_known, by_all, is_gain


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
    for reach in reversed(REACHES[:-1]):
        rows = np.flatnonzero(complete(series, source, -reach, reach))
        ahead = [(row, row) for row in range(1, min(reach, _SCREENED_SINGLY) + 1)]
        ahead += [(far // 2 + 1, far) for far in REACHES if _SCREENED_SINGLY < far <= reach]
        share = _LEAST_SHARE_SCREENED if reach > 1 else 0
        if len(rows) >= max(FEWEST_ROWS + 6 * len(ahead), share * np.sum(~source.missing)):
            behind = [(-last, -first) for first, last in reversed(ahead)]
            return rows[:: len(rows) // MOST_ROWS_FITTED + 1], [*behind, (0, 0), *ahead]
    return rows, []

"""Shortlists windows for `windows.py`, without trying each of them on the whole table.

Thousands of windows are possible for each pair of columns. So all of them are computed at just a
few rows, the *anchors*, and only those that give a column's values there are passed on.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from knowable.stats.variables import Floats, Ints, Variable

from .formula import tolerance
from .series import USUAL_SIZES, Series, Statistic, Window, summarise

# The furthest row that a window may read: a year of daily rows, and a little more.
REACH = 370
# A wrong window hardly fits a dozen rows, and there are two dozen so that either half can decide.
_ANCHORS = 24
# A dropped row spoils the anchors near it. So a column whose values mostly differ is also tried on
# this many spare sets of three rows, which are enough to tell windows apart for such a column.
_SPARE_SETS = 6
# Columns that are empty or constant at the anchors get new ones. Each round computes every window
# again, so there are only a few.
_ROUNDS = 6
# A sum of n values that were rounded afterwards is out by about sqrt(n) of their rounding. This
# allows for some sixty values.
_SOURCE_ROUNDING_STEPS = 8
# One anchor may be missed only if this many differ from the column's median. With fewer, a window
# that is constant would all but fit.
_FEWEST_UNUSUAL = 4
# Libraries differ in what a window holds beside a gap, so anchors avoid five rows on either side.
_ROWS_AROUND_GAP = 11
# Where values seldom change, hundreds of windows fit the anchors. For speed, only this many are
# then ranked on further rows.
_MOST_RANKED = 400
# They are ranked on this many changes of the column, each of which shows a window that is misplaced.
_CHANGES = 32
# These statistics cannot be had from running totals, so they are tried only at the usual sizes.
_COSTLY: tuple[Statistic, ...] = ("minimum", "maximum", "median", "standard deviation")


def _spans(*sizes: int) -> list[tuple[int, int]]:
    """The first and last rows of trailing, centred and forward windows, with or without row 0."""
    spans = []
    for size in sizes:
        for last in (0, -1, (size - 1) // 2, size // 2, size - 1, size):
            spans.append((last - size + 1, last))
    return list(dict.fromkeys(spans))


# Sums and means are cheap. They are tried at every size, and in every position within ten rows.
_NEAR_SPANS = [(first, last) for first in range(-10, 10) for last in range(first + 1, 11)]
_SUM_SPANS = np.array(list(dict.fromkeys([*_spans(*range(2, REACH)), *_NEAR_SPANS])))
_WINDOWS = [
    *(Window("value", offset, offset) for offset in range(-REACH, REACH + 1)),
    *(Window("mean", int(first), int(last)) for first, last in _SUM_SPANS),
    *(Window("sum", int(first), int(last)) for first, last in _SUM_SPANS),
    *(Window(kind, *span) for size in USUAL_SIZES for kind in _COSTLY for span in _spans(size)),
]


def candidates(
    series: Series, rows: Ints, columns: Sequence[Variable], sources: Sequence[Variable], seed: int
) -> Iterator[tuple[Variable, Variable, Window, int]]:
    """Each column with a source and a window that give it at the anchors, and the misses: 0 or 1.

    The variables hold the series' first rows, and the anchors are chosen among `rows` of those.
    """
    rng = np.random.default_rng(seed)
    # Any weights would do: they reduce the values at several anchors to one number.
    weights = rng.uniform(1, 2, _ANCHORS)
    tolerances = {variable: tolerance(variable) for variable in sources}
    for anchors, anchored in _choose_anchors(series, rows, columns, rng):
        observed = np.array([column.values[anchors] for column in anchored])
        column_slack = np.array([tolerances[column][anchors] for column in anchored])
        # Running totals, from which sums and spreads come, can lose half of the sixteen digits.
        column_slack += 1e-8 * np.abs(observed)
        unusual = (observed != np.median(observed, axis=1, keepdims=True)).sum(axis=1)
        # A full set of anchors is searched in two halves, since one odd cell spoils only one.
        is_full = len(anchors) == _ANCHORS
        parts = [slice(0, None, 2), slice(1, None, 2)] if is_full else [slice(len(anchors))]
        for source in sources:
            computed = _every_window(series.around(source.values, anchors, -REACH, REACH))
            slack = column_slack
            if not source.whole:
                slack = slack + _SOURCE_ROUNDING_STEPS * tolerances[source][anchors]
            by_part = [
                close_windows(computed[part], observed[:, part], slack[:, part], weights[part])
                for part in parts
            ]
            for index, (column, *close) in enumerate(zip(anchored, *by_part, strict=True)):
                if column.column == source.column or not any(map(len, close)):
                    continue
                windows = np.unique(np.concatenate(close))
                errors = np.abs(computed[:, windows] - observed[index, :, None])
                misses = len(anchors) - (errors <= slack[index, :, None]).sum(axis=0)
                allowed = 1 if is_full and unusual[index] >= _FEWEST_UNUSUAL else 0
                for fitting in np.flatnonzero(misses <= allowed):
                    yield column, source, _WINDOWS[windows[fitting]], int(misses[fitting])


def likeliest(
    series: Series, column: Variable, tried: Sequence[tuple[Variable, Window]], most: int
) -> list[tuple[Variable, Window]]:
    """The `most` sources and windows that do best on rows where the column changes."""
    if len(tried) <= most:
        return list(tried)
    changes = np.flatnonzero(np.abs(np.diff(column.values)) > 0)
    changes = changes[:: len(changes) // _CHANGES + 1]
    rows = np.union1d(changes, changes + 1)
    observed, slack = column.values[rows], tolerance(column)[rows]

    def misses(candidate: tuple[Variable, Window]) -> int:
        source, window = candidate
        computed = series.evaluate(window, source.values, rows)
        return int(np.sum(~(np.abs(computed - observed) <= slack)))

    return sorted(tried[:_MOST_RANKED], key=misses)[:most]


def close_windows(computed: Floats, observed: Floats, slack: Floats, weights: Floats) -> list[Ints]:
    """For each column that is `observed`, the windows with about its weighted sum over the anchors."""
    sums = weights @ computed
    order = np.argsort(sums)
    wanted, margin = observed @ weights, slack @ weights
    lows = sums[order].searchsorted(wanted - margin, "left")
    highs = sums[order].searchsorted(wanted + margin, "right")
    return [order[low:high] for low, high in zip(lows, highs, strict=True)]


def _choose_anchors(
    series: Series, rows: Ints, columns: Sequence[Variable], rng: np.random.Generator
) -> Iterator[tuple[Ints, list[Variable]]]:
    """Rows far from their entity's ends, with the columns that are filled in and vary on them."""
    room = np.minimum(np.minimum(series.before[rows], series.after[rows]), REACH)
    waiting = list(columns)
    for attempt in range(_ROUNDS):
        if not waiting:
            return
        gaps = np.sum([column.missing[rows] for column in waiting], axis=0)
        beside_gaps = np.convolve(gaps, np.ones(_ROWS_AROUND_GAP), "same") > 0
        best_first = rows[np.lexsort((rng.random(len(rows)), -room, beside_gaps, gaps))]
        anchors = best_first[:_ANCHORS] if attempt == 0 else _anchors_for(waiting[0], best_first)
        ready = [column for column in waiting if np.ptp(column.values[anchors]) > 0]
        if attempt > 0:
            # The first column has had anchors of its own, and gets no further try.
            waiting.pop(0)
        waiting = [column for column in waiting if column not in ready]
        if ready:
            yield anchors, ready
        # With one value for every four rows, a column hardly matches three of them by chance.
        if distinct := [column for column in ready if len(column.levels) > len(rows) / 4]:
            # The spares are scattered over the best third of the rows, away from any one fault.
            spares = rng.permutation(best_first[: len(best_first) // 3])[: 3 * _SPARE_SETS]
            for spare_set in np.array_split(spares, _SPARE_SETS):
                filled = [column for column in distinct if not column.missing[spare_set].any()]
                if filled and len(spare_set) > 1:
                    yield spare_set, filled


def _anchors_for(column: Variable, best_first: Ints) -> Ints:
    """Anchors for a column that is sparse or nearly constant, with rows on which it is neither."""
    filled = best_first[~column.missing[best_first]]
    unusual = filled[column.values[filled] != np.nanmedian(column.values[best_first])]
    return np.union1d(filled[: _ANCHORS // 2], unusual[: _ANCHORS // 2])


def _every_window(around: Floats) -> Floats:
    """Each of `_WINDOWS`, in that order, at each anchor, from the values `around` the anchor."""
    leading_zero = ((0, 0), (1, 0))
    totals = np.pad(np.nan_to_num(around).cumsum(axis=1), leading_zero)
    counts = np.pad((~np.isnan(around)).cumsum(axis=1), leading_zero)
    start, stop = _SUM_SPANS[:, 0] + REACH, _SUM_SPANS[:, 1] + REACH + 1
    count = counts[:, stop] - counts[:, start]
    sums = np.where(count > 0, totals[:, stop] - totals[:, start], np.nan)
    parts = [around, sums / np.maximum(count, 1), sums]
    for size in USUAL_SIZES:
        offsets = np.array([np.arange(first, last + 1) for first, last in _spans(size)])
        cells = around[:, offsets + REACH]
        parts += [summarise(statistic, cells) for statistic in _COSTLY]
    return np.hstack(parts)

"""Finds candidate windows by their values at a few rows, without trying each on the whole table."""

from collections.abc import Iterator, Sequence

import numpy as np

from knowable.stats.variables import Floats, Ints, Variable

from .formula import tolerance
from .series import Series, Statistic, Window, summarise

REACH = 370
_ANCHORS, _SPARES = 24, 18
_ROUNDS = 6
# A sum of n values that were rounded afterwards is out by about sqrt(n) of their rounding.
_SOURCE_STEPS = 8
# An anchor may be an odd cell only if this many others say more than the commonest value.
_FEWEST_UNUSUAL = 4
# Libraries differ in what a window holds beside a gap, so anchors avoid this many rows around one.
_NEIGHBOURS = 11
# Where values seldom change, hundreds of windows fit the anchors. Rows that do change part them.
_MOST_SORTED, _CHANGES = 400, 32
_USUAL_SIZES = (*range(2, 16), 20, 21, 24, 25, 28, 30, 31, 50, 60, 61, 90, 100)


def _spans(sizes: Sequence[int]) -> list[tuple[int, int]]:
    """Trailing, centred and forward windows, with and without the present row."""
    lasts = (
        (size, last)
        for size in sizes
        for last in (0, -1, (size - 1) // 2, size // 2, size - 1, size)
    )
    return list(dict.fromkeys((last - size + 1, last) for size, last in lasts))


_SHORT = [(first, last) for first in range(-10, 10) for last in range(first + 1, 11)]
_ADDED = np.array(list(dict.fromkeys([*_spans(range(2, REACH)), *_SHORT])))
_RANKED: tuple[Statistic, ...] = ("minimum", "maximum", "median", "standard deviation")
WINDOWS = [
    *(Window("value", offset, offset) for offset in range(-REACH, REACH + 1)),
    *(Window("mean", int(first), int(last)) for first, last in _ADDED),
    *(Window("sum", int(first), int(last)) for first, last in _ADDED),
    *(Window(kind, *span) for size in _USUAL_SIZES for kind in _RANKED for span in _spans([size])),
]


def candidates(
    series: Series, rows: Ints, columns: Sequence[Variable], sources: Sequence[Variable], seed: int
) -> Iterator[tuple[Variable, Variable, Window, int]]:
    """Each column with a source and a window that give it at some of `rows`, and the misses: 0 or 1.

    The variables hold the series' first rows, and `rows` are among them.
    """
    rng = np.random.default_rng(seed)
    # Any weights would do: they reduce the values at several anchors to one number.
    weights = rng.uniform(1, 2, _ANCHORS)
    tolerances = {variable: tolerance(variable) for variable in sources}
    for anchors, anchored in _anchor(series, rows, columns, rng):
        seen = np.array([column.values[anchors] for column in anchored])
        own = np.array([tolerances[column][anchors] for column in anchored])
        # Running totals, from which sums and spreads come, lose some digits.
        own += 1e-8 * np.abs(seen)
        unusual = (seen != np.median(seen, axis=1, keepdims=True)).sum(axis=1)
        # One odd cell spoils only one half of the anchors.
        halves = (
            [slice(0, None, 2), slice(1, None, 2)] if len(anchors) == _ANCHORS else [slice(None)]
        )
        for source in sources:
            table = _tabulate(series.around(source.values, anchors, -REACH, REACH))
            slack = own if source.whole else own + _SOURCE_STEPS * tolerances[source][anchors]
            nearby = [
                _nearby(table[half], seen[:, half], slack[:, half], weights[: len(anchors)][half])
                for half in halves
            ]
            for place, (column, *parts) in enumerate(zip(anchored, *nearby, strict=True)):
                if column.column == source.column or not any(map(len, parts)):
                    continue
                near = np.unique(np.concatenate(parts))
                fits = np.abs(table[:, near] - seen[place, :, None]) <= slack[place, :, None]
                misses = len(anchors) - fits.sum(axis=0)
                most = int(len(halves) > 1 and unusual[place] >= _FEWEST_UNUSUAL)
                for at in np.flatnonzero(misses <= most):
                    yield column, source, WINDOWS[near[at]], int(misses[at])


def likeliest(
    series: Series, column: Variable, tried: Sequence[tuple[Variable, Window]], most: int
) -> list[tuple[Variable, Window]]:
    """The `most` sources and windows that do best on rows where the column changes."""
    if len(tried) <= most:
        return list(tried)
    changes = np.flatnonzero(np.abs(np.diff(column.values)) > 0)
    changes = changes[:: len(changes) // _CHANGES + 1]
    rows = np.union1d(changes, changes + 1)
    seen, slack = column.values[rows], tolerance(column)[rows]

    def misses(candidate: tuple[Variable, Window]) -> int:
        source, window = candidate
        computed = series.evaluate(window, source.values, rows)
        return int(np.sum(~(np.abs(computed - seen) <= slack)))

    return sorted(tried[:_MOST_SORTED], key=misses)[:most]


def _nearby(table: Floats, seen: Floats, slack: Floats, weights: Floats) -> list[Ints]:
    """For each row of `seen`, the columns of `table` whose weighted sum is about the same."""
    signatures = weights @ table
    order = np.argsort(signatures)
    wanted, reach = seen @ weights, slack @ weights
    lows = signatures[order].searchsorted(wanted - reach, "left")
    highs = signatures[order].searchsorted(wanted + reach, "right")
    return [order[low:high] for low, high in zip(lows, highs, strict=True)]


def _anchor(
    series: Series, rows: Ints, columns: Sequence[Variable], rng: np.random.Generator
) -> Iterator[tuple[Ints, list[Variable]]]:
    """Rows far from their entity's ends, with the columns that are filled in and vary on them."""
    room = np.minimum(np.minimum(series.before[rows], series.after[rows]), REACH)
    waiting = list(columns)
    for attempt in range(_ROUNDS):
        if not waiting:
            return
        gaps = np.sum([column.missing[rows] for column in waiting], axis=0)
        beside_gaps = np.convolve(gaps, np.ones(_NEIGHBOURS), "same") > 0
        order = rows[np.lexsort((rng.random(len(rows)), -room, beside_gaps, gaps))]
        anchors = order[:_ANCHORS]
        if attempt:
            # What is left is sparse, or nearly constant: bring in the rows on which it is neither.
            lead = waiting[0].values[order]
            usable = order[~np.isnan(lead)]
            unusual = usable[waiting[0].values[usable] != np.nanmedian(lead)][: _ANCHORS // 2]
            anchors = np.union1d(usable[: _ANCHORS // 2], unusual)
        ready = [column for column in waiting if np.ptp(column.values[anchors]) > 0]
        waiting = [column for column in waiting[bool(attempt) :] if column not in ready]
        if ready:
            yield anchors, ready
        # A dropped row spoils the anchors near it. For values that all differ, a few others will do.
        if distinct := [column for column in ready if len(column.levels) > len(rows) / 4]:
            for some in np.array_split(rng.permutation(order[: len(order) // 3])[:_SPARES], 6):
                if filled := [
                    one for one in distinct if not one.missing[some].any() and len(some) > 1
                ]:
                    yield some, filled


def _tabulate(near: Floats) -> Floats:
    """Every one of `WINDOWS` at each anchor, from the values around it."""
    present = ~np.isnan(near)
    totals, counts = (
        np.pad(part.cumsum(axis=1), ((0, 0), (1, 0))) for part in (np.nan_to_num(near), present)
    )
    first, stop = _ADDED[:, 0] + REACH, _ADDED[:, 1] + REACH + 1
    count = counts[:, stop] - counts[:, first]
    sums = np.where(count > 0, totals[:, stop] - totals[:, first], np.nan)
    parts = [near, sums / np.maximum(count, 1), sums]
    for size in _USUAL_SIZES:
        cells = near[
            :, np.array([np.arange(first, last + 1) for first, last in _spans([size])]) + REACH
        ]
        parts += [summarise(statistic, cells) for statistic in _RANKED]
    return np.hstack(parts)

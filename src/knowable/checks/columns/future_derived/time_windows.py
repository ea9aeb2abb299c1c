"""Finds windows that span a length of time, as `rolling("7D", center=True)` does.

Where rows come at even steps these are windows of rows, which `windows.py` finds. Elsewhere every
usual length is computed at a few rows, the anchors, and what gives a feature there is tried on all.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from knowable.engines import Column
from knowable.findings import Length, Name, Text
from knowable.findings.repairs import Rebuilt
from knowable.stats.variables import Floats, Ints, Variable
from knowable.study.durations import DAY, HOUR, MINUTE, SECOND
from knowable.tables import Data

from .candidates import REACH, close_windows
from .direction import is_a_calendar
from .formula import (
    FEWEST_ROWS,
    MADE_FROM_TARGET,
    ONLY_AHEAD,
    Formula,
    Mended,
    Reads,
    is_settled,
    tolerance,
)
from .matching import beyond_the_past
from .ordering import excerpt_of, in_series, in_table_order, of_the_same_entity, series_of
from .series import Series, Statistic, summarise

_LENGTHS = sorted(
    {
        *(n * SECOND for n in (1, 2, 3, 5, 10, 15, 20, 30, 90)),
        *(n * MINUTE for n in (1, 2, 3, 5, 10, 15, 20, 30, 45, 90)),
        *(n * HOUR for n in (*range(1, 13), 18, 25, 36)),
        *(n * DAY for n in (*range(1, 16), 20, 21, 28, 29, 30, 31, 45, 60, 90, 91, 120, 180, 365)),
    }
)
_STATISTICS: tuple[Statistic, ...] = (
    "mean",
    "sum",
    "minimum",
    "maximum",
    "standard deviation",
    "median",
)
# A median needs a sort of each window, so it is tried only on windows within this many rows.
_MEDIAN_REACH = 16
# The anchors are looked up in sets, since a row that was dropped spoils those near it.
_ANCHOR_SETS = 4
_ANCHORS_IN_A_SET = 4
# A column of fewer values would equal some window at the anchors by chance.
_FEWEST_VALUES = 10
# This many of the windows that do best at the anchors are tried on further rows.
_MOST_TRIED = 8


@dataclass(frozen=True)
class _Span:
    """The time from `start` to `end` after the moment, in microseconds, with or without each end."""

    start: float
    end: float
    has_start: bool = False
    has_end: bool = True

    def describe(self, statistic: Statistic, source: Column) -> Text:
        placed = "centred"
        if not (self.start and self.end):
            placed = "forward" if self.end else "trailing"
        return Text(
            "a {placed} moving {statistic} of {source} over {length}",
            placed=placed,
            statistic="average" if statistic == "mean" else statistic,
            source=Name(source.name),
            length=Length(int(self.end - self.start)),
        )

    def rows(self, series: Series) -> tuple[Ints, Ints]:
        """For each row, how far away the first and the last row of its window are."""
        first = series.rows_until(self.start, inclusive=not self.has_start) + 1
        return first, series.rows_until(self.end, inclusive=self.has_end)


def _spans(length: int) -> Iterator[_Span]:
    yield _Span(-length, 0)
    for start, has_start, has_end in product((-length / 2, 0), (False, True), (True, False)):
        yield _Span(start, start + length, has_start, has_end)


def find_time_windows(data: Data, known: Mapping[Column, Formula]) -> list[Formula]:
    """`known` are the formulas that other searches found. An exact one needs no further search."""
    if len(series_of(data).order) < FEWEST_ROWS:
        return []
    excerpt = excerpt_of(data)
    steps = excerpt.series.steps(excerpt.series.moments)
    numbers = [each for each in excerpt.features if each.kind == "number" and len(each.levels) > 1]
    features = [
        each
        for each in numbers
        if len(each.levels) >= _FEWEST_VALUES and not is_settled(each.column, known)
    ]
    if not features or len(steps) < FEWEST_ROWS or not np.ptp(steps):
        return []
    sources = [each for each in numbers if not is_a_calendar(each)]
    sources += filter(None, [excerpt.target])
    formulas = []
    for feature, tried in _shortlists(excerpt.series, features, sources, excerpt.target).items():
        promising = [
            (match[1], index)
            for index, (source, statistic, span) in enumerate(tried)
            if (match := _match(excerpt.series, feature, source, statistic, span))
        ]
        if promising:
            source, statistic, span = tried[min(promising)[1]]
            formulas.append(_confirm(data, feature.column, source.column, statistic, span))
    return list(filter(None, formulas))


_Tried = tuple[Variable, Statistic, _Span]


def _shortlists(
    series: Series,
    features: Sequence[Variable],
    sources: Sequence[Variable],
    target: Variable | None,
) -> dict[Variable, list[_Tried]]:
    """For each feature, the windows that give it at a set of anchors, the best first."""
    anchors = _choose_anchors(series, features)
    spans, first, last = _spans_at(series, anchors)
    if not spans:
        return {}
    reach = int(max(-first.min(), last.max(), 1))
    observed = np.array([feature.values[anchors] for feature in features])
    slack = np.array([tolerance(feature)[anchors] for feature in features])
    slack += 1e-7 * np.abs(observed)
    weights = np.sqrt(np.arange(2, 2 + _ANCHORS_IN_A_SET))
    sets = [slice(start, None, _ANCHOR_SETS) for start in range(_ANCHOR_SETS)]
    # Any window fits a set on which the feature is constant. An empty cell makes the range NaN.
    is_usable = [np.ptp(observed[:, each], axis=1) > 0 for each in sets]
    is_ahead = np.tile([span.end > 0 for span in spans], len(_STATISTICS))
    found: dict[Variable, list[tuple[int, _Tried]]] = {}
    for source in sources:
        computed = _every_window(series.around(source.values, anchors, -reach, reach), first, last)
        if source is not target:
            computed[:, ~is_ahead] = np.nan
        close: dict[int, set[int]] = {}
        for each, usable in zip(sets, is_usable, strict=True):
            windows = close_windows(
                computed[each], observed[usable, each], slack[usable, each], weights
            )
            for index, fitting in zip(np.flatnonzero(usable).tolist(), windows, strict=True):
                if len(fitting) and features[index] is not source:
                    close.setdefault(index, set()).update(fitting.tolist())
        for index, windows_close in close.items():
            tried = np.array(sorted(windows_close))
            same = np.abs(computed[:, tried].T - observed[index]) <= slack[index]
            # A window that holds only the row itself gives any copy of the source.
            is_new = np.abs(source.values[anchors] - observed[index]) > slack[index]
            fits = (2 * same.sum(axis=1) >= len(anchors)) & np.any(same & is_new, axis=1)
            for window, hits in zip(tried[fits], same[fits].sum(axis=1), strict=True):
                statistic, span = _STATISTICS[window // len(spans)], spans[window % len(spans)]
                found.setdefault(features[index], []).append((hits, (source, statistic, span)))
    return {
        feature: [each for _, each in sorted(tried, key=lambda each: -each[0])[:_MOST_TRIED]]
        for feature, tried in found.items()
    }


def _choose_anchors(series: Series, features: Sequence[Variable]) -> Ints:
    """Rows with few empty cells that are soon followed by another, so that short windows hold both."""
    waits = np.where(series.has(1), np.diff(series.moments, append=np.inf), np.inf)
    is_late = waits > np.quantile(waits[series.has(1)], 0.5)
    gaps = np.sum([feature.missing for feature in features], axis=0)
    shuffled = np.random.default_rng(0).random(len(waits))
    return np.lexsort((shuffled, is_late, gaps))[: _ANCHOR_SETS * _ANCHORS_IN_A_SET]


def _spans_at(series: Series, anchors: Ints) -> tuple[list[_Span], Ints, Ints]:
    """The spans that mostly hold a further row and not too many, and their ends at each anchor."""
    spans = [span for length in _LENGTHS for span in _spans(length)]
    # Of spans that hold the same rows the first is named, so those closed as in pandas come first.
    spans.sort(key=lambda span: (span.has_start, not span.has_end))
    starts, ends = np.array([(span.start, span.end) for span in spans]).T
    has_start, has_end = np.array([(span.has_start, span.has_end) for span in spans]).T
    first, last = np.empty((2, len(anchors), len(spans)), dtype=np.intp)
    for index, row in enumerate(anchors):
        before = series.before[row]
        times = series.moments[row - before : row + series.after[row] + 1] - series.moments[row]
        # Moments are whole microseconds, so a quarter of one steps just past an end.
        first[index] = times.searchsorted(starts + np.where(has_start, -0.25, 0.25)) - before
        last[index] = times.searchsorted(ends + np.where(has_end, 0.25, -0.25)) - before - 1
    kept = np.any((first < 0) | (last > 0), axis=0) & (
        np.maximum(-first, last).max(axis=0) <= REACH
    )
    return [spans[index] for index in np.flatnonzero(kept)], first[:, kept], last[:, kept]


def _every_window(around: Floats, first: Ints, last: Ints) -> Floats:
    """Each of `_STATISTICS` over each span at each anchor, from the values `around` the anchor."""
    reach, anchor = around.shape[1] // 2, np.arange(len(around))[:, None]

    def total(values: Floats) -> Floats:
        totals = np.pad(np.nancumsum(values, axis=1), ((0, 0), (1, 0)))
        return np.asarray(totals[anchor, last + reach + 1] - totals[anchor, first + reach])

    def extreme(function: np.ufunc) -> Floats:
        # A window that does not hold its own row starts after it, or after the rows of its moment.
        back = function.accumulate(around[:, reach::-1], axis=1)[anchor, np.maximum(-first, 0)]
        on = function.accumulate(around[:, reach + 1 :], axis=1)[anchor, np.maximum(last - 1, 0)]
        return np.asarray(
            function(np.where(first > 0, np.nan, back), np.where(last > 0, on, np.nan))
        )

    count = total(~np.isnan(around) * 1.0)
    count[count < 1] = np.nan
    sums = total(around) + 0 * count
    moved = around - np.nan_to_num(around[:, [reach]])
    squares = np.maximum(total(moved**2) - total(moved) ** 2 / count, 0)
    spreads = np.sqrt(squares / np.where(count > 1, count - 1, np.nan))
    medians, near = np.full(first.shape, np.nan), min(reach, _MEDIAN_REACH)
    short, offsets = np.maximum(-first, last).max(axis=0) <= near, np.arange(-near, near + 1)
    inside = (first[:, short, None] <= offsets) & (offsets <= last[:, short, None])
    medians[:, short] = summarise(
        "median", np.where(inside, around[:, None, offsets + reach], np.nan)
    )
    return np.hstack([sums / count, sums, extreme(np.fmin), extreme(np.fmax), spreads, medians])


def _match(
    series: Series, feature: Variable, source: Variable, statistic: Statistic, span: _Span
) -> tuple[int, int] | None:
    first, last = span.rows(series)
    computed = series.evaluate_between(statistic, source.values, first, last)
    # Only the target is tried with a trailing window, and there the row's own label is the leak.
    known = series.rows_until(0, inclusive=span.end > 0)
    so_far = series.evaluate_between(statistic, source.values, first, np.minimum(last, known))
    return beyond_the_past(feature, computed, so_far, statistic)


def _confirm(
    data: Data, column: Column, source: Column, statistic: Statistic, span: _Span
) -> Formula | None:
    series = series_of(data)
    match = _match(series, in_series(data, column), in_series(data, source), statistic, span)
    if not match:
        return None
    from_target = source == data.examples.target
    says = of_the_same_entity(data, span.describe(statistic, source))
    reads = Reads.OPEN_LABELS if from_target else Reads.LATER_ROWS
    formula = Formula(column, says, reads, match[0], source, match[1], from_target)
    return replace(formula, mend=partial(_trailing, data, source, statistic, span))


def _trailing(data: Data, source: Column, statistic: Statistic, span: _Span) -> Mended:
    if source == data.examples.target:
        return MADE_FROM_TARGET
    if span.start >= 0:
        return ONLY_AHEAD
    series, ending_here = series_of(data), _Span(span.start - span.end, 0)
    values = in_series(data, source).values
    cells = in_table_order(
        data, series.evaluate_between(statistic, values, *ending_here.rows(series))
    )
    return Rebuilt(ending_here.describe(statistic, source), cells, (source.name,))

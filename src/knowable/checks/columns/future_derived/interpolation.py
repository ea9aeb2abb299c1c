"""Finds gaps that were filled from the value after them: along a line, backwards, or by the nearest.

Another column may show where the gaps were: the raw one, or a flag. The fills can then be computed
again. Without one, only a straight line leaves a trace, and that makes a suspect.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from knowable.engines import Column
from knowable.findings import Name, Text
from knowable.findings.repairs import Rebuilt
from knowable.stats.variables import Floats, Ints, Mask, Variable
from knowable.tables import Data

from .formula import FEWEST_ROWS, MADE_FROM_TARGET, Formula, Mended, Reads, agrees, tolerance
from .ordering import excerpt_of, in_series, in_table_order, of_the_same_entity, series_of
from .raw_columns import raw_columns
from .series import Series

# So many filled cells must differ from the value before their gap. In a column of many values, one
# hardly fits by chance. In a column of few, each does about half of the time.
_FEWEST_FILLS = 3
_FEWEST_COARSE_FILLS = 20
_MANY_VALUES = 20
# A row that was dropped afterwards spoils the fills beside it, so a near match may miss this share.
_MOST_MISSED = 0.2
# A flag marks gaps only if less than this share of the other rows look as if they were filled.
_MOST_TRACES_ELSEWHERE = 0.3
# With nothing to show the gaps, it takes this many straight runs, with as many different slopes.
_FEWEST_RUNS = 10
# Rows that have more decimals than all others are better evidence, and fewer of them will do.
_FEWEST_FINER_RUNS = 4
# Rows on a line are held against those that miss it by up to this many further steps of rounding,
# and must be this many times as frequent.
_STEPS_BESIDE = 3
_LEAST_EXCESS = 3
# Within a step of the line lie five half-steps, and each further step adds four.
_ODDS_OF_THE_LINE = 5 / (4 * _STEPS_BESIDE)
# A smooth curve is straight up to its rounding. The bends between lines are this many steps and more.
_SHARP_BEND = 5
# That excess must be as unlikely as this by chance, since every numeric column is tested.
_CHANCE_OF_EXCESS = 1e-7
# The chance at which a line's steps count as smaller than the column's others.
_CHANCE_OF_SMALLER_STEPS = 0.05

_BY_ROW, _BY_TIME = "linear interpolation by row", "linear interpolation by time"


@dataclass(frozen=True, eq=False)
class _Gaps:
    """Some rows, each with the nearest row before it and after it that has a value of its own."""

    rows: Ints
    before: Ints
    after: Ints

    @classmethod
    def among(cls, series: Series, own: Mask) -> "_Gaps":
        before, after = _last_with(own), len(own) - 1 - _last_with(own[::-1])[::-1]
        rows = np.arange(len(own))
        inside = ~own & (rows - before <= series.before) & (after - rows <= series.after)
        return cls(rows[inside], before[inside], after[inside])

    def fills(self, series: Series, values: Floats) -> dict[str, Floats]:
        """What each method puts in the gaps."""
        start, end, times = values[self.before], values[self.after], series.moments
        by_row = (self.rows - self.before) / (self.after - self.before)
        lasts = times[self.after] - times[self.before]
        by_time = (times[self.rows] - times[self.before]) / np.where(lasts > 0, lasts, np.nan)
        return {
            _BY_ROW: start + by_row * (end - start),
            _BY_TIME: start + by_time * (end - start),
            "the next value (a back-fill)": end,
            "the mean of the values on either side": (start + end) / 2,
            "the nearest value": np.where(by_row > 0.5, end, start),
            "the nearest value in time": np.where(by_time > 0.5, end, start),
        }


def find_interpolations(data: Data, known: Mapping[Column, Formula]) -> list[Formula]:
    """`known` are the formulas that other searches found, which explain any straight runs."""
    if len(series_of(data).order) < FEWEST_ROWS:
        return []
    excerpt = excerpt_of(data)
    numbers = [each for each in excerpt.features if each.kind == "number"]
    columns = [*numbers, *filter(None, [excerpt.target])]
    raws, flags = raw_columns(numbers, columns), _flags(numbers)
    formulas = []
    for feature in numbers:
        markers = [(raw, np.nan) for raw in raws.get(feature, ())]
        markers += _likely_flags(excerpt.series, feature, flags)
        found = (_beside_marker(data, feature, *marker) for marker in markers)
        formula = next(filter(None, found), None)
        is_unexplained = not formula and feature.column not in known
        if is_unexplained and _straight_runs(excerpt.series, feature):
            formula = _from_straight_runs(data, feature.column)
        if formula:
            formulas.append(formula)
    return formulas


def _flags(numbers: Sequence[Variable]) -> tuple[list[tuple[Variable, float]], Floats]:
    """Each value of each column that has just two, and a matrix of the rows that hold it."""
    flags = [(each, level) for each in numbers if len(each.levels) == 2 for level in each.levels]
    return flags, np.array([each.values == level for each, level in flags], dtype=float)


def _likely_flags(
    series: Series, feature: Variable, flags: tuple[list[tuple[Variable, float]], Floats]
) -> list[tuple[Variable, float]]:
    """The flags on whose rows the feature mostly lies on a line, or repeats the next value."""
    markers, marked = flags
    if not markers or len(feature.levels) < _MANY_VALUES:
        return []
    traces = np.zeros(len(feature.values), dtype=bool)
    traces[:-1] = np.diff(feature.values) == 0
    for method in (_BY_ROW, _BY_TIME):
        traces |= np.abs(_off_the_line(series, feature, method)) <= 2 * tolerance(feature)
    inner = series.has(-1) & series.has(1) & ~feature.missing
    shares = (marked @ (traces & inner)) / np.maximum(marked @ inner, 1)
    # A counter or a level series has such traces on most rows, whichever are marked.
    elsewhere = ((1 - marked) @ (traces & inner)) / np.maximum((1 - marked) @ inner, 1)
    is_likely = (shares >= 1 - _MOST_MISSED) & (elsewhere < _MOST_TRACES_ELSEWHERE)
    return [markers[index] for index in np.argsort(-shares)[:3] if is_likely[index]]


def _beside_marker(data: Data, sampled: Variable, marker: Variable, level: float) -> Formula | None:
    """The gaps are where `marker` has the `level`, which for a raw column is NaN."""
    series = series_of(data)
    feature, marks = in_series(data, sampled.column), in_series(data, marker.column)
    is_raw = bool(np.isnan(level))
    own = ~marks.missing if is_raw else (marks.values != level) & ~feature.missing
    values = marks.values if is_raw else feature.values
    gaps = _Gaps.among(series, own)
    if not len(gaps.rows):
        return None

    def equal(fills: Floats, slack: Floats | float) -> Mask:
        computed = np.full(len(values), np.nan)
        computed[gaps.rows] = fills
        return agrees(feature, computed, ~np.isnan(computed), slack)[0][gaps.rows]

    # Where a gap's ends are known only as they were rounded, the line between them is as rough.
    slack = 0.0 if is_raw and marks.whole else tolerance(feature)
    judged = ~feature.missing[gaps.rows] & (series.moments[gaps.after] > series.moments[gaps.rows])
    carried_on = equal(values[gaps.before], 0.0)
    fewest = _FEWEST_FILLS if len(feature.levels) >= _MANY_VALUES else _FEWEST_COARSE_FILLS
    results = []
    for method, fills in gaps.fills(series, values).items():
        is_line = method in (_BY_ROW, _BY_TIME) and not feature.whole
        same = equal(fills, slack if is_line else 0.0) & judged
        misses, telling = int(np.sum(judged & ~same)), int(np.sum(same & ~carried_on))
        if telling >= fewest and misses <= _MOST_MISSED * (telling + misses):
            results.append((misses, int(same.sum()), method))
    if not results:
        return None
    misses, rows, method = min(results, key=lambda result: result[0])
    template = "{marker} with its gaps filled by {method}"
    if not is_raw:
        template = "a series whose gaps, which {marker} marks, were filled by {method}"
    says = Text(template, marker=Name(marker.name), method=method)
    from_target = marker.column == data.examples.target
    formula = Formula(feature.column, says, Reads.LATER_ROWS, rows, marker.column, misses)
    if from_target:
        return replace(formula, from_target=True, mend=lambda: MADE_FROM_TARGET)
    return replace(
        formula, mend=partial(_carried_forward, data, feature.values, own, (marker.name,))
    )


def _from_straight_runs(data: Data, column: Column) -> Formula | None:
    feature = in_series(data, column)
    if not (found := _straight_runs(series_of(data), feature)):
        return None
    method, on_line = found
    says = Text("a series whose gaps were filled by {method} between values", method=method)
    doubt = Text(
        "{n:row} lie on the line between their neighbours, which is far more than chance gives. "
        "No column shows where the gaps were, so it is no proof.",
        n=int(on_line.sum()),
    )
    return Formula(
        column,
        of_the_same_entity(data, says),
        Reads.LATER_ROWS,
        int(on_line.sum()),
        doubt=doubt,
        mend=partial(_carried_forward, data, feature.values, ~on_line & ~feature.missing, ()),
    )


def _straight_runs(series: Series, feature: Variable) -> tuple[str, Mask] | None:
    """The method of interpolation that the column shows, and the rows that it seems to have filled."""
    if len(feature.levels) < _MANY_VALUES:
        return None
    found = list(_runs_by_method(series, feature))
    return max(found, key=lambda each: each[1].sum(), default=None)


def _runs_by_method(series: Series, feature: Variable) -> Iterator[tuple[str, Mask]]:
    # A row and the line through its neighbours may each have been rounded by half a step.
    step = 2 * tolerance(feature)
    rises = np.where(series.has(1), np.diff(feature.values, append=np.nan), np.nan)
    # On a level stretch, a line cannot be told from a value that was carried forward.
    slopes = (np.abs(rises) > 2 * step) & (np.abs(np.roll(rises, 1)) > 2 * step)
    slopes &= series.has(-1) & (np.diff(series.moments, append=np.nan) > 0)
    for method in (_BY_ROW, _BY_TIME):
        off = np.abs(_off_the_line(series, feature, method))
        on_line = off <= step
        sloping = on_line & slopes
        starts = sloping & ~np.roll(sloping, 1)
        # A counter rises along one line, or along the same one after each reset.
        different = len(np.unique(np.round(rises[starts] / np.maximum(step[starts], 1e-9) / 2)))
        if different < _FEWEST_FINER_RUNS:
            continue
        bends = feature.take(off > step)
        if len(bends.levels) < _FEWEST_RUNS:
            continue
        grid = 2 * float(np.median(tolerance(bends)))
        if grid > 5 * np.median(step[sloping]) and _have_more_decimals(feature, bends, starts):
            yield method, on_line
        elif different >= _FEWEST_RUNS and np.median((off / step)[off > step]) > _SHARP_BEND:
            width = np.maximum(step, grid)
            beside = slopes & (off > step) & (off <= step + _STEPS_BESIDE * width)
            is_excess = _are_too_many(starts.sum(), beside.sum() * _ODDS_OF_THE_LINE)
            is_excess &= _are_too_many(starts.sum(), _midway_by_chance(series, feature, step))
            if is_excess and _are_gentle(rises, on_line, starts, step):
                yield method, sloping


def _have_more_decimals(feature: Variable, bends: Variable, runs: Mask) -> bool:
    """Whether rows on the lines have decimals that no measured value has."""
    decimals = next((each.decimals for each in bends.roundings if each.decimals is not None), None)
    if decimals is None:
        return False
    finer = np.abs(feature.values - feature.values.round(decimals)) > feature.error
    return bool(np.sum(finer & runs) >= _FEWEST_FINER_RUNS)


def _midway_by_chance(series: Series, feature: Variable, step: Floats) -> float:
    """How many rows lie midway between two others that are near, but not their two neighbours.

    Where round values are favoured, a row is often midway between any two.
    """
    counts = []
    for first, last in ((-2, 1), (-1, 2), (-2, 2), (-3, 3)):
        before, after = np.roll(feature.values, -first), np.roll(feature.values, -last)
        midway = np.abs(feature.values - (before + after) / 2) <= step
        # Rows that are all on one long line are no coincidence.
        midway &= (
            np.abs(2 * feature.values - np.roll(feature.values, 1) - np.roll(feature.values, -1))
            > 2 * step
        )
        inside = series.has(first) & series.has(last)
        counts.append(
            np.sum(midway & inside & (np.abs(after - before) > 4 * step)) / max(inside.mean(), 0.1)
        )
    return float(max(counts))


def _are_too_many(runs: int, by_chance: float) -> bool:
    from scipy.special import pdtrc

    # The count by chance is an estimate itself, so it is raised by its standard error.
    expected = by_chance + np.sqrt(by_chance + 1)
    return bool(runs >= _LEAST_EXCESS * expected and pdtrc(runs - 1, expected) < _CHANCE_OF_EXCESS)


def _are_gentle(rises: Floats, on_line: Mask, runs: Mask, step: Floats) -> bool:
    """Whether the lines rise and fall, and by less than the column's other steps.

    Interpolation spreads one change over several rows. A running total or a moving average of
    repeated values has straight runs too, but those are as steep as the rest of it.
    """
    from scipy.stats import mannwhitneyu

    others = np.abs(rises[~on_line & ~np.roll(on_line, -1) & (np.abs(rises) > 2 * step)])
    goes_both_ways = 0.2 < np.mean(rises[runs] > 0) < 0.8
    if not goes_both_ways or len(others) < _FEWEST_RUNS:
        return False
    test = mannwhitneyu(np.abs(rises[runs]), others, alternative="less")
    return bool(test.pvalue < _CHANCE_OF_SMALLER_STEPS)


def _off_the_line(series: Series, feature: Variable, method: str) -> Floats:
    """How far each row lies from the line through the rows on either side of it."""
    rows = np.flatnonzero(series.has(-1) & series.has(1))
    line = _Gaps(rows, rows - 1, rows + 1).fills(series, feature.values)[method]
    off = np.full(len(feature.values), np.nan)
    off[rows] = feature.values[rows] - line
    return off


def _last_with(own: Mask) -> Ints:
    """For each row, the latest up to it that has a value of its own, or -1."""
    return np.maximum.accumulate(np.where(own, np.arange(len(own)), -1))


def _carried_forward(data: Data, values: Floats, own: Mask, reads: tuple[str, ...]) -> Mended:
    latest = _last_with(own)
    inside = np.arange(len(own)) - latest <= series_of(data).before
    cells = in_table_order(data, np.where(inside, values[latest], np.nan))
    return Rebuilt(Text("filled in each gap with the last value before it"), cells, reads)

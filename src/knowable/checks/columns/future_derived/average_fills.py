"""Finds gaps that were filled with an average of rows that come later, beside the raw column.

The average is that of a window around the gap, or of all rows of its entity or its period.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from knowable.engines import Column
from knowable.findings import Name, Text
from knowable.findings.repairs import Rebuilt
from knowable.stats.variables import Floats, Mask, Variable
from knowable.tables import Data

from .aggregates import Grouping, groupings
from .formula import Formula, Mended, Reads, tolerance
from .groups import RunningSummary, Summary
from .matching import beyond_the_past
from .ordering import of_the_same_entity, series_of, whole_column
from .scopes import training_rows
from .series import Statistic, centred_windows

_AVERAGES: tuple[Statistic, ...] = ("mean", "median")
# So many fills must differ from what the earlier rows give. In a column of few values, many more.
_FEWEST_FILLS = 5
_FEWEST_COARSE_FILLS = 20
_MANY_VALUES = 20
# Windows are shortlisted on this many gaps, and groups on this many rows.
_GAPS_TRIED = 24
_ROWS_TRIED = 5000
# A group has one fill, but for the few gaps that were filled in another way.
_MOST_FILLS_CHANGED = 0.1


def find_average_fills(data: Data, pairs: Sequence[tuple[Column, Column]]) -> list[Formula]:
    """Each of the `pairs` is a feature and its raw column."""
    if not pairs:
        return []
    ways, formulas = list(groupings(data)), []
    for column, raw_column in pairs:
        feature, raw = whole_column(data, column), whole_column(data, raw_column)
        fills = replace(feature, values=np.where(raw.missing, feature.values, np.nan))
        if len(fills.levels) < 2:
            continue
        fewest = _FEWEST_FILLS if len(raw.levels) >= _MANY_VALUES else _FEWEST_COARSE_FILLS
        found = [each for way in ways for each in _from_group(data, way, fills, raw, fewest)]
        if data.examples.time_column:
            found += _from_window(data, fills, raw, fewest)
        if found:
            formulas.append(min(found, key=lambda formula: formula.misses))
    return formulas


def _from_window(data: Data, fills: Variable, raw: Variable, fewest: int) -> Iterator[Formula]:
    series = series_of(data)
    fills, values = fills.take(series.order), raw.values[series.order]
    gaps = np.flatnonzero(~fills.missing)
    gaps = gaps[:: len(gaps) // _GAPS_TRIED + 1]
    observed, slack = fills.values[gaps], tolerance(fills.take(gaps))
    hits = {
        window: np.sum(np.abs(cells - observed) <= slack)
        for window, cells in series.evaluate_each(centred_windows(_AVERAGES), values, gaps).items()
    }
    window = max(hits, key=hits.__getitem__)
    if 2 * hits[window] <= len(gaps):
        return
    known = series.rows_until(0, inclusive=True)
    first, last = -np.minimum(series.before, -window.first), np.minimum(known, window.last)
    so_far = series.evaluate_between(window.statistic, values, first, last)
    computed = series.evaluate(window, values)
    if match := beyond_the_past(fills, computed, so_far, window.statistic, fewest):
        fair = np.full(len(raw.values), np.nan)
        fair[series.order] = series.evaluate(window.ending_now, values)
        says = of_the_same_entity(data, window.describe(Name(raw.name)))
        yield _found(data, fills, raw, says, Reads.LATER_ROWS, match, fair)


def _from_group(
    data: Data, grouping: Grouping, fills: Variable, raw: Variable, fewest: int
) -> Iterator[Formula]:
    groups = grouping.groups
    head = fills.values[groups.order[:_ROWS_TRIED]]
    gaps = np.flatnonzero(~np.isnan(head))
    changes = (np.diff(head[gaps]) != 0)[np.diff(groups.group[gaps]) == 0]
    if changes.sum() > _MOST_FILLS_CHANGED * len(changes):
        return
    summary, observed = Summary(groups, raw.values[groups.order]), fills.take(groups.order)
    # Where an entity has one value throughout, such as its height, a fill tells nothing new.
    observed = replace(observed, values=np.where(summary["range"] > 0, observed.values, np.nan))
    running = RunningSummary(groups, summary.values)["mean"]
    for statistic in _AVERAGES:
        match = beyond_the_past(observed, summary[statistic], running, statistic, fewest, 2)
        if match and not _are_of_training(data, summary, statistic, observed, match[0]):
            fair = np.full(len(raw.values), np.nan)
            if data.examples.time_column:
                fair[groups.order] = running
            says = Text("its {statistic} over {rows}", statistic=statistic, rows=grouping.rows)
            yield _found(data, fills, raw, says, grouping.reads, match, fair)


def _are_of_training(
    data: Data, summary: Summary, statistic: Statistic, fills: Variable, matched: int
) -> bool:
    """Whether groups span the split, and their training rows alone give as many of the fills."""
    if not data.split:
        return False
    is_training = training_rows(data)[summary.groups.order]
    fitted = Summary(summary.groups, np.where(is_training, summary.values, np.nan))[statistic]
    return bool(np.sum(np.abs(fitted - fills.values) <= tolerance(fills)) >= matched)


def _found(
    data: Data,
    fills: Variable,
    raw: Variable,
    average: Text,
    reads: Reads,
    match: tuple[int, int],
    fair: Floats,
) -> Formula:
    """`fair` is the average of the rows up to each moment, in the table's order."""
    says = Text("{raw} with its gaps filled by {average}", raw=Name(raw.name), average=average)
    mend = partial(_refilled, data, fills.column, raw.missing, fair)
    return Formula(fills.column, says, reads, match[0], raw.column, match[1], mend=mend)


def _refilled(data: Data, column: Column, gaps: Mask, fair: Floats) -> Mended:
    cells = pa.array(np.where(gaps, fair, whole_column(data, column).values), from_pandas=True)
    if not data.examples.time_column:
        return Rebuilt(Text("empty in each gap again"), cells)
    return Rebuilt(Text("filled in each gap with an average of the rows up to the moment"), cells)

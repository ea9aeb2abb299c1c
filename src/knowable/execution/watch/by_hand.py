"""Gaps that were filled, and columns that were scaled or chosen, by a statistic that no observed call took.

The value itself shows whose statistic it is: it equals that of all rows, and not the training rows'.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from knowable.execution.watch.columns import (
    Target,
    against_source,
    kept_columns,
    lineage,
    used_columns,
)
from knowable.execution.watch.evaluations import Evaluation
from knowable.execution.watch.events import is_telling_choice
from knowable.execution.watch.lineage.cells import Grid, Ints, is_text
from knowable.execution.watch.lineage.relations import made_from
from knowable.execution.watch.lineage.rows import distinct
from knowable.execution.watch.lineage.tables import Source, Table

_STATISTICS: dict[str, Callable[[Any], Any]] = {"mean": np.nanmean, "median": np.nanmedian}
# Values are held in single precision, which is good to about seven digits.
_ROUNDING = 4e-7
# Among so many rows, even a rare gap is met.
_MOST_ROWS = 200_000
# A column is the source's own, with its gaps filled, if it agrees on this share of so many other rows.
_LEAST_AGREEMENT, _ROWS_COMPARED = 0.8, 200
# A target with more values than this is a quantity, and has no classes to fill by.
_MOST_CLASSES = 50


@dataclass(frozen=True)
class Statistic:
    way: Literal["filled", "filled by class", "scaled"]
    statistic: str
    column: str
    table: Table
    place: int
    """The column's position in `table`."""
    ids: Ints
    """The rows whose gaps it filled."""
    fair: float = 0.0
    """The training rows' own value, with which the gaps could have been filled."""


def statistics_of_all_rows(
    evaluation: Evaluation, source: Source, target: Target | None
) -> list[Statistic]:
    training = distinct([source.positions(evaluation.training)])
    held_out = distinct([source.positions(evaluation.held_out)])
    if not (len(training) and len(held_out)):
        return []
    everything = np.arange(len(source.table))
    sets = _RowSets(
        [everything, distinct([training, held_out]), held_out],
        [training, np.delete(everything, held_out)],
    )
    found: list[Statistic] = []
    for table in dict.fromkeys([*lineage(evaluation.fit.table), *lineage(evaluation.table)]):
        if not table.made_by and not table.cells.is_sparse and table is not source.table:
            found += _fills(table, source, sets, target)
            if not table.steps and table.parent and not table.whole_rows:
                found += _scalings(table, source, sets)
    return found


@dataclass(frozen=True)
class _RowSets:
    """The rows of a source over which a statistic may have been taken."""

    with_held_out: list[Ints]
    """All rows, the two sides together, and the held-out rows alone."""
    without: list[Ints]
    """The training rows, and all rows but the held-out ones."""


def _same(one: Any, other: Any) -> bool:
    return bool(np.allclose(one, other, rtol=_ROUNDING, atol=0))


def _fills(
    table: Table, source: Source, sets: _RowSets, target: Target | None
) -> Iterator[Statistic]:
    earlier = source.table.cells.values
    if not len(columns := np.flatnonzero((np.isnan(earlier) | (earlier == 0)).any(axis=0))):
        return
    here, there = against_source(table, source, _MOST_ROWS)
    values = table.values_at(here)
    for column in columns:
        original = earlier[there, column]
        gaps = np.isnan(original)
        if not gaps.any():
            # Zero often stands for a measurement that was not taken.
            gaps = original == 0
        if not gaps.any() or gaps.all() or is_text(original):
            continue
        some = np.flatnonzero(~gaps)[:_ROWS_COMPARED]
        agrees = (values[some] == original[some, None]).mean(axis=0)
        place = int(np.argmax(agrees))
        filled = values[gaps, place]
        if (
            agrees[place] < _LEAST_AGREEMENT
            or np.isnan(filled).any()
            or (filled == original[gaps]).any()
        ):
            continue
        as_loaded = earlier[:, column].astype(np.float64)
        readings = [as_loaded]
        if not np.isnan(as_loaded).any():
            # The zeros that were filled may or may not have counted towards the statistic.
            readings.insert(0, np.where(as_loaded == 0, np.nan, as_loaded))
        ids, name = table.rows.ids[here[gaps]], source.columns[column]
        for statistic, take in _STATISTICS.items():
            if _is_statistic_of(filled, take, readings, sets.without):
                break
            fair = float(take(readings[0][sets.without[0]]))
            if _is_statistic_of(filled, take, readings, sets.with_held_out):
                yield Statistic("filled", statistic, name, table, place, ids, fair)
                break
            if target and any(
                _by_class(filled, there[gaps], reading, target.values, take, sets)
                for reading in readings
            ):
                yield Statistic("filled by class", statistic, name, table, place, ids, fair)
                break


def _is_statistic_of(
    filled: Grid, take: Callable[[Any], Any], readings: list[Any], row_sets: list[Ints]
) -> bool:
    return any(_same(filled, take(reading[rows])) for reading in readings for rows in row_sets)


def _by_class(
    filled: Grid,
    positions: Ints,
    column: Any,
    labels: Grid,
    take: Callable[[Any], Any],
    sets: _RowSets,
) -> bool:
    """Whether held-out rows were filled with the statistic of their own class."""
    own, classes = labels[positions], np.unique(labels[positions])
    is_held_out = np.isin(positions, sets.with_held_out[-1]).any()
    if (
        not is_held_out
        or len(np.unique(filled)) < 2
        or not made_from(filled, own)
        or len(classes) > _MOST_CLASSES
    ):
        return False
    for rows in (*sets.with_held_out, *sets.without):
        expected = np.array([take(column[rows[labels[rows] == label]]) for label in classes])
        if _same(filled, expected[np.searchsorted(classes, own)]):
            return True
    return False


def _scalings(table: Table, source: Source, sets: _RowSets) -> Iterator[Statistic]:
    here, there = against_source(table, source)
    values, earlier = table.values_at(here), source.table.cells.values
    for place, column in kept_columns(table, source).items():
        scaled, original = values[:, place].astype(float), earlier[there, column].astype(float)
        known = ~np.isnan(scaled + original)
        scaled, original = scaled[known], original[known]
        if (
            len(np.unique(original)) < 3
            or is_text(earlier[there, column])
            or np.array_equal(scaled, original)
        ):
            continue
        whole = earlier[:, column].astype(float)
        # The source's values were rounded before they were centred, which costs digits.
        largest = np.abs(scaled).max() + np.abs(original).max() / original.std() * scaled.std()
        tolerance = 4 * _ROUNDING * largest
        for statistic in ("mean", "max"):
            fits = [
                any(
                    np.abs((original - centre) / unit - scaled).max() <= tolerance
                    for centre, unit in _scales(statistic, whole[rows])
                )
                for rows in (*sets.without, *sets.with_held_out)
            ]
            if any(fits) and not any(fits[: len(sets.without)]):
                yield Statistic(
                    "scaled", statistic, source.columns[column], table, place, np.empty(0, np.int64)
                )


def _scales(statistic: str, values: Any) -> list[tuple[float, float]]:
    """The centres and units of the usual ways to scale."""
    low, high, mean = np.nanmin(values), np.nanmax(values), np.nanmean(values)
    if statistic == "max":
        return [(low, high - low), (0, high)]
    return [
        (mean, np.nanstd(values)),
        (mean, np.nanstd(values, ddof=1)),
        (mean, high - low),
        (mean, 1),
    ]


def are_chosen_by_correlation(evaluation: Evaluation, target: Target) -> bool:
    """Whether the model's columns are just those that correlate best over all rows, and not in training."""
    source = target.source
    values, labels = source.table.cells.values, target.values
    numeric = [
        at for at in range(values.shape[1]) if at != target.column and not is_text(values[:100, at])
    ]
    used = sorted(used_columns(evaluation.fit.table, source) & {*numeric})
    if (
        not is_telling_choice(len(used), len(numeric))
        or len(used) < evaluation.fit.table.cells.width
    ):
        return False

    def are_the_best(rows: Ints) -> bool:
        columns, y = values[rows][:, numeric].astype(float), labels[rows].astype(float)
        columns = np.nan_to_num(columns - np.nanmean(columns, axis=0))
        y = np.nan_to_num(y - np.nanmean(y))
        strength = np.abs(y @ columns) / np.maximum(np.linalg.norm(columns, axis=0), 1e-12)
        return sorted(numeric[at] for at in np.argsort(-strength)[: len(used)]) == used

    everything, held_out = np.arange(len(values)), distinct([source.positions(evaluation.held_out)])
    training = distinct([source.positions(evaluation.training)])
    is_fair = any(map(are_the_best, (training, np.delete(everything, held_out))))
    return bool(len(held_out) and are_the_best(everything) and not is_fair)

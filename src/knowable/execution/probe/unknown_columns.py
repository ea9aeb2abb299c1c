"""The cells of the examples that are not known at their moment, and what else each could have held.

Most are given another value and not blanked, since honest code may tell from a stamp that its time has
not come, or clip a quantity that is still growing.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Column
from knowable.errors import InputError
from knowable.stats.variables import Floats, Mask
from knowable.study import Boundary
from knowable.study.durations import DAY, unit_size
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.column_availability import availability, named_moments
from knowable.tables.row_times import moments, on_each_row
from knowable.tables.times import settle_time

from .comparing import as_values, is_empty
from .frames import Frame

# A stamp moves this far past the latest one. That is longer than any month and no whole number of
# weeks, so both the month and the day of the week change.
_DAYS_LATER = 37


@dataclass(frozen=True, eq=False)
class UnknownColumn:
    """A column of the examples, some of whose cells are not known at their example's moment."""

    column: Column
    other: pa.ChunkedArray
    """For each example, another value that the cell could have turned out to have."""
    rows: Mask
    """The examples that do not know it at their own moment."""
    known_at: Floats | None = None
    """The first moment that knows each cell. None where it comes with the label."""
    undated: Mask | None = None
    """The examples that have a value, and no stamp to say when it came."""


def unknown_columns(data: Data, frame: Frame, key: tuple[Column, ...]) -> list[UnknownColumn]:
    """The labels first. A column that is unknown for several reasons is listed for the first of them."""
    examples, unknowns = data.examples, []
    for column in examples.outcome_columns:
        # An example with no label is not given one, so that code may leave such examples out.
        has_label = ~is_empty(as_values(frame[column]))
        unknowns.append(replace(_like_the_label(frame, column), rows=has_label))
    unknowable = [column for column, spec in examples.bins.items() if spec.unknowable]
    unknowns += [_like_the_label(frame, column) for column in unknowable]
    unknowns += _outcome_stamps(data, frame)
    if examples.time_column:
        unknowns += _declared(data, frame)
    by_column: dict[Column, UnknownColumn] = {}
    for unknown in unknowns:
        if unknown.column not in (*key, examples.time_column):
            by_column.setdefault(unknown.column, unknown)
    return list(by_column.values())


def with_other_values(
    frame: Frame, unknowns: list[UnknownColumn], rows: Mask
) -> dict[Column, pa.ChunkedArray]:
    """These columns, with other values in their unknown cells on `rows`."""
    return {
        unknown.column: frame.replaced(unknown.column, rows & unknown.rows, unknown.other)
        for unknown in unknowns
    }


def opposite_values(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The highest value for each low one and each gap, and the lowest for each high one.

    A change so large crosses any threshold that code may apply.
    """
    values = as_values(cells)
    filled = np.flatnonzero(~is_empty(values))
    if not len(filled):
        return cells
    distinct, firsts, ranks = np.unique(values[filled], return_index=True, return_inverse=True)
    donors = np.full(len(cells), filled[firsts[-1]])
    if len(distinct) == 1:
        return cells.take(pa.array(donors, mask=~is_empty(values)))
    if values.dtype == object:
        # Words have no threshold. Each is tried somewhere, since code may look for any one of them.
        steps = 1 + np.arange(len(filled)) % (len(distinct) - 1)
        donors[filled] = filled[firsts[(ranks + steps) % len(distinct)]]
        return cells.take(donors)
    donors[filled[ranks >= len(distinct) / 2]] = filled[firsts[0]]
    return cells.take(donors)


def _like_the_label(frame: Frame, column: Column) -> UnknownColumn:
    """A column that no example knows at its own moment."""
    return UnknownColumn(column, opposite_values(frame[column]), np.ones(len(frame), dtype=bool))


def _outcome_stamps(data: Data, frame: Frame) -> Iterator[UnknownColumn]:
    """When the outcome came, when it was labelled, and when observation ended."""
    outcome = data.study.outcome
    for name in (outcome.time, outcome.labelled_at, outcome.observed_until):
        column = data.examples.table.find(name) if isinstance(name, str) else None
        if not column:
            continue
        if name != outcome.time and pc.count_distinct(frame[column], "all").as_py() == 1:
            continue  # The date of the extract says nothing of any example.
        unknown = _like_the_label(frame, column)
        if data.examples.time_column:
            # A time that cannot be held against the moment stays as unknown as the label.
            with suppress(InputError):
                ahead = _time_ahead(data, column)
                unknown = _stamp(data, frame, column, ahead, ahead >= 0, np.isnan(ahead))
        yield unknown


def _declared(data: Data, frame: Frame) -> Iterator[UnknownColumn]:
    """The columns that say when they are `known` or that they accumulate, and their stamps."""
    examples = data.examples
    stamped: dict[Column, list[Column]] = {}
    for column, spec in examples.bins.items():
        if (offset := data.study.offset_of(spec)) is not None:
            if offset > _last_moment(data):
                known_at = moments(data) + offset - _last_moment(data)
                yield replace(_like_the_label(frame, column), known_at=known_at)
        elif spec.known:
            stamp = examples.table.column(spec.known, f"columns.{column.name}.known")
            stamped.setdefault(stamp, []).append(column)
        elif spec.accumulates and not spec.from_:
            late = _late(data, column) == 1
            ahead = _fetch(data, examples.numbers[column]) * unit_size(spec.unit)
            larger = _beyond_the_last(frame[column], ahead, late)
            yield UnknownColumn(column, larger, late, _known_at(data, ahead))
    for stamp, columns in stamped.items():
        yield from _stamped(data, frame, stamp, columns)


def _stamped(data: Data, frame: Frame, stamp: Column, columns: list[Column]) -> list[UnknownColumn]:
    """A stamp, and the columns that get their values at it."""
    ahead = _time_ahead(data, stamp)
    late = {column: _late(data, column) for column in columns}
    empty = {column: is_empty(as_values(frame[column])) for column in columns}
    to_come = _known_at(data, ahead) > moments(data)
    to_come |= np.any([rows == 1 for rows in late.values()], axis=0)
    never_came = np.isnan(ahead) & np.all(list(empty.values()), axis=0)
    moved_stamp = _stamp(data, frame, stamp, ahead, to_come, never_came)
    unknowns = []
    for column in columns:
        spec, other = data.examples.bins[column], opposite_values(frame[column])
        rows = (late[column] == 1) | (empty[column] & moved_stamp.rows)
        if spec.accumulates and pa.types.is_temporal(frame[stamp].type) and rows.any():
            # It grows by as much as its stamp moves, so that its value at the moment stays the same.
            came = moments(data) + ahead
            longer = (np.nanmax(came) + _DAYS_LATER * DAY - came) / unit_size(spec.unit)
            grown = _fetch(data, data.examples.numbers[column]) + longer
            other = pa.chunked_array([pa.array(grown, from_pandas=True)])
            other = other.cast(frame[column].type, safe=False)
        undated = np.isnan(late[column]) & ~np.isnan(moments(data))
        unknowns.append(UnknownColumn(column, other, rows, moved_stamp.known_at, undated))
    # A stamp with a bin of its own, such as a scheduled time, is known when that says.
    return unknowns if stamp in data.examples.bins else [*unknowns, moved_stamp]


def _stamp(
    data: Data, frame: Frame, column: Column, ahead: Floats, to_come: Mask, never_came: Mask
) -> UnknownColumn:
    """A column of times. Where some lie ahead, one that never came could have come as well."""
    known_at, rows = _known_at(data, ahead), to_come
    if to_come.any():
        known_at = np.where(never_came, np.nanmax(known_at), known_at)
        rows = to_come | (never_came & (known_at > moments(data)))
    later = _beyond_the_last(frame[column], moments(data) + ahead, rows)
    return UnknownColumn(column, later, rows, known_at)


def _beyond_the_last(cells: pa.ChunkedArray, order: Floats, unknown: Mask) -> pa.ChunkedArray:
    """On every row, a value past that of the cell which comes last in `order`."""
    if np.isnan(order).all():
        return cells
    last = cells[int(np.nanargmax(order))].as_py()
    if isinstance(last, str):
        # Nothing can be added to text. If the last cell would change no unknown one, they are blanked.
        unchanged = np.all(order[unknown] == np.nanmax(order))
        donors = np.full(len(cells), np.nanargmax(order))
        return cells.take(pa.array(donors, mask=unknown & unchanged))
    beyond = last + timedelta(days=_DAYS_LATER) if isinstance(last, date) else last + 1
    return pa.chunked_array([pa.repeat(pa.scalar(beyond, cells.type), len(cells))])


def _last_moment(data: Data) -> int:
    """As in the audit, a table that serves several moments is held against the last."""
    return max(named_moments(data).values(), default=0)


def _known_at(data: Data, ahead: Floats) -> Floats:
    """The time of the first example that could know what comes so far ahead of each."""
    grace = DAY if data.study.moment.boundary is Boundary.THROUGH_DAY else 0
    return moments(data) + ahead - _last_moment(data) - grace


def _late(data: Data, column: Column) -> Floats:
    """1 where the column's value came after the moment, 0 where not, and NaN where nobody can tell."""
    known = availability(data, column, _last_moment(data))
    assert known
    return _fetch(data, f"CAST({known.late} AS INTEGER)")


def _time_ahead(data: Data, stamp: Column) -> Floats:
    """How long after each example's moment the stamp lies."""
    time = settle_time(data.examples.table, stamp, data.study.moment.zone)
    return _fetch(data, TimeComparison(time, data.examples.moment).elapsed)


def _fetch(data: Data, number: str) -> Floats:
    return on_each_row(data, number, data.examples.rows)

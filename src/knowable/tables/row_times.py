"""Each row's moment, and when its label is known, as arrays."""

from typing import Literal

import numpy as np

from knowable.stats.variables import Floats, Ints, renumber
from knowable.study import Boundary
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.embargo import boundary_for_lags, deadline, label_end
from knowable.tables.horizons import horizon_end
from knowable.tables.in_memory import fetch_floats, whole_target
from knowable.tables.times import Time


@once
def moments(data: Data) -> Floats:
    """Each row's moment in microseconds, or NaN."""
    return on_each_row(data, "moment")


@once
def label_times(data: Data, boundary: Boundary) -> tuple[Floats, Floats]:
    """When each row's label ends at the earliest, and the latest end that its own moment may know."""
    ends = _label_ends(data, horizon_end(data).earliest, boundary)
    return ends, on_each_row(data, deadline(data.examples.moment, boundary))


def labels_surely_known(data: Data, boundary: Boundary) -> Floats:
    """When each row's label ends at the latest. Infinity where nothing says."""
    ends = _label_ends(data, horizon_end(data).latest, boundary)
    return np.where(np.isnan(ends), np.inf, ends)


def _label_ends(data: Data, end: Time, boundary: Boundary) -> Floats:
    rows = horizon_end(data).beside(data.examples.core)
    return fetch_floats(
        data, f"CAST({label_end(end, boundary)} AS DOUBLE)", f"{rows} ORDER BY row_no"
    )


def last_known_labels(data: Data, series: Ints) -> Ints:
    """For each row, the latest earlier row of its series whose label is known at its moment, or -1."""
    starts = moments(data)
    usable = np.flatnonzero(~np.isnan(starts) & ~np.isnan(whole_target(data).y))
    dated = np.flatnonzero(~np.isnan(starts))

    def count_before(times: Floats, limits: Floats, side: Literal["left", "right"]) -> Ints:
        """How many of `usable`, by series and then by time, come before each row's limit."""
        rank = renumber(np.append(times[usable], limits[dated]))
        keys = series[np.append(usable, dated)] * (len(rank) + 1) + rank
        return np.searchsorted(np.sort(keys[: len(usable)]), keys[len(usable) :], side)

    known = count_before(starts, starts, "left")
    if data.study.outcome.horizon is not None:
        ends, deadlines = label_times(data, boundary_for_lags(data.study))
        known = np.minimum(known, count_before(ends, deadlines, "right"))
    in_order = np.append(usable[np.lexsort((starts[usable], series[usable]))], -1)
    found = np.full(len(starts), -1)
    found[dated] = in_order[known - 1]
    return np.where(series[found] == series, found, -1)


def on_each_row(data: Data, time: str, rows: str | None = None) -> Floats:
    """`time` is SQL over the examples' core, or over `rows`, which add columns to it."""
    return fetch_floats(
        data, f"CAST({time} AS DOUBLE)", f"{rows or data.examples.core} ORDER BY row_no"
    )

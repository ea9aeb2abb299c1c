"""Dates that the study does not declare as its time, held against the split."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np

from knowable.engines import Column
from knowable.splitting.external import external_sets_of
from knowable.stats.serial import neighbour_correlation, share_later, share_within
from knowable.stats.targets import Target
from knowable.stats.variables import Floats, Fold, Ints
from knowable.tables import Data
from knowable.tables.data import once, once_for_each_split
from knowable.tables.date_names import (
    follows_the_outcome,
    may_date_the_row,
    names_birth,
    names_date,
    names_moment,
)
from knowable.tables.frame_index import index_dates
from knowable.tables.held_out_sides import held_out_sides
from knowable.tables.in_memory import each_target, load, typed
from knowable.tables.usable_rows import usable_rows

# Each date is loaded in full, and this bounds the memory that they take.
_MOST_DATES = 6
# The folds of a splitter follow one rule, so a few show it.
_MOST_FOLDS = 5
# A date that more rows lack than this is that of something which happens to some of them.
_MOST_MISSING = 0.2
# A number is a date only from here on, which spreadsheets reached in 1927. Less is a day or a count.
_SMALLEST_NUMBERED_DATE = 10_000
# With fewer values, a date is a label, such as the day of an export.
_FEWEST_TIMES = 3
# A split follows a date if the training row is the later in no more of the pairs than this, which
# allows for a few mistyped dates. A shuffled split has half.
_MOST_REVERSED = 0.02
# The sides are mixed if each has this share of its rows in the other's period. Shuffled, it is 0.9.
_LEAST_MIXED = 0.5
# Neighbours in time are alike if their labels correlate this much, and by this many standard errors.
_LEAST_CORRELATION = 0.1
_ERRORS = 4


@dataclass(frozen=True, eq=False)
class Dates:
    column: Column | None
    """None for the index of a pandas frame."""
    days: Floats


@dataclass(frozen=True, eq=False)
class Disorder:
    """A date by which the split trains on the future."""

    dates: Dates
    is_shuffled: bool
    correlation: float | None
    """Between the labels of neighbours in time, if it is beyond chance."""


@once
def undeclared_dates(data: Data) -> list[Dates]:
    """Those that could be the examples' time, likeliest first."""
    examples = data.examples
    # An ignored date counts: to drop the date and then shuffle is the usual way to make this leak.
    open_to_it = {*examples.features, *examples.saved_indexes, *examples.key}
    open_to_it |= {examples.table.column(name, "ignore") for name in examples.spec.ignore}
    if examples.spec.features is not None:
        open_to_it = set(examples.table.columns)
    taken = {*examples.outcome_columns, examples.split_column, *examples.unit_columns}
    taken |= {column for column, spec in examples.bins.items() if spec.bin == "after"}
    columns = [
        column
        for column in examples.table.columns
        if column in open_to_it and column not in taken and not names_birth(column.name)
        if _holds_dates(data, column)
    ]
    columns.sort(key=lambda one: (not may_date_the_row(one.name), not names_moment(one.name)))
    found = [Dates(one.column, one.values) for one in load(data, columns[:_MOST_DATES])]
    return [dates for dates in (*_of_the_index(data), *found) if _could_be_the_time(dates.days)]


def _holds_dates(data: Data, column: Column) -> bool:
    if names_date(column.name) and typed(data, column).kind == "number":
        smallest = data.examples.table.aggregate(f"MIN({typed(data, column).sql})")
        return bool(smallest and smallest >= _SMALLEST_NUMBERED_DATE)
    return not column.kind.numeric and typed(data, column).kind == "time"


def _of_the_index(data: Data) -> Iterator[Dates]:
    source = data.study.examples.source
    frames = source.values() if isinstance(source, Mapping) else [source]
    parts = [days for days in map(index_dates, frames) if days is not None]
    if sum(map(len, parts)) == data.examples.count:
        yield Dates(None, np.concatenate(parts))


def _could_be_the_time(days: Floats) -> bool:
    missing = np.isnan(days)
    return bool(missing.mean() <= _MOST_MISSING and len(np.unique(days[~missing])) >= _FEWEST_TIMES)


def _sides(data: Data, dates: Dates) -> Iterator[Fold]:
    """The rows with a date that train, and that are held out, for each held-out side."""
    is_compared = ~np.isnan(dates.days)
    # Another hospital's rows commonly cover the same years, and nobody has shuffled them.
    if not data.study.claims_later:
        is_compared &= ~external_sets_of(data).rows
    dated = np.flatnonzero(is_compared)
    for training, held_out in held_out_sides(data, dated, ordered=True):
        if len(training) and len(held_out):
            yield dated[training], dated[held_out]


def _times(data: Data, dates: Dates) -> list[tuple[Floats, Floats]]:
    sides = islice(_sides(data, dates), _MOST_FOLDS)
    return [(dates.days[training], dates.days[held_out]) for training, held_out in sides]


@once_for_each_split
def followed_date(data: Data) -> Dates | None:
    """An undeclared date by which the held-out rows come after the training rows."""
    for dates in undeclared_dates(data):
        shares = [share_later(*times) for times in _times(data, dates)]
        if shares and max(shares) <= _MOST_REVERSED:
            return dates
    return None


def disorder(data: Data, *, needs_a_series: bool) -> Disorder | None:
    """A date that the split goes against.

    It is enough that the split shuffles a date which may be the rows' own. For any other date or split,
    and whenever the caller `needs_a_series`, neighbours in time must also have similar labels.
    """
    if followed_date(data):
        return None
    for dates in undeclared_dates(data):
        if dates.column and follows_the_outcome(dates.column.name):
            continue
        if not (times := _times(data, dates)):
            continue
        mixed = [min(share_within(one, other), share_within(other, one)) for one, other in times]
        is_shuffled = bool(np.median(mixed) >= _LEAST_MIXED)
        is_the_rows_own = dates.column is None or may_date_the_row(dates.column.name)
        correlation = _serial_correlation(data, dates)
        if correlation or (is_shuffled and is_the_rows_own and not needs_a_series):
            return Disorder(dates, is_shuffled, correlation)
    return None


def too_early(data: Data, dates: Dates) -> Ints:
    """The held-out rows that come before their training ends."""
    early = np.zeros(data.examples.count, dtype=bool)
    for training, held_out in _sides(data, dates):
        early[held_out] |= dates.days[held_out] < dates.days[training].max()
    return np.flatnonzero(early)


def _serial_correlation(data: Data, dates: Dates) -> float | None:
    """The highest among the targets, if one is sure."""
    each = (_serial_correlation_of(data, dates, target) for target in each_target(data))
    return max(filter(None, each), default=None)


def _serial_correlation_of(data: Data, dates: Dates, target: Target) -> float | None:
    usable = usable_rows(data, target)[0]
    if usable is None or not (rows := usable & ~np.isnan(dates.days)).any():
        return None
    # Rows with one date may be one customer's, whose labels are alike for another reason.
    if dates.column and not may_date_the_row(dates.column.name):
        _, firsts = np.unique(dates.days[rows], return_index=True)
        rows = np.isin(np.arange(len(rows)), np.flatnonzero(rows)[firsts])
    correlation = neighbour_correlation(dates.days[rows], target.take(rows).matrix)
    is_sure = correlation >= max(_LEAST_CORRELATION, _ERRORS / np.sqrt(rows.sum()))
    return correlation if is_sure else None

"""A few examples' records in memory, on which thousands of recipes can be tried at once."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Column, Kind
from knowable.stats.variables import Floats, Ints, Mask
from knowable.tables.ages import YEARS, day_number
from knowable.tables.aggregates import Aggregation, Subsets
from knowable.tables.boundary import TimeComparison
from knowable.tables.events import Events
from knowable.tables.recipes import Reach, Recipe, value_of
from knowable.tables.words import tokens

from .intervals import Cuts, interval_ends, interval_starts

# The records in memory at once: 8 MB for each column of numbers. A lower limit leaves fewer examples
# to screen on, and never a wrong match, since results are always tried on every row and record.
_MOST_RECORDS = 1_000_000
# Each column adds to that memory, and to the recipes that are screened. The report names the rest.
_MOST_COLUMNS = 24
# Each label is looked for in each feature's name. A column with more is free text or an identifier,
# or a large vocabulary whose further values then go untried.
_MOST_LABELS = 20_000
# A history of more records than this is slow to screen, so it is fetched only where it is needed:
# as a counterexample, or to make up the number below.
_LONG_HISTORY = 20_000
# A judgement: with fewer examples, more wrong recipes pass the screen, and each costs a round.
_ENOUGH_EXAMPLES = 8


class Histories:
    """The records of some examples, as arrays that are sorted by example.

    Rows are positions among the examples, from 0.
    """

    def __init__(
        self,
        events: Events,
        offset: int,
        needed: Sequence[int],
        wanted: Sequence[int],
        reaches: Sequence[Reach],
        declared: Sequence[Recipe],
        columns: Sequence[Column],
        dates: Mapping[Column, str],
    ) -> None:
        """Fetch the `needed` rows, and then the `wanted` ones, as far as they fit.

        Besides what the `declared` recipes read, each record has `columns` and the SQL of `dates`.
        """
        self.events, self.reaches, self.dates = events, reaches, dates
        moment = events.examples.moment.plus(offset)
        held = TimeComparison(events.time(), moment)
        conditions = list(dict.fromkeys(recipe.where for recipe in declared))
        read = list(dict.fromkeys([*(r.value for r in declared if r.value), *columns]))
        numbers = [*(r.value_sql for r in declared if r.value_sql), *dates.values()]
        numbers += interval_ends(events)
        cells = [*conditions, *numbers, *(value_of(events, column) for column in read)]
        cells += [events.table.text(column, category=True) for column in read]
        records = events.records(extra=[f"{sql} AS v{i}" for i, sql in enumerate(cells)])
        examples = events.each_example(only=_among([*needed, *wanted]))
        self.cuts = Cuts(events, examples, offset, reaches)
        pairs = f"{records} JOIN {examples} USING ({events.owner_columns})"
        sizes = events.engine.rows(f"SELECT row_no - 1, COUNT(*) FROM {pairs} GROUP BY row_no")
        self._sizes = _fitting(needed, wanted, dict(sizes))
        record, start = held.starts
        age = f"{start} - {record} - {held.record.width}"
        selected = ["row_no - 1", age, held.record.at, held.elapsed]
        selected += [day_number(held.record), *(sql(held.record, moment) for sql in YEARS.values())]
        selected += [interval_starts(events)]
        selected += [reach.sql(events, moment) for reach in reaches]
        selected += [f"v{i}" for i in range(len(cells))]
        table = events.engine.arrow(f"""
            SELECT {", ".join(f"{sql} AS s{i}" for i, sql in enumerate(selected))} FROM {pairs}
            WHERE {_among(list(self._sizes))}""")
        fetched = iter(table.sort_by([("s0", "ascending")]).columns)
        self._row, ages, self._time, self._elapsed = (_floats(next(fetched)) for _ in range(4))
        self.by_time = {name: _floats(next(fetched)) for name in ("day", *YEARS, "start")}
        # A record with no time lies in no window, and counts only where there is none.
        self.age = np.where(np.isnan(ages), np.inf, ages)
        self.reached = np.array([_flags(next(fetched)) for _ in reaches], dtype=bool)
        self.meets = {sql: _flags(next(fetched)) for sql in conditions}
        self._numbers = {sql: _floats(next(fetched)) for sql in numbers}
        self._values = {column: self._decode(column, next(fetched)) for column in read}
        self._texts = {column: next(fetched).cast(pa.large_string()) for column in read}
        self.labels = {
            column: pc.unique(self._texts[column].drop_null())[:_MOST_LABELS].to_pylist()
            for column in columns
            if not column.kind.floating
        }
        self.varying = [column for column in columns if self._changes(column)]

    def cheapest_first(self, rows: Sequence[int]) -> list[int]:
        """Those of `rows` that were fetched, in their order but with the long histories last."""
        fetched = [row for row in dict.fromkeys(rows) if row in self._sizes]
        return sorted(fetched, key=lambda row: self._sizes[row] > _LONG_HISTORY)

    def records_of(self, row: int) -> slice:
        return slice(*self._row.searchsorted([row, row + 1]))

    def equal(self, column: Column, label: str) -> Mask:
        return _flags(pc.equal(self._texts[column], label))

    def values(self, column: Column | None, sql: str | None = None) -> tuple[Floats, list[str]]:
        """Numbers, or positions in the sorted labels that come with them."""
        if sql:
            return self._numbers[sql], []
        return self._values[column] if column else (np.ones(len(self._row)), [])

    def summarise(self, recipe: Recipe, records: Ints, counted: Mask, values: Floats) -> Floats:
        """One example's feature for each row of `counted`, or NaN where none of `records` counts."""
        if recipe.aggregate.reads == "elapsed":
            values = -self._elapsed[records] / recipe.unit
        elif recipe.aggregate.reads != "value":
            values = self.by_time[recipe.aggregate.reads][records]
        return recipe.aggregate.compute(Subsets(counted, values, self._time[records]))

    def cut(
        self,
        recipe: Recipe,
        row: int,
        records: Ints,
        counted: Mask,
        ends: Floats,
        spans: tuple[Ints, Floats],
    ) -> Floats:
        """`summarise` for a recipe that reads intervals. The arguments are those of `Cuts.covered`."""
        if recipe.aggregate.covers_days:
            days = self.by_time["day"][records], ends
            return self.cuts.covered(recipe, row, counted, days, spans)
        reach, lookback = spans
        counted = counted & (self.age[records] <= lookback[:, None]) & (self.age[records] < np.inf)
        return self.cuts.lengths(
            recipe, row, counted, (self.by_time["start"][records], ends), reach
        )

    def tied(self, aggregate: Aggregation, records: Ints, counted: Mask) -> Mask:
        """For each row of `counted`, the records that share its first or last time."""
        times = self._time[records] if aggregate.result == "latest" else -self._time[records]
        end = np.where(counted & ~np.isnan(times), times, -np.inf).max(axis=1, keepdims=True)
        return np.asarray(counted & (times == end))

    def _decode(self, column: Column, cells: pa.ChunkedArray) -> tuple[Floats, list[str]]:
        if self.events.number(column):
            return _floats(cells), []
        cells = cells.cast(pa.large_string())
        labels = pc.unique(cells.drop_null()).sort()
        return _floats(pc.index_in(cells, labels)), labels.to_pylist()

    def _changes(self, column: Column) -> bool:
        """A value that an entity keeps for life reads no future, whichever record it is taken from."""
        values = self.values(column)[0]
        known = ~np.isnan(values)
        return bool(np.any((np.diff(values[known]) != 0) & (np.diff(self._row[known]) == 0)))


def columns_to_search(events: Events) -> tuple[list[Column], list[Column]]:
    """The source's columns that the search reads, and those that it has no room for."""
    words = {word for feature in events.examples.features for word in tokens(feature.name)}
    first = [events.columns[key] for key in ("concept", "by") if key in events.columns]
    names = [feature.name.casefold() for feature in events.examples.features]

    def priority(column: Column) -> tuple[bool, bool]:
        """First those that a feature is named after, and then those that share a word with one."""
        in_a_name = any(column.name.casefold() in name for name in names)
        return not in_a_name, words.isdisjoint(tokens(column.name))

    readable = [column for column in events.table.columns if column.kind is not Kind.OTHER]
    rest = sorted((column for column in readable if not events.identifies(column)), key=priority)
    columns = list(dict.fromkeys([*first, *rest]))
    return columns[:_MOST_COLUMNS], columns[_MOST_COLUMNS:]


def _fitting(needed: Sequence[int], wanted: Sequence[int], sizes: dict[int, int]) -> dict[int, int]:
    """The rows whose records fit in memory, each with its number of records."""
    chosen: dict[int, int] = {}
    room = _MOST_RECORDS
    for row in dict.fromkeys([*needed, *sorted(wanted, key=lambda row: sizes.get(row, 0))]):
        size = sizes.get(row, 0)
        dispensable = size > _LONG_HISTORY and row not in needed and len(chosen) >= _ENOUGH_EXAMPLES
        if size <= room and not dispensable:
            chosen[row], room = size, room - size
    return chosen


def _among(rows: Sequence[int]) -> str:
    return f"row_no IN ({', '.join(str(row + 1) for row in sorted(set(rows))) or 0})"


def _floats(cells: pa.ChunkedArray) -> Floats:
    return np.asarray(cells.cast(pa.float64(), safe=False))


def _flags(cells: pa.ChunkedArray) -> Mask:
    return np.asarray(cells.cast(pa.bool_()).fill_null(False), dtype=bool)

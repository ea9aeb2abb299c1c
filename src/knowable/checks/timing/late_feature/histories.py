"""Some examples' records in memory, on which thousands of recipes can be tried at once."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Column, Kind
from knowable.stats.variables import Floats, Ints, Mask, renumber
from knowable.tables.ages import YEARS, day_number
from knowable.tables.boundary import TimeComparison
from knowable.tables.events import Events
from knowable.tables.marks import with_marks
from knowable.tables.recipes import Recipe, value_of
from knowable.tables.sums import as_floats
from knowable.tables.timelines import among
from knowable.tables.words import tokens

from .intervals import Cuts, interval_ends, interval_starts
from .spans import Limits, Scope

# The records in memory at once: 8 MB for each column of numbers. A lower limit leaves fewer examples
# to screen on, and never a wrong match, since results are always tried on every row and record.
_MOST_RECORDS = 1_500_000
# Each column adds to that memory, and to the recipes that are screened. The report names the rest.
_MOST_COLUMNS = 24
# A history of more records than this is slow to screen, so it is fetched only where it is needed:
# as a counterexample, or to make up enough examples.
_LONG_HISTORY = 20_000
# A record's hundred or so flags are fetched as the bits of a few numbers. Every engine's integers
# hold this many.
_BITS = 30
# A column with more values is free text or an identifier, or a large vocabulary, whose codes are
# then found by the features' values and not in their names.
_MOST_LABELS = 20_000
# A flag or a grade has no more values than this, and a measurement shows more in its first records.
_FEW_VALUES, _FIRST_LOOK = 12, 5000


@dataclass(frozen=True)
class Reading:
    """What each record is fetched with."""

    columns: Sequence[Column]
    declared: Sequence[Recipe] = ()
    """Whatever these read is fetched too."""
    dates: Mapping[Column, str] = field(default_factory=dict)
    """SQL for some columns of dates, as numbers."""


class Histories:
    """The records of some examples, as arrays that are sorted by example.

    Rows are positions among the examples, from 0. Records that lie alike against every reach and
    every scope of the `limits` have the same `pattern`.
    """

    def __init__(
        self,
        events: Events,
        offset: int,
        limits: Limits,
        reading: Reading,
        needed: Sequence[int],
        wanted: Sequence[int],
        enough: int,
    ) -> None:
        """Fetch the `needed` rows, and then the `wanted` ones, as far as they fit.

        Long histories among the latter are left out once there are `enough` examples.
        """
        self.events, self.limits, self.dates = events, limits, reading.dates
        declared, moment = reading.declared, events.examples.moment.plus(offset)
        held = TimeComparison(events.time(), moment)
        conditions = list(dict.fromkeys(recipe.where for recipe in declared))
        read = list(dict.fromkeys([*(r.value for r in declared if r.value), *reading.columns]))
        numbers = [*(r.value_sql for r in declared if r.value_sql), *self.dates.values()]
        numbers += interval_ends(events)
        measured = [column for column in read if events.number(column)]
        spelled = [column for column in read if not _is_measurement(events, column)]
        cells = [*conditions, *numbers, *(value_of(events, column) for column in measured)]
        cells += [events.table.text(column, category=True) for column in spelled]
        records = events.records(extra=[f"{sql} AS v{i}" for i, sql in enumerate(cells)])
        examples = events.each_example(only=among([row + 1 for row in (*needed, *wanted)]))
        self.cuts = Cuts(events, examples, offset, limits.reaches, limits.scopes)
        sizes = events.engine.rows(f"""
            SELECT row_no - 1, COUNT(*) FROM {records} JOIN {examples} USING ({events.owner_columns})
            GROUP BY row_no""")
        fitting = _fitting(needed, wanted, dict(sizes), enough)
        self.rows = np.array(sorted(fitting), dtype=np.intp)
        self.sizes = np.array([fitting[row] for row in self.rows], dtype=np.intp)

        marks = list(dict.fromkeys(mark for scope in limits.scopes for mark in scope if mark))
        flags = [reach.sql(events, moment) for reach in limits.reaches]
        flags += [mark.admits(events) for mark in marks]
        packed = list(_packed(flags))
        examples = with_marks(events, examples, [*marks, *(r.mark for r in limits.reaches)])
        record, start = held.starts
        selected = ["row_no - 1", f"{start} - {record} - {held.record.width}", held.record.at]
        selected += [held.elapsed, day_number(held.record)]
        selected += [years(held.record, moment) for years in YEARS.values()]
        selected += [interval_starts(events)]
        selected += [*packed, *(f"v{i}" for i in range(len(cells)))]
        table = events.engine.arrow(f"""
            SELECT {", ".join(f"{sql} AS s{i}" for i, sql in enumerate(selected))}
            FROM {records} JOIN {examples} USING ({events.owner_columns})
            WHERE {among([row + 1 for row in fitting])}""")

        fetched = iter(table.sort_by([("s0", "ascending")]).columns)
        self.place: Ints = self.rows.searchsorted(as_floats(next(fetched)))
        """For each record, its example's position in `rows`."""
        self._starts = self.place.searchsorted(np.arange(len(self.rows) + 1))
        ages, self.time, self.elapsed = (as_floats(next(fetched)) for _ in range(3))
        self.by_time = {name: as_floats(next(fetched)) for name in ("day", *YEARS, "start")}
        # A record with no time lies in no window, and counts only where there is none.
        self.age = np.where(np.isnan(ages), np.inf, ages)
        self.pattern, by_pattern = _patterns([next(fetched) for _ in packed])
        self.reached: Mask = by_pattern[: len(limits.reaches)]
        """For each reach, by row, and each pattern, by column."""
        self._admitted = dict(zip(marks, by_pattern[len(limits.reaches) :], strict=False))
        self.scoped: Mask = np.array([self.in_scope(scope) for scope in limits.scopes])
        self.same_stay: Mask = np.array([self.in_scope(Scope(same=s.same)) for s in limits.scopes])
        """Like `scoped`, for intervals, which a scope's times cut and do not leave out."""
        self.meets = {sql: _flags(next(fetched)) for sql in conditions}
        self._numbers = {sql: as_floats(next(fetched)) for sql in numbers}
        self._measured = {column: as_floats(next(fetched)) for column in measured}
        self._coded = {column: _encode(next(fetched)) for column in spelled}
        self.labels = {c: self._coded[c][1] for c in reading.columns if c in self._coded}
        """The sorted values of each column that may hold codes."""
        self.columns = [column for column in reading.columns if self._differs(column)]
        """Those that tell some records from others."""
        self.varying = [column for column in self.columns if self._changes(column)]
        self._ranges: dict[Column, tuple[Floats, Floats]] = {}

    def cheapest_first(self, rows: Sequence[int]) -> list[int]:
        """Those of `rows` that were fetched, in their order but with the long histories last."""
        sizes = dict(zip(self.rows.tolist(), self.sizes.tolist(), strict=True))
        fetched = [row for row in dict.fromkeys(rows) if row in sizes]
        return sorted(fetched, key=lambda row: sizes[row] > _LONG_HISTORY)

    def records_of(self, row: int) -> slice:
        place = self.rows.searchsorted(row)
        return slice(self._starts[place], self._starts[place + 1])

    def in_scope(self, scope: Scope) -> Mask:
        """For each pattern."""
        admitted = np.ones(self.reached.shape[1], dtype=bool)
        for mark in (scope.since, scope.until, scope.same):
            if mark:
                admitted &= self._admitted[mark]
        return admitted

    def alike(self, records: Ints) -> Ints:
        """For each `Spans.pair`, a number that is shared by those that take the same records."""
        present = np.flatnonzero(np.bincount(self.pattern[records]))
        sums = (self.reached[:, present] * self._weights[present]) @ self.scoped[:, present].T
        return renumber(sums.ravel())

    @cached_property
    def _weights(self) -> Floats:
        """Whole numbers that add up exactly, and hardly ever to the same sum in two ways."""
        return np.asarray(np.random.default_rng(0).integers(1, 2**36, self.reached.shape[1]), float)

    @cached_property
    def labels_by_words(self) -> dict[Column, dict[str, list[str]]]:
        """The `labels` under their `words_of`, to look for in features' names."""
        spelled: dict[Column, dict[str, list[str]]] = {}
        for column, labels in self.labels.items():
            for label in labels[:_MOST_LABELS] if not column.kind.floating else ():
                spelled.setdefault(column, {}).setdefault(words_of(label), []).append(label)
        return spelled

    def codes(self, column: Column) -> Ints:
        """Positions in the column's `labels`, and -1 where a record has none."""
        return self._coded[column][0]

    def equal(self, column: Column, label: str) -> Mask:
        return np.asarray(self.codes(column) == self.labels[column].index(label))

    def values(self, column: Column | None, sql: str | None = None) -> tuple[Floats, list[str]]:
        """Numbers, or positions in the sorted labels that come with them."""
        if sql:
            return self._numbers[sql], []
        if column is None:
            return np.broadcast_to(1.0, len(self.place)), []
        if column in self._measured:
            return self._measured[column], []
        return self._positions[column], self._coded[column][1]

    def has_few_values(self, column: Column) -> bool:
        return len(np.unique(self.values(column)[0][:_FIRST_LOOK])) <= _FEW_VALUES

    def keep(self, sql: str, values: Floats) -> None:
        """Give the `values` of a recipe's `value_sql` that was not fetched."""
        self._numbers[sql] = values

    @cached_property
    def _positions(self) -> dict[Column, Floats]:
        texts = (column for column in self._coded if column not in self._measured)
        return {c: np.where(self.codes(c) < 0, np.nan, self.codes(c)) for c in texts}

    def possible(
        self, recipe: Recipe, rows: Sequence[int]
    ) -> tuple[Floats | float, Floats | float]:
        """The least and the most that a recipe can give for these examples, whichever records count."""
        places, column, result = self.rows.searchsorted(rows), recipe.value, recipe.aggregate.result
        if result == "count":
            return 0, self.sizes[places].astype(float)
        if column not in self._measured:
            return -np.inf, np.inf
        if column not in self._ranges:
            least, most = np.full(len(self.rows), np.inf), np.full(len(self.rows), -np.inf)
            some, values = self.sizes > 0, self._measured[column]
            least[some] = np.fmin.reduceat(values, self._starts[:-1][some])
            most[some] = np.fmax.reduceat(values, self._starts[:-1][some])
            self._ranges[column] = least, most
        least, most = (end[places] for end in self._ranges[column])
        if result in ("average", "extreme", "earliest", "latest"):
            return least, most
        if result in ("spread", "change"):
            return least - most, most - least
        return -np.inf, np.inf

    def read_by(self, recipe: Recipe, records: Ints, values: Floats) -> Floats:
        """What the recipe's aggregate takes from these records, which is not always their `values`."""
        if recipe.aggregate.reads == "elapsed":
            return -self.elapsed[records] / recipe.unit
        return self.by_time.get(recipe.aggregate.reads, values)[records]

    def _differs(self, column: Column) -> bool:
        values = self.values(column)[0]
        is_known = ~np.isnan(values)
        return bool(is_known.any() and (not is_known.all() or np.ptp(values)))

    def _changes(self, column: Column) -> bool:
        """A value that an entity keeps for life reads no future, whichever record it is taken from."""
        values = self.values(column)[0]
        known = ~np.isnan(values)
        return bool(np.any((np.diff(values[known]) != 0) & (np.diff(self.place[known]) == 0)))


def words_of(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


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


def _is_measurement(events: Events, column: Column) -> bool:
    """Whether it needs no labels. Codes are often stored as fractions, if some are missing."""
    is_code = column == events.columns.get("concept") or {"code", "id"} & set(tokens(column.name))
    return bool(column.kind.floating and events.number(column) and not is_code)


def _fitting(
    needed: Sequence[int], wanted: Sequence[int], sizes: dict[int, int], enough: int
) -> dict[int, int]:
    """The rows whose records fit in memory, each with its number of records."""
    chosen: dict[int, int] = {}
    room, must_have = _MOST_RECORDS, set(needed)
    for row in dict.fromkeys([*needed, *sorted(wanted, key=lambda row: sizes.get(row, 0))]):
        size = sizes.get(row, 0)
        dispensable = size > _LONG_HISTORY and row not in must_have and len(chosen) >= enough
        if size <= room and not dispensable:
            chosen[row], room = size, room - size
    return chosen


def _packed(flags: Sequence[str]) -> Iterator[str]:
    for start in range(0, len(flags), _BITS):
        bits = enumerate(flags[start : start + _BITS])
        yield " + ".join(f"CASE WHEN {flag} THEN {2**bit} ELSE 0 END" for bit, flag in bits)


def _patterns(packed: Sequence[pa.ChunkedArray]) -> tuple[Ints, Mask]:
    """Each record's pattern, and each flag of each pattern."""
    numbers = [np.asarray(cells.cast(pa.int64())) for cells in packed]
    pattern = np.zeros(len(numbers[0]), dtype=np.intp)
    for number in numbers:
        # Hashing is several times faster here than sorting.
        pattern = np.asarray(
            pa.array(pattern << _BITS | number).dictionary_encode().indices, np.intp
        )
    one_record = np.zeros(pattern.max(initial=-1) + 1, dtype=np.intp)
    one_record[pattern] = np.arange(len(pattern))
    bits = [number[one_record] >> bit & 1 for number in numbers for bit in range(_BITS)]
    return pattern, np.array(bits, dtype=bool)


def _encode(cells: pa.ChunkedArray) -> tuple[Ints, list[str]]:
    cells = cells.cast(pa.large_string())
    labels = pc.unique(cells.drop_null()).sort()
    return np.asarray(pc.index_in(cells, labels).fill_null(-1), np.intp), labels.to_pylist()


def _flags(cells: pa.ChunkedArray) -> Mask:
    return np.asarray(cells.cast(pa.bool_()).fill_null(False), dtype=bool)

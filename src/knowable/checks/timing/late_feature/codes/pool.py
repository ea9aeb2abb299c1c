"""Many examples' records, counted by code and by stretch of time, to compare with any feature.

The tables here are sparse, and are made once for all features. So the cost of a search grows with
the records in memory, and hardly at all with the number of codes.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knowable.engines import Column, Kind
from knowable.stats.variables import Floats, Ints, Mask, renumber
from knowable.study.durations import DAY
from knowable.tables.column_names import names_identifier
from knowable.tables.hierarchy import Hierarchy
from knowable.tables.recipes import ALL_RECORDS, Reach
from knowable.tables.words import tokens, word_set

from ..histories import Histories
from ..spans import Scope, Start
from ..stays import BETWEEN_PARTS
from ..windows import first_hours
from .groups import groups_of

# A first look needs only a window that is roughly right, since the best codes then fix the exact one.
_ROUGH_LOOKBACKS = (DAY, 30 * DAY, 365 * DAY, None)
_ROUGH_DAYS_PAST = 14
_MOST_SHORT_STRETCHES = 2
# In a column of identifiers or measurements, most records have a value that no other example has.
_LEAST_SHARED = 0.5
# Features share a few windows, so the counts over this many are kept.
_SPANS_KEPT = 32
# A vocabulary is asked about this many codes at most. With more, prefixes and words still serve.
_MOST_LOOKED_UP = 50_000
_TIMES = word_set("date datetime time timestamp")


class Stretch(NamedTuple):
    """Positions in the pool's `starts`, and in the `reaches` of its histories."""

    start: int
    end: int


class Pool:
    """Records that lie alike against every start and every end are of one `kind`."""

    def __init__(
        self,
        histories: Histories,
        starts: Sequence[Start],
        entities: Ints,
        hierarchy: Hierarchy | None,
        names: Sequence[str],
    ) -> None:
        """`entities` has a number for each of all the examples. `names` are the features'."""
        self.histories, self.starts, self.rows = histories, starts, histories.rows
        self.place, self.entities = histories.place, entities[self.rows]
        lookbacks = np.array([np.inf if s.lookback is None else s.lookback for s in starts], float)
        steps = np.append(np.unique(lookbacks), np.inf)
        keys = histories.pattern * len(steps) + steps.searchsorted(histories.age)
        kinds = np.flatnonzero(np.bincount(keys))
        self.kind = kinds.searchsorted(keys)
        pattern, step = np.divmod(kinds, len(steps))
        scoped = np.array([histories.in_scope(start.scope)[pattern] for start in starts])
        self.after_start: Mask = scoped & (steps[step] <= lookbacks[:, None])
        self.before_end: Mask = histories.reached[:, pattern]
        self.rough = self._rough_stretches(names)
        columns: list[Column] = []
        for column in filter(self._holds_codes, histories.labels):
            if not any(_says_no_more(histories, column, earlier) for earlier in columns):
                columns.append(column)
        self.columns = [CodedRecords(self, column, hierarchy) for column in columns]
        self.uncoded = CodedRecords(self, None, None)

    def kinds_within(self, stretch: Stretch) -> Mask:
        return np.asarray(self.after_start[stretch.start] & self.before_end[stretch.end])

    def records_within(self, stretch: Stretch) -> Mask:
        return self.kinds_within(stretch)[self.kind]

    def _rough_stretches(self, names: Sequence[str]) -> list[Stretch]:
        reaches, boundary = self.histories.limits.reaches, self.histories.events.boundary
        rough = (Reach("allowed", boundary), Reach("days", days=_ROUGH_DAYS_PAST), ALL_RECORDS)
        ends = [reaches.index(reach) for reach in rough if reach in reaches]
        starts = [self.starts.index(Start(length, Scope())) for length in _ROUGH_LOOKBACKS]
        stretches = [Stretch(start, end) for end, start in product(ends, starts)]
        # A few hours are too unlike a day, and a history that leaves out this stay too unlike a year.
        hours = sorted({length for name in names for length in first_hours(name) if length < DAY})
        short = [Start(length, Scope()) for length in hours[:_MOST_SHORT_STRETCHES]]
        stretches += [
            Stretch(self.starts.index(one), ends[0]) for one in short if one in self.starts
        ]
        marked = [
            (end, r.kind, r.mark.side) for end, r in enumerate(reaches) if r.mark and r.mark.spec
        ]
        before_the_stay = [end for end, kind, side in marked if side == "since"]
        stretches += [Stretch(starts[-1], end) for end in before_the_stay[:1]]
        # A mean over one stay is unlike that over any number of days.
        admissions = [place for place, start in enumerate(self.starts) if start.scope.since]
        discharges = [end for end, kind, _ in marked if kind == "until"][:_MOST_SHORT_STRETCHES]
        opening = admissions[0] if admissions and before_the_stay else starts[0]
        return stretches + [Stretch(opening, end) for end in discharges]

    def _holds_codes(self, column: Column) -> bool:
        codes, known = self.histories.codes(column), self.histories.codes(column) >= 0
        labels = len(self.histories.labels[column])
        is_time = column.kind.temporal or bool(_TIMES & set(tokens(column.name)))
        if labels < 2 or is_time or _has_fractions(self.histories, column):
            return False
        # What an entity keeps for life, such as its sex, reads no future from a later record.
        events = self.histories.events
        is_concept = column == events.columns.get("concept")
        if not (column in self.histories.varying or is_concept or events.spec.static):
            return False
        # Records are in the order of their examples, so the last one of a code shows if it has two.
        entities = self.entities[self.place[known]]
        one = np.zeros(labels, dtype=np.intp)
        one[codes[known]] = entities
        is_shared = np.bincount(codes[known], entities != one[codes[known]], labels) > 0
        return bool(is_shared[codes[known]].mean() >= _LEAST_SHARED)


class CodedRecords:
    """The pool by the codes of one column. With no column, all records have the same code."""

    def __init__(self, pool: Pool, column: Column | None, hierarchy: Hierarchy | None) -> None:
        self.pool, self.column = pool, column
        self.labels = pool.histories.labels[column] if column else [""]
        self.code = pool.histories.codes(column) if column else np.zeros_like(pool.place)
        self.is_concept = bool(column and column == pool.histories.events.columns.get("concept"))
        if not self.is_concept or len(self.labels) > _MOST_LOOKED_UP:
            hierarchy = None
        ancestry = hierarchy.ancestors_of(self.labels) if hierarchy else []
        concepts = {*self.labels, *(ancestor for ancestor, _ in ancestry)}
        self.names = hierarchy.names(concepts) if hierarchy else {}
        # The first digits of an identifier mean nothing, unlike those of an ICD code.
        is_text = bool(column and column.kind is Kind.TEXT and not names_identifier(column.name))
        name = column.name if column else ""
        self.groups = groups_of(self.labels, ancestry, self.names, name, is_text=is_text)
        self.sizes = np.array([len(group.codes) for group in self.groups])
        members = np.concatenate([group.codes for group in self.groups])
        owners = np.repeat(np.arange(len(self.groups)), self.sizes)
        self.members = count_pairs(members, owners, (len(self.labels), len(self.groups)))
        """1 where a code, by row, is in a group, by column."""
        known, self._kinds = self.code >= 0, pool.after_start.shape[1]
        cells = pool.place[known] * self._kinds + pool.kind[known]
        shape = len(self.labels), len(pool.rows) * self._kinds
        self._cells = count_pairs(self.code[known], cells, shape)
        self.kinship = lru_cache(_SPANS_KEPT)(self._kinship)
        self.by_group = lru_cache(_SPANS_KEPT)(self._by_group)

    def codes_of(self, groups: Sequence[int]) -> Ints:
        return np.unique(np.concatenate([self.groups[group].codes for group in groups]))

    def records_of(self, groups: Sequence[int]) -> Mask:
        chosen = np.zeros(len(self.labels) + 1, dtype=bool)
        chosen[self.codes_of(groups)] = True
        return chosen[self.code]

    def enclosing(self, code: int) -> list[int]:
        """The groups that hold a code, from the smallest up. A code's own has its number."""
        groups = self.members[[code]].indices
        return [int(group) for group in groups[np.argsort(self.sizes[groups], kind="stable")]]

    def around(self, group: int) -> list[int]:
        """The group, and then the wider ones that hold it."""
        codes = set(self.groups[group].codes)
        return [g for g in self.enclosing(min(codes)) if codes.issubset(self.groups[g].codes)]

    def _kinship(self, code: int) -> Floats:
        """For each group, from 0 to 1: the share of the code's own groups that hold it too."""
        families = self.members[:, self.enclosing(code)]
        inside = (self.members.T @ families).tocoo()
        is_whole = inside.data == self.sizes[inside.row]
        return np.asarray(np.bincount(inside.row, is_whole, len(self.groups)) / families.shape[1])

    @cached_property
    def vocabulary(self) -> Ints:
        """For each group, a number for the first part of its codes, such as DIAGNOSIS, if they have parts."""
        first_parts = [label.partition(BETWEEN_PARTS) for label in self.labels]
        numbers = renumber(np.array([part if between else "" for part, between, _ in first_parts]))
        ends = [(numbers[group.codes[0]], numbers[group.codes[-1]]) for group in self.groups]
        return np.array([first if first == last else -1 for first, last in ends])

    def named_like(self, words: frozenset[str]) -> Mask:
        """Which groups share a word with a feature's name."""
        is_named = np.zeros(len(self.groups), dtype=bool)
        for word in words:
            is_named[self._groups_by_word.get(word, [])] = True
        return is_named

    @cached_property
    def _groups_by_word(self) -> dict[str, list[int]]:
        holding: dict[str, list[int]] = {}
        for number, group in enumerate(self.groups):
            for word in group.words:
                holding.setdefault(word, []).append(number)
        return holding

    def by_kind(self, groups: Sequence[int]) -> sparse.csr_array:
        """How many records of these groups each example has, of each kind."""
        cells = self._cells[self.codes_of(groups)]
        place, kind = np.divmod(cells.indices, self._kinds)
        return sparse.csr_array((cells.data, (place, kind)), (len(self.pool.rows), self._kinds))

    def _by_group(self, stretch: Stretch) -> sparse.csc_array:
        """How many records of each group each example has within the stretch."""
        code, place, kind, counts = self._entries
        kept = self.pool.kinds_within(stretch)[kind]
        shape = len(self.pool.rows), len(self.labels)
        by_code = sparse.csr_array((counts[kept], (place[kept], code[kept])), shape)
        return (by_code @ self.members).tocsc()

    @cached_property
    def _entries(self) -> tuple[Ints, Ints, Ints, Floats]:
        cells = self._cells.tocoo()
        place, kind = np.divmod(cells.col, self._kinds)
        return cells.row, place, kind, cells.data

    @cached_property
    def rough_counts(self) -> sparse.csc_array:
        """`by_group` for each of the pool's rough stretches, side by side."""
        return sparse.hstack([self.by_group(stretch) for stretch in self.pool.rough], format="csc")

    @cached_property
    def rough_flags(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Whether each of `rough_counts` is above 0, and the square of that, with a row for each group."""
        flags = like(self.rough_counts, np.ones_like(self.rough_counts.data)).T
        return flags, flags

    @cached_property
    def rough_logarithms(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Like `rough_flags`, for the logarithm of one more than the count."""
        logarithms = np.log1p(self.rough_counts.data)
        return like(self.rough_counts, logarithms).T, like(self.rough_counts, logarithms**2).T


def _says_no_more(histories: Histories, column: Column, earlier: Column) -> bool:
    """Whether it only numbers the other's codes anew. As text it could have prefixes of its own."""
    if column.kind is Kind.TEXT and not names_identifier(column.name):
        return False
    codes, others = histories.codes(column), histories.codes(earlier)
    size = len(histories.labels[column])
    partner = np.full(size + 1, -1)
    partner[codes] = others
    return size == len(histories.labels[earlier]) and np.array_equal(partner[codes], others)


def _has_fractions(histories: Histories, column: Column) -> bool:
    """Whether it holds measurements. A declared concept may be a number such as 428.22."""
    if column == histories.events.columns.get("concept") or "code" in column.name.lower():
        return False
    return bool(np.any(histories.values(column)[0] % 1 > 0))


def like(matrix: sparse.csc_array, values: Floats | Ints) -> sparse.csc_array:
    """The same cells, with other values."""
    return sparse.csc_array((values, matrix.indices, matrix.indptr), matrix.shape)


def count_pairs(rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), dtype=np.float32), (rows, columns)), shape)

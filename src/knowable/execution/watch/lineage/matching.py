"""Finds a new table's rows in an earlier one: by whole rows, by the index, or by the position.

No one way is enough. Whole rows fail once a column changes, two files share an index, and a search
by cells fails for derived features. So each is tried, and the index and the position are held against values.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knowable.execution.watch.lineage.cells import Cells, Grid, Ints, Mask, bits, spread
from knowable.execution.watch.lineage.relations import ENOUGH, moves_with, origins
from knowable.execution.watch.lineage.rows import Lookalikes, Lookup, Rows, occurrence
from knowable.execution.watch.lineage.tables import Table

# Rows on which a proposed match is held against the values. More would only cost time.
SAMPLE = 300
# The columns on which every row of such a match is then checked. Another row differs in most of them.
_MOST_VERIFIED = 8
# The pairs of columns that are tried for more than equality. A call may be held against many
# earlier tables while the script waits, so this is a quarter of what `origins` would try.
_MOST_PAIRS = 150
# A column came through unchanged if at least this share of its rows did.
_LEAST_UNCHANGED = 0.5
# A row is another row if it differs in more than this share of such columns. An edit touches fewer.
_MOST_EDITED = 0.4
# A column with more distinct values than these is a measurement, and one with fewer may be codes.
_MOST_CODES = 10
# Fewer distinct whole numbers than these can agree by chance, as in two files with one index.
_FEWEST_TELLING_VALUES = 10
# A match that pairs no column with its namesake loses this factor, and so yields to one that does.
_MISNAMED_DISCOUNT = 10
# A run with this many changes of value is no accident. A short or an even one may lie anywhere.
_FEWEST_CHANGES = 20
# Rows on which a quick way is tried before it is applied to all. A wrong parent fails on far fewer.
_FIRST_LOOK = 50
FAINT = 0.001
"""The most evidence that a mere correlation gives, which is less than any column that came through."""


@dataclass(frozen=True)
class Match:
    parent: Table
    positions: Ints
    """Each row's position in the parent, or -1."""
    evidence: float
    """The bits in a sample of its values that the parent accounts for."""
    lookalikes: Lookalikes | None = None
    whole_rows: bool = False
    exact: bool = True

    @property
    def found(self) -> float:
        return float((self.positions >= 0).mean())

    @property
    def sure(self) -> float:
        """The share of rows that were found, and could be no other."""
        return float(((self.positions >= 0) & self.rows().sure).mean())

    def rows(self) -> Rows:
        """Those that were not found have the number of some other row, and need a new one."""
        earlier = self.parent.rows
        sets = (*earlier.lookalikes, *filter(None, [self.lookalikes]))
        return Rows(earlier.ids[self.positions], sets, earlier.exact and self.exact)


@dataclass(frozen=True)
class _Sample:
    """Some rows of a proposed match, as the new table and as the parent have them."""

    ours: Grid
    theirs: Grid
    origins: dict[int, tuple[int, float]]
    """For each of our columns that comes from one of theirs, that column and the evidence."""


def _sample(cells: Cells, parent: Table, positions: Ints) -> _Sample:
    held = np.flatnonzero(parent.holds(positions))
    here = held[spread(len(held), SAMPLE)]
    ours, theirs = cells.values[here], parent.values_at(positions[here])
    if not len(here):
        return _Sample(ours, theirs, {})
    found = origins(ours, cells.names, theirs, parent.cells.names, _MOST_PAIRS)
    return _Sample(ours, theirs, found)


def by_whole_rows(cells: Cells, parent: Table) -> Match | None:
    if cells.width != parent.cells.width:
        return None
    if (parent.by_hash.find(cells.hashes[spread(len(cells), _FIRST_LOOK)]) < 0).all():
        return None
    positions, lookalikes = join(cells.hashes, parent.by_hash, parent.rows)
    return Match(parent, positions, np.inf, lookalikes, whole_rows=True)


def by_index_alone(cells: Cells, parent: Table) -> Match | None:
    """The commonest case, and a quick one: some rows and columns of a frame, with nothing changed."""
    names, earlier = cells.names, parent.cells
    if cells.index is None or earlier.index is None or parent.kept is not None or not names:
        return None
    places = {name: place for place, name in enumerate(earlier.names or ())}
    if not places.keys() >= set(names):
        return None
    some = spread(len(cells), _FIRST_LOOK)
    there = parent.by_index.find(cells.index[some])
    ours = bits(cells.values[some])
    theirs = bits(earlier.values[there][:, [places[name] for name in names]])
    if (there < 0).any() or not np.array_equal(ours, theirs):
        return None
    are_few = len(set(ours.ravel().tolist())) < _FEWEST_TELLING_VALUES
    if are_few and not (cells.values[some] % 1 > 0).any():
        return None
    positions, lookalikes = join(cells.index, parent.by_index, parent.rows)
    if lookalikes or (positions < 0).any() or parent.rows.lookalikes:
        return None
    return Match(parent, positions, float(cells.width))


def by_order(cells: Cells, parent: Table) -> Iterator[Match]:
    """By the index and by the position, each only if the values bear it out."""
    proposals = []
    if len(cells) == len(parent):
        proposals.append(np.arange(len(cells)))
    if cells.index is not None and parent.cells.index is not None:
        positions, lookalikes = join(cells.index, parent.by_index, parent.rows)
        repeated = proposals and np.array_equal(positions, proposals[0])
        if not lookalikes and not repeated:
            proposals.append(positions)
    for positions in proposals:
        sample = _sample(cells, parent, positions)
        if evidence := _evidence_in(sample, cells, parent):
            yield Match(parent, _without_strangers(sample, cells, parent, positions), evidence)
        elif len(here := np.flatnonzero(parent.holds(positions))):
            here = here[spread(len(here), 4 * SAMPLE)]
            if closest := moves_with(cells.values[here], parent.values_at(positions[here])):
                yield Match(parent, positions, FAINT * closest, exact=False)


def _without_strangers(sample: _Sample, cells: Cells, parent: Table, positions: Ints) -> Ints:
    """-1 for each row that differs in several columns which most rows have unchanged.

    Two folds of one table agree row for row but for one block, and that block is other rows.
    """
    held = np.flatnonzero(parent.holds(positions))
    ours, theirs, found = sample.ours, sample.theirs, sample.origins
    by_evidence = sorted(found, key=lambda place: -found[place][1])
    equal = [
        at
        for at in by_evidence
        if (ours[:, at] == theirs[:, found[at][0]]).mean() >= _LEAST_UNCHANGED
    ]
    if len(equal := equal[:_MOST_VERIFIED]) < 2:
        return positions
    slots = (
        positions[held] if parent.kept is None else np.searchsorted(parent.kept, positions[held])
    )
    differing = np.zeros(len(held), np.int8)
    for place in equal:
        now, before = cells.values[:, place][held], parent.cells.values[:, found[place][0]][slots]
        # A gap may have been filled, and in a measurement a zero may stand for one.
        is_gap = np.isnan(before) | np.isnan(now)
        if len(np.unique(theirs[:, found[place][0]])) > _MOST_CODES:
            is_gap |= before == 0
        differing += (now != before) & ~is_gap
    strangers = held[(differing >= 2) & (differing > _MOST_EDITED * len(equal))]
    positions = positions.copy()
    positions[strangers] = -1
    return positions


def evidence_for(cells: Cells, parent: Table, positions: Ints) -> float:
    return _evidence_in(_sample(cells, parent, positions), cells, parent)


def _evidence_in(sample: _Sample, cells: Cells, parent: Table) -> float:
    found, rows = sample.origins, len(sample.ours)
    # A column counts once, however many dummies were made of it.
    strongest = dict(sorted(found.values(), key=lambda pair: pair[1]))
    total = sum(strongest.values())
    named = {*(cells.names or ())} & {*(parent.cells.names or ())}
    if named and cells.names and parent.cells.names:
        # A lag agrees with its series when the rows are shifted. The columns' names tell that apart.
        pairs = ((cells.names[ours], parent.cells.names[one[0]]) for ours, one in found.items())
        if total >= ENOUGH and not any(ours == theirs for ours, theirs in pairs):
            total = max(ENOUGH, total / _MISNAMED_DISCOUNT)
    # Per row, so that matches on samples of different sizes can be compared.
    return total / rows / np.log2(rows + 1) if total >= ENOUGH else 0.0


def join(keys: NDArray[Any], earlier: Lookup, rows: Rows) -> tuple[Ints, Lookalikes | None]:
    """Each key's position. Rows with the same key take different earlier rows, while there are any."""
    starts, counts = earlier.spans(keys)
    several = np.flatnonzero(counts > 1)
    if (
        len(several)
        and (offset := _offset(keys, earlier, starts[counts == 1], counts == 1)) is not None
    ):
        return np.arange(len(keys)) + offset, None
    picked, lookalikes = starts.copy(), None
    if len(several):
        picked[several] += occurrence(keys[several]) % counts[several]
        firsts, at = np.unique(starts[several], return_index=True)
        sizes = counts[several][at]
        first = np.repeat(firsts, sizes)
        ids = rows.ids[earlier.order[first + occurrence(first)]]
        first_ids = rows.ids[earlier.order[first]]
        # Copies of one row have its number, so there is no doubt which row they are.
        doubtful = np.isin(first, first[ids != first_ids])
        if doubtful.any():
            lookalikes = Lookalikes(ids[doubtful], first_ids[doubtful])
    positions = earlier.order[np.minimum(picked, len(earlier.order) - 1)]
    return np.where(counts > 0, positions, -1), lookalikes


def _offset(keys: NDArray[Any], earlier: Lookup, starts: Ints, is_single: Mask) -> int | None:
    """Where the rows start, if they are an unbroken slice. That tells apart even rows that look alike."""
    room = len(earlier.keys) - len(keys)
    offsets = [0, room]
    if len(starts):
        offsets = [int(earlier.order[starts[0]] - np.argmax(is_single))]
    if np.count_nonzero(keys[1:] != keys[:-1]) < _FEWEST_CHANGES:
        return None
    slices = (at for at in offsets if 0 <= at <= room)
    return next(
        (at for at in slices if np.array_equal(earlier.unsorted[at : at + len(keys)], keys)), None
    )

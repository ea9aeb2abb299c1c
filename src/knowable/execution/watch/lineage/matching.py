"""Finds a new table's rows in an earlier one: by whole rows, the index, the position, or some cells.

No one way is enough. Whole rows fail once a column changes, two files share an index, and cells
fail for derived features. So each is tried, and the index and the position are held against values.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knowable.execution.watch.lineage.cells import Cells, Ints, bits, hash_some, spread
from knowable.execution.watch.lineage.relations import ENOUGH, moves_with, origins
from knowable.execution.watch.lineage.rows import Lookalikes, Lookup, Rows, occurrence
from knowable.execution.watch.lineage.tables import Table

# Rows on which a proposed match is held against the values. More would only cost time.
_SAMPLE = 300
FAINT = 0.001
"""The most evidence that a mere correlation gives, which is less than any column that came through."""
# Of a new table, the columns with most distinct values are looked for, and in so many columns.
_SOUGHT = 16
_SEARCHED = 300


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


def by_whole_rows(cells: Cells, parent: Table) -> Match | None:
    if cells.width != parent.cells.width:
        return None
    if (parent.by_hash.find(cells.hashes[spread(len(cells), 50)]) < 0).all():
        return None
    positions, lookalikes = _join(cells.hashes, parent.by_hash, parent.rows)
    return Match(parent, positions, np.inf, lookalikes, whole_rows=True)


def by_order(cells: Cells, parent: Table) -> Iterator[Match]:
    """By the index and by the position, each only if the values bear it out."""
    proposals = []
    if len(cells) == len(parent):
        proposals.append(np.arange(len(cells)))
    if cells.index is not None and parent.cells.index is not None:
        positions, lookalikes = _join(cells.index, parent.by_index, parent.rows)
        repeated = proposals and np.array_equal(positions, proposals[0])
        if not lookalikes and not repeated:
            proposals.append(positions)
    for positions in proposals:
        if evidence := _evidence(cells, parent, positions):
            yield Match(parent, positions, evidence)
        elif len(here := np.flatnonzero(parent.holds(positions))):
            here = here[spread(len(here), 4 * _SAMPLE)]
            if closest := moves_with(cells.values[here], parent.values_at(positions[here])):
                yield Match(parent, positions, FAINT * closest, exact=False)


def by_cells(cells: Cells, parent: Table) -> Match | None:
    """By the columns whose values came through unchanged."""
    if parent.kept is not None or cells.is_sparse or parent.cells.is_sparse:
        return None
    sample = bits(cells.values[spread(len(cells), _SAMPLE)])
    distinct = (np.diff(np.sort(sample, axis=0), axis=0) != 0).sum(axis=0)
    sought = [int(place) for place in np.argsort(-distinct, kind="stable")[:_SOUGHT]]
    ours, theirs = _shared_columns(cells, parent, sample, sought)
    if not ours:
        return None
    earlier = Lookup(hash_some(parent.cells.values, theirs))
    positions, lookalikes = _join(hash_some(cells.values, ours), earlier, parent.rows)
    match = Match(parent, positions, 0, lookalikes, exact=False)
    # A few coarse columns are found in any table. Only rows that they single out are evidence.
    singled_out = np.where(match.rows().sure, positions, -1)
    if match.sure < 0.2 or not (evidence := _evidence(cells, parent, singled_out)):
        return None
    return Match(parent, positions, evidence, lookalikes, exact=len(ours) > 1)


def _shared_columns(
    cells: Cells, parent: Table, sample: NDArray[np.uint32], sought: list[int]
) -> tuple[list[int], list[int]]:
    """Pairs of columns that together pick out the same rows in both tables."""
    earlier = parent.cells.values
    searched = list(range(min(earlier.shape[1], _SEARCHED)))
    if cells.names and parent.cells.names:
        wanted = {cells.names[place] for place in sought}
        searched += [at for at, name in enumerate(parent.cells.names) if name in wanted]
    contained: dict[int, list[int]] = {place: [] for place in sought}
    for column in dict.fromkeys(searched):
        present = np.sort(bits(earlier[:, column]))
        nearest = np.minimum(np.searchsorted(present, sample[:, sought]), len(present) - 1)
        shares = (present[nearest] == sample[:, sought]).mean(axis=0)
        for place, share in zip(sought, shares, strict=True):
            # A column with filled gaps would lose those rows, so it is left out.
            if share == 1:
                contained[place].append(column)
    ours: list[int] = []
    theirs: list[int] = []
    rows = cells.values[spread(len(cells), _SAMPLE)]
    for place in sought:
        for column in contained[place][: 2 * _SOUGHT]:
            if column in theirs:
                continue
            keys = np.sort(hash_some(earlier, [*theirs, column]))
            wanted_keys = hash_some(rows, [*ours, place])
            counts = np.searchsorted(keys, wanted_keys, "right") - np.searchsorted(
                keys, wanted_keys
            )
            if counts.all():
                ours.append(place)
                theirs.append(column)
                if len(ours) > 1 and (counts == 1).all():
                    return ours, theirs
                break
    return ours, theirs


def _evidence(cells: Cells, parent: Table, positions: Ints) -> float:
    held = np.flatnonzero(parent.holds(positions))
    here = held[spread(len(held), _SAMPLE)]
    if not len(here):
        return 0.0
    found = origins(
        cells.values[here], cells.names, parent.values_at(positions[here]), parent.cells.names, 150
    )
    # A column counts once, however many dummies were made of it.
    strongest = dict(sorted(found.values(), key=lambda pair: pair[1]))
    total = sum(strongest.values())
    named = {*(cells.names or ())} & {*(parent.cells.names or ())}
    if named and cells.names and parent.cells.names:
        # A lag agrees with its series when the rows are shifted. The columns' names tell that apart.
        pairs = ((cells.names[ours], parent.cells.names[one[0]]) for ours, one in found.items())
        if total >= ENOUGH and not any(ours == theirs for ours, theirs in pairs):
            total = max(ENOUGH, total / 10)
    # Per row, so that matches on samples of different sizes can be compared.
    return total / len(here) / np.log2(len(here) + 1) if total >= ENOUGH else 0.0


def _join(keys: NDArray[Any], earlier: Lookup, rows: Rows) -> tuple[Ints, Lookalikes | None]:
    """Each key's position. Rows with the same key take different earlier rows, while there are any."""
    starts, counts = earlier.spans(keys)
    several = np.flatnonzero(counts > 1)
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

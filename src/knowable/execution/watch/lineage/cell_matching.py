"""Finds a table's rows in an earlier one by the cells that came through, once index and order are lost."""

import numpy as np

from knowable.execution.watch.lineage.cells import Cells, Grid, Ints, bits, hash_some, spread
from knowable.execution.watch.lineage.matching import FAINT, SAMPLE, Match, evidence_for, join
from knowable.execution.watch.lineage.rows import Lookup
from knowable.execution.watch.lineage.tables import Table

# Of a new table, the columns with most distinct values are looked for, and in so many columns.
_SOUGHT = 16
_SEARCHED = 300
# A column whose gaps were filled, or whose rare values were merged, still has this much as it was.
_LEAST_KEPT = 0.6
# If the columns in use leave more than this of the earlier rows with a twin, they would find any row.
_MOST_ALIKE = 0.4

Pair = tuple[int, int]
"""A column of the new table, and the one of the earlier table that has its values."""


def by_cells(cells: Cells, parent: Table) -> Match | None:
    if parent.kept is not None or cells.is_sparse or parent.cells.is_sparse:
        return None
    values, earlier = _with_index(cells), _with_index(parent.cells)
    sample = values[spread(len(values), SAMPLE)]
    candidates = _candidates(sample, cells.names, earlier, parent.cells.names)
    # The first column may be a lag, with which no other agrees. Then another is put first.
    for first in list(dict.fromkeys(ours for (ours, _), _ in candidates))[:3]:
        candidates.sort(key=lambda one: one[0][0] != first)
        if match := _starting_from(cells, parent, values, earlier, candidates):
            return match
    return None


def _starting_from(
    cells: Cells, parent: Table, values: Grid, earlier: Grid, candidates: list[tuple[Pair, float]]
) -> Match | None:
    sample = values[spread(len(values), SAMPLE)]
    whole = _add_columns(sample, earlier, [], candidates, 1)
    pairs = whole
    if _alike(earlier, whole, parent) > 0.05:
        pairs = _add_columns(sample, earlier, whole, candidates, _LEAST_KEPT)
    if not pairs:
        return None
    positions, lookalikes = join(*_keys(values, earlier, pairs), parent.rows)
    is_a_slice = len(positions) > 20 and (np.diff(positions) == 1).all() and not lookalikes
    if not is_a_slice and _alike(earlier, pairs, parent) > _MOST_ALIKE:
        return None
    if (positions >= 0).mean() < _LEAST_KEPT:
        return None
    # A row that was changed in some of those columns may still be singled out by the others.
    fewer = [[pair for pair in pairs if pair != left] for left in pairs[len(whole) :]]
    for subset in filter(None, [*fewer, whole] if fewer else []):
        _fill_in(positions, values, earlier, subset)
    # Windows of one series are found by any of their lags, so that one column may be rows off.
    match = Match(parent, positions, 0, lookalikes, exact=len(pairs) > 1)
    # Any table has the values of one coarse column. Only rows that are singled out are evidence.
    if match.sure < 0.2:
        return None
    evidence = evidence_for(cells, parent, np.where(match.rows().sure, positions, -1))
    return Match(parent, positions, max(evidence, 2 * FAINT), lookalikes, exact=match.exact)


def _with_index(cells: Cells) -> Grid:
    if cells.index_column is None:
        return cells.values
    return np.hstack([cells.values, cells.index_column])


def _keys(values: Grid, earlier: Grid, pairs: list[Pair]) -> tuple[Ints, Lookup]:
    ours, theirs = ([pair[side] for pair in pairs] for side in (0, 1))
    return hash_some(values, ours).view(np.int64), Lookup(hash_some(earlier, theirs).view(np.int64))


def _fill_in(positions: Ints, values: Grid, earlier: Grid, pairs: list[Pair]) -> None:
    if len(lost := np.flatnonzero(positions < 0)):
        keys, lookup = _keys(values[lost], earlier, pairs)
        found = lookup.find(keys)
        is_single = (lookup.spans(keys)[1] == 1) & ~np.isin(found, positions)
        positions[lost[is_single]] = found[is_single]


def _alike(earlier: Grid, pairs: list[Pair], parent: Table) -> float:
    """The share of the earlier table's distinct rows that these columns do not single out."""
    if not pairs:
        return 1.0
    distinct = np.unique(parent.cells.hashes, return_index=True)[1]
    keys = hash_some(earlier, [theirs for _, theirs in pairs])[distinct]
    return float(1 - (np.unique(keys, return_counts=True)[1] == 1).sum() / len(keys))


def _candidates(
    sample: Grid,
    names: tuple[str, ...] | None,
    earlier: Grid,
    earlier_names: tuple[str, ...] | None,
) -> list[tuple[Pair, float]]:
    """Pairs in which most of a column's values occur in the earlier one, the likeliest first."""
    keys = bits(sample)
    distinct = (np.diff(np.sort(keys, axis=0), axis=0) != 0).sum(axis=0)
    # On a coarse scale, so that the lags of a series are taken in the same order on both sides.
    sought = np.argsort(-np.round(np.log2(distinct + 1)), kind="stable")[:_SOUGHT]
    sought = sought[distinct[sought] > 0] if len(sample) > 5 else sought
    named = {name: place for place, name in enumerate(earlier_names or ())}
    namesakes = {int(at): named.get(names[at]) for at in sought if names and at < len(names)}
    searched = [*range(min(earlier.shape[1], _SEARCHED)), earlier.shape[1] - 1]
    found = []
    for column in dict.fromkeys([*searched, *filter(None, namesakes.values())]):
        present = np.sort(bits(earlier[:, column]))
        nearest = np.minimum(np.searchsorted(present, keys[:, sought]), len(present) - 1)
        shares = (present[nearest] == keys[:, sought]).mean(axis=0)
        for rank, (place, share) in enumerate(zip(sought.tolist(), shares, strict=True)):
            if share >= _LEAST_KEPT:
                # A column that kept its name is surer than a lag that has the same values.
                found.append(
                    ((namesakes.get(place) != column, rank, -share), (place, column), share)
                )
    return [(pair, share) for _, pair, share in sorted(found)[: 8 * _SOUGHT]]


def _add_columns(
    sample: Grid,
    earlier: Grid,
    pairs: list[Pair],
    candidates: list[tuple[Pair, float]],
    least: float,
) -> list[Pair]:
    """`pairs`, and further ones that agree with them on at least the share `least` of the rows."""
    pairs = list(pairs)
    for (ours, theirs), share in candidates:
        if share < least or any(ours == one or theirs == other for one, other in pairs):
            continue
        keys, lookup = _keys(sample, earlier, [*pairs, (ours, theirs)])
        counts = lookup.spans(keys)[1]
        if (counts > 0).mean() >= least:
            pairs.append((ours, theirs))
            if len(pairs) > 1 and (counts <= 1).all():
                break
    return pairs

"""Rows that are others with a little noise added.

Among strangers, pairs grow more common with their distance, whatever shape the data has. Jittered
copies make a heap of close pairs with a moat beyond it.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import bdtrc

from knowable.engines import Column
from knowable.grouping.row_hashes import FEWEST_NUMBERS
from knowable.stats.graphs import components, first_in_group
from knowable.stats.variables import Floats, Ints, Mask, Variable, renumber

from .candidates import nearest

# More columns cost time, and this many set a copy well apart from any stranger.
_MOST_COLUMNS = 24
# A column that mostly held one value, as an image's corner does, holds little but the noise. It is
# left out if its commonest value has over this share of the rows, and this many times the usual share.
_MODE_SHARE = 0.35
_TIMES_USUAL_MODE = 1.5
# With fewer different values, a column is a code or a count, which a copy keeps.
_FEWEST_LEVELS = 15
# The table is first judged on this many rows' neighbours, or on fewer if that takes over so many
# distances, which is about a tenth of a second. Only one that shows a moat is searched in full.
_ROWS_TRIED = (200, 1500)
_MOST_DISTANCES = 20_000_000
_DISTANCES_AT_ONCE = 4_000_000
# A row with this many others close by lies in a dense spot, and not among its own copies.
_NEIGHBOURS = 24
# The outer radius of the moat, as multiples of the heap's. Along a mere line, the narrowest would
# hold 0.6 times the heap's pairs, so a moat may hold at most about half of that.
_MOATS = (1.6, 2.5, 4, 10)
_MOAT_SHARE = 0.35
# Close pairs may fill fewer dimensions than the table does, so chance is reckoned with half of them,
# and with at most this many. It is a judgement: more flags chance pairs, and fewer misses a handful.
_MOST_DIMENSIONS = 4
# The level of the test. Some hundreds of radii are tried, though they are far from independent.
_SIGNIFICANCE = 1e-6
_FEWEST_PAIRS = 3
# A little noise is at most this share of a column's standard deviation.
_MOST_NOISE = 0.25
# Noise moves at least this share of the columns. Rows that differ in fewer are neighbours on a grid.
_LEAST_MOVED = 1 / 3
# A copy keeps at least this share of its categories.
_LEAST_KEPT = 0.75
# In a small table, a few classes that lie far apart make a heap too. It is taken for such classes if
# it falls into fewer groups than this, of more than so many rows each.
_FEW_GROUPS = 15
_GROUP_ROWS = 3
# A k-d tree is quick in up to this many dimensions, and a graph index in more.
_TREE_DIMENSIONS = 8


def is_continuous(variable: Variable) -> bool:
    return variable.kind == "number" and len(variable.levels) >= _FEWEST_LEVELS


def most_varied(numbers: Mapping[Column, Floats]) -> list[Column]:
    """The continuous columns to compare, in their own order."""
    modes = {
        column: np.unique(values, return_counts=True)[1].max() / len(values)
        for column, values in numbers.items()
    }
    limit = max(_MODE_SHARE, _TIMES_USUAL_MODE * float(np.median([*modes.values()])))
    ranked = sorted(modes, key=modes.__getitem__)[:_MOST_COLUMNS]
    chosen = {*ranked[:FEWEST_NUMBERS], *(column for column in ranked if modes[column] <= limit)}
    return [column for column in numbers if column in chosen]


def link_jittered(numbers: Sequence[Floats], categories: Sequence[Ints]) -> tuple[Ints, Ints]:
    """`numbers` are the continuous columns, and `categories` the codes of those that a copy keeps."""
    points = np.column_stack([_standardised(column) for column in numbers])
    as_bytes = points.view(f"V{points.itemsize * len(numbers)}").ravel()
    firsts = np.sort(np.unique(as_bytes, return_index=True)[1])
    points = points[firsts]

    def keeps_categories(ones: Ints, others: Ints) -> Mask:
        kept = sum((codes[ones] == codes[others] for codes in categories), np.zeros(len(ones)))
        return np.asarray(kept >= _LEAST_KEPT * len(categories))

    def could_be_copies(ones: Ints, others: Ints) -> Mask:
        moved = np.sum(points[ones] != points[others], axis=1)
        enough_moved = moved >= max(FEWEST_NUMBERS, _LEAST_MOVED * len(numbers))
        return np.asarray(enough_moved & keeps_categories(firsts[ones], firsts[others]))

    if len(points) <= _NEIGHBOURS:
        return firsts[:0], firsts[:0]
    count = int(np.clip(_MOST_DISTANCES // len(points), *_ROWS_TRIED))
    tried = np.sort(np.random.default_rng(0).permutation(len(points))[:count])
    neighbours, distances = _nearest_exactly(points, tried)
    ones, others = np.repeat(tried, _NEIGHBOURS), neighbours.ravel()
    # A pair of which both rows were tried counts once.
    counted = (ones < others) | ~np.isin(others, tried)
    radius = _heap_radius(distances, counted, could_be_copies(ones, others), len(numbers))
    if not radius:
        return firsts[:0], firsts[:0]
    ones, others = _pairs_within(points, radius)
    kept = could_be_copies(ones, others)
    # Rows with the very same numbers were searched as one, and go where it does.
    first_of = first_in_group(renumber(as_bytes))
    ones, others = firsts[ones[kept]], firsts[others[kept]]
    if _are_few_groups(ones, others, len(first_of)):
        return ones[:0], others[:0]
    equal = np.flatnonzero(
        np.isin(first_of, [ones, others]) & (first_of != np.arange(len(first_of)))
    )
    equal = equal[keeps_categories(equal, first_of[equal])]
    return np.append(ones, first_of[equal]), np.append(others, equal)


def _are_few_groups(ones: Ints, others: Ints, count: int) -> bool:
    sizes = np.bincount(components(count, ones, others))
    sizes = sizes[sizes > 1]
    return bool(len(sizes) < _FEW_GROUPS and sizes.sum() > _GROUP_ROWS * len(sizes))


def _standardised(values: Floats) -> Floats:
    """A gap stays a gap in a copy, so any one value can stand for it."""
    # Scaling first keeps the squares of huge numbers finite.
    values = values / np.nanmax(np.abs(values))
    low, middle, high = np.nanquantile(values, [0.01, 0.5, 0.99], method="nearest")
    spread = np.nanstd(values.clip(low, high)) or np.nanstd(values)
    return np.asarray(np.nan_to_num((values - middle) / spread))


def _nearest_exactly(points: NDArray[np.float64], rows: Ints) -> tuple[Ints, Floats]:
    """For each of `rows`, the nearest other points in order, and their distances."""
    squares, nearest_of = np.sum(points**2, axis=1), []
    for batch in np.array_split(
        rows, min(len(rows), len(rows) * len(points) // _DISTANCES_AT_ONCE + 1)
    ):
        ranks = (-2 * points[batch]) @ points.T
        ranks += squares
        ranks[np.arange(len(batch)), batch] = np.inf
        nearest_of.append(np.argpartition(ranks, _NEIGHBOURS - 1, axis=1)[:, :_NEIGHBOURS].copy())
    neighbours = np.concatenate(nearest_of)
    distances = np.linalg.norm(points[neighbours] - points[rows, None], axis=2)
    order = distances.argsort(axis=1)
    return np.take_along_axis(neighbours, order, 1), np.take_along_axis(distances, order, 1)


def _heap_radius(distances: Floats, counted: Mask, eligible: Mask, columns: int) -> float:
    """The distance within which pairs are copies, or 0 if no heap of them stands out."""
    # The dimensions that the rows fill follow from how far it takes to double the neighbours.
    doubling = np.median(np.log(distances[:, -1] / distances[:, _NEIGHBOURS // 2 - 1]))
    filled = min(np.log(2) / max(doubling, 1e-3), columns)
    dimensions = np.clip(filled / 2, 1, _MOST_DIMENSIONS)
    pairs, reach = distances.ravel(), np.repeat(distances[:, -1], _NEIGHBOURS)
    everyone = np.sort(pairs[counted])
    best, most = 0.0, 0
    for moat in _MOATS:
        # A pair is in the heap only at radii whose moat its row's neighbours reach across.
        usable = counted & eligible & (pairs * moat < reach)
        radii, ends = np.sort(pairs[usable]), np.sort(reach[usable] / moat)
        heap = 1 + np.arange(len(radii)) - np.searchsorted(ends, radii)
        beyond = np.searchsorted(everyone, radii * moat) - np.searchsorted(everyone, radii, "right")
        p_value = bdtrc(np.maximum(heap, 1) - 1, np.maximum(heap, 1) + beyond, moat**-dimensions)
        stands_out = (heap >= _FEWEST_PAIRS) & (beyond <= _MOAT_SHARE * heap)
        stands_out &= (p_value <= _SIGNIFICANCE) & (radii <= _MOST_NOISE * np.sqrt(2 * columns))
        # Widening the heap is worth it only while it gains more pairs than its moat does.
        gains = np.where(stands_out, heap - beyond, 0)
        if gains.max(initial=0) > most:
            # Copies that were not tried may lie a little further out than any that was.
            best, most = float(radii[gains.argmax()]) * _MOATS[0] ** 0.25, gains.max()
    return best


def _pairs_within(points: NDArray[np.float64], radius: float) -> tuple[Ints, Ints]:
    """Each pair once, apart from those in a dense spot."""
    if points.shape[1] <= _TREE_DIMENSIONS:
        found = KDTree(points).query(points, _NEIGHBOURS, distance_upper_bound=radius)
        ones = np.repeat(np.arange(len(points)), _NEIGHBOURS)
        distances, others = (array.ravel() for array in found)
    else:
        ones, others, distances = nearest(points.astype(np.float32), _NEIGHBOURS)
    close = distances <= radius
    ones, others = ones[close], others[close]
    is_dense = np.bincount(ones, minlength=len(points)) >= _NEIGHBOURS
    kept = (ones < others) & ~is_dense[ones] & ~is_dense[others]
    return ones[kept], others[kept]

"""Puts whole sites on the sides of a split, and sets aside the rows that would tie two sides."""

from collections.abc import Iterator, Sequence

import numpy as np

from knowable.splitting.assignment import assign_groups
from knowable.stats.variables import Floats, Ints, Mask, renumber

# A few sites of very different sizes can defeat the greedy assignment. So many random ones cover
# nearly every way of placing up to eight sites, and among more sites the greedy one does well.
_RANDOM_ASSIGNMENTS = 500
# Of those, the nearest to the shares are tried.
_ASSIGNMENTS_TRIED = 30


def site_assignments(sites: Ints, strata: Ints, shares: Floats, seed: int) -> Iterator[Ints]:
    """Each row's side, in several ways, the best first. No side is empty."""
    site = renumber(sites)
    sizes = np.bincount(site)
    if len(sizes) == len(shares) and np.all(shares == shares[0]):
        yield site
        return
    yield assign_groups(site, strata, shares, seed)
    rng = np.random.default_rng(seed)
    drawn = rng.integers(len(shares), size=(_RANDOM_ASSIGNMENTS, len(sizes)))
    choices = np.unique(drawn, axis=0)
    filled = np.array([np.bincount(sides, sizes, len(shares)) for sides in choices])
    nearest_first = np.argsort(np.abs(filled / len(site) - shares).sum(axis=1), kind="stable")
    for choice in nearest_first[filled[nearest_first].all(axis=1)][:_ASSIGNMENTS_TRIED]:
        yield choices[choice][site]


def rows_tying_sides(sides: Ints, groupings: Sequence[Ints], seed: int) -> Mask:
    """The rows without which each entity, group and set of copies is on one side.

    Each stays on the side that has most of its rows. The groupings are taken one at a time, since
    together they may chain far more rows than any one of them ties.
    """
    tying, rng = np.zeros(len(sides), dtype=bool), np.random.default_rng(seed)
    width = int(sides.max()) + 1
    for grouping in groupings:
        rows = np.flatnonzero(~tying)
        pairs, pair, sizes = np.unique(
            renumber(grouping[rows]) * width + sides[rows], return_inverse=True, return_counts=True
        )
        # Ties are drawn by lot, or else a site that another has copied would lose every row.
        largest_first = np.lexsort((rng.random(len(pairs)), -sizes, pairs // width))
        is_main = np.zeros(len(pairs), dtype=bool)
        is_main[largest_first[np.unique(pairs[largest_first] // width, return_index=True)[1]]] = (
            True
        )
        tying[rows[~is_main[pair]]] = True
    return tying

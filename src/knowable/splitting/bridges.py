"""A few rows can chain large groups into one, as transferred patients do with hospitals."""

from collections.abc import Sequence

import numpy as np

from knowable.stats.graphs import each_alone, join
from knowable.stats.variables import Ints, Mask

# A smaller chain fits on any side, so keeping it whole costs nothing.
_LARGE_CHAIN = 0.1
# With more of a chain's rows than this, its groups are really mixed, and not just bridged.
_MOST_SET_ASIDE = 0.1
# Setting rows aside is worth it only if the chain falls into pieces that are clearly smaller.
_LARGEST_PIECE = 0.9


def bridging_rows(groupings: Sequence[Ints], *, declared: int, count: int) -> Mask:
    """The rows without which each large chain falls apart into the groups of one declared grouping.

    The first `declared` of the `groupings` are the study's own units.
    """
    bridging = np.zeros(count, dtype=bool)
    if len(groupings) < 2 or not declared:
        return bridging
    chains = join(count, groupings)
    for chain in np.flatnonzero(np.bincount(chains) > _LARGE_CHAIN * count):
        rows = np.flatnonzero(chains == chain)
        within = [grouping[rows] for grouping in groupings]
        choices = [
            np.any([_outside_its_main_group(other, groups) for other in within], axis=0)
            for groups in within[:declared]
            if np.unique(groups, return_counts=True)[1].max() <= _LARGEST_PIECE * len(rows)
        ]
        fewest = min(choices, key=np.count_nonzero, default=None)
        if fewest is not None and fewest.mean() <= _MOST_SET_ASIDE:
            bridging[rows[fewest]] = True
    return bridging


def join_without(groupings: Sequence[Ints], left_out: Mask) -> Ints:
    return join(len(left_out), [each_alone(grouping, left_out) for grouping in groupings])


def _outside_its_main_group(units: Ints, groups: Ints) -> Mask:
    """The rows that lie in another group than most of their unit's do."""
    pairs, pair, sizes = np.unique([units, groups], axis=1, return_inverse=True, return_counts=True)
    largest_first = np.lexsort((-sizes, pairs[0]))
    main = largest_first[np.unique(pairs[0][largest_first], return_index=True)[1]]
    return ~np.isin(pair.ravel(), main)

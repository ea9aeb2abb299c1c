"""Assigns whole clusters to sides, so that each side gets its share of each class."""

import numpy as np

from knowable.stats.variables import Floats, Ints, renumber

# The largest clusters are placed singly, in a Python loop. The rest are then so small a share each
# that they can be placed in bulk.
_PLACED_SINGLY = 3000


def assign_groups(clusters: Ints, strata: Ints, shares: Floats, seed: int) -> Ints:
    """Each row's side. No side is empty, given at least as many clusters as sides."""
    cluster, stratum = renumber(clusters), renumber(strata)
    counts = np.zeros((cluster.max() + 1, stratum.max() + 1))
    np.add.at(counts, (cluster, stratum), 1)
    sizes, rng = counts.sum(axis=1), np.random.default_rng(seed)
    # Large ones go first, while there is room to make up for them. Jitter of up to 30% lets the
    # seed reorder clusters of similar size, and never puts a much smaller one first.
    order = np.argsort(-sizes * rng.uniform(0.7, 1, len(sizes)))
    wanted = np.outer(shares, counts.sum(axis=0))
    room, side = wanted.copy(), np.zeros(len(sizes), dtype=np.intp)
    for current in order[:_PLACED_SINGLY]:
        # Sides fill at the same pace, so that a small side does not get only the small clusters.
        side[current] = ((room - counts[current] / 2) / wanted @ counts[current]).argmax()
        room[side[current]] -= counts[current]
    small = rng.permutation(order[_PLACED_SINGLY:])
    # Each of the rest is placed by the rarest stratum that it holds, in proportion to the room left.
    rarest_held = np.where(counts[small] > 0, counts.sum(axis=0), np.inf).argmin(axis=1)
    for rarest in np.argsort(counts.sum(axis=0)):
        if len(batch := small[rarest_held == rarest]):
            # The floor prevents a division by zero when every side is full.
            ends = np.maximum(room[:, rarest], 1e-9).cumsum()
            reached = counts[batch, rarest].cumsum() - counts[batch, rarest] / 2
            side[batch] = np.searchsorted(ends / ends[-1], reached / counts[batch, rarest].sum())
            np.subtract.at(room, side[batch], counts[batch])
    for empty in np.setdiff1d(np.arange(len(shares)), side):
        spare = np.flatnonzero(np.bincount(side)[side] > 1)
        side[spare[sizes[spare].argmin()]] = empty
    return side[cluster]


def settle_spanning(clusters: Ints, periods: Ints, shares: Floats, seed: int) -> Ints:
    """For each row, the one period that its cluster keeps."""
    cluster = renumber(clusters)
    counts = np.zeros((cluster.max() + 1, len(shares)))
    np.add.at(counts, (cluster, periods), 1)
    spanning = (counts > 0).sum(axis=1) > 1
    keeps, filled = counts.argmax(axis=1), counts[~spanning].sum(axis=0)
    for current in np.random.default_rng(seed).permutation(np.flatnonzero(spanning)):
        # It goes where it keeps the most rows, unless another period is far behind its share.
        # The fourth power is a judgement: lower keeps more rows, and higher keeps closer to the
        # shares. The small term gives an empty period a finite score.
        keeps[current] = (counts[current] / shares * ((filled + 1e-3) / shares) ** -4.0).argmax()
        filled[keeps[current]] += counts[current, keeps[current]]
    return np.asarray(keeps[cluster], dtype=np.intp)

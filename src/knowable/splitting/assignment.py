"""Deals whole clusters out to sides, so that each side gets its share of each class."""

import numpy as np

from knowable.stats.variables import Floats, Ints

_DEALT_ONE_BY_ONE = 3000


def assign_groups(clusters: Ints, strata: Ints, shares: Floats, seed: int) -> Ints:
    """Each row's side. No side is empty, given at least as many clusters as sides."""
    cluster = np.unique(clusters, return_inverse=True)[1]
    stratum = np.unique(strata, return_inverse=True)[1]
    holds = np.zeros((cluster.max() + 1, stratum.max() + 1))
    np.add.at(holds, (cluster, stratum), 1)
    sizes, rng = holds.sum(axis=1), np.random.default_rng(seed)
    # Large ones go first, while there is room to make up for them; jitter lets the seed matter.
    order = np.argsort(-sizes * rng.uniform(0.7, 1, len(sizes)))
    wanted = np.outer(shares, holds.sum(axis=0))
    room, side = wanted.copy(), np.zeros(len(sizes), dtype=np.intp)
    for one in order[:_DEALT_ONE_BY_ONE]:
        # Sides fill at the same pace, so that a small side does not get only the small clusters.
        side[one] = ((room - holds[one] / 2) / wanted @ holds[one]).argmax()
        room[side[one]] -= holds[one]
    small = rng.permutation(order[_DEALT_ONE_BY_ONE:])
    rarest_held = np.where(holds[small] > 0, holds.sum(axis=0), np.inf).argmin(axis=1)
    for place in np.argsort(holds.sum(axis=0)):
        if len(batch := small[rarest_held == place]):
            ends = np.maximum(room[:, place], 1e-9).cumsum()
            reached = holds[batch, place].cumsum() - holds[batch, place] / 2
            side[batch] = np.searchsorted(ends / ends[-1], reached / holds[batch, place].sum())
            np.subtract.at(room, side[batch], holds[batch])
    for empty in np.setdiff1d(np.arange(len(shares)), side):
        spare = np.flatnonzero(np.bincount(side)[side] > 1)
        side[spare[sizes[spare].argmin()]] = empty
    return side[cluster]


def settle_spanning(clusters: Ints, periods: Ints, shares: Floats, seed: int) -> Ints:
    """For each row, the one period that its cluster keeps."""
    cluster = np.unique(clusters, return_inverse=True)[1]
    holds = np.zeros((cluster.max() + 1, len(shares)))
    np.add.at(holds, (cluster, periods), 1)
    spanning = (holds > 0).sum(axis=1) > 1
    keeps, filled = holds.argmax(axis=1), holds[~spanning].sum(axis=0)
    for one in np.random.default_rng(seed).permutation(np.flatnonzero(spanning)):
        # It goes where it keeps the most rows, unless another period is far behind its share.
        keeps[one] = (holds[one] / shares * ((filled + 1e-3) / shares) ** -4.0).argmax()
        filled[keeps[one]] += holds[one, keeps[one]]
    return np.asarray(keeps[cluster], dtype=np.intp)

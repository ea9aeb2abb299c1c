"""How rows lie in time: whether two sets of them are mixed, and whether neighbours are alike."""

import numpy as np

from knowable.stats.variables import Floats


def share_later(ones: Floats, others: Floats) -> float:
    """The share of all pairs of times in which the first is strictly the later."""
    return float(np.searchsorted(np.sort(others), ones).mean() / len(others))


def share_within(ones: Floats, others: Floats) -> float:
    """The share of `ones` that lie in the period of `others`, less its first and last twentieth."""
    first, last = np.quantile(others, [0.05, 0.95], method="nearest")
    return float(np.mean((first <= ones) & (ones <= last)))


def neighbour_correlation(times: Floats, labels: Floats) -> float:
    """How each row of `labels` goes with the one before it in time."""
    # Rows of one time are shuffled, or a table that is sorted by its label would look like a series.
    order = np.lexsort((np.random.default_rng(0).random(len(times)), times))
    centred = labels[order] - labels.mean(axis=0)
    spread = np.sum(centred**2)
    return float(np.sum(centred[1:] * centred[:-1]) / spread) if spread else 0

"""Rows that are joined, directly or through others."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from knowable.stats.variables import Ints


def join(count: int, groupings: Sequence[Ints]) -> Ints:
    """Rows that share a number in any grouping, directly or through others, get one number."""
    rows, firsts = np.arange(count), [np.arange(count)]
    for grouping in groupings:
        _, first, which = np.unique(grouping, return_index=True, return_inverse=True)
        firsts.append(first[which])
    return components(count, np.tile(rows, len(firsts)), np.concatenate(firsts))


def components(count: int, ones: Ints, others: Ints) -> Ints:
    links = sparse.coo_matrix(
        (np.ones(len(ones), dtype=bool), (ones, others)), shape=(count, count)
    )
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.intp)

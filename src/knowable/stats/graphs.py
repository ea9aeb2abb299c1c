"""Rows that are joined, directly or through others."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from knowable.stats.variables import Ints, Mask


def join(count: int, groupings: Sequence[Ints]) -> Ints:
    """Rows that share a number in any grouping, directly or through others, get one number."""
    rows = np.arange(count)
    firsts = [rows, *map(first_in_group, groupings)]
    return components(count, np.tile(rows, len(firsts)), np.concatenate(firsts))


def first_in_group(groups: Ints) -> Ints:
    """For each row, the position of the first row that has the same number."""
    _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
    return firsts[group]


def each_alone(grouping: Ints, left_out: Mask) -> Ints:
    """The grouping, with a group of its own for each row that is `left_out`."""
    return np.where(left_out, -1 - np.arange(len(left_out)), grouping)


def components(count: int, ones: Ints, others: Ints) -> Ints:
    """Each row's connected component, where `ones` and `others` are the two ends of each link."""
    links = sparse.coo_matrix((np.ones(len(ones), dtype=bool), (ones, others)), (count, count))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.intp)

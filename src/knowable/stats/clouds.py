"""Finds a few large clouds of rows, with thinly filled space between them.

No one radius parts such clouds: their outskirts lie as far from their own rows as from the next cloud's.
So the rows are cut into too many cells, and those with no valley between them are joined again.
"""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from knowable.stats.variables import Floats, Ints, Mask, renumber

# Enough cells for each of about 30 clouds to get its own, with enough rows in each to show a valley.
_MOST_CELLS = 60
_ROWS_IN_A_CELL = 12
# The cells need not be good ones, so k-means is stopped early.
_ROUNDS = 10
# Two cells are one cloud if this share of the smaller's neighbours are in the other. In many columns,
# any two small sets of rows seem to have a valley between them, and only this tells them to be one.
_MOST_LINKED = 0.2
# A valley has at most this share of the rows that the lower peak has. An even scatter has as many, and
# two normal clouds reach it when their centres are between four and five standard deviations apart.
_VALLEY_DEPTH = 0.3


def separate_clouds(points: Floats, ones: Ints, others: Ints, fewest: int) -> Ints | None:
    """Each row's cloud, if there are at least `fewest`. `others` are the nearest neighbours of `ones`."""
    count = min(_MOST_CELLS, len(points) // _ROWS_IN_A_CELL)
    if count < fewest:
        return None
    with warnings.catch_warnings():
        # Where rows repeat, there may be fewer different ones than cells.
        warnings.simplefilter("ignore", ConvergenceWarning)
        cells = KMeans(count, n_init=1, max_iter=_ROUNDS, random_state=0).fit_predict(points)
    links = np.zeros((count, count))
    np.add.at(links, (cells[ones], cells[others]), 1)
    is_parted = np.eye(count, dtype=bool)
    left = len(np.unique(cells))
    while left >= fewest:
        shares = np.where(is_parted, 0, links / links.sum(axis=1, keepdims=True).clip(1))
        if not shares.any():
            return renumber(cells)
        one, other = np.unravel_index(shares.argmax(), shares.shape)
        if shares.max() < _MOST_LINKED and _has_valley(points, cells == one, cells == other):
            is_parted[one, other] = is_parted[other, one] = True
            continue
        cells[cells == one] = other
        links[other] += links[one]
        links[:, other] += links[:, one]
        links[one] = links[:, one] = 0
        is_parted[other] = is_parted[:, other] = np.arange(count) == other
        left -= 1
    return None


def _has_valley(points: Floats, in_one: Mask, in_other: Mask) -> bool:
    """Whether, along the line between the two centres, few rows lie midway."""
    start, end = points[in_one].mean(axis=0), points[in_other].mean(axis=0)
    along = (points[in_one | in_other] - start) @ (end - start) / np.sum((end - start) ** 2)
    # Bands a quarter of the way wide. A tight cloud beside a wide one has its valley off the middle.
    at_start, *between, at_end = (
        np.sum(np.abs(along - place) < 1 / 8) for place in (0, 3 / 8, 1 / 2, 5 / 8, 1)
    )
    return bool(min(between) < _VALLEY_DEPTH * min(at_start, at_end))

"""Groups points in a plane: into places with empty space between them, or into blocks."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import Delaunay, KDTree

from knowable.stats.graphs import components
from knowable.stats.variables import Floats, Ints, renumber

# This bounds the time of the triangulation. More points are first moved on to a grid.
_MOST_POINTS = 30_000
# The radii run from a quarter of the map's width down to about a hundred-thousandth of it. Each is
# shorter than the last by the root of two, so that two steps halve it.
_RADII = 0.25 * 2 ** (-np.arange(30) / 2)
# Places lie apart if they hold this share of the pairs of rows that twice the radius would join. An
# even scatter has about a quarter, or less. Above three quarters, a few places that touch are missed.
_LEAST_SEPARATION = 0.6


def separate_places(points: Floats) -> Iterator[Ints]:
    """Single-linkage clusterings that hardly change when their radius is doubled, widest first."""
    spots, spot_of_row = _distinct(_on_unit_map(points))
    # A triangulation needs four points.
    if len(spots) < 4:
        return
    # Its edges include every link that single linkage uses. QJ copes with points on a line or a grid.
    corners = Delaunay(spots, qhull_options="QJ Qbb").simplices
    ones, others = corners.ravel(), np.roll(corners, 1, axis=1).ravel()
    lengths = np.linalg.norm(spots[ones] - spots[others], axis=1)
    within = (lengths <= radius for radius in _RADII)
    clusterings = [components(len(spots), ones[near], others[near]) for near in within]
    rows_at_spot = np.bincount(spot_of_row)
    pairs = np.array([np.sum(np.bincount(one, rows_at_spot) ** 2) for one in clusterings])
    separation = pairs[2:] / pairs[:-2]
    # Neighbouring radii give nearly the same places, so each stretch of them gives only its best.
    apart = np.flatnonzero(separation >= _LEAST_SEPARATION)
    for stretch in np.split(apart, np.flatnonzero(np.diff(apart) > 1) + 1):
        if len(stretch):
            yield clusterings[2 + stretch[separation[stretch].argmax()]][spot_of_row]


def blocks(points: Floats, halvings: int) -> Ints:
    """Rectangles with about as many rows each, from halving every one across its longer side."""
    numbers = np.zeros(len(points), dtype=np.intp)
    for _ in range(halvings):
        beyond = np.zeros(len(points), dtype=bool)
        for block in np.unique(numbers):
            inside = points[numbers == block]
            along = inside[:, inside.std(axis=0).argmax()]
            beyond[numbers == block] = along > np.median(along)
        numbers = 2 * numbers + beyond
    return renumber(numbers)


def nearest_correlation(points: Floats, labels: Floats) -> float:
    """How each row of `labels` goes with that of the row nearest to it."""
    rows = slice(None, None, len(points) // _MOST_POINTS + 1)
    points, centred = points[rows], labels[rows] - labels.mean(axis=0)
    first, second = KDTree(points).query(points, k=2)[1].T
    # Among rows at one point, a row need not be the first that is found for it.
    nearest = np.where(first == np.arange(len(points)), second, first)
    spread = np.sum(centred**2)
    return float(np.sum(centred * centred[nearest]) / spread) if spread else 0


def _on_unit_map(points: Floats) -> Floats:
    # A few stray points, such as a 0, 0 for "unknown", must not set the scale.
    low, high = np.quantile(points, [0.01, 0.99], axis=0)
    width = np.max(high - low) or 1
    return np.asarray((points - low) / width).clip(-10, 10)


def _distinct(points: Floats) -> tuple[Floats, Ints]:
    """The distinct points on the finest grid that leaves few enough, and each row's among them."""
    step = _RADII[-1] / 2
    while True:
        cells = np.round(points / step)
        spots, spot_of_row = np.unique(cells[:, 0] + 1j * cells[:, 1], return_inverse=True)
        if len(spots) <= _MOST_POINTS:
            return np.column_stack([spots.real, spots.imag]) * step, spot_of_row
        step *= 4

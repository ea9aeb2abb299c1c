"""Rows that lie on the straight line between two others, and how unlikely that is by chance.

A triple is three positions: a row, and the two ends of the line on which it may lie.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from sklearn.neighbors import NearestNeighbors

from knowable.stats.variables import Floats, Ints, Mask

# Oversamplers draw lines to one of 5 or 10 neighbours. Rows of other lines crowd in between.
_NEIGHBOURS = 64
# Of all pairs of a row's neighbours, only those that are most nearly opposite are tested.
_PAIRS_TESTED = 10
# The cosines of this many rows' neighbours take 8 MB.
_ROWS_AT_ONCE = 512
# In a column that spreads over fewer errors than this, a direction is mostly rounding.
_COARSE_SPREAD = 50
# Slopes are compared as closely as float32 allows, and as closely as rounded amounts do.
_SLOPE_PRECISIONS = (1e-5, 1e-3)
# A slope is a formula if this many lines have it, and this many times what is usual around it.
_FEWEST_SHARING = 6
# What is usual is measured over a range this many times as wide, which gives a steady count.
_SURROUNDINGS = 50
# A value is wild if it lies this many times the width of the middle nine tenths outside them. Even
# incomes seldom do.
_WILD = 100


def is_wild(values: Floats) -> Mask:
    """The values that would swamp their column's spread, as a code such as 999999 does."""
    low, high = np.nanquantile(values, [0.05, 0.95], axis=0)
    reach = np.where(high > low, _WILD * (high - low), np.inf)
    return np.asarray((values < low - reach) | (values > high + reach))


@dataclass(frozen=True)
class Formula:
    """In some rows one column moves in step with another, as a tax does with a price."""

    leader: int
    follower: int
    slope: float
    precision: float
    """As a share of the slope."""


@dataclass(frozen=True, eq=False)
class Points:
    """Distinct rows of numbers. Each array has a column for each of theirs."""

    values: Floats
    """NaN where missing."""
    errors: Floats
    """How far rounding can have moved each value."""
    below: Ints
    """How many values of the column are smaller."""
    equal: Ints
    """How many values of the column are the same, itself included."""
    filled: Floats
    """The values less their column's median, with 0 where missing."""
    spread: Floats
    usual_error: Floats
    most_bits: Floats
    """The most evidence that each column can give: none, if others predict it up to rounding."""
    formulas: tuple[Formula, ...] = ()

    @classmethod
    def of(cls, values: Floats, errors: Floats) -> "Points":
        below, equal = np.empty((2, *values.shape), dtype=np.intp)
        filled = np.zeros(values.shape)
        for place, column in enumerate(values.T):
            _, level, counts = np.unique(column, return_inverse=True, return_counts=True)
            below[:, place], equal[:, place] = (np.cumsum(counts) - counts)[level], counts[level]
            if (known := ~np.isnan(column)).any():
                filled[known, place] = column[known] - np.median(column[known])
        tame = ~is_wild(filled).any(axis=1)
        tame |= not tame.any()
        usual_error = errors[tame].mean(axis=0)
        spread = np.maximum(filled[tame].std(axis=0), usual_error)
        complete = tame & ~np.isnan(values).any(axis=1)
        # A filled-in value would hide that its column follows from the others.
        rows = filled[complete] if complete.mean() > 0.5 else filled[tame]
        most_bits = _independent_bits(rows / usual_error)
        return cls(values, errors, below, equal, filled, spread, usual_error, most_bits)

    def __len__(self) -> int:
        return len(self.values)


@dataclass(frozen=True, eq=False)
class Triples:
    rows: Ints
    starts: Ints
    ends: Ints

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: Ints | Mask) -> "Triples":
        return Triples(self.rows[chosen], self.starts[chosen], self.ends[chosen])

    def reversed(self) -> "Triples":
        return replace(self, starts=self.ends, ends=self.starts)


def joined(*parts: Triples) -> Triples:
    """One after another. With no parts, there are no triples."""
    arrays = [np.stack([part.rows, part.starts, part.ends]) for part in parts]
    return Triples(*np.concatenate([np.empty((3, 0), dtype=np.intp), *arrays], axis=1))


def neighbours(points: Points, rows: Ints, pool: Ints, scale: Floats, count: int) -> Ints:
    """For each of `rows`, the nearest rows of `pool`. One that is in the pool is its own nearest."""
    search = NearestNeighbors(n_neighbors=min(count, len(pool)), algorithm="brute")
    search.fit(points.filled[pool] / scale)
    return np.asarray(pool[search.kneighbors(points.filled[rows] / scale)[1]])


def candidates(points: Points, rows: Ints, pool: Ints, scale: Floats) -> Triples:
    """For each of `rows`, a few pairs of its neighbours that lie on opposite sides of it."""
    near = neighbours(points, rows, pool, scale, 1 + _NEIGHBOURS)[:, 1:]
    parts = []
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        chunk = slice(first, first + _ROWS_AT_ONCE)
        parts.append(around(points, rows[chunk], near[chunk]))
    return joined(*parts)


def around(points: Points, rows: Ints, near: Ints) -> Triples:
    """For each of `rows`, the pairs of its `near` rows that it most nearly lies between."""
    ways = _ways(points, rows, near)
    lengths = np.sqrt(np.einsum("ijk,ijk->ij", ways, ways))
    ways /= np.where(lengths > 0, lengths, 1)[..., None]
    return Triples(*_straightest(rows, near, ways @ np.ascontiguousarray(ways.transpose(0, 2, 1))))


def leading_from(points: Points, rows: Ints, near: Ints) -> Triples:
    """For each of `rows`, the straightest lines from it through one `near` row to another."""
    ways = _ways(points, rows, near)
    products = ways @ np.ascontiguousarray(ways.transpose(0, 2, 1))
    squares = np.einsum("ijj->ij", products)[:, :, None]
    # The angle is at the middle row, between the way back and the way on.
    onward = np.maximum(squares + squares.transpose(0, 2, 1) - 2 * products, 0)
    lengths = np.sqrt(squares * onward)
    cosines = (squares - products) / np.where(lengths > 0, lengths, np.inf)
    starts, middles, ends = _straightest(rows, near, cosines)
    return Triples(middles, starts, ends)


def _ways(points: Points, rows: Ints, near: Ints) -> Floats:
    ways = (points.filled[near] - points.filled[rows, None]).astype(np.float32)
    # Each column weighs the same among these neighbours, unless rounding is much of its spread.
    unit = np.maximum(np.abs(ways).mean(axis=1), _COARSE_SPREAD * points.errors[rows])
    return np.asarray(ways / unit[:, None, :].astype(np.float32))


def _straightest(rows: Ints, near: Ints, cosines: Floats) -> tuple[Ints, Ints, Ints]:
    """Each of `rows` a few times, with the pairs of its `near` rows that have the lowest cosines."""
    opposite = cosines.argmin(axis=2)
    lowest = np.take_along_axis(cosines, opposite[..., None], axis=2)[..., 0]
    best = np.argsort(lowest, axis=1)[:, :_PAIRS_TESTED]
    ones = np.take_along_axis(near, best, axis=1)
    others = np.take_along_axis(near, np.take_along_axis(opposite, best, axis=1), axis=1)
    return np.repeat(rows, best.shape[1]), ones.ravel(), others.ravel()


def shares_by_column(points: Points, triples: Triples) -> tuple[Floats, Floats]:
    """The least and the greatest share of the way from start to end that each column allows."""
    start = points.values[triples.starts]
    gone, way = points.values[triples.rows] - start, points.values[triples.ends] - start
    tolerance = _tolerance(points, triples)
    # Where the ends are equal, the infinities allow every share or none, as they should.
    with np.errstate(divide="ignore", invalid="ignore"):
        one, other = (gone - tolerance) / way, (gone + tolerance) / way
    # A missing value allows every share.
    return np.fmax(np.minimum(one, other), -np.inf), np.fmin(np.maximum(one, other), np.inf)


def shares(points: Points, triples: Triples) -> tuple[Floats, Floats]:
    """The least and the greatest share that all columns allow. Off the line, the least is greater."""
    low, high = shares_by_column(points, triples)
    return low.max(axis=1), high.min(axis=1)


def lies_between(points: Points, triples: Triples) -> Mask:
    """Whether each row is on its line, and can be told from both ends."""
    low, high = shares(points, triples)
    return (low > 0) & (low <= high) & (high < 1)


def bits_by_column(points: Points, triples: Triples, *, whole_way: bool = False) -> Floats:
    """How unlikely each column is to fit the line by chance: n bits are one chance in 2**n.

    A row that is very near one end fits almost any line from there, so only the way to the nearer
    end counts, unless `whole_way` is set.
    """
    rows, starts, ends = triples.rows, triples.starts, triples.ends
    to_start = np.abs(points.values[rows] - points.values[starts])
    to_end = np.abs(points.values[rows] - points.values[ends])
    way = (to_start + to_end) / 2 if whole_way else np.minimum(to_start, to_end)
    tolerance = _tolerance(points, triples)
    odds = np.nan_to_num(way / tolerance)
    # Along a formula, the follower fits whenever the leader does.
    moves = points.values[ends] - points.values[starts]
    for formula in points.formulas:
        expected = formula.slope * moves[:, formula.leader]
        slack = tolerance[:, formula.follower] + formula.precision * np.abs(expected)
        odds[np.abs(moves[:, formula.follower] - expected) <= slack, formula.follower] = 0
    # A value that many rows have, as on a grid, is easy to hit however exactly it is written.
    first = np.minimum(points.below[starts], points.below[ends])
    last = np.maximum(*(points.below[end] + points.equal[end] for end in (starts, ends)))
    twins = points.equal[rows] - 1
    odds = np.where(twins > 0, np.minimum(odds, (last - first) / np.maximum(twins, 1)), odds)
    return np.asarray(np.minimum(np.log2(np.maximum(odds, 1)), points.most_bits))


def total_bits(by_column: Floats) -> Floats:
    """One column is spent on finding the share of the way, and the others are evidence."""
    return np.asarray(by_column.sum(axis=1) - by_column.max(axis=1))


def bits(points: Points, triples: Triples, *, whole_way: bool = False) -> Floats:
    return total_bits(bits_by_column(points, triples, whole_way=whole_way))


def formulas(points: Points, triples: Triples) -> tuple[Formula, ...]:
    """The slopes between two columns that many lines share. Lines between neighbours share none."""
    starts, ends = np.unique(np.sort([triples.starts, triples.ends], axis=0), axis=1)
    moves = points.filled[ends] - points.filled[starts]
    is_long = np.abs(moves) > _COARSE_SPREAD * points.usual_error
    found = []
    for leader, follower in combinations(np.flatnonzero(points.most_bits > 0).tolist(), 2):
        both = is_long[:, leader] & is_long[:, follower]
        slopes = np.sort(moves[both, follower] / moves[both, leader])
        for precision in _SLOPE_PRECISIONS:
            shared = _common_values(slopes, precision)
            found += [Formula(leader, follower, slope, precision) for slope in shared]
    return tuple(found)


def _common_values(values: Floats, precision: float) -> list[float]:
    """Those of the ascending `values` that recur far more often than the ones around them."""

    def count_near(centres: Floats, share: float) -> Ints:
        reach = share * np.abs(centres)
        return values.searchsorted(centres + reach, "right") - values.searchsorted(centres - reach)

    # Any run that is long enough holds one of these.
    centres = values[::_FEWEST_SHARING]
    same = count_near(centres, precision)
    usual = (count_near(centres, _SURROUNDINGS * precision) - same) / _SURROUNDINGS
    common: list[float] = []
    for value in centres[same >= _FEWEST_SHARING * (1 + usual)].tolist():
        if not common or value - common[-1] > precision * abs(value):
            common.append(value)
    return common


def best_for_each_row(triples: Triples, scores: Floats) -> Triples:
    order = np.argsort(-scores, kind="stable")
    return triples.take(order[np.unique(triples.rows[order], return_index=True)[1]])


def _tolerance(points: Points, triples: Triples) -> Floats:
    errors = points.errors
    return errors[triples.rows] + np.maximum(errors[triples.starts], errors[triples.ends])


def _independent_bits(rows: Floats) -> Floats:
    """What each column holds beyond a linear function of finer ones. `rows` are in units of error."""
    rest = rows - rows.mean(axis=0)
    products = rest.T @ rest / len(rest)
    most_bits = np.zeros(rows.shape[1])
    for column in np.argsort(-products.diagonal(), kind="stable"):
        variance = products[column, column]
        # A tolerance is two errors wide, so what is left within that is rounding.
        if variance > 2**2:
            most_bits[column] = np.log2(np.sqrt(variance) / 2)
            products = products - np.outer(products[column], products[column]) / variance
    return most_bits

"""A look of bounded cost, which says whether a class is worth a full search."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knowable.engines import Column
from knowable.grouping.synthetic.columns import FEWEST_COLUMNS, ClassRows, read
from knowable.grouping.synthetic.lines import strong_bits
from knowable.stats import segments
from knowable.stats.segments import Points, Triples
from knowable.stats.variables import Floats, Ints
from knowable.tables import Data
from knowable.tables.in_memory import load

# The classes share these budgets, which keep the look to a few tenths of a second.
_MOST_ROWS_READ = 20_000
_MOST_CELLS_READ = 200_000
# A table of up to this many rows is tried whole.
_SMALL_TABLE = 2000
# Of a larger one, this many are tried. That finds a class of which a few in a hundred are synthetic.
_ROWS_TRIED = 600
# With many classes, each still gets enough tries to show heavy oversampling.
_FEWEST_TRIED = 30
# A column that misses more than this share of the lines that the others agree on was not
# interpolated. It takes a few lines to say so.
_MOST_MISSES = 0.2
_FEWEST_LINES = 3
# Each column that is excused from a line is another way to fit by chance.
_BITS_FOR_A_MISS = 3
# The columns can tell if this share of rows, interpolated as SMOTE would, would be recognised.
_LEAST_RECOGNISED = 0.2


@dataclass(frozen=True, eq=False)
class Look:
    columns: list[Column]
    """Without those that miss the lines on which the others agree."""
    tried: int
    """The rows for which two others were sought."""
    found: int
    """Those of them that lie between two others."""
    can_tell: bool
    """Whether the columns are fine enough to show an interpolated row."""


def first_looks(data: Data, columns: list[Column], classes: Sequence[Ints]) -> list[Look]:
    """`classes` has the rows of each class."""
    most_tried = _SMALL_TABLE
    if sum(map(len, classes)) > _SMALL_TABLE:
        most_tried = max(_ROWS_TRIED // len(classes), _FEWEST_TRIED)
    classes = bounded(data, columns, classes)
    loaded = np.sort(np.concatenate(classes))
    values, errors = read(data, columns, loaded)
    rng, looks = np.random.default_rng(data.seed), []
    for rows in classes:
        places = loaded.searchsorted(rows)
        tried = rng.permutation(len(rows))[:most_tried]
        looks.append(_look(columns, rows, values[places], errors[places], tried))
    return looks


def bounded(data: Data, columns: list[Column], classes: Sequence[Ints]) -> Sequence[Ints]:
    """As many rows of each class as a look may read."""
    most = min(_MOST_ROWS_READ, _MOST_CELLS_READ // len(columns)) // len(classes)
    if max(map(len, classes)) <= most:
        return classes
    (widest,) = load(data, columns[:1])
    return [_extremes(rows, widest.values[rows], most) for rows in classes]


def scales_of(points: Points) -> list[Floats]:
    """The oversampler may have measured distances in the columns' spreads, or in their own units."""
    if points.spread.max() > 2 * points.spread.min():
        return [points.spread, np.ones(len(points.spread))]
    return [points.spread]


def _extremes(rows: Ints, values: Floats, most: int) -> Ints:
    """The rows at both ends of a column. Unlike a random sample, they keep their neighbours."""
    if len(rows) <= most:
        return rows
    half = most // 2
    order = np.argpartition(values, [half, len(rows) - half])
    return np.sort(rows[np.concatenate([order[:half], order[-half:]])])


def _look(columns: list[Column], rows: Ints, values: Floats, errors: Floats, tried: Ints) -> Look:
    members = ClassRows.of(rows, values, errors)
    points, chosen = members.points, np.unique(members.point_of[tried])
    if len(points) < 3:
        return Look(columns, len(tried), found=0, can_tell=False)
    pool = np.arange(len(points))
    scales = scales_of(points)
    triples = segments.joined(*(segments.candidates(points, chosen, pool, by) for by in scales))
    found, kept = _agreeing_columns(points, triples)
    can_tell = all(_can_tell(points, chosen, scale) for scale in scales)
    return Look([columns[place] for place in kept], len(tried), found, can_tell)


def _agreeing_columns(points: Points, triples: Triples) -> tuple[int, Ints]:
    """How many rows lie between two others in most columns, and the columns in which they do."""
    every_column = np.arange(len(points.spread))
    low, high = segments.shares_by_column(points, triples)
    # If most columns allow one share, then the median of their least shares is no greater, and
    # that of their greatest no less. This spares most triples the dearer test.
    middle = len(every_column) // 2
    least, greatest = np.sort(low, axis=1)[:, middle], np.sort(high, axis=1)[:, -1 - middle]
    possible = (least <= greatest) & (least < 1) & (greatest > 0)
    triples, low, high = triples.take(possible), low[possible], high[possible]
    by_column = segments.bits_by_column(points, triples)
    # One amount in several columns, such as a monthly fee, is evidence only once.
    values = points.values[triples.rows]
    by_column[np.tril(values[:, :, None] == values[:, None, :], -1).any(axis=2)] = 0
    # The share that has most evidence behind it is the least that some column allows.
    allows = (low[:, None, :] <= low[:, :, None]) & (low[:, :, None] <= high[:, None, :])
    support = np.einsum("ijk,ik->ij", allows, by_column) * ((low > 0) & (low < 1))
    fits = allows[np.arange(len(triples)), support.argmax(axis=1)]
    misses = np.sum(~fits, axis=1)
    evidence = segments.total_bits(by_column * fits) - _BITS_FOR_A_MISS * misses
    strong = (evidence >= strong_bits(points)) & (2 * misses < len(every_column))
    strong &= support.max(axis=1) > 0
    # Each row is heard once, on the line that the most columns fit.
    order = np.flatnonzero(strong)[np.argsort(misses[strong], kind="stable")]
    lines = order[np.unique(triples.rows[order], return_index=True)[1]]
    if len(lines) >= _FEWEST_LINES:
        kept = np.flatnonzero(np.mean(~fits[lines], axis=0) <= _MOST_MISSES)
        if len(kept) >= FEWEST_COLUMNS:
            return len(lines), kept
    return int(np.sum(misses[lines] == 0)), every_column


def _can_tell(points: Points, rows: Ints, scale: Floats) -> bool:
    """Whether a row halfway to the fifth neighbour, the farthest that SMOTE takes, would stand out."""
    rows = rows[:: max(1, len(rows) // 50)]
    others = segments.neighbours(points, rows, np.arange(len(points)), scale, 1 + 5)[:, -1]
    halfway = np.nan_to_num(np.abs(points.values[rows] - points.values[others])) / 2
    odds = halfway / (points.errors[rows] + points.errors[others])
    by_column = np.minimum(np.log2(np.maximum(odds, 1)), points.most_bits)
    recognised = segments.total_bits(by_column) >= strong_bits(points)
    return bool(recognised.mean() >= _LEAST_RECOGNISED)

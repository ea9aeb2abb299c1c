"""Judges a class as a whole, where the columns are too coarse to prove any one row synthetic.

Held-out rows are tried for a line with two of their neighbours, and tried again a few steps of
rounding away. A real row fits about as often in either place. An oversampler's fits where it is.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from knowable.engines import Column
from knowable.grouping.synthetic.columns import FEWEST_COLUMNS, ClassRows, read
from knowable.grouping.synthetic.first_look import bounded, scales_of
from knowable.stats import segments
from knowable.stats.proportions import error_of_difference
from knowable.stats.segments import Points, Triples
from knowable.stats.threads import one_thread
from knowable.stats.variables import Floats, Ints, Mask
from knowable.tables import Data

# The classes share this many held-out rows, which keeps the time to a tenth of a second or two.
_ROWS_TRIED = 300
# With many classes, each still gets enough tries to show heavy oversampling.
_ROWS_TRIED_IN_A_CLASS = 30
# Fewer rows than this could hardly reach the odds below, even if all of them were in line.
_FEWEST_ROWS = 10
# Fewer than the search for single rows takes, since a class shows even if some lines are missed.
_NEIGHBOURS = 48
# A value that this share of the neighbours have, such as a usual 0, is no accident of rounding.
# Moving it would take real rows off their lines too.
_COMMON_SHARE = 0.2
# A much smaller class has fewer lines by chance, and so is no fair comparison. Oversampling stops
# at the size of the largest class, which cleaning may then halve.
_LEAST_RELATIVE_SIZE = 0.5
# A step is the width of the rounding. Three clear a line whose ends are rounded too, and four stay near.
_STEPS = (-4, -3, 3, 4)
# The denser the class, the longer a line must be to stand out, so several lengths are tried.
_LEAST_BITS = (2, 4, 6, 8)
# Real rows are lumpy, and fit somewhat more often than a smooth null says. This is beyond that.
_LEAST_RATIO = 2.5
# Fewer than this share may be an odd corner of a real class.
_LEAST_SHARE = 0.1
# In standard errors. Chance gives the first once in 30,000, and each class is tested eight times.
_BEYOND_MOVED = 4.0
# The other class only has to confirm what the first comparison found.
_BEYOND_OTHER = 3.0

# Where on its line a row is.
_BETWEEN, _AT_AN_END = 0, 1


@dataclass(frozen=True)
class Rate:
    fitting: int
    tried: int

    @property
    def share(self) -> float:
        return self.fitting / self.tried

    def exceeds(self, other: "Rate", standard_errors: float) -> bool:
        if self.share < max(_LEAST_SHARE, _LEAST_RATIO * other.share):
            return False
        pooled = (self.fitting + other.fitting) / (self.tried + other.tried)
        error = error_of_difference(pooled, self.tried, other.tried)
        return bool(self.share - other.share >= standard_errors * error)


@dataclass(frozen=True)
class Excess:
    """How often the held-out rows of one class are in line with two others."""

    as_parents: bool
    """Whether they end their lines. If not, they lie between the ends."""
    held_out: Rate
    moved: Rate
    """The same rows, a few steps away."""
    other: Rate
    """The rows of another class, thinned to the same size."""


def excess_of_lines(
    data: Data, columns: list[Column], classes: Sequence[Ints], held_out: Mask
) -> Excess | None:
    """The first class whose held-out rows are in line far too often. `classes` has their rows."""
    rng = np.random.default_rng(data.seed)
    sizes = np.array([len(rows) for rows in classes])
    classes = bounded(data, columns, classes)
    loaded = np.sort(np.concatenate(classes))
    values, errors = read(data, columns, loaded)
    most_tried = max(_ROWS_TRIED // len(classes), _ROWS_TRIED_IN_A_CLASS)

    def members_of(rows: Ints) -> ClassRows:
        places = loaded.searchsorted(rows)
        return ClassRows.of(rows, values[places], errors[places])

    def thinned(other: int, like: int) -> Points:
        count = round(len(classes[other]) * sizes[like] / sizes[other])
        return members_of(rng.permutation(classes[other])[: max(count, _FEWEST_ROWS)]).points

    with one_thread():
        for place, rows in enumerate(classes):
            peers = np.setdiff1d(
                np.flatnonzero(sizes >= _LEAST_RELATIVE_SIZE * sizes[place]), place
            )
            if not len(peers):
                continue
            members = members_of(rows)
            tried = rng.permutation(np.unique(members.point_of[held_out[rows]]))[:most_tried]
            others = (thinned(peer, place) for peer in peers)
            if len(tried) >= _FEWEST_ROWS and (
                found := _excess(members.points, tried, others, rng)
            ):
                return found
    return None


def _excess(
    points: Points, rows: Ints, others: Iterable[Points], rng: np.random.Generator
) -> Excess | None:
    """`others` are made only if the rows fit better where they are than a few steps away."""
    in_place, away = _evidence(points, rows), _evidence(points, rows, _shifts(points, rows, rng))
    signs = [
        (role, bits)
        for role, bits in product((_BETWEEN, _AT_AN_END), _LEAST_BITS)
        if _rate(in_place[role], bits).exceeds(_rate(away[role], bits), _BEYOND_MOVED)
    ]
    if not signs:
        return None
    for other in others:
        if len(other) < _FEWEST_ROWS:
            continue
        usual = _evidence(other, rng.permutation(len(other))[: 2 * len(rows)])
        for role, bits in signs:
            own, moved, theirs = (_rate(each[role], bits) for each in (in_place, away, usual))
            if own.exceeds(theirs, _BEYOND_OTHER):
                return Excess(role == _AT_AN_END, own, moved, theirs)
    return None


def _shifts(points: Points, rows: Ints, rng: np.random.Generator) -> Floats:
    """A few steps of rounding either way, in each column where the row's value is not a usual one."""
    near = segments.neighbours(points, rows, np.arange(len(points)), points.spread, 1 + _NEIGHBOURS)
    shared = np.mean(points.filled[near[:, 1:]] == points.filled[rows, None], axis=1)
    steps = rng.choice(_STEPS, shared.shape) * (shared < _COMMON_SHARE)
    return np.asarray(2 * points.errors[rows] * steps)


def _rate(evidence: Floats, bits: int) -> Rate:
    return Rate(int(np.sum(evidence >= bits)), len(evidence))


def _evidence(points: Points, rows: Ints, shifts: Floats | float = 0.0) -> Floats:
    """The bits of each shifted row's best line: first between two others, and then at an end."""
    both = _with_copies(points, rows, shifts)
    copies = len(points) + np.arange(len(rows))
    best = np.zeros((2, len(both)))
    for scale in scales_of(points):
        near = segments.neighbours(both, copies, np.arange(len(points)), scale, 1 + _NEIGHBOURS)
        # A copy must not be in line with the row that it was made from.
        order = np.argsort(near == rows[:, None], axis=1, kind="stable")
        near = np.take_along_axis(near, order[:, :-1], axis=1)
        between = _fitting(both, segments.around(both, copies, near))
        np.maximum.at(best[_BETWEEN], between.rows, segments.bits(both, between))
        ending = _fitting(both, segments.leading_from(both, copies, near))
        np.maximum.at(best[_AT_AN_END], ending.starts, segments.bits(both, ending))
    return best[:, copies]


def _fitting(points: Points, triples: Triples) -> Triples:
    triples = triples.take(segments.lies_between(points, triples))
    # Any two columns may follow one line for a while, as a reading and its conversion do.
    telling = np.sum(segments.bits_by_column(points, triples) > 0, axis=1)
    return triples.take(telling >= FEWEST_COLUMNS)


def _with_copies(points: Points, rows: Ints, shifts: Floats | float) -> Points:
    """With a shifted copy of each of `rows` at the end, whose values count as just as common."""
    every = np.concatenate([np.arange(len(points)), rows])
    values, filled = points.values[every], points.filled[every]
    values[len(points) :] += shifts
    filled[len(points) :] += shifts
    # A column that follows from the others, as a total does, would fit in place and never once moved.
    follows = points.most_bits == 0
    values[:, follows], filled[:, follows] = np.nan, 0
    errors, below, equal = points.errors[every], points.below[every], points.equal[every]
    return replace(points, values=values, filled=filled, errors=errors, below=below, equal=equal)

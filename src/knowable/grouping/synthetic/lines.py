"""The full search of one class for rows that lie between two others."""

from collections.abc import Iterator

import numpy as np

from knowable.stats import segments
from knowable.stats.segments import Points, Triples
from knowable.stats.variables import Floats, Ints, Mask

# Evidence is strong if chance would give it to one row in 2**8 classes of this size, had each row
# one line to fit. The floor is for small classes, whose rows have as many lines to choose from.
_BITS_BEYOND_SIZE = 8
_LEAST_STRONG_BITS = 16
# Evidence is proof if chance is another thousand times less likely to give it than strong evidence.
PROOF_BITS = 10
# Once a class is known to be oversampled, a row on a line is more likely synthetic than not.
_WEAK_BITS = 8
# Neighbours are found by brute force, so a larger class is cut into blocks, anew in each round.
_BLOCK_ROWS = 16_000
# Another round nearly always gives a few more rows. Below this share of the class, it is the last.
_NEGLIGIBLE_SHARE = 0.001
# A row that is the same as a parent, up to rounding, is among its few nearest.
_SUBSTITUTES = 10
# Each step along a line about doubles the rows passed, so this is enough for any line.
_MOST_STEPS = 20


def strong_bits(points: Points) -> float:
    """The evidence at which a single row is unlikely to lie between two others by chance."""
    return max(_LEAST_STRONG_BITS, float(np.log2(len(points))) + _BITS_BEYOND_SIZE)


def strong_lines(points: Points, rng: np.random.Generator) -> Triples:
    """The rows with strong evidence, each with the outermost rows of its line.

    The rows found are taken out, which brings the rest nearer to their parents, until few more come.
    """
    found = segments.joined()
    scales = [points.spread, np.ones(len(points.spread))]
    while True:
        before = len(found)
        for scale in scales:
            triples = _between(points, found, scale, rng)
            evidence = segments.bits(points, triples)
            strong = evidence >= strong_bits(points)
            new = segments.best_for_each_row(triples.take(strong), evidence[strong])
            found = _extended(points, segments.joined(found, new))
        if _is_done(points, found, before):
            return found
        scales = [_usual_way(points, found)]


def with_weak_lines(points: Points, found: Triples, rng: np.random.Generator) -> Triples:
    """Adds the rows that are too near a parent, or on too short a line, to be evidence alone."""
    scales = [_usual_way(points, found), points.spread, np.ones(len(points.spread))]
    while True:
        before = len(found)
        for scale in scales:
            triples = _between(points, found, scale, rng)
            evidence = segments.bits(points, triples, whole_way=True)
            likely = evidence >= _WEAK_BITS
            new = segments.best_for_each_row(triples.take(likely), evidence[likely])
            new = new.take(~np.isin(new.rows, _parents_elsewhere(points, found, new)))
            found = _extended(points, segments.joined(found, new))
        if _is_done(points, found, before):
            return found
        scales = scales[:1]


def could_end_elsewhere(points: Points, triples: Triples, pool: Ints) -> Mask:
    """Whether a row of `pool` would do as well as the end of each line."""
    could = np.zeros(len(triples), dtype=bool)
    if not len(triples) or not len(pool):
        return could
    scale = _usual_way(points, triples)
    # The true parent may be beside the end, or short of it on the same line.
    for near_to in (triples.ends, triples.rows):
        for other in segments.neighbours(points, near_to, pool, scale, _SUBSTITUTES).T:
            low, high = segments.shares(points, Triples(triples.rows, triples.starts, other))
            could |= (low <= high) & (low <= 1) & (low > 0)
    return could


def _is_done(points: Points, found: Triples, before: int) -> bool:
    return len(found) - before <= _NEGLIGIBLE_SHARE * len(points)


def _usual_way(points: Points, found: Triples) -> Floats:
    """How far the lines run in each column. That recovers the units in which they were short."""
    ways = np.abs(points.filled[found.ends] - points.filled[found.starts])
    # The floor keeps a column in which no line moves from outweighing all others.
    return np.asarray(np.maximum(ways.mean(axis=0), points.spread / 1000))


def _between(points: Points, found: Triples, scale: Floats, rng: np.random.Generator) -> Triples:
    """Triples that fit, among the rows not found yet."""
    parts = []
    for block in _blocks(points, np.setdiff1d(np.arange(len(points)), found.rows), scale, rng):
        triples = segments.candidates(points, block, block, scale)
        parts.append(triples.take(segments.lies_between(points, triples)))
    return segments.joined(*parts)


def _blocks(points: Points, rows: Ints, scale: Floats, rng: np.random.Generator) -> Iterator[Ints]:
    """Sets of nearby rows, made by halving along random directions."""
    if len(rows) > _BLOCK_ROWS:
        along = points.filled[rows] @ (rng.normal(size=len(scale)) / scale)
        for half in np.array_split(rows[np.argsort(along)], 2):
            yield from _blocks(points, half, scale, rng)
    elif len(rows) >= 3:
        yield rows


def _places(points: Points, triples: Triples) -> Ints:
    """For each point, its place among the rows of `triples`, or -1."""
    places = np.full(len(points), -1)
    places[triples.rows] = np.arange(len(triples))
    return places


def _extended(points: Points, found: Triples) -> Triples:
    """Moves each end that is itself between two rows outwards, for as long as the line holds."""
    place_of = _places(points, found)
    for _ in range(2):
        moving = np.flatnonzero(place_of[found.ends] >= 0)
        for _ in range(_MOST_STEPS):
            own, next_on = found.take(moving), found.take(place_of[found.ends[moving]])
            ends = found.ends.copy()
            for farther in (next_on.starts, next_on.ends):
                holds = segments.lies_between(points, Triples(own.rows, own.starts, farther))
                low, high = segments.shares(points, Triples(own.ends, own.starts, farther))
                holds &= (low <= high) & (low < 1)
                ends[moving[holds]] = farther[holds]
            moving = np.flatnonzero((ends != found.ends) & (place_of[ends] >= 0))
            found = Triples(found.rows, found.starts, ends)
            if not len(moving):
                break
        found = found.reversed()
    return found


def _parents_elsewhere(points: Points, found: Triples, new: Triples) -> Ints:
    """The rows of `new` that end a line which runs another way. Only a real row does."""
    place_of, parents = _places(points, new), []
    for ends in (found.starts, found.ends):
        children = np.flatnonzero(place_of[ends] >= 0)
        lines = new.take(place_of[ends[children]])
        low, high = segments.shares(points, Triples(found.rows[children], lines.starts, lines.ends))
        parents.append(lines.rows[low > high])
    return np.concatenate(parents)

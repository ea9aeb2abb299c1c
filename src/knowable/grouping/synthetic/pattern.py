"""Tells an oversampler's lines from those of a grid, a series, or columns that move together."""

import numpy as np

from knowable.grouping.synthetic.lines import PROOF_BITS, strong_bits
from knowable.stats import segments
from knowable.stats.segments import Points, Triples
from knowable.stats.variables import Ints, Mask, renumber

# Fewer lines than this may be a few formulas, or a few rows that were filled in by hand.
_FEWEST_LINES = 5
# Prices from a short list can give a few rows in a hundred strong evidence by chance, but not proof.
_LEAST_SHARE_WITHOUT_PROOF = 0.05
# A series gives a row two lines at most, one before and one after. An oversampler gives many of
# its parents three or more, once it has made a few rows for each.
_LEAST_BRANCHING = 0.1
# Until then, it has drawn few lines twice.
_MOST_ROWS_ON_A_SPARSE_LINE = 2
# A share of the way must be known this closely to say whether it is a simple fraction.
_WIDEST_SHARE = 0.1
# Chance seldom gives halves to fifths, which are what even steps give when a few rows are absent.
_DENOMINATORS = (2, 3, 4, 5)
# A single row is judged only if its share is known this closely. Under 1 in 100 then errs.
_EXACT_SHARE = 0.001


def is_oversampling(points: Points, found: Triples, positions: Ints, is_alone: bool) -> bool:
    """Whether these lines are such as an oversampler draws.

    Args:
        points: The rows of one class.
        found: Those with strong evidence.
        positions: Where each point is in the table.
        is_alone: Whether some other class has next to no such rows.
    """
    # Along a smooth curve every row is between two others, and no straight line reaches an end.
    ended = found.take(has_real_parents(found))
    if len(ended) < max(_FEWEST_LINES, len(found) / 2):
        return False
    proven = np.sum(segments.bits(points, ended) >= strong_bits(points) + PROOF_BITS)
    if proven < _FEWEST_LINES and len(ended) < _LEAST_SHARE_WITHOUT_PROOF * len(points):
        return False
    low, high = np.minimum(ended.starts, ended.ends), np.maximum(ended.starts, ended.ends)
    ended, line = Triples(ended.rows, low, high), renumber(low * len(points) + high)
    sizes = np.bincount(line)
    if len(sizes) < _FEWEST_LINES or _is_evenly_spaced(points, ended, line):
        return False
    if _fills_gaps(ended, sizes[line], positions):
        return False
    lines = ended.take(np.unique(line, return_index=True)[1])
    lines_of_parent = np.bincount(renumber(np.concatenate([lines.starts, lines.ends])))
    if np.mean(lines_of_parent >= 3) >= _LEAST_BRANCHING:
        return True
    return is_alone and bool(np.median(sizes) <= _MOST_ROWS_ON_A_SPARSE_LINE)


def has_real_parents(found: Triples) -> Mask:
    return ~np.isin(found.starts, found.rows) & ~np.isin(found.ends, found.rows)


def is_filled_in(points: Points, found: Triples) -> Mask:
    """Whether each row is exactly a simple fraction of the way, as a real row in a filled gap is."""
    low, high = segments.shares(points, found)
    simple = [np.ceil(low * parts) <= high * parts for parts in _DENOMINATORS]
    # Halves are by far the commonest, and so are allowed a little rounding that no column shows.
    simple.append(np.abs(low + high - 1) <= _EXACT_SHARE)
    return np.asarray(np.any(simple, axis=0) & (high - low <= _EXACT_SHARE))


def _is_evenly_spaced(points: Points, found: Triples, line: Ints) -> bool:
    """Whether most rows are a simple fraction of the way between the next two on their line."""
    order = np.lexsort((segments.shares(points, found)[0], line))
    found, line = found.take(order), line[order]
    before = np.where(np.diff(line, prepend=-1) == 0, np.roll(found.rows, 1), found.starts)
    after = np.where(np.diff(line, append=-1) == 0, np.roll(found.rows, -1), found.ends)
    low, high = segments.shares(points, Triples(found.rows, before, after))
    known = (low <= high) & (high <= low + _WIDEST_SHARE)
    low, high = low[known], high[known]
    simple = np.zeros(len(low), dtype=bool)
    for parts in _DENOMINATORS:
        # Finer fractions count only where the share is known too closely to hold one by chance.
        is_fine_enough = high - low <= _WIDEST_SHARE / (parts - 1) ** 2
        simple |= is_fine_enough & (np.ceil(low * parts) <= high * parts)
    return bool(simple.sum() > len(simple) / 2)


def _fills_gaps(found: Triples, line_sizes: Ints, positions: Ints) -> bool:
    """Whether most rows also stand between their ends in the table, with little else there."""
    row, start, end = positions[found.rows], positions[found.starts], positions[found.ends]
    inside = (np.minimum(start, end) < row) & (row < np.maximum(start, end))
    # Up to half of a gap's rows may be of another class, or too near an end to be found.
    return bool(np.mean(inside & (np.abs(end - start) <= 2 * (line_sizes + 1))) > 0.5)

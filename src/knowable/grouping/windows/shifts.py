"""Finds that the cells of one row turn up in another, some columns along.

Chance is judged with no model of the values. If rows are independent, a run of values that occurs
twice is at least as likely to do so in the same columns as in shifted ones. Windows do the opposite.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import bdtrc

from knowable.grouping.run_hashes import Hashes, RunHashes
from knowable.stats.variables import Ints, Mask, distinct

from .series import Steps

# The lengths of run that are tried. Coarse values need long runs, and wide strides leave short ones.
_LENGTHS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 64)
# A larger table is thinned to about this many runs. Equal runs stay or go together.
_MOST_RUNS = 200_000
# Runs are followed from this many columns, and from any of them to every other.
_MOST_ORIGINS = 48
# The level of the sign test. Some thousands of shifts are tried on a wide table.
_SIGNIFICANCE = 1e-7
# Shifted matches must also be this many times those in place, since real rows are not independent.
_TIMES_IN_PLACE = 2
# Where even half of a run never repeats in place, this many shifted matches are enough.
_FEWEST_MATCHES = 5
# Matches must also be this many times what independent columns would give. A designed experiment, or
# a table whose repeats were removed, has many runs exactly once in each place.
_TIMES_INDEPENDENT = 4
# A column belongs to the window if so many of the matched rows agree in it too.
_AGREEING = 0.8


@dataclass(frozen=True, eq=False)
class _Match:
    """Rows whose run at `start + shift` is another's run at `start`."""

    start: int
    shift: int
    length: int
    strength: float


def shifted_beyond_chance(shifted: Ints | int, in_place: Ints | int) -> Mask:
    """`in_place` counts the runs that occur twice in the one place, or twice in the other."""
    p_value = bdtrc(shifted - 1, shifted + in_place, 0.5)
    return np.asarray((p_value <= _SIGNIFICANCE) & (shifted >= _TIMES_IN_PLACE * in_place))


def window_columns(cells: Hashes) -> slice | None:
    """The columns that make a window, if some do. `cells` has a line for each column."""
    whole = RunHashes(cells).between(0, len(cells))
    cells = cells[:, np.unique(whole, return_index=True)[1]]
    hashes = RunHashes(cells)
    if not (match := _best_match(cells, hashes)):
        return None
    start, end, shift = match.start, match.start + match.length, match.shift
    earlier, later, _ = _unique_matches(
        hashes.between(start + shift, end + shift), hashes.between(start, end)
    )

    def extends_to(column: int) -> bool:
        if column < 0 or column + shift >= len(cells):
            return False
        ones, others = cells[column + shift, earlier], cells[column, later]
        # A column of mostly zeros agrees with any other, whichever rows are paired.
        by_chance = np.mean(ones == np.roll(others, 1))
        return bool(np.mean(ones == others) > by_chance + _AGREEING * (1 - by_chance))

    if not len(earlier):
        return None
    while extends_to(start - 1):
        start -= 1
    while extends_to(end):
        end += 1
    return slice(start, end + shift)


def steps_between(windows: Hashes) -> tuple[Steps, int]:
    """From each of these distinct windows to the nearest later one, and how many may be false."""
    width, count = windows.shape
    hashes = RunHashes(windows)
    telling = next(
        (k for k in (1, *_LENGTHS) if k < width and _is_unique(hashes.between(0, k))), width
    )
    lacks_later, lacks_earlier = np.ones((2, count), dtype=bool)
    found, false_steps = [np.empty((3, 0), dtype=np.intp)], 0
    for shift in range(1, width - 1):
        tails, heads = np.flatnonzero(lacks_later), np.flatnonzero(lacks_earlier)
        earlier, later, in_place = _unique_matches(
            hashes.between(shift, width)[tails], hashes.between(0, width - shift)[heads]
        )
        earlier, later = tails[earlier], heads[later]
        earlier, later = earlier[earlier != later], later[earlier != later]
        if width - shift >= 2 * telling or shifted_beyond_chance(len(earlier), in_place):
            lacks_later[earlier] = lacks_earlier[later] = False
            found.append(np.array([earlier, later, np.full(len(later), shift)]))
            false_steps += min(in_place, len(earlier))
    return Steps(*np.concatenate(found, axis=1)), false_steps


def _is_unique(hashes: Hashes) -> bool:
    return len(distinct(hashes)) == len(hashes)


def _unique_matches(ones: Hashes, others: Hashes) -> tuple[Ints, Ints, int]:
    """The positions of the hashes that each side has once, and how many a side has twice."""
    singles, twice = [], 0
    for hashes in (ones, others):
        values, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
        singles.append((values[counts == 1], firsts[counts == 1]))
        twice += int(np.sum(counts == 2))
    _, here, there = np.intersect1d(singles[0][0], singles[1][0], True, return_indices=True)
    return singles[0][1][here], singles[1][1][there], twice


def _best_match(cells: Hashes, hashes: RunHashes) -> _Match | None:
    width, count = cells.shape
    agreement = np.array([_log_agreement(column[:_MOST_RUNS]) for column in cells])
    matches: list[_Match] = []
    repeats: dict[int, Ints] = {}
    for length in sorted({k for k in (*_LENGTHS, width - 2, width - 1) if 2 <= k < width}):
        origins, shifted, twice, repeats[length] = _count_matches(hashes.of_length(length))
        places = np.arange(len(twice))
        crowding = count * np.exp(np.convolve(agreement, np.ones(length), "valid"))
        # Runs that are varied enough to tell, and match nowhere, cannot match at a greater length.
        if crowding.max() < 1 and not shifted.any():
            break
        by_chance = (
            count * np.sqrt(crowding[origins, None] * crowding) / _thinning(count * len(places))
        )
        shifted[shifted < _TIMES_INDEPENDENT * by_chance] = 0
        in_place = twice[origins, None] + twice
        convincing = shifted_beyond_chance(shifted, in_place)
        if (half := repeats.get(length // 2)) is not None:
            is_telling = half[places] + half[places + length // 2] == 0
            telling = shifted * (is_telling[origins, None] & is_telling)
            convincing |= (telling > 1) & (telling.sum(axis=1, keepdims=True) >= _FEWEST_MATCHES)
        if convincing.any():
            strength = np.where(convincing, shifted - in_place, -np.inf)
            origin, place = np.unravel_index(strength.argmax(), strength.shape)
            start, other = sorted((int(origins[origin]), int(place)))
            matches.append(_Match(start, other - start, length, strength.max()))
    return max(matches, key=lambda match: match.strength, default=None)


def _log_agreement(column: Hashes) -> float:
    """Of the chance that two rows have the same value."""
    counts = np.unique(column, return_counts=True)[1]
    return float(np.log(counts @ counts / len(column) ** 2))


def _thinning(runs: int) -> int:
    return runs // _MOST_RUNS + 1


def _count_matches(runs: Hashes) -> tuple[Ints, Ints, Ints, Ints]:
    """Some places; the runs that occur once in each of them and once in each other place; and for
    every place, the runs that occur twice in it, and those that occur more than once."""
    limit = np.uint64(np.iinfo(np.uint64).max // _thinning(runs.size))
    rows, places = np.nonzero(limit >= runs.T)
    order = np.argsort(runs[places, rows], kind="stable")
    rows, places = rows[order], places[order]
    is_new = np.diff(runs[places, rows], prepend=np.uint64(0)) != 0
    # A row that repeats its own run, as a flat stretch does, has matched no other.
    again = ~is_new & (np.diff(rows, prepend=-1) == 0)
    kept = ~(again | np.roll(again, -1))
    shape = (len(rows) + 1, len(runs))
    counts = sparse.csc_matrix((np.ones(kept.sum()), (is_new.cumsum()[kept], places[kept])), shape)
    once = (counts == 1).astype(np.intp)
    origins = np.unique(np.linspace(0, len(runs) - 1, _MOST_ORIGINS).round().astype(np.intp))
    # The first place may be the target's, and a wide stride matches only a window's first columns.
    origins = np.union1d(origins, [1])
    shifted = (once[:, origins].T @ once).toarray()
    shifted[np.arange(len(origins)), origins] = 0
    return origins, shifted, (counts == 2).getnnz(axis=0), (counts > 1).getnnz(axis=0)

"""Where each window lies in its series, whether a split interleaves them, and how to part them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knowable.engines import Column
from knowable.stats.graphs import components, first_in_group
from knowable.stats.variables import Fold, Ints, Mask

# A split interleaves the windows once so many stretches of held-out ones overlap training windows
# on both sides. One or two may be the work of a false match.
_FEWEST_ENCLOSED = 3
# Seams are too many for cuts in time once there are this many, and one for this share of the held-out
# windows. The share is a judgement: lower flags unshuffled folds, and higher misses short series.
_FEWEST_SEAMS = 5
_SEAM_SHARE = 0.1
# A series is cut into blocks of about this share of the table, which is fine enough to deal into five
# folds or a fifth for testing. More blocks would lose more rows to the gaps between them.
_BLOCK_SHARE = 0.1


class Steps(NamedTuple):
    """Each window of `later` starts `shifts` values after the one of `earlier`."""

    earlier: Ints
    later: Ints
    shifts: Ints


@dataclass(frozen=True, eq=False)
class Windows:
    series: Ints
    """Each row's series, or -1 if it overlaps no other row."""
    starts: Ints
    ends: Ints
    """The series are laid end to end, so two rows overlap exactly if their spans do."""
    columns: tuple[Column, ...]
    false_steps: float = 0
    """At most about this many of the steps between windows are due to chance."""
    ends_in_target: bool = False
    """Whether a window's last value is its label, which a later window has as a feature."""
    is_text: bool = False

    def overlap(self, ones: Ints, others: Ints) -> Mask:
        """Whether the two rows of each pair are different windows that overlap."""
        meet = (self.starts[ones] < self.ends[others]) & (self.starts[others] < self.ends[ones])
        return np.asarray(meet & (self.starts[ones] != self.starts[others]))


def lay_out(steps: Steps, lengths: Ints, window_of_row: Ints) -> tuple[Ints, Ints, Ints]:
    """Each row's series, start and end. A window takes at most one step, and is reached by one.

    `lengths` are those of the distinct windows, to which `window_of_row` points.
    """
    count = len(lengths)
    series = components(count, steps.earlier, steps.later)
    before, starts = np.arange(count), np.zeros(count, dtype=np.intp)
    before[steps.later], starts[steps.later] = steps.earlier, steps.shifts
    # A series that repeats itself has no first window, so it is opened at any.
    sizes = np.bincount(series)
    is_ring = np.bincount(series[steps.later], minlength=len(sizes)) == sizes
    opened = np.unique(first_in_group(series)[is_ring[series]])
    before[opened], starts[opened] = opened, 0
    # Each round doubles how far back a window has summed the shifts.
    while np.any(before != before[before]):
        starts, before = starts + starts[before], before[before]
    spans = np.zeros(len(sizes), dtype=np.intp)
    np.maximum.at(spans, series, starts + lengths)
    starts += (spans.cumsum() - spans)[series]
    series = np.where(sizes[series] > 1, series, -1)
    return series[window_of_row], starts[window_of_row], (starts + lengths)[window_of_row]


def interleaved(windows: Windows, folds: Iterable[Fold], *, dated: bool) -> tuple[Ints, Ints]:
    """The held-out rows that overlap a training row, each with one, unless that is only at seams.

    A cut in time leaves a seam in each series, across which lags rightly share values.
    """
    pairs = [np.empty((2, 0), dtype=np.intp)]
    tested = enclosed = entered = left = 0
    by_chance = 0.0
    for fold in folds:
        training, held_out = (_in_order(windows, rows) for rows in fold)
        if not len(training) or not len(held_out):
            continue
        place = np.searchsorted(windows.starts[training], windows.starts[held_out])
        before, after = training[(place - 1).clip(0)], training[place.clip(None, len(training) - 1)]
        follows = (place > 0) & windows.overlap(held_out, before)
        precedes = (place < len(training)) & windows.overlap(held_out, after)
        tested += len(held_out)
        enclosed += len(np.unique(place[follows & precedes]))
        entered += len(np.unique(place[follows]))
        left += len(np.unique(place[precedes]))
        share = len(held_out) / (len(held_out) + len(training))
        by_chance += windows.false_steps * share * (1 - share)
        partners = np.where(precedes, after, before)
        pairs.append(np.array([held_out, partners])[:, follows | precedes])
    seams = min(entered, left)
    if windows.ends_in_target:
        seams = left
    elif windows.is_text and not dated:
        seams = max(entered, left)
    # Four standard deviations of a Poisson count.
    by_chance += 4 * np.sqrt(by_chance)
    many_seams = seams >= max(_FEWEST_SEAMS + by_chance, _SEAM_SHARE * tested)
    if not many_seams and enclosed < _FEWEST_ENCLOSED + by_chance:
        return pairs[0][0], pairs[0][1]
    rows, partners = np.concatenate(pairs, axis=1)
    rows, firsts = np.unique(rows, return_index=True)
    return rows, partners[firsts]


def blocks(windows: Windows) -> tuple[Ints, Mask]:
    """Each row's block of consecutive windows, and the rows to leave out so that no two overlap."""
    count = len(windows.series)
    numbers, in_gap = np.arange(count), np.zeros(count, dtype=bool)
    rows = _in_order(windows, np.arange(count))
    _, firsts, series, sizes = np.unique(
        windows.series[rows], return_index=True, return_inverse=True, return_counts=True
    )
    cuts = np.round(sizes / max(_BLOCK_SHARE * count, 1)).clip(1).astype(np.intp)
    rank = np.arange(len(rows)) - firsts[series]
    block = rank * cuts[series] // sizes[series]
    # Equal windows stay together.
    block = block[first_in_group(windows.starts[rows])]
    is_first = (rank == 0) | (np.diff(block, prepend=0) != 0)
    first = np.flatnonzero(is_first)[is_first.cumsum() - 1]
    numbers[rows] = rows[first]
    # Touching counts too, since the label is often the value after the window.
    reaches_back = (block > 0) & (windows.starts[rows] <= windows.ends[rows[first - 1]])
    # Where windows are long beside the series, the later half of each block stays.
    in_first_half = np.arange(len(rows)) - first < np.bincount(first)[first] // 2
    in_gap[rows] = reaches_back & in_first_half
    return numbers, in_gap


def _in_order(windows: Windows, rows: Ints) -> Ints:
    rows = rows[windows.series[rows] >= 0]
    return rows[np.argsort(windows.starts[rows], kind="stable")]

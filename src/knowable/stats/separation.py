"""How well one cut in a column parts two classes, within each of many parts of the rows."""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from knowable.stats.variables import Floats, Ints, Mask, combinations_of

# A curve is also read between its corners, at so many points. More do not change a verdict.
_POINTS_ON_A_CURVE = 100


class Cut(NamedTuple):
    """The rows of each class, and how many of them a cut flags. Each is one number or an array."""

    cases: Floats
    controls: Floats
    hits: Floats
    false_alarms: Floats

    @property
    def accuracy(self) -> Floats:
        """Balanced: the mean of sensitivity and specificity."""
        sensitivity = self.hits / np.maximum(self.cases, 1)
        return np.asarray((1 + sensitivity - self.false_alarms / np.maximum(self.controls, 1)) / 2)

    @property
    def cautious_error(self) -> Floats:
        """The balanced error by Laplace's rule, under which a few rows with no error prove little."""
        missed = (self.cases - self.hits + 1) / (self.cases + 2)
        return np.asarray((missed + (self.false_alarms + 1) / (self.controls + 2)) / 2)

    def at(self, place: int | Ints) -> "Cut":
        return Cut(*(counts[place] for counts in self))


def case_shares(codes: Ints, is_case: Mask, parts: Ints) -> Floats:
    """An order for categories: the share of cases among the rows with the same code and part."""
    cell = combinations_of([parts, codes])
    return np.asarray((np.bincount(cell, is_case) / np.bincount(cell))[cell])


def every_cut(values: Floats, is_case: Mask, parts: Ints) -> tuple[Cut, Ints]:
    """The cuts between a part's values, and the part of each. Each flags the side richer in cases."""
    order = np.lexsort((values, parts))
    values, is_case, parts = values[order], is_case[order], parts[order]
    ends = np.flatnonzero(np.append((np.diff(values) != 0) | (np.diff(parts) != 0), True))
    part, totals, below = parts[ends], [], []
    for members in (is_case, ~is_case):
        sizes = np.bincount(parts, members).astype(float)
        totals.append(sizes[part])
        below.append(members.cumsum()[ends] - (sizes.cumsum() - sizes)[part])
    cases, controls = totals
    is_richer = below[0] * controls >= below[1] * cases
    hits = np.where(is_richer, below[0], cases - below[0])
    return Cut(cases, controls, hits, np.where(is_richer, below[1], controls - below[1])), part


def best_cuts(values: Floats, is_case: Mask, parts: Ints) -> tuple[Cut, Ints]:
    """The most accurate cut of each part that has rows, and those parts."""
    cuts, part = every_cut(values, is_case, parts)
    best_first = np.lexsort((-cuts.accuracy, part))
    present, firsts = np.unique(part[best_first], return_index=True)
    return cuts.at(best_first[firsts]), present


def roc_curve(cuts: Cut) -> Cut:
    """The cuts of one part, and points between them, none of which a cut with fewer alarms beats."""
    cases, controls = cuts.cases[0], cuts.controls[0]
    corners = np.append(cuts.false_alarms, [0, controls])
    order = np.argsort(corners, kind="stable")
    heights = np.maximum.accumulate(np.append(cuts.hits, [0, cases])[order])
    alarms = np.union1d(corners, np.linspace(0, controls, _POINTS_ON_A_CURVE))
    return Cut(cases, controls, np.interp(alarms, corners[order], heights), alarms)


def evidence_of_better(cut: Cut, curve: Cut) -> float:
    """The log likelihood ratio by which `cut` beats the point of the `curve` that is nearest to it."""
    of_cases = _evidence_of_more(cut.hits, cut.cases, curve.hits, curve.cases)
    of_controls = _evidence_of_more(
        curve.false_alarms, curve.controls, cut.false_alarms, cut.controls
    )
    return float(np.min(of_cases + of_controls))


def _evidence_of_more(some: Floats, of: Floats, others: Floats, of_others: Floats) -> Floats:
    """Half the G statistic for the first share being the larger one, or 0 where it is not."""

    def likelihood(count: Floats, total: Floats) -> Floats:
        rest = np.maximum(total - count, 0)
        return np.asarray(xlogy(count, count / total) + xlogy(rest, rest / total))

    apart = likelihood(some, of) + likelihood(others, of_others)
    gain = apart - likelihood(some + others, of + of_others)
    return np.where(some * of_others > others * of, gain, 0)

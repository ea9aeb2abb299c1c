"""Harrell's concordance, and the weights that make up for censoring. A higher risk is an earlier event."""

from dataclasses import dataclass

import numpy as np

from knowable.stats.predictions import Predictions, remainder, shared
from knowable.stats.variables import Floats, Ints, Mask, renumber


def had_event(p: Predictions) -> Mask:
    return np.asarray(p.y[:, 1] == 1)


def concordance(p: Predictions) -> Floats:
    """The share of comparable pairs in which the earlier event has the higher risk.

    A pair is comparable if one row has its event while the other is still followed. Tied risks
    count half.
    """
    sums = _pairs_of_each_row(p)
    own = np.zeros_like(sums)
    if np.bincount(p.clusters).max() > 1:
        own = _pairs_as_the_earlier(p, p.clusters)

    def without_each(of_row: Floats, within_cluster: Floats) -> Floats:
        # Each pair is in the sums of both its rows, so one inside a cluster would be lost twice.
        lost = p.by_cluster(of_row - within_cluster)
        return remainder(of_row.sum() / 2, lost, of_row.sum())

    concordant, comparable = map(without_each, sums, own)
    return np.where(comparable > 0, (concordant / comparable).clip(0, 1), np.nan)


@shared
def _ranks(p: Predictions) -> tuple[Ints, Ints]:
    """The order in which rows leave the study, and that of their risks."""
    # A row that is censored at the time of an event is known to have outlived it.
    return 2 * renumber(p.y[:, 0]) + ~had_event(p), renumber(p.predicted)


@shared
def _pairs_of_each_row(p: Predictions) -> Floats:
    """The weight of the concordant pairs that each row is in, and that of all its comparable pairs."""
    leaves, risks = _ranks(p)
    everyone, together = np.ones(len(risks), dtype=bool), np.zeros_like(risks)
    # Seen from the later row, time and risk both run the other way.
    backwards = leaves.max() - leaves, risks.max() - risks
    as_the_later = _pairs(*backwards, p.weights, together, everyone, had_event(p))
    return as_the_later + _pairs_as_the_earlier(p, together)


def _pairs_as_the_earlier(p: Predictions, groups: Ints) -> Floats:
    return _pairs(*_ranks(p), p.weights, groups, had_event(p), np.ones(len(groups), dtype=bool))


def _pairs(
    leaves: Ints, risks: Ints, weights: Floats, groups: Ints, firsts: Mask, seconds: Mask
) -> Floats:
    """Each of `firsts` is paired with the `seconds` of its group that leave after it.

    Returns the weight of its pairs in which it has the higher risk, and that of all its pairs.
    """
    span = leaves.max() + 1
    keys = groups * span + leaves
    in_order = np.argsort(keys)
    first, second = in_order[firsts[in_order]], in_order[seconds[in_order]]
    starts = np.searchsorted(keys[second], keys[first], "right")
    ends = np.searchsorted(keys[second], (groups[first] + 1) * span)
    sums = np.zeros((2, len(keys)))
    sums[:, first] = _weight_below(risks[second], weights[second], starts, ends, risks[first])
    return sums * weights


def _weight_below(
    ranks: Ints, weights: Floats, starts: Ints, ends: Ints, limits: Ints
) -> tuple[Floats, Floats]:
    """In each slice of the rows: the weight ranked below its limit with half that at it, and all weight.

    This is a wavelet matrix, which answers for all slices at once in O(n log n). Bit by bit from
    the highest, the rows are parted by that bit of their rank, and each slice follows the rows
    that still agree with its limit.
    """

    def in_slices(values: Floats) -> Floats:
        running = np.append(0, values.cumsum())
        return np.asarray(running[ends] - running[starts])

    whole, below = in_slices(weights), np.zeros(len(limits))
    for bit in reversed(range(int(max(ranks.max(initial=0), limits.max(initial=0))).bit_length())):
        is_low, limit_is_high = (ranks >> bit) & 1 == 0, (limits >> bit) & 1 == 1
        below += limit_is_high * in_slices(weights * is_low)
        lows = np.append(0, is_low.cumsum())
        starts, ends = (
            np.where(limit_is_high, lows[-1] + edge - lows[edge], lows[edge])
            for edge in (starts, ends)
        )
        parted = np.append(np.flatnonzero(is_low), np.flatnonzero(~is_low))
        ranks, weights = ranks[parted], weights[parted]
    return below + in_slices(weights) / 2, whole


@dataclass(frozen=True)
class Landmark:
    """A time by which each row has had its event, is free of it, or was lost to follow-up."""

    time: float
    complete_from: float = np.inf
    """Where follow-up itself ends at this time, a row censored from here on counts as free."""

    def cases(self, y: Floats) -> Mask:
        return np.asarray((y[:, 1] == 1) & (y[:, 0] <= self.time))

    def controls(self, y: Floats) -> Mask:
        completed = (y[:, 1] == 0) & (y[:, 0] >= self.complete_from)
        return np.asarray((y[:, 0] > self.time) | completed)

    def as_binary(self, p: Predictions) -> Predictions:
        """Cases against controls. Each case also stands for the like of it that were censored."""
        cases, controls = self.cases(p.y), self.controls(p.y)
        times = np.where(controls, np.inf, p.y[:, 0])
        weights = p.weights * controls
        weights[cases] = p.weights[cases] / _still_followed(times, had_event(p), p.weights)[cases]
        return Predictions(cases.astype(float), p.predicted, weights, p.clusters, p.cluster_count)


def _still_followed(times: Floats, events: Mask, weights: Floats) -> Floats:
    """The Kaplan-Meier chance of being uncensored after each row's time. In a tie, events come first."""
    place = renumber(times)
    leaving, censored = (np.bincount(place, part) for part in (weights, weights * ~events))
    later = leaving[::-1].cumsum()[::-1] - leaving
    hazard = np.where(censored > 0, censored / (later + censored), 0)
    return np.asarray(np.cumprod(1 - hazard)[place])

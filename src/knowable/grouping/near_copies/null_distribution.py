"""The null distribution of a similarity score: how near two unrelated rows come by chance.

It is estimated from random pairs of the table's own rows. Scores are on the scale of minus the log
of a chance, so halving the chance should add log 2 to the score.
"""

from dataclasses import dataclass

import numpy as np

from knowable.stats.variables import Floats, Ints

# Of this many random pairs, 30 lie beyond the furthest quantile that is read, one in 10,000.
_PAIRS = 300_000
# Random pairs include some real copies. The tail is read where each row has about this many
# partners, so that a copy or two of each does not decide it.
_PARTNERS = 6
# The pairs that chance may give: this many in a table with no copies, which is one table in 100...
_FALSE_ALARM = 0.01
# ...and this share of the pairs that are found, as a false discovery rate.
_FALSE_SHARE = 0.02
# The tail is extrapolated far beyond the pairs drawn, so it is taken to be this much heavier than
# it was estimated. It is a judgement: lower flags chance pairs, and higher misses faint copies.
_CAUTION = 1.2
# A step between quantiles is a gap if it is this many times the steps further in. It is a judgement:
# lower takes a heavy tail for copies, and higher takes copies for the tail.
_GAP = 5
# Scores are counted in bands this wide, a factor of e in chance, to see where they thin out.
_BAND = 1.0


def random_pairs(count: int, seed: int, pairs: int = _PAIRS) -> tuple[Ints, Ints]:
    rng = np.random.default_rng(seed)
    # In a small table, more draws than these would only repeat the same pairs.
    ones = rng.integers(count, size=min(pairs, 4 * count**2))
    return ones, (ones + rng.integers(1, count, size=len(ones))) % count


@dataclass(frozen=True)
class NullTail:
    """Null scores fall off exponentially, and the more slowly the more columns go together."""

    share: float
    score: float
    """The score that this share of unrelated pairs exceed."""
    slope: float
    """The rise in score for each factor of e in rarity. It is 1 if scores are true log chances."""

    @classmethod
    def of(cls, scores: Floats, count: int) -> "NullTail":
        """From random pairs of `count` rows, as far out as real duplicates are too few to matter."""
        # The shares double from the far tail to about the median, which takes 13 steps at most.
        # Starting at 5% or less leaves at least four quantiles.
        shares = np.clip(_PARTNERS / count, 1e-4, 0.05) * 2.0 ** np.arange(13)
        shares = shares[shares <= 0.6]
        quantiles = np.quantile(scores if len(scores) else [0], 1 - shares)
        steps = -np.diff(quantiles)
        # Where each row has many copies they fill the tail, and lie beyond a gap. The null starts
        # inside the last gap. Steps are averaged in threes, since one alone is noisy.
        start = 0
        for index in range(1, len(steps)):
            if steps[index - 1] > _GAP * max(np.mean(steps[index : index + 3]), np.log(2)):
                start = index
        slope = np.mean(steps[start : start + 3]) / np.log(2)
        return cls(float(shares[start]), float(quantiles[start]), max(1.0, float(slope)))

    def threshold(self, scores: Floats, count: int) -> float:
        """The lowest of the `scores` at which nearly no pair of `count` rows is due to chance."""
        ranked = np.sort(scores)[::-1]
        beyond = np.minimum(self.score - ranked, 0) / (_CAUTION * self.slope)
        chance = np.maximum(self.share * np.exp(beyond), np.exp(-ranked))
        return _lowest_discovery(ranked, chance, count)


def valley_below(threshold: float, scores: Floats, count: int) -> float:
    """The top of the thinnest band of scores under the threshold, where chance pairs take over.

    Random pairs cannot show the far tail of a large table, so its extrapolation can put the threshold
    in the midst of the copies. Chance pairs only grow more common as the score falls. Where the
    pairs grow rarer instead, they are still copies.
    """
    floor = nominal_threshold(scores, count)
    if floor >= threshold - _BAND:
        return threshold
    downwards = np.histogram(scores, np.arange(threshold, floor, -_BAND)[::-1])[0][::-1]
    bands = int(downwards.argmin())
    if downwards[bands] > _FALSE_SHARE * np.sum(scores >= threshold):
        return threshold
    return threshold - bands * _BAND


def nominal_threshold(scores: Floats, count: int) -> float:
    """As `NullTail.threshold`, if each score were exactly minus the log of its chance."""
    ranked = np.sort(scores)[::-1]
    return _lowest_discovery(ranked, np.exp(-ranked), count)


def _lowest_discovery(ranked: Floats, chance: Floats, count: int) -> float:
    """A step-up rule like Benjamini and Hochberg's, over all the pairs of `count` rows."""
    enough = chance * count**2 / 2 <= _FALSE_ALARM + _FALSE_SHARE * np.arange(len(ranked))
    return float(ranked[enough][-1]) if enough.any() else np.inf

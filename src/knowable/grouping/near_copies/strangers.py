"""How near two rows come by chance in this table, judged from pairs drawn at random."""

from dataclasses import dataclass

import numpy as np

from knowable.stats.variables import Floats, Ints

_PAIRS = 300_000
_RELATIVES = 6
_FALSE_ALARM, _FALSE_SHARE = 0.01, 0.02
_CAUTION = 1.2
_GAP = 5


def random_pairs(count: int, seed: int, pairs: int = _PAIRS) -> tuple[Ints, Ints]:
    rng = np.random.default_rng(seed)
    ones = rng.integers(count, size=min(pairs, 4 * count**2))
    return ones, (ones + rng.integers(1, count, size=len(ones))) % count


@dataclass(frozen=True)
class Tail:
    """Strangers' scores fall off exponentially, and the more slowly the more columns go together."""

    share: float
    score: float
    """What that share of the pairs of strangers exceed."""
    slope: float

    @classmethod
    def of(cls, scores: Floats, count: int) -> "Tail":
        """From random pairs of `count` rows, as far out as real duplicates are too few to matter."""
        shares = np.clip(_RELATIVES / count, 1e-4, 0.05) * 2.0 ** np.arange(13)
        shares = shares[shares <= 0.6]
        quantiles = np.quantile(scores if len(scores) else [0], 1 - shares)
        steps = -np.diff(quantiles)
        # Where each row has many copies they fill the tail, and lie beyond a gap.
        gaps = [
            at + 1
            for at in range(len(steps) - 1)
            if steps[at] > _GAP * max(np.mean(steps[at + 1 : at + 4]), np.log(2))
        ]
        inner = max(gaps, default=0)
        outer = min(inner + 3, len(steps))
        slope = np.mean(steps[inner:outer]) / np.log(2)
        return cls(float(shares[inner]), float(quantiles[inner]), max(1.0, float(slope)))

    def least_beyond_chance(self, found: Floats, count: int) -> float:
        """The lowest of the `found` surprises at which nearly none would be due to chance."""
        ranked = np.sort(found)[::-1]
        beyond = np.minimum(self.score - ranked, 0) / (_CAUTION * self.slope)
        chance = np.maximum(self.share * np.exp(beyond), np.exp(-ranked))
        return _least(ranked, chance, count)


def least_likely(found: Floats, count: int) -> float:
    """As `Tail.least_beyond_chance`, if the evidence were exactly what it claims to be."""
    ranked = np.sort(found)[::-1]
    return _least(ranked, np.exp(-ranked), count)


def _least(ranked: Floats, chance: Floats, count: int) -> float:
    enough = chance * count**2 / 2 <= _FALSE_ALARM + _FALSE_SHARE * np.arange(len(ranked))
    return float(ranked[enough][-1]) if enough.any() else np.inf

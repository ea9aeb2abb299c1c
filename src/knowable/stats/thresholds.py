"""Whether a threshold is the very one that tuning on these rows would have chosen."""

from decimal import Decimal

import numpy as np

from knowable.stats.variables import Floats

# Where the thresholds that tie for the best cover this share of the scores' range, it takes no
# tuning to hit one. That is so for classes that lie well apart, and for a score of ten steps.
_WIDE_TIE = 0.0999
# A threshold of one digit, such as 0.3, is a convention and not a rounded optimum.
_FEWEST_DIGITS = 2


def best_by(y: Floats, scores: Floats, threshold: float) -> list[str]:
    """The criteria by which no threshold does better than this one, or than one that rounds to it."""
    levels, place = np.unique(scores, return_inverse=True)
    if np.ptp(y) == 0 or not levels[0] < threshold <= levels[-1]:
        return []
    # A cut flags the rows from one level up. It is made by any threshold above the level below.
    below, at = levels[:-1], levels[1:]
    is_given = (below < threshold) & (threshold <= at)
    # A threshold that several rows have is a step of a coarse score, and nothing was rounded.
    if np.count_nonzero(scores == threshold) < 2 and (slack := _rounding(threshold)):
        is_given |= (below < threshold + slack) & (threshold - slack <= at)
    # From flagging every row to flagging none.
    hits, alarms = (np.append(np.bincount(place, s)[::-1].cumsum()[::-1], 0) for s in (y, 1 - y))
    names = []
    for name, merit in _criteria(hits, alarms).items():
        # A smaller difference is floating-point error.
        is_best = (merit >= merit.max() - 1e-12)[1:-1]
        is_narrow = np.sum((at - below)[is_best]) < _WIDE_TIE * np.ptp(levels)
        if is_narrow and np.any(is_best & is_given):
            names.append(name)
    return names


def _criteria(hits: Floats, alarms: Floats) -> dict[str, Floats]:
    positives, negatives = hits[0], alarms[0]
    sensitivity, false_alarm_rate = hits / positives, alarms / negatives
    return {
        "Youden's index": sensitivity - false_alarm_rate,
        "F1": 2 * hits / (hits + alarms + positives),
        "accuracy": (hits - alarms) / (positives + negatives),
        "the distance to the ROC curve's corner": -np.hypot(1 - sensitivity, false_alarm_rate),
    }


def _rounding(threshold: float) -> float:
    """How far from `threshold` a number may lie that was rounded to it."""
    _, digits, exponent = Decimal(repr(threshold)).normalize().as_tuple()
    return 0.5 * 10.0 ** min(int(exponent), 0) if len(digits) >= _FEWEST_DIGITS else 0.0

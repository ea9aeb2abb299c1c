"""Whether a threshold is the very one that tuning on these rows would have chosen."""

from decimal import Decimal

import numpy as np

from knowable.stats.variables import Floats, Ints

# Where the thresholds that tie for the best cover this share of the scores' range, it takes no
# tuning to hit one. That is so for classes that lie well apart, and for a score of ten steps.
_WIDE_TIE = 0.0999
# A threshold of one digit, such as 0.3, is a convention and not a rounded optimum.
_FEWEST_DIGITS = 2
# With this many entities in each class, an honest threshold often shares two digits with the best
# one, and tuning gains next to nothing. It then takes a third digit to show anything.
_MANY_OF_EACH_CLASS = 3000
# A smaller difference between two merits is floating-point error.
_SAME_MERIT = 1e-12


def best_by(y: Floats, scores: Floats, entities: Ints, threshold: float) -> list[str]:
    """The criteria by which this threshold is the best, the best rounded, or the best of its grid."""
    levels, place = np.unique(scores, return_inverse=True)
    if np.ptp(y) == 0 or not levels[0] < threshold <= levels[-1]:
        return []
    # A cut flags the rows from one level up. It is made by any threshold above the level below.
    below, at = levels[:-1], levels[1:]
    is_given = (below < threshold) & (threshold <= at)
    rounds_to_it, is_on_grid = is_given, np.ones(len(at), dtype=bool)
    scarcer = min(np.count_nonzero(np.bincount(entities[y == label])) for label in (0, 1))
    digits, step = _precision(threshold)
    is_precise = digits >= _FEWEST_DIGITS + (scarcer >= _MANY_OF_EACH_CLASS)
    if is_precise:
        # The margin keeps a score that is on the grid from falling short of it in floating point.
        is_on_grid = np.diff(np.floor(levels / step + 1e-6)) > 0
        # A threshold that several rows have is a step of a coarse score, and nothing was rounded.
        if np.count_nonzero(scores == threshold) < 2:
            rounds_to_it = (below < threshold + step / 2) & (threshold - step / 2 <= at)
    # From flagging every row to flagging none.
    hits, alarms = (np.append(np.bincount(place, s)[::-1].cumsum()[::-1], 0) for s in (y, 1 - y))
    names = []
    for name, merits in _criteria(hits, alarms).items():
        of_cuts = merits[1:-1]
        is_best = of_cuts >= merits.max() - _SAME_MERIT
        if np.sum((at - below)[is_best]) >= _WIDE_TIE * np.ptp(levels):
            continue
        rivals = np.append(of_cuts[is_on_grid], merits[[0, -1]])
        if np.any(is_best & rounds_to_it) or of_cuts[is_given][0] >= rivals.max() - _SAME_MERIT:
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


def _precision(threshold: float) -> tuple[int, float]:
    """How many digits it has, and the step between thresholds that are written as it is."""
    # Twelve digits drop the error in a grid's 0.35000000000000003.
    _, digits, exponent = Decimal(f"{threshold:.12g}").normalize().as_tuple()
    return len(digits), 10.0 ** min(int(exponent), 0)

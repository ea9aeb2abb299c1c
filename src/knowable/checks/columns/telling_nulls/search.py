"""Finds columns that give much of the target away by whether they are filled in."""

import numpy as np

from knowable.checks.columns.pure_value.search import FEWEST_EXPECTED, FEWEST_UNITS, singles_out
from knowable.stats.cross_validation import CrossValidator
from knowable.stats.variables import Variable

# A judgement: honest gaps often predict a little, but seldom give half of all the skill there is.
_LEAST_SKILL = 0.5
# Being filled in must rule out the labels of this share of the rows. A judgement: lower would flag
# any sparse column that happens to miss a rare class or the tail of a quantity.
_LEAST_RULED_OUT = 0.3
# Half as much skill is enough for a field that is filled in for the cases of a rare class, and for few
# others. These are judgements: an honest test is seldom ordered with such foresight.
_LEAST_SKILL_OF_MARK = 0.25
_LEAST_SHARE_MARKED = 0.7
_LEAST_LIFT = 5


def find_telling_nulls(validator: CrossValidator) -> list[Variable]:
    telling = []
    for feature in validator.features:
        if not feature.missing.any():
            continue
        fit = validator.look_up(feature.missing.astype(np.intp))
        strong = fit.skill >= _LEAST_SKILL or _filled_on_one_side(validator, feature)
        strong = strong or (
            fit.skill >= _LEAST_SKILL_OF_MARK and _marks_a_rare_class(validator, feature)
        )
        if strong and validator.surely_better(fit, validator.baseline):
            telling.append(feature)
    return telling


def _marks_a_rare_class(validator: CrossValidator, variable: Variable) -> bool:
    """Whether it is mostly empty, and most of the rows that have it are of a class that is rare elsewhere."""
    if not validator.target.has_classes or variable.missing.mean() < 0.5:
        return False
    classes = validator.target.y.astype(np.intp)
    filled = classes[~variable.missing]
    commonest = np.bincount(filled).argmax()
    inside, outside = np.mean(filled == commonest), np.mean(classes[variable.missing] == commonest)
    return bool(inside >= _LEAST_SHARE_MARKED and inside >= _LEAST_LIFT * outside)


def _filled_on_one_side(validator: CrossValidator, variable: Variable) -> bool:
    """Whether it is filled in only for one class, or for one end of a quantity.

    It does not count if another column decides where it is filled in, as on a form that asks only
    smokers how much they smoke.
    """
    filled, y = ~variable.missing, validator.target.y
    units = len(np.unique(validator.sample.units[filled]))
    if units < FEWEST_UNITS:
        return False
    low, high = y[filled].min(), y[filled].max()
    if validator.target.has_classes:
        ruled_out = 1 - np.mean(y == low) if low == high else 0
    else:
        ruled_out = max(np.mean(y < low), np.mean(y > high))
    # By chance, this share of the filled units would have had one of the labels that are ruled out.
    if ruled_out < _LEAST_RULED_OUT or ruled_out * units < FEWEST_EXPECTED:
        return False
    side = np.flatnonzero((y >= low) & (y <= high))
    if filled[side].all():
        return True
    complete = (feature for feature in validator.features if not feature.missing.any())
    return not any(singles_out(feature.take(side), filled[side]) for feature in complete)

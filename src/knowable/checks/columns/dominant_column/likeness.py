"""Whether a strong column behaves as a copy of the target, and not as a cause of it.

A cause is tied to the other columns even once the target is known: it shares their sources, and where
it falls short the others must have made up for it. A copy is the target plus noise of its own.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from knowable.stats.cross_validation import CrossValidator, Fit
from knowable.stats.targets import Regression
from knowable.stats.variables import Floats, Variable

# Cutting a quantity with one hump into two classes explains three quarters of its variance at most,
# which an even spread reaches. With more classes, the share left shrinks with their square.
_LEAST_LEFT_BY_A_CUT = 0.22
# A measure in the target's own units misses it by at most this many times what a fitted line does.
_SAME_UNITS_ERROR = 2
# Few laws of nature are measured so well, and are straight too.
_ON_A_LINE = 0.99
# A relation is curved if the best line leaves this many times the error of a tree.
_CURVE_GAIN = 3
# The shape of fewer values cannot be judged.
_FEWEST_ROWS = 30


def noise_explained(
    validator: CrossValidator, variable: Variable, rest: Sequence[Variable]
) -> float:
    """The share that `rest` explain of the column's noise, which is what the target leaves of it."""
    target, estimates = validator.target, validator.alone(variable).estimates
    # Where each class has an estimate, the one for the row's true class is taken.
    true_class = target.y.astype(int) if estimates.shape[1] > 1 else 0
    predicted = estimates[np.arange(len(estimates)), true_class]
    label = replace(target.variable, kind="number", values=target.y)

    def regression(values: Floats, *features: Variable) -> CrossValidator:
        sample = replace(validator.sample, features=features, target=Regression(values, label))
        return CrossValidator(sample)

    noise = predicted - regression(predicted, label).alone(label).estimates[:, 0]
    of_noise = regression(noise, label, *rest)
    return of_noise.without(()).skill - max(of_noise.alone(label).skill, 0)


def is_tied_like_a_cause(validator: CrossValidator, own: Fit, rest: Fit) -> bool:
    """Whether the two err together at least half as much as they would if `rest` acted through `own`.

    This asks one question, where `noise_explained` fits a model, and so it needs far fewer rows.
    """
    target = validator.target
    if own.skill <= 0 or rest.skill <= 0:
        return False
    # In a chain from the rest through the column to the target, this is their partial correlation.
    in_a_chain = np.sqrt(rest.skill * (1 - own.skill) / (own.skill * (1 - rest.skill) + 1e-9))
    known = np.column_stack([np.ones(len(target.y)), target.matrix])
    first, second = (
        (fit.estimates - known @ np.linalg.lstsq(known, fit.estimates, rcond=None)[0]).ravel()
        for fit in (own, rest)
    )
    tie = abs(first @ second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9)
    # In standard errors. A copy that is nearly exact has so little noise that half is within chance.
    return bool(tie >= max(in_a_chain / 2, 2 / np.sqrt(validator.sample.unit_count)))


def is_curved(validator: CrossValidator, variable: Variable) -> bool:
    """Whether a curve gives a quantity from it far better than a line, on plain or logarithmic scales.

    A copy is the target in other units, or its logarithm. Any other curve suggests a law of nature.
    """
    known = ~variable.missing
    x, y = variable.values[known], validator.target.y[known]
    if validator.target.has_classes or variable.kind != "number" or not (x.var() and y.var()):
        return False
    pairs = [(x, y)]
    pairs += [(x, np.log1p(y))] if y.min() >= 0 else []
    pairs += [(np.log1p(x), y)] if x.min() >= 0 else []
    left_by_a_line = min(1 - np.corrcoef(*pair)[0, 1] ** 2 for pair in pairs)
    return bool(left_by_a_line >= _CURVE_GAIN * (1 - validator.alone(variable).skill))


def likeness(validator: CrossValidator, variable: Variable) -> str | None:
    """A sentence on how the column's values look like the target's own, if they do."""
    known = ~variable.missing
    x, y = variable.values[known], validator.target.y[known]
    if variable.kind != "number" or len(x) < _FEWEST_ROWS or not (x.var() and y.var()):
        return None
    if validator.target.has_classes:
        classes = np.unique(y)
        within = sum(x[y == label].var() * np.mean(y == label) for label in classes) / x.var()
        is_apart = within < _LEAST_LEFT_BY_A_CUT * (2 / len(classes)) ** 2
        # A column with a few values has humps whatever it means.
        if is_apart and len(variable.levels) >= _FEWEST_ROWS:
            return "Its values lie in a separate hump for each class."
        return None
    left_by_a_line = 1 - np.corrcoef(x, y)[0, 1] ** 2
    if left_by_a_line <= 1 - _ON_A_LINE:
        return "It lies on a straight line with the target."
    # Columns that are centred and scaled all have the same units, which then say nothing.
    has_units = abs(y.mean()) >= y.std() / 2
    if has_units and np.mean((x - y) ** 2) <= _SAME_UNITS_ERROR * left_by_a_line * y.var():
        return "Its values are close to the target's own, as those of a second measure are."
    return None

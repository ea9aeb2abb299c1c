"""Finds values that fix the outcome when nothing else explains why.

A value is *pure* if nearly all rows that have it share one outcome. Its other rows are the
*exceptions*. The search has two steps:

1. `_candidates` counts. It keeps a value that has far fewer exceptions than the outcome's overall
   rate would give.
2. `_if_unexplained` fits a model of the other columns. It keeps the value if that model, too,
   expects far more exceptions than there are. A value that merely marks easy rows fails here.

A *unit* is an entity, or else a set of identical rows. `finding.py` words the result.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from knowable.stats.cross_validation import CrossValidator, others
from knowable.stats.variables import Floats, Ints, Mask, Variable

# A judgement: a value that fewer units have may be pure by accident, and moves a score little.
FEWEST_UNITS = 20
# Where 15 exceptions are expected, chance gives none about once in three million times. That
# leaves room for the many values that are tried.
FEWEST_EXPECTED = 15
# The share of the expected exceptions that may occur, since real tables hold a few slips. Gaps get
# more room, because a cell can be empty for reasons that have nothing to do with the outcome.
_EXCEPTIONS_ALLOWED = {"is": 0.01, "is not": 0.01, "is missing": 0.1, "is present": 0.1}
# A judgement: a numeric column with more values than this holds amounts, and not status codes.
_MOST_STATUS_CODES = 40
# The commonest value of a column or of a quantity is special, as a default of 0 is, if it is on
# this share of the rows. A judgement: lower would take an accidental tie for a default.
_COMMON_SHARE = 0.02
# Only the commonest classes are tried as the outcome, since each costs a pass over every column.
_MOST_OUTCOMES = 12
# Another column is a twin if it picks out much the same rows: at least half, by either of the
# measures `_jaccard` and `singles_out`. Left in the model, it would explain the value away.
_TWIN_SHARE = 0.5
# Only so strong a column can be expected to reach purity by degrees. `dominant-column` judges those.
_LEAST_SKILL_OF_SCALE = 0.15

Relation = Literal["is", "is not", "is missing", "is present"]


@dataclass(frozen=True, eq=False)
class PureValue:
    """On the rows where `variable` stands in `relation` to `value`, the target is `outcome`."""

    variable: Variable
    relation: Relation
    value: float
    outcome: float
    """A class, as the target numbers them, or the commonest value of a quantity."""
    rows: Mask
    """Those rows, in the sample."""
    expected_exceptions: float
    """How many of them should have another outcome: by the overall rate, and later by the model."""

    @property
    def about_nulls(self) -> bool:
        return self.relation in ("is missing", "is present")


def find_pure_values(validator: CrossValidator, leaks: Collection[Variable]) -> list[PureValue]:
    """Each column's most surprising pure value, if the columns that are not `leaks` cannot explain it."""
    outcomes = _outcomes(validator)
    candidates = []
    for feature in validator.features:
        if of_feature := list(_candidates(validator.target.y, feature, outcomes)):
            candidates.append(max(of_feature, key=lambda pure: pure.expected_exceptions))
    candidates.sort(key=lambda pure: -pure.expected_exceptions)
    if candidates and not validator.target.has_classes:
        # A quantity has just one outcome to try, and the model predicts whether a row has it.
        has_outcome = validator.target.one_against_rest(outcomes[0])
        validator = CrossValidator(validator.sample.predicting(has_outcome))
    pure_values: list[PureValue] = []
    while True:
        tested = (_if_unexplained(validator, pure, candidates, leaks) for pure in candidates)
        confirmed = [pure for pure in tested if pure]
        if not confirmed:
            return pure_values
        pure_values += confirmed
        # Each leak that is found leaves the model, since it may have been explaining another.
        new_leaks = {pure.variable for pure in confirmed}
        leaks = {*leaks, *new_leaks}
        candidates = [pure for pure in candidates if pure.variable not in new_leaks]


def _outcomes(validator: CrossValidator) -> Floats:
    """The outcomes to try: the commonest classes, or a quantity's commonest value if it is special."""
    values, counts = np.unique(validator.target.y, return_counts=True)
    commonest = values[np.argsort(-counts, kind="stable")]
    if validator.target.has_classes:
        return commonest[:_MOST_OUTCOMES]
    return commonest[:1] if counts.max() >= _COMMON_SHARE * counts.sum() else commonest[:0]


def _groupings(variable: Variable) -> Iterator[tuple[Ints, Sequence[tuple[Relation, float]]]]:
    """Ways to number the rows by group, each with the conditions of groups 0, 1 and so on.

    Where the conditions are about values, the rows with none form a last group without a condition.
    """
    if variable.missing.any():
        yield variable.missing.astype(np.intp), [("is present", np.nan), ("is missing", np.nan)]
    if not len(variable.levels):
        return
    counts = np.bincount(variable.codes)[: len(variable.levels)]
    mode = variable.levels[counts.argmax()]
    if counts.max() >= _COMMON_SHARE * counts.sum() and len(variable.levels) > 1:
        groups = np.where(variable.missing, 2, variable.values != mode)
        yield groups, [("is", mode), ("is not", mode)]
    # Among many exact amounts some are pure by chance or by rule, and none is a status.
    if not _holds_amounts(variable):
        yield variable.codes, [("is", level) for level in variable.levels]


def _holds_amounts(variable: Variable) -> bool:
    return variable.ordered and len(variable.levels) > _MOST_STATUS_CODES


def _candidates(y: Floats, variable: Variable, outcomes: Floats) -> Iterator[PureValue]:
    """The column's values that have far fewer exceptions than the overall rate would give."""
    for groups, conditions in _groupings(variable):
        count = len(conditions)
        sizes = np.bincount(groups, minlength=count)[:count]
        allowed = np.array([_EXCEPTIONS_ALLOWED[relation] for relation, _ in conditions])
        for outcome in outcomes:
            differs = y != outcome
            exceptions = np.bincount(groups, differs, count)[:count]
            expected = sizes * differs.mean()
            large_enough = (sizes >= FEWEST_UNITS) & (expected >= FEWEST_EXPECTED)
            nearly_pure = exceptions <= allowed * expected
            for group in map(int, np.flatnonzero(large_enough & nearly_pure)):
                rows = groups == group
                yield PureValue(variable, *conditions[group], outcome, rows, expected[group])


def _if_unexplained(
    validator: CrossValidator,
    pure: PureValue,
    candidates: Sequence[PureValue],
    leaks: Collection[Variable],
) -> PureValue | None:
    """The candidate with the exceptions that a model expects, if far fewer than those occur."""
    # Many rows of one unit are one piece of evidence, so together they weigh 1.
    units = validator.sample.units[pure.rows]
    _, unit, sizes = np.unique(units, return_inverse=True, return_counts=True)
    weights = 1 / sizes[unit]
    # Nearly all of these rows have the one class, so it is their median.
    y = validator.target.y
    label = np.median(y[pure.rows])
    if weights.sum() < FEWEST_UNITS or _ends_a_trend(pure, y != label):
        return None
    if _ends_a_scale(validator, pure, y != label):
        return None
    twins = {other.variable for other in candidates if _jaccard(pure, other) >= _TWIN_SHARE}
    twins |= {feature for feature in validator.features if singles_out(feature, pure.rows)}
    fit = validator.together(others(validator.features, leaks, twins, [pure.variable]))
    probabilities = fit.estimates[pure.rows]
    if validator.target.is_binary:
        probabilities = np.column_stack([1 - probabilities, probabilities])
    exception_chance = 1 - probabilities[:, int(label)]
    expected, exceptions = weights @ exception_chance, weights @ (y[pure.rows] != label)
    if expected >= FEWEST_EXPECTED and exceptions <= _EXCEPTIONS_ALLOWED[pure.relation] * expected:
        return replace(pure, expected_exceptions=float(exception_chance.sum()))
    return None


def _ends_a_trend(pure: PureValue, is_exception: Mask) -> bool:
    """Whether the nearest amounts are as pure: nobody defaults on no debt, nor on a small one."""
    if pure.relation != "is" or not _holds_amounts(pure.variable):
        return False
    size = int(pure.rows.sum())
    by_distance = np.argsort(np.abs(pure.variable.values - pure.value), kind="stable")
    # The value's own rows come first. The next are near it as long as they are fewer than a quarter
    # as many, and no more are needed than should hold the fewest exceptions that count.
    needed = int(FEWEST_EXPECTED / is_exception.mean())
    nearest = by_distance[size : size + min(size // 4, needed)]
    # They count as pure with one exception in a hundred.
    return bool(is_exception[nearest].mean() <= 0.01)


def _ends_a_scale(validator: CrossValidator, pure: PureValue, is_exception: Mask) -> bool:
    """Whether a strong column's other values come ever nearer to being pure, as a risk grade's do."""
    variable = pure.variable
    if pure.relation != "is" or validator.alone(variable).skill < _LEAST_SKILL_OF_SCALE:
        return False
    sizes = np.bincount(variable.bins)
    rates = np.bincount(variable.bins, is_exception) / np.maximum(sizes, 1)
    # A status that is written afterwards has pure values at both ends, and few that are mixed.
    mixed = rates[(sizes >= FEWEST_UNITS) & (rates > 0.01) & (rates < 0.9)]
    return bool(len(mixed) >= 2 and mixed.min() <= is_exception.mean() / 2)


def _jaccard(first: PureValue, second: PureValue) -> float:
    """The share of the rows with either value that have both."""
    return float(np.sum(first.rows & second.rows) / np.sum(first.rows | second.rows))


def singles_out(feature: Variable, rows: Mask) -> bool:
    """Whether the feature by itself tells these rows from the others."""
    sizes, inside = np.bincount(feature.bins), np.bincount(feature.bins, rows)
    # Each row is predicted from its bin, with the overall share in place of the row's own answer.
    predicted = ((inside[feature.bins] - rows) + rows.mean()) / sizes[feature.bins]
    return bool(np.mean((rows - predicted) ** 2) <= (1 - _TWIN_SHARE) * rows.var())

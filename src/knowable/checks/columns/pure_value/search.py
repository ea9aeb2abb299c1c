"""Values, and patterns of missing values, that fix the outcome when nothing else explains why."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from knowable.stats.cross_validation import CrossValidator, others
from knowable.stats.variables import Floats, Ints, Mask, Variable

_FEWEST_ROWS = 20
_FEWEST_EXPECTED = 15
_OCCURRING = {"is": 0.01, "is not": 0.01, "is missing": 0.1, "is present": 0.1}
_MOST_NUMBERED_LEVELS = 40
_COMMON_NUMBER = 0.02
_MOST_OUTCOMES = 12
_TWIN = 0.5
_TELLING_SKILL, _RULED_OUT = 0.5, 0.3

Relation = Literal["is", "is not", "is missing", "is present"]


@dataclass(frozen=True, eq=False)
class Pure:
    """On the rows where `variable` stands in `relation` to `value`, the target is `outcome`."""

    variable: Variable
    relation: Relation
    value: float
    outcome: float
    """A class, as the target numbers them, or the commonest value of a quantity."""
    rows: Mask
    expected: float
    """The units that should have been exceptions."""

    @property
    def about_nulls(self) -> bool:
        return self.relation in ("is missing", "is present")


def find_pure(validator: CrossValidator, leaks: Collection[Variable]) -> list[Pure]:
    """Each column's most telling value, if a model of the other columns is surprised by it."""
    outcomes = _outcomes(validator)
    waiting = [
        pure
        for feature in validator.features
        if (pure := _most_telling(validator, feature, outcomes))
    ]
    waiting.sort(key=lambda pure: -pure.expected)
    found: list[Pure] = []
    judges = {value: _judge(validator, value) for value in {pure.outcome for pure in waiting}}
    # Each leak that is found leaves the model, since it may have been explaining another.
    while confirmed := [
        pure
        for candidate in waiting
        if (pure := _unexplained(judges[candidate.outcome], candidate, waiting, leaks))
    ]:
        found += confirmed
        leaks = {*leaks, *(pure.variable for pure in confirmed)}
        waiting = [
            one for one in waiting if all(one.variable is not pure.variable for pure in found)
        ]
    return found


def find_telling_nulls(validator: CrossValidator) -> list[Variable]:
    """Columns that give much of the target away by whether they are filled in."""
    fits = {
        f: validator.look_up(f.missing.astype(np.intp))
        for f in validator.features
        if f.missing.any()
    }
    return [
        feature
        for feature, fit in fits.items()
        if (fit.skill >= _TELLING_SKILL or _filled_on_one_side(validator, feature))
        and validator.surely_better(fit, validator.nothing)
    ]


def _filled_on_one_side(validator: CrossValidator, variable: Variable) -> bool:
    """Filled in for one class only, or for one end of a quantity, and at no other column's say."""
    filled, y = ~variable.missing, validator.target.y
    if (units := len(np.unique(validator.sample.units[filled]))) < _FEWEST_ROWS:
        return False
    ruled_out = 1 - np.mean(y == y[filled][0]) if np.ptp(y[filled]) == 0 else 0
    if not validator.target.has_classes:
        ruled_out = max(np.mean(y < y[filled].min()), np.mean(y > y[filled].max()))
    if ruled_out < _RULED_OUT or ruled_out * units < _FEWEST_EXPECTED:
        return False
    # Among the rows of that side, where a rule of the form would show.
    side = np.flatnonzero((y >= y[filled].min()) & (y <= y[filled].max()))
    rest = (
        one.take(side)
        for one in validator.features
        if one is not variable and not one.missing.any()
    )
    return bool(filled[side].all()) or not any(_mirrors(one, filled[side]) for one in rest)


def _outcomes(validator: CrossValidator) -> Floats:
    values, counts = np.unique(validator.target.y, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    if validator.target.has_classes:
        return values[order[:_MOST_OUTCOMES]]
    return values[order[:1]] if counts.max() >= _COMMON_NUMBER * counts.sum() else values[:0]


def _judge(validator: CrossValidator, outcome: float) -> CrossValidator:
    if validator.target.has_classes:
        return validator
    return CrossValidator(validator.sample.predicting(validator.target.one_against_rest(outcome)))


def _patterns(variable: Variable) -> Iterator[tuple[Ints, Sequence[tuple[Relation, float] | None]]]:
    """Ways to group the rows, each with what its groups mean."""
    if variable.missing.any():
        yield variable.missing.astype(np.intp), [("is present", np.nan), ("is missing", np.nan)]
    if not len(variable.levels):
        return
    counts = np.bincount(variable.codes)[: len(variable.levels)]
    mode = variable.levels[counts.argmax()]
    if counts.max() >= _COMMON_NUMBER * counts.sum() and len(variable.levels) > 1:
        groups = np.where(variable.missing, 2, variable.values != mode)
        yield groups, [("is", mode), ("is not", mode), None]
    # Among many exact amounts some are pure by chance or by rule, and none is a status.
    if not variable.ordered or len(variable.levels) <= _MOST_NUMBERED_LEVELS:
        yield variable.codes, [*(("is", level) for level in variable.levels), None]


def _most_telling(validator: CrossValidator, variable: Variable, outcomes: Floats) -> Pure | None:
    best: Pure | None = None
    for groups, meanings in _patterns(variable):
        sizes = np.bincount(groups, minlength=len(meanings))
        for outcome in outcomes:
            differs = validator.target.y != outcome
            by_chance = sizes * differs.mean()
            occurred = np.bincount(groups, differs, len(meanings))
            loosest = max(_OCCURRING.values()) * by_chance
            hopeful = (
                (sizes >= _FEWEST_ROWS) & (by_chance >= _FEWEST_EXPECTED) & (occurred <= loosest)
            )
            for group in map(int, np.flatnonzero(hopeful)):
                meaning = meanings[group]
                if not meaning or occurred[group] > _OCCURRING[meaning[0]] * by_chance[group]:
                    continue
                if best is None or by_chance[group] > best.expected:
                    best = Pure(
                        variable, meaning[0], meaning[1], outcome, groups == group, by_chance[group]
                    )
    return best


def _unexplained(
    judge: CrossValidator, pure: Pure, rivals: Sequence[Pure], leaks: Collection[Variable]
) -> Pure | None:
    # Many rows of one entity are one piece of evidence.
    _, unit, sizes = np.unique(
        judge.sample.units[pure.rows], return_inverse=True, return_counts=True
    )
    weights = 1 / sizes[unit]
    if weights.sum() < _FEWEST_ROWS or _ends_a_trend(judge, pure):
        return None
    twins = {rival.variable for rival in rivals if _overlap(pure.rows, rival.rows) >= _TWIN}
    twins |= {feature for feature in judge.features if _mirrors(feature, pure.rows)}
    estimates = judge.together(others(judge.features, leaks, twins, [pure.variable])).estimates[
        pure.rows
    ]
    # Nearly all of these rows have the one class, so it is their median.
    label = np.median(judge.target.y[pure.rows])
    differs = judge.target.y[pure.rows] != label
    if judge.target.is_binary:
        estimates = np.column_stack([1 - estimates, estimates])
    chance = estimates[:, int(label)]
    expected = float(weights @ (1 - chance))
    surprising = (
        expected >= _FEWEST_EXPECTED and weights @ differs <= _OCCURRING[pure.relation] * expected
    )
    return replace(pure, expected=float(np.sum(1 - chance))) if surprising else None


def _ends_a_trend(judge: CrossValidator, pure: Pure) -> bool:
    """Whether the nearest amounts are as pure: nobody defaults on no debt, nor on a small one."""
    variable = pure.variable
    if (
        pure.relation != "is"
        or not variable.ordered
        or len(variable.levels) <= _MOST_NUMBERED_LEVELS
    ):
        return False
    size = int(pure.rows.sum())
    nearest = np.argsort(np.abs(variable.values - pure.value), kind="stable")[
        size : size + size // 4
    ]
    return bool(np.mean(judge.target.y[nearest] != np.median(judge.target.y[pure.rows])) <= 0.01)


def _overlap(rows: Mask, other: Mask) -> float:
    return float(np.sum(rows & other) / np.sum(rows | other))


def _mirrors(feature: Variable, rows: Mask) -> bool:
    """Whether the feature by itself tells these rows from the others."""
    sizes = np.bincount(feature.bins)
    inside = np.bincount(feature.bins, rows)
    share = ((inside[feature.bins] - rows) + rows.mean()) / sizes[feature.bins]
    return bool(np.mean((rows - share) ** 2) <= (1 - _TWIN) * rows.var())

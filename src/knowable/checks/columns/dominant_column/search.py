"""Columns that are worth more than all the rest together."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from knowable.stats.cross_validation import CrossValidator, Fit, others
from knowable.stats.targets import Regression
from knowable.stats.variables import Floats, Variable
from knowable.tables.column_names import Hint

_LEAST_SKILL = 0.3
_MARGIN = 0.25
_NEARLY_EXACT = 0.92
_ERROR_LEFT = 0.25
_ECHO_SKILL, _ECHO_MARGIN, _ECHO_REST, _ECHO_TIES, _ECHO_ROWS = 0.4, 0.1, 0.2, 0.01, 300
_FEWEST_OTHERS = 5
_SMALL_GROUP, _LARGEST_GROUP = 3, 12
_NAMED_SHARE, _NAMED_LOSS, _NAMED_ALONE = 1 / 3, 0.06, 0.6


@dataclass(frozen=True)
class Dominant:
    variable: Variable
    companions: Sequence[Variable]
    """Those that were left out of the rest along with it."""
    rest: Fit
    hint: Hint | None = None
    """Set where the sign would have been too weak without the name."""


def find_dominant(
    validator: CrossValidator, leaks: Collection[Variable], hints: Mapping[Variable, Hint]
) -> list[Dominant]:
    """`leaks` are left out of the rest, so that one leak cannot vouch for another."""
    pool = others(validator.features, leaks)
    found = [
        Dominant(leak, (), validator.together(pool))
        for leak in validator.features
        if leak in leaks and _outweighs(validator, [leak], pool)
    ]
    while group := _top_group(validator, pool) or _named_group(validator, pool, hints):
        pool = others(pool, group)
        for variable in group:
            hint = None if _outweighs(validator, [variable], pool) else hints.get(variable)
            found.append(
                Dominant(variable, others(group, [variable]), validator.together(pool), hint)
            )
    return found


def _top_group(validator: CrossValidator, pool: Sequence[Variable]) -> Sequence[Variable]:
    for size in range(1, min(len(pool), _LARGEST_GROUP + 1)):
        if _outweighs(validator, pool[:size], pool[size:]):
            return pool[:size]
    return ()


def _outweighs(
    validator: CrossValidator, group: Sequence[Variable], rest: Sequence[Variable]
) -> bool:
    weakest = validator.alone(group[-1])

    def beats(other: Fit) -> bool:
        far_closer = weakest.skill >= _NEARLY_EXACT and 1 - weakest.skill <= _ERROR_LEFT * (
            1 - other.skill
        )
        return far_closer or weakest.skill - other.skill >= _MARGIN

    # Among a few honest columns one is often the best by far, and a quantity often has
    # several honest proxies, such as the weight, length and width of a stone.
    usual = len(rest) < _FEWEST_OTHERS or (
        len(group) > _SMALL_GROUP and not validator.target.has_classes
    )
    if not rest or weakest.skill < _LEAST_SKILL:
        return False
    rival = validator.alone(rest[0])
    if (
        (not usual or weakest.skill >= _NEARLY_EXACT)
        and beats(rival)
        and beats(together := validator.together(rest))
        and validator.surely_better(weakest, together)
    ):
        return True
    ahead = weakest.skill >= min(max(_ECHO_SKILL, rival.skill + _ECHO_MARGIN), _NEARLY_EXACT - 0.1)
    return (
        ahead
        and len(rest) >= _SMALL_GROUP
        and len(validator.sample) >= _ECHO_ROWS
        and all(_echoes(validator, one, rest) for one in group)
    )


def _echoes(validator: CrossValidator, variable: Variable, rest: Sequence[Variable]) -> bool:
    """Whether the column is the target plus noise that has nothing to do with the other columns.

    An honest column is tied to the others even once the target is known: a measurement shares
    their causes, and where one cause falls short the others must have made up for it.
    """
    if validator.together(rest).skill < _ECHO_REST:
        return False
    target, told = validator.target, validator.alone(variable).estimates
    # With a column for each class, that of the row's own class.
    own = told[np.arange(len(told)), target.y.astype(int)] if told.shape[1] > 1 else told[:, 0]
    truth = replace(target.variable, kind="number", values=target.y)

    def explaining(values: Floats, *features: Variable) -> CrossValidator:
        return CrossValidator(
            replace(validator.sample, features=features, target=Regression(values, truth))
        )

    noise = own - explaining(own, truth).alone(truth).estimates[:, 0]
    probe = explaining(noise, truth, *rest)
    return probe.without(()).skill - max(probe.alone(truth).skill, 0) < _ECHO_TIES


def _named_group(
    validator: CrossValidator, pool: Sequence[Variable], hints: Mapping[Variable, Hint]
) -> list[Variable]:
    """Columns whose names speak against them, and on which much of the score rests."""
    if len(pool) <= _SMALL_GROUP:
        return []
    best = validator.alone(pool[0]).skill
    named = [
        variable
        for variable in pool[:_LARGEST_GROUP]
        if variable in hints
        and validator.alone(variable).skill >= max(best / 2, hints[variable].least_skill)
    ]
    if not named or len(named) > len(pool) / 2:
        return []
    whole, rest = validator.together(pool), validator.together(others(pool, named))
    loss = whole.skill - rest.skill
    if loss >= max(_NAMED_LOSS, _NAMED_SHARE * whole.skill) and validator.surely_better(
        whole, rest
    ):
        return named
    return [
        v
        for v in named
        if hints[v].strong and validator.alone(v).skill >= max(_NAMED_ALONE, 0.9 * rest.skill)
    ]

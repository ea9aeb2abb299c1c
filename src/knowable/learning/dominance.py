"""Columns that are worth more than all the rest together."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from knowable.learning.names import Hint
from knowable.learning.skill import Bench, Fit, others
from knowable.learning.variables import Variable

_LEAST_SKILL = 0.3
_MARGIN = 0.25
_NEARLY_EXACT = 0.92
_ERROR_LEFT = 0.25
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
    bench: Bench, leaks: Collection[Variable], hints: Mapping[Variable, Hint]
) -> list[Dominant]:
    """`leaks` are left out of the rest, so that one leak cannot vouch for another."""
    pool = others(bench.features, leaks)
    found = [
        Dominant(leak, (), bench.together(pool))
        for leak in bench.features
        if leak in leaks and _outweighs(bench, [leak], pool)
    ]
    while group := _top_group(bench, pool) or _named_group(bench, pool, hints):
        pool = others(pool, group)
        for variable in group:
            hint = None if _outweighs(bench, [variable], pool) else hints.get(variable)
            found.append(Dominant(variable, others(group, [variable]), bench.together(pool), hint))
    return found


def _top_group(bench: Bench, pool: Sequence[Variable]) -> Sequence[Variable]:
    for size in range(1, min(len(pool), _LARGEST_GROUP + 1)):
        if _outweighs(bench, pool[:size], pool[size:]):
            return pool[:size]
    return ()


def _outweighs(bench: Bench, group: Sequence[Variable], rest: Sequence[Variable]) -> bool:
    weakest = bench.alone(group[-1])

    def beats(other: Fit) -> bool:
        far_closer = weakest.skill >= _NEARLY_EXACT and 1 - weakest.skill <= _ERROR_LEFT * (
            1 - other.skill
        )
        return far_closer or weakest.skill - other.skill >= _MARGIN

    # Among a few honest columns one is often the best by far, and a quantity often has
    # several honest proxies, such as the weight, length and width of a stone.
    usual = len(rest) < _FEWEST_OTHERS or (
        len(group) > _SMALL_GROUP and bench.target.kind == "regression"
    )
    if not rest or weakest.skill < (_NEARLY_EXACT if usual else _LEAST_SKILL):
        return False
    if not beats(bench.alone(rest[0])):
        return False
    together = bench.together(rest)
    return beats(together) and bench.surely_better(weakest, together)


def _named_group(
    bench: Bench, pool: Sequence[Variable], hints: Mapping[Variable, Hint]
) -> list[Variable]:
    """Columns whose names speak against them, and on which much of the score rests."""
    if len(pool) <= _SMALL_GROUP:
        return []
    best = bench.alone(pool[0]).skill
    named = [
        variable
        for variable in pool[:_LARGEST_GROUP]
        if variable in hints
        and bench.alone(variable).skill >= max(best / 2, hints[variable].least_skill)
    ]
    if not named or len(named) > len(pool) / 2:
        return []
    whole, rest = bench.together(pool), bench.together(others(pool, named))
    loss = whole.skill - rest.skill
    if loss >= max(_NAMED_LOSS, _NAMED_SHARE * whole.skill) and bench.surely_better(whole, rest):
        return named
    return [
        v
        for v in named
        if hints[v].strong and bench.alone(v).skill >= max(_NAMED_ALONE, 0.9 * rest.skill)
    ]

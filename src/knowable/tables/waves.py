"""The numbers in columns' names that stand for years or visits, as in `weight_2019` and `score3`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from knowable.tables.words import tokens

# A number in this range is taken for a year on sight.
_YEARS = range(1900, 2100)
# A name with more numbers in its series is a band of a spectrum or a pixel, and no visit.
_MOST_WAVES = 12


def number_in(name: str) -> int | None:
    """The number in a name that has just one."""
    numbers = re.findall(r"[0-9]+", name)
    return int(numbers[0]) if len(numbers) == 1 and len(numbers[0]) <= 4 else None


def is_earlier_value(name: str, target: str) -> bool:
    """Whether the name is the target's with a lower number, as `score1` is beside `score2`."""
    own, targets = number_in(name), number_in(target)
    if own is None or targets is None:
        return False
    return own < targets and tokens(name) == tokens(target)


@lru_cache(maxsize=8)
def waves(names: tuple[str, ...]) -> dict[str, int]:
    """Each name's year or visit, for the names whose number is one.

    A number is a visit if several things were measured at it, and one of them at another number too.
    So `x1` to `x9` have none.
    """
    numbers = {name: number for name in names if (number := number_in(name)) is not None}
    series, measured = defaultdict(set), defaultdict(set)
    for name, number in numbers.items():
        series[_stem(name)].add(number)
        measured[number].add(_stem(name))
    repeated = [own for own in series.values() if 1 < len(own) <= _MOST_WAVES]
    visits = set().union(*(own for own in repeated if any(len(measured[n]) > 1 for n in own)))
    return {name: n for name, n in numbers.items() if n in visits or n in _YEARS}


def _stem(name: str) -> Sequence[str]:
    # The endings of 1st, 2nd and 3rd belong to the number.
    return tuple(tokens(re.sub(r"(?<=[0-9])(st|nd|rd|th)", "", name)))

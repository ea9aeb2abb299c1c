"""The numbers in columns' names that stand for years or visits, as in `weight_2019` and `score3`."""

import re
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from knowable.tables.vocabulary import WORDS
from knowable.tables.words import tokens

# A number in this range is taken for a year on sight.
_YEARS = range(1900, 2100)
# A name with more numbers in its series is a band of a spectrum or a pixel, and no visit.
_MOST_WAVES = 12
# An ending such as `_2019`, `.wk24`, `_T2` or `_6m`.
_NUMBERED_ENDING = re.compile(r"(.+)[_. -][a-z]{0,5}[_. ]?([0-9]{1,4})[a-z]{0,6}", re.IGNORECASE)
_WORDED_ENDING = re.compile(r"(.+)[_. -]([a-z]+)", re.IGNORECASE)


class Numbered(NamedTuple):
    stem: tuple[str, ...]
    """What is measured."""
    number: int


def numbered(name: str) -> Numbered | None:
    """The name as a measure and its number. A baseline has the number 0."""
    if (ending := _WORDED_ENDING.fullmatch(name)) and ending[2] in WORDS["baseline"]:
        return Numbered(_stem(ending[1]), 0)
    if ending := _NUMBERED_ENDING.fullmatch(name):
        return Numbered(_stem(ending[1]), int(ending[2]))
    # The endings of 1st, 2nd and 3rd belong to the number.
    parts = re.split(r"([0-9]+)(?:st|nd|rd|th)?", name)
    if len(parts) == 3 and len(parts[1]) <= 4:
        return Numbered(_stem(f"{parts[0]} {parts[2]}"), int(parts[1]))
    return None


def is_earlier_value(name: str, target: str) -> bool:
    """Whether the name is the target's at an earlier time.

    So is `score1` beside `score2`, and a plain `score` beside `score_6m` or `score_next_year`.
    """
    own, targets = numbered(name), numbered(target)
    if own and targets:
        return own.stem == targets.stem and own.number < targets.number
    if targets:
        return _stem(name) == targets.stem and _NUMBERED_ENDING.fullmatch(target) is not None
    if target not in WORDS["later"] or name in WORDS["later"]:
        return False
    measure = set(WORDS["plain"].besides(" ".join(WORDS["later"].besides(target))))
    return bool(measure) and measure <= set(tokens(name))


@lru_cache(maxsize=8)
def waves(names: tuple[str, ...]) -> dict[str, int]:
    """Each name's year or visit, for the names whose number is one.

    A number is a visit if several things were measured at it, and one of them at another number too.
    So `x1` to `x9` have none.
    """
    parsed = {name: found for name in names if (found := numbered(name))}
    series, measured = defaultdict(set), defaultdict(set)
    for stem, number in parsed.values():
        series[stem].add(number)
        measured[number].add(stem)
    repeated = [own for own in series.values() if 1 < len(own) <= _MOST_WAVES]
    visits = set().union(*(own for own in repeated if any(len(measured[n]) > 1 for n in own)))
    # What is marked as those are, such as `T3` beside `T2`, is a visit even if measured only once.
    markers = {_marker(name) for name, found in parsed.items() if found.number in visits} - {""}
    return {
        name: number
        for name, (_, number) in parsed.items()
        if number in visits or number in _YEARS or _marker(name) in markers
    }


def _marker(name: str) -> str:
    """The letters of a numbered ending, such as the `wk` of `weight.wk24`."""
    ending = _NUMBERED_ENDING.fullmatch(name)
    return "".join(tokens(name[ending.end(1) :])) if ending else ""


def _stem(name: str) -> tuple[str, ...]:
    return (*tokens(name), *re.findall(r"[0-9]+", name))

"""Lengths of time, as a study writes them ("30d", "1d 12h") and as whole microseconds."""

import re
from datetime import timedelta
from fractions import Fraction

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEAR = 365 * DAY + 6 * HOUR
"""The average year, which is only a unit for the time since a record."""

_SPELLINGS = {
    1: "us microsecond microseconds",
    1000: "ms millisecond milliseconds",
    SECOND: "s sec secs second seconds",
    MINUTE: "min mins minute minutes",
    HOUR: "h hr hrs hour hours",
    DAY: "d day days",
    7 * DAY: "w wk week weeks",
}
_UNITS = {name: size for size, names in _SPELLINGS.items() for name in names.split()}
MONTHS_IN = {
    **dict.fromkeys(("mo", "mos", "month", "months"), 1),
    **dict.fromkeys(("y", "yr", "yrs", "year", "years"), 12),
}
"""The units that vary in length, which only a horizon takes."""
_TERM = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) *([a-z]+) *")
# Far beyond any study, and far within what 64 bits of microseconds hold.
_LONGEST = 1000 * 365 * DAY


def unit_size(unit: str) -> int:
    """The microseconds in one `unit`."""
    name = unit.strip().lower()
    if name == "m":
        raise ValueError(
            f'{unit!r} could be minutes or months. Write "min" for minutes, '
            'or in a horizon "mo" for months'
        )
    if name in MONTHS_IN:
        raise ValueError(
            'months and years vary in length, so write them in days, such as "365d". '
            "Only a horizon takes them as they are"
        )
    if name not in _UNITS:
        raise ValueError(
            f"{unit!r} is not a unit of time. Use s, min, h, d or w, or in a horizon mo, y or rows"
        )
    return _UNITS[name]


def parse_duration(written: object) -> timedelta:
    if isinstance(written, timedelta):
        total = micros(written)
    else:
        text = str(written).strip().lower()
        if not text or _TERM.sub("", text):
            raise ValueError(f'{written!r} is not a length of time. Write it like "30d" or "6h"')
        total = round(sum(Fraction(size) * unit_size(unit) for size, unit in _TERM.findall(text)))
    if not 0 <= total <= _LONGEST:
        raise ValueError(f"{written!r} is not between zero and 1,000 years")
    return timedelta(microseconds=total)


def parse_offset(written: object) -> timedelta:
    """A length of time with an optional sign."""
    if isinstance(written, timedelta):
        return written
    text = str(written).strip().replace("\N{MINUS SIGN}", "-")
    length = parse_duration("0d" if text == "0" else text[text.startswith(("+", "-")) :])
    return -length if text.startswith("-") else length


def micros(length: timedelta) -> int:
    return length // timedelta(microseconds=1)


def spell_duration(length: int, *, exact: bool = False) -> str:
    """Microseconds in their two largest units, or all if `exact`: "30d", "1d 2h"."""
    terms = []
    rest = abs(length)
    for unit in ("d", "h", "min", "s", "ms", "us"):
        count, rest = divmod(rest, _UNITS[unit])
        if count:
            terms.append(f"{count}{unit}")
    return " ".join(terms if exact else terms[:2]) or "0d"

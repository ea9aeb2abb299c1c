"""How far ahead a label looks, as a study writes it: "30d", "3mo", "1y" or "5 rows"."""

import re
from dataclasses import dataclass
from typing import Literal

from knowable.study.durations import MONTHS_IN, micros, parse_duration, spell_duration

_ROWS = ("row", "rows")
_TERM = re.compile(r"([0-9]{1,20}) *([a-z]+) *")
# A thousand years, as for any other length of time.
_MOST_MONTHS = 12_000
# Far beyond any study, and within what every engine takes as a number of rows to look ahead.
_MOST_ROWS = 1_000_000


@dataclass(frozen=True)
class Horizon:
    """A fixed length, calendar months, or steps of a series. `tables/horizons.py` says when it ends."""

    size: int
    unit: Literal["microseconds", "months", "rows"]

    def __str__(self) -> str:
        """What `parse_horizon` reads back as this horizon."""
        if self.unit == "microseconds":
            return spell_duration(self.size, exact=True)
        if self.unit == "rows":
            return "1 row" if self.size == 1 else f"{self.size} rows"
        return f"{self.size}mo" if self.size % 12 else f"{self.size // 12}y"

    @property
    def in_words(self) -> str:
        """For a message, where a fixed length has only its two largest units."""
        return spell_duration(self.size) if self.unit == "microseconds" else str(self)


def parse_horizon(written: object) -> Horizon:
    if isinstance(written, Horizon):
        written = str(written)
    text = written.strip().lower() if isinstance(written, str) else ""
    units = set(re.findall("[a-z]+", text))
    if not units & {*_ROWS, *MONTHS_IN}:
        if str(written).strip().isdigit():
            raise ValueError(
                f'{written!r} is not a length of time. Give it a unit, like "30d", "3mo" or "5 rows"'
            )
        return Horizon(micros(parse_duration(written)), "microseconds")
    if _TERM.sub("", text):
        raise ValueError(
            f'{written!r}: count months, years and rows in whole numbers, like "18mo" or "5 rows"'
        )
    terms = [(int(count), unit) for count, unit in _TERM.findall(text)]
    if units <= MONTHS_IN.keys():
        months = sum(count * MONTHS_IN[unit] for count, unit in terms)
        if not 1 <= months <= _MOST_MONTHS:
            raise ValueError(f"{written!r} is not between a month and 1,000 years")
        return Horizon(months, "months")
    if len(terms) > 1:
        raise ValueError(
            f"{written!r} mixes kinds of unit. Give a fixed length, or months and years, or rows"
        )
    rows = terms[0][0]
    if not 1 <= rows <= _MOST_ROWS:
        raise ValueError(f"{written!r} is not between 1 and {_MOST_ROWS:,} rows")
    return Horizon(rows, "rows")

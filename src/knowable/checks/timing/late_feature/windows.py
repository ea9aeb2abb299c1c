"""The lengths of window that a feature's name, and common habit, make plausible."""

import re
from collections.abc import Sequence

from knowable.study.durations import DAY, HOUR

# What the letter after a number in a name may stand for. A month is 30 days, or a twelfth of a year,
# which makes "6m" 182 or 183 days. Leap days make "5y" 1,826.
_UNITS: dict[str, list[float]] = {
    "h": [HOUR],
    "d": [DAY],
    "w": [7 * DAY],
    "m": [30 * DAY, 30.5 * DAY, 365 / 12 * DAY],
    "y": [365 * DAY, 365.25 * DAY],
}
# Windows that people commonly choose, from a day to ten years. They are tried whatever the name.
_USUAL_DAYS = (1, 7, 14, 28, 30, 60, 90, 180, 365, 730, 1095, 1825, 3650)
# And these too, where both tables have times of day.
_USUAL_HOURS = (6, 12, 48, 72)
# A first day's laboratory results usually take in those of the emergency room, this long before.
_HOURS_BEFORE_ADMISSION = (2, 4, 6, 12)
NO_LIMIT = 200 * 365 * DAY
"""A window that takes every record with a time."""


def plausible_windows(
    name: str, history: int | None, leads: Sequence[int], *, hours: bool
) -> list[int | None]:
    """The lengths that the name states, then the study's history, no limit, and the usual ones.

    A window may also be counted from an admission, which lies one of `leads` before the moment.
    """
    stated = []
    for count, unit in stated_lengths(name):
        step = HOUR if unit == "h" else DAY
        stated += [int(count * length // step * step) for length in _UNITS[unit]]
    usual = [days * DAY for days in _USUAL_DAYS] + [n * HOUR for n in _USUAL_HOURS if hours]
    before = [0, *stated, *(n * HOUR for n in _HOURS_BEFORE_ADMISSION if hours), 365 * DAY]
    from_admission = [length + lead for length in before for lead in leads]
    return list(dict.fromkeys([*stated, history, None, *usual, *from_admission]))


def first_hours(name: str) -> list[int]:
    """The lengths that the name may state for a window that opens at the admission."""
    return [count * HOUR for count, unit in stated_lengths(name) if unit == "h" and count]


def months_in_name(name: str) -> list[int]:
    """The calendar months that the name may state. A year is common enough to try for any."""
    months = {"m": 1, "y": 12}
    stated = [count * months[unit] for count, unit in stated_lengths(name) if unit in months]
    # Beyond a lifetime, the number is a code or a date.
    return [count for count in dict.fromkeys([*stated, 12]) if 0 < count <= 100 * 12]


def stated_lengths(name: str) -> list[tuple[int, str]]:
    """Each number in the name, with the first letter of its unit."""
    found = re.findall(r"(?<!\d)(\d{1,4})[_ ]?([hdwmy]?)(?!\d)", name.lower())
    return [(int(count), unit or "d") for count, unit in found]

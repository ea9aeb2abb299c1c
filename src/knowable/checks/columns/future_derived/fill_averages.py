"""Decides, for `class_fills.py`, whether a value is the average of the other values of its class."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from knowable.stats.rounding import UNROUNDED, possible_roundings
from knowable.stats.variables import Floats, Mask, Variable

# Where rows were dropped after the filling, the fill lies near the average of those that are left:
# within this many of the class's standard deviations.
_NEAR = 0.25
# A fill may be rounded in steps of up to this many of those deviations.
_COARSEST = 0.35


@dataclass(frozen=True)
class Fill:
    value: float
    count: int
    genuine: int
    """At most this many of its rows may be real measurements."""
    chance: float
    """That it would stand out so, if it were no fill."""


def measured_values(
    feature: Variable, raw: Variable | None, fill: Fill, rows: Mask
) -> tuple[Floats, int]:
    """The values on `rows` that are no fills, and the number of those that are."""
    is_fill = raw.missing if raw else feature.values == fill.value
    return feature.values[rows & ~is_fill & ~feature.missing], int(np.sum(rows & is_fill))


def is_the_average(fill: Fill, statistic: str, measured: Floats, gaps: int) -> bool:
    if not len(measured):
        return False
    if statistic == "mode":
        most = np.sum(measured == commonest(measured))
        return bool(np.sum(measured == fill.value) == most)
    stored = np.array([fill.value])
    # A round value such as 140 is taken as rounded to a whole number, and not to its two digits.
    roundings = [UNROUNDED]
    for rounding in possible_roundings(stored):
        # Rounded too coarsely, every value near the middle would be the average.
        step = 0 if rounding.decimals is None else 10.0**-rounding.decimals
        if rounding.digits is None and step <= _COARSEST * measured.std():
            roundings.append(rounding)
    for average in _averages(fill, statistic, measured, gaps):
        if any(each.holds(stored, np.array(average), 1e-9 * abs(average))[0] for each in roundings):
            return True
    return False


def _averages(fill: Fill, statistic: str, measured: Floats, gaps: int) -> Iterator[float]:
    """What the statistic may have been when the gaps were filled."""
    average = np.mean if statistic == "mean" else np.median
    for values in (measured, np.append(measured, np.full(fill.genuine, fill.value))):
        yield float(average(values))
        # Gaps that were coded as 0 are often left in the average that then replaces them.
        yield float(
            average(np.append(values, np.zeros(max(0, gaps - len(values) + len(measured)))))
        )
    if statistic == "mean" and fill.genuine:
        yield float(measured.sum() / (len(measured) + gaps))


def is_near_the_middle(fill: Fill, measured: Floats) -> bool:
    if not len(measured):
        return False
    distance = min(abs(fill.value - measured.mean()), abs(fill.value - np.median(measured)))
    return bool(distance <= _NEAR * measured.std())


def commonest(values: Floats) -> float:
    levels, counts = np.unique(values, return_counts=True)
    return float(levels[counts.argmax()])

"""How far stored numbers can lie from the numbers that were computed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:
    from knowable.stats.variables import Floats, Mask

# Two orders of adding the same doubles differ by about this share, even over a million of them.
_ARITHMETIC_ERROR = 1e-12
# However large the amounts, a cent is a real difference.
_LARGEST_ERROR = 0.004
# Sums and means that were worked out in float32 drift by a few of its steps.
_FLOAT32_DRIFT = 4
# A column with no more decimals than this was rounded on purpose, which hides any drift.
_CHOSEN_DECIMALS = 4
# Finer rounding than these is about as small as the arithmetic error, which is allowed for anyway.
_MOST_DECIMALS = 10
_MOST_DIGITS = 13


@dataclass(frozen=True)
class Rounding:
    """One way to store computed numbers. It holds for a whole column, and is applied row by row."""

    decimals: int | None = None
    digits: int | None = None
    """Significant ones."""
    direction: Literal["nearest", "down", "towards zero"] = "nearest"
    float32_steps: float = 0.0

    def interval(self, stored: Floats, error: Floats | float) -> tuple[Floats, Floats]:
        """The least and the greatest number that each value can stand for.

        `error` is that of the arithmetic which gave the number.
        """
        if self.direction != "nearest":
            # The far end is left out: 3 is never rounded down to 2.
            low, high = stored - error, np.nextafter(stored + 1, -np.inf)
            if self.direction == "towards zero":
                low = np.where(stored <= 0, np.nextafter(stored - 1, np.inf), low)
                high = np.where(stored < 0, stored + error, high)
            return low, high
        if self.float32_steps:
            error = error + self.float32_steps * np.spacing(np.abs(stored).astype(np.float32))
        if self.digits is not None:
            # Just below a power of ten, the steps are ten times finer. A millionth of the value
            # crosses that edge even if the value was stored as a float32.
            nudge = 1e-6 * np.abs(stored)
            below, above = (_step(stored + by, self.digits) / 2 for by in (-nudge, nudge))
            return stored - below - error, stored + above + error
        if self.decimals is not None:
            error = error + 0.5 * 10.0**-self.decimals
        return stored - error, stored + error

    def holds(self, stored: Floats, computed: Floats, error: Floats | float) -> Mask:
        low, high = self.interval(stored, error)
        return (low <= computed) & (computed <= high)


UNROUNDED = Rounding()


def arithmetic_error(values: Floats) -> Floats:
    """How far floating-point arithmetic alone can have moved each value."""
    sizes = np.abs(np.nan_to_num(values))
    # Terms that cancel leave an error of their own size, not of the result's.
    usual = np.median(_subsample(sizes[sizes > 0])) if sizes.any() else 0.0
    error = np.minimum(_ARITHMETIC_ERROR * np.maximum(sizes, usual), _LARGEST_ERROR)
    return np.asarray(error + np.spacing(sizes))


def possible_roundings(levels: Floats) -> list[Rounding]:
    """The ways of rounding that would give these distinct, ascending values."""
    sample = _subsample(levels)
    with np.errstate(over="ignore"):
        stored_as_float32 = bool(np.all(levels.astype(np.float32) == levels))
        # A text file holds a float32 as the shortest number that gives it back.
        printed_float32 = bool(
            np.all(sample.astype(np.float32).astype(str).astype(float) == sample)
        )

    def fewest(counts: range, rounded: Callable[[Floats, int], Floats]) -> int | None:
        def keeps(values: Floats, count: int) -> bool:
            if stored_as_float32:
                return bool(np.all(rounded(values, count).astype(np.float32) == values))
            # The tolerance is a few steps of a double, which the rounding itself can cost.
            return np.allclose(rounded(values, count), values, rtol=1e-15, atol=0)

        return next((n for n in counts if keeps(sample, n) and keeps(levels, n)), None)

    decimals = fewest(range(_MOST_DECIMALS + 1), np.round)
    digits = fewest(range(1, _MOST_DIGITS + 1), _to_digits)
    # Storing a number as a float32 moves it by half a step at most.
    steps = 0.5 if stored_as_float32 or printed_float32 else 0.0
    roundings = []
    if decimals is not None:
        roundings.append(Rounding(decimals=decimals, float32_steps=steps))
    if decimals == 0:
        roundings.append(Rounding(decimals=0, direction="down"))
    if decimals == 0 and levels[0] <= 0:
        roundings.append(Rounding(decimals=0, direction="towards zero"))
    if digits is not None:
        roundings.append(Rounding(digits=digits, float32_steps=steps))
    if steps and (decimals is None or decimals > _CHOSEN_DECIMALS):
        roundings.append(Rounding(float32_steps=_FLOAT32_DRIFT))
    return roundings


def _step(values: Floats, digits: int) -> Floats:
    """The size of each value's last significant digit. Zero has none."""
    with np.errstate(divide="ignore"):
        return np.asarray(10.0 ** (np.floor(np.log10(np.abs(values))) - digits + 1))


def _to_digits(values: Floats, digits: int) -> Floats:
    step = _step(values, digits)
    return np.asarray(np.round(values / np.where(step > 0, step, 1)) * step)


def _subsample(values: Floats) -> Floats:
    """Evenly spaced values, with the first and the last.

    500 are enough for a median, and to rule out most roundings without reading the whole column.
    """
    return values[np.linspace(0, len(values) - 1, min(len(values), 500)).astype(np.intp)]

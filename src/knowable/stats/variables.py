"""A column's values in memory, and how they may have been rounded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from knowable.columns import Column

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]
Fold = tuple[Ints, Ints]
"""The positions of the training rows, and of the held-out ones."""

# Two orders of adding the same doubles differ by about this share, even over a million of them.
_ARITHMETIC_ERROR = 1e-12
# However large the amounts, a cent is a real difference.
_LARGEST_ERROR = 0.004
# Sums and means that were worked out in float32 drift by a few of its steps.
_FLOAT32_DRIFT = 4
# A column with no more decimals than this was rounded on purpose, which hides any drift.
_CHOSEN_DECIMALS = 4
_MOST_DECIMALS, _MOST_DIGITS = 10, 13
_FLAGS = dict.fromkeys(("true", "t", "yes", "y"), 1.0) | dict.fromkeys(
    ("false", "f", "no", "n"), 0.0
)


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
            # Just below a power of ten, the steps are ten times finer.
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


@dataclass(frozen=True, eq=False)
class Variable:
    column: Column
    kind: Literal["number", "time", "category", "text"]
    values: Floats
    """NaN where missing. For a category or text, positions in `labels`, commonest first."""
    labels: Sequence[str] = ()

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def ordered(self) -> bool:
        return self.kind in ("number", "time")

    @cached_property
    def missing(self) -> Mask:
        return np.isnan(self.values)

    @cached_property
    def levels(self) -> Floats:
        return np.unique(self.values[~self.missing])

    @cached_property
    def codes(self) -> Ints:
        """Positions in `levels`, with one more for missing."""
        return np.searchsorted(self.levels, self.values)

    @property
    def varies(self) -> bool:
        return len(self.levels) + bool(self.missing.any()) > 1

    @cached_property
    def whole(self) -> bool:
        return bool(np.all(self.levels % 1 == 0))

    @cached_property
    def bins(self) -> Ints:
        """Like `codes`, but an ordered column with many values is cut into equal shares."""
        most = int(np.clip(np.sqrt(len(self.values)) / 2, 4, 48))
        if not self.ordered or len(self.levels) <= most:
            return self.codes
        cuts = np.unique(
            np.quantile(self.values[~self.missing], np.linspace(0, 1, most + 1), method="lower")
        )
        return np.searchsorted(cuts, self.values)

    @cached_property
    def roundings(self) -> list[Rounding]:
        """The ways of rounding that would give values like these, starting with none at all."""
        if not self.ordered or not len(self.levels):
            return [UNROUNDED]
        return [UNROUNDED, *_roundings(self.levels)]

    @cached_property
    def error(self) -> Floats:
        """For each row, how far floating-point arithmetic alone can have moved its value."""
        sizes = np.abs(np.nan_to_num(self.values))
        some = _spread(sizes[sizes > 0])
        # Terms that cancel leave an error of their own size, not of the result's.
        usual = np.median(some) if len(some) else 0.0
        error = np.minimum(_ARITHMETIC_ERROR * np.maximum(sizes, usual), _LARGEST_ERROR)
        return np.asarray(error + np.spacing(sizes))

    @property
    def is_flag(self) -> bool:
        """Whether its labels only say yes or no."""
        return self.kind == "category" and all(label.lower() in _FLAGS for label in self.labels)

    def as_numbers(self) -> "Variable":
        """The column with its labels read as numbers. See `label_numbers`."""
        if self.ordered:
            return self
        values = look_up(label_numbers(self.labels), self.values)
        return replace(self, kind="number", values=values, labels=())

    def take(self, rows: Ints | Mask) -> "Variable":
        return replace(self, values=self.values[rows])

    def spell(self, value: float) -> str:
        if np.isnan(value):
            return "(missing)"
        if not self.ordered:
            return self.labels[int(value)]
        if self.kind == "time":
            return (
                str(np.datetime64(round(value * 86_400), "s"))
                .replace("T", " ")
                .removesuffix(" 00:00:00")
            )
        return f"{value:.0f}" if value % 1 == 0 else f"{value:.6g}"


def label_numbers(labels: Sequence[str]) -> Floats:
    """1 for a yes and 0 for a no. Any other label gets a number that no data will hold."""
    unlike_any = -1e30 * (1 + np.arange(len(labels)))
    return np.array([_FLAGS.get(a.lower(), b) for a, b in zip(labels, unlike_any, strict=True)])


def look_up(numbers: Floats, positions: Floats) -> Floats:
    """`numbers` at `positions`, and NaN where the position is."""
    return np.append(numbers, np.nan)[np.nan_to_num(positions, nan=-1).astype(np.intp)]


def _roundings(levels: Floats) -> list[Rounding]:
    some = _spread(levels)
    with np.errstate(over="ignore"):
        stored_as_float32 = bool(np.all(levels.astype(np.float32) == levels))
        # A text file holds a float32 as the shortest number that gives it back.
        printed_float32 = bool(np.all(some.astype(np.float32).astype(str).astype(float) == some))

    def fewest(counts: range, rounded: Callable[[Floats, int], Floats]) -> int | None:
        def keeps(values: Floats, count: int) -> bool:
            if stored_as_float32:
                return bool(np.all(rounded(values, count).astype(np.float32) == values))
            return np.allclose(rounded(values, count), values, rtol=1e-15, atol=0)

        return next((n for n in counts if keeps(some, n) and keeps(levels, n)), None)

    decimals = fewest(range(_MOST_DECIMALS + 1), np.round)
    digits = fewest(range(1, _MOST_DIGITS + 1), _to_digits)
    steps = 0.5 if stored_as_float32 or printed_float32 else 0.0
    found = []
    if decimals is not None:
        found.append(Rounding(decimals=decimals, float32_steps=steps))
    if decimals == 0:
        found.append(Rounding(decimals=0, direction="down"))
    if decimals == 0 and levels[0] <= 0:
        found.append(Rounding(decimals=0, direction="towards zero"))
    if digits is not None:
        found.append(Rounding(digits=digits, float32_steps=steps))
    if steps and (decimals is None or decimals > _CHOSEN_DECIMALS):
        found.append(Rounding(float32_steps=_FLOAT32_DRIFT))
    return found


def _step(values: Floats, digits: int) -> Floats:
    """The size of each value's last significant digit. Zero has none."""
    with np.errstate(divide="ignore"):
        return np.asarray(10.0 ** (np.floor(np.log10(np.abs(values))) - digits + 1))


def _to_digits(values: Floats, digits: int) -> Floats:
    step = _step(values, digits)
    return np.asarray(np.round(values / np.where(step > 0, step, 1)) * step)


def _spread(values: Floats) -> Floats:
    """Up to 500 of the values, with the first and the last."""
    return values[np.linspace(0, len(values) - 1, min(len(values), 500)).astype(np.intp)]

"""What is predicted: a yes or no, one of several classes, or a number."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from knowable.errors import InputError
from knowable.stats.variables import Floats, Ints, Mask, Variable

_MOST_NUMBERED_CLASSES = 10


@dataclass(frozen=True, eq=False)
class Target:
    kind: Literal["binary", "multiclass", "regression"]
    y: Floats
    """The number, or a position in `classes`; 1 is a binary target's positive. NaN if unknown."""
    variable: Variable
    classes: tuple[float, ...] = ()
    """The variable's value for each class. With `positive`, NaN stands for all the others."""

    @cached_property
    def matrix(self) -> Floats:
        """One column to be estimated, or one for each class."""
        if self.kind == "multiclass":
            return np.asarray(self.y[:, None] == np.arange(len(self.classes)), dtype=float)
        return self.y[:, None]

    def take(self, rows: Ints | Mask) -> "Target":
        return replace(self, y=self.y[rows], variable=self.variable.take(rows))

    def one_against_rest(self, value: float) -> "Target":
        """Whether the variable has this value."""
        return Target(
            "binary", (self.variable.values == value) * 1.0, self.variable, (np.nan, value)
        )


def binary_target(variable: Variable, y: Floats) -> Target:
    """`y` is 1 where the outcome happened."""
    classes = []
    for side in (0, 1):
        values = np.unique(variable.values[y == side])
        # Several values on the positive side are spellings of one.
        classes.append(values[0] if len(values) == 1 or (side and len(values)) else np.nan)
    return Target("binary", y, variable, tuple(classes))


def other_target(variable: Variable, task: str | None) -> Target:
    """A target that is no yes or no."""
    if task == "regression" and not variable.ordered:
        raise InputError(
            f"The target {variable.name!r} is not numeric, so the task is not regression."
        )
    if task == "regression" or (task is None and _is_quantity(variable)):
        return Target("regression", variable.values, variable)
    y = np.where(variable.missing, np.nan, variable.codes)
    return Target("multiclass", y, variable, tuple(variable.levels))


def _is_quantity(variable: Variable) -> bool:
    count = len(variable.levels)
    if not variable.ordered or count <= 2:
        return False
    # Counts thin out into a tail of single values, and classes do not.
    has_tail = count > 5 and np.bincount(variable.codes)[:count].min() == 1
    return count > _MOST_NUMBERED_CLASSES or not variable.whole or bool(has_tail)

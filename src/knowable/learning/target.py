"""What is predicted: a yes or no, one of several classes, or a number."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from knowable.errors import InputError, suggest
from knowable.learning.variables import Floats, Ints, Mask, Variable

_MOST_NUMBERED_CLASSES = 10
_YES = ("1", "true", "yes", "y", "t", "positive", "pos")


@dataclass(frozen=True, eq=False)
class Target:
    kind: Literal["binary", "multiclass", "regression"]
    y: Floats
    """The number, or a position in `classes`; 1 is a binary target's positive. NaN if unknown."""
    variable: Variable
    classes: tuple[float, ...] = ()
    """The variable's value for each class. With `positive`, NaN stands for all the others."""

    @property
    def guessed(self) -> bool:
        """Whether nothing but its rarity made the positive class positive."""
        declared = np.isnan(self.classes[0]) or self.variable.ordered
        return not declared and self.variable.spell(self.classes[-1]).lower() not in _YES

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


def to_target(variable: Variable, positive: bool | str | None, task: str | None) -> Target:
    if positive is not None and len(variable.levels):
        value = _positive_value(variable, positive)
        y = np.where(variable.missing, np.nan, variable.values == value)
        return Target("binary", y, variable, (np.nan, value))
    if task == "regression" and not variable.ordered:
        raise InputError(
            f"The target {variable.name!r} is not numeric, so the task is not regression."
        )
    if task == "regression" or (task is None and _is_quantity(variable)):
        return Target("regression", variable.values, variable)
    classes = list(variable.levels)
    if len(classes) == 2 and not variable.ordered:
        # With no word that says yes, the rarer class is the event.
        classes.sort(key=lambda value: variable.spell(value).lower() in _YES)
    y = np.where(variable.missing, np.nan, variable.codes)
    if classes and classes[0] != variable.levels[0]:
        y = 1 - y
    return Target("binary" if len(classes) <= 2 else "multiclass", y, variable, tuple(classes))


def _is_quantity(variable: Variable) -> bool:
    count = len(variable.levels)
    if not variable.ordered or count <= 2:
        return False
    # Counts thin out into a tail of single values, and classes do not.
    has_tail = count > 5 and np.bincount(variable.codes)[:count].min() == 1
    return count > _MOST_NUMBERED_CLASSES or not variable.whole or bool(has_tail)


def _positive_value(variable: Variable, positive: bool | str) -> float:
    spelled = {variable.spell(value): float(value) for value in variable.levels}
    folded = {label.casefold(): value for label, value in spelled.items()}
    written = str(positive).strip()
    truth = {"true": "1", "false": "0", "1": "true", "0": "false"}.get(written.casefold(), "")
    for labels, label in (
        (spelled, written),
        (folded, written.casefold().removesuffix(".0")),
        (folded, truth),
    ):
        if label in labels:
            return labels[label]
    raise InputError(
        f"The target {variable.name!r} never has the positive value {written!r}. {suggest(written, spelled)}"
    )

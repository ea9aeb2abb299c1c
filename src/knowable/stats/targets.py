"""What is predicted. Each kind is one class, which knows its metrics, its models and its strata.

scikit-learn is imported only where a model is made, since `score` and most splits fit none.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from knowable.errors import InputError
from knowable.stats.metrics import METRICS, Metric, find_metric
from knowable.stats.variables import Floats, Ints, Mask, Variable

# Grades and codes seldom run past ten, so more whole numbers than this are a count.
_MOST_NUMBERED_CLASSES = 10
# Up to this many values, one with a single row is a rare class and not the tail of a count.
_MOST_CLASSES_WITH_A_TAIL = 5
# With more classes than this, small strata would outweigh the sides' sizes, so quintiles serve.
_MOST_STRATA = 30
# Quintiles balance an amount between the sides, and each still has rows in a small table.
_QUANTILES = 5

_kinds: list[type["Target"]] = []


@dataclass(frozen=True, eq=False)
class Target(ABC):
    y: Floats
    """The number, or a position in `classes`; 1 is a binary target's positive. NaN if unknown."""
    variable: Variable
    classes: tuple[float, ...] = ()
    """The variable's value for each class. With `positive`, NaN stands for all the others."""

    name: ClassVar[str]
    metrics_read: ClassVar[tuple[str, ...]]
    """What a prediction of it can be, as `Metric.reads` says."""
    has_classes: ClassVar[bool] = True
    is_binary: ClassVar[bool] = False
    is_survival: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        # A later kind is the more special one, and so is asked first.
        _kinds.insert(0, cls)

    @classmethod
    @abstractmethod
    def recognise(
        cls, variable: Variable, happened: Floats | None, task: str | None
    ) -> Self | None:
        """The column as this kind, if it is one. `happened` is given if a class is positive."""

    @abstractmethod
    def familiar_score(self, estimates: Floats, skill: float, folds: Ints) -> tuple[str, float]:
        """A model's estimates in the measure that people know, with its name."""

    @cached_property
    def matrix(self) -> Floats:
        """What a model estimates: one column, or one for each class."""
        return self.y[:, None]

    @property
    def outcome(self) -> Floats:
        """What a `Metric` takes as the truth."""
        return self.y

    @property
    def labels(self) -> Any:
        """`y` as scikit-learn takes it."""
        return np.nan_to_num(self.y, nan=-1).astype(int) if self.has_classes else self.y

    @property
    def class_of_row(self) -> Floats | None:
        """The classes that each side of a split needs some of, if there are any."""
        return self.y if self.has_classes else None

    @property
    def each(self) -> tuple["Target", ...]:
        """The targets that it consists of, which is usually just itself."""
        return (self,)

    def take(self, rows: Ints | Mask) -> Self:
        return replace(self, y=self.y[rows], variable=self.variable.take(rows))

    def as_known_from(self, training: Ints) -> Self:
        """The target for a model of these rows, whose `y` must owe nothing to the other rows."""
        return self

    def one_against_rest(self, value: float) -> "Binary":
        """Whether the variable has this value."""
        return Binary((self.variable.values == value) * 1.0, self.variable, (np.nan, value))

    def metrics(self, chosen: str | None = None) -> list[Metric]:
        """The metrics that suit it, the usual one first; or just the one `chosen`."""
        suited = [metric for metric in METRICS.values() if metric.reads in self.metrics_read]
        if chosen is None:
            return suited
        if (metric := find_metric(chosen)) not in suited:
            names = ", ".join(suitable.name for suitable in suited)
            advice = f"Use {names}" + (
                "." if self.is_survival else ", or set --positive or --task."
            )
            raise InputError(f"{metric.name} does not suit a {self.name} target. {advice}")
        return [metric]

    def strata(self) -> Ints:
        """The groups of rows of which each side of a split should get its share."""
        levels = np.unique(self.y)
        if not self.has_classes or len(levels) > _MOST_STRATA:
            levels = np.nanquantile(self.y, np.linspace(0, 1, _QUANTILES + 1)[1:])
        return np.searchsorted(levels, self.y)

    def boosted_trees(self, **settings: Any) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier

        # The penalty keeps a leaf of one class from giving a probability of nearly 0 or 1.
        return HistGradientBoostingClassifier(l2_regularization=1.0, **settings)

    def linear_model(self) -> Any:
        from sklearn.linear_model import LogisticRegression

        # A baseline need not converge, and more steps than these hardly move its score.
        return LogisticRegression(max_iter=150)

    def estimates(self, model: Any, rows: Any) -> Floats:
        """What a fitted scikit-learn model makes of `rows`, in the shape of `matrix`."""
        if not hasattr(model, "predict_proba"):
            return np.asarray(model.predict(rows)[:, None] == np.arange(len(self.classes)), float)
        # A class that training lacked gets no probability.
        chances = np.zeros((rows.shape[0], len(self.classes)))
        chances[:, model.classes_.astype(int)] = model.predict_proba(rows)
        return chances

    def is_predicted_as_classes(self, predictions: Sequence[Variable]) -> bool:
        """Whether columns of predictions name classes, and hold no scores or amounts."""
        return self.has_classes

    def class_numbers(self, values: Floats) -> Floats:
        """Values of the variable as `y` numbers them. Infinity, for an unknown one, is no class."""
        return np.where(np.isinf(values), -1.0, np.searchsorted(self.variable.levels, values))


class Multiclass(Target):
    name, metrics_read = "multiclass", ("class",)

    @classmethod
    def recognise(cls, variable: Variable, happened: Floats | None, task: str | None) -> Self:
        y = np.where(variable.missing, np.nan, variable.codes)
        return cls(y, variable, tuple(variable.levels))

    def familiar_score(self, estimates: Floats, skill: float, folds: Ints) -> tuple[str, float]:
        return "accuracy", float(np.mean(estimates.argmax(axis=1) == self.y))

    @cached_property
    def matrix(self) -> Floats:
        return np.asarray(self.y[:, None] == np.arange(len(self.classes)), dtype=float)


class Regression(Target):
    name, metrics_read, has_classes = "regression", ("number",), False

    @classmethod
    def recognise(
        cls, variable: Variable, happened: Floats | None, task: str | None
    ) -> Self | None:
        if task == "regression" and not variable.ordered:
            message = f"The target {variable.name!r} is not numeric, so the task is not regression."
            raise InputError(message)
        is_amount = task == "regression" or (task is None and _is_quantity(variable))
        return cls(variable.values, variable) if is_amount else None

    def familiar_score(self, estimates: Floats, skill: float, folds: Ints) -> tuple[str, float]:
        return "R²", skill

    def boosted_trees(self, **settings: Any) -> Any:
        from sklearn.ensemble import HistGradientBoostingRegressor

        return HistGradientBoostingRegressor(**settings)

    def linear_model(self) -> Any:
        from sklearn.linear_model import Ridge

        return Ridge()

    def estimates(self, model: Any, rows: Any) -> Floats:
        return np.asarray(model.predict(rows), dtype=float).reshape(-1, 1)


class Binary(Target):
    name, metrics_read, is_binary = "binary", ("score", "class", "chance"), True

    @classmethod
    def recognise(
        cls, variable: Variable, happened: Floats | None, task: str | None
    ) -> Self | None:
        if happened is None:
            return None
        negatives, positives = (np.unique(variable.values[happened == side]) for side in (0, 1))
        negative = negatives[0] if len(negatives) == 1 else np.nan
        # Several values on the positive side are spellings of one.
        return cls(happened, variable, (negative, positives[0] if len(positives) else np.nan))

    def familiar_score(self, estimates: Floats, skill: float, folds: Ints) -> tuple[str, float]:
        from sklearn.metrics import roc_auc_score

        # Fold by fold, since two folds' models need not rank on one scale.
        parts = [folds == fold for fold in np.unique(folds) if np.ptp(self.y[folds == fold])]
        areas = [roc_auc_score(self.y[rows], estimates[rows, 0]) for rows in parts]
        # If no fold has both classes, the score is that of chance.
        return "AUC", float(np.mean(areas or [0.5]))

    def estimates(self, model: Any, rows: Any) -> Floats:
        from scipy.special import expit

        if hasattr(model, "predict_proba"):
            return super().estimates(model, rows)[:, 1:]
        if hasattr(model, "decision_function"):
            return np.asarray(expit(model.decision_function(rows)), float)[:, None]
        return np.asarray(model.predict(rows), float)[:, None]

    def is_predicted_as_classes(self, predictions: Sequence[Variable]) -> bool:
        classes = set(self.variable.levels) if self.variable.ordered else set()
        return all(not column.ordered or set(column.levels) <= classes for column in predictions)

    def class_numbers(self, values: Floats) -> Floats:
        spellings = np.append(self.variable.values[self.y == 1], self.classes[1])
        return np.isin(values, spellings).astype(float)


def recognise_target(variable: Variable, happened: Floats | None, task: str | None) -> Target:
    return next(filter(None, (kind.recognise(variable, happened, task) for kind in _kinds)))


def _is_quantity(variable: Variable) -> bool:
    count = len(variable.levels)
    if not variable.ordered or count <= 2:
        return False
    # Counts thin out into a tail of single values, and classes do not.
    has_tail = count > _MOST_CLASSES_WITH_A_TAIL and np.bincount(variable.codes)[:count].min() == 1
    return count > _MOST_NUMBERED_CLASSES or not variable.whole or bool(has_tail)

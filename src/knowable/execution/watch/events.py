"""What was seen of one run: its fits, predictions and scores, in the order in which they came."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from knowable.execution.watch.lineage.cells import Cells, Grid, Ints, Mask
from knowable.execution.watch.lineage.rows import Rows, joined
from knowable.execution.watch.lineage.tables import Source, Table
from knowable.execution.watch.sites import Stack, UserCode

Kind = Literal["model", "step", "sampler"]
Refit = Callable[[Any, Any, tuple[Any, Any] | None], Any]
"""Fits the same estimator anew on features and labels, with any rows on which to stop early."""


@dataclass(eq=False, repr=False)
class Labels:
    cells: Cells
    data: Any
    """The user's own object, if there is to be a price."""


@dataclass(eq=False, repr=False)
class Fit:
    order: int
    stack: Stack
    name: str
    kind: Kind
    table: Table
    labels: Labels | None = None
    settings: dict[str, str] = field(default_factory=dict)
    learns: bool = True
    """False for a step that takes nothing from the rows but the names of their categories."""
    uses_labels: bool = False
    mixes_columns: bool = False
    """Whether one of its output columns can depend on several of its input."""
    stopped_on: tuple[Table, ...] = ()
    """The rows that decided when boosting stopped."""
    winner: dict[str, str] | None = None
    """For a search, the settings that it chose, and under "" the class that they are for."""
    support: Mask | None = None
    """For a selector, the columns that it chose."""
    ranking: Ints | None = None
    """Its input's columns, from the one that it found most important."""
    output: Table | None = None
    """What a sampler returned."""
    inliers: Ints | None = None
    outliers: Ints | None = None
    """For a detector of outliers, the rows that it called so."""
    earlier: "Fit | None" = None
    """The fit that this one carried on from."""
    borrowed: tuple["Fit", ...] = ()
    """Steps inside it that had been fitted before."""
    out_of_bag: bool = False
    refit: Refit | None = None

    @property
    def batches(self) -> Iterator["Fit"]:
        fit: Fit | None = self
        while fit:
            yield fit
            fit = fit.earlier

    @cached_property
    def rows(self) -> Rows:
        return joined(fit.table.rows for fit in self.batches)

    @property
    def upstream(self) -> tuple["Fit", ...]:
        return (*self.table.steps, *self.borrowed)

    def chose(self, present: Mask) -> bool:
        """Whether the columns that are `present` in a later table are just those that it preferred."""
        count, width = int(present.sum()), len(present)
        if not 0 < count < width:
            return False
        if self.support is not None and np.array_equal(present, self.support):
            return True
        if self.ranking is None or not is_telling_choice(count, width):
            return False
        return bool(present[self.ranking[:count]].all())


def is_telling_choice(chosen: int, columns: int) -> bool:
    """With few columns, or all but one or two, any ranking agrees with some choice by accident."""
    return columns >= 8 and 2 <= chosen <= columns - 3


@dataclass(eq=False, repr=False)
class Prediction:
    order: int
    stack: Stack
    fit: Fit | None
    """None for a model that was fitted out of sight."""
    name: str
    table: Table
    values: Grid | None
    """None if the library scored them without showing them."""
    again: Callable[[Any, Any], Any] | None = None
    """Makes the same kind of prediction, given another model and other rows."""
    borrowed: tuple[Fit, ...] = ()


@dataclass(eq=False, repr=False)
class CrossValidation:
    """A library's own loop over folds. All inside it is fitted on a fold's training rows."""

    fit: Fit
    """Stands for each fold's fit, and has the whole table."""
    folds: list[tuple[Ints, Ints]]
    is_search: bool = False
    folds_seen: bool = True
    """False if the library kept its folds to itself, so that `folds` only stand in for them."""
    folds_left_out: int = 0
    """How many further folds there were, too many to hold."""
    value: float | None = None
    metric: str = "score"
    scorer: Callable[[Any, Any, Any], float] | None = None


@dataclass(eq=False, repr=False)
class Score:
    order: int
    stack: Stack
    metric: str
    value: float | None
    """None if it is no single number, as a curve or a confusion matrix is not."""
    predictions: tuple[Prediction, ...]
    truth: Labels
    given: Grid | None
    """The predictions as the metric got them: after any threshold, say."""
    measure: Callable[[Any, Any, Any], float] | None = None
    """Takes the same score of another model, on other features and labels."""


@dataclass(eq=False, repr=False)
class Run:
    code: UserCode
    sources: list[Source] = field(default_factory=list)
    fits: list[Fit] = field(default_factory=list)
    predictions: list[Prediction] = field(default_factory=list)
    cross_validations: list[CrossValidation] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    draws: list[tuple[int, Stack]] = field(default_factory=list)
    """The calls that drew rows with replacement, each with its place in the order."""
    blind_spots: dict[str, Stack] = field(default_factory=dict)
    """What happened out of sight, in words, and where."""

    def places(self, rows: Rows) -> tuple[Ints, Ints]:
        """For each row, the number of the first source that has it and its position there, or -1."""
        numbers, positions = np.full((2, len(rows)), -1)
        for number, source in enumerate(self.sources):
            there = source.positions(rows)
            is_new = (there >= 0) & (numbers < 0)
            numbers[is_new], positions[is_new] = number, there[is_new]
        return numbers, positions

    def source_of(self, rows: Rows) -> Source | None:
        """The loaded table that has most of `rows`."""
        counts = [int((source.positions(rows) >= 0).sum()) for source in self.sources]
        return self.sources[int(np.argmax(counts))] if any(counts) else None

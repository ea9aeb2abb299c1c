"""Finds training features that depend on the held-out examples."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Column
from knowable.stats.variables import Mask

from .comparing import Output, as_values, comes_or_goes, is_empty, moved, renumbered
from .controls import Probe
from .frames import Edit
from .runs import EXAMPLES
from .unknown_columns import opposite_values

REMOVED = "the held-out rows are removed"
RELABELLED = "the held-out labels are changed"
EXAGGERATED = "the held-out rows get other values"

# How many times its own range a column is stretched by, so that the held-out rows outweigh the rest.
# The sizes are judgements. They only need to be large, and far apart.
_STRETCH_KEPT = 30
# The columns that the code leaves out are stretched much more, in case it chooses by variance.
_STRETCH_LEFT_OUT = 1000


@dataclass(frozen=True, eq=False)
class Dependence:
    """A feature that moved on training rows when only held-out rows were edited."""

    feature: str
    change: str
    """What was done to the held-out rows."""
    before: Output
    after: Output
    rows: Mask
    """The training rows that moved."""
    selected: bool
    """Whether the whole column came or went, as it does in a selection of features."""


class HeldOutSearch:
    def __init__(self, probe: Probe, training: Mask) -> None:
        self._probe, self._runner = probe, probe.runner
        self._frame = probe.runner.examples
        self._labels = probe.runner.data.examples.outcome_columns
        self._training = training
        self._rng = np.random.default_rng(probe.runner.data.seed)
        self.dependences: dict[str, Dependence] = {}
        self.done: list[str] = []
        """The change that was made in each run that succeeded."""

    @property
    def complete(self) -> bool:
        """Whether the runs that a clear verdict needs were made."""
        return REMOVED in self.done and (RELABELLED in self.done or not self._labels)

    def search(self) -> None:
        baseline = self._runner.baseline
        removal = {EXAMPLES: Edit(removed=~self._training)}
        self._compare(baseline, self._runner.run(removal, REMOVED), REMOVED)
        if self._labels:
            # The labels are flipped, and then shuffled, since a flip keeps the strength of a correlation.
            order = self._rng.permutation(len(self._frame))
            flipped = {column: opposite_values(self._frame[column]) for column in self._labels}
            shuffled = {column: self._frame[column].take(order) for column in self._labels}
            for others in (flipped, shuffled):
                edits = self._on_held_out(others)
                self._compare(baseline, self._runner.run(edits, RELABELLED), RELABELLED)
        self._test_selection()

    def _test_selection(self) -> None:
        """Makes the held-out rows favour the columns that the code left out.

        A selection of features often survives milder changes. Here the columns that were kept follow
        one random pattern, and those left out follow another, as the label does.
        """
        kept = set(self._probe.passed_through.values())
        for_kept, for_left_out = self._rng.random((2, len(self._frame))) < 0.5
        cells = {}
        for column in self._runner.data.examples.features:
            high, stretch = for_left_out, _STRETCH_LEFT_OUT
            if column in kept or column.name in self._runner.baseline.features:
                high, stretch = for_kept, _STRETCH_KEPT
            if as_values(self._frame[column]).dtype != object:
                # A held-out row must not take a training row's value, which may be an identifier.
                cells[column] = _extremes(self._frame[column], ~self._training, high, stretch)
        if not cells:
            return

        def run(high_labels: Mask, what: str) -> Output | None:
            for column in self._labels:
                cells[column] = _extremes(self._frame[column], self._training, high_labels)
            # Honest code may refuse values that are so far out.
            return self._runner.run(self._on_held_out(cells), what, may_fail=True)

        exaggerated = run(for_left_out, EXAGGERATED)
        self._compare(self._runner.baseline, exaggerated, EXAGGERATED)
        # One more run, which differs only in its labels, tells whether the code reads those too.
        label_free = any(known.change != RELABELLED for known in self.dependences.values())
        if exaggerated and self._labels and label_free:
            self._compare(exaggerated, run(for_kept, RELABELLED), RELABELLED)

    def _on_held_out(self, cells: dict[Column, pa.ChunkedArray]) -> dict[str, Edit]:
        edit = Edit()
        for column, other in cells.items():
            edit.cells[column] = self._frame.replaced(column, ~self._training, other)
        return {EXAMPLES: edit}

    def _compare(self, before: Output, after: Output | None, change: str) -> None:
        if not after:
            return
        self.done.append(change)
        features = self._probe.features_of(before) + self._probe.features_of(after)
        for name in dict.fromkeys(features):
            # To read the labels is the graver fault, and takes the place of any other.
            known = self.dependences.get(name)
            if known and (change != RELABELLED or known.change == RELABELLED):
                continue
            rows = self._runner.without_ties(moved(before, after, name), name) & self._training
            selected = comes_or_goes(before, after, name)
            if selected and any(column.name == name for column in self._frame.columns):
                # A column of the examples is no dummy: it was selected, even if it is all zeros.
                rows = self._training & before.returned
            if change != RELABELLED and renumbered(before, after, name, self._training):
                continue
            if rows.any():
                self.dependences[name] = Dependence(name, change, before, after, rows, selected)


def _extremes(cells: pa.ChunkedArray, among: Mask, high: Mask, stretch: int = 0) -> pa.ChunkedArray:
    """The highest value `among` some rows wherever `high` holds, and their lowest elsewhere.

    Floats are stretched past their range. Whole numbers may be codes, and only leave it if all are equal.
    """
    values = as_values(cells)
    filled = np.flatnonzero(among & ~is_empty(values))
    if not len(filled):
        return cells
    lowest, highest = filled[values[filled].argmin()], filled[values[filled].argmax()]
    extremes = cells.take(np.where(high, highest, lowest))
    if stretch and pa.types.is_integer(cells.type) and np.nanmax(values) == np.nanmin(values):
        return pc.add(extremes, pa.array(high).cast(cells.type))
    if not pa.types.is_floating(cells.type) or not np.isfinite(values[[lowest, highest]]).all():
        return extremes
    added = np.where(high, stretch, 0) * (values[highest] - values[lowest] or 1)
    return pc.add(extremes, pa.array(added).cast(cells.type, safe=False))

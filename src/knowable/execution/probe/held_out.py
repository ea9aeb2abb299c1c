"""Finds training features that depend on the held-out examples."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Column
from knowable.stats.variables import Mask

from .comparing import Output, as_values, is_empty, moved, renumbered
from .controls import Probe
from .frames import Edit
from .runs import EXAMPLES
from .unknown_columns import opposite_values

REMOVED = "the held-out rows are removed"
RELABELLED = "the held-out labels are changed"
EXAGGERATED = "the held-out rows get other values"

# How many times its own range a column is stretched by, so that the held-out rows outweigh the rest.
# The columns that the code leaves out are stretched more, in case it chooses by variance.
_STRETCH_KEPT, _STRETCH_LEFT_OUT = 30, 1000


@dataclass(frozen=True, eq=False)
class Dependence:
    feature: str
    change: str
    """What was done to the held-out rows."""
    before: Output
    after: Output
    rows: Mask
    """The training rows that moved."""


class HeldOutSearch:
    def __init__(self, probe: Probe, training: Mask) -> None:
        self._probe, self._runner = probe, probe.runner
        self._frame, self._target = probe.runner.frames[EXAMPLES], probe.runner.data.examples.target
        self._training = training
        self._rng = np.random.default_rng(probe.runner.data.seed)
        self.found: dict[str, Dependence] = {}
        self.done: set[str] = set()
        """The changes under which the code ran."""
        self.runs = 0

    @property
    def complete(self) -> bool:
        return REMOVED in self.done and (RELABELLED in self.done or not self._target)

    def search(self) -> None:
        whole = self._runner.whole
        self._compare(whole, self._runner.run({EXAMPLES: Edit(~self._training)}, REMOVED), REMOVED)
        if self._target:
            labels = self._frame[self._target]
            # Each to another value, and then at random, since a flip keeps the strength of a correlation.
            for other in (opposite_values(labels), labels.take(self._rng.permutation(len(labels)))):
                edit = self._on_held_out({self._target: other})
                self._compare(whole, self._runner.run(edit, RELABELLED), RELABELLED)
        self._tempt_a_selector()

    def _tempt_a_selector(self) -> None:
        """A clear winner survives milder changes, so the held-out rows are made to favour the losers."""
        kept = set(self._probe.passed_through.values())
        for_kept, for_left_out = self._rng.random((2, len(self._frame))) < 0.5
        cells = {}
        for column in self._runner.data.examples.features:
            high, stretch = for_left_out, _STRETCH_LEFT_OUT
            if column in kept or column.name in self._runner.whole.features:
                high, stretch = for_kept, _STRETCH_KEPT
            if as_values(self._frame[column]).dtype != object:
                # A held-out row must not take a training row's value, which may be an identifier.
                cells[column] = _extremes(self._frame[column], ~self._training, high, stretch)
        if not cells:
            return

        def run(high_labels: Mask, what: str) -> Output | None:
            if self._target:
                cells[self._target] = _extremes(
                    self._frame[self._target], self._training, high_labels
                )
            # Honest code may refuse values that are so far out.
            return self._runner.run(self._on_held_out(cells), what, may_fail=True)

        tempted = run(for_left_out, EXAGGERATED)
        self._compare(self._runner.whole, tempted, EXAGGERATED)
        if tempted and self._target and any(f.change != RELABELLED for f in self.found.values()):
            self._compare(tempted, run(for_kept, RELABELLED), RELABELLED)

    def _on_held_out(self, cells: dict[Column, pa.ChunkedArray]) -> dict[str, Edit]:
        replaced = {
            column: self._frame.replaced(column, ~self._training, other)
            for column, other in cells.items()
        }
        return {EXAMPLES: Edit(None, replaced)}

    def _compare(self, before: Output, after: Output | None, change: str) -> None:
        if not after:
            return
        self.runs += 1
        self.done.add(change)
        for name in dict.fromkeys(
            [*self._probe.features_of(before), *self._probe.features_of(after)]
        ):
            # To read the labels is the graver fault, and takes the place of any other.
            if name in self.found and (change != RELABELLED or self.found[name].change == change):
                continue
            rows = self._runner.not_by_chance(moved(before, after, name), name) & self._training
            comes_or_goes = (name in before.features) != (name in after.features)
            if comes_or_goes and any(column.name == name for column in self._frame.table.columns):
                # A column of the examples is no dummy: it was selected, even if it is all zeros.
                rows = self._training & before.returned
            if change != RELABELLED and renumbered(before, after, name, self._training):
                continue
            if rows.any():
                self.found[name] = Dependence(name, change, before, after, rows)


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
    added = high * stretch * (values[highest] - values[lowest] or 1)
    return pc.add(extremes, pa.array(added).cast(cells.type, safe=False))

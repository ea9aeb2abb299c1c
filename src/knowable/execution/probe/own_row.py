"""Finds features that are made from an example's own label, or from its other unknown cells.

This needs no time: whenever the prediction is made, the example's own label is not known.
"""

import numpy as np

from knowable.stats.variables import Floats, Mask

from .comparing import Output, comes_or_goes, moved, shifts
from .controls import Probe
from .cuts import training_rows
from .frames import Edit
from .leaks import Leak
from .runs import EXAMPLES
from .unknown_columns import UnknownColumn, with_other_values

# Single examples to try for each feature. With a time, the cuts that follow try many more.
_TRIES_WITH_TIME = 1
# With no time, nothing follows. A judgement: more tries find rarer leaks, and each costs a run.
_TRIES_WITHOUT_TIME = 6
# Two changes are of like size if they are within this factor of each other. A judgement, which only
# decides between a violation and an unchecked feature in a study with no split.
_LIKE_SIZE = 2


class OwnRowSearch:
    def __init__(self, probe: Probe, limit: int) -> None:
        """It stops once the code has run `limit` times in all."""
        self._probe, self._runner, self._limit = probe, probe.runner, limit
        self._baseline, data = probe.runner.baseline, probe.runner.data
        self._unknown = [unknown for unknown in probe.runner.unknown if unknown.rows.any()]
        self._has_time = data.examples.time_column is not None
        self._training = training_rows(data)
        self._rng = np.random.default_rng(data.seed)
        self._edited = np.zeros_like(self._baseline.given)
        """The examples that were edited in the runs that showed a leak."""
        self._tried: set[str] = set()
        self.candidates: dict[str, Floats] = {}
        """The features that read unknown cells of any example, and how far each example moved."""
        self.leaks: dict[str, Leak] = {}
        self.refitted: set[str] = set()
        """Features that move with an example's own label no more than with the others'."""
        self.undated: list[str] = []
        """Features that read values which have no stamp."""
        self.compared = np.zeros_like(self._baseline.given)
        """The examples whose unknown cells were changed."""
        self.screened = False
        """Whether the screen was completed, so that a feature which is no candidate reads no label."""

    @property
    def unresolved(self) -> list[str]:
        """Candidates that no run was left to try."""
        return [name for name in self._pending() if name not in self._tried]

    def search(self) -> None:
        self._screen()
        if self._training is None:
            self._try_single_examples(self._baseline.given)
        else:
            self._try_held_out(~self._training)
            self._try_training(self._training)
        self._try_undated()
        self._name_the_columns()

    def _pending(self) -> list[str]:
        return [name for name in self.candidates if name not in self.leaks]

    def _run(self, rows: Mask, what: str, only: UnknownColumn | None = None) -> Output | None:
        """Runs the code with other values in the unknown cells of `rows`."""
        if self._runner.runs >= self._limit:
            return None
        cells = with_other_values(self._runner.examples, [only] if only else self._unknown, rows)
        return self._runner.run({EXAMPLES: Edit(cells=cells)}, what)

    def _distances(self, output: Output, feature: str) -> Floats:
        return np.abs(shifts(self._baseline, output, feature))

    def _half_of(self, rows: Mask) -> Mask:
        positions = self._rng.permutation(np.flatnonzero(rows))
        return np.isin(np.arange(len(rows)), positions[::2])

    def _screen(self) -> None:
        """Edits half of the examples at a time, since a mean by class survives a swap of all labels."""
        changeable = np.zeros_like(self.compared)
        for unknown in self._unknown:
            changeable |= unknown.rows & self._baseline.given
        first = self._half_of(changeable)
        for half in (first, changeable & ~first):
            if not half.any():
                continue
            if not (output := self._run(half, "unknown cells changed for half of the examples")):
                return
            self.compared |= half & self._baseline.returned
            for name in self._probe.features_of(output):
                self._note_candidate(name, output, half)
        self.screened = True

    def _note_candidate(self, name: str, output: Output, half: Mask) -> None:
        change = self._distances(output, name)
        if not change.any():
            return
        selected = comes_or_goes(self._baseline, output, name)
        if selected and self._training is None and (change > 0)[~half].any():
            # With no split, columns were chosen by the labels of the very examples they are for.
            self._record_leak(name, output, change > 0, half)
        self.candidates[name] = np.maximum(self.candidates.get(name, 0), np.where(half, change, 0))

    def _try_held_out(self, held_out: Mask) -> None:
        """Where only held-out examples change, nothing that is fitted on the training rows moves."""
        first = self._half_of(held_out)
        readers: dict[str, Floats] = {}
        for half in (first, held_out & ~first):
            if not self._pending():
                break
            if not (output := self._run(half, "unknown cells changed for held-out examples")):
                return
            for name in self._pending():
                change = np.where(held_out, self._distances(output, name), 0)
                if change.any() and not self._has_time:
                    # With no order in time, no held-out label is known for any example.
                    self._record_leak(name, output, change > 0, half)
                elif change.any():
                    readers[name] = np.maximum(readers.get(name, 0), np.where(half, change, 0))
        for name in self._pending():
            self.candidates[name] = np.where(held_out, readers.get(name, 0), self.candidates[name])
        self._try_single_examples(held_out)

    def _try_single_examples(self, eligible: Mask) -> None:
        """Tries the examples that moved most, one in each run. A run serves every feature."""
        untried = eligible.copy()
        for _ in range(_TRIES_WITH_TIME if self._has_time else _TRIES_WITHOUT_TIME):
            waiting = self._pending()
            while waiting:
                change = np.where(untried, self.candidates[waiting[0]], 0)
                if not change.any():
                    self._tried.add(waiting.pop(0))
                    continue
                row = int(change.argmax())
                if not self._try(row, self._pending()):
                    return
                untried[row] = False
                self._tried.update(name for name in waiting if self.candidates[name][row])
                waiting = [name for name in waiting if name not in self.leaks]
                waiting = [name for name in waiting if not self.candidates[name][row]]

    def _try(self, row: int, features: list[str]) -> bool:
        """Edits one example alone, records the features that move on it, and says whether it ran."""
        alone = np.arange(len(self.compared)) == row
        if not (output := self._run(alone, "unknown cells changed for one example")):
            return False
        for name in features:
            change = shifts(self._baseline, output, name)
            if not change[row]:
                continue
            if self._training is None and _looks_like_a_refit(change[row], change[~alone]):
                self.refitted.add(name)
            else:
                self._record_leak(name, output, alone, alone)
        return True

    def _try_training(self, training: Mask) -> None:
        """A fit on the training labels is fair, and moves other examples too. A leak moves only its own."""
        affected = {name: (self.candidates[name] > 0) & training for name in self._pending()}
        # Filled gaps affect few examples, and changing just those leaves the fitted values alone.
        waiting = [name for name, rows in affected.items() if rows.any()]
        waiting.sort(key=lambda name: affected[name].sum())
        while waiting:
            half = self._half_of(affected[waiting[0]])
            alike = [name for name in waiting if affected[name][half].all()]
            waiting = [name for name in waiting if name not in alike]
            if not (output := self._run(half, "unknown cells changed for training examples")):
                return
            # Training rows may be resampled or left out by their labels.
            in_both = output.returned & self._baseline.returned
            for name in alike:
                rows = moved(self._baseline, output, name) & in_both
                if rows.any() and not rows[~half].any() and name in self._pending():
                    self._try(int(rows.argmax()), [name])

    def _try_undated(self) -> None:
        """Finds the features that read values for which nobody can tell when they were known."""
        frame = self._runner.examples
        cells = {
            unknown.column: frame.replaced(unknown.column, unknown.undated, unknown.other)
            for unknown in self._runner.unknown
            if unknown.undated is not None and unknown.undated.any()
        }
        if not cells:
            return
        output = self._runner.run({EXAMPLES: Edit(cells=cells)}, "values with no stamp changed")
        for name in self._probe.features:
            if not output or moved(self._baseline, output, name).any():
                self.undated.append(name)

    def _record_leak(self, name: str, output: Output, rows: Mask, edited: Mask) -> None:
        if name not in self.leaks:
            self.leaks[name] = Leak(name, int(rows.argmax()), output, rows)
            self._edited |= edited

    def _name_the_columns(self) -> None:
        """Fills in each leak's `parts`, by repeating the edits with one column at a time."""
        waiting = list(self.leaks.values())
        for position, unknown in enumerate(self._unknown):
            if not waiting:
                return
            # What has read no other column must read the last, which therefore needs no run.
            last = position == len(self._unknown) - 1
            output = None if last else self._run(self._edited, "one column changed", unknown)
            for leak in waiting:
                if not output:
                    leak.parts = [(EXAMPLES, rest.column) for rest in self._unknown[position:]]
                elif moved(self._baseline, output, leak.feature)[leak.row]:
                    leak.parts = [(EXAMPLES, unknown.column)]
            waiting = [leak for leak in waiting if not leak.parts]


def _looks_like_a_refit(own_shift: float, other_shifts: Floats) -> bool:
    """Whether a change of one example's label moved the other examples as a refit would.

    Stratified folds are drawn anew when one label changes, which moves many examples both ways. And an
    out-of-fold encoding that is smoothed towards the overall mean moves its own example least.
    """
    up, down = other_shifts.max(initial=0), -other_shifts.min(initial=0)
    both_ways = min(up, down) > abs(own_shift) / _LIKE_SIZE
    return bool(both_ways or max(up, down) > abs(own_shift) * _LIKE_SIZE)

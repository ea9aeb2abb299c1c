"""Finds features that are made from an example's own label, or from its other unknown cells.

This needs no time: whenever the prediction is made, the example's own label is not known.
"""

from collections.abc import Sequence

import numpy as np

from knowable.stats.variables import Floats, Mask

from .comparing import Output, moved, shifts
from .controls import Probe
from .convictions import Conviction
from .cuts import training_rows
from .frames import Edit
from .runs import EXAMPLES
from .unknown_columns import UnknownColumn

# Single examples to try for each feature. With a time, the cuts that follow try many more.
_TRIES_WITH_TIME, _TRIES_WITHOUT_TIME = 1, 6
# An example's own change stands out from a refit if it is within this factor of the others' largest.
_STANDS_OUT = 2


class OwnRowSearch:
    def __init__(self, probe: Probe, limit: int) -> None:
        """It stops once the code has run `limit` times in all."""
        self._probe, self._runner, self._limit = probe, probe.runner, limit
        self._whole, data = probe.runner.whole, probe.runner.data
        self._unknown = [unknown for unknown in probe.runner.unknown if unknown.rows.any()]
        self._has_time = data.examples.time_column is not None
        self._training = training_rows(data)
        self._rng = np.random.default_rng(data.seed)
        self._changed: dict[Conviction, Mask] = {}
        self._tried: set[str] = set()
        self.candidates: dict[str, Floats] = {}
        """The features that read unknown cells of any example, and how far each example moved."""
        self.convictions: dict[str, Conviction] = {}
        self.refitted: set[str] = set()
        """Features that move with an example's own label no more than with the others'."""
        self.undated: list[str] = []
        """Features that read values which have no stamp."""
        self.compared = np.zeros_like(self._whole.given)
        self.screened = False

    @property
    def unresolved(self) -> list[str]:
        """Candidates that the budget did not let be tried."""
        return [name for name in self._open() if name not in self._tried]

    def search(self) -> None:
        self._screen()
        if self._training is None:
            self._try_single_examples(self._whole.given)
        else:
            self._try_held_out(~self._training)
            self._try_training(self._training)
        self._try_undated()
        self._name_the_columns()

    def _open(self) -> list[str]:
        return [name for name in self.candidates if name not in self.convictions]

    def _run(self, rows: Mask, what: str, only: Sequence[UnknownColumn] = ()) -> Output | None:
        if self._runner.runs >= self._limit:
            return None
        frame = self._runner.frames[EXAMPLES]
        cells = {
            unknown.column: frame.replaced(unknown.column, rows & unknown.rows, unknown.other)
            for unknown in only or self._unknown
        }
        return self._runner.run({EXAMPLES: Edit(None, cells)}, what)

    def _half_of(self, rows: Mask) -> Mask:
        places = self._rng.permutation(np.flatnonzero(rows))
        return np.isin(np.arange(len(rows)), places[::2])

    def _screen(self) -> None:
        """Half at a time, since a statistic by class stays the same if all labels are swapped."""
        changeable = np.zeros_like(self.compared)
        for unknown in self._unknown:
            changeable |= unknown.rows & self._whole.given
        first = self._half_of(changeable)
        for half in (first, changeable & ~first):
            if not half.any():
                continue
            if not (output := self._run(half, "unknown cells changed for half of the examples")):
                return
            self.compared |= half & self._whole.returned
            for name in self._probe.features_of(output):
                self._note(name, output, half)
        self.screened = True

    def _note(self, name: str, output: Output, half: Mask) -> None:
        change = np.abs(shifts(self._whole, output, name))
        if not change.any():
            return
        chosen_anew = (name in output.features) != (name in self._whole.features)
        if chosen_anew and self._training is None and (change > 0)[~half].any():
            # With no split, columns were chosen by the labels of the very examples they are for.
            self._convict(name, output, change > 0, half)
        self.candidates[name] = np.maximum(self.candidates.get(name, 0), np.where(half, change, 0))

    def _try_held_out(self, held_out: Mask) -> None:
        """Where only held-out examples change, nothing that is fitted on the training rows moves."""
        first = self._half_of(held_out)
        readers: dict[str, Floats] = {}
        for half in (first, held_out & ~first):
            if not self._open():
                break
            if not (output := self._run(half, "unknown cells changed for held-out examples")):
                return
            for name in self._open():
                change = np.where(held_out, np.abs(shifts(self._whole, output, name)), 0)
                if change.any() and not self._has_time:
                    # With no order in time, no held-out label is known for any example.
                    self._convict(name, output, change > 0, half)
                elif change.any():
                    readers[name] = np.maximum(readers.get(name, 0), np.where(half, change, 0))
        for name in self._open():
            self.candidates[name] = np.where(held_out, readers.get(name, 0), self.candidates[name])
        self._try_single_examples(held_out)

    def _try_single_examples(self, eligible: Mask) -> None:
        """Those that moved most come first. One run tries its example for every feature."""
        untried = eligible.copy()
        for _ in range(_TRIES_WITH_TIME if self._has_time else _TRIES_WITHOUT_TIME):
            waiting = self._open()
            while waiting:
                change = np.where(untried, self.candidates[waiting[0]], 0)
                if not change.any():
                    self._tried.add(waiting.pop(0))
                    continue
                row = int(change.argmax())
                if not self._try(row, self._open()):
                    return
                untried[row] = False
                self._tried.update(name for name in waiting if self.candidates[name][row])
                waiting = [n for n in waiting if n in self._open() and not self.candidates[n][row]]

    def _try(self, row: int, features: list[str]) -> bool:
        alone = np.arange(len(self.compared)) == row
        if not (output := self._run(alone, "unknown cells changed for one example")):
            return False
        for name in features:
            change = shifts(self._whole, output, name)
            if not change[row]:
                continue
            if self._training is None and _looks_like_a_refit(change[row], change[~alone]):
                self.refitted.add(name)
            else:
                self._convict(name, output, alone, alone)
        return True

    def _try_training(self, training: Mask) -> None:
        """A fit on the training labels is fair, and moves other examples too. A leak moves only its own."""
        affected = {name: (self.candidates[name] > 0) & training for name in self._open()}
        # Filled gaps affect few examples, and changing just those leaves the fitted values alone.
        waiting = sorted(
            (n for n in affected if affected[n].any()), key=lambda n: affected[n].sum()
        )
        while waiting:
            half = self._half_of(affected[waiting[0]])
            alike = [name for name in waiting if affected[name][half].all()]
            waiting = [name for name in waiting if name not in alike]
            if not (output := self._run(half, "unknown cells changed for training examples")):
                return
            for name in alike:
                # Training rows may be resampled or left out by their labels.
                rows = moved(self._whole, output, name) & output.returned & self._whole.returned
                if rows.any() and not rows[~half].any() and name in self._open():
                    self._try(int(rows.argmax()), [name])

    def _try_undated(self) -> None:
        frame = self._runner.frames[EXAMPLES]
        cells = {
            unknown.column: frame.replaced(unknown.column, unknown.undated, unknown.other)
            for unknown in self._runner.unknown
            if unknown.undated is not None and unknown.undated.any()
        }
        if not cells:
            return
        output = self._runner.run({EXAMPLES: Edit(None, cells)}, "values with no stamp changed")
        self.undated = [
            name
            for name in self._probe.features
            if not output or moved(self._whole, output, name).any()
        ]

    def _convict(self, name: str, output: Output, rows: Mask, changed: Mask) -> None:
        if name not in self.convictions:
            self.convictions[name] = Conviction(name, int(rows.argmax()), output, rows)
            self._changed[self.convictions[name]] = changed

    def _name_the_columns(self) -> None:
        """Repeats the convicting changes with one column at a time."""
        waiting = list(self.convictions.values())
        changed = np.any([self._changed[conviction] for conviction in waiting], axis=0)
        for place, unknown in enumerate(self._unknown):
            if not waiting:
                return
            last = place == len(self._unknown) - 1
            output = None if last else self._run(changed, "one column changed", [unknown])
            for conviction in waiting:
                if not output:
                    conviction.parts = [(EXAMPLES, rest.column) for rest in self._unknown[place:]]
                elif moved(self._whole, output, conviction.feature)[conviction.row]:
                    conviction.parts = [(EXAMPLES, unknown.column)]
            waiting = [conviction for conviction in waiting if not conviction.parts]


def _looks_like_a_refit(own: float, others: Floats) -> bool:
    """Stratified folds are drawn anew when one label changes, which moves many examples both ways.

    And an out-of-fold encoding that is smoothed towards the overall mean moves its own example least.
    """
    up, down = others.max(initial=0), -others.min(initial=0)
    both_ways = min(up, down) > abs(own) / _STANDS_OUT
    return bool(both_ways or max(up, down) > abs(own) * _STANDS_OUT)

"""What makes a second run the same as the first, but for the rows that are changed on purpose."""

import random
import secrets
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from knowable.execution.watch.lineage.cells import Ints
from knowable.execution.watch.lineage.rows import Lookup, Rows, distinct
from knowable.execution.watch.lineage.user_data import frozen_copy, library_of, take
from knowable.execution.watch.sites import Stack


@dataclass(frozen=True)
class Swap:
    """Some rows of one column of a source take the values of other rows."""

    source: int
    column: int | None
    """None for the labels that came with a data set."""
    rows: Ints
    donors: Ints


@dataclass
class Tape:
    """The first run records it, and the others play it."""

    swaps: list[Swap] | None = None
    """None while it records."""
    _seed: int = field(default_factory=lambda: secrets.randbits(32))
    _first_states: tuple[Any, Any] = field(
        default_factory=lambda: (random.getstate(), np.random.get_state())
    )
    _states: dict[tuple[Stack, int], Any] = field(default_factory=dict)
    _splits: dict[tuple[Stack, int], tuple[list[Ints], Ints | None]] = field(default_factory=dict)
    _turns: Counter[tuple[str, Stack]] = field(default_factory=Counter)

    def playing(self, swaps: list[Swap]) -> "Tape":
        return Tape(swaps, self._seed, self._first_states, self._states, self._splits)

    def repeat_chance(self, patches: Any) -> None:
        """Code that sets no seed is as random as ever on the first run, and then repeats that run."""
        random.setstate(self._first_states[0])
        np.random.set_state(self._first_states[1])
        # Every unseeded generator of numpy's takes its seed from here, Optuna's among them.
        patches.set(np.random.bit_generator, "randbits", random.Random(self._seed).getrandbits)
        patches.on_import("polars", lambda polars, _: polars.set_random_seed(self._seed))

    def _turn(self, kind: str, stack: Stack) -> tuple[Stack, int]:
        self._turns[kind, stack] += 1
        return stack, self._turns[kind, stack]

    def same_random_state(self, stack: Stack) -> None:
        """Other labels make a stratified draw use more or fewer numbers, which must not move a later fit."""
        turn = self._turn("state", stack)
        if self.swaps is None:
            self._states[turn] = np.random.get_state()
        elif turn in self._states:
            np.random.set_state(self._states[turn])

    def same_split(self, stack: Stack, sides: list[Any], rows: Rows | None) -> list[Ints] | None:
        """The sides as they were, since `stratify` would move them with the labels."""
        turn = self._turn("split", stack)
        ids = None if rows is None or len(distinct([rows.ids])) < len(rows) else rows.ids
        if self.swaps is None:
            self._splits[turn] = sides, ids
            return None
        before, earlier_ids = self._splits.get(turn, (None, None))
        if before is None:
            return None
        if ids is not None and earlier_ids is not None:
            found = [Lookup(ids).find(earlier_ids[side]) for side in before]
            if all((side >= 0).mean() > 0.2 for side in found):
                return [side[side >= 0] for side in found]
        return before if sum(map(len, before)) == sum(map(len, sides)) else None

    def changes(self, source: int) -> bool:
        return any(swap.source == source for swap in self.swaps or ())

    def loaded(self, source: int, data: Any, labels: Any) -> tuple[Any, Any]:
        """A source as this run is to see it."""
        if not self.changes(source):
            return data, labels
        data = frozen_copy(data)
        for swap in self.swaps or ():
            if swap.source == source and swap.column is None:
                labels = _swapped(labels, 0, swap)
            elif swap.source == source and swap.column is not None:
                data = _swapped(data, swap.column, swap)
        return data, labels


def _swapped(data: Any, column: int, swap: Swap) -> Any:
    order = np.arange(data.shape[0])
    order[swap.rows] = swap.donors
    if library_of(data) == "scipy":
        # Whole rows, since a sparse matrix has too many columns to change one by one.
        return take(data, order)
    if library_of(data) == "polars":
        return data.with_columns(data[:, column].gather(order))
    if library_of(data) == "pandas":
        if data.ndim == 1:
            return take(data, order).set_axis(data.index)
        data.isetitem(column, data.iloc[order, column].set_axis(data.index))
    elif data.dtype.names:
        data[data.dtype.names[column]] = data[data.dtype.names[column]][order]
    else:
        place = np.unravel_index(column, data.shape[1:]) if data.ndim > 1 else ()
        data[swap.rows, *place] = data[swap.donors, *place]
    return data

"""The evidence that two rows are copies, as a log likelihood ratio in Fellegi and Sunter's manner."""

from collections.abc import Sequence

import numpy as np

from knowable.stats.variables import Floats, Ints

from .fields import Field

PAIRS_AT_ONCE = 100_000
# How often a copy's cell differs from the original, is near it, and is the same.
_USUAL = np.array([0.25, 0.25, 0.5])
_USUAL_PAIRS, _RAREST = 10, 0.02
# A cell that is not the same may be any of several degrees of near, which share its chance.
_DEGREES = np.array([4, 4, 1])


class Scales:
    """Each column counts for what it adds to the coarser one that it follows most.

    Two flats in one town are bound to lie close on the map, so that is not counted twice.
    """

    def __init__(self, fields: Sequence[Field], strangers: tuple[Ints, Ints]) -> None:
        self._fields = sorted(fields, key=lambda field: field.own(strangers[0]).mean())
        self._most = np.array([[field.most] for field in self._fields])
        self._chances = np.tile(_USUAL, (len(fields), 1))
        shared = self._cells(*strangers)[0]
        # Real duplicates agree in everything, which says nothing of how the columns go together.
        shared = shared[:, shared.sum(axis=0) <= np.quantile(shared.sum(axis=0), 0.998)]
        told = np.minimum(shared, self._most)
        told -= told.mean(axis=1, keepdims=True)
        products, spread = np.tril(shared @ told.T, -1), np.sum(told**2, axis=1) + 1e-9
        self._parent = (products / np.sqrt(spread)).argmax(axis=1)
        slopes = products[np.arange(len(fields)), self._parent] / spread[self._parent]
        self._follows = slopes.clip(0, 1.5)[:, None]

    def learn(self, ones: Ints, others: Ints) -> None:
        """See from likely copies which columns a copy keeps, and which it changes."""
        step = len(ones) // PAIRS_AT_ONCE + 1
        levels = self._cells(ones[::step], others[::step])[1]
        counts = np.array([np.bincount(column[column >= 0], minlength=3) for column in levels])
        counts = counts + _USUAL_PAIRS * _USUAL
        self._chances = (counts / counts.sum(axis=1, keepdims=True)).clip(_RAREST)

    def of_no_change(self, rows: Ints) -> Floats:
        """The surprise of an exact copy of each row."""
        return np.asarray(self._added(self._cells(rows, rows)[0]).sum(axis=0))

    def weigh(self, ones: Ints, others: Ints) -> tuple[Floats, Floats]:
        """Each pair's evidence, and the share of what the two rows say on which they agree."""
        evidence, agreeing = np.zeros((2, len(ones)))
        for start in range(0, len(ones), PAIRS_AT_ONCE):
            part = slice(start, start + PAIRS_AT_ONCE)
            one, other = ones[part], others[part]
            shared, levels = self._cells(one, other)
            own = np.array([(field.own(one) + field.own(other)) / 2 for field in self._fields])
            told, said = np.minimum(shared, self._most), np.minimum(own, self._most) * (levels >= 0)
            chances = np.take_along_axis(self._chances, levels, axis=1)
            chances /= np.where(shared > 0, _DEGREES[levels], 1)
            each = self._added(shared) + np.log(chances)
            # Agreeing on a very common value is no evidence either way.
            evidence[part] = np.where(levels == 2, each.clip(0), each * (levels >= 0)).sum(axis=0)
            agreeing[part] = np.sum(told * (levels > 0), axis=0) / np.maximum(
                said.sum(axis=0), 1e-9
            )
        return evidence, agreeing

    def _added(self, shared: Floats) -> Floats:
        return np.asarray(
            (shared - self._follows * np.minimum(shared, self._most)[self._parent]).clip(0)
        )

    def _cells(self, ones: Ints, others: Ints) -> tuple[Floats, Ints]:
        """Each cell's surprise, and whether it differs (0), is near (1), the same (2) or missing (-1)."""
        shared, alike = np.stack([field.compare(ones, others) for field in self._fields], axis=1)
        same = np.array([field.codes[ones] == field.codes[others] for field in self._fields])
        gaps = np.array([field.missing[ones] | field.missing[others] for field in self._fields])
        return shared, np.where(gaps, -1, np.where(same, 2, alike)).astype(np.intp)

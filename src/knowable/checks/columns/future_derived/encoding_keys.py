"""Shortlists, for `encodings.py`, the columns by whose values a feature may have been grouped.

For each value of such a key, an encoding is constant. A leave-one-out mean falls with the row's own
label instead, since it leaves that label out.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask, Variable

from .formula import are_few, tolerance

# Each feature is held against each key, so that is done on this many rows only, for speed.
_ROWS_PER_KEY = 2000
# All keys are first tried at once on this many steps. An unrelated one fails about two in three, and
# the right one hardly any, so a quarter is allowed.
_FIRST_STEPS, _MOST_WRONG_AT_FIRST = 40, 10


class Keys:
    def __init__(self, keys: Sequence[Variable], y: Floats) -> None:
        """`y` holds the labels of the keys' rows, and NaN for a row that is not to be judged."""
        self._keys, self._y = keys, y

    def likely(self, feature: Variable) -> list[Variable]:
        slack = tolerance(feature)
        wrong = self._are_wrong(feature, slack, *self._first_steps).sum(axis=1)
        left = (
            key
            for key, count in zip(self._keys, wrong, strict=True)
            if count <= _MOST_WRONG_AT_FIRST
        )
        return [key for key in left if key is not feature and self._fits(key, feature, slack)]

    def _fits(self, key: Variable, feature: Variable, slack: Floats) -> bool:
        starts, ends = self._steps(key, ~feature.missing & ~np.isnan(self._y))
        wrong = int(self._are_wrong(feature, slack, starts, ends).sum())
        # Most steps must fit. One odd cell spoils two: the step to it and the step from it.
        return len(starts) > 2 * wrong and are_few(wrong / 2, len(starts))

    def _steps(self, key: Variable, usable: Mask) -> tuple[Ints, Ints]:
        """Each row, and the next by label of those with its value of the key."""
        rows = np.flatnonzero(usable)[:_ROWS_PER_KEY]
        order = rows[np.lexsort((self._y[rows], key.codes[rows]))]
        same_key = np.diff(key.codes[order]) == 0
        return order[:-1][same_key], order[1:][same_key]

    @cached_property
    def _first_steps(self) -> Ints:
        """The starts and the ends, by key. A key with too few is filled up with steps that go nowhere."""
        steps = np.zeros((2, len(self._keys), _FIRST_STEPS), dtype=np.intp)
        for place, key in enumerate(self._keys):
            own = np.array(self._steps(key, ~np.isnan(self._y)))[:, :_FIRST_STEPS]
            steps[:, place, : own.shape[1]] = own
        return steps

    def _are_wrong(self, feature: Variable, slack: Floats, starts: Ints, ends: Ints) -> Mask:
        change = feature.values[ends] - feature.values[starts]
        # Both ends of a step may have been rounded.
        allowed = 2 * slack[ends]
        same_label = self._y[ends] == self._y[starts]
        return np.asarray((change > allowed) | (same_label & (change < -allowed)))

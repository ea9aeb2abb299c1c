"""Hashes of runs of consecutive values, which are the same wherever the run lies."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knowable.stats.variables import Floats, Variable, look_up

Hashes = NDArray[np.uint64]

# Any large odd number will do. It has to be odd to have an inverse modulo 2**64.
_BASE = 0x9E3779B97F4A7C15
_INVERSE = pow(_BASE, -1, 2**64)


def scrambled(codes: NDArray[Any]) -> Hashes:
    """SplitMix64's finaliser, so that similar codes get unrelated hashes."""
    hashes = codes.astype(np.uint64) + np.uint64(_BASE)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        hashes ^= hashes >> np.uint64(shift)
        hashes *= np.uint64(factor)
    return np.asarray(hashes ^ (hashes >> np.uint64(31)))


def number_codes(values: Floats) -> Hashes:
    """Equal numbers get equal codes, and so do missing ones. Adding 0 turns -0 into 0."""
    return np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)


def on_one_scale(variables: Iterable[Variable]) -> Iterator[Floats]:
    """Each column's values, where a label has the same number in all the columns."""
    numbers: dict[str, int] = {}
    for variable in variables:
        if variable.ordered:
            yield variable.values
        else:
            known = [numbers.setdefault(label, len(numbers)) for label in variable.labels]
            yield look_up(np.array(known, dtype=float), variable.values)


class RunHashes:
    """A polynomial hash along the first axis. Any run's hash takes one subtraction."""

    def __init__(self, codes: NDArray[Any]) -> None:
        shape = (-1, *[1] * (codes.ndim - 1))
        self._sums = np.zeros((len(codes) + 1, *codes.shape[1:]), dtype=np.uint64)
        self._sums[1:] = scrambled(codes)
        self._sums[1:] *= _powers(_BASE, len(codes)).reshape(shape)
        np.cumsum(self._sums, axis=0, out=self._sums)
        self._undo = _powers(_INVERSE, len(codes) + 1).reshape(shape)

    def between(self, starts: Any, ends: Any) -> Hashes:
        """Of the runs from `starts` up to `ends`, which are positions, arrays of them or slices."""
        return np.asarray((self._sums[ends] - self._sums[starts]) * self._undo[starts])

    def of_length(self, length: int) -> Hashes:
        """Of the run that starts at each position, as far as one fits."""
        return self.between(slice(None, -length), slice(length, None))


def _powers(base: int, count: int) -> Hashes:
    return np.cumprod(np.full(count, base, dtype=np.uint64), dtype=np.uint64)

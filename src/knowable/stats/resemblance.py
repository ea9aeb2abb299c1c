"""Whether pictures that are said to be of one subject are more alike than strangers' are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knowable.stats.variables import Floats, Ints

ALIKE = 0.8
"""The `resemblance` that one subject's pictures reach, and those of one breed or class seldom do."""
MOST_PAIRS = 200
"""So many pairs settle it."""


def resemblance(
    thumbnails: NDArray[Any], pairs: Sequence[Sequence[list[int]]], kinds: Ints | None = None
) -> float:
    """The share of strangers that are less like the first of a pair than the second is, on average.

    Each pair is two lists of rows. Chance gives a half. With `kinds`, a number for each pair, only
    strangers of that kind count.
    """

    def looks(which: int) -> Floats:
        """Each one's mean picture, less what all have in common."""
        means = np.stack([thumbnails[pair[which]].mean(axis=0, dtype=float) for pair in pairs])
        means = (means - means.mean(axis=0)).reshape(len(pairs), -1)
        return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True).clip(1e-9))

    likeness = looks(0) @ looks(1).T
    strangers = ~np.eye(len(pairs), dtype=bool)
    if kinds is not None:
        strangers &= kinds[:, None] == kinds
    if not strangers.any():
        return 0.5
    return float(np.mean((likeness < likeness.diagonal()[:, None])[strangers]))

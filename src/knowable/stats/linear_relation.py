"""Whether one column is another in other units."""

import numpy as np

from knowable.stats.variables import Floats

# A stored 32-bit float keeps about seven digits.
_STORAGE_ERROR = 2e-7


def on_a_line(ones: Floats, others: Floats) -> bool:
    if not (np.ptp(ones) and np.ptp(others)):
        return False
    low, high = others.argmin(), others.argmax()
    slope = (ones[high] - ones[low]) / (others[high] - others[low])
    along = (others - others[low]) / (others[high] - others[low])
    expected = ones[low] + slope * (others - others[low])
    # Each row may be off by its own storage error, and by its part in that of the line's two ends.
    sizes = np.abs(ones) + np.abs(slope * others)
    error = _STORAGE_ERROR * (sizes + (1 - along) * sizes[low] + along * sizes[high])
    # Times since 1970 are so large that this would cover real differences, so it is capped at a
    # share of the range. That is a judgement: lower misses float32 copies, higher admits near lines.
    error = np.minimum(error, 1e-4 * np.abs(ones - ones[low]).max())
    return bool(np.all(np.abs(ones - expected) <= error))

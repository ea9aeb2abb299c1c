"""Scores from which a count that All of Us hides could be worked out."""

from typing import TYPE_CHECKING

import numpy as np

from knowable.findings.small_cells import is_small
from knowable.stats.variables import Floats, Ints

if TYPE_CHECKING:
    from knowable.tables.in_memory import Sample


def has_small_class(y: Floats, entities: Ints) -> bool:
    """Whether some class has 1 to 20 entities. A baseline's score would give its size."""
    return any(is_small(len(np.unique(entities[y == label]))) for label in np.unique(y))


def gives_count_away(metric: str, value: float, sample: "Sample") -> bool:
    """Accuracy is a share of the rows, and where nothing predicts, it is that of the largest class."""
    parts = (round(share * len(sample)) for share in (value, 1 - value))
    return metric == "accuracy" and any(map(is_small, parts))

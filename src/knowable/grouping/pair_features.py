"""How far the label of a pair follows from what is the same both ways round, such as a distance."""

from collections.abc import Sequence

import numpy as np

from knowable.engines import Column
from knowable.grouping.run_hashes import number_codes, on_one_scale
from knowable.stats.quick_models import out_of_bag_accuracy
from knowable.stats.variables import Ints, Variable
from knowable.tables import Data
from knowable.tables.in_memory import load

# This bounds the time of the forest.
_MOST_PAIRS = 2000
# A label with more values is a measurement, which no model gets exactly right.
_MOST_CLASSES = 20
# Fewer pairs teach a model nothing.
_FEWEST_PAIRS = 20
# A feature is shared if this share of the reversed rows have its value, in any one column.
_KEPT = 0.9


def accuracy_from_shared(
    data: Data, features: Sequence[Column], labels: Variable, ones: Ints, others: Ints
) -> float:
    """Of a forest that has not seen the pair. Each row of `others` is the one in `ones`, reversed."""
    if not features or len(labels.levels) > _MOST_CLASSES or len(ones) < _FEWEST_PAIRS:
        return 0
    step = len(ones) // _MOST_PAIRS + 1
    ones, others = ones[::step], others[::step]
    rows = np.union1d(ones, others)
    cells = np.array(list(on_one_scale(load(data, features, rows))))
    forward, backward = (cells[:, np.searchsorted(rows, side)] for side in (ones, others))
    # Features may trade places or change sign.
    sizes = number_codes(np.abs(backward))
    is_shared = [
        np.mean(column == sizes, axis=1).max() >= _KEPT for column in number_codes(np.abs(forward))
    ]
    if not any(is_shared):
        return 0
    return out_of_bag_accuracy(forward[is_shared], labels.codes[ones])

"""Each held-out side of the split with the rows that train for it, one at a time."""

from collections.abc import Iterator

import numpy as np

from knowable.stats.variables import Fold, Ints
from knowable.tables import Data
from knowable.tables.data import once_for_each_split


def held_out_sides(data: Data, rows: Ints, *, ordered: bool) -> Iterator[Fold]:
    """As positions in `rows`. Unlike `Data.folds`, a validation side is held out too, and then trains.

    Numbered folds that are `ordered` train only for later ones. The sides come in an order that is
    shuffled, and always the same, so that the first few stand for them all.
    """
    assert data.split
    sides, members = data.split.sides, _members(data)
    position = np.full(data.examples.count, -1)
    position[rows] = np.arange(len(rows))
    for held_out in np.random.default_rng(0).permutation(len(sides)).tolist():
        training = [members[side] for side in data.split.training_sides(held_out, ordered=ordered)]
        if training:
            trained, tested = position[np.concatenate(training)], position[members[held_out]]
            yield trained[trained >= 0], tested[tested >= 0]


@once_for_each_split
def _members(data: Data) -> list[Ints]:
    assert data.split
    query = f"SELECT row_no - 1, side FROM {data.split.rows} ORDER BY side, row_no"
    rows, sides = map(np.asarray, data.engine.arrow(query).columns)
    return np.split(rows, np.searchsorted(sides, np.arange(1, len(data.split.sides))))

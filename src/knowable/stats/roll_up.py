"""One label and one prediction for each entity, from those of its rows.

Entities are numbered from 0. For pooling, the numbers have no gaps.
"""

from typing import Literal

import numpy as np

from knowable.stats.variables import Floats, Ints

Pooling = Literal["mean", "max", "commonest", "first event"]


def pooled(values: Floats, entities: Ints, how: Pooling) -> Floats:
    if how == "commonest":
        return _commonest(values, entities)
    if how == "first event":
        return _first_event(values, entities)
    highest = _highest(values, entities)
    if how == "max":
        return highest
    # As a distance from the highest, the mean of equal values is exactly that value. So ties stay
    # ties, and an entity whose rows are all at the threshold does not fall below it.
    below = np.bincount(entities, values - highest[entities]) / np.bincount(entities)
    return highest + below


def count_entities(entities: Ints) -> int:
    return int(np.count_nonzero(np.bincount(entities)))


def differing(y: Floats, entities: Ints) -> int:
    """How many entities have rows that differ in their label."""
    some_row = np.zeros(entities.max() + 1, dtype=np.intp)
    some_row[entities] = np.arange(len(entities))
    differs = (y != y[some_row[entities]]).reshape(len(y), -1).any(axis=1)
    return int(np.count_nonzero(np.bincount(entities, differs)))


def _highest(values: Floats, entities: Ints) -> Floats:
    highest = np.full(entities.max() + 1, -np.inf)
    np.maximum.at(highest, entities, values)
    return highest


def _commonest(values: Floats, entities: Ints) -> Floats:
    """Of equally common classes, the first."""
    classes, which = np.unique(values, return_inverse=True)
    pairs, votes = np.unique(entities * len(classes) + which, return_counts=True)
    owners, candidates = np.divmod(pairs, len(classes))
    wins = votes == _highest(votes.astype(float), owners)[owners]
    first_winner = np.unique(owners[wins], return_index=True)[1]
    return np.asarray(classes[candidates[wins][first_winner]], dtype=float)


def _first_event(y: Floats, entities: Ints) -> Floats:
    """The time of the earliest event, or else the longest follow-up, beside whether there was one."""
    times, events = y.T
    earliest = -_highest(np.where(events == 1, -times, -np.inf), entities)
    happened = np.isfinite(earliest)
    return np.column_stack([np.where(happened, earliest, _highest(times, entities)), happened])

"""A seeded sample of whole entities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knowable.stats.targets import Target
from knowable.stats.variables import (
    Floats,
    Fold,
    Ints,
    Mask,
    Variable,
    combinations_of,
    distinct,
    renumber,
)

# Large entities are thinned until this many fit, since a score needs entities more than rows.
_FEWEST_ENTITIES = 50
# A rare class is drawn up to this share of the sample, which gives a screen a few hundred cases.
_RARE_SHARE = 0.03


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Ints
    """Positions among the examples, from 0."""
    features: tuple[Variable, ...]
    target: Target
    units: Ints
    """Rows with one number stay together: an entity, or else rows that are identical."""
    seed: int
    moments: Floats | None = None
    sites: Ints | None = None
    """Each row's site, where the model is meant for new ones."""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Ints | Mask) -> "Sample":
        features = tuple(feature.take(rows) for feature in self.features)
        target = self.target.take(rows)
        moments = None if self.moments is None else self.moments[rows]
        sites = None if self.sites is None else self.sites[rows]
        units = self.units[rows]
        return Sample(self.rows[rows], features, target, units, self.seed, moments, sites)

    def predicting(self, target: Target) -> "Sample":
        return replace(self, target=target)

    @cached_property
    def unit_count(self) -> int:
        return len(distinct(self.units))

    def folds(self, count: int) -> Ints:
        """Each row's fold. Units are stratified by their mean label, so that the folds are alike."""
        unit = renumber(self.units)
        label = np.bincount(unit, self.target.y) / np.bincount(unit)
        rng = np.random.default_rng(self.seed)
        order = np.lexsort((rng.random(len(label)), label))
        # Each block of `count` units with similar labels gives one unit to every fold.
        blocks = rng.permuted(np.tile(np.arange(count), (len(order) // count + 1, 1)), axis=1)
        fold = np.empty(len(order), dtype=np.intp)
        fold[order] = blocks.ravel()[: len(order)]
        return fold[unit]


def inner_parts(units: Ints, fold: Fold, count: int, seed: int) -> Ints:
    """A part for each training row, so that one part is to the others as the held-out rows are to all.

    Where the held-out rows are mostly of new units, each unit is kept in one part.
    """
    training, held_out = fold
    are_new = np.isin(units[held_out], units[training]).mean() < 0.5
    unit = renumber(units[training])
    if not are_new or unit.max() + 1 < count:
        unit = np.arange(len(training))
    return np.asarray(np.random.default_rng(seed).permutation(unit.max() + 1)[unit] % count)


def favour_rare_classes(classes: Floats) -> Floats:
    """Weights that give each rare class enough rows to be screened."""
    share = np.bincount(classes.astype(int))[classes.astype(int)] / len(classes)
    # Of many classes, each is raised to half of an equal share at most, so that all of them fit.
    weights: Floats = np.maximum(1, min(_RARE_SHARE, 0.5 / len(np.unique(classes))) / share)
    return weights


def whole_units(units: Ints, weights: Floats, most_rows: int, seed: int) -> Ints:
    """Positions of whole units, drawn by weight. Units so large that few would fit are thinned."""
    rng = np.random.default_rng(seed)
    _, unit, sizes = np.unique(units, return_inverse=True, return_counts=True)
    largest = max(1, most_rows // min(len(sizes), _FEWEST_ENTITIES))
    kept = rng.random(len(unit)) < largest / sizes[unit]
    weight = np.zeros(len(sizes))
    np.maximum.at(weight, unit, weights)
    order = np.argsort(rng.random(len(sizes)) / weight)
    fits = np.cumsum(np.bincount(unit[kept], minlength=len(sizes))[order]) <= most_rows
    # The sample is never empty.
    fits[0] = True
    return np.flatnonzero(kept & np.isin(unit, order[fits]))


def identical_units(features: Sequence[Variable], count: int) -> Ints:
    """Copies share a unit, unless rows are so coarse that most coincide."""
    same = combinations_of([np.zeros(count, dtype=np.intp), *(one.codes for one in features)])
    return same if same.max() >= count / 2 else np.arange(count)

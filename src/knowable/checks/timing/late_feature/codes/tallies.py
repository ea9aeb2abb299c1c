"""The counts from which a feature may follow, as "five or more drugs" or a logarithm does."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask
from knowable.tables.aggregates import AGGREGATIONS
from knowable.tables.recipes import Recipe

from .covering import Seed
from .pool import Stretch

# Neighbouring windows give nearly the same order of rows, so a few of the best go on.
_STARTS_TRIED, _ENDS_TRIED, _MOST_KEPT = 3, 6, 3
# Distinct codes are slower to count, and are tried only where the records agree this well.
_WORTH_A_LOOK = 0.3
# The right count agrees perfectly. This allows for a window that is a day off.
_LEAST_AGREEMENT = 0.98


def tallies(seed: Seed, feature: Floats, rows: Mask) -> Iterator[tuple[Recipe, Stretch, float]]:
    """Counts of the seed's records and of their distinct codes, each with how well it orders the rows."""
    pool, by_kind = seed.coded.pool, seed.coded.by_kind([seed.group])[rows]
    levels = np.unique(feature[rows], return_inverse=True)[1]

    def best(kinds: Mask, most: int) -> list[int]:
        scores = _agreement(by_kind @ kinds.T.astype(np.float32), levels)
        return [int(place) for place in np.argsort(-scores.round(6), kind="stable")[:most]]

    starts = best(pool.after_start & pool.before_end[seed.stretch.end], _STARTS_TRIED)
    ends = best(pool.before_end & pool.after_start[starts[0]], _ENDS_TRIED)
    starts = best(pool.after_start & pool.before_end[ends[0]], _STARTS_TRIED)
    stretches = [Stretch(start, end) for start, end in product(starts, ends)]
    stretches += [stretch for stretch in pool.rough if stretch not in stretches]
    kinds = np.array([pool.kinds_within(stretch) for stretch in stretches], dtype=np.float32)
    counts = {Recipe(AGGREGATIONS["count"]): by_kind @ kinds.T}
    is_promising = _agreement(by_kind @ kinds.T, levels).max() >= _WORTH_A_LOOK
    for coded in pool.columns[:1] if is_promising and seed.coded is pool.uncoded else ():
        each = [(coded.by_group(one)[:, : len(coded.labels)] > 0).sum(axis=1) for one in stretches]
        counts[Recipe(AGGREGATIONS["distinct"], coded.column)] = np.array(each).T[rows]
    for recipe, table in counts.items():
        scores = _agreement(table, levels)
        for place in np.argsort(-scores.round(6), kind="stable")[:_MOST_KEPT]:
            if scores[place] >= _LEAST_AGREEMENT:
                yield recipe, stretches[place], float(scores[place])


def _agreement(counts: Floats, levels: Ints) -> Floats:
    """For each column: a rank correlation, which is 1 if a higher level always has a higher count."""
    from scipy.stats import rankdata

    own = rankdata(levels) - (len(levels) + 1) / 2
    return np.asarray(own @ rankdata(counts, axis=0) / (own @ own))

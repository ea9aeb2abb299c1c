"""Whether a recipe's match with a feature is beyond coincidence. All is counted in bits."""

import numpy as np

from knowable.stats.variables import Floats, Ints, Variable

from .guesses import name_suggests_records
from .search import Search
from .trials import Fit, Leeway

# A search tries some 100,000 recipes, so one in a billion (30 bits) is safely beyond coincidence.
BITS_FOR_ANY_NAME = 30
# A name such as `n_visits` points to a few recipes before the values are looked at, so one in 4,096
# is taken to be enough. It is a judgement: more would leave small tables unverified.
BITS_FOR_A_FEW_RECIPES = 12
# Codes that were found from the values must earn at least this much, one in 64, on entities that
# were held back. The rest may come from the others, once the choice of the codes is paid for.
_BITS_HELD_BACK = 6


def is_beyond_chance(search: Search, fit: Fit, source: str) -> bool:
    placed = search.placed
    if not (found := fit.trial.found):
        is_suggestive = name_suggests_records(search.feature.name, source)
        needed = BITS_FOR_A_FEW_RECIPES if is_suggestive else BITS_FOR_ANY_NAME
        return _bits(search, fit, placed) >= needed
    is_seen = np.isin(search.entities[placed], list(search.seen))
    # Each trial had its own chance on the entities that were held back.
    trials = sum(bool(other.trial.found) for other in search.fits)
    held_back = _bits(search, fit, placed[~is_seen]) - np.log2(trials)
    searched = max(0, _bits(search, fit, placed[is_seen]) - found.bits)
    return bool(held_back >= _BITS_HELD_BACK and held_back + searched >= BITS_FOR_A_FEW_RECIPES)


def _bits(search: Search, fit: Fit, rows: Ints) -> float:
    """How unlikely the match on these rows is for an unrelated column with their values."""
    if not len(rows):
        return 0
    feature = search.feature
    least = np.zeros(len(feature.values))
    if fit.tie_chances:
        tied, shares = fit.tie_chances
        least[tied] = shares
    least[fit.differing] = 1
    # Each miss could have fallen on any row, and a fill could have been any of the values.
    choices = np.isin(fit.differing, rows).sum() * np.log2(len(rows))
    if Leeway.FILL in fit.leeway:
        choices += np.log2(len(feature.levels) + 1)
    return float(bits_of_values(feature, search.entities, rows, least) - choices)


def bits_of_values(
    feature: Variable, entities: Ints, rows: Ints, least: Floats | float = 0
) -> float:
    """What it takes to say the feature's values on these rows. `least` is a floor for each one's chance."""
    counts = np.bincount(feature.codes[rows], minlength=len(feature.levels) + 1)
    chances = np.maximum(counts[feature.codes] / len(rows), least)
    # An entity's rows that repeat one value are one piece of evidence.
    pairs = entities[rows] * len(counts) + feature.codes[rows]
    independent = rows[np.unique(pairs, return_index=True)[1]]
    return float(-np.log2(chances[independent]).sum())

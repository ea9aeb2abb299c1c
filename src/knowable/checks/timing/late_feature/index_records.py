"""Whether a feature only describes the record that sets the moment, as the choice of an index drug does."""

from dataclasses import replace

import numpy as np

from knowable.study import Boundary
from knowable.tables.aggregates import AGGREGATIONS
from knowable.tables.recipes import Reach, Recipe
from knowable.tables.sums import as_floats

from .cells import computed_cells
from .outcomes import Recognised

_DAY_0 = Reach("days", days=0)
_THROUGH_DAY_0 = (Boundary.THROUGH, Boundary.THROUGH_DAY)


def tells_of_the_index_record(result: Recognised) -> bool:
    """Every example has a record at its moment, and the feature flags some that never came earlier.

    Such a feature would be a constant as it stood, so rebuilding it could only destroy it.
    """
    recipe, rows = result.fit.trial.recipe, result.as_it_stood.affected
    reads_day_0 = recipe.reach == _DAY_0 or recipe.reach.boundary in _THROUGH_DAY_0
    counts_some_kind = recipe.where != "TRUE" and recipe.aggregate.is_whole
    if not (reads_day_0 and counts_some_kind) or recipe.reach.shift:
        return False
    at_the_moment = Recipe(
        AGGREGATIONS["count"], lookback=0, reach=Reach("allowed", Boundary.THROUGH)
    )
    recipes = [
        at_the_moment,
        replace(at_the_moment, where=recipe.where),
        result.as_it_stood.trial.recipe,
    ]
    every, flagged, earlier = map(as_floats, computed_cells(result.events, recipes))
    if earlier.any() or not every.all() or not flagged[rows].all():
        return False
    # A drug that was only added on that day would never be the day's one record.
    return bool(np.mean(flagged[rows] == every[rows]) > 0.5)

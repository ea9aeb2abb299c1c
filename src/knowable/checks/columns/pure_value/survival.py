"""Under a survival target, a value may be pure only because of how long its rows were followed."""

from collections.abc import Mapping

import numpy as np

from knowable.stats.hazards import RiskSets
from knowable.stats.survival import Survival
from knowable.stats.variables import Variable
from knowable.tables.column_names import Hint

from .search import FEWEST_EXPECTED, PureValue

# A group has died out if nearly all of its events come before most of the other rows' have. Those of a
# group that was picked for having the event, such as one cause of death, come as late as any.
_NEARLY_ALL, _MOST = 0.95, 0.8


def is_a_matter_of_time(
    pure: PureValue, survival: Survival, hints: Mapping[Variable, Hint]
) -> bool:
    """Whether its rows were too briefly followed to have an event, or at such risk that none was left."""
    happened = survival.event == 1
    exceptions = RiskSets(survival.time, happened != pure.outcome)
    if exceptions.exposure[pure.rows].sum() >= FEWEST_EXPECTED:
        return False
    if not pure.outcome:
        return True
    is_named = pure.variable in hints and hints[pure.variable].says_late
    own, others = survival.time[pure.rows], survival.time[happened & ~pure.rows]
    if pure.about_nulls or is_named or not len(others):
        return False
    return bool(np.quantile(own, _NEARLY_ALL) < np.quantile(others, _MOST))

"""The sets of rows on which a step may wrongly have been fitted."""

from dataclasses import dataclass, replace

import numpy as np

from knowable.findings import Name, Text
from knowable.stats.variables import Mask, Variable
from knowable.tables import Data
from knowable.tables.data import once_for_each_split
from knowable.tables.places import rows_on


@dataclass(frozen=True, eq=False)
class Scope:
    rows: Mask
    says: Text
    """Completes "over ..."."""
    is_one_side: bool = False

    def of(self, variable: Variable) -> Variable:
        """The variable, empty on all other rows."""
        if self.rows.all():
            return variable
        return replace(variable, values=np.where(self.rows, variable.values, np.nan))


@once_for_each_split
def training_rows(data: Data) -> Mask:
    return rows_on(data, [0])


@once_for_each_split
def pooled_scopes(data: Data) -> list[Scope]:
    """All rows, and then the parts of them in which training and scored rows were pooled.

    An external set often arrives after the features were made, and rows are often excluded before.
    """
    scopes = [Scope(np.ones(data.examples.count, dtype=bool), Text("all rows"))]
    if not (data.split and data.split.sides) or data.cv is not None:
        return scopes
    is_placed = rows_on(data, range(len(data.split.sides)))
    parts = [Scope(is_placed, Text("all rows that are on a side"))]
    # With no internal score, the rows that are not external are the training rows.
    if 0 < len(data.split.external) < len(data.split.test_sets()):
        is_internal = ~rows_on(data, data.split.external)
        parts.append(Scope(is_internal, Text("all rows that are not external")))
        parts.append(Scope(is_internal & is_placed, Text("all rows of the internal sides")))
    for part in parts:
        if part.rows.any() and not any(np.array_equal(part.rows, one.rows) for one in scopes):
            scopes.append(part)
    return scopes


@once_for_each_split
def labelled_scopes(data: Data) -> list[Scope]:
    """For a step that reads labels. That leaks too if it is fitted anew on a test set alone."""
    scopes = list(pooled_scopes(data))
    if not data.split or data.split.fault:
        return scopes
    for name, sides in data.split.test_sets().items():
        if len(sides) == 1:
            says = Text("the rows of {side}", side=Name(name))
            scopes.append(Scope(rows_on(data, sides), says, is_one_side=True))
    return scopes

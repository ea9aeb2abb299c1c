"""Columns that name rows or entities, and whether the names predict the target."""

from dataclasses import replace

import numpy as np

from knowable.stats.cross_validation import CrossValidator, Fit
from knowable.stats.variables import Variable
from knowable.tables.column_names import names_identifier

_FEWEST_VALUES = 20
_NEARLY_UNIQUE = 0.95


def is_identifier(variable: Variable, table_rows: int) -> bool:
    distinct, present = len(variable.levels), int((~variable.missing).sum())
    if distinct < _FEWEST_VALUES or variable.kind in ("time", "text") or not variable.whole:
        return False
    if names_identifier(variable.name):
        return True
    if distinct < _NEARLY_UNIQUE * present or present < len(variable.values) / 2:
        return False
    if variable.kind == "number":
        # Amounts can all differ too, but then they are spread far more thinly than a count of rows.
        return bool(distinct == present and np.ptp(variable.levels) <= 2 * table_rows)
    return all(" " not in label and any(map(str.isdigit, label)) for label in variable.labels[:100])


def by_identifier(validator: CrossValidator, variable: Variable) -> Fit:
    """The better of knowing the very identifier, and of knowing where it sorts."""
    in_order = variable
    if not variable.ordered:
        ranks = np.append(np.argsort(np.argsort(np.array(variable.labels, dtype=object))), np.nan)
        positions = np.nan_to_num(variable.values, nan=-1).astype(int)
        in_order = replace(variable, kind="number", values=ranks[positions], labels=())
    return max(
        validator.look_up(variable.codes), validator.alone(in_order), key=lambda fit: fit.skill
    )

"""Finds the columns that name rows or entities, and tests whether the names predict the target."""

from dataclasses import replace

import numpy as np

from knowable.checks.splits._clusters import crossing
from knowable.stats.cross_validation import CrossValidator, Fit
from knowable.stats.graphs import join
from knowable.stats.variables import Variable, look_up
from knowable.tables import Data
from knowable.tables.column_names import names_identifier
from knowable.tables.in_memory import load

# An identifier should have no skill at all, so a little is enough to flag one that is a feature.
_LEAST_SKILL_OF_FEATURE = 0.05
# A declared key is kept from the model, and often predicts a little because labels drift over
# time. A judgement: it is flagged only for far more skill than a drift would give.
_LEAST_SKILL_OF_KEY = 0.3
# A column with fewer values is a category, even if it is named like `store_id`.
_FEWEST_VALUES = 20
# The share of a code's values that must differ. It is below 1 since a few rows may be repeated.
_NEARLY_UNIQUE = 0.95


def find_telling_identifiers(data: Data, validator: CrossValidator) -> dict[Variable, Fit]:
    """The identifiers that predict the target. One that is no feature has to do so strongly."""
    examples = data.examples
    # A saved index is no feature here, but it is one for whoever reads the file with pandas.
    declared = {*examples.key, *examples.saved_indexes}
    declared |= {part for unit in examples.units if unit.role != "group" for part in unit.columns}
    declared -= {examples.time_column, *examples.features}
    keys = [column for column in examples.table.columns if column in declared]
    features = [feature for feature in validator.features if is_identifier(feature, examples.count)]
    least_skills = dict.fromkeys(features, _LEAST_SKILL_OF_FEATURE)
    for key in load(data, keys, validator.sample.rows):
        if key.varies and key.kind != "time":
            least_skills[key] = _LEAST_SKILL_OF_KEY
    telling = {}
    for variable, least_skill in least_skills.items():
        fit = _fit_by_value_or_order(validator, variable)
        judge = validator
        if fit.skill >= least_skill and _is_kept_whole(data, variable):
            # No held-out identifier was seen in training, so only their order could tell.
            units = join(len(variable.codes), [validator.sample.units, variable.codes])
            judge = CrossValidator(replace(validator.sample, units=units))
            fit = _fit_by_value_or_order(judge, variable)
        if fit.skill >= least_skill and judge.surely_better(fit, judge.baseline):
            telling[variable] = fit
    return telling


def _is_kept_whole(data: Data, variable: Variable) -> bool:
    """Whether it repeats, and the study's split has all rows of each value on one side."""
    if not data.split or data.split.fault or variable.missing.any():
        return False
    repeats = len(variable.levels) < len(variable.values)
    return repeats and not len(crossing(data, load(data, [variable.column])[0].codes))


def is_identifier(variable: Variable, table_rows: int) -> bool:
    """Whether the column is named like an identifier, numbers the rows, or is a unique code."""
    distinct, present = len(variable.levels), int((~variable.missing).sum())
    if distinct < _FEWEST_VALUES or variable.kind in ("time", "text") or not variable.whole:
        return False
    if names_identifier(variable.name):
        return True
    # A column that is empty on most rows does not name the rows.
    if distinct < _NEARLY_UNIQUE * present or present < len(variable.values) / 2:
        return False
    if variable.kind == "number":
        # Amounts can all differ too, but then they are spread far more thinly than row numbers.
        # Twice the number of rows allows for a table that has lost half of its rows.
        return bool(distinct == present and np.ptp(variable.levels) <= 2 * table_rows)
    # A code has a digit and no space. Codes share one format, so a hundred of them show it.
    return all(" " not in label and any(map(str.isdigit, label)) for label in variable.labels[:100])


def _fit_by_value_or_order(validator: CrossValidator, variable: Variable) -> Fit:
    """The better of knowing the very identifier, and of knowing where it sorts."""
    in_order = variable
    if not variable.ordered:
        ranks = np.argsort(np.argsort(np.array(variable.labels, dtype=object))).astype(float)
        values = look_up(ranks, variable.values)
        in_order = replace(variable, kind="number", values=values, labels=())
    fits = validator.look_up(variable.codes), validator.alone(in_order)
    return max(fits, key=lambda fit: fit.skill)

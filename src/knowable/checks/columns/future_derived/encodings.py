"""Target encodings that were computed over every row: plain, smoothed, or leave-one-out."""

from collections.abc import Iterator, Sequence

import numpy as np

from knowable.findings import Figure, Name, Text
from knowable.stats.variables import Floats, Ints, Variable
from knowable.tables import Data
from knowable.tables.in_memory import load, whole_target

from .formula import (
    FEWEST_ROWS,
    Formula,
    Reads,
    agrees,
    are_few,
    tolerance,
)
from .scalings import training_rows

# Means that lie within a few steps of rounding of each other would fit any column near them.
_FEWEST_STEPS = 20


def find_encodings(data: Data, glimpse: Sequence[Variable], rows: Ints) -> list[Formula]:
    """`glimpse` holds the features at `rows`, and shortlists those that are worth reading whole."""
    examples, target = data.examples, whole_target(data)
    if target.variable.ordered:
        labels = [target.variable.values]
    else:
        labels = [target.y, 1 - target.y] if target.is_binary else []
    if data.split and not np.delete(~target.variable.missing, training_rows(data)).any():
        # No held-out row has a label, so the mean over all rows is that over the training rows.
        return []
    roles = [unit.column for unit in examples.units] + ([examples.site] if examples.site else [])
    keys = [
        key
        for key in (*glimpse, *load(data, roles, rows))
        if 1 < len(key.levels) <= 0.8 * len(rows)
    ]
    found: dict[Variable, Formula] = {}
    for y in (y for y in labels if np.sum(~np.isnan(y)) >= FEWEST_ROWS):
        for part in (one for one in glimpse if one not in found and _could_be_a_mean(one, y)):
            fitting = [
                key for key in keys if key is not part and _follows(part, key.codes, y[rows])
            ]
            if not fitting and part not in keys:
                continue
            (whole,) = load(data, [part.column])
            # Without the category in the table, the encoding's own values still group the rows.
            tried = [*load(data, [key.column for key in fitting]), whole]
            formulas = (
                formula
                for key in tried
                for formula in _reproduce(whole, key, y, target.variable.name)
            )
            if formula := min(formulas, key=lambda formula: formula.misses, default=None):
                found[part] = formula
    return list(found.values())


def _could_be_a_mean(variable: Variable, y: Floats) -> bool:
    if variable.kind != "number" or variable.whole or len(variable.levels) < 2:
        return False
    values = variable.values[~variable.missing]
    inside = values[(np.nanmin(y) <= values) & (values <= np.nanmax(y))]
    if not len(inside) or not are_few(len(values) - len(inside), len(values)):
        return False
    return bool(abs(inside.mean() - np.nanmean(y)) < 0.5 * np.nanstd(y))


def _follows(variable: Variable, groups: Ints, y: Floats) -> bool:
    """Whether, within each group, the column is constant or never rises with the row's own label."""
    known = np.flatnonzero(~variable.missing & ~np.isnan(y))[:2000]
    order = known[np.lexsort((y[known], groups[known]))]
    same = np.diff(groups[order]) == 0
    steps, label_steps = np.diff(variable.values[order])[same], np.diff(y[order])[same]
    slack = 2 * tolerance(variable)[order[1:]][same]
    against = (steps > slack) | ((label_steps == 0) & (steps < -slack))
    # One odd cell spoils the step to it and the step from it.
    return bool(len(steps) > 2 * against.sum() and are_few(against.sum() / 2, len(steps)))


def _reproduce(variable: Variable, key: Variable, y: Floats, target: str) -> Iterator[Formula]:
    labelled = ~np.isnan(y)
    own, overall = np.nan_to_num(y), np.nanmean(y)
    sizes, sums = (
        np.bincount(key.codes, weights).astype(float)[key.codes] for weights in (labelled, own)
    )
    compared = labelled & ~variable.missing & ~key.missing
    names = {
        "target": Name(target),
        "key": Name(key.name)
        if key is not variable
        else "category, which is no longer in the table",
    }

    least_spread = _FEWEST_STEPS * np.median(tolerance(variable))

    def matching(total: Floats, count: Floats, says: Text) -> Iterator[Formula]:
        rows = compared & (count > 0)
        computed = total / np.where(count > 0, count, np.nan)
        same = agrees(variable, computed, rows)[0]
        misses = int(rows.sum() - same.sum())
        if same.sum() < FEWEST_ROWS or not are_few(misses, rows.sum()):
            return
        # A column that is simply the target is no encoding, and nor is a constant.
        if np.ptp(computed[same]) > least_spread and not np.allclose(computed[same], y[same]):
            source = None if key is variable else key.column
            yield Formula(
                variable.column,
                says,
                Reads.ALL_ROWS,
                int(same.sum()),
                source,
                misses=misses,
                from_target=True,
            )

    mean = "the mean of {target} over all rows with the same {key}"
    yield from matching(sums, sizes, Text(f"a target encoding: {mean}", **names))
    if key is variable:
        return
    says = Text(f"a leave-one-out target encoding: {mean}, but for the row itself", **names)
    yield from matching(sums - own, sizes - 1, says)
    # (sum + m * overall) / (size + m) is linear in m once multiplied out.
    pull, gap = (variable.values - overall)[compared], (sums - sizes * variable.values)[compared]
    if not pull.any():
        return
    # Least squares sees through rounding, and the median through an odd cell.
    weights = float(pull @ gap / (pull @ pull)), float(np.median(gap[pull != 0] / pull[pull != 0]))
    smoothed = f"a target encoding: {mean}, smoothed with weight {{weight}}"
    for weight in dict.fromkeys([*map(round, weights), *weights]):
        if weight > 0:
            says = Text(smoothed, **names, weight=Figure(weight, 1))
            yield from matching(sums + weight * overall, sizes + weight, says)

"""Target encodings that were computed over every row: plain, smoothed, or leave-one-out."""

from collections.abc import Iterator, Sequence

import numpy as np

from knowable.findings import Figure, Name, Text
from knowable.learning.derived.formula import Formula, Reads, agrees
from knowable.learning.sample import load, whole_target
from knowable.learning.variables import Floats, Ints, Variable
from knowable.tables import Data

_FEWEST_ROWS = 20


def find_encodings(data: Data, glimpse: Sequence[Variable], rows: Ints) -> list[Formula]:
    """`glimpse` holds the features at `rows`, and shortlists those that are worth reading whole."""
    examples, target = data.examples, whole_target(data)
    if target.variable.ordered:
        labels = [target.variable.values]
    else:
        labels = [target.y, 1 - target.y] if target.kind == "binary" else []
    roles = [unit.column for unit in examples.units] + ([examples.site] if examples.site else [])
    keys = [
        key
        for key in (*glimpse, *load(data, roles, rows))
        if 1 < len(key.levels) <= 0.8 * len(rows)
    ]
    found: dict[Variable, Formula] = {}
    for y in (y for y in labels if np.sum(~np.isnan(y)) >= _FEWEST_ROWS):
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
            if formula := next(formulas, None):
                found[part] = formula
    return list(found.values())


def _could_be_a_mean(variable: Variable, y: Floats) -> bool:
    if variable.kind != "number" or variable.whole or len(variable.levels) < 2:
        return False
    inside = np.nanmin(y) <= variable.levels[0] and variable.levels[-1] <= np.nanmax(y)
    return bool(inside and abs(np.nanmean(variable.values) - np.nanmean(y)) < 0.5 * np.nanstd(y))


def _follows(variable: Variable, groups: Ints, y: Floats) -> bool:
    """Whether, within each group, the column is constant or never rises with the row's own label."""
    known = np.flatnonzero(~variable.missing & ~np.isnan(y))[:2000]
    order = known[np.lexsort((y[known], groups[known]))]
    same = np.diff(groups[order]) == 0
    steps, label_steps = np.diff(variable.values[order])[same], np.diff(y[order])[same]
    tolerance = 2 * variable.rounding
    return bool(
        same.any() and np.all(steps <= tolerance) and np.all(steps[label_steps == 0] >= -tolerance)
    )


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

    def matches(total: Floats, count: Floats) -> int:
        rows = compared & (count > 0)
        computed = total / np.where(count > 0, count, np.nan)
        # A column that is simply the target is no encoding, and nor is a constant.
        informative = rows.sum() >= _FEWEST_ROWS and np.ptp(computed[rows]) > 20 * variable.rounding
        exact = informative and np.all(agrees(variable, computed)[rows])
        return int(rows.sum()) if exact and not np.allclose(computed[rows], y[rows]) else 0

    def formula(template: str, rows: int, **more: Figure) -> Formula:
        source = None if key is variable else key.column
        return Formula(
            variable.column, Text(template, **names, **more), Reads.ALL_ROWS, rows, source
        )

    mean = "the mean of {target} over all rows with the same {key}"
    if rows := matches(sums, sizes):
        yield formula(f"a target encoding: {mean}", rows)
    if key is variable:
        return
    if rows := matches(sums - own, sizes - 1):
        yield formula(f"a leave-one-out target encoding: {mean}, but for the row itself", rows)
    # (sum + m * overall) / (size + m) is linear in m once multiplied out.
    pull, gap = (variable.values - overall)[compared], (sums - sizes * variable.values)[compared]
    weight = float(pull @ gap / (pull @ pull)) if pull.any() else 0
    for smoothing in (round(weight), weight):
        if smoothing > 0 and (rows := matches(sums + smoothing * overall, sizes + smoothing)):
            smoothed = f"a target encoding: {mean}, smoothed with weight {{weight}}"
            yield formula(smoothed, rows, weight=Figure(smoothing, 1))

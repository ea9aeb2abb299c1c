"""Pairs a column whose gaps were filled with the raw column that still has them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from knowable.engines import Column
from knowable.stats.variables import Variable, look_up
from knowable.tables import Data

from .formula import tolerance

# Two columns are first compared on this many rows, which rules out nearly every pair at once.
_ROWS_COMPARED = 12
# A pair may differ on this share of the raw values, as when a few outliers were replaced too.
_MOST_CHANGED = 0.02
# A raw column's commonest category is among this many of the commonest once its gaps are filled.
_LABELS_COMPARED = 12


def raw_columns(
    features: Sequence[Variable], columns: Sequence[Variable]
) -> dict[Variable, list[Variable]]:
    """For each feature, those of `columns` that it equals where they have values, and fills elsewhere."""
    with_gaps = [raw for raw in columns if raw.missing.any() and len(raw.levels) > 1]
    if not (features and with_gaps):
        return {}
    values = np.array([feature.values for feature in features])
    slack = np.array([tolerance(feature) for feature in features])
    pairs: dict[Variable, list[Variable]] = {}
    for raw in with_gaps:
        present = np.flatnonzero(~raw.missing)
        few = present[:: len(present) // _ROWS_COMPARED + 1]
        differences = np.sum(~(np.abs(values[:, few] - raw.values[few]) <= slack[:, few]), axis=1)
        for index in np.flatnonzero(differences <= 1).tolist():
            same = np.abs(values[index] - raw.values) <= slack[index]
            fills_gaps = np.any(raw.missing & ~features[index].missing)
            if fills_gaps and same[present].mean() >= 1 - _MOST_CHANGED:
                pairs.setdefault(features[index], []).append(raw)
    return pairs


def ignored_columns(data: Data) -> list[Column]:
    """A raw column is often ignored, so that only its filled form reaches the model."""
    examples = data.examples
    return [examples.table.column(name, "examples.ignore") for name in examples.spec.ignore]


def in_codes_of(feature: Variable, raw: Variable) -> Variable:
    """A column of categories with the feature's numbers for them, and -1 for any that it lacks."""
    if raw.ordered:
        return raw
    codes = {label: float(code) for code, label in enumerate(feature.labels)}
    numbers = np.array([codes.get(label, -1.0) for label in raw.labels])
    return replace(raw, values=look_up(numbers, raw.values), labels=feature.labels)


def raws_of_features(
    features: Sequence[Variable], ignored: Sequence[Variable]
) -> dict[Variable, list[Variable]]:
    """The raw columns of numbers and of categories, among the features and the ignored columns."""
    numbers = [each for each in (*features, *ignored) if each.kind == "number"]
    categories = [each for each in (*features, *ignored) if each.kind == "category"]
    pairs = raw_columns(numbers, numbers) | _raw_categories(categories)
    return {feature: pairs[feature] for feature in features if feature in pairs}


def _raw_categories(columns: Sequence[Variable]) -> dict[Variable, list[Variable]]:
    """The same as `raw_columns`, among columns of categories."""
    by_commonest: dict[str, list[Variable]] = {}
    for column in columns:
        for label in column.labels[:_LABELS_COMPARED]:
            by_commonest.setdefault(label, []).append(column)
    pairs: dict[Variable, list[Variable]] = {}
    for raw in columns:
        if not raw.missing.any() or len(raw.levels) < 2:
            continue
        for feature in by_commonest[raw.labels[0]]:
            if np.any(raw.missing & ~feature.missing):
                same = in_codes_of(feature, raw).values == feature.values
                if same[~raw.missing].mean() >= 1 - _MOST_CHANGED:
                    pairs.setdefault(feature, []).append(raw)
    return pairs

"""Pairs a column whose gaps were filled with the raw column that still has them."""

from collections.abc import Sequence

import numpy as np

from knowable.stats.variables import Variable

from .formula import tolerance

# Two columns are first compared on this many rows, which rules out nearly every pair at once.
_ROWS_COMPARED = 12
# A pair may differ on this share of the raw values, as when a few outliers were replaced too.
_MOST_CHANGED = 0.02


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

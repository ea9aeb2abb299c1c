"""Draws the sample of rows that a model is fitted on, and gives its features as they stood."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from knowable.engines import Column
from knowable.stats.sample import Sample, favour_rare_classes, identical_units, whole_units
from knowable.stats.variables import Ints, Mask, Variable
from knowable.tables import Data
from knowable.tables.column_availability import availability
from knowable.tables.elements import whole
from knowable.tables.in_memory import fetch_floats, load, unit_numbers, whole_target


def draw(
    data: Data,
    eligible: Mask,
    most_rows: int,
    *,
    favour_rare: bool = False,
    units: Ints | None = None,
    columns: Sequence[Column] | None = None,
) -> Sample:
    """Up to `most_rows` of the eligible rows, in whole `units` or entities, with `columns` or every feature."""
    examples, target = data.examples, whole_target(data)
    unit = next((unit for unit in examples.units if unit.role != "group"), None)
    known = unit or units is not None
    if units is None:
        units = unit_numbers(data, unit.sql) if unit else np.arange(examples.count)
    rows = np.flatnonzero(eligible)
    if len(rows) > most_rows:
        rare = favour_rare and target.has_classes
        weights = favour_rare_classes(target.y[rows]) if rare else np.ones(len(rows))
        rows = rows[whole_units(units[rows], weights, most_rows, data.seed)]
    features = tuple(load(data, examples.features if columns is None else columns, rows))
    together = units[rows] if known else identical_units(features, len(rows))
    return Sample(rows, features, target.take(rows), together, data.seed)


def as_it_stood(data: Data, sample: Sample, feature: Variable, offset: int) -> Variable:
    """The feature at a moment `offset` from the examples' time: empty where it was not known yet."""
    column = whole(feature.column)
    spec, known = data.examples.bins.get(column), availability(data, column, offset)
    if not known:
        hidden = spec and spec.bin == "at" and offset < 0
        return replace(feature, values=np.full(len(sample), np.nan)) if hidden else feature
    sql = known.as_it_stood or f"CASE WHEN NOT {known.late} THEN 1 END"
    rows = f"{data.examples.rows} ORDER BY row_no"
    values = fetch_floats(data, f"CAST({sql} AS DOUBLE)", rows)[sample.rows]
    return replace(feature, values=values if known.as_it_stood else values * feature.values)

"""Runs each search, and keeps one formula for each feature."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from knowable.engines import Column
from knowable.stats.sample import whole_units
from knowable.stats.variables import Ints, Variable
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.in_memory import load, unit_numbers

from .aggregates import find_aggregates
from .average_fills import find_average_fills
from .class_fills import find_class_fills
from .countdowns import find_countdowns
from .encodings import find_encodings
from .filters import find_filters
from .formula import Formula, Reads, tolerance
from .interpolation import find_interpolations
from .named_lags import through_named_lags
from .ordering import whole_column
from .panels import undeclared_panel
from .range_scalings import find_range_scalings
from .raw_columns import ignored_columns, raws_of_features
from .residuals import find_residuals
from .scalings import find_scalings
from .time_windows import find_time_windows
from .windows import find_windows

# A sample of this many rows shortlists encodings and scalings, which are then tried on every row.
# It is quick to read, and still holds several rows of each common category.
_SAMPLE_ROWS = 3000


def sample_of(data: Data) -> tuple[list[Variable], Ints]:
    """The features on some rows, and those rows."""
    examples, entities = data.examples, unit_numbers(data, "entity")
    rows = whole_units(entities, np.ones(examples.count), _SAMPLE_ROWS, data.seed)
    return load(data, examples.features, rows), rows


@once
def find_formulas(data: Data) -> list[Formula]:
    examples = data.examples
    sample, rows = sample_of(data)
    encodings = find_encodings(data, sample, rows) if examples.target else []
    scalings = find_scalings(data, sample, rows) + find_range_scalings(data, sample, rows)
    # Of formulas that fit equally well the first says most, and so does one that names its source.
    # A z-score within each month, for one, is also a z-score of the whole sample.
    of_entities = [formula for formula in scalings if formula.reads is Reads.WHOLE_ENTITY]
    formulas = encodings + of_entities + find_aggregates(data) + find_countdowns(data)
    formulas.sort(key=lambda formula: formula.source is None)
    formulas += scalings
    ignored = load(data, ignored_columns(data), rows)
    raws = raws_of_features(sample, ignored)
    formulas += find_class_fills(data, sample, ignored, raws, rows) if examples.target else []
    filled = [(each.column, raw[0].column) for each, raw in raws.items() if each.kind == "number"]
    formulas += find_average_fills(data, filled)
    if examples.time_column:
        # Series that the study does not declare are searched first, since their rows have an order.
        if panel := undeclared_panel(data):
            grouped = find_aggregates(panel) + find_average_fills(panel, filled)
            within = _over_time(panel, formulas + grouped)
            formulas = [each if each in formulas else replace(each, panel=panel) for each in within]
        formulas = _over_time(data, formulas)
    best = _best(formulas)
    from_target = {column for column in best if best[column].from_target}
    return [
        replace(formula, from_target=True) if formula.source in from_target else formula
        for formula in _with_residuals(data, list(best.values()))
    ]


def _over_time(data: Data, known: list[Formula]) -> list[Formula]:
    """The `known` formulas, and those that follow a series."""
    windows = find_windows(data)
    windows += find_time_windows(data, _best(known + windows))
    formulas = known + through_named_lags(data, windows, _best(known + windows))
    # A residual can have a mean of 0 in each entity, and its filter says more than that.
    formulas = find_filters(data, _best(formulas)) + formulas
    formulas += through_named_lags(data, find_residuals(data, _best(formulas)), _best(formulas))
    return formulas + find_interpolations(data, _best(formulas))


def _best(formulas: Sequence[Formula]) -> dict[Column, Formula]:
    """A formula that leaks comes first, and then an exact one.

    So a z-score of the whole sample stays one, although it is also the lag of another.
    """
    best: dict[Column, Formula] = {}
    for formula in sorted(formulas, key=lambda each: (each.reads is Reads.PAST, not each.is_exact)):
        best.setdefault(formula.column, formula)
    return best


def _with_residuals(data: Data, formulas: Sequence[Formula]) -> list[Formula]:
    """Marks each feature that adds up to its source with another, since the two have one cause."""
    by_source: dict[Column, list[Formula]] = {}
    for formula in formulas:
        if formula.source and formula.reads is not Reads.PAST and not formula.encoding:
            by_source.setdefault(formula.source, []).append(formula)
    marked = {formula.column: formula for formula in formulas}
    for source, alike in by_source.items():
        if len(alike) < 2:
            continue
        raw = whole_column(data, source)
        rows = np.flatnonzero(~raw.missing)
        rows = rows[:: len(rows) // _SAMPLE_ROWS + 1]
        parts = [whole_column(data, formula.column).take(rows) for formula in alike]
        # The smooth part keeps the source's level, so it is the further from zero.
        parts.sort(key=lambda part: -np.nansum(np.abs(part.values)))
        for smooth, rest in combinations(parts, 2):
            left = np.abs(raw.values[rows] - smooth.values - rest.values)
            slack = tolerance(smooth) + tolerance(rest) + tolerance(raw.take(rows))
            adds_up = np.any(left <= slack) and not np.any(left > slack)
            first, second = marked[smooth.column], marked[rest.column]
            if adds_up and not first.rest_of and (first.is_exact or not second.is_exact):
                marked[rest.column] = replace(second, rest_of=smooth.column)
    return list(marked.values())

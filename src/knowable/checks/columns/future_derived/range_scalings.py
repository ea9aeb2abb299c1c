"""Finds min-max and robust scalings that were fitted on every row.

A min-max scaling runs from exactly 0 to exactly 1, and a robust one has median 0 and quartiles 1
apart. If the training rows alone show that too, the held-out rows made no difference.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np

from knowable.checks.columns._batches import load_in_batches
from knowable.engines import Column
from knowable.findings import Name, Text
from knowable.findings.repairs import Refitted
from knowable.stats.variables import Floats, Fold, Ints, Variable
from knowable.tables import Data
from knowable.tables.in_memory import load
from knowable.tables.row_times import moments
from knowable.tables.vocabulary import Words

from .formula import FEWEST_ROWS, LOST_SOURCE, Formula, Mended, Reads, tolerance
from .groups import Groups, Summary
from .row_numbers import counts_waves
from .scalings import COARSEST_ROUNDING, WHOLE_SAMPLE, possible_sources, source_of
from .scopes import Scope, pooled_scopes, training_rows

# With fewer values a column is a grade or a code, whose ends are known in advance.
_FEWEST_VALUES = 8
# With no source beside it, a column must be this unlikely to have met the marks by chance.
_MOST_CHANCE = 1e-3
# Or else the table must have this many columns that meet them, and they must be most of its quantities.
_FEWEST_COLUMNS = 3
_MOST_COLUMNS_SHARE = 0.8
# A clip is met by exactly one row at most 37% of the time. This many such ends take three columns.
_FEWEST_LONE_ENDS = 6
_SCALED = Words("scaled, rescaled, norm, normed, normali?ed, minmax, min max")
# The spacing of values near a mark is taken over this many of them.
_NEAREST = 5
# A column with fewer different values than this share of its rows has values that repeat.
_DISTINCT_SHARE = 0.95
# Where scores, percentages, bytes and the parts of a calendar or a clock end.
_KNOWN_MAXIMA = (1, 10, 12, 23, 31, 52, 59, 100, 255, 365, 366, 1000)


@dataclass(frozen=True)
class _Scaler:
    name: str
    says: str
    low: float
    high: float
    """The quantiles that it maps to a `width` apart."""
    anchor: float
    """The quantile that it maps to `origin`."""
    origin: float = 0
    width: float = 1

    def fit(self, values: Floats) -> tuple[float, float]:
        """The anchor's value and the spread."""
        if not self.low:
            return float(np.nanmin(values)), float(np.nanmax(values) - np.nanmin(values))
        low, high, anchor = np.nanquantile(values, [self.low, self.high, self.anchor])
        return float(anchor), float(high - low)

    def gives(self, values: Floats, rounding: float) -> bool:
        if np.isnan(values).all():
            return False
        anchor, spread = self.fit(values)
        # A robust scaler's quantiles lie between stored values, and the ends of a range are exact.
        slack = 1e-6 + (rounding if self.low else 0)
        return abs(anchor - self.origin) <= slack and abs(spread - self.width) <= 2 * slack

    def scale(self, values: Floats, fitted_on: Floats) -> Floats:
        anchor, spread = self.fit(fitted_on)
        return (values - anchor) / (spread or 1) * self.width + self.origin


_Scaled = list[tuple[Variable, _Scaler]]
_SCALERS = (
    _Scaler("min-max scaling", "(x - min) / (max - min)", 0, 1, 0),
    _Scaler("min-max scaling", "2 * (x - min) / (max - min) - 1", 0, 1, 0, origin=-1, width=2),
    _Scaler("robust scaling", "(x - median) / IQR", 0.25, 0.75, 0.5),
)


def find_range_scalings(data: Data, sample: Sequence[Variable], rows: Ints) -> list[Formula]:
    """`sample` holds the features at `rows`, and shortlists those that are worth reading whole."""
    formulas: dict[Column, Formula] = {}
    sources = possible_sources(data, sample, rows)
    for scope, scaled in _scaled_columns(data, sample).items():
        for formula in _scalings_within(data, sample, sources, scope, scaled):
            formulas.setdefault(formula.column, formula)
    return list(formulas.values())


def _scalings_within(
    data: Data,
    sample: Sequence[Variable],
    sources: Sequence[Variable],
    scope: Scope,
    scaled: _Scaled,
) -> list[Formula]:
    sampled = {each.column: each for each in sample}
    quantities = [
        each for each in sample if each.kind == "number" and len(each.levels) >= _FEWEST_VALUES
    ]
    is_scaled_table = len(scaled) >= max(_FEWEST_COLUMNS, _MOST_COLUMNS_SHARE * len(quantities))
    if is_scaled_table:
        # A table of shares or of scores from 0 to 1 is no scaled one. Its columns pile up at the ends.
        is_scaled_table = prod(_chance(*each) for each in scaled) < _MOST_CHANCE
    lone_ends = sum(_lone_ends(feature) for feature, scaler in scaled if not scaler.low)
    formulas = []
    for feature, scaler in scaled:
        if _fits_training(data, feature, scaler):
            continue
        if _is_scaled_at_each_moment(data, feature, scaler) or counts_waves(data, feature):
            continue
        others = [each for each in sources if all(each.column != done.column for done, _ in scaled)]
        one_group = np.zeros(len(sampled[feature.column].values), dtype=np.intp)
        source = source_of(sampled[feature.column], others, one_group, exact=True)
        if source and _has_known_ends(data, source, scaler):
            continue
        is_shown_by_source = source and data.split
        is_shown_by_digits = _chance(feature, scaler) < _MOST_CHANCE and (
            # A clip gives an exact 0 or 1 too, but nothing else gives exact quartiles.
            scaler.low or source or feature.name in _SCALED or lone_ends >= _FEWEST_LONE_ENDS
        )
        if not (is_shown_by_source or is_scaled_table or is_shown_by_digits):
            continue
        says = Text(
            "a {scaler} over {scope}: {formula}, where x is {source}",
            scope=WHOLE_SAMPLE if scope.rows.all() else scope.says,
            scaler=scaler.name,
            formula=scaler.says,
            source=Name(source.name) if source else LOST_SOURCE,
        )
        formula = Formula(
            feature.column, says, Reads.ALL_ROWS, int(np.sum(~feature.missing)), source
        )
        from_target = source is not None and source == data.examples.target
        formula = replace(formula, from_target=from_target, scaling=scaler.name)
        formulas.append(
            replace(formula, mend=partial(_refitted, data, feature.column, scaler, source))
        )
    return formulas


def range_scaled_on_training(data: Data, sample: Sequence[Variable]) -> dict[Column, Mended]:
    """The scalings that were rightly fitted on the training rows, each fitted anew for any split."""
    training, refitted = training_rows(data), {}
    for feature in load_in_batches(
        data, [each.column for each in sample if _could_be_scaled(each)]
    ):
        for scaler in _SCALERS:
            seen = feature.take(training)
            if _fits_training(data, feature, scaler) and _chance(seen, scaler) < _MOST_CHANCE:
                refitted[feature.column] = _refitted(data, feature.column, scaler, None)
    return refitted


def _scaled_columns(data: Data, sample: Sequence[Variable]) -> dict[Scope, _Scaled]:
    """For each scope, the columns that meet a scaler's marks on its rows."""
    rounding = {each.column: _rounding(each) for each in sample if _could_be_scaled(each)}
    scaled: dict[Scope, _Scaled] = {scope: [] for scope in pooled_scopes(data)}
    for feature in load_in_batches(data, list(rounding)):
        for scope, found in scaled.items():
            part = scope.of(feature)
            found += [
                (part, one) for one in _SCALERS if one.gives(part.values, rounding[part.column])
            ]
    return scaled


def _could_be_scaled(sampled: Variable) -> bool:
    if sampled.kind != "number" or sampled.whole or len(sampled.levels) < _FEWEST_VALUES:
        return False
    if np.sum(~sampled.missing) < FEWEST_ROWS or _rounding(sampled) > COARSEST_ROUNDING:
        return False
    # The bounds are wide, since this is a sample, and the scaler may have seen only some of it.
    low, middle, high = np.nanquantile(sampled.values, [0.25, 0.5, 0.75])
    return bool(low >= -1 and high <= 1) or bool(abs(middle) < 0.3 and 0.75 < high - low < 1.3)


def _rounding(variable: Variable) -> float:
    """How far rounding can have moved a value of about 1."""
    return float(np.quantile(tolerance(variable)[~variable.missing], 0.75))


def _fits_training(data: Data, feature: Variable, scaler: _Scaler) -> bool:
    if not data.split:
        return False
    return scaler.gives(feature.values[training_rows(data)], _rounding(feature))


def _chance(feature: Variable, scaler: _Scaler) -> float:
    """Roughly how likely an unscaled column with such values is to meet both marks."""
    ordered = np.sort(feature.values[~feature.missing])
    step = 2 * _rounding(feature)
    if len(feature.levels) < _DISTINCT_SHARE * len(ordered):
        # Values that repeat, such as ratios of small counts, meet round numbers far more often.
        step = max(step, float(np.median(np.diff(feature.levels))))
    if scaler.low:
        # The median and the quartiles of a sample vary by about one part in the root of its size.
        return float(min(1, step * np.sqrt(len(ordered))) ** 2)
    if ordered[0] == ordered[1] and ordered[-1] == ordered[-2]:
        return 1.0
    chance = 1.0
    for end in (ordered[: _NEAREST + 1], ordered[-_NEAREST - 1 :]):
        # A floor or a cap is met by many rows, and an extreme by one.
        is_floor = np.sum(np.isin(end, ordered[[0, -1]])) > 2
        chance *= 1 if is_floor else min(1, step * _NEAREST / np.ptp(end))
    return chance


def _lone_ends(feature: Variable) -> int:
    """How many of its two extremes are held by a single row."""
    # A word's weight or a share of a total is mostly 0, and exactly 1 in a row that has no other.
    if np.nanmedian(feature.values) == feature.levels[0]:
        return 0
    return sum(int(np.sum(feature.values == end) == 1) for end in feature.levels[[0, -1]])


def _has_known_ends(data: Data, source: Column, scaler: _Scaler) -> bool:
    """A percentage that is divided by 100, or an hour by 23, takes nothing from the data."""
    if scaler.low:
        return False
    levels = load(data, [source])[0].levels
    return levels[0] in (0, 1) and levels[-1] in _KNOWN_MAXIMA


def _is_scaled_at_each_moment(data: Data, feature: Variable, scaler: _Scaler) -> bool:
    """A scaling among the rows of each moment reads nothing later, and has the same ends overall."""
    if not data.examples.time_column:
        return False
    times = moments(data)
    rows = np.flatnonzero(~np.isnan(times))
    groups = Groups(rows, np.zeros_like(rows), times[rows]).same_moment
    summary = Summary(groups, feature.values[groups.order])
    spreads = summary.quantile(scaler.high) - summary.quantile(scaler.low)
    return bool(np.mean(np.abs(spreads - scaler.width) <= 2 * COARSEST_ROUNDING) > 0.5)


def _refitted(data: Data, column: Column, scaler: _Scaler, source: Column | None) -> Mended:
    """The scaling of a scaled column is that of the original, so the original is not needed."""
    values = load(data, [column])[0].values

    def fit(fold: Fold) -> Floats:
        seen = values[fold[0]]
        return values if np.isnan(seen).all() else scaler.scale(values, seen)

    says = Text("a {scaler} that is fitted on the training rows", scaler=scaler.name)
    return Refitted(says, fit, (source.name,) if source else ())

"""Finds features that hold a column against a centred window of itself: a residual, a ratio or a z-score.

Such a feature jumps when its source does. That shortlists the pairs, and the usual windows are then
computed at a few rows.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product

import numpy as np

from knowable.engines import Column
from knowable.findings import Name, Text
from knowable.findings.repairs import Rebuilt
from knowable.stats.variables import Floats, Ints, Variable
from knowable.tables import Data

from .formula import FEWEST_ROWS, Formula, Mended, Reads, is_settled, tolerance
from .matching import beyond_the_past
from .ordering import excerpt_of, in_series, in_table_order, of_the_same_entity, series_of
from .series import Series, Statistic, Window, centred_windows

# A feature and its source rise or fall together on most rows. This is the least correlation of that.
_LEAST_TOGETHER = 0.5
_SOURCES_TRIED = 3
_ANCHORS = 16
# A column of fewer values would equal some residual at the anchors by chance.
_FEWEST_VALUES = 10
_LEVELS: tuple[Statistic, ...] = ("mean", "median", "minimum", "maximum")
_SPREAD: Statistic = "standard deviation"


@dataclass(frozen=True)
class _Form:
    says: str
    function: Callable[[Floats, Floats, Floats], Floats]
    """Takes the source, the window's level and the window's spread."""

    def compute(self, values: Floats, level: Floats, spread: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            computed = self.function(values, level, spread)
        return np.where(np.isfinite(computed), computed, np.nan)

    def over(self, series: Series, window: Window, values: Floats) -> Floats:
        spread = series.evaluate(replace(window, statistic=_SPREAD), values)
        return self.compute(values, series.evaluate(window, values), spread)

    def describe(self, window: Window, source: Column) -> Text:
        return Text(self.says, source=Name(source.name), window=window.describe(Name(source.name)))


_FORMS = (
    _Form("{source} less {window}", lambda x, level, _: x - level),
    _Form("{window}, less {source}", lambda x, level, _: level - x),
    _Form("{source} as a share of {window}", lambda x, level, _: x / level),
    _Form("{source} relative to {window}", lambda x, level, _: x / level - 1),
    _Form("a z-score of {source} about {window}", lambda x, level, spread: (x - level) / spread),
)


def find_residuals(data: Data, known: Mapping[Column, Formula]) -> list[Formula]:
    """`known` are the formulas that other searches found. An exact one needs no further search."""
    if len(series_of(data).order) < FEWEST_ROWS:
        return []
    excerpt, windows = excerpt_of(data), centred_windows(_LEVELS)
    numbers = [
        each
        for each in excerpt.features
        if each.kind == "number" and len(each.levels) >= _FEWEST_VALUES
    ]

    @cache
    def at_anchors(source: Variable) -> tuple[Ints, Floats]:
        """The anchors, and there each form of each window."""
        anchors, spreads = _anchors(excerpt.series, source), centred_windows([_SPREAD])
        each = excerpt.series.evaluate_each([*windows, *spreads], source.values, anchors)
        level = np.array([each[window] for window in windows])
        spread = np.tile([each[window] for window in spreads], (len(_LEVELS), 1))
        values = source.values[anchors]
        return anchors, np.vstack([form.compute(values, level, spread) for form in _FORMS])

    tried, formulas = list(product(_FORMS, windows)), []
    for feature, source in _moving_together(excerpt.series, numbers):
        if is_settled(feature.column, known):
            continue
        anchors, computed = at_anchors(source)
        observed = feature.values[anchors]
        # A row is often its window's own median or extreme, and then every window gives 0 or 1.
        telling = ~np.isnan(observed) & ~np.isin(observed, (0, 1))
        slack = tolerance(feature)[anchors] + 1e-8 * np.abs(observed)
        hits = np.sum((np.abs(computed - observed) <= slack) & telling, axis=1)
        if hits.max() >= max(_ANCHORS / 4, telling.sum() / 2):
            form, window = tried[hits.argmax()]
            formulas.append(_confirm(data, feature.column, source.column, form, window, known))
    return list(filter(None, formulas))


def _moving_together(
    series: Series, columns: list[Variable]
) -> Iterator[tuple[Variable, Variable]]:
    if len(columns) < 2:
        return
    steps = series.steps(np.array([column.values for column in columns]))
    signs = np.nan_to_num(np.sign(steps))
    together = np.abs(signs @ signs.T) / np.maximum(np.abs(signs) @ np.abs(signs).T, FEWEST_ROWS)
    np.fill_diagonal(together, 0)
    for feature, shares in zip(columns, together, strict=True):
        likely = np.flatnonzero(shares >= _LEAST_TOGETHER)
        # Residuals of one source move more like each other than like it, and it mostly stands first.
        closest = likely[np.argsort(-shares[likely])[:_SOURCES_TRIED]]
        for index in dict.fromkeys([*likely[:_SOURCES_TRIED], *closest]):
            yield feature, columns[index]


def _anchors(series: Series, source: Variable) -> Ints:
    """Rows with a value, spread over the half that is furthest from the ends of an entity."""
    room = np.where(source.missing, -1, np.minimum(series.before, series.after))
    rows = np.flatnonzero(room >= np.median(room[room >= 0]))
    return np.random.default_rng(0).permutation(rows)[:_ANCHORS]


def _confirm(
    data: Data,
    column: Column,
    source: Column,
    form: _Form,
    window: Window,
    known: Mapping[Column, Formula],
) -> Formula | None:
    # A window over a lag may end in the past.
    lag = known[source].window if source in known else None
    if lag and lag.last + window.last <= 0:
        return None
    series = series_of(data)
    if np.mean(series.rows_until(0, inclusive=True) >= window.last) > 0.5:
        return None
    feature, values = in_series(data, column), in_series(data, source).values
    # At an entity's ends, each library fills in something different.
    inside = series.has(window.first) & series.has(window.last)
    computed = np.where(inside, form.over(series, window, values), np.nan)
    so_far = form.over(series, replace(window, last=0), values)
    if not (match := beyond_the_past(feature, computed, so_far, window.statistic)):
        return None
    says = of_the_same_entity(data, form.describe(window, source))
    mend = partial(_trailing, data, source, form, window)
    return Formula(column, says, Reads.LATER_ROWS, match[0], source, match[1], mend=mend)


def _trailing(data: Data, source: Column, form: _Form, window: Window) -> Mended:
    ending_here = window.ending_now
    values = form.over(series_of(data), ending_here, in_series(data, source).values)
    return Rebuilt(form.describe(ending_here, source), in_table_order(data, values), (source.name,))

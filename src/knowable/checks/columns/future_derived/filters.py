"""Finds features that are a linear filter of another column, with weights on later rows.

`filter_screen.py` shortlists pairs of columns, `filter_fit.py` recovers the weights, and
`smoothers.py` knows the filters whose weights never end. This module decides which of two columns was
made from the other, since a source can often be solved back from the later rows of its trailing filter.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from knowable.engines import Column
from knowable.findings import Name, Share, Text
from knowable.findings.repairs import Rebuilt
from knowable.stats.variables import Mask, Variable
from knowable.tables import Data
from knowable.tables.column_names import AHEAD, PAST
from knowable.tables.words import tokens

from .filter_fit import FilterFit, LinearFilter, fit_filter, shortest_filter, trends
from .filter_screen import Shortlist, shortlist
from .formula import FEWEST_ROWS, MADE_FROM_TARGET, ONLY_AHEAD, Formula, Mended, Reads, tolerance
from .matching import counts_evenly, ends_where_rows_do, mostly
from .named_lags import is_named_as_a_lag, reads_through_a_lag
from .ordering import Excerpt, excerpt_of, in_series, in_table_order, of_the_same_entity, series_of
from .series import Series, Window

# A filter gives many values. A column with fewer is a flag, a code or a small count.
_FEWEST_VALUES = 10
# Each column is fitted to this many of its likeliest sources, which bounds the work on a wide table.
_SOURCES_TRIED = 3
# A trailing filter may be out by this share of the column's steps, as one that warms up slowly is.
_MOST_TRAILING_ERROR = 0.02
# Without its later rows, an exact filter must be this many times further out. Less could be rounding.
_LEAST_GAIN = 2
# A filter that is not exact is a suspect if later rows cut its error by this factor, and its weights
# are centred. No forecast knows so much of what comes next.
_NEAR_GAIN = 5
# A filter with more weights than this is better known by its name, if it has one.
_MOST_WEIGHTS_UNNAMED = 15
# Weights are centred if they differ from their mirror image by less than this share of their size.
_MOST_LOPSIDED = 0.1
# Weights that add up to less than this share of their sizes take a difference, and keep no level.
_MOST_OF_A_DIFFERENCE = 0.03
# A weight below this share of the largest makes no filter of a single row.
_NEGLIGIBLE = 0.02
# A near match to a smoother may miss this share of the rows, as at ends that were padded otherwise.
_MOST_MISSED = 0.2


def find_filters(data: Data, known: Mapping[Column, Formula]) -> list[Formula]:
    """`known` are the formulas that other searches found. Their columns need no further search."""
    if len(series_of(data).order) < FEWEST_ROWS:
        return []
    excerpt = excerpt_of(data)
    numbers = [each for each in excerpt.features if each.kind == "number" and len(each.levels) > 1]
    sources = [
        each
        for each in numbers
        if not _is_explained(each.column, known) and _is_irregular(excerpt.series, each)
    ]
    columns = [each for each in sources if len(each.levels) >= _FEWEST_VALUES]
    if not columns:
        return []
    pairs = shortlist(excerpt.series, columns, sources, excerpt.target)
    return _FilterSearch(data, excerpt, pairs).formulas()


def _is_irregular(series: Series, variable: Variable) -> bool:
    """A counter, or a column that seldom changes, makes a shape that some weights would always fit."""
    steps = series.steps(variable.values)
    return bool(np.sum(np.abs(steps) > 0) >= FEWEST_ROWS) and not counts_evenly(steps)


def _is_explained(column: Column, known: Mapping[Column, Formula]) -> bool:
    """Whether it is a known leak, or a trailing window over a column that is none."""
    formula = known.get(column)
    if not formula or not formula.window:
        return False
    if formula.reads is not Reads.PAST:
        return True
    origin = known.get(formula.source) if formula.source else None
    is_fair = not origin or origin.reads is Reads.PAST
    # A column that is a lag of the target may still be the source of a filter, as a return is.
    is_raw = formula.from_target and formula.window.size == 1
    # A window over a lag may end among the lag's later rows, and has been judged by `named_lags.py`.
    is_over_a_lag = formula.source and formula.window.size > 1 and is_named_as_a_lag(formula.source)
    is_trailing = formula.window.last <= 0 or (bool(is_over_a_lag) and formula.is_exact)
    return is_trailing and is_fair and not is_raw


@dataclass
class _FilterSearch:
    data: Data
    excerpt: Excerpt
    pairs: Shortlist

    def formulas(self) -> list[Formula]:
        """Each column is held against the rawer ones, unless those are filters themselves."""
        raw: list[Variable] = []
        found: dict[Variable, Formula | None] = {}
        for column in self.pairs.rawest_first:
            if self._is_made_from_the_past(column, raw):
                continue
            found[column] = formula = self._best_formula(column, raw)
            if not formula:
                raw.append(column)
        # A difference can look rawer than its source. The target comes last, as it is often made
        # from a feature, which is then the plainer source.
        for column in list(raw):
            later = raw[raw.index(column) + 1 :]
            formula = self._best_formula(column, [*later, *filter(None, [self.excerpt.target])])
            if formula and not self._is_made_from_the_past(column, later):
                found[column] = formula
        return list(filter(None, found.values()))

    def _is_made_from_the_past(self, column: Variable, sources: Sequence[Variable]) -> bool:
        fits = (
            self._trailing(column, each) for each in _likeliest(self.pairs.behind[column], sources)
        )
        fit = next(filter(None, fits), None)
        # A copy in other units is as raw as its source, and may be the one that was smoothed.
        return fit is not None and list(fit.needed) != [0]

    def _best_formula(self, column: Variable, sources: Sequence[Variable]) -> Formula | None:
        formulas = []
        for source in _likeliest(self.pairs.ahead[column], sources):
            if formula := self._formula(column, source):
                if formula.is_exact:
                    return formula
                formulas.append(formula)
        return min(formulas, key=lambda formula: formula.misses, default=None)

    def _formula(self, column: Variable, source: Variable) -> Formula | None:
        series = self.excerpt.series
        fit = shortest_filter(series, column, source)
        if not fit or (_sharpens(fit.filter) and source is self.excerpt.target):
            return None
        past = fit_filter(series, column, source, min(fit.filter.first, -1), self._latest(source))
        rounding = float(np.median(tolerance(column)[~column.missing]))
        if not past or not past.misses or past.error < rounding:
            return None
        # A forecast can come near one later value. Only that very value, in any units, is a lead.
        if _has_one_weight(fit.filter) and (
            fit.misses or fit.error > max(rounding, 1e-6 * past.error)
        ):
            return None
        formula = None
        gain = past.error / max(fit.error, rounding / 2)
        if gain >= (_NEAR_GAIN if _is_loose(fit) else _LEAST_GAIN):
            formula = self._weighted_sum(column, source, fit)
        is_certain = formula and formula.is_exact and formula.reads is not Reads.LATER_ROWS_PERHAPS
        is_short = len(fit.filter.weights) <= _MOST_WEIGHTS_UNNAMED
        if (is_certain and is_short) or _sharpens(fit.filter):
            return formula
        if not trends(series, column.values, source.values):
            return formula
        named = self._smoother(column.column, source.column, past.error)
        if named and (named.is_exact or not formula or (formula.doubt and not named.doubt)):
            return named
        return formula

    def _latest(self, source: Variable) -> int:
        """The last row of the source that is known at the moment. A row's own label is not."""
        return -1 if source is self.excerpt.target else 0

    def _trailing(self, column: Variable, source: Variable) -> FilterFit | None:
        """The filter over known rows of `source` that gives `column`, if there is one."""
        fit = shortest_filter(self.excerpt.series, column, source, ending_at=self._latest(source))
        if fit and _is_loose(fit):
            steps = self.excerpt.series.steps(column.values)
            return fit if fit.error < _MOST_TRAILING_ERROR * np.nanstd(steps) else None
        return fit

    def _weighted_sum(self, column: Variable, source: Variable, fit: FilterFit) -> Formula | None:
        """The filter that was found on the excerpt, judged on every row."""
        data, series = self.data, series_of(self.data)
        feature, whole = in_series(data, column.column), in_series(data, source.column)
        confirmed = fit_filter(series, feature, whole, fit.filter.first, fit.filter.last)
        if not confirmed or not np.any(confirmed.needed > self._latest(source)):
            return None
        found, is_loose = confirmed.filter, _is_loose(confirmed)
        last = int(confirmed.needed[-1])
        ahead = Window("value", last, last)
        if source is self.excerpt.target:
            reads = self._reads_of_target(column, source, confirmed)
        elif not _reaches_later_moments(series, ahead):
            return None
        elif ends_where_rows_do(series, feature, ahead):
            reads = Reads.LATER_ROWS
        elif is_named_as_a_lag(source.column) and _smooths(found) and not is_loose:
            if self._trails_the_target(column):
                return None
            reads = reads_through_a_lag(data, column.column, source.column, last)
        elif _sharpens(found) or _holds_the_past(series, whole, found):
            return None
        elif _is_centred(found):
            reads = Reads.LATER_ROWS
        else:
            reads = Reads.PAST if is_loose else self._which_came_first(column, source, confirmed)
        if reads is Reads.PAST:
            return None
        says = Text(
            "a {placed} linear filter (weights from t{first} to t{last}) of {source}",
            placed="centred" if _is_centred(found) else "fixed",
            first=f"{confirmed.needed[0]:+}" if confirmed.needed[0] else "",
            last=f"{last:+}" if last else "",
            source=Name(source.name),
        )
        formula = self._found(column.column, source.column, says, confirmed.same, confirmed.misses)
        formula = replace(formula, reads=reads, mend=partial(_delayed, data, source.column, found))
        return _in_doubt(formula, confirmed.error, feature) if is_loose else formula

    def _reads_of_target(self, column: Variable, target: Variable, fit: FilterFit) -> Reads:
        """A target is often made from a feature's later rows, and the feature can then be solved back."""
        # What is just the row's own label, with or without noise, is left to the other checks.
        is_a_copy = _has_one_weight(fit.filter) and fit.needed[-1] == 0
        if is_a_copy or _sharpens(fit.filter) or (_is_loose(fit) and len(fit.needed) < 3):
            return Reads.PAST
        reverse = shortest_filter(self.excerpt.series, target, column)
        if reverse and len(reverse.needed) and not _sharpens(reverse.filter):
            is_shorter = len(reverse.needed) < len(fit.needed)
            if reverse.needed[-1] > 0 and is_shorter and (_is_loose(fit) or not _is_loose(reverse)):
                return Reads.PAST
        return Reads.OPEN_LABELS

    def _which_came_first(self, column: Variable, source: Variable, fit: FilterFit) -> Reads:
        """For a lopsided filter that has values up to the entity's end."""
        # Both may be made from the target's past, the source with the longer delay.
        if self._trails_the_target(column):
            return Reads.PAST
        reverse = self._trailing(source, column)
        # An exponential mean is undone by two weights, but nobody makes a feature by sharpening.
        if reverse and len(reverse.needed) < len(fit.needed) and not _sharpens(reverse.filter):
            return Reads.PAST
        if set(tokens(column.name)) & AHEAD:
            return Reads.LATER_ROWS
        # The source follows from the column's past if the recursion for its furthest row is stable.
        weights = fit.filter.weights[: fit.needed[-1] - fit.filter.first + 1]
        if not reverse and np.any(np.abs(np.roots(weights[::-1])) > 1.05):
            return Reads.LATER_ROWS_PERHAPS if weights.min() < 0 else Reads.LATER_ROWS
        # A derived column is added after the one that it comes from.
        if self.excerpt.features.index(column) < self.excerpt.features.index(source):
            return Reads.PAST
        return Reads.LATER_ROWS_PERHAPS

    def _trails_the_target(self, column: Variable) -> bool:
        target = self.excerpt.target
        if not target or target not in self.pairs.behind[column]:
            return False
        return self._trailing(column, target) is not None

    def _smoother(self, column: Column, source: Column, from_the_past: float) -> Formula | None:
        """`from_the_past` is the error of the best filter that reads no later row."""
        # scipy.signal takes a second to import, and most tables never come this far.
        from .smoothers import find_smoother

        data, series = self.data, series_of(self.data)
        if not _reaches_later_moments(series, Window("value", 1, 1)):
            return None
        of_labels = source == data.examples.target
        feature = in_series(data, column)
        found = find_smoother(series, feature, in_series(data, source), of_labels)
        if not found:
            return None
        smoother, same, misses, error = found
        formula = self._found(column, source, smoother.describe(Name(source.name)), same, misses)
        formula = replace(formula, mend=lambda: Text("its smoother needs the whole series"))
        if same.sum() >= FEWEST_ROWS and misses <= _MOST_MISSED * formula.compared:
            return formula
        # A smoother of the whole series changes a little everywhere when its ends are dropped.
        if _NEAR_GAIN * error <= from_the_past and not set(tokens(source.name)) & PAST:
            return _in_doubt(formula, error, feature)
        return None

    def _found(
        self, column: Column, source: Column, says: Text, same: Mask, misses: int
    ) -> Formula:
        from_target = source == self.data.examples.target
        reads = Reads.OPEN_LABELS if from_target else Reads.LATER_ROWS
        says = of_the_same_entity(self.data, says)
        return Formula(column, says, reads, int(same.sum()), source, misses, from_target)


def _likeliest(shares: Mapping[Variable, float], sources: Sequence[Variable]) -> list[Variable]:
    """Those of `sources` that leave the least of a column, in their own order."""
    shortlisted = [source for source in sources if source in shares]
    best = sorted(shortlisted, key=shares.__getitem__)[:_SOURCES_TRIED]
    return [source for source in shortlisted if source in best]


def _in_doubt(formula: Formula, error: float, feature: Variable) -> Formula:
    doubt = Text(
        "It leaves {left} of the column's spread on {rows:row}, so it is no proof.",
        left=Share(error / float(np.nanstd(feature.values))),
        rows=formula.compared,
    )
    return replace(formula, doubt=doubt, is_approximate=True)


def _is_loose(fit: FilterFit) -> bool:
    """Whether it only comes near the column, and does not give most of its rows."""
    return bool(fit.misses > fit.same.sum())


def _is_centred(found: LinearFilter) -> bool:
    """Whether the weights mirror each other about the present row, or do so with their signs changed."""
    reach = max(abs(found.first), abs(found.last))
    weights = np.pad(found.weights, (reach + found.first, reach - found.last))
    weights[reach] = 0
    lopsided = min(np.linalg.norm(weights + sign * weights[::-1]) for sign in (-1, 1))
    return bool(lopsided < _MOST_LOPSIDED * np.linalg.norm(weights))


def _has_one_weight(found: LinearFilter) -> bool:
    sizes = np.abs(found.weights)
    return bool(np.sum(sizes > _NEGLIGIBLE * sizes.max()) == 1)


def _is_a_difference(found: LinearFilter) -> bool:
    # The inverse of a heavy smoother has huge weights that add up to 1, so their size is capped.
    size = min(2.0, np.abs(found.weights).sum())
    return bool(abs(found.weights.sum()) < _MOST_OF_A_DIFFERENCE * size)


def _sharpens(found: LinearFilter) -> bool:
    """Whether it keeps the level and adds to the noise, as the inverse of a smoother does."""
    noise, level = np.sum(found.weights**2), found.weights.sum() ** 2
    is_residual = noise < 1 and level < 0.1
    return bool(noise > 1.05 * level) and not (_is_a_difference(found) or is_residual)


def _smooths(found: LinearFilter) -> bool:
    """Whether it averages several rows, as a weighted or an exponential mean does."""
    return not (_has_one_weight(found) or _is_a_difference(found) or _sharpens(found))


def _holds_the_past(series: Series, source: Variable, found: LinearFilter) -> bool:
    """Whether the source is a lag or a total of earlier rows, so that its later rows are known."""
    if set(tokens(source.name)) & PAST or mostly(source.missing[~series.has(-found.last)]):
        return True
    # A running total starts at zero or never falls, and its next step is the present row.
    falls = series.steps(source.values) < 0
    is_total = mostly(source.values[series.before == 0] == 0) or not falls.any()
    return is_total and found.last == 1 and _is_a_difference(found)


def _reaches_later_moments(series: Series, ahead: Window) -> bool:
    """Rows with one moment are in no order, and a filter over them reads nothing later."""
    later = series.evaluate(ahead, series.moments) > series.moments
    return bool(later.sum() > series.has(ahead.last).sum() / 2)


def _delayed(data: Data, source: Column, found: LinearFilter) -> Mended:
    """The same weights, moved back until the last is for the present row."""
    if source == data.examples.target:
        return MADE_FROM_TARGET
    if found.first >= 0:
        return ONLY_AHEAD
    weights = found.weights.copy()
    # A residual is the present value less a smooth one, and only the latter is to be moved.
    if _is_a_difference(found) and np.abs(weights).argmax() == -found.first:
        weights[-found.first] -= 1
        weights[-1] += 1
    trailing = LinearFilter(1 - len(weights), weights, found.constant)
    values = trailing.apply(series_of(data), in_series(data, source).values)
    says = Text("the same filter of {source}, ending at the present row", source=Name(source.name))
    return Rebuilt(says, in_table_order(data, values), (source.name,))

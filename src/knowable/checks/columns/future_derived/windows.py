"""Finds features that are leads, lags or rolling windows, within an entity where there is one.

`candidates.py` proposes windows, and `matching.py` tests them: first on the start of the series,
and then on all of it. This module picks the best for each feature, and works out whether it reads
the future. That can depend on how its source was made, so it is settled last.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knowable.checks.columns._batches import load_in_batches
from knowable.engines import Column
from knowable.findings import Length, Name, Text
from knowable.stats.linear_relation import on_a_line
from knowable.stats.variables import Mask, Variable
from knowable.tables import Data
from knowable.tables.column_names import AHEAD, PAST
from knowable.tables.embargo import boundary_for_lags
from knowable.tables.in_memory import load, typed, whole_target
from knowable.tables.row_times import label_times
from knowable.tables.words import tokens

from .candidates import REACH, candidates, likeliest
from .direction import are_numbered_alike, close_and_open, is_a_calendar, is_named_after
from .formula import FEWEST_ROWS, Formula, Reads
from .matching import Match, beats_any_forecast, counts_evenly, ends_where_rows_do, match, mostly
from .ordering import load_rows, numeric_features, of_the_same_entity, series_of, target_numbers
from .series import Series, Window

# Windows are shortlisted on the series' first rows, and then tried on all of them. This many are
# quick to search, and hold the longest window sixteen times.
_ROWS_SEARCHED = 6000
# Each further stretch costs as much as the first, and columns that start late mostly start together.
_FURTHER_STRETCHES = 5
# Each try is a pass over the stretch. A column gets this many for the windows that read ahead, and
# as many for those that do not, so that neither kind can crowd out the other.
_MOST_TRIED = 25
_PRESENT = Window("value", 0, 0)


def find_windows(data: Data) -> list[Formula]:
    series = series_of(data)
    if len(series.order) < FEWEST_ROWS:
        return []
    return _WindowSearch(data, series, numeric_features(data)).formulas()


@dataclass(frozen=True)
class _Candidate:
    """A window over a source that matches a feature."""

    source: Column
    window: Window
    match: Match


@dataclass(frozen=True)
class _Derivation:
    """The window that best explains a feature."""

    source: Column
    window: Window
    formula: Formula


_Derivations = Mapping[Column, _Derivation]


@dataclass
class _WindowSearch:
    data: Data
    series: Series
    features: Sequence[Column]

    def formulas(self) -> list[Formula]:
        shortlists, flat = self._shortlists(set(self.features))
        for start in self._further_starts(flat):
            later = replace(self, series=self.series.starting_at(start, _ROWS_SEARCHED + REACH))
            for column, more in later._shortlists(flat)[0].items():
                shortlists.setdefault(column, []).extend(more)
        derived = {}
        for column, shortlist in shortlists.items():
            if best := self._best_derivation(column, shortlist):
                derived[column] = best
        settled = {column: self._through_lags(best, derived) for column, best in derived.items()}
        settled = {column: _in_a_chain(best, settled) for column, best in settled.items()}
        return [_through_leads(best, settled) for best in settled.values()]

    def _shortlists(
        self, wanted: Collection[Column]
    ) -> tuple[dict[Column, list[_Candidate]], list[Column]]:
        """What matches each wanted column on the first rows, and the columns that hardly vary there."""
        head = self.series.order[: _ROWS_SEARCHED + REACH]
        features = load_rows(self.data, self.features, head)
        extras = [extra.take(np.arange(len(head))) for extra in self._extra_sources.values()]
        rows = np.arange(min(len(head), _ROWS_SEARCHED))
        varying = [feature for feature in features if len(feature.levels) > 1]
        searched = [feature for feature in varying if feature.column in wanted]
        proposed = candidates(self.series, rows, searched, features + extras, self.data.seed)
        misses_by_feature: dict[Variable, dict[tuple[Variable, Window], int]] = {}
        for feature, source, window, misses in proposed:
            misses_by_feature.setdefault(feature, {}).setdefault((source, window), misses)
        shortlists = {
            feature.column: self._shortlist(feature.take(rows), misses_at_anchors)
            for feature, misses_at_anchors in misses_by_feature.items()
        }
        flat = [feature.column for feature in features if _unusual(feature).sum() < FEWEST_ROWS]
        return shortlists, flat

    def _further_starts(self, flat: Sequence[Column]) -> list[int]:
        """Where to search for columns that are flat at the start, such as one that was added later."""
        if len(self.series.order) <= _ROWS_SEARCHED + REACH:
            return []
        # Stretches overlap by half, so each covers two of these halves.
        half = _ROWS_SEARCHED // 2
        votes: Counter[int] = Counter()
        for variable in load_in_batches(self.data, flat):
            unusual = np.flatnonzero(_unusual(variable.as_numbers().take(self.series.order)))
            in_halves = np.bincount(unusual // half, minlength=2)
            in_stretches = in_halves[:-1] + in_halves[1:]
            if in_stretches.max() >= FEWEST_ROWS:
                votes[int(in_stretches.argmax()) * half] += 1
        return [start for start, _ in votes.most_common(_FURTHER_STRETCHES)]

    def _shortlist(
        self, feature: Variable, misses: Mapping[tuple[Variable, Window], int]
    ) -> list[_Candidate]:
        """The windows that match on the first rows, the plainest first."""
        plainest = sorted(misses, key=lambda pair: (misses[pair], pair[1].size, abs(pair[1].last)))
        # Of two columns that are the same, the first is not explained as a copy of the second.
        later = self.features[self.features.index(feature.column) :]
        past: list[tuple[Variable, Window]] = []
        ahead: list[tuple[Variable, Window]] = []
        for source, window in plainest:
            if window != _PRESENT or source.column not in later:
                side = ahead if self._reads_ahead(source.column, window) else past
                side.append((source, window))
        return [
            _Candidate(source.column, window, matched)
            for side in (past, ahead)
            for source, window in likeliest(self.series, feature, side, _MOST_TRIED)
            if (matched := match(self.series, feature, source, window))
        ]

    def _best_derivation(self, column: Column, shortlist: list[_Candidate]) -> _Derivation | None:
        if not shortlist:
            return None
        feature = self._whole_column(column)
        best = self._best_match(feature, shortlist)
        # A copy of the target is left to the check `target-copy`.
        if not best or self._is_the_target(best):
            return None
        wider = self._best_match(feature, self._windows_behind(best, shortlist))
        if wider and wider.match.share_missed <= best.match.share_missed:
            best = wider
        formula = self._formula(feature, best)
        in_doubt = formula.misses and formula.reads is not Reads.PAST
        if in_doubt and not beats_any_forecast(self.series, feature, best.window, best.match):
            return None
        return _Derivation(best.source, best.window, formula)

    def _best_match(self, feature: Variable, shortlist: list[_Candidate]) -> _Candidate | None:
        """The best of the candidates, judged on every row."""

        def rank(candidate: _Candidate) -> tuple[float, ...]:
            # Among equally good matches the past excuses the future, unless the column's gaps show
            # that it was shifted. A copy of the target explains a column before any window of it.
            return (
                candidate.match.share_missed,
                candidate.match.needs_slack,
                not self._is_the_target(candidate),
                not ends_where_rows_do(self.series, feature, candidate.window),
                self._reads_ahead(candidate.source, candidate.window),
                # Of two leads, that of the target shows its direction.
                candidate.window.last > 0 and candidate.source != self.data.examples.target,
                # That two columns are the same says least about where either comes from.
                candidate.window == _PRESENT,
            )

        best: _Candidate | None = None
        for candidate in sorted(shortlist, key=rank):
            if best and rank(best) <= rank(candidate):
                break
            source = self._whole_column(candidate.source)
            if matched := match(self.series, feature, source, candidate.window):
                confirmed = replace(candidate, match=matched)
                best = min(best or confirmed, confirmed, key=rank)
        return best

    def _windows_behind(self, shift: _Candidate, shortlist: list[_Candidate]) -> list[_Candidate]:
        """If it is a shift of a feature, the windows of several rows that may be the real formula.

        A centred average of a price is a lead of its trailing average. Only the price shows which of
        the two reads ahead, and only from the price can it be rebuilt.
        """
        if shift.window.size > 1 or shift.window == _PRESENT or shift.source not in self.features:
            return []
        reads_ahead = self._reads_ahead(shift.source, shift.window)
        return [
            other
            for other in shortlist
            if other.window.size > 1
            and self._reads_ahead(other.source, other.window) == reads_ahead
            # The later rows of a lag may be known, so a window of it shows no more than the shift.
            and not set(tokens(other.source.name)) & PAST
        ]

    @cached_property
    def _extra_sources(self) -> dict[Column, Variable]:
        """The target and the moment, in the series' order. They are no features, but can be read."""
        examples, target = self.data.examples, target_numbers(self.data)
        extras = [target] if target else []
        if examples.time_column and typed(self.data, examples.time_column).kind != "text":
            extras += load(self.data, [examples.time_column])
        return {extra.column: extra.take(self.series.order) for extra in extras}

    def _whole_column(self, column: Column) -> Variable:
        if column in self._extra_sources:
            return self._extra_sources[column]
        return load(self.data, [column])[0].as_numbers().take(self.series.order)

    def _reads_ahead(self, source: Column, window: Window) -> bool:
        """A row's own label is not known at its moment, but its other columns are."""
        return window.last >= 0 if source == self.data.examples.target else window.last > 0

    def _is_the_target(self, candidate: _Candidate) -> bool:
        return candidate.source == self.data.examples.target and candidate.window == _PRESENT

    def _formula(self, feature: Variable, candidate: _Candidate) -> Formula:
        source, window, same = candidate.source, candidate.window, candidate.match.same
        examples, horizon = self.data.examples, self.data.study.outcome.horizon
        says, reads = of_the_same_entity(self.data, window.describe(Name(source.name))), Reads.PAST
        last_row, times = Window("value", window.last, window.last), self.series.moments
        time_ahead = (self.series.evaluate(last_row, times) - times)[same]
        from_target, is_undecided = source == examples.target, False
        if not from_target:
            if np.any(time_ahead > 0):
                direction = self._reads_of_later_window(feature, candidate)
                reads, is_undecided = direction or Reads.PAST, direction is None
        elif window.last >= 0:
            reads = Reads.OPEN_LABELS
        elif horizon is not None and self._reads_open_labels(last_row, same):
            reads, age = Reads.OPEN_LABELS, Length(int(np.nanmin(-time_ahead)))
            template = "{says}, which can be as little as {age} old where the horizon is {horizon}"
            if horizon.unit == "rows":
                template = "{says}, whose horizon of {horizon} has not ended"
            says = Text(template, says=says, age=age, horizon=horizon.in_words)
        rows, misses = int(same.sum()), candidate.match.misses
        formula = Formula(feature.column, says, reads, rows, source, misses, from_target)
        return replace(formula, window=window, is_undecided=is_undecided)

    def _reads_of_later_window(self, feature: Variable, candidate: _Candidate) -> Reads | None:
        """Whether a feature that matches a window over later rows really needs those rows."""
        source, window = self._whole_column(candidate.source), candidate.window
        # Tomorrow's holiday is known today, but the weekday of the next visit is not.
        steps = self.series.steps(self.series.moments)
        if is_a_calendar(source) and counts_evenly(steps):
            return Reads.PAST
        if ends_where_rows_do(self.series, feature, window):
            return Reads.LATER_ROWS
        # A window over what never changes within an entity, such as an instalment, is a multiple of it.
        if not np.any(np.abs(self.series.steps(source.values)) > 0):
            return Reads.PAST
        # Any window over a counter, such as the week of a study, follows from its present value.
        if on_a_line(feature.values[candidate.match.same], source.values[candidate.match.same]):
            return Reads.PAST
        if window.statistic != "value" or source.column == self.data.examples.time_column:
            return Reads.LATER_ROWS
        return self._which_came_first(feature, source, window)

    def _reads_open_labels(self, last_row: Window, rows: Mask) -> bool:
        """Whether, on some of `rows`, the latest label that is read had not been settled."""
        ends, deadlines = label_times(self.data, boundary_for_lags(self.data.study))
        order, target = self.series.order, whole_target(self.data)
        still_open = rows & (self.series.evaluate(last_row, ends[order]) > deadlines[order])
        # Where each such label is positive, the later row is the outcome itself, as a readmission is.
        if target.is_binary:
            still_open &= self.series.evaluate(last_row, target.y[order]) != 1
        return bool(still_open.any())

    def _which_came_first(
        self, feature: Variable, source: Variable, window: Window
    ) -> Reads | None:
        """One column's lead is the other's lag. The derived one is empty where its rows run out.

        None if it is taken for the present value only because of where it stands or what it is called.
        """
        if ends_where_rows_do(self.series, feature, window):
            return Reads.LATER_ROWS
        if mostly(source.missing[~self.series.has(-window.last)]):
            return Reads.PAST
        if set(tokens(feature.name)) & AHEAD:
            return Reads.LATER_ROWS
        if set(tokens(source.name)) & (PAST | {"last"}):
            return Reads.PAST
        if close_and_open(feature.name, source.name):
            # A period opens where the one before it closed, and no other.
            return Reads.PAST if window.last == 1 else Reads.LATER_ROWS_PERHAPS
        # A derived column is named after the one that it comes from, or else is added after it.
        if is_named_after(source.name, feature.name):
            return None
        added_later = self.features.index(feature.column) > self.features.index(source.column)
        if added_later or is_named_after(feature.name, source.name):
            return Reads.LATER_ROWS_PERHAPS
        return None

    def _through_lags(self, derived: _Derivation, derivations: _Derivations) -> _Derivation:
        """A window that reads ahead in a column of past values may not read the future at all."""
        formula, source = derived.formula, derivations.get(derived.source)
        if formula.reads is not Reads.LATER_ROWS or not source or source.formula.misses:
            return derived
        origin = derivations.get(source.source)
        is_past = source.formula.reads is Reads.PAST and not source.formula.from_target
        if source.source == formula.column:
            # Each gives the other, as a forward minimum can undo a trailing maximum.
            feature, other = self._whole_column(formula.column), self._whole_column(derived.source)
            reads = self._which_came_first(feature, other, derived.window) or Reads.PAST
        elif is_past and (not origin or origin.formula.reads is Reads.PAST):
            reads = Reads.LATER_ROWS if source.window.last + derived.window.last > 0 else Reads.PAST
        else:
            return derived
        return replace(derived, formula=replace(formula, reads=reads))


def _in_a_chain(derived: _Derivation, derivations: _Derivations) -> _Derivation:
    """The latest of several numbered shifts of one series is its present value, whatever their order."""
    if derived.formula.reads is not Reads.LATER_ROWS_PERHAPS:
        return derived
    links = [
        {column, each.source}
        for column, each in derivations.items()
        if each.window.statistic == "value"
    ]
    chain = {derived.formula.column}
    while joined := [link for link in links if link & chain and link - chain]:
        chain = chain.union(*joined)
    if not are_numbered_alike([column.name for column in chain]):
        return derived
    return replace(derived, formula=replace(derived.formula, reads=Reads.PAST, is_undecided=True))


def _through_leads(derived: _Derivation, derivations: _Derivations) -> Formula:
    """The past of a column that reads ahead may still lie in the future."""
    formula, window, source = derived.formula, derived.window, derivations.get(derived.source)
    if formula.reads is not Reads.PAST or formula.misses or window.last > 0 or not source:
        return formula
    leaks = source.formula.reads in (Reads.LATER_ROWS, Reads.OPEN_LABELS)
    # Only sums and shifts are sure to pass on every row that they read.
    linear = {window.statistic, source.window.statistic} <= {"value", "mean", "sum"}
    if not (leaks and linear) or source.formula.misses or source.window.last + window.last <= 0:
        return formula
    origin = derivations.get(source.source)
    if origin and origin.source != derived.source and origin.window.last < 0:
        # The source reads ahead in a column that is a lag, so how far it reaches is not known.
        return formula
    says = Text("{says}, which is itself {source}", says=formula.says, source=source.formula.says)
    return replace(formula, says=says, reads=source.formula.reads)


def _unusual(variable: Variable) -> Mask:
    """The rows that are filled in with something other than the commonest value."""
    counts = np.bincount(variable.codes[~variable.missing], minlength=1)
    return np.asarray(~variable.missing & (variable.codes != counts.argmax()))

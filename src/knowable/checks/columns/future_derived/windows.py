"""Leads, lags and rolling windows, within an entity where there is one."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knowable.engines import Column, Kind
from knowable.findings import Length, Name, Text
from knowable.stats.linear_relation import on_a_line
from knowable.stats.variables import Floats, Mask, Variable
from knowable.study.durations import micros
from knowable.tables import Data
from knowable.tables.column_names import AHEAD, PAST
from knowable.tables.data import once
from knowable.tables.embargo import boundary_for_lags
from knowable.tables.in_memory import label_times, load, moments, typed, unit_numbers, whole_target
from knowable.tables.words import tokens

from .formula import FEWEST_ROWS, Formula, Reads
from .matching import Match, beats_any_forecast, ends_where_rows_do, match
from .search import REACH, candidates, likeliest
from .series import Series, Window

# Windows are shortlisted on the series' first rows, and then tried on all of them.
_ROWS_SEARCHED = 6000
# Each further stretch costs as much as the first, and columns that start late mostly start together.
_FURTHER_STRETCHES = 5
_COLUMNS_AT_ONCE = 25
# For each column: of the windows that read ahead, and of those that do not.
_MOST_TRIED = 25
_PRESENT = Window("value", 0, 0)


def find_windows(data: Data) -> list[Formula]:
    examples = data.examples
    entities = unit_numbers(data, "entity")
    within = bool(examples.entity) and len(np.unique(entities)) < 0.9 * len(entities)
    series = Series(entities if within else np.zeros_like(entities), moments(data))
    if len(series.order) < FEWEST_ROWS:
        return []
    return list(_Search(data, series, numeric_features(data), within).formulas())


@once
def numeric_features(data: Data) -> list[Column]:
    """The features that hold numbers, times, or true and false."""
    return [
        column
        for column in data.examples.features
        if column.kind is Kind.BOOLEAN or typed(data, column).kind != "text"
    ]


@dataclass(frozen=True)
class _Candidate:
    source: Column
    window: Window
    found: Match


@dataclass(frozen=True)
class _Explained:
    source: Column
    window: Window
    formula: Formula


@dataclass
class _Search:
    data: Data
    series: Series
    features: Sequence[Column]
    within: bool

    def formulas(self) -> Iterator[Formula]:
        shortlists, quiet = self._shortlists()
        for start in self._further_starts(quiet):
            later = replace(self, series=self.series.starting_at(start, _ROWS_SEARCHED + REACH))
            for column, more in later._shortlists(only=quiet)[0].items():
                shortlists.setdefault(column, []).extend(more)
        explained: dict[Column, _Explained] = {}
        for column, shortlist in shortlists.items():
            if best := self._explain(column, shortlist):
                explained[column] = best
        settled = {column: self._through_lags(explained[column], explained) for column in explained}
        for best in settled.values():
            yield _through_leads(best, settled)

    def _shortlists(
        self, only: Collection[Column] | None = None
    ) -> tuple[dict[Column, list[_Candidate]], list[Column]]:
        """What matches each column on the series' first rows, and the columns that hardly vary there."""
        head = self.series.order[: _ROWS_SEARCHED + REACH]
        columns = [
            variable.as_numbers().take(np.argsort(np.argsort(head)))
            for variable in load(self.data, self.features, np.sort(head))
        ]
        sources = [*columns, *(extra.take(np.arange(len(head))) for extra in self._extras.values())]
        rows = np.arange(min(len(head), _ROWS_SEARCHED))
        varying = [
            one for one in columns if len(one.levels) > 1 and (only is None or one.column in only)
        ]
        found: dict[Variable, dict[tuple[Variable, Window], int]] = {}
        for own, source, window, misses in candidates(
            self.series, rows, varying, sources, self.data.seed
        ):
            found.setdefault(own, {}).setdefault((source, window), misses)
        shortlists = {
            own.column: self._shortlist(own.take(rows), misses_of)
            for own, misses_of in found.items()
        }
        return shortlists, [one.column for one in columns if _unusual(one).sum() < FEWEST_ROWS]

    def _further_starts(self, quiet: Sequence[Column]) -> list[int]:
        """Where in the series the columns vary that hardly do at its start, as one that was added later."""
        if len(self.series.order) <= _ROWS_SEARCHED + REACH:
            return []
        wanted: Counter[int] = Counter()
        for first in range(0, len(quiet), _COLUMNS_AT_ONCE):
            for variable in load(self.data, quiet[first : first + _COLUMNS_AT_ONCE]):
                places = np.flatnonzero(_unusual(variable.as_numbers().take(self.series.order)))
                # Each stretch that is searched covers two of these halves.
                halves = np.bincount(places // (_ROWS_SEARCHED // 2), minlength=2)
                stretches = halves[:-1] + halves[1:]
                if stretches.max() >= FEWEST_ROWS:
                    wanted[int(stretches.argmax()) * (_ROWS_SEARCHED // 2)] += 1
        return [start for start, _ in wanted.most_common(_FURTHER_STRETCHES)]

    def _through_lags(
        self, found: _Explained, explained: Mapping[Column, _Explained]
    ) -> _Explained:
        """A window that reads ahead in a column of past values may not read the future at all."""
        column, source = found.formula.column, explained.get(found.source)
        if found.formula.reads is not Reads.LATER_ROWS or not source or source.formula.misses:
            return found
        origin = explained.get(source.source)
        is_past = source.formula.reads is Reads.PAST and not source.formula.from_target
        if source.source == column:
            # Each gives the other, as a forward minimum can undo a trailing maximum.
            own, other = self._whole(column), self._whole(found.source)
            reads = self._which_came_first(own, other, found.window)
        elif is_past and (not origin or origin.formula.reads is Reads.PAST):
            reach = source.window.last + found.window.last
            reads = Reads.LATER_ROWS if reach > 0 else Reads.PAST
        else:
            return found
        return replace(found, formula=replace(found.formula, reads=reads))

    def _shortlist(
        self, own: Variable, misses_of: dict[tuple[Variable, Window], int]
    ) -> list[_Candidate]:
        """The windows that match on the first rows, the plainest first."""
        tried = sorted(misses_of, key=lambda one: (misses_of[one], one[1].size, abs(one[1].last)))
        # Of two columns that are the same, the first must answer for itself.
        later = self.features[self.features.index(own.column) :]
        tried = [one for one in tried if one[1] != _PRESENT or one[0].column not in later]
        ahead = [one for one in tried if self._reads_ahead(one[0].column, one[1])]
        past = [one for one in tried if not self._reads_ahead(one[0].column, one[1])]
        return [
            _Candidate(source.column, window, found)
            for side in (past, ahead)
            for source, window in likeliest(self.series, own, side, _MOST_TRIED)
            if (found := match(self.series, own, source, window))
        ]

    def _explain(self, column: Column, shortlist: Sequence[_Candidate]) -> _Explained | None:
        """The formula of the best candidate, judged on every row."""
        if not shortlist:
            return None
        own = self._whole(column)

        def rank(one: _Candidate) -> tuple[float, ...]:
            # Among equally good matches the past excuses the future, unless the column's gaps show
            # that it was shifted. A copy of the target explains a column before any window of it.
            return (
                one.found.share_missed,
                one.found.needs_slack,
                not self._is_the_target(one),
                not ends_where_rows_do(self.series, own, one.window),
                self._reads_ahead(one.source, one.window),
                # That two columns are the same says least about where either comes from.
                one.window == _PRESENT,
            )

        best: _Candidate | None = None
        for likely in sorted(shortlist, key=rank):
            if best and rank(best) <= rank(likely):
                break
            if found := match(self.series, own, self._whole(likely.source), likely.window):
                confirmed = replace(likely, found=found)
                best = min(best or confirmed, confirmed, key=rank)
        if not best or self._is_the_target(best):
            # That is for the check `target-copy`.
            return None
        formula = self._formula(own, best)
        in_doubt = formula.misses and formula.reads is not Reads.PAST
        if in_doubt and not beats_any_forecast(self.series, own, best.window, best.found):
            return None
        return _Explained(best.source, best.window, formula)

    @cached_property
    def _extras(self) -> dict[Column, Variable]:
        """The target and the moment, in the series' order. Each may be a source."""
        examples, extras = self.data.examples, []
        target = whole_target(self.data) if examples.target else None
        if target and target.is_binary and not target.variable.ordered:
            extras.append(replace(target.variable, values=target.y))
        elif target and target.variable.ordered:
            extras.append(target.variable)
        if examples.time_column and typed(self.data, examples.time_column).kind != "text":
            extras += load(self.data, [examples.time_column])
        return {extra.column: extra.take(self.series.order) for extra in extras}

    def _reads_ahead(self, source: Column, window: Window) -> bool:
        return window.last > (-1 if source == self.data.examples.target else 0)

    def _is_the_target(self, candidate: _Candidate) -> bool:
        return candidate.source == self.data.examples.target and candidate.window == _PRESENT

    def _formula(self, own: Variable, candidate: _Candidate) -> Formula:
        source, window, same = candidate.source, candidate.window, candidate.found.same
        says, reads = _describe(window, Name(source.name)), Reads.PAST
        if self.within and self.data.examples.entity:
            says = Text(
                "{says} of the same {entity}",
                says=says,
                entity=Name(self.data.examples.entity.column.name),
            )
        times = self.series.moments
        reach = self.series.evaluate(Window("value", window.last, window.last), times) - times
        horizon = self.data.study.outcome.horizon
        if source != self.data.examples.target:
            if np.any(reach[same] > 0) and not self._only_counts(own, candidate):
                reads = self._direction(own, self._whole(source), window)
        elif window.last >= 0:
            reads = Reads.OPEN_LABELS
        elif horizon is not None and self._reads_open_labels(window, same):
            reads, age = Reads.OPEN_LABELS, Length(int(np.nanmin(-reach[same])))
            says = Text(
                "{says}, which can be as little as {age} old where the horizon is {horizon}",
                says=says,
                age=age,
                horizon=Length(micros(horizon)),
            )
        return Formula(
            own.column,
            says,
            reads,
            int(same.sum()),
            source,
            misses=candidate.found.misses,
            from_target=source == self.data.examples.target,
        )

    def _only_counts(self, own: Variable, candidate: _Candidate) -> bool:
        """Any window over a counter, such as the week of a study, is a multiple of its present value."""
        if ends_where_rows_do(self.series, own, candidate.window):
            return False
        same = candidate.found.same
        return on_a_line(own.values[same], self._whole(candidate.source).values[same])

    def _reads_open_labels(self, window: Window, rows: Mask) -> bool:
        """Whether, on some of `rows`, the latest label that the window reads had not been settled."""
        ends, deadlines = label_times(self.data, boundary_for_lags(self.data.study))
        latest = Window("value", window.last, window.last)
        order, target = self.series.order, whole_target(self.data)
        still_open = rows & (self.series.evaluate(latest, ends[order]) > deadlines[order])
        # Where each such label is positive, the later row is the outcome itself, as a readmission is.
        settled = target.is_binary and np.all(
            self.series.evaluate(latest, target.y[order])[still_open] == 1
        )
        return bool(still_open.any() and not settled)

    def _direction(self, column: Variable, source: Variable, window: Window) -> Reads:
        if window.statistic != "value" or source.column == self.data.examples.time_column:
            return Reads.LATER_ROWS
        return self._which_came_first(column, source, window)

    def _which_came_first(self, column: Variable, source: Variable, window: Window) -> Reads:
        """One column's lead is the other's lag. The derived one is empty where its rows run out."""
        if ends_where_rows_do(self.series, column, window):
            return Reads.LATER_ROWS
        if _mostly(source.missing[~self.series.has(-window.last)]):
            return Reads.PAST
        own, other = set(tokens(column.name)), set(tokens(source.name))
        if own & AHEAD:
            return Reads.LATER_ROWS
        # A derived column is added after the one that it comes from.
        added_later = self.features.index(column.column) > self.features.index(source.column)
        return (
            Reads.LATER_ROWS_PERHAPS
            if added_later and not other & (PAST | {"last"})
            else Reads.PAST
        )

    def _whole(self, column: Column) -> Variable:
        if column in self._extras:
            return self._extras[column]
        return load(self.data, [column])[0].as_numbers().take(self.series.order)


def _through_leads(found: _Explained, explained: Mapping[Column, _Explained]) -> Formula:
    """The past of a column that reads ahead may still lie in the future."""
    formula, source = found.formula, explained.get(found.source)
    if formula.reads is not Reads.PAST or formula.misses or found.window.last > 0 or not source:
        return formula
    leaks = source.formula.reads in (Reads.LATER_ROWS, Reads.OPEN_LABELS)
    # Only sums and shifts are sure to pass on every row that they read.
    adds = {found.window.statistic, source.window.statistic} <= {"value", "mean", "sum"}
    if not (leaks and adds) or source.formula.misses or source.window.last + found.window.last <= 0:
        return formula
    origin = explained.get(source.source)
    if origin and origin.source != found.source and origin.window.last < 0:
        # The source reads ahead in a column that is a lag, so how far it reaches is not known.
        return formula
    says = Text("{says}, which is itself {own}", says=formula.says, own=source.formula.says)
    return replace(formula, says=says, reads=source.formula.reads)


def _unusual(variable: Variable) -> Mask:
    """The rows that are filled in with something other than the commonest value."""
    counts = np.bincount(variable.codes[~variable.missing], minlength=1)
    return np.asarray(~variable.missing & (variable.codes != counts.argmax()))


def _mostly(flags: Mask | Floats) -> bool:
    return bool(len(flags) and flags.mean() > 0.9)


def _describe(window: Window, source: Name) -> Text:
    first, last = window.first, window.last
    if window.statistic == "value":
        shift = "a lead: {source} {n:row} later" if last > 0 else "a lag: {source} {n:row} earlier"
        return Text(shift if last else "{source}", source=source, n=abs(last))
    placed = (
        "trailing"
        if last <= 0
        else "forward"
        if first >= 0
        else "centred"
        if abs(first + last) <= 1
        else "two-sided"
    )
    return Text(
        "a {placed} moving {statistic} of {source} over {size:row}, from t{first} to t{last}",
        placed=placed,
        statistic="average" if window.statistic == "mean" else window.statistic,
        source=source,
        size=window.size,
        first=f"{first:+}" if first else "",
        last=f"{last:+}" if last else "",
    )

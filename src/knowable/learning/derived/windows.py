"""Leads, lags and rolling windows, within an entity where there is one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knowable.engines import Column, Kind
from knowable.findings import Length, Name, Text
from knowable.learning.derived.formula import FEWEST_ROWS, Formula, Reads
from knowable.learning.derived.matching import Match, beats_any_forecast, ends_where_rows_do, match
from knowable.learning.derived.search import REACH, candidates
from knowable.learning.derived.series import Series, Window
from knowable.learning.names import AHEAD, PAST, tokens
from knowable.learning.sample import load, moments, typed, unit_numbers, whole_target
from knowable.learning.variables import Floats, Mask, Variable
from knowable.study.durations import micros
from knowable.tables import Data
from knowable.tables.data import once

# Windows are shortlisted on the series' first rows, and then tried on all of them.
_ROWS_SEARCHED = 6000
# For each column: of the windows that read ahead, and of those that do not.
_MOST_TRIED = 40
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


@dataclass
class _Search:
    data: Data
    series: Series
    features: Sequence[Column]
    within: bool

    def formulas(self) -> Iterator[Formula]:
        head = self.series.order[: _ROWS_SEARCHED + REACH]
        columns = [
            variable.as_numbers().take(np.argsort(np.argsort(head)))
            for variable in load(self.data, self.features, np.sort(head))
        ]
        sources = [*columns, *(extra.take(np.arange(len(head))) for extra in self._extras.values())]
        rows = np.arange(min(len(head), _ROWS_SEARCHED))
        varying = [column for column in columns if len(column.levels) > 1]
        found: dict[Variable, dict[tuple[Variable, Window], int]] = {}
        for own, source, window, misses in candidates(
            self.series, rows, varying, sources, self.data.seed
        ):
            found.setdefault(own, {}).setdefault((source, window), misses)
        for own, misses_of in found.items():
            if formula := self._explain(own.column, self._shortlist(own.take(rows), misses_of)):
                yield formula

    def _shortlist(
        self, own: Variable, misses_of: dict[tuple[Variable, Window], int]
    ) -> list[_Candidate]:
        """The windows that match on the first rows, the plainest first."""
        tried = sorted(misses_of, key=lambda one: (misses_of[one], one[1].size, abs(one[1].last)))
        ahead = [one for one in tried if self._reads_ahead(one[0].column, one[1])]
        past = [one for one in tried if not self._reads_ahead(one[0].column, one[1])]
        return [
            _Candidate(source.column, window, found)
            for source, window in [*past[:_MOST_TRIED], *ahead[:_MOST_TRIED]]
            if (found := match(self.series, own, source, window))
        ]

    def _explain(self, column: Column, shortlist: Sequence[_Candidate]) -> Formula | None:
        """The formula of the best candidate, judged on every row."""
        if not shortlist:
            return None
        own = self._whole(column)

        def rank(one: _Candidate) -> tuple[float, bool, bool, bool, bool]:
            # Among equally good matches the past excuses the future, unless the column's gaps show
            # that it was shifted. A copy of the target explains a column before any window of it.
            return (
                one.found.share_missed,
                one.found.needs_slack,
                not self._is_the_target(one),
                not ends_where_rows_do(self.series, own, one.window),
                self._reads_ahead(one.source, one.window),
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
        if formula.misses and formula.reads is not Reads.PAST:
            return (
                formula if beats_any_forecast(self.series, own, best.window, best.found) else None
            )
        return formula

    @cached_property
    def _extras(self) -> dict[Column, Variable]:
        """The target and the moment, in the series' order. Each may be a source."""
        examples, extras = self.data.examples, []
        if examples.target and (target := whole_target(self.data)).kind != "multiclass":
            extras.append(
                target.variable
                if target.variable.ordered
                else replace(target.variable, values=target.y)
            )
        elif examples.target and target.variable.ordered:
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
            if np.any(reach[same] > 0):
                reads = self._direction(own, self._whole(source), window)
        elif window.last >= 0:
            reads = Reads.OPEN_LABELS
        elif horizon is not None and np.any(-reach[same] < micros(horizon)):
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

    def _direction(self, column: Variable, source: Variable, window: Window) -> Reads:
        """One column's lead is the other's lag. The derived one is empty where its rows run out."""
        if window.statistic != "value" or source.column == self.data.examples.time_column:
            return Reads.LATER_ROWS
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

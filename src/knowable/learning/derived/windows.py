"""Leads, lags and rolling windows, within an entity where there is one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knowable.engines import Column
from knowable.findings import Length, Name, Text
from knowable.learning.derived.formula import Formula, Reads, agrees
from knowable.learning.derived.search import REACH, candidates
from knowable.learning.derived.series import Series, Window
from knowable.learning.names import AHEAD, PAST, tokens
from knowable.learning.sample import load, moments, typed, unit_numbers, whole_target
from knowable.learning.variables import Floats, Mask, Variable
from knowable.study.durations import micros
from knowable.tables import Data

_ROWS_SEARCHED = 6000
_FEWEST_ROWS = 20
_MOST_TRIED = 40
_MOST_MISSES = 0.4


def find_windows(data: Data) -> list[Formula]:
    examples = data.examples
    entities = unit_numbers(data, "entity")
    within = bool(examples.entity) and len(np.unique(entities)) < 0.9 * len(entities)
    series = Series(entities if within else np.zeros_like(entities), moments(data))
    features = [column for column in examples.features if typed(data, column).kind != "text"]
    if len(series.order) < _FEWEST_ROWS or not features:
        return []
    search = _Search(data, series, features, within)
    return [formula for formula in search.formulas() if formula]


@dataclass
class _Search:
    data: Data
    series: Series
    features: Sequence[Column]
    within: bool

    def formulas(self) -> Iterator[Formula | None]:
        head = self.series.order[: _ROWS_SEARCHED + REACH]
        columns = [
            v.take(np.argsort(np.argsort(head)))
            for v in load(self.data, self.features, np.sort(head))
        ]
        sources = [*columns, *(extra.take(np.arange(len(head))) for extra in self._extras.values())]
        rows = np.arange(min(len(head), _ROWS_SEARCHED))
        varying = [column for column in columns if len(column.levels) > 1]
        found: dict[Column, list[tuple[Column, Window]]] = {}
        for own, origin, window in candidates(self.series, rows, varying, sources, self.data.seed):
            found.setdefault(own.column, []).append((origin.column, window))
        by_column = {source.column: source for source in sources}
        for column, tried in found.items():
            # A column that the past can give is honest, whatever else would give it too.
            tried = sorted(
                dict.fromkeys(tried),
                key=lambda one: (self._reads_ahead(*one), one[1].size, abs(one[1].last)),
            )
            past = [one for one in tried if not self._reads_ahead(*one)]
            likely = [
                (share < 1, source, window)
                for source, window in [*past[:_MOST_TRIED], *tried[len(past) :][:_MOST_TRIED]]
                if (
                    share := self._holds(by_column[column], by_column[source], window, len(rows))[1]
                )
            ]
            likely.sort(key=lambda one: one[0])
            yield next(filter(None, (self._confirm(column, *one[1:]) for one in likely)), None)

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

    def _holds(
        self, column: Variable, source: Variable, window: Window, count: int
    ) -> tuple[Mask, float]:
        """The first `count` rows that the window reproduces, and their share; 0 if it is no match.

        It may fail on some, since rows are often dropped after the features are made.
        """
        rows = np.arange(count)
        computed = self.series.evaluate(window, source.values, rows)
        column = column.take(rows) if count < len(column.values) else column
        slack = source.rounding * (window.size if window.statistic == "sum" else 2)
        same = agrees(column, computed, slack)
        # At an entity's ends, and beside gaps, each library fills in something different.
        gaps = self.series.evaluate(
            replace(window, statistic="sum"), source.missing.astype(float), rows
        )
        full = (self.series.has(window.first) & self.series.has(window.last))[rows] & (gaps == 0)
        comparable = full & ~column.missing
        reproduced = column.values[same & comparable]
        if len(reproduced) < _FEWEST_ROWS:
            return same, 0
        unusual = len(reproduced) - np.unique(reproduced, return_counts=True)[1].max()
        if unusual < _FEWEST_ROWS / 2 or np.ptp(reproduced) <= 20 * slack:
            return same, 0
        share = float(same[comparable].mean())
        # Where values seldom change, a window fits most rows wherever it is put.
        beside = (agrees(column, np.roll(computed, step), slack)[comparable] for step in (-1, 1))
        misses_beside = min(1 - fits.mean() for fits in beside)
        return same, share * (1 - share <= _MOST_MISSES * misses_beside)

    def _confirm(self, column: Column, source: Column, window: Window) -> Formula | None:
        own, origin = self._whole(column), self._whole(source)
        same, share = self._holds(own, origin, window, len(own.values))
        if not share:
            return None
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
                reads = self._direction(own, origin, window)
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
        return Formula(column, says, reads, int(same.sum()), source, share=share)

    def _direction(self, column: Variable, source: Variable, window: Window) -> Reads:
        """One column's lead is the other's lag. The derived one is empty where its rows run out."""
        if window.statistic != "value" or source.column == self.data.examples.time_column:
            return Reads.LATER_ROWS
        if _mostly(column.missing[~self.series.has(window.last)]):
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
        return self._extras.get(column) or load(self.data, [column])[0].take(self.series.order)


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

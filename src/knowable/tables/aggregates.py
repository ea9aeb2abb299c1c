"""The aggregates that a recipe may use, each defined once.

`tables.recipes` computes them in SQL, and the search of `late-feature` computes them in memory.
To add one, give it an entry in `AGGREGATIONS`, and its name in `study.recipes.Aggregate`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask
from knowable.study.durations import DAY
from knowable.study.recipes import Aggregate


@dataclass(frozen=True)
class Subsets:
    """Many subsets of one example's records. Each method gives one number for each subset.

    The number for an empty subset means nothing, and `Aggregation.compute` discards it.
    """

    included: Mask
    """A row for each subset, and a column for each record, or for each bundle of them."""
    values: Floats
    times: Floats
    bundles: Ints | None = None
    """Each record's column. Records that every subset takes or leaves together may share one."""

    @cached_property
    def _column(self) -> Ints:
        return np.arange(self.included.shape[1]) if self.bundles is None else self.bundles

    def _by_column(self, values: Floats | None = None) -> Floats:
        return np.bincount(self._column, values, self.included.shape[1]).astype(float)

    def count(self) -> Floats:
        return np.asarray(self.included @ self._by_column())

    def distinct(self) -> Floats:
        order = np.argsort(self.values)
        starts = np.unique(self.values[order], return_index=True)[1]
        has_value = np.logical_or.reduceat(self.included[:, self._column[order]], starts, axis=1)
        return np.asarray(has_value.sum(axis=1))

    def any(self) -> Floats:
        return np.ones(len(self.included))

    def sum(self) -> Floats:
        return np.asarray(self.included @ self._by_column(self.values))

    def mean(self) -> Floats:
        return self.sum() / np.maximum(self.count(), 1)

    def median(self) -> Floats:
        order = np.argsort(self.values)
        seen = self.included[:, self._column[order]].cumsum(axis=1, dtype=np.int32)
        count = seen[:, -1:]
        lower, upper = ((seen > place).argmax(axis=1) for place in ((count - 1) // 2, count // 2))
        return np.asarray((self.values[order][lower] + self.values[order][upper]) / 2)

    def sd(self) -> Floats:
        """It is NaN for a single record, as if none counted."""
        count = self.count()
        return np.where(count > 1, np.sqrt(self._squares() / np.maximum(count - 1, 1)), np.nan)

    def sd_population(self) -> Floats:
        return np.asarray(np.sqrt(self._squares() / np.maximum(self.count(), 1)))

    def _squares(self) -> Floats:
        """The sum of squares about the mean: within the bundles, and between them."""
        sizes = self._by_column()
        means = self._by_column(self.values) / np.maximum(sizes, 1)
        within = self.included @ self._by_column((self.values - means[self._column]) ** 2)
        between = np.where(self.included, means - self.mean()[:, None], 0) ** 2 @ sizes
        # Equal values have none, though their mean may be off in its last digit.
        return np.where(self.range() == 0, 0, within + between)

    def range(self) -> Floats:
        return self.max() - self.min()

    def change(self) -> Floats:
        return self.last() - self.first()

    def days_covered(self) -> Floats:
        """`times` and `values` are first and last days, with a row for each subset as it cuts them."""
        order = np.argsort(self.times, axis=1)
        first = np.take_along_axis(self.times, order, axis=1)
        last = np.take_along_axis(np.where(self.included, self.values, -np.inf), order, axis=1)
        furthest = np.maximum.accumulate(last, axis=1)
        before = first - 1
        before[:, 1:] = np.maximum(before[:, 1:], furthest[:, :-1])
        days = np.where(last > before, last - before, 0).sum(axis=1)
        return np.where(days > 0, days, np.nan)

    def duration(self) -> Floats:
        """`times` and `values` are starts and ends, with a row for each subset as it cuts them."""
        return np.asarray(np.where(self.included, self.values - self.times, 0).sum(axis=1))

    def duration_inclusive(self) -> Floats:
        days = np.floor((self.values - self.times) / DAY) + 1
        return np.asarray(np.where(self.included, days, 0).sum(axis=1) * DAY)

    def min(self) -> Floats:
        return self._first_in(np.argsort(self.values))

    def max(self) -> Floats:
        return self._first_in(np.argsort(self.values)[::-1])

    def first(self) -> Floats:
        """Of records that share the earliest time, the lowest value is taken, as in SQL."""
        return self._first_in(np.lexsort((self.values, self.times)))

    def last(self) -> Floats:
        """Of records that share the latest time, the highest value is taken, as in SQL."""
        return self._first_in(np.lexsort((self.values, self.times))[::-1])

    def _first_in(self, order: Ints) -> Floats:
        if len(order) > self.included.shape[1]:
            order = order[np.sort(np.unique(self._column[order], return_index=True)[1])]
        return np.asarray(self.values[order][self.included[:, self._column[order]].argmax(axis=1)])


@dataclass(frozen=True, eq=False)
class Aggregation:
    """How one aggregate is computed, and what else the code needs to know about it."""

    result: Literal[
        "count",
        "flag",
        "total",
        "average",
        "extreme",
        "spread",
        "change",
        "earliest",
        "latest",
        "age",
        "years",
    ]
    """The kind of value that it gives, from which the properties below follow.

    `earliest` and `latest` are also the names of the SQL functions that every engine supplies.
    """
    sql: str
    """The SQL aggregate, with `{0}` for its argument, and `{over}` where a window may follow a call.

    For `earliest`, `latest`, `age` and `years` it chooses among the records' times, and not their
    values. A `change` is made of the two that pick by time, and has no SQL of its own. That for
    days covered is in `tables.intervals`.
    """
    in_memory: Callable[[Subsets], Floats]
    """The same in numpy. It is given the values of `Aggregation.reads`."""
    phrase: str
    """Completes "the ... cost in visits"."""
    hints: str
    """The words that suggest it in a feature's name, with spaces between them."""
    reads_value: bool = True
    """Whether it reads a column of the records, beyond their presence and their times."""
    reads: Literal["value", "elapsed", "day", "years", "calendar years", "interval"] = "value"
    """What it takes from a record: its value, the time or the years since it, its day, or its start and end."""
    inclusive: bool = False
    """Whether an interval's length is its whole days and one more, so that its last date counts."""
    clips_start: bool = False
    """Whether a duration also takes the intervals that began before the window, from its start."""

    @property
    def is_duration(self) -> bool:
        """Whether it adds up the lengths of intervals, so that an overlap counts twice."""
        return self.reads == "interval" and self.result == "total"

    @property
    def covers_days(self) -> bool:
        """Whether it counts the days that intervals cover, each once."""
        return self.reads == "interval" and self.result == "count"

    @property
    def takes_unit(self) -> bool:
        """Whether it gives a length of time, in the recipe's `unit`."""
        return self.result == "age" or self.is_duration

    @property
    def is_whole(self) -> bool:
        """Whether it gives only whole numbers, which no rounding changes."""
        return self.result in ("count", "flag", "years")

    @property
    def zero_if_none(self) -> bool:
        """Whether a feature holds 0 where no record counts. Otherwise it is empty there."""
        return self.result in ("count", "flag", "total")

    @property
    def needs_numbers(self) -> bool:
        return self.result in ("total", "average", "extreme", "spread", "change")

    @property
    def picks_by_time(self) -> bool:
        """Whether it takes one record's value, so that records with the same time can tie."""
        return self.result in ("earliest", "latest")

    def is_hinted_by(self, words: set[str]) -> bool:
        return not words.isdisjoint(self.hints.split())

    def compute(self, subsets: Subsets) -> Floats:
        """The aggregate of each subset, or NaN for an empty one."""
        return np.where(subsets.count() > 0, self.in_memory(subsets), np.nan)


# `late-feature` tries those that a feature's name hints at, and then the rest in this order.
AGGREGATIONS: dict[Aggregate, Aggregation] = {
    "count": Aggregation(
        result="count",
        sql="COUNT({0}){over}",
        in_memory=Subsets.count,
        phrase="count of",
        hints="n num number count counts cnt nb freq frequency total",
        reads_value=False,
    ),
    "distinct": Aggregation(
        result="count",
        sql="COUNT(DISTINCT {0}){over}",
        in_memory=Subsets.distinct,
        phrase="count of distinct",
        hints="distinct unique nunique different",
    ),
    "any": Aggregation(
        result="flag",
        sql="COUNT({0}){over}",
        in_memory=Subsets.any,
        phrase="presence of",
        hints="any has had ever flag is prior history hx",
        reads_value=False,
    ),
    "sum": Aggregation(
        result="total",
        sql="SUM({0}){over}",
        in_memory=Subsets.sum,
        phrase="sum of",
        hints="sum total cumulative",
    ),
    "mean": Aggregation(
        result="average",
        sql="AVG({0}){over}",
        in_memory=Subsets.mean,
        phrase="mean of",
        hints="mean avg average",
    ),
    "min": Aggregation(
        result="extreme",
        sql="MIN({0}){over}",
        in_memory=Subsets.min,
        phrase="min of",
        hints="min minimum lowest",
    ),
    "max": Aggregation(
        result="extreme",
        sql="MAX({0}){over}",
        in_memory=Subsets.max,
        phrase="max of",
        hints="max maximum highest peak",
    ),
    "first": Aggregation(
        result="earliest",
        sql="MIN({0}){over}",
        in_memory=Subsets.first,
        phrase="first",
        hints="first earliest initial",
    ),
    "last": Aggregation(
        result="latest",
        sql="MAX({0}){over}",
        in_memory=Subsets.last,
        phrase="last",
        hints="last latest recent current",
    ),
    # The record with the latest time has the least age.
    "time-since-last": Aggregation(
        result="age",
        sql="MAX({0}){over}",
        in_memory=Subsets.min,
        phrase="time since the last",
        hints="since recency ago",
        reads_value=False,
        reads="elapsed",
    ),
    "median": Aggregation(
        result="average",
        sql="MEDIAN({0}){over}",
        in_memory=Subsets.median,
        phrase="median of",
        hints="median p50",
    ),
    "sd": Aggregation(
        result="spread",
        sql="STDDEV_SAMP({0}){over}",
        in_memory=Subsets.sd,
        phrase="standard deviation of",
        hints="sd std stdev stddev variability",
    ),
    "sd-population": Aggregation(
        result="spread",
        sql="STDDEV_POP({0}){over}",
        in_memory=Subsets.sd_population,
        phrase="population standard deviation of",
        hints="sd std stdev stddev variability",
    ),
    "range": Aggregation(
        result="spread",
        sql="(MAX({0}){over} - MIN({0}){over})",
        in_memory=Subsets.range,
        phrase="range of",
        hints="range spread",
    ),
    "change": Aggregation(
        result="change",
        sql="",
        in_memory=Subsets.change,
        phrase="change in",
        hints="change delta diff",
    ),
    "time-since-first": Aggregation(
        result="age",
        sql="MIN({0}){over}",
        in_memory=Subsets.max,
        phrase="time since the first",
        hints="since tenure",
        reads_value=False,
        reads="elapsed",
    ),
    "days": Aggregation(
        result="count",
        sql="COUNT(DISTINCT {0}){over}",
        in_memory=Subsets.distinct,
        phrase="count of days with",
        hints="days",
        reads_value=False,
        reads="day",
    ),
    "age": Aggregation(
        result="years",
        sql="MIN({0}){over}",
        in_memory=Subsets.max,
        phrase="completed years since the first",
        hints="age",
        reads_value=False,
        reads="years",
    ),
    "calendar-age": Aggregation(
        result="years",
        sql="MIN({0}){over}",
        in_memory=Subsets.max,
        phrase="calendar years since the first",
        hints="age",
        reads_value=False,
        reads="calendar years",
    ),
    "days-covered": Aggregation(
        result="count",
        sql="",
        in_memory=Subsets.days_covered,
        phrase="days covered by",
        hints="days covered coverage exposed exposure",
        reads_value=False,
        reads="interval",
    ),
    "duration": Aggregation(
        result="total",
        sql="SUM({0}){over}",
        in_memory=Subsets.duration,
        phrase="total duration of",
        hints="duration length los days hours exposed exposure",
        reads_value=False,
        reads="interval",
    ),
}
AGGREGATIONS["duration-inclusive"] = replace(
    AGGREGATIONS["duration"],
    in_memory=Subsets.duration_inclusive,
    phrase="total days, counting both ends, of",
    inclusive=True,
)
AGGREGATIONS["overlap"] = replace(
    AGGREGATIONS["duration"], phrase="clipped duration of", clips_start=True
)
AGGREGATIONS["overlap-inclusive"] = replace(
    AGGREGATIONS["duration-inclusive"],
    phrase="clipped days, counting both ends, of",
    clips_start=True,
)

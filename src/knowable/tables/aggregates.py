"""The aggregates that a recipe may use, each defined once.

`tables.recipes` computes them in SQL, and the search of `late-feature` computes them in memory.
To add one, give it an entry in `AGGREGATIONS`, and its name in `study.recipes.Aggregate`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask
from knowable.study.recipes import Aggregate


@dataclass(frozen=True)
class Subsets:
    """Many subsets of one example's records. Each method gives one number for each subset.

    The number for an empty subset means nothing, and `Aggregation.compute` discards it.
    """

    included: Mask
    """A row for each subset, and a column for each record."""
    values: Floats
    times: Floats

    def count(self) -> Floats:
        return np.asarray(self.included.sum(axis=1))

    def distinct(self) -> Floats:
        order = np.argsort(self.values)
        starts = np.unique(self.values[order], return_index=True)[1]
        has_value = np.logical_or.reduceat(self.included[:, order], starts, axis=1)
        return np.asarray(has_value.sum(axis=1))

    def any(self) -> Floats:
        return np.ones(len(self.included))

    def sum(self) -> Floats:
        return np.asarray(self.included @ self.values)

    def mean(self) -> Floats:
        return self.sum() / np.maximum(self.count(), 1)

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
        return np.asarray(self.values[order][self.included[:, order].argmax(axis=1)])


@dataclass(frozen=True, eq=False)
class Aggregation:
    """How one aggregate is computed, and what else the code needs to know about it."""

    result: Literal["count", "flag", "total", "average", "extreme", "earliest", "latest", "age"]
    """The kind of value that it gives, from which the properties below follow.

    `earliest` and `latest` are also the names of the SQL functions that every engine supplies.
    """
    sql: str
    """The SQL aggregate, with `{}` for its argument.

    For `earliest`, `latest` and `age` it chooses among the records' times, and not their values.
    """
    in_memory: Callable[[Subsets], Floats]
    """The same in numpy. For `age`, the values that it is given are the records' ages."""
    phrase: str
    """Completes "the ... cost in visits"."""
    hints: str
    """The words that suggest it in a feature's name, with spaces between them."""
    reads_value: bool = True
    """Whether it reads a column of the records, beyond their presence and their times."""

    @property
    def is_whole(self) -> bool:
        """Whether it gives only whole numbers, which no rounding changes."""
        return self.result in ("count", "flag")

    @property
    def zero_if_none(self) -> bool:
        """Whether a feature holds 0 where no record counts. Otherwise it is empty there."""
        return self.result in ("count", "flag", "total")

    @property
    def needs_numbers(self) -> bool:
        return self.result in ("total", "average", "extreme")

    @property
    def picks_by_time(self) -> bool:
        """Whether it takes one record's value, so that records with the same time can tie."""
        return self.result in ("earliest", "latest")

    def is_hinted_by(self, words: set[str]) -> bool:
        return not words.isdisjoint(self.hints.split())

    def compute(self, subsets: Subsets) -> Floats:
        """The aggregate of each subset, or NaN for an empty one."""
        return np.where(subsets.included.any(axis=1), self.in_memory(subsets), np.nan)


# `late-feature` tries those that a feature's name hints at, and then the rest in this order.
AGGREGATIONS: dict[Aggregate, Aggregation] = {
    "count": Aggregation(
        result="count",
        sql="COUNT({})",
        in_memory=Subsets.count,
        phrase="count of",
        hints="n num number count counts cnt nb freq frequency total",
        reads_value=False,
    ),
    "distinct": Aggregation(
        result="count",
        sql="COUNT(DISTINCT {})",
        in_memory=Subsets.distinct,
        phrase="count of distinct",
        hints="distinct unique nunique different",
    ),
    "any": Aggregation(
        result="flag",
        sql="COUNT({})",
        in_memory=Subsets.any,
        phrase="presence of",
        hints="any has had ever flag is prior history hx",
        reads_value=False,
    ),
    "sum": Aggregation(
        result="total",
        sql="SUM({})",
        in_memory=Subsets.sum,
        phrase="sum of",
        hints="sum total cumulative",
    ),
    "mean": Aggregation(
        result="average",
        sql="AVG({})",
        in_memory=Subsets.mean,
        phrase="mean of",
        hints="mean avg average",
    ),
    "min": Aggregation(
        result="extreme",
        sql="MIN({})",
        in_memory=Subsets.min,
        phrase="min of",
        hints="min minimum lowest",
    ),
    "max": Aggregation(
        result="extreme",
        sql="MAX({})",
        in_memory=Subsets.max,
        phrase="max of",
        hints="max maximum highest peak",
    ),
    "first": Aggregation(
        result="earliest",
        sql="MIN({})",
        in_memory=Subsets.first,
        phrase="first",
        hints="first earliest initial",
    ),
    "last": Aggregation(
        result="latest",
        sql="MAX({})",
        in_memory=Subsets.last,
        phrase="last",
        hints="last latest recent current",
    ),
    # The record with the latest time has the least age.
    "time-since-last": Aggregation(
        result="age",
        sql="MAX({})",
        in_memory=Subsets.min,
        phrase="time since the last",
        hints="since recency ago",
        reads_value=False,
    ),
}

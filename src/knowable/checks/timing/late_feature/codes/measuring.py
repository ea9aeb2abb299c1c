"""Finds the code whose values, or whose times, a feature summarises."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from knowable.engines import Column
from knowable.stats.variables import Floats, Ints, Mask
from knowable.study.recipes import Aggregate, Range

from ..guesses import TIME_UNITS
from .conversions import Conversion
from .pool import CodedRecords, count_pairs

_EXTREMES: dict[Aggregate, int] = {"max": 1, "min": -1}
_TIMES_SINCE: dict[Aggregate, Aggregate] = {"min": "time-since-last", "max": "time-since-first"}
# A summary is close to the feature within this share of the feature's own spread. A wrong window
# moves a mean by about that much, and another test with a similar range does not stay so close.
_CLOSE = 0.05
# A code must account for about this share of the rows. An unrelated one of like range reaches 0.1.
_LEAST_SCORE = 0.2
# The mean of a third of some records goes about this well with the mean of them all.
_LEAST_CORRELATION = 0.5
# So many examples without the flag must have the code, or there is no sign of any threshold.
_FEWEST_BELOW = 5


@dataclass(frozen=True)
class Lead:
    """A group of codes that is worth trying, and the summary under which it looked right."""

    score: float
    coded: CodedRecords
    group: int
    aggregate: Aggregate
    value: Column | None = None
    bounds: Range | None = None
    conversion: Conversion | None = None


class Summaries:
    """For each example, code and rough stretch, the usual summaries of one number of the records."""

    def __init__(self, coded: CodedRecords, value: Column | None) -> None:
        """With no `value`, the number is the time that has passed since the record."""
        pool, histories = coded.pool, coded.pool.histories
        self.coded, self.value = coded, value
        values = histories.values(value)[0] if value else -histories.elapsed
        records = np.flatnonzero(~np.isnan(values) & (coded.code >= 0))
        self.stretches = [s for s in pool.rough if value or pool.starts[s.start].lookback is None]
        cells = coded.code * len(pool.rows) + pool.place
        by_value = records[np.lexsort((values[records], cells[records]))]
        by_time = records[np.lexsort((histories.time[records], cells[records]))] if value else None
        parts, keys = [], []
        for stretch in self.stretches:
            is_within = pool.records_within(stretch)
            ascending = by_value[is_within[by_value]]
            firsts = np.flatnonzero(np.diff(cells[ascending], prepend=-1))
            in_order = None if by_time is None else values[by_time[is_within[by_time]]]
            parts.append(_summaries(values[ascending], in_order, firsts))
            keys.append(cells[ascending[firsts]])
        self.code, self.place = np.divmod(np.concatenate(keys), len(pool.rows))
        self.stretch = np.repeat(np.arange(len(keys)), list(map(len, keys)))
        self.of = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    @cached_property
    def _key(self) -> Ints:
        return np.asarray(self.stretch * len(self.coded.labels) + self.code)

    def by_code(self, entries: Ints, weights: Floats | Mask) -> Floats:
        """The entries' weights added up, with a row for each stretch and a column for each code."""
        size = len(self.stretches) * len(self.coded.labels)
        totals = np.bincount(self._key[entries], weights, size)
        return np.asarray(totals, float).reshape(len(self.stretches), -1)

    def close_to(self, feature: Floats, rows: Mask, most: int, slack: float = 0) -> list[Lead]:
        """The codes of which some summary lies nearest to the feature on these rows.

        `slack` is how far rounding may have moved the feature.
        """
        spread = np.median(np.abs(feature[rows] - np.median(feature[rows])))
        scale = _CLOSE * (spread or np.abs(feature[rows]).mean() or 1)
        entries = np.flatnonzero(rows[self.place])
        wanted = feature[self.place[entries]]
        scores = []
        for summary in self.of.values():
            apart = np.maximum(np.abs(summary[entries] - wanted) - slack, 0)
            closeness = np.nan_to_num(scale / (scale + apart)) ** 2
            scores.append(self.by_code(entries, closeness).max(axis=0) / rows.sum())
        best, how, names = np.max(scores, axis=0), np.argmax(scores, axis=0), list(self.of)
        return [
            Lead(float(best[code]), self.coded, int(code), names[how[code]], self.value)
            for code in np.argsort(-best, kind="stable")[:most]
            if best[code] >= _LEAST_SCORE
        ]

    def sharing_in(self, feature: Floats, rows: Mask, most: int) -> list[Lead]:
        """The codes whose means go with the feature and lie at its level, as one of two devices would."""
        correlations, apart = self.against(feature, rows, "mean", least_share=0.5)
        best = np.where(np.abs(apart) < 1, correlations, 0).max(axis=0)
        return [
            Lead(float(best[code]), self.coded, int(code), "mean", self.value)
            for code in np.argsort(-best, kind="stable")[:most]
            if best[code] >= _LEAST_CORRELATION
        ]

    def against(
        self, feature: Floats, rows: Mask, summary: Aggregate, least_share: float
    ) -> tuple[Floats, Floats]:
        """By stretch and code: the summary's correlation with the feature, and its distance in spreads.

        A code that less than `least_share` of the rows have gets a correlation of 0.
        """
        entries = np.flatnonzero(rows[self.place])
        centre, spread = feature[rows].mean(), feature[rows].std() or 1
        x = (self.of[summary][entries] - centre) / spread
        y = (feature[self.place[entries]] - centre) / spread
        count = self.by_code(entries, np.ones(len(entries)))
        mean_x, mean_y, xx, yy, xy = (
            self.by_code(entries, values) / np.maximum(count, 1)
            for values in (x, y, x * x, y * y, x * y)
        )
        variances = np.maximum((xx - mean_x**2) * (yy - mean_y**2), 1e-9)
        correlations = (xy - mean_x * mean_y) / np.sqrt(variances)
        return np.where(count >= least_share * rows.sum(), correlations, 0), mean_x - mean_y

    def beyond_a_threshold(self, has_some: Mask, has_none: Mask) -> Iterator[Lead]:
        """The code that the flagged examples have higher, or lower, than any of the others has it."""
        without, flagged = (np.flatnonzero(rows[self.place]) for rows in (has_none, has_some))
        enough = self.by_code(without, np.ones(len(without))) >= _FEWEST_BELOW
        for aggregate, sign in _EXTREMES.items():
            extremes = sign * self.of[aggregate]
            limits = np.full(enough.size, -np.inf)
            np.maximum.at(limits, self._key[without], extremes[without])
            is_beyond = extremes[flagged] > limits[self._key[flagged]]
            scores = (self.by_code(flagged, is_beyond) * enough).ravel() / has_some.sum()
            key = int(scores.argmax())
            if scores[key] < _LEAST_SCORE:
                continue
            nearest = extremes[flagged[is_beyond & (self._key[flagged] == key)]].min()
            for bounds in _thresholds(limits[key], nearest, sign):
                code = key % len(self.coded.labels)
                yield Lead(float(scores[key]), self.coded, code, aggregate, self.value, bounds)

    def as_long_ago(self, feature: Floats, rows: Mask) -> Iterator[Lead]:
        """The groups whose last or first record lies as far back as the feature says."""
        entries = np.flatnonzero(rows[self.place])
        wanted = feature[self.place[entries]]
        # A time is seldom stored more coarsely than in whole units, or else to one decimal.
        slack = 1 if np.all(wanted % 1 == 0) else 0.1
        for extreme, unit in product(_TIMES_SINCE, TIME_UNITS):
            aggregate, sign = _TIMES_SINCE[extreme], -_EXTREMES[extreme]
            apart = sign * (self.of[extreme][entries] / unit - wanted)
            same = np.abs(apart) <= slack
            if same.sum() < _LEAST_SCORE * rows.sum():
                continue
            nearer = self.by_code(entries, apart < -slack)
            for number in range(len(self.stretches)):
                hits = entries[same & (self.stretch[entries] == number)]
                scores = self._rows_by_group(hits) - self.coded.members.T @ nearer[number]
                group = int(np.lexsort((self.coded.sizes, -scores))[0])
                if (score := float(scores[group] / rows.sum())) >= _LEAST_SCORE:
                    yield Lead(score, self.coded, group, aggregate)

    def _rows_by_group(self, entries: Ints) -> Floats:
        shape = len(self.coded.pool.rows), len(self.coded.labels)
        by_group = count_pairs(self.place[entries], self.code[entries], shape) @ self.coded.members
        return np.bincount(by_group.indices, minlength=len(self.coded.groups)).astype(float)


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` to `high`, as a person would have chosen it."""
    size = 10.0 ** np.ceil(np.log10(max(abs(low), abs(high), 1)))
    # A double has about 15 digits, which end the search where the two are equal.
    for step in (size / 10**digits / half for digits in range(15) for half in (1, 2)):
        if (number := float(f"{np.ceil(low / step) * step:.15g}")) <= high:
            return number + 0.0
    return high


def _thresholds(inside: float, outside: float, sign: int) -> Iterator[Range]:
    """Conditions that `outside` meets and `inside` does not. Both were multiplied by `sign`."""
    # A value may be stored as a float32, whose seventh digit is not its own.
    inside, outside = float(f"{inside:.6g}"), float(f"{outside:.6g}")
    number = roundest(inside, outside)
    if number < outside:
        yield Range(above=number) if sign > 0 else Range(below=-number)
    if number > inside:
        yield Range(min=number) if sign > 0 else Range(max=-number)


def _summaries(ascending: Floats, by_time: Floats | None, firsts: Ints) -> dict[Aggregate, Floats]:
    """For runs of values that begin at `firsts`. Without their order in time, only the extremes."""
    lasts = np.append(firsts[1:], len(ascending))[: len(firsts)] - 1
    of: dict[Aggregate, Floats] = {"max": ascending[lasts], "min": ascending[firsts]}
    if by_time is None:
        return of
    counts, total = lasts - firsts + 1, np.add.reduceat(ascending, firsts)
    squares = np.add.reduceat((ascending - np.repeat(total / counts, counts)) ** 2, firsts)
    return of | {
        "mean": total / counts,
        "last": by_time[lasts],
        "first": by_time[firsts],
        "median": (ascending[(firsts + lasts) // 2] + ascending[(firsts + lasts + 1) // 2]) / 2,
        "sum": total,
        "sd": np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan)),
        "range": of["max"] - of["min"],
        "change": by_time[lasts] - by_time[firsts],
    }

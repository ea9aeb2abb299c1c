"""Rows in groups, such as an entity's or a month's, and the statistics of each row's group."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask, renumber


class Groups:
    """`order` lists some rows by group and then by moment. The other arrays follow it."""

    def __init__(self, rows: Ints, keys: Ints, moments: Floats) -> None:
        steps = np.diff(keys)
        is_in_order = np.all((steps > 0) | ((steps == 0) & (np.diff(moments) >= 0)))
        ordered = slice(None) if is_in_order else np.lexsort((moments, keys))
        self.order, self.moments = rows[ordered], moments[ordered]
        opens = np.diff(keys[ordered], prepend=-1) != 0
        self.group, self.starts = np.cumsum(opens) - 1, np.flatnonzero(opens)
        self.sizes = np.diff(self.starts, append=len(rows))
        self.ends = self.starts + self.sizes - 1

    def take(self, kept: Mask) -> "Groups":
        return Groups(self.order[kept], self.group[kept], self.moments[kept])

    def reduce(self, function: np.ufunc, values: Floats) -> Floats:
        """For each row, the function over its whole group."""
        return np.asarray(function.reduceat(values, self.starts)[self.group])

    def has_any(self, rows: Mask) -> Mask:
        """For each row, whether its group holds one of `rows`."""
        return np.asarray(np.logical_or.reduceat(rows, self.starts)[self.group])

    @cached_property
    def same_moment(self) -> "Groups":
        """The rows of each group that share a moment, as groups of their own in the same order."""
        opens = (np.diff(self.group, prepend=-1) != 0) | (np.diff(self.moments, prepend=0) != 0)
        return Groups(self.order, np.cumsum(opens), self.moments)

    def so_far(self, amounts: Floats) -> Floats:
        """For each row, the total over its group up to its moment, with the rows of that moment."""
        totals = np.append(0, np.nancumsum(amounts))
        return np.asarray(totals[self.last_of_moment + 1] - totals[self.starts[self.group]])

    @cached_property
    def last_of_moment(self) -> Ints:
        ties = self.same_moment
        return np.asarray(ties.ends[ties.group])

    @cached_property
    def numbers(self) -> Ints:
        """For each row, how many of its group's moments come before its own."""
        moment = self.same_moment.group
        return np.asarray(moment - moment[self.starts[self.group]])


@dataclass(frozen=True, eq=False)
class Summary:
    """The statistics of one column over each row's whole group. They leave out what is missing."""

    groups: Groups
    values: Floats

    def __getitem__(self, statistic: str) -> Floats:
        if statistic not in self._computed:
            with np.errstate(divide="ignore", invalid="ignore"):
                self._computed[statistic] = self._compute(statistic)
        return self._computed[statistic]

    @cached_property
    def _computed(self) -> dict[str, Floats]:
        return {}

    def _compute(self, statistic: str) -> Floats:
        groups, values = self.groups, self.values
        match statistic:
            case "count":
                return groups.reduce(np.add, ~np.isnan(values) * 1.0)
            case "sum":
                return groups.reduce(np.add, np.nan_to_num(values))
            case "mean":
                return self["sum"] / self["count"]
            case "maximum":
                return groups.reduce(np.fmax, values)
            case "minimum":
                return groups.reduce(np.fmin, values)
            case "range":
                return self["maximum"] - self["minimum"]
            case "median":
                return self.quantile(0.5)
            case "last value":
                filled = np.where(np.isnan(values), -1.0, np.arange(len(values)))
                return np.append(values, np.nan)[groups.reduce(np.maximum, filled).astype(np.intp)]
            case "squares":
                return groups.reduce(np.add, np.nan_to_num(values - self["mean"]) ** 2)
            case "variance":
                return self["squares"] / (self["count"] - 1)
            case "standard deviation":
                return np.sqrt(self["variance"])
            case "population standard deviation":
                return np.sqrt(self["squares"] / self["count"])
        raise KeyError(statistic)

    @cached_property
    def _ascending(self) -> Ints:
        return np.lexsort((self.values, self.groups.group))

    def quantile(self, share: float) -> Floats:
        place = self.groups.starts[self.groups.group] + share * np.maximum(self["count"] - 1, 0)
        ordered = self.values[self._ascending]
        low, high = (
            ordered[np.floor(place).astype(np.intp)],
            ordered[np.ceil(place).astype(np.intp)],
        )
        return np.asarray(low + (place % 1) * (high - low))

    @cached_property
    def steps(self) -> Floats:
        """Each value less the one before it in its group."""
        steps = np.diff(self.values, prepend=np.nan)
        steps[self.groups.starts] = np.nan
        return steps

    @cached_property
    def turns(self) -> Mask:
        """Whether the values of each row's group both rise and fall."""
        steps = Summary(self.groups, self.steps)
        return np.asarray((steps["maximum"] > 0) & (steps["minimum"] < 0))

    @cached_property
    def negated(self) -> "Summary":
        return Summary(self.groups, -self.values)

    @cached_property
    def ranks(self) -> dict[str, tuple[Floats, Floats]]:
        """For each way of breaking ties, the ranks from 1 upwards and the highest there can be."""
        groups, ascending = self.groups, self._ascending
        is_new = np.diff(self.values[ascending], prepend=np.nan) != 0
        is_new[groups.starts] = True
        tie, start = np.cumsum(is_new) - 1, groups.starts[groups.group]
        lowest = np.flatnonzero(is_new)[tie] - start + 1
        highest = lowest + np.bincount(tie)[tie] - 1
        in_order = {
            "average": (lowest + highest) / 2,
            "min": lowest,
            "max": highest,
            "first": np.arange(len(tie)) - start + 1,
            "dense": tie - tie[start] + 1,
        }
        ranks = {}
        for method, ordered in in_order.items():
            placed = np.empty(len(tie))
            placed[ascending] = ordered
            placed[np.isnan(self.values)] = np.nan
            top = groups.reduce(np.fmax, placed) if method == "dense" else self["count"]
            ranks[method] = placed, top
        return ranks


class RunningSummary(Summary):
    """The same statistics over the group's rows up to each row's moment. The mean stands in for the median."""

    def _compute(self, statistic: str) -> Floats:
        groups, values = self.groups, self.values
        match statistic:
            case "count":
                return groups.so_far(~np.isnan(values) * 1.0)
            case "sum":
                return groups.so_far(values)
            case "maximum":
                return self._greatest(values, values)
            case "minimum":
                return self._greatest(-values, values)
            case "last value":
                return self._greatest(np.arange(len(values)) + 0 * values, values)
            case "squares":
                # Sums of squares about zero would lose their digits to the level.
                moved = values - np.nanmean(values)
                squares = groups.so_far(moved**2) - groups.so_far(moved) ** 2 / self["count"]
                return np.where(self["range"] > 0, np.maximum(squares, 0), 0.0)
            case "median":
                return self["mean"]
        return super()._compute(statistic)

    def _greatest(self, keys: Floats, values: Floats) -> Floats:
        """The value at the greatest key so far."""
        rank = renumber(np.nan_to_num(keys, nan=-np.inf))
        by_rank = np.empty(rank.max() + 1)
        by_rank[rank] = values
        # Each group's ranks are lifted above those of the groups before it.
        lift = self.groups.group * len(by_rank)
        greatest = np.maximum.accumulate(rank + lift) - lift
        return np.asarray(by_rank[greatest[self.groups.last_of_moment]])

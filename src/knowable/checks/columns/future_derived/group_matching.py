"""Decides, for `aggregates.py`, whether one form's agreement with a feature is evidence of a formula."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask, Variable

from .formula import FEWEST_ROWS, agrees, tolerance
from .group_forms import AGGREGATES, RELATIVE, Form
from .groups import RunningSummary, Summary
from .matching import counts_evenly
from .row_numbers import given_by_number

FEWEST_TELLING = 10
"""At least this many rows must come before what they read, and so could not have known it."""
# Groups that lost rows afterwards, such as the first and the last month, no longer give their
# statistic. A near match may miss this share of the rows, or the lesser one if the statistic is a
# value of the source or a count, which an honest column can often equal.
_MOST_MISSED = 0.3
_MOST_MISSED_IF_COARSE = 0.05
_COARSE = ("maximum", "minimum", "median", "last value", "range", "count", "rank")
# On a few groups, the share that is missed may be this much higher than on all.
_TRIAL_ALLOWANCE = 0.2
# Sums of many values, and spreads, lose more digits than one operation does. Running ones lose more.
_SUMMING_ERROR = 1e-9
_RUNNING_ERROR = 1e-6
# A whole statistic with fewer values than this must be seen in many groups, for chance could give it.
_FEWEST_VALUES = 3
_MANY_GROUPS = 20
# Aggregates that lie within fewer steps of rounding of each other would fit any column near them.
_FEWEST_STEPS = 10
# A value that over this share of a group's rows hold is its usual one. Two rows hold half each.
_USUAL_SHARE = 0.6
# In the order of its source, a rank within groups goes both up and down on this share of the rows.
_LEAST_REORDERED = 0.05
# The days in a month, or its working days, are known in advance. Counts of rows are taken to be
# more than that only if they vary by over this share of their median.
_CALENDAR_VARIATION = 0.3
# Counts of days, or of working days, differ between periods by at most this.
_CALENDAR_DAYS = 5


@dataclass(frozen=True, eq=False)
class GroupMatch:
    """`feature` follows the order of the summary's groups."""

    summary: Summary
    form: Form
    feature: Variable

    @cached_property
    def _computed(self) -> Floats:
        return self.form.compute(self.summary)

    @cached_property
    def _comparable(self) -> Mask:
        return np.asarray(~np.isnan(self._computed) & ~self.feature.missing)

    @cached_property
    def same(self) -> Mask:
        slack = _SUMMING_ERROR * np.abs(np.nan_to_num(self._computed))
        return agrees(self.feature, self._computed, self._comparable, slack)[0]

    @property
    def misses(self) -> int:
        return int(self._comparable.sum() - self.same.sum())

    @property
    def is_promising(self) -> bool:
        """Whether a match on a few groups is worth trying on all."""
        return self._misses_few(_TRIAL_ALLOWANCE) and bool(np.any(self._telling & self.same))

    def is_evidence(self, *, is_period: bool) -> bool:
        if self.same.sum() < FEWEST_ROWS or not self._misses_few(0):
            return False
        if np.sum(self._telling & self.same) < FEWEST_TELLING:
            return False
        # Where most rows have one value, such as 0, many a formula gives most rows.
        commonest = np.unique(self.feature.values[self.same], return_counts=True)[1].max()
        if self.misses and 2 * commonest > self.same.sum():
            return False
        return self._is_distinctive(is_period)

    def is_given_by(self, numbers: Ints) -> bool:
        """Whether each row's number, among its entity's or its group's, explains the match as well."""
        if self.form not in RELATIVE:
            return False
        # A scaling has no value on an entity's only row. If all such rows hold one fill, or are all
        # empty, that is a part of the formula, and can show that no later row will come.
        undefined = np.isnan(self._computed) & ~np.isnan(self.summary.values)
        fills = self.feature.values[undefined]
        is_filled = len(fills) >= FEWEST_TELLING and len(np.unique(fills)) == 1
        rows = self.same | undefined if is_filled else self.same
        given = given_by_number(self.feature, self.summary, numbers, rows)
        return bool(np.sum(self._telling & self.same & ~given) < FEWEST_TELLING)

    def _misses_few(self, allowance: float) -> bool:
        is_coarse = self.form.statistic in _COARSE or self.feature.whole
        most = allowance + (_MOST_MISSED_IF_COARSE if is_coarse else _MOST_MISSED)
        if self.misses > most * self._comparable.sum():
            return False
        return bool(np.sum(self._telling & ~self.same) <= most * self._telling.sum())

    @cached_property
    def _telling(self) -> Mask:
        """The rows whose value the group's rows up to their moment would not give."""
        summary, groups = self.summary, self.summary.groups
        early = self._comparable & (groups.last_of_moment < groups.ends[groups.group])
        if self.form.statistic == "rank":
            # A rank in the order of time, such as a visit's number, is a running count.
            return np.asarray(early & summary.turns)
        so_far = self.form.compute(RunningSummary(groups, summary.values))
        slack = tolerance(self.feature) + _RUNNING_ERROR * np.abs(self._computed)
        early &= ~(np.abs(self._computed - so_far) <= slack)
        if self.form.statistic in ("count", "sum"):
            return np.asarray(early)
        return np.asarray(early & (summary["range"] > 0))

    @property
    def _is_regular(self) -> bool:
        """Whether the moments come at even steps, and mostly with the same number of rows."""
        ties = self.summary.groups.same_moment
        steps = np.diff(ties.moments[ties.starts])
        return counts_evenly(steps[steps > 0]) and counts_evenly(ties.sizes.astype(float))

    def _is_distinctive(self, is_period: bool) -> bool:
        """Whether the match is more than a calendar, a constant or a usual value would give."""
        summary, feature, same = self.summary, self.feature, self.same
        group, values, statistic = summary.groups.group, summary.values, self.form.statistic
        # Any statistic of a counter, such as the day of the month, is known in advance.
        if is_period and counts_evenly(np.diff(values)[np.diff(group) == 0]):
            return False
        if statistic == "rank":
            # Ranks of a code that every group has in full are just that code, renumbered.
            return reordered(feature.values[same], values[same]) > _LEAST_REORDERED
        of_groups = summary[statistic][same][np.diff(group[same], prepend=-1) != 0]
        counts = np.unique(of_groups, return_counts=True)[1]
        # A sum over a period, such as that of a flag for weekends, can be a count of its days too.
        if statistic == "count" or (statistic == "sum" and np.ptp(of_groups) <= _CALENDAR_DAYS):
            low, middle, high = np.quantile(of_groups, [0.1, 0.5, 0.9], method="nearest")
            is_even = high - low <= _CALENDAR_VARIATION * middle
            if is_period and is_even and feature.whole and self._is_regular:
                return False
        if statistic == "count":
            return len(counts) >= _FEWEST_VALUES
        # A list price is the highest and the median price without being computed from them.
        varied = same & (summary["range"] > 0)
        is_usual = np.sum(varied & (values == summary[statistic])) > _USUAL_SHARE * varied.sum()
        if is_usual and statistic in ("maximum", "minimum", "median"):
            return False
        least_spread = _FEWEST_STEPS * np.median(tolerance(feature)[same])
        if self.form in AGGREGATES and not feature.whole and np.ptp(of_groups) < least_spread:
            return False
        if len(counts) >= _FEWEST_VALUES or (len(counts) > 1 and np.any(of_groups % 1)):
            return True
        return bool(counts.sum() >= _MANY_GROUPS and counts.sum() - counts.max() >= _FEWEST_VALUES)


def reordered(feature: Floats, source: Floats) -> float:
    """In the order of the source, the share of rows on which the feature goes against its trend."""
    # Ties are shuffled, or the order of the groups would pass for a trend.
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(feature + source)))
    steps = np.diff(feature[rows[np.argsort(source[rows], kind="stable")]])
    return float(min(np.sum(steps > 0), np.sum(steps < 0)) / max(1, len(steps)))

"""Decides, for `windows.py`, whether one window's agreement with a column is evidence of a formula."""

from dataclasses import dataclass, replace

import numpy as np

from knowable.stats.rounding import UNROUNDED
from knowable.stats.variables import Floats, Mask, Variable

from .formula import FEWEST_ROWS, agrees, tolerance
from .series import Series, Window

# Any two columns that each change once are some shift apart. Five changes leave no such freedom.
_FEWEST_CHANGES = 5
# Rounding must leave this many steps between the column's low and high values. With fewer, windows
# of similar sizes would round to the same numbers.
_FEWEST_STEPS = 10
# A window is in its place if it misses at most this share of what it would miss one row away.
# A judgement: a formula does far worse when it is moved, and a loose likeness does about the same.
_MOST_OF_THE_MISSES_BESIDE = 0.4
# A forecast can be right on most rows, but hardly on all but 5% if there are many values to pick
# from. So a lead that misses no more than this share is no forecast.
_FEW_SHARE = 0.05
# Rows that were dropped afterwards spoil the windows around them, so a mean may miss this share.
_MOST_MISSED = 0.4
# With few values, even a test that is right on 99% of the rare cases is believable.
_FEW_SHARE_OF_RARE = 0.01
# Even a small table may hold an odd cell or two.
_FEW_ROWS = 2
# There are many values if two rows agree by chance less often than this, as with ten even ones.
_CHANCE_AGREEMENT = 0.1
# A rolling standard deviation comes from a difference of running totals, which can lose half of
# the sixteen digits.
_SPREAD_ERROR = 1e-8
# A counter takes over this share of its steps at one size. The rest are resets, and days off.
_EVEN_STEPS = 0.6


@dataclass(frozen=True, eq=False)
class Match:
    same: Mask
    """The rows on which the window gives the column."""
    misses: int
    needs_slack: bool
    """Whether it holds only if the source was rounded after the column was made."""

    @property
    def share_missed(self) -> float:
        return self.misses / (self.misses + int(self.same.sum()))


def match(series: Series, column: Variable, source: Variable, window: Window) -> Match | None:
    """How well the window over `source` gives `column`, or None if that shows nothing.

    `column` holds the series' first rows, and `source` at least those.
    """
    rows = np.arange(len(column.values))
    computed = series.evaluate(window, source.values, rows)
    # At an entity's ends, and beside gaps, each library fills in something different.
    comparable = (series.has(window.first) & series.has(window.last))[rows] & ~column.missing
    if source.missing.any():
        gaps = series.evaluate(replace(window, statistic="sum"), source.missing.astype(float), rows)
        comparable &= gaps == 0
    slack: Floats | float = 0.0
    if window.statistic == "standard deviation":
        slack = _SPREAD_ERROR * np.abs(computed)
    same, rounding = agrees(column, computed, comparable, slack)
    needs_slack = False
    if not np.array_equal(same, comparable) and _rounded_afterwards(column, source, window):
        wider = slack + _source_slack(series, source, window, len(rows))
        loose, loose_rounding = agrees(column, computed, comparable, wider)
        # Rounding moves most rows, so the slack must double the matches. It does not excuse a few.
        if 2 * same.sum() < loose.sum():
            same, rounding, slack, needs_slack = loose, loose_rounding, wider, True
    if not _is_distinctive(series, column, same):
        return None
    if (needs_slack or rounding is not UNROUNDED) and _is_blurred(column, same, slack):
        return None
    misses = int(comparable.sum() - same.sum())
    if misses:
        # Where values seldom change, a window fits most rows wherever it is put.
        moved = (np.roll(computed, step) for step in (-1, 1))
        beside = max(agrees(column, values, comparable, slack)[0].sum() for values in moved)
        if misses > _MOST_OF_THE_MISSES_BESIDE * (comparable.sum() - beside):
            return None
    return Match(same, misses, needs_slack)


def beyond_the_past(
    column: Variable,
    computed: Floats,
    so_far: Floats,
    statistic: str,
    fewest: int = FEWEST_ROWS,
    fewest_values: int = _FEWEST_CHANGES,
) -> tuple[int, int] | None:
    """The rows that `computed` gives and those that it misses, if that shows it to be the formula.

    `so_far` is the same formula without its later rows. Only rows on which the two differ can tell.
    """
    comparable = ~np.isnan(computed) & ~column.missing
    slack = _SPREAD_ERROR * np.abs(np.nan_to_num(computed))
    same = agrees(column, computed, comparable, slack)[0]
    telling = same & ~(np.abs(so_far - column.values) <= tolerance(column) + slack)
    misses = int(comparable.sum() - same.sum())
    # An honest column can often equal one of the source's values, but hardly a mean of them.
    most = _MOST_MISSED if statistic in ("mean", "sum", "standard deviation") else _FEW_SHARE
    if telling.sum() < fewest or misses > most * (telling.sum() + misses):
        return None
    if len(np.unique(column.values[telling])) < fewest_values:
        return None
    return int(same.sum()), misses


def beats_any_forecast(series: Series, column: Variable, window: Window, near: Match) -> bool:
    """Whether a near match is more than a good predictor would reach by agreeing with the future."""
    if ends_where_rows_do(series, column, window):
        return True
    counts = np.unique(column.values[near.same], return_counts=True)[1]
    if np.sum((counts / counts.sum()) ** 2) > _CHANCE_AGREEMENT:
        rare = counts.sum() - counts.max()
        return bool(near.misses <= max(_FEW_ROWS, _FEW_SHARE_OF_RARE * rare))
    # Nobody forecasts a mean or a spread to its last digit. A plan may well name a later value.
    return window.statistic != "value" or near.share_missed <= _FEW_SHARE


def ends_where_rows_do(series: Series, column: Variable, window: Window) -> bool:
    """Whether the column is empty where the rows ahead run out, as a shift leaves it."""
    ends = ~series.has(window.last)[: len(column.values)]
    if window.last <= 0 or not mostly(column.missing[ends]):
        return False
    # Gaps as common as the column's others would fall there by chance less than once in 1,000.
    return bool(column.missing[~ends].mean() ** column.missing[ends].sum() < 0.001)


def counts_evenly(steps: Floats) -> bool:
    """Whether a column that takes these steps from row to row is a counter, as a calendar's are."""
    steps = steps[np.abs(steps) > 0]
    return bool(len(steps) and np.mean(np.isclose(steps, np.median(steps))) > _EVEN_STEPS)


def mostly(flags: Mask) -> bool:
    """Whether over nine in ten are true. A few cells at the ends may have been filled in later."""
    return bool(len(flags) and flags.mean() > 0.9)


def _rounded_afterwards(column: Variable, source: Variable, window: Window) -> bool:
    """Whether the column can hold digits that the source has lost."""
    if source.whole or source.kind == "time":
        return False
    copies = window.statistic in ("value", "minimum", "maximum")
    # A copied value has no more digits than its source, unless its rounding is clearly finer.
    return not copies or bool(np.median(tolerance(column)) < np.median(tolerance(source)) / 2)


def _source_slack(series: Series, source: Variable, window: Window, count: int) -> Floats:
    """How far the rounding of the values in each row's window can move the statistic."""
    total = replace(window, statistic="sum" if window.statistic == "sum" else "maximum")
    slack = series.evaluate(total, tolerance(source), np.arange(count))
    # Errors of up to e move a sample's standard deviation by up to e * sqrt(2), which is under 1.5 e.
    return 1.5 * slack if window.statistic == "standard deviation" else slack


def _is_distinctive(series: Series, column: Variable, same: Mask) -> bool:
    """Whether enough rows match, and vary enough to show where the window lies."""
    reproduced = column.values[same]
    if len(reproduced) < FEWEST_ROWS:
        return False
    unusual = len(reproduced) - np.unique(reproduced, return_counts=True)[1].max()
    # Any window fits a constant stretch, so ten rows must differ from the commonest value.
    if unusual < FEWEST_ROWS / 2:
        return False
    changes = np.diff(reproduced) != 0
    within_entity = np.diff(series.entity[: len(same)][same]) == 0
    # Only changes within an entity count. But with two rows to an entity, the one that matches has
    # no neighbour to differ from, and then all changes do.
    if within_entity.sum() >= FEWEST_ROWS:
        changes = changes[within_entity]
    return bool(changes.sum() >= _FEWEST_CHANGES)


def _is_blurred(column: Variable, same: Mask, slack: Floats | float) -> bool:
    """Whether the tolerance is so wide that many a window would fit."""
    # The outer tenths are left out, so that a few outliers do not make the range look wide.
    low, high = np.quantile(np.unique(column.values[same]), [0.1, 0.9])
    return bool(high - low <= _FEWEST_STEPS * np.median((tolerance(column) + slack)[same]))

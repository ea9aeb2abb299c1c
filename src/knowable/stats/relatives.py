"""Finds the columns that are made from another, or that give it back, exactly but for rounding."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask, Variable, logarithm

# On fewer rows, or with fewer off a column's commonest value, an order or a plane could fit by chance.
_FEWEST_ROWS = 20
_FEWEST_UNUSUAL = 10
# Two columns are shortlisted as the parts of a third if they leave under this share of its variance.
# Rounding to whole numbers can leave that much.
_MOST_UNEXPLAINED = 0.01
# Of those, the closest are tried row by row.
_PAIRS_TRIED = 5
# A fitted plane is itself a little off, so a row may miss it by twice what rounding explains.
_LEEWAY = 2
# Single precision keeps about seven digits.
_STORAGE_ERROR = 1e-6


class Relatives:
    """`columns` all hold the same rows. Some have been `mended`, and those new values go by their names."""

    def __init__(self, columns: Sequence[Variable], mended: Mapping[str, Floats]) -> None:
        self._mended = mended
        self._columns = [column for column in columns if column.kind != "text" and _varies(column)]
        self._values = np.array([column.values for column in self._columns]).T
        self._ordered = np.array([column.ordered for column in self._columns], dtype=bool)

    def of(self, leak: Variable) -> Iterator[tuple[Variable, ...]]:
        """Each column that follows from `leak` or gives it, and each pair that gives it together.

        A relation that also holds with the mended values has nothing to do with the leak.
        """
        if leak not in self._columns or not leak.ordered:
            return
        others = np.array([column is not leak for column in self._columns])
        in_step = self._in_step(leak.values) & others
        if leak.name in self._mended:
            in_step &= ~self._in_step(self._mended[leak.name])
        yield from ((self._columns[place],) for place in np.flatnonzero(in_step))
        # On logarithms, a product or a ratio is a sum.
        for logs in (False, True):
            for one, other in self._likely_parts(leak, others & self._ordered & ~in_step, logs):
                three = (leak, one, other)
                if not _is_a_plane(three, {}, logs):
                    continue
                if leak.name not in self._mended or not _is_a_plane(three, self._mended, logs):
                    yield one, other

    @cached_property
    def _orders(self) -> Ints:
        return np.argsort(self._values, axis=0, kind="stable")

    def _in_step(self, values: Floats) -> Mask:
        """The columns that only rise or only fall with `values`, or that are its bins, or the reverse."""
        order = np.argsort(values, kind="stable")[: np.sum(~np.isnan(values))]
        own, theirs = np.diff(values[order])[:, None], np.diff(self._values[order], axis=0)
        levels = np.array([len(column.levels) for column in self._columns])
        are_bins = np.sum(np.abs(theirs) > 0, axis=0) < levels
        # A bin holds several values. A category with one value each is a key that they were looked up by.
        are_bins &= 2 * levels <= np.count_nonzero(own)
        follows = _follows(own, theirs, are_bins & ~self._ordered)
        sorted_values = np.take_along_axis(self._values, self._orders, axis=0)
        gives = _follows(np.diff(sorted_values, axis=0), np.diff(values[self._orders], axis=0))
        in_step = follows | (gives & self._ordered)
        # Only the rows that both have count, and on those each must still vary.
        for place in np.flatnonzero(in_step):
            both = ~np.isnan(values + self._values[:, place])
            in_step[place] = _is_varied(values[both]) and _is_varied(self._values[both, place])
        return np.asarray(in_step)

    def _likely_parts(
        self, leak: Variable, usable: Mask, logs: bool
    ) -> Iterator[tuple[Variable, Variable]]:
        places = np.flatnonzero(usable)
        whole, parts = _scale(leak.values, logs), _scale(self._values[:, places], logs)
        # A pair needs its rows filled in, so the columns with many gaps are left out.
        rows = np.isfinite(whole)
        filled = np.isfinite(parts[rows]).mean(axis=0) >= 0.5 if rows.any() else places < 0
        places, parts = places[filled], parts[:, filled]
        if len(places) < 2:
            return
        unexplained = _unexplained_by_pairs(whole[rows], parts[rows])
        closest = np.argsort(unexplained, axis=None)[:_PAIRS_TRIED]
        for one, other in zip(*np.unravel_index(closest, unexplained.shape), strict=True):
            if unexplained[one, other] < _MOST_UNEXPLAINED:
                yield self._columns[places[one]], self._columns[places[other]]


def _varies(column: Variable) -> bool:
    return _is_varied(column.values[~column.missing])


def _is_varied(values: Floats) -> bool:
    if len(values) < _FEWEST_ROWS:
        return False
    return bool(len(values) - np.unique(values, return_counts=True)[1].max() >= _FEWEST_UNUSUAL)


def _follows(steps: Floats, their_steps: Floats, are_bins: Mask | bool = False) -> Mask:
    """Given the steps between rows in the order of one column: whether another is a function of it."""
    with np.errstate(invalid="ignore"):
        moves_alone = np.any((steps == 0) & (np.abs(their_steps) > 0), axis=0)
        rises, falls = (np.any((steps > 0) & (sign * their_steps > 0), axis=0) for sign in (1, -1))
    # Gaps can part nearly all neighbours, and the few that are left would prove nothing.
    compared = np.sum(~np.isnan(steps + their_steps), axis=0)
    return np.asarray(~moves_alone & ((rises != falls) | are_bins) & (compared >= _FEWEST_ROWS))


def _scale(values: Floats, logs: bool) -> Floats:
    return logarithm(values) if logs else values


def _unexplained_by_pairs(whole: Floats, parts: Floats) -> Floats:
    """For each pair of columns, the share of the variance of `whole` that they leave, where both are filled."""
    known = np.isfinite(parts) * 1.0
    x, y = np.nan_to_num(parts - np.nanmean(parts, axis=0)), (whole - whole.mean())[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        # Entry (i, j) of each matrix is taken over the rows that have both column i and column j.
        count = known.T @ known
        mean_x, mean_y = x.T @ known / count, (known * y).T @ known / count
        var_x = (x**2).T @ known / count - mean_x**2
        var_y = (known * y**2).T @ known / count - mean_y**2
        with_y = (x * y).T @ known / count - mean_x * mean_y
        between = x.T @ x / count - mean_x * mean_x.T
        explained = with_y**2 * var_x.T + with_y.T**2 * var_x - 2 * with_y * with_y.T * between
        independence = var_x * var_x.T - between**2
        left = 1 - explained / independence / var_y
    # Two columns that are one but for floating-point error are no pair.
    is_pair = np.triu(independence > 1e-9 * var_x * var_x.T, k=1) & (count >= _FEWEST_ROWS)
    return np.where(is_pair & np.isfinite(left), np.abs(left), np.inf)


def _is_a_plane(three: Sequence[Variable], instead: Mapping[str, Floats], logs: bool) -> bool:
    """Whether the first is a weighted sum of the other two, on every row, and neither would do alone."""
    raw = np.column_stack([instead.get(column.name, column.values) for column in three])
    rows = np.isfinite(_scale(raw, logs)).all(axis=1)
    raw, scaled = raw[rows], _scale(raw[rows], logs)
    if not all(map(_is_varied, raw.T)):
        return False
    error = np.array([_half_step(column) for column in three]) + _STORAGE_ERROR * abs(raw)
    if logs:
        error /= raw
    centred = scaled - scaled.mean(axis=0)

    def fits(parts: list[int]) -> bool:
        weights = np.linalg.lstsq(centred[:, parts], centred[:, 0], rcond=None)[0]
        allowed = error[:, 0] + error[:, parts] @ np.abs(weights)
        missed = np.abs(centred[:, 0] - centred[:, parts] @ weights)
        return bool(np.all(missed <= _LEEWAY * (allowed + allowed.mean())))

    return fits([1, 2]) and not fits([1]) and not fits([2])


def _half_step(column: Variable) -> float:
    """How far rounding may have moved its values. Whole numbers are taken to be exact, as counts are."""
    decimals = (rounding.decimals for rounding in column.roundings if rounding.decimals)
    return 0.5 * 10.0 ** -next(decimals, np.inf)

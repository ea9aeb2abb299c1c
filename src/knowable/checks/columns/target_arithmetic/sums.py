"""Sums and products of a few columns that give the target. A product is a sum of logarithms."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import Literal

import numpy as np

from knowable.stats.variables import Floats, Ints, Variable, logarithm

from .identity import EXACT, ROWS_PER_TERM, Identity

# A judgement: a longer sum is a regression model, and no longer bookkeeping.
_MOST_TERMS = 6
# Signed sums are tried exhaustively. Ten columns give 1,160 sums of up to three.
_SIGNED_SUM_COLUMNS = 10
# Each of those sums is sorted, and this many rows measure a share to about two points.
_SIGNED_SUM_ROWS = 600
# Amounts seldom match to the last digit by chance, so a quarter of the rows is enough.
_SIGNED_SUM_SHARE = 0.25
# Causes do not happen to have weights this close to 1, so parts that do may leave more of the variance.
_WEIGHT_TOLERANCE = 0.1
_MOST_REMAINDER = 0.02
# On columns of length 1, anything smaller than this is the error of the arithmetic.
_NEGLIGIBLE = 1e-12
# Stands in for a divisor of zero.
_TINY = 1e-300


def linear_fits(
    y: Floats, numbers: Sequence[Variable], rows: Ints, form: Literal["sum", "product"]
) -> Iterator[Identity]:
    """Weighted sums or products. Their columns are chosen on `rows`, and fitted on the whole sample."""

    def scaled(values: Floats) -> Floats:
        return values if form == "sum" else logarithm(values)

    y = scaled(y)
    rows = rows[~np.isnan(y[rows])]
    # The shortest fit has two numbers: a weight and a constant.
    if not numbers or len(rows) < 2 * ROWS_PER_TERM or not y[rows].std():
        return
    for chosen in _forward_selections([scaled(number.values[rows]) for number in numbers], y[rows]):
        variables = [numbers[position] for position in chosen]
        columns = np.column_stack([scaled(variable.values) for variable in variables])
        complete = ~np.isnan(columns).any(axis=1) & ~np.isnan(y)
        # A fit on less than a quarter of the rows says too little about the table.
        if complete.sum() < max(ROWS_PER_TERM * (len(chosen) + 1), len(y) / 4):
            continue
        identity = _backward_elimination(variables, columns[complete], y[complete])
        if identity and form == "product":
            yield replace(identity, form=form, constant=np.exp(identity.constant))
        elif identity:
            yield identity


def _standardised(columns: Floats) -> Floats:
    """Each column with mean 0 and length 1, and with 0 for what is missing."""
    present = ~np.isnan(columns)
    means = np.where(present, columns, 0).sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    centred = np.where(present, columns - means, 0)
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), _TINY))


def _forward_selections(columns: Sequence[Floats], y: Floats) -> Iterator[list[int]]:
    """The positions of columns that are added one at a time, each to explain most of what is left.

    One selection starts from nothing. The other starts from the best pair, since two dates say
    nothing of the stay between them until both are there.
    """
    matrix = _standardised(np.column_stack(columns))
    gram, with_y = matrix.T @ matrix, matrix.T @ _standardised(y[:, None])[:, 0]
    # The R² of each pair of columns follows from their correlations.
    explained = with_y[:, None] ** 2 + with_y**2 - 2 * gram * np.outer(with_y, with_y)
    pair_r2 = explained / np.maximum(1 - gram**2, _NEGLIGIBLE)
    pair_r2[gram**2 > 1 - _NEGLIGIBLE] = 0
    best_pair = list(set(map(int, np.unravel_index(pair_r2.argmax(), pair_r2.shape))))
    for start in ([], best_pair):
        gram_left, y_left, chosen = gram, with_y, []
        # Two spare steps allow for early choices that later prove needless.
        for step in range(min(_MOST_TERMS + 2, len(columns))):
            variance = np.diag(gram_left)
            divisor = np.maximum(variance, _NEGLIGIBLE)
            gains = np.where(variance > _NEGLIGIBLE, y_left**2 / divisor, 0)
            best = start[step] if step < len(start) else int(gains.argmax())
            if gains[best] <= _NEGLIGIBLE and step >= len(start):
                break
            chosen.append(best)
            # What the chosen column explains is taken out of the other columns and of the target.
            slopes = gram_left[best] / divisor[best]
            gram_left = gram_left - np.outer(gram_left[best], slopes)
            y_left = y_left - y_left[best] * slopes
        if chosen:
            yield chosen


def _backward_elimination(variables: list[Variable], columns: Floats, y: Floats) -> Identity | None:
    """The weighted sum of as few of the columns as still give `y`, if any do."""
    means, spreads = columns.mean(axis=0), np.maximum(columns.std(axis=0), _TINY)
    standard, y_centred = (columns - means) / spreads, y - y.mean()

    def fit(kept: list[int]) -> tuple[Floats, float]:
        """The weights, and the share of the variance that they leave unexplained."""
        weights = np.linalg.lstsq(standard[:, kept], y_centred, rcond=None)[0]
        squared_error = np.sum((y_centred - standard[:, kept] @ weights) ** 2)
        return weights / spreads[kept], float(squared_error / max(y_centred @ y_centred, _TINY))

    kept = list(range(len(variables)))
    least_error = fit(kept)[1]
    if least_error > 1 - EXACT or not y.std():
        return None
    # A term is needed if the error grows tenfold without it, so a small charge in an exact sum
    # stays. The 1e-9 keeps the error of the arithmetic from counting.
    tolerated = min(1 - EXACT, 10 * least_error + 1e-9)
    while len(kept) > 1:
        subsets = ([position for position in kept if position != dropped] for dropped in kept)
        fewer = min(subsets, key=lambda subset: fit(subset)[1])
        if fit(fewer)[1] > tolerated and len(kept) <= _MOST_TERMS:
            break
        kept = fewer
    weights, error = fit(kept)
    terms = {variables[position]: weight for position, weight in zip(kept, weights, strict=True)}
    constant = float(y.mean() - means[kept] @ weights)
    return Identity("sum", terms, 1 - error, constant) if error <= 1 - EXACT else None


def signed_sum(y: Floats, numbers: Sequence[Variable], rows: Ints) -> Iterator[Identity]:
    """A sum that holds on many rows, and misses on the others by a charge that is not in the table."""
    values, counts = np.unique(y, return_counts=True)
    # Where the target has its commonest value, any idle column would seem to give it.
    rows = rows[y[rows] != values[counts.argmax()]][:_SIGNED_SUM_ROWS]
    # On fifty rows, the quarter that must match is still more than a dozen.
    if len(rows) < 5 * ROWS_PER_TERM or not numbers:
        return
    y = y[rows]
    selections = _forward_selections([number.values[rows] for number in numbers], y)
    promising = [numbers[position] for chosen in selections for position in chosen]
    shortlist = list(dict.fromkeys([*promising, *numbers]))[:_SIGNED_SUM_COLUMNS]
    best: Identity | None = None
    for size in (1, 2, 3):
        sign_choices = product((1.0, -1.0), repeat=size)
        for chosen, signs in product(combinations(shortlist, size), sign_choices):
            total = np.array(signs) @ np.array([variable.values[rows] for variable in chosen])
            share, constant = _commonest(y - total)
            # Shorter sums come first, and a later one must hold on 2% more rows to replace them.
            if share < max(_SIGNED_SUM_SHARE, best.holds + 0.02 if best else 0):
                continue
            # Small whole numbers often match by chance. But then they match other rows' totals
            # too, and are as often out by one. A real sum matches three times as often as that.
            off_by_one = float(np.mean(np.abs(y - total - constant) == 1) / 2)
            if share >= 3 * max(_commonest(y - total[::-1])[0], off_by_one):
                terms = dict(zip(chosen, signs, strict=True))
                best = Identity("sum", terms, share, constant, by_rows=True)
    if best:
        yield best


def sum_with_a_remainder(y: Floats, numbers: Sequence[Variable], rows: Ints) -> Iterator[Identity]:
    """Parts that simply add up to the target, but for a small one that is not in the table."""
    if not numbers or len(rows) < 5 * ROWS_PER_TERM:
        return
    for chosen in _forward_selections([number.values[rows] for number in numbers], y[rows]):
        columns = np.column_stack([numbers[position].values for position in chosen])
        complete = ~np.isnan(columns).any(axis=1)
        if complete.sum() < max(5 * ROWS_PER_TERM, len(y) / 4) or not y[complete].std():
            continue
        columns, total = columns[complete], y[complete]
        centred = columns - columns.mean(axis=0)
        weights = np.linalg.lstsq(centred, total - total.mean(), rcond=None)[0]
        parts = np.flatnonzero(np.abs(weights - 1) <= _WEIGHT_TOLERANCE)
        if len(parts) < 2:
            continue
        remainder = total - columns[:, parts].sum(axis=1)
        left_by_one_part = min(np.var(total - columns[:, part]) for part in parts)
        # The other parts must matter, or a last value and its usual change would pass for a sum.
        is_small = remainder.var() <= min(_MOST_REMAINDER * total.var(), left_by_one_part / 5)
        if is_small:
            terms = {numbers[chosen[part]]: 1.0 for part in parts}
            yield Identity("sum", terms, 1 - remainder.var() / total.var(), remainder.mean())


def _commonest(differences: Floats) -> tuple[float, float]:
    """The share and the value of the commonest difference. Rounding hides floating-point error."""
    values, counts = np.unique(differences.round(9), return_counts=True, equal_nan=False)
    return float(counts.max() / len(differences)), float(values[counts.argmax()])

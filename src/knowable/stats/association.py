"""Whether a column goes with a quantity: beyond what others explain, or on some rows only."""

from collections.abc import Sequence

import numpy as np

from knowable.stats.variables import Floats, Ints, Variable, renumber

# In standard errors. Many columns are tried, and by chance one in 15,000 gets this far.
_LEAST_SURE = 4
# In a large table nearly any two columns are surely related. This much is a judgement: lower doubts
# columns that share only a cause with the quantity, and higher misses ones that are partly made of it.
_LEAST_CORRELATION = 0.15
# A category is judged by its commonest levels, each against the rest.
_LEVELS = 5
# A column that keeps more than this share of its correlation on new rows is mostly real. A judgement.
_MOST_KEPT = 0.75
# A little lower than above, since few columns are also well correlated and keep so little of it.
_LEAST_SURE_OF_OVERFIT = 3.5
# With fewer on a side, the standard error of a correlation does not hold.
_FEWEST_ROWS = 30


def moves_with(column: Variable, amount: Floats, beside: Sequence[Floats], units: Ints) -> bool:
    """Whether their partial rank correlation is marked, and sure when `units` and not rows are counted."""
    known = np.column_stack([np.ones(len(amount)), *map(ranks, beside)])
    return any(
        _sure_correlation(residual, unexplained, units) > _LEAST_CORRELATION
        for unexplained in _unexplained([ranks(amount)], known)
        for residual in _unexplained(_views(column), known)
    )


def fits_only(values: Floats, labels: Floats, training: Ints, held_out: Ints) -> bool:
    """Whether their rank correlation is surely, and by far, weaker on the held-out rows."""
    correlations, variance = [], 0.0
    for side in (training, held_out):
        rows = side[~np.isnan(values[side] + labels[side])]
        if len(rows) < _FEWEST_ROWS or not (np.ptp(values[rows]) and np.ptp(labels[rows])):
            return False
        correlations.append(np.corrcoef(ranks(values[rows]), ranks(labels[rows]))[0, 1])
        variance += 1 / len(rows)
    fitted, tested = np.sign(correlations[0]) * np.array(correlations)
    is_sure = fitted - tested > _LEAST_SURE_OF_OVERFIT * np.sqrt(variance) * (
        1 - min(fitted, tested) ** 2
    )
    return bool(is_sure and fitted >= _LEAST_CORRELATION and tested < _MOST_KEPT * fitted)


def rank_correlation(one: Variable, other: Variable) -> float:
    """Spearman's, on the rows that have both. It is 0 for columns without an order."""
    both = ~one.missing & ~other.missing
    if not (one.ordered and other.ordered) or both.sum() < _FEWEST_ROWS:
        return 0.0
    first, second = ranks(one.values[both]), ranks(other.values[both])
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else 0.0


def tie_beyond(one: Variable, other: Variable, labels: Floats, units: Ints) -> float:
    """The size of their rank correlation once `labels` are allowed for, or 0 if it is not sure."""
    known = np.column_stack([np.ones(len(labels)), *map(ranks, labels.T)])
    views = _unexplained(_views(other), known)
    ties = (_sure_correlation(a, b, units) for a in _unexplained(_views(one), known) for b in views)
    return max(ties, default=0.0)


def surely_differs(column: Variable, classes: Floats, units: Ints) -> bool:
    """Whether the column's values tend to be higher in some class than in the others."""
    ranked = ranks(column.values)
    marks = ((classes == label) * 1.0 for label in np.unique(classes))
    return any(_sure_correlation(ranked - ranked.mean(), m - m.mean(), units) for m in marks)


def _views(column: Variable) -> list[Floats]:
    if column.ordered:
        return [ranks(column.values), column.missing.astype(np.float64)]
    return [(column.values == level) * 1.0 for level in range(_LEVELS)]


def _unexplained(views: Sequence[Floats], known: Floats) -> list[Floats]:
    """What a straight line on `known` leaves of each view, for those of which something is left."""
    matrix = np.column_stack(views)
    residuals = (matrix - known @ np.linalg.lstsq(known, matrix, rcond=None)[0]).T
    # What is left of a constant, or of a column that the others give, is floating-point error.
    return [
        residual
        for view, residual in zip(views, residuals, strict=True)
        if np.ptp(view) > 0 and residual.std() > 1e-6 * view.std()
    ]


def _sure_correlation(one: Floats, other: Floats, units: Ints) -> float:
    """Its size for two centred columns, or 0 if it is not sure when `units` and not rows are counted."""
    products = one * other
    error = np.linalg.norm(np.bincount(renumber(units), products - products.mean()))
    if abs(products.sum()) <= _LEAST_SURE * error:
        return 0.0
    return float(abs(products.sum()) / (np.linalg.norm(one) * np.linalg.norm(other)))


def ranks(values: Floats) -> Floats:
    """From 0 to 1. Equal values share a rank, and missing ones take the middle."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranked = (counts.cumsum() - counts / 2)[level] / max(1, np.sum(~np.isnan(values)))
    return np.where(np.isnan(values), 0.5, ranked)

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
    if column.ordered:
        views = [_ranks(column.values), column.missing * 1.0]
    else:
        views = [(column.values == level) * 1.0 for level in range(_LEVELS)]
    known = np.column_stack([np.ones(len(amount)), *map(_ranks, beside)])
    both = np.column_stack([_ranks(amount), *views])
    unexplained, *residuals = (both - known @ np.linalg.lstsq(known, both)[0]).T
    for view, residual in zip(views, residuals, strict=True):
        products = residual * unexplained
        error = np.linalg.norm(np.bincount(renumber(units), products - products.mean()))
        perfect = np.linalg.norm(residual) * np.linalg.norm(unexplained)
        # What is left of a constant, or of a column that the others give, is floating-point error.
        is_left = np.ptp(view) > 0 and residual.std() > 1e-6 * view.std()
        if is_left and abs(products.sum()) > max(_LEAST_SURE * error, _LEAST_CORRELATION * perfect):
            return True
    return False


def fits_only(values: Floats, labels: Floats, training: Ints, held_out: Ints) -> bool:
    """Whether their rank correlation is surely, and by far, weaker on the held-out rows."""
    correlations, variance = [], 0.0
    for side in (training, held_out):
        rows = side[~np.isnan(values[side] + labels[side])]
        if len(rows) < _FEWEST_ROWS or not (np.ptp(values[rows]) and np.ptp(labels[rows])):
            return False
        correlations.append(np.corrcoef(_ranks(values[rows]), _ranks(labels[rows]))[0, 1])
        variance += 1 / len(rows)
    fitted, tested = np.sign(correlations[0]) * np.array(correlations)
    is_sure = fitted - tested > _LEAST_SURE_OF_OVERFIT * np.sqrt(variance) * (
        1 - min(fitted, tested) ** 2
    )
    return bool(is_sure and fitted >= _LEAST_CORRELATION and tested < _MOST_KEPT * fitted)


def _ranks(values: Floats) -> Floats:
    """From 0 to 1. Equal values share a rank, and missing ones take the middle."""
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2)[level] / max(1, np.sum(~np.isnan(values)))
    return np.where(np.isnan(values), 0.5, ranks)

"""Finds the few terms, among many, whose weighted sum gives a feature."""

import numpy as np

from knowable.stats.variables import Floats, Ints

# Elixhauser's index has 31 terms. A wrong first choice needs room too, and drops out in the end.
MOST_TERMS = 40
# With fewer rows for each term, some sum would give any feature.
_ROWS_FOR_A_TERM = 4


def choose_terms(table: Floats, y: Floats, slack: float) -> tuple[Ints, Floats]:
    """The rows of `table` and their weights, or none if no sum comes within `slack` of `y`."""
    table, y = table - table.mean(axis=1, keepdims=True), y - y.mean()
    chosen = np.array(_forward(table, y, slack), dtype=np.intp)
    if not len(chosen):
        return chosen, np.zeros(0)
    weights = np.linalg.lstsq(table[chosen].T, y, rcond=None)[0]
    kept = chosen[np.abs(weights) * np.ptp(table[chosen], axis=1) > slack]
    return kept, np.linalg.lstsq(table[kept].T, y, rcond=None)[0] if len(kept) else np.zeros(0)


def _forward(table: Floats, y: Floats, slack: float) -> list[int]:
    """Forward selection among the rows of `table`, until what is left of `y` is within `slack`."""
    chosen: list[int] = []
    basis = np.zeros((0, len(y)))
    whole = np.einsum("ij,ij->i", table, table)
    unexplained = whole.copy()
    for _ in range(min(MOST_TERMS, len(y) // _ROWS_FOR_A_TERM)):
        is_new = unexplained > 1e-9 * whole
        if not is_new.any():
            break
        gains = np.where(is_new, (table @ y) ** 2 / np.where(is_new, unexplained, 1), -1)
        chosen.append(int(gains.argmax()))
        direction = table[chosen[-1]] - basis @ table[chosen[-1]] @ basis
        direction /= np.linalg.norm(direction)
        basis = np.vstack([basis, direction])
        unexplained -= (table @ direction) ** 2
        y = y - (y @ direction) * direction
        if np.abs(y).max() <= slack:
            return chosen
    return []

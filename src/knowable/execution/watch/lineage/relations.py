"""Whether one column was made from another, judged on rows that are taken to be the same."""

import numpy as np

from knowable.execution.watch.lineage.cells import Grid, bits, hash_columns, is_text

# A relation counts once chance would give it less often than one time in 2**25. Many pairs of
# columns and many tables are tried, so a weaker bar would be met by accident.
ENOUGH = 25.0
# The pairs of columns that are tried for more than equality, which bounds the time for a wide table.
_MOST_PAIRS = 600
_MOST_CORRELATED = 100
# Filled gaps and clipped outliers leave most of a column as it was.
_LEAST_AGREEMENT = 0.6


def information(column: Grid) -> float:
    """The bits that it takes to say which value each row has."""
    counts = np.unique(bits(column), return_counts=True)[1]
    return float(-(counts * np.log2(counts / len(column))).sum())


def made_from(column: Grid, original: Grid) -> float:
    """The evidence, in bits, that `column` is `original`: copied, filled, recoded or rescaled."""
    known = ~(np.isnan(original) | np.isnan(column))
    column, original = column[known], original[known]
    if len(column) < 2 or column.min() == column.max():
        return 0.0
    agrees = column == original
    if agrees.mean() >= _LEAST_AGREEMENT:
        # The rows that differ must be explained by something other than one very common value.
        by_chance = (np.unique(column, return_counts=True)[1] ** 2).sum() / len(column) ** 2
        if 1 - agrees.mean() <= (1 - by_chance) * (1 - _LEAST_AGREEMENT):
            return information(column[agrees])
    order = np.lexsort((column, original))
    column, original = column[order], original[order]
    repeats, changes = original[1:] == original[:-1], np.diff(column)
    # Two values that single precision rounds to one can come apart again once they are centred.
    parted = int(np.isin(original, original[1:][repeats & (changes != 0)]).sum())
    keeps_order = (changes >= 0).all() or (changes[~repeats] <= 0).all()
    if keeps_order and parted <= 0.02 * len(column) and not is_text(original):
        return information(column)
    if parted:
        return 0.0
    # Each value's first row is free. Only its further rows show that one decides the other.
    return information(column) * float(repeats.sum()) / len(column)


def moves_with(values: Grid, earlier: Grid) -> float:
    """The closest correlation, from row to row, of any column with an earlier one, if it is no accident.

    It ties wholly derived features to their rows. Changes are compared, since any two trends correlate.
    """

    def directions(grid: Grid) -> Grid:
        changes = np.nan_to_num(np.diff(grid[:, :_MOST_CORRELATED].astype(float), axis=0))
        # The sign alone, which no outlier can sway.
        signs = np.sign(changes) - np.sign(changes).mean(axis=0)
        return np.asarray(signs / np.maximum(np.linalg.norm(signs, axis=0), 1e-9), np.float32)

    if len(values) < 50 or not values.shape[1] or not earlier.shape[1]:
        return 0.0
    closest = float(np.abs(directions(values).T @ directions(earlier)).max())
    # Seven standard errors, allowing for the row that each change shares with the next.
    return closest if closest * np.sqrt(len(values)) >= 7.5 else 0.0


def origins(
    values: Grid,
    names: tuple[str, ...] | None,
    earlier: Grid,
    earlier_names: tuple[str, ...] | None,
    most_pairs: int = _MOST_PAIRS,
) -> dict[int, tuple[int, float]]:
    """For each column of `values` that comes from one of `earlier`, that column and the evidence."""
    found: dict[int, tuple[int, float]] = {}
    named = {name: place for place, name in enumerate(earlier_names or ())}
    theirs = hash_columns(earlier)
    equal = {key: place for place, key in reversed(list(enumerate(theirs)))}
    constant = (bits(values) == bits(values[:1])).all(axis=0)
    unexplained = []
    for place, key in enumerate(hash_columns(values)):
        namesake = named.get(names[place]) if names else None
        if constant[place]:
            continue
        if key in equal:
            twin = namesake if namesake is not None and theirs[namesake] == key else equal[key]
            found[place] = twin, information(values[:, place])
        else:
            unexplained.append((place, namesake))
    for place, namesake in unexplained:
        likely = [] if namesake is None else [namesake]
        if namesake is None or names is None or names[place].isdigit():
            # Columns mostly keep their order, so the search starts after the last one found.
            start = max((found[at][0] for at in found if at < place), default=-1) + 1
            likely += [*range(start, earlier.shape[1]), *range(start)]
        best = (0, 0.0)
        for candidate in likely[: max(0, most_pairs)]:
            most_pairs -= 1
            evidence = made_from(values[:, place], earlier[:, candidate])
            if evidence > best[1]:
                best = candidate, evidence
            if evidence and evidence >= 0.5 * information(values[:, place]):
                break
        if best[1] >= ENOUGH or (best[1] and best[0] == namesake):
            found[place] = best
    return found

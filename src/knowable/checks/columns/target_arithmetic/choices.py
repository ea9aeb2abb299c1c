"""A column that is picked from others by the class: the price of the chosen brand, the winner's name."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from knowable.stats.variables import Floats, Ints, Variable, look_up

from .identity import ROWS_PER_TERM, Identity

# Columns are matched on this many rows of each class. Two that vary hardly agree on so many by chance.
_ROWS_MATCHED = 20
# Those are taken from this many rows, so that a column with many gaps still has enough.
_ROWS_READ = 200
# The match must then hold on this share of the sample, which allows for a few slips.
_LEAST_SHARE = 0.98
# Where the alternatives agree on more rows than this, the pick says little.
_MOST_AGREEMENT = 0.8


def picked_by_class(
    classes: Floats, features: Sequence[Variable], suspect_by_name: Collection[Variable]
) -> Iterator[Identity]:
    """Columns that equal one other column on each class's rows, and not the same for every class."""
    cells = {feature: _comparable(feature) for feature in features if len(feature.levels) > 2}
    members = [np.flatnonzero(classes == label) for label in np.unique(classes)]
    members = [rows for rows in members if len(rows) >= ROWS_PER_TERM]
    if len(members) < 2 or not cells:
        return
    equals = [_equal_columns(cells, rows) for rows in members]
    # A winner and a loser give back the home and the away side just as well. Only names can tell.
    for picked in sorted(cells, key=lambda feature: feature not in suspect_by_name):
        # A plain copy of the column equals it in every class, and is no alternative.
        copies = set.intersection(*(equal[picked] for equal in equals)) | {picked}
        options = [[one for one in cells if one in equal[picked] - copies] for equal in equals]
        if not all(options):
            continue
        sources = [alternatives[0] for alternatives in options]
        agree = [cells[picked] == cells[source] for source in sources]
        holds = np.concatenate([same[rows] for same, rows in zip(agree, members, strict=True)])
        filled = ~picked.missing[np.concatenate(members)]
        is_told_apart = np.mean(np.all(agree, axis=0)[~picked.missing]) <= _MOST_AGREEMENT
        if holds[filled].mean() >= _LEAST_SHARE and is_told_apart:
            terms = {picked: 1.0} | dict.fromkeys(sources, 0.0)
            yield Identity("choice", terms, float(holds[filled].mean()), by_rows=True)


def _comparable(feature: Variable) -> Floats:
    """Its values, as numbers that are equal in two columns where their cells are."""
    if feature.ordered:
        return feature.values
    # A double holds 53 bits of a hash exactly.
    return look_up(
        np.array([hash(label) % 2**53 for label in feature.labels], float), feature.values
    )


def _equal_columns(cells: dict[Variable, Floats], rows: Ints) -> dict[Variable, set[Variable]]:
    """For each column, those that have its very values on a few of `rows` where it is filled in and varies."""
    rows, features = rows[:: max(1, len(rows) // _ROWS_READ)], list(cells)
    matrix = np.column_stack([values[rows] for values in cells.values()])
    equal: dict[Variable, set[Variable]] = {feature: set() for feature in features}
    for place, feature in enumerate(features):
        filled = matrix[np.flatnonzero(~feature.missing[rows])[:_ROWS_MATCHED]]
        own = filled[:, [place]]
        if len(own) >= ROWS_PER_TERM and np.ptp(own):
            equal[feature] = {features[at] for at in np.flatnonzero(np.all(filled == own, axis=0))}
    return equal

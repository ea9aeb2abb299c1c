"""Z-scores whose mean and spread were taken over every row, or every row of an entity."""

from collections.abc import Sequence

import numpy as np

from knowable.engines import Column
from knowable.findings import Name, Text
from knowable.stats.variables import Floats, Ints, Variable
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.in_memory import load, unit_numbers

from .formula import (
    FEWEST_ROWS,
    Formula,
    Reads,
    agrees,
    are_few,
    tolerance,
)

_COLUMNS_AT_ONCE = 25
# With fewer than two decimals, a mean of 0 and a spread of 1 could be those of any sample.
_COARSEST_ROUNDING = 0.006
# A line shows on a few hundred rows, with this correlation even if both columns were rounded.
_LINE_ROWS, _STRAIGHT = 300, 0.9999
# Where a z-score rises, its source does too, except once for each odd cell.
_MOST_STALLS = 3


def find_scalings(data: Data, glimpse: Sequence[Variable], rows: Ints) -> list[Formula]:
    """`glimpse` holds the features at `rows`, and shortlists those that are worth reading whole."""
    likely = [
        variable
        for variable in glimpse
        if variable.kind == "number" and not variable.whole and _roughly_standard(variable)
    ]
    groupings = {Reads.ALL_ROWS: np.zeros(data.examples.count, dtype=np.intp)}
    if data.examples.entity:
        groupings[Reads.WHOLE_ENTITY] = unit_numbers(data, "entity")
    targets = load(data, [data.examples.target], rows) if data.examples.target else []
    sources = [v.as_numbers() for v in (*targets, *glimpse) if v.ordered or v.is_flag]
    found = []
    for start in range(0, len(likely), _COLUMNS_AT_ONCE):
        batch = likely[start : start + _COLUMNS_AT_ONCE]
        for part, whole in zip(batch, load(data, [one.column for one in batch]), strict=True):
            rounding = float(np.median(tolerance(part)[~part.missing]))
            if rounding > _COARSEST_ROUNDING or _fitted_on_training(data, whole, rounding):
                continue
            for reads, groups in groupings.items():
                exact = _standard(whole.values, groups, rounding)
                source = _source_of(part, sources, groups[rows], exact=exact)
                misses = 0 if exact else _few_misses(data, whole, source, groups)
                if misses is not None:
                    found.append(_formula(data, whole, source, reads, misses))
                    break
    return found


def _formula(
    data: Data, variable: Variable, source: Column | None, reads: Reads, misses: int
) -> Formula:
    scope = Text("the whole sample")
    if reads is Reads.WHOLE_ENTITY and (entity := data.examples.entity):
        scope = Text("all rows of the same {entity}", entity=Name(entity.column.name))
    says = Text(
        "a z-score over {scope}: (x - mean) / sd, where x is {source}",
        scope=scope,
        source=Name(source.name) if source else "a column that is no longer in the table",
    )
    return Formula(
        variable.column,
        says,
        reads,
        int((~variable.missing).sum()) - misses,
        source,
        scaling=True,
        misses=misses,
        from_target=source is not None and source == data.examples.target,
    )


def _few_misses(data: Data, variable: Variable, source: Column | None, groups: Ints) -> int | None:
    """On how many rows the column is not the z-score of `source`, if they are some but few."""
    if source is None:
        return None
    values = load(data, [source])[0].as_numbers().values
    known = ~np.isnan(values)
    sizes = np.bincount(groups, known)[groups]
    with np.errstate(divide="ignore", invalid="ignore"):
        centred = values - np.bincount(groups, np.nan_to_num(values))[groups] / sizes
        squares = np.bincount(groups, np.nan_to_num(centred) ** 2)[groups]
        # Libraries divide by n, or by n - 1.
        scores = [centred / np.sqrt(squares / (sizes - lost)) for lost in (0, 1)]
    rows = known & ~variable.missing & (squares > 0)
    matched = max(int(agrees(variable, score, rows)[0].sum()) for score in scores)
    misses = int(rows.sum()) - matched
    return misses if matched >= FEWEST_ROWS and misses and are_few(misses, rows.sum()) else None


@once
def training_rows(data: Data) -> Ints:
    assert data.split
    training = data.engine.arrow(f"SELECT row_no - 1 FROM {data.split.rows} WHERE side = 0")
    return np.asarray(training[0]).astype(np.intp)


def _roughly_standard(variable: Variable) -> bool:
    present = variable.values[~variable.missing]
    return len(present) >= FEWEST_ROWS and abs(present.mean()) < 0.5 and 0.3 < present.std() < 2


def _standard(values: Floats, groups: Ints, rounding: float) -> bool:
    """Whether each group has mean 0 and spread 1, far more exactly than sampling would give."""
    known = ~np.isnan(values)
    group = np.unique(groups[known], return_inverse=True)[1] if groups.any() else groups[known]
    sizes, sums, squares = (np.bincount(group, values[known] ** power) for power in (0, 1, 2))
    # A group with one value has no spread, and scalers give it zeros.
    varied = squares > 0
    sizes, sums, squares = sizes[varied], sums[varied], squares[varied]
    if sizes.sum() < FEWEST_ROWS:
        return False
    # Rounding errors cancel, unless the column has few distinct values to round.
    independent = np.minimum(
        sizes, len(np.unique(values[known][:5000])) if len(sizes) == 1 else sizes
    )
    slack = sizes * (3 * rounding / np.sqrt(independent) + 1e-9)
    spread = any(
        np.all(np.abs(squares - sizes + lost) <= 2 * slack + sizes * rounding**2) for lost in (0, 1)
    )
    return bool(np.all(np.abs(sums) <= slack) and spread)


def _fitted_on_training(data: Data, variable: Variable, rounding: float) -> bool:
    if not data.split:
        return False
    values = variable.values[training_rows(data)]
    return _standard(values, np.zeros(len(values), dtype=np.intp), rounding)


def _source_of(
    scaled: Variable, sources: Sequence[Variable], groups: Ints, *, exact: bool
) -> Column | None:
    """The first source of which the column is a straight, rising line within the largest group.

    Unless the match is to be `exact`, an odd cell may bend the line.
    """
    rows = np.flatnonzero((groups == np.bincount(groups).argmax()) & ~scaled.missing)[:_LINE_ROWS]
    rows = rows[np.argsort(scaled.values[rows])]
    for source in sources:
        own, other = scaled.values[rows], source.values[rows]
        own, other = own[~np.isnan(other)], other[~np.isnan(other)]
        if source.column == scaled.column or len(own) < 3 or other.min() == other.max():
            continue
        if exact and np.ptp(own) and np.corrcoef(own, other)[0, 1] > _STRAIGHT:
            return source.column
        stalls = (np.diff(own) > 0) & (np.diff(other) <= 0)
        if not exact and stalls.sum() <= min(_MOST_STALLS, len(own) / 10):
            return source.column
    return None

"""Z-scores whose mean and spread were taken over every row, or every row of an entity."""

from collections.abc import Sequence

import numpy as np

from knowable.findings import Name, Text
from knowable.learning.derived.formula import FEWEST_ROWS, Formula, Reads, tolerance
from knowable.learning.sample import load, unit_numbers
from knowable.learning.variables import Floats, Ints, Variable
from knowable.tables import Data
from knowable.tables.data import once

_COLUMNS_AT_ONCE = 25
# With fewer than two decimals, a mean of 0 and a spread of 1 could be those of any sample.
_COARSEST_ROUNDING = 0.006


def find_scalings(data: Data, glimpse: Sequence[Variable], rows: Ints) -> list[Formula]:
    """`glimpse` holds the features at `rows`, and shortlists those that are worth reading whole."""
    likely = [
        variable
        for variable in glimpse
        if variable.kind == "number" and not variable.whole and _roughly_standard(variable)
    ]
    everyone = np.zeros(data.examples.count, dtype=np.intp)
    entity = data.examples.entity
    groupings = [everyone, *([unit_numbers(data, "entity")] if entity else [])]
    target = data.examples.target
    sources = (
        [v.as_numbers() if v.is_flag else v for v in load(data, [target], rows)] if target else []
    )
    sources += glimpse
    found = []
    for start in range(0, len(likely), _COLUMNS_AT_ONCE):
        batch = likely[start : start + _COLUMNS_AT_ONCE]
        for part, whole in zip(batch, load(data, [one.column for one in batch]), strict=True):
            rounding = float(np.median(tolerance(part)[~part.missing]))
            groups = next((g for g in groupings if _standard(whole.values, g, rounding)), None)
            if groups is None or (
                groups is everyone and _fitted_on_training(data, whole, rounding)
            ):
                continue
            source = next(
                (v for v in sources if v is not part and _rescales(part, v, groups[rows])), None
            )
            says = Text(
                "a z-score over {scope}: (x - mean) / sd, where x is {source}",
                scope="the whole sample"
                if groups is everyone or not entity
                else Text("all rows of the same {entity}", entity=Name(entity.column.name)),
                source=Name(source.name) if source else "a column that is no longer in the table",
            )
            reads = Reads.ALL_ROWS if groups is everyone else Reads.WHOLE_ENTITY
            found.append(
                Formula(
                    whole.column,
                    says,
                    reads,
                    int((~whole.missing).sum()),
                    source.column if source else None,
                    scaling=True,
                    from_target=bool(source and source.column == target),
                )
            )
    return found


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
    if sizes.sum() < FEWEST_ROWS or rounding > _COARSEST_ROUNDING:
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


def _rescales(scaled: Variable, source: Variable, groups: Ints) -> bool:
    """Whether one is a straight, rising line of the other within the largest group."""
    rows = (groups == np.bincount(groups).argmax()) & ~scaled.missing & ~source.missing
    if (
        not source.ordered
        or rows.sum() < 3
        or not (np.ptp(source.values[rows]) and np.ptp(scaled.values[rows]))
    ):
        return False
    return bool(np.corrcoef(scaled.values[rows], source.values[rows])[0, 1] > 0.9999)

"""Finds z-scores whose mean and spread were taken over every row, or every row of an entity.

An exact mean of 0 and spread of 1 are proof by themselves. Where a few odd cells spoil those, the
column can still be recomputed from its source, if that is in the table.
"""

from collections.abc import Sequence

import numpy as np

from knowable.checks.columns._batches import load_in_batches
from knowable.engines import Column
from knowable.findings import Name, Text
from knowable.stats.variables import Floats, Ints, Variable, renumber
from knowable.tables import Data
from knowable.tables.in_memory import load, unit_numbers
from knowable.tables.row_times import moments

from .formula import FEWEST_ROWS, LOST_SOURCE, Formula, Reads, agrees, are_few, tolerance
from .row_numbers import counts_waves
from .scopes import pooled_scopes, training_rows

# Two decimals move a value by up to 0.005. With fewer, a mean of 0 and a spread of 1 could be those
# of any sample.
COARSEST_ROUNDING = 0.006
# Each scaled column is held against each possible source, and a line shows on a few hundred rows.
_LINE_ROWS = 300
# A z-score has this correlation with its source, even if both columns were rounded.
_LEAST_CORRELATION = 0.9999
# Where a z-score rises, its source does too, except once for each odd cell. This many are allowed.
_MOST_ODD_CELLS = 3
WHOLE_SAMPLE = Text("the whole sample")


def find_scalings(data: Data, sample: Sequence[Variable], rows: Ints) -> list[Formula]:
    """`sample` holds the features at `rows`, and shortlists those that are worth reading whole."""
    shortlist = {feature.column: feature for feature in sample if _roughly_standard(feature)}
    groupings = {}
    # What is standardised within each entity can be so overall too, and the former is graver.
    if data.examples.entity and unit_numbers(data, "entity").any():
        groupings[Reads.WHOLE_ENTITY] = unit_numbers(data, "entity")
    groupings[Reads.ALL_ROWS] = np.zeros(data.examples.count, dtype=np.intp)
    sources = possible_sources(data, sample, rows)
    formulas = []
    for feature in load_in_batches(data, list(shortlist)):
        sampled = shortlist[feature.column]
        rounding = _rounding(sampled)
        if rounding > COARSEST_ROUNDING or _fitted_on_training(data, feature, rounding):
            continue
        if _is_standardised_at_each_moment(data, feature, rounding) or counts_waves(data, feature):
            continue
        for reads, groups in groupings.items():
            exact = _is_standardised(feature.values, groups, rounding)
            source = source_of(sampled, sources, groups[rows], exact=exact)
            misses = 0 if exact else _few_misses(data, feature, source, groups)
            if misses is not None:
                formulas.append(_formula(data, feature, source, reads, misses))
                break
        else:
            everyone = groupings[Reads.ALL_ROWS]
            for scope in pooled_scopes(data)[1:]:
                if _is_standardised((part := scope.of(feature)).values, everyone, rounding):
                    source = source_of(sampled, sources, everyone[rows], exact=True)
                    formulas.append(_formula(data, part, source, Reads.ALL_ROWS, 0, scope.says))
                    break
    return formulas


def possible_sources(data: Data, sample: Sequence[Variable], rows: Ints) -> list[Variable]:
    """The target and the features that hold numbers, at the sample's `rows`."""
    columns = [*load(data, [data.examples.target] if data.examples.target else [], rows), *sample]
    return [column.as_numbers() for column in columns if column.ordered or column.is_flag]


def _is_standardised_at_each_moment(data: Data, feature: Variable, rounding: float) -> bool:
    """A z-score among the rows of each moment reads nothing later, and is standard overall too."""
    if not data.examples.time_column:
        return False
    times = renumber(moments(data))
    return bool(times.any()) and _is_standardised(feature.values, times, rounding)


def _formula(
    data: Data,
    feature: Variable,
    source: Column | None,
    reads: Reads,
    misses: int,
    scope: Text = WHOLE_SAMPLE,
) -> Formula:
    if reads is Reads.WHOLE_ENTITY and data.examples.entity:
        scope = Text("all rows of the same {entity}", entity=Name(data.examples.entity.name))
    template = "a z-score over {scope}: (x - mean) / sd, where x is {source}"
    source_name = Name(source.name) if source else LOST_SOURCE
    says = Text(template, scope=scope, source=source_name)
    rows = int((~feature.missing).sum()) - misses
    from_target = source is not None and source == data.examples.target
    return Formula(
        feature.column, says, reads, rows, source, misses, from_target, scaling="z-score"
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
        scores = [centred / np.sqrt(squares / (sizes - ddof)) for ddof in (0, 1)]
    rows = known & ~variable.missing & (squares > 0)
    matched = max(int(agrees(variable, score, rows)[0].sum()) for score in scores)
    misses = int(rows.sum()) - matched
    return misses if matched >= FEWEST_ROWS and misses and are_few(misses, rows.sum()) else None


def scaled_on_training(data: Data, sample: Sequence[Variable]) -> list[Column]:
    """The z-scores that were rightly fitted on the training rows."""
    rounding = {f.column: _rounding(f) for f in sample if _roughly_standard(f)}
    whole = load_in_batches(data, [c for c in rounding if rounding[c] <= COARSEST_ROUNDING])
    return [f.column for f in whole if _fitted_on_training(data, f, rounding[f.column])]


def _rounding(variable: Variable) -> float:
    return float(np.median(tolerance(variable)[~variable.missing]))


def _roughly_standard(variable: Variable) -> bool:
    """Whether a sample could be of z-scores. The bounds are wide, as a sample can miss outliers."""
    if variable.kind != "number" or variable.whole:
        return False
    present = variable.values[~variable.missing]
    return len(present) >= FEWEST_ROWS and abs(present.mean()) < 0.5 and 0.3 < present.std() < 2


def _is_standardised(values: Floats, groups: Ints, rounding: float) -> bool:
    """Whether each group has mean 0 and spread 1, far more exactly than sampling would give."""
    known = ~np.isnan(values)
    group = np.unique(groups[known], return_inverse=True)[1] if groups.any() else groups[known]
    sizes, sums, squares = (np.bincount(group, values[known] ** power) for power in (0, 1, 2))
    # A group with one value has no spread, and scalers give it zeros.
    varied = squares > 0
    sizes, sums, squares = sizes[varied], sums[varied], squares[varied]
    if sizes.sum() < FEWEST_ROWS:
        return False
    independent = sizes
    if len(sizes) == 1:
        # Rounding errors cancel, unless the column has few distinct values to round. The first
        # 5,000 rows show that without sorting them all.
        independent = np.minimum(sizes, len(np.unique(values[known][:5000])))
    # Each mean may be out by three standard errors of the rounding, and by that of the arithmetic.
    slack = sizes * (3 * rounding / np.sqrt(independent) + 1e-9)
    # Squaring doubles an error, and adds its square. The squares add up to n, or to n - 1.
    square_slack = 2 * slack + sizes * rounding**2
    unit_spread = any(np.all(np.abs(squares - sizes + ddof) <= square_slack) for ddof in (0, 1))
    return bool(np.all(np.abs(sums) <= slack) and unit_spread)


def _fitted_on_training(data: Data, variable: Variable, rounding: float) -> bool:
    if not data.split:
        return False
    values = variable.values[training_rows(data)]
    return _is_standardised(values, np.zeros(len(values), dtype=np.intp), rounding)


def source_of(
    scaled: Variable, sources: Sequence[Variable], groups: Ints, *, exact: bool
) -> Column | None:
    """The first source of which the column is a straight, rising line within the largest group.

    Unless the match is to be `exact`, an odd cell may bend the line.
    """
    in_group = np.flatnonzero((groups == np.bincount(groups).argmax()) & ~scaled.missing)
    rows = in_group[:_LINE_ROWS]
    rows = rows[np.argsort(scaled.values[rows])]
    for source in sources:
        filled = rows[~np.isnan(source.values[rows])]
        scores, raw = scaled.values[filled], source.values[filled]
        # Any two points lie on a line.
        if source.column == scaled.column or len(filled) < 3 or raw.min() == raw.max():
            continue
        # Two columns that are nearly always zero can lie on a line in the first rows alone.
        if exact and _are_in_line(scaled, source, rows) and _are_in_line(scaled, source, in_group):
            return source.column
        # On a few rows, three odd cells would excuse anything, so at most a tenth may be odd.
        odd_cells = np.sum((np.diff(scores) > 0) & (np.diff(raw) <= 0))
        if not exact and odd_cells <= min(_MOST_ODD_CELLS, len(filled) / 10):
            return source.column
    return None


def _are_in_line(scaled: Variable, source: Variable, rows: Ints) -> bool:
    filled = rows[~np.isnan(source.values[rows])]
    scores, raw = scaled.values[filled], source.values[filled]
    return bool(np.ptp(scores) and np.corrcoef(scores, raw)[0, 1] > _LEAST_CORRELATION)

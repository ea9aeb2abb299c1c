"""Finds gaps that were filled with the mean, the median or the mode of the row's own class.

Such a fill is a value that many rows of one class share, that the other classes hardly have, and
that is the class's own average. The raw column is not needed, but it shows gaps that are too few
or too coarse to stand out.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, product

import numpy as np
import pyarrow as pa
from scipy.special import bdtrc

from knowable.engines import Column
from knowable.findings import Name, Text
from knowable.findings.repairs import Rebuilt, Refitted
from knowable.stats.variables import Floats, Fold, Ints, Mask, Variable
from knowable.tables import Data
from knowable.tables.in_memory import load, whole_target

from .fill_averages import Fill, commonest, is_near_the_middle, is_the_average, measured_values
from .fill_cells import further_categories
from .formula import FEWEST_ROWS, Formula, Mended, Reads
from .raw_columns import in_codes_of
from .scopes import labelled_scopes, training_rows

# Among fewer values, a class's commonest one is often its median too.
_FEWEST_VALUES = 12
# A fill is sought among this many of a class's commonest values, and among those with extra decimals.
_COMMONEST = 4
# A value is held against the counts of this many on either side of it.
_NEIGHBOURS = 4
# It stands out if it is this many times as frequent as any of them, and as in the other classes.
_LEAST_EXCESS = 2.5
# How unlikely each of those excesses must be, for one class, and for all classes together.
_CHANCE_IN_A_CLASS = 0.02
_CHANCE_IN_ALL = 1e-7
# A column with more than this share of its cells still empty was not filled.
_MOST_GAPS_LEFT = 0.02
# Beside the raw column, it takes this many gaps to show that they follow the class.
_FEWEST_GAPS = 5
_REMEDY = "Fill the gaps of {name} without the target, from the training rows alone."


def find_class_fills(
    data: Data,
    sample: Sequence[Variable],
    ignored: Sequence[Variable],
    raws: Mapping[Variable, Sequence[Variable]],
    rows: Ints,
) -> list[Formula]:
    """`sample` holds the features at `rows`, and shortlists those that are worth reading whole."""
    target = whole_target(data)
    if not target.has_classes:
        return []
    labellings, formulas = _labellings(data), []
    for sampled in sample:
        raw = raws[sampled][0] if sampled in raws else None
        if sampled.kind != "number" and not raw:
            continue
        plain = (_formula(data, sampled, rows, raw, classes) for classes in labellings)
        found = list(islice(filter(None, plain), 1))
        if raw or sampled.missing.mean() <= _MOST_GAPS_LEFT:
            for further in further_categories(
                sampled, raw.missing if raw else None, [*sample, *ignored]
            ):
                found += filter(None, [_by_class_and(data, further.column, sampled, raw)])
        if found:
            formulas.append(max(found, key=lambda formula: (formula.is_exact, formula.rows)))
    return formulas


def _formula(
    data: Data, sampled: Variable, rows: Ints, sampled_raw: Variable | None, classes: Floats
) -> Formula | None:
    if sampled_raw:
        feature, raw = _with_raw(data, sampled, sampled_raw)
        if formula := _judge(data, feature, classes, _in_gaps(feature, raw, classes), raw):
            return formula
    if not sampled.ordered or sampled.missing.mean() > _MOST_GAPS_LEFT:
        return None
    if not _standing_out(sampled, classes[rows]):
        return None
    feature = load(data, [sampled.column])[0]
    return _judge(data, feature, classes, _standing_out(feature, classes), None)


def _with_raw(data: Data, sampled: Variable, sampled_raw: Variable) -> tuple[Variable, Variable]:
    feature, raw = load(data, [sampled.column, sampled_raw.column])
    return feature, in_codes_of(feature, raw)


def _by_class_and(
    data: Data, further: Column, sampled: Variable, sampled_raw: Variable | None
) -> Formula | None:
    """Fills are sought within each value of the further column, where only the class can part them."""
    feature, category = load(data, [sampled.column, further])
    raw = _with_raw(data, sampled, sampled_raw)[1] if sampled_raw else None
    classes = whole_target(data).y
    cells = np.where(category.missing, np.nan, classes * len(category.levels) + category.codes)
    fills: dict[float, Fill] = {}
    for code in range(len(category.levels)):
        within = np.where(category.codes == code, cells, np.nan)
        if raw:
            fills |= _in_gaps(feature, raw, within)
        elif len(standing_out := _standing_out(feature, within)) > 1:
            fills |= standing_out
    return _judge(data, feature, cells, fills, raw, further)


def _labellings(data: Data) -> list[Floats]:
    """The classes on all rows, and on each side alone, which may have been filled with its own averages."""
    classes = whole_target(data).y
    sides = (~training_rows(data), training_rows(data)) if data.split else ()
    return [classes, *(np.where(side, classes, np.nan) for side in sides)]


def _in_gaps(feature: Variable, raw: Variable, classes: Floats) -> dict[float, Fill]:
    """The one value that each class has in the raw column's gaps, if they differ between classes."""
    gaps = raw.missing & ~feature.missing & ~np.isnan(classes)
    pairs, counts = np.unique([classes[gaps], feature.values[gaps]], axis=1, return_counts=True)
    labels, values = pairs
    if gaps.sum() < _FEWEST_GAPS or len(set(labels)) < len(labels) or len(set(values)) < 2:
        return {}
    # With few values, an honest guess at each gap can follow the class, so it takes more of them.
    is_coarse = not feature.ordered or len(feature.levels) < _FEWEST_VALUES
    if (
        is_coarse
        and np.sum(counts) - max(counts[values == each].sum() for each in values) < _FEWEST_GAPS
    ):
        return {}
    return {
        label: Fill(value, count, 0, 0.0)
        for label, value, count in zip(labels, values, counts, strict=True)
    }


def _standing_out(feature: Variable, classes: Floats) -> dict[float, Fill]:
    """For each class that has one, the value near its middle that is far too common in it alone."""
    known = ~feature.missing & ~np.isnan(classes)
    if len(feature.levels) < _FEWEST_VALUES or len(feature.levels) == known.sum():
        return {}
    levels, codes = feature.levels, feature.codes[known]
    overall, finer = np.bincount(codes, minlength=len(levels)), _finer(levels, classes[known])
    fills = {}
    for label in np.unique(classes[known]):
        own = np.bincount(codes[classes[known] == label], minlength=len(levels))
        present = np.flatnonzero(own)
        tried = {*np.argsort(-own, kind="stable")[:_COMMONEST], *np.flatnonzero(finer & (own > 0))}
        found = []
        # The lowest and the highest value are floors, caps and codes, and never an average.
        for code in sorted(code for code in tried if present[0] < code < present[-1]):
            count, elsewhere = int(own[code]), int(overall[code] - own[code])
            share = own.sum() / len(codes)
            if count < 2 or count * (1 - share) < _LEAST_EXCESS * elsewhere * share:
                continue
            at = np.searchsorted(present, code)
            around = present[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS + 1]
            beside = own[around[around != code]]
            in_class = bdtrc(count - 1, count + elsewhere, share)
            if finer[code] and not elsewhere:
                found.append(Fill(levels[code], count, 0, in_class * _CHANCE_IN_A_CLASS**2))
            elif count >= _LEAST_EXCESS * np.sort(beside)[-2]:
                # Each of these values is there at least once, or it would not be counted.
                among_values = bdtrc(count - 2, int(np.sum(own[around] - 1)), 1 / len(around))
                # On a list of prices or of codes, other values are nearly as common.
                is_alone = count >= _LEAST_EXCESS * np.sort(own[present[1:-1]])[-2:][0]
                if is_alone and among_values < _CHANCE_IN_A_CLASS**2 and in_class < 0.5:
                    genuine = min(count // 2, 2 * int(beside.max()) + 2)
                    found.append(Fill(levels[code], count, genuine, max(in_class, among_values)))
        if found:
            fills[label] = min(found, key=lambda fill: fill.chance)
    return fills


def _finer(levels: Floats, classes: Floats) -> Mask:
    """The values with more decimals than all the rest, if there is at most one for each class."""
    most = min(len(np.unique(classes)), len(levels) // 4)
    for decimals in range(7):
        finer = ~np.isclose(levels, levels.round(decimals), rtol=2e-7, atol=0)
        if finer.sum() <= most:
            return finer
    return np.zeros(len(levels), dtype=bool)


def _judge(
    data: Data,
    feature: Variable,
    classes: Floats,
    fills: Mapping[float, Fill],
    raw: Variable | None,
    further: Column | None = None,
) -> Formula | None:
    """Whether the `fills` are their classes' averages, of all rows or of the training rows."""
    if not fills or np.sum(~feature.missing) < FEWEST_ROWS:
        return None
    scopes = [(Text(""), np.ones(len(classes), dtype=bool))]
    if data.split:
        scopes.append((Text(" among the training rows"), training_rows(data)))
    for part in labelled_scopes(data)[1:]:
        scopes.append((Text(" among {rows}", rows=part.says), part.rows))
    statistics = ["mean", "median"] if feature.ordered else []
    if raw:
        statistics.append("mode")
    best: tuple[dict[float, Fill], str, Text] = ({}, statistics[0], Text(""))
    for statistic, (scope, fitted) in product(statistics, scopes):
        exact = {
            label: fill
            for label, fill in fills.items()
            if is_the_average(
                fill, statistic, *measured_values(feature, raw, fill, fitted & (classes == label))
            )
        }
        if len(exact) > len(best[0]):
            best = exact, statistic, scope
    exact, statistic, scope = best
    is_proved = _are_beyond_chance(exact, fills, is_exact=True) and (not raw or exact == fills)
    if not is_proved:
        near = {
            label: fill
            for label, fill in fills.items()
            # Categories have no middle. That the gaps of each class hold one is the whole sign.
            if not feature.ordered
            or is_near_the_middle(fill, measured_values(feature, raw, fill, classes == label)[0])
        }
        if not _are_beyond_chance(near, fills, is_exact=False):
            return None
        exact, scope = near, Text("")
    rows = sum(fill.count for fill in exact.values())
    says = Text(
        "the {statistic} of the row's own class of {target}{also}{scope}, in {n:cell} that were gaps",
        statistic=statistic if is_proved or not feature.ordered else "average",
        also=Text(" and value of {name}", name=Name(further.name)) if further else "",
        target=Name(whole_target(data).variable.name),
        scope=scope,
        n=rows,
    )
    doubt = Text("The values are near those averages and not equal to them, so it is no proof.")
    if not feature.ordered:
        doubt = Text(
            "Each class has one fill, but not always its commonest value, so it is no proof."
        )
    formula = Formula(feature.column, says, Reads.OPEN_LABELS, rows, raw.column if raw else None)
    mend = partial(_filled_from_training, data, feature, raw, fills, statistic)
    formula = replace(formula, from_target=True, mend=mend, remedy=_REMEDY)
    return formula if is_proved else replace(formula, doubt=doubt, is_approximate=True)


def _are_beyond_chance(
    fills: Mapping[float, Fill], standing_out: Mapping[float, Fill], *, is_exact: bool
) -> bool:
    """Two classes must have a fill of their own. One will do if it is exact to many digits."""
    values = {fill.value for fill in fills.values()}
    if len(values) < 2:
        return is_exact and any(
            fill.genuine == 0 and fill.count >= _FEWEST_GAPS for fill in fills.values()
        )
    chance = np.prod([fill.chance for fill in fills.values()])
    # That each value is its class's average to the last digit is itself unlikely.
    allowed = _CHANCE_IN_A_CLASS**2 if is_exact else _CHANCE_IN_ALL
    return bool(chance < allowed and 2 * len(fills) > len(standing_out))


def _filled_from_training(
    data: Data,
    feature: Variable,
    raw: Variable | None,
    fills: Mapping[float, Fill],
    statistic: str,
) -> Mended:
    """Without the raw column, a fill's value is replaced in every class, or its absence would tell."""
    if raw and not feature.ordered:
        labels = np.array(feature.labels, dtype=object)[np.nan_to_num(feature.values).astype(int)]
        cells = pa.array(labels, pa.string(), mask=raw.missing | feature.missing)
        return Rebuilt(Text("empty in each gap again"), cells)
    values, found = feature.values, [*fills.values()]
    for classes in _labellings(data):
        found += _standing_out(feature, classes).values()
    gaps = raw.missing if raw else np.isin(values, [fill.value for fill in found])
    averages: dict[str, Callable[[Floats], float]] = {
        "mean": np.mean,
        "median": np.median,
        "mode": commonest,
    }
    average = averages[statistic]

    def fit(fold: Fold) -> Floats:
        seen = values[fold[0]][~gaps[fold[0]] & ~np.isnan(values[fold[0]])]
        return np.where(gaps, average(seen) if len(seen) else np.nan, values)

    says = Text("filled in each gap with the {statistic} of the training rows", statistic=statistic)
    return Refitted(says, fit)

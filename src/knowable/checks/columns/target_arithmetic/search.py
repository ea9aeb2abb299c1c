"""A few columns that give the target by arithmetic, or by look-up."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Literal

import numpy as np

from knowable.stats.cross_validation import CrossValidator, others
from knowable.stats.variables import Floats, Ints, Variable

_EXACT = 0.999
_MOST_TERMS = 6
_ROWS_SEARCHED = 3000
_ROWS_PER_TERM = 10
_SUM_COLUMNS, _SUM_ROWS, _SUM_SHARE = 10, 600, 0.25
_LOOK_UP_COLUMNS = 25
_MOST_IDENTITIES = 12


@dataclass(frozen=True)
class Identity:
    form: Literal["sum", "product", "difference", "ratio", "look-up", "band"]
    """A difference or ratio gives a class by a threshold. A band is cut from the target."""
    terms: Sequence[tuple[Variable, float]]
    """Each column with its weight, or its power in a product."""
    holds: float
    """The share of rows on which it holds, or of the variance that it gives."""
    by_rows: bool
    constant: float = 0.0

    def at_fault(self, named: Collection[Variable]) -> list[Variable]:
        """A whole is at fault, and not the other parts that are taken from it."""
        variables = [variable for variable, _ in self.terms]
        added = [variable for variable, weight in self.terms if weight > 0]
        if self.form in ("sum", "product") and 0 < len(added) < len(variables):
            return added
        if self.form in ("product", "difference", "ratio"):
            return [variable for variable in variables if variable in named] or variables
        return variables


def find_identities(
    validator: CrossValidator,
    pool: Sequence[Variable],
    named: Collection[Variable],
    lags: Collection[Variable],
) -> list[tuple[Identity, list[Variable]]]:
    """Each identity with the columns at fault, which are left out before the next is sought."""
    found: list[tuple[Identity, list[Variable]]] = []
    while len(found) < _MOST_IDENTITIES and (identity := next(_search(validator, pool), None)):
        found.append((identity, identity.at_fault(named)))
        pool = others(pool, found[-1][1])
    return [*found, *_with_lags(validator, pool, lags)]


def _with_lags(
    validator: CrossValidator, pool: Sequence[Variable], lags: Collection[Variable]
) -> Iterator[tuple[Identity, list[Variable]]]:
    """The target's past is fair, however near it comes. What makes up the very difference is not."""
    numbers = [v for v in validator.features if (v in pool or v in lags) and _is_number(v)]
    if not lags or validator.target.has_classes:
        return
    rows = np.arange(len(validator.sample))[:: len(validator.sample) // _ROWS_SEARCHED + 1]
    y = validator.target.y
    left = min(np.nanvar(y - lag.values) / y.var() for lag in lags)
    for identity in _linear(y, numbers, rows, "sum"):
        at_fault = others([variable for variable, _ in identity.terms], lags)
        if at_fault and 1 - identity.holds <= (1 - _EXACT) * left:
            yield identity, at_fault
            return


def _is_number(variable: Variable) -> bool:
    return bool(variable.ordered and len(variable.levels) > 1 and variable.missing.mean() <= 0.5)


def _search(validator: CrossValidator, pool: Sequence[Variable]) -> Iterator[Identity]:
    target = validator.target
    numbers = list(filter(_is_number, pool))
    rows = np.random.default_rng(validator.sample.seed).permutation(len(target.y))[:_ROWS_SEARCHED]
    if target.variable.ordered and not target.is_binary:
        yield from _linear(target.variable.values, numbers, rows, "sum")
    yield from _look_up(validator, pool, 1)
    if not target.has_classes:
        positive = [v for v in numbers if v.kind == "number" and np.mean(v.values > 0) >= 0.5]
        yield from _linear(target.y, positive, rows, "product")
        yield from _band(target.y, pool)
        yield from _signed_sum(target.y, numbers, rows)
    if target.is_binary:
        yield from _comparison(target.y, numbers, rows)
    if target.has_classes:
        yield from _look_up(validator, pool, 3)


def _linear(
    y: Floats, numbers: Sequence[Variable], rows: Ints, form: Literal["sum", "product"]
) -> Iterator[Identity]:
    def scaled(values: Floats) -> Floats:
        return values if form == "sum" else np.log(np.where(values > 0, values, np.nan))

    y = scaled(y)
    rows = rows[~np.isnan(y[rows])]
    if not numbers or len(rows) < 2 * _ROWS_PER_TERM or not y[rows].std():
        return
    searched = _standardised(np.column_stack([scaled(v.values[rows]) for v in numbers]))
    for chosen in _promising(searched, _standardised(y[rows, None])[:, 0]):
        columns = np.column_stack([scaled(numbers[place].values) for place in chosen])
        whole = ~np.isnan(columns).any(axis=1) & ~np.isnan(y)
        if whole.sum() < max(_ROWS_PER_TERM * (len(chosen) + 1), len(y) / 4):
            continue
        if fit := _fewest_terms(columns[whole], y[whole]):
            kept, weights, constant, explained = fit
            terms = [(numbers[chosen[place]], w) for place, w in zip(kept, weights, strict=True)]
            yield Identity(
                form, terms, explained, False, constant if form == "sum" else np.exp(constant)
            )


def _standardised(columns: Floats) -> Floats:
    present = ~np.isnan(columns)
    means = np.where(present, columns, 0).sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    centred = np.where(present, columns - means, 0)
    unit: Floats = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    return unit


def _promising(columns: Floats, y: Floats) -> Iterator[list[int]]:
    """Sets of columns grown one at a time: from none, and from the best pair.

    Two dates say nothing of the stay between them until both are there.
    """
    gram, with_y = columns.T @ columns, columns.T @ y
    pairs = (with_y[:, None] ** 2 + with_y**2 - 2 * gram * np.outer(with_y, with_y)) / np.maximum(
        1 - gram**2, 1e-12
    )
    pairs[gram**2 > 1 - 1e-12] = 0
    for start in ([], list({int(at) for at in np.unravel_index(pairs.argmax(), pairs.shape)})):
        left, y_left, chosen = gram.copy(), with_y.copy(), []
        for step in range(min(_MOST_TERMS + 2, len(with_y))):
            spread = np.diag(left)
            gains = np.where(spread > 1e-12, y_left**2 / np.maximum(spread, 1e-12), 0)
            best = start[step] if step < len(start) else int(gains.argmax())
            if gains[best] <= 1e-12 and step >= len(start):
                break
            chosen.append(best)
            share = left[best] / max(spread[best], 1e-12)
            left, y_left = left - np.outer(left[best], share), y_left - y_left[best] * share
        if chosen:
            yield chosen


def _fewest_terms(columns: Floats, y: Floats) -> tuple[list[int], Floats, float, float] | None:
    means, spreads = columns.mean(axis=0), np.maximum(columns.std(axis=0), 1e-300)
    centred, y_centred = (columns - means) / spreads, y - y.mean()

    def fit(kept: list[int]) -> tuple[Floats, float]:
        weights = np.linalg.lstsq(centred[:, kept], y_centred)[0]
        left = np.sum((y_centred - centred[:, kept] @ weights) ** 2) / max(
            y_centred @ y_centred, 1e-300
        )
        return weights / spreads[kept], float(left)

    kept = list(range(columns.shape[1]))
    least = fit(kept)[1]
    if least > 1 - _EXACT or not y.std():
        return None
    while len(kept) > 1:
        fewer = min(([k for k in kept if k != out] for out in kept), key=lambda some: fit(some)[1])
        needed = fit(fewer)[1] > min(1 - _EXACT, 10 * least + 1e-9)
        if needed and len(kept) <= _MOST_TERMS:
            break
        kept = fewer
    weights, left = fit(kept)
    return (
        (kept, weights, float(y.mean() - means[kept] @ weights), 1 - left)
        if left <= 1 - _EXACT
        else None
    )


def _signed_sum(y: Floats, numbers: Sequence[Variable], rows: Ints) -> Iterator[Identity]:
    """Sums that hold on many rows, and miss on the others by a charge that is not in the table."""
    values, counts = np.unique(y, return_counts=True)
    # Where the target has its commonest value, any idle column would seem to give it.
    rows = rows[y[rows] != values[counts.argmax()]][:_SUM_ROWS]
    if len(rows) < 5 * _ROWS_PER_TERM or not numbers:
        return
    searched = _standardised(np.column_stack([v.values[rows] for v in numbers]))
    grown = [
        place
        for chosen in _promising(searched, _standardised(y[rows, None])[:, 0])
        for place in chosen
    ]
    shortlist = [numbers[place] for place in dict.fromkeys([*grown, *range(len(numbers))])][
        :_SUM_COLUMNS
    ]
    best: Identity | None = None
    for size in (1, 2, 3):
        for chosen, signs in product(
            combinations(shortlist, size), product((1.0, -1.0), repeat=size)
        ):
            total = np.array(signs) @ np.array([variable.values[rows] for variable in chosen])
            share, constant = _commonest(y[rows] - total)
            if share < max(_SUM_SHARE, best.holds + 0.02 if best else 0):
                continue
            # Small whole numbers often differ by the same amount, but then often by one more too.
            beside = np.mean(np.abs(y[rows] - total - constant) == 1) / 2
            if share >= 3 * max(_commonest(y[rows] - total[::-1])[0], float(beside)):
                best = Identity("sum", list(zip(chosen, signs, strict=True)), share, True, constant)
    if best:
        yield best


def _commonest(gaps: Floats) -> tuple[float, float]:
    values, counts = np.unique(gaps.round(9), return_counts=True, equal_nan=False)
    return float(counts.max() / len(gaps)), float(values[counts.argmax()])


def _comparison(y: Floats, numbers: Sequence[Variable], rows: Ints) -> Iterator[Identity]:
    """A class that is one column less, or over, another, held against a threshold."""
    numbers = [variable for variable in numbers if len(variable.levels) > 2]
    cases, controls = rows[y[rows] == 1][:30], rows[y[rows] == 0][:30]
    if len(numbers) < 2 or min(len(cases), len(controls)) < _ROWS_PER_TERM:
        return
    values = np.column_stack([variable.values for variable in numbers])
    forms: dict[Literal["difference", "ratio"], Floats] = {
        "difference": values,
        "ratio": np.log(np.where(values > 0, values, np.nan)),
    }
    for form, scale in forms.items():
        for first in range(len(numbers)):
            high, low = (scale[side, first, None] - scale[side] for side in (cases, controls))
            # The second lowest against the second highest, so that one odd row hides nothing.
            apart = np.sort(high, axis=0)[1] > -np.sort(-low, axis=0)[1]
            for second in np.flatnonzero(apart):
                holds, threshold = _separation(scale[:, first] - scale[:, second], y)
                alone = max(
                    _separation(scale[:, first], y)[0], _separation(-scale[:, second], y)[0]
                )
                if holds >= 0.995 and 1 - alone >= 0.05:
                    terms = [(numbers[first], 1.0), (numbers[second], -1.0)]
                    yield Identity(
                        form,
                        terms,
                        holds,
                        True,
                        threshold if form == "difference" else np.exp(threshold),
                    )


def _separation(score: Floats, y: Floats) -> tuple[float, float]:
    """The best balanced accuracy of `score > threshold`, and that threshold."""
    known = ~np.isnan(score)
    levels, which = np.unique(score[known], return_inverse=True)
    cases, controls = np.bincount(which, y[known]), np.bincount(which, 1 - y[known])
    if known.mean() < 0.5 or min(cases.sum(), controls.sum()) < _ROWS_PER_TERM:
        return 0.0, 0.0
    right = (controls.cumsum() / controls.sum() + 1 - cases.cumsum() / cases.sum()) / 2
    return float(right.max()), float(levels[right.argmax()])


def _look_up(validator: CrossValidator, pool: Sequence[Variable], most: int) -> Iterator[Identity]:
    """Columns whose values, once seen, fix the target."""
    shortlist = pool[:_LOOK_UP_COLUMNS]
    if most == 1:
        for variable in shortlist:
            skill = max(
                validator.alone(variable).skill, validator.look_up(variable.codes, 1e-9).skill
            )
            if skill >= _EXACT or _thresholds(validator, variable):
                yield Identity("look-up", [(variable, 1.0)], max(skill, _EXACT), False)
        return
    coarse = [variable for variable in shortlist if len(variable.levels) <= 2 * _LOOK_UP_COLUMNS]
    cells = np.zeros(len(validator.sample), dtype=np.intp)
    chosen: list[Variable] = []
    for _ in range(min(most, len(coarse))):
        joined = {v: cells * (len(v.levels) + 1) + v.codes for v in others(coarse, chosen)}
        skills = {
            variable: validator.look_up(codes, 1e-9).skill for variable, codes in joined.items()
        }
        chosen.append(max(skills, key=skills.__getitem__))
        cells = joined[chosen[-1]]
        if skills[chosen[-1]] >= _EXACT:
            yield Identity(
                "look-up", [(variable, 1.0) for variable in chosen], skills[chosen[-1]], False
            )
            return


def _thresholds(validator: CrossValidator, variable: Variable) -> bool:
    """Whether each class is one unbroken range of the column."""
    if not validator.target.has_classes or not variable.ordered or variable.missing.any():
        return False
    return (
        _in_ranges(validator.target.y.astype(np.intp), variable.values)
        and validator.sample.unit_count >= 100
    )


def _band(y: Floats, pool: Sequence[Variable]) -> Iterator[Identity]:
    """A grade, a flag or a rank that was cut from the target itself."""
    for variable in pool[:_LOOK_UP_COLUMNS]:
        known = ~variable.missing
        sizes = np.bincount(variable.codes[known])
        if len(sizes) < 2 or known.sum() - sizes.max() < 2 * _ROWS_PER_TERM or known.mean() < 0.5:
            continue
        monotone = variable.ordered and abs(
            np.sign(np.diff(variable.values[known][np.argsort(y[known])])).sum()
        )
        # A value that goes with just one of the target's, as a person's may, is no range.
        repeated = len(sizes) <= min(known.sum() / _ROWS_PER_TERM, len(np.unique(y[known])) / 2)
        if (repeated or monotone == len(sizes) - 1) and _in_ranges(variable.codes[known], y[known]):
            yield Identity("band", [(variable, 1.0)], 1.0, True)


def _in_ranges(groups: Ints, values: Floats) -> bool:
    """Whether the groups take up ranges of `values` that do not touch."""
    order = np.argsort(values, kind="stable")
    changes = np.diff(groups[order]) != 0
    return bool(
        changes.sum() == len(np.unique(groups)) - 1 and np.all(np.diff(values[order])[changes] > 0)
    )

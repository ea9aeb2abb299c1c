"""Compares two outputs of the feature code, and tells a change from noise or a mere recoding."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from knowable.stats.variables import Floats, Mask

Values = NDArray[Any]
"""One column: numbers with NaN, or text with None, where it has no value."""

# Sums taken in another order differ by less than this, even in single precision.
_FLOAT_NOISE = 1e-6
# The same for a value that should be zero in a column with no spread, where no relative bound helps.
_NOISE_AT_ZERO = 1e-9
# The smallest number in common use for "there was none", as in fillna(99) or fillna(9999).
_SMALLEST_PLACEHOLDER = 99


@dataclass(frozen=True)
class Output:
    """What one run returned, lined up with the examples."""

    features: dict[str, Values]
    given: Mask
    """The examples that the code was given."""
    returned: Mask
    """The examples that have a row in the output."""

    def numbers(self, feature: str) -> Floats | None:
        """None if this run did not return the feature, or returned it as text."""
        values = self.features.get(feature)
        return None if values is None or values.dtype == object else values


def as_values(cells: pa.ChunkedArray) -> Values:
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    if any(is_kind(cells.type) for is_kind in numeric):
        return np.asarray(cells.cast(pa.float64(), safe=False))
    texts = [None if cell is None else str(cell) for cell in cells.to_pylist()]
    return np.array(texts, dtype=object)


def is_empty(values: Values) -> Mask:
    if values.dtype == object:
        return np.asarray(np.equal(values, np.array(None)))
    return np.asarray(np.isnan(values))


def differ(before: Values, after: Values) -> Mask:
    """Where two columns differ by more than rounding can explain."""
    if before.dtype != after.dtype:
        before, after = _as_numbers(before), _as_numbers(after)
    if before.dtype == object or after.dtype == object:
        return np.asarray((before != after) & ~(is_empty(before) & is_empty(after)))
    finite = before[np.isfinite(before)]
    spread = float(np.median(np.abs(finite - np.median(finite)))) if len(finite) else 0
    noise = _FLOAT_NOISE * spread + _NOISE_AT_ZERO
    same = np.isclose(after, before, rtol=_FLOAT_NOISE, atol=noise, equal_nan=True)
    # Large whole numbers, such as times, are exact.
    integers = np.isfinite(before) & (np.floor(before) == before) & (np.floor(after) == after)
    return np.asarray(~same | (integers & (before != after)))


def moved(before: Output, after: Output, feature: str) -> Mask:
    """The examples on which the feature is not what it was.

    A column that only one of the runs returns has moved wherever it holds something.
    """
    if feature in before.features and feature in after.features:
        return differ(before.features[feature], after.features[feature]) & after.given
    having, lacking = (before, after) if feature in before.features else (after, before)
    if feature not in having.features or _is_reference_category(having, lacking, feature):
        return np.zeros_like(after.given)
    return holds_something(having.features[feature]) & after.given


def comes_or_goes(before: Output, after: Output, feature: str) -> bool:
    """Whether only one of the two runs returns the column."""
    return (feature in before.features) != (feature in after.features)


def shifts(before: Output, after: Output, feature: str) -> Floats:
    """How far each example moved, with its sign. Infinite where a value came or went."""
    rows = moved(before, after, feature)
    old, new = before.numbers(feature), after.numbers(feature)
    if old is None or new is None:
        return rows.astype(float)
    with np.errstate(invalid="ignore"):
        change = np.where(rows, new - old, 0.0)
    return np.where(np.isnan(change), np.inf, change)


def renumbered(before: Output, after: Output, feature: str, rows: Mask) -> bool:
    """Whether both runs give codes for the same categories on `rows`, counted from the same number."""
    old, new = before.numbers(feature), after.numbers(feature)
    if old is None or new is None:
        return False
    old_codes, new_codes = (np.unique(values[~np.isnan(values)]) for values in (old, new))
    if not (_are_category_codes(old_codes) and _are_category_codes(new_codes)):
        return False
    # No code is below -1, so -9 can stand for a missing value.
    pairs = np.unique(np.nan_to_num([old[rows], new[rows]], nan=-9), axis=1)
    one_to_one = all(len(np.unique(side)) == pairs.shape[1] for side in pairs)
    # Categories have two rows or more on average. With fewer, the numbers are more likely ranks.
    repeats = 1 < pairs.shape[1] <= rows.sum() / 2
    return bool(one_to_one and repeats and max(old_codes[0], 0) == max(new_codes[0], 0))


def _are_category_codes(distinct: Floats) -> bool:
    """Codes count up from 0 or 1, or from the -1 that pandas gives to a missing value."""
    return bool(len(distinct) and distinct[0] in (-1, 0, 1) and np.all(np.diff(distinct) == 1))


def holds_something(values: Values) -> Mask:
    """Where a column is not empty, zero, or the placeholder that its gaps were filled with."""
    values = _as_numbers(values)
    empty = is_empty(values)
    filled = np.asarray(~empty & (values != 0))
    if empty.any():
        return filled
    # A placeholder fills more than half of the rows, though not all, and is no plausible count.
    distinct, counts = np.unique(values, return_counts=True)
    commonest = distinct[counts.argmax()]
    could_be_count = values.dtype != object and 0 <= commonest < _SMALLEST_PLACEHOLDER
    if could_be_count or not len(values) / 2 < counts.max() < len(values):
        return filled
    return np.asarray(values != commonest)


def _as_numbers(values: Values) -> Values:
    """Text as numbers, if all of it is. pandas turns a column into objects when it gets a gap."""
    if values.dtype != object:
        return values
    spelled = {None: "nan", "True": "1", "False": "0"}
    try:
        return np.array([float(spelled.get(text, text)) for text in values])
    except ValueError:
        return values


def _is_reference_category(having: Output, lacking: Output, feature: str) -> bool:
    """Whether this dummy is left out only because the others imply it, as `drop_first` does.

    The reference category changes when the rows of the first one are removed.
    """
    rows = having.given & lacking.given
    if not _is_dummy(having.features[feature][rows]):
        return False
    others = _dummies_that_complete(having.features[feature][rows], lacking, rows)
    if others is None:
        return False
    # The run that has this dummy must itself have left one out.
    family = [having.features[name] for name in (feature, *others) if name in having.features]
    return bool((having.returned & ~np.any([values == 1 for values in family], axis=0)).any())


def _dummies_that_complete(dummy: Values, output: Output, rows: Mask) -> list[str] | None:
    """Adjacent columns that, with `dummy`, put each of `rows` into exactly one category."""
    if np.all(dummy == 1):
        return []
    names = list(output.features)
    for first in range(len(names)):
        total = dummy
        for last in range(first, len(names)):
            values = output.features[names[last]][rows]
            if not _is_dummy(values) or np.any(total + values > 1):
                break
            total = total + values
            if np.all(total == 1):
                return names[first : last + 1]
    return None


def _is_dummy(values: Values) -> bool:
    return values.dtype != object and bool(np.all((values == 0) | (values == 1)))

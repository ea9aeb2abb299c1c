"""Features that are the target under another coding. Each is believed only on every labelled row."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from knowable.engines import Column
from knowable.stats.linear_relation import on_a_line
from knowable.stats.targets import Target
from knowable.stats.variables import Floats, Ints, Mask, Variable
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.in_memory import load, unit_numbers, whole_target

# A match is proof once fewer than one table in a million would have such a column by chance.
_CHANCE = 1e-6
# These rows only shortlist the columns that are worth reading whole.
_SHORTLIST_ROWS = 2000
_COLUMNS_AT_ONCE = 25
# Any two values lie on a line. Ten that do are no accident.
_FEWEST_VALUES_ON_A_LINE = 10


@dataclass(frozen=True, eq=False)
class TargetCopies:
    copies: dict[Column, str]
    """Each with words that complete "It is the target ..."."""
    labelled: Mask
    compared: int
    """0 where not even a perfect match would be beyond chance."""


@once
def find_target_copies(data: Data) -> TargetCopies:
    examples, target = data.examples, whole_target(data)
    labelled = ~np.isnan(target.y)
    rows = np.flatnonzero(labelled)
    entities = unit_numbers(data, "entity")[rows]
    target = target.take(rows)
    recodings = [
        codes
        for codes in _class_codes(target)
        if _beyond_chance(codes, entities, len(examples.features))
    ]
    is_quantity = (
        target.variable.ordered and len(target.variable.levels) >= _FEWEST_VALUES_ON_A_LINE
    )
    if not (recodings or is_quantity):
        return TargetCopies({}, labelled, 0)

    def coding(feature: Variable, places: Ints) -> str | None:
        recoded = any(_one_to_one(feature.codes, codes[places]) for codes in recodings)
        # Any two quantities that are fixed for each patient go one to one. A recoding keeps the order.
        if recoded and (target.has_classes or _in_order(feature, target.y[places])):
            return "under another coding"
        if is_quantity and feature.kind == target.variable.kind and not feature.missing.any():
            return _rescaling(feature.values, target.variable.values[places])
        return None

    every = np.arange(len(rows))
    # With one row of each class, so that a constant column does not pass for a copy of a rare one.
    firsts = np.unique(target.y, return_index=True)[1][:_SHORTLIST_ROWS]
    some = np.union1d(every[:: len(rows) // _SHORTLIST_ROWS + 1], firsts)
    likely = [one.column for one in load(data, examples.features, rows[some]) if coding(one, some)]
    copies = {}
    for start in range(0, len(likely), _COLUMNS_AT_ONCE):
        for feature in load(data, likely[start : start + _COLUMNS_AT_ONCE], rows):
            if found := coding(feature, every):
                copies[feature.column] = found
    return TargetCopies(copies, labelled, len(rows))


def _class_codes(target: Target) -> Iterator[Ints]:
    """The target's values, numbered; and its two classes, where `positive` merges several values."""
    yield target.variable.codes
    if target.is_binary and len(target.variable.levels) > 2:
        yield target.y.astype(np.intp)


def _beyond_chance(codes: Ints, entities: Ints, columns: int) -> bool:
    """Whether no shuffled column would match these classes. An entity counts once for each class."""
    if not len(codes):
        return False
    size = codes.max() + 1
    counts = np.bincount(np.unique(entities * size + codes) % size)
    # Where values seldom repeat, any two columns of unique values would match one to one.
    if 2 * len(counts) > counts.sum():
        return False
    arrangements = gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()
    codings = gammaln(len(counts) + 1)
    return bool(np.log(columns) + codings - arrangements <= np.log(_CHANCE))


def _one_to_one(ones: Ints, others: Ints) -> bool:
    pairs = len(np.unique(ones * (others.max() + 1) + others))
    return pairs == len(np.unique(ones)) == len(np.unique(others))


def _in_order(feature: Variable, y: Floats) -> bool:
    values = feature.values
    if not feature.ordered:
        # Words have the order of the numbers in them, as "GCS 3" and "GCS 15" do.
        found = (re.search(r"-?\d+(\.\d+)?", label) for label in feature.labels)
        numbers = np.array([*(float(one[0]) if one else np.nan for one in found), np.nan])
        values = numbers[np.nan_to_num(values, nan=-1).astype(int)]
        # Subjects' numbers are in no order of the target, unless by chance among a very few.
        if len(np.unique(values)) < _FEWEST_VALUES_ON_A_LINE:
            return False
    steps = np.diff(values[np.argsort(y)])
    return bool(np.all(steps >= 0) or np.all(steps <= 0))


def _rescaling(feature: Floats, target: Floats) -> str | None:
    if on_a_line(feature, target):
        return "in other units" if np.any(feature != target) else "itself"
    for one, other in ((feature, target), (target, feature)):
        for shift in (0, 1):
            if other.min() + shift > 0 and on_a_line(one, np.log(other + shift)):
                return (
                    "on a logarithmic scale" if one is feature else "before its logarithm was taken"
                )
    return None

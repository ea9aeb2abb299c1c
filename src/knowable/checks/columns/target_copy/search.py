"""Finds features that are the target under another coding.

A few rows shortlist the features, and a copy is believed only if it holds on every labelled row.
"""

import re
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from knowable.checks.columns._batches import load_in_batches
from knowable.engines import Column
from knowable.stats.linear_relation import on_a_line
from knowable.stats.variables import Floats, Ints, Mask, Variable, distinct, look_up
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.elements import opened_features
from knowable.tables.in_memory import load, unit_numbers, whole_target
from knowable.tables.row_times import moments

# A match is proof once fewer than one table in a million would have such a column by chance.
_CHANCE = 1e-6
# These rows only shortlist the columns that are worth reading whole, so they affect speed alone.
_SHORTLIST_ROWS = 2000
# Any two values lie on a line. Ten that do are no accident.
_FEWEST_VALUES_ON_A_LINE = 10


class TargetCopies(NamedTuple):
    copies: dict[Column, str]
    """Each with words that complete "It is the target ..."."""
    labelled: Mask
    compared: int
    """The number of labelled rows, or 0 where not even a perfect match would be beyond chance."""


@once
def find_target_copies(data: Data) -> TargetCopies:
    features, target = opened_features(data).features, whole_target(data)
    labelled = ~np.isnan(target.y)
    rows = np.flatnonzero(labelled)
    target, entities = target.take(rows), unit_numbers(data, "entity")[rows]
    levels = len(target.variable.levels)
    numberings = [target.variable.codes]
    if target.is_binary and levels > 2:
        # `positive` has merged several values, and a feature may copy the two classes instead.
        numberings.append(target.y.astype(np.intp))
    times = moments(data)[rows] if data.examples.time_column else None
    numberings = [
        codes
        for codes in numberings
        if _beyond_chance(codes, _spells(codes, entities, times), len(features))
    ]
    is_quantity = target.variable.ordered and levels >= _FEWEST_VALUES_ON_A_LINE
    if not (numberings or is_quantity):
        return TargetCopies({}, labelled, 0)

    def coding(feature: Variable, positions: Ints) -> str | None:
        """How the feature copies the target at these positions among the labelled rows, if it does."""
        recoded = any(_one_to_one(feature.codes, codes[positions]) for codes in numberings)
        # Any two quantities that are fixed for each patient go one to one. A recoding keeps the order.
        if recoded and (target.has_classes or _in_order(feature, target.y[positions])):
            return "under another coding"
        if is_quantity and feature.kind == target.variable.kind and not feature.missing.any():
            return _rescaling(feature.values, target.variable.values[positions])
        return None

    every_row = np.arange(len(rows))
    # One row of each class is added, so that a constant column does not pass for a copy of a rare one.
    first_of_class = np.unique(target.y, return_index=True)[1][:_SHORTLIST_ROWS]
    sampled = np.union1d(every_row[:: len(rows) // _SHORTLIST_ROWS + 1], first_of_class)
    sample = load(data, features, rows[sampled])
    shortlist = [feature.column for feature in sample if coding(feature, sampled)]
    copies = {}
    for feature in load_in_batches(data, shortlist, rows):
        if words := coding(feature, every_row):
            copies[feature.column] = words
    return TargetCopies(copies, labelled, len(rows))


def _spells(codes: Ints, entities: Ints, times: Floats | None) -> Ints:
    """A number for each stretch of time in which an entity keeps one class. With no times, the entities."""
    if times is None or not len(codes):
        return entities
    order = np.lexsort((codes, times, entities))
    starts = (np.diff(entities[order]) != 0) | (np.diff(codes[order]) != 0)
    spells = np.zeros(len(codes), dtype=np.intp)
    spells[order[1:]] = np.cumsum(starts)
    return spells


def _beyond_chance(codes: Ints, units: Ints, columns: int) -> bool:
    """Whether no shuffled column would match these classes. A unit counts once for each class."""
    if not len(codes):
        return False
    size = codes.max() + 1
    counts = np.bincount(distinct(units * size + codes) % size)
    # Where values seldom repeat, any two columns of unique values would match one to one.
    if 2 * len(counts) > counts.sum():
        return False
    # The chance is the number of matching arrangements over that of all. Both are logarithms here.
    arrangements = gammaln(counts.sum() + 1) - gammaln(counts + 1).sum()
    codings = gammaln(len(counts) + 1)
    return bool(np.log(max(columns, 1)) + codings - arrangements <= np.log(_CHANCE))


def _one_to_one(first: Ints, second: Ints) -> bool:
    pairs = len(distinct(first * (second.max() + 1) + second))
    return pairs == len(distinct(first)) == len(distinct(second))


def _in_order(feature: Variable, y: Floats) -> bool:
    """Whether the feature only rises, or only falls, with the target."""
    values = feature.values
    if not feature.ordered:
        # Words have the order of the numbers in them, as "GCS 3" and "GCS 15" do.
        matches = (re.search(r"-?\d+(\.\d+)?", label) for label in feature.labels)
        numbers = np.array([float(match[0]) if match else np.nan for match in matches])
        values = look_up(numbers, values)
        # Subjects' numbers are in no order of the target, unless by chance among a very few.
        if len(np.unique(values)) < _FEWEST_VALUES_ON_A_LINE:
            return False
    steps = np.diff(values[np.argsort(y)])
    return bool(np.all(steps >= 0) or np.all(steps <= 0))


def _rescaling(feature: Floats, target: Floats) -> str | None:
    if on_a_line(feature, target):
        return "in other units" if np.any(feature != target) else "itself"
    if _is_logarithm(feature, of=target):
        return "on a logarithmic scale"
    return "before its logarithm was taken" if _is_logarithm(target, of=feature) else None


def _is_logarithm(values: Floats, of: Floats) -> bool:
    """Whether `values` are log(x) or log(x + 1) of the others, to any base."""
    return any(of.min() + shift > 0 and on_a_line(values, np.log(of + shift)) for shift in (0, 1))

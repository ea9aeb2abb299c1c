"""Finds the columns that tell apart the rows of one moment, in a panel whose entity is not declared."""

from collections.abc import Iterator
from dataclasses import fields
from itertools import combinations, islice

import numpy as np

from knowable.engines import Column
from knowable.stats.variables import Ints, Variable, combinations_of
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.in_memory import load

from .formula import FEWEST_ROWS
from .ordering import Panel, excerpt_of, series_of
from .raw_columns import ignored_columns
from .series import Series

# Moments repeat if at least this share of the rows have that of the row before.
_LEAST_TIED = 0.2
# By chance, this many pairs of rows would share both their moment and their key.
_FEWEST_BY_CHANCE = 10
# Of those pairs, this share may be there all the same, as rows that were entered twice are.
_MOST_LEFT = 0.02
# A series has this many rows on average, or there is no window to find in it.
_FEWEST_ROWS_EACH = 3
# Pairs, such as a store and an item, are made from this many columns, text first.
_COLUMNS_PAIRED = 8
# Each key that does well on some rows costs a read of its whole columns.
_MOST_CONFIRMED = 4


def moments_repeat(data: Data) -> bool:
    """Whether many rows of one series share a moment, so that they are in no order."""
    series = series_of(data)
    tied = np.bincount(_moment_numbers(series)) - 1
    return bool(tied.sum() >= max(FEWEST_ROWS, _LEAST_TIED * len(series.order)))


@once
def undeclared_panel(data: Data) -> Panel | None:
    """The same data with the series that one or two columns make, if they leave each moment unique."""
    if not moments_repeat(data):
        return None
    series = series_of(data)
    # Rows with no moment are in no series, and get the number 0.
    within = np.zeros(data.examples.count, dtype=np.intp)
    within[series.order] = series.entity + 1
    for key in islice(_likely_keys(data), _MOST_CONFIRMED):
        numbers = combinations_of([within, *(each.codes for each in load(data, key))])
        is_long = _FEWEST_ROWS_EACH * numbers.max() < len(numbers)
        if is_long and _parts_moments(_moment_numbers(series), numbers[series.order]):
            shared = {field.name: getattr(data, field.name) for field in fields(data)}
            return Panel(**shared, key=key, entities=numbers)
    return None


def _likely_keys(data: Data) -> Iterator[tuple[Column, ...]]:
    examples, excerpt = data.examples, excerpt_of(data)
    rows = series_of(data).order[excerpt.positions]
    numeric = {each.column for each in excerpt.features}
    others = [*examples.unit_columns, *filter(None, [examples.site])]
    others += [*examples.key, *ignored_columns(data), *examples.features]
    others = [each for each in dict.fromkeys(others) if each not in numeric]
    places = rows.argsort().argsort()
    columns = [each.take(places) for each in load(data, others, np.sort(rows))]
    moment = _moment_numbers(excerpt.series)
    columns = [each for each in (*columns, *excerpt.features) if _could_be_a_key(each, moment)]
    alone = [(each,) for each in sorted(columns, key=lambda each: len(each.levels))]
    for key in (*alone, *combinations(columns[:_COLUMNS_PAIRED], 2)):
        if _parts_moments(moment, combinations_of([each.codes for each in key])):
            yield tuple(each.column for each in key)


def _could_be_a_key(column: Variable, moment: Ints) -> bool:
    varies_within = np.any((np.diff(column.codes) != 0) & (np.diff(moment) == 0))
    return bool(column.kind != "time" and column.whole and varies_within)


def _moment_numbers(series: Series) -> Ints:
    return np.cumsum((series.before == 0) | (np.diff(series.moments, prepend=np.nan) != 0))


def _parts_moments(moment: Ints, key: Ints) -> bool:
    """Whether rows of one moment have different keys, and not merely because there are many keys."""

    def pairs(numbers: Ints) -> float:
        counts = np.bincount(numbers).astype(float)
        return float(counts @ (counts - 1) / 2)

    # Within an entity, a key has fewer values to choose from than overall, so this errs low.
    by_chance = pairs(moment) * np.sum((np.bincount(key) / len(key)) ** 2)
    if by_chance < _FEWEST_BY_CHANCE:
        return False
    return bool(pairs(combinations_of([moment, key])) <= _MOST_LEFT * by_chance)

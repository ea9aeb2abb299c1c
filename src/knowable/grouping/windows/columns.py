"""Windows whose values lie in a row of columns, such as `lag_1` to `lag_12` or `w0` to `w7`."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from knowable.engines import Column, Kind
from knowable.findings import Text
from knowable.grouping.row_hashes import comparable
from knowable.grouping.run_hashes import Hashes, RunHashes, number_codes, on_one_scale
from knowable.tables import Data
from knowable.tables.in_memory import load, typed

from .rescaled import unscaled_codes
from .series import Windows, lay_out
from .shifts import steps_between, window_columns

# Two values and the target make the shortest window of which two can overlap by more than one value.
_NARROWEST = 3
# These bound the memory, at about 40 bytes a cell, and the time. A wider window still shows in its
# first columns, unless its stride is wider than they are.
_MOST_CELLS = 20_000_000
_MOST_COLUMNS = 1024
# The channels of one window all overlap alike, so a few families of numbered columns are enough.
_MOST_FAMILIES = 6
_LAST_NUMBER = re.compile(r"(.*?)(\d{1,9})(\D*)")


def windows_in_columns(data: Data) -> Iterator[Windows | Text]:
    """The windows, if the rows are such, and notes on what was not searched."""
    target = data.examples.target
    most = min(_MOST_COLUMNS, _MOST_CELLS // max(data.examples.count, 1))
    for kind in ("number", "text"):
        columns = [
            column
            for column in comparable(data)
            if column.kind is not Kind.OTHER and typed(data, column).kind == kind
        ]
        # The label may be the next value, and the columns may run forwards or backwards in time.
        ends = [target] if target and typed(data, target).kind == kind else []
        if len(columns) + len(ends) < _NARROWEST:
            continue
        families = list(_families(columns))[:_MOST_FAMILIES]
        if len(columns) > most:
            says = "Overlapping windows were sought in {n} of {all} columns."
            yield Text(says, n=most, all=len(columns))
            numbered = [column for family in families for column in family]
            chosen = set(list(dict.fromkeys([*numbered, *columns]))[:most])
            columns = [column for column in columns if column in chosen]
        loaded = [*columns, *ends]
        variables = dict(zip(loaded, load(data, loaded), strict=True))
        scaled_alike = map(number_codes, on_one_scale(variables.values()))
        codes = dict(zip(loaded, scaled_alike, strict=True))
        orders = (tuple(filter(codes.__contains__, order)) for order in (*families, columns))
        for order in dict.fromkeys(orders):
            if len(order) + len(ends) < _NARROWEST:
                continue
            line = [*ends, *order, *ends]
            found = [_search(line, codes, target)]
            # A min-max scaling treats some of a window's columns alike, and those match as they are.
            if not (found[0] and len(found[0].columns) == len(order) + len(ends)):
                label = variables[ends[0]] if ends else None
                if unscaled := unscaled_codes([variables[column] for column in order], label):
                    found.append(_search(line, unscaled, target))
            if widest := max(filter(None, found), key=lambda one: len(one.columns), default=None):
                yield widest
                return


def _search(
    line: list[Column], codes: dict[Column, Hashes], target: Column | None
) -> Windows | None:
    found = window_columns(np.array([codes[column] for column in line]))
    return _windows(line[found], codes, target) if found else None


def _families(columns: Sequence[Column]) -> Iterator[list[Column]]:
    """Columns whose names differ only in a number, in the order of those numbers."""
    families: dict[tuple[str, str], dict[int, Column]] = {}
    for column in columns:
        if parts := _LAST_NUMBER.fullmatch(column.name):
            families.setdefault((parts[1], parts[3]), {})[int(parts[2])] = column
    for family in sorted(families.values(), key=len, reverse=True):
        numbers = sorted(family)
        if len(numbers) < 2:
            continue
        yield [family[number] for number in numbers]
        if len(set(np.diff(numbers))) > 1:
            # Among lags of 1, 7 and 14 days, the last two make a window of weeks.
            for step in (number for number in numbers if number > 1 and 2 * number in family):
                yield [family[number] for number in numbers if number % step == 0]


def _windows(
    line: list[Column], codes: dict[Column, Hashes], target: Column | None
) -> Windows | None:
    if line[0] == line[-1]:
        # The target was tried at both ends, and cannot be both the first value and the last.
        return None
    if line[0] == target:
        line = line[::-1]
    cells = np.array([codes[column] for column in line])
    whole = RunHashes(cells).between(0, len(line))
    _, firsts, window_of_row = np.unique(whole, return_index=True, return_inverse=True)
    steps, false_steps = steps_between(cells[:, firsts])
    if not len(steps.shifts):
        return None
    placed = lay_out(steps, np.full(len(firsts), len(line)), window_of_row)
    return Windows(*placed, tuple(line), false_steps, ends_in_target=line[-1] == target)

"""Guesses which columns are the entity, the time, the key and the split."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from knowable.checks.columns.telling_identifier.search import is_identifier
from knowable.stats.variables import Ints, Variable
from knowable.tables import Data
from knowable.tables.column_names import hint, names_entity
from knowable.tables.date_names import names_birth, names_moment
from knowable.tables.in_memory import load, typed
from knowable.tables.side_labels import is_side
from knowable.tables.words import tokens

# Enough to see what repeats. Whether a column is a key is then settled on all rows.
_ROWS_SEEN = 20_000
# A column with more values is not guessed to hold folds, whatever it is called.
_MOST_SIDES = 100


@dataclass(frozen=True)
class Guess:
    value: str | list[str]
    why: str
    sure: bool = True
    """Whether the draft may rely on it, and not just mention it."""


def guess_roles(data: Data) -> dict[str, Guess]:
    """A guess for each role that the study leaves open, where one can be made."""
    if data.sources.image_examples:
        return _inferred_from_images(data)
    examples, spec = data.examples, data.examples.spec
    rows = _rows_seen(data)
    variables = load(data, examples.features, rows)
    named = [v for v in variables if is_identifier(v, examples.count) or names_entity(v.name)]
    unique = [variable for variable in named if _identifies(data, [variable.name])]
    guesses = {
        "entity": None if spec.entity else next(_entities(named, unique), None),
        "time": None if spec.time else next(_times(variables), None),
        "split": None if examples.has_split else next(_splits(variables), None),
    }
    found = {key: guess for key, guess in guesses.items() if guess}
    time = spec.time or ("time" in found and found["time"].sure and str(found["time"].value))
    if time and not spec.entity and "entity" not in found and not _identifies(data, [time]):
        # A series has three rows at least.
        repeated = (v for v in variables if v.whole and 1 < len(v.levels) <= len(rows) / 3)
        if series := next((v for v in repeated if _identifies(data, [v.name, time])), None):
            found["entity"] = Guess(series.name, "each of its values has one row for each time.")
    known = [*spec.entity_columns, spec.time]
    known += [
        str(found[key].value) for key in ("entity", "time") if key in found and found[key].sure
    ]
    keys = [
        *([variable.name] for variable in unique),
        *map(list, combinations(filter(None, known), 2)),
    ]
    if not spec.key and (key := next((key for key in keys if _identifies(data, key)), None)):
        found["key"] = Guess(key, "no two rows share it.")
    return found


def undeclared_roles(data: Data) -> dict[str, str]:
    """A split and an entity that are plainly among the features. It reads little, unlike `guess_roles`."""
    examples, found = data.examples, {}
    if not data.split:
        likely = [
            column
            for column in examples.features
            if _is_called_a_split(column.name) or typed(data, column).kind == "text"
        ]
        if split := next(_splits(load(data, likely, _rows_seen(data))), None):
            found["split"] = str(split.value)
    if not examples.entity and (named := [c for c in examples.features if names_entity(c.name)]):
        found["entity"] = named[0].name
    return found


def _rows_seen(data: Data) -> Ints:
    return np.arange(0, data.examples.count, data.examples.count // _ROWS_SEEN + 1)


def _is_called_a_split(name: str) -> bool:
    return bool({"split", "fold", "kfold", "partition"} & set(tokens(name)))


def _inferred_from_images(data: Data) -> dict[str, Guess]:
    assert data.sources.image_examples
    spec, taken = data.examples.spec, "from the images' paths or headers."
    is_sure = not data.sources.image_examples.doubts.are_guessed
    guesses = {
        "entity": Guess(spec.entity.name if spec.entity else "", f"the subjects, {taken}", is_sure),
        "target": Guess(next(iter(spec.labels), ""), "the classes."),
        "site": Guess(next(iter(spec.sites), ""), f"the sites, {taken}"),
        "split": Guess(spec.split or "", "the sides."),
    }
    return {key: guess for key, guess in guesses.items() if data.sources.is_inferred(key)}


def _identifies(data: Data, names: Sequence[str]) -> bool:
    table = data.examples.table
    parts = ", ".join(table.text(table.column(name, "key")) for name in names)
    distinct = data.engine.count(f"(SELECT DISTINCT {parts} FROM {table.sql})")
    return bool(distinct == data.examples.count)


def _entities(named: Sequence[Variable], unique: Sequence[Variable]) -> Iterator[Guess]:
    for variable in sorted(named, key=lambda one: (not names_entity(one.name), -len(one.levels))):
        if variable not in unique:
            yield Guess(
                variable.name, "an identifier that recurs over rows.", names_entity(variable.name)
            )
        elif names_entity(variable.name):
            yield Guess(variable.name, "its name, though each value has only one row.")


def _times(variables: Sequence[Variable]) -> Iterator[Guess]:
    dates = [v for v in variables if v.kind == "time" and not names_birth(v.name)]
    # A date that is later than another on the same row is more often the outcome's than the moment.
    dates.sort(key=lambda v: (not names_moment(v.name), v.missing.any(), np.nanmedian(v.values)))
    for variable in dates:
        sure = hint(variable.name, None, [], dated=True) is None
        why = "a date. Is it when the prediction is made?"
        yield Guess(variable.name, why, sure and not variable.missing.any())


def _splits(variables: Sequence[Variable]) -> Iterator[Guess]:
    for variable in variables:
        if variable.kind == "time" or not 1 < len(variable.levels) <= _MOST_SIDES:
            continue
        labels = list(map(variable.spell, variable.levels))
        # 1, K2 and CV03 may number folds, and as well wards or customers.
        is_in_words = any(re.search("[A-Za-z]{3}", label) for label in labels)
        if (_is_called_a_split(variable.name) or is_in_words) and all(map(is_side, labels)):
            yield Guess(variable.name, "its values are the sides of a split.")

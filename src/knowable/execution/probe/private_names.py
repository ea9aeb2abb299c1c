"""Finds output columns that are named after one person's value, as the dummy `email_x@y.org` is."""

import re
from functools import cache, cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.engines import Column
from knowable.tables.in_memory import unit_numbers
from knowable.tables.personal import names_people

from .comparing import Values, holds_something
from .runs import EXAMPLES, Runner

# One person's dummy may be filled for a few others too, once it is shifted or averaged.
# A judgement: higher hides the names of more rare categories, and lower shows more people's values.
_FEW_ENTITIES = 5
# Shorter values turn up in ordinary names by chance, as `n` and `id` do.
_SHORTEST_TEXT = 3
# So do numbers of up to four digits, as 7 does in `lag_7` and 1825 in `n_1825`.
_SHORTEST_NUMBER = 5
# With no entity, nobody can count who shares a value. A column with this many values may list people.
# A judgement: a column with fewer is more likely a set of categories, such as "stage 2".
_FEWEST_PEOPLE = 10


class PrivateNames:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._data = runner, runner.data
        self._aliases: dict[str, str] = {}
        self._personal_values = cache(self._find_personal_values)

    def alias(self, name: str) -> str | None:
        """What a shared report calls the column, or None if it may use the column's own name."""
        if name not in self._aliases and self._is_private(name):
            self._aliases[name] = f"hidden name {len(self._aliases) + 1}"
        return self._aliases.get(name)

    def _is_private(self, name: str) -> bool:
        if re.search(r"\w@\w", name):
            return True
        is_input = any(column.name == name for column in self._runner.examples.columns)
        if self._data.study.private and not is_input:
            # A dummy's name ends with its value, after an underscore or an equals sign.
            endings = {name[mark.end() :] for mark in re.finditer("[_=]", name)}
            if {name, *endings} & self._all_texts:
                return True
        about_few = self._is_about_few(self._runner.baseline.features.get(name))
        phrases = {phrase for phrase in _phrases(name) if about_few or _is_distinctive(phrase)}
        if phrases & self._personal_values(texts=True):
            return True
        # Tables hold many numbers and dates, which are only worth listing if the name spells one.
        numbers = {phrase for phrase in phrases if phrase.replace(" ", "").isdigit()}
        return bool(numbers and numbers & self._personal_values(texts=False))

    def _is_about_few(self, values: Values | None) -> bool:
        """Whether the column is filled for only a few entities, as a dummy of one person is."""
        if values is None:
            return True
        owners = unit_numbers(self._data, "entity")[holds_something(values)]
        return len(np.unique(owners)) < _FEW_ENTITIES

    @cached_property
    def _all_texts(self) -> set[str]:
        return {
            text
            for frame in self._runner.frames.values()
            for column in frame.columns
            if _is_text(frame[column])
            for text in pc.unique(frame[column]).drop_null().to_pylist()
        }

    def _find_personal_values(self, *, texts: bool) -> set[str]:
        """The values that only one entity has in their column, as `_words` spells them."""
        personal: set[str] = set()
        for table, frame in self._runner.frames.items():
            owners = self._owners(table)
            for column in frame.columns:
                cells = frame[column]
                if _is_text(cells) == texts and not pa.types.is_nested(cells.type):
                    personal |= self._personal_in(column, cells, owners)
        return personal

    def _owners(self, table: str) -> pa.ChunkedArray | None:
        """The entity of each row, where the study says."""
        entity, frame = self._data.examples.entity, self._runner.frames[table]
        if table == EXAMPLES:
            return pa.chunked_array([unit_numbers(self._data, "entity")]) if entity else None
        column = next(filter(self._data.events(table).identifies, frame.columns), None)
        return frame[column] if column else None

    def _personal_in(
        self, column: Column, cells: pa.ChunkedArray, owners: pa.ChunkedArray | None
    ) -> set[str]:
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        owner = np.arange(len(cells)) if owners is None else owners
        rows = pa.table({"value": cells, "owner": owner}).drop_null()
        counted = rows.group_by("value").aggregate([("owner", "count_distinct")])
        values = counted["value"].to_pylist()
        rare = np.asarray(counted["owner_count_distinct"]) == 1
        # Where the entity is an order or a visit, many of them share one person's name.
        if names_people(column):
            rare[:] = True
        elif owners is None:
            rare |= self._may_name_people(column, values)
        spelled = (str(value) for value, is_rare in zip(values, rare, strict=True) if is_rare)
        return {_words(text.removesuffix(".0").removesuffix(" 00:00:00")) for text in spelled}

    def _may_name_people(self, column: Column, values: list[object]) -> list[bool]:
        """With no entity, one person's value may fill many rows, so the form of the value must decide."""
        if column in self._runner.key:
            return [True] * len(values)
        # Among many values, any digit or a second word may mark a person. Among few, only a serial
        # number does, which is taken to have three digits or more.
        pattern = r"[\d\s]" if len(values) >= _FEWEST_PEOPLE else r"\d{3}"
        return [isinstance(value, str) and bool(re.search(pattern, value)) for value in values]


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def _phrases(name: str) -> set[str]:
    """Each run of the name's words, so that a value is found in any letter case and punctuation."""
    words = _words(name).split()
    return {
        " ".join(words[first:end])
        for first in range(len(words))
        for end in range(first + 1, len(words) + 1)
    }


def _is_distinctive(value: str) -> bool:
    digits = value.replace(" ", "")
    return len(digits) >= (_SHORTEST_NUMBER if digits.isdigit() else _SHORTEST_TEXT)


def _is_text(cells: pa.ChunkedArray) -> bool:
    kinds = (pa.types.is_string, pa.types.is_large_string, pa.types.is_dictionary)
    return any(is_kind(cells.type) for is_kind in kinds)

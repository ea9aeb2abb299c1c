"""Reads a data dictionary. Only what it says of the table's own columns is taken from it."""

import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from knowable.errors import InputError
from knowable.tables.words import tokens, word_set
from knowable.workflows.model_option import Dictionary

from .documents import (
    Names,
    Rows,
    entries_in,
    holds_a_table,
    read_rows,
    read_text,
    sentences_in,
    tables_in,
)

# A few sentences say when a column is known. What follows is usually a list of its codes.
_LONGEST_DESCRIPTION = 600
_DESCRIBING = word_set(
    "description descriptions desc definition meaning label explanation details note notes comment "
    "comments remarks when timing recorded collected available derivation calculation"
)
# Such a column of a dictionary quotes the table's cells, which are never sent.
_QUOTING = word_set(
    "example examples sample samples value values min minimum max maximum range top mode mean "
    "levels categories choices first head"
)
_NAMING = word_set("name variable column field feature attribute key id")
_HEADINGS = ("description", "definition", "meaning", "variable", "column", "field")


def read_dictionary(dictionary: Dictionary | None, columns: Collection[str]) -> dict[str, str]:
    """The description of each of `columns` that has one."""
    if dictionary is None:
        return {}
    descriptions: dict[str, str] = {}
    for name, written in _entries(dictionary, Names(columns)):
        if description := " ".join(written.split())[:_LONGEST_DESCRIPTION]:
            descriptions.setdefault(name, description)
    if not descriptions:
        place = dictionary if isinstance(dictionary, str | os.PathLike) else "The dictionary"
        raise InputError(
            f"{place} describes none of the table's columns. Give a table with the headings name "
            'and description, or lines such as "age: Years at admission".'
        )
    return descriptions


def _entries(dictionary: Dictionary, names: Names) -> Iterator[tuple[str, str]]:
    if isinstance(dictionary, Mapping):
        yield from _in_json(dictionary, names)
    elif not isinstance(dictionary, str | os.PathLike):
        yield from _in_table(read_rows(dictionary, "dictionary", _HEADINGS), names)
    elif holds_a_table(file := Path(dictionary)):
        yield from _in_table(read_rows(file, "dictionary", _HEADINGS), names)
    elif file.suffix.lower() == ".json":
        try:
            yield from _in_json(json.loads(read_text(file)), names)
        except json.JSONDecodeError as error:
            raise InputError(f"{file} is not valid JSON: {error}.") from None
    else:
        yield from _in_text(read_text(file), names)


def _in_text(text: str, names: Names) -> Iterator[tuple[str, str]]:
    """The surest form first. A table's rows are not read again as lines, which would take every cell."""
    in_tables: set[str | None] = set()
    for rows in tables_in(text):
        yield from _in_table(rows, names)
        in_tables.update(names.find(cell) for row in rows for cell in row)
    for name, rest in (*entries_in(text, names), *sentences_in(text, names)):
        if name not in in_tables:
            yield name, rest


def _in_table(rows: Rows, names: Names) -> Iterator[tuple[str, str]]:
    place = names.place_in(rows)
    if place is None:
        return
    headings = [tokens(cell) for cell in rows[0]]
    # A heading such as "name" may be a column's name too, so the other headings must tell.
    is_headed = _NAMING.intersection(headings[place]) and any(map(_describes, headings))
    if is_headed or not names.find(rows[0][place]):
        rows = rows[1:]
    elif all(map(names.find, rows[0])):
        # It is the data itself.
        return
    else:
        headings = [[] for _ in headings]
    described = [(name, row) for row in rows if (name := names.find(row[place]))]
    others = [at for at in range(len(headings)) if at != place]
    chosen = [at for at in others if _describes(headings[at])]
    possible = [
        at for at in others if _QUOTING.isdisjoint(headings[at]) and headings[at] != ["type"]
    ]
    if possible and not chosen:
        # Under a heading in another language, or none, the descriptions are what has most words.
        chosen = [max(possible, key=lambda at: sum(len(tokens(row[at])) for _, row in described))]
    for name, row in described:
        yield name, "; ".join(row[at] for at in chosen if row[at])


def _describes(heading: Sequence[str]) -> bool:
    """The first telling word decides: "Meaning of the values" does, and "Value label" does not."""
    telling = (word for word in heading if word in _DESCRIBING or word in _QUOTING)
    return next(telling, None) in _DESCRIBING


def _in_json(value: object, names: Names) -> Iterator[tuple[str, str]]:
    """Descriptions by name, or records with a name and a description, as in a table schema."""
    if isinstance(value, list):
        for item in value:
            yield from _in_json(item, names)
    elif isinstance(value, Mapping):
        name, description = names.find(str(value.get("name", ""))), value.get("description")
        if name and isinstance(description, str):
            yield name, description
            return
        for key, item in value.items():
            description = item.get("description") if isinstance(item, Mapping) else item
            if (name := names.find(str(key))) and isinstance(description, str):
                yield name, description
            else:
                yield from _in_json(item, names)

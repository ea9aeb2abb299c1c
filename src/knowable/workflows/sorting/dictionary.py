"""Reads a data dictionary. Only what it says of the table's own columns is taken from it."""

import json
import os
from collections.abc import Collection, Iterator, Mapping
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
    # A heading such as "name" may be a column's name too.
    is_header = _DESCRIBING & {word for cell in rows[0] for word in tokens(cell)[:2]}
    is_header_too = is_header and all(len(tokens(cell)) <= 3 for cell in rows[0])
    has_header = is_header_too or place >= len(rows[0]) or not names.find(rows[0][place])
    header, body = (rows[0], rows[1:]) if has_header else ([], rows)
    body = [row for row in body if place < len(row) and names.find(row[place])]
    headings = {at: set(tokens(cell)) for at, cell in enumerate(header)}
    others = [
        at
        for at in range(max(map(len, body), default=0))
        if at != place and not headings.get(at, set()) & _QUOTING
    ]
    chosen = [at for at in others if headings.get(at, set()) & _DESCRIBING]
    if not chosen and others:
        # Under a heading in another language, or none, the descriptions are what has most words.
        chosen = [
            max(others, key=lambda at: sum(len(tokens(*row[at : at + 1] or [""])) for row in body))
        ]
    for row in body:
        cells = (row[at] for at in chosen if at < len(row))
        yield names.find(row[place]) or "", "; ".join(filter(None, cells))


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

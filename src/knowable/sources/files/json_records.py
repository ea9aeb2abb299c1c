"""Finds the records in a JSON file, however they are laid out."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from knowable.errors import InputError, suggest
from knowable.findings import Text
from knowable.sources.files import header
from knowable.sources.files.choosing import choose_table
from knowable.sources.files.unpacking import inner_suffix, open_text
from knowable.study import Reading

Record = dict[str, Any]
INDEX = "Unnamed: 0"
"""The name of a frame's row labels, as in a CSV."""

LINE_SUFFIXES = (".jsonl", ".ndjson", ".jsonlines")
# Lines parsed at a time: few enough to hold as Python objects, and enough that the loop costs little.
_BATCH = 20_000
# Services wrap their rows as deep as {"response": {"result": {"records": [...]}}}.
_DEEPEST_WRAPPER = 4
# The keys under which services and database clients list the names of the columns.
_NAME_KEYS = ("columns", "cols", "columnnames", "colnames", "fields", "header", "headers")
_SPACE = re.compile(r"\s*")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# A line break inside a string is against the standard, but its meaning is plain.
_DECODER = json.JSONDecoder(strict=False)


@dataclass
class JsonFile:
    file: Path
    reading: Reading
    wanted: Collection[str]
    notes: list[Text] = field(default_factory=list)
    has_lines: bool = False
    """Whether each line is a record. It is known once the first batch has been read."""

    def batches(self) -> Iterator[list[Record]]:
        with open_text(self.file, self.reading.encoding) as text:
            head = _two_lines(text)
            filled = [line for line in head if line.strip()]
            if not filled:
                raise InputError(f"{self.file} is empty.")
            may_be_lines = len(filled) > 1 or inner_suffix(self.file) in LINE_SUFFIXES
            self.has_lines = may_be_lines and _is_object(filled[0])
            try:
                if self.has_lines:
                    self._refuse_repeated_keys(filled[0])
                    yield from self._by_line(itertools.chain(head, text))
                else:
                    yield self._whole("".join(head) + text.read())
            except RecursionError:
                raise InputError(f"{self.file} is nested too deeply to be a table.") from None

    def _by_line(self, lines: Iterator[str]) -> Iterator[list[Record]]:
        if self.reading.table:
            raise InputError(f"{self.file} has one record on each line, and no table to choose.")
        above = 0
        while batch := list(itertools.islice(lines, _BATCH)):
            filled, records = [line for line in batch if not line.isspace()], []
            # One call for all lines is much the quickest, but cannot say which line is at fault.
            with suppress(ValueError):
                records = _DECODER.decode(f"[{','.join(filled)}]")
            if len(records) != len(filled) or not _are(dict, records):
                records = [
                    record
                    for number, line in enumerate(batch, above + 1)
                    for record in self._on_line(line, number)
                ]
            above += len(batch)
            yield records

    def _on_line(self, line: str, number: int) -> list[Record]:
        values = list(self._values(line, number))
        if not _are(dict, values):
            raise InputError(
                f"{self.file}, line {number}: it holds no object, as the first line does."
            )
        return values

    def _values(self, text: str, first_line: int = 1) -> Iterator[Any]:
        """Each value at the top. Files that were joined have several, and may have a mark before each."""
        text, position = text.rstrip(), 0
        while position < len(text):
            position += text.startswith("\N{BYTE ORDER MARK}", position)
            position = _SPACE.match(text, position).end()  # type: ignore[union-attr]
            try:
                value, position = _DECODER.raw_decode(text, position)
            except json.JSONDecodeError as error:
                cause = "it breaks off there"
                if error.pos < len(text):
                    cause = f"{error.msg.removesuffix(' at')} at {text[error.pos]!r}"
                raise InputError(
                    f"{self.file} is not valid JSON at line {first_line + error.lineno - 1}, "
                    f"character {error.colno}: {cause}."
                ) from None
            except ValueError as error:
                raise InputError(f"Cannot read {self.file} as JSON: {error}") from None
            yield value

    def _refuse_repeated_keys(self, text: str, start: int = 0) -> None:
        """A parser keeps only the last value of a key. An export that repeats one does so in its first record."""

        def check(pairs: list[tuple[str, Any]]) -> str:
            seen: dict[str, str] = {}
            for key, value in pairs:
                if seen.setdefault(key, repr(value)) != repr(value):
                    raise InputError(
                        f"{self.file}: the key {key!r} is repeated in a record, with different values. Rename one."
                    )
            return repr(seen)

        json.JSONDecoder(strict=False, object_pairs_hook=check).raw_decode(text[start:].lstrip())

    def _whole(self, text: str) -> list[Record]:
        values = list(self._values(text))
        if opening := re.match(r"\s*\[\s*(?=\{)", text):
            self._refuse_repeated_keys(text, opening.end())
        if len(values) == 1 and isinstance(values[0], dict):
            return self._in_object(values[0])
        if self.reading.table:
            raise InputError(f"{self.file} is one list, and has no table to choose.")
        if len(values) == 1 or all(isinstance(one, list) and _are(dict, one) for one in values):
            values = [row for one in values for row in (one if isinstance(one, list) else [one])]
        return self._in_list(values)

    def _in_list(self, rows: list[Any]) -> list[Record]:
        if _are(dict, rows):
            return rows
        if not _are(list, rows):
            usual = Counter(map(type, rows)).most_common(1)[0][0]
            odd = (place for place, row in enumerate(rows, 1) if type(row) is not usual)
            fault = (
                f"item {next(odd)} is unlike the others"
                if usual in (dict, list)
                else "it holds no rows"
            )
            raise InputError(f'{self.file} is no table: {fault}. Write [{{"id": 1, "x": 2}}, ...].')
        # pandas' orient "values" has no names, and a sheet that was saved as JSON has them first.
        cells = [
            ["" if cell is None else str(cell) for cell in row]
            for row in rows[: header.ROWS_SEARCHED]
        ]
        may_have_names = self.reading.header or _are(str, rows[0])
        if may_have_names and header.is_header(self.file, cells, self.reading, self.wanted):
            return self._named(header.column_names(cells[0]), rows[1:])
        return self._named(header.plain_names(len(rows[0])), rows)

    def _named(self, names: list[str], rows: list[list[Any]]) -> list[Record]:
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(
                f"{self.file}: the column name {repeated[0]!r} is repeated. Rename one."
            )
        for place, row in enumerate(rows, 1):
            if len(row) != len(names):
                raise InputError(
                    f"{self.file} has {len(names)} columns, but row {place} has {len(row)}."
                )
        return [dict(zip(names, row, strict=True)) for row in rows]

    def _in_object(self, document: Record) -> list[Record]:
        if names := _names_beside(document, "data"):
            return _with_index(self._named(names, document["data"]), document.get("index"))
        tables = dict(_lists_of_rows(document))
        if tables.keys() >= {"schema.fields", "data"}:
            return _without_row_numbers(document)
        keys = list(document)
        is_by_column = _are(list, document.values()) and len(set(map(len, document.values()))) == 1
        # A list of objects may also be one column among those that the study names.
        names_columns = header.names_found(keys, self.wanted) > 0
        has_records = any(_are(dict, rows) for rows in tables.values())
        has_rows = has_records or any(_names_beside(document, path) for path in tables)
        if self.reading.table or (has_rows and not (is_by_column and names_columns)):
            return self._in_wrapper(document, tables)
        if is_by_column and (len(keys) > 1 or names_columns or not tables):
            return [
                dict(zip(keys, row, strict=True)) for row in zip(*document.values(), strict=True)
            ]
        if document and _are(dict, document.values()):
            return self._in_mappings(document)
        if tables and not names_columns:
            return self._in_wrapper(document, tables)
        if any(isinstance(value, list) for value in document.values()) and not names_columns:
            raise InputError(
                f"{self.file} is no table: it has no list of records, nor columns of one length."
            )
        # Each file of a folder may be one example.
        return [document] if document else []

    def _in_wrapper(self, document: Record, tables: dict[str, list[Any]]) -> list[Record]:
        if (chosen := self.reading.table) and chosen not in tables:
            raise InputError(
                f"{self.file} has no list of rows {chosen!r}. {suggest(chosen, tables)}"
            )
        names = {path: _names_beside(document, path) for path in tables}
        keys = {
            path: names[path] or _keys(rows[: header.ROWS_SEARCHED])
            for path, rows in tables.items()
        }
        chosen, notes = choose_table(self.file, keys, chosen, self.wanted)
        self.notes += notes
        if own := names[chosen]:
            return self._named(own, tables[chosen])
        return self._in_list(tables[chosen])

    def _in_mappings(self, document: dict[str, Record]) -> list[Record]:
        """pandas' orients "columns" and "index", which differ only in which keys are the names."""
        outer, inner = list(document), list(dict.fromkeys(itertools.chain(*document.values())))

        def as_names(keys: list[str]) -> tuple[int, bool, int]:
            """The names that the study wants; then words rather than numbers; then the fewer."""
            has_words = any(re.match(r"[^-0-9]", key) for key in keys)
            return header.names_found(keys, self.wanted), has_words, -len(keys)

        if as_names(inner) > as_names(outer):
            return _with_index(list(document.values()), outer)
        columns = [map(column.get, inner) for column in document.values()]
        records = [dict(zip(outer, row, strict=True)) for row in zip(*columns, strict=True)]
        return _with_index(records, inner)


def _two_lines(text: TextIO) -> list[str]:
    """The lines up to the second that holds something."""
    lines, filled = [], 0
    while filled < 2 and (line := text.readline()):
        lines.append(line)
        filled += not line.isspace()
    return lines


def _is_object(line: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(_DECODER.decode(line), dict)
    return False


def _are(kind: type, values: Iterable[Any]) -> bool:
    return set(map(type, values)) <= {kind}


def _keys(rows: list[Any]) -> list[str]:
    return list({key for row in rows if isinstance(row, dict) for key in row})


def _lists_of_rows(document: Record, path: tuple[str, ...] = ()) -> Iterator[tuple[str, list[Any]]]:
    for key, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict | list):
            yield ".".join((*path, key)), value
        elif isinstance(value, dict) and len(path) + 1 < _DEEPEST_WRAPPER:
            yield from _lists_of_rows(value, (*path, key))


def _names_beside(document: Record, path: str) -> list[str] | None:
    """The column names that stand beside the lists of cells at `path`, as in pandas' orient "split"."""
    if path not in document:
        outer, _, rest = path.partition(".")
        inner = document.get(outer)
        return _names_beside(inner, rest) if isinstance(inner, dict) else None
    rows = document[path]
    if not (isinstance(rows, list) and _are(list, rows)):
        return None
    for key, names in document.items():
        if key != path and key.lower().replace("_", "") in _NAME_KEYS and isinstance(names, list):
            return [
                str(name.get("name", name) if isinstance(name, dict) else name) for name in names
            ]
    return None


def _without_row_numbers(document: Record) -> list[Record]:
    """In pandas' orient "table", row labels that had no name are a field called `index`."""
    records: list[Record] = document["data"]
    if document["schema"].get("primaryKey") != ["index"] or not _are(dict, records):
        return records
    return _with_index(records, [record.pop("index", None) for record in records])


def _with_index(records: list[Record], labels: Any) -> list[Record]:
    """The row labels come first, unless they only count the rows."""
    if not isinstance(labels, list) or len(labels) != len(records):
        return records
    if _are(str, labels) and all(map(_INTEGER.fullmatch, labels)):
        labels = list(map(int, labels))
    if labels == list(range(len(labels))):
        return records
    name = INDEX
    while records and name in records[0]:
        name += "_"
    return [{name: label, **record} for label, record in zip(labels, records, strict=True)]

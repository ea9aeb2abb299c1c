"""JSON records as a table, and a changed copy of them."""

import gzip
import itertools
import json
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from knowable.cells import as_column, joined
from knowable.errors import EmptyError, InputError
from knowable.findings import Name, Text
from knowable.sources.files.edits import Edit
from knowable.sources.files.json_records import INDEX, LINE_SUFFIXES, JsonFile, Record
from knowable.study import Reading
from knowable.tables.table import Table, fold_name
from knowable.tables.words import tokens, word_set

# An object with more keys than this, over all rows, is a mapping such as word counts. It stays one column.
_MOST_NESTED_KEYS = 2000
# Records that share so few keys would fill the memory with empty cells.
_MOST_KEYS = 20_000

_MILLISECONDS_IN_A_DAY = 86_400_000
# In milliseconds since 1970: March 1973, below which they may be seconds or amounts, and the year 2286.
_LEAST_EPOCH, _GREATEST_EPOCH = 10**11, 10**13
_TIME_WORDS = word_set("date datetime time timestamp ts dt at modified created updated dob")


def read_json(
    file: Path, reading: Reading, wanted: Collection[str]
) -> tuple[pa.Table, tuple[Text, ...]]:
    source = JsonFile(file, reading, wanted)
    sizes: list[int] = []
    batches: list[dict[str, pa.Array]] = []
    for records in source.batches():
        sizes.append(len(records))
        batches.append({})
        for name, values in _columns(file, records):
            if name in batches[-1]:
                raise InputError(
                    f"{file}: {name!r} is both a key and the path of a nested one. Rename one."
                )
            batches[-1][name] = as_column(values)
    names = list(dict.fromkeys(itertools.chain(*batches)))
    if not names:
        raise EmptyError(f"{file} is empty: it holds no records.")
    columns = {
        name: joined(
            [batch.get(name, pa.nulls(size)) for batch, size in zip(batches, sizes, strict=True)]
        )
        for name in names
    }
    # An object that is null throughout one batch is no column of its own.
    parents = {name[: dot.start()] for name in names for dot in re.finditer(r"\.", name)}
    for name in parents & columns.keys():
        if columns[name].null_count == len(columns[name]):
            del columns[name]
    dates = {
        name: read for name, cells in columns.items() if (read := _as_dates(name, cells, reading))
    }
    if dates:
        says = "In {file}, {names} {names:was|were} read as milliseconds since 1970, in UTC."
        source.notes.append(Text(says, file=Name(file.name), names=tuple(map(Name, dates))))
    return pa.table(columns | dates), tuple(source.notes)


def _columns(
    file: Path, records: Sequence[Record], prefix: str = ""
) -> Iterator[tuple[str, list[Any]]]:
    """Each key's values. Those of a nested object are columns of their own, such as `vitals.pulse`."""
    keys = dict.fromkeys(itertools.chain.from_iterable(records))
    if len(keys) > _MOST_KEYS:
        raise InputError(f"{file} is no table: its records have {len(keys):,} different keys.")
    for key in keys:
        values = [record.get(key) for record in records]
        if dict in set(map(type, values)):
            objects = [value if isinstance(value, dict) else {} for value in values]
            if 0 < len(set().union(*objects)) <= _MOST_NESTED_KEYS:
                yield from _columns(file, objects, f"{prefix}{key}.")
                values = [None if isinstance(value, dict) else value for value in values]
                if values.count(None) == len(values):
                    continue
        yield prefix + key, values


def _as_dates(name: str, cells: pa.ChunkedArray, reading: Reading) -> pa.ChunkedArray | None:
    """pandas and JavaScript write a time as milliseconds since 1970, with nothing to mark it."""
    is_said = reading.time_unit or reading.date_format in ("excel", "unix", "unix-ms")
    if is_said or not pa.types.is_int64(cells.type):
        return None
    millis = cells.drop_null().to_numpy()
    sizes = abs(millis.astype(float))
    if not _LEAST_EPOCH <= sizes.max() < _GREATEST_EPOCH:
        return None
    times = cells.cast(pa.timestamp("ms", "UTC"))
    if not (millis % _MILLISECONDS_IN_A_DAY).any():
        return times.cast(pa.date32())
    # Barcodes have thirteen digits too, so other numbers need a name or a role that makes them times.
    is_declared = fold_name(name) in map(fold_name, reading.time_columns)
    is_named = name == INDEX or bool(_TIME_WORDS & set(tokens(name)[-1:]))
    return times if is_declared or (is_named and sizes.min() >= _LEAST_EPOCH) else None


def write_json(table: Table, edit: Edit, path: Path) -> None:
    """The records as they were parsed, so that nesting, absent keys and each value's type survive."""
    sources = [JsonFile(file, table.reading, table.wanted) for file in table.files]
    records = (record for source in sources for batch in source.batches() for record in batch)
    added = {name: _json_values(cells) for name, cells in edit.added.items()}
    is_zipped = path.suffix.lower() == ".gz"
    suffix = (path.with_suffix("") if is_zipped else path).suffix.lower()
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode

    def lines() -> Iterator[str]:
        for row, record in enumerate(records):
            if edit.kept is None or edit.kept[row]:
                for name in edit.without:
                    holder, key = _place_of(record, name)
                    holder.pop(key, None)
                for name, values in added.items():
                    holder, key = _place_of(record, name)
                    holder[key] = values[row]
                yield encode(record)

    rows = lines()
    first = next(rows, None)
    lines_in_a_json = sources[0].has_lines and ".json" in sources[0].file.suffixes
    opening, between, closing = "[\n", ",\n", "\n]\n"
    if suffix in LINE_SUFFIXES or lines_in_a_json:
        opening, between, closing = "", "\n", "\n"
    # Half of a surrogate pair is no UTF-8, and its escape in Python is its escape in JSON.
    opener: Any = gzip.open if is_zipped else open
    with opener(path, "wt", encoding="utf-8", errors="backslashreplace", newline="\n") as text:
        text.write(opening + (first or ""))
        text.writelines(between + line for line in rows)
        text.write(closing)


def _place_of(record: Record, name: str) -> tuple[Record, str]:
    """The object within `record` that holds a column's value, and its key there."""
    if name not in record:
        for dot in re.finditer(r"\.", name):
            if isinstance(inner := record.get(name[: dot.start()]), dict):
                return _place_of(inner, name[dot.end() :])
    return record, name


def _json_values(cells: pa.Array | pa.ChunkedArray) -> list[Any]:
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    values: list[Any] = cells.to_pylist()
    return values

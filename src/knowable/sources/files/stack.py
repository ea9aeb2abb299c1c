"""Several tables as one, with columns matched by name."""

from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain
from operator import or_
from typing import Any

from knowable.engines import Column, Kind
from knowable.errors import InputError
from knowable.findings import Name, Text
from knowable.tables.identifiers import EXACT_BELOW
from knowable.tables.table import Table, fold_name


def stack(tables: Sequence[Table]) -> tuple[Table, str]:
    """The stacked table, and SQL for the position of the table that each row came from."""
    if len(tables) == 1:
        return tables[0], "0"
    keyed = [_by_name(table) for table in tables]
    _refuse_unrelated(tables, keyed)
    keys = list(dict.fromkeys(chain.from_iterable(keyed)))
    of_labels: list[Text] = []
    if any(table.value_labels or table.worded for table in tables):
        # It needs pyarrow, which is slow to load.
        from knowable.sources.files.value_labels import reconciled

        tables, of_labels = reconciled(tables, [[own.get(key) for own in keyed] for key in keys])
        keyed = [_by_name(table) for table in tables]
    columns: list[Column] = []
    partial = set()
    selects: list[list[str]] = [[] for _ in tables]
    for key in keys:
        versions = [by_name.get(key) for by_name in keyed]
        present = [version for version in versions if version]
        kinds = {version.kind for version in present}
        # Where files disagree on a type, text loses nothing, and is settled over all rows later.
        kind = present[0].kind if len(kinds) == 1 else Kind.TEXT
        column = replace(present[0], sql=f"c{len(columns)}", kind=kind)
        columns.append(column)
        if len(present) < len(tables):
            partial.add(column)
        for select, version in zip(selects, versions, strict=True):
            cast = "NULL"
            if version:
                cast = version.sql if len(kinds) == 1 else _as_text(version)
            select.append(f"{cast} AS {column.sql}")
    union = " UNION ALL ".join(
        f"SELECT {', '.join(select)}, {position} AS part FROM {table.sql}"
        for position, (select, table) in enumerate(zip(selects, tables, strict=True))
    )
    notes = [note for table in tables for note in table.notes] + of_labels
    if names := tuple(Name(column.name) for column in columns if column in partial):
        says = "Not every file has {names}, which {names:counts|count} as empty where absent."
        notes.insert(0, Text(says, names=names))
    stacked = replace(
        tables[0],
        label=" and ".join(table.label for table in tables),
        sql=tables[0].engine.keep(union),
        columns=tuple(columns),
        files=tuple(file for table in tables for file in table.files),
        fingerprints=tuple(chain.from_iterable(table.fingerprints for table in tables)),
        notes=tuple(notes),
        partial=frozenset(partial),
        value_labels=dict(ChainMap(*(dict(table.value_labels) for table in tables))),
        worded=dict(ChainMap(*(dict(table.worded) for table in tables))),
        format=tables[0].format if len({table.format for table in tables}) == 1 else None,
        na_quoting=reduce(or_, (table.na_quoting for table in tables)),
    )
    return stacked, "part"


def _refuse_unrelated(tables: Sequence[Table], keyed: Sequence[Mapping[Any, Column]]) -> None:
    """Rows that share few columns would look all different, and so pass every check for copies."""
    for table, columns in zip(tables[1:], keyed[1:], strict=True):
        shared = len(columns.keys() & keyed[0].keys())
        # Files of one table may gain or lose some columns, but hardly over half of them.
        if 2 * shared < min(len(columns), len(keyed[0])):
            raise InputError(
                f"{tables[0].label} and {table.label} have {'too few column names' if shared else 'no column name'} "
                "in common to be one table. Give each file the same header row."
            )


def _as_text(column: Column) -> str:
    text = f"CAST({column.sql} AS VARCHAR)"
    if not column.kind.floating:
        return text
    # Written with an exponent, a float that has lost digits is still refused as an identifier.
    lossy = f"ABS({column.sql}) >= {EXACT_BELOW[column.kind]}"
    return f"CASE WHEN {lossy} THEN printf('%.16e', {column.sql}) ELSE {text} END"


def _by_name(table: Table) -> dict[tuple[str, int], Column]:
    """The columns by their folded name, and by how many earlier ones have that name too."""
    seen: Counter[str] = Counter()
    keyed = {}
    for column in table.columns:
        name = fold_name(column.name)
        keyed[name, seen[name]] = column
        seen[name] += 1
    return keyed

"""Codes and their labels: one value must be written in one way in every file of a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from knowable.engines import Column
from knowable.errors import InputError
from knowable.findings import Name, Text
from knowable.tables.table import Table

Labels = Mapping[float, str]


def in_words(cells: pa.Array, labels: Labels, own: Labels | None = None) -> pa.Array:
    """Each code as its label, if it has one. The cells may already hold their `own` labels."""
    coded, kept = cells.cast(pa.string()).dictionary_encode(), set((own or {}).values())
    words = [
        labels.get(code, written)
        if written not in kept and (code := _as_number(written)) is not None
        else written
        for written in coded.dictionary.to_pylist()
    ]
    return pa.array(words, pa.string()).take(coded.indices)


def _as_number(written: str) -> float | None:
    try:
        return float(written)
    except ValueError:
        return None


@dataclass(frozen=True)
class _Version:
    """A column as one of the files has it."""

    table: Table
    column: Column

    @property
    def is_worded(self) -> bool:
        return self.column.name in self.table.worded

    @property
    def labels(self) -> Labels:
        name = self.column.name
        return self.table.worded.get(name) or self.table.value_labels.get(name, {})

    @cached_property
    def cells(self) -> pa.Array:
        table = self.table
        text = table.text(self.column, category=True)
        return table.engine.arrow(f"SELECT {text} FROM {table.in_order}")[0].combine_chunks()

    def holds_codes(self, versions: Sequence["_Version"]) -> bool:
        """Whether a column without labels holds the codes of the others, and not their words."""
        values = set(self.cells.drop_null().unique().to_pylist())
        numbers = set(map(_as_number, values))
        words = {word for version in versions for word in version.labels.values()}
        codes = {code for version in versions for code in version.labels}
        as_words, as_codes = len(values & words), len(numbers & codes)
        if as_words != as_codes:
            return as_codes > as_words
        # `encode` on identifiers that are digits gives labels that are numbers too.
        return None not in numbers and None in map(_as_number, words)


def reconciled(
    tables: Sequence[Table], columns: Sequence[Sequence[Column | None]]
) -> tuple[list[Table], list[Text]]:
    """`columns` has, for each column of the stacked table, its version in each of `tables`."""
    cells: dict[Table, dict[Column, pa.Array]] = {table: {} for table in tables}
    as_codes: dict[Table, dict[str, Labels]] = {table: {} for table in tables}
    as_words: dict[Table, dict[str, Labels]] = {table: {} for table in tables}
    by_code, by_label = [], []
    for of_each in columns:
        pairs = zip(tables, of_each, strict=True)
        versions = [_Version(table, column) for table, column in pairs if column]
        labelled = [version for version in versions if version.labels]
        if not labelled:
            continue
        name = Name(versions[0].column.name)
        plain = [version for version in versions if not version.labels]
        coded = [version for version in plain if version.holds_codes(labelled)]
        common = _merged([version.labels for version in labelled])
        needs_words = len(coded) < len(plain) or any(version.is_worded for version in labelled)
        if common is None and not needs_words and not _share_a_label(labelled):
            # A feature's labels were only worded anew, as from Male to M.
            by_code.append(name)
            continue
        if common is None and coded:
            raise InputError(
                f"{coded[0].table.place(coded[0].column)} has codes without labels, and the other "
                "files disagree on what those codes stand for. Save it with its value labels."
            )
        if coded:
            by_code.append(name)
        elif plain or common is None:
            by_label.append(name)
        for version in versions:
            table, column = version.table, version.column
            if common and not needs_words:
                as_codes[table][column.name] = common
                continue
            if common:
                as_words[table][column.name] = common
            labels = common or version.labels
            is_done = version.is_worded and labels == version.labels
            if not is_done and (version.labels or version in coded):
                own = version.labels if version.is_worded else None
                cells[table][column] = in_words(version.cells, labels, own)
    notes = []
    for names, way in ((by_code, "codes"), (by_label, "labels")):
        if names:
            says = "The files differ in the value labels of {names}, so they were matched by {way}."
            notes.append(Text(says, names=tuple(names), way=way))
    return [
        replace(
            _with_cells(table, cells[table]), value_labels=as_codes[table], worded=as_words[table]
        )
        for table in tables
    ], notes


def _merged(each: Sequence[Labels]) -> Labels | None:
    """All the labels, unless a code has two or a label has two codes."""
    pairs = {pair for labels in each for pair in labels.items()}
    merged = dict(sorted(pairs))
    return merged if len(pairs) == len(set(merged.values())) else None


def _share_a_label(versions: Sequence[_Version]) -> bool:
    """Whether two files whose labels differ have one in common."""
    different = {frozenset(version.labels.items()) for version in versions}
    words = [word for labels in different for _, word in labels]
    return len(set(words)) < len(words)


def _with_cells(table: Table, cells: Mapping[Column, pa.Array]) -> Table:
    if not cells:
        return table
    new = table.engine.attach_arrow(pa.table([*cells.values()], [old.name for old in cells]))
    fresh = dict(zip(cells, new.columns, strict=True))
    selected = ", ".join(
        f"fresh.{fresh[old].sql} AS {old.sql}" if old in fresh else f"stored.{old.sql}"
        for old in table.columns
    )
    rows = f"SELECT {selected} FROM {table.sql} AS stored POSITIONAL JOIN {new.sql} AS fresh"
    columns = (replace(old, kind=fresh[old].kind) if old in fresh else old for old in table.columns)
    return replace(table, sql=table.engine.keep(rows), columns=tuple(columns))

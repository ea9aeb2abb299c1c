"""What joining tables leaves behind: a column name that is there twice, or a header among the rows."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from itertools import combinations, count
from pathlib import Path

from knowable.engines import Column, Kind, literal
from knowable.errors import InputError
from knowable.findings import Name, Text
from knowable.tables.table import Table, fold_name

# A row is examined if two of this many first columns hold a column's name. The others are not scanned.
_COLUMNS_SCANNED = 3
# Joined files have few different headers. This bounds what is fetched where cells are often names.
_MOST_CANDIDATES = 1000


def with_distinct_names(table: Table, wanted: Collection[str], *, may_change: bool) -> Table:
    """An exact repeat of a column is left out, and one that differs gets a number, as in pandas.

    Copies of a frame and of Arrow data are made from the source, so their columns may not change.
    """
    counts = Counter(column.name for column in table.columns)
    if len(counts) == len(table.columns):
        return table
    file = Name(Path(table.label).name)
    if not may_change:
        repeated = tuple(Name(name) for name, times in counts.items() if times > 1)
        says = "In {table}, more than one column is called {names}. Rename one to tell them apart."
        return replace(table, notes=(*table.notes, Text(says, table=file, names=repeated)))
    firsts: dict[str, Column] = {}
    taken, named = set(counts), set(map(fold_name, wanted))
    columns, notes = [], []
    for column in table.columns:
        first = firsts.setdefault(column.name, column)
        if first is column:
            columns.append(column)
        elif not table.any_row(
            f"{table.as_written(first)} IS DISTINCT FROM {table.as_written(column)}"
        ):
            says = "{file} has the column {name} twice, with the same values. It was read once."
            notes.append(Text(says, file=file, name=Name(column.name)))
        elif fold_name(column.name) in named:
            raise InputError(
                f"{table.label}: the column name {column.name!r} is repeated, with different values, "
                "and could mean any of its columns. Rename one."
            )
        else:
            numbered = (f"{column.name}.{number}" for number in count(1))
            name = next(name for name in numbered if name not in taken)
            taken.add(name)
            columns.append(replace(column, name=name))
            says = "{file} repeats the column name {name}, with other values. That column is called {new}."
            notes.append(Text(says, file=file, name=Name(column.name), new=Name(name)))
    sql = f"(SELECT {', '.join(column.sql for column in columns)} FROM {table.sql})"
    return replace(table, sql=sql, columns=tuple(columns), notes=(*table.notes, *notes))


def without_repeated_headers(table: Table, *, may_change: bool) -> Table:
    """A header in another order says that the rows below it are in other columns, and is refused."""
    named = [column for column in table.columns if not column.name.startswith("Unnamed: ")]
    words = [column for column in named if any(map(str.isalpha, column.name))]
    if not words or len(named) < 2 or any(column.kind is not Kind.TEXT for column in named):
        return table
    names = ", ".join(literal(column.name.lower()) for column in named)
    scanned = list(dict.fromkeys([words[0], *named]))[:_COLUMNS_SCANNED]
    is_name = [f"lower(tidy({column.sql})) IN ({names})" for column in scanned]
    likely = " OR ".join(f"({one} AND {other})" for one, other in combinations(is_name, 2))
    if not table.any_row(likely):
        return table
    cells = ", ".join(column.sql for column in named)
    rows = table.engine.rows(f"""
        SELECT list(row_no), {cells} FROM {table.numbered} WHERE {likely}
        GROUP BY {cells} ORDER BY MIN(row_no) LIMIT {_MOST_CANDIDATES}""")

    @cache
    def holds_other_values(column: Column) -> bool:
        """A survey's tick box holds its own column's name, and at most one other value."""
        text = table.as_written(column)
        return bool(
            table.aggregate(f"MIN({text}) < MAX({text})", f"lower({text}) NOT IN ({names})")
        )

    own, repeats = [fold_name(column.name) for column in named], []
    for places, *row in rows:
        # The second file may have begun with a byte-order mark.
        folded = [fold_name((cell or "").lstrip("\N{BYTE ORDER MARK}")) for cell in row]
        if folded != own and not _is_another_header(folded, own):
            continue
        matched = (column for column, cell in zip(named, folded, strict=True) if cell in own)
        if not any(map(holds_other_values, matched)):
            continue
        if folded != own or not may_change:
            how = (
                "repeats the header"
                if folded == own
                else "is another header, with other columns or in another order"
            )
            raise InputError(
                f"{table.label}: row {min(places):,} {how}, as if several files had been joined. "
                "Give them as separate files, in a folder or by a glob."
            )
        repeats += places
    if not repeats:
        return table
    kept = table.engine.keep(f"""
        SELECT * EXCLUDE (row_no) FROM {table.numbered}
        WHERE row_no NOT IN ({", ".join(map(str, repeats))}) ORDER BY row_no""")
    says = "Passed over {n:row} of {file} that {n:repeats|repeat} its header."
    note = Text(says, n=len(repeats), file=Name(Path(table.label).name))
    return replace(table, sql=kept, notes=(*table.notes, note))


def _is_another_header(row: list[str], own: list[str]) -> bool:
    """Three in four of its cells are different names of columns, and at least two of them words."""
    filled = [cell for cell in row if cell]
    names = set(filled) & set(own)
    in_place = sum(cell == name for cell, name in zip(row, own, strict=True))
    words = [name for name in names if any(map(str.isalpha, name))]
    return len(words) > 1 and (4 * len(names) >= 3 * len(filled) or 2 * in_place > len(own))

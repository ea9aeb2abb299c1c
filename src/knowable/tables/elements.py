"""Features that hold several values, such as a vector or a struct, taken apart as a model takes them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from knowable.engines import Column, Kind, literal
from knowable.tables.data import Data, once
from knowable.tables.table import Table

# The first rows show whether text is a list, and the first lists how long the others are.
_ROWS_READ, _LISTS_READ = 100, 500
# The largest text embeddings have this many. More are an image or a signal, and too slow to screen.
MOST_ELEMENTS = 4096
# A judgement: lists are a vector if this share have one length. The rest are taken to be malformed.
_LEAST_SHARE_OF_ONE_LENGTH = 0.9
# Where lengths differ, only a place near the start, or the last, can mean the same in every row.
_LEADING_ELEMENTS = 8
# Whole numbers with more different values than this may be tokens, which tell wherever they stand.
_FEWEST_TOKENS = 100
# One cell of a list that is written as text, by JSON, Python or NumPy.
_CELL = r""""[^"]*"|'[^']*'|[^\s,\[\]]+"""
_NUMBER = re.compile(r"[-+]?([0-9.]+(e[-+]?[0-9]+)?|inf(inity)?|nan)|null|none", re.IGNORECASE)


@dataclass(frozen=True)
class Element(Column):
    """A part of a column, such as `features[3]`. It can be read, but only the whole can be left out."""

    whole: Column = field(kw_only=True)


def whole(column: Column) -> Column:
    """The table's own column."""
    return column.whole if isinstance(column, Element) else column


class Opened(NamedTuple):
    features: tuple[Column, ...]
    """The features, with each that holds several values replaced by its elements, or joined by them."""
    closed: tuple[Column, ...]
    """Those that hold several values, and could not be taken apart."""


@once
def opened_features(data: Data) -> Opened:
    table, features = data.examples.table, data.examples.features
    nested = _nested(table, features)
    opened: list[Column] = []
    closed = []
    for column in features:
        parts: list[Column | None] = [column]
        if column in nested:
            parts = list(_parts(table, column)) if table.engine.keeps_order else [None]
        if None in parts:
            closed.append(column)
        opened += dict.fromkeys(part or column for part in parts)
    return Opened(tuple(opened), tuple(closed))


def _nested(table: Table, columns: Sequence[Column]) -> set[Column]:
    """A CSV holds a list as text. In a warehouse, only columns of a nested type are looked at."""
    nested = {
        column
        for column in columns
        if column.kind is Kind.OTHER
        and table.any_row(rf"regexp_matches({table.text(column)}, '^[\[{{]')")
    }
    texts = [column for column in columns if column.kind is Kind.TEXT and table.engine.keeps_order]
    if texts:
        selected = ", ".join(column.sql for column in texts)
        first = table.engine.arrow(f"SELECT {selected} FROM {table.sql} LIMIT {_ROWS_READ}")
        for column, cells in zip(texts, first.columns, strict=True):
            filled = [cell.strip() for cell in cells.to_pylist() if cell]
            if 2 * sum(cell[:1] + cell[-1:] == "[]" for cell in filled) > len(filled):
                nested.add(column)
    return nested


def _parts(table: Table, column: Column) -> Iterator[Column | None]:
    """None stands for what cannot be taken apart."""
    cells = table.engine.arrow(f"""
        SELECT {column.sql} FROM {table.sql} WHERE {column.sql} IS NOT NULL LIMIT {_LISTS_READ}""")[
        0
    ]
    stored = cells.type
    if column.kind is Kind.TEXT:
        lists = [re.findall(_CELL, cell) for cell in cells.to_pylist()]
        numeric = all(_NUMBER.fullmatch(cell) for one in lists[:_ROWS_READ] for cell in one)
        sql = f"regexp_extract_all({column.sql}, {literal(_CELL)})"
        yield from _of_lists(column, sql, lists, numeric=numeric)
    elif pa.types.is_struct(stored):
        for part in stored:
            sql = f"struct_extract({column.sql}, {literal(part.name)})"
            name = f"{column.name}.{part.name}"
            if pa.types.is_nested(part.type):
                yield from _parts(table, Element(name, sql, Kind.OTHER, whole=whole(column)))
            else:
                yield _element(column, name, sql, numeric=_is_number(part.type))
    elif _is_list(stored):
        sql, lists = column.sql, cells.to_pylist()
        while _is_list(stored := stored.value_type):
            sql = f"flatten({sql})"
            lists = [[cell for inner in one for cell in inner or ()] for one in lists]
        if pa.types.is_nested(stored):
            yield None
        else:
            yield from _of_lists(column, sql, lists, numeric=_is_number(stored))
    else:
        yield None


def _of_lists(
    column: Column, sql: str, lists: Sequence[Sequence[object]], *, numeric: bool
) -> Iterator[Column | None]:
    lengths = Counter(len(one) for one in lists if one)
    width, usual = max(lengths.items(), key=lambda item: item[1], default=(0, 0))
    places = list(range(width))
    if usual < _LEAST_SHARE_OF_ONE_LENGTH * lengths.total():
        # Tags and words in no fixed place are screened as text.
        places = [*range(min(width, _LEADING_ELEMENTS)), -1] if numeric else []
        yield column
    elif width > MOST_ELEMENTS:
        yield None
        return
    elif not (width and numeric) or _may_be_tokens(lists):
        yield column
    for place in places:
        # SQL counts from 1, and from the end as Python does.
        cell = f"{sql}[{place + 1 if place >= 0 else place}]"
        yield _element(column, f"{column.name}[{place}]", cell, numeric=numeric)


def _may_be_tokens(lists: Sequence[Sequence[object]]) -> bool:
    if not all(str(cell).removesuffix(".0").isdigit() for one in lists for cell in one):
        return False
    return len({cell for one in lists for cell in one}) > _FEWEST_TOKENS


def _element(column: Column, name: str, sql: str, *, numeric: bool) -> Element:
    if numeric:
        return Element(name, f"TRY_CAST({sql} AS DOUBLE)", Kind.FLOAT64, whole=whole(column))
    return Element(name, f"CAST({sql} AS VARCHAR)", Kind.TEXT, whole=whole(column))


def _is_list(stored: pa.DataType) -> bool:
    types = pa.types
    return bool(
        types.is_list(stored) or types.is_large_list(stored) or types.is_fixed_size_list(stored)
    )


def _is_number(stored: pa.DataType) -> bool:
    types = pa.types
    tests = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean)
    return any(test(stored) for test in tests)

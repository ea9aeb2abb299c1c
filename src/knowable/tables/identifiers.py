"""Identifiers compare exactly, as text or as integers, and never as floats."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from knowable.engines import Column, Engine, Kind, QueryError, literal
from knowable.errors import InputError
from knowable.tables.table import Table

EXACT_BELOW = {Kind.FLOAT32: 2**24, Kind.FLOAT64: 2**53}
"""Each type of float holds every integer below this, and only some above it."""
_SEPARATOR = "|"
_EXPORT_AS_TEXT = (
    "so different identifiers may have become one. Store the column as text or integers."
)


@dataclass(frozen=True)
class Id:
    """SQL for an identifier. NULL is unknown: neither one entity nor many."""

    sql: str
    integer: bool
    place: str

    @property
    def text(self) -> str:
        return f"CAST({self.sql} AS VARCHAR)" if self.integer else self.sql

    def like(self, text: str) -> str:
        """A settled text identifier in this one's type. `007` equals no integer."""
        if not self.integer:
            return text
        number = f"TRY_CAST({text} AS BIGINT)"
        return f"CASE WHEN CAST({number} AS VARCHAR) = {text} THEN {number} END"


def settle_id(table: Table, column: Column, pattern: str | None = None) -> Id:
    place = table.place(column)
    if column.kind is Kind.INTEGER and pattern is None:
        return Id(column.sql, True, place)
    text = _as_text(table, column)
    if pattern is None:
        return Id(text, False, place)
    group = re.compile(pattern).groups
    text = f"NULLIF(regexp_extract({text}, {literal(pattern)}, {group}), '')"
    try:
        matched = table.any_row(f"{text} IS NOT NULL")
    except QueryError as error:
        raise InputError(f"{place}: the pattern {pattern} cannot be used. {error}") from None
    if not matched:
        example = table.aggregate(f"MIN({table.text(column)})")
        raise InputError(f"{place}: the pattern {pattern} matches no value, such as {example!r}.")
    return Id(text, False, place)


def settle_unit(table: Table, columns: Sequence[Column], pattern: str | None = None) -> Id:
    """The identifier that these columns make up together. It is unknown if any part is."""
    if len(columns) == 1:
        return settle_id(table, columns[0], pattern)
    parts = [settle_id(table, column) for column in columns]
    # A separator inside a part is escaped, so that ("a|b", "c") differs from ("a", "b|c").
    escaped = [f"replace(replace({part.text}, '%', '%25'), '|', '%7C')" for part in parts]
    names = ", ".join(repr(column.name) for column in columns)
    joined = f" || '{_SEPARATOR}' || ".join(escaped)
    return Id(f"({joined})", False, f"{table.label}, columns {names}")


def unit_parts(identifier: str, count: int) -> list[str]:
    """SQL for each of the `count` parts of what `settle_unit` joined."""
    if count == 1:
        return [identifier]
    parts = _escaped_parts(identifier, count)
    return [f"replace(replace({part}, '%7C', '|'), '%25', '%')" for part in parts]


def loose_unit(identifier: str, count: int) -> str:
    """`loose` for each part of an identifier of `count` columns."""
    return f" || '{_SEPARATOR}' || ".join(map(loose, _escaped_parts(identifier, count)))


def _escaped_parts(identifier: str, count: int) -> list[str]:
    if count == 1:
        return [identifier]
    return [f"split_part({identifier}, '{_SEPARATOR}', {number + 1})" for number in range(count)]


def loose(text: str) -> str:
    """What is left of an identifier when the ways of miswriting it are ignored."""
    whole = rf"regexp_replace(lower({text}), '^([0-9.,]+)[.,]00?$', '\1')"
    grouped = rf"regexp_matches({whole}, '^[0-9]{{1,3}}([., ][0-9]{{3}})+$')"
    plain = f"CASE WHEN {grouped} THEN translate({whole}, '., ', '') ELSE {whole} END"
    usual = f"CAST(TRY_CAST({text} AS BIGINT) AS VARCHAR) = {text} AND {text} <> '0'"
    return rf"CASE WHEN {usual} THEN {text} ELSE regexp_replace({plain}, '^([^0-9]*)0+', '\1') END"


def refuse_rounded(engine: Engine, relation: str, text: str, place: str) -> None:
    """A spreadsheet writes long numbers like 1.23457E+17, and the other digits are gone."""
    rounded = rf"regexp_matches({text}, '^-?[0-9]([.,][0-9]+)?[eE]\+[0-9]+$')"
    if example := engine.value(f"SELECT MIN({text}) FROM {relation} WHERE {rounded}"):
        raise InputError(f"{place}: the identifier {example!r} was rounded, {_EXPORT_AS_TEXT}")


def _as_text(table: Table, column: Column) -> str:
    value, text = column.sql, table.text(column)
    if column.kind is Kind.TEXT:
        whole = rf"regexp_replace({text}, '^(-?[0-9]+)\.0$', '\1')"
        return f"CASE WHEN {value} LIKE '%.0%' THEN {whole} ELSE {text} END"
    if column.kind is Kind.DECIMAL:
        return rf"regexp_replace({text}, '\.0+$', '')"
    if not column.kind.floating:
        return text
    largest = table.aggregate(f"MAX(ABS({value}))")
    if largest is not None and largest >= EXACT_BELOW[column.kind]:
        raise InputError(
            f"{table.place(column)}: {largest:.0f} is stored as a floating-point number, "
            f"which cannot hold all of its digits, {_EXPORT_AS_TEXT}"
        )
    whole = f"CAST(CAST({value} AS BIGINT) AS VARCHAR)"
    return f"CASE WHEN {value} = FLOOR({value}) THEN {whole} ELSE {text} END"

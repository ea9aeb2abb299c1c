"""Columns as a model would take them: numbers, times or text."""

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Literal

from knowable.engines import Column, Kind
from knowable.errors import InputError
from knowable.study.durations import DAY
from knowable.tables.date_formats import looks_like_a_date
from knowable.tables.examples import Examples
from knowable.tables.numbers import settle_numbers, without_sign
from knowable.tables.periods import looks_like_a_period
from knowable.tables.table import Table
from knowable.tables.times import settle_time

# A column of text is read as numbers with a few stray cells if, among its first filled cells,
# nearly all are numbers. This many give a steady share, and spare a pass over a large table.
_ROWS_SAMPLED = 5000
# A judgement: lower turns codes such as 250 and V57 into numbers, and higher lets typos undo one.
_LEAST_NUMERIC_SHARE = 0.95
# With fewer different numbers, the words among them are likely to be levels too: 1, 2, 3, "4+".
_FEWEST_NUMBERS = 10
# Only common currencies are known by their letters, since `INV 1250` is an identifier.
_CURRENCY = re.compile(
    r"(?<![A-Za-z])([A-Z]{1,2}\$|USD|EUR|GBP|CHF|CAD|AUD|NZD|JPY|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|ZAR"
    r"|kr\.?|Rs\.?|zł|Kč)(?![A-Za-z])"
)


@dataclass(frozen=True)
class Typed:
    column: Column
    kind: Literal["number", "time", "text"]
    sql: str
    """Over the examples' table: a double (days since 1970, for a time) or text."""
    stray: bool = False
    """Whether a few cells were no numbers, and are read as missing."""


def settle_value(examples: Examples, column: Column, zone: str | None) -> Typed:
    table = examples.table
    if number := examples.numbers.get(column):
        return Typed(column, "number", f"CAST({number} AS DOUBLE)")
    text = table.text(column, category=True)
    if column.kind is Kind.TEXT:
        cells = _first_cells(table, column)
        if cells.are_numbers:
            return Typed(column, "number", _number(column.sql), stray=True)
        if amounts := _as_amounts(table, column, cells):
            return amounts
        example = cells.lowest
        if not (looks_like_a_date(example) or looks_like_a_period(example)):
            return Typed(column, "text", text)
    elif column.kind is Kind.DURATION:
        return Typed(column, "number", f"(micros_of_duration({column.sql}) / {DAY})")
    elif not column.kind.temporal:
        return Typed(column, "text", text)
    try:
        return Typed(column, "time", f"({settle_time(table, column, zone).wall} / {DAY})")
    except InputError:
        # A feature whose dates are ambiguous is still a category, and no verdict rests on its order.
        return Typed(column, "text", text)


@dataclass(frozen=True)
class _Cells:
    """What the first filled cells of a column of text show."""

    lowest: str
    highest: str
    distinct: int
    are_numbers: bool


def _number(cell: str) -> str:
    # A cast would read 309_12 as 30912.
    return f"CASE WHEN strpos({cell}, '_') = 0 THEN TRY_CAST({cell} AS DOUBLE) END"


def _first_cells(table: Table, column: Column) -> _Cells:
    present, parsed = f"SELECT {table.text(column)} AS cell FROM {table.sql}", _number("cell")
    lowest, highest, distinct, share, numbers, largest = table.engine.row(f"""
        SELECT MIN(cell), MAX(cell), COUNT(DISTINCT cell),
            COUNT({parsed}) / COUNT(*), COUNT(DISTINCT {parsed}), MAX(ABS({parsed}))
        FROM (SELECT * FROM ({present}) WHERE cell IS NOT NULL LIMIT {_ROWS_SAMPLED})""")
    # From 2**53 a double loses digits, and such numbers are identifiers.
    are_numbers = numbers >= _FEWEST_NUMBERS and share >= _LEAST_NUMERIC_SHARE and largest < 2**53
    return _Cells(lowest or "", highest or "", distinct, are_numbers)


def _as_amounts(table: Table, column: Column, cells: _Cells) -> Typed | None:
    """Numbers as a spreadsheet saves them, with the sign of one currency or of per cent."""
    written = f"{cells.lowest} {cells.highest}"
    signs = _CURRENCY.findall(written)
    signs += [sign for sign in written if sign == "%" or unicodedata.category(sign) == "Sc"]
    if not signs or cells.distinct < _FEWEST_NUMBERS:
        return None
    bare = without_sign(table, column, signs[0])
    if signs[0] != "%" and _points_may_group(table, bare, written.endswith(signs[0])):
        table = replace(table, reading=table.reading.model_copy(update={"decimal": ","}))
    if number := settle_numbers(table, [bare]).get(bare):
        amounts = Typed(column, "number", f"CAST({number} AS DOUBLE)")
    elif _first_cells(table, bare).are_numbers:
        amounts = Typed(column, "number", _number(bare.sql), stray=True)
    else:
        return None
    return replace(amounts, sql=f"({amounts.sql} / 100)") if signs[0] == "%" else amounts


def _points_may_group(table: Table, amounts: Column, sign_is_last: bool) -> bool:
    """Whether 1.250 is over a thousand in this column of money, as far as its other cells show.

    A spreadsheet gives every amount the same decimals, so 844 beside 1.250 shows that there are none.
    And the countries that write the sign last are those that group digits with a point.
    """
    if table.reading.decimal or table.any_row(f"strpos({amounts.sql}, ',') > 0"):
        return False
    return sign_is_last or table.any_row(f"strpos({amounts.sql}, '.') = 0 AND {amounts.sql} <> '0'")

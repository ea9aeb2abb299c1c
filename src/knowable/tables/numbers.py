"""Numbers written as text, with a point or a comma, settled over all rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from knowable.engines import Column, Kind, literal
from knowable.errors import InputError
from knowable.tables.table import Table

_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
# Columns share a pass over the rows, but a query takes longer to plan the more expressions it has.
_COLUMNS_PER_QUERY = 100
# The first rows rule out most columns, so that only the others are read whole.
_SHORTLIST_ROWS = 2000
_MARKS_SHOWN: WeakKeyDictionary[Table, set[str]] = WeakKeyDictionary()


def settle_numbers(table: Table, columns: Sequence[Column]) -> dict[Column, str]:
    """SQL for each of `columns` that holds nothing but numbers."""
    numbers = {column: column.sql for column in columns if column.kind.numeric}
    texts = [column for column in columns if column.kind is Kind.TEXT]
    obstacles = _each(table, texts, lambda column: f"MIN({_obstacle(table, column)})")
    for column in _may_be_thousands(table, [text for text in texts if obstacles[text] is None]):
        obstacles[column] = "."
    for column, obstacle in obstacles.items():
        if obstacle is None:
            numbers[column] = f"NULLIF(TRY_CAST({column.sql} AS DOUBLE), CAST('NaN' AS DOUBLE))"
        elif number := _grouped(table, column, obstacle):
            numbers[column] = number
    return numbers


def without_sign(table: Table, column: Column, sign: str) -> Column:
    """A column of amounts such as $1,250.00 or 12%, without their `sign`, as text."""
    bare = f"trim(replace({table.text(column)}, {literal(sign)}, ''))"
    bare = f"replace({bare}, '\N{MINUS SIGN}', '-')"
    # Accountants write a dash for zero, and put a debit between brackets.
    signed = f"CASE WHEN {bare} = '-' THEN '0' ELSE replace(replace({bare}, '(', '-'), ')', '') END"
    return replace(column, sql=f"tidy({signed})")


def decimal_mark(table: Table) -> str | None:
    """The one that the study gives, or that the table's own numbers show."""
    if table.reading.decimal:
        return table.reading.decimal
    shown = _marks_shown(table)
    return next(iter(shown)) if len(shown) == 1 else None


def _marks_shown(table: Table) -> set[str]:
    """The decimal marks of those columns of a text file that can be read in only one way."""
    if table not in _MARKS_SHOWN:
        texts = [c for c in table.columns if c.kind is Kind.TEXT and table.delimiter]
        commas = _each(table, texts, lambda column: f"bool_or(strpos({column.sql}, ',') > 0)")
        shown = set()
        if any(_readings(table, column) == [","] for column in texts if commas[column]):
            shown.add(",")
        # Otherwise the point is the decimal mark anyway, and there is no need to look.
        in_doubt = shown or table.delimiter == ";"
        if in_doubt and any(_readings(table, column) == ["."] for column in texts):
            shown.add(".")
        _MARKS_SHOWN[table] = shown
    return _MARKS_SHOWN[table]


def _each(
    table: Table, columns: Sequence[Column], aggregate: Callable[[Column], str]
) -> dict[Column, Any]:
    values: list[Any] = []
    for start in range(0, len(columns), _COLUMNS_PER_QUERY):
        batch = map(aggregate, columns[start : start + _COLUMNS_PER_QUERY])
        values += table.engine.row(f"SELECT {', '.join(batch)} FROM {table.sql}")
    return dict(zip(columns, values, strict=True))


def _readings(table: Table, column: Column) -> list[str]:
    """The decimal marks under which every cell is a number."""
    text, fitting = table.text(column), []
    for point, mark in (".,", ",."):
        # A double holds any 15 digits exactly.
        whole = f"([0-9]{{0,15}}|[1-9][0-9]{{0,2}}([{mark}{_SPACES}][0-9]{{3}})+)"
        pattern = literal(f"^[+-]?{whole}([{point}][0-9]+)?([eE][+-]?[0-9]+)?$")
        if not table.any_row(f"NOT regexp_matches({text}, {pattern})"):
            fitting.append(point)
    return fitting


def _may_be_thousands(table: Table, columns: Sequence[Column]) -> list[Column]:
    """Of columns that a plain cast can read, those whose every point is like that of 1.250."""
    if not (table.delimiter or table.reading.decimal == ","):
        return []
    # This is 0 if the column has points, and each has three digits after it.
    off_by = "MAX(ABS(length(rtrim({0})) - NULLIF(strpos({0}, '.'), 0) - 3))"
    head = replace(table, sql=f"(SELECT * FROM {table.sql} LIMIT {_SHORTLIST_ROWS})")
    early = _each(head, columns, lambda column: off_by.format(column.sql))
    shortlist = [column for column in columns if not early[column]]
    # Only a column with a point somewhere can be such, and most that are left hold whole numbers.
    pointed = _each(table, shortlist, lambda column: f"bool_or(strpos({column.sql}, '.') > 0)")
    shortlist = [column for column in shortlist if pointed[column]]
    misplaced = _each(table, shortlist, lambda column: off_by.format(column.sql))
    likely = [column for column in shortlist if misplaced[column] == 0]
    if not likely or not (table.reading.decimal or table.delimiter == ";" or _marks_shown(table)):
        return []
    return [column for column in likely if "," in _readings(table, column)]


def _obstacle(table: Table, column: Column) -> str:
    """A value that a plain cast cannot read, or would misread. Most cells take the first branch."""
    value = column.sql
    number = f"TRY_CAST({value} AS DOUBLE)"
    # A cast reads 309_12 as 30912, and rounds a 19-digit identifier.
    is_unbroken = f"strpos({value}, '_') = 0"
    is_modest = f"ABS({number}) < {2**53}"
    is_no_identifier = f"{number} IS NOT NULL AND NOT regexp_matches({value}, '^[ 0-9-]+$')"
    return f"""CASE WHEN {is_modest} AND {is_unbroken} THEN NULL
        WHEN {value} IS NULL OR ({is_no_identifier} AND {is_unbroken}) THEN NULL
        ELSE {table.text(column)} END"""


def _grouped(table: Table, column: Column, obstacle: str) -> str | None:
    """The column as numbers with a decimal comma or with thousands marks, if all rows agree."""
    if not set(obstacle) & set(f",.{_SPACES}"):
        return None
    text = table.text(column)
    if readings := _readings(table, column):
        point = readings[0] if len(readings) == 1 else _settled_mark(table, column, obstacle)
        marks = f"[{'.' if point == ',' else ','}{_SPACES}]"
        plain = f"replace(regexp_replace({text}, {literal(marks)}, '', 'g'), '{point}', '.')"
        return f"TRY_CAST({plain} AS DOUBLE)"
    # Stacked files may each have their own decimal mark.
    either = f"TRY_CAST(replace(replace({text}, ',', '.'), '_', ' _') AS DOUBLE)"
    if "," not in obstacle or len(table.files) < 2:
        return None
    return None if table.any_row(f"{text} IS NOT NULL AND {either} IS NULL") else either


def _settled_mark(table: Table, column: Column, obstacle: str) -> str:
    """The decimal mark of a column such as 1.250 or 1,250, which fits both."""
    if mark := decimal_mark(table):
        return mark
    # Files with a decimal comma are the ones that semicolons separate, but not all of those have it.
    if table.delimiter != ";" or not set(obstacle) & set(".,"):
        return "."
    if not _marks_shown(table) and "," in obstacle:
        return ","
    text = table.text(column)
    example = table.aggregate(f"MIN({text})", f"regexp_matches({text}, '[.,]')")
    raise InputError(
        f"{table.place(column)}: {example!r} may have a decimal mark or a thousands mark, and the other "
        'columns do not settle which. Set decimal = "." or decimal = "," (--decimal).'
    )


def no_number(table: Table, column: Column, so: str) -> InputError:
    """The error for a column that had to hold numbers, with a cell that does not."""
    text = table.text(column)
    example = table.engine.value(f"""
        SELECT {text} FROM {table.sql} WHERE {text} IS NOT NULL AND TRY_CAST({text} AS DOUBLE) IS NULL
        ORDER BY regexp_matches({text}, '^[-0-9., ]+$'), 1 LIMIT 1""")
    return InputError(f"{table.place(column)}: {str(example)[:60]!r} is not a number, so {so}.")

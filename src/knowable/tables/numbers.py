"""Numbers written as text, with a point or a comma, settled over all rows."""

from collections.abc import Sequence

from knowable.engines import Column, Kind, literal
from knowable.errors import InputError
from knowable.tables.table import Table

_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
_COLUMNS_PER_QUERY = 100


def settle_numbers(table: Table, columns: Sequence[Column]) -> dict[Column, str]:
    """SQL for each of `columns` that holds nothing but numbers."""
    numbers = {column: column.sql for column in columns if column.kind.numeric}
    texts = [column for column in columns if column.kind is Kind.TEXT]
    for start in range(0, len(texts), _COLUMNS_PER_QUERY):
        batch = texts[start : start + _COLUMNS_PER_QUERY]
        obstacles = ", ".join(f"MIN({_obstacle(table, column)})" for column in batch)
        found = table.engine.row(f"SELECT {obstacles} FROM {table.sql}")
        for column, obstacle in zip(batch, found, strict=True):
            if obstacle is None:
                numbers[column] = _without_nan(f"TRY_CAST({column.sql} AS DOUBLE)")
            elif number := _grouped(table, column, obstacle):
                numbers[column] = number
    return numbers


def _obstacle(table: Table, column: Column) -> str:
    """A value that a plain cast cannot read, or would misread. Most cells take the first branch."""
    value = column.sql
    number = f"TRY_CAST({value} AS DOUBLE)"
    # A cast reads 309_12 as 30912, and rounds a 19-digit identifier.
    exact = f"(ABS({number}) < {2**53} OR NOT regexp_matches({value}, '^[ 0-9-]+$'))"
    readable = f"{number} IS NOT NULL AND strpos({value}, '_') = 0 AND {exact}"
    return f"CASE WHEN {value} IS NULL OR ({readable}) THEN NULL ELSE {table.text(column)} END"


def _grouped(table: Table, column: Column, obstacle: str) -> str | None:
    """The column as numbers with a decimal comma or with thousands marks, if all rows agree."""
    if not set(obstacle) & set(f",.{_SPACES}"):
        return None
    text = table.text(column)
    # `1,234` fits both. Files with a decimal comma are the ones that semicolons separate.
    for point, mark in (",.", ".,") if table.delimiter == ";" else (".,", ",."):
        marks = f"[{mark}{_SPACES}]"
        whole = f"([0-9]{{0,15}}|[1-9][0-9]{{0,2}}({marks}[0-9]{{3}})+)"
        pattern = literal(f"^[+-]?{whole}([{point}][0-9]+)?([eE][+-]?[0-9]+)?$")
        misfit = f"SELECT 1 FROM {table.sql} WHERE NOT regexp_matches({text}, {pattern}) LIMIT 1"
        if not table.engine.rows(misfit):
            plain = f"replace(regexp_replace({text}, {literal(marks)}, '', 'g'), '{point}', '.')"
            return f"TRY_CAST({plain} AS DOUBLE)"
    # Stacked files may each have their own decimal mark.
    either = f"TRY_CAST(replace(replace({text}, ',', '.'), '_', ' _') AS DOUBLE)"
    misfit = f"SELECT 1 FROM {table.sql} WHERE {text} IS NOT NULL AND {either} IS NULL LIMIT 1"
    return (
        either
        if "," in obstacle and len(table.files) > 1 and not table.engine.rows(misfit)
        else None
    )


def _without_nan(number: str) -> str:
    return f"NULLIF({number}, CAST('NaN' AS DOUBLE))"


def no_number(table: Table, column: Column, so: str) -> InputError:
    """The error for a column that had to hold numbers, with a cell that does not."""
    text = table.text(column)
    example = table.engine.value(f"""
        SELECT {text} FROM {table.sql} WHERE {text} IS NOT NULL AND TRY_CAST({text} AS DOUBLE) IS NULL
        ORDER BY regexp_matches({text}, '^[-0-9., ]+$'), 1 LIMIT 1""")
    return InputError(f"{table.place(column)}: {str(example)[:60]!r} is not a number, so {so}.")

"""Columns as a model would take them: numbers, times or text."""

from dataclasses import dataclass
from typing import Literal

from knowable.engines import Column, Kind
from knowable.errors import InputError
from knowable.study.durations import DAY
from knowable.tables.date_formats import looks_like_a_date
from knowable.tables.examples import Examples
from knowable.tables.periods import looks_like_a_period
from knowable.tables.times import settle_time

# A column of text is read as numbers with a few stray cells if, among its first filled cells,
# nearly all are numbers. This many give a steady share, and spare a pass over a large table.
_ROWS_SAMPLED = 5000
# A judgement: lower turns codes such as 250 and V57 into numbers, and higher lets typos undo one.
_LEAST_NUMERIC_SHARE = 0.95
# With fewer different numbers, the words among them are likely to be levels too: 1, 2, 3, "4+".
_FEWEST_NUMBERS = 10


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
        present = f"SELECT {table.text(column)} AS cell FROM {table.sql}"
        number = "CASE WHEN strpos({0}, '_') = 0 THEN TRY_CAST({0} AS DOUBLE) END"
        parsed = number.format("cell")
        example, share, distinct, largest = examples.engine.row(f"""
            SELECT MIN(cell), COUNT({parsed}) / COUNT(*), COUNT(DISTINCT {parsed}), MAX(ABS({parsed}))
            FROM (SELECT * FROM ({present}) WHERE cell IS NOT NULL LIMIT {_ROWS_SAMPLED})""")
        numeric = distinct >= _FEWEST_NUMBERS and share >= _LEAST_NUMERIC_SHARE
        # From 2**53 a double loses digits, and such numbers are identifiers.
        if numeric and largest < 2**53:
            return Typed(column, "number", number.format(column.sql), stray=True)
        if example is None or not (looks_like_a_date(example) or looks_like_a_period(example)):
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

"""A row of totals under a table is no example, and would pass for a very large one."""

import math

from knowable.errors import InputError
from knowable.tables.numbers import settle_numbers
from knowable.tables.table import Table

_LABELS = ("total", "totals", "grand total", "sum")


def refuse_totals(table: Table) -> Table:
    engine = table.engine
    if table.count < 2:
        return table
    last = f"(SELECT * FROM {table.sql} LIMIT 1 OFFSET {table.count - 1})"
    cells = [cell.strip() for cell in engine.row(f"SELECT * FROM {last}") if cell]
    if not cells or cells[0].rstrip(":").casefold() not in _LABELS:
        return table
    for number in settle_numbers(table, table.columns).values():
        claimed = engine.value(f"SELECT {number} FROM {last}")
        whole = engine.value(f"SELECT SUM({number}) FROM {table.sql}")
        # The sum includes the last row itself. A tenth of a percent allows for a rounded total.
        if claimed and math.isclose(2 * claimed, whole, rel_tol=1e-3):
            raise InputError(
                f"{table.label}: its last row, {cells[0]!r}, sums the others. Remove it."
            )
    return table

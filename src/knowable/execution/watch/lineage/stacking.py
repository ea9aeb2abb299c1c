"""Several files with the same columns as one table, such as train.csv and test.csv, or one file a month."""

import numpy as np

from knowable.execution.watch.lineage.cells import from_grid
from knowable.execution.watch.lineage.rows import Rows
from knowable.execution.watch.lineage.tables import Table


def alike(tables: list[Table]) -> list[list[Table]]:
    """The sets of two or more tables that could be stacked. A file that was read twice counts once."""
    sets: list[list[Table]] = []
    for table in tables:
        if table.parent or table.cells.is_sparse:
            continue
        home = next((one for one in sets if _have_same_columns(one[0], table)), None)
        if home:
            home.append(table)
        else:
            sets.append([table])
    return [one for one in sets if len(one) > 1]


def _have_same_columns(one: Table, other: Table) -> bool:
    if not (one.cells.names and other.cells.names):
        return one.cells.names == other.cells.names and one.cells.width == other.cells.width
    # A competition's test file lacks the target.
    return len({*one.cells.names} & {*other.cells.names}) >= 0.75 * one.cells.width


def stacked(tables: list[Table]) -> Table:
    first = tables[0]
    parts = []
    for table in tables:
        values = table.cells.values
        if first.cells.names and table.cells.names:
            places = {name: place for place, name in enumerate(table.cells.names)}
            columns = np.array([places.get(name, -1) for name in first.cells.names])
            values = np.where(columns >= 0, values[:, columns], np.float32("nan"))
        parts.append(values)
    rows = Rows(np.concatenate([table.rows.ids for table in tables]))
    return Table(
        from_grid(np.concatenate(parts), first.cells.names, None), rows, first.stack, parent=first
    )

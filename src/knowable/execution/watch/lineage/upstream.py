"""Which fitted steps are behind a table's columns, by holding it against the steps' outputs."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from knowable.execution.watch.lineage.cells import Cells, Grid, Ints, hash_columns
from knowable.execution.watch.lineage.relations import ENOUGH, information
from knowable.execution.watch.lineage.tables import Table, side_by_side

if TYPE_CHECKING:
    from knowable.execution.watch.events import Fit

# Rows on which two columns must be equal. With more, nothing further would be told apart.
_SAMPLE = 200


def link_to_steps(table: Table, outputs: Iterable[Table]) -> None:
    """Fill in `links` and `steps`. Of two outputs with an equal column, the first is taken."""
    for output in outputs:
        here, there = _rows_in_both(table, output)
        if not len(here):
            continue
        ours = hash_columns(table.values_at(here))
        made = output.values_at(there)
        given = hash_columns(_input_of(output, there))
        theirs = hash_columns(made)
        new = {key: place for place, key in enumerate(theirs) if key not in given}
        equal = {
            at: new[key] for at, key in enumerate(ours) if key in new and at not in table.links
        }
        # A dummy or a constant can be equal by chance, or be made twice in the same way.
        if sum(information(made[:, place]) for place in list(equal.values())[:20]) >= ENOUGH:
            table.links |= {at: (output, place) for at, place in equal.items()}
            add_steps(table, output.steps)


def link_to_selections(table: Table, selections: Iterable["Fit"]) -> None:
    """A selector is behind a table that has the columns it chose, and none that it passed over."""
    for fit in selections:
        here, there = side_by_side(table, fit.table, _SAMPLE)
        if len(here) < 5 or fit in table.steps or fit.table.cells.is_sparse:
            continue
        ours = set(hash_columns(table.values_at(here)))
        present = np.array([key in ours for key in hash_columns(fit.table.values_at(there))])
        if fit.chose(present):
            add_steps(table, (*fit.table.steps, fit))
            return


def add_steps(table: Table, steps: Iterable["Fit"]) -> None:
    table.steps = tuple(sorted({*table.steps, *steps}, key=lambda step: step.order))


def _rows_in_both(table: Table, output: Table) -> tuple[Ints, Ints]:
    if output.filled is not None:
        # Only where there were gaps does an imputer's output differ from its input.
        here = np.flatnonzero(np.isin(table.rows.ids, output.filled) & table.rows.sure)
        there = output.by_id.find(table.rows.ids[here])
        held = np.flatnonzero(output.holds(there))[:_SAMPLE]
        if not len(held):
            return held, held
        others = side_by_side(table, output, _SAMPLE)
        return np.append(here[held], others[0]), np.append(there[held], others[1])
    return side_by_side(table, output, _SAMPLE)


def _input_of(output: Table, positions: Ints) -> Grid:
    """The same rows before the step, if their values are held."""
    given = output.parent
    if given and len(given) == len(output) and given.holds(positions).all():
        return given.values_at(positions)
    return np.empty((len(positions), 0), np.float32)


def filled_rows(given: Table, made: Cells) -> Ints | None:
    """The rows whose gaps a step filled, if it changed no other."""
    if given.cells.width != made.width:
        return None
    changed = np.flatnonzero(given.cells.hashes != made.hashes)
    held = changed[given.holds(changed)]
    if len(held) and np.isnan(given.values_at(held[:_SAMPLE])).any(axis=1).all():
        return given.rows.ids[changed]
    return None

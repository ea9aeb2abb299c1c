"""A table that the script loaded, or passed to an observed call."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from knowable.execution.watch.lineage.cells import Cells, Grid, Ints, spread
from knowable.execution.watch.lineage.rows import Lookup, Rows
from knowable.execution.watch.sites import Stack

if TYPE_CHECKING:
    from knowable.execution.watch.events import Fit


@dataclass(eq=False, repr=False)
class Table:
    cells: Cells
    rows: Rows
    stack: Stack
    """The call at which it was first seen."""
    data: Any = None
    """The user's own object. It is kept for a source, and for all tables if there is a price."""
    parent: "Table | None" = None
    """The earlier table in which its rows were recognised."""
    whole_rows: bool = False
    """Whether its rows are the parent's in every column."""
    steps: tuple["Fit", ...] = ()
    """The fitted steps behind its columns, earliest first."""
    made_by: "Fit | None" = None
    """The step that made it out of `parent`."""
    links: dict[int, tuple["Table", int]] = field(default_factory=dict)
    """For a column that a step made, that step's output and the column there."""
    filled: Ints | None = None
    """The rows in which `made_by` filled gaps, if that is all that it changed."""
    kept: Ints | None = None
    """The positions for which `cells.values` is still held, if not for all."""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def by_id(self) -> Lookup:
        return Lookup(self.rows.ids)

    @cached_property
    def by_hash(self) -> Lookup:
        return Lookup(self.cells.hashes)

    @cached_property
    def by_index(self) -> Lookup:
        assert self.cells.index is not None
        return Lookup(self.cells.index)

    @property
    def root(self) -> "Table":
        table = self
        while table.parent:
            table = table.parent
        return table

    @property
    def held(self) -> Ints:
        """The positions for which the values can be had."""
        return np.arange(len(self)) if self.kept is None else self.kept

    def holds(self, positions: Ints) -> Any:
        """For which of `positions` the values can be had."""
        return positions >= 0 if self.kept is None else np.isin(positions, self.kept)

    def values_at(self, positions: Ints) -> Grid:
        if self.kept is not None:
            positions = np.searchsorted(self.kept, positions)
        return self.cells.values[positions]

    def shrink(self, most_cells: int) -> None:
        """Keep every row's identity, but the values of only a sample."""
        # A hundred rows still tell equal columns from different ones.
        rows = max(100, most_cells // max(1, self.cells.values.shape[1]))
        held = self.held
        if len(held) > rows:
            kept = held[spread(len(held), rows)]
            if self.filled is not None:
                kept = np.union1d(kept, held[np.isin(self.rows.ids[held], self.filled)][:rows])
            self.cells = replace(self.cells, values=self.values_at(kept), index_column=None)
            self.kept = kept
        self.forget_lookups()

    def forget_lookups(self) -> None:
        for lookup in ("by_id", "by_hash", "by_index"):
            vars(self).pop(lookup, None)


@dataclass(eq=False, repr=False)
class Source:
    """A table as it was loaded."""

    table: Table
    name: str
    file: Path | None
    labels: Any = None
    """The target that one of scikit-learn's data sets came with."""
    is_loaded: bool = True
    """False for a table that the code made, or had before the watch began."""
    names: tuple[str, ...] | None = None
    """The names of an array's columns, where they came with it."""

    first_id: int = field(init=False)

    def __post_init__(self) -> None:
        self.first_id = int(self.table.rows.ids[0])

    @property
    def columns(self) -> tuple[str, ...]:
        numbered = (f"column {place}" for place in range(self.table.cells.values.shape[1]))
        return self.table.cells.names or self.names or tuple(numbered)

    def positions(self, rows: Rows) -> Ints:
        """Where each of `rows` is in it, or -1."""
        positions = rows.ids - self.first_id
        return np.where((positions >= 0) & (positions < len(self.table)), positions, -1)


def side_by_side(table: Table, other: Table, most: int) -> tuple[Ints, Ints]:
    """The positions, in each, of up to `most` rows that surely are in both and whose values are held."""
    smaller, larger = (other, table) if len(other) < len(table) else (table, other)
    if larger.kept is not None and smaller.kept is None:
        smaller, larger = larger, smaller
    here = smaller.held
    here = here[smaller.rows.sure[here]]
    # Enough that two sides which share a twentieth of their rows still give a full sample.
    here = here[spread(len(here), 20 * most)]
    there = larger.by_id.find(smaller.rows.ids[here])
    both = np.flatnonzero(larger.holds(there) & larger.rows.sure[there])
    both = both[spread(len(both), most)]
    return (here[both], there[both]) if smaller is table else (there[both], here[both])

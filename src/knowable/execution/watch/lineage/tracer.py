"""Gives each table that the script shows its place among the earlier ones."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import numpy as np

from knowable.execution.watch.lineage import matching
from knowable.execution.watch.lineage.best_match import best_match, better, is_good
from knowable.execution.watch.lineage.cells import Cells, Ints, spread
from knowable.execution.watch.lineage.matching import Match
from knowable.execution.watch.lineage.rows import Lookup, Rows
from knowable.execution.watch.lineage.stacking import alike, stacked
from knowable.execution.watch.lineage.tables import Table
from knowable.execution.watch.lineage.upstream import (
    add_steps,
    filled_rows,
    link_to_selections,
    link_to_steps,
)
from knowable.execution.watch.lineage.user_data import (
    frozen_copy,
    is_table,
    length_of,
    take,
    to_cells,
)
from knowable.execution.watch.sites import Stack

if TYPE_CHECKING:
    from knowable.execution.watch.events import Fit

# A loop shows a new table on each turn, so only the latest few from each call are searched.
_FROM_EACH_CALL = 3
_MOST_SEARCHED = 40
# Of the script's variables, so many are tried as the missing link to an earlier table.
_MOST_VARIABLES = 16
# A simulation makes new rows on every turn, and each table that is taken as a source is copied.
_MOST_ADOPTED = 6
# Values are held in full up to this many bytes, or for both sides of one split if that is more.
_LEAST_BUDGET = 32_000_000
# What a table keeps after that: enough rows to meet a small fold, and a few filled gaps.
_CELLS_KEPT = 100_000
# The tables of so many earlier turns keep their values, which covers the folds of a cross-validation.
_MOST_PASSED = 60


class Tracer:
    def __init__(
        self,
        variables: Callable[[], Iterable[Any]],
        adopt: Callable[[Table], None],
        *,
        keeps_data: bool,
        keeps_values: bool,
    ) -> None:
        """`adopt` is told of a table that no load accounts for, and which so becomes a source."""
        self._variables, self._adopt = variables, adopt
        self._keeps_data, self._keeps_values = keeps_data, keeps_values
        self._adopted = 0
        self._loaded: list[Table] = []
        self._stacks: dict[tuple[Table, ...], Table] = {}
        self._all: WeakSet[Table] = WeakSet()
        self._next_id = 0
        self._sources: list[Table] = []
        self._by_call: dict[tuple[Stack, str], list[Table]] = {}
        self._by_digest: dict[tuple[int, bytes], Table] = {}
        self._seen_variables: dict[tuple[object, ...], Table] = {}
        self._in_full: dict[Table, int] = {}
        self._held = 0
        self._passed: deque[Table] = deque()
        self._selections: dict[Stack, Fit] = {}

    def fresh(self, count: int) -> Rows:
        self._next_id += count
        return Rows(np.arange(self._next_id - count, self._next_id))

    def load(self, data: Any, stack: Stack, same_as: Table | None = None) -> Table:
        cells = to_cells(data)
        rows = same_as.rows if same_as else self.fresh(len(cells))
        table = Table(cells, rows, stack, frozen_copy(data), same_as)
        self._sources.append(table)
        self._loaded.append(table)
        self._by_digest[cells.digest] = table
        return table

    def trace(self, data: Any, stack: Stack, companions: Iterable[Any] = ()) -> Table:
        """`companions` have the same rows, as a target has, and may show which they are."""
        cells = to_cells(data)
        if known := self._known(cells):
            if known.kept is not None and known.cells.is_sparse == cells.is_sparse:
                known.cells, known.kept = cells, None
                self._counted(known)
            self.identify(known, companions)
            if self._keeps_data and _form(known.data) != _form(data):
                return self.follow(known, data, stack, cells=cells)
            return known
        match = best_match(cells, self._searched())
        if not is_good(match) and (stacked := self._stacked()):
            match = better(match, best_match(cells, stacked))
        if not is_good(match):
            for companion in companions:
                match = better(match, self._through(companion, len(cells)))
        if not is_good(match):
            bridges = self._bridges(data, cells.width, stack)
            match = better(match, best_match(cells, list(bridges)[::-1]))
            if match and match.parent.root in bridges:
                self._take_as_source(match.parent.root, bridges[match.parent.root])
        table = self._placed(cells, match, stack, data)
        if not match and not self._sources:
            self._take_as_source(table, data)
        self._keep(table, "seen")
        self.identify(table, companions)
        return table

    def identify(self, table: Table, companions: Iterable[Any]) -> None:
        """Labels can show at last which rows an untraced table has, and so those that it was made from."""
        root = table.root
        if not self._loaded or root in self._loaded:
            return
        for companion in companions:
            match = self._through(companion, len(table))
            if not (match and is_good(match) and match.parent.root is not root):
                continue
            numbers, known = Lookup(table.rows.ids.copy()), match.rows().ids
            for relative in [one for one in self._all if one.root is root]:
                at = numbers.find(relative.rows.ids)
                relative.rows.ids[at >= 0] = known[at[at >= 0]]
                relative.forget_lookups()
            return

    def _stacked(self) -> list[Table]:
        """Files with the same columns, one under the other, since scripts often join them so."""
        for tables in alike(self._loaded):
            if (key := tuple(tables)) not in self._stacks:
                self._stacks = {
                    old: one for old, one in self._stacks.items() if old[0] is not key[0]
                }
                self._stacks[key] = stacked(tables)
        return list(self._stacks.values())

    def _take_as_source(self, table: Table, data: Any) -> None:
        if table not in self._sources and self._adopted < _MOST_ADOPTED and table.kept is None:
            self._adopted += 1
            self._held -= self._in_full.pop(table, 0)
            table.data = frozen_copy(data)
            self._sources.append(table)
            self._adopt(table)

    def follow(
        self,
        parent: Table,
        data: Any,
        stack: Stack,
        at: Ints | None = None,
        cells: Cells | None = None,
    ) -> Table:
        """`data` is known to be the rows of `parent`, or those `at` some positions."""
        rows = parent.rows if at is None else parent.rows.at(at)
        table = Table(cells or to_cells(data), rows, stack, self._copy(data), parent, True)
        table.steps = parent.steps
        return self._keep(table, "part")

    def beside(self, other: Table, data: Any, stack: Stack) -> Table:
        """`data` is known to have the rows of `other`, in other columns."""
        cells = to_cells(data)
        known = self._known(cells)
        if known and known.steps and len(known) == len(other):
            return Table(cells, other.rows, stack, self._copy(data), known, True, known.steps)
        table = Table(cells, other.rows, stack, self._copy(data), other)
        self._link(table)
        return self._counted(table)

    def transformed(self, given: Table, step: "Fit", data: Any, stack: Stack, role: str) -> Table:
        """`data` is what `step` made of `given`, row for row."""
        cells = to_cells(data)
        table = Table(cells, given.rows, stack, self._copy(data), given, steps=given.steps)
        if cells.digest == given.cells.digest:
            table.whole_rows = True
        else:
            table.made_by, table.filled = step, filled_rows(given, cells)
            add_steps(table, (*step.upstream, step))
        return self._keep(table, role)

    def resampled(
        self, given: Table, step: "Fit", data: Any, stack: Stack, at: Ints | None
    ) -> Table:
        """`at` says where each row came from, for a sampler that tells."""
        cells = to_cells(data)
        if at is not None:
            rows = given.rows.at(at)
        elif np.array_equal(cells.hashes[: len(given)], given.cells.hashes):
            made_up = self.fresh(len(cells) - len(given))
            rows = Rows(np.append(given.rows.ids, made_up.ids), given.rows.lookalikes)
        else:
            rows = self._rows(cells, matching.by_whole_rows(cells, given))
        table = Table(cells, rows, stack, self._copy(data), given, steps=given.steps, made_by=step)
        return self._keep(table, "resampled")

    def note_selection(self, fit: "Fit") -> None:
        self._selections.pop(fit.stack, None)
        self._selections[fit.stack] = fit

    def _known(self, cells: Cells) -> Table | None:
        known = self._by_digest.get(cells.digest)
        # A few rows, or one coarse column, can have the very values of some other rows.
        if known and cells.index is not None and known.cells.index is not None:
            is_coarse = len(np.unique(cells.hashes[:100])) < 10
            if is_coarse and not np.array_equal(cells.index, known.cells.index):
                return None
        return known

    def _recent(self, *roles: str) -> Iterator[Table]:
        for (_, role), tables in reversed(self._by_call.items()):
            if role in roles:
                yield from reversed(tables)

    def _searched(self) -> list[Table]:
        recent = self._recent("seen", "part", "output", "resampled", "variable")
        return [*islice(recent, _MOST_SEARCHED), *self._sources[-_MOST_SEARCHED:][::-1]]

    def _through(self, companion: Any, count: int) -> Match | None:
        """The rows of a column that kept its index or its place, when the features did not."""
        if not is_table(companion) or length_of(companion) != count:
            return None
        cells, best = to_cells(companion), None
        for parent in self._searched():
            for match in matching.by_order(cells, parent):
                best = better(best, match)
        return best

    def _bridges(self, data: Any, width: int, stack: Stack) -> dict[Table, Any]:
        """The script's other tables, each traced in turn, since one may be what `data` was cut from."""
        count = length_of(data)
        others: list[Any] = [getattr(data, "base", None), *self._variables()]
        longer = [v for v in others if v is not data and is_table(v) and length_of(v) >= count]
        wide = {id(v): v for v in longer if len(v.shape) > 1 or len(np.shape(data)) == 1}
        bridges: dict[Table, Any] = {}
        # A frame has the identifiers and dates that an array has lost, so it goes first.
        latest = list(wide.values())[-_MOST_VARIABLES:]
        for variable in sorted(latest, key=lambda v: (-length_of(v), not hasattr(v, "columns"))):
            sample = to_cells(take(variable, spread(length_of(variable), 64)))
            key = (id(variable), variable.shape, sample.digest)
            if key not in self._seen_variables:
                cells = to_cells(variable)
                if not (table := self._known(cells)):
                    match = best_match(
                        cells, [*reversed(bridges), *self._searched(), *self._stacked()]
                    )
                    if (
                        not match
                        and len(cells) == count
                        and not (cells.names and cells.width > width)
                    ):
                        continue
                    table = self._placed(cells, match, stack, variable)
                    self._all.add(table)
                    if match:
                        self._counted(table)
                self._seen_variables[key] = table
            bridges[self._seen_variables[key]] = variable
        for stale in list(self._seen_variables)[:-_MOST_VARIABLES]:
            del self._seen_variables[stale]
        return bridges

    def _placed(self, cells: Cells, match: Match | None, stack: Stack, data: Any) -> Table:
        table = Table(cells, self._rows(cells, match), stack, self._copy(data))
        if match:
            table.parent, table.whole_rows = match.parent, match.whole_rows and match.found == 1
            self._remember(match.parent, "variable", stack)
        if match and match.parent.steps and not table.rows.sure.any():
            # Rows that all look alike cannot be held against an output one by one.
            table.steps = match.parent.steps
        elif match and table.whole_rows and match.parent.filled is None:
            table.steps = match.parent.steps
            link_to_selections(table, reversed(self._selections.values()))
        else:
            self._link(table)
        return table

    def _link(self, table: Table) -> None:
        link_to_steps(table, islice(self._recent("output", "estimate"), _MOST_SEARCHED))
        link_to_selections(table, reversed(self._selections.values()))

    def _rows(self, cells: Cells, match: Match | None) -> Rows:
        if not match:
            return self.fresh(len(cells))
        rows = match.rows()
        new = match.positions < 0
        if not match.whole_rows:
            # A melt or a join makes different rows of one. They are no copies of each other.
            order = np.argsort(rows.ids)
            ids, hashes = rows.ids[order], cells.hashes[order]
            found = ~new[order]
            ids, hashes = ids[found], hashes[found]
            differing = ids[1:][(ids[1:] == ids[:-1]) & (hashes[1:] != hashes[:-1])]
            new |= np.isin(rows.ids, differing) & rows.sure
        rows.ids[new] = self.fresh(int(new.sum())).ids
        # A new object, since `rows.sure` was cached before the numbers changed.
        return Rows(rows.ids, rows.lookalikes, rows.exact)

    def _copy(self, data: Any) -> Any:
        return frozen_copy(data) if self._keeps_data else None

    def _keep(self, table: Table, role: str) -> Table:
        self._remember(table, role, table.stack)
        if role != "estimate":
            self._by_digest[table.cells.digest] = table
        return self._counted(table)

    def _remember(self, table: Table, role: str, stack: Stack) -> None:
        if role == "variable" and table not in self._seen_variables.values():
            return
        tables = [one for one in self._by_call.pop((stack, role), []) if one is not table]
        # A split gives several parts in one call.
        most = 4 * _FROM_EACH_CALL if role == "part" else _FROM_EACH_CALL
        self._by_call[stack, role] = [*tables, table][-most:]
        # A long loop must not hold every turn's values.
        for earlier in tables[: max(0, len(tables) + 1 - most)]:
            self._passed.append(earlier)
        while len(self._passed) > _MOST_PASSED:
            oldest = self._passed.popleft()
            is_searched = any(oldest in one for one in self._by_call.values())
            if not (is_searched or self._keeps_values or oldest in self._sources):
                self._held -= self._in_full.pop(oldest, 0)
                oldest.shrink(0)

    def _counted(self, table: Table) -> Table:
        """Make room for its values by thinning those of the oldest tables."""
        self._all.add(table)
        if self._keeps_values or table in self._sources or table in self._in_full:
            return table
        budget = max(_LEAST_BUDGET, 1.1 * sum(one.cells.values.nbytes for one in self._sources))
        self._in_full[table] = table.cells.values.nbytes
        self._held += self._in_full[table]
        while self._held > budget and len(self._in_full) > 1:
            oldest = next(iter(self._in_full))
            self._held -= self._in_full.pop(oldest)
            oldest.shrink(_CELLS_KEPT)
        return table


def _form(data: Any) -> tuple[object, ...]:
    return type(data), len(np.shape(data)) if is_table(data) else 0

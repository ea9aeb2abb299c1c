"""Which of a source's own columns a model's features and labels were made from."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from knowable.execution.watch.events import Fit
from knowable.execution.watch.lineage.cells import Grid, Ints, spread
from knowable.execution.watch.lineage.relations import ENOUGH, made_from, origins
from knowable.execution.watch.lineage.tables import Source, Table
from knowable.execution.watch.lineage.user_data import to_cells

# Rows on which columns are compared. With these, a dummy of a rare category still shows its origin.
_SAMPLE = 2000
# This is done once for a report, so many more pairs of columns can be tried than while watching.
_MOST_PAIRS = 20_000
# Rows whose identity is in doubt are left out, unless that would leave less than this share.
_LEAST_SURE = 0.2


@dataclass(frozen=True)
class Target:
    source: Source
    column: int | None
    """None for the labels that came with one of scikit-learn's data sets."""
    is_whole: bool
    """Whether the labels are that column under some coding, and not a coarser form of it."""

    @property
    def name(self) -> str:
        return "target" if self.column is None else self.source.columns[self.column]

    @property
    def values(self) -> Grid:
        if self.column is None:
            return to_cells(self.source.labels).values[:, 0]
        return self.source.table.cells.values[:, self.column]


def against_source(table: Table, source: Source, most: int = _SAMPLE) -> tuple[Ints, Ints]:
    """The positions, in the table and in the source, of a sample of the rows that both have."""
    here = table.held
    there = source.positions(table.rows.at(here))
    usable = there >= 0
    if table.rows.sure[here].mean() > _LEAST_SURE:
        usable &= table.rows.sure[here]
    chosen = np.flatnonzero(usable)[spread(int(usable.sum()), most)]
    return here[chosen], there[chosen]


def lineage(table: Table) -> Iterator[Table]:
    """The table, and those from which observed calls made its columns."""
    waiting, seen = [table], set()
    while waiting:
        if (table := waiting.pop(0)) not in seen:
            seen.add(table)
            yield table
            waiting += [output for output, _ in table.links.values()]
            if table.parent and (table.made_by or table.whole_rows):
                waiting.append(table.parent)


def target_of(fit: Fit, source: Source, sources: list[Source]) -> Target | None:
    if not fit.labels or fit.labels.cells.width != 1 or len(fit.labels.cells) != len(fit.table):
        return None
    there = source.positions(fit.table.rows)
    here = np.flatnonzero(
        (there >= 0) & (fit.table.rows.sure | (fit.table.rows.sure.mean() < _LEAST_SURE))
    )
    here = here[spread(len(here), _SAMPLE)]
    labels, there = fit.labels.cells.values[here, 0], there[here]
    # Labels may come in a file of their own, row for row beside the features.
    beside = [one for one in sources if one is not source and len(one.table) == len(source.table)]
    candidates = [Target(source, None, True)] if source.labels is not None else []
    for one in (source, *beside):
        width = one.table.cells.values.shape[1]
        # A target is nearly always among the first or the last columns of a wide table.
        columns = range(width) if width <= 2000 else [*range(50), *range(width - 50, width)]
        candidates += [Target(one, column, True) for column in columns]
    best, best_merit = None, (False, False, 0.0)
    for candidate in candidates:
        original = candidate.values[there]
        is_equal = np.array_equal(labels, original)
        if (evidence := made_from(labels, original)) >= ENOUGH or (evidence and is_equal):
            is_whole = len(np.unique(labels)) >= 0.98 * len(np.unique(original))
            merit = ((candidate.name,) == fit.labels.cells.names, is_whole, evidence + is_equal)
            if merit > best_merit:
                best, best_merit = Target(candidate.source, candidate.column, is_whole), merit
    return best


def kept_columns(table: Table, source: Source) -> dict[int, int]:
    """For each of the table's columns that stands for one of the source's, which one that is."""
    here, there = against_source(table, source)
    if not len(here) or table.cells.is_sparse:
        return {}
    values, earlier = table.values_at(here), source.table.values_at(there)
    names, earlier_names = table.cells.names, source.columns
    kept = {}
    for ours, (theirs, _) in origins(values, names, earlier, earlier_names, _MOST_PAIRS).items():
        # A coarse form of a column, such as a band, does not give the model that column.
        loses_little = len(np.unique(values[:, ours])) >= 0.8 * len(np.unique(earlier[:, theirs]))
        if loses_little or (names and names[ours].startswith(earlier_names[theirs])):
            kept[ours] = theirs
    # A dummy of a rare category is empty in the sample, and a filled column keeps its name.
    for ours, name in enumerate(names or ()):
        dummies = (at for at, one in enumerate(earlier_names) if name.startswith(f"{one}_"))
        if ours not in kept and not values[:, ours].any():
            kept.update((ours, at) for at in dummies)
    return kept


def used_columns(table: Table, source: Source) -> set[int]:
    """The source's columns that the model has, as they are or through a step such as a PCA."""
    used = set(kept_columns(table, source).values())
    for output in lineage(table):
        if _is_recombined(output) and output.parent:
            used |= set(kept_columns(output.parent, source).values())
    return used


def _is_recombined(output: Table) -> bool:
    """Whether a step made it, with columns that are not its input's one for one."""
    step, given = output.made_by, output.parent
    if not step or not given or step.support is not None or step.kind != "step":
        return False
    return step.mixes_columns or output.cells.width != given.cells.width

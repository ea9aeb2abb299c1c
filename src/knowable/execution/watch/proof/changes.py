"""Which values to change in the held-out rows.

Each new value is one that another row has, since a made-up one can break a binning or a filter.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from knowable.execution.watch.columns import Target, against_source, kept_columns, used_columns
from knowable.execution.watch.evaluations import Evaluation
from knowable.execution.watch.lineage.cells import Grid, Ints, is_text
from knowable.execution.watch.lineage.relations import origins
from knowable.execution.watch.lineage.rows import distinct
from knowable.execution.watch.lineage.tables import Source
from knowable.execution.watch.proof import obstacles
from knowable.execution.watch.proof.obstacles import Obstacle
from knowable.execution.watch.proof.outcomes import PER_SOURCE
from knowable.execution.watch.proof.tape import Swap
from knowable.execution.watch.watched import Watched
from knowable.tables.column_names import names_calendar, names_entity, names_identifier

# Most labels change, so that any choice by them flips. The rest keep every class among the rows.
_SHARE_CHANGED = 0.8


@dataclass(frozen=True)
class Changes:
    watched: Watched
    source: Source
    rows: Ints
    """The positions in the source of the held-out rows that may be changed."""
    held_out: Ints
    """Those, and any that lie too near the training rows for their features to be changed."""
    training: Ints
    target: Target | None
    features: set[int]
    is_in_order: bool
    """Whether all training rows come before the held-out ones."""
    seed: int

    def keys(self, positions: Ints) -> Ints:
        return self.watched.run.sources.index(self.source) * PER_SOURCE + positions

    def _swaps(self, source: Source, column: int | None, rows: Ints, donors: Ints) -> list[Swap]:
        """For each time that the file is read."""
        swaps = []
        for number, one in enumerate(self.watched.run.sources):
            if one is source:
                swaps.append(Swap(number, column, rows, donors))
            elif one.table.rows is source.table.rows and column is not None:
                name = source.columns[column]
                if name in one.columns:
                    swaps.append(Swap(number, one.columns.index(name), rows, donors))
        return swaps

    def of_labels(self) -> list[Swap]:
        assert self.target
        rng, labels = np.random.default_rng(self.seed), self.target.values
        rows = self.rows[rng.random(len(self.rows)) < _SHARE_CHANGED]
        rows = rows if len(rows) else self.rows
        # Only rows that the script kept give labels, so a filter on valid labels drops none.
        pool = np.concatenate([self.rows, self.training])
        donors = rows.copy()
        # Enough draws to find another class for nearly every row, even if that class is rare.
        for draw in rng.choice(pool, (min(200, 20_000_000 // len(rows) + 1), len(rows))):
            donors = np.where(labels[donors] == labels[rows], draw, donors)
        if len(extreme := self._dropped_extremes(pool)):
            # Few enough not to widen a limit that is worked out from all rows.
            count = min(len(rows), max(5, len(rows) // 10))
            donors[rng.choice(len(rows), count, replace=False)] = rng.choice(extreme, count)
        differs = labels[donors] != labels[rows]
        return self._swaps(self.target.source, self.target.column, rows[differs], donors[differs])

    def _dropped_extremes(self, kept: Ints) -> Ints:
        """The rows whose labels lie beyond all that were kept, and are no code for a missing one."""
        assert self.target
        labels = self.target.values
        if is_text(labels) or len(np.unique(labels[kept])) < 20:
            return kept[:0]
        low, high = np.nanmin(labels[kept]), np.nanmax(labels[kept])
        is_impossible = (labels <= 0) & (low >= 0)
        beyond = np.flatnonzero(((labels < low) | (labels > high)) & ~is_impossible)
        # A code such as 9999 repeats, and real extremes differ.
        return beyond if len(np.unique(labels[beyond])) >= 3 else kept[:0]

    def of_later_rows(self) -> Iterator[list[Swap]]:
        """All values from a cut-off on, as high and as low as they go. One of the two flips any label before it."""
        for rows in (self.held_out, self.held_out[len(self.held_out) // 2 :]):
            for pick in (np.nanargmin, np.nanargmax):
                swaps = []
                for column, values in self._changeable_columns():
                    if not (is_text(values) or np.isnan(values).all()):
                        donors = np.full(len(rows), pick(values))
                        swaps += self._swaps(self.source, column, rows, donors)
                yield swaps

    def of_features(self) -> list[Swap]:
        rng, swaps = np.random.default_rng(self.seed), []
        for column, values in self._changeable_columns():
            rows = self.rows[~np.isnan(values[self.rows])]
            # From the top quarter, which moves a mean, a median and a mode alike. A mere shuffle would not.
            pool = rows[np.argsort(values[rows])][-max(1, len(rows) // 4) :]
            if self.is_in_order and len(rows) < 20:
                pool = self.training[~np.isnan(values[self.training])]
            if len(rows) and len(pool):
                swaps += self._swaps(self.source, column, rows, rng.choice(pool, len(rows)))
        return swaps

    def has_reworked_keys(self, evaluation: Evaluation) -> bool:
        """Whether a feature is worked out from a column that stays, as a count of each shop's rows is.

        The target is changed in a run of its own, and a date's parts take nothing from other rows.
        """
        table, source = evaluation.fit.table, self.source
        here, there = against_source(table, source)
        if not len(here) or table.cells.is_sparse:
            return False
        ours, theirs = table.values_at(here), source.table.values_at(there)
        for place, (column, _) in origins(ours, table.cells.names, theirs, source.columns).items():
            if self._is_target(column) or names_calendar(source.columns[column]):
                continue
            feature, key = ours[:, place], theirs[:, column]
            is_a_dummy = set(np.unique(feature)) <= {0, 1}
            # Every feature goes with a column that differs on every row, which shows nothing.
            recurs = len(np.unique(key)) < len(key)
            if recurs and not is_a_dummy and not np.array_equal(feature, key, equal_nan=True):
                return True
        return False

    def _is_target(self, column: int) -> bool:
        target = self.target
        return bool(target and target.source is self.source and target.column == column)

    def _changeable_columns(self) -> Iterator[tuple[int, Grid]]:
        for column, name in enumerate(self.source.columns):
            values = self.source.table.cells.values[:, column]
            if self._may_change(column, name, values):
                yield column, values

    def _may_change(self, column: int, name: str, values: Grid) -> bool:
        """Not the target, nor a column by which the script may sort, join or split."""
        if self._is_target(column):
            return False
        if names_identifier(name) or names_entity(name) or names_calendar(name):
            return False
        ours, theirs = values[self.rows], values[self.training]
        if is_text(values):
            return column in self.features and (
                not len(theirs)
                or bool(np.isin(ours, theirs).any())
                or len(np.unique(ours)) > 0.5 * len(ours)
            )
        steps = np.diff(values)
        is_a_clock = bool((steps >= 0).all() or (steps <= 0).all())
        is_a_side = len(np.unique(ours)) == 1 < len(ours) and not np.isin(ours[:1], theirs).any()
        return not (is_a_clock or is_a_side)


def plan(watched: Watched, evaluation: Evaluation, seed: int) -> Changes | Obstacle:
    """The changes for an evaluation, or why there can be none."""
    source = watched.run.source_of(evaluation.held_out)
    if not source or not source.is_loaded:
        return obstacles.NOT_LOADED
    positions = source.positions(evaluation.held_out)
    training = distinct([source.positions(evaluation.training)])
    rows = np.setdiff1d(positions[evaluation.held_out.sure & (positions >= 0)], training)
    # A row with a twin in the file would come back from `drop_duplicates` once it is changed.
    rows = rows[source.table.by_hash.spans(source.table.cells.hashes[rows])[1] == 1]
    if not len(rows):
        return obstacles.ROWS_LOOK_ALIKE
    target = watched.target(evaluation.fit)
    if target and source is not (trained_on := watched.run.source_of(evaluation.training)):
        # The held-out rows have a file of their own, with the same columns.
        is_there = target.source is trained_on and target.name in source.columns
        target = (
            Target(source, source.columns.index(target.name), target.is_whole) if is_there else None
        )
    # But for a few at the boundary, since two sides' windows may be traced by different lags.
    is_in_order = bool(len(training) and np.quantile(training, 0.9) < rows.min())
    table = evaluation.table
    names = table.cells.names or ()
    kept = kept_columns(table, source)
    is_aligned = target or any(
        names and names[ours] == source.columns[theirs] for ours, theirs in kept.items()
    )
    held_out = rows
    if is_in_order and not is_aligned:
        # A window may have been traced by any of its lags. The later half is beyond all doubt.
        rows = rows[len(rows) // 2 :]
    features = used_columns(table, source)
    return Changes(watched, source, rows, held_out, training, target, features, is_in_order, seed)

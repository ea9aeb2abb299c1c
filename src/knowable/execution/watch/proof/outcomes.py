"""What one run gave an evaluation, in a form that can be held against another run's."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from knowable.execution.watch.evaluations import Evaluation
from knowable.execution.watch.events import Labels, Run
from knowable.execution.watch.lineage.cells import Grid, Ints, bits, hash_columns
from knowable.execution.watch.lineage.rows import Rows, joined
from knowable.execution.watch.lineage.tables import Table
from knowable.execution.watch.sites import Stack
from knowable.execution.watch.watched import Watched

Key = tuple[Stack, int]
# A row's key is its source's number times this, plus its position there.
PER_SOURCE = 2**40


@dataclass(frozen=True)
class Side:
    keys: Ints
    """The same for a row in every run, or -1 if it is in no source or in doubt."""
    values: Grid
    hashes: Ints
    labels: Ints | None

    def has_only_new_labels(self, other: "Side") -> bool:
        """Whether some row has another label in `other`, and the very same features."""
        if self.labels is None or other.labels is None:
            return False
        here, there = self.beside(other)
        relabelled = self.labels[here] != other.labels[there]
        return bool((relabelled & (self.hashes[here] == other.hashes[there])).any())

    def beside(self, other: "Side") -> tuple[Ints, Ints]:
        """The positions, in each, of the rows that both have."""
        if np.array_equal(self.keys, other.keys):
            return np.arange(len(self.keys)), np.arange(len(self.keys))
        keys, here, there = np.intersect1d(self.keys, other.keys, return_indices=True)
        return here[keys >= 0], there[keys >= 0]


@dataclass(frozen=True)
class Outcome:
    training: Side
    held_out: Side
    names: tuple[str, ...] | None
    model: tuple[str, dict[str, str]]
    in_doubt: Ints
    """The keys of rows that may be among its rows, though no row of it is known to be they."""
    untraced: int
    predictions: list[Grid]
    """The model's own, and then as each metric got them."""


def keys_of(watched: Watched) -> dict[Evaluation, Key]:
    turns: Counter[Stack] = Counter()
    keys = {}
    for evaluation in sorted(
        watched.evaluations, key=lambda one: (one.prediction or one.fit).order
    ):
        turns[evaluation.stack] += 1
        keys[evaluation] = evaluation.stack, turns[evaluation.stack]
    return keys


def outcomes(watched: Watched, wanted: list[Key]) -> dict[Key, Outcome]:
    return {
        key: _outcome(watched.run, one) for one, key in keys_of(watched).items() if key in wanted
    }


def _outcome(run: Run, evaluation: Evaluation) -> Outcome:
    fit, (trained, scored) = evaluation.fit, evaluation.positions
    truth = (
        fit.labels if evaluation.loop else next((score.truth for score in evaluation.scores), None)
    )
    training = _side(run, fit.table, trained, fit.labels)
    held_out = _side(run, evaluation.table, scored, truth)
    made = [evaluation.prediction.values] if evaluation.prediction else []
    made += [score.given for score in evaluation.scores]
    predictions = [one for one in made if one is not None and len(one) == len(held_out.keys)]
    model = (fit.name, fit.settings | (fit.winner or {}))
    both = joined([evaluation.training, evaluation.held_out])
    sets = [
        one.ids[np.isin(one.first, one.first[np.isin(one.ids, both.ids)])]
        for one in both.lookalikes
    ]
    in_doubt = row_keys(run, Rows(np.concatenate([np.empty(0, np.int64), *sets])))
    untraced = int((row_keys(run, Rows(both.ids)) < 0).sum())
    return Outcome(
        training, held_out, fit.table.cells.names, model, in_doubt, untraced, predictions
    )


def _side(run: Run, table: Table, at: Ints, labels: Labels | None) -> Side:
    own = (
        labels.cells.hashes[at].view(np.int64)
        if labels and len(labels.cells) == len(table)
        else None
    )
    hashes = table.cells.hashes[at].view(np.int64)
    return Side(row_keys(run, table.rows.at(at)), table.values_at(at), hashes, own)


def row_keys(run: Run, rows: Rows) -> Ints:
    numbers, positions = run.places(rows)
    return np.where((numbers >= 0) & rows.sure, numbers * PER_SOURCE + positions, -1)


def moved_columns(before: Grid, after: Grid) -> list[int]:
    """The columns of `before` that are no longer there, on the same rows.

    A dummy that comes or goes with a held-out row's category is constant here, and codes that
    are only numbered anew say the same. Neither counts.
    """
    still = set(_signatures(after))
    return [place for place, one in enumerate(_signatures(before)) if one and one not in still]


def _signatures(values: Grid) -> list[int | None]:
    signatures: list[int | None] = [*hash_columns(values)]
    for place, column in enumerate(values.T):
        levels, first, codes = np.unique(bits(column), return_index=True, return_inverse=True)
        # Codes count up from about zero, and skip only the categories that these rows lack.
        are_whole = np.array_equal(column, np.round(column))
        are_codes = are_whole and np.abs(column).max() < 2 * len(levels)
        if len(levels) == 1:
            signatures[place] = None
        elif are_codes and len(levels) > 2:
            signatures[place] = hash(first[codes].tobytes())
    return signatures

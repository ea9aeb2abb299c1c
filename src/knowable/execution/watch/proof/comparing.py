"""Runs the code with its held-out features changed, then its held-out labels, and sees what moves."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from knowable.execution.watch.evaluations import APART, Evaluation
from knowable.execution.watch.lineage.cells import Grid, Ints
from knowable.execution.watch.proof import obstacles
from knowable.execution.watch.proof.changes import Changes, plan
from knowable.execution.watch.proof.obstacles import Obstacle
from knowable.execution.watch.proof.outcomes import Key, Outcome, keys_of, moved_columns, outcomes
from knowable.execution.watch.proof.tape import Swap
from knowable.execution.watch.watched import Watched
from knowable.progress import announce

Rerun = Callable[[list[Swap], list[Key]], dict[Key, Outcome] | str]
"""Gives the outcomes of one more run, or why it failed."""

# A few rows can go for an innocent reason, such as becoming copies that the script then drops.
_FEWEST_GONE = 3
_LEAST_SHARE_GONE = 0.02
# Where two runs kept different rows, this share may have been traced to a look-alike in one of them.
_LEAST_SHARE_MOVED = 0.01


@dataclass
class Proof:
    """What the runs showed of one evaluation."""

    evaluation: Evaluation
    obstacle: Obstacle | None = None
    """Why the runs show nothing."""
    no_labels: Obstacle | None = None
    """Why they show nothing of the labels."""
    no_features: Obstacle | None = None
    """Why they show nothing of the features, though a leak could lie there."""
    changed_features: bool = False
    is_by_cut_off: bool = False
    """Whether the target is made from later rows, which its own features were shown not to read."""
    with_features: list[str] = field(default_factory=list)
    """The training columns that move with the held-out rows' features."""
    reads_next_rows: bool = False
    """Whether only the last training rows move, as they do under a window that looks ahead."""
    with_labels: list[str] = field(default_factory=list)
    own_label: list[str] = field(default_factory=list)
    """The columns of a held-out row that move with nothing but its own label."""
    gone: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """The keys of the held-out rows that the script drops once their labels differ."""
    choice: str | None = None
    """What moves with the held-out labels, though no feature does."""


def prove(watched: Watched, rerun: Rerun, seed: int, most_sets: int) -> list[Proof]:
    """A proof for the last turn of each loop, the latest first. Those beyond `most_sets` get no runs."""
    keys = keys_of(watched)
    by_rows: dict[bytes, list[Proof]] = {}
    for evaluation in watched.last_turns:
        by_rows.setdefault(np.sort(evaluation.held_out.ids).tobytes(), []).append(Proof(evaluation))
    sets = list(by_rows.values())
    wanted = [keys[proof.evaluation] for proofs in sets[:most_sets] for proof in proofs]
    base: dict[Key, Outcome] | Obstacle | None = None
    for number, proofs in enumerate(sets):
        if number >= most_sets:
            _give_up(proofs, obstacles.too_many_sets(most_sets))
            continue
        changes = plan(watched, proofs[0].evaluation, seed)
        if isinstance(changes, Obstacle):
            _give_up(proofs, changes)
            continue
        if base is None:
            base = _control(outcomes(watched, wanted), rerun)
        if isinstance(base, Obstacle):
            _give_up(proofs, base)
            continue
        _Trial({keys[proof.evaluation]: proof for proof in proofs}, base, changes, rerun).run()
    return [proof for proofs in sets for proof in proofs]


def _give_up(proofs: list[Proof], obstacle: Obstacle) -> None:
    for proof in proofs:
        proof.obstacle = proof.no_labels = obstacle


def _control(first: dict[Key, Outcome], rerun: Rerun) -> dict[Key, Outcome] | Obstacle:
    """The outcomes of a run that repeats. The order of a set of strings can set the first run apart."""
    announce("Running it again unchanged, as a control")
    for _ in range(2):
        again = rerun([], list(first))
        if isinstance(again, str):
            return obstacles.failed_unchanged(again)
        if again.keys() == first.keys():
            if all(_is_same(first[key], again[key]) for key in first):
                return again
            if all(
                np.array_equal(first[key].held_out.keys, again[key].held_out.keys) for key in first
            ):
                first = again
                continue
        break
    return obstacles.DOES_NOT_REPEAT


def _is_same(one: Outcome, other: Outcome) -> bool:
    return (
        np.array_equal(one.training.hashes, other.training.hashes)
        and np.array_equal(one.held_out.hashes, other.held_out.hashes)
        and len(one.predictions) == len(other.predictions)
        and not any(map(_differ, one.predictions, other.predictions))
    )


def _differ(one: Grid, other: Grid) -> bool:
    # Threads add up in a different order each time, which moves the last digits.
    return one.shape != other.shape or not np.allclose(
        one, other, rtol=1e-4, atol=1e-6, equal_nan=True
    )


@dataclass
class _Trial:
    proofs: dict[Key, Proof]
    base: dict[Key, Outcome]
    changes: Changes
    rerun: Rerun

    def run(self) -> None:
        self._features()
        swaps = self.changes.of_labels() if self.changes.target else []
        if swaps and len(swaps[0].rows):
            self._labels(swaps)
            return
        if self.changes.is_in_order and not self.changes.target:
            self._cut_offs()
        for proof in self.proofs.values():
            if proof.is_by_cut_off:
                continue
            cause = obstacles.ONE_LABEL if self.changes.target else obstacles.TARGET_UNKNOWN
            proof.no_labels = proof.obstacle or cause
            if not proof.changed_features:
                proof.no_features = obstacles.NO_FEATURE_CHANGED

    def _features(self) -> None:
        announce("Running it with the held-out rows' features changed")
        swaps = self.changes.of_features()
        # All features may come from a date, which stays. Then only the labels can be changed.
        after = self.rerun(swaps, list(self.proofs)) if swaps else self.base
        for key, proof in self.proofs.items():
            proof.changed_features = bool(swaps)
            if not swaps and self.changes.has_reworked_keys(proof.evaluation):
                proof.no_features = obstacles.NO_FEATURE_CHANGED
            result = self._comparable(key, after, "features")
            if isinstance(result, Obstacle):
                proof.obstacle = result
            else:
                proof.with_features = _moved_in_training(self.base[key], result)
                before = self.base[key].training
                here, there = before.beside(result.training)
                moved = before.hashes[here] != result.training.hashes[there]
                proof.reads_next_rows = bool(
                    self.changes.is_in_order and not moved[: len(moved) // 2].any()
                )

    def _cut_offs(self) -> None:
        """A forecast's label is made from later rows. It is fair if it can change while its row's features stay."""
        announce("Running it with the rows after a cut-off changed")
        for swaps in self.changes.of_later_rows():
            waiting = [
                key
                for key, proof in self.proofs.items()
                if not (proof.is_by_cut_off or proof.obstacle)
            ]
            if not (waiting and swaps):
                return
            after = self.rerun(swaps, waiting)
            for key in waiting:
                before, now = self.base[key], self._comparable(key, after, "features")
                if not isinstance(now, Obstacle):
                    sides = (before.training, now.training), (before.held_out, now.held_out)
                    self.proofs[key].is_by_cut_off = any(
                        one.has_only_new_labels(other) for one, other in sides
                    )

    def _comparable(
        self, key: Key, after: dict[Key, Outcome] | str, what: str
    ) -> Outcome | Obstacle:
        if isinstance(after, str):
            return obstacles.failed_when_changed(what, after)
        if key not in after:
            return obstacles.score_not_reached(what)
        before, now = self.base[key], after[key]
        if np.isin(now.training.keys, self.changes.keys(self.changes.rows)).any():
            return obstacles.split_moves(what)
        if len(before.training.beside(now.training)[0]) <= APART * len(before.training.keys):
            return obstacles.training_rows_lost(what)
        return now

    def _labels(self, swaps: list[Swap]) -> None:
        announce("Running it with the held-out rows' labels changed")
        after, changed = self.rerun(swaps, list(self.proofs)), self.changes.keys(swaps[0].rows)
        suspects: dict[Key, int] = {}
        for key, proof in self.proofs.items():
            before = self.base[key]
            if isinstance(after, dict) and key in after:
                proof.gone = _gone(before, after[key], changed)
            now = self._comparable(key, after, "labels")
            if isinstance(now, Obstacle):
                proof.no_labels = None if len(proof.gone) else now
                continue
            proof.with_labels = _moved_in_training(before, now)
            here, there = before.held_out.beside(now.held_out)
            moved = before.held_out.hashes[here] != now.held_out.hashes[there]
            if (own := moved & np.isin(before.held_out.keys[here], changed)).any():
                suspects[key] = _most_moved(before, now, here[own], there[own])
            if np.array_equal(before.training.hashes, now.training.hashes):
                proof.choice = _choice(before, now, here[~moved], there[~moved])
        if suspects:
            self._one_label(swaps, changed == next(iter(suspects.values())), list(suspects))

    def _one_label(self, swaps: list[Swap], row: Ints, keys: list[Key]) -> None:
        """An honest lag of the target moves with other rows' labels. So one label alone is changed."""
        announce("Running it with one held-out label changed")
        alone = [replace(swap, rows=swap.rows[row], donors=swap.donors[row]) for swap in swaps]
        after, row_key = self.rerun(alone, keys), self.changes.keys(alone[0].rows)
        for key in keys:
            before, now = self.base[key], self._comparable(key, after, "labels")
            if isinstance(now, Obstacle):
                self.proofs[key].no_labels = now
                continue
            here = np.isin(before.held_out.keys, row_key)
            there = np.isin(now.held_out.keys, row_key)
            one, other = before.held_out.values[here][:1], now.held_out.values[there][:1]
            if one.shape == other.shape and one.size:
                self.proofs[key].own_label = _named(
                    before, _own_changes(one[0], other[0], before, now)
                )


def _own_changes(one: Grid, other: Grid, before: Outcome, now: Outcome) -> list[int]:
    """The columns in which a row moved, and not just along with every other row.

    One label can tip a selection, which puts other columns in place for all rows. That is another fault.
    """
    here, there = before.training.beside(now.training)
    everyone = np.abs(before.training.values[here] - now.training.values[there])
    is_general = (everyone > 0.1 * np.abs(one - other)).mean(axis=0) > 0.75
    differs = (one != other) & ~(np.isnan(one) & np.isnan(other))
    moved: list[int] = np.flatnonzero(differs & ~is_general).tolist()
    return moved if before.names == now.names else []


def _named(outcome: Outcome, places: list[int]) -> list[str]:
    return [outcome.names[place] if outcome.names else f"feature {place}" for place in places]


def _moved_in_training(before: Outcome, now: Outcome) -> list[str]:
    here, there = before.training.beside(now.training)
    moved = int((before.training.hashes[here] != now.training.hashes[there]).sum())
    is_exact = np.array_equal(before.training.keys, now.training.keys)
    if moved <= (0 if is_exact else _LEAST_SHARE_MOVED * len(here)):
        return []
    return _named(before, moved_columns(before.training.values[here], now.training.values[there]))


def _gone(before: Outcome, now: Outcome, changed: Ints) -> Ints:
    was_there = changed[np.isin(changed, before.held_out.keys)]
    gone = np.setdiff1d(
        was_there, np.concatenate([now.held_out.keys, now.training.keys, now.in_doubt])
    )
    surely = len(gone) - max(0, now.untraced - before.untraced)
    return gone if surely >= max(_FEWEST_GONE, _LEAST_SHARE_GONE * len(was_there)) else gone[:0]


def _most_moved(before: Outcome, now: Outcome, here: Ints, there: Ints) -> int:
    one, other = before.held_out.values[here], now.held_out.values[there]
    if one.shape != other.shape:
        return int(before.held_out.keys[here[0]])
    spread = np.nanstd(before.held_out.values, axis=0, dtype=float) + 1e-12
    distance = np.nan_to_num(np.abs(one.astype(float) - other) / spread, nan=0).sum(axis=1)
    return int(before.held_out.keys[here[np.argmax(distance)]])


def _choice(before: Outcome, now: Outcome, here: Ints, there: Ints) -> str | None:
    """What differs, on the held-out rows whose own features do not."""
    if before.model[0] != now.model[0]:
        return "which model is scored"
    # A setting that names a time or a folder differs on every run, and changes no prediction.
    pairs = [
        _differ(one[here], other[there])
        for one, other in zip(before.predictions, now.predictions, strict=False)
    ]
    if pairs and pairs[0]:
        return "the model's predictions"
    if any(pairs):
        return "the decisions that are scored, though the model's own predictions do not,"
    return "the model's settings" if not pairs and before.model != now.model else None

"""Finds features that read the future.

Screens test many examples at once, and only name candidates. A sound cut is then made at the
moment of a candidate's example, and proves a leak if the feature moves again.
"""

from collections import Counter

import numpy as np

from knowable.stats.variables import Ints, Mask, distinct
from knowable.tables.times import Scale

from .comparing import Output
from .controls import Probe
from .cuts import EXAMPLE_ROWS, LABELS, Cut, Cutter
from .diagnosis import find_parts_read, measure_reach
from .leaks import Leak
from .own_row import OwnRowSearch
from .pooling import pooled

# These counts divide a small budget, and are judgements: a run spent on one step is lost to the next.
# Each screen tests one example of every entity, so this many of an entity's examples are tested.
_SCREENS = 4
# Sound cuts that a candidate gets before it is given up. There must be a limit, because what is
# fitted on the training rows moves in every screen and in no sound cut.
_TRIES = 3
# Runs kept back to tell what a leak reads and how far ahead. One bisection takes up to five.
_FOR_DIAGNOSIS = 7
# Sound cuts are always made at these quantiles of the moments, to find what is read of other
# entities. They avoid the extremes, where a cut would compare few examples or remove few.
_QUANTILES = np.linspace(0.15, 0.85, 3)


class FutureSearch:
    def __init__(self, probe: Probe, own_row: OwnRowSearch, cutter: Cutter) -> None:
        """It leaves out the features that `own_row` has already shown to leak."""
        self._probe, self._runner = probe, probe.runner
        self._own_row, self._cutter = own_row, cutter
        self._features = [name for name in probe.features if name not in own_row.leaks]
        self._rng = np.random.default_rng(probe.runner.data.seed)
        self._dated = ~np.isnan(cutter.times) & probe.runner.baseline.given
        self._candidates: dict[str, Mask] = {}
        """For each feature, the examples on which a screen moved it, less those tried since."""
        self._first_screen: dict[str, Cut] = {}
        """For each candidate, the first screen that moved it."""
        self._within_entity = set(self._features)
        """The features that are not known to read other entities."""
        self._tries: Counter[str] = Counter()
        self.leaks: dict[str, Leak] = {}
        self.compared = np.zeros_like(self._dated)
        """The examples that were cut at their own moment."""

    @property
    def unresolved(self) -> list[str]:
        """Candidates that no run was left to try."""
        return [name for name in self._pending() if not self._tries[name]]

    def search(self) -> None:
        if not (self._features and self._dated.any()):
            return
        self._screen()
        for row in self._examples_at_quantiles():
            self._try(row)
            self._try_candidates()
        for row in self._further_examples():
            all_leak = self.leaks.keys() >= set(self._features)
            if all_leak or self._runner.runs >= self._cutter.limit - _FOR_DIAGNOSIS:
                break
            if not self.compared[row]:
                self._try(row)
        self._mark_pooled()
        self._diagnose()

    def _features_of(self, output: Output) -> list[str]:
        return [name for name in self._probe.features_of(output) if name not in self._own_row.leaks]

    def _screen(self) -> None:
        entities, times = self._cutter.entities, self._cutter.times
        if len(distinct(entities)) < 2:
            return
        waiting = self._dated.copy()
        for number in range(_SCREENS):
            # Each entity's last example is tested first, and then others at random.
            rank = -times if number == 0 else self._rng.random(len(times))
            order = np.flatnonzero(waiting)[np.argsort(rank[waiting], kind="stable")]
            _, first_of_entity = np.unique(entities[order], return_index=True)
            chosen = np.isin(np.arange(len(times)), order[first_of_entity])
            waiting &= ~chosen
            cut = self._cutter.screen(chosen)
            if output := self._run_screen(cut, "each entity cut at its own moment"):
                self.compared |= chosen
                last_tested = chosen
                for name in self._features_of(output):
                    moved = self._cutter.moved(output, name, chosen)
                    self._candidates[name] = moved | self._candidates.get(name, False)
                    if moved.any():
                        self._first_screen.setdefault(name, cut)
        if self._first_screen:
            self._find_within_entity(last_tested)

    def _run_screen(self, cut: Cut, what: str) -> Output | None:
        parts = self._cutter.parts(cut)
        if LABELS in parts:
            # To blank every entity's own label at once would leave nothing to fit on.
            parts[LABELS] &= ~self._cutter.training
        return self._cutter.run(parts, what)

    def _find_within_entity(self, tested: Mask) -> None:
        """Cuts half of the entities. A feature that moves in the other half reads across entities."""
        half = self._rng.random(len(tested))[self._cutter.entities] < 0.5
        cut = self._cutter.screen(tested & half)
        if output := self._run_screen(cut, "half of the entities cut"):
            for name in self._features:
                if self._cutter.moved(output, name, ~half).any():
                    self._within_entity.discard(name)

    def _examples_at_quantiles(self) -> Ints:
        """One example for each distinct moment at `_QUANTILES`, with the middle one first."""
        times, held_out = self._cutter.times, self._dated & ~self._cutter.training
        rows = np.flatnonzero(held_out if held_out.any() else self._dated)
        rows = rows[np.argsort(times[rows], kind="stable")]
        rows = rows[(_QUANTILES * len(rows)).astype(int)]
        rows = rows[np.unique(times[rows], return_index=True)[1]]
        from_middle = np.abs(np.arange(len(rows)) - len(rows) // 2)
        return np.asarray(rows[np.argsort(from_middle)])

    def _further_examples(self) -> Ints:
        """The examples on which to spend any runs that are left.

        Those with the rarest missing values come first, since filling them is a common way to read
        the future.
        """
        frame = self._runner.examples
        # This noise is less than any missing value adds, so it only breaks ties.
        rarity = self._rng.random(len(frame)) / len(frame) ** 2
        for column in frame.columns:
            missing = np.asarray(frame[column].is_null(nan_is_null=True))
            rarity += missing / max(1, missing.sum())
        rows = np.flatnonzero(self._dated & ~self.compared & ~self._cutter.training)
        # An example costs no run if it was compared meanwhile, or if its cut takes nothing. Ten for
        # each run allows for that, without working out a cut for every example of a large table.
        return rows[np.argsort(-rarity[rows])][: 10 * self._cutter.limit]

    def _pending(self) -> list[str]:
        return [
            name
            for name, rows in self._candidates.items()
            if rows.any() and name not in self.leaks and self._tries[name] < _TRIES
        ]

    def _try_candidates(self) -> None:
        """Each run is made at the example that tries the most candidates."""
        while pending := self._pending():
            # Only the order matters. A candidate counts a tenth as much after each try, so that
            # untried ones come first. A training row counts half, since its cut takes less.
            weights = sum(self._candidates[name] * 0.1 ** self._tries[name] for name in pending)
            weights = weights * np.where(self._cutter.training, 0.5, 1)
            tie_breaker = self._rng.uniform(1, 1.001, len(self._dated))
            row = int(np.argmax(weights * tie_breaker))
            if not self._try(row):
                return
            for name in pending:
                if self._candidates[name][row]:
                    self._tries[name] += 1
                    self._candidates[name][row] = False

    def _try(self, row: int) -> bool:
        """Makes a sound cut at the example's moment, records any leaks, and says whether it ran."""
        cutter, cut = self._cutter, self._cutter.sound(row)
        reserve = _FOR_DIAGNOSIS if self.leaks and not self.unresolved else 0
        if not (output := cutter.run(cutter.parts(cut), "all cut at one moment", reserve)):
            return False
        self.compared |= cut.tested & (cutter.times == cutter.times[row])
        other_entities = cutter.entities != cutter.entities[row]
        for name in self._features_of(output):
            moved = cutter.moved(output, name, cut.tested)
            if not moved.any():
                continue
            if cutter.training[row] and self._runner.moved(output, name)[other_entities].any():
                continue  # A fit on the training rows moves them all when one is cut, which is fair.
            # The nearer an example is to the cut, the more of what it could not know was taken.
            shown = row if moved[row] else np.flatnonzero(moved)[cutter.times[moved].argmax()]
            leak = self.leaks.setdefault(name, Leak(name, int(shown), output, moved, cut))
            leak.rows |= moved
        return True

    def _mark_pooled(self) -> None:
        """Only a feature that is known to read no label can count as pooled."""
        if not self._own_row.screened:
            return
        reads_labels = self._own_row.candidates
        label_free = [leak for name, leak in self.leaks.items() if name not in reads_labels]
        for leak in pooled(label_free, self._cutter):
            leak.pooled, leak.parts = True, [EXAMPLE_ROWS]

    def _diagnose(self) -> None:
        for name in find_parts_read(list(self.leaks.values()), self._cutter):
            del self.leaks[name]
            self._tries[name] = _TRIES
        if self._runner.data.examples.moment.scale is Scale.NUMBER:
            return  # Such times have no days to count.
        cuts: dict[Leak, Cut] = {}
        for name, leak in self.leaks.items():
            if leak.cut and leak.parts != [LABELS] and not leak.pooled:
                # A screen tests more examples, and is sound for what reads only its own entity.
                screen = self._first_screen.get(name)
                cuts[leak] = screen if screen and name in self._within_entity else leak.cut
        measure_reach(cuts, self._cutter)

"""Finds features that read the future: cheap runs name candidates, and only sound runs convict."""

from collections import Counter

import numpy as np

from knowable.stats.variables import Mask

from .comparing import Output, renumbered
from .controls import Probe
from .convictions import DAYS_AHEAD, Conviction
from .cuts import Cut, Cutter, Part
from .own_row import OwnRowSearch
from .pooling import pooled
from .runs import EXAMPLES

# Each screen tests one example of every entity.
_SCREENS = 4
# Sound cuts at an early, a middle and a late moment, for what is read of other entities.
_SHARED = 3
# Sound cuts for a candidate. What is fitted on the training rows fails every screen and passes these.
_TRIES = 3
# Runs kept back to tell what a convicted feature reads, and how far ahead.
_FOR_SHRINKING = 7


class FutureSearch:
    def __init__(self, probe: Probe, own_row: OwnRowSearch, limit: int) -> None:
        """It leaves out what `own_row` has convicted, and stops once the code has run `limit` times."""
        self._probe, self._runner, self._own_row = probe, probe.runner, own_row
        self._features = [name for name in probe.features if name not in own_row.convictions]
        self._cutter, self._limit = Cutter(probe.runner), limit
        self._rng = np.random.default_rng(probe.runner.data.seed)
        self._dated = ~np.isnan(self._cutter.times) & probe.runner.whole.given
        self._candidates: dict[str, Mask] = {}
        self._screens: list[tuple[Cut, set[str]]] = []
        self._local = set(self._features)
        self._tries: Counter[str] = Counter()
        self.convictions: dict[str, Conviction] = {}
        self.compared = np.zeros(len(self._dated), dtype=bool)
        """The examples that were cut at their own moment."""
        self.removed_records = False
        self.ran_out = False
        """Whether a run was wanted when none was left."""

    @property
    def unresolved(self) -> list[str]:
        """Candidates that the budget did not let be tried."""
        return [name for name in self._pending() if not self._tries[name]]

    def search(self) -> None:
        if not (self._features and self._dated.any()):
            return
        self._screen()
        for row in self._shared_moments():
            self._try(row)
            self._confirm()
        for row in self._further_moments():
            all_convicted = self.convictions.keys() >= set(self._features)
            if all_convicted or self._runner.runs >= self._limit - _FOR_SHRINKING:
                break
            if not self.compared[row]:
                self._try(row)
        self._find_pooled()
        for conviction in list(self.convictions.values()):
            self._name_the_source(conviction)
        self._measure_reach()

    def _run(self, parts: dict[Part, Mask], what: str, spare: int = 0) -> Output | None:
        if not parts:
            return None
        if self._runner.runs >= self._limit - spare:
            self.ran_out = True
            return None
        if not (output := self._runner.run(self._cutter.edits(parts), what)):
            return None
        if self._cutter.blanks_labels and self._drops_unlabelled(parts, output):
            self._cutter.blanks_labels = False
            return self._run(parts, what, spare)
        self.removed_records |= any(table != EXAMPLES for table, _ in parts)
        return output

    def _drops_unlabelled(self, parts: dict[Part, Mask], output: Output) -> bool:
        """To leave out the examples that have no label is no leak."""
        if (EXAMPLES, "labels") not in parts:
            return False
        unlabelled = parts[EXAMPLES, "labels"] & output.given & self._runner.whole.returned
        return bool((unlabelled & ~output.returned).any())

    def _features_of(self, output: Output) -> list[str]:
        return [n for n in self._probe.features_of(output) if n not in self._own_row.convictions]

    def _screen(self) -> None:
        entities, times = self._cutter.entities, self._cutter.times
        if len(np.unique(entities)) < 2:
            return
        waiting = self._dated.copy()
        for screen in range(_SCREENS):
            # The last example first, then others at random.
            rank = -times if screen == 0 else self._rng.random(len(times))
            order = np.flatnonzero(waiting)[np.argsort(rank[waiting], kind="stable")]
            chosen = np.isin(
                np.arange(len(times)), order[np.unique(entities[order], return_index=True)[1]]
            )
            waiting &= ~chosen
            cut = self._cutter.each_at_its_own(chosen)
            if output := self._run(self._unlabelled(cut), "each entity cut at its own moment"):
                self.compared |= chosen
                moved = {
                    name: self._moved(output, name, chosen) for name in self._features_of(output)
                }
                self._screens.append((cut, {name for name in moved if moved[name].any()}))
                for name, rows in moved.items():
                    self._candidates[name] = rows | self._candidates.get(name, False)
        if self._screens and any(names for _, names in self._screens):
            self._find_local(self._screens[-1][0])

    def _unlabelled(self, cut: Cut) -> dict[Part, Mask]:
        """What a screen takes. Blanking every entity's own label at once would leave nothing to fit on."""
        parts = self._cutter.parts(cut)
        if self._cutter.training is not None and (EXAMPLES, "labels") in parts:
            parts[EXAMPLES, "labels"] &= ~self._cutter.training
        return parts

    def _find_local(self, screen: Cut) -> None:
        """Which features read only their own entity: the others move where nothing of theirs was cut."""
        half = self._rng.random(len(self._dated))[self._cutter.entities] < 0.5
        cut = self._cutter.each_at_its_own(screen.watched & half)
        if output := self._run(self._unlabelled(cut), "half of the entities cut"):
            self._local = {n for n in self._features if not self._moved(output, n, ~half).any()}

    def _moved(self, output: Output, feature: str, rows: Mask) -> Mask:
        moved = self._runner.moved(output, feature) & rows
        if moved.any() and renumbered(self._runner.whole, output, feature, output.given):
            return np.zeros_like(moved)
        return moved

    def _shared_moments(self) -> list[int]:
        training, times = self._cutter.training, self._cutter.times
        held_out = self._dated if training is None else self._dated & ~training
        rows = np.flatnonzero(held_out if held_out.any() else self._dated)
        rows = rows[np.argsort(times[rows], kind="stable")]
        places = rows[(np.linspace(0.15, 0.85, _SHARED) * len(rows)).astype(int)]
        chosen = places[np.unique(times[places], return_index=True)[1]]
        return [
            int(row)
            for row in chosen[np.argsort(np.abs(np.arange(len(chosen)) - len(chosen) // 2))]
        ]

    def _further_moments(self) -> list[int]:
        """First those with the rarest gaps in their input, since filling a gap is where a leak can hide."""
        frame, training = self._runner.frames[EXAMPLES], self._cutter.training
        rarity = self._rng.random(len(self._dated)) / len(self._dated) ** 2
        for column in frame.table.columns:
            gaps = np.asarray(frame[column].is_null(nan_is_null=True))
            rarity += gaps / max(1, gaps.sum())
        rows = np.flatnonzero(
            self._dated & ~self.compared & (True if training is None else ~training)
        )
        return [int(row) for row in rows[np.argsort(-rarity[rows])][: 10 * self._limit]]

    def _pending(self) -> list[str]:
        return [
            name
            for name, rows in self._candidates.items()
            if rows.any() and name not in self.convictions and self._tries[name] < _TRIES
        ]

    def _confirm(self) -> None:
        while pending := self._pending():
            weights = sum(self._candidates[name] * 0.1 ** self._tries[name] for name in pending)
            if self._cutter.training is not None:
                weights = weights * np.where(self._cutter.training, 0.5, 1)
            row = int(np.argmax(weights * self._rng.uniform(1, 1.001, len(self._dated))))
            if not self._try(row):
                return
            for name in (name for name in pending if self._candidates[name][row]):
                self._tries[name] += 1
                self._candidates[name][row] = False

    def _try(self, row: int) -> bool:
        cut, times = self._cutter.sound(row), self._cutter.times
        spare = _FOR_SHRINKING if self.convictions and not self.unresolved else 0
        if not (output := self._run(self._cutter.parts(cut), "all cut at one moment", spare)):
            return False
        self.compared |= cut.watched & (times == times[row])
        for name in self._features_of(output):
            moved = self._moved(output, name, cut.watched)
            if not moved.any() or self._is_fitted(output, name, row):
                continue
            if name in self.convictions:
                self.convictions[name].rows |= moved
                continue
            # The nearer to the cut, the more nearly all of the unknowable was taken.
            shown = row if moved[row] else int(np.flatnonzero(moved)[times[moved].argmax()])
            self.convictions[name] = Conviction(name, shown, output, moved, cut)
        return True

    def _is_fitted(self, output: Output, feature: str, row: int) -> bool:
        """Something fitted on the training rows moves them all when one is cut, and that is fair."""
        cutter = self._cutter
        if cutter.training is None or not cutter.training[row]:
            return False
        return bool(
            self._runner.moved(output, feature)[cutter.entities != cutter.entities[row]].any()
        )

    def _find_pooled(self) -> None:
        if not self._own_row.screened:
            return
        label_free = [
            c for name, c in self.convictions.items() if name not in self._own_row.candidates
        ]
        for conviction in pooled(label_free, self._runner.whole, self._cutter, self._run):
            conviction.pooled, conviction.parts = True, [(EXAMPLES, "rows")]

    def _name_the_source(self, conviction: Conviction) -> None:
        """Takes one part at a time, for all the features that the same cut convicted."""
        if conviction.parts or not (cut := conviction.cut):
            return
        parts = self._cutter.parts(cut)
        alike = [other for other in self.convictions.values() if other.cut is cut]
        for place, (part, rows) in enumerate(parts.items()):
            if not (waiting := [other for other in alike if not other.parts]):
                break
            output = self._run({part: rows}, "one part cut", 2) if len(parts) > 1 else None
            for other in waiting:
                if not output:
                    other.parts = list(parts)[place:]
                elif self._runner.moved(output, other.feature)[other.row]:
                    other.parts, other.output = [part], output
            if part[1] == "ends" and (readers := [c for c in waiting if part in c.parts]):
                self._acquit_if_only_open(readers, part, cut)
        for other in alike:
            other.parts = other.parts or list(parts)

    def _acquit_if_only_open(self, readers: list[Conviction], ends: Part, cut: Cut) -> None:
        """That a stay has not ended yet is known. Code may tell so from an end that is after the moment."""
        rest = self._cutter.parts(cut)
        source, rows = ends[0], rest.pop(ends)
        sooner_edits = self._cutter.with_ends_moved(source, rows, {}, later=False)
        # All else stays cut, since the feature may read that as well.
        later_edits = self._cutter.with_ends_moved(source, rows, rest, later=True)
        if not (sooner_edits and later_edits):
            return
        sooner = self._runner.run(sooner_edits, "end times moved back")
        later = self._runner.run(later_edits, "end times moved on")
        if not (sooner and later):
            return
        for reader in readers:
            if not self._moved(sooner, reader.feature, cut.watched).any():
                continue
            if not self._moved(later, reader.feature, cut.watched).any():
                del self.convictions[reader.feature]
                self._tries[reader.feature] = _TRIES

    def _measure_reach(self) -> None:
        """A bisection for each feature, in which they share their runs."""
        cuts: dict[Conviction, Cut] = {}
        for found in self.convictions.values():
            screen = next((cut for cut, names in self._screens if found.feature in names), None)
            only_labels = found.parts == [(EXAMPLES, "labels")]
            if found.cut and self._cutter.counts_days and not (only_labels or found.pooled):
                cuts[found] = screen if screen and found.feature in self._local else found.cut
        while unsettled := [found for found in cuts if found.within - found.beyond > 1]:
            first = unsettled[0]
            cut, middle = (
                cuts[first],
                (first.beyond + first.within) // 2 if first.beyond >= 0 else 0,
            )
            parts = self._cutter.parts(cut, DAYS_AHEAD[middle])
            output = self._run(parts, "cut some days later") if parts else self._runner.whole
            if not output:
                return
            for found in (
                found
                for found in unsettled
                if cuts[found] is cut and found.beyond < middle < found.within
            ):
                if self._moved(output, found.feature, cut.watched).any():
                    found.beyond = middle
                else:
                    found.within = middle
        for found, cut in cuts.items():
            # It stopped changing only because there was nothing more to take.
            bounded = 0 < found.within < len(DAYS_AHEAD)
            if (
                bounded
                and not self._cutter.parts(cut, DAYS_AHEAD[found.within]).keys() & found.parts
            ):
                found.beyond, found.within = len(DAYS_AHEAD) - 1, len(DAYS_AHEAD)

"""Plans the sides or folds of a split: at random by cluster, or at cut-offs in time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from knowable.errors import InputError
from knowable.findings import Text, Value, in_words, sentences
from knowable.splitting.assignment import assign_groups, settle_spanning
from knowable.splitting.clusters import Clusters
from knowable.stats.variables import Floats, Fold, Ints
from knowable.study import Claim
from knowable.tables import Data
from knowable.tables.embargo import deadline
from knowable.tables.in_memory import labels_surely_known, moments, on_each_row, whole_target

# The reasons why a row is on no side. They are negative, since sides are numbered from 0.
UNPLACEABLE, PURGED, SPANNING, BRIDGING, IN_GAP = -1, -2, -3, -4, -5
SET_ASIDE = {
    UNPLACEABLE: "no identifier or no time",
    PURGED: "a label that reaches into a later side",
    SPANNING: "an entity, group or copy that is on another side",
    BRIDGING: "an entity or copy that bridges two groups",
    IN_GAP: "a window that overlaps another block of its series",
}
# If the best cut-off leaves an unusable side, this many others are tried, evenly spread.
_CUTS_TRIED = 60
# Assignment is nearly greedy, so if this many seeds fail then more are unlikely to succeed.
_SEEDS_TRIED = 10
# These three are judgements: lower returns splits unlike what was asked for, and higher refuses
# tables with large clusters. A side is too small with under this share of the rows asked for...
_TINY_SHARE = 0.1
# ...or with under this share, if it also has too few rows for a steady score.
_SMALL_SHARE = 0.25
_FEW_ROWS = 30
# Of many classes, a side may lack one so rare that its share would be under two rows.
_FEWEST_DUE = 2


def claim_of(data: Data) -> Claim:
    """The declared claim, or else the one that the declared columns suggest."""
    examples, study = data.examples, data.study
    only_time = examples.time_column and not (examples.entity or study.moment.shifted)
    claim = study.claim or (Claim.LATER_TIMES if only_time else Claim.NEW_ENTITIES)
    if claim.later and not examples.time_column:
        raise InputError(f"The claim {claim} needs examples.time (--time) to split on.")
    if claim.later and study.moment.shifted:
        why = "the dates are shifted for each entity"
        raise InputError(f"The claim {claim} cannot be honoured, since {why}.")
    return claim


class Timing(NamedTuple):
    """For each row, in microseconds."""

    starts: Floats
    ends: Floats
    """The last microsecond of the moment itself, which for a date is a day after its start."""
    label_ends: Floats
    """When the row's horizon has surely passed, and its label is known."""
    deadlines: Floats
    """If the row is tested, every training label must be known by then. See `tables/embargo.py`."""


@dataclass(frozen=True, eq=False)
class Planner:
    claim: Claim
    clusters: Ints
    """For a row that can be on no side, the reason instead."""
    kept_whole: tuple[Value, ...]
    strata: Ints
    classes: Floats | None
    """Each row's class, if the target has classes."""
    timing: Timing
    seed: int

    def take(self, rows: Ints) -> "Planner":
        return replace(
            self,
            clusters=self.clusters[rows],
            strata=self.strata[rows],
            classes=None if self.classes is None else self.classes[rows],
            timing=Timing(*(times[rows] for times in self.timing)),
        )

    def sides(self, shares: Sequence[float], *, pooled: bool = False) -> Ints:
        """Each row's side, as a position in `shares`, or the reason why it is set aside.

        Folds are `pooled` into one score, so a single fold may lack a class.
        """
        wanted = np.array(shares) / sum(shares)
        if self.claim.later:
            attempts = (self._in_time(cuts, wanted) for cuts in self._cuts(wanted))
            return self._first_usable(attempts, wanted, pooled=pooled)
        if (count := len(np.unique(self.clusters[self.clusters >= 0]))) < len(wanted):
            says = "{sides} sides cannot be made from {n:inseparable set} of rows{why}."
            raise _impossible(Text(says, sides=len(wanted), n=count, why=self._constraint))
        attempts = (self._at_random(wanted, self.seed + retry) for retry in range(_SEEDS_TRIED))
        return self._first_usable(attempts, wanted, pooled=pooled)

    def folds(self, count: int) -> list[Fold]:
        """Pairs of training and test rows. Under a later claim, each trains on all that precedes it."""
        if not self.claim.later:
            sides = self.sides([1] * count, pooled=True)
            tests = (sides == fold for fold in range(count))
            return [(np.flatnonzero((sides >= 0) & ~test), np.flatnonzero(test)) for test in tests]
        cuts = [*next(self._cuts(np.full(count + 1, 1 / (count + 1)))), np.inf]
        folds = []
        for k in range(count):
            rows = np.flatnonzero(self.timing.starts < cuts[k + 1])
            period, shares = self.take(rows), np.array([k + 1, 1]) / (k + 2)
            sides = period._in_time(np.array(cuts[k : k + 1]), shares)
            period._first_usable([sides], shares, pooled=True)
            folds.append((rows[sides == 0], rows[sides == 1]))
        return folds

    @property
    def _constraint(self) -> Text | str:
        return Text(": {kept} must stay whole", kept=self.kept_whole) if self.kept_whole else ""

    def _at_random(self, shares: Floats, seed: int) -> Ints:
        sides, placed = self.clusters.copy(), self.clusters >= 0
        sides[placed] = assign_groups(self.clusters[placed], self.strata[placed], shares, seed)
        return sides

    def _cuts(self, shares: Floats) -> Iterator[Floats]:
        """The times at which the later sides start: the best first, then others to fall back on."""
        times, counts = np.unique(self.timing.starts[self.clusters >= 0], return_counts=True)
        if len(times) < len(shares):
            says = "{sides} sides cannot be made from {n:distinct time}, since a tie is never cut."
            raise _impossible(Text(says, sides=len(shares), n=len(times)))
        earlier = (counts.cumsum() - counts) / counts.sum()
        places: list[int] = []
        for left, goal in zip(range(len(shares) - 1, 0, -1), shares.cumsum(), strict=False):
            nearest = int(np.abs(earlier - goal).argmin())
            # Each cut comes after the last, and leaves a time for each side that is still to come.
            places.append(min(max(nearest, places[-1] + 1 if places else 1), len(times) - left))
        yield times[places]
        if len(shares) == 2:
            spread = np.unique(np.linspace(1, len(times) - 1, _CUTS_TRIED).astype(int))
            yield from (times[[place]] for place in spread[np.argsort(np.abs(spread - places[0]))])

    def _in_time(self, cuts: Floats, shares: Floats) -> Ints:
        timing = self.timing
        sides = np.searchsorted(cuts, timing.starts, side="right")
        deadlines = [timing.deadlines[timing.starts >= cut].min(initial=np.inf) for cut in cuts]
        straddles_a_cut = timing.ends >= np.append(cuts, np.inf)[sides]
        known_too_late = timing.label_ends > np.append(deadlines, np.inf)[sides]
        sides[straddles_a_cut | known_too_late] = PURGED
        sides = np.where(self.clusters < 0, self.clusters, sides)
        if len(placed := np.flatnonzero(sides >= 0)):
            keeps = settle_spanning(self.clusters[placed], sides[placed], shares, self.seed)
            sides[placed[keeps != sides[placed]]] = SPANNING
        return sides

    def _first_usable(self, attempts: Iterable[Ints], shares: Floats, *, pooled: bool) -> Ints:
        faults = []
        for sides in attempts:
            if not (fault := self._fault(sides, shares, pooled=pooled)):
                return sides
            faults.append(fault)
        advice = "Ask for fewer folds or a larger share, or bring a longer period or more entities."
        raise _impossible(sentences(faults[0], Text(advice)))

    def _fault(self, sides: Ints, shares: Floats, *, pooled: bool) -> Text | None:
        """Why no score could be taken from these sides."""
        sizes = np.bincount(sides[sides >= 0], minlength=len(shares))
        if not sizes.all():
            why = tuple(SET_ASIDE[reason] for reason in SET_ASIDE if reason in sides)
            says = "A side would be empty once the rows with {why} are set aside."
            return Text(says, why=why)
        due = shares * sizes.sum()
        tiny = (sizes < _TINY_SHARE * due) | ((sizes < _SMALL_SHARE * due) & (sizes < _FEW_ROWS))
        # An early period that only trains may be short.
        if pooled and self.claim.later:
            tiny[0] = False
        if tiny.any():
            side = int(tiny.argmax())
            says = "A side would have only {n:row}, where {due} were asked for{why}."
            return Text(says, n=int(sizes[side]), due=round(due[side]), why=self._constraint)
        if not pooled and self._lacks_a_class(sides, shares):
            return Text("A side would lack a class of the target{why}.", why=self._constraint)
        return None

    def _lacks_a_class(self, sides: Ints, shares: Floats) -> bool:
        if self.classes is None:
            return False
        labels, counts = np.unique(self.classes[~np.isnan(self.classes)], return_counts=True)
        for side, share in enumerate(shares):
            needed = labels if len(labels) == 2 else labels[counts * share >= _FEWEST_DUE]
            if not np.isin(needed, self.classes[sides == side]).all():
                return True
        return False


def plan(data: Data, claim: Claim, found: Clusters) -> Planner:
    timing = _timing(data)
    numbers = np.where(found.bridging, BRIDGING, found.numbers)
    numbers[found.in_gap] = IN_GAP
    numbers[found.unknown | np.isnan(timing.starts)] = UNPLACEABLE
    strata, classes = np.zeros(len(numbers), dtype=np.intp), None
    if data.examples.target:
        target = whole_target(data)
        strata, classes = target.strata(), target.y if target.has_classes else None
    return Planner(claim, numbers, found.kept_whole, strata, classes, timing, data.seed)


def _timing(data: Data) -> Timing:
    examples, study = data.examples, data.study
    if not examples.time_column:
        return Timing(*np.zeros((4, examples.count)))
    starts = moments(data)
    ends = on_each_row(data, f"{examples.moment.at} + {examples.moment.width}")
    if study.outcome.horizon is None:
        # There is no embargo, and it is enough that the moments themselves are in order.
        return Timing(starts, ends, label_ends=ends, deadlines=starts)
    boundary = study.moment.boundary
    deadlines = on_each_row(data, deadline(examples.moment, boundary))
    return Timing(starts, ends, labels_surely_known(data, boundary), deadlines)


def _impossible(why: Text) -> InputError:
    return InputError(f"No such split exists. {in_words(why)}")

"""Plans the sides or folds of a split: at random by cluster, by site, or at cut-offs in time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from knowable.errors import InputError
from knowable.findings import Text, Value, in_words, sentences
from knowable.splitting.assignment import assign_groups, settle_spanning
from knowable.splitting.by_site import rows_tying_sides, site_assignments
from knowable.stats.variables import Floats, Fold, Ints, distinct
from knowable.study import Claim
from knowable.tables.follow_up_ends import CENSOR_INSTEAD
from knowable.tables.tiny_sides import is_a_remnant, is_tiny

# The reasons why a row is on no side. They are negative, since sides are numbered from 0.
UNPLACEABLE, PURGED, SPANNING, BRIDGING, IN_GAP, TIED, NO_SITE = -1, -2, -3, -4, -5, -6, -7
EXTERNAL = -8
"""Stands in for a side on the rows of an external set, which keep their own."""
SET_ASIDE = {
    UNPLACEABLE: "no identifier or no time",
    PURGED: "a label that reaches into a later side",
    SPANNING: "an entity, group or copy that is on another side",
    BRIDGING: "an entity or copy that bridges two groups",
    IN_GAP: "a window that overlaps another block of its series",
    TIED: "an entity, group, site or copy that an external set has",
    NO_SITE: "no site",
}
# The usual share and number, at which each model still trains on four fifths of the rows.
USUAL_TEST_SIZE = 0.2
_USUAL_FOLDS = 5
# Up to so many sites, each is a fold. Beyond it the fits add up, and most sites are too small to score.
_MOST_SITES_LEFT_OUT = 20
_FOLDS_OF_MANY_SITES = 10
# If the best cut-off leaves an unusable side, this many others are tried, evenly spread.
_CUTS_TRIED = 60
# Assignment is nearly greedy, so if this many seeds fail then more are unlikely to succeed.
_SEEDS_TRIED = 10
# Of many classes, a side may lack one so rare that its share would be under two rows.
_FEWEST_DUE = 2


class NoSplitError(InputError):
    """No split of these rows honours the claim."""

    def __init__(self, message: str, why: Text | None = None) -> None:
        super().__init__(message)
        self.why = why


class Timing(NamedTuple):
    """For each row, in microseconds."""

    starts: Floats
    ends: Floats
    """The last microsecond of the moment itself, which for a date is a day after its start."""
    label_ends: Floats
    """When the row's horizon and its own follow-up have surely passed, and its label is known."""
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
    sites: Ints | None = None
    """Each row's site, if whole sites are held out. The `groupings` are then parted where they must be."""
    groupings: tuple[Ints, ...] = ()
    """What the clusters are joined from."""
    external_deadline: float = np.inf
    """Under a later claim, when every label that trains for the external sets must be known."""
    by_follow_up: bool = False
    """Whether each row's own follow-up decides if its label reaches into a later side."""
    hint: Text | None = None
    """What to declare, if rows seem to be set aside only because each site numbers its own entities."""

    def take(self, rows: Ints) -> "Planner":
        return replace(
            self,
            clusters=self.clusters[rows],
            strata=self.strata[rows],
            classes=None if self.classes is None else self.classes[rows],
            timing=Timing(*(times[rows] for times in self.timing)),
            sites=None if self.sites is None else self.sites[rows],
            groupings=tuple(grouping[rows] for grouping in self.groupings),
        )

    @property
    def site_count(self) -> int:
        """How many sites there are to place on the sides."""
        return 0 if self.sites is None else len(np.unique(self.sites[self.clusters >= 0]))

    @property
    def usual_folds(self) -> int:
        """How many folds to make if nobody says. Sites are left out one at a time, unless they are many."""
        if self.sites is None:
            return _USUAL_FOLDS
        count = max(self.site_count, 2)
        return count if count <= _MOST_SITES_LEFT_OUT else _FOLDS_OF_MANY_SITES

    def sides(
        self, shares: Sequence[float], *, pooled: bool = False, ends_in_test: bool = True
    ) -> Ints:
        """Each row's side, as a position in `shares`, or the reason why it is set aside.

        Folds are `pooled` into one score, so a single fold may lack a class. Unless the split
        `ends_in_test`, its last side trains for the external sets as the others do.
        """
        wanted = np.array(shares) / sum(shares)
        if np.all(self.clusters < 0):
            says = "No row is left{why}."
            raise self._impossible(Text(says, why=_once_set_aside(self.clusters)))
        if self.claim.later:
            training = len(wanted) - 1 if ends_in_test and not pooled else len(wanted)
            attempts = (self._in_time(cuts, wanted, training) for cuts in self._cuts(wanted))
            return self._first_usable(attempts, wanted, pooled=pooled)
        if self.sites is not None:
            return self._first_usable(self._by_site(self.sites, wanted), wanted, pooled=pooled)
        if (count := len(distinct(self.clusters[self.clusters >= 0]))) < len(wanted):
            says = "{sides} sides cannot be made from {n:inseparable set} of rows{why}."
            raise self._impossible(Text(says, sides=len(wanted), n=count, why=self._constraint))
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

    def caution(self, sides: Ints) -> Text | None:
        """What whoever trains on these `sides` should know."""
        return CENSOR_INSTEAD if self.by_follow_up and PURGED in sides else None

    def mended(self, sides: Ints, training: int) -> Ints | None:
        """The given `sides`, with just the rows at fault set aside. None if that is not enough.

        It is where they only share rows with an external set, for which the first `training` of them
        train, and where only transferred entities and copies tie whole sites together.
        """
        before = np.bincount(sides)
        sides = np.where(np.isin(self.clusters, [UNPLACEABLE, NO_SITE]), self.clusters, sides)
        trains = (sides >= 0) & (sides < training)
        sides[trains & (self.timing.label_ends > self.external_deadline)] = PURGED
        sides[trains & (self.clusters == TIED)] = TIED
        if not len(rows := np.flatnonzero(sides >= 0)):
            return None
        left = self.take(rows)
        whole = left.groupings if left.sites is None else [left.sites]
        if rows_tying_sides(sides[rows], whole, self.seed).any():
            return None
        if self.claim.later and not left._are_in_order(sides[rows]):
            return None
        sides[rows[rows_tying_sides(sides[rows], left.groupings, self.seed)]] = SPANNING
        after = np.bincount(sides[sides >= 0], minlength=len(before))
        return None if any(map(is_tiny, after, before)) else sides

    def without_ties(self, training: Ints) -> Ints:
        """Those of the `training` rows that may train for an external set."""
        is_late = self.timing.label_ends[training] > self.external_deadline
        reasons = np.where(is_late, PURGED, self.clusters[training])
        if is_tiny(len(left := training[reasons >= 0]), len(training)):
            says = "Training would keep only {n} of {all:row}{why}."
            why = _once_set_aside(reasons)
            raise self._impossible(Text(says, n=len(left), all=len(training), why=why))
        return left

    def _impossible(self, why: Text) -> NoSplitError:
        why = sentences(why, self.hint)
        return NoSplitError(f"No such split exists. {in_words(why)}", why)

    def _are_in_order(self, sides: Ints) -> bool:
        cuts = [self.timing.starts[sides == side].min() for side in np.unique(sides)[1:]]
        return np.array_equal(self._periods(np.sort(cuts)), sides)

    @property
    def _constraint(self) -> Text | str:
        return Text(": {kept} must stay whole", kept=self.kept_whole) if self.kept_whole else ""

    def _at_random(self, shares: Floats, seed: int) -> Ints:
        sides, placed = self.clusters.copy(), self.clusters >= 0
        sides[placed] = assign_groups(self.clusters[placed], self.strata[placed], shares, seed)
        return sides

    def _by_site(self, sites: Ints, shares: Floats) -> Iterator[Ints]:
        if self.site_count < len(shares):
            says = "{sides} sides or folds cannot be made from {n:site}"
            if EXTERNAL in self.clusters:
                says += " beside those of the external sets"
            raise self._impossible(Text(f"{says}.", sides=len(shares), n=self.site_count))
        rows = np.flatnonzero(self.clusters >= 0)
        groupings = [grouping[rows] for grouping in self.groupings]
        for assigned in site_assignments(sites[rows], self.strata[rows], shares, self.seed):
            sides, tying = self.clusters.copy(), rows_tying_sides(assigned, groupings, self.seed)
            sides[rows] = np.where(tying, SPANNING, assigned)
            yield sides

    def _cuts(self, shares: Floats) -> Iterator[Floats]:
        """The times at which the later sides start: the best first, then others to fall back on."""
        times, counts = np.unique(self.timing.starts[self.clusters >= 0], return_counts=True)
        if len(times) < len(shares):
            says = "{sides} sides cannot be made from {n:distinct time}, since a tie is never cut."
            raise self._impossible(Text(says, sides=len(shares), n=len(times)))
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

    def _periods(self, cuts: Floats) -> Ints:
        """Each row's period between the `cuts`, unless it reaches into the next."""
        timing = self.timing
        sides = np.searchsorted(cuts, timing.starts, side="right")
        deadlines = [timing.deadlines[timing.starts >= cut].min(initial=np.inf) for cut in cuts]
        straddles_a_cut = timing.ends >= np.append(cuts, np.inf)[sides]
        known_too_late = timing.label_ends > np.append(deadlines, np.inf)[sides]
        sides[straddles_a_cut | known_too_late] = PURGED
        return sides

    def _in_time(self, cuts: Floats, shares: Floats, training: int = 0) -> Ints:
        """The first `training` sides also train for the external sets."""
        sides = self._periods(cuts)
        sides[(sides < training) & (self.timing.label_ends > self.external_deadline)] = PURGED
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
        if np.sum(self.clusters == TIED) > np.sum(self.clusters >= 0):
            advice = "Check that an identifier means the same in the external sets as in the rest."
        elif self.sites is not None:
            advice = "Ask for folds, which leave out one site at a time, or bring more sites."
        elif self.by_follow_up:
            advice = "Choose the cut-off yourself, censor the earlier rows there, and declare that split."
        elif np.isfinite(self.external_deadline):
            advice = "Under this claim, training must also end before any external set starts."
        raise self._impossible(sentences(faults[0], Text(advice)))

    def _fault(self, sides: Ints, shares: Floats, *, pooled: bool) -> Text | None:
        """Why no score could be taken from these sides."""
        sizes = np.bincount(sides[sides >= 0], minlength=len(shares))
        if not sizes.all():
            return Text("A side would be empty{why}.", why=_once_set_aside(sides))
        internal = int(np.sum(sides != EXTERNAL))
        # A site is as large as it is, and a small one still adds to the pooled score.
        if pooled and self.sites is not None:
            if not is_tiny(left := int(sizes.sum()), internal):
                return None
            says = "The folds would hold only {n} of {all:row}{why}."
            return Text(says, n=left, all=internal, why=_once_set_aside(sides))
        with_tied = sizes.sum() + np.sum(sides == TIED)
        # An early period that only trains may be short.
        for side in range(1 if pooled and self.claim.later else 0, len(shares)):
            size, share = int(sizes[side]), shares[side]
            says = "A side would have only {n:row}, where {due} were asked for{why}."
            if is_tiny(size, due := share * sizes.sum()):
                return Text(says, n=size, due=round(due), why=self._constraint)
            if is_tiny(size, share * with_tied) or is_a_remnant(size, share * internal):
                why = Text(",{why}", why=_once_set_aside(sides))
                return Text(says, n=size, due=round(share * internal), why=why)
        if not pooled and self._lacks_a_class(sides, shares):
            purged = _once_set_aside(sides) if self.by_follow_up else None
            return Text(
                "A side would lack a class of the target{why}.", why=purged or self._constraint
            )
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


def _once_set_aside(sides: Ints) -> Text | None:
    why = tuple(SET_ASIDE[reason] for reason in SET_ASIDE if reason in sides)
    return Text(" once the rows with {why} are set aside", why=why) if why else None

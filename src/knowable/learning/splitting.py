"""Splits that honour a claim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from knowable.errors import InputError
from knowable.findings import Disclosure, Text, Value
from knowable.learning.clusters import clusters
from knowable.learning.dealing import deal, settle_spanning
from knowable.learning.sample import whole_target
from knowable.learning.variables import Floats, Ints
from knowable.study import Boundary, Claim
from knowable.study.durations import DAY, micros
from knowable.tables import Data

UNPLACEABLE, PURGED, SPANNING = -1, -2, -3
SET_ASIDE = {
    UNPLACEABLE: "no identifier or no time",
    PURGED: "a label that reaches into a later side",
    SPANNING: "an entity, group or copy that is on another side",
}
_QUANTILE_STRATA, _MOST_STRATA = 5, 30
_CUTS_TRIED = 60

Fold = tuple[Ints, Ints]


def claim_of(data: Data) -> Claim:
    """The declared claim, or else the one that the declared columns suggest."""
    examples = data.examples
    only_time = examples.time_column and not (examples.entity or data.study.moment.shifted)
    return data.study.claim or (Claim.LATER_TIMES if only_time else Claim.NEW_ENTITIES)


@dataclass(frozen=True, eq=False)
class Planner:
    claim: Claim
    clusters: Ints
    """Negative for a row that cannot be placed."""
    kept_whole: tuple[Value, ...]
    strata: Ints
    starts: Floats
    settles: Floats
    """The earliest moment that may be held out from each row: its own is past, its label known."""
    seed: int

    def take(self, rows: Ints) -> "Planner":
        parts = {
            name: getattr(self, name)[rows] for name in ("clusters", "strata", "starts", "settles")
        }
        return replace(self, **parts)

    def sides(self, shares: Sequence[float]) -> Ints:
        """Each row's side, as a position in `shares`, or the reason why it is set aside."""
        wanted = np.array(shares) / sum(shares)
        if self.claim.later:
            attempts = (self._in_time(cuts, wanted) for cuts in self._cuts(wanted))
            return self._first_whole(attempts, len(wanted))
        placed = self.clusters >= 0
        if (count := len(np.unique(self.clusters[placed]))) < len(wanted):
            says = "{sides} sides cannot be made from {n:inseparable set} of rows{why}."
            why = Text(": {kept} must stay whole", kept=self.kept_whole) if self.kept_whole else ""
            raise _impossible(Text(says, sides=len(wanted), n=count, why=why))
        sides = np.full(len(placed), UNPLACEABLE)
        sides[placed] = deal(self.clusters[placed], self.strata[placed], wanted, self.seed)
        return sides

    def folds(self, count: int) -> list[Fold]:
        """Pairs of training and test rows. Under a later claim, each trains on all that precedes it."""
        if not self.claim.later:
            sides = self.sides([1] * count)
            return [
                (np.flatnonzero((sides >= 0) & (sides != k)), np.flatnonzero(sides == k))
                for k in range(count)
            ]
        cuts = [*next(self._cuts(np.full(count + 1, 1 / (count + 1)))), np.inf]
        folds = []
        for k in range(count):
            rows = np.flatnonzero(self.starts < cuts[k + 1])
            sides = self.take(rows)._in_time(
                np.array(cuts[k : k + 1]), np.array([k + 1, 1]) / (k + 2)
            )
            self._first_whole(iter([sides]), 2)
            folds.append((rows[sides == 0], rows[sides == 1]))
        return folds

    def _cuts(self, shares: Floats) -> Iterator[Floats]:
        """The times at which the later sides start: the best first, then others to fall back on."""
        times, counts = np.unique(self.starts[self.clusters >= 0], return_counts=True)
        if len(times) < len(shares):
            says = "{sides} sides cannot be made from {n:distinct time}, since a tie is never cut."
            raise _impossible(Text(says, sides=len(shares), n=len(times)))
        earlier = (counts.cumsum() - counts) / counts.sum()
        places: list[int] = []
        for left, goal in zip(range(len(shares) - 1, 0, -1), shares.cumsum(), strict=False):
            nearest = int(np.abs(earlier - goal).argmin())
            places.append(min(max(nearest, places[-1] + 1 if places else 1), len(times) - left))
        yield times[places]
        if len(shares) == 2:
            spread = np.unique(np.linspace(1, len(times) - 1, _CUTS_TRIED).astype(int))
            yield from (times[[at]] for at in spread[np.argsort(np.abs(spread - places[0]))])

    def _in_time(self, cuts: Floats, shares: Floats) -> Ints:
        sides = np.searchsorted(cuts, self.starts, side="right")
        sides[self.settles > np.append(cuts, np.inf)[sides]] = PURGED
        sides[self.clusters < 0] = UNPLACEABLE
        if len(placed := np.flatnonzero(sides >= 0)):
            keeps = settle_spanning(self.clusters[placed], sides[placed], shares, self.seed)
            sides[placed[keeps != sides[placed]]] = SPANNING
        return sides

    def _first_whole(self, attempts: Iterator[Ints], count: int) -> Ints:
        reasons: set[int] = set()
        for sides in attempts:
            if len(np.unique(sides[sides >= 0])) == count:
                return sides
            reasons |= set(sides[sides < 0])
        why = tuple(SET_ASIDE[reason] for reason in SET_ASIDE if reason in reasons)
        says = "A side would be empty once the rows with {why} are set aside. "
        says += "Ask for fewer folds, or bring a longer period or more entities."
        raise _impossible(Text(says, why=why))


def plan(data: Data, claim: Claim) -> Planner:
    examples, study = data.examples, data.study
    if claim.later and not examples.time_column:
        raise InputError(f"The claim {claim} needs examples.time (--time) to split on.")
    if claim.later and study.moment.shifted:
        raise InputError(
            f"The claim {claim} cannot be honoured, since the dates are shifted for each entity."
        )
    found = clusters(data, claim)
    starts, settles = _times(data) if examples.time_column else (np.zeros(examples.count),) * 2
    numbers = np.where(found.unknown | np.isnan(starts), UNPLACEABLE, found.numbers)
    return Planner(claim, numbers, found.kept_whole, _strata(data), starts, settles, data.seed)


def _times(data: Data) -> tuple[Floats, Floats]:
    """The rule is that of `horizon-overlap`, so that a split passes the audit."""
    moment, boundary, horizon = (
        data.examples.moment,
        data.study.moment.boundary,
        data.study.outcome.horizon,
    )
    table = data.engine.arrow(
        f"SELECT moment, moment + {moment.width} FROM {data.examples.core} ORDER BY row_no"
    )
    starts, ends = (np.asarray(column).astype(float) for column in table.columns)
    if horizon is None:
        return starts, ends + 1
    moment.plus(micros(horizon))
    known = ends + micros(horizon)
    if boundary is Boundary.BEFORE_DAY and not moment.absolute:
        return starts, (known // DAY + 1) * DAY
    if boundary in (Boundary.BEFORE, Boundary.BEFORE_DAY):
        return starts, known + 1
    return starts, np.maximum(ends + 1, known - np.nanmin(ends - starts, initial=DAY))


def _strata(data: Data) -> Ints:
    if not data.examples.target:
        return np.zeros(data.examples.count, dtype=np.intp)
    y = whole_target(data).y
    if len(levels := np.unique(y)) > _MOST_STRATA or whole_target(data).kind == "regression":
        levels = np.nanquantile(y, np.linspace(0, 1, _QUANTILE_STRATA + 1)[1:])
    return np.searchsorted(levels, y)


def _impossible(why: Text) -> InputError:
    return InputError(f"No such split exists. {Disclosure(show_ids=True).words(why)}")

"""Decides what the search for a feature's recipe has shown."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto

from knowable.engines import Column
from knowable.findings import Text
from knowable.study import Boundary
from knowable.study.recipes import Where
from knowable.tables import Data
from knowable.tables.events import Events
from knowable.tables.recipes import Reach
from knowable.tables.words import tokens

from .chance import is_beyond_chance
from .guesses import name_suggests_records
from .search import FEW_ROWS, Search
from .trials import Fit, Leeway, Trial, compare
from .unfinished import Unfinished, unfinished_cell
from .wording import describe_trial

# A near match may miss only this many rows for each that lacks the column's commonest value. A
# sparse column would otherwise be nearly matched by any recipe that is mostly 0. The share is a
# judgement: lower loses rare flags with a few odd cells.
_MOST_UNUSUAL_MISSED = 0.2
# With codes that were found, a late reading must mend this many rows for each that it misses. A
# neighbouring code, such as the end of a visit for its start, mends a few by reading later.
_CLEARLY_MORE = 5


class Outcome(IntEnum):
    """Where two sources each give a feature, the earlier outcome counts."""

    HONEST = auto()
    """Records within the boundary give every row."""
    EITHER = auto()
    """They do so only with leeway that a late reading does not need."""
    LATE = auto()
    """Only a late reading gives every row."""
    UNFINISHED = auto()
    """Timely records give every row, but from a cell that may have been filled in later."""
    LATE_PERHAPS = auto()
    """A late reading gives all but a few rows, or too few rows to rule out a coincidence."""
    NEARLY_HONEST = auto()
    """Records within the boundary give all but a few rows."""
    PARTLY_FOUND = auto()
    """They do so with codes that were found from its values, which may be incomplete."""
    DIFFERENT = auto()
    """Nothing gives the feature, not even its declared recipe."""


@dataclass(frozen=True, eq=False)
class Recognised:
    """What the search in one source has shown about one feature."""

    column: Column
    events: Events
    boundary: Boundary
    outcome: Outcome
    fit: Fit
    """The fit of the recipe that the outcome is about."""
    as_it_stood: Fit
    """The fit of the same recipe within the boundary."""
    unfinished: Unfinished | None = None

    @property
    def is_settled(self) -> bool:
        """Whether no other source could give a better account. One diagnosis may imply one drug."""
        found = self.fit.trial.found
        return self.outcome is Outcome.HONEST and (
            not found or found.is_named or self.events.spec.static
        )

    @property
    def rank(self) -> tuple[Outcome, int, bool, int]:
        """Of the accounts that several sources give, the lowest counts."""
        found = self.fit.trial.found
        is_unnamed = bool(found and not found.is_named)
        return self.outcome, self.fit.misses, is_unnamed, found.groups if found else 0

    @property
    def in_words(self) -> Text:
        return describe_trial(self.fit.trial, self.events.name, self.where, self.fit.trial.window)

    @property
    def where(self) -> Where:
        if self.fit.trial.where:
            return self.fit.trial.where
        spec = self.events.examples.bins.get(self.column)
        return spec.where if spec else {}


def outcomes_of(data: Data, events: Events, searches: Sequence[Search]) -> Iterator[Recognised]:
    as_it_stood = _within_the_boundary(events, searches)
    for search in searches:
        if judged := _judge(events, search, as_it_stood):
            outcome, fit = judged
            stood = as_it_stood.get(fit) or search.best
            column = search.feature.column
            result = Recognised(column, events, search.boundary, outcome, fit, stood or fit)
            yield _unless_unfinished(data, result) if outcome is Outcome.HONEST else result


def _unless_unfinished(data: Data, result: Recognised) -> Recognised:
    events, spec = result.events, result.events.examples.bins.get(result.column)
    is_sorted = bool(spec and spec.is_known_in_time)
    cell = unfinished_cell(
        data, events, result.fit.trial.recipe, result.where, is_vouched_for=is_sorted
    )
    return replace(result, outcome=Outcome.UNFINISHED, unfinished=cell) if cell else result


def _within_the_boundary(events: Events, searches: Sequence[Search]) -> dict[Fit, Fit]:
    """For each best fit that is late, the fit of the recipe as it should have been.

    Each also gets a twin that starts where it does and ends at the boundary. If the twin does as
    well, the reach past the boundary found no record that mattered, and is no fault.
    """
    late = [(s, s.best) for s in searches if s.best and s.is_late(s.best) and s.is_near(s.best)]
    # Where only rare codes give the rows that a late reading explains, they show no loose rows.
    late += [(s, s.rival) for s in searches if s.rival and s.best and not len(s.best.affected)]
    trials = []
    for search, fit in late:
        trial = replace(fit.trial, presence=None)
        recipe = replace(trial.recipe, reach=Reach("allowed", search.boundary))
        stated = search.declared or replace(trial, recipe=replace(recipe, lookback=trial.window))
        # The end of a stay may lie before the moment.
        recipe = replace(recipe, until=trial.recipe.reach.mark or recipe.until)
        twin = replace(trial, recipe=recipe, window=recipe.lookback)
        trials += [(search.feature, replace(stated, fill=fit.fill)), (search.feature, twin)]
    fits = compare(events, trials)
    as_it_stood = {}
    for search, fit in late:
        as_it_stood[fit] = next(fits)
        search.fits += [as_it_stood[fit], next(fits)]
    return as_it_stood


def _judge(
    events: Events, search: Search, as_it_stood: Mapping[Fit, Fit]
) -> tuple[Outcome, Fit] | None:
    if not (best := search.best):
        return None
    if search.declared:
        return _judge_declared(search, best)
    if search.rival and is_beyond_chance(search, search.rival, events.name):
        return Outcome.EITHER, search.rival
    late, is_sure = search.is_late(best), is_beyond_chance(search, best, events.name)
    if best.misses:
        most = max(1, _MOST_UNUSUAL_MISSED * len(search.unusual))
        if not search.is_near(best) or best.misses > most or not is_sure:
            return None
        if not (late or best.trial.found) and not _is_named_after(search, best.trial, events):
            # Among so many recipes, one often comes close to a flag that has another source.
            return None
        if best.trial.found and not (
            late and as_it_stood[best].misses > _CLEARLY_MORE * best.misses
        ):
            # The search may lack a code or a rule for outliers, which is no fault of the feature.
            return Outcome.PARTLY_FOUND, as_it_stood.get(best, best)
        return Outcome.LATE_PERHAPS if late else Outcome.NEARLY_HONEST, best
    if is_sure and late and best.trial.found and as_it_stood[best].misses <= FEW_ROWS:
        # Those few may have an earlier record with a rare code, which the search did not find.
        return Outcome.LATE_PERHAPS, best
    if is_sure:
        return Outcome.LATE if late else Outcome.HONEST, best
    # A small table cannot rule out a coincidence. A plain match that the name suggests still counts.
    suggestive = not best.trial.found and name_suggests_records(search.feature.name, events.name)
    if suggestive and best.leeway is Leeway.NONE and len(search.unusual):
        return Outcome.LATE_PERHAPS if late else Outcome.HONEST, best
    return None


def _is_named_after(search: Search, trial: Trial, events: Events) -> bool:
    """Whether a flag's name points to what the trial reads. Other features need no such support."""
    name, value = search.feature.name, trial.recipe.value
    if len(search.feature.levels) > 2 or trial.where:
        return True
    if value:
        return not set(tokens(name)).isdisjoint(tokens(value.name))
    return name_suggests_records(name, events.name)


def _judge_declared(search: Search, best: Fit) -> tuple[Outcome, Fit]:
    declared = search.fits[0]
    if search.rival:
        return Outcome.EITHER, search.rival
    if not search.is_late(best):
        as_declared = best.trial.window == declared.trial.window
        if as_declared and not best.misses:
            return Outcome.HONEST, best
        return Outcome.DIFFERENT, best if as_declared else declared
    if not best.misses:
        return Outcome.LATE, best
    # One odd cell among several may fit a late reading by chance, but not half of them.
    if search.is_near(best) and best.misses <= declared.misses / 2:
        return Outcome.LATE_PERHAPS, best
    return Outcome.DIFFERENT, declared

"""Tries recipes on a few examples, and then the best of them on every row.

The rows on which it fails join the few, so each round rules out more. The plain recipes come first,
and then, for the features that are left, those with codes that are found from the values.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from knowable.engines import Column, Kind
from knowable.tables import Data
from knowable.tables.aggregates import AGGREGATIONS
from knowable.tables.events import Events

from .codes import FEATURES_AT_ONCE, CodeSearch
from .guesses import plausible_trials
from .histories import Histories, Reading, columns_to_search
from .screening import Screen
from .search import FEW_ROWS, FEW_SHARE, Candidate, Search
from .selection import Selection
from .spans import Limits, Spans
from .trials import Trial, compare
from .windows import stated_lengths

# Each round costs a pass over the records. Nearly every search ends within three.
_ROUNDS = 10
# Each round of a search for codes may use up a few of the entities that were to confirm it.
_ROUNDS_FOR_CODES = 6
# A judgement: with fewer examples, more wrong recipes pass the screen, and each costs a round.
_ENOUGH_EXAMPLES = 8
# Where each record meets this many examples, as with a few airports, one trial can take minutes.
_CROWDED_FROM = 1000
# It is then tried on this many rows first, and given up if it misses three times "all but a few".
_ROWS_TRIED_FIRST = 200
_PLAINLY_FAILS = 3 * FEW_SHARE

_Shortlists = Callable[[Sequence[Search]], dict[Search, list[Candidate]]]


def try_plain_recipes(
    data: Data, events: Events, searches: Sequence[Search], dates: Mapping[Column, str]
) -> None:
    """Fill in the `fits` of searches that share an offset. `dates` reads the source's as numbers."""
    _try(events, [(search, search.declared) for search in searches if search.declared])
    if not (waiting := [s for s in searches if len(s.placed) and not s.is_over]):
        return
    names = [search.feature.name for search in waiting if not search.declared]
    limits = Limits(data, events, names, [s.declared.recipe for s in waiting if s.declared])
    _repeat(events, waiting, partial(_plain_recipes, events, limits, dates), _ROUNDS)


def try_codes(data: Data, events: Events, searches: Sequence[Search]) -> None:
    """Go on with those searches that have no recipe yet."""
    left = [s for s in searches if len(s.placed) and not s.declared]
    left = [s for s in left if not s.best or s.best.misses]
    for start in range(0, len(left), FEATURES_AT_ONCE):
        batch = left[start : start + FEATURES_AT_ONCE]
        limits = Limits(data, events, [search.feature.name for search in batch], [])
        codes = CodeSearch(data, events, limits, batch)
        _repeat(events, batch, codes.shortlists, _ROUNDS_FOR_CODES)
    _try(events, [(search, trial) for search in left if (trial := _as_written(search))])


def _as_written(search: Search) -> Trial | None:
    """pandas counts two texts that differ only in their spaces as two values, unlike a recipe."""
    best = search.best
    if not best or not best.misses or best.trial.recipe.aggregate is not AGGREGATIONS["distinct"]:
        return None
    recipe = best.trial.recipe
    if not recipe.value or recipe.value.kind is not Kind.TEXT:
        return None
    return replace(best.trial, recipe=replace(recipe, value_sql=recipe.value.sql))


def _repeat(events: Events, waiting: Sequence[Search], propose: _Shortlists, rounds: int) -> None:
    for _ in range(rounds):
        if not waiting:
            return
        shortlists = propose(waiting)
        chosen = [(s, trial) for s in waiting if (trial := _next_trial(s, shortlists[s]))]
        _try(events, _promising(events, chosen))
        waiting = [search for search, _ in chosen if _could_improve(search, shortlists[search])]


def _try(events: Events, chosen: Sequence[tuple[Search, Trial]]) -> None:
    fits = compare(events, [(search.feature, trial) for search, trial in chosen])
    for (search, _), fit in zip(chosen, fits, strict=True):
        search.fits.append(fit)
        search.learn_from(fit.affected)


def _promising(
    events: Events, chosen: Sequence[tuple[Search, Trial]]
) -> list[tuple[Search, Trial]]:
    """In a crowded table, leave out the trials that plainly fail on a sample of the rows."""
    if events.examples_per_record < _CROWDED_FROM:
        return list(chosen)
    every = max(1, events.examples.count // _ROWS_TRIED_FIRST)
    fits = compare(events, [(search.feature, trial) for search, trial in chosen], every)
    promising = []
    for (search, trial), fit in zip(chosen, fits, strict=True):
        if fit.misses > max(FEW_ROWS, _PLAINLY_FAILS * fit.compared):
            search.ruled_out.add(trial.recipe)
            search.learn_from(fit.differing)
        else:
            promising.append((search, trial))
    return promising


def _next_trial(search: Search, shortlist: Sequence[Candidate]) -> Trial | None:
    """The best candidate that has not been tried. After an honest match, it must need less leeway."""
    tried = {fit.trial.recipe for fit in search.fits} | search.ruled_out
    lesser = search.lesser_leeway
    for (misses, two_fills, _, leeway), trial in sorted(shortlist, key=lambda pair: pair[0]):
        is_closer = not misses and not two_fills and leeway in lesser
        if trial.recipe not in tried and (is_closer or not lesser):
            return trial
    return None


def _could_improve(search: Search, shortlist: Sequence[Candidate]) -> bool:
    """Whether more examples could bring out a better recipe."""
    return not search.is_over and (not search.lesser_leeway or bool(_next_trial(search, shortlist)))


def _plain_recipes(
    events: Events, limits: Limits, dates: Mapping[Column, str], waiting: Sequence[Search]
) -> dict[Search, list[Candidate]]:
    """Each feature's declared recipe, or those with no condition but one that its name spells."""
    declared = [search.declared.recipe for search in waiting if search.declared]
    columns = columns_to_search(events)[0] if len(declared) < len(waiting) else []
    needed = [row for search in waiting for row in search.counterexamples]
    wanted = [row for search in waiting for row in search.first_examples]
    reading, offset = Reading(columns, declared, dates), waiting[0].offset
    histories = Histories(events, offset, limits, reading, needed, wanted, _ENOUGH_EXAMPLES)
    # Features with the same windows share what is computed from all the records.
    unfiltered = lru_cache(1)(partial(Selection, histories))
    by_windows = sorted(waiting, key=lambda search: stated_lengths(search.feature.name))
    return {search: list(_shortlist(search, histories, unfiltered)) for search in by_windows}


def _shortlist(
    search: Search, histories: Histories, unfiltered: Callable[[Spans], Selection]
) -> Iterator[Candidate]:
    feature, limits = search.feature, histories.limits
    rows = histories.cheapest_first([*search.counterexamples, *search.first_examples])
    screen = Screen(histories, feature, rows)
    if trial := search.declared:
        spans, passing = limits.for_recipe(trial.recipe), histories.meets[trial.recipe.where]
        yield from search.screened(screen, trial, Selection(histories, spans, passing))
        return
    spans = limits.for_name(feature.name)
    for meets, trials in plausible_trials(feature, histories):
        selection = unfiltered(spans) if meets is None else Selection(histories, spans, meets)
        for trial in trials:
            yield from search.screened(screen, trial, selection)

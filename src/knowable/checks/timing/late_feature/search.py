"""Tries recipes on a few examples, and then the best of them on every row.

The rows on which it fails join the few, so each round rules out more.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import numpy as np

from knowable.engines import Column
from knowable.stats.variables import Ints, Variable
from knowable.study import Boundary
from knowable.tables.events import Events
from knowable.tables.recipes import ALL_RECORDS, Reach, Recipe

from .guesses import plausible_trials, plausible_windows
from .histories import Histories, columns_to_search
from .screening import Screen, Span, reaches_to_try, spans_of
from .trials import Fit, Leeway, Trial, compare, is_permitted

# Each round costs a pass over the records. Nearly every search ends within three.
_ROUNDS = 10
# Screening starts from this many examples, spread over the table. Each adds to the cost of every
# recipe that survives it, and a wrong recipe that passes them all costs only one more round.
_EXAMPLES_FROM_ALL_ROWS = 16
# It also takes this many without the column's commonest value. In a sparse column the others may
# all be 0, which nearly any recipe gives.
_UNUSUAL_EXAMPLES = 8
# A failed trial adds this many of the rows that it missed. One would rule it out, and a few also
# rule out recipes like it.
_COUNTEREXAMPLES = 4
# With one odd cell in twenty, 24 examples seldom hold more than this.
_MOST_ODD_EXAMPLES = 3
# A recipe that misses at most this share of the rows gives "all but a few". It is a judgement:
# lower loses features with some corrected cells, and higher accepts recipes that are only similar.
_FEW_SHARE = 0.05
# In a table of under 40 rows, that share would allow one odd cell or none.
_FEW_ROWS = 2
# Where each record meets this many examples, as with a few airports, one trial can take minutes.
_CROWDED_FROM = 1000
# It is then tried on this many rows first, and given up if it misses three times "all but a few".
_ROWS_TRIED_FIRST = 200
_PLAINLY_FAILS = 3 * _FEW_SHARE

_Spans = Callable[[tuple[int | None, ...]], list[Span]]
_Candidate = tuple[tuple[int, bool, bool, int], Trial]
"""A trial and its rank: its misses, whether it has two fills, whether it is late, and its leeway.

A lower rank is better.
"""


@dataclass(eq=False)
class Search:
    """The search for one feature's recipe in one source. Rows are positions, from 0."""

    feature: Variable
    boundary: Boundary
    offset: int
    placed: Ints
    """The rows that have what records are held against."""
    declared: Trial | None = None
    fits: list[Fit] = field(default_factory=list)
    """The fit of every trial so far. That of a declared recipe comes first."""
    counterexamples: list[int] = field(default_factory=list)
    ruled_out: set[Recipe] = field(default_factory=set)
    """Those that failed on some rows so plainly that they were not tried on all."""

    @property
    def best(self) -> Fit | None:
        """A reading within the boundary wins against a late one that does no better."""
        return min(self.fits, key=lambda fit: (fit.misses, self.is_late(fit)), default=None)

    @property
    def rival(self) -> Fit | None:
        """A late reading that gives every row too, with less leeway than the `best` one needs."""
        exact = (fit for fit in self.fits if self.is_late(fit) and not fit.misses)
        return next((fit for fit in exact if fit.leeway.value in self.lesser_leeway), None)

    @property
    def lesser_leeway(self) -> list[int]:
        """The values of `Leeway` with which a late reading would be a `rival`."""
        best = self.best
        if not best or best.misses or self.is_late(best):
            return []
        return [value for value in range(best.leeway.value) if Leeway(value) in best.leeway]

    @property
    def is_over(self) -> bool:
        if self.declared and self.declared.recipe.accumulates:
            return True
        best = self.best
        return bool(best and not best.misses and (self.rival or not self.lesser_leeway))

    @cached_property
    def unusual(self) -> Ints:
        """The rows without the column's commonest value."""
        codes = self.feature.codes[self.placed]
        return self.placed[np.flatnonzero(codes != np.bincount(codes).argmax())]

    @cached_property
    def first_examples(self) -> list[int]:
        unusual = _spread(self.unusual, _UNUSUAL_EXAMPLES)
        return unusual + _spread(self.placed, _EXAMPLES_FROM_ALL_ROWS)

    def is_late(self, fit: Fit) -> bool:
        return not fit.trial.is_permitted(self.boundary)

    def is_near(self, fit: Fit) -> bool:
        """Whether it gives all but a few rows."""
        return fit.misses <= max(_FEW_ROWS, _FEW_SHARE * fit.compared)

    def most_misses(self, rows: Sequence[int]) -> int:
        """On how many of these rows a recipe may fail, and still be worth a trial."""
        best = self.best
        if best and self.is_near(best):
            # It must do better than the best so far.
            return max(0, int(np.isin(rows, best.differing).sum()) - 1)
        # A recipe that gives nothing but the commonest value misses every unusual row, and must not
        # pass. So where those rows are few, at most a third of them may be missed.
        return min(_MOST_ODD_EXAMPLES, len(self.unusual) // 3)


def run(
    events: Events,
    searches: Sequence[Search],
    to_the_horizon: Sequence[Reach],
    dates: Mapping[Column, str],
) -> None:
    """Fill in the `fits` of searches that share an offset. `dates` reads the source's as numbers."""
    _try(events, [(search, search.declared) for search in searches if search.declared])
    waiting = [search for search in searches if len(search.placed) and not search.is_over]
    reaches = reaches_to_try(events, to_the_horizon)
    spans = cache(partial(spans_of, events, reaches))
    for _ in range(_ROUNDS):
        if not waiting:
            return
        declared = [search.declared.recipe for search in waiting if search.declared]
        needed = [row for search in waiting for row in search.counterexamples]
        wanted = [row for search in waiting for row in search.first_examples]
        columns = columns_to_search(events)[0] if len(declared) < len(waiting) else []
        offset = waiting[0].offset
        histories = Histories(events, offset, needed, wanted, reaches, declared, columns, dates)
        shortlists = {search: list(_shortlist(search, histories, spans)) for search in waiting}
        chosen = [(s, trial) for s in waiting if (trial := _next_trial(s, shortlists[s]))]
        _try(events, _promising(events, chosen))
        waiting = [search for search, _ in chosen if _could_improve(search, shortlists[search])]


def _try(events: Events, chosen: Sequence[tuple[Search, Trial]]) -> None:
    fits = compare(events, [(search.feature, trial) for search, trial in chosen])
    for (search, _), fit in zip(chosen, fits, strict=True):
        search.fits.append(fit)
        search.counterexamples += _spread(fit.affected, _COUNTEREXAMPLES)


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
        if fit.misses > max(_FEW_ROWS, _PLAINLY_FAILS * fit.compared):
            search.ruled_out.add(trial.recipe)
            search.counterexamples += _spread(fit.differing, _COUNTEREXAMPLES)
        else:
            promising.append((search, trial))
    return promising


def _next_trial(search: Search, shortlist: Sequence[_Candidate]) -> Trial | None:
    """The best candidate that has not been tried. After an honest match, only a rival matters."""
    tried = {fit.trial.recipe for fit in search.fits} | search.ruled_out
    lesser = search.lesser_leeway
    for (misses, two_fills, late, leeway), trial in sorted(shortlist, key=lambda pair: pair[0]):
        could_rival = late and not misses and not two_fills and leeway in lesser
        if trial.recipe not in tried and (could_rival or not lesser):
            return trial
    return None


def _could_improve(search: Search, shortlist: Sequence[_Candidate]) -> bool:
    """Whether more examples could bring out a better recipe."""
    return not search.is_over and (not search.lesser_leeway or bool(_next_trial(search, shortlist)))


def _shortlist(search: Search, histories: Histories, spans_for: _Spans) -> Iterator[_Candidate]:
    """The trials that give the feature on nearly all of the examples in memory."""
    feature = search.feature
    rows = histories.cheapest_first([*search.counterexamples, *search.first_examples])
    if search.declared:
        trials = [search.declared]
        spans = [*spans_for((search.declared.recipe.lookback,)), Span(ALL_RECORDS, None, None)]
    else:
        trials = list(plausible_trials(feature, histories))
        spans = spans_for(tuple(plausible_windows(feature.name, histories.events.history)))
    screen = Screen(histories, feature, rows, spans)
    late_reaches = {r for r in histories.reaches if not is_permitted(r, search.boundary)}
    late = np.array([span.reach in late_reaches for span in spans])
    most_misses = search.most_misses(rows)
    for trial in trials:
        meets = histories.meets[trial.recipe.where] if search.declared else None
        if trial.where:
            meets = histories.equal(*trial.where)
        kept = screen.survivors(trial.recipe, meets, most_misses)
        ranks = np.array([kept.misses, kept.two_fills, late[kept.spans], kept.leeway])
        taken: Counter[tuple[int, ...]] = Counter()
        for index, rank in zip(kept.spans.tolist(), map(tuple, ranks.T.tolist()), strict=True):
            taken[rank] += 1
            # Of those that rank alike, only the first two that are untried can matter: one for this
            # round, and one to show that another round is worthwhile.
            if taken[rank] <= len(search.fits) + len(search.ruled_out) + 2:
                reach, window, lookback = spans[index]
                recipe = replace(trial.recipe, reach=reach, lookback=lookback, offset=search.offset)
                yield rank, Trial(recipe, window, trial.where)


def _spread(rows: Ints, most: int) -> list[int]:
    """Up to `most` of `rows`, evenly spaced."""
    places = np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(np.intp)
    return [int(row) for row in rows[places]]

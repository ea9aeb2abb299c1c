"""Tries recipes on a few examples, and then the best of them on every row.

The rows on which it fails join the few, so each round rules out more.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import numpy as np

from knowable.engines import Column, literal
from knowable.stats.variables import Ints, Variable
from knowable.study import Boundary
from knowable.tables.events import Events
from knowable.tables.recipes import Reach, Recipe

from .guesses import Form, forms_for, windows_for
from .histories import Histories, columns_to_search
from .screening import Screen, Span, reaches, spans_of
from .trials import Fit, Leeway, Trial, compare, is_permitted

# Each round costs a pass over the records. Nearly every search ends within three.
_ROUNDS = 10
# The examples to start from: some of all rows, and some without the column's commonest value.
_USUAL, _UNUSUAL = 16, 8
_COUNTEREXAMPLES = 4
# With one odd cell in twenty, 24 examples seldom hold more than this.
_MOST_ODD_EXAMPLES = 3
# "All but a few": this share of the rows, or two rows of a small table.
_FEW_SHARE, _FEW_ROWS = 0.05, 2

_Spans = Callable[[tuple[int | None, ...]], list[Span]]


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
    """Of every trial so far. That of a declared recipe comes first."""
    counterexamples: list[int] = field(default_factory=list)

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
        return [*_spread(self.unusual, _UNUSUAL), *_spread(self.placed, _USUAL)]

    def is_late(self, fit: Fit) -> bool:
        return not fit.trial.is_permitted(self.boundary)

    def is_near(self, fit: Fit) -> bool:
        """Whether it gives all but a few rows."""
        return fit.misses <= max(_FEW_ROWS, _FEW_SHARE * fit.compared)

    def add(self, fit: Fit) -> None:
        self.fits.append(fit)
        self.counterexamples += _spread(
            fit.differing if fit.misses else fit.loose, _COUNTEREXAMPLES
        )

    def most_misses(self, rows: Sequence[int]) -> int:
        """On how many of these rows a recipe may fail, and still be worth a trial."""
        best = self.best
        if best and self.is_near(best):
            return max(0, int(np.isin(rows, best.differing).sum()) - 1)
        # A recipe that gives nothing but the commonest value must not pass.
        return min(_MOST_ODD_EXAMPLES, len(self.unusual) // 3)


def run(
    events: Events, searches: Sequence[Search], horizon: int | None, dates: Mapping[Column, str]
) -> None:
    """Fill in the `fits` of searches that share an offset. `dates` reads the source's as numbers."""
    _try(events, [(search, search.declared) for search in searches if search.declared])
    waiting = [search for search in searches if len(search.placed) and not search.is_over]
    tried = reaches(events, horizon)
    spans = cache(partial(spans_of, events, tried))
    for _ in range(_ROUNDS):
        if not waiting:
            return
        declared = [search.declared.recipe for search in waiting if search.declared]
        histories = Histories(
            events,
            waiting[0].offset,
            [row for search in waiting for row in search.counterexamples],
            [row for search in waiting for row in search.first_examples],
            tried,
            declared,
            columns_to_search(events)[0] if len(declared) < len(waiting) else [],
            dates,
        )
        shortlists = {search: list(_shortlist(search, histories, spans)) for search in waiting}
        chosen = [(s, trial) for s in waiting if (trial := _next(s, shortlists[s]))]
        _try(events, chosen)
        waiting = [s for s, _ in chosen if not s.is_over and _is_open(s, shortlists[s])]


@dataclass(frozen=True)
class _Candidate:
    rank: tuple[int, bool, bool, int]
    """Its misses, whether it has two fills, whether it is late, and its leeway. Less is better."""
    trial: Trial


def _try(events: Events, chosen: Sequence[tuple[Search, Trial]]) -> None:
    fits = compare(events, [(search.feature, trial) for search, trial in chosen])
    for (search, _), fit in zip(chosen, fits, strict=True):
        search.add(fit)


def _next(search: Search, shortlist: Sequence[_Candidate]) -> Trial | None:
    """The best candidate that has not been tried. After an honest match, only a rival matters."""
    done = {fit.trial.recipe for fit in search.fits}
    lesser = search.lesser_leeway
    for candidate in sorted(shortlist, key=lambda candidate: candidate.rank):
        misses, two_fills, late, leeway = candidate.rank
        could_rival = late and not misses and not two_fills and leeway in lesser
        if candidate.trial.recipe not in done and (could_rival or not lesser):
            return candidate.trial
    return None


def _is_open(search: Search, shortlist: Sequence[_Candidate]) -> bool:
    """Whether more examples could bring out a better recipe."""
    return not search.lesser_leeway or bool(_next(search, shortlist))


def _shortlist(search: Search, histories: Histories, spans_for: _Spans) -> Iterator[_Candidate]:
    events, feature = histories.events, search.feature
    rows = dict.fromkeys([*search.counterexamples, *search.first_examples])
    fetched = histories.cheapest_first(list(rows))
    declared = search.declared.recipe if search.declared else None
    if declared:
        forms = [Form(declared.aggregate, declared.value, None, declared.unit, declared.value_sql)]
        spans = [*spans_for((declared.back,)), Span(Reach("all"), None, None)]
    else:
        forms = list(forms_for(feature, histories))
        spans = spans_for(tuple(windows_for(feature.name, events.history)))
    screen = Screen(histories, feature, fetched, spans)
    late_reaches = {r for r in histories.reaches if not is_permitted(r, search.boundary)}
    late = np.array([span.reach in late_reaches for span in spans])
    most_misses = search.most_misses(fetched)
    for form in forms:
        recipe = declared or _recipe(events, form, search.offset)
        meets = histories.meets[declared.where] if declared else None
        if form.where:
            meets = histories.equal(*form.where)
        left = screen.survivors(form, meets, most_misses)
        ranks = np.array([left.misses, left.two_fills, late[left.spans], left.leeway])
        # Of those that rank alike, only the first that is still untried can be chosen.
        taken: dict[tuple[int, bool, bool, int], int] = {}
        for at, rank in zip(left.spans.tolist(), map(tuple, ranks.T.tolist()), strict=True):
            taken[rank] = taken.get(rank, 0) + 1
            if taken[rank] <= len(search.fits) + 2:
                span = spans[at]
                placed = replace(recipe, reach=span.reach, back=span.back)
                yield _Candidate(rank, Trial(placed, span.window, form.where))


def _recipe(events: Events, form: Form, offset: int) -> Recipe:
    where = "TRUE"
    if form.where:
        where = f"{events.table.text(form.where[0], category=True)} = {literal(form.where[1])}"
    return Recipe(
        form.aggregate,
        form.value,
        where,
        None,
        Reach("all"),
        offset,
        form.unit,
        value_sql=form.value_sql,
    )


def _spread(rows: Ints, most: int) -> list[int]:
    places = np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(np.intp)
    return [int(row) for row in rows[places]]

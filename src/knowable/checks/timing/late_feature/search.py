"""Where the search for one feature's recipe stands."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask, Variable
from knowable.study import Boundary
from knowable.tables.aggregates import Aggregation
from knowable.tables.recipes import Recipe

from .screening import Screen
from .selection import Selection
from .trials import Fit, Leeway, Trial, is_permitted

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
FEW_SHARE = 0.05
# In a table of under 40 rows, that share would allow one odd cell or none.
FEW_ROWS = 2


class Rank(NamedTuple):
    """How well a trial did on the examples in memory. A lower rank is better."""

    misses: int
    two_fills: bool
    late: bool
    leeway: int


class Candidate(NamedTuple):
    rank: Rank
    trial: Trial


@dataclass(eq=False)
class Search:
    """The search for one feature's recipe in one source. Rows are positions, from 0."""

    feature: Variable
    boundary: Boundary
    offset: int
    placed: Ints
    """The rows that have what records are held against."""
    entities: Ints
    """A number for the entity of each of the examples."""
    declared: Trial | None = None
    fits: list[Fit] = field(default_factory=list)
    """The fit of every trial so far. That of a declared recipe comes first."""
    counterexamples: list[int] = field(default_factory=list)
    ruled_out: set[Recipe] = field(default_factory=set)
    """Those that failed on some rows so plainly that they were not tried on all."""
    seen: set[int] = field(default_factory=set)
    """The entities by whose values codes were chosen."""
    known_aggregate: Aggregation | None = None
    """That of an exact account from another source. Only an account like it is then looked for."""
    look_alikes: list[Trial] = field(default_factory=list)
    """Recipes that only go with the feature. A formula may lead from them to it."""
    spared: Mask | None = None
    """While codes are searched for, the rows that are shown to the search only if it must see them."""

    @property
    def best(self) -> Fit | None:
        """A reading within the boundary wins against a late one that does no better."""

        def rank(fit: Fit) -> tuple[int, bool, int]:
            return fit.misses, self.is_late(fit), 0 if fit.misses else fit.leeway.value

        return min(self.fits, key=rank, default=None)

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
        return self.placed[np.flatnonzero(codes != np.bincount(codes, minlength=1).argmax())]

    @cached_property
    def first_examples(self) -> list[int]:
        unusual = spread(self.unusual, _UNUSUAL_EXAMPLES)
        return unusual + spread(self.placed, _EXAMPLES_FROM_ALL_ROWS)

    def is_late(self, fit: Fit) -> bool:
        return not fit.trial.is_permitted(self.boundary)

    def is_near(self, fit: Fit) -> bool:
        """Whether it gives all but a few rows."""
        return fit.misses <= max(FEW_ROWS, FEW_SHARE * fit.compared)

    def learn_from(self, missed: Ints) -> None:
        """Add some of the rows that a trial missed to the examples."""
        if self.spared is not None and not self.spared[missed].all():
            missed = missed[~self.spared[missed]]
        self.counterexamples += spread(missed, _COUNTEREXAMPLES)

    def screened(self, screen: Screen, trial: Trial, selection: Selection) -> Iterator[Candidate]:
        """The trial over those spans for which it gives the feature on nearly all the screen's rows."""
        kept = screen.survivors(trial.recipe, selection, self.most_misses(screen.rows))
        if not len(kept.spans):
            return
        spans, reaches = selection.spans, selection.histories.limits.reaches
        late = np.array([not is_permitted(reach, self.boundary) for reach in reaches])
        leeway = kept.leeway | trial.leeway.value
        ranks = np.array([kept.misses, kept.two_fills, late[spans.reach[kept.spans]], leeway])
        value = None if self.declared else trial.recipe.value
        is_for_life = (
            value in selection.histories.columns and value not in selection.histories.varying
        )
        taken: Counter[tuple[int, ...]] = Counter()
        for index, rank in zip(kept.spans.tolist(), map(tuple, ranks.T.tolist()), strict=True):
            if is_for_life and Rank(*rank).late:
                continue
            taken[rank] += 1
            # Of those that rank alike, only the first two that are untried can matter: one for this
            # round, and one to show that another round is worthwhile.
            if taken[rank] <= len(self.fits) + len(self.ruled_out) + 2:
                reach, window, lookback, (since, until, same) = spans.each[index]
                recipe = replace(trial.recipe, reach=reach, lookback=lookback, offset=self.offset)
                recipe = replace(recipe, since=since, until=until, same=same)
                yield Candidate(Rank(*rank), replace(trial, recipe=recipe, window=window))

    def most_misses(self, rows: Sequence[int]) -> int:
        """On how many of these rows a recipe may fail, and still be worth a trial."""
        best = self.best
        if best and self.is_near(best):
            # It must do better than the best so far.
            return max(0, int(np.isin(rows, best.differing).sum()) - 1)
        # A recipe that gives nothing but the commonest value misses every unusual row, and must not
        # pass. So where those rows are few, at most a third of them may be missed.
        return min(_MOST_ODD_EXAMPLES, len(self.unusual) // 3)


def is_of_usual_size(values: Floats) -> bool:
    """Whether its squares stay finite, even as float32. An overflow would let anything match."""
    return not np.any(np.abs(values[np.isfinite(values)]) > 1e18)


def spread(rows: Ints, most: int) -> list[int]:
    """Up to `most` of `rows`, evenly spaced."""
    places = np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(np.intp)
    return [int(row) for row in rows[places]]

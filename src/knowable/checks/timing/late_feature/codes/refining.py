"""Improves a code that gives a summary on many rows: by more codes, or by leaving out outliers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from knowable.stats.variables import Floats, Ints, Mask
from knowable.study.recipes import Range
from knowable.tables.recipes import Recipe

from ..screening import Screen
from ..selection import Selection
from ..spans import Spans
from .conditions import Proposal
from .measuring import Summaries, roundest

# With a second device or a second unit, the commoner code alone still gives about this many rows.
_LEAST_MATCHED = 0.25
# Further codes are tried only over the spans that suited the first one best.
_BEST_SPANS = 40
# Each option costs a screen. Each way of suggesting them gives this many.
_MOST_OPTIONS = 5
# The longest usual list, that of urine outputs, has about this many codes in use.
_MOST_STEPS = 8
# A code that mends no more rows than this may do so by chance.
_FEW_ROWS = 2


class Refining:
    def __init__(self, screen: Screen, spans: Spans, summaries: Summaries, feature: Floats) -> None:
        """The screen's rows all have a value. `feature` runs beside the pool's rows."""
        self._screen, self._spans = screen, spans
        self._summaries, self._feature = summaries, feature
        self._coded, self._histories = summaries.coded, summaries.coded.pool.histories

    def steps(
        self, first: Proposal, recipes: Sequence[Recipe]
    ) -> Iterator[tuple[Proposal, Recipe]]:
        """Each proposal gives more rows than the last."""
        if not (start := self._best_recipe(first, recipes)):
            return
        proposal, (recipe, misses, spans) = first, start
        span = 0
        for _ in range(_MOST_STEPS):
            best, fewest = None, misses
            for option in self._options(proposal, recipe, spans, span):
                selection = Selection(self._histories, spans, option.meets)
                kept = self._screen.survivors(recipe, selection, fewest - 1)
                if len(kept.spans):
                    best, fewest = (option, kept.spans[kept.misses.argmin()]), kept.misses.min()
            if not best:
                return
            (option, span), mended, misses = best, misses - fewest, fewest
            is_rare = len(option.groups) > len(proposal.groups) and mended <= _FEW_ROWS
            proposal = replace(option, has_rare_codes=option.has_rare_codes or is_rare)
            yield proposal, recipe
            if not misses:
                return

    def _best_recipe(
        self, proposal: Proposal, recipes: Sequence[Recipe]
    ) -> tuple[Recipe, int, Spans] | None:
        """The recipe that misses fewest rows, their number, and its spans from the best on."""
        selection = Selection(self._histories, self._spans, proposal.meets)
        best, most = None, int((1 - _LEAST_MATCHED) * len(self._screen.rows))
        for recipe in recipes:
            kept = self._screen.survivors(recipe, selection, most)
            if len(kept.spans):
                order = kept.spans[np.argsort(kept.misses, kind="stable")[:_BEST_SPANS]]
                spans = Spans([self._spans.each[span] for span in order], self._histories.limits)
                best, most = (recipe, int(kept.misses.min()), spans), int(kept.misses.min()) - 1
        return best

    def _options(
        self, proposal: Proposal, recipe: Recipe, spans: Spans, span: int
    ) -> Iterator[Proposal]:
        histories, coded = self._histories, self._coded
        selection = Selection(histories, spans, proposal.meets)
        matched = np.zeros(len(histories.rows), dtype=bool)
        places = histories.rows.searchsorted(self._screen.rows)
        matched[places] = self._screen.matched(recipe, selection, span)
        missed = np.zeros_like(matched)
        missed[places] = ~matched[places]
        if not missed.any():
            return
        values = histories.values(recipe.value)[0]
        records = np.flatnonzero((matched | missed)[histories.place] & ~np.isnan(values))
        records = records[selection.within(records, np.array([span]))[0]]
        read = records[proposal.meets[records]]
        for bounds in self._bounds(proposal, recipe, values[read], histories.place[read], matched):
            yield replace(proposal, value=recipe.value, bounds=bounds)
        taken = set(coded.codes_of(proposal.groups).tolist())
        wider = [g for g in coded.enclosing(min(taken)) if taken < set(coded.groups[g].codes)]
        yield from (replace(proposal, groups=[group]) for group in wider[:_MOST_OPTIONS])
        close = self._summaries.close_to(self._feature, missed, _MOST_OPTIONS)
        further = [
            *(lead.group for lead in close),
            *self._only_where_missed(records, missed, taken),
        ]
        for code in dict.fromkeys(further):
            if code not in taken:
                yield replace(proposal, groups=[*proposal.groups, code])

    def _only_where_missed(self, records: Ints, missed: Mask, taken: set[int]) -> list[int]:
        """The codes that the missed rows have and the others lack. Relatives of those taken come first."""
        coded, rows = self._coded, len(missed)
        records = records[coded.code[records] >= 0]
        cells = np.unique(coded.code[records] * rows + self._histories.place[records])
        code, place = np.divmod(cells, rows)
        scores = np.bincount(code, np.where(missed[place], 1, -rows), len(coded.labels))
        kinship = coded.kinship(min(taken))[: len(coded.labels)]
        ranked = np.lexsort((-scores, -kinship))
        return [int(code) for code in ranked[scores[ranked] > 0][:_MOST_OPTIONS]]

    def _bounds(
        self, proposal: Proposal, recipe: Recipe, values: Floats, place: Ints, matched: Mask
    ) -> Iterator[Range]:
        """Bounds that leave out what lies beyond the values of the rows that match."""
        sound = values[matched[place]]
        if recipe.aggregate.picks_by_time or recipe.aggregate.result == "extreme":
            sound = self._feature[self._histories.rows.searchsorted(self._screen.rows)]
        so_far = proposal.bounds.model_dump(exclude_none=True) if proposal.bounds else {}
        found = {}
        for side, sign in (("max", 1), ("min", -1)):
            is_beyond = (sign * values > (sign * sound).max(initial=-np.inf)) & ~matched[place]
            if not len(sound) or not is_beyond.any():
                continue
            worst = np.full(len(matched), -np.inf)
            np.maximum.at(worst, place[is_beyond], sign * values[is_beyond])
            outlier = worst[np.isfinite(worst)].min()
            inside = max(
                (sign * values)[sign * values < outlier].max(initial=-np.inf), (sign * sound).max()
            )
            # A tenth of the gap keeps the bound off the outlier itself.
            found[side] = sign * roundest(inside, outlier - (outlier - inside) / 10) + 0.0
            yield Range(**so_far | {side: found[side]})
        if len(found) > 1:
            yield Range(**found)

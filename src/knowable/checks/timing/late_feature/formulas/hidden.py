"""Parts that no column holds: a feature may be the logarithm of a count, or a ratio of two other means."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from knowable.findings import Name, Text
from knowable.stats.variables import Floats
from knowable.tables import Data
from knowable.tables.aggregates import AGGREGATIONS
from knowable.tables.events import Events
from knowable.tables.recipes import Reach, Recipe
from knowable.tables.sums import as_floats
from knowable.tables.words import tokens

from ..cells import computed_cells
from ..histories import columns_to_search
from ..outcomes import Outcome, Recognised
from ..trials import Trial, doubt_about, is_permitted, is_text
from ..unfinished import unfinished_cell
from ..wording import describe_trial, with_both_ends
from .parts import Part, other_summaries

# A study's features share a few windows. So many of each kind, honest and late, are tried.
_MOST_SPANS = 3
# A fact with more values is no category that a researcher would regroup.
_MOST_CATEGORIES = 50


def look_alike_parts(
    data: Data, source: str, look_alikes: Sequence[Trial], results: Sequence[Recognised]
) -> Iterator[list[Part]]:
    """For each trial, its values over its own span, and over those of the source's recognised features."""
    events = data.events(source)
    spans = _usual_spans(events, results)
    each = [[trial, *(_over(trial, span) for span in spans)] for trial in look_alikes]
    trials = {t.recipe: t for some in each for t in (*some, *(_stood(events, t) for t in some))}
    computed = dict(zip(trials, map(_numbers, computed_cells(events, list(trials))), strict=True))
    for some in each:
        # What may have been filled in at a stay's end is neither honest nor plainly late.
        whole = replace(some[0].recipe, reach=Reach("allowed"), lookback=None, since=None)
        is_doubtful = unfinished_cell(data, events, whole, some[0].where, is_vouched_for=False)
        yield [] if is_doubtful else [p for trial in some for p in _parts(events, trial, computed)]


def summaries_of_namesakes(name: str, results: Sequence[Recognised]) -> Iterator[tuple[str, Trial]]:
    """Each with its source. `creatinine_rise` may read the same records as `creatinine_first`."""
    words = {w for w in tokens(name) if not any(a.is_hinted_by({w}) for a in AGGREGATIONS.values())}
    for result in results:
        if result.outcome <= Outcome.LATE and words & set(tokens(result.column.name)):
            trial = result.fit.trial
            for _, recipe in other_summaries(result):
                yield result.events.name, replace(trial, recipe=recipe)


def facts_as_parts(data: Data) -> Iterator[Part]:
    """A person's lasting categories, which a feature may regroup."""
    for name, spec in data.study.events.items():
        if not spec.static:
            continue
        events = data.events(name)
        columns = [column for column in columns_to_search(events)[0] if not column.kind.floating]
        recipes = [Recipe(AGGREGATIONS["last"], c, reach=Reach("allowed")) for c in columns]
        recipes = [
            r for r in recipes if not unfinished_cell(data, events, r, {}, is_vouched_for=False)
        ]
        for recipe, cells in zip(recipes, computed_cells(events, recipes), strict=True):
            encoded = cells.combine_chunks().dictionary_encode()
            if recipe.value and len(encoded.dictionary) <= _MOST_CATEGORIES:
                words = Text("{fact} in {source}", fact=Name(recipe.value.name), source=Name(name))
                yield Part(
                    words, np.asarray(encoded.indices.fill_null(-1), float), is_category=True
                )


def _numbers(cells: pa.ChunkedArray) -> Floats:
    """Text is no part of a formula."""
    return np.full(len(cells), np.nan) if is_text(cells) else as_floats(cells)


def _usual_spans(events: Events, results: Sequence[Recognised]) -> list[Trial]:
    spans = []
    for outcome in (Outcome.HONEST, Outcome.LATE):
        trials = [r.fit.trial for r in results if r.outcome is outcome and r.events is events]
        trials = [t for t in trials if t.recipe.reach.kind != "uncut" and not t.recipe.offset]
        blank = Trial(Recipe(AGGREGATIONS["count"]))
        by_span = {_over(blank, trial).recipe: trial for trial in trials}
        counts = Counter(_over(blank, trial).recipe for trial in trials)
        spans += [by_span[span] for span, _ in counts.most_common(_MOST_SPANS)]
    return spans


def _over(trial: Trial, span: Trial) -> Trial:
    other = span.recipe
    recipe = replace(trial.recipe, reach=other.reach, lookback=other.lookback)
    recipe = replace(recipe, since=other.since, until=other.until, same=other.same)
    return replace(trial, recipe=recipe, window=span.window)


def _stood(events: Events, trial: Trial) -> Trial:
    if is_permitted(trial.recipe.reach, events.boundary):
        return trial
    return replace(
        trial, recipe=replace(trial.recipe, reach=Reach("allowed"), lookback=trial.window)
    )


def _parts(events: Events, trial: Trial, computed: dict[Recipe, Floats]) -> Iterator[Part]:
    stood = _stood(events, trial)
    words = describe_trial(stood, events.name, stood.where, stood.window)
    yield Part(words, computed[stood.recipe], is_hidden=True)
    if stood is trial or doubt_about(trial.recipe.reach, events.boundary):
        return
    if not np.array_equal(computed[trial.recipe], computed[stood.recipe], equal_nan=True):
        late = with_both_ends(trial, events, trial.where)
        yield Part(late, computed[trial.recipe], None, True, computed[stood.recipe], is_hidden=True)

"""The summaries and counts that go with a feature without giving it, as the parts of a ratio do."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from knowable.stats.variables import Floats, Mask
from knowable.study.durations import DAY
from knowable.study.recipes import Aggregate
from knowable.tables.aggregates import AGGREGATIONS
from knowable.tables.recipes import Recipe

from ..spans import Scope, Start
from ..terms import MOST_TERMS, choose_terms
from ..trials import Trial
from .conditions import Proposal
from .covering import Counted
from .measuring import Summaries
from .pool import Pool, Stretch
from .tallies import tallies

_SUMMARIES: tuple[Aggregate, ...] = ("mean", "min", "max", "first", "last", "median", "sum")
# Each of two parts of a ratio goes about this well with it, or better.
_LEAST_CORRELATION = 0.45
# A test often has a twin from another device, so that two parts may need four codes.
_MOST_CODES = 4
# A day's first and last value are often the same record, so the best summary may be the wrong one.
_MOST_SUMMARIES = 3
# A part is there wherever the feature has a value, though a rough window may miss a few records.
_NEARLY_ALL = 0.9
# An index of conditions looks back over a year, or over everything.
_WHOLE_HISTORIES = (Start(None, Scope()), Start(365 * DAY, Scope()))
# The commonest groups that could be its conditions are tried, up to this many.
_MOST_CONDITIONS = 300


def look_alikes(
    pool: Pool,
    summaries: Callable[[], Sequence[Summaries]],
    feature: Floats,
    rows: Mask,
    words: frozenset[str],
) -> list[Trial]:
    """`feature` runs beside the pool's rows, of which `rows` may be used."""
    if not rows.any() or not np.ptp(feature[rows]):
        return []
    levels, counts = np.unique(feature[rows], return_counts=True)
    found = []
    if len(levels) > 2:
        if conditions := list(_conditions_of_a_score(pool, feature, rows, words)):
            return conditions
        # The commonest value may stand for "no record".
        measured = rows & (feature != levels[counts.argmax()])
        found += [
            trial for one in summaries() for trial in _measured(one, feature, measured, words)
        ]
    counted = Counted(pool, np.nan_to_num(feature - levels[0]), rows, words, is_flag=False)
    for seed in counted.seeds_of_a_count():
        # A count that is only one part of a ratio agrees less well than `tallies` asks.
        proposal, count = Proposal(seed.coded, [seed.group]), Recipe(AGGREGATIONS["count"])
        if len(levels) > 2:
            found += _trials(proposal, count, seed.stretch, seed.correlation, words)
        for recipe, stretch, agreement in tallies(seed, feature, rows):
            found += _trials(proposal, recipe, stretch, agreement, words)
    return found


def _conditions_of_a_score(
    pool: Pool, feature: Floats, rows: Mask, words: frozenset[str]
) -> Iterator[Trial]:
    """The groups whose presence, with some points for each, adds up to the feature."""
    y = feature[rows]
    if np.any(y % 1 > 0) or np.ptp(y) > MOST_TERMS:
        return
    whole = [s for s in pool.rough if pool.starts[s.start] in _WHOLE_HISTORIES]
    for coded, stretch in product(pool.columns, whole):
        flags = (coded.by_group(stretch)[rows] > 0).astype(np.float32)
        # Whoever has a condition has at least its points.
        sizes = (flags.T @ np.ones(len(y))) * (flags.T @ (y == y.min()) == 0)
        groups = np.argsort(-sizes, kind="stable")[: min(_MOST_CONDITIONS, np.count_nonzero(sizes))]
        table = flags[:, groups].toarray().T.astype(float)
        if not len(groups) or not table.any(axis=0)[y > y.min()].all():
            continue
        chosen = groups[choose_terms(table, y, slack=1e-6)[0]]
        for group in chosen:
            yield from _trials(
                Proposal(coded, [int(group)]), Recipe(AGGREGATIONS["any"]), stretch, 1, words
            )
        if len(chosen):
            return


def _measured(
    summaries: Summaries, feature: Floats, rows: Mask, words: frozenset[str]
) -> Iterator[Trial]:
    if not len(summaries.stretches):
        return
    closeness = np.abs(
        [summaries.against(feature, rows, name, _NEARLY_ALL)[0] for name in _SUMMARIES]
    )
    by_summary = closeness.max(axis=1)
    for code in np.argsort(-by_summary.max(axis=0), kind="stable")[:_MOST_CODES]:
        for place in np.argsort(-by_summary[:, code], kind="stable")[:_MOST_SUMMARIES]:
            recipe = Recipe(AGGREGATIONS[_SUMMARIES[place]], summaries.value)
            stretch = summaries.stretches[closeness[place, :, code].round(6).argmax()]
            proposal = Proposal(summaries.coded, [int(code)])
            yield from _trials(proposal, recipe, stretch, by_summary[place, code], words)


def _trials(
    proposal: Proposal, recipe: Recipe, stretch: Stretch, correlation: float, words: frozenset[str]
) -> Iterator[Trial]:
    if correlation < _LEAST_CORRELATION:
        return
    pool = proposal.coded.pool
    lookback, (since, until, same) = pool.starts[stretch.start]
    reach = pool.histories.limits.reaches[stretch.end]
    recipe = replace(recipe, reach=reach, lookback=lookback, since=since, until=until, same=same)
    for trial in proposal.complete(
        [Trial(recipe, lookback if lookback and lookback > 0 else None)], words
    ):
        assert trial.found
        yield replace(trial, found=replace(trial.found, correlation=float(correlation)))

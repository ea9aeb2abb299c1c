"""The summaries and counts that go with a feature without giving it, as the parts of a ratio do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from knowable.stats.variables import Floats, Mask
from knowable.study.recipes import Aggregate
from knowable.tables.aggregates import AGGREGATIONS
from knowable.tables.recipes import Recipe

from ..trials import Trial
from .conditions import Proposal
from .covering import Counted
from .measuring import Summaries
from .pool import Pool, Stretch

_SUMMARIES: tuple[Aggregate, ...] = ("mean", "min", "max", "first", "last", "median", "sum")
# Each of two parts of a ratio goes about this well with it, or better.
_LEAST_CORRELATION = 0.45
# A test often has a twin from another device, so that two parts may need four codes.
_MOST_CODES = 4
# A day's first and last value are often the same record, so the best summary may be the wrong one.
_MOST_SUMMARIES = 3
# A part is there wherever the feature has a value, though a rough window may miss a few records.
_NEARLY_ALL = 0.9


def look_alikes(
    pool: Pool, summaries: Sequence[Summaries], feature: Floats, rows: Mask, words: frozenset[str]
) -> list[Trial]:
    """`feature` runs beside the pool's rows, of which `rows` may be used."""
    if not rows.any() or not np.ptp(feature[rows]):
        return []
    levels, counts = np.unique(feature[rows], return_counts=True)
    # The commonest value may stand for "no record".
    measured = rows & (feature != levels[counts.argmax()])
    found = [trial for one in summaries for trial in _measured(one, feature, measured, words)]
    counted = Counted(
        pool, np.nan_to_num(feature - feature[rows].min()), rows, words, is_flag=False
    )
    for seed in counted.seeds_of_a_count():
        proposal = Proposal(seed.coded, [seed.group])
        found += _trials(
            proposal, Recipe(AGGREGATIONS["count"]), seed.stretch, seed.correlation, words
        )
    return found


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
    for trial in proposal.complete([Trial(recipe, lookback)], words):
        assert trial.found
        yield replace(trial, found=replace(trial.found, correlation=float(correlation)))

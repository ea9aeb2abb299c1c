"""Finds which records a feature reads from its values, where its name does not say.

`pool` holds many examples' records by code, and `groups` says which codes belong together.
`covering` finds the codes of a count or a flag, and `measuring` that of a summary, which `refining`
improves. `attempts` tries these in turn. They only propose: each trial is screened, and then held
against every row, like any other.

A third of the entities is kept from all this, so that `chance` can confirm a match on them.
"""

from collections.abc import Sequence

import numpy as np

from knowable.stats.variables import Mask, distinct
from knowable.tables import Data
from knowable.tables.events import Events

from ..histories import Histories, Reading, columns_to_search
from ..search import Candidate, Search, is_of_usual_size, spread
from ..spans import Limits
from .attempts import FEWEST_ROWS, FeatureSearch, SummariesByColumn
from .pool import Pool

FEATURES_AT_ONCE = 100
"""They share one pool, in which each has rows of its own."""
# One entity in so many is held back. With more, the search would miss more of the rare codes.
_HELD_BACK = 3
# The pool has this many ordinary rows, and this many unusual ones for each feature. That shows a code
# which one flagged row in twenty has, and later rounds bring those that are rarer.
_ORDINARY_ROWS = 600
_UNUSUAL_ROWS = 60
# A smaller table is taken whole, which is quicker than making a new pool for each round.
_ALL_ROWS_UP_TO = 4000


class CodeSearch:
    """The search for some features' codes in one source."""

    def __init__(
        self, data: Data, events: Events, limits: Limits, searches: Sequence[Search]
    ) -> None:
        self._data, self._events, self._limits = data, events, limits
        self._pool: Pool | None = None
        self._asked_for: set[int] = set()
        self._summaries: SummariesByColumn = {}
        for search in searches:
            search.spared = spared = _held_back(search)
            search.counterexamples = [row for row in search.counterexamples if not spared[row]]

    def shortlists(self, waiting: Sequence[Search]) -> dict[Search, list[Candidate]]:
        searched = [s for s in waiting if s.feature.kind != "time" and len(s.placed) >= FEWEST_ROWS]
        searched = [search for search in searched if is_of_usual_size(search.feature.levels)]
        if not searched:
            return {search: [] for search in waiting}
        pool = self._pool_for(searched)
        found = {s: FeatureSearch(s, pool, self._summaries).shortlist() for s in searched}
        return {search: found.get(search, []) for search in waiting}

    def _pool_for(self, searches: Sequence[Search]) -> Pool:
        """The last one serves again, unless it lacks a counterexample."""
        needed = [row for search in searches for row in search.counterexamples]
        if self._pool and self._asked_for.issuperset(needed):
            return self._pool
        placed = searches[0].placed
        wanted = (
            placed.tolist() if len(placed) <= _ALL_ROWS_UP_TO else spread(placed, _ORDINARY_ROWS)
        )
        wanted += [row for search in searches for row in spread(search.unusual, _UNUSUAL_ROWS)]
        self._pool, self._summaries = None, {}
        events, offset = self._events, searches[0].offset
        reading = Reading(columns_to_search(events)[0])
        histories = Histories(events, offset, self._limits, reading, needed, wanted, len(wanted))
        names = [search.feature.name for search in searches]
        starts = self._limits.starts(names)
        self._pool = Pool(
            histories, starts, searches[0].entities, self._data.sources.hierarchy, names
        )
        self._asked_for = {*needed, *histories.rows.tolist()}
        return self._pool


def _held_back(search: Search) -> Mask:
    """Every third entity of those with an unusual value, and of the others."""
    unusual = distinct(search.entities[search.unusual])
    others = np.setdiff1d(distinct(search.entities[search.placed]), unusual, assume_unique=True)
    return np.isin(search.entities, [*unusual[1::_HELD_BACK], *others[1::_HELD_BACK]])

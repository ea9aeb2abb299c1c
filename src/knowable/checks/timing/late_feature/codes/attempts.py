"""The ways to look for one feature's codes, in the order in which they are tried."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations, product

import numpy as np

from knowable.engines import Column
from knowable.stats.variables import Floats, Mask
from knowable.tables.aggregates import AGGREGATIONS
from knowable.tables.column_names import names_identifier
from knowable.tables.recipes import Recipe, value_of

from ..guesses import TIME_UNITS, plausible_recipes
from ..screening import Screen
from ..search import Candidate, Search, spread
from ..selection import Selection
from ..trials import Trial, is_permitted
from .conditions import Proposal
from .conversions import CONVERSIONS
from .covering import Counted
from .groups import stems
from .look_alikes import look_alikes
from .measuring import Lead, Summaries
from .pool import CodedRecords, Pool
from .refining import Refining

# Of each sort, the screen takes this many, which mostly settle the window in one round.
_SCREENED_ROWS = 30
# With fewer rows to search, thousands of codes would fit any feature.
FEWEST_ROWS = 12
# Only a group that goes this well with a count is tried as a count of distinct values or days.
_CLOSE_CORRELATION = 0.6
# Tests such as two kinds of blood pressure look alike, so a few are tried.
_MOST_LEADS = 3
# Below this score a lead may be a look-alike, so other units are tried too.
_PLAIN_LEAD = 0.45
# Where nearly every example has a value, who has one points to no code in particular.
_FEWEST_WITHOUT, _LEAST_WITHOUT = 30, 0.1

SummariesByColumn = dict[tuple[CodedRecords, Column | None], Summaries]
"""By the column of codes and that of values. The features of one pool share them."""
_Attempt = Sequence[tuple[Proposal, Sequence[Recipe]]]
"""Proposals that are screened together, each with the recipes that suit it."""


class FeatureSearch:
    """One round for one feature."""

    def __init__(self, search: Search, pool: Pool, summaries: SummariesByColumn) -> None:
        assert search.spared is not None
        self._search, self._pool, self._summaries = search, pool, summaries
        self._histories, self._feature = pool.histories, search.feature
        self._spans = pool.histories.limits.for_name(search.feature.name)
        self._usable = ~search.spared[pool.rows] | np.isin(pool.rows, search.counterexamples)
        search.seen.update(pool.entities[self._usable].tolist())
        self._values: Floats = search.feature.as_numbers().values[pool.rows]
        self._unusual = self._usable & np.isin(pool.rows, search.unusual)
        self._words = stems(search.feature.name)
        self._is_number = search.feature.ordered or search.feature.is_flag

    def shortlist(self) -> list[Candidate]:
        """All that the attempts bring, up to the first that gives every row of the screen."""
        if self._usable.sum() < FEWEST_ROWS or not self._unusual.any():
            return []
        search = self._search
        candidates: list[Candidate] = []
        screen = self._screen(self._usable)
        for attempt in self._attempts():
            for proposal, recipes in attempt:
                selection = Selection(self._histories, self._spans, proposal.meets)
                trials = map(proposal.as_trial, recipes)
                kept = [
                    one for trial in trials for one in search.screened(screen, trial, selection)
                ]
                whole = proposal.complete((one.trial for one in kept), self._words)
                candidates += map(Candidate, (candidate.rank for candidate in kept), whole)
            if any(not (rank.misses or rank.two_fills) for rank, _ in candidates):
                break
        else:
            search.look_alikes = search.look_alikes or self._look_alikes()
        return candidates

    def _look_alikes(self) -> list[Trial]:
        rows = self._usable & np.isfinite(self._values)
        if self._search.known_aggregate or not self._is_number:
            return []
        return look_alikes(self._pool, lambda: self._all_summaries, self._values, rows, self._words)

    def _screen(self, among: Mask) -> Screen:
        rows = self._pool.rows
        known = [row for row in self._search.counterexamples if row in rows[among]]
        unusual = spread(rows[self._unusual & among], _SCREENED_ROWS)
        chosen = dict.fromkeys([*known, *unusual, *spread(rows[among], _SCREENED_ROWS)])
        return Screen(self._histories, self._feature, list(chosen))

    def _attempts(self) -> Iterator[_Attempt]:
        feature, values = self._feature, np.nan_to_num(self._values)
        is_count = self._is_number and feature.as_numbers().whole
        is_count = is_count and int((feature.as_numbers().levels < 0).sum()) <= 1
        is_flag = is_count and feature.as_numbers().levels.max() == 1
        if is_flag:
            yield from self._counting(values > 0, [Recipe(AGGREGATIONS["any"])], is_flag=True)
        elif is_count:
            yield from self._counting(
                values.clip(0), [Recipe(AGGREGATIONS["count"])], is_flag=False
            )
        known, is_quantity = self._search.known_aggregate, feature.ordered and not is_flag
        may_measure = is_quantity and (not known or (known.reads_value and not known.is_whole))
        if may_measure:
            yield from self._measuring()
        if is_quantity and (not known or known.result in ("age", "years")):
            yield from self._timing()
        without = ~self._has_records[self._usable]
        if not is_flag and without.sum() >= min(_FEWEST_WITHOUT, _LEAST_WITHOUT * len(without)):
            # Whatever the aggregate, the examples that have a value are those with some record.
            recipes = [*self._recipes, *_times_since()] if feature.ordered else self._recipes
            recipes = [recipe for recipe in recipes if known in (None, recipe.aggregate)]
            yield from self._counting(self._has_records, recipes, is_flag=True)
        if is_count and not is_flag and (not known or known.result == "count"):
            yield from self._counting_distinct(values.clip(0))
        if is_count and not known:
            yield from self._thresholds(values > 0)
        if may_measure:
            yield from self._refining()
            yield from self._pooling()

    @cached_property
    def _has_records(self) -> Mask:
        """The rows without what stands for "no record": an empty cell, or else the commonest value."""
        if self._feature.missing.any():
            return np.asarray(~self._feature.missing[self._pool.rows])
        if self._feature.ordered and self._feature.levels[0] == 0:
            return np.asarray(self._values != 0)
        return np.isin(self._pool.rows, self._search.unusual)

    @cached_property
    def _recipes(self) -> list[Recipe]:
        return list(plausible_recipes(self._feature, self._histories))

    def _counted(self, counts: Floats | Mask, *, is_flag: bool) -> Counted:
        return Counted(self._pool, counts.astype(float), self._usable, self._words, is_flag=is_flag)

    def _counting(
        self, counts: Floats | Mask, recipes: Sequence[Recipe], *, is_flag: bool
    ) -> Iterator[_Attempt]:
        counted, reaches = self._counted(counts, is_flag=is_flag), self._histories.limits.reaches
        in_time = np.array([is_permitted(reach, self._search.boundary) for reach in reaches])
        tried = set()
        for covers in counted.covers(in_time):
            new = [one for one in covers if (one.coded, frozenset(one.groups)) not in tried]
            tried |= {(one.coded, frozenset(one.groups)) for one in new}
            yield [(Proposal(one.coded, one.groups, one.patched > 0), recipes) for one in new]

    def _counting_distinct(self, counts: Floats) -> Iterator[_Attempt]:
        recipes = [recipe for recipe in self._recipes if recipe.aggregate.result == "count"]
        recipes += [Recipe(AGGREGATIONS["count"], value) for value in self._value_columns]
        for seed in self._counted(counts, is_flag=False).seeds():
            if seed.correlation >= _CLOSE_CORRELATION:
                family = seed.coded.around(seed.group)[:_MOST_LEADS]
                yield from ([(Proposal(seed.coded, [group]), recipes)] for group in family)

    def _measuring(self) -> Iterator[_Attempt]:
        for lead in self._leads:
            if lead.coded.column:
                yield [(_proposal(lead), self._summarising(lead))]

    def _timing(self) -> Iterator[_Attempt]:
        if self._histories.sizes.any():
            yield [(Proposal(self._pool.uncoded, [0]), _times_since())]
        rows = self._usable & self._has_records
        leads = [
            lead
            for coded in self._pool.columns
            for lead in self._summarised(coded, None).as_long_ago(self._values, rows)
        ]
        groups = dict.fromkeys((lead.coded, lead.group) for lead in _best_first(leads))
        for coded, group in list(groups)[:_MOST_LEADS]:
            yield [(Proposal(coded, [group]), _times_since())]

    def _thresholds(self, has_some: Mask) -> Iterator[_Attempt]:
        sides = self._usable & has_some, self._usable & ~has_some
        leads = [lead for one in self._all_summaries for lead in one.beyond_a_threshold(*sides)]
        recipes = [r for r in self._recipes if r.aggregate.is_whole and not r.value]
        for lead in _best_first(leads)[: 2 * _MOST_LEADS]:
            yield [(Proposal(lead.coded, [lead.group], False, lead.value, lead.bounds), recipes)]

    def _refining(self) -> Iterator[_Attempt]:
        screen = self._screen(self._usable & self._has_records)
        for lead in self._leads[:2]:
            summaries = self._summarised(lead.coded, lead.value)
            refining = Refining(screen, self._spans, summaries, self._values)
            steps = refining.steps(_proposal(lead), self._summarising(lead))
            yield [(proposal, [recipe]) for proposal, recipe in steps]

    def _pooling(self) -> Iterator[_Attempt]:
        """A mean over a few codes, none of which comes close alone."""
        rows = self._usable & self._has_records
        for summaries in self._all_summaries if rows.any() else ():
            leads = summaries.sharing_in(self._values, rows, _MOST_LEADS)
            for some in (*combinations(leads, 2), *combinations(leads, 3)):
                proposal = Proposal(summaries.coded, [lead.group for lead in some])
                yield [(proposal, self._summarising(some[0]))]

    @cached_property
    def _leads(self) -> list[Lead]:
        if not (rows := self._usable & self._has_records).any():
            return []
        # Whole numbers are far more often exact than rounded.
        decimals = [way.decimals for way in self._feature.roundings if way.decimals]
        slack = 0.5 / 10 ** decimals[0] if decimals else 0
        leads = self._close_to(self._values, rows, slack)
        is_plain = any(lead.score >= _PLAIN_LEAD for lead in leads)
        for way in () if is_plain else CONVERSIONS:
            converted = self._close_to(way.undone(self._values), rows, slack / way.factor)
            leads += [replace(one, conversion=way) for one in converted if one.score >= _PLAIN_LEAD]
        # A source's columns often hold the same codes in different vocabularies.
        columns = {round(lead.score, 9): lead.coded for lead in reversed(leads)}
        distinct = [lead for lead in leads if columns[round(lead.score, 9)] is lead.coded]
        return _best_first(distinct)[:_MOST_LEADS]

    def _close_to(self, values: Floats, rows: Mask, slack: float) -> list[Lead]:
        summaries = self._all_summaries
        return [
            lead for one in summaries for lead in one.close_to(values, rows, _MOST_LEADS, slack)
        ]

    def _summarising(self, lead: Lead) -> list[Recipe]:
        """The recipes for a lead's value, with the one that looked right first."""
        names = dict.fromkeys([lead.aggregate, *AGGREGATIONS])
        aggregates = (AGGREGATIONS[name] for name in names)
        sql = None
        if lead.conversion and lead.value:
            sql = lead.conversion.sql(value_of(self._histories.events, lead.value))
            self._histories.keep(
                sql, lead.conversion.applied(self._histories.values(lead.value)[0])
            )
        summarising = [one for one in aggregates if one.needs_numbers or one.picks_by_time]
        return [Recipe(aggregate, lead.value, value_sql=sql) for aggregate in summarising]

    @property
    def _value_columns(self) -> list[Column]:
        histories, events = self._histories, self._histories.events
        numbers = [
            c for c in histories.varying if events.number(c) and not names_identifier(c.name)
        ]
        return [column for column in numbers if column != events.columns.get("concept")]

    @property
    def _all_summaries(self) -> list[Summaries]:
        pairs = product([*self._pool.columns, self._pool.uncoded], self._value_columns)
        return [self._summarised(coded, value) for coded, value in pairs if coded.column != value]

    def _summarised(self, coded: CodedRecords, value: Column | None) -> Summaries:
        if (coded, value) not in self._summaries:
            self._summaries[coded, value] = Summaries(coded, value)
        return self._summaries[coded, value]


def _proposal(lead: Lead) -> Proposal:
    return Proposal(lead.coded, [lead.group], unit=lead.conversion.words if lead.conversion else "")


def _times_since() -> list[Recipe]:
    since = [one for one in AGGREGATIONS.values() if one.result == "age"]
    return [Recipe(AGGREGATIONS["age"]), *(Recipe(a, unit=u) for u in TIME_UNITS for a in since)]


def _best_first(leads: Sequence[Lead]) -> list[Lead]:
    return sorted(leads, key=lambda lead: -lead.score)

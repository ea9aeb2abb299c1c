"""Finds the codes that a feature counts or flags.

It starts from the group of codes that goes best with the feature. Then it takes turns: the stretch
of time that suits the codes so far, and the group that explains most of what is left.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import comb, log2
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knowable.stats.variables import Floats, Ints, Mask

from .pool import CodedRecords, Pool, Stretch, like

# A list's commonest code goes with the whole list at least this well, unless the list is very long.
_LEAST_CORRELATION = 0.3
# And it gives at least this share of the feature.
_LEAST_SHARE = 0.15
# The right group is nearly always the best one. Two more allow for a look-alike in a rough window.
_MOST_SEEDS = 3
# Between groups that do equally well, this favours one that the feature is named after.
_FOR_A_NAME = 0.02
# A seed with such a name may also correlate this much less than the best one, as half of a list does.
_FOR_A_NAMED_SEED = 0.15
# Researchers count when a visit or an infusion began, and its end goes with that nearly as well.
_ENDS, _AGAINST_AN_END = frozenset(["end", "out", "stop"]), 0.05
# A list may lack codes, but cannot have too many. So a row with too many records costs as much as
# three explained rows gain, which still lets a few odd cells through.
_COST_OF_EXCESS = 3
# On a second try it costs more than any list can gain.
_NO_EXCESS = 10_000
# The longest lists of a comorbidity index have about this many groups.
_MOST_GROUPS = 25
# Each further group gains less than the last, so all that follow seldom add up to this many times it.
_MOST_TO_COME = 6
# Among thousands of codes, some rare one fits any odd row by chance. So such codes may explain only
# a few entities, or this share of them.
_MOST_PATCHED = 3
_MOST_PATCHED_SHARE = 0.25
# Codes that explain less of the feature than this are not worth a closer look.
_LEAST_EXPLAINED = 0.8


@dataclass(frozen=True)
class Seed:
    coded: CodedRecords
    group: int
    stretch: Stretch
    correlation: float


@dataclass(frozen=True)
class Cover:
    coded: CodedRecords
    groups: list[int]
    stretch: Stretch
    explained: float
    """The share of the feature that these codes account for, less the cost of any excess."""
    patched: int
    """How many entities it explains only by codes that may fit them by chance."""


class _Addition(NamedTuple):
    group: int
    stretch: Stretch
    gain: float
    by_chance: int
    """How many entities it may explain by chance."""


class Counted:
    """What some of the pool's examples are said to have: a number of records, or whether any."""

    def __init__(
        self, pool: Pool, counts: Floats, usable: Mask, words: frozenset[str], *, is_flag: bool
    ) -> None:
        self._pool, self._usable, self._words, self.is_flag = pool, usable, words, is_flag
        self._wanted: Floats = np.where(usable, counts, 0)
        self._has_some = self._wanted > 0
        self._named = cache(lambda coded: coded.named_like(words))

    def seeds(self) -> list[Seed]:
        """The groups that go best with the feature over some rough stretch, the best first."""
        return self._distinct(
            seed for coded in self._pool.columns for seed in self._seeds_in(coded)
        )

    def seeds_of_a_count(self) -> list[Seed]:
        """Like `seeds`, with all the records as one more group."""
        pool = self._pool
        whole = next(one for one in pool.rough if pool.starts[one.start].lookback is None)
        uncoded = next(self._seeds_in(pool.uncoded), Seed(pool.uncoded, 0, whole, 0))
        return [uncoded, *self.seeds()[:1]]

    def covers(self, in_time: Mask) -> Iterator[list[Cover]]:
        """The lists that grow from each seed. `in_time` says which ends lie within the boundary."""
        seeds = self.seeds()
        yield from (self._from_seed(seed, in_time, _COST_OF_EXCESS) for seed in seeds)
        if seeds:
            # The group that goes best with a list may be a wide one, with a code too many.
            pure = self._distinct(self._pure_seeds_in(seeds[0].coded))
            yield from (self._from_seed(seed, in_time, _NO_EXCESS) for seed in pure)

    def _from_seed(self, seed: Seed, in_time: Mask, cost: float) -> list[Cover]:
        cover = self._grow(seed, np.ones(len(in_time), dtype=bool), cost)
        covers = [cover]
        if not in_time[cover.stretch.end]:
            # Later records may have stood in for a code that the list still lacked.
            honest = self._grow(seed, in_time, cost)
            is_as_good = honest.explained >= cover.explained
            if is_as_good and honest.patched < cover.patched + _MOST_PATCHED:
                covers = [
                    honest,
                    replace(cover, patched=0) if honest.patched > cover.patched else cover,
                ]
            elif cover.explained < _LEAST_EXPLAINED:
                covers = [honest]
        return [one for one in covers if one.explained >= _LEAST_EXPLAINED]

    @staticmethod
    def _distinct(seeds: Iterable[Seed]) -> list[Seed]:
        """A source's columns often hold the same codes in different vocabularies."""
        distinct: dict[bytes, Seed] = {}
        for seed in sorted(seeds, key=lambda seed: -round(seed.correlation, 4)):
            records = seed.coded.by_kind([seed.group])
            distinct.setdefault(records.indptr.tobytes() + records.indices.tobytes(), seed)
            if len(distinct) == _MOST_SEEDS:
                break
        return list(distinct.values())

    def _seeds_in(self, coded: CodedRecords) -> Iterator[Seed]:
        usable = self._usable.astype(np.float32)
        # On a logarithmic scale, a few long histories do not decide everything.
        wanted = self._wanted if self.is_flag else np.log1p(self._wanted)
        centred = ((wanted - wanted[self._usable].mean()) * usable).astype(np.float32)
        scaled, squared = coded.rough_flags if self.is_flag else coded.rough_logarithms
        spread = squared @ usable - (scaled @ usable) ** 2 / usable.sum()
        # The floor keeps a constant, whose spread is rounding error, from correlating.
        correlations = scaled @ centred / np.sqrt(np.maximum(spread, 0.01) * (centred @ centred))
        return self._best_of(coded, correlations, _LEAST_CORRELATION)

    def _pure_seeds_in(self, coded: CodedRecords) -> Iterator[Seed]:
        """The groups that give most of the feature, and never more than it."""
        gains = self._gains_by_group(coded.rough_counts, self._wanted, _NO_EXCESS)
        return self._best_of(coded, gains / self._has_some.sum(), _LEAST_SHARE)

    def _best_of(self, coded: CodedRecords, scores: Floats, least: float) -> Iterator[Seed]:
        by_stretch = scores.reshape(len(self._pool.rough), -1)
        best = by_stretch.max(axis=0)
        best += _FOR_A_NAMED_SEED * (self._named(coded) & (best >= least))
        best -= _AGAINST_AN_END * coded.named_like(_ENDS - self._words)
        for group in np.lexsort((coded.sizes, -best.round(4)))[:_MOST_SEEDS]:
            if best[group] >= least:
                stretch = self._pool.rough[by_stretch[:, group].argmax()]
                yield Seed(coded, int(group), stretch, float(best[group]))

    def _grow(self, seed: Seed, ends: Mask, cost: float) -> Cover:
        coded, patched = seed.coded, 0
        first, stretch = self._within_its_own_stretch(seed, ends, cost)
        groups = [first]
        total = self._has_some.sum()
        most_patched = max(_MOST_PATCHED, _MOST_PATCHED_SHARE * self._entities(self._has_some))
        while True:
            by_kind = coded.by_kind(groups)
            stretch, *wider = self._best_stretches(by_kind, stretch, ends, cost)
            gained = float(self._gains(self._got(by_kind, stretch)[:, None], cost)[0])
            if gained <= 0 or len(groups) == _MOST_GROUPS:
                break
            # The groups so far may have no record that shows how far the stretch goes.
            options = [
                self._best_addition(coded, groups, one, self._got(by_kind, one), cost)
                for one in dict.fromkeys([stretch, *wider])
            ]
            best = min(
                filter(None, options), key=lambda o: (o.by_chance > 0, -o.gain), default=None
            )
            if not best or patched + best.by_chance > most_patched:
                break
            if gained + _MOST_TO_COME * best.gain < _LEAST_EXPLAINED * total:
                break
            groups = [*self._not_inside(coded, groups, best.group), best.group]
            stretch, patched = best.stretch, patched + best.by_chance
        return Cover(coded, groups, stretch, gained / total, patched)

    def _within_its_own_stretch(self, seed: Seed, ends: Mask, cost: float) -> tuple[int, Stretch]:
        """Over a rough stretch that is too short, a group with too many codes looks best."""
        coded, group = seed.coded, seed.group
        stretch = self._best_stretches(coded.by_kind([group]), seed.stretch, ends, cost)[0]
        gains = self._gains_by_group(coded.by_group(stretch), self._wanted, cost)
        # Only a group inside the seed may take its place, so that the seeds stay distinct.
        shared = np.asarray(coded.members[coded.codes_of([group])].sum(axis=0)).ravel()
        best = int(np.where(shared == coded.sizes, gains, -np.inf).argmax())
        return best if gains[best] > gains[group] else group, stretch

    def _got(self, by_kind: sparse.csr_array, stretch: Stretch) -> Floats:
        return np.asarray(by_kind @ self._pool.kinds_within(stretch), float)

    def _gains(self, got: Floats, cost: float, rows: Ints | slice = slice(None)) -> Floats:
        """For each column of counts by example: the rows that it explains, less those it exceeds."""
        wanted = self._wanted[rows, None].astype(np.float32)
        if self.is_flag:
            got = np.minimum(got, 1)
        each = np.where(got > wanted, np.float32(-cost), got / np.maximum(wanted, 1))
        return np.asarray(self._usable[rows].astype(np.float32) @ each)

    def _best_stretches(
        self, by_kind: sparse.csr_array, stretch: Stretch, ends: Mask, cost: float
    ) -> list[Stretch]:
        """The plainest of the best, and then those of them that end last and that start first.

        It chooses the end and then the start, twice. The first of equal ends is in time.
        """
        pool, (start, end) = self._pool, stretch
        rows = np.flatnonzero(np.diff(by_kind.indptr))
        kinds = np.unique(by_kind.indices)
        counts = by_kind[rows][:, kinds]
        before_end, after_start = pool.before_end[:, kinds], pool.after_start[:, kinds]
        for _ in range(2):
            got = counts @ (before_end & after_start[start]).T.astype(np.float32)
            by_end = np.where(ends, self._gains(got, cost, rows).round(3), -np.inf)
            end = int(by_end.argmax())
            got = counts @ (after_start & before_end[end]).T.astype(np.float32)
            gains = self._gains(got, cost, rows).round(3)
            if gains[start] == gains.max():
                break
            start = int(gains.argmax())
        last = int((pool.before_end.sum(axis=1) * (by_end == by_end.max())).argmax())
        first = int((pool.after_start.sum(axis=1) * (gains == gains.max())).argmax())
        return [Stretch(start, end), Stretch(start, last), Stretch(first, end)]

    def _gains_by_group(self, counts: sparse.csc_array, left: Floats, cost: float) -> Floats:
        """What each column of counts would add, where each example still lacks `left` records."""
        if self.is_flag:
            each = np.where(self._has_some, left, -cost) * (self._usable & (left >= 0))
            return np.asarray(like(counts, np.ones_like(counts.data)).T @ each.astype(np.float32))
        row = counts.indices
        share = counts.data / np.maximum(self._wanted, 1)[row]
        each = np.where(counts.data <= left[row], share, -cost)
        return np.asarray(like(counts, each).T @ (self._usable & (left >= 0)))

    def _best_addition(
        self, coded: CodedRecords, groups: Sequence[int], stretch: Stretch, got: Floats, cost: float
    ) -> _Addition | None:
        left = self._wanted - (np.minimum(got, 1) if self.is_flag else got)
        if not np.any(left[self._usable] > 0):
            return None
        counts = coded.by_group(stretch)
        gains = self._gains_by_group(counts, left, cost)
        if not self.is_flag:
            gains[coded.members[coded.codes_of(groups)].indices] = 0
        kinship = coded.kinship(coded.groups[groups[0]].codes[0])
        # A drug is no likely member of a list of diagnoses, so only strong evidence may add one.
        is_alike = coded.vocabulary == coded.vocabulary[groups[0]]
        for allowed in (gains > 0, is_alike & (gains > 0)):
            if not allowed.any():
                return None
            ranks = np.where(allowed, gains + _FOR_A_NAME * (self._named(coded) + kinship), 0)
            best = np.flatnonzero(ranks == ranks.max())
            group = int(best[coded.sizes[best].argmin()])
            more = counts[:, [group]].toarray()[:, 0]
            rivals = self._named(coded) if self._named(coded)[group] else np.ones_like(allowed)
            by_chance = self._explained_by_chance(got, more, int(rivals.sum()))
            if not by_chance or is_alike[group]:
                break
        return _Addition(group, stretch, float(gains[group]), by_chance)

    def _explained_by_chance(self, got: Floats, more: Floats, choices: int) -> int:
        """The entities that a further group helps, if one among so many could do that by chance."""
        lacking = self._usable & (got < self._wanted)
        helped = self._entities(lacking & (more > 0))
        full = self._usable & ~lacking & ~(self._has_some & self.is_flag)
        # It is the chance that the group's entities all happen to be among those that lack records.
        ways = comb(self._entities(lacking), helped)
        bits = log2(comb(self._entities(lacking) + self._entities(full), helped)) - log2(ways)
        # Where nearly all lack records, that says nothing, but a wrong group soon gives too many.
        is_common = not self.is_flag and helped > _MOST_PATCHED
        return 0 if is_common or bits >= log2(choices) else helped

    def _entities(self, rows: Mask) -> int:
        return len(np.unique(self._pool.entities[rows]))

    @staticmethod
    def _not_inside(coded: CodedRecords, groups: Sequence[int], wider: int) -> list[int]:
        codes = set(coded.groups[wider].codes)
        return [group for group in groups if not codes.issuperset(coded.groups[group].codes)]

"""The evidence that two rows are copies, as a log likelihood ratio in Fellegi and Sunter's manner."""

from collections.abc import Iterator, Sequence

import numpy as np

from knowable.progress import announce
from knowable.stats.variables import Floats, Ints, Mask

from .fields import Field

# So many pairs give steady shares and slopes, and a larger set is thinned to about as many.
ENOUGH_PAIRS = 100_000
# Comparing takes several arrays with a number for each pair and column. These stay in the cache.
_PAIRS_AT_ONCE = 8192
# A first guess at how often a copy's cell differs from the original, is near it, and is the same.
_PRIOR = np.array([0.25, 0.25, 0.5])
# The guess counts as this many pairs, so that a handful of copies do not overturn it.
_PRIOR_PAIRS = 10
# No outcome is taken to be rarer, so that one changed cell cannot rule out a copy.
_RAREST = 0.02
# A cell that is not the same may be any of several degrees of near, which share its chance. Four is
# a judgement: fewer favour loose resemblances, and more favour exact agreement.
_DEGREES = np.array([4, 4, 1])


class MatchWeights:
    """Each column counts for what it adds to the coarser one that it follows most.

    Two flats in one town are bound to lie close on the map, so that is not counted twice.
    """

    def __init__(self, fields: Sequence[Field], null_pairs: tuple[Ints, Ints]) -> None:
        # The coarsest columns come first.
        self._fields = sorted(
            fields, key=lambda f: f.surprise_of_copy(f.codes[null_pairs[0]]).mean()
        )
        self._max_weights = np.array([[field.max_weight] for field in self._fields])
        self._chances = np.tile(_PRIOR, (len(fields), 1))
        shared = self._compare(*null_pairs)[0]
        # Real duplicates agree in everything, which says nothing of how the columns go together.
        # They are rare among random pairs, so only the most alike pair in 500 is dropped.
        shared = shared[:, shared.sum(axis=0) <= np.quantile(shared.sum(axis=0), 0.998)]
        # Each column is regressed on every coarser one. Here and below, 1e-9 only keeps a divisor
        # from being zero.
        centred = np.minimum(shared, self._max_weights)
        centred -= centred.mean(axis=1, keepdims=True)
        products, spread = np.tril(shared @ centred.T, -1), np.sum(centred**2, axis=1) + 1e-9
        self._parent = (products / np.sqrt(spread)).argmax(axis=1)
        slopes = products[np.arange(len(fields)), self._parent] / spread[self._parent]
        # A column that repeats its parent has a slope of 1, or more where the parent's weight was
        # capped. The limit keeps a noisy slope from erasing a column's evidence.
        self._slopes = slopes.clip(0, 1.5)[:, None]

    def learn(self, ones: Ints, others: Ints) -> None:
        """See from likely copies which columns a copy keeps, and which it changes."""
        self._chances = self._outcome_shares(ones, others).clip(_RAREST)

    def differ_as(self, pairs: tuple[Ints, Ints], copies: tuple[Ints, Ints]) -> Mask:
        """Whether each pair differs only in columns, and by as much, as the sure `copies` often do."""
        is_usual = self._outcome_shares(*copies) >= _RAREST
        usual = np.ones(len(pairs[0]), dtype=bool)
        for part in _parts(len(usual)):
            levels = self._compare(pairs[0][part], pairs[1][part])[1]
            changed = (levels == 0) | (levels == 1)
            usual[part] = (np.take_along_axis(is_usual, levels, axis=1) | ~changed).all(axis=0)
        return usual

    def _outcome_shares(self, ones: Ints, others: Ints) -> Floats:
        """For each column, the shares of the pairs in which it differs, is near, and is the same."""
        step = len(ones) // ENOUGH_PAIRS + 1
        levels = self._compare(ones[::step], others[::step])[1]
        counts = np.array([np.bincount(column[column >= 0], minlength=3) for column in levels])
        counts = counts + _PRIOR_PAIRS * _PRIOR
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))

    def of_no_change(self, rows: Ints) -> Floats:
        """The surprise of an exact copy of each row."""
        return np.asarray(self._added(self._compare(rows, rows)[0]).sum(axis=0))

    def weigh(self, ones: Ints, others: Ints) -> Floats:
        """Each pair's evidence."""
        evidence = np.zeros(len(ones))
        of_exact, of_degree = np.log(self._chances), np.log(self._chances / _DEGREES)
        for part in _parts(len(ones)):
            shared, levels = self._compare(ones[part], others[part])
            for place, added in enumerate(self._added(shared)):
                level = levels[place]
                added += np.where(
                    shared[place] > 0, of_degree[place][level], of_exact[place][level]
                )
                # Agreeing on a very common value is no evidence either way, and nor is a missing one.
                added[(level < 0) | ((level == 2) & (added < 0))] = 0
                evidence[part] += added
        return evidence

    def agreement(self, ones: Ints, others: Ints) -> Floats:
        """For each pair, the share of what the two rows say on which they agree."""
        agreed, possible = np.zeros((2, len(ones)))
        for part in _parts(len(ones)):
            for field in self._fields:
                one, other = field.codes[ones[part]], field.codes[others[part]]
                shared, alike = field.compare(one, other)
                is_filled = (one != field.missing) & (other != field.missing)
                if_copied = (field.surprise_of_copy(one) + field.surprise_of_copy(other)) / 2
                possible[part] += np.minimum(if_copied, field.max_weight) * is_filled
                is_shared = is_filled & (alike | (one == other))
                agreed[part] += np.minimum(shared, field.max_weight) * is_shared
        return np.asarray(agreed / np.maximum(possible, 1e-9))

    def _added(self, shared: Floats) -> Floats:
        """Each cell's surprise, less what its parent column already explains."""
        explained = self._slopes * np.minimum(shared, self._max_weights)[self._parent]
        return np.asarray((shared - explained).clip(0))

    def _compare(self, ones: Ints, others: Ints) -> tuple[Floats, Ints]:
        """Each cell's surprise, and whether it differs (0), is near (1), the same (2) or missing (-1)."""
        shared = np.empty((len(self._fields), len(ones)))
        levels = np.empty(shared.shape, dtype=np.intp)
        for place, field in enumerate(self._fields):
            one, other = field.codes[ones], field.codes[others]
            shared[place], alike = field.compare(one, other)
            level = np.maximum(alike.view(np.int8), 2 * (one == other).view(np.int8))
            level[np.maximum(one, other) == field.missing] = -1
            levels[place] = level
        return shared, levels


def _parts(count: int) -> Iterator[slice]:
    for start in range(0, count, _PAIRS_AT_ONCE):
        announce("Looking for near-duplicates")
        yield slice(start, start + _PAIRS_AT_ONCE)

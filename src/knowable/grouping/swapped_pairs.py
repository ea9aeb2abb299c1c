"""Rows that are another row with its two ends swapped, such as an edge that is listed both ways.

A return flight and a return match have their ends swapped too. What marks a copy is that its label
is the other's, or the mirror image of it, nearly every time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from rapidfuzz.distance import Postfix, Prefix
from scipy.special import bdtrc

from knowable.engines import Column, Kind
from knowable.grouping.pair_features import accuracy_from_shared
from knowable.grouping.row_hashes import comparable, row_hashes
from knowable.grouping.run_hashes import Hashes, number_codes, on_one_scale, scrambled
from knowable.stats.graphs import each_alone, first_in_group
from knowable.stats.variables import Floats, Ints, Mask, Variable, distinct, renumber
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.in_memory import load, typed

# The ends are sought among this many columns, and this many pairs of them are tried in full.
_MOST_COLUMNS = 60
_MOST_PAIRS = 6
# Which columns could be ends is judged on this many rows.
_ROWS_EXAMINED = 5000
# With fewer different values, the columns are answers on one scale and not the names of things.
_FEWEST_ENDS = 10
# Two columns may name the same things if they have a few values in common, since each thing may be
# used just once. Whole numbers always have, so they must also be side by side or named alike.
_FEWEST_SHARED = 3
# The other features that are compared. Their hashes are cut to a range in which the sum fits 63 bits.
_MOST_FEATURES = 200
_HASH_RANGE = 2**54
# The labels must agree this well, as Cohen's kappa. It is a judgement: lower flags a league in which
# the better team nearly always wins, and higher misses copies of which a few were labelled anew.
_LEAST_KAPPA = 0.85
# The level of the test on the labels. A dozen ways are tried on a table.
_SIGNIFICANCE = 1e-4
# Where the other features already say that the rows are copies, the labels need only bear that out.
_SECOND_SIGN = 0.02
# A pair that occurs twice by chance is turned round half of the time. Copies must beat even this share,
# at this level, which can be lax because the labels are tested next.
_BY_CHANCE_TURNED = 0.6
_TURNED_LEVEL = 0.01
# Ends of this many characters are sentences or sequences, which do not pair up twice by chance.
_LONG_END = 20
# Fewer swapped pairs than this show no pattern.
_FEWEST_PAIRS = 3
# A class is listed both ways if this share of its rows is. Friendships that are returned fall short.
_BOTH_WAYS = 0.9
# A graph is sparse if it has under this share of all possible edges. A league has all of them.
_SPARSE = 0.25
_FEWEST_UNLABELLED = 20
# If under this share of the pairs that occur both ways keep their other features, chance may be why.
_MOST_REVERSALS = 0.5


@dataclass(frozen=True, eq=False)
class SwappedPairs:
    ends: tuple[Column, Column]
    clusters: Ints
    """For each row, the first row that is the same pair, if some row has it the other way round."""
    is_reversed: Mask
    """Which way round each row is."""
    mirrored: bool
    """Whether the label turns over with the ends, as "the first one wins" does."""


@once
def swapped_pairs(data: Data) -> SwappedPairs | None:
    for ends in _possible_ends(data):
        one, other = on_one_scale(load(data, ends))
        is_pair = ~np.isnan(one + other) & (one != other)
        low, high = number_codes(np.minimum(one, other)), number_codes(np.maximum(one, other))
        pairs, is_reversed = scrambled(scrambled(low) + high), one > other
        nodes = len(distinct(np.append(low, high)))
        graph = _Graph(data, ends, pairs, is_pair, is_reversed, nodes)
        if not graph.has_both_ways(pairs):
            continue
        # Teams meet many times, and then only the other features tell which rows are one match.
        found = map(graph.copies, _other_features(data, ends))
        if best := min(filter(None, found), key=lambda f: len(distinct(f.clusters)), default=None):
            return best
    return None


def _possible_ends(data: Data) -> list[tuple[Column, Column]]:
    examples = data.examples
    roles = (*examples.outcome_columns, examples.split_column, examples.time_column)
    kinds = (Kind.TEXT, Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT64)
    columns = [
        column
        for column in examples.table.columns
        if column.kind in kinds and column not in roles and column not in examples.table.partial
    ]
    half = _MOST_COLUMNS // 2
    columns = list(dict.fromkeys([*columns[:half], *columns[-half:]]))
    columns = [column for column in columns if typed(data, column).kind != "time"]
    rows = np.unique(np.linspace(0, examples.count - 1, _ROWS_EXAMINED).astype(np.intp))
    values: dict[Column, set[object]] = {}
    for variable in load(data, columns, rows) if examples.count else ():
        if len(variable.levels) >= _FEWEST_ENDS and variable.whole:
            values[variable.column] = set(variable.labels or variable.levels.tolist())
    ranked = []
    for one, other in combinations(values, 2):
        shared = len(values[one] & values[other])
        share = shared / max(len(values[one]), len(values[other]))
        side_by_side = columns.index(other) - columns.index(one) == 1
        kind = typed(data, one).kind
        if kind != typed(data, other).kind:
            continue
        if kind == "text":
            # The rows examined may hold neither half of any swapped pair.
            if shared >= _FEWEST_SHARED or (len(rows) < examples.count and _look_alike(one, other)):
                ranked.append((1 + share, one, other))
        elif shared >= _FEWEST_SHARED and (side_by_side or _look_alike(one, other)):
            ranked.append((share, one, other))
    ranked.sort(key=lambda pair: -pair[0])
    return [(one, other) for _, one, other in ranked[:_MOST_PAIRS]]


def _look_alike(one: Column, other: Column) -> bool:
    """Whether the names share most of one's letters at an end, as `drug_a` and `drug_b` do."""
    names = one.name, other.name
    same = Prefix.similarity(*names) + Postfix.similarity(*names)
    return 2 * same >= min(map(len, names))


def _features(data: Data) -> tuple[Column, ...]:
    features = row_hashes(data).columns if comparable(data) else ()
    return tuple(column for column in features if column.kind is not Kind.OTHER)[:_MOST_FEATURES]


def _other_features(data: Data, ends: Sequence[Column]) -> Iterator[Hashes | None]:
    """What else a copy may keep: the features, those and the time, or nothing.

    A hash stays the same if features trade places or signs, as each end's own do.
    """
    kept = _features(data)
    hashes = _summed_hashes(data, kept) - _summed_hashes(data, tuple(c for c in ends if c in kept))
    if set(kept) - set(ends):
        yield hashes
    if time := data.examples.time_column:
        yield hashes + _summed_hashes(data, (time,))
    yield None


@once
def _summed_hashes(data: Data, columns: tuple[Column, ...]) -> Hashes:
    terms = ["0"]
    for column in columns:
        settled = typed(data, column)
        cell = f"ABS({settled.sql})" if settled.kind == "number" else settled.sql
        terms.append(f"CAST(fingerprint({cell}) % {_HASH_RANGE} AS BIGINT)")
    sums = data.engine.arrow(f"SELECT {' + '.join(terms)} FROM {data.examples.table.in_order}")
    return np.asarray(sums[0]).astype(np.uint64)


@dataclass(frozen=True, eq=False)
class _Reversals:
    """Each row of `others` may be a copy of the one in `ones`."""

    ones: Ints
    others: Ints
    usual: Ints
    """Like `ones` and `others`, for the reversals whose features differ. Empty unless most do."""
    keep_features: bool


@dataclass(frozen=True, eq=False)
class _Graph:
    data: Data
    ends: tuple[Column, Column]
    pairs: Hashes
    """The same whichever way round the ends are."""
    is_pair: Mask
    is_reversed: Mask
    nodes: int

    def has_both_ways(self, keys: Hashes) -> bool:
        one, other = (
            distinct(keys[self.is_pair & way]) for way in (self.is_reversed, ~self.is_reversed)
        )
        return len(np.intersect1d(one, other, assume_unique=True)) >= _FEWEST_PAIRS

    def copies(self, rest: Hashes | None) -> SwappedPairs | None:
        """The rows that are one pair both ways round, and have the same `rest`, if they are copies."""
        keys = self.pairs if rest is None else self.pairs + rest
        if not self.has_both_ways(keys):
            return None
        firsts, ones, others = self._reversals(keys)
        pair_count = len(distinct(firsts))
        # Among many return flights, a few have the same load by chance. The rest show what is usual.
        usual = np.array(self._reversals(self.pairs)[1:])
        differs = ~np.isin(self.pairs[usual[0]], self.pairs[ones])
        are_few = 1 - differs.mean() < _MOST_REVERSALS
        # Where routes simply recur, they do so as often the same way round.
        ways = np.bincount(2 * firsts + self.is_reversed, minlength=2 * len(keys)).reshape(-1, 2)
        turned_once, repeated = np.sum((ways == 1).all(axis=1)), np.sum(ways.max(axis=1) > 1)
        # Features that hardly any other pair has are not the same twice by chance.
        is_certain = rest is not None and not are_few and 2 * len(distinct(rest)) > pair_count
        p_value = bdtrc(turned_once - 1, turned_once + repeated, _BY_CHANCE_TURNED)
        if not (p_value <= _TURNED_LEVEL or (is_certain and not repeated) or self._has_long_ends()):
            return None
        both_ways = np.isin(firsts, ones)
        is_sparse = pair_count < _SPARSE * self.nodes**2 / 2
        reversals = _Reversals(ones, others, usual[:, differs & are_few], rest is not None)
        mirrored = self._labels_follow(reversals, both_ways, is_sparse, is_certain)
        if mirrored is None:
            return None
        clusters = np.where(both_ways, firsts, np.arange(len(keys)))
        return SwappedPairs(self.ends, clusters, self.is_reversed, mirrored)

    def _reversals(self, keys: Hashes) -> tuple[Ints, Ints, Ints]:
        """Each row's first with the same key, and two rows of each key that occurs both ways round."""
        firsts = first_in_group(each_alone(renumber(keys), ~self.is_pair))
        turned = np.flatnonzero(self.is_reversed != self.is_reversed[firsts])
        ones, places = np.unique(firsts[turned], return_index=True)
        return firsts, ones, turned[places]

    def _has_long_ends(self) -> bool:
        table = self.data.examples.table
        lengths = (table.aggregate(f"AVG(length({table.text(end)}))") for end in self.ends)
        return all(length >= _LONG_END for length in lengths)

    def _labels_follow(
        self, reversals: _Reversals, both_ways: Mask, is_sparse: bool, is_certain: bool
    ) -> bool | None:
        """Whether the labels are mirrored, or None if they do not show the rows to be copies."""
        ones, others, target = reversals.ones, reversals.others, self.data.examples.target
        labels = load(self.data, [target])[0] if target else None
        if not labels or len(labels.levels) < 2:
            if self._has_long_ends():
                return False
            listed_twice = both_ways.mean() >= _BOTH_WAYS and len(ones) >= _FEWEST_UNLABELLED
            return False if listed_twice and is_sparse else None
        known = ~labels.missing[ones] & ~labels.missing[others]
        ones, others, count = ones[known], others[known], int(known.sum())
        if count < _FEWEST_PAIRS:
            return None
        values = labels.values
        for mirrored, expected in enumerate(_labels_of_a_copy(labels)):
            agreeing = int(np.sum(expected[ones] == values[others]))
            by_chance = _agreement(expected, values)
            if agreeing / count < by_chance + _LEAST_KAPPA * (1 - by_chance):
                continue
            if not mirrored and self._has_long_ends():
                return False
            # If only real edges are ever returned, their labels agree without any copying.
            commonest = labels.codes == np.bincount(labels.codes[ones]).argmax()
            if not (is_certain or (is_sparse and both_ways[commonest].mean() >= _BOTH_WAYS)):
                both = np.append(ones, others)
                among_them = _agreement(expected[both], values[both])
                if agreeing / count < among_them + _LEAST_KAPPA * (1 - among_them):
                    continue
                by_chance = max(by_chance, among_them)
            if reversals.usual.size:
                usual_ones, usual_others = reversals.usual
                by_chance = max(by_chance, np.mean(expected[usual_ones] == values[usual_others]))
            level = _SECOND_SIGN if is_certain else _SIGNIFICANCE
            if bdtrc(agreeing - 1, count, by_chance) > level:
                continue
            if reversals.keep_features and agreeing == count:
                return bool(mirrored)
            # Something differs, so these may be two events whose labels follow from the same distance.
            features = [column for column in _features(self.data) if column not in self.ends]
            explained = accuracy_from_shared(self.data, features, labels, ones, others)
            least = explained + _LEAST_KAPPA * (1 - explained)
            is_beyond = reversals.keep_features or agreeing / count >= least
            if is_beyond and bdtrc(agreeing - 1, count, explained) <= level:
                return bool(mirrored)
        return None


def _labels_of_a_copy(labels: Variable) -> Iterator[Floats]:
    """What a copy's label may be: the same, or turned over in one of the ways that it can be."""
    yield labels.values
    if len(labels.levels) <= 3:
        # A win becomes a loss, and a draw stays.
        for one, other in combinations(labels.levels, 2):
            is_either = np.isin(labels.values, (one, other))
            yield np.where(is_either, np.where(labels.values == one, other, one), labels.values)
    elif labels.ordered:
        yield -labels.values


def _agreement(ones: Floats, others: Floats) -> float:
    """The chance that one of each are equal."""
    ones, others = ones[~np.isnan(ones)], others[~np.isnan(others)]
    codes = renumber(np.append(ones, others))
    counts = [np.bincount(part, minlength=codes.max() + 1) for part in np.split(codes, [len(ones)])]
    return float(counts[0] @ counts[1] / len(ones) / len(others))

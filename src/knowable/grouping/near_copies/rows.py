"""Rows of mixed columns that agree in most of what they say."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from knowable.stats.graphs import first_in_group
from knowable.stats.variables import Floats, Ints, Mask, combinations_of, renumber

from .candidates import by_minhash
from .fields import EncodedColumn
from .match_weights import ENOUGH_PAIRS, MatchWeights
from .null_distribution import NullTail, nominal_threshold, random_pairs, valley_below

# Copies agree in clearly more than half of what they say. It is a judgement: lower pairs rows that
# only share one rare value, and higher misses copies with several changed cells.
_AGREEING_SHARE = 0.6
# Exact repeats in declared columns all count as copies if chance explains at most this share.
_CHANCE_REPEATS = 0.1
# Weights and thresholds depend on the pairs that they select, so each is estimated twice. Every
# round of weights scores all the candidates again.
_ROUNDS = 2
# Weights are learned from pairs up to this far short of the threshold, a factor of 20 in
# likelihood, since the first weights are only a guess.
_LEARNING_MARGIN = 3
# With fewer sure pairs, neither their scores nor their changes show a pattern to go by.
_FEWEST_TO_GO_BY = 200
# Whether two columns settle a third is seen on this many rows, for pairs among this many columns that
# have at least so many values. The others are too coarse to settle anything rare.
_ROWS_EXAMINED = 5000
_MOST_KEYS = 8
_FEWEST_KEY_VALUES = 8
# They do if so many rows repeat the two, and then nearly always the third.
_FEWEST_REPEATS = 20
_NEARLY_ALWAYS = 0.98
# Copies repeat every column, so chance must give at least this share of those repeats.
_CHANCE_KEYS = 0.1


def link_rows(
    columns: Sequence[EncodedColumn], entities: Ints, seed: int, *, declared: bool
) -> tuple[tuple[Ints, Ints], bool]:
    """The pairs of near rows, and whether the rows say too little for such a search.

    `declared` says that the study chose these columns as those that a copy keeps.
    """
    combined = combinations_of([column.codes for column in columns])
    _, firsts, same = np.unique(combined, return_index=True, return_inverse=True)
    if len(firsts) < 2:
        return (firsts[:0], firsts[:0]), True
    # Copies are compared as one row, so that a much repeated one costs nothing and hides nothing.
    derived = () if declared else _derived(columns, firsts[:_ROWS_EXAMINED])
    fields = [column.field(firsts) for place, column in enumerate(columns) if place not in derived]
    copied = np.flatnonzero(np.bincount(same) > 1)
    ones, others = by_minhash(fields, entities[firsts], seed)
    weights = MatchWeights(fields, random_pairs(len(firsts), seed, ENOUGH_PAIRS))
    kept = weights.agreement(ones, others) >= _AGREEING_SHARE
    ones, others = ones[kept], others[kept]
    evidence = weights.weigh(ones, others)
    for _ in range(_ROUNDS):
        lenient = evidence + _LEARNING_MARGIN
        likely = lenient >= nominal_threshold(lenient, len(firsts))
        weights.learn(ones[likely], others[likely])
        evidence = weights.weigh(ones, others)
    if not len(ones) + len(copied):
        return (ones, others), False
    null_scores = weights.weigh(*random_pairs(len(firsts), seed))
    alike = _beyond_chance(evidence, null_scores, len(firsts))
    if alike.sum() >= _FEWEST_TO_GO_BY:
        valley = valley_below(evidence[alike].min(), evidence, len(firsts))
        faint = np.flatnonzero(~alike & (evidence >= valley))
        alike[faint] = weights.differ_as((ones[faint], others[faint]), (ones[alike], others[alike]))
    # Exact copies are tested apart, so that many of them do not lower the bar for near ones.
    if not (declared and _few_by_chance(weights, len(copied), len(firsts))):
        copied = copied[_beyond_chance(weights.weigh(copied, copied), null_scores, len(firsts))]
    copies = np.flatnonzero(np.isin(same, np.concatenate([ones[alike], others[alike], copied])))
    ones = np.append(firsts[ones[alike]], firsts[same[copies]])
    others = np.append(firsts[others[alike]], copies)
    return (ones, others), not _copies_would_show(weights, null_scores, len(firsts))


def _derived(encoded: Sequence[EncodedColumn], rows: Ints) -> set[int]:
    """The columns that two others settle, as an origin and a destination do the distance.

    Rows that share the two by chance share these too, which would count the same thing twice.
    """
    count = len(rows)
    columns = [renumber(column.codes[rows]) for column in encoded]
    agreement = [np.sum(np.bincount(column) ** 2) / count**2 - 1 / count for column in columns]
    coarse = [place for place, chance in enumerate(agreement) if chance <= 1 / _FEWEST_KEY_VALUES]
    coarse = [place for place in coarse if encoded[place].is_discrete]
    coarse = sorted(coarse, key=lambda place: -agreement[place])[:_MOST_KEYS]

    def settled_by(key: Ints) -> set[int]:
        firsts = first_in_group(key)
        again = np.flatnonzero(firsts != np.arange(count))
        if len(again) < _FEWEST_REPEATS:
            return set()
        same = [np.mean(column[again] == column[firsts[again]]) for column in columns]
        return set(np.flatnonzero(np.array(same) >= _NEARLY_ALWAYS).tolist())

    alone = {place: settled_by(columns[place]) for place in coarse}
    derived: set[int] = set()
    for one, other in combinations(coarse, 2):
        key = renumber(columns[one] * count + columns[other])
        pairs = np.sum(np.bincount(key) ** 2) - count
        by_chance = agreement[one] * agreement[other] * count**2
        if by_chance >= _CHANCE_KEYS * pairs and not derived & {one, other}:
            derived |= settled_by(key) - alone[one] - alone[other] - {one, other}
    return derived


def _copies_would_show(weights: MatchWeights, null_scores: Floats, count: int) -> bool:
    """Whether the search would find at least half, if a tenth of the rows had a perfect copy."""
    rows = np.arange(0, count, max(10, count // ENOUGH_PAIRS + 1))
    return bool(_beyond_chance(weights.weigh(rows, rows), null_scores, count).mean() >= 0.5)


def _beyond_chance(evidence: Floats, null_scores: Floats, count: int) -> Mask:
    threshold = np.inf
    # Real copies among the random pairs make chance seem larger, so the next round leaves them out.
    for _ in range(_ROUNDS):
        tail = NullTail.of(null_scores[null_scores < threshold], count)
        threshold = min(threshold, tail.threshold(evidence, count))
    return evidence >= threshold


def _few_by_chance(weights: MatchWeights, copied: int, count: int) -> bool:
    """Whether chance would repeat only a small part of the `copied` rows among `count`."""
    rows = np.arange(0, count, count // ENOUGH_PAIRS + 1)
    repeats = np.exp(-weights.of_no_change(rows)).mean() * count**2 / 2
    return bool(repeats <= _CHANCE_REPEATS * copied)

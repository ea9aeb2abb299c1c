"""Sequences that are equal, or a few letters apart.

Chance is judged on decoys, each the first half of one sequence and the second half of another. They
have the table's own letters, motifs and lengths, and are copies of nothing.
"""

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein, Postfix, Prefix

from knowable.grouping.run_hashes import scrambled
from knowable.grouping.strings import Tokens
from knowable.stats.graphs import components, first_in_group
from knowable.stats.variables import Floats, Ints, distinct

from .null_distribution import nominal_threshold

# Near sequences have this share of letters in common, as with three edits in ten letters.
_IDENTITY = 0.7
# All pairs are aligned while that takes under this many pairs of letters, or about a second.
_ALL_PAIRS_LETTERS = 3e9
# Otherwise sequences are paired if they have the same least k-mer under one of so many hashes. Two
# that share a tenth of their k-mers do in 92% of cases.
_PASSES = 24
# A pair's score is minus the log of its chance, less this much for the alignments that it leaves out.
_UNCOUNTED = 2
# A cut through a motif makes a decoy less alike than a real stranger, so decoys' scores are raised
# by this factor. It is a judgement: lower flags chance pairs, and higher misses edited short ones.
_DECOY_CAUTION = 1.3
# Decoys may come as near as this share of the pairs that are found.
_FALSE_SHARE = 0.05
# Where any decoy is near, fewer pairs than this prove nothing.
_FEWEST_PAIRS = 5
# A small table gets several decoys for each sequence, since a few would not show what chance does.
_FEWEST_DECOYS = 600
# A decoy from two relatives would be a copy too, so its second half is drawn up to this many times.
_DRAWS = 8
_RELATED = 0.7
# A family with up to this share of the sequences fits on one side of a split. A larger one may be a
# mere chain, and is left to be judged as one.
_LARGEST_FAMILY = 0.4


def link_sequences(strings: list[str]) -> tuple[Ints, Ints, Ints] | None:
    """The near pairs among these distinct strings, and the strings too long to recur by chance.

    None if most are variants of one sequence, so that being near says nothing.
    """
    strings = _without_flanks(strings)
    tokens, count = Tokens.letters(strings), len(strings)
    decoys, parents, related = _decoys(strings)
    if 2 * related > len(decoys):
        return None
    everything = np.array([*strings, *decoys], dtype=object)
    lengths = np.array([len(string) for string in everything])
    ones, others = _candidates(everything.tolist(), count)
    is_parent = (others >= count) & (parents[:, (others - count).clip(0)] == ones).any(axis=0)
    ones, others = ones[~is_parent], others[~is_parent]
    longer = np.maximum(lengths[ones], lengths[others])
    identity = _identity(everything[ones], everything[others], _IDENTITY)
    edits = np.round(longer * (1 - identity))
    # Each edit may be at any place, and of a few kinds.
    scores = (longer - edits) * tokens.surprise - edits * np.log(2 * longer / np.maximum(edits, 1))
    scores = np.where(identity > 0, scores - _UNCOUNTED, 0)
    is_real = others < count
    bar = nominal_threshold(scores[is_real], count)
    best = np.zeros(len(everything))
    np.maximum.at(best, others, np.where(is_real, scores, _DECOY_CAUTION * scores))
    bar = _raised_above_decoys(bar, best[:count], best[count:])
    near = is_real & (scores >= bar)
    # Decoys' own repeats show how long a string has to be, so that it does not recur by chance.
    of_repeat = tokens.lengths * tokens.surprise - _UNCOUNTED
    least = max(np.log(count**2), scores[~is_real & (edits == 0)].max(initial=0))
    return *_by_family(ones[near], others[near], count), np.flatnonzero(of_repeat > least)


def _by_family(ones: Ints, others: Ints, count: int) -> tuple[Ints, Ints]:
    """The same clusters, with each member of a family linked only to its first."""
    firsts = first_in_group(components(count, ones, others))
    is_giant = np.bincount(firsts)[firsts] > _LARGEST_FAMILY * count
    members = np.flatnonzero(~is_giant & (firsts != np.arange(count)))
    kept = is_giant[ones]
    return np.append(ones[kept], firsts[members]), np.append(others[kept], members)


def _without_flanks(strings: list[str]) -> list[str]:
    """Primers and tags that all have are no sign of copying."""
    start = min(Prefix.similarity(strings[0], string) for string in strings)
    end = min(Postfix.similarity(strings[0][start:], string[start:]) for string in strings)
    return [string[start : len(string) - end] for string in strings]


def _decoys(strings: list[str]) -> tuple[list[str], Ints, int]:
    """The decoys, the two strings from which each was made, and for how many those are related."""
    rng, pool = np.random.default_rng(0), np.array(strings, dtype=object)
    # Partners are of about one length, so that the two halves meet.
    order = np.argsort([len(string) for string in strings], kind="stable")
    order = order.repeat(_FEWEST_DECOYS // len(strings) + 1)
    reach = len(order) // 4
    partners, related = order.copy(), np.arange(len(order))
    for _ in range(_DRAWS):
        places = related + rng.integers(-reach, reach + 1, len(related))
        partners[related] = order[places % len(order)]
        related = related[_identity(pool[order[related]], pool[partners[related]], _RELATED) > 0]
    pairs = zip(pool[order], pool[partners], strict=True)
    decoys = [one[: len(one) // 2] + other[len(other) // 2 :] for one, other in pairs]
    return decoys, np.array([order, partners]), len(related)


def _identity(ones: np.ndarray, others: np.ndarray, least: float) -> Floats:
    """The share of letters that each pair has in common, or 0 if it is under `least`."""
    if not len(ones):
        return np.zeros(0)
    # The margin keeps a pair at exactly the limit from being lost to rounding.
    scorer, cutoff = Levenshtein.normalized_similarity, least - 1e-6
    return np.asarray(process.cpdist(ones, others, scorer=scorer, score_cutoff=cutoff), float)


def _candidates(strings: list[str], real: int) -> tuple[Ints, Ints]:
    """Pairs of one of the first `real` strings and any later string."""
    tokens = Tokens.letters(strings)
    if len(tokens.codes) ** 2 / 2 <= _ALL_PAIRS_LETTERS:
        scorer, cutoff = Levenshtein.normalized_similarity, _IDENTITY - 1e-6
        near = process.cdist(strings[:real], strings, scorer=scorer, score_cutoff=cutoff)
        return np.nonzero(np.triu(near, 1))  # type: ignore[return-value]
    # K-mers are a little shorter than the runs that never recur, so that more survive an edit.
    length = int(np.ceil(np.log(len(tokens.codes)) / tokens.surprise))
    places = tokens.run_starts(length)
    kmers = scrambled(tokens.hashes.of_length(length)[places])
    owners, firsts = np.unique(tokens.owners[places], return_index=True)
    owners, pairs = owners.astype(np.intp), []
    factors = scrambled(np.arange(_PASSES + 1)) | np.uint64(1)
    previous = np.minimum.reduceat(kmers * factors[0], firsts)
    for factor in factors[1:]:
        least = np.minimum.reduceat(kmers * factor, firsts)
        # Among those with one least k-mer, the ones that also shared the last come side by side.
        order = np.lexsort((previous, least))
        for apart in (1, 2):
            same = np.flatnonzero(least[order[apart:]] == least[order[:-apart]])
            ends = np.sort([owners[order[same]], owners[order[same + apart]]], axis=0)
            pairs.append((ends[0] * len(strings) + ends[1])[ends[0] < real])
        previous = least
    return np.divmod(distinct(np.concatenate(pairs)), len(strings))


def _raised_above_decoys(bar: float, real: Floats, decoys: Floats) -> float:
    """The lowest score from `bar` up that few decoys reach, beside the real sequences that do."""
    decoys_each = len(decoys) / len(real)
    decoys = np.sort(decoys[decoys >= bar])
    if not len(decoys):
        return bar
    ranked = np.sort(real[real >= bar])[::-1]
    found = 1 + np.arange(len(ranked))
    false = (len(decoys) - np.searchsorted(decoys, ranked)) / decoys_each
    enough = (false <= _FALSE_SHARE * found) & (found >= _FEWEST_PAIRS)
    return float(ranked[enough][-1]) if enough.any() else _DECOY_CAUTION * float(decoys[-1])

"""Pairs that are worth comparing, found without looking at all pairs."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from usearch.index import Index

from knowable.stats.variables import Floats, Ints

from .fields import Field

# The length of a row's signature. Each hash costs a pass over all columns, and 48 of them estimate
# a similarity with a standard error of at most 0.07.
_HASHES = 48
# Four hashes of 16 bits make one 64-bit key to sort by.
_KEY_HASHES = 4
# Rows that share half of their hashes get the same key in one pass of 16, so in about 95% of cases
# they do in at least one of this many.
_PASSES = 48
# Pairs that share under a fifth of their hashes are far from agreeing in most of what they say.
_LEAST_TIES = 10
# The candidates kept for each row. It bounds the work, and a cluster needs few links to be joined.
_PARTNERS = 4


def by_minhash(fields: Sequence[Field], entities: Ints, seed: int) -> tuple[Ints, Ints]:
    """Each pass sorts the rows by a few of their hashes, and pairs those that land side by side.

    Unlike buckets, this costs the same however many rows are alike.
    """
    rng, count = np.random.default_rng(seed), len(entities)
    signatures = np.empty((count, _HASHES), dtype=np.uint16)
    for place in range(_HASHES):
        earliest = np.full(count, np.inf, dtype=np.float32)
        winner = rng.integers(2**16, size=count, dtype=np.uint16)
        for field in fields:
            for times, names in field.draw(rng):
                wins = np.flatnonzero(times[field.codes] < earliest)
                earliest[wins] = times[field.codes[wins]]
                winner[wins] = names[field.codes[wins]].view(np.uint32).astype(np.uint16)
        signatures[:, place] = winner
    # Each row's best partners so far, and the number of hashes that it shares with each.
    partners = np.full((count, _PARTNERS), -1)
    partner_ties = np.full((count, _PARTNERS), _LEAST_TIES - 1)
    for _ in range(_PASSES):
        key = signatures.take(rng.choice(_HASHES, _KEY_HASHES, replace=False), axis=1)
        shuffled = rng.permutation(count)
        order = shuffled[np.argsort(key.view(np.uint64).ravel()[shuffled], kind="stable")]
        in_order = signatures[order]
        ties = (in_order[1:] == in_order[:-1]).sum(axis=1)
        paired = np.flatnonzero((ties >= _LEAST_TIES) & (np.diff(entities[order]) != 0))
        for rows, others in permutations((order[paired], order[paired + 1])):
            weakest = partner_ties[rows].argmin(axis=1)
            better = ties[paired] > partner_ties[rows, weakest]
            better &= (partners[rows] != others[:, None]).all(axis=1)
            slots = rows[better], weakest[better]
            partners[slots], partner_ties[slots] = others[better], ties[paired][better]
    rows, slot = np.nonzero(partners >= 0)
    ends = np.sort([rows, partners[rows, slot]], axis=0)
    return np.divmod(np.unique(ends[0] * count + ends[1]), count)


def nearest(
    vectors: NDArray[Any], count: int, queries: NDArray[Any] | None = None
) -> tuple[Ints, Ints, Floats]:
    """Each query's position, with its `count` nearest vectors and their distances.

    Bytes are bits, and are compared by Hamming distance.
    """
    bits = vectors.dtype == np.uint8
    if bits:
        index = Index(ndim=8 * vectors.shape[1], metric="hamming", dtype="b1")
    else:
        index = Index(ndim=vectors.shape[1], metric="l2sq", dtype="f32")
    # Threads would build a different graph on each run.
    index.add(np.arange(len(vectors)), np.ascontiguousarray(vectors), threads=1)
    queries = vectors if queries is None else queries
    matches: Any = index.search(np.ascontiguousarray(queries), min(count, len(vectors)))
    rows, rank = np.nonzero(np.arange(matches.keys.shape[1]) < matches.counts[:, None])
    distances = matches.distances[rows, rank].astype(float)
    return rows, matches.keys[rows, rank].astype(np.intp), distances if bits else distances**0.5

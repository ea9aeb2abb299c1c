"""Pairs that are worth comparing, found without looking at all pairs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from usearch.index import Index

from knowable.stats.variables import Floats, Ints

from .fields import Field

_HASHES, _PASSES, _KEY_HASHES = 48, 48, 4
_LEAST_TIES = 10
_PARTNERS = 4


def by_minhash(fields: Sequence[Field], entities: Ints, seed: int) -> tuple[Ints, Ints]:
    """Each pass sorts the rows by a few of their hashes, and pairs those that land side by side.

    Unlike buckets, this costs the same however many rows are alike.
    """
    rng, count = np.random.default_rng(seed), len(entities)
    signatures = np.empty((count, _HASHES), dtype=np.uint16)
    for place in range(_HASHES):
        least = np.full(count, np.inf, dtype=np.float32)
        winner = rng.integers(2**16, size=count, dtype=np.uint16)
        for field in fields:
            for times, names in field.draw(rng):
                wins = np.flatnonzero(times[field.codes] < least)
                least[wins] = times[field.codes[wins]]
                winner[wins] = names[field.codes[wins]].view(np.uint32).astype(np.uint16)
        signatures[:, place] = winner
    # Each row's most promising partners so far.
    partners = np.full((count, _PARTNERS), -1)
    promise = np.full((count, _PARTNERS), _LEAST_TIES - 1)
    for _ in range(_PASSES):
        key = signatures.take(rng.choice(_HASHES, _KEY_HASHES, replace=False), axis=1)
        shuffled = rng.permutation(count)
        order = shuffled[np.argsort(key.view(np.uint64).ravel()[shuffled], kind="stable")]
        in_order = signatures[order]
        ties = (in_order[1:] == in_order[:-1]).sum(axis=1)
        at = np.flatnonzero((ties >= _LEAST_TIES) & (np.diff(entities[order]) != 0))
        for rows, others in ((order[at], order[at + 1]), (order[at + 1], order[at])):
            weakest = promise[rows].argmin(axis=1)
            better = ties[at] > promise[rows, weakest]
            better &= (partners[rows] != others[:, None]).all(axis=1)
            slots = rows[better], weakest[better]
            partners[slots], promise[slots] = others[better], ties[at][better]
    rows, slot = np.nonzero(partners >= 0)
    ends = np.sort([rows, partners[rows, slot]], axis=0)
    ones, others = np.divmod(np.unique(ends[0] * count + ends[1]), count)
    return ones, others


def nearest(
    vectors: NDArray[Any], count: int, queries: NDArray[Any] | None = None
) -> tuple[Ints, Ints, Floats]:
    """Each query's position, with its `count` nearest vectors and their distances.

    Bytes are bits, and are compared by Hamming distance.
    """
    bits = vectors.dtype == np.uint8
    index = Index(
        ndim=vectors.shape[1] * (8 if bits else 1),
        metric="hamming" if bits else "l2sq",
        dtype="b1" if bits else "f32",
    )
    # Threads would build a different graph on each run.
    index.add(np.arange(len(vectors)), np.ascontiguousarray(vectors), threads=1)
    queries = vectors if queries is None else queries
    found: Any = index.search(np.ascontiguousarray(queries), min(count, len(vectors)))
    rows, rank = np.nonzero(np.arange(found.keys.shape[1]) < found.counts[:, None])
    distances = found.distances[rows, rank].astype(float)
    return rows, found.keys[rows, rank].astype(np.intp), distances if bits else distances**0.5

"""Pairs that are worth comparing, found without looking at all pairs."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knowable.progress import announce
from knowable.stats.variables import Floats, Ints, distinct

from .fields import Field

# The length of a row's signature. Each hash costs a pass over all columns, and 48 of them estimate
# a similarity with a standard error of at most 0.07.
_HASHES = 48
# So many are drawn together, for so many rows, which keeps the work in the processor's cache.
_HASHES_AT_ONCE, _ROWS_AT_ONCE = 8, 4096
# The bits of an infinite time, as `_earliest_token` places them.
_NEVER = np.uint64(0x7F80_0000 << 32)
# Ten bits of each of four hashes make the key to sort by. That leaves room for eight million rows.
_KEY_HASHES, _KEY_BITS, _PLACE_BITS = 4, 10, 23
# Rows that share half of their hashes get the same key in one pass of 16, so in about 95% of cases
# they do in at least one of this many.
_PASSES = 48
# Pairs that share under a fifth of their hashes are far from agreeing in most of what they say.
_LEAST_TIES = 10
# The candidates kept for each row. It bounds the work, and a cluster needs few links to be joined.
_PARTNERS = 4
# So many long vectors take about half a second to index.
_VECTORS_AT_ONCE = 1000


def by_minhash(fields: Sequence[Field], entities: Ints, seed: int) -> tuple[Ints, Ints]:
    """Each pass sorts the rows by a few of their hashes, and pairs those that land side by side.

    Unlike buckets, this costs the same however many rows are alike.
    """
    rng, count = np.random.default_rng(seed), len(entities)
    batches = range(_HASHES // _HASHES_AT_ONCE)
    signatures = np.hstack([_some_hashes(fields, count, rng) for _ in batches])
    partners = _Partners(count)
    for _ in range(_PASSES):
        announce("Looking for near-duplicates")
        chosen = rng.choice(_HASHES, _KEY_HASHES, replace=False)
        order = _sorted_by(signatures.take(chosen, axis=1), rng.permutation(count))
        in_order = signatures.take(order, axis=0)
        ties = np.einsum("ij->i", (in_order[1:] == in_order[:-1]).view(np.int8))
        paired = np.flatnonzero((ties >= _LEAST_TIES) & (np.diff(entities[order]) != 0))
        for rows, others in permutations((order[paired], order[paired + 1])):
            partners.offer(rows, others, ties[paired])
    rows, slot = np.nonzero(partners.rows >= 0)
    ends = np.sort([rows, partners.rows[rows, slot]], axis=0)
    return np.divmod(distinct(ends[0] * count + ends[1]), count)


def _some_hashes(fields: Sequence[Field], count: int, rng: np.random.Generator) -> NDArray[Any]:
    """For each row and each of a few draws, the name of its earliest token."""
    announce("Looking for near-duplicates")
    # A row with no token at all gets a name of its own.
    shape = (count, _HASHES_AT_ONCE)
    earliest = rng.integers(2**16, size=shape, dtype=np.uint64) + (_NEVER - np.uint64(2**16))
    for field in fields:
        by_level = np.column_stack([_earliest_token(field, rng) for _ in range(_HASHES_AT_ONCE)])
        for start in range(0, count, _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            np.minimum(earliest[part], by_level.take(field.codes[part], axis=0), out=earliest[part])
    return earliest.astype(np.uint16)


def _earliest_token(field: Field, rng: np.random.Generator) -> NDArray[np.uint64]:
    """For each level, a time and a name in one number. Positive floats sort as their bits do."""
    tokens = [
        times.view(np.uint32).astype(np.uint64) << np.uint64(32) | names.view(np.uint32)
        for times, names in field.draw(rng)
    ]
    return np.asarray(np.min(tokens, axis=0))


def _sorted_by(hashes: NDArray[np.uint16], shuffled: Ints) -> Ints:
    """The rows in the order of their hashes, and in the order of `shuffled` where those are the same."""
    key = np.zeros(len(hashes), dtype=np.int64)
    for column in hashes.T:
        key = key << _KEY_BITS | column & (2**_KEY_BITS - 1)
    # With each row's place in the low bits, plain numbers are sorted, which is several times as quick.
    places = np.sort(key[shuffled] << _PLACE_BITS | np.arange(len(key))) & (2**_PLACE_BITS - 1)
    return np.asarray(shuffled[places])


class _Partners:
    """Each row's best partners so far, by the number of hashes that it shares with each."""

    def __init__(self, count: int) -> None:
        self.rows = np.full((count, _PARTNERS), -1)
        self._ties = np.full((count, _PARTNERS), _LEAST_TIES - 1, dtype=np.int8)
        self._fewest_ties = self._ties[:, 0].copy()

    def offer(self, rows: Ints, others: Ints, ties: NDArray[np.int8]) -> None:
        """Each of `others` replaces its row's weakest partner, if it is better. No row comes twice."""
        better = np.flatnonzero(ties > self._fewest_ties[rows])
        is_known = self.rows.take(rows[better], axis=0) == others[better, None]
        better = better[np.einsum("ij->i", is_known.view(np.int8)) == 0]
        rows = rows[better]
        slots = rows, self._ties[rows].argmin(axis=1)
        self.rows[slots], self._ties[slots] = others[better], ties[better]
        self._fewest_ties[rows] = self._ties[rows].min(axis=1)


def nearest(
    vectors: NDArray[Any], count: int, queries: NDArray[Any] | None = None
) -> tuple[Ints, Ints, Floats]:
    """Each query's position, with its `count` nearest vectors and their distances.

    Bytes are bits, and are compared by Hamming distance.
    """
    # Most tables never need it, and it takes a tenth of a second to load.
    from usearch.index import Index

    bits = vectors.dtype == np.uint8
    if bits:
        index = Index(ndim=8 * vectors.shape[1], metric="hamming", dtype="b1")
    else:
        index = Index(ndim=vectors.shape[1], metric="l2sq", dtype="f32")
    for batch in _batches(len(vectors)):
        # Threads would build a different graph on each run.
        index.add(batch, vectors[batch], threads=1)
    queries, found = vectors if queries is None else queries, []
    for batch in _batches(len(queries)):
        matches: Any = index.search(queries[batch], min(count, len(vectors)))
        rows, rank = np.nonzero(np.arange(matches.keys.shape[1]) < matches.counts[:, None])
        found.append((batch[rows], matches.keys[rows, rank], matches.distances[rows, rank]))
    rows, keys, distances = map(np.concatenate, zip(*found, strict=True))
    distances = distances.astype(float)
    return rows, keys.astype(np.intp), distances if bits else distances**0.5


def _batches(count: int) -> Iterator[Ints]:
    """Positions. The search cannot be interrupted within a batch."""
    for batch in np.array_split(np.arange(count), count // _VECTORS_AT_ONCE + 1):
        announce("Looking for near-duplicates")
        yield batch

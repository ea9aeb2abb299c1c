"""Embeddings that point in nearly the same direction."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from knowable.engines import Column, Kind
from knowable.errors import InputError
from knowable.stats.variables import Floats, Ints
from knowable.tables import Data
from knowable.tables.in_memory import load

from .candidates import nearest
from .null_distribution import NullTail, random_pairs

Vectors = NDArray[np.float32]

# A list of at least eight numbers. A shorter one is more likely a position or a box.
VECTOR_PATTERN = r"^\[\s*(?:[-+0-9.eE]+[\s,]+){7,}[-+0-9.eE]+\s*\]$"
# The candidates for each row. A larger set of copies is still joined, through its members.
_NEIGHBOURS = 8
# Copies lie within this share of the distance at which the null tail starts. It is a judgement:
# lower misses altered copies, and higher pairs items that only share a topic.
_OF_NULL_DISTANCE = 0.6
# Differences are taken in batches of this many numbers, which is 16 MB.
_CELLS_AT_ONCE = 4_000_000


def read_vectors(data: Data, columns: Sequence[Column]) -> Vectors:
    """One row for each example, which is NaN where its embedding is missing or malformed."""
    table = data.examples.table
    if len(columns) > 1:
        variables = load(data, columns)
        if words := [variable.name for variable in variables if not variable.ordered]:
            raise InputError(f"duplicates.embedding: {words[0]!r} does not hold numbers.")
        return np.column_stack([variable.values.astype(np.float32) for variable in variables])
    cell = columns[0].sql
    if columns[0].kind is not Kind.OTHER:
        cell = rf"regexp_extract_all(CAST({cell} AS VARCHAR), '[^\s,;\[\]()]+')"
    lists = data.engine.arrow(f"SELECT TRY_CAST({cell} AS FLOAT[]) FROM {table.in_order}")[0]
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    if lengths.max() < 2:
        raise InputError(f"{table.place(columns[0])} holds no lists of numbers.")
    width = np.bincount(lengths[lengths > 0]).argmax()
    whole = lengths == width
    vectors = np.full((len(lengths), width), np.nan, dtype=np.float32)
    vectors[whole] = np.asarray(pc.list_flatten(lists.filter(whole))).reshape(-1, width)
    return vectors


def link_vectors(vectors: Vectors, seed: int) -> tuple[Ints, Ints]:
    lengths = np.linalg.norm(vectors, axis=1)
    rows = np.flatnonzero(np.isfinite(lengths) & (lengths > 0))
    directions = vectors[rows] / lengths[rows, None]
    as_bytes = directions.view(f"V{directions.itemsize * directions.shape[1]}").ravel()
    _, firsts, same = np.unique(as_bytes, return_index=True, return_inverse=True)
    distinct, copies = directions[firsts], (rows, rows[firsts[same]])
    # Two vectors have only one distance, which is no distribution.
    if len(distinct) < 3:
        return copies
    # 100,000 pairs leave ten beyond the furthest quantile that the tail reads.
    pairs = np.array(random_pairs(len(distinct), seed, 100_000))
    batches = np.array_split(
        pairs, pairs.shape[1] * distinct.shape[1] // _CELLS_AT_ONCE + 1, axis=1
    )
    differences = (distinct[ones] - distinct[others] for ones, others in batches)
    null_distances = np.concatenate([np.linalg.norm(batch, axis=1) for batch in differences])
    # Surprise is the log of a volume, in as many dimensions as the embeddings really fill. That
    # number follows from two quantiles which are too central for copies to move them. The floors,
    # here and below, only prevent a division by zero.
    close, typical = np.quantile(null_distances, [0.2, 0.5])
    dimensions = np.log(0.5 / 0.2) / max(np.log(typical / close), 1e-3)

    def surprise(distances: Floats) -> Floats:
        return np.asarray(dimensions * np.log(typical / np.maximum(distances, 1e-9)))

    tail = NullTail.of(surprise(null_distances), len(distinct))
    ones, others, distances = nearest(distinct, _NEIGHBOURS)
    near = (ones != others) & (surprise(distances / _OF_NULL_DISTANCE) >= tail.score)
    near &= surprise(distances) >= tail.threshold(surprise(distances[near]), len(distinct))
    ones, others = rows[firsts[ones[near]]], rows[firsts[others[near]]]
    return np.append(copies[0], ones), np.append(copies[1], others)

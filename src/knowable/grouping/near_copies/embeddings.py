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
from .strangers import Tail, random_pairs

Vectors = NDArray[np.float32]

VECTOR_PATTERN = r"^\[\s*(?:[-+0-9.eE]+[\s,]+){7,}[-+0-9.eE]+\s*\]$"
_NEIGHBOURS = 8
_OF_STRANGERS = 0.6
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
    whole = lengths == (width := np.bincount(lengths[lengths > 0]).argmax())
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
    if len(distinct) < 3:
        return copies

    def apart(ones: Ints, others: Ints) -> Floats:
        parts = np.array_split(
            np.arange(len(ones)), len(ones) * distinct.shape[1] // _CELLS_AT_ONCE + 1
        )
        return np.concatenate(
            [np.linalg.norm(distinct[ones[p]] - distinct[others[p]], axis=1) for p in parts]
        )

    strangers = apart(*random_pairs(len(distinct), seed, 100_000))
    close, typical = np.quantile(strangers, [0.2, 0.5])
    # Surprise is the log of a volume, in as many dimensions as the embeddings really fill.
    dimensions = np.log(0.5 / 0.2) / max(np.log(typical / close), 1e-3)

    def surprise(distances: Floats) -> Floats:
        volume: Floats = dimensions * np.log(typical / np.maximum(distances, 1e-9))
        return volume

    tail = Tail.of(surprise(strangers), len(distinct))
    ones, others, distances = nearest(distinct, _NEIGHBOURS)
    near = (ones != others) & (surprise(distances / _OF_STRANGERS) >= tail.score)
    near &= surprise(distances) >= tail.least_beyond_chance(
        surprise(distances[near]), len(distinct)
    )
    return (
        np.append(copies[0], rows[firsts[ones[near]]]),
        np.append(copies[1], rows[firsts[others[near]]]),
    )

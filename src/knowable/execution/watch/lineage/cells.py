"""A table as one grid of numbers with a hash for each row, so that the same values can be recognised anywhere.

Numbers are kept in single precision, because scripts and models cast to it freely. Text and times
become a number that stands for them.
"""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Grid = NDArray[np.float32]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

# A sparse matrix is compared by its whole rows, and by this many of its fullest columns.
_SPARSE_COLUMNS = 64
# Cells hashed at a time: few enough to stay in the processor's cache.
_CHUNK = 250_000


@dataclass(frozen=True, eq=False)
class Cells:
    values: Grid
    hashes: NDArray[np.uint64]
    """One for each row, of all its columns."""
    width: int
    """The table's number of columns. For a sparse one, `values` has fewer."""
    names: tuple[str, ...] | None = None
    index: NDArray[Any] | None = None
    """The labels of a pandas index, as numbers."""
    index_column: Grid | None = None
    """An index that was made from a column, such as a date, as that column's values."""

    def __len__(self) -> int:
        return len(self.hashes)

    @cached_property
    def digest(self) -> tuple[int, bytes]:
        return self.width, hashlib.sha1(self.hashes.data, usedforsecurity=False).digest()

    @property
    def is_sparse(self) -> bool:
        return bool(self.values.shape[1] != self.width)


def from_grid(values: Grid, names: tuple[str, ...] | None, index: NDArray[Any] | None) -> Cells:
    return Cells(values, _hash_rows(values), values.shape[1], names, index)


def is_text(values: Grid) -> bool:
    """Whether the numbers of a column only stand for text or times, and so have no order."""
    return bool((np.isfinite(values) & (np.abs(values) >= 2.0**64)).any())


def bits(values: Grid) -> NDArray[np.uint32]:
    """Whole numbers that are equal just where the values are, with all missing values alike."""
    plain = values + np.float32(0)  # This turns -0 into 0.
    plain[np.isnan(plain)] = np.nan
    return plain.view(np.uint32)


def _mixed(values: Grid) -> NDArray[np.uint64]:
    """Zero stays zero, so that a sparse row has the hash of its dense form."""
    keys = bits(values)
    return (keys ^ (keys >> np.uint32(16))).astype(np.uint64)


@cache
def _multipliers(width: int) -> NDArray[np.uint64]:
    return np.random.PCG64(0).random_raw(width) | np.uint64(1)


def _hash_rows(values: Grid) -> NDArray[np.uint64]:
    rows, width = values.shape
    hashes, step = np.empty(rows, np.uint64), max(1, _CHUNK // max(1, width))
    for start in range(0, rows, step):
        chunk = _mixed(values[start : start + step])
        hashes[start : start + step] = np.einsum("ij,j->i", chunk, _multipliers(width))
    return hashes


def hash_columns(values: Grid) -> list[int]:
    """Equal just for equal columns."""
    hashes: list[int] = _hash_rows(values.T).tolist()
    return hashes


def hash_some(values: Grid, columns: list[int]) -> NDArray[np.uint64]:
    return _hash_rows(values[:, columns])


def from_sparse(data: Any) -> Cells:
    matrix = data.tocsr()
    width = matrix.shape[1]
    terms = _mixed(matrix.data.astype(np.float32)) * _multipliers(width)[matrix.indices]
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
    filled = np.bincount(matrix.indices, minlength=width)
    fullest = np.sort(np.argsort(-filled, kind="stable")[:_SPARSE_COLUMNS])
    values = matrix[:, fullest].toarray().astype(np.float32)
    return Cells(values, np.diff(running[matrix.indptr]), width)


def spread(count: int, most: int) -> Ints:
    """Up to `most` of `count` positions, in order, with no period that a table's layout could share."""
    if count <= most:
        return np.arange(count)
    golden = (np.arange(most) * 0.6180339887498949) % 1
    return np.unique((golden * count).astype(np.int64))

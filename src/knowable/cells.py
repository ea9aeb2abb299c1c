"""Python values as a column. It has a type only if that type holds every value exactly."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

# A float holds every integer below this, and only some above it.
_EXACT_BELOW = 2**53
_TYPES: dict[frozenset[type], pa.DataType] = {
    frozenset(): pa.null(),
    frozenset({str}): pa.string(),
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
    frozenset({list}): pa.list_(pa.float64()),
}


def as_column(values: Sequence[Any]) -> pa.Array:
    """Mixed values become text, which is settled over all rows later, as that of a CSV is."""
    types = frozenset(map(type, values)) - {type(None)}
    if types == {np.ndarray}:
        with suppress(pa.ArrowException):
            return pa.array([None if value is None else value.ravel() for value in values])
    if types in _TYPES:
        # Arrow refuses an integer that the type cannot hold, and a list of anything but numbers.
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(values, _TYPES[types], from_pandas=True)
    # Python writes a missing string as NaN too, which alone differs from itself.
    present = [
        value if isinstance(value, np.ndarray) or value == value else None for value in values
    ]
    return pa.array([None if value is None else _as_text(value) for value in present], pa.string())


def joined(parts: Sequence[pa.Array]) -> pa.ChunkedArray:
    """One column from those of several batches of rows, whose types may differ."""
    types = {part.type for part in parts if part.null_count < len(part)}
    common = next(iter(types)) if len(types) == 1 else pa.string()
    if types == {pa.int64(), pa.float64()}:
        with suppress(pa.ArrowInvalid):
            return pa.chunked_array([_cast(part, pa.float64()) for part in parts])
    return pa.chunked_array([_cast(part, common) for part in parts], common)


def _cast(part: pa.Array, kind: pa.DataType) -> pa.Array:
    if part.null_count == len(part):
        return pa.nulls(len(part), kind)
    if kind != pa.string() or part.type == kind:
        return part.cast(kind)
    return pa.array([None if cell is None else _as_text(cell) for cell in part.to_pylist()], kind)


def _as_text(value: Any) -> str:
    """A value has one spelling, whichever type the rest of its batch had."""
    if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_BELOW:
        return str(int(value))
    if isinstance(value, bool | list | dict):
        return to_str(json.dumps(value, ensure_ascii=False, sort_keys=True))
    return value.hex() if isinstance(value, bytes) else to_str(value)


def to_str(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float) and abs(value) >= _EXACT_BELOW:
        # With its exponent it is refused as an identifier, which it is too coarse to be.
        return f"{value:.16e}"
    if getattr(value, "ndim", 0):
        return hashlib.sha256(value.tobytes()).hexdigest()
    return str(value).encode(errors="backslashreplace").decode()

"""The user's frames, arrays and lists, in any library: how to read, copy and take rows of them."""

import re
import zlib
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knowable.execution.watch.lineage.cells import Cells, Grid, Ints, from_grid, from_sparse

# A longer number is an identifier, which single precision would blur.
_NUMBER = re.compile(r" *-?[0-9]{1,7}(\.[0-9]*)? *")
_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9:]{5,8}([+Z.-].*)?)?")


def library_of(data: object) -> str:
    for kind in type(data).__mro__:
        package = kind.__module__.partition(".")[0]
        if package in ("pandas", "polars", "numpy", "scipy", "pyarrow"):
            return package
    return ""


def is_table(data: Any) -> bool:
    """Whether it is a frame, a column or an array with at least one dimension."""
    if isinstance(data, type) or not library_of(data):
        return False
    return bool(hasattr(type(data), "shape") and data.shape)


def length_of(data: Any) -> int:
    return int(data.shape[0]) if is_table(data) else len(data)


def to_cells(data: Any) -> Cells:
    library = library_of(data)
    if library == "scipy":
        return from_sparse(data)
    names: tuple[str, ...] | None = None
    index, index_column = None, None
    if library == "pandas" and hasattr(data, "index"):
        index = _index(data.index)
        if data.index.nlevels == 1 and (data.index.name or data.index.dtype.kind not in "iu"):
            index_column = _grid([data.index], len(data))
        if data.ndim == 1:
            names, kinds = (str(0 if data.name is None else data.name),), [data.dtype]
        else:
            names, kinds = tuple(map(str, data.columns.tolist())), data.dtypes.tolist()
        if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in set(kinds)):
            values = data.to_numpy(np.float32, copy=True).reshape(len(data), len(names))
        else:
            values = _grid(
                [data] if data.ndim == 1 else [one for _, one in data.items()], len(data)
            )
    elif library == "polars":
        frame = data.to_frame() if len(data.shape) == 1 else data
        names, values = tuple(frame.columns), _grid(frame.get_columns(), len(frame))
    elif library == "pyarrow" and hasattr(data, "column_names"):
        names, values = tuple(data.column_names), _grid(data.columns, len(data))
    elif isinstance(data, list) and data and isinstance(data[0], dict):
        keys = list(dict.fromkeys(key for record in data for key in record))
        columns = [np.fromiter((one.get(key) for one in data), object) for key in keys]
        names, values = tuple(map(str, keys)), _grid(columns, len(data))
    else:
        array = _array(data)
        if array.dtype.names:
            names = array.dtype.names
            values = _grid([array[name] for name in names], len(array))
        elif array.dtype.kind in "biuf":
            values = array.astype(np.float32)
        else:
            values = _grid(list(array.T), len(array))
    return replace(from_grid(values, names, index), index_column=index_column)


def _array(data: Any) -> NDArray[Any]:
    if isinstance(data, list | tuple) and data and isinstance(data[0], str):
        # As fixed-width text, one long document would set the size of every row.
        data = np.fromiter(data, object, len(data))
    try:
        array = np.asarray(data)
    except ValueError:  # Its rows are of different lengths.
        array = np.fromiter(data, object, len(data))
    if array.dtype.names:
        return array
    return array.reshape(len(array), int(np.prod(array.shape[1:])))


def _grid(columns: list[Any], rows: int) -> Grid:
    values = np.empty((rows, len(columns)), np.float32, order="F")
    for place, column in enumerate(columns):
        values[:, place] = as_numbers(column)
    return values


def as_numbers(column: Any) -> NDArray[Any]:
    """One column's numbers, or the numbers that stand for its values. A missing one is NaN."""
    if getattr(getattr(column, "dtype", None), "tz", None):
        column = getattr(column, "dt", column).tz_localize(None)
    array = np.asarray(column)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind in "mM":
        ticks = array.astype(f"{array.dtype.kind}8[us]").view(np.uint64)
        # An odd multiplier, near 2**64 over the golden ratio, spreads ticks over the high bits.
        mixed = (ticks * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)
        return np.where(np.isnat(array), np.nan, _stand_ins(mixed.astype(np.uint32)))
    if not (items := array.tolist()):
        return np.empty(0, np.float32)
    try:
        distinct = list(dict.fromkeys(items))
    except TypeError:  # Lists or dicts.
        items = list(map(str, items))
        distinct = list(dict.fromkeys(items))
    numbers = dict(zip(distinct, _numbers_for(distinct), strict=True))
    return np.fromiter(map(numbers.__getitem__, items), np.float32, len(items))


def _numbers_for(distinct: list[Any]) -> list[float]:
    codes = (zlib.crc32(str(value).encode(errors="replace")) for value in distinct)
    numbers: list[float] = _stand_ins(np.fromiter(codes, np.uint32, len(distinct))).tolist()
    if isinstance(distinct[0], str) and _TIME.fullmatch(distinct[0]):
        with suppress(ValueError, TypeError):
            times = [value[:19] if isinstance(value, str) else None for value in distinct]
            return list(as_numbers(np.array(times, "M8[us]")))
    for place, value in enumerate(distinct):
        if isinstance(value, str):
            # Scripts turn such text into numbers, and the row is the same afterwards.
            if _NUMBER.fullmatch(value):
                numbers[place] = float(value)
        elif value is None or type(value).__name__ in ("NAType", "NaTType"):
            numbers[place] = np.nan
        elif isinstance(value, int | float | np.number | np.bool_):
            numbers[place] = float(value)
    return numbers


def _stand_ins(codes: NDArray[np.uint32]) -> Grid:
    """Finite numbers above 2**64, where no measurement lies."""
    return ((codes & np.uint32(0x9EFFFFFF)) | np.uint32(0x60000000)).view(np.float32)


def _index(index: Any) -> NDArray[Any]:
    if index.dtype.kind in "iu":
        return np.asarray(index, np.int64)
    import pandas as pd

    return np.asarray(pd.util.hash_pandas_object(index, index=False)).view(np.int64)


def take(data: Any, positions: Ints) -> Any:
    """Some rows of the user's table, in its own type."""
    if hasattr(data, "iloc"):
        return data.iloc[positions]
    if isinstance(data, list | tuple):
        return [data[position] for position in positions]
    if library_of(data) == "pyarrow":
        return data.take(positions)
    return (data.tocsr() if library_of(data) == "scipy" else data)[positions]


def frozen_copy(data: Any) -> Any:
    """The table as it is now, whatever the script does to it later."""
    library = library_of(data)
    if library == "pandas" and hasattr(data, "iloc"):
        import pandas as pd

        # From version 3, pandas itself copies whatever is written to.
        return data.copy(deep=int(pd.__version__.partition(".")[0]) < 3)
    if library == "polars":
        return data.clone()
    return data.copy() if hasattr(data, "copy") else data

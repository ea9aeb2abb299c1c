"""Arrays, sparse matrices, lists and dicts of lists, as the Arrow tables that the rest can read."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from knowable.columns import MOST_COLUMNS
from knowable.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

_FROM_A_MATRIX = {b"knowable": b"matrix"}
_FROM_A_VECTOR = {b"knowable": b"vector"}
# Each column is examined on its own, so a sparse matrix is filled in. This many cells take about a
# gigabyte, and some minutes.
_MOST_SPARSE_CELLS = 100_000_000


def as_table(source: Any) -> Any:
    """An Arrow table for what has no columns of its own. Any other source stays as it is."""
    if is_dict_of_lists(source):
        return _from_columns(source)
    if isinstance(source, Mapping) and any(
        is_array(one) and _is_column(one) for one in source.values()
    ):
        odd = next(name for name, values in source.items() if not _is_column(values))
        raise InputError(
            "In a dict of columns, each is a list or an array with one value for each row, "
            f"and {odd!r} is not. Give a matrix of features apart, as in audit(X, y)."
        )
    if isinstance(source, list | tuple) and source:
        return _from_rows(source)
    if _is_sparse(source):
        return _from_sparse(source)
    if is_array(source) and not hasattr(source, "columns"):
        return _from_array(source)
    return source


def is_array(values: object) -> bool:
    """Whether this is a numpy array or the like, such as a series or a tensor."""
    return hasattr(values, "__array__") and hasattr(values, "__len__") and not _is_scalar(values)


def is_dict_of_lists(source: object) -> bool:
    """A dict of sides holds paths or whole tables, and a study's keys hold sections."""
    return isinstance(source, Mapping) and bool(source) and all(map(_is_column, source.values()))


def came_as_matrix(source: Any) -> bool:
    """Whether this table was a matrix, whose columns are known by their places alone."""
    return _origin(source) in (_FROM_A_MATRIX, _FROM_A_VECTOR)


def came_as_vector(source: Any) -> bool:
    """Whether this table was a list of single values, such as texts."""
    return bool(_origin(source) == _FROM_A_VECTOR)


def _origin(source: Any) -> Any:
    return source.schema.metadata if hasattr(type(source), "num_columns") else None


def as_column(values: Any) -> "pa.Array":
    """One value for each row. None, NaN and a masked value are missing."""
    import numpy as np
    import pyarrow as pa

    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if hasattr(values, "to_arrow"):
        return values.to_arrow()
    if hasattr(values, "isna"):
        # A pandas column. numpy's own types would turn integers with a gap into floats.
        if not isinstance(values.dtype, np.dtype) or values.dtype == object:
            return _from_objects(values.tolist())
    elif not is_array(values):
        return _from_objects(list(values))
    cells = np.asanyarray(values)
    if cells.dtype.kind not in "biufM" or cells.dtype.itemsize > 8:
        return _from_objects(cells.tolist())
    if cells.dtype.kind == "M" and np.datetime_data(cells.dtype)[0] not in ("D", "ms", "us", "ns"):
        cells = cells.astype("datetime64[us]")
    native = np.asarray(cells, dtype=cells.dtype.newbyteorder("="))
    gaps = np.ma.getmaskarray(cells) | (native != native)
    return pa.array(native, mask=gaps)


def _from_objects(values: list[Any]) -> "pa.Array":
    from knowable import cells

    return cells.as_column(list(map(_plain, values)))


def _plain(cell: Any) -> Any:
    """A value of numpy or pandas as Python's own."""
    if _is_scalar(cell) and cell.dtype.kind in "biufSU":
        cell = cell.item()
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, float) and cell != cell:
        return None
    # pandas' NA cannot even be compared with itself.
    return None if type(cell).__name__ in ("NAType", "NaTType") else cell


def _is_scalar(value: object) -> bool:
    return getattr(value, "ndim", None) == 0


def _is_sparse(source: object) -> bool:
    # A frame of Spark Connect takes any attribute for the name of a column.
    return hasattr(type(source), "tocsc")


def _is_column(values: Any) -> bool:
    if isinstance(values, list | tuple | range):
        return not any(isinstance(cell, Mapping | os.PathLike) for cell in values[:1])
    return is_array(values) and not hasattr(values, "columns") and getattr(values, "ndim", 1) == 1


def _from_columns(columns: Mapping[Any, Any]) -> "pa.Table":
    import pyarrow as pa

    (first, expected), *others = ((name, len(values)) for name, values in columns.items())
    for name, count in others:
        if count != expected:
            raise InputError(
                f"The columns differ in length: {first!r} has {expected:,} values, "
                f"and {name!r} has {count:,}."
            )
    return pa.table(list(map(as_column, columns.values())), list(map(str, columns)))


def _from_rows(rows: Any) -> "pa.Table":
    if all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return _from_columns({name: [row.get(name) for row in rows] for name in names})
    if any(isinstance(row, os.PathLike) or hasattr(row, "columns") for row in rows):
        raise InputError(
            'Give one table, a folder or a glob, or the sides as {"train": ..., "test": ...}, '
            "not a list of tables."
        )
    if all(map(is_array, rows)) and len({row.shape for row in rows}) == 1:
        return _from_array(rows)
    if not any(isinstance(row, list | tuple) or is_array(row) for row in rows):
        return _as_matrix([rows]).replace_schema_metadata(_FROM_A_VECTOR)
    if len({len(row) if _is_column(row) else None for row in rows}) > 1:
        raise InputError("The rows of the list differ in length, so they are no table.")
    return _as_matrix(list(zip(*rows, strict=True)))


def _from_array(given: Any) -> "pa.Table":
    import numpy as np

    array = np.asarray(given) if isinstance(given, np.matrix) else np.asanyarray(given)
    if array.dtype == object and array.ndim == 1 and len(array):
        return _from_rows(list(array))
    if array.dtype.names:
        return _from_columns({name: array[name] for name in array.dtype.names})
    if array.ndim == 1:
        return _as_matrix([array]).replace_schema_metadata(_FROM_A_VECTOR)
    # Further axes, such as a picture's rows or a window's channels, are laid side by side.
    width = int(np.prod(array.shape[1:]))
    _refuse_too_wide(width)
    return _as_matrix(list(array.reshape(len(array), width).T))


def _from_sparse(matrix: Any) -> "pa.Table":
    rows, width = matrix.shape
    _refuse_too_wide(width)
    if rows * width > _MOST_SPARSE_CELLS:
        raise InputError(
            f"The sparse matrix has {rows * width:,} cells with its zeros, and the limit is "
            f"{_MOST_SPARSE_CELLS:,}. Audit the texts or the columns that it was made from."
        )
    return _from_array(matrix.toarray(order="F"))


def _refuse_too_wide(width: int) -> None:
    if width > MOST_COLUMNS:
        raise InputError(
            f"The matrix has {width:,} columns, and the limit is {MOST_COLUMNS:,}. Audit the "
            "texts, the columns or the folder of images that it was made from."
        )


def _as_matrix(columns: list[Any]) -> "pa.Table":
    """The columns are named as scikit-learn names them."""
    import pyarrow as pa

    names = [f"x{place}" for place in range(len(columns))]
    return pa.table(list(map(as_column, columns)), names, metadata=_FROM_A_MATRIX)

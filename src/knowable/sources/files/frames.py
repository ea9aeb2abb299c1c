"""Data frames and Arrow files, whose columns already have types."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from knowable.engines import DuckDB
from knowable.errors import InputError
from knowable.study import Reading
from knowable.tables.table import Table


def read_frame(engine: DuckDB, frame: Any, reading: Reading, name: str) -> Table:
    return _attach(engine, to_arrow(frame, name), reading, f"the {name} frame")


def to_arrow(frame: Any, name: str) -> pa.Table:
    import narwhals as nw

    if nw.dependencies.is_pandas_dataframe(frame):
        table = _from_pandas(frame)
    elif nw.dependencies.is_polars_lazyframe(frame):
        table = _from_polars(frame.collect())
    elif nw.dependencies.is_polars_dataframe(frame):
        table = _from_polars(frame)
    elif hasattr(frame, "__arrow_c_stream__") and not nw.dependencies.is_into_series(frame):
        table = pa.table(frame)
    else:
        raise InputError(
            f"{name}: give a path, or a pandas, Polars or Arrow table, not {type(frame).__name__}."
        )
    return table


def read_arrow_file(engine: DuckDB, file: Path, reading: Reading) -> Table:

    opener = pa.ipc.open_stream if file.suffix.lower() == ".arrows" else pa.ipc.open_file
    try:
        with pa.OSFile(str(file)) as stream:
            table = opener(stream).read_all()
    except pa.ArrowInvalid as error:
        raise InputError(f"Cannot read {file} as an Arrow file: {error}") from None
    return _attach(engine, table, reading, str(file))


def _attach(engine: DuckDB, table: pa.Table, reading: Reading, label: str) -> Table:

    if not table.num_columns:
        raise InputError(f"{label} is empty: it has no columns.")
    for position, field in enumerate(table.schema):
        if pa.types.is_float16(field.type):
            table = table.set_column(position, field.name, table[position].cast(pa.float32()))
    return Table.of(engine, label, engine.attach_arrow(table), reading)


def _from_pandas(frame: Any) -> pa.Table:

    columns = [(name, frame.iloc[:, position]) for position, name in enumerate(frame.columns)]
    columns += [
        (name, frame.index.get_level_values(level).to_series())
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    return pa.table([_array(series) for _, series in columns], [str(name) for name, _ in columns])


def _array(series: Any) -> pa.Array:
    import pandas as pd

    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.CategoricalDtype | pd.PeriodDtype | pd.IntervalDtype):
        series = series.astype(object)
    # Arrow would cast other objects to the type of the first, and so drop a time or a zone.
    vectors = pd.api.types.is_list_like(next(iter(series.dropna()), None))
    is_typed = series.dtype != object or vectors
    if is_typed or pd.api.types.infer_dtype(series) in ("string", "boolean"):
        with suppress(pa.ArrowException, UnicodeError):
            return pa.array(series, from_pandas=True)
    texts = series.astype(object).map(_to_str, na_action="ignore")
    return pa.array(texts, pa.string(), from_pandas=True)


def _to_str(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float) and abs(value) >= 2**53:
        # With its exponent it is refused as an identifier, which it is too coarse to be.
        return f"{value:.16e}"
    if getattr(value, "ndim", 0):
        return hashlib.sha256(value.tobytes()).hexdigest()
    return str(value).encode(errors="backslashreplace").decode()


def _from_polars(frame: Any) -> pa.Table:
    """Arrow has no type for Polars' widest integers, nor for its Python objects."""
    import polars as pl

    wide = [name for name, kind in frame.schema.items() if str(kind) in ("Int128", "UInt128")]
    objects = (
        pl.Series(
            name, [None if cell is None else _to_str(cell) for cell in frame[name]], pl.String
        )
        for name, kind in frame.schema.items()
        if kind == pl.Object
    )
    return frame.with_columns(pl.col(wide).cast(pl.String), *objects).to_arrow()

"""Data frames and Arrow files, whose columns already have types."""

import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pyarrow as pa

from knowable.cells import to_str
from knowable.engines import DuckDB
from knowable.errors import InputError
from knowable.sources.files.unpacking import unpacked
from knowable.study import Reading
from knowable.tables.elements import MOST_ELEMENTS
from knowable.tables.periods import spell_periods
from knowable.tables.table import Table

# pandas before 2.2 wrote these units of a period, which it no longer knows.
_RENAMED_UNITS = {"A": "Y", "H": "h", "T": "min", "S": "s"}


def read_frame(engine: DuckDB, frame: Any, reading: Reading, name: str) -> Table:
    return attach(engine, to_arrow(frame, name), reading, f"the {name} frame")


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
            f"{name}: give a path; a pandas, Polars or Arrow table; an array; or a dict of lists, "
            f"not {type(frame).__name__}."
        )
    return table


def read_arrow_file(engine: DuckDB, file: Path, reading: Reading) -> Table:
    try:
        table = arrow_rows(unpacked(file, engine.scratch))
    except pa.ArrowInvalid as error:
        raise InputError(f"Cannot read {file} as an Arrow file: {error}") from None
    return attach(engine, table, reading, str(file))


def arrow_rows(file: Path) -> pa.Table:
    with pa.OSFile(str(file)) as stream:
        # Hugging Face's .arrow files are streams.
        opener = pa.ipc.open_file if stream.read(6) == b"ARROW1" else pa.ipc.open_stream
        stream.seek(0)
        return opener(stream).read_all()


def attach(engine: DuckDB, table: pa.Table, reading: Reading, label: str) -> Table:
    if not table.num_columns:
        raise InputError(f"{label} is empty: it has no columns.")
    table = _with_periods_spelled(table)
    for position, field in enumerate(table.schema):
        if pa.types.is_float16(field.type):
            table = table.set_column(position, field.name, table[position].cast(pa.float32()))
    return Table.of(engine, label, engine.attach_arrow(table), reading)


def _with_periods_spelled(table: pa.Table) -> pa.Table:
    """pandas stores a period as its number since 1970, and notes the frequency beside the table."""
    for column in (table.schema.pandas_metadata or {}).get("columns", ()):
        name, kind = column["field_name"], column["numpy_type"] or ""
        if kind.startswith("period[") and table.column_names.count(name) == 1:
            # In a partitioned folder it is already text.
            if pa.types.is_string(table[name].type):
                continue
            if not find_spec("pandas"):
                raise InputError(
                    f"The column {name!r} holds pandas periods. Install pandas to read it."
                )
            import pandas as pd

            kind = re.sub(r"(?<![A-Z-])[AHTS](?![A-Z])", lambda unit: _RENAMED_UNITS[unit[0]], kind)
            # The least integer is pandas' missing time.
            ordinals = table[name].cast(pa.int64()).fill_null(-(2**63)).to_numpy()
            periods = pd.arrays.PeriodArray(ordinals, dtype=pd.api.types.pandas_dtype(kind))
            table = table.set_column(table.column_names.index(name), name, _periods(periods))
    return table


def _periods(periods: Any) -> pa.Array:
    import numpy as np
    import pandas as pd

    codes, distinct = pd.factorize(periods)
    starts = distinct.to_timestamp(how="start").to_numpy().astype("datetime64[us]")
    stops = distinct.to_timestamp(how="end").to_numpy().astype("datetime64[us]") + 1
    if (stops - starts == np.timedelta64(1, "D")).all():
        spelled = pa.array(starts.astype("datetime64[D]"))
    elif (stops - starts <= np.timedelta64(1, "s")).all():
        spelled = pa.array(starts)
    else:
        spelled = spell_periods(starts, stops, np.zeros(len(starts), dtype=bool))
    return spelled.take(pa.array(codes, mask=codes < 0))


def _from_pandas(frame: Any) -> pa.Table:
    columns = [(name, frame.iloc[:, position]) for position, name in enumerate(frame.columns)]
    columns += [
        (name, frame.index.get_level_values(level).to_series())
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    return pa.table([_array(series) for _, series in columns], [str(name) for name, _ in columns])


def _array(series: Any) -> pa.Array:
    import numpy as np
    import pandas as pd

    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.CategoricalDtype | pd.IntervalDtype):
        series = series.astype(object)
    if series.dtype == object and pd.api.types.infer_dtype(series) == "period":
        # Periods of several frequencies stay objects.
        series = series.infer_objects()
    if isinstance(series.dtype, pd.PeriodDtype):
        return _periods(series.array)
    # Arrow would cast other objects to the type of the first, and so drop a time or a zone.
    first = next(iter(series.dropna()), None)
    vectors = pd.api.types.is_list_like(first)
    if isinstance(first, np.ndarray) and first.ndim > 1 and first.size <= MOST_ELEMENTS:
        # Arrow takes arrays of one dimension only.
        series = series.map(np.ravel, na_action="ignore")
    is_typed = series.dtype != object or vectors
    if is_typed or pd.api.types.infer_dtype(series) in ("string", "boolean"):
        with suppress(pa.ArrowException, UnicodeError):
            return pa.array(series, from_pandas=True)
    texts = series.astype(object).map(to_str, na_action="ignore")
    return pa.array(texts, pa.string(), from_pandas=True)


def _from_polars(frame: Any) -> pa.Table:
    """Arrow has no type for Polars' widest integers, nor for its Python objects."""
    import polars as pl

    wide = [name for name, kind in frame.schema.items() if str(kind) in ("Int128", "UInt128")]
    objects = (
        pl.Series(name, [None if cell is None else to_str(cell) for cell in frame[name]], pl.String)
        for name, kind in frame.schema.items()
        if kind == pl.Object
    )
    return frame.with_columns(pl.col(wide).cast(pl.String), *objects).to_arrow()

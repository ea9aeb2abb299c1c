"""Edits a copy of the user's own frame, so that its index and its types survive."""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from knowable.stats.variables import Mask


def edited_frame(frame: Any, cells: Mapping[str, Any], gone: Sequence[str], kept: Mask) -> Any:
    """The `kept` rows, with `cells` as new or replaced columns, and without the columns `gone`."""
    if nw.dependencies.is_pandas_dataframe(frame):
        return edited_pandas(frame, cells, gone)[kept]
    if nw.dependencies.is_polars_lazyframe(frame):
        frame = frame.collect()
    elif not nw.dependencies.is_polars_dataframe(frame):
        frame = pa.table(frame)
    rows = nw.from_native(frame, eager_only=True)
    if cells:
        new = nw.from_arrow(pa.table(dict(cells)), backend=rows.implementation)
        rows = rows.with_columns(*new.iter_columns())
    return rows.drop(gone)[np.flatnonzero(kept)].to_native()


def edited_pandas(frame: Any, cells: Mapping[str, Any], gone: Sequence[str] = ()) -> Any:
    """Its columns may be named by numbers. A level of its index that gets new cells becomes a column."""
    frame, names = frame.copy(), {str(name): name for name in frame.columns}
    outdated = {*cells, *gone} - names.keys()
    if levels := [name for name in frame.index.names if str(name) in outdated]:
        frame = frame.reset_index(levels, drop=True)
    for name, values in cells.items():
        frame[names.get(name, name)] = values.to_pandas().array
    return frame.drop(columns=[names[name] for name in gone if name in names])

"""Clusters of rows that were found in memory, held against the split."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from knowable.tables import Data

if TYPE_CHECKING:
    import pyarrow as pa

    from knowable.stats.variables import Fold, Ints


def crossing(data: Data, clusters: "Ints") -> "Ints":
    """The positions of the held-out rows whose cluster also trains for them."""
    import numpy as np
    import pyarrow as pa

    split = data.split
    assert split
    rows = np.flatnonzero(np.bincount(clusters)[clusters] > 1)
    members = data.engine.attach_arrow(pa.table({"row": rows + 1, "cluster": clusters[rows]}))
    placed = f"(SELECT *, c1 AS cluster FROM {split.rows} JOIN {members.sql} ON row_no = c0)"
    shared = split.held_out_rows("cluster", placed, ordered=data.study.claims_later)
    return np.asarray(data.engine.arrow(f"SELECT DISTINCT row_no - 1 FROM {shared} ORDER BY 1")[0])


def comparisons(data: Data) -> Iterator["Fold"]:
    """For each side that others train for, their rows and its own. Unlike `Data.folds`, it has the
    validation side too."""
    import numpy as np

    split = data.split
    assert split
    placed = data.engine.arrow(f"SELECT row_no - 1, side FROM {split.rows} ORDER BY row_no")
    rows, sides = map(np.asarray, placed.columns)
    for held_out in range(len(split.sides)):
        if training := split.training_sides(held_out, ordered=data.study.claims_later):
            yield rows[np.isin(sides, training)], rows[sides == held_out]


def with_clusters(data: Data, clusters: "Ints", rows: "Ints") -> "pa.Table":
    table = data.examples.table
    name = "cluster"
    while table.find(name):
        name += "_"
    return table.take(rows).append_column(name, [clusters[rows]])

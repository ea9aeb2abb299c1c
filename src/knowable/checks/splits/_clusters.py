"""Clusters of rows that were found in memory, held against the split."""

from typing import TYPE_CHECKING

from knowable.tables import Data

if TYPE_CHECKING:
    import pyarrow as pa

    from knowable.stats.variables import Ints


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


def with_clusters(data: Data, clusters: "Ints", rows: "Ints") -> "pa.Table":
    table = data.examples.table
    name = "cluster"
    while table.find(name):
        name += "_"
    return table.take(rows).append_column(name, [clusters[rows]])

"""Says which test sets a finding touches, where the study has several."""

from collections import Counter
from typing import TYPE_CHECKING

from knowable.findings import Name, Text, Value
from knowable.tables import Data

if TYPE_CHECKING:
    from knowable.stats.variables import Ints


def affected_sets(data: Data, rows: "str | Ints") -> Text | None:
    """`rows` are the held-out rows at fault: a query for their `row_no`, or their positions."""
    split = data.split
    if not (split and split.external):
        return None
    if not isinstance(rows, str):
        import pyarrow as pa

        rows = f"SELECT row_no FROM {data.engine.attach_named(pa.table({'row_no': rows + 1}))}"
    sizes: Counter[Value] = Counter()
    for position, count in data.engine.rows(f"""
        SELECT side, COUNT(*) FROM {split.rows}
        WHERE row_no IN ({rows}) AND {split.is_held_out(ordered=data.study.claims_later)}
        GROUP BY side ORDER BY side"""):
        side = split.sides[position]
        sizes["the folds" if side.fold else Name(side.name)] += count
    each = tuple(Text("{name} ({n:row})", name=name, n=count) for name, count in sizes.items())
    return Text("This affects {sets}.", sets=each) if each else None

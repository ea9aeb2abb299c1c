"""The examples that have the entity and the time which the records of some sources are held against."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from knowable.tables import Data
from knowable.tables.events import Events

if TYPE_CHECKING:
    from knowable.stats.variables import Mask


def count_placed(data: Data, sources: Iterable[Events]) -> int:
    return data.engine.count(f"{data.examples.rows} WHERE {_placeable(sources)}")


def is_placed(data: Data, sources: Iterable[Events]) -> "Mask":
    import numpy as np

    query = f"SELECT {_placeable(sources)} FROM {data.examples.rows} ORDER BY row_no"
    return np.asarray(data.engine.arrow(query)[0], dtype=bool)


def _placeable(sources: Iterable[Events]) -> str:
    return " AND ".join(sorted({events.placeable for events in sources}))

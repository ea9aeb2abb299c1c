"""What is to differ in a copy of a table."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import pyarrow as pa

from knowable.stats.variables import Mask


@dataclass(frozen=True, eq=False)
class Edit:
    kept: Mask | None = None
    without: Collection[str] = ()
    """Columns to leave out."""
    added: Mapping[str, pa.Array | pa.ChunkedArray] = field(default_factory=dict)
    """Columns to add or to replace, each with a cell for every row of the table."""

    def applied_to(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
        """For columns of Python values."""
        new = {name: cells.to_pylist() for name, cells in self.added.items()}
        return {
            name: list(values if self.kept is None else compress(values, self.kept))
            for name, values in {**columns, **new}.items()
            if name not in self.without
        }

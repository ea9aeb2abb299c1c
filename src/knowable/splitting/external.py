"""The external test sets, which a new split leaves as they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knowable.stats.variables import Ints, Mask
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.sides import external_sets


@dataclass(frozen=True, eq=False)
class ExternalSets:
    names: list[str]
    numbers: Ints
    """Each example's set, as a position in `names`, or -1 if it is in none."""

    @property
    def rows(self) -> Mask:
        return self.numbers >= 0

    def sharing(self, groupings: Sequence[Ints]) -> Mask:
        """The other rows that have the number of an external row in some grouping."""
        shares = np.zeros(len(self.numbers), dtype=bool)
        for grouping in groupings if self.names else ():
            shares |= np.isin(grouping, grouping[self.rows])
        return shares & ~self.rows


@once
def external_sets_of(data: Data) -> ExternalSets:
    examples = data.examples
    if not (name_of := external_sets(examples)):
        return ExternalSets([], np.full(examples.count, -1))
    names = list(dict.fromkeys(name_of.values()))
    labels = data.engine.arrow(f"SELECT side_label FROM {examples.core} ORDER BY row_no")[0]
    labelled_as = pc.index_in(labels, pa.array(name_of.keys(), labels.type)).fill_null(-1)
    numbers = np.array([*map(names.index, name_of.values()), -1])
    return ExternalSets(names, numbers[np.asarray(labelled_as)])

"""The sets of rows that a split must keep whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knowable.findings import Name, Text, Value
from knowable.grouping import Grouping
from knowable.splitting.bridges import bridging_rows, join_without
from knowable.stats.variables import Ints, Mask
from knowable.study import Claim
from knowable.tables import Data
from knowable.tables.identifiers import loose
from knowable.tables.in_memory import first_rows


@dataclass(frozen=True, eq=False)
class Clusters:
    numbers: Ints
    """Each row's cluster, from 0."""
    unknown: Mask
    """Rows that lack an identifier, and so might belong to any cluster."""
    bridging: Mask
    """The few rows that would chain large groups together. Each is a cluster of its own."""
    in_gap: Mask
    """Windows that overlap two blocks of a series. Each is a cluster of its own."""
    kept_whole: tuple[Value, ...]


def clusters(data: Data, claim: Claim, undeclared: Sequence[Grouping]) -> Clusters:
    examples = data.examples
    units = [unit for unit in examples.units if unit.role == "group" or claim.new_entities]
    # An episode's number may recur across entities, and lies within one anyway.
    units = [unit for unit in units if unit.role != "episode" or not examples.entity]
    # Identifiers that nearly match might be one, and keeping them together costs nothing.
    groupings = [first_rows(data, loose(unit.sql), examples.core) for unit in units]
    unknown = np.zeros(examples.count, dtype=bool)
    for unit in examples.units:
        is_missing = f"SELECT {unit.sql} IS NULL FROM {examples.core} ORDER BY row_no"
        unknown |= np.asarray(data.engine.arrow(is_missing)[0])
    kept: list[Value] = [Text("each {name}", name=Name(unit.name)) for unit in units]
    groupings += [grouping.numbers for grouping in undeclared]
    kept += [grouping.called for grouping in undeclared]
    bridging = bridging_rows(groupings, declared=len(units), count=examples.count)
    in_gap = np.zeros(examples.count, dtype=bool)
    for grouping in undeclared:
        if grouping.in_gap is not None:
            in_gap |= grouping.in_gap
    numbers = join_without(groupings, bridging | in_gap)
    return Clusters(numbers, unknown, bridging, in_gap, tuple(kept))

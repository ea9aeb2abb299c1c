"""The sets of rows that a split must keep whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knowable.findings import Name, Text, Value
from knowable.grouping import Grouping
from knowable.splitting.bridges import bridging_rows, join_without
from knowable.splitting.external import external_sets_of
from knowable.stats.graphs import each_alone
from knowable.stats.variables import Ints, Mask
from knowable.study import Claim
from knowable.tables import Data
from knowable.tables.identifiers import loose_unit
from knowable.tables.in_memory import first_rows
from knowable.tables.sites import sites_of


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
    external: Mask
    """The rows of the external sets. Each is a cluster of its own."""
    tied_to_external: Mask
    """The rows that may not train for an external set. Each is a cluster of its own."""
    sites: Ints | None
    """Each row's site, if whole sites are to be held out. A cluster may lie in several."""
    groupings: tuple[Ints, ...]
    """The entities, groups and sets of copies from which the clusters are joined."""
    kept_whole: tuple[Value, ...]


def clusters(data: Data, claim: Claim, undeclared: Sequence[Grouping]) -> Clusters:
    examples = data.examples
    units = [unit for unit in examples.units if unit.role == "group" or claim.new_entities]
    # An episode's number may recur across entities, and lies within one anyway.
    units = [unit for unit in units if unit.role != "episode" or not examples.entity]
    sites, kept = None, list[Value]()
    unknown = np.zeros(examples.count, dtype=bool)
    if claim.new_sites and examples.site:
        sites = sites_of(data).numbers
        units = [unit for unit in units if unit.columns != (examples.site,)]
        kept.append(Text("each {name}", name=Name(examples.site.name)))
    # Identifiers that nearly match might be one, and keeping them together costs nothing.
    alike = (loose_unit(unit.sql, len(unit.columns)) for unit in units)
    groupings = [first_rows(data, identifier, examples.core) for identifier in alike]
    for unit in examples.units:
        is_missing = f"SELECT {unit.sql} IS NULL FROM {examples.core} ORDER BY row_no"
        unknown |= np.asarray(data.engine.arrow(is_missing)[0])
    kept += [Text("each {name}", name=Name(unit.name)) for unit in units]
    groupings += [grouping.numbers for grouping in undeclared]
    kept += [grouping.called for grouping in undeclared]
    external = external_sets_of(data)
    tied = external.sharing(groupings)
    if sites is not None:
        tied |= external.sharing([sites]) & (sites >= 0)
    inner = [each_alone(grouping, external.rows | tied) for grouping in groupings]
    bridging = bridging_rows(inner, declared=len(units), count=examples.count)
    in_gap = np.zeros(examples.count, dtype=bool)
    for grouping in undeclared:
        if grouping.in_gap is not None:
            in_gap |= grouping.in_gap
    numbers = join_without(inner, bridging | in_gap)
    return Clusters(
        numbers, unknown, bridging, in_gap, external.rows, tied, sites, (*groupings,), (*kept,)
    )

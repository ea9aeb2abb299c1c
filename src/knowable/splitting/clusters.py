"""The sets of rows that a split must keep whole."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from knowable.findings import Name, Text, Value
from knowable.grouping.chance_matches import beyond_chance, expected_matches
from knowable.grouping.hidden_units import proposals
from knowable.grouping.near_copies import near_duplicates
from knowable.grouping.row_hashes import can_resemble, comparable, row_hashes
from knowable.splitting.bridges import bridging_rows, join_without
from knowable.stats.variables import Ints, Mask
from knowable.study import Claim
from knowable.tables import Data
from knowable.tables.data import once
from knowable.tables.identifiers import loose


@dataclass(frozen=True, eq=False)
class Clusters:
    numbers: Ints
    """Each row's cluster, from 0."""
    unknown: Mask
    """Rows that lack an identifier, and so might belong to any cluster."""
    bridging: Mask
    """The few rows that would chain large groups together. Each is a cluster of its own."""
    kept_whole: tuple[Value, ...]


@once
def clusters(data: Data, claim: Claim) -> Clusters:
    examples = data.examples
    units = [unit for unit in examples.units if unit.role == "group" or claim.new_entities]
    # An episode's number may recur across entities, and lies within one anyway.
    units = [unit for unit in units if unit.role != "episode" or not examples.entity]
    groupings, unknown = [], np.zeros(examples.count, dtype=bool)
    for unit in units:
        # Identifiers that nearly match might be one, and keeping them together costs nothing.
        groupings.append(_first_rows(data, examples.core, loose(unit.sql)))
    for unit in examples.units:
        lacking = data.engine.arrow(
            f"SELECT {unit.sql} IS NULL FROM {examples.core} ORDER BY row_no"
        )
        unknown |= np.asarray(lacking[0])
    kept: list[Value] = [Text("each {name}", name=Name(unit.column.name)) for unit in units]
    for name, grouping in _found(data, claim):
        groupings.append(grouping)
        kept.append(name)
    bridging = bridging_rows(groupings, declared=len(units), count=examples.count)
    return Clusters(join_without(groupings, bridging), unknown, bridging, tuple(kept))


def _found(data: Data, claim: Claim) -> Iterator[tuple[Value, Ints]]:
    """The groupings that nobody declared, but for those whose check is waived."""
    examples, waived = data.examples, {waiver.check for waiver in data.study.waive}
    if "duplicate-rows" not in waived and (copies := _copies(data)) is not None:
        yield "each set of identical rows", copies
    if "near-duplicates" not in waived and can_resemble(data):
        near = near_duplicates(data)
        if count := int(np.sum(np.bincount(near.clusters) > 1)):
            yield Text("{n:cluster} of near-duplicates", n=count), near.clusters
        if near.chained.any():
            says = "Not kept whole: a chain of {n:row} in which each is near another."
            data.notes.append(Text(says, n=int(near.chained.sum())))
        if near.unread:
            says = "{n:row} could not be searched for copies, for want of an image or embedding."
            data.notes.append(Text(says, n=len(near.unread)))
    if "hidden-groups" in waived or not (
        claim.new_entities and examples.target and examples.features
    ):
        return
    for candidate in (one.candidate for one in proposals(data) if one.matters):
        place = Text(" in {name}", name=Name(candidate.column.name)) if candidate.column else ""
        groups = int(candidate.numbers.max()) + 1
        yield Text("{n:hidden group}{place}", n=groups, place=place), candidate.numbers


def _first_rows(data: Data, relation: str, key: str) -> Ints:
    """For each row, the first one with the same `key`."""
    firsts = data.engine.arrow(f"""
        SELECT CASE WHEN same IS NULL THEN row_no ELSE MIN(row_no) OVER (PARTITION BY same) END
        FROM (SELECT row_no, {key} AS same FROM {relation}) ORDER BY row_no""")
    return np.asarray(firsts[0]).astype(np.intp)


@once
def _copies(data: Data) -> Ints | None:
    """Identical rows, unless they are only as many as chance gives."""
    if not comparable(data):
        return None
    hashed = row_hashes(data)
    repeated = f"SELECT content FROM {hashed.kept} GROUP BY content HAVING COUNT(*) > 1"
    if not (distinct := data.engine.value(f"SELECT COUNT(*) FROM ({repeated})")):
        return None
    # With every row on both sides, each chance pair is counted from both of its ends.
    everyone = f"(SELECT row_no, TRUE AS held_out FROM {hashed.kept})"
    if not beyond_chance(distinct, expected_matches(data, hashed, everyone) / 2):
        return None
    return _first_rows(
        data, f"{data.examples.core} LEFT JOIN {hashed.kept} USING (row_no)", "content"
    )

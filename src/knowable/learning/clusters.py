"""The sets of rows that a split must keep whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from knowable.findings import Name, Text, Value
from knowable.learning.chance import beyond_chance, expected_matches
from knowable.learning.variables import Ints, Mask
from knowable.study import Claim
from knowable.tables import Data
from knowable.tables.contents import comparable, contents
from knowable.tables.data import once
from knowable.tables.identifiers import loose


@dataclass(frozen=True, eq=False)
class Clusters:
    numbers: Ints
    """Each row's cluster, from 0."""
    unknown: Mask
    """Rows that lack an identifier, and so might belong to any cluster."""
    kept_whole: tuple[Value, ...]


def join(count: int, groupings: Sequence[Ints]) -> Ints:
    """Rows that share a number in any grouping, directly or through others, get one number."""
    rows, firsts = np.arange(count), [np.arange(count)]
    for grouping in groupings:
        _, first, which = np.unique(grouping, return_index=True, return_inverse=True)
        firsts.append(first[which])
    return components(count, np.tile(rows, len(firsts)), np.concatenate(firsts))


def components(count: int, ones: Ints, others: Ints) -> Ints:
    links = sparse.coo_matrix(
        (np.ones(len(ones), dtype=bool), (ones, others)), shape=(count, count)
    )
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.intp)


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
    if (copies := _copies(data)) is not None:
        groupings.append(copies)
        kept.append("each set of identical rows")
    return Clusters(join(examples.count, groupings), unknown, tuple(kept))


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
    hashed = contents(data)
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

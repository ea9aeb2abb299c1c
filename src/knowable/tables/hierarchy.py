"""Which concepts lie above and below others. Only those near the targets leave the engine."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from knowable.engines import Column, Kind, literal
from knowable.tables.identifiers import settle_id
from knowable.tables.table import Table


@dataclass(frozen=True)
class Relative:
    """How a concept is related: the nearest target, and the number of levels between them."""

    target: str
    distance: int


def is_among(table: Table, column: Column, concepts: Collection[str]) -> str:
    if column.kind is Kind.INTEGER:
        # Any 18 digits fit in a 64-bit integer.
        listed = [concept for concept in concepts if re.fullmatch(r"[0-9]{1,18}", concept)]
        return f"{column.sql} IN ({', '.join(sorted(listed))})" if listed else "FALSE"
    listed = list(map(literal, sorted(concepts)))
    return f"{settle_id(table, column).text} IN ({', '.join(listed)})" if listed else "FALSE"


class Hierarchy:
    def __init__(
        self,
        table: Table,
        parent: str,
        child: str,
        distance: str | None = None,
        *,
        names: Table | None = None,
        mappings: Table | None = None,
    ) -> None:
        self.table, self._names, self._mappings = table, names, mappings
        self._parent = table.column(parent, "hierarchy.parent")
        self._child = table.column(child, "hierarchy.child")
        levels = table.find(distance) if distance else None
        self._distance = f"CAST({levels.sql} AS BIGINT)" if levels else "1"

    def below(self, targets: Collection[str]) -> dict[str, Relative]:
        return self._walk(targets, self._parent, self._child)

    def above(self, targets: Collection[str]) -> dict[str, Relative]:
        return self._walk(targets, self._child, self._parent)

    def linked(self, concepts: Collection[str]) -> set[str]:
        """Those of `concepts` that have a parent or a child."""
        table = self.table
        return {
            concept
            for end in (self._parent, self._child)
            for (concept,) in table.engine.rows(f"""
                SELECT DISTINCT {settle_id(table, end).text} FROM {table.sql}
                WHERE {is_among(table, end, concepts)}""")
        }

    def known(self, concepts: Collection[str]) -> set[str]:
        """Those of `concepts` that the vocabulary holds."""
        return self.linked(concepts) | self.names(concepts).keys()

    def mapped_to(self, concepts: Mapping[str, Relative]) -> dict[str, Relative]:
        """The source concepts that map to one of `concepts`."""
        if not (table := self._mappings):
            return {}
        headings = ("concept_id_1", "concept_id_2", "relationship_id")
        source, standard, how = (table.column(heading, "OMOP") for heading in headings)
        pairs = table.engine.rows(f"""
            SELECT {settle_id(table, source).text}, {settle_id(table, standard).text} FROM {table.sql}
            WHERE {how.sql} = 'Maps to' AND {is_among(table, standard, concepts)} ORDER BY 1, 2""")
        return {code: concepts[meaning] for code, meaning in pairs}

    def names(self, concepts: Collection[str]) -> dict[str, str]:
        table = self._names
        code = table and (table.find("concept_id") or table.find("code"))
        name = table and (table.find("concept_name") or table.find("description"))
        if not (table and code and name):
            return {}
        rows = table.engine.rows(f"""
            SELECT {settle_id(table, code).text}, {name.sql} FROM {table.sql}
            WHERE {is_among(table, code, concepts)} AND {name.sql} IS NOT NULL""")
        return dict(rows)

    def _walk(self, targets: Collection[str], start: Column, end: Column) -> dict[str, Relative]:
        """Step by step, since a table may hold only direct links, or a closure that was pruned."""
        table = self.table
        reached = {target: Relative(target, 0) for target in targets}
        frontier = set(reached)
        while frontier:
            steps = table.engine.rows(f"""
                SELECT {settle_id(table, start).text}, {settle_id(table, end).text}, {self._distance}
                FROM {table.sql} WHERE {is_among(table, start, frontier)} ORDER BY 1, 2""")
            frontier = set()
            for known, concept, levels in steps:
                distance = reached[known].distance + (1 if levels is None else levels)
                nearer = concept not in reached or distance < reached[concept].distance
                if concept is not None and nearer:
                    reached[concept] = Relative(reached[known].target, distance)
                    frontier.add(concept)
        return {concept: kin for concept, kin in reached.items() if concept not in targets}

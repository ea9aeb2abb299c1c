"""Which concepts lie above and below others. Only those near the targets leave the engine."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from knowable.engines import Column, Engine, literal
from knowable.tables.identifiers import Id, settle_id
from knowable.tables.table import Table

# A longer list goes to the engine as data. BigQuery refuses a query of a million characters, and
# translating one is slow long before that.
_MOST_SPELLED_OUT = 200
# Any 18 digits fit in a 64-bit integer.
_INTEGER = re.compile("[0-9]{1,18}")
# What a concept's name loses on its way into that of a column.
_PUNCTUATION = " _-,.'\"()[]/:;+&%^<>=#*"


@dataclass(frozen=True)
class Relative:
    """How a concept is related: the nearest target, and the number of levels between them."""

    target: str
    distance: int


def is_among(table: Table, column: Column, concepts: Collection[str]) -> str:
    """SQL for a WHERE clause, whose length is bounded however many the concepts are."""
    return _is_listed(table.engine, settle_id(table, column), concepts)


def name_key(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return name.lower().translate(str.maketrans("", "", _PUNCTUATION))


def _is_listed(engine: Engine, code: Id, concepts: Collection[str]) -> str:
    if code.integer:
        concepts = list(filter(_INTEGER.fullmatch, concepts))
    if not concepts:
        return "FALSE"
    listed = sorted(concepts)
    if len(listed) <= _MOST_SPELLED_OUT:
        return f"{code.sql} IN ({', '.join(listed if code.integer else map(literal, listed))})"
    import pyarrow as pa

    values = list(map(int, listed)) if code.integer else listed
    sent = engine.attach_named(pa.table({"concept": values}))
    return f"{code.sql} IN (SELECT concept FROM {sent})"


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
        self._levels = levels = table.find(distance) if distance else None
        self._distance = f"CAST({levels.sql} AS BIGINT)" if levels else "1"
        self._below: dict[tuple[str, ...], dict[str, Relative]] = {}

    def columns_read(self) -> list[tuple[Table, list[Column | None]]]:
        """For the estimate of a bill: the links' table and columns, and then those of any others."""
        read = [(self.table, [self._parent, self._child, self._levels])]
        for table, headings in (
            (self._names, ("concept_id", "concept_name", "code", "description")),
            (self._mappings, ("concept_id_1", "concept_id_2", "relationship_id")),
        ):
            if table:
                read.append((table, list(map(table.find, headings))))
        return read

    def below(self, targets: Collection[str]) -> dict[str, Relative]:
        """The cohort, its outcomes and several checks all ask, so each answer is kept."""
        if (key := tuple(targets)) not in self._below:
            self._below[key] = self._walk(targets, self._parent, self._child)
        return dict(self._below[key])

    def above(self, targets: Collection[str]) -> dict[str, Relative]:
        return self._walk(targets, self._child, self._parent)

    def ancestors_of(self, concepts: Collection[str]) -> list[tuple[str, str]]:
        """A pair (ancestor, concept) for every ancestor of each concept. None is its own ancestor."""
        parents = self._parents_upwards(concepts)
        ancestors: dict[str, set[str]] = {}
        # Those nearest the top come first, so that most concepts can reuse their parents' results.
        last_found_first = reversed(parents)
        for concept in sorted(last_found_first, key=lambda concept: len(parents[concept])):
            found: set[str] = set()
            waiting = sorted(parents[concept], key=lambda parent: len(ancestors.get(parent, ())))
            while waiting:
                if (parent := waiting.pop()) in found:
                    continue
                found.add(parent)
                if parent in ancestors:
                    found |= ancestors[parent]
                else:
                    waiting += parents[parent]
            ancestors[concept] = found
        return [
            (ancestor, concept)
            for concept in sorted(set(concepts))
            for ancestor in sorted(ancestors[concept] - {concept})
        ]

    def _parents_upwards(self, concepts: Collection[str]) -> dict[str, list[str]]:
        """The links that the table gives for `concepts`, and for all that lies above them."""
        table, parents = self.table, dict[str, list[str]]()
        parent, child = (settle_id(table, end).text for end in (self._parent, self._child))
        frontier = set(concepts)
        while frontier:
            parents |= {concept: [] for concept in frontier}
            links = table.engine.rows(f"""
                SELECT {parent}, {child} FROM {table.sql}
                WHERE {is_among(table, self._child, frontier)} AND {parent} <> {child}""")
            for above, below in links:
                parents.setdefault(below, []).append(above)
            frontier = {above for above, _ in links} - parents.keys()
        return parents

    def linked(self, concepts: Collection[str]) -> set[str]:
        """Those of `concepts` that have a parent or a child."""
        if not concepts:
            return set()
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
        if not (concepts and (found := self._name_columns())):
            return {}
        table, code, name = found
        rows = table.engine.rows(f"""
            SELECT {settle_id(table, code).text}, {name.sql} FROM {table.sql}
            WHERE {is_among(table, code, concepts)} AND {name.sql} IS NOT NULL""")
        return dict(rows)

    def named(self, keys: Collection[str]) -> dict[str, list[str]]:
        """The concepts whose names have each of these `name_key`s."""
        if not (keys and (found := self._name_columns())):
            return {}
        table, code, name = found
        key = f"translate(lower({table.as_written(name)}), {literal(_PUNCTUATION)}, '')"
        wanted = _is_listed(table.engine, Id(key, False, table.place(name)), keys)
        concepts: dict[str, list[str]] = {}
        for spelled, concept in table.engine.rows(f"""
            SELECT {key}, {settle_id(table, code).text} FROM {table.sql}
            WHERE {wanted} AND {code.sql} IS NOT NULL ORDER BY 1, 2"""):
            concepts.setdefault(spelled, []).append(concept)
        return concepts

    def _name_columns(self) -> tuple[Table, Column, Column] | None:
        """The table of names, with its columns for the concept and for the name."""
        table = self._names
        code = table and (table.find("concept_id") or table.find("code"))
        name = table and (table.find("concept_name") or table.find("description"))
        return (table, code, name) if table and code and name else None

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

"""OMOP's cohorts: those of the standard `cohort` table, and the one that target concepts define."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from knowable.engines import Column, Engine, Kind
from knowable.errors import InputError, suggest
from knowable.study import Reading, Study
from knowable.tables.hierarchy import is_among
from knowable.tables.identifiers import settle_id
from knowable.tables.records import Records
from knowable.tables.table import Table

DEFINITION, SUBJECT = "cohort_definition_id", "subject_id"
START, END = "cohort_start_date", "cohort_end_date"
# A results schema may hold thousands of definitions, and more than these would bury a message.
_MOST_LISTED = 10


def has_cohort_columns(table: Table) -> bool:
    return bool(table.find(SUBJECT) and table.find(START))


class CohortTable:
    """One row for each time that a person enters a cohort. It usually holds several cohorts."""

    def __init__(self, table: Table) -> None:
        self.table, self._definition = table, table.find(DEFINITION)

    @cached_property
    def definitions(self) -> list[str]:
        """Rows that have none count as a definition of their own, since they may be of any."""
        if not self._definition:
            return []
        table = self.table
        query = f"SELECT DISTINCT {settle_id(table, self._definition).text} FROM {table.sql}"
        found = [definition or "(empty)" for (definition,) in table.engine.rows(query)]
        return sorted(found, key=lambda definition: (len(definition), definition))

    def rows_of(self, chosen: Sequence[str], key: str) -> Table:
        """The rows of the definitions that the study gives under `key`."""
        table = self.table
        column = table.column(DEFINITION, key)
        for definition in chosen:
            if definition not in self.definitions:
                raise InputError(
                    f"{key}: {table.label} has no rows with the {DEFINITION} {definition}. "
                    + suggest("", self.definitions)
                )
        rows = f"(SELECT * FROM {table.sql} WHERE {is_among(table, column, chosen)})"
        return replace(table, sql=rows)

    def population(self, study: Study) -> Table:
        """The rows of `omop.cohort`, or else of the only definition that is not the outcome's."""
        assert study.omop
        others = [one for one in self.definitions if one not in study.omop.outcome_cohort]
        if not (study.omop.cohort or self._definition):
            return self.table
        if not study.omop.cohort and len(others) != 1:
            raise InputError(
                f"{self._holds()}. Say whom the model is for, as in cohort = {self.definitions[0]} "
                "under [omop], or list several there to pool them."
            )
        return self.rows_of(study.omop.cohort or others, "omop.cohort")

    def refuse_if_pooled(self, study: Study) -> None:
        """For a table that is itself the examples, all of whose rows are audited."""
        assert study.omop
        chosen, spec = study.omop.cohort, study.examples
        has_role = self._definition in map(self.table.find, spec.role_columns)
        if chosen and set(self.definitions) <= set(chosen):
            return
        if (chosen and self.definitions) or (len(self.definitions) > 1 and not has_role):
            raise InputError(
                f"{self._holds()}, and every row of examples.source is an example. To audit one "
                "cohort, give the table as omop.cohort_table and choose with omop.cohort. To pool "
                "them, list them all in omop.cohort."
            )

    def as_examples(self, study: Study) -> Table:
        """Under the study's names. The end of a cohort is left out, since it lies in the future."""
        assert study.omop
        rows, spec = self.population(study), study.examples
        if lacking := [label for label in spec.labels if not rows.find(label)]:
            raise InputError(
                f"The cohort has no column {lacking[0]!r} (given as examples.target). knowable build "
                "-o FILE makes it from the outcome. Then audit that file, with --examples FILE."
            )
        names = {
            rows.column(SUBJECT, "the cohort's person"): spec.entity_columns[0],
            rows.column(START, "the cohort's index date"): str(spec.time),
        }
        left_out = {rows.find(END), None if study.omop.cohort[1:] else self._definition}
        left_out -= set(map(rows.find, (*spec.named_columns, *(study.columns or {}))))
        until = study.outcome.observed_until
        left_out -= {rows.find(until)} if isinstance(until, str) else set()
        kept = [column for column in rows.columns if column not in left_out]
        selected = ", ".join(f"{column.sql} AS c{place}" for place, column in enumerate(kept))
        query = f"SELECT {selected} FROM {rows.sql}"
        columns = tuple(
            replace(column, name=names.get(column, column.name), sql=f"c{place}")
            for place, column in enumerate(kept)
        )
        if rows.engine.keeps_order:
            query = f"SELECT {selected} FROM {rows.in_order}"
        # It is not its file any more, so a copy of it must be written from these rows.
        reading = rows.reading.model_copy(update={"table": None})
        return Table(rows.engine, "the cohort", rows.engine.keep(query), columns, reading)

    def _holds(self) -> str:
        listed = ", ".join(self.definitions[:_MOST_LISTED])
        more = " and more" if self.definitions[_MOST_LISTED:] else ""
        return f"{self.table.label} holds the {DEFINITION} {listed}{more}"


def first_records(sources: Sequence[Records], concepts: Collection[str], local: Engine) -> Table:
    """Each person's first day with one of `concepts`.

    It stays beside the records if their engine can store it. Any other would compute it anew for each
    query, so it comes to `local`.
    """
    queries: dict[Engine, list[str]] = {}
    for records in sources:
        assert records.entity
        table = records.table
        queries.setdefault(records.engine, []).append(f"""
            SELECT {records.entity.text} AS person, {records.day} AS day_no FROM {table.sql}
            WHERE {is_among(table, records.columns["concept"], concepts)}""")
    home = sources[0].engine if len(queries) == 1 and sources[0].engine.stores else local
    parts = [home.bring(engine, _firsts(some)) for engine, some in queries.items()]
    if not any(map(home.has_rows, parts)):
        raise InputError("No record has one of omop.target_concepts, or a descendant.")
    firsts = _firsts([f"SELECT person, day_no FROM {part}" for part in parts])
    cohort = f"SELECT person AS c0, date_of(day_no) AS c1 FROM ({firsts}) ORDER BY person"
    columns = Column("person_id", "c0", Kind.TEXT), Column("index_date", "c1", Kind.DATE)
    return Table(home, "the cohort", home.keep(cohort), columns, Reading(source=None))


def _firsts(queries: Sequence[str]) -> str:
    return f"""SELECT person, MIN(day_no) AS day_no FROM ({" UNION ALL ".join(queries)})
        WHERE person IS NOT NULL AND day_no IS NOT NULL GROUP BY person"""

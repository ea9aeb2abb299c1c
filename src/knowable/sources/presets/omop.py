"""The OMOP Common Data Model, versions 5.3 and 5.4."""

from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path

from knowable.engines.connections import Connections
from knowable.errors import InputError, suggest
from knowable.findings import Name, Private, Text
from knowable.sources.files import is_table_file, open_table
from knowable.sources.presets import omop_cohorts as cohorts
from knowable.sources.presets.omop_files import is_cdm_table
from knowable.sources.presets.omop_person import BIRTH, as_records
from knowable.sources.presets.omop_tables import (
    ERAS,
    EVENT_TABLES,
    OmopTables,
    with_cdm_types,
)
from knowable.sources.presets.preset import Preset
from knowable.study import EventsSpec, Reading, Study
from knowable.study.units import EntitySpec
from knowable.study.warehouses import Beside, Warehouse
from knowable.tables.hierarchy import Hierarchy
from knowable.tables.layout import Unlisted
from knowable.tables.records import Records
from knowable.tables.table import Table
from knowable.tables.words import word_set

# Tables with dates, which are about people but are no clinical events.
_NOT_EVENTS = ("payer_plan_period", "note_nlp", "cost")
_OTHER_FORMATS = word_set(".rds .avro .orc .7z .dat")
ANCESTRY = ("ancestor_concept_id", "descendant_concept_id", "min_levels_of_separation")
"""The parent, the child and the distance in `concept_ancestor`."""
_COHORT = {"entity": cohorts.SUBJECT, "time": cohorts.START, "role": "history"}
_PERIODS = {
    "entity": "person_id",
    "time": "observation_period_start_date",
    "end": "observation_period_end_date",
    "role": "history",
}


class Omop(Preset):
    repeats = {**ERAS, "visit_detail": "visit_occurrence"}  # noqa: RUF012

    def __init__(self, study: Study, connections: Connections) -> None:
        assert study.omop
        super().__init__(study, connections)
        self._spec = study.omop
        self._tables = OmopTables(connections, study.omop.source, "omop.source")
        self._places = self._tables.places
        self._vocabulary = self._find_vocabulary()
        self._place_lookalikes()
        for name in self._spec.tables or ():
            if name not in EVENT_TABLES or name not in self._places:
                present = [table for table in EVENT_TABLES if table in self._places]
                raise InputError(
                    f"omop.tables: there is no event table {name!r}. {suggest(name, present)}"
                )
        chosen = self._spec.tables or EVENT_TABLES
        events = {name: spec for name in chosen if (spec := self._events(name))}
        if not events:
            raise InputError(
                "omop.source holds no OMOP event table with rows, such as condition_occurrence."
            )
        self._complete(events | self._person() | self._on_request())
        left = [name for name in (*EVENT_TABLES, *_NOT_EVENTS) if name in self._places]
        if left := [name for name in left if name not in self.study.events]:
            says = "OMOP tables that were not examined, being empty, not chosen, or no events: {names}."
            self.notes.append(Text(says, names=tuple(map(Name, left))))

    def examples(self, hierarchy: Callable[[], Hierarchy | None]) -> Table:
        """A cohort of the cohort table, or else each person's first record of a target."""
        spec = self._spec
        if not spec.derives_its_cohort:
            return self._cohorts.as_examples(self.study)
        targets, links = spec.target_concepts, hierarchy()
        if not (links and len(links.linked(targets)) == len(set(targets))):
            says = "The hierarchy is absent, empty or lacks a target, so the cohort may miss those with "
            says += "a descendant. If the vocabulary is kept elsewhere, give omop.vocabulary."
            self.notes.append(Text(says))
        names = [name for name in self._coded_sources() if name in self.sources]
        if not names:
            raise InputError("No table of omop.source has concepts, so no cohort can be derived.")
        sources = [Records(self.sources[name], self.study, name) for name in names]
        concepts = {*targets, *(links.below(targets) if links else ())}
        return cohorts.first_records(sources, concepts, self.connections.local)

    def fitted_to(self, examples: Table) -> Study:
        """A table in the shape of `cohort` needs no names declared, and must be of one cohort."""
        spec = self.study.examples
        if not cohorts.has_cohort_columns(examples):
            return self.study
        table = cohorts.CohortTable(examples)
        table.refuse_if_pooled(self.study)
        names: dict[str, object] = {}
        named = map(examples.find, (*spec.named_columns, *(self.study.columns or {})))
        is_unnamed = spec.features is None and examples.find(cohorts.DEFINITION) not in named
        if is_unnamed and len(table.definitions) == 1:
            # It is the same on every row, and so is no feature.
            names["ignore"] = (*spec.ignore, cohorts.DEFINITION)
        if spec.entity_columns == ("person_id",) and not examples.find("person_id"):
            names["entity"] = EntitySpec.model_validate(cohorts.SUBJECT)
        if spec.time == "index_date" and not examples.find("index_date"):
            names["time"] = cohorts.START
        return self.study.model_copy(update={"examples": spec.model_copy(update=names)})

    def prepared(self, examples: Table) -> Table:
        return with_cdm_types(examples)

    @cached_property
    def hierarchy(self) -> Hierarchy | None:
        if not (ancestry := self._vocabulary.open("concept_ancestor")):
            return None
        # A site may keep its concepts beside the records, and only the links elsewhere.
        names, mappings = (
            self._vocabulary.open(name) if name in self._vocabulary.places else self._open(name)
            for name in ("concept", "concept_relationship")
        )
        return Hierarchy(ancestry, *ANCESTRY, names=names, mappings=mappings)

    @property
    def outcome_sources(self) -> list[str]:
        return self._coded_sources() if self.study.target_concepts else []

    @cached_property
    def outcome_cohort(self) -> Unlisted | None:
        if not self._spec.outcome_cohort:
            return None
        rows = self._cohorts.rows_of(self._spec.outcome_cohort, "omop.outcome_cohort")
        return Unlisted("the outcome cohort", rows, EventsSpec.model_validate(_COHORT))

    @cached_property
    def observation_periods(self) -> Unlisted | None:
        table, spec = self._periods, self._spec_for("observation_period", _PERIODS, None)
        assert spec.entity and spec.end
        if not table or not all(map(table.find, (*spec.entity.columns, spec.time, spec.end))):
            return None
        return Unlisted("observation_period", table, spec)

    def _coded_sources(self) -> list[str]:
        """An era starts with one of the records that it is made from, and so adds nothing to them."""
        events = self.study.events
        coded = [name for name in EVENT_TABLES if name in events and events[name].concept]
        return [name for name in coded if ERAS.get(name) not in coded]

    @cached_property
    def _cohorts(self) -> cohorts.CohortTable:
        # The keys of [examples] say how to read it, unless they are for a table of their own.
        is_examples = self.study.examples.source is None
        reading = _reading_keys(self.study.examples) if is_examples else {}
        if self._spec.cohort_table is not None:
            place, choice = self._cohort_place()
            spec = Reading.model_validate({**reading, **choice, "source": None})
            wanted = (cohorts.DEFINITION, cohorts.SUBJECT, cohorts.START)
            table = open_table(self.connections, place, spec, "omop.cohort_table", wanted)
            return cohorts.CohortTable(with_cdm_types(table))
        if own := self._tables.open("cohort", **reading):
            return cohorts.CohortTable(own)
        lacks = "omop.source has no cohort table with rows."
        if self._spec.cohort or self._spec.outcome_cohort or self._is_requested("cohort"):
            raise InputError(f"{lacks} If it is kept elsewhere, give omop.cohort_table.")
        raise InputError(
            f"{lacks} Give examples.source, omop.cohort_table, or omop.target_concepts."
        )

    def _cohort_place(self) -> tuple[object, dict[str, str]]:
        """With the keys of a `Reading` that choose the table there."""
        place = self._spec.cohort_table
        if isinstance(place, Beside):
            return self._tables.table_beside(place, "omop.cohort_table")
        if isinstance(place, Warehouse) and not (place.query or place.frame is not None):
            return place.model_copy(update={"table": place.table or "cohort"}), {}
        return place or self._places["cohort"], {}

    def _is_requested(self, name: str) -> bool:
        given, population = self.study.events.get(name), self.study.population
        if given:
            return given.source is None
        return bool(population and population.from_ == name)

    def _on_request(self) -> dict[str, EventsSpec]:
        """Tables that hold no clinical events, and so are sources only where the study names them."""
        events = {}
        if self._is_requested("cohort"):
            self.sources["cohort"] = self._cohorts.population(self.study)
            events["cohort"] = self._spec_for("cohort", _COHORT, self._cohort_place()[0])
        if self._is_requested(name := "observation_period") and self._periods:
            self.sources[name] = self._periods
            events[name] = self._spec_for(name, _PERIODS, self._places[name])
        return events

    def _find_vocabulary(self) -> OmopTables:
        if (place := self._spec.vocabulary) is not None:
            if isinstance(place, Beside):
                place = self._tables.schema_beside(place, "omop.vocabulary")
            tables = OmopTables(self.connections, place, "omop.vocabulary")
            if "concept_ancestor" not in tables.places:
                raise InputError("omop.vocabulary holds no table concept_ancestor.")
            return tables
        if "concept_ancestor" in self._places or not (nearby := self._tables.vocabulary_nearby()):
            return self._tables
        name, tables = nearby
        self._tables.unrelated = [file for file in self._tables.unrelated if file.name != name]
        self._tables.lookalikes = {
            file: table for file, table in self._tables.lookalikes.items() if file.name != name
        }
        self.notes.append(Text("The vocabulary was read from {name}.", name=Name(name)))
        return tables

    def _events(self, name: str) -> EventsSpec | None:
        given = self.study.events.get(name)
        if given and given.source is not None:
            return None
        if not (table := self._open(name)):
            return None
        columns = EVENT_TABLES[name]
        # The oncology extension's episodes, from before CDM 5.4, have only a datetime.
        start = _date_or_datetime(table, columns.start) or columns.start
        usual = {"entity": "person_id", "time": start, "role": self._spec.role}
        if table.find(columns.concept):
            usual["concept"] = columns.concept
        if columns.end and (end := _date_or_datetime(table, columns.end)):
            usual["end"] = end
        self.sources[name] = table
        return self._spec_for(name, usual, self._places[name])

    def _person(self) -> dict[str, EventsSpec]:
        place = self._places.get("person")
        if self._is_replaced("person", place):
            return {}
        try:
            person = self._open("person")
            records = person and as_records(person, self._periods, self.study.moment.zone)
        except InputError as error:
            if "person" in self.study.events:
                raise
            # The audit of the events does not depend on it. The error may quote a cell.
            self.notes.append(Text("The person table was not read: {why}", why=Private(str(error))))
            return {}
        if not records:
            return {}
        self.sources["person"] = records
        usual = {"entity": "person_id", "time": BIRTH}
        return {"person": self._static_spec("person", usual, place)}

    @cached_property
    def _periods(self) -> Table | None:
        name = "observation_period"
        if not (given := self.study.events.get(name)) or given.source is None:
            return self._open(name)
        return open_table(self.connections, given.source, given, name, [])

    def _open(self, name: str) -> Table | None:
        """With any keys that the study gives for reading it."""
        given = self.study.events.get(name)
        return self._tables.open(name, **(_reading_keys(given) if given else {}))

    def _place_lookalikes(self) -> None:
        named = {file.resolve() for file in self.study.named_files}
        unread = list(self._tables.unrelated)
        for file, table in self._tables.lookalikes.items():
            if file.resolve() in named or not self._holds_records(file, table):
                unread.append(file)
            elif table in self._places:
                raise InputError(
                    f"{file} may or may not be part of the table {table}. Move it, or choose the "
                    f"files with a source under [events.{table}]."
                )
            else:
                self._places[table] = file
        self._note_unread(self._tables.unread)
        self._note_unread(file.name for file in sorted(unread) if file.resolve() not in named)

    def _holds_records(self, file: Path, table: str) -> bool:
        """Whether a file that is named like an event table, which is wanted, has its columns too."""
        given = self.study.events.get(table)
        has_own_source = given and given.source is not None
        wanted = table in (self._spec.tables or EVENT_TABLES) and not has_own_source
        if table not in EVENT_TABLES or not wanted:
            return False
        if not (file.is_dir() or is_table_file(file)):
            if is_cdm_table(file.name) and file.suffix.lower() in _OTHER_FORMATS:
                raise InputError(
                    f"{file} is in a format that cannot be read. Save it as CSV or Parquet."
                )
            return False
        try:
            opened = open_table(self.connections, file, Reading(source=None), file.name, [])
        except InputError:
            return False
        start = _date_or_datetime(opened, EVENT_TABLES[table].start)
        return bool(opened.find("person_id") and start)

    def _note_unread(self, names: Iterable[str]) -> None:
        if unread := tuple(map(Name, names)):
            self.notes.append(Text("Not read from omop.source: {names}.", names=unread))


def _reading_keys(spec: Reading) -> dict[str, object]:
    return {key: value for key, value in spec.declared().items() if key in Reading.model_fields}


def _date_or_datetime(table: Table, date: str) -> str | None:
    return next((name for name in (date, f"{date}time") if table.find(name)), None)

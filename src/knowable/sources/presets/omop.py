"""The OMOP Common Data Model, versions 5.3 and 5.4."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from knowable.engines import Column, Kind
from knowable.engines.connections import Connections
from knowable.errors import EmptyError, InputError, suggest
from knowable.findings import Name, Private, Text
from knowable.sources.files import Shards, is_table_file, open_table
from knowable.sources.presets.omop_files import CDM_TABLES, is_cdm_table, list_folder, named_in
from knowable.sources.presets.omop_person import BIRTH, as_records
from knowable.sources.presets.preset import Preset
from knowable.study import EventsSpec, Reading, Study
from knowable.study.warehouses import Warehouse
from knowable.tables.hierarchy import Hierarchy, is_among
from knowable.tables.records import Records
from knowable.tables.table import Table
from knowable.tables.words import word_set

# Each table's concept, start and end.
_EVENTS = {
    "condition_occurrence": "condition_concept_id condition_start_date condition_end_date",
    "drug_exposure": "drug_concept_id drug_exposure_start_date drug_exposure_end_date",
    "procedure_occurrence": "procedure_concept_id procedure_date procedure_end_date",
    "measurement": "measurement_concept_id measurement_date -",
    "observation": "observation_concept_id observation_date -",
    "device_exposure": "device_concept_id device_exposure_start_date device_exposure_end_date",
    "visit_occurrence": "visit_concept_id visit_start_date visit_end_date",
    "visit_detail": "visit_detail_concept_id visit_detail_start_date visit_detail_end_date",
    "specimen": "specimen_concept_id specimen_date -",
    "note": "note_class_concept_id note_date -",
    "condition_era": "condition_concept_id condition_era_start_date condition_era_end_date",
    "drug_era": "drug_concept_id drug_era_start_date drug_era_end_date",
    "dose_era": "drug_concept_id dose_era_start_date dose_era_end_date",
    "episode": "episode_object_concept_id episode_start_date episode_end_date",
    "death": "cause_concept_id death_date -",
}
# Tables with dates, which are about people but are no clinical events.
_NOT_EVENTS = ("observation_period", "payer_plan_period", "note_nlp", "cost")
_OTHER_FORMATS = word_set(".rds .avro .orc .7z .dat")
ANCESTRY = ("ancestor_concept_id", "descendant_concept_id", "min_levels_of_separation")
"""The parent, the child and the distance in `concept_ancestor`."""
Place = Path | Shards | Warehouse


class Omop(Preset):
    def __init__(self, study: Study, connections: Connections) -> None:
        assert study.omop
        super().__init__(study, connections)
        self._spec = study.omop
        self._places = self._list(study.omop.source)
        for name in self._spec.tables or ():
            if name not in _EVENTS or name not in self._places:
                present = [table for table in _EVENTS if table in self._places]
                raise InputError(
                    f"omop.tables: there is no event table {name!r}. {suggest(name, present)}"
                )
        chosen = self._spec.tables or _EVENTS
        events = {name: spec for name in chosen if (spec := self._events(name))}
        if not events:
            raise InputError(
                "omop.source holds no OMOP event table with rows, such as condition_occurrence."
            )
        self._complete(events | self._person())
        left = [name for name in (*_EVENTS, *_NOT_EVENTS) if name in self._places]
        if left := [name for name in left if name not in self.study.events]:
            says = "OMOP tables that were not examined, being empty, not chosen, or no events: {names}."
            self.notes.append(Text(says, names=tuple(map(Name, left))))

    def examples(self) -> Table:
        """Each person's first record of a target or a descendant."""
        hierarchy, targets = self.hierarchy, self._spec.target_concepts
        concepts = {*targets, *(hierarchy.below(targets) if hierarchy else ())}
        if not hierarchy:
            says = "The hierarchy is empty, so the cohort is of the target concepts alone."
            self.notes.append(Text(says))
        queries = []
        for name, table in self.sources.items():
            records = Records(table, self.study, name)
            # Eras and episodes are derived from the other tables' records.
            is_derived = name.endswith(("_era", "episode"))
            if records.entity and "concept" in records.columns and not is_derived:
                queries.append(f"""
                    SELECT {records.entity.text} AS person, {records.day} AS day_no FROM {table.sql}
                    WHERE {is_among(table, records.columns["concept"], concepts)}""")
        engine = next(iter(self.sources.values())).engine
        home = engine if engine.stores else self.connections.local
        first_days = f"""
            SELECT person, MIN(day_no) AS day_no FROM ({" UNION ALL ".join(queries)})
            WHERE person IS NOT NULL AND day_no IS NOT NULL GROUP BY person"""
        firsts = home.bring(engine, first_days)
        if not home.has_rows(firsts):
            raise InputError("No record has one of omop.target_concepts, or a descendant.")
        cohort = f"SELECT person AS c0, date_of(day_no) AS c1 FROM {firsts} ORDER BY person"
        columns = Column("person_id", "c0", Kind.TEXT), Column("index_date", "c1", Kind.DATE)
        return Table(home, "the cohort", home.keep(cohort), columns, Reading(source=None))

    @cached_property
    def hierarchy(self) -> Hierarchy | None:
        if not (ancestry := self._open("concept_ancestor")):
            return None
        names, mappings = self._open("concept"), self._open("concept_relationship")
        return Hierarchy(ancestry, *ANCESTRY, names=names, mappings=mappings)

    def _events(self, name: str) -> EventsSpec | None:
        given = self.study.events.get(name)
        if given and given.source is not None:
            return None
        if not (table := self._open(name, **self._declared_reading(name))):
            return None
        concept, start, end = _EVENTS[name].split()
        usual = {"entity": "person_id", "time": start, "role": self._spec.role}
        optional = {"concept": concept, "end": end}
        usual |= {key: column for key, column in optional.items() if table.find(column)}
        self.sources[name] = table
        return self._spec_for(name, usual, self._places[name])

    def _person(self) -> dict[str, EventsSpec]:
        place = self._places.get("person")
        if self._is_replaced("person", place):
            return {}
        try:
            person = self._open("person", **self._declared_reading("person"))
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
        return self._open("observation_period")

    def _declared_reading(self, name: str) -> dict[str, object]:
        given = self.study.events.get(name)
        declared = given.declared() if given else {}
        return {key: value for key, value in declared.items() if key in Reading.model_fields}

    def _open(self, name: str, **reading: object) -> Table | None:
        if name not in self._places:
            return None
        spec = Reading.model_validate({"source": None, **reading})
        try:
            return open_table(self.connections, self._places[name], spec, name, [])
        except EmptyError:
            return None

    def _list(self, source: Path | Warehouse) -> dict[str, Place]:
        if isinstance(source, Warehouse):
            names = self.connections.tables(source)
            others = [name for name in names if name.lower() not in CDM_TABLES]
            self._note_unread(name for name in others if named_in(name) in _EVENTS)
            return {name.lower(): source.model_copy(update={"table": name}) for name in names}
        if not isinstance(source, Path) or not source.is_dir():
            raise InputError(f"omop.source is no folder, DuckDB file or warehouse: {source}")
        listing = list_folder(source)
        places: dict[str, Place] = dict(listing.tables)
        named = {file.resolve() for file in self.study.named_files}
        unread = listing.unrelated
        for file, table in listing.lookalikes.items():
            if file.resolve() in named or not self._holds_records(file, table):
                unread.append(file)
            elif table in places:
                raise InputError(
                    f"{file} may or may not be part of the table {table}. Move it, or choose the "
                    f"files with a source under [events.{table}]."
                )
            else:
                places[table] = file
        self._note_unread(file.name for file in sorted(unread) if file.resolve() not in named)
        return places

    def _holds_records(self, file: Path, table: str) -> bool:
        """Whether a file that is named like an event table, which is wanted, has its columns too."""
        given = self.study.events.get(table)
        has_own_source = given and given.source is not None
        wanted = table in (self._spec.tables or _EVENTS) and not has_own_source
        if table not in _EVENTS or not wanted:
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
        return bool(opened.find("person_id") and opened.find(_EVENTS[table].split()[1]))

    def _note_unread(self, names: Iterable[str]) -> None:
        if unread := tuple(map(Name, names)):
            self.notes.append(Text("Not read from omop.source: {names}.", names=unread))

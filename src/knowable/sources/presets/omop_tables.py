"""The tables of OMOP's common data model, and finding them in a folder, a file or a schema."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from knowable.engines import Column, Kind
from knowable.engines.connections import Connections
from knowable.errors import EmptyError, InputError
from knowable.sources.files import Shards, formats, matching_files, open_table
from knowable.sources.files.unpacking import open_bytes
from knowable.sources.presets.omop_files import CDM_TABLES, list_folder, named_in
from knowable.study import Reading
from knowable.study.durations import DAY, SECOND
from knowable.study.warehouses import Beside, Warehouse
from knowable.tables.table import Table, fold_name


class EventTable(NamedTuple):
    """The names of its columns."""

    concept: str
    start: str
    end: str | None = None


EVENT_TABLES = {
    name: EventTable(*columns.split())
    for name, columns in {
        "condition_occurrence": "condition_concept_id condition_start_date condition_end_date",
        "drug_exposure": "drug_concept_id drug_exposure_start_date drug_exposure_end_date",
        "procedure_occurrence": "procedure_concept_id procedure_date procedure_end_date",
        "measurement": "measurement_concept_id measurement_date",
        "observation": "observation_concept_id observation_date",
        "device_exposure": "device_concept_id device_exposure_start_date device_exposure_end_date",
        "visit_occurrence": "visit_concept_id visit_start_date visit_end_date",
        "visit_detail": "visit_detail_concept_id visit_detail_start_date visit_detail_end_date",
        "specimen": "specimen_concept_id specimen_date",
        "note": "note_class_concept_id note_date",
        "condition_era": "condition_concept_id condition_era_start_date condition_era_end_date",
        "drug_era": "drug_concept_id drug_era_start_date drug_era_end_date",
        "dose_era": "drug_concept_id dose_era_start_date dose_era_end_date",
        "episode": "episode_object_concept_id episode_start_date episode_end_date",
        "death": "cause_concept_id death_date",
    }.items()
}
ERAS = {
    "condition_era": "condition_occurrence",
    "drug_era": "drug_exposure",
    "dose_era": "drug_exposure",
}
"""Each table of eras, with the table from whose records they are made."""
VOCABULARY = ("concept", "concept_ancestor", "concept_relationship")
"""The vocabulary's tables that are read."""
# What sites call the folder or the schema that holds the vocabulary.
_VOCABULARY_PLACES = (
    "vocab",
    "vocabulary",
    "vocabularies",
    "omop_vocab",
    "omop_vocabulary",
    "athena",
)
# A date that counts days, or is written like 20240331, is below this. One that counts seconds is
# above it, unless it lies between late 1966 and early 1973.
_FEWEST_SECONDS = 1e8
# This many seconds reach the year 9999. Milliseconds pass it for any date after 1978.
_MOST_SECONDS = 2.6e11
# Beyond this a REAL has lost digits, and must not pass for a sound identifier.
_MOST_EXACT = 2**53
# Enough for the longest header of a vocabulary table.
_HEADER_BYTES = 1000

Place = Path | Shards | Warehouse


class OmopTables:
    """The tables of one folder, one SQLite or DuckDB file, or one schema."""

    def __init__(self, connections: Connections, source: object, key: str) -> None:
        """`key` is where the study gives the source."""
        self._connections, self._key = connections, key
        self.places: dict[str, Place] = {}
        self.lookalikes: dict[Path, str] = {}
        """Files whose name holds that of a table, and something more."""
        self.unrelated: list[Path] = []
        self.unread: list[str] = []
        """A database's tables whose name holds that of an event table, and something more."""
        self._in_sqlite: dict[str, str] = {}
        if isinstance(source, Path) and source.is_file():
            source = self._as_database(source, key)
        self._source = source
        if isinstance(source, Warehouse):
            for name in self._noting_others(connections.tables(source)):
                self.places[name.lower()] = source.model_copy(update={"table": name})
        elif isinstance(source, Path) and source.is_file():
            from knowable.sources.files.sqlite import table_names

            for name in self._noting_others(table_names(source, connections.local.scratch)):
                self.places[name.lower()], self._in_sqlite[name.lower()] = source, name
        elif isinstance(source, Path) and source.is_dir():
            listing = list_folder(source)
            self.places |= listing.tables
            self.lookalikes, self.unrelated = listing.lookalikes, listing.unrelated
        else:
            raise InputError(f"{key} is no folder, database file or warehouse: {source}")

    def open(self, name: str, **declared: object) -> Table | None:
        """None if the table is absent or empty. `declared` are keys of a `Reading`."""
        if name not in self.places:
            return None
        place, usual = self.places[name], dict[str, object]()
        if name in self._in_sqlite and not declared.get("query"):
            usual["table"] = self._in_sqlite[name]
        if name in VOCABULARY and _is_from_athena(place):
            usual |= {"delimiter": "\t", "quote": ""}
        reading = Reading.model_validate({"source": None, **usual, **declared})
        try:
            table = open_table(self._connections, place, reading, name, [])
        except EmptyError:
            return None
        if name in self._in_sqlite:
            table = replace(table, label=f"{table.label}, table {name}")
        return table if name in VOCABULARY else with_cdm_types(table)

    def schema_beside(self, place: Beside, key: str) -> Warehouse:
        if not isinstance(self._source, Warehouse):
            raise InputError(f"{key}: {self._key} has no schemas. Give a path or a url instead.")
        return self._source.model_copy(update={"schema_": place.schema_ or self._source.schema_})

    def table_beside(self, place: Beside, key: str) -> tuple[Place, dict[str, str]]:
        """Where a table is, and the keys of a `Reading` that choose it there."""
        name, source = place.table or "cohort", self._source
        if not place.schema_ and isinstance(source, Path) and source.is_file():
            return source, {"table": name}
        return self.schema_beside(place, key).model_copy(update={"table": name}), {}

    def vocabulary_nearby(self) -> "tuple[str, OmopTables] | None":
        """A subfolder, or another schema, that has a usual name and a `concept_ancestor`."""
        for name, place in self._neighbours():
            # Nobody named this place, so a fault in it must not stop the audit.
            with suppress(InputError):
                tables = OmopTables(self._connections, place, name)
                if "concept_ancestor" in tables.places:
                    return name, tables
        return None

    def _neighbours(self) -> Iterator[tuple[str, Path | Warehouse]]:
        source = self._source
        if isinstance(source, Path) and source.is_dir():
            for folder in sorted(source.iterdir()):
                if folder.is_dir() and folder.name.lower().startswith(_VOCABULARY_PLACES):
                    yield folder.name, folder
        # These two list a schema that does not exist as empty, and do so for free.
        elif isinstance(source, Warehouse) and source.kind in ("duckdb", "postgres"):
            for schema in _VOCABULARY_PLACES:
                yield schema, source.model_copy(update={"schema_": schema})

    def _noting_others(self, names: list[str]) -> list[str]:
        others = [name for name in names if name.lower() not in CDM_TABLES]
        self.unread = [name for name in others if named_in(name) in EVENT_TABLES]
        return names

    @staticmethod
    def _as_database(file: Path, key: str) -> Path | Warehouse:
        found = formats.recognise(file, Reading(source=None))
        if found is formats.DUCKDB:
            return Warehouse(url=f"duckdb:///{file}")
        if found is not formats.SQLITE:
            raise InputError(
                f"{key}: {file} is {found.name}, and holds one table. Give the folder of all the "
                "tables, an SQLite or DuckDB file, or a warehouse."
            )
        return file


def _is_from_athena(place: Place) -> bool:
    """Athena parts its fields with tabs and quotes nothing, so a `"` in a name is only a character."""
    if not isinstance(place, Path) or not (files := matching_files(place)):
        return False
    if formats.recognise(files[0], Reading(source=None)) is not formats.TEXT:
        return False
    with open_bytes(files[0]) as stream:
        header = stream.read(_HEADER_BYTES).partition(b"\n")[0]
    return b"\t" in header and b'"' not in header


def with_cdm_types(table: Table) -> Table:
    """In SQLite, OHDSI's tools store dates as seconds since 1970, and identifiers as REAL."""
    if table.format != formats.SQLITE.name:
        return table
    is_declared = table.reading.date_format or table.reading.time_unit
    selected, columns = [], []
    for column in table.columns:
        sql = column.sql
        if _is_whole_identifier(table, column):
            sql, column = f"CAST({sql} AS BIGINT)", replace(column, kind=Kind.INTEGER)
        elif _is_dated(column) and not is_declared and _counts_seconds(table, column):
            stamp = f"make_timestamp(CAST(ROUND(CAST({sql} AS DOUBLE) * {SECOND}) AS BIGINT))"
            if table.any_row(f"{sql} % {DAY // SECOND} <> 0"):
                sql, column = stamp, replace(column, kind=Kind.NAIVE)
            else:
                sql, column = f"CAST({stamp} AS DATE)", replace(column, kind=Kind.DATE)
        selected.append(f"{sql} AS {column.sql}")
        columns.append(column)
    relation = f"(SELECT {', '.join(selected)} FROM {table.sql})"
    return replace(table, sql=relation, columns=tuple(columns))


def _is_whole_identifier(table: Table, column: Column) -> bool:
    if column.kind is not Kind.FLOAT64 or not fold_name(column.name).endswith("_id"):
        return False
    return not table.any_row(f"{column.sql} % 1 <> 0 OR ABS({column.sql}) > {_MOST_EXACT}")


def _is_dated(column: Column) -> bool:
    return column.kind.numeric and fold_name(column.name).endswith(("_date", "_datetime"))


def _counts_seconds(table: Table, column: Column) -> bool:
    largest = table.aggregate(f"MAX(ABS({column.sql}))")
    if largest is None or largest > _MOST_SECONDS:
        return False
    # Whole days in seconds end in 00, which no date like 20240331 does.
    return largest >= _FEWEST_SECONDS or not table.any_row(f"{column.sql} % {DAY // SECOND} <> 0")

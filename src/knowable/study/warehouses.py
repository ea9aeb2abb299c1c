"""Sources that are in a database, and the clinical layouts that bring their own tables."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from knowable.study.values import Names, Section, beside_the_study_file

WORKBENCH = "WORKSPACE_CDR"
# Controlled and Registered Tier releases, such as C2024Q3R5 and R2022Q4R9_base.
_ALL_OF_US_DATA_SET = re.compile(r"(?i)(?<![a-z0-9])[CR]20\d\dQ[1-4]R\d+")
Kind = Literal["duckdb", "postgres", "spark", "bigquery"]

_SCHEMES: dict[str, Kind] = {
    "duckdb": "duckdb",
    "postgres": "postgres",
    "postgresql": "postgres",
    "spark": "spark",
    "sc": "spark",
    "bigquery": "bigquery",
}
_PACKAGES: dict[str, Kind] = {
    "duckdb": "duckdb",
    "psycopg": "postgres",
    "pyspark": "spark",
    "google": "bigquery",
}


class Warehouse(Section):
    url: Annotated[str | None, Field(repr=False)] = None
    connection: Annotated[Any, Field(repr=False)] = None
    frame: Annotated[Any, Field(repr=False)] = None
    schema_: Annotated[str | None, Field(alias="schema")] = None
    table: str | None = None
    query: str | None = None

    @model_validator(mode="after")
    def _says_where(self) -> Self:
        if self.table and self.query:
            raise ValueError("give a table or a query, not both")
        _ = self.kind  # This refuses a url or a connection of no known kind.
        return self

    @property
    def kind(self) -> Kind:
        handle = self.connection if self.frame is None else self.frame
        if handle is not None and (kind := _package_of(handle)):
            return kind
        url = os.path.expandvars(self.url or "")
        if kind := _SCHEMES.get(re.split("[:+]", url)[0].lower()):
            return kind
        if unset := re.match(r"\$\{(\w+)\}", url):
            raise ValueError(f"the url needs the environment variable {unset[1]}, which is not set")
        raise ValueError(
            "give a url that starts with postgresql://, spark:, sc://, bigquery: or duckdb:///, "
            "or a connection of psycopg, Spark, BigQuery or DuckDB. For SQLite, give the file's path"
        )

    @property
    def schema_name(self) -> str:
        unplaced = self.kind == "bigquery" and "." not in (self.table or "")
        return self.schema_ or (os.environ.get(WORKBENCH, "") if unplaced else "")

    @property
    def in_all_of_us(self) -> bool:
        return bool(_ALL_OF_US_DATA_SET.search(f"{self.schema_name} {self.table} {self.query}"))

    @property
    def file(self) -> Path | None:
        """The database's own file, if it has one."""
        if self.kind != "duckdb" or not self.url:
            return None
        return Path(os.path.expandvars(self.url).removeprefix("duckdb:///"))

    @property
    def label(self) -> str:
        return self.table or ("the query" if self.query else "the frame")


def _package_of(handle: object) -> Kind | None:
    packages = (kind.__module__.partition(".")[0].lstrip("_") for kind in type(handle).__mro__)
    return next((_PACKAGES[package] for package in packages if package in _PACKAGES), None)


def located(source: object, info: ValidationInfo) -> object:
    """A path beside the study file, a place in a database, or a frame as it is."""
    if isinstance(source, Mapping) and source.keys() & {"url", "connection", "table", "query"}:
        place = Warehouse.model_validate(source)
        if place.kind == "duckdb" and place.url and "$" not in place.url:
            file = beside_the_study_file(place.url.removeprefix("duckdb:///"), info)
            return place.model_copy(update={"url": f"duckdb:///{file}"})
        return place
    if _package_of(source) == "spark":
        return Warehouse(frame=source)
    return beside_the_study_file(sqlite_file(source) or source, info)


def sqlite_file(url: object) -> str | None:
    """The path in a url such as sqlite:///study.db."""
    match = re.fullmatch(r"sqlite3?:///(.+)", url) if isinstance(url, str) else None
    return os.path.expandvars(match[1]) if match else None


def _each_as_text(given: object) -> object:
    return [given] if isinstance(given, str | int) else given


Concepts = Annotated[tuple[str, ...], BeforeValidator(_each_as_text)]


class Beside(Section):
    """Another schema or table of the database that `omop.source` names."""

    schema_: Annotated[str | None, Field(alias="schema")] = None
    table: str | None = None


def _of_tables(source: object, info: ValidationInfo) -> object:
    """Like `located`, for a place that holds several tables."""
    file = sqlite_file(source.get("url")) if isinstance(source, Mapping) else None
    return located(file or source, info)


class OmopSpec(Section):
    source: Annotated[Any, Field(validate_default=True)] = None
    vocabulary: Any = None
    cohort_table: Any = None
    cohort: Concepts = ()
    outcome_cohort: Concepts = ()
    target_concepts: Concepts = ()
    role: Literal["used", "history"] = "history"
    tables: Names | None = None

    @property
    def places(self) -> tuple[object, ...]:
        return self.source, self.vocabulary, self.cohort_table

    @property
    def derives_its_cohort(self) -> bool:
        """Whether a study with no examples of its own takes them from the target concepts."""
        names_a_cohort = self.cohort or self.cohort_table or self.outcome_cohort
        return bool(self.target_concepts) and not names_a_cohort

    @field_validator("source")
    @classmethod
    def _located(cls, source: object, info: ValidationInfo) -> object:
        if source is None and not os.environ.get(WORKBENCH):
            raise ValueError(
                f"give a folder, a database file or a warehouse, since {WORKBENCH} is not set"
            )
        return _of_tables({"url": "bigquery:"} if source is None else source, info)

    @field_validator("vocabulary", "cohort_table")
    @classmethod
    def _elsewhere(cls, source: object, info: ValidationInfo) -> object:
        is_vocabulary = info.field_name == "vocabulary"
        if isinstance(source, Mapping) and not source.keys() & {"url", "connection"}:
            place: object = Beside.model_validate(source)
        else:
            place = _of_tables(source, info) if is_vocabulary else located(source, info)
        if not isinstance(place, Path | Warehouse | Beside | None):
            raise ValueError('give a path, a warehouse, or a schema as { schema = "..." }')
        if is_vocabulary and isinstance(place, Warehouse | Beside) and place.table:
            raise ValueError("give the folder, the file or the schema, and not one of its tables")
        return place

    @model_validator(mode="after")
    def _outcome_is_another_cohort(self) -> Self:
        if shared := set(self.cohort) & set(self.outcome_cohort):
            raise ValueError(f"{min(shared)} is both the cohort and the outcome_cohort")
        return self


class MedsSpec(Section):
    source: Annotated[Path, BeforeValidator(beside_the_study_file)]
    labels: Annotated[Path, BeforeValidator(beside_the_study_file)] | None = None
    target_codes: Concepts = ()
    role: Literal["used", "history"] = "history"

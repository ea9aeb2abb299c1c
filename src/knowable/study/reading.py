"""The keys that say where a table is and how to read it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from knowable.study.arrays import as_table
from knowable.study.values import Encoding, Names, Section, Unit
from knowable.study.warehouses import Warehouse, located, sqlite_file


class Reading(Section):
    """A source, and the options that settle how it is read."""

    source: Any
    date_format: str | None = None
    encoding: Encoding | None = None
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    quote: Annotated[str, Field(max_length=1)] | None = None
    skip: Annotated[int, Field(ge=0)] | None = None
    header: bool | None = None
    """By default the first row is the header, unless it plainly is none, which is an error."""
    sheet: int | str | None = None
    table: str | None = None
    query: str | None = None
    precision: Literal["date", "instant"] | None = None
    time_unit: Unit | None = None
    decimal: Literal[".", ","] | None = None
    missing: Names | None = None

    @property
    def remote(self) -> bool:
        return isinstance(self.source, Warehouse) and self.source.kind != "duckdb"

    @property
    def time_columns(self) -> tuple[str, ...]:
        """The columns that the section declares as times."""
        keys = ("time", "available", "end", "datetime", "follow_up")
        return tuple(name for key in keys if (name := getattr(self, key, None)))

    @model_validator(mode="before")
    @classmethod
    def _sqlite_is_a_file(cls, given: object) -> object:
        """It may be named as other databases are, by a url with a table or a query."""
        source = given.get("source") if isinstance(given, Mapping) else None
        if not (isinstance(given, Mapping) and isinstance(source, Mapping)):
            return given
        if not (file := sqlite_file(source.get("url"))):
            return given
        choice = {key: value for key, value in source.items() if key != "url"}
        return {**choice, **given, "source": file}

    @model_validator(mode="after")
    def _one_choice_of_rows(self) -> Self:
        if self.table and self.query:
            raise ValueError("give a table or a query, not both")
        return self

    @field_validator("delimiter", mode="before")
    @classmethod
    def _spelled_tab(cls, delimiter: object) -> object:
        return "\t" if delimiter in ("\\t", "tab") else delimiter

    @field_validator("source")
    @classmethod
    def _located(cls, source: object, info: ValidationInfo) -> object:
        if isinstance(source := located(as_table(source), info), Mapping):
            sides = {str(side): located(as_table(one), info) for side, one in source.items()}
            if any(isinstance(one, Warehouse) for one in sides.values()):
                raise ValueError("in a database, give the sides as one query with a split column")
            return sides
        return source

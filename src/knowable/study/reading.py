"""The keys that say where a table is and how to read it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from knowable.study.values import Encoding, Names, Section, Unit
from knowable.study.warehouses import Warehouse, located


class Reading(Section):
    """A source, and the options that settle how it is read."""

    source: Any
    date_format: str | None = None
    encoding: Encoding | None = None
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    quote: Annotated[str, Field(max_length=1)] | None = None
    skip: Annotated[int, Field(ge=0)] | None = None
    header: bool = True
    sheet: int | str | None = None
    precision: Literal["date", "instant"] | None = None
    time_unit: Unit | None = None
    decimal: Literal[".", ","] | None = None
    missing: Names | None = None

    @property
    def remote(self) -> bool:
        return isinstance(self.source, Warehouse) and self.source.kind != "duckdb"

    @field_validator("delimiter", mode="before")
    @classmethod
    def _spelled_tab(cls, delimiter: object) -> object:
        return "\t" if delimiter in ("\\t", "tab") else delimiter

    @field_validator("source")
    @classmethod
    def _located(cls, source: object, info: ValidationInfo) -> object:
        if isinstance(source := located(source, info), Mapping):
            if any(isinstance(located(one, info), Warehouse) for one in source.values()):
                raise ValueError("in a database, give the sides as one query with a split column")
            return {str(side): located(one, info) for side, one in source.items()}
        return source

"""The keys that name what rows share: an entity or a group, of one column or of several."""

import re
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, field_validator, model_validator

from knowable.study.values import Section


def _lone_name_as_such(names: str | tuple[str, ...]) -> str | tuple[str, ...]:
    if isinstance(names, str):
        return names
    if not names:
        raise ValueError("name at least one column")
    return names if len(names) > 1 else names[0]


OneOrSeveral = Annotated[str | tuple[str, ...], AfterValidator(_lone_name_as_such)]
"""A column's name, or the names of several."""
Groups = Annotated[
    tuple[OneOrSeveral, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]


def as_names(given: str | tuple[str, ...] | None) -> tuple[str, ...]:
    if given is None:
        return ()
    return (given,) if isinstance(given, str) else given


def unit_name(columns: Iterable[str]) -> str:
    """What a report calls the unit that these columns make up together."""
    return "+".join(columns)


class EntitySpec(Section):
    column: OneOrSeveral
    pattern: str | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return as_names(self.column)

    @property
    def name(self) -> str:
        return unit_name(self.columns)

    @model_validator(mode="before")
    @classmethod
    def _from_names(cls, given: object) -> object:
        return {"column": given} if isinstance(given, str | int | list | tuple) else given

    @field_validator("pattern")
    @classmethod
    def _one_group_at_most(cls, pattern: str | None) -> str | None:
        try:
            groups = re.compile(pattern or "").groups
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
        if groups > 1:
            raise ValueError(
                "put just one pair of brackets around the entity; use (?:...) elsewhere"
            )
        return pattern

    @model_validator(mode="after")
    def _pattern_reads_one_column(self) -> Self:
        if self.pattern and len(self.columns) > 1:
            raise ValueError("a pattern picks the entity out of one column, not of several")
        return self

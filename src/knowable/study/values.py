"""The kinds of value that a study's keys hold, and what all of its sections share."""

import os
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    StringConstraints,
    ValidationInfo,
    model_validator,
)

from knowable.errors import suggest
from knowable.study.durations import micros, parse_duration, parse_offset, spell_duration, unit_size
from knowable.study.horizons import Horizon, parse_horizon


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _known_zone(zone: str) -> str:
    # "localtime" is the machine's own zone, which must never change an answer.
    zones = available_timezones() - {"localtime"}
    if zone not in zones:
        raise ValueError(f"{zone!r} is not an IANA time zone. {suggest(zone, sorted(zones))}")
    return zone


def _known_unit(unit: str) -> str:
    unit_size(unit)
    return unit


def _known_encoding(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except LookupError:
        raise ValueError(f'{encoding!r} is not an encoding. Try "utf-8" or "cp1252"') from None
    return encoding


def beside_the_study_file(source: object, info: ValidationInfo) -> object:
    folder = (info.context or {}).get("folder", Path())
    return folder / Path(source).expanduser() if isinstance(source, str | os.PathLike) else source


def parse_when(written: object) -> date:
    if isinstance(written, date):
        return written
    text = str(written).strip()
    try:
        return (date if len(text) <= 10 else datetime).fromisoformat(text)
    except ValueError:
        raise ValueError(f"{written!r} is not a date. Write it like 2024-03-31") from None


Library = Literal["pyarrow", "pandas", "polars"]
"""A kind of data frame."""
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    PlainSerializer(lambda length: spell_duration(micros(length), exact=True), when_used="json"),
]
WrittenHorizon = Annotated[
    Horizon,
    PlainValidator(parse_horizon),
    PlainSerializer(lambda horizon: str(horizon), return_type=str),
]
Offset = Annotated[timedelta, BeforeValidator(parse_offset)]
When = Annotated[datetime | date, BeforeValidator(parse_when)]
Zone = Annotated[str, AfterValidator(_known_zone)]
Unit = Annotated[str, AfterValidator(_known_unit)]
Encoding = Annotated[str, AfterValidator(_known_encoding)]
Reason = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, populate_by_name=True
    )

    def declared(self) -> dict[str, Any]:
        """The keys that were given, without those that only have their defaults."""
        return {key: getattr(self, key) for key in self.model_fields_set}

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, given: object) -> object:
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, Mapping) else ():
            if key not in (*keys, *cls.model_fields):
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), keys)}")
        return given


def describe_problem(problem: Mapping[str, Any]) -> str:
    """One of pydantic's errors, as a sentence."""
    place = ".".join(map(str, problem["loc"]))
    if problem["type"] == "missing":
        return f"{place} is required."
    said = str(problem["msg"]).removeprefix("Value error, ")
    if problem["type"] in ("enum", "literal_error"):
        said += f", not {problem['input']!r}"
    return (f"{place}: " if place else "") + said + ("" if said[-1] in ".?" else ".")

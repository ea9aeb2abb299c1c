"""The forms that `examples.target` takes."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Self

from pydantic import PlainSerializer, PlainValidator, ValidationError, model_validator

from knowable.study.values import Section


class Survival(Section):
    """How long each row was followed, and whether the follow-up ended in the event."""

    time: str
    event: str

    @model_validator(mode="after")
    def _two_columns(self) -> Self:
        if self.time == self.event:
            raise ValueError("the time and the event are two different columns")
        return self


def _parse_target(given: object) -> str | tuple[str, ...] | Survival:
    if isinstance(given, Mapping | Survival):
        try:
            return Survival.model_validate(given)
        except ValidationError:
            example = '{ time = "months", event = "dead" }'
            raise ValueError(f"a survival target names two columns, as in {example}") from None
    listed = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    if not listed or not all(isinstance(name, str | int | float) for name in listed):
        raise ValueError("give the name of a column, a list of names, or { time, event }")
    names = tuple(dict.fromkeys(map(str, listed)))
    return names if len(names) > 1 else names[0]


TargetNames = Annotated[
    str | tuple[str, ...] | Survival,
    PlainValidator(_parse_target),
    PlainSerializer(lambda target: target.declared() if isinstance(target, Survival) else target),
]

"""What a picture shows. Like a finding, it holds typed values, and each output draws it in its own way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from knowable.findings.values import Identifier, Instant, Text, Value

Place = Literal["before", "day 0", "after"]
Tone = Literal["fine", "warning", "fault", "other"]


@dataclass(frozen=True)
class Lane:
    """One example with its records. Times are microseconds from its moment."""

    entity: Identifier | None
    moment: Instant | None
    source: str | None
    records: Sequence[tuple[int, Place, int]]
    """Each with how many lie there."""
    late: int
    used: bool
    """Whether features read these records. In a whole record, later ones are no fault."""
    outcome: int | None


@dataclass(frozen=True)
class Timelines:
    title: Text
    lanes: Sequence[Lane]
    history: int | None
    horizon: int | None


@dataclass(frozen=True)
class Bar:
    label: Value
    parts: Sequence[tuple[Tone, float]]
    shown: Value
    """What is written at its end."""


@dataclass(frozen=True)
class Bars:
    title: Text
    bars: Sequence[Bar]
    legend: Mapping[Tone, str]


Picture = Timelines | Bars

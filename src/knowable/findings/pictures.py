"""What a picture shows. Like a finding, it holds typed values, and each output draws it in its own way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from knowable.findings.values import Identifier, Instant, Text, Value

Place = Literal["before", "day 0", "after"]
Tone = Literal["fine", "warning", "fault", "other"]


Drawn = Literal["used", "history", "read"]
"""Whose records: a source with one of the two roles, or those that one feature read."""


class Spot(NamedTuple):
    """Records that lie too close together to be drawn apart."""

    time: int
    place: Place
    late: bool
    records: int


@dataclass(frozen=True)
class Lane:
    """One example with its records. Times are microseconds from its moment."""

    entity: Identifier | None
    moment: Instant | None
    source: str | None
    spots: Sequence[Spot]
    drawn: Drawn
    outcome: int | None
    horizon: int | None
    """Where its horizon ends. Months and rows are not as long for every example."""

    @property
    def faults(self) -> list[Spot]:
        """The late records, unless they are of a whole record, in which they are no fault."""
        return [spot for spot in self.spots if spot.late and self.drawn != "history"]


@dataclass(frozen=True)
class Timelines:
    title: Text
    lanes: Sequence[Lane]
    history: int | None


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

"""Typed values. A finding keeps these apart from its wording, so each output can choose what to show.

A plain `int` is a count, a plain `str` is our own wording, and a tuple is a list.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from knowable.stats.estimates import Estimate


@dataclass(frozen=True)
class Name:
    """A column, a source or a category: the user's text, but about no one row."""

    text: str


@dataclass(frozen=True)
class Identifier:
    """Whom a row is about. An output that travels shows an alias, such as #1."""

    text: str


@dataclass(frozen=True)
class Private:
    """The content of one row's cell."""

    text: str


@dataclass(frozen=True)
class Share:
    part: float
    whole: float = 1


@dataclass(frozen=True)
class Figure:
    number: float
    digits: int = 2


@dataclass(frozen=True)
class Length:
    micros: int


@dataclass(frozen=True)
class Instant:
    """A time from the data, and how far it lies from the time that it is held against."""

    micros: int
    style: Literal["date", "clock", "utc", "elapsed", "number"]
    offset: int = 0
    origin: str = "moment"


@dataclass(frozen=True)
class Location:
    """A line of the user's code."""

    file: str | None
    """None for a notebook that is being run by hand."""
    line: int
    cell: int | None = None
    """In a notebook, the number that Jupyter shows beside the cell."""
    path: Path | None = field(default=None, compare=False, repr=False)
    """Where the file is. Reports travel, so no output shows this whole."""

    def __str__(self) -> str:
        if self.cell is None:
            return f"{self.file}:{self.line}"
        return f"cell {self.cell}, line {self.line}"


@dataclass(frozen=True, init=False)
class Text:
    """A template and its values, which each output shows or hides by their types.

    `{n:row}` gives "1 row" or "2 rows", and `{n:is|are}` gives just the word that agrees.
    """

    template: str
    values: Mapping[str, "Value"]

    def __init__(self, template: str, /, **values: "Value") -> None:
        object.__setattr__(self, "template", template)
        object.__setattr__(self, "values", values)

    def names(self) -> Iterator[str]:
        """The columns, sources and categories that it mentions."""
        for value in self.values.values():
            if isinstance(value, Text):
                yield from value.names()
            elif isinstance(value, Name):
                yield value.text


Value: TypeAlias = (
    "int | str | Name | Identifier | Private | Share | Figure | Estimate | Length | Instant | Text"
    " | Location | tuple[Value, ...] | None"
)


def sentences(*parts: Text | None) -> Text:
    """The parts that are present, one after another."""
    present = {f"part{index}": part for index, part in enumerate(parts) if part}
    return Text(" ".join(f"{{{key}}}" for key in present), **present)


def each_once(notes: Iterable[Text]) -> tuple[Text, ...]:
    """In their order. Several checks may share one piece of work, and so give the same note."""
    return tuple({repr(note): note for note in notes}.values())

"""The recipes that a column's name and values make plausible."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from knowable.engines import Column
from knowable.stats.variables import Variable
from knowable.study.durations import DAY, HOUR, MINUTE
from knowable.study.recipes import Aggregate
from knowable.tables.column_names import names_identifier
from knowable.tables.words import tokens

from .histories import Histories

_WORDS: dict[Aggregate, str] = {
    "time-since-last": "since recency ago",
    "distinct": "distinct unique nunique different",
    "count": "n num number count counts cnt nb freq frequency total",
    "any": "any has had ever flag is prior history hx",
    "sum": "sum total cumulative",
    "mean": "mean avg average",
    "min": "min minimum lowest",
    "max": "max maximum highest peak",
    "first": "first earliest initial",
    "last": "last latest recent current",
}
_LENGTHS: dict[str, list[float]] = {
    "h": [HOUR],
    "d": [DAY],
    "w": [7 * DAY],
    "m": [30 * DAY, 30.5 * DAY],
    "y": [365 * DAY],
}
_USUAL_DAYS = (1, 7, 14, 28, 30, 60, 90, 180, 365, 730, 1095, 1825)


@dataclass(frozen=True)
class Form:
    """A recipe without its window and reach."""

    aggregate: Aggregate
    value: Column | None = None
    where: tuple[Column, str] | None = None
    unit: int = DAY
    value_sql: str | None = None


def windows_for(name: str, history: int | None) -> list[int | None]:
    named = [
        int(int(count) * length // HOUR * HOUR if unit == "h" else int(count) * length // DAY * DAY)
        for count, unit in re.findall(r"(?<!\d)(\d{1,4})[_ ]?([hdwmy]?)(?!\d)", name.lower())
        for length in _LENGTHS[unit or "d"]
    ]
    return list(dict.fromkeys([*named, history, None, *(days * DAY for days in _USUAL_DAYS)]))


def is_telling(name: str, source: str) -> bool:
    """Whether the name says that the column is made from records."""
    words = {word.removesuffix("s") for word in tokens(name)}
    known = {word for listed in _WORDS.values() for word in listed.split()} - {"is"}
    return bool(words & (known | {word.removesuffix("s") for word in tokens(source)}))


def forms_for(feature: Variable, histories: Histories) -> Iterator[Form]:
    words = set(tokens(feature.name))
    if feature.kind == "time":
        yield from _dates_for(feature, histories)
        return
    values = sorted(histories.varying, key=lambda column: -len(words & set(tokens(column.name))))
    numbers = [c for c in values if histories.events.number(c) and not names_identifier(c.name)]
    aggregates = sorted(_possible(feature), key=lambda one: not words & set(_WORDS[one].split()))
    for where in (*_mentioned(feature.name, histories), None):
        for aggregate in aggregates:
            if aggregate == "time-since-last":
                units = (DAY, HOUR, MINUTE) if words & set(_WORDS[aggregate].split()) else ()
                yield from (Form(aggregate, None, where, unit) for unit in units)
                continue
            read: Sequence[Column | None] = numbers
            if aggregate in ("count", "any"):
                read = [None]
            elif aggregate == "distinct":
                read = values
            elif not feature.ordered:
                read = [column for column in values if not histories.events.number(column)]
            yield from (Form(aggregate, value, where) for value in read)


def _dates_for(feature: Variable, histories: Histories) -> Iterator[Form]:
    """Only if the name says first or last: any other date may simply be that of the moment."""
    words = set(tokens(feature.name))
    ends: tuple[Aggregate, ...] = ("first", "last", "min", "max")
    for where in (*_mentioned(feature.name, histories), None):
        for aggregate in (end for end in ends if words & set(_WORDS[end].split())):
            for column, sql in histories.dates.items():
                yield Form(aggregate, column, where, value_sql=sql)


def _possible(feature: Variable) -> list[Aggregate]:
    if not feature.ordered:
        return ["any", "first", "last"] if feature.is_flag else ["first", "last"]
    counts: list[Aggregate] = ["count", "distinct"]
    counts += ["any"] if feature.levels.max() == 1 else []
    # One negative number may stand for "no record".
    counted = feature.whole and (feature.levels < 0).sum() <= 1
    return [
        *(counts if counted else []),
        "sum",
        "mean",
        "min",
        "max",
        "first",
        "last",
        "time-since-last",
    ]


def _mentioned(name: str, histories: Histories) -> Iterator[tuple[Column, str]]:
    """The values of the source, such as a test or a concept, that stand in the name."""

    def spaced(text: str) -> str:
        return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])

    plain = spaced(name)
    for column, labels in histories.labels.items():
        for label in labels:
            words = spaced(label)
            if len(words) > 3 and (words in plain or f"{words[:-1]}s " in plain):
                yield column, label

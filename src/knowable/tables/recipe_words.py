"""A recipe in words, such as "the count of `labs` with `test` = `lactate` over 90d"."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from knowable.findings import Length, Name, Text
from knowable.study import ColumnSpec
from knowable.study.durations import micros
from knowable.study.recipes import Codes, Condition, Drawing, Range, Scalar, Where
from knowable.tables.aggregates import AGGREGATIONS, Aggregation

if TYPE_CHECKING:
    from knowable.tables.marks import Mark, Same

_BOUNDS = {"min": "at least", "max": "at most", "above": "above", "below": "below"}
# A longer list of codes would bury the rest of the sentence.
_MOST_CODES_SHOWN = 6


def describe(
    aggregate: Aggregation,
    value: str | None,
    source: str,
    where: Where,
    window: int | None,
    *,
    since: "Mark | str | Drawing | None" = None,
    until: "Mark | str | Drawing | None" = None,
    same: "Same | str | None" = None,
) -> Text:
    template = f"the {aggregate.phrase} " + ("{value} in {source}" if value else "{source}")
    if value and aggregate.reads == "interval":
        template = f"the {aggregate.phrase} {{source}}, each lasting its {{value}},"
    conditions = describe_conditions(where)
    if same:
        shared = same if isinstance(same, str) else same.name
        conditions += (Text("the same {name}", name=Name(shared)),)
    if conditions:
        template += " with {conditions}"
    if window is not None:
        template += " over {window}"
    marks = {}
    for side, mark in (("since", since), ("until", until)):
        if mark:
            template += f" {{{side}}}"
            if isinstance(mark, str | Drawing):
                marks[side] = describe_mark(mark, side)
            else:
                marks[side] = mark.in_words
    return Text(
        template,
        value=Name(value) if value else None,
        source=Name(source),
        conditions=conditions,
        window=Length(window or 0),
        **marks,
    )


def describe_declared(spec: ColumnSpec) -> Text:
    if spec.sum_of:
        return Text("the weighted sum of {terms}", terms=_listed(list(spec.sum_of)))
    assert spec.from_
    window = None if spec.window is None else micros(spec.window)
    return describe(
        AGGREGATIONS[spec.computed_as],
        spec.value,
        spec.from_,
        spec.where,
        window,
        since=spec.since,
        until=spec.until,
        same=spec.same,
    )


def describe_mark(spec: str | Drawing, side: str) -> Text:
    """`side` is "since" or "until"."""
    if isinstance(spec, str):
        return Text(f"{side} {{column}}", column=Name(spec))
    template = "since the last record" if side == "since" else "until the stay ends, by a record"
    if spec.from_:
        template += " of {source}"
    if spec.where:
        template += " with {conditions}"
    return Text(template, source=Name(spec.from_ or ""), conditions=describe_conditions(spec.where))


def describe_conditions(where: Where) -> tuple[Text, ...]:
    return tuple(
        Text("{column} {meets}", column=Name(column), meets=_meets(condition))
        for column, condition in where.items()
    )


def _meets(condition: Condition) -> Text:
    """What follows the column's name."""
    if isinstance(condition, Range):
        given = condition.model_dump(exclude_none=True)
        bounds = tuple(f"{_BOUNDS[side]} {bound:.15g}" for side, bound in given.items())
        return Text("{bounds}", bounds=bounds or "of any size")
    if not isinstance(condition, Codes):
        return Text("{values:=|among} {values}", values=_listed(condition))
    ways = []
    if condition.among:
        ways.append(_meets(condition.among))
    if condition.starts_with:
        says = (
            "starting with {codes}"
            if len(condition.starts_with) == 1
            else "starting with one of {codes}"
        )
        ways.append(Text(says, codes=_listed(condition.starts_with)))
    if condition.descendants_of:
        says = "among {codes} with {codes:its|their} descendants"
        ways.append(Text(says, codes=_listed(condition.descendants_of)))
    words = ways[0] if ways else Text("of any value")
    for way in ways[1:]:
        words = Text("{words} or {way}", words=words, way=way)
    if condition.excluding:
        return Text("{words} but not {others}", words=words, others=_meets(condition.excluding))
    return words


def _listed(values: Sequence[Scalar]) -> tuple[Name | Text, ...]:
    names = tuple(Name(str(value)) for value in values)
    if len(names) <= _MOST_CODES_SHOWN:
        return names
    shown = names[: _MOST_CODES_SHOWN - 1]
    return (*shown, Text("{more} more", more=f"{len(names) - len(shown):,}"))

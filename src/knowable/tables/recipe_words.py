"""A recipe in words, such as "the count of `labs` with `test` = `lactate` over 90d"."""

from knowable.findings import Length, Name, Text
from knowable.study import ColumnSpec
from knowable.study.durations import micros
from knowable.study.recipes import Condition, Range, Where
from knowable.tables.aggregates import AGGREGATIONS, Aggregation

_BOUNDS = {"min": "at least", "max": "at most", "above": "above", "below": "below"}


def describe(
    aggregate: Aggregation, value: str | None, source: str, where: Where, window: int | None
) -> Text:
    template = f"the {aggregate.phrase} " + ("{value} in {source}" if value else "{source}")
    if where:
        template += " with {conditions}"
    if window is not None:
        template += " over {window}"
    return Text(
        template,
        value=Name(value) if value else None,
        source=Name(source),
        conditions=tuple(_condition(Name(column), where[column]) for column in where),
        window=Length(window or 0),
    )


def describe_declared(spec: ColumnSpec) -> Text:
    assert spec.aggregate and spec.from_
    window = None if spec.window is None else micros(spec.window)
    return describe(AGGREGATIONS[spec.aggregate], spec.value, spec.from_, spec.where, window)


def _condition(column: Name, condition: Condition) -> Text:
    if isinstance(condition, Range):
        given = condition.model_dump(exclude_none=True)
        bounds = tuple(f"{_BOUNDS[side]} {bound:.15g}" for side, bound in given.items())
        return Text("{column} {bounds}", column=column, bounds=bounds or "of any size")
    values = tuple(Name(str(value)) for value in condition)
    return Text("{column} {values:=|among} {values}", column=column, values=values)

"""Computes features from records. `build` and `late-feature` share it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from knowable.engines import Column, select_list
from knowable.study import Boundary, ColumnSpec, Study
from knowable.study.durations import DAY, micros, unit_size
from knowable.study.recipes import Aggregate
from knowable.tables.boundary import Held
from knowable.tables.events import Events
from knowable.tables.numbers import no_number
from knowable.tables.times import INSTANT, Time

ZERO_IF_NONE = ("count", "distinct", "any", "sum")
_MANY_EXAMPLES = 12
_FUNCTIONS = {
    "count": "COUNT",
    "any": "COUNT",
    "sum": "SUM",
    "mean": "AVG",
    "min": "MIN",
    "max": "MAX",
    "first": "MIN",
    "last": "MAX",
}


@dataclass(frozen=True)
class Reach:
    """Which records a feature reads, however old."""

    kind: Literal["allowed", "not refused", "undated too", "by event time", "days", "all"]
    boundary: Boundary | None = None
    days: int = 0

    def sql(self, events: Events, moment: Time) -> str:
        match self.kind:
            case "allowed":
                return events.allowed(moment, self.boundary)
            case "not refused":
                return f"(NOT {events.refused(moment, self.boundary)})"
            case "undated too":
                in_time = Held(events.stamps[0], moment).allowed(events.boundary, events.gap)
                return f"({in_time} AND COALESCE({events.allowed(moment)}, TRUE))"
            case "by event time":
                return Held(events.time(), moment).allowed(self.boundary or events.boundary)
            case "days":
                return Held(events.time(), moment.plus(self.days * DAY)).allowed(
                    Boundary.THROUGH_DAY
                )
            case _:
                return "TRUE"


@dataclass(frozen=True)
class Recipe:
    aggregate: Aggregate
    value: Column | None
    where: str
    back: int | None
    """How long before the moment its window starts."""
    reach: Reach
    offset: int = 0
    """From the examples' time to the moment at which it is taken."""
    unit: int = DAY
    accumulates: bool = False
    value_sql: str | None = None
    """What to read in place of `value_of`, such as a date as a number."""
    gives: Literal["feature", "summary", "time"] = "feature"
    """A `summary` is empty wherever no record counts. `time` is that of the `first` or `last`."""

    @classmethod
    def declared(cls, study: Study, name: str, spec: ColumnSpec, events: Events) -> "Recipe":
        assert spec.aggregate
        value = events.table.column(spec.value, f"columns.{name}.value") if spec.value else None
        sums = spec.aggregate in ("sum", "mean", "min", "max") or spec.accumulates
        if value and sums and not events.number(value):
            raise no_number(events.table, value, f"the column has no {spec.aggregate}")
        return cls(
            spec.aggregate,
            value,
            events.where(spec.where, f"columns.{name}.where"),
            events.history if spec.window is None else micros(spec.window),
            Reach("allowed", boundary_of(spec, events)),
            study.offset_of(spec) or 0,
            unit_size(spec.unit),
            spec.accumulates,
        )


def boundary_of(spec: ColumnSpec | None, events: Events) -> Boundary:
    """The source's boundary, except that a column binned `at` may read the moment itself."""
    stricter = events.boundary in (Boundary.BEFORE, Boundary.BEFORE_DAY)
    return Boundary.THROUGH if spec and spec.bin == "at" and stricter else events.boundary


def value_of(events: Events, column: Column) -> str:
    number = events.number(column)
    return f"CAST({number} AS DOUBLE)" if number else events.table.text(column, category=True)


def evaluate(events: Events, recipes: Sequence[Recipe], examples: str) -> str:
    """`examples`, a relation from `Events.each_example`, with `f0`, `f1`... for the recipes."""
    cells = list(dict.fromkeys(_cell(events, recipe) for recipe in recipes))
    records = events.records(extra=[f"{sql} AS v{at}" for at, sql in enumerate(cells)])
    read = [(recipe, f"v{cells.index(_cell(events, recipe))}") for recipe in recipes]
    crowded = events.examples_per_record > _MANY_EXAMPLES
    if crowded and events.engine.sweeps and all(_frame(events, recipe) for recipe in recipes):
        computed = _sweep(events, read, records, examples)
    else:
        computed = _join(events, read, records, examples, crowded=crowded)
    finished = [f"{_finish(recipe, f'g{at}')} AS f{at}" for at, recipe in enumerate(recipes)]
    return (
        f"(SELECT *, {', '.join(finished)} FROM {examples} LEFT JOIN ({computed}) USING (row_no))"
    )


def tied_values(events: Events, recipe: Recipe, examples: str, time: str) -> str:
    """A query for `row_no` and each value that a `first` or `last` recipe could have taken.

    `time` is the column of `examples` that the same recipe gave with `gives="time"`.
    """
    records = events.records(extra=[f"{_cell(events, recipe)} AS recorded"])
    value, reached, recent = _reading(events, recipe, "recorded")
    return f"""
        SELECT DISTINCT row_no, {value} AS tied
        FROM {records} JOIN {examples} USING ({events.owner_columns})
        WHERE {events.time().at} = {time} AND {reached} AND {recent} AND recorded IS NOT NULL"""


def _cell(events: Events, recipe: Recipe) -> str:
    """What a record brings: NULL if it is left out."""
    value = value_of(events, recipe.value) if recipe.value else "TRUE"
    if recipe.value and recipe.aggregate == "distinct" and not recipe.value.kind.floating:
        # As doubles, long identifiers would run together.
        value = events.number(recipe.value) or value
    value = recipe.value_sql or value
    return value if recipe.where == "TRUE" else f"CASE WHEN {recipe.where} THEN {value} END"


def _finish(recipe: Recipe, computed: str) -> str:
    if recipe.aggregate == "any":
        computed = f"CASE WHEN {computed} > 0 THEN 1 END"
    elif recipe.aggregate in ("count", "distinct"):
        computed = f"NULLIF({computed}, 0)"
    if recipe.gives == "feature" and recipe.aggregate in ZERO_IF_NONE:
        return f"COALESCE({computed}, 0)"
    return computed


def _reading(events: Events, recipe: Recipe, cell: str) -> tuple[str, str, str]:
    """For a record beside an example: its value, whether it is in reach, and whether in the window."""
    moment = events.examples.moment.plus(recipe.offset)
    held, reached = Held(events.time(), moment), recipe.reach.sql(events, moment)
    if recipe.accumulates:
        so_far = f"-{held.elapsed} / {recipe.unit}"
        cell = f"CASE WHEN {reached} THEN {cell} WHEN {cell} IS NOT NULL THEN {so_far} END"
        began = held.allowed(recipe.reach.boundary or events.boundary, events.gap)
        reached = f"({reached} OR {began})"
    return cell, reached, "TRUE" if recipe.back is None else f"NOT {held.older_than(recipe.back)}"


def _join(
    events: Events,
    read: Sequence[tuple[Recipe, str]],
    records: str,
    examples: str,
    *,
    crowded: bool,
) -> str:
    """Each record beside each example that might have used it."""
    each: list[str] = []
    any_read: dict[str, None] = {}
    for at, (recipe, cell) in enumerate(read):
        value, reached, recent = _reading(events, recipe, cell)
        held = Held(events.time(), events.examples.moment.plus(recipe.offset))
        any_read[reached] = None
        each.append(f"{_aggregate(recipe, value, f'{reached} AND {recent}', held)} AS g{at}")
    keys = events.owner_columns
    if crowded and all(one.back is not None and one.reach.kind == "allowed" for one, _ in read):
        records, examples = _in_periods(events, [recipe for recipe, _ in read], records, examples)
        keys += ", period"
    return f"""SELECT row_no, {", ".join(each)} FROM {records} JOIN {examples} USING ({keys})
        WHERE {" OR ".join(any_read)} GROUP BY row_no"""


def _aggregate(recipe: Recipe, cell: str, counted: str, held: Held) -> str:
    value = f"CASE WHEN {counted} THEN {cell} END"
    match recipe.aggregate:
        case "distinct":
            return f"COUNT(DISTINCT {value})"
        case "first" | "last" if recipe.gives == "time":
            return f"{_FUNCTIONS[recipe.aggregate]}(CASE WHEN {value} IS NOT NULL THEN {held.record.at} END)"
        case "first" | "last":
            return f"{'earliest' if recipe.aggregate == 'first' else 'latest'}({held.record.at}, {value})"
        case "time-since-last":
            return f"-MAX(CASE WHEN {value} IS NOT NULL THEN {held.elapsed} END) / {recipe.unit}"
        case other:
            return f"{_FUNCTIONS[other]}({value})"


def _in_periods(
    events: Events, recipes: Sequence[Recipe], records: str, examples: str
) -> tuple[str, str]:
    """Cut time into periods as long as the windows, so that a record meets only examples near it."""
    time, moment = events.time(), events.examples.moment
    record, start = Held(time, moment).starts
    exact = time.width == moment.width == INSTANT and not moment.clocks_change
    slack = (
        0 if exact and all(one.reach.boundary != Boundary.THROUGH_DAY for one in recipes) else DAY
    )
    first = min(one.offset - (one.back or 0) for one in recipes) - slack
    length = max(one.offset for one in recipes) + slack - first + 1

    def period(at: str) -> str:
        return f"CAST(FLOOR(({at}) / {length}) AS BIGINT)"

    both = [
        f"SELECT *, {period(f'{start} + {first}')} + {n} AS period FROM {examples}" for n in (0, 1)
    ]
    return f"(SELECT *, {period(record)} AS period FROM {records})", f"({' UNION ALL '.join(both)})"


def _frame(events: Events, recipe: Recipe) -> str | None:
    """The records that count, as a fixed range of time around the moment, if they are one."""
    if events.spec.available or recipe.accumulates or recipe.reach.kind != "allowed":
        return None
    held = Held(events.time(), events.examples.moment)
    last = held.last_allowed(recipe.reach.boundary or events.boundary, events.gap)
    if last is None:
        return None
    last += recipe.offset - (micros(events.spec.lag) if events.spec.lag else 0)
    first = None if recipe.back is None else recipe.offset - recipe.back
    if first is not None and first > last:
        return None
    ends = [
        "UNBOUNDED PRECEDING"
        if at is None
        else f"{abs(at)} {'PRECEDING' if at < 0 else 'FOLLOWING'}"
        for at in (first, last)
    ]
    return f"RANGE BETWEEN {ends[0]} AND {ends[1]}"


def _sweep(events: Events, read: Sequence[tuple[Recipe, str]], records: str, examples: str) -> str:
    """Records and examples on one line of time, so that the cost is their sum and not their product."""
    time, moment, owners = events.time(), events.examples.moment, events.owner_columns
    record, start = Held(time, moment).starts
    cells = ", ".join(dict.fromkeys(cell for _, cell in read))
    line = f"""
        SELECT {owners}, {record} + {time.width} AS place, {time.at}, {cells} FROM {records}
        SEMI JOIN {examples} USING ({owners}) WHERE {time.at} IS NOT NULL
        UNION ALL BY NAME
        SELECT row_no, {owners}, {start} AS place, {select_list(*moment.stored("moment")[0])}
        FROM {examples} WHERE {start} IS NOT NULL"""
    each = []
    for at, (recipe, cell) in enumerate(read):
        over = f"OVER (PARTITION BY {owners} ORDER BY place {_frame(events, recipe)})"
        present = f"FILTER (WHERE {cell} IS NOT NULL) {over}"
        match recipe.aggregate:
            case "distinct":
                sql = f"COUNT(DISTINCT {cell}) {over}"
            case "first" | "last" if recipe.gives == "time":
                sql = f"{_FUNCTIONS[recipe.aggregate]}({time.at}) {present}"
            case "first" | "last":
                extreme = _FUNCTIONS[recipe.aggregate]
                sql = f"({extreme}({{t: {time.at}, v: {cell}}}) {present}).v"
            case "time-since-last":
                latest = replace(time, at=f"MAX({time.at}) {present}", stored_wall=None)
                sql = f"-{Held(latest, moment.plus(recipe.offset)).elapsed} / {recipe.unit}"
            case other:
                sql = f"{_FUNCTIONS[other]}({cell}) {over}"
        each.append(f"{sql} AS g{at}")
    return f"SELECT row_no, {', '.join(each)} FROM ({line}) QUALIFY row_no IS NOT NULL"

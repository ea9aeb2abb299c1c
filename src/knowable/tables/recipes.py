"""Computes features from records. `build` and `late-feature` share it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from knowable.engines import Aliased, Column
from knowable.errors import InputError
from knowable.study import Boundary, ColumnSpec, Study
from knowable.study.durations import DAY, micros
from knowable.study.recipes import AGES
from knowable.tables.ages import YEARS, day_number
from knowable.tables.aggregates import AGGREGATIONS, Aggregation
from knowable.tables.boundary import TimeComparison
from knowable.tables.durations import cut_length, end_time
from knowable.tables.events import Events
from knowable.tables.intervals import cut_interval, days_covered, last_day_of_record
from knowable.tables.marks import Mark, Same, with_marks
from knowable.tables.numbers import no_number
from knowable.tables.sweep import frame, sweep
from knowable.tables.times import INSTANT, Scale, Time

# A join pairs each record with every example of its owner, so its cost grows with their number.
# Above this many, sorting or cutting time into periods is taken to be worth its own overhead.
# That is a judgement, and it changes only the speed.
_MANY_EXAMPLES = 12
# One join serves many sets of codes, where each needs its own sorted pass, so it wins for longer.
_MANY_EXAMPLES_BY_SET = 200
# One scan of the records serves this many recipes. More would take much memory for each example.
RECIPES_AT_ONCE = 40


@dataclass(frozen=True)
class Reach:
    """Which records a feature reads, however old."""

    kind: Literal[
        "allowed",
        "before mark",
        "shifted",
        "not refused",
        "undated too",
        "by event time",
        "days",
        "until",
        "uncut",
        "all",
    ]
    """`allowed` is honest, and so are `before mark` and `shifted` to an earlier time.

    Each of the others is a way in which an extraction reads too much.
    """
    boundary: Boundary | None = None
    days: int = 0
    """For the kind `days`, the last day after the moment that is read."""
    months: int = 0
    """If given, the last day is this many calendar months on, and `days` is the most that can be."""
    mark: Mark | None = None
    """For the kind `until`, the time through which it reads, whatever the moment.

    For `before mark`, the start or the end of a stay, which ends the records if it comes first.
    """
    shift: int = 0
    """For the kind `shifted`, how long after the moment the boundary is laid."""

    @property
    def ends_early(self) -> bool:
        """Whether it may stop short of the boundary, and never passes it."""
        return self.kind == "before mark" or self.shift < 0

    def sql(self, events: Events, moment: Time) -> str:
        match self.kind:
            case "allowed":
                return events.allowed(moment, self.boundary)
            case "before mark":
                assert self.mark
                admitted = self.mark.admits(events)
                earlier = admitted if self.mark.side == "until" else f"NOT {admitted}"
                return f"({events.allowed(moment)} AND {earlier})"
            case "shifted" if self.shift < 0:
                held = TimeComparison(events.time(), moment.plus(self.shift))
                early = held.allowed(self.boundary or events.boundary)
                return f"({events.allowed(moment)} AND {early})"
            case "shifted":
                return events.allowed(moment.plus(self.shift), self.boundary)
            case "not refused":
                return f"(NOT {events.refused(moment, self.boundary)})"
            case "undated too":
                in_time = TimeComparison(events.stamps[0], moment).allowed(
                    events.boundary, events.gap
                )
                return f"(COALESCE({in_time}, TRUE) AND COALESCE({events.allowed(moment)}, TRUE))"
            case "by event time":
                return TimeComparison(events.time(), moment).allowed(
                    self.boundary or events.boundary
                )
            case "days":
                last_day = moment.plus(self.days * DAY)
                if self.months:
                    last_day = moment.plus_months(self.months)
                return TimeComparison(events.time(), last_day).allowed(Boundary.THROUGH_DAY)
            case "until":
                assert self.mark
                return self.mark.admits(events)
            case "uncut":
                # It takes the intervals that start in time, and reads each to its end.
                return events.allowed(moment, self.boundary)
            case _:
                return "TRUE"


ALL_RECORDS = Reach("all")


@dataclass(frozen=True)
class Recipe:
    """How one feature is computed from one source. Lengths of time are in microseconds."""

    aggregate: Aggregation
    value: Column | None = None
    where: str = "TRUE"
    lookback: int | None = None
    """How long before the moment its window starts."""
    reach: Reach = ALL_RECORDS
    offset: int = 0
    """From the examples' time to the moment at which it is taken."""
    unit: int = DAY
    accumulates: bool = False
    value_sql: str | None = None
    """What to read in place of `value_of`, such as a date as a number, or an interval's end."""
    gives: Literal["feature", "summary", "time"] = "feature"
    """A `summary` is empty wherever no record counts. `time` is that of the `first` or `last`."""
    since: Mark | None = None
    until: Mark | None = None
    """It ends the records as well as `reach` does, and never in its place."""
    same: Same | None = None

    @property
    def limits(self) -> list[Mark | Same]:
        """What must admit a record, besides the reach and the window."""
        return [limit for limit in (self.since, self.until, self.same) if limit]

    @property
    def marks(self) -> list[Mark | Same]:
        """All that `with_marks` must add to the examples."""
        return [*self.limits, *filter(None, [self.reach.mark])]

    @classmethod
    def declared(cls, study: Study, name: str, spec: ColumnSpec, events: Events) -> "Recipe":
        key, offset = f"columns.{name}", study.offset_of(spec) or 0
        value = events.table.column(spec.value, f"{key}.value") if spec.value else None
        aggregate = AGGREGATIONS[spec.computed_as]
        if value and (aggregate.needs_numbers or spec.accumulates) and not events.number(value):
            raise no_number(events.table, value, f"the column has no {spec.aggregate}")
        if aggregate.reads == "calendar years" and events.time().scale is not Scale.CALENDAR:
            raise InputError(f'{key}: calendar-age needs calendar dates. Use aggregate = "age".')
        lookback = None if spec.since or spec.aggregate in AGES else events.history
        end = None
        if aggregate.covers_days:
            end = last_day_of_record(events, value, key)
        elif aggregate.is_duration:
            end = end_time(events, key)
        since = Mark.of(events, spec.since, "since", offset, f"{key}.since") if spec.since else None
        until = Mark.of(events, spec.until, "until", offset, f"{key}.until") if spec.until else None
        return cls(
            aggregate,
            value,
            events.where(spec.where, f"{key}.where"),
            lookback if spec.window is None else micros(spec.window),
            Reach("allowed", boundary_of(spec, events)),
            offset,
            spec.unit_length,
            spec.accumulates,
            end,
            since=since,
            until=until,
            same=Same.of(events, spec.same, f"{key}.same") if spec.same else None,
        )


Inputs = Mapping[str, tuple[Recipe, str]]
"""By the name of its result, each recipe with the column of the records that holds its `_cell`."""
_Way = Callable[[Events, Inputs, str, str], str]
"""Given the records and the examples, it makes a query for `row_no` and the results."""


def boundary_of(spec: ColumnSpec | None, events: Events) -> Boundary:
    """The source's boundary, except that a column binned `at` may read the moment itself."""
    stricter = events.boundary in (Boundary.BEFORE, Boundary.BEFORE_DAY)
    return Boundary.THROUGH if spec and spec.bin == "at" and stricter else events.boundary


def value_of(events: Events, column: Column) -> str:
    number = events.number(column)
    return f"CAST({number} AS DOUBLE)" if number else events.table.text(column, category=True)


def evaluate(events: Events, recipes: Sequence[Recipe], examples: str) -> str:
    """`examples`, a relation from `Events.each_example`, with `f0`, `f1`... for the recipes."""
    records, every = _inputs(events, recipes)
    ways: dict[_Way, dict[str, tuple[Recipe, str]]] = {}
    for name, (recipe, cell) in every.items():
        ways.setdefault(_way(events, recipe), {})[name] = recipe, cell
    joined = examples
    for way, inputs in ways.items():
        marked = with_marks(events, examples, (m for r, _ in inputs.values() for m in r.marks))
        joined += f" LEFT JOIN ({way(events, inputs, records, marked)}) USING (row_no)"
    return f"(SELECT *, {_finished(recipes)} FROM {joined})"


def evaluate_by_set(
    events: Events, recipes: Sequence[Recipe], examples: str, code: Column, members: str
) -> str:
    """A query for `row_no`, `set_no` and `f0`, `f1`..., for each example and set of codes with a record.

    `members` is a relation of `code` and `set_no`. Each recipe must be one that `suits_sets`.
    """
    records, inputs = _inputs(events, recipes)
    records = f"(SELECT * FROM {records} JOIN {members} USING ({code.sql}))"
    marked = with_marks(events, examples, (mark for recipe in recipes for mark in recipe.marks))
    grouped = _join(events, inputs, records, marked, by="row_no, set_no")
    return f"SELECT row_no, set_no, {_finished(recipes)} FROM ({grouped})"


def suits_sets(events: Events, recipe: Recipe) -> bool:
    way = _way(events, recipe)
    return way is _join or (way is sweep and events.examples_per_record <= _MANY_EXAMPLES_BY_SET)


def _inputs(events: Events, recipes: Sequence[Recipe]) -> tuple[str, Inputs]:
    """The records that some recipe may count, with a column for each different `_cell`."""
    columns: dict[str, str] = {}
    inputs = {}
    for i, recipe in enumerate(recipes):
        inputs[f"g{i}"] = recipe, columns.setdefault(_cell(events, recipe), f"v{len(columns)}")
    records = events.records(extra=[f"{sql} AS {name}" for sql, name in columns.items()])
    if all(recipe.where != "TRUE" for recipe in recipes):
        counts = " OR ".join(f"{name} IS NOT NULL" for name in columns.values())
        records = f"(SELECT * FROM {records} WHERE {counts})"
    return records, inputs


def _finished(recipes: Sequence[Recipe]) -> str:
    return ", ".join(f"{_finish(recipe, f'g{i}')} AS f{i}" for i, recipe in enumerate(recipes))


def _way(events: Events, recipe: Recipe) -> _Way:
    if recipe.aggregate.reads == "interval":
        return _cover if recipe.aggregate.covers_days else _join
    many_examples = events.examples_per_record > _MANY_EXAMPLES
    return sweep if many_examples and events.engine.sweeps and frame(events, recipe) else _join


def tied_values(events: Events, recipe: Recipe, examples: str, time: str) -> str:
    """A query for `row_no` and each value that a `first` or `last` recipe could have taken.

    `time` is the column of `examples` that the same recipe gave with `gives="time"`.
    """
    records = events.records(extra=[f"{_cell(events, recipe)} AS recorded"])
    value, reached, recent = _reading(events, recipe, "recorded")
    examples = with_marks(events, examples, recipe.marks)
    return f"""
        SELECT DISTINCT row_no, {value} AS tied
        FROM {records} JOIN {examples} USING ({events.owner_columns})
        WHERE {events.time().at} = {time} AND {reached} AND {recent} AND recorded IS NOT NULL"""


def is_read(events: Events, recipe: Recipe) -> tuple[Aliased, str]:
    """What `Events.records` must select, and then SQL for: the recipe reads this record for this example.

    The examples must come from `with_marks`, given `Recipe.marks`.
    """
    _, reached, recent = _reading(events, recipe, "recorded")
    cell = Aliased(_cell(events, recipe), "recorded")
    return cell, f"recorded IS NOT NULL AND {reached} AND {recent}"


def _cell(events: Events, recipe: Recipe) -> str:
    """SQL for the value that a record contributes, which is NULL if `where` leaves it out."""
    value = value_of(events, recipe.value) if recipe.value else "TRUE"
    counts_values = recipe.aggregate.result == "count" and recipe.aggregate.reads_value
    if recipe.value and counts_values and not recipe.value.kind.floating:
        # As doubles, long identifiers would run together.
        value = events.number(recipe.value) or value
    value = recipe.value_sql or value
    return value if recipe.where == "TRUE" else f"CASE WHEN {recipe.where} THEN {value} END"


def _finish(recipe: Recipe, computed: str) -> str:
    """Make the result NULL wherever no record counts, and then 0 if the feature should be."""
    if recipe.aggregate.result == "flag":
        computed = f"CASE WHEN {computed} > 0 THEN 1 END"
    elif recipe.aggregate.result == "count":
        computed = f"NULLIF({computed}, 0)"
    if recipe.gives == "feature" and recipe.aggregate.zero_if_none:
        return f"COALESCE({computed}, 0)"
    return computed


def _reading(events: Events, recipe: Recipe, cell: str) -> tuple[str, str, str]:
    """For a record beside an example: its value, whether it is in reach, and whether in the window."""
    moment = events.examples.moment.plus(recipe.offset)
    held, reached = TimeComparison(events.time(), moment), recipe.reach.sql(events, moment)
    if recipe.aggregate.covers_days:
        first, last = cut_interval(events, recipe, cell)
        dated = f"{events.time().at} IS NOT NULL AND {cell} IS NOT NULL AND {first} <= {last}"
        return cell, reached, f"{dated} AND {recipe.same.admits(events)}" if recipe.same else dated
    if recipe.aggregate.is_duration:
        cell = cut_length(events, recipe, cell)
    if recipe.aggregate.clips_start:
        limits = (limit.admits(events) for limit in (recipe.until, recipe.same) if limit)
        return cell, reached, " AND ".join([f"{cell} IS NOT NULL", *limits])
    if recipe.accumulates:
        # A quantity that was still growing at the moment counts for the time that had passed.
        so_far = f"-{held.elapsed} / {recipe.unit}"
        cell = f"CASE WHEN {reached} THEN {cell} WHEN {cell} IS NOT NULL THEN {so_far} END"
        began = held.allowed(recipe.reach.boundary or events.boundary, events.gap)
        reached = f"({reached} OR {began})"
    recent = "TRUE" if recipe.lookback is None else f"NOT {held.older_than(recipe.lookback)}"
    return cell, reached, " AND ".join([recent, *(limit.admits(events) for limit in recipe.limits)])


def _cover(events: Events, inputs: Inputs, records: str, examples: str) -> str:
    cuts = {}
    for name, (recipe, cell) in inputs.items():
        _, reached, recent = _reading(events, recipe, cell)
        cuts[name] = (f"{reached} AND {recent}", *cut_interval(events, recipe, cell))
    return days_covered(events, cuts, f"{records} JOIN {examples} USING ({events.owner_columns})")


def _join(events: Events, inputs: Inputs, records: str, examples: str, by: str = "row_no") -> str:
    """Pair each record with each example that might have used it, and group by example."""
    selected, reaches = [], []
    for name, (recipe, cell) in inputs.items():
        value, reached, recent = _reading(events, recipe, cell)
        reaches.append(reached)
        counted = f"CASE WHEN {reached} AND {recent} THEN {value} END"
        selected.append(f"{_grouped(events, recipe, counted)} AS {name}")
    keys, recipes = events.owner_columns, [recipe for recipe, _ in inputs.values()]
    has_start = all(r.lookback is not None and not r.aggregate.clips_start for r in recipes)
    has_end = all(r.reach.kind in ("allowed", "days") for r in recipes)
    if events.examples_per_record > _MANY_EXAMPLES and has_start and has_end:
        records, examples = _in_periods(events, recipes, records, examples)
        keys += ", period"
    return f"""SELECT {by}, {", ".join(selected)} FROM {records} JOIN {examples} USING ({keys})
        WHERE {" OR ".join(dict.fromkeys(reaches))} GROUP BY {by}"""


def _grouped(events: Events, recipe: Recipe, value: str) -> str:
    """The aggregate under GROUP BY. `value` is NULL for the records that do not count."""
    aggregate, time = recipe.aggregate, events.time()
    moment = events.examples.moment.plus(recipe.offset)

    def over_counted(sql: str) -> str:
        return aggregate.sql.format(f"CASE WHEN {value} IS NOT NULL THEN {sql} END", over="")

    if aggregate.reads == "elapsed":
        return f"-{over_counted(TimeComparison(time, moment).elapsed)} / {recipe.unit}"
    if aggregate.is_duration:
        return f"{aggregate.sql.format(value, over='')} / {recipe.unit}"
    if aggregate.reads in YEARS:
        return f"-{over_counted(f'-{YEARS[aggregate.reads](time, moment)}')}"
    if aggregate.reads == "day":
        return over_counted(day_number(time))
    if recipe.gives == "time":
        return over_counted(time.at)
    if aggregate.picks_by_time:
        return f"{aggregate.result}({time.at}, {value})"
    if aggregate.result == "change":
        return f"(latest({time.at}, {value}) - earliest({time.at}, {value}))"
    return aggregate.sql.format(value, over="")


def _in_periods(
    events: Events, recipes: Sequence[Recipe], records: str, examples: str
) -> tuple[str, str]:
    """Cut time into periods as long as the windows, so that a record meets only examples near it."""
    time, moment = events.time(), events.examples.moment
    record, start = TimeComparison(time, moment).starts
    # The rest of a day can move a window's end by a day, and a change of clocks by a little more.
    exact = time.width == moment.width == INSTANT and not moment.clocks_change
    through_day = any(
        recipe.reach.kind == "days" or recipe.reach.boundary == Boundary.THROUGH_DAY
        for recipe in recipes
    )
    slack = 0 if exact and not through_day else 2 * DAY
    first = min(recipe.offset - (recipe.lookback or 0) for recipe in recipes) - slack
    last = max(recipe.offset + recipe.reach.days * DAY for recipe in recipes) + slack
    length = last - first + 1

    def period(instant: str) -> str:
        return f"CAST(FLOOR(({instant}) / {length}) AS BIGINT)"

    # An example's windows lie in the period in which they open, and at most the next.
    opening = period(f"{start} + {first}")
    both = " UNION ALL ".join(
        f"SELECT *, {opening} + {n} AS period FROM {examples}" for n in (0, 1)
    )
    return f"(SELECT *, {period(record)} AS period FROM {records})", f"({both})"

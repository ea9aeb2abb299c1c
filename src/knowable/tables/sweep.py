"""Computes recipes in one sorted pass, for entities that each have many examples."""

from dataclasses import replace
from typing import TYPE_CHECKING

from knowable.engines import select_list
from knowable.tables.ages import YEARS, day_number
from knowable.tables.aggregates import AGGREGATIONS, Aggregation
from knowable.tables.boundary import TimeComparison
from knowable.tables.events import Events

if TYPE_CHECKING:
    from knowable.tables.recipes import Inputs, Recipe


def frame(events: Events, recipe: "Recipe") -> str | None:
    """The records that count, as a fixed range of time around the moment, if they are one."""
    if events.spec.available or recipe.accumulates or recipe.reach.kind != "allowed":
        return None
    if recipe.limits:
        return None
    held = TimeComparison(events.time(), events.examples.moment)
    last = held.last_allowed(recipe.reach.boundary or events.boundary, events.gap)
    if last is None:
        return None
    last += recipe.offset - events.lag
    if recipe.lookback is None:
        return f"RANGE BETWEEN UNBOUNDED PRECEDING AND {_bound(last)}"
    first = recipe.offset - recipe.lookback
    return f"RANGE BETWEEN {_bound(first)} AND {_bound(last)}" if first <= last else None


def _bound(offset: int) -> str:
    return f"{-offset} PRECEDING" if offset < 0 else f"{offset} FOLLOWING"


def sweep(events: Events, inputs: "Inputs", records: str, examples: str) -> str:
    """Sort records and examples into one timeline, and aggregate with window functions.

    The cost is then the sum of their numbers, where that of a join is their product.
    """
    time, moment, owners = events.time(), events.examples.moment, events.owner_columns
    record, start = TimeComparison(time, moment).starts
    cells = ", ".join(dict.fromkeys(cell for _, cell in inputs.values()))
    timeline = f"""
        SELECT {owners}, {record} + {time.width} AS place, {time.at}, {cells} FROM {records}
        SEMI JOIN {examples} USING ({owners}) WHERE {time.at} IS NOT NULL
        UNION ALL BY NAME
        SELECT row_no, {owners}, {start} AS place, {select_list(*moment.stored("moment")[0])}
        FROM {examples} WHERE {start} IS NOT NULL"""
    selected = [f"{_windowed(events, *pair)} AS {name}" for name, pair in inputs.items()]
    return f"SELECT row_no, {', '.join(selected)} FROM ({timeline}) QUALIFY row_no IS NOT NULL"


def _windowed(events: Events, recipe: "Recipe", cell: str) -> str:
    """The aggregate over the timeline of `sweep`."""
    aggregate, time = recipe.aggregate, replace(events.time(), stored_wall=None)
    moment = events.examples.moment.plus(recipe.offset)
    over = f" OVER (PARTITION BY {events.owner_columns} ORDER BY place {frame(events, recipe)})"
    present = f" FILTER (WHERE {cell} IS NOT NULL){over}"

    def picked(end: Aggregation) -> str:
        # Structures compare field by field: by time, and then by value.
        return f"({end.sql.format(f'{{t: {time.at}, v: {cell}}}', over=present)}).v"

    if aggregate.reads == "day":
        return aggregate.sql.format(day_number(time), over=present)
    chosen = replace(time, at=aggregate.sql.format(time.at, over=present))
    if aggregate.reads == "elapsed":
        return f"-{TimeComparison(chosen, moment).elapsed} / {recipe.unit}"
    if aggregate.reads in YEARS:
        return YEARS[aggregate.reads](chosen, moment)
    if recipe.gives == "time":
        return chosen.at
    if aggregate.picks_by_time:
        return picked(aggregate)
    if aggregate.result == "change":
        return f"({picked(AGGREGATIONS['last'])} - {picked(AGGREGATIONS['first'])})"
    return aggregate.sql.format(cell, over=over)

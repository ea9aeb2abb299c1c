"""Whether a feature reads a cell that was filled in later than its record began.

A stay that is still open at the moment is fair to count. Its length and its outcome are not known yet.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum, auto

import numpy as np

from knowable.engines import Column
from knowable.errors import InputError
from knowable.stats.variables import Ints
from knowable.study.durations import DAY, HOUR, MINUTE
from knowable.study.recipes import Where
from knowable.tables.boundary import TimeComparison
from knowable.tables.column_names import names_identifier
from knowable.tables.events import Events
from knowable.tables.marks import with_marks
from knowable.tables.recipes import Recipe, is_read, value_of
from knowable.tables.times import settle_time
from knowable.tables.vocabulary import WORDS
from knowable.tables.words import tokens, word_set

_AFTERWARDS = word_set("""
    dead death deathtime deceased died disch discharge discharged dischtime disposition dod drg expire
    expired final los mortality outcome outtime readmitted survived""")
_DISCHARGE = word_set("discharge discharged disposition")
# What an admission or a prescription states when it begins.
_AT_THE_START = word_set("""
    adm admission admit admitted admitting age class concept drug ethnicity first frequency gender
    insurance language marital medication ordered payer prescribed quantity race rate referral
    refills route sex source strength supply type""")
_DATES = word_set("date datetime deathtime dischtime dod outtime time timestamp")
# A few records may have been corrected by hand.
_NEARLY_ALL = 0.95


class Certainty(IntEnum):
    PROVED = auto()
    """The cell is the interval's own length, tells of its discharge, or is a later date of death."""
    NAMED = auto()
    """Its name says that it comes at the end, or it is some other later date."""
    UNKNOWN = auto()


@dataclass(frozen=True, eq=False)
class Unfinished:
    column: Column
    certainty: Certainty
    is_date: bool
    rows: Ints
    """The examples that read it too early, as positions from 0."""


def unfinished_cell(
    events: Events, recipe: Recipe, where: Where, *, is_vouched_for: bool
) -> Unfinished | None:
    """The gravest one. If a person vouches for the feature, there must be a sign against it."""
    if recipe.accumulates:
        return None
    found = [*_later_dates(events, recipe), *_of_open_intervals(events, recipe, where)]
    found = [one for one in found if len(one.rows)]
    if is_vouched_for:
        found = [one for one in found if one.certainty is not Certainty.UNKNOWN]
    return min(found, key=lambda one: one.certainty, default=None)


def _later_dates(events: Events, recipe: Recipe) -> Iterator[Unfinished]:
    """A timely record may hold another date, such as that of a death in a table of people."""
    column = recipe.value
    if not column or column == events.columns["time"] or column.name in WORDS["planned"]:
        return
    words = set(tokens(column.name))
    is_end = column == events.columns.get("end")
    if not (column.kind.temporal or words & _DATES) or not (is_end or words & _AFTERWARDS):
        return
    with suppress(InputError):
        time = settle_time(events.table, column, events.examples.moment.zone)
        is_later = TimeComparison(time, events.examples.moment.plus(recipe.offset)).after
        certainty = Certainty.PROVED if words & _AFTERWARDS else Certainty.NAMED
        yield Unfinished(column, certainty, True, _rows_reading(events, recipe, is_later))


def _of_open_intervals(events: Events, recipe: Recipe, where: Where) -> Iterator[Unfinished]:
    read = [events.table.find(name) for name in where]
    read += [recipe.value] if recipe.aggregate.reads == "value" else []
    for column in dict.fromkeys(filter(None, read)):
        if events.identifies(column) or column == events.columns.get("concept"):
            continue
        is_value = column == recipe.value and recipe.aggregate.result != "count"
        if not (certainty := _certainty(events, column, is_value=is_value)):
            continue
        is_open = "TRUE"
        if events.spec.end:
            moment = events.examples.moment.plus(recipe.offset)
            is_open = TimeComparison(events.time("end"), moment).after
        yield Unfinished(column, certainty, False, _rows_reading(events, recipe, is_open))


def _certainty(events: Events, column: Column, *, is_value: bool) -> Certainty | None:
    """None for a cell that is taken to be known when its record begins."""
    words = set(tokens(column.name))
    if not (events.spec.end or events.spec.static) or column.name in WORDS["planned"]:
        return None
    if not events.spec.end:
        return Certainty.NAMED if words & _AFTERWARDS else None
    if words & _AT_THE_START and not words & _AFTERWARDS:
        return None
    if words & _DISCHARGE or (events.number(column) and _is_the_length(events, column)):
        return Certainty.PROVED
    if words & _AFTERWARDS:
        return Certainty.NAMED
    # What only picks the records, such as a drug's name, is nearly always there from the start.
    return Certainty.UNKNOWN if is_value and not names_identifier(column.name) else None


def _is_the_length(events: Events, column: Column) -> bool:
    """In days, hours or minutes, give or take one."""
    length, value = f"({events.time('end').wall} - {events.time().wall})", value_of(events, column)
    shares = ", ".join(
        f"AVG(CASE WHEN ABS({value} - {length} / {unit}.0) <= 1 THEN 1.0 ELSE 0.0 END)"
        for unit in (DAY, HOUR, MINUTE)
    )
    # Among very short intervals, any small number would pass.
    matching = events.engine.row(f"""
        SELECT {shares} FROM {events.records("end")} WHERE {value} IS NOT NULL AND {length} > {3 * DAY}
            OR {value} > 3 AND {length} IS NOT NULL""")
    return any(share is not None and share >= _NEARLY_ALL for share in matching)


def _rows_reading(events: Events, recipe: Recipe, condition: str) -> Ints:
    """The examples for which the recipe reads a record that meets the condition."""
    cell, counted = is_read(events, recipe)
    records = events.records(*(["end"] if events.spec.end else []), extra=[str(cell)])
    examples = with_marks(events, events.each_example(only=events.placeable), recipe.marks)
    rows = events.engine.rows(f"""
        SELECT DISTINCT row_no - 1 FROM {records} JOIN {examples} USING ({events.owner_columns})
        WHERE {counted} AND {condition} ORDER BY 1""")
    return np.array([row for (row,) in rows], dtype=np.intp)

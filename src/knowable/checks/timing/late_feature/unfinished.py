"""Whether a feature reads a cell that was filled in later than its record began.

A stay that is still open at the moment is fair to count. Its length and its outcome are not known yet.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import Literal

import numpy as np

from knowable.engines import Column
from knowable.errors import InputError
from knowable.findings import Name, Text, Verdict
from knowable.stats.variables import Ints
from knowable.study.durations import DAY, HOUR, MINUTE
from knowable.study.recipes import Where
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.column_names import names_identifier
from knowable.tables.data import once
from knowable.tables.events import Events
from knowable.tables.marks import with_marks
from knowable.tables.recipes import Recipe, is_read, value_of
from knowable.tables.times import settle_time
from knowable.tables.vocabulary import WORDS
from knowable.tables.words import tokens, word_set

_AFTERWARDS = word_set("""
    actual cancel cancellation cancelled canceled churn churned closed closure dead death deathtime
    deceased defaulted died disch discharge discharged dischtime disposition dod drg ended expire expired
    final los mortality outcome outtime readmitted refund refunded result settled survived terminated
    termination""")
# These speak of what keeps changing while a record is open, or while its entity lives.
_CHANGING = word_set("""
    active balance charges cost costs current latest lifetime paid state status total""")
# What an admission, a prescription or a contract states when it begins.
_AT_THE_START = word_set("""
    adm admission admit admitted admitting age atc category class code concept drug ethnicity first
    frequency gender ingredient insurance item kind language med medication name ndc ordered payer
    prescribed principal product quantity race rate referral refills route sex source strength supply
    tenor term test type""")
_DATES = word_set("date datetime deathtime dischtime dod outtime time timestamp")
# A few records may have been corrected by hand.
_NEARLY_ALL = 0.95
# Lengths that were agreed in advance, such as 30, 90 or 365 days, take no more values than this.
_FEW_LENGTHS = 12
# With fewer records that have an end, or that have none, a cell may go with that by chance.
_FEWEST_RECORDS = 10


class Certainty(IntEnum):
    PROVED = auto()
    """It is the interval's length, tells of its end or its discharge, or is a later date of death."""
    NAMED = auto()
    """Its name says that it comes at the end, or it is some other later date."""
    UNKNOWN = auto()


_VERDICTS = {
    Certainty.PROVED: (Verdict.VIOLATION, "is known only then"),
    Certainty.NAMED: (Verdict.SUSPECT, "is named like what is filled in at the end"),
    Certainty.UNKNOWN: (Verdict.UNCHECKED, "may have been filled in only then"),
}


@dataclass(frozen=True, eq=False)
class Unfinished:
    column: Column
    certainty: Certainty
    kind: Literal["date", "fact", "interval"]
    rows: Ints
    """The examples that read it too early, as positions from 0."""

    def judged(self) -> tuple[Verdict, Text, str]:
        """The verdict, the reason, and the remedy."""
        verdict, sign = _VERDICTS[self.certainty]
        remedy = "Read only what was known at the moment."
        if self.kind == "date":
            says = "Some of the dates in {cell} lie after the moment."
        elif self.kind == "fact":
            says = "The name of {cell} speaks of what changes later, and not of a lasting fact."
        else:
            says = f"Some of the records end after the moment, and {{cell}} {sign}."
            remedy = "Read only the records that had ended, or cut them at the moment."
        if self.certainty is Certainty.UNKNOWN:
            remedy = "If it is known from the start, sort the feature as before."
        return verdict, Text(says, cell=Name(self.column.name)), remedy


def unfinished_cell(
    data: Data, events: Events, recipe: Recipe, where: Where, *, is_vouched_for: bool
) -> Unfinished | None:
    """The gravest one. If a person vouches for the feature, there must be a sign against it."""
    if recipe.accumulates:
        return None
    found = [*_later_dates(events, recipe), *_other_cells(data, events, recipe, where)]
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
        yield Unfinished(column, certainty, "date", _rows_reading(events, recipe, is_later))


def _other_cells(data: Data, events: Events, recipe: Recipe, where: Where) -> Iterator[Unfinished]:
    read = [events.table.find(name) for name in where]
    read += [recipe.value] if recipe.aggregate.reads == "value" else []
    for column in dict.fromkeys(filter(None, read)):
        if events.identifies(column):
            continue
        if events.spec.end and (certainty := _in_an_interval(data, events, column)):
            moment = events.examples.moment.plus(recipe.offset)
            is_open = TimeComparison(events.time("end"), moment).after
            rows = _rows_reading(events, recipe, is_open)
            if not len(rows) and _shows_the_end(data, events, column):
                # A count of those that never end leaks by the records that it leaves out.
                rows = _rows_reading(events, replace(recipe, where="TRUE", value=None), is_open)
            yield Unfinished(column, certainty, "interval", rows)
        is_a_fact = events.spec.static and not _DATES & set(tokens(column.name))
        if is_a_fact and (certainty := _by_name(column.name)):
            yield Unfinished(column, certainty, "fact", _rows_reading(events, recipe, "TRUE"))


def _by_name(name: str) -> Certainty | None:
    """What the name says against the cell."""
    words = set(tokens(name))
    if words & _AFTERWARDS:
        is_excused = name in WORDS["past"] or tokens(name)[0] in WORDS["planned"]
        return Certainty.UNKNOWN if is_excused else Certainty.NAMED
    # A marital status is asked for at the door.
    return Certainty.UNKNOWN if words & _CHANGING and "marital" not in words else None


@once
def _in_an_interval(data: Data, events: Events, column: Column) -> Certainty | None:
    """None for a cell that is taken to be known when its record begins."""
    words, against = tokens(column.name), _by_name(column.name)
    is_early = bool(_AT_THE_START & set(words)) or column.name in WORDS["planned"]
    is_early = is_early or column == events.columns.get("concept") or names_identifier(column.name)
    if is_early and not against:
        return None
    is_discharge = "disposition" in words or words[:1] in (["discharge"], ["discharged"])
    if against is Certainty.NAMED and is_discharge:
        return Certainty.PROVED
    if _shows_the_end(data, events, column) or (
        events.number(column) and _is_the_length(events, column)
    ):
        return Certainty.PROVED
    return against or Certainty.UNKNOWN


@once
def _shows_the_end(_data: Data, events: Events, column: Column) -> bool:
    """Whether it is one way on the records that have an end, and another way on those with none."""
    cell, has_end = events.table.text(column), f"{events.time('end').at} IS NOT NULL"
    sides = events.engine.rows(f"""
        SELECT COUNT(*), COUNT(cell), MIN(cell), MAX(cell) FROM (
            SELECT {cell} AS cell, CASE WHEN {has_end} THEN 1 ELSE 0 END AS has_end
            FROM {events.records("end")})
        GROUP BY has_end ORDER BY has_end""")
    if len(sides) < 2 or min(side[0] for side in sides) < _FEWEST_RECORDS:
        return False
    (running, known, least, most), (ended, known_at_end, *values) = sides
    if not known:
        return bool(known_at_end >= _NEARLY_ALL * ended)
    return bool(known == running and least == most and values[0] == values[1] != least)


def _is_the_length(events: Events, column: Column) -> bool:
    """In days, hours or minutes, give or take one."""
    length, value = f"({events.time('end').wall} - {events.time().wall})", value_of(events, column)
    shares = ", ".join(
        f"AVG(CASE WHEN ABS({value} - {length} / {unit}.0) <= 1 THEN 1.0 ELSE 0.0 END)"
        for unit in (DAY, HOUR, MINUTE)
    )
    # Among very short intervals, any small number would pass.
    lengths, *matching = events.engine.row(f"""
        SELECT COUNT(DISTINCT {value}), {shares} FROM {events.records("end")}
        WHERE {value} IS NOT NULL AND {length} IS NOT NULL AND ({length} > {3 * DAY} OR {value} > 3)""")
    is_equal = any(share is not None and share >= _NEARLY_ALL for share in matching)
    return is_equal and (lengths > _FEW_LENGTHS or _by_name(column.name) is Certainty.NAMED)


def _rows_reading(events: Events, recipe: Recipe, condition: str) -> Ints:
    """The examples for which the recipe reads a record that meets the condition."""
    cell, counted = is_read(events, recipe)
    records = events.records(*(["end"] if events.spec.end else []), extra=[str(cell)])
    examples = with_marks(events, events.each_example(only=events.placeable), recipe.marks)
    rows = events.engine.rows(f"""
        SELECT DISTINCT row_no - 1 FROM {records} JOIN {examples} USING ({events.owner_columns})
        WHERE {counted} AND {condition} ORDER BY 1""")
    return np.array([row for (row,) in rows], dtype=np.intp)

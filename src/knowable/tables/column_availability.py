"""When each column of the examples gets its value, for those that declare it."""

from dataclasses import dataclass, replace

from knowable.engines import Column
from knowable.study.durations import micros, unit_size
from knowable.tables.boundary import TimeComparison, including_moment
from knowable.tables.data import Data, once
from knowable.tables.numbers import no_number
from knowable.tables.times import Time


@dataclass(frozen=True)
class Availability:
    """A column against one moment. The conditions are SQL over `Examples.rows`."""

    late: str
    """It has a value that was not known yet. NULL where nobody can tell."""
    at: str
    """Its value came no earlier than the moment."""
    as_it_stood: str | None = None
    """For a quantity that accumulates: its value at the moment."""


def named_moments(data: Data) -> dict[str, int]:
    """Offsets from the examples' time, earliest first."""
    offsets = {name: micros(offset) for name, offset in data.study.moments.items()}
    return dict(sorted(offsets.items(), key=lambda item: item[1]))


@once
def availability(data: Data, column: Column, offset: int) -> Availability | None:
    examples = data.examples
    spec = examples.bins.get(column)
    if not spec or not spec.says_how_or_when:
        return None
    filled = f"{examples.table.text(column, category=True)} IS NOT NULL"
    declared = data.study.offset_of(spec)
    if spec.has_recipe or declared is not None:
        known_from = declared or 0
        at_moment = known_from == offset and (spec.bin == "at" or not spec.has_recipe)
        return Availability(filled if known_from > offset else "FALSE", str(at_moment).upper())
    moment = examples.moment.plus(offset)
    held = TimeComparison(_known_at(data, column), moment)
    late = f"({filled} AND NOT {held.allowed(including_moment(data.study.moment.boundary))})"
    stood = None
    if spec.accumulates:
        value = f"CAST({examples.numbers[column]} AS DOUBLE)"
        # In whole microseconds, so that rounding cannot leave a trace of the final value.
        so_far = f"(({_length(data, column)} - {held.elapsed}) / {unit_size(spec.unit)})"
        stood = f"CASE WHEN NOT {late} THEN {value} WHEN {so_far} >= 0 THEN {so_far} END"
    return Availability(late, f"NOT {held.before}", stood)


def known_late(data: Data, column: Column) -> bool:
    """Whether some row has a value that even the last moment could not know."""
    known = availability(data, column, max(named_moments(data).values(), default=0))
    return bool(known and data.engine.has_rows(f"{data.examples.rows} WHERE {known.late}"))


def _known_at(data: Data, column: Column) -> Time:
    examples = data.examples
    spec = examples.bins[column]
    if spec.accumulates and column not in examples.numbers:
        raise no_number(examples.table, column, "the column cannot accumulate")
    if spec.known:
        return examples.time_in(examples.table.column(spec.known, f"columns.{column.name}.known"))
    ended = f"({examples.moment.at} + CAST({_length(data, column)} AS BIGINT))"
    return replace(examples.moment, at=ended, stored_wall=None)


def _length(data: Data, column: Column) -> str:
    """SQL for the final amount of a quantity that accumulates, in microseconds."""
    unit = unit_size(data.examples.bins[column].unit)
    return f"ROUND(CAST({data.examples.numbers[column]} AS DOUBLE) * {unit})"

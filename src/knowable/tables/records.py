"""A source of dated records, on its own."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

from knowable.engines import Aliased, Column
from knowable.study import Boundary, Study
from knowable.study.durations import micros
from knowable.study.recipes import Where
from knowable.tables.ages import day_number
from knowable.tables.boundary import TimeComparison
from knowable.tables.conditions import Conditions
from knowable.tables.identifiers import Id, settle_unit
from knowable.tables.table import Table, fold_name
from knowable.tables.times import WHOLE_DAY, Time, WidthByRow, settle_time

if TYPE_CHECKING:
    from knowable.tables.data import Sources


class Records:
    def __init__(
        self, table: Table, study: Study, name: str, sources: "Sources | None" = None
    ) -> None:
        """`sources` supply the hierarchy, if a `where` asks for a concept's descendants."""
        self.table, self.engine, self.name = table, table.engine, name
        self.spec = spec = study.events[name]
        self.boundary = spec.boundary or study.moment.boundary
        self.gap = micros(study.moment.gap)
        self.lag = micros(spec.lag) if spec.lag else 0
        self.history = None if study.moment.history is None else micros(study.moment.history)
        self._zone, self._refined = study.moment.zone, bool(study.omop)
        self._entity = spec.entity or study.examples.entity
        self.columns = {
            key: table.column(declared, f"events.{name}.{key}")
            for key in ("time", "available", "end", "datetime", "by", "concept")
            if (declared := getattr(spec, key))
        }
        if "datetime" not in self.columns and (twin := self._datetime_twin()):
            self.columns["datetime"] = twin
        self._times: dict[str, tuple[list[Aliased], Time]] = {}
        self._settled: dict[Column, Time] = {}
        self._conditions = Conditions(table, lambda: sources.hierarchy if sources else None)

    @property
    def count(self) -> int:
        return self.table.count

    def time(self, key: str = "time") -> Time:
        """The column declared under `key`, as `selected` stores it."""
        return self._stored(key)[1]

    def _stored(self, key: str) -> tuple[list[Aliased], Time]:
        if key not in self._times:
            time = self._twin_time() if key == "datetime" else self.time_in(self.columns[key])
            if key == "time" and self._refined and "datetime" in self.columns:
                time = _refined(time, self._twin_time())
            self._times[key] = time.stored(f"record_{key}")
        return self._times[key]

    def _twin_time(self) -> Time:
        """A datetime twin is midnight wherever the time of day was not recorded."""
        return settle_time(self.table, self.columns["datetime"], self._zone, midnight_is_date=True)

    def time_in(self, column: Column) -> Time:
        """A column of times, as SQL over `table`. Settling one reads the table, so it is done once."""
        if column not in self._settled:
            self._settled[column] = settle_time(self.table, column, self._zone)
        return self._settled[column]

    def without_datetime_twin(self) -> Self:
        """The same records, timed by the `time` column alone."""
        if not (self._refined and "datetime" in self.columns):
            return self
        dated = copy(self)
        dated._refined, dated._times = False, {}
        vars(dated).pop("stamps", None)
        return dated

    @property
    def day(self) -> str:
        """SQL over `table` for the day of a record, counted from 1970."""
        return day_number(self.time_in(self.columns["time"]))

    def selected(self, *keys: str) -> list[Aliased]:
        """What to select from `table` for the times of availability and of `keys`."""
        always = ("time", "available") if self.spec.available else ("time",)
        return [sql for key in dict.fromkeys(always + keys) for sql in self._stored(key)[0]]

    @cached_property
    def stamps(self) -> tuple[Time, ...]:
        """The times that must all have passed before a record is known."""
        happened = self.time().plus(self.lag)
        return (happened, self.time("available")) if self.spec.available else (happened,)

    def refused(self, moment: Time, boundary: Boundary | None = None) -> str:
        """SQL for: the record was surely not available at `moment`."""
        boundary = boundary or self.boundary
        each = (TimeComparison(stamp, moment).refused(boundary, self.gap) for stamp in self.stamps)
        return f"({' OR '.join(each)})"

    def allowed(self, moment: Time, boundary: Boundary | None = None) -> str:
        """SQL for: the record was surely available at `moment`."""
        boundary = boundary or self.boundary
        each = (TimeComparison(stamp, moment).allowed(boundary, self.gap) for stamp in self.stamps)
        return f"({' AND '.join(each)})"

    @cached_property
    def entity(self) -> Id | None:
        """The records' own entity. A linked source need not have one."""
        if not self._entity:
            return None
        names = self._entity.columns
        if self.spec.link and not all(map(self.table.find, names)):
            return None
        columns = [self.table.column(name, f"events.{self.name}.entity") for name in names]
        return settle_unit(self.table, columns, self._entity.pattern)

    def number(self, column: Column) -> str | None:
        """SQL for the column, if it holds nothing but numbers."""
        return self._conditions.number(column)

    def where(self, conditions: Where, key: str) -> str:
        """SQL over `table` for the `conditions` that the study gives under `key`."""
        each = [
            self._conditions.meets(self.table.column(name, key), condition, f"{key}.{name}")
            for name, condition in conditions.items()
        ]
        return f"({' AND '.join(each)})" if each else "TRUE"

    def _datetime_twin(self) -> Column | None:
        name = fold_name(self.columns["time"].name)
        return self.table.find(f"{name}time") if name.endswith("date") else None


def _refined(date: Time, stamp: Time) -> Time:
    """The date, or the time of day where its twin gives one on that date."""
    if date.width != WHOLE_DAY or stamp.width == WHOLE_DAY:
        return date
    timed = f"{stamp.wall} BETWEEN {date.at} + 1 AND {date.at} + {WHOLE_DAY}"
    start = f"CASE WHEN {timed} THEN {stamp.wall} ELSE {date.at} END"
    width = WidthByRow(f"(CASE WHEN {timed} THEN 0 ELSE {WHOLE_DAY} END)")
    return replace(date, at=start, width=width)

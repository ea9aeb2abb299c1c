"""Settles what a column of times means: its clock, its zone, and whether it holds whole days.

Every time becomes whole microseconds, so that comparing is integer arithmetic on any engine.
"""

import re
from dataclasses import dataclass, replace
from datetime import date, datetime
from enum import Enum
from typing import Literal
from zoneinfo import ZoneInfo

from knowable.engines import Aliased, Column, Kind, literal
from knowable.errors import InputError
from knowable.findings import Instant
from knowable.study.durations import DAY, SECOND, micros, unit_size
from knowable.tables.date_formats import Written, parse_written
from knowable.tables.numbers import settle_numbers
from knowable.tables.periods import Periods, parse_periods, periods_by_format
from knowable.tables.table import Table

INSTANT, WHOLE_DAY = 0, DAY - 1
"""The widths of a time of day and of a date: the microseconds from its start to its last one."""

# Microseconds in one step, and the count at the start of 1970.
_SERIALS = {"excel": (DAY, 25_569), "unix": (SECOND, 0), "unix-ms": (1000, 0)}
# Half of what a 64-bit integer holds, so that the difference of two times fits in one too.
_LARGEST = 2**62
_USUAL_MONTH = 365.25 * DAY / 12
SAY_WHAT_NUMBERS_MEAN = (
    'Set time_unit (--time-unit), such as "days", if they count from a common start; or '
    'date_format (--date-format) to "excel", "unix" or "unix-ms" if they stand for dates.'
)


class Scale(Enum):
    CALENDAR = "dates"
    ELAPSED = "time since some start"
    NUMBER = "plain numbers"


@dataclass(frozen=True)
class WidthByRow:
    """SQL for the width of a column that holds both dates and times of day."""

    sql: str

    def __str__(self) -> str:
        return self.sql


@dataclass(frozen=True)
class PeriodWidth(WidthByRow):
    """SQL for the width of a column of months, quarters, weeks or the like."""

    months: int | None
    """The length of each period, if that is a whole number of the calendar's months."""
    longest: int

    def starting_at(self, wall: str) -> "PeriodWidth":
        """The width of such a period that starts at another time."""
        if self.months is None:
            return replace(self, sql=str(self.longest))
        return replace(self, sql=f"(months_later({wall}, {self.months}) - 1 - {wall})")


@dataclass(frozen=True)
class Time:
    """SQL for a time, which covers `at` to `at + width`."""

    place: str
    scale: Scale
    at: str
    """In UTC if `absolute`, and otherwise on the wall clock."""
    width: int | WidthByRow
    absolute: bool = False
    zone: str | None = None
    """The zone of its wall clock, where that is known."""
    zoned: bool = False
    """Whether the source gave it a zone."""
    stored_wall: str | None = None
    or_instant: str | None = None
    """For midnights of another zone, which may be dates or instants: SQL for the instant, given `at`."""

    @property
    def as_instant(self) -> "Time":
        """The other reading, if there is one."""
        if not self.or_instant:
            return self
        at = self.or_instant.format(self.at)
        return replace(self, at=at, width=INSTANT, absolute=True, stored_wall=None, or_instant=None)

    @property
    def wall(self) -> str:
        """As a clock in `zone` shows it; in UTC if it is absolute and has no zone."""
        if self.absolute and self.zone not in (None, "UTC"):
            return self.stored_wall or f"wall_clock({self.at}, {literal(self.zone)})"
        return self.at

    @property
    def clocks_change(self) -> bool:
        """Whether its wall clock may go forward or back, as for summer time."""
        return self.scale is Scale.CALENDAR and self.zone not in (None, "UTC")

    @property
    def utc(self) -> str:
        """On a clock that never changes, so that a difference is the time that really passed."""
        if self.absolute or not self.clocks_change:
            return self.at
        return f"utc_of({self.at}, {literal(str(self.zone))})"

    @property
    def last_day(self) -> str:
        """When its last day begins, on the wall clock. Only a period has more days than one."""
        if isinstance(self.width, PeriodWidth):
            return start_of_day(f"({self.wall} + {self.width})")
        return self.wall if self.width == WHOLE_DAY else start_of_day(self.wall)

    def plus(self, length: int) -> "Time":
        if not length:
            return self
        if self.scale is Scale.NUMBER:
            raise InputError(
                f"{self.place} holds plain numbers, so no length of time can be laid on it. "
                + SAY_WHAT_NUMBERS_MEAN
            )
        return replace(self, at=f"({self.at} + {length})", stored_wall=None)

    def plus_months(self, months: int) -> "Time":
        """The same day and time on the wall clock, or the last day of a month that is too short."""
        if self.scale is not Scale.CALENDAR:
            raise InputError(
                f"{self.place} holds {self.scale.value}, and months and years need calendar dates. "
                'Give the horizon in rows, such as "5 rows", or with a time_unit as a fixed length, '
                'such as "30d". If the numbers stand for dates, set date_format (--date-format).'
            )
        if self.absolute and self.zone is None:
            raise InputError(
                f"{self.place} has UTC offsets, so it is not clear on which clock a month ends. "
                'Declare the study\'s clock, such as zone = "UTC" under [moment] (--zone).'
            )
        wall = f"months_later({self.wall}, {months})"
        if isinstance(self.width, PeriodWidth) and self.width.months:
            # The month after January is shorter than January.
            return replace(self, at=wall, width=self.width.starting_at(wall))
        if not (self.absolute and self.clocks_change):
            return replace(self, at=wall, stored_wall=None)
        # Engines differ on the hour that a clock shows twice. The second time is the safe one, and
        # is found with the offset of the day after.
        zone = literal(str(self.zone))
        second = f"(utc_of({wall} + {DAY}, {zone}) - {DAY})"
        at = f"(CASE WHEN wall_clock({second}, {zone}) = {wall} THEN {second} ELSE utc_of({wall}, {zone}) END)"
        return replace(self, at=at, stored_wall=wall)

    def stored(self, name: str, aggregate: str = "") -> tuple[list[Aliased], "Time"]:
        """Columns that store this time under `name`, and the time that reads them back."""
        selected = [Aliased(f"{aggregate}({self.at})", name)]
        back = replace(self, at=name, stored_wall=None)
        if self.wall != self.at:
            selected.append(Aliased(f"{aggregate}({self.wall})", f"{name}_wall"))
            back = replace(back, stored_wall=f"{name}_wall")
        if isinstance(self.width, WidthByRow):
            end = f"{aggregate}({self.at} + {self.width})"
            selected.append(Aliased(f"{end} - {aggregate}({self.at})", f"{name}_width"))
            back = replace(back, width=replace(self.width, sql=f"{name}_width"))
        return selected, back

    def moved_to(self, at: str) -> "Time":
        """Another time on this clock. If only some of this one's rows are dates, it is an instant."""
        width = INSTANT if isinstance(self.width, WidthByRow) else self.width
        return replace(self, at=at, width=width, stored_wall=None)

    def on_same_clock(self, place: str, wall: str, width: int) -> "Time":
        """A date or a time of day, as this one's wall clock shows it."""
        return Time(place, Scale.CALENDAR, wall, width, zone=self.zone, zoned=self.zoned)

    def missing(self) -> "Time":
        return replace(self, at="CAST(NULL AS BIGINT)", stored_wall=None)

    def show(self, wall: int | None, offset: int = 0, origin: str = "moment") -> Instant | None:
        if wall is None:
            return None
        style: Literal["date", "clock", "utc", "elapsed", "number"]
        if self.scale is not Scale.CALENDAR:
            style = "elapsed" if self.scale is Scale.ELAPSED else "number"
        elif self.width == WHOLE_DAY and wall % DAY == 0:
            style = "date"
        else:
            style = "utc" if self.absolute and self.zone in (None, "UTC") else "clock"
        return Instant(wall, style, offset, origin)


def fixed_time(when: date, beside: Time) -> Time:
    """A date or an instant from the study, on the clock of the time that it is held against."""
    instant = when if isinstance(when, datetime) else datetime(when.year, when.month, when.day)
    if instant.tzinfo and beside.zone:
        instant = instant.astimezone(ZoneInfo(beside.zone))
    elif instant.tzinfo:
        raise InputError(
            f"{when} has a time zone, and {beside.place} has no known one. Set moment.zone."
        )
    at = f"{micros(instant.replace(tzinfo=None) - datetime(1970, 1, 1))}"
    width = INSTANT if isinstance(when, datetime) else WHOLE_DAY
    return beside.on_same_clock(f"the date {when}", at, width)


def start_of_day(wall: str) -> str:
    # Twice, because the remainder of a time before 1970 is negative.
    return f"({wall} - ({wall} % {DAY} + {DAY}) % {DAY})"


def settle_time(
    table: Table, column: Column, zone: str | None, *, midnight_is_date: bool = False
) -> Time:
    place = table.place(column)
    if column.kind.temporal:
        return _settle_typed(table, column, zone, midnight_is_date)
    if column.kind is Kind.DURATION:
        return Time(place, Scale.ELAPSED, f"micros_of_duration({column.sql})", INSTANT)
    if numeric := _numeric(table, column, zone):
        # Hour 24 is an instant, though day 1 is a whole day.
        fine = numeric.scale is Scale.ELAPSED and unit_size(table.reading.time_unit or "d") < DAY
        if numeric.scale is Scale.NUMBER or (fine and table.reading.precision != "date"):
            return numeric
        return _settle_precision(table, numeric, Written(numeric.at), midnight_is_date)
    if not table.engine.keeps_order:
        raise InputError(f"{place} is not stored as a date or a time. Cast it to one, in a query.")
    text = table.text(column)
    if column.kind.numeric:
        text = rf"regexp_replace({text}, '\.0$', '')"
    if periods := parse_periods(table, text, place):
        return _settle_periods(table, periods, place, zone)
    written = parse_written(table, text, place)
    if periods := periods_by_format(table, written.wall):
        return _settle_periods(table, periods, place, zone)
    time = _on_one_clock(table, written, place, zone)
    return _settle_precision(table, time, written, midnight_is_date)


def _settle_typed(table: Table, column: Column, zone: str | None, midnight_is_date: bool) -> Time:
    """A column that is stored as dates or as timestamps."""
    start = f"micros_of_{column.kind.name.lower()}({column.sql})"
    time = Time(table.place(column), Scale.CALENDAR, start, INSTANT, zone=zone)
    if column.kind is Kind.DATE:
        return time if table.reading.precision == "instant" else replace(time, width=WHOLE_DAY)
    if column.kind is Kind.NAIVE:
        return _settle_precision(table, time, Written(start), midnight_is_date)
    stored = replace(time, absolute=True, zoned=True, zone=_named_zone(column.zone or "UTC"))
    as_instant = replace(stored, at="{}", absolute=False).utc
    time = replace(stored, zone=zone or stored.zone)
    return _settle_precision(table, time, Written(stored.wall), midnight_is_date, as_instant)


def _settle_periods(table: Table, periods: Periods, place: str, zone: str | None) -> Time:
    """A declared precision makes each period its first day, or its first instant."""
    start = Time(place, Scale.CALENDAR, periods.start, INSTANT, zone=zone)
    if table.reading.precision:
        return _settle_precision(table, start, Written(periods.start), midnight_is_date=False)
    width = f"({periods.stop} - 1 - {periods.start})"
    longest = table.aggregate(f"MAX({width})") or 0
    months = round(longest / _USUAL_MONTH)
    is_other = f"monthday({periods.start}) <> 1 OR months_later({periods.start}, {months}) <> {periods.stop}"
    return replace(
        start, width=PeriodWidth(width, None if table.any_row(is_other) else months, longest)
    )


def _named_zone(zone: str) -> str:
    if zone in ("+00:00", "Etc/UTC", "utc"):
        return "UTC"
    return f"GMT{zone}" if zone[0] in "+-" else zone


def _numeric(table: Table, column: Column, zone: str | None) -> Time | None:
    """The column as counts of some unit, unless it holds written dates such as 20210301."""
    reading, place = table.reading, table.place(column)
    serial = _SERIALS.get(reading.date_format or "")
    if reading.date_format and not serial and not reading.time_unit:
        return None
    # Most columns of dates show in their first value that they are no numbers.
    text = table.text(column)
    first = table.engine.value(f"SELECT {text} FROM {table.sql} WHERE {text} IS NOT NULL LIMIT 1")
    if first is None or any(mark in first[1:] for mark in "/:") or first.count("-") > 1:
        return None
    if not (number := settle_numbers(table, [column]).get(column)):
        return None
    low, high = table.engine.row(f"SELECT MIN({number}), MAX({number}) FROM {table.sql}")
    if not (serial or reading.time_unit):
        # These are the dates from 1800-01-01 to 9999-12-31, written without their hyphens.
        if 18_000_101 <= low <= high <= 99_991_231:
            return None
        _refuse_dates_in_digits(table, text, place)
    step, epoch = serial or (unit_size(reading.time_unit or "s"), 0)
    if max(abs(low), abs(high)) * step >= _LARGEST:
        largest = max(low, high, key=abs)
        raise InputError(f"{place}: {largest} is too large to be a time. {SAY_WHAT_NUMBERS_MEAN}")
    # A spreadsheet's fraction of a day is exact only to the millisecond.
    grain = 1000 if reading.date_format == "excel" else 1
    steps = f"(CAST({number} AS DOUBLE) - {epoch})"
    at = f"(CAST(ROUND({steps} * {step // grain}) AS BIGINT) * {grain})"
    if not serial:
        return Time(place, Scale.ELAPSED if reading.time_unit else Scale.NUMBER, at, INSTANT)
    utc = reading.date_format != "excel"
    return Time(place, Scale.CALENDAR, at, INSTANT, utc, zone or ("UTC" if utc else None), utc)


_DATES_IN_DIGITS = (
    (r"(19|20)\d\d(0[1-9]|1[0-2])", "%Y%m"),
    (r"\d{4}\.\d\d?", "%Y.%m"),
    (r"\d\d?\.\d{4}", "%m.%Y"),
    (r"(0?[1-9]|1[0-2])\d{4}", "%m%Y"),
    (r"(1[3-9]|[23]\d)\d{6}", "%d%m%Y"),
)


def _refuse_dates_in_digits(table: Table, text: str, place: str) -> None:
    """01152022, 11.2021 and 2021.10 are dates, and as numbers they would sort wrongly."""
    year = "(19|20)[0-9][0-9]"
    dated = rf"regexp_matches({text}, '^([0-9]{{1,4}}\.?{year}(\.0)?|{year}\.[0-9][0-9]?)$')"
    example, all_dated = table.engine.row(f"""
        SELECT MIN({text}) FILTER (WHERE NOT regexp_matches({text}, '^{year}\\.0$')), bool_and({dated})
        FROM {table.sql}""")
    if example and all_dated:
        digits = example.removesuffix(".0")
        fitting = (form for shape, form in _DATES_IN_DIGITS if re.fullmatch(shape, digits))
        raise InputError(
            f"{place}: {example!r} may be a date or a plain number. Set date_format (--date-format), "
            f'such as "{next(fitting, "%m%d%Y")}", or time_unit (--time-unit).'
        )


def _on_one_clock(table: Table, written: Written, place: str, zone: str | None) -> Time:
    """Written times on one clock, whichever of them carry an offset."""
    naive = Time(place, Scale.CALENDAR, written.wall, INSTANT, zone=zone)
    if written.offset is None:
        return naive
    bare, furthest = table.engine.row(f"""
        SELECT COUNT({written.wall}) - COUNT({written.offset}), MAX(ABS({written.offset}))
        FROM {table.sql}""")
    utc = f"({written.wall} - {written.offset})"
    zoned = replace(naive, at=utc, absolute=True, zoned=True)
    if not bare:
        return replace(zoned, zone=zone or (None if furthest else "UTC"))
    if zone is None:
        raise InputError(
            f"{place}: some times have a UTC offset and {bare:,} have none. "
            'Say which zone those are in, such as moment.zone = "UTC" (--zone).'
        )
    return replace(naive, at=f"COALESCE({zoned.wall}, {written.wall})")


def _settle_precision(
    table: Table, time: Time, written: Written, midnight_is_date: bool, as_instant: str = "{}"
) -> Time:
    """`as_instant` turns a time as it is written into UTC."""
    precision = table.reading.precision
    if precision == "instant":
        return time
    # Midnight as written comes first: a date stored as midnight UTC must not slip to the day before.
    for wall in dict.fromkeys([written.wall, time.wall]):
        if table.any_row(f"{wall} % {DAY} <> 0"):
            continue
        dates = replace(time, at=wall, width=WHOLE_DAY, absolute=False)
        elsewhere = time.zone and wall != time.wall and table.any_row(f"{wall} <> {time.wall}")
        if precision or midnight_is_date or not elsewhere:
            return dates
        if written.offset:
            offset = table.aggregate(f"MAX({written.offset})")
            as_instant = f"({{}} - {offset})"
        return replace(dates, or_instant=as_instant)
    if precision == "date":
        wall = time.wall if time.zone else written.wall
        return replace(time, at=start_of_day(wall), width=WHOLE_DAY, absolute=False)
    date_only = f"{written.wall} % {DAY} = 0" if midnight_is_date else written.date_only
    if not date_only:
        return time
    return replace(time, width=WidthByRow(f"(CASE WHEN {date_only} THEN {WHOLE_DAY} ELSE 0 END)"))

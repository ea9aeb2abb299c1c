"""Dates written as text. A spelling is accepted only if it alone fits every row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from knowable.engines import QueryError, literal
from knowable.errors import InputError
from knowable.study.durations import DAY, MINUTE, SECOND
from knowable.tables.table import Table

# Dates take a few dozen shapes at most. The limit is for a column of free text, which has no end of them.
_MOST_SHAPES = 500
_OFFSET = r"(:[0-9.,]+) ?(Z|z|UTC|GMT|(?:UTC|GMT)?([+-])([0-9][0-9]):?([0-9][0-9])?)$"
_CLOCK = re.compile(r"(T|,? +|[:_])\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?$", re.IGNORECASE)
_ORDERS = {"ymd": "year first", "dmy": "day first", "mdy": "month first"}
_MONTH = r"[A-Za-z]{3,9}"
_DATES = [
    (r"(?P<y>\d{4})(?P<a>[-/. ])(?P<m>\d\d?)(?P<b>[-/. ])(?P<d>\d\d?)", None),
    (r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)", None),
    (rf"(?P<y>\d{{4}})(?P<a>[-/ ])(?P<m>{_MONTH})(?P<b>[-/ ])(?P<d>\d\d?)", None),
    (rf"(?P<d>\d\d?)(?P<a>\.? |[-/]?)(?P<m>{_MONTH})(?P<b>[.,]? |[-/]?)(?P<y>\d{{4}}|\d\d)", None),
    (rf"(?P<m>{_MONTH})(?P<a>\.? |[-/])(?P<d>\d\d?)(?P<b>,? |[-/])(?P<y>\d{{4}}|\d\d)", None),
    (r"(?P<d>\d\d?)(?P<a>[-/. ])(?P<m>\d\d?)(?P<b>[-/. ])(?P<y>\d{4}|\d\d)", "dmy"),
    (r"(?P<m>\d\d?)(?P<a>[-/. ])(?P<d>\d\d?)(?P<b>[-/. ])(?P<y>\d{4}|\d\d)", "mdy"),
    (r"(?P<y>\d\d)(?P<a>[-/.])(?P<m>\d\d)(?P<b>[-/.])(?P<d>\d\d)", "ymd"),
]


@dataclass(frozen=True)
class Written:
    """SQL for a column of written times."""

    wall: str
    """Microseconds on the clock as written."""
    offset: str | None = None
    """Microseconds ahead of UTC, if any value says."""
    date_only: str | None = None
    """Whether a value lacks a time of day, if only some do."""
    date_format: str | None = None
    """The spelling of its dates, if the order of day and month had to be worked out."""


def looks_like_a_date(example: str) -> bool:
    date = _split_clock(re.sub(_OFFSET, r"\1", example))[0]
    return bool(_date_formats(date))


def parse_written(table: Table, text: str, place: str) -> Written:
    """Settle the spelling of `text`, a column of `table`."""
    # One example of each arrangement of digits and letters stands for all rows like it.
    shapes = table.engine.rows(f"""
        SELECT MIN(value) FROM (SELECT {text} AS value FROM {table.sql}) WHERE value IS NOT NULL
        GROUP BY translate(value, '0123456789', '9999999999') ORDER BY 1 LIMIT {_MOST_SHAPES}""")
    examples = [example for (example,) in shapes]
    if not examples:
        return Written("CAST(NULL AS BIGINT)")
    local, offset = text, None
    if any(re.search(_OFFSET, example) for example in examples):
        local, offset = rf"regexp_replace({text}, '{_OFFSET}', '\1')", _offset(text)
        examples = [re.sub(_OFFSET, r"\1", example) for example in examples]
    fraction = r"(:[0-9][0-9])[.,]([0-9]{1,6})[0-9]*"
    if any(re.sub(fraction, r"\1.\2", example) != example for example in examples):
        local = rf"regexp_replace({local}, '{fraction}', '\1.\2')"
        examples = [re.sub(fraction, r"\1.\2", example) for example in examples]
    wall, order = _Column(table, text, local, place).parse(examples)
    spellings = (_date_formats(_split_clock(example)[0]).get(order) for example in examples)
    date_format = next(filter(None, spellings), None) if order else None
    timed = {":" in example for example in examples}
    date_only = f"strpos({text}, ':') = 0" if len(timed) > 1 else None
    return Written(wall, offset, date_only, date_format)


def _offset(text: str) -> str:
    def part(group: int) -> str:
        return f"regexp_extract({text}, '{_OFFSET}', {group})"

    hours, minutes = (f"COALESCE(TRY_CAST({part(group)} AS BIGINT), 0)" for group in (4, 5))
    sign = f"CASE WHEN {part(3)} = '-' THEN -1 ELSE 1 END"
    return f"CASE WHEN {part(2)} <> '' THEN {sign} * ({hours} * 60 + {minutes}) * {MINUTE} END"


def _split_clock(example: str) -> tuple[str, str]:
    """The date as written, and the format of the time of day that follows it."""
    if not (clock := _CLOCK.search(example)):
        return example, ""
    separator, seconds, fraction, am_pm = clock.groups()
    hours = "%I:%M" if am_pm else "%H:%M"
    parts = [separator, hours, seconds and ":%S", fraction and ".%f", am_pm and f"{am_pm[:-2]}%p"]
    return example[: clock.start()], "".join(filter(None, parts))


def _date_formats(date: str) -> dict[str | None, str]:
    """The formats that `date` could have, by the order of fields that each assumes, if any."""
    formats = {}
    for pattern, order in _DATES:
        if match := re.fullmatch(pattern, date, re.ASCII):
            month_name = "%b" if len(match["m"]) == 3 else "%B"
            month = "%m" if match["m"].isdigit() else month_name
            codes = {"y": "%Y" if len(match["y"]) == 4 else "%y", "m": month, "d": "%d"}
            fields = match.groupdict().items()
            formats[order] = "".join(codes.get(name, written) for name, written in fields)
    return formats


@dataclass(frozen=True)
class _Column:
    table: Table
    text: str
    local: str
    place: str

    def parse(self, examples: Sequence[str]) -> tuple[str, str | None]:
        """SQL for its times, and the order of fields that was chosen."""
        parts = [(_date_formats(date), clock) for date, clock in map(_split_clock, examples)]
        if declared := self.table.reading.date_format:
            return self._declared(declared, parts), None
        for example, (dates, _) in zip(examples, parts, strict=True):
            if not dates:
                raise self._not_a_date(example)
        readings = {
            order: [(dates.get(None) or dates[order]) + clock for dates, clock in parts]
            for order in _ORDERS
            if all(None in dates or order in dates for dates, _ in parts)
        }
        distinct = {frozenset(formats): order for order, formats in readings.items()}
        misfits = {order: self._misfit(readings[order]) for order in distinct.values()}
        fitting = {order: readings[order] for order, misfit in misfits.items() if misfit is None}
        if not fitting:
            raise self._no_reading(misfits)
        self._refuse_ambiguous(fitting)
        chosen, formats = next(iter(fitting.items()))
        self._refuse_unknown_century(formats)
        return self._sql(formats), chosen

    def _declared(self, declared: str, parts: Sequence[tuple[dict[str | None, str], str]]) -> str:
        date = re.split(r"[T ,]*%[HI]", declared)[0]
        formats = [declared] if "%z" not in declared.lower() else []
        formats += [date + clock for _, clock in parts]
        if not declared.startswith("%Y"):
            # The option covers a whole source, whose other columns may be ISO dates.
            formats += [dates[None] + clock for dates, clock in parts if None in dates]
        try:
            misfit = self._misfit(formats)
        except QueryError as error:
            fault = f"date_format {declared!r} is not usable. {error}"
            raise InputError(f"{self.place}: {fault}") from None
        if misfit is not None:
            raise InputError(f"{self.place}: {misfit!r} does not fit date_format {declared!r}.")
        return self._sql(formats)

    def _sql(self, formats: Sequence[str]) -> str:
        # %Y would take `21` for the year 21, so two-digit years are tried first.
        ordered = sorted(dict.fromkeys(formats), key=lambda form: "%y" not in form)
        return f"parse_time({self.local}, [{', '.join(map(literal, ordered))}])"

    def _example(self, condition: str) -> Any:
        """A value as it was written, from the rows that meet `condition`; None if none does."""
        return self.table.aggregate(f"MIN({self.text})", condition)

    def _misfit(self, formats: Sequence[str]) -> Any:
        """A value that fits no format, or does so only because %Y read a two-digit year."""
        year_100 = (datetime(100, 1, 1) - datetime(1970, 1, 1)).days * DAY
        return self._example(f"COALESCE({self._sql(formats)} < {year_100}, TRUE)")

    def _refuse_ambiguous(self, fitting: dict[str, list[str]]) -> None:
        first, *others = map(self._sql, fitting.values())
        differs = " OR ".join(f"{first} <> {other}" for other in others)
        if others and (example := self._example(differs)):
            dates = _date_formats(_split_clock(example)[0])
            choices = " or ".join(f'"{dates[order]}" ({_ORDERS[order]})' for order in fitting)
            raise InputError(
                f"{self.place}: dates like {example!r} can be read in more than one way, and no "
                f"value settles which. Set date_format (--date-format) to {choices}."
            )

    def _refuse_unknown_century(self, formats: Sequence[str]) -> None:
        short = [form for form in formats if "%y" in form]
        # Records may be planned up to a year ahead. A later one may be a birth in the last century.
        next_year = round(datetime.now(UTC).timestamp()) * SECOND + 366 * DAY
        if short and (example := self._example(f"{self._sql(short)} > {next_year}")):
            raise InputError(
                f"{self.place}: the century of {example!r} is not clear. Write four-digit years, or "
                f'set date_format = "{short[0]}" (--date-format) to read 00 to 68 as 2000 to 2068.'
            )

    def _no_reading(self, misfits: dict[str, str | None]) -> InputError:
        values = list(dict.fromkeys(misfits.values()))
        if len(values) == 1:
            return self._not_a_date(str(values[0]))
        clashes = " and ".join(f"{value!r} cannot be {_ORDERS[o]}" for o, value in misfits.items())
        return InputError(
            f"{self.place}: no one date_format fits every row{clashes and f': {clashes}'}. "
            "Write all of its dates in one way."
        )

    def _not_a_date(self, example: str) -> InputError:
        return InputError(
            f"{self.place}: {example[:60]!r} is not a date. Mend it; or list it under missing "
            '(--missing) if it means "no date"; or spell it out with date_format (--date-format), '
            'such as "%d/%m/%Y".'
        )

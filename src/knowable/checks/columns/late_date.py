"""The check `late-date`, which holds every feature that is a date against its row's moment."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from knowable.checks.needs import FEATURES, TIME
from knowable.checks.offenders import blanking, offenders
from knowable.checks.registry import check
from knowable.checks.wording import named
from knowable.engines import Column
from knowable.errors import InputError
from knowable.findings import Finding, Name, Text, Verdict
from knowable.study import Boundary
from knowable.study.durations import HOUR
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.column_availability import named_moments
from knowable.tables.data import once
from knowable.tables.times import Scale, Time, settle_time
from knowable.tables.vocabulary import WORDS

# No two clocks in the world differ by more than 26 hours.
_WIDEST_OFFSET = 26 * HOUR
# Each format with the numbers that stand for the dates that a study is likely to hold.
_NUMBERS_AS_DATES = {
    "%Y%m%d": (1900_01_01, 2100_12_31),
    "unix": (6e8, 4e9),
    "unix-ms": (6e11, 4e12),
}


@check(
    "late-date",
    TIME,
    FEATURES,
    family="columns",
    proves=False,
    leakage="features",
    precedence=65,
    judges_features=True,
)
def late_date(data: Data) -> Iterator[Finding]:
    """A feature is a date that lies after its row's prediction time.

    Suppose that the prediction is made at enrolment. A later date of treatment was not in the
    record then, and nor was a flag that says whether that date is filled in. The check compares
    every row of every feature that holds dates, and you need declare nothing about those features.

    A later date can also be a booking that was made in advance, so the finding is a suspect. The
    check does not flag columns that are named as planned, due or expiring, or columns that you have
    sorted in `[columns]`.

    If the date is set in advance, sort it as `before`. If not, empty the cells in which it is late.
    """
    dates = _dates(data)
    if open_findings := _compared(data):
        yield from open_findings.values()
    elif dates:
        says = Text("No date in {columns} lies after its row's moment.", columns=named(dates))
        yield Finding(Verdict.CLEAR, says, counts={"compared": data.examples.count})
    else:
        yield Finding(Verdict.SKIPPED, Text("No feature is a date that is left to compare."))


@once
def _dates(data: Data) -> dict[Column, Time]:
    from knowable.tables.in_memory import typed

    examples, dates = data.examples, {}
    # A moment that is a day's number, or a time since admission, cannot be held against a date.
    if not examples.time_column or examples.moment.scale is not Scale.CALENDAR:
        return {}
    for column in examples.features:
        is_sorted = column in examples.bins and examples.bins[column].confirmed_bin != "unsure"
        if is_sorted or column == examples.time_column or column.name in WORDS["planned"]:
            continue
        if typed(data, column).kind == "time":
            dates[column] = settle_time(examples.table, column, data.study.moment.zone)
        elif date := _stored_as_a_number(data, column):
            dates[column] = date
    return dates


def _stored_as_a_number(data: Data, column: Column) -> Time | None:
    """A column that is named as a date, and holds such numbers as 20210301 or Unix times."""
    table, number = data.examples.table, data.examples.numbers.get(column)
    if not number or column.name not in WORDS["when"]:
        return None
    low, high = table.engine.row(f"SELECT MIN({number}), MAX({number}) FROM {table.sql}")
    for date_format, (first, last) in _NUMBERS_AS_DATES.items():
        if low is not None and first <= low <= high <= last:
            reading = table.reading.model_copy(update={"date_format": date_format})
            # Numbers in that range which are no dates are just numbers.
            with suppress(InputError):
                return settle_time(replace(table, reading=reading), column, data.study.moment.zone)
    return None


def late_dates(data: Data) -> set[Column]:
    return {column for column, finding in _compared(data).items() if finding.counts["rows"]}


@once
def _compared(data: Data) -> dict[Column, Finding]:
    """A finding for each date that is late on some row, or that has no moment to be held against."""
    examples, findings = data.examples, {}
    if not _dates(data):
        return {}
    moment = examples.moment.plus(max(named_moments(data).values(), default=0))
    for column, date in _dates(data).items():
        says = Text("empty where it lay after the moment")
        finding = offenders(
            data,
            f"({date.wall} IS NOT NULL AND {_is_later(date, moment)})",
            "{n:has|have} a date in {name} that lies after the moment",
            "If {name} is set in advance, as a booking is, sort it as before in [columns]. If not, "
            "empty it on those rows, and rebuild what is made from it.",
            lacking="a moment",
            repair=partial(blanking, data, column, says),
            name=Name(column.name),
        )
        if finding.counts["rows"]:
            findings[column] = replace(finding, verdict=Verdict.SUSPECT, columns=(column.name,))
        elif finding.needs_attention:
            findings[column] = replace(finding, causes=("missing-key",))
    return findings


def _is_later(date: Time, moment: Time) -> str:
    try:
        return TimeComparison(date, moment).refused(Boundary.THROUGH)
    except InputError:
        # Their zones cannot be matched. Nobody asked for this comparison, so it must not stop the audit.
        return f"({date.wall} > {moment.wall} + {moment.width} + {_WIDEST_OFFSET})"

"""The check `late-date`, which holds every feature that is a date against its row's moment."""

from collections.abc import Iterator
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
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.column_availability import named_moments
from knowable.tables.data import once
from knowable.tables.times import Time, settle_time

# In microseconds. No two clocks in the world differ by more than 26 hours.
_WIDEST_OFFSET = 26 * 3600 * 10**6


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
    """A feature is a date that lies after its row's moment.

    A date of treatment after enrolment was not there at enrolment, and nor was the flag that says
    whether it is filled in. Every row of every feature that holds dates is compared, with nothing
    declared about it. A later date can also be a booking, so this is a suspect. Columns that are
    named as planned, due or expiring are spared, and so are those that `[columns]` sorts.

    If the date is set in advance, sort it as `before`. If not, empty it where it is late.
    """
    dates = _dates(data)
    if late := late_dates(data):
        yield from late.values()
    elif dates:
        says = Text("No date in {columns} lies after its row's moment.", columns=named(dates))
        yield Finding(Verdict.CLEAR, says, counts={"compared": data.examples.count})
    else:
        yield Finding(Verdict.SKIPPED, Text("No feature is a date that is left to compare."))


@once
def _dates(data: Data) -> list[Column]:
    from knowable.tables.in_memory import typed
    from knowable.tables.vocabulary import WORDS

    examples = data.examples
    return [
        column
        for column in examples.features
        if column != examples.time_column
        and not (column in examples.bins and examples.bins[column].confirmed_bin != "unsure")
        and column.name not in WORDS["planned"]
        and typed(data, column).kind == "time"
    ]


@once
def late_dates(data: Data) -> dict[Column, Finding]:
    examples, findings = data.examples, {}
    if not examples.time_column:
        return {}
    moment = examples.moment.plus(max(named_moments(data).values(), default=0))
    for column in _dates(data):
        date = settle_time(examples.table, column, data.study.moment.zone)
        says = Text("empty where it lay after the moment")
        finding = offenders(
            data,
            f"COALESCE({_is_later(date, moment)}, FALSE)",
            "{n:has|have} a date in {name} that lies after the moment",
            "If {name} is set in advance, as a booking is, sort it as before in [columns]. If not, "
            "empty it on those rows, and rebuild what is made from it.",
            repair=partial(blanking, data, column, says),
            name=Name(column.name),
        )
        if finding.counts["rows"]:
            findings[column] = replace(finding, verdict=Verdict.SUSPECT, columns=(column.name,))
    return findings


def _is_later(date: Time, moment: Time) -> str:
    try:
        return TimeComparison(date, moment).refused(Boundary.THROUGH)
    except InputError:
        # Their zones cannot be matched. Nobody asked for this comparison, so it must not stop the audit.
        return f"({date.wall} > {moment.wall} + {moment.width} + {_WIDEST_OFFSET})"

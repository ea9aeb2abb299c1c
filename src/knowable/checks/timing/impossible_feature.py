from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from knowable.checks.needs import TIME
from knowable.checks.offenders import blanking, offenders
from knowable.checks.registry import Need, check
from knowable.engines import Column
from knowable.findings import Finding, Name, Text, Verdict
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.times import fixed_time


def _dated(data: Data) -> list[Column]:
    bins = data.examples.bins
    return [column for column in data.examples.features if column in bins and bins[column].period]


@check(
    "impossible-feature",
    Need("a column's period", _dated),
    TIME,
    family="timing",
    leakage="time",
    precedence=40,
    judges_features=True,
)
def impossible_feature(data: Data) -> Iterator[Finding]:
    """A feature has a value for a period that had not begun at the row's moment.

    A table with a column for each calendar period, such as visits in 2021, is filled in for
    everyone, including those whose moment was in 2019. Such a cell must be empty or zero. If the
    moment falls inside the period, the value may or may not stop at the moment, which is a suspect.

    Use windows that end at each row's own moment, in place of calendar periods.
    """
    findings = [finding for column in _dated(data) for finding in _judge(data, column)]
    if faulty := [finding for finding in findings if finding.needs_attention]:
        yield from faulty
        return
    says = "Each of {n:column} with a period is empty until that period ends."
    compared = min(finding.counts["compared"] for finding in findings)
    yield Finding(Verdict.CLEAR, Text(says, n=len(_dated(data))), counts={"compared": compared})


def _judge(data: Data, column: Column) -> Iterator[Finding]:
    examples, boundary = data.examples, data.study.moment.boundary
    period = examples.bins[column].period
    assert period
    first, last = (
        TimeComparison(fixed_time(end, examples.moment), examples.moment) for end in period
    )
    number = examples.numbers.get(column)
    text = f"lower({examples.table.text(column)})"
    filled = f"{number} <> 0" if number else f"{text} NOT IN ('0', 'false', 'no')"
    remedy = "Blank {name} on those rows, or use a window that ends at each row's own moment."

    def filled_while(condition: str, state: str) -> Finding:
        offends = f"COALESCE({filled}, FALSE) AND {condition}"
        says = "{n:has|have} a value in {name}, whose period " + state
        blank = partial(blanking, data, column, Text("empty where its period " + state))
        return offenders(data, offends, says, remedy, repair=blank, name=Name(column.name))

    not_begun = filled_while(first.refused(boundary), "had not begun")
    if not not_begun.counts["rows"]:
        not_ended = filled_while(f"NOT {last.allowed(boundary)}", "had not ended")
        if not_ended.counts["rows"]:
            yield replace(not_ended, verdict=Verdict.SUSPECT)
    yield not_begun

from collections.abc import Iterator
from dataclasses import replace

from knowable.checks.needs import TIME
from knowable.checks.offenders import offenders
from knowable.checks.registry import Need, check
from knowable.engines import Column
from knowable.findings import Finding, Name, RebuildFeatures, Text, Verdict
from knowable.tables import Data
from knowable.tables.boundary import Held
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
    says = Text(
        "Each of {n:column} with a period is empty until that period ends.", n=len(_dated(data))
    )
    if faulty := [finding for finding in findings if finding.verdict is not Verdict.CLEAR]:
        return iter(faulty)
    compared = min(finding.counts["compared"] for finding in findings)
    return iter([Finding(Verdict.CLEAR, says, counts={"compared": compared})])


def _judge(data: Data, column: Column) -> Iterator[Finding]:
    examples, boundary = data.examples, data.study.moment.boundary
    period = examples.bins[column].period
    assert period
    first, last = (Held(fixed_time(end, examples.moment), examples.moment) for end in period)
    number = examples.numbers.get(column)
    text = f"lower({examples.table.text(column)})"
    filled = f"{number} <> 0" if number else f"{text} NOT IN ('0', 'false', 'no')"
    filled = f"COALESCE({filled}, FALSE)"
    remedy = "Blank {name} on those rows, or use a window that ends at each row's own moment."
    found = "{n:has|have} a value in {name}, whose period "
    name = Name(column.name)
    ahead = offenders(
        data, f"{filled} AND {first.refused(boundary)}", found + "had not begun", remedy, name=name
    )
    if not ahead.counts["rows"]:
        inside = offenders(
            data,
            f"{filled} AND NOT {last.allowed(boundary)}",
            found + "had not ended",
            remedy,
            name=name,
        )
        if inside.counts["rows"]:
            yield replace(inside, verdict=Verdict.SUSPECT, repair=RebuildFeatures(column.name))
    yield replace(ahead, repair=RebuildFeatures(column.name))

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from knowable.checks.needs import TIME
from knowable.checks.offenders import offenders
from knowable.checks.outcome._positive_class import whichever_is_positive
from knowable.checks.registry import Need, check
from knowable.findings import Finding, Name, Text, sentences
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.labels import outcomes, time_of

_WHEN = Need("outcome.time", lambda data: data.study.outcome.time or data.study.outcome.from_)
_FOUND = "{n:has its|have their} outcome at or before the moment"
_REMEDY = "Leave those examples out, or predict earlier. There was nothing left to predict."


@check("outcome-before-moment", _WHEN, TIME, family="outcome", leakage="time")
def outcome_before_moment(data: Data) -> Iterator[Finding]:
    """The outcome had already happened, or happens at the moment itself.

    The features then describe an outcome and do not predict it. The time is taken from
    `outcome.time`, or from the records that `outcome.from` names. If the outcome `recurs`, earlier
    records are fair, and the fault is a positive label that only such a record supports.
    A positive label with no time, or no record within the horizon, is unchecked.

    Leave out those who already have the outcome, as `knowable build` does.
    """
    if data.study.outcome.time:
        yield _of_the_first_label(data, whichever_is_positive(data, partial(_by_its_column, data)))
    if data.study.outcome.from_:
        yield _of_the_first_label(data, whichever_is_positive(data, partial(_by_its_records, data)))


def _of_the_first_label(data: Data, finding: Finding) -> Finding:
    """A study dates one outcome, so among several labels the finding says which it covers."""
    names = tuple(Name(target.name) for target in data.examples.targets)
    if len(names) < 2:
        return finding
    scope = Text(
        "[outcome] dates the first target, {first}, so the time of {others} was not compared.",
        first=names[0],
        others=names[1:],
    )
    return replace(finding, says=sentences(finding.says, scope))


def _by_its_column(data: Data, positive: str) -> Finding:
    time = time_of(data, "time")
    early = f"NOT {TimeComparison(time, data.examples.moment).after}"
    dated = f"{time.at} IS NOT NULL"
    condition = f"({dated} OR COALESCE({positive}, FALSE)) AND {early}"
    return offenders(data, condition, _FOUND, _REMEDY, times={"outcome": time}, testable=dated)


def _by_its_records(data: Data, positive: str) -> Finding:
    spec = data.study.outcome
    assert spec.from_
    events = data.events(spec.from_)
    examples = events.each_example([f"COALESCE({positive}, FALSE) AS is_positive"])
    early = "earlier OR at_moment"
    if spec.recurs:
        early = f"is_positive AND first_within IS NULL AND ({early})"
    unknown = "moment IS NULL OR COALESCE(undated, FALSE) OR (is_positive AND first_within IS NULL)"
    return offenders(
        data,
        f"CASE WHEN {early} THEN TRUE WHEN NOT ({unknown}) THEN FALSE END",
        _FOUND,
        _REMEDY,
        lacking="a dated outcome within the horizon",
        among=(events, f"{examples} LEFT JOIN {outcomes(data, examples)} USING (row_no)"),
        testable="TRUE" if events.any_match else "FALSE",
    )

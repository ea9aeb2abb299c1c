from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from knowable.checks.needs import TIME
from knowable.checks.offenders import offenders
from knowable.checks.outcome._positive_class import whichever_is_positive
from knowable.checks.registry import Need, check
from knowable.findings import Finding, Name, Text, Verdict, sentences
from knowable.study import Boundary
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.labels import outcomes, time_of
from knowable.tables.outcome_records import has_outcome_records, outcome_records, outcomes_by_row

_WHEN = Need("outcome.time", lambda data: data.study.outcome.time or has_outcome_records(data))
_FOUND = "{n:has its|have their} outcome at or before the moment"
_REMEDY = "Leave those examples out, or predict earlier. There was nothing left to predict."


@check("outcome-before-moment", _WHEN, TIME, family="outcome", leakage="time")
def outcome_before_moment(data: Data) -> Iterator[Finding]:
    """The outcome had already happened at the prediction time, or happens at that very time.

    The features then describe an outcome and do not predict it. The check takes the outcome's time
    from `outcome.time`, or from the records that `outcome.from` names. A positive label is
    unchecked if it has no such time, or no record within the horizon.

    If the outcome can happen again (`outcome.recurs`), earlier records of it are fair. The fault is
    then a positive label that has only an earlier record to support it.

    Under `[omop]` with no `outcome.from`, the outcomes are the rows of `outcome_cohort`, or else
    the records of the target concepts and their descendants. A study with no horizon may use the
    date of such a record as a case's prediction time. An outcome at exactly that time is then a
    fault only if `moment.boundary` lets the features read its record.

    Leave out the entities that already have the outcome, as `knowable build` does.
    """
    if data.study.outcome.time:
        yield _of_the_first_label(data, whichever_is_positive(data, partial(_by_its_column, data)))
    if data.study.outcome.from_:
        yield _of_the_first_label(data, whichever_is_positive(data, partial(_by_its_records, data)))
    elif has_outcome_records(data):
        yield _of_the_first_label(data, _by_the_layout(data))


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
    return offenders(
        data,
        _offends(data, "is_positive", moment_is_fair=False),
        _FOUND,
        _REMEDY,
        lacking="a dated outcome within the horizon",
        among=(events, f"{examples} LEFT JOIN {outcomes(data, examples)} USING (row_no)"),
        testable="TRUE" if events.any_match else "FALSE",
    )


def _offends(data: Data, positive: str, *, moment_is_fair: bool) -> str:
    """SQL over examples with their `outcomes`. It is NULL where that cannot be told."""
    early, unsupported = "earlier OR at_moment", f"{positive} AND first_within IS NULL"
    if moment_is_fair:
        early, unsupported = "earlier", f"{unsupported} AND NOT COALESCE(at_moment, FALSE)"
    if data.study.outcome.recurs:
        early = f"{unsupported} AND ({early})"
    unknown = f"moment IS NULL OR COALESCE(undated, FALSE) OR ({unsupported})"
    return f"CASE WHEN {early} THEN TRUE WHEN NOT ({unknown}) THEN FALSE END"


def _by_the_layout(data: Data) -> Finding:
    study, cohort = data.study, data.sources.layout.outcome_cohort
    is_derived = study.examples.source is None and study.omop and study.omop.derives_its_cohort
    if is_derived:
        says = "The moment is each person's first record of the outcome, so none comes before it."
        return Finding(Verdict.SKIPPED, Text(says))
    found = outcomes_by_row(data)[0]
    # A label with a horizon starts after the moment, whatever the features may read.
    looks_ahead = data.examples.target and study.outcome.horizon is not None
    can_be_read = study.moment.boundary in (Boundary.THROUGH, Boundary.THROUGH_DAY)
    is_fair = not looks_ahead and (bool(study.moment.gap) or not can_be_read)
    remedy = _REMEDY
    if not study.outcome.recurs:
        remedy += " If the outcome can happen again, set outcome.recurs."
    any_found = data.engine.has_rows(found) or _only_others_have_it(data)

    def judge(positive: str) -> Finding:
        offends = _offends(data, f"COALESCE({positive}, FALSE)", moment_is_fair=is_fair)
        return offenders(
            data,
            f"CASE WHEN entity IS NOT NULL THEN {offends} END",
            _FOUND.replace("at or ", "") if is_fair else _FOUND,
            remedy,
            lacking="a dated outcome" + (" within the horizon" if looks_ahead else ""),
            prepared=f"(SELECT * FROM {data.examples.rows} LEFT JOIN {found} USING (row_no))",
        )

    finding = whichever_is_positive(data, judge)
    what = (
        "a row of omop.outcome_cohort" if cohort else "a record of a target concept or a descendant"
    )
    origin = Text("An outcome is {what}.", what=what)
    if finding.verdict is Verdict.CLEAR and (doubt := _why_some_may_be_missed(data, any_found)):
        says, remedy = doubt
        causes = ("concept-hierarchy",) if any_found else ()
        return Finding(
            Verdict.UNCHECKED, sentences(origin, Text(says)), Text(remedy), causes=causes
        )
    return replace(finding, says=sentences(finding.says, origin))


def _only_others_have_it(data: Data) -> bool:
    """Whether the concepts are in use and the identifiers match, so that finding none means something."""
    layout = data.sources.layout
    if layout.outcome_cohort:
        return False
    if not any(data.events(name).any_match for name in layout.outcome_sources):
        return False
    return any(engine.has_rows(rows) for engine, rows in outcome_records(data).relations.items())


def _why_some_may_be_missed(data: Data, any_found: bool) -> tuple[str, str] | None:
    """With the remedy."""
    if not any_found:
        return (
            "No example has one at any time, so nothing was compared.",
            "Check the outcome's definition, omop.tables and the identifiers.",
        )
    if data.sources.layout.outcome_cohort:
        return None
    targets, hierarchy = set(data.study.target_concepts), data.sources.hierarchy
    if hierarchy and hierarchy.linked(targets) == targets:
        return None
    return (
        "None comes too early, but the hierarchy lacks a target, so its descendants were not looked for.",
        "Supply the whole vocabulary.",
    )

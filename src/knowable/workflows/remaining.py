"""What pricing repairs, and what is still in the score afterwards."""

from collections.abc import Collection, Sequence
from typing import Any

from knowable.checks import all_checks, select_checks
from knowable.checks.columns import COLUMN_PRECEDENCE
from knowable.findings import Finding, Verdict
from knowable.tables import Data
from knowable.tables.folds import split_from_folds
from knowable.workflows.judging import judge

# The checks whose `columns` are features, and whose fault goes when those do.
_ABOUT_FEATURES = (*COLUMN_PRECEDENCE, "unsorted-column", "site-shortcut", "serving-mismatch")
_ABOUT_THE_CLAIM = ("entity-overlap", "time-order", "horizon-overlap")
_ABOUT_COPIES = ("duplicate-rows", "near-duplicates", "hidden-groups")


def open_findings(data: Data, names: Collection[str] = ()) -> list[Finding]:
    """The violations, suspects and unchecked rows that no waiver covers: of all checks, or of those named."""
    findings, _ = judge(data, select_checks(names) if names else all_checks().values())
    quiet = (Verdict.CLEAR, Verdict.SKIPPED)
    return [
        one for one in findings if one.verdict not in quiet and not (one.waived or one.shown_under)
    ]


def leaking_columns(findings: Sequence[Finding]) -> set[str]:
    """A column whose only fault is minor is not among them, since it still holds fair information."""
    return {
        name
        for finding in findings
        if finding.check in _ABOUT_FEATURES
        and finding.verdict is Verdict.VIOLATION
        and not finding.is_minor
        for name in finding.columns
    }


def suspect_columns(findings: Sequence[Finding]) -> set[str]:
    """Those with a sign against them. Being unsorted is none."""
    return {
        name
        for finding in findings
        if finding.check in COLUMN_PRECEDENCE
        and finding.check != "unknowable-column"
        and finding.verdict is Verdict.SUSPECT
        for name in finding.columns
    }


def split_needs_repair(findings: Sequence[Finding]) -> bool:
    for finding in findings:
        if finding.check in _ABOUT_THE_CLAIM and finding.verdict is Verdict.VIOLATION:
            return True
        if finding.check in _ABOUT_COPIES and finding.verdict is not Verdict.UNCHECKED:
            return True
        # Identifiers that nearly match may be one entity on both sides.
        if finding.check == "entity-overlap" and "id-mismatch" in finding.causes:
            return True
    return False


def remaining_checks(
    data: Data,
    findings: Sequence[Finding],
    dropped: Collection[str],
    new_folds: Sequence[Any] | None,
) -> tuple[str, ...]:
    """The checks with something still in the study, once it has lost `dropped` and has `new_folds`."""
    left = [
        finding
        for finding in findings
        if not (
            finding.check in _ABOUT_FEATURES
            and finding.columns
            and {*finding.columns} <= {*dropped}
        )
    ]
    if new_folds:
        splits = {check.name for check in select_checks(["splits"])}
        left = [finding for finding in left if finding.check not in splits]
        left += _under_new_folds(data, new_folds, {finding.check for finding in findings})
    checks = {one.check for finding in left for one in (finding, *finding.signs)}
    return tuple(name for name in all_checks() if name in checks)


def _under_new_folds(data: Data, folds: Sequence[Any], raised: Collection[str]) -> list[Finding]:
    """The folds are audited like any other split, and not taken on trust."""
    findings = open_findings(data.with_split(split_from_folds(data.examples, folds)), ["splits"])
    # The price's intervals count entities, and with no claim the price names the one that it assumed.
    excused = {"few-entities", *(() if data.study.claim else _ABOUT_THE_CLAIM)} - {*raised}
    return [one for one in findings if one.check not in excused and not _only_echoes(one)]


def _only_echoes(finding: Finding) -> bool:
    """Whether it is unchecked only for a cause that another check reports."""
    return finding.verdict is Verdict.UNCHECKED and bool(finding.causes)

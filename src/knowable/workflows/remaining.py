"""What pricing repairs, and what is still in the score afterwards."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from knowable.checks import all_checks, select_checks
from knowable.findings import Finding, Verdict
from knowable.stats.variables import Fold
from knowable.tables import Data
from knowable.workflows.judging import judge


def columns_to_repair(findings: Sequence[Finding], verdict: Verdict) -> set[str]:
    """A column whose only fault is minor is not among them, since it still holds fair information."""
    return {
        name
        for finding in findings
        if finding.repair and finding.verdict is verdict and not finding.is_minor
        for name in finding.repair.columns
    }


def remaining_checks(
    data: Data,
    findings: Sequence[Finding],
    dropped: Collection[str],
    new_folds: Sequence[Fold] | None,
) -> tuple[str, ...]:
    """The checks with something still in the study, once it has lost `dropped` and has `new_folds`."""
    checks = all_checks()

    def went_with_its_columns(finding: Finding) -> bool:
        judges_features = checks[finding.check].traits.get("judges_features")
        repairs_columns = finding.repair and finding.repair.columns
        all_dropped = finding.columns and {*finding.columns} <= {*dropped}
        return bool(all_dropped and (judges_features or repairs_columns))

    left = [finding for finding in findings if not went_with_its_columns(finding)]
    if new_folds:
        left = [finding for finding in left if checks[finding.check].family != "splits"]
        left += _under_new_folds(data, new_folds, {finding.check for finding in findings})
    found = {one.check for finding in left for one in (finding, *finding.signs)}
    return tuple(name for name in checks if name in found)


def _under_new_folds(data: Data, folds: Sequence[Fold], raised: Collection[str]) -> list[Finding]:
    """The folds are audited like any other split, and not taken on trust."""
    checks = select_checks(["splits"])
    # A check that the study itself already fails is not excused.
    excused = {
        check.name
        for check in checks
        if (excuse := check.traits.get("excused_in_price")) and excuse(data.study)
    } - {*raised}
    findings = judge(replace(data, cv=folds), checks).still_open
    # A finding with causes is unchecked only for what another check reports.
    return [
        finding
        for finding in findings
        if finding.check not in excused
        and not (finding.verdict is Verdict.UNCHECKED and finding.causes)
    ]

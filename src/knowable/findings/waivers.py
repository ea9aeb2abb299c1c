"""A waiver takes a finding out of the verdict, and leaves it in the report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from knowable.findings.finding import Finding, Verdict
from knowable.study import Waiver


@dataclass(frozen=True)
class WaiverUse:
    waiver: Waiver
    matched: bool


def apply_waivers(
    findings: Sequence[Finding], waivers: Sequence[Waiver]
) -> tuple[list[Finding], list[WaiverUse]]:
    """The findings with their waivers, and the fate of each waiver whose check ran."""
    used: set[Waiver] = set()

    def settle(finding: Finding, covering: Sequence[Waiver]) -> Finding:
        used.update(covering)
        reasons = dict.fromkeys(waiver.why for waiver in covering)
        return replace(finding, waived=" ".join(reasons)) if covering else finding

    direct = [settle(finding, _covering(finding, waivers)) for finding in findings]
    settled = [_inherit(finding, direct) for finding in direct]
    ran = {finding.check for finding in findings}
    return settled, [WaiverUse(one, one in used) for one in waivers if one.check in ran]


def _covering(finding: Finding, waivers: Sequence[Waiver]) -> list[Waiver]:
    if not finding.needs_attention:
        return []
    fitting = [waiver for waiver in waivers if _fits(waiver, finding)]
    if whole := [waiver for waiver in fitting if waiver.column is None]:
        return whole
    # Excusing one column must not excuse another that the same finding names.
    by_column = [waiver for waiver in fitting if waiver.column in finding.columns]
    return by_column if {waiver.column for waiver in by_column} == set(finding.columns) else []


def _fits(waiver: Waiver, finding: Finding) -> bool:
    # A waiver may name any sign of a suspicion, but no sign excuses a proof.
    signs = finding.signs if finding.verdict is Verdict.SUSPECT else ()
    checks = [finding.check, *(sign.check for sign in signs)]
    if waiver.check not in checks or waiver.source not in (None, finding.source):
        return False
    if waiver.share is None:
        return True
    unchecked, total = finding.counts.get("unchecked"), finding.counts.get("total")
    if finding.verdict is not Verdict.UNCHECKED or not unchecked or not total:
        return False
    return unchecked / total <= waiver.share


def _inherit(finding: Finding, findings: Sequence[Finding]) -> Finding:
    """Unchecked rows that were waived where they are reported need no second waiver elsewhere."""
    if finding.shown_under:
        hosts = [one for one in findings if finding.check in (sign.check for sign in one.signs)]
        return replace(finding, waived=hosts[0].waived if all(h.waived for h in hosts) else None)
    grounds = [one for one in findings if finding.follows_from in one.columns]
    if grounds and all(ground.waived for ground in grounds):
        return replace(finding, waived=finding.waived or grounds[0].waived)
    if finding.verdict is not Verdict.UNCHECKED:
        return finding
    causes = [
        cause
        for cause in findings
        if cause.check in finding.causes
        and cause.verdict is Verdict.UNCHECKED
        and cause.source == finding.source
    ]
    has_every_cause = causes and {cause.check for cause in causes} == set(finding.causes)
    if has_every_cause and all(cause.waived for cause in causes):
        return replace(finding, waived=finding.waived or causes[0].waived)
    return finding

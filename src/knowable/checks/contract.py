"""What every verdict must rest on. All findings pass through here, whichever check made them."""

from collections.abc import Sequence
from dataclasses import replace

from knowable.errors import CheckError
from knowable.findings import Finding, Text, Verdict, sentences


def enforce(check: str, findings: Sequence[Finding], *, proves: bool) -> list[Finding]:
    """The findings with their counts. A check that has no evidence for its verdict does not get it."""
    if not findings:
        raise CheckError(f"{check} reported nothing, so there is no verdict.")
    findings = [_completed(finding) for finding in findings]
    if not proves and any(finding.verdict is Verdict.VIOLATION for finding in findings):
        raise CheckError(f"{check} claimed a violation that it cannot prove.")
    if any(finding.verdict is Verdict.CLEAR and finding.counts["rows"] for finding in findings):
        raise CheckError(f"{check} called itself clear, and yet counted offending rows.")
    return [_clear_only_if_compared(finding) for finding in findings]


def _completed(finding: Finding) -> Finding:
    """With every count as a plain number, and with what follows from its repair."""
    counts = {"compared": 0, "rows": 0, "entities": 0, **finding.counts}
    verdict, advises, repair = Verdict(finding.verdict), finding.advises, finding.repair
    if repair and verdict in (Verdict.VIOLATION, Verdict.SUSPECT):
        advises = advises or repair.advice
    return replace(
        finding,
        verdict=verdict,
        advises=advises,
        columns=finding.columns or (repair.columns if repair else ()),
        counts={key: int(count) for key, count in counts.items()},
    )


def _clear_only_if_compared(finding: Finding) -> Finding:
    if finding.verdict is not Verdict.CLEAR:
        return finding
    if not finding.counts["compared"]:
        return replace(
            finding,
            verdict=Verdict.UNCHECKED,
            says=Text("There was nothing to compare, so nothing passed."),
            advises=Text("See that the columns which it needs are filled in, and that they match."),
        )
    # A check that does not say how many were unchecked had to compare its whole total.
    rest = finding.counts.get("total", 0) - finding.counts["compared"]
    if left_out := finding.counts.get("unchecked", max(0, rest)):
        caveat = Text("But {n:row} could not be compared.", n=left_out)
        return replace(finding, verdict=Verdict.UNCHECKED, says=sentences(finding.says, caveat))
    return finding

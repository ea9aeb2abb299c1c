"""One cause gives one finding: a column that trips three screens is shown once, with three signs."""

from collections.abc import Sequence
from dataclasses import replace

from knowable.findings.finding import Finding, Verdict
from knowable.findings.values import Name, Text


def merge_signs(findings: Sequence[Finding], precedence: Sequence[str]) -> list[Finding]:
    """Fold each suspect of the checks in `precedence` into an earlier one on the same columns."""
    merged = dict(enumerate(findings))
    about_columns = sorted(
        (place for place, one in merged.items() if one.check in precedence and one.columns),
        key=lambda place: (merged[place].verdict.rank, precedence.index(merged[place].check)),
    )
    hosts: list[int] = []
    for place in about_columns:
        sign = merged[place]
        host = next((at for at in hosts if {*sign.columns} <= {*merged[at].columns}), None)
        if host is None or sign.verdict is not Verdict.SUSPECT:
            if _explains(sign):
                hosts.append(place)
            continue
        merged[host] = replace(merged[host], signs=(*merged[host].signs, sign))
        merged[place] = _pointer(sign, merged[host].check)
    for place, sign in list(merged.items()):
        for at, cause in merged.items():
            if _restates(sign, cause):
                merged[at] = replace(cause, signs=(*cause.signs, sign))
                merged[place] = replace(sign, evidence=(), shown_under=cause.check)
                break
    return list(merged.values())


def merge_later_signs(earlier: Sequence[Finding], later: Sequence[Finding]) -> list[Finding]:
    """What a later audit finds on a column whose making is already convicted is a sign of that."""
    hosts, rest = list(earlier), []
    for sign in later:
        at = next((at for at, host in enumerate(hosts) if _convicts(host, sign)), None)
        if at is not None and sign.needs_attention and not (sign.waived or hosts[at].waived):
            hosts[at] = replace(hosts[at], signs=(*hosts[at].signs, sign))
            sign = replace(sign, shown_under=hosts[at].check, evidence=())
        rest.append(sign)
    return [*hosts, *rest]


def _convicts(host: Finding, sign: Finding) -> bool:
    """Whether `host` is a violation on all the columns of `sign`, and at least as grave."""
    if host.verdict is not Verdict.VIOLATION or host.shown_under:
        return False
    if host.is_minor and not sign.is_minor:
        return False
    return bool(sign.columns) and {*sign.columns} <= {*host.columns}


def _explains(finding: Finding) -> bool:
    """Whether the finding can be the cause of another check's sign on its columns.

    A list of columns that are merely unsorted cannot, nor can a leak that carries no labels.
    """
    found_something = finding.verdict in (Verdict.VIOLATION, Verdict.SUSPECT)
    return found_something and bool(finding.evidence) and not finding.is_minor


def _restates(sign: Finding, host: Finding) -> bool:
    """Whether a suspect holds no more rows than the one that it names as its cause.

    In watched code, whether a proof follows from another that spoils the same score.
    """
    if sign.spoils and host.check in sign.causes:
        return host.verdict is Verdict.VIOLATION and sign.score_location in host.spoils
    return (
        sign.verdict is Verdict.SUSPECT
        and host.verdict in (Verdict.VIOLATION, Verdict.SUSPECT)
        and host.check in sign.causes
        and sign.counts["rows"] <= host.counts["rows"]
    )


def _pointer(sign: Finding, host: str) -> Finding:
    """What is left under a check's own name, so that it is not taken for clear."""
    columns = tuple(map(Name, sign.columns))
    says = Text("Its sign on {columns} is shown under {host}.", columns=columns, host=host)
    return replace(sign, says=says, columns=(), evidence=(), tables={}, shown_under=host)

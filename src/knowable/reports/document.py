"""The JSON report."""

from typing import Any

from knowable.findings import Audit, Disclosure, Finding, Location
from knowable.reports.price import cost_document, price_document
from knowable.reports.summary import caveat, headline

FORMAT = 2


def to_document(audit: Audit, *, show_ids: bool) -> dict[str, Any]:
    view = Disclosure(show_ids=show_ids)
    return {
        "format": FORMAT,
        "verdict": audit.verdict.value,
        "summary": view.words(headline(audit)),
        "study": {
            "question": audit.study.question,
            "claim": audit.study.claim and audit.study.claim.value,
            "boundary": audit.study.moment.boundary.value,
            "rows": audit.rows,
            "entities": audit.entities,
        },
        "watched": {label.lower(): view.words(said) for label, said in audit.watched} or None,
        "examined": dict(audit.examined),
        "findings": [_finding(finding, view) for finding in audit.findings],
        "waivers": [use.waiver.model_dump() | {"matched": use.matched} for use in audit.waivers],
        "moments": _bins_by_moment(audit, view),
        "price": audit.price and price_document(audit.price, view),
        "seed": audit.seed,
        "ask_first": list(audit.ask_first),
        "questions": [view.words(question) for question in audit.questions],
        "notes": [view.words(note) for note in (*audit.notes, *caveat(audit))],
    }


def _bins_by_moment(audit: Audit, view: Disclosure) -> dict[str, dict[str, str]]:
    if not (table := audit.bins_by_moment):
        return {}
    return {
        moment: {view.cell(row[0]): view.cell(row[place]) for row in table.rows}
        for place, moment in enumerate(table.headings[1:], 1)
    }


def _finding(finding: Finding, view: Disclosure) -> dict[str, Any]:
    return {
        "check": finding.check,
        "verdict": finding.verdict.value,
        "severity": finding.severity.value,
        "source": finding.source,
        "columns": list(finding.columns),
        "location": _location(finding.location),
        "score_location": _location(finding.score_location),
        "counts": {name: view.datum(count) for name, count in finding.counts.items()},
        "figures": dict(finding.figures),
        "message": view.words(finding.says),
        "remedy": view.words(finding.advises),
        "cost": finding.cost and cost_document(finding.cost, view),
        "code": finding.code or None,
        "signs": [
            {"check": sign.check, "message": view.words(sign.says)} for sign in finding.signs
        ],
        "shown_under": finding.shown_under,
        "waived": finding.waived,
        "evidence": [
            {
                "title": evidence.title,
                "headings": list(evidence.headings),
                "rows": [[view.datum(value) for value in row] for row in evidence.rows],
            }
            for evidence in finding.evidence
        ],
    }


def _location(location: Location | None) -> dict[str, Any] | None:
    if not location:
        return None
    return {"file": location.file, "line": location.line, "cell": location.cell}

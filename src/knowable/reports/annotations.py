"""The report as GitHub Actions workflow commands, which annotate lines in a pull request."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from knowable.findings import Audit, Disclosure, Finding, Location, Text, Verdict
from knowable.reports.page import printable
from knowable.reports.price import cost_in_words, price_headline
from knowable.reports.summary import grouped, headline, loud, stale_waivers


def to_annotations(audit: Audit, *, show_ids: bool = False, strict: bool = False) -> str:
    """One line for each finding that needs attention, and a last one for the verdict.

    A finding is an error if it fails the job, and otherwise a warning.
    """
    view = Disclosure(show_ids=show_ids)
    lines = []
    for heading, finding in grouped(loud(audit)):
        level = "warning" if finding.verdict is Verdict.SUSPECT and not strict else "error"
        place = _place(finding.location or finding.score_location)
        title = f"{finding.verdict.capitalize()}: {heading}"
        lines.append(_command(level, place | {"title": title}, list(_paragraphs(finding, view))))
    closing = [headline(audit), *stale_waivers(audit), *audit.questions, *audit.notes]
    if audit.price:
        closing.insert(1, price_headline(audit.price))
    title = f"knowable: {audit.verdict}"
    lines.append(_command("notice", {"title": title}, list(map(view.words, closing))))
    return "\n".join(lines)


def _paragraphs(finding: Finding, view: Disclosure) -> Iterator[str]:
    yield view.words(finding.says)
    if finding.cost:
        yield view.words(Text("Cost: {cost}", cost=cost_in_words(finding.cost)))
    if finding.advises:
        yield view.words(Text("Remedy: {remedy}", remedy=finding.advises))
    yield from (f"    {line}" for line in finding.code.splitlines())


def _place(location: Location | None) -> dict[str, str]:
    if not (location and location.file):
        return {}
    file = location.file
    # GitHub wants the path from the top of the repository, wherever the step is run.
    workspace = os.environ.get("GITHUB_WORKSPACE")
    if workspace and location.path and location.path.is_relative_to(Path(workspace).resolve()):
        file = location.path.relative_to(Path(workspace).resolve()).as_posix()
    # A cell's line is no line of the notebook's file. The title names the cell.
    return {"file": file, "line": str(location.line if location.cell is None else 1)}


def _command(level: str, properties: Mapping[str, str], paragraphs: list[str]) -> str:
    """Users' text is escaped, so that it can neither end the command nor start another."""
    listed = ",".join(
        f"{key}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    )
    return f"::{level} {listed}::" + "%0A".join(map(_escaped, paragraphs))


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25")

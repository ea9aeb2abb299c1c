"""What a repair changed, and what it could not."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from knowable.findings import Disclosure, Finding, Name, Text, Verdict, sentences
from knowable.findings.small_cells import redacted_finding
from knowable.reports import Report, summary
from knowable.reports.page import Page
from knowable.reports.text import NextStep, next_step_lines
from knowable.study import Study
from knowable.workflows.mending import Mend

from .rounds import Round


@dataclass(frozen=True, repr=False)
class Repaired:
    """The study that `repair` made, with its audit."""

    study: Study
    report: Report
    """The audit of the repaired study."""
    mended: tuple[Finding, ...]
    """The findings that were repaired, and that the audit no longer makes."""
    left: tuple[tuple[Finding, Text], ...]
    """The findings of `report` that need attention, each with what to do."""
    changes: tuple[Text, ...]
    notes: tuple[Text, ...]
    written: tuple[Path, ...]
    _examples: Callable[[], Any]

    @cached_property
    def examples(self) -> Any:
        """The repaired examples, as the kind of frame that was given, or else as an Arrow table."""
        return self._examples()

    def to_dict(self, *, show_ids: bool = False) -> dict[str, Any]:
        """The summary as the command prints it in JSON."""
        view = Disclosure(show_ids=show_ids)

        def subject(finding: Finding) -> dict[str, Any]:
            place = {"source": finding.source, "columns": list(finding.columns)}
            return {"check": finding.check, "verdict": finding.verdict.value, **place}

        return {
            "format": 1,
            "verdict": self.report.verdict.value,
            "changes": list(map(view.words, self.changes)),
            "mended": list(map(subject, self.mended)),
            "left": [subject(finding) | {"why": view.words(why)} for finding, why in self.left],
            "notes": list(map(view.words, self.notes)),
            "written": list(map(str, self.written)),
            "audit": self.report.to_dict(show_ids=show_ids),
        }

    def to_text(self, width: int = 100, steps: Sequence[NextStep] = ()) -> str:
        page = Page(width)
        says = Text("After the repair" if self.changes else "Nothing was changed")
        opening = Text("{says}: {headline}", says=says, headline=summary.headline(self.report))
        left = (
            Text(
                "{title} ({verdict}): {says}",
                title=summary.title(finding),
                verdict=finding.verdict.value,
                says=sentences(finding.says, why),
            )
            for finding, why in self.left
        )
        lines = [
            *page.wrap(opening, f"{self.report.verdict.upper()}  "),
            *page.section("Changed", self.changes),
            *page.section("Mended", (summary.title(one) for one in self.mended)),
            *page.section("Not mended", left),
            *page.section("Notes", self.notes),
            *page.section("Ask first", self.report.questions),
            *page.section("Wrote", map(str, self.written)),
            *next_step_lines(steps, page),
        ]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.to_text()


def changes_made(done: Round) -> Iterator[Text]:
    changes = done.changes
    for name in (*changes.rebuilt, *changes.refitted):
        new = changes.rebuilt.get(name) or changes.refitted[name]
        yield Text("{name} is now {what}.", name=Name(name), what=new.says)
    if plain := tuple(Name(name) for name, why in changes.dropped.items() if not why):
        yield Text("{names} {names:is|are} left out.", names=plain)
    for name, why in changes.dropped.items():
        if why:
            yield Text("{name} is left out, since {why}.", name=Name(name), why=why)
    for source in changes.whole_records:
        says = 'The source {name} has the role "history", so the features are verified against it.'
        yield Text(says, name=Name(source))
    if aside := int(np.sum(~done.kept)):
        found_by = (m.finding.check for m in done.mending.mends if m.changes.set_aside is not None)
        reasons = list(dict.fromkeys(found_by))
        if done.mending.for_the_split.set_aside is not None:
            reasons.append("being made from the old training rows")
        yield Text("{n:row} {n:is|are} set aside, for {why}.", n=aside, why=tuple(reasons))
    if done.sides and done.sides.says:
        yield done.sides.says


def remarks(rounds: Sequence[Round], study: Study) -> Iterator[Text]:
    first = rounds[0].mending.data
    yield from (note for done in rounds for note in done.changes.notes)
    if study.claim and not first.study.claim:
        says = "The claim {claim} was assumed, and is now in the study. Correct it if it is wrong."
        yield Text(says, claim=study.claim.value)
    if first.split and any(done.sides for done in rounds):
        yield Text(
            "Whatever else was fitted or chosen on the old training rows must be done again."
        )
    if not study.examples.split:
        yield Text("The study has no split, so none was examined. knowable split makes one.")


def mended(rounds: Sequence[Round], report: Report) -> Iterator[Finding]:
    """A finding counts as mended only if the audit of the result bears that out."""
    still_open = [one for one in report.standing if one.needs_attention]

    def stands(mend: Mend) -> bool:
        finding = mend.finding
        # Any feature that is not verified may be another that read those records.
        if mend.changes.whole_records and any("record-times" in one.topics for one in still_open):
            return True
        return any(_is_the_same(finding, other) for other in still_open)

    mends = (mend for done in rounds for mend in done.mending.mends if mend.finding.check)
    found = {m.finding.subject: m.finding for m in mends if not m.obstacle and not stands(m)}
    return (redacted_finding(one) if report.study.private else one for one in found.values())


def left(rounds: Sequence[Round], report: Report) -> Iterator[tuple[Finding, Text]]:
    mends = (mend for done in rounds for mend in done.mending.mends)
    obstacles = {mend.finding.subject: mend.obstacle for mend in mends}
    features = {feature.name for feature in report.details.features}
    for finding in summary.loud(report):
        if finding.shown_under:
            continue
        why = obstacles.get(finding.subject)
        is_untried = finding.repair and finding.subject not in obstacles
        if is_untried and finding.verdict is Verdict.SUSPECT:
            is_of_features = not features.isdisjoint(finding.columns)
            option = "--accept COLUMN or --suspects" if is_of_features else "--suspects"
            why = Text(f"If it is a leak, repair with {option}.")
        yield finding, sentences(why, finding.advises)


def _is_the_same(finding: Finding, other: Finding) -> bool:
    if finding.check != other.check or other.source not in (None, finding.source):
        return False
    return not (finding.columns and other.columns) or bool({*finding.columns} & {*other.columns})

"""The report for a terminal, short or in full. Colour only repeats what the words say."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from knowable.findings import Audit, Finding, Text, Value, Verdict, sentences
from knowable.findings.scores import Price
from knowable.reports.page import Page, printable
from knowable.reports.price import (
    cost_in_words,
    price_cautions,
    price_headline,
    price_remarks,
    price_tables,
)
from knowable.reports.summary import (
    caveat,
    coverage,
    grouped,
    headline,
    is_echo,
    loud,
    specification,
    stale_waivers,
    title,
    undeclared_split,
    unlocks,
    waiver,
)

Paint = Callable[[str, Verdict], str]

# A clear report fits a terminal of the usual 24 lines, with the command above it and the prompt below.
_LINES_IF_CLEAR = 20
# The short report shows this many findings in full, and names the others.
_FINDINGS_IN_FULL = 8
# Enough rows of a finding's evidence to see what it means.
_EVIDENCE_ROWS = 3
# Where so few checks were clear, as in a probe, what each of them covers is the heart of the report.
_FEW_CLEAR = 3
_LABEL_WIDTH = 10


class NextStep(NamedTuple):
    purpose: str
    command: str


class _Layout(NamedTuple):
    """How much a short report shows."""

    steps: Sequence[NextStep]
    has_tables: bool
    remarks: int


def unpainted(text: str, _: Verdict) -> str:
    return text


class Terminal:
    """Lays one audit out as lines."""

    def __init__(self, audit: Audit, width: int = 100, paint: Paint = unpainted) -> None:
        self._audit, self._page, self._paint = audit, Page(width), paint

    def short(self, steps: Sequence[NextStep], how_to_see_more: str) -> str:
        """The verdict with what it covers, the findings, and what to do next."""
        remarks = self._remarks()
        # A clear report that is too long loses its second step, its price's table, and then remarks.
        layouts = [_Layout(steps, True, len(remarks)), _Layout(steps[:1], True, len(remarks))]
        layouts += [_Layout(steps[:1], False, count) for count in range(len(remarks), -1, -1)]
        for layout in layouts:
            lines = list(self._short(layout, remarks, how_to_see_more))
            if self._audit.verdict is not Verdict.CLEAR or len(lines) <= _LINES_IF_CLEAR:
                break
        return "\n".join(lines)

    def of_failure(self) -> str:
        """Every finding in full, and no more, for an exception, whose reader cannot ask again."""
        lines = [*self._opening(), *self._whole_findings()]
        lines += self._why_not_run()
        lines += self._page.section("Notes", (*self._audit.notes, *stale_waivers(self._audit)))
        return "\n".join(lines)

    def in_full(self, steps: Sequence[NextStep] = ()) -> str:
        """With all evidence, every check that was clear or did not run, and every note."""
        audit, page = self._audit, self._page
        lines = [*self._opening(), *self._whole_findings()]
        if audit.bins_by_moment:
            lines += ("", "Moments", *page.table(audit.bins_by_moment))
        if audit.price:
            lines += self._price(audit.price, in_full=True)
        lines += page.section("Waived", map(waiver, self._waived()))
        lines += self._listed("Clear", (f for f in audit.standing if f.verdict is Verdict.CLEAR))
        lines += self._listed("Unchecked, for the same reason", self._echoes())
        lines += self._not_run()
        lines += page.section(
            "Notes", (*undeclared_split(audit), *audit.notes, *stale_waivers(audit))
        )
        lines += page.section("Ask first", caveat(audit))
        lines += next_step_lines(steps, page)
        return "\n".join(lines)

    def _short(
        self, layout: _Layout, remarks: Sequence[tuple[str, Text]], how_to_see_more: str
    ) -> Iterator[str]:
        audit, page = self._audit, self._page
        yield from self._opening()
        findings = list(grouped(loud(audit)))
        for heading, finding in findings[:_FINDINGS_IN_FULL]:
            yield from self._finding(heading, _with_little_evidence(finding))
        further = findings[_FINDINGS_IN_FULL:]
        named = (Text("{verdict} {names}", verdict=f.verdict.upper(), names=h) for h, f in further)
        yield from page.section("Further findings", named)
        yield from self._why_not_run()
        if audit.bins_by_moment and audit.verdict is not Verdict.CLEAR:
            yield from ("", "Moments", *page.table(audit.bins_by_moment))
        if audit.price:
            yield from self._price(audit.price, in_full=False, tables=layout.has_tables)
        if layout.remarks and (findings or audit.price):
            yield ""
        for label, text in remarks[: layout.remarks]:
            yield from self._labelled(label, text)
        yield from next_step_lines(layout.steps, page)
        yield ""
        yield from page.wrap(self._rest(len(remarks) - layout.remarks, how_to_see_more))

    def _whole_findings(self) -> Iterator[str]:
        for heading, finding in grouped(loud(self._audit)):
            yield from self._finding(heading, finding)

    def _why_not_run(self) -> Iterator[str]:
        """Where that is the reason for the verdict."""
        if self._audit.demanded or self._audit.nothing_ran:
            yield from self._not_run()

    def _not_run(self) -> Iterator[str]:
        skipped = (f for f in self._audit.findings if f.verdict is Verdict.SKIPPED)
        yield from self._listed("Not applicable", (f for f in skipped if not f.unlocked_by))
        yield from self._page.section("Not run", unlocks(self._audit))

    def _opening(self) -> Iterator[str]:
        audit = self._audit
        yield from self._under_verdict(audit.verdict, headline(audit))
        yield ""
        for label, text in specification(audit):
            yield from self._labelled(label, text)
        # A clear report's headline has said so already.
        if audit.verdict is not Verdict.CLEAR and not audit.nothing_ran:
            yield from self._labelled("Covers", coverage(audit))

    def _remarks(self) -> list[tuple[str, Text]]:
        """What the short report says beside its findings. What a reader can least spare comes first."""
        audit = self._audit
        remarks = [("Note", note) for note in (*undeclared_split(audit), *stale_waivers(audit))]
        remarks += [("Waived", _titled(title(f), f.waived)) for f in self._waived()]
        if echoes := tuple(map(title, self._echoes())):
            remarks.append(("Unchecked", Text("For the same reason: {names}.", names=echoes)))
        clear = [f for f in audit.standing if f.verdict is Verdict.CLEAR and not f.shown_under]
        if len(clear) <= _FEW_CLEAR:
            remarks += [("Clear", _titled(title(f), f.says)) for f in clear]
        elif not audit.questions:
            # A question names the column behind a very high score, and so says more than this advice.
            remarks += [("Ask first", sentences(f.says, f.advises)) for f in clear if f.advises]
        remarks += [("Ask first", question) for question in caveat(audit)]
        remarks += [("Note", note) for note in audit.notes]
        return remarks

    def _rest(self, remarks_left_out: int, how_to_see_more: str) -> Text:
        findings = self._audit.findings
        ran = {f.check for f in findings if f.verdict is not Verdict.SKIPPED}
        not_run = {f.check for f in findings} - ran
        rest = []
        if any(finding.evidence for finding in loud(self._audit)):
            rest.append(Text("all the evidence"))
        if remarks_left_out:
            rest.append(Text("{n:further note}", n=remarks_left_out))
        if not_run:
            rest.append(Text("why {n:check} did not run", n=len(not_run)))
        return Text("{how} shows {rest}.", how=how_to_see_more, rest=tuple(rest) or "each check")

    def _price(self, price: Price, *, in_full: bool, tables: bool = True) -> Iterator[str]:
        yield from ("", "Price")
        for table in price_tables(price, in_full=in_full) if tables else ():
            yield from (*self._page.table(table), "")
        remarks = price_remarks(price) if in_full else price_cautions(price, has_room=tables)
        for remark in (price_headline(price), *remarks):
            yield from self._page.wrap(remark, "  ", hang=4)

    def _finding(self, heading: str, finding: Finding) -> Iterator[str]:
        page = self._page
        yield ""
        yield from self._under_verdict(finding.verdict, heading)
        yield from page.wrap(finding.says, "  ")
        if finding.cost:
            yield from page.wrap(cost_in_words(finding.cost), "  Cost: ")
        for sign in finding.signs:
            also = Text("Also {check}: {says}", check=sign.check, says=sign.says)
            yield from page.wrap(also, "  ", hang=4)
        for evidence in finding.evidence:
            yield ""
            yield from page.table(evidence)
        if finding.advises:
            if finding.evidence:
                yield ""
            yield from page.wrap(finding.advises, "  Remedy: ")
        if finding.code:
            yield ""
            yield from (f"    {printable(line)}" for line in finding.code.splitlines())

    def _under_verdict(self, verdict: Verdict, text: str | Text) -> Iterator[str]:
        word = verdict.upper()
        first, *rest = self._page.wrap(text, f"{word}  ")
        yield from (self._paint(word, verdict) + first.removeprefix(word), *rest)

    def _labelled(self, label: str, text: Text) -> list[str]:
        return self._page.wrap(text, label.ljust(_LABEL_WIDTH))

    def _listed(self, heading: str, findings: Iterable[Finding]) -> Iterator[str]:
        items = (_titled(names, finding.says) for names, finding in grouped(findings))
        return self._page.section(heading, items)

    def _waived(self) -> list[Finding]:
        return [f for f in self._audit.findings if f.waived and not f.shown_under]

    def _echoes(self) -> list[Finding]:
        return [f for f in self._audit.standing if is_echo(f, self._audit)]


def next_step_lines(steps: Sequence[NextStep], page: Page) -> Iterator[str]:
    """A command has a line to itself and is never wrapped, so that it can be pasted."""
    for place, step in enumerate(steps):
        if place == 0:
            yield ""
        yield from page.wrap(f"{step.purpose}:", ("Next" if place == 0 else "").ljust(_LABEL_WIDTH))
        yield " " * (_LABEL_WIDTH + 2) + printable(step.command)


def _titled(heading: str, says: Value) -> Text:
    return Text("{heading}: {says}", heading=heading, says=says)


def _with_little_evidence(finding: Finding) -> Finding:
    first = tuple(replace(one, rows=one.rows[:_EVIDENCE_ROWS]) for one in finding.evidence[:1])
    return replace(finding, evidence=first)

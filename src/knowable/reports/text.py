"""The report for a terminal. Colour only repeats what the words say."""

from collections.abc import Callable, Iterable, Iterator

from knowable.findings import Audit, Finding, Text, Verdict
from knowable.reports.page import Page, printable
from knowable.reports.price import cost_in_words, price_headline, price_remarks, price_tables
from knowable.reports.summary import (
    caveat,
    grouped,
    headline,
    is_echo,
    loud,
    specification,
    stale_waivers,
    unlocks,
    waiver,
)

Paint = Callable[[str, Verdict], str]


def to_text(audit: Audit, width: int = 100, paint: Paint = lambda text, _: text) -> str:
    return "\n".join(_lines(audit, Page(width), paint))


def _lines(audit: Audit, page: Page, paint: Paint) -> Iterator[str]:
    def labelled(verdict: Verdict, text: str | Text) -> Iterator[str]:
        first, *rest = page.wrap(text, f"{verdict.upper()}  ")
        yield from (paint(verdict.upper(), verdict) + first.removeprefix(verdict.upper()), *rest)

    def brief(heading: str, findings: Iterable[Finding]) -> Iterator[str]:
        items = (
            Text("{names}: {says}", names=names, says=one.says) for names, one in grouped(findings)
        )
        return page.section(heading, items)

    yield from labelled(audit.verdict, headline(audit))
    yield ""
    for label, text in specification(audit):
        yield from page.wrap(text, f"{label:<10}")
    for heading, finding in grouped(loud(audit)):
        yield ""
        yield from labelled(finding.verdict, heading)
        yield from finding_lines(finding, page)
    if audit.bins_by_moment:
        yield from ("", "Moments", *page.table(audit.bins_by_moment))
    if audit.price:
        yield from ("", "Price")
        for table in price_tables(audit.price):
            yield from (*page.table(table), "")
        for remark in (price_headline(audit.price), *price_remarks(audit.price)):
            yield from page.wrap(remark, "  ", hang=4)
    yield from page.section(
        "Waived", (waiver(f) for f in audit.findings if f.waived and not f.shown_under)
    )
    yield from brief("Clear", (f for f in audit.standing if f.verdict is Verdict.CLEAR))
    yield from brief(
        "Unchecked, for the same reason", (f for f in audit.standing if is_echo(f, audit))
    )
    skipped = (finding for finding in audit.findings if finding.verdict is Verdict.SKIPPED)
    yield from brief("Not applicable", (finding for finding in skipped if not finding.unlocked_by))
    yield from page.section("Not run", unlocks(audit))
    yield from page.section("Notes", (*audit.notes, *stale_waivers(audit)))
    yield from page.section("Ask first", caveat(audit))


def finding_lines(finding: Finding, page: Page) -> Iterator[str]:
    yield from page.wrap(finding.says, "  ")
    if finding.cost:
        yield from page.wrap(cost_in_words(finding.cost), "  Cost: ")
    for sign in finding.signs:
        yield from page.wrap(
            Text("Also {check}: {says}", check=sign.check, says=sign.says), "  ", hang=4
        )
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

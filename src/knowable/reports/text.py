"""The report for a terminal. Colour only repeats what the words say."""

import textwrap
from collections.abc import Callable, Iterable, Iterator

from knowable.findings import Audit, Disclosure, Evidence, Figure, Finding, Share, Verdict
from knowable.reports.summary import caveat, headline, specification, stale_waivers, title, unlocks

Paint = Callable[[str, Verdict], str]

_WIDEST_CELL = 48


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that a terminal obeys none."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def to_text(audit: Audit, width: int = 100, paint: Paint = lambda text, _: text) -> str:
    return "\n".join(Page(Disclosure(show_ids=True), width, paint).report(audit))


class Page:
    def __init__(self, view: Disclosure, width: int, paint: Paint) -> None:
        self._view, self._width, self._paint = view, width, paint

    def report(self, audit: Audit) -> Iterator[str]:
        words = self._view.words
        yield from self._labelled(audit.verdict, words(headline(audit)))
        yield ""
        for label, text in specification(audit):
            yield from self.wrap(words(text), f"{label:<10}")
        quiet = (Verdict.CLEAR, Verdict.SKIPPED)
        loud = (f for f in audit.standing if f.verdict not in quiet and not _is_echo(f, audit))
        for heading, finding in self._once(loud):
            yield ""
            yield from self.finding(finding, heading)
        yield from self._list(
            "Waived", (self._waived(f) for f in audit.findings if f.waived and not f.shown_under)
        )
        yield from self._brief("Clear", (f for f in audit.standing if f.verdict is Verdict.CLEAR))
        echoes = (finding for finding in audit.standing if _is_echo(finding, audit))
        yield from self._brief("Unchecked, for the same reason", echoes)
        aside = (f for f in audit.findings if f.verdict is Verdict.SKIPPED and not f.unlocked_by)
        yield from self._brief("Not applicable", aside)
        yield from self._list(
            "Not run",
            (f"Declare {what} for {', '.join(names)}." for what, names in unlocks(audit).items()),
        )
        yield from self._list("Notes", map(words, (*audit.notes, *stale_waivers(audit))))
        yield from self._list("Ask first", map(words, caveat(audit)))

    def finding(self, finding: Finding, heading: str) -> Iterator[str]:
        yield from self._labelled(finding.verdict, heading)
        yield from self.wrap(self._view.words(finding.says), "  ")
        for sign in finding.signs:
            yield from self.wrap(f"Also {sign.check}: {self._view.words(sign.says)}", "  ")
        for evidence in finding.evidence:
            yield ""
            yield from self.table(evidence)
        if finding.advises:
            yield from [""] * bool(finding.evidence)
            yield from self.wrap(self._view.words(finding.advises), "  Remedy: ")

    def table(self, evidence: Evidence) -> Iterator[str]:
        from rich.cells import cell_len

        cells = [evidence.headings, *([*map(self._view.cell, row)] for row in evidence.rows)]
        texts = [[_clip(printable(cell)) for cell in row] for row in cells]
        widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
        numeric = [
            any(isinstance(row[place], int | Share | Figure) for row in evidence.rows)
            for place in range(len(widths))
        ]
        yield f"  {printable(evidence.title)}:"
        for row in texts:
            padded = []
            for cell, width, right in zip(row, widths, numeric, strict=True):
                padding = " " * (width - cell_len(cell))
                padded.append(padding + cell if right else cell + padding)
            yield ("    " + "  ".join(padded)).rstrip()

    def wrap(self, text: str, lead: str = "", hang: int | None = None) -> list[str]:
        return textwrap.wrap(
            printable(text),
            self._width,
            initial_indent=lead,
            subsequent_indent=" " * (len(lead) if hang is None else hang),
            break_on_hyphens=False,
            break_long_words=False,
        )

    def _labelled(self, verdict: Verdict, text: str) -> Iterator[str]:
        label = verdict.upper()
        first, *rest = self.wrap(text, f"{label}  ")
        yield self._paint(label, verdict) + first.removeprefix(label)
        yield from rest

    def _waived(self, finding: Finding) -> str:
        says = self._view.words(finding.says)
        return f"{title(finding)} ({finding.verdict}): {says} Waived because: {finding.waived}"

    def _brief(self, heading: str, findings: Iterable[Finding]) -> Iterator[str]:
        items = (f"{names}: {self._view.words(one.says)}" for names, one in self._once(findings))
        return self._list(heading, items)

    def _once(self, findings: Iterable[Finding]) -> Iterator[tuple[str, Finding]]:
        """Findings that say the very same thing, as one, under all of their titles."""
        alike: dict[tuple[object, ...], list[Finding]] = {}
        for finding in findings:
            if not finding.shown_under:
                said = (finding.verdict, finding.message, finding.evidence and id(finding))
                alike.setdefault(said, []).append(finding)
        return ((", ".join(map(title, same)), same[0]) for same in alike.values())

    def _list(self, heading: str, items: Iterable[str]) -> Iterator[str]:
        if lines := [line for item in items for line in self.wrap(item, "  ", hang=4)]:
            yield from ("", heading, *lines)


def _is_echo(finding: Finding, audit: Audit) -> bool:
    """Whether the finding is unchecked only for a cause that the report shows elsewhere."""
    shown = {other.check for other in audit.standing if other.verdict is Verdict.UNCHECKED}
    return (
        finding.verdict is Verdict.UNCHECKED and bool(finding.causes) and {*finding.causes} <= shown
    )


def _clip(cell: str) -> str:
    return cell if len(cell) <= _WIDEST_CELL else f"{cell[: _WIDEST_CELL - 3]}..."

"""The result of an audit, with its outputs."""

import os
from pathlib import Path
from typing import Any

from knowable.errors import LeakError
from knowable.findings import Audit
from knowable.output import replacing
from knowable.reports.document import to_document
from knowable.reports.text import Terminal


class Report(Audit):
    """What an audit found. It is a value: showing it runs no query and reads no file.

    `report["late-events"]` is that check's gravest finding. In a notebook it shows itself.
    """

    def to_dict(self, *, show_ids: bool = False) -> dict[str, Any]:
        """The JSON report. It travels, so it holds aliases and relative times unless asked."""
        return to_document(self, show_ids=show_ids)

    def to_text(self, *, verbose: bool = False, width: int = 100) -> str:
        """The report as the terminal shows it. If `verbose`, it has every check and all evidence."""
        terminal = Terminal(self, width)
        return terminal.in_full() if verbose else terminal.short((), "to_text(verbose=True)")

    def to_markdown(self, *, show_ids: bool = False) -> str:
        """The write-up for a paper or a review."""
        from knowable.reports.writeup import to_markdown

        return to_markdown(self, show_ids=show_ids)

    def to_html(self, file: str | os.PathLike[str] | None = None, *, show_ids: bool = False) -> str:
        """One offline page, which is also written to `file` if that is given."""
        from knowable.reports.html import to_html

        page = to_html(self, show_ids=show_ids)
        if file is not None:
            with replacing(Path(file), self.is_input) as draft:
                draft.write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        from knowable.reports.html import to_html

        return to_html(self, show_ids=True, whole_page=False)

    def write_evidence(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write each finding's offending rows and entities as CSV, with real identifiers."""
        from knowable.reports.evidence import write_evidence

        return write_evidence(self, Path(folder))

    def raise_for_leaks(self, *, strict: bool = False) -> None:
        """Raise `LeakError` on a violation or unchecked rows; if `strict`, on a suspect too."""
        if self.exit_code(strict=strict):
            raise LeakError(Terminal(self).of_failure())

    def __repr__(self) -> str:
        return self.to_text()

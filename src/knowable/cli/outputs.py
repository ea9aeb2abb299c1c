"""The options that say what a command prints, and the printing of a report."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from knowable.cli.help import CHECKS, OUTPUT
from knowable.cli.terminal import paint, width

if TYPE_CHECKING:
    from knowable.reports import Report
    from knowable.reports.text import NextStep


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class ReportFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    GITHUB = "github"


TableOutput = Annotated[
    Path,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="CSV, TSV, Parquet or Arrow. To split images into links, a folder.",
    ),
]
_printing = partial(Option, rich_help_panel=OUTPUT)
ShowIds = Annotated[
    bool, _printing("--show-ids", help="Put real identifiers and dates in outputs that travel.")
]
Verbose = Annotated[
    bool, _printing("--verbose", "-v", help="Show all evidence, and each check's result.")
]
Strict = Annotated[
    bool, Option("--strict", help="Exit 1 on a suspect too.", rich_help_panel=CHECKS)
]
EvidenceFolder = Annotated[
    Path | None, _printing(metavar="DIR", help="Write all offending rows here, as CSV.")
]
ReportFormatted = Annotated[
    ReportFormat,
    _printing("--format", help="What goes to stdout. github annotates a pull request."),
]
Html = Annotated[Path | None, _printing(metavar="FILE", help="Also write the report as one page.")]
Formatted = Annotated[Format, _printing("--format", help="What goes to stdout.")]


@dataclass(frozen=True)
class Showing:
    """How a command was asked to show its report."""

    form: ReportFormat = ReportFormat.TEXT
    verbose: bool = False
    html: Path | None = None
    show_ids: bool = False
    evidence: Path | None = None
    strict: bool = False

    @property
    def needs_details(self) -> bool:
        return bool(self.html) or self.form is ReportFormat.MARKDOWN

    def render(self, report: "Report", steps: "Callable[[], Sequence[NextStep]]" = list) -> str:
        """Write the files that were asked for, and return what goes to stdout."""
        from knowable.reports.annotations import to_annotations
        from knowable.reports.text import Terminal

        if self.evidence:
            report.write_evidence(self.evidence)
        if self.html:
            report.to_html(self.html, show_ids=self.show_ids)
        if self.form is ReportFormat.MARKDOWN:
            return report.to_markdown(show_ids=self.show_ids).rstrip()
        if self.form is ReportFormat.JSON:
            return as_json(report.to_dict(show_ids=self.show_ids))
        if self.form is ReportFormat.GITHUB:
            return to_annotations(report, show_ids=self.show_ids, strict=self.strict)
        terminal = Terminal(report, width(), paint)
        return terminal.in_full(steps()) if self.verbose else terminal.short(steps(), "--verbose")


def as_json(document: object) -> str:
    return json.dumps(document, indent=2, allow_nan=False)

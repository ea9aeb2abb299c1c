"""The options that say what a command prints, and the printing of a report."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from knowable.cli.terminal import paint, width

if TYPE_CHECKING:
    from knowable.reports import Report


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class ReportFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


TableOutput = Annotated[
    Path,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="CSV, TSV, Parquet or Arrow. To split images into links, a folder.",
    ),
]
ShowIds = Annotated[
    bool, Option("--show-ids", help="Put real identifiers and dates in outputs that travel.")
]
Strict = Annotated[bool, Option("--strict", help="Exit 1 on a suspect too.")]
EvidenceFolder = Annotated[
    Path | None, Option(metavar="DIR", help="Write all offending rows here, as CSV.")
]
ReportFormatted = Annotated[ReportFormat, Option("--format", help="What goes to stdout.")]
Html = Annotated[Path | None, Option(metavar="FILE", help="Also write the report as one page.")]
Formatted = Annotated[Format, Option("--format", help="What goes to stdout.")]


def needs_details(form: ReportFormat, html: Path | None) -> bool:
    return bool(html) or form is ReportFormat.MARKDOWN


def render(report: "Report", form: ReportFormat, html: Path | None, show_ids: bool) -> str:
    if html:
        report.to_html(html, show_ids=show_ids)
    if form is ReportFormat.MARKDOWN:
        return report.to_markdown(show_ids=show_ids).rstrip()
    return (
        as_json(report.to_dict(show_ids=show_ids)) if form is ReportFormat.JSON else as_text(report)
    )


def as_text(report: "Report") -> str:
    from knowable.reports.text import to_text

    return to_text(report, width(), paint)


def as_json(document: object) -> str:
    return json.dumps(document, indent=2, allow_nan=False)

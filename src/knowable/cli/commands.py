"""The commands."""

import json
import shlex
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import knowable
from knowable.cli.options import with_study_options
from knowable.cli.terminal import paint, width, working

if TYPE_CHECKING:
    from knowable.reports import Report

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


StudyOrTable = Annotated[
    Path, typer.Argument(metavar="STUDY|TABLE", help="A study file (.toml), or a table.")
]
Checks = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Checks or families.")]
Formatted = Annotated[Format, typer.Option("--format", help="What goes to stdout.")]


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"knowable {knowable.__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Tell whether a predictive study's score can be believed. Start with: knowable demo"""


@app.command()
@with_study_options
def audit(
    source: StudyOrTable,
    declared: dict[str, Any],
    only: Checks = None,
    skip: Checks = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on a suspect too.")] = False,
    form: Formatted = Format.TEXT,
    show_ids: Annotated[
        bool, typer.Option("--show-ids", help="Put real identifiers and dates in the JSON.")
    ] = False,
    evidence: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write all offending rows here, as CSV.")
    ] = None,
) -> None:
    """Hold the data and the split against the study.

    Exits 0 if clear or only suspect, 1 on a violation, 2 on an error, and 3 if some rows could not
    be checked.
    """
    with working():
        report = knowable.audit(source, only=only or (), skip=skip or (), **declared)
        if evidence:
            report.write_evidence(evidence)
        shown = _json(report.to_dict(show_ids=show_ids)) if form is Format.JSON else _text(report)
    typer.echo(shown)
    raise typer.Exit(report.exit_code(strict=strict))


@app.command()
@with_study_options
def init(
    table: Annotated[Path, typer.Argument(metavar="TABLE")],
    declared: dict[str, Any],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write it here, not to stdout."),
    ] = None,
) -> None:
    """Draft a commented study file from a table."""
    with working():
        draft = knowable.init(table, output, **declared)
    written = f"Wrote {output}. Correct it, then run: knowable audit {shlex.quote(str(output))}\n"
    typer.echo(written if output else draft.encode(), nl=False)


@app.command()
def demo(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("knowable-demo")) -> None:
    """Write a leaky study and its repaired twin, and audit the leaky one."""
    with working():
        shown = _text(knowable.demo(folder))
    typer.echo(shown)
    typer.echo(f"\nThat was {folder / 'leaky.toml'}, an invented study. To see it repaired, run:")
    typer.echo(f"  knowable audit {shlex.quote(str(folder / 'repaired.toml'))}")


@app.command()
def explain(check: Annotated[str | None, typer.Argument(metavar="[CHECK]")] = None) -> None:
    """List the checks, or explain one."""
    with working():
        shown = knowable.explain(check)
    typer.echo(shown)


def _text(report: "Report") -> str:
    from knowable.reports.text import to_text

    return to_text(report, width(), paint)


def _json(document: object) -> str:
    return json.dumps(document, indent=2, allow_nan=False)

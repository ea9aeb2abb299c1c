"""The commands that show or explain something."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import knowable
from knowable.cli.options import (
    StudyOrTable,
)
from knowable.cli.outputs import (
    ShowIds,
    Showing,
    Verbose,
)
from knowable.cli.terminal import width, working


def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]")] = Path("knowable-demo"),
    scans: Annotated[
        bool, Option("--scans", help="Also write a folder of images, and audit that instead.")
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Write invented data with leaks, to try the other commands on."""
    from knowable.cli.next_steps import after_demo

    with working():
        report = knowable.demo(folder, scans=scans)
        shown = Showing(verbose=verbose).render(report, lambda: after_demo(folder, scans=scans))
    typer.echo(shown)


def explain(check: Annotated[str | None, Argument(metavar="[CHECK]")] = None) -> None:
    """List the checks, or explain one."""
    with working():
        shown = knowable.explain(check)
    typer.echo(shown)


def timeline(
    study: Annotated[Path, Argument(metavar="STUDY")],
    entity: Annotated[str | None, Option(metavar="ID", help="Draw this one's examples.")] = None,
    count: Annotated[int, Option(min=1, max=50, metavar="N", help="How many of the worst.")] = 5,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Also write SVG or PNG.")
    ] = None,
    show_ids: ShowIds = False,
) -> None:
    """Draw a few examples against their moment and horizon."""
    with working():
        shown = knowable.timeline(study, entity, output, count=count, show_ids=show_ids).to_text(
            width()
        )
    typer.echo(shown)


def sql(
    source: StudyOrTable,
    declared: dict[str, Any],
    dialect: Annotated[
        str, Option(metavar="NAME", help="duckdb, postgres, spark or bigquery.")
    ] = "duckdb",
) -> None:
    """Print the audit's queries, to run elsewhere."""
    with working():
        script = knowable.sql(source, dialect, **declared)
    typer.echo(script, nl=False)

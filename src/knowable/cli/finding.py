"""The commands that find leaks."""

import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import knowable
from knowable.cli.command_line import CommandLine
from knowable.cli.options import (
    Dictionary,
    Metric,
    Model,
    Only,
    Seed,
    Skip,
    StudyOrTable,
)
from knowable.cli.outputs import (
    EvidenceFolder,
    Html,
    ReportFormat,
    ReportFormatted,
    ShowIds,
    Showing,
    Strict,
    Verbose,
)
from knowable.cli.terminal import failing_plainly, output_to_stderr, working


def watch(
    program: Annotated[
        list[str] | None,
        Argument(metavar="SCRIPT|NOTEBOOK [-- ITS ARGUMENTS]", help="A .py or an .ipynb file."),
    ] = None,
    *,
    context: typer.Context,
    declared: dict[str, Any],
    module: Annotated[
        str | None, Option("-m", metavar="MODULE", help="Run a module, as python -m does.")
    ] = None,
    prove: Annotated[
        bool, Option("--prove", help="Run it again, in a scratch copy, with held-out rows changed.")
    ] = False,
    price: Annotated[
        bool, Option("--price", help="Refit its model with the leaking steps inside the split.")
    ] = False,
    study: Annotated[
        Path | None, Option(metavar="FILE", help="A study file, for the audit of its split.")
    ] = None,
    only: Only = None,
    skip: Skip = None,
    model: Model = None,
    dictionary: Dictionary = None,
    strict: Strict = False,
    seed: Seed = 0,
    verbose: Verbose = False,
    form: ReportFormatted = ReportFormat.TEXT,
    html: Html = None,
    show_ids: ShowIds = False,
    evidence: EvidenceFolder = None,
) -> None:
    """Run training code as it is, and find the leaks in it. Exits as audit does."""
    from knowable.cli.next_steps import after_watch

    showing = Showing(form, verbose, html, show_ids, evidence, strict)
    arguments = list(program or [])
    if not (module or arguments):
        raise typer.BadParameter("Name a script or a notebook, or a module with -m.")
    quiet = nullcontext() if form is ReportFormat.TEXT else output_to_stderr()
    with failing_plainly(), quiet:
        run = knowable.watch(
            None if module else arguments.pop(0),
            arguments,
            module=module,
            study=study,
            only=only or (),
            skip=skip or (),
            model=model,
            dictionary=dictionary,
            prove=prove,
            price=price,
            seed=seed,
            details=showing.needs_details,
            **declared,
        )
        with working():
            shown = showing.render(
                run.report, lambda: after_watch(run.report, CommandLine(context))
            )
    typer.echo(f"\n{shown}" if form is ReportFormat.TEXT else shown)
    if form is not ReportFormat.TEXT:
        # What the script left to be printed at exit must not follow the report.
        sys.stdout.flush()
        sys.stdout = sys.stderr
    raise typer.Exit(run.report.exit_code(strict=strict))


def audit(
    source: StudyOrTable,
    context: typer.Context,
    declared: dict[str, Any],
    only: Only = None,
    skip: Skip = None,
    model: Model = None,
    dictionary: Dictionary = None,
    strict: Strict = False,
    price: Annotated[bool, Option("--price", help="Measure what the leaks are worth.")] = False,
    metric: Metric = None,
    seed: Seed = 0,
    verbose: Verbose = False,
    form: ReportFormatted = ReportFormat.TEXT,
    html: Html = None,
    show_ids: ShowIds = False,
    evidence: EvidenceFolder = None,
) -> None:
    """Find the leaks in a table, a folder of images or a declared study.

    Exits 0 if clear or only suspect, 1 on a violation, 2 on an error, and 3 if some rows could not
    be checked.
    """
    from knowable.cli.next_steps import after_audit

    showing = Showing(form, verbose, html, show_ids, evidence, strict)
    with working():
        report = knowable.audit(
            source,
            only=only or (),
            skip=skip or (),
            model=model,
            dictionary=dictionary,
            price=price,
            metric=metric,
            seed=seed,
            details=showing.needs_details,
            **declared,
        )
        shown = showing.render(report, lambda: after_audit(report, CommandLine(context)))
    typer.echo(shown)
    raise typer.Exit(report.exit_code(strict=strict))


def probe(
    source: StudyOrTable,
    declared: dict[str, Any],
    function: Annotated[
        str | None,
        Option(metavar="FILE.py:NAME", help="f(examples, events) in pandas or Polars."),
    ] = None,
    sql: Annotated[
        Path | None, Option(metavar="FILE", help="A query over examples and the sources.")
    ] = None,
    runs: Annotated[int, Option(metavar="N", help="The most runs of the code.")] = 30,
    frames: Annotated[
        str | None,
        Option(metavar="KIND", help="pandas or polars, if the code does not show which."),
    ] = None,
    seed: Seed = 0,
    verbose: Verbose = False,
    form: ReportFormatted = ReportFormat.TEXT,
    html: Html = None,
    show_ids: ShowIds = False,
) -> None:
    """Test whether feature code reads the future or the test rows. Exits as audit does."""
    showing = Showing(form, verbose, html, show_ids)
    # What the code prints must not end up in the report.
    with working(), redirect_stdout(sys.stderr):
        kind: Any = frames
        report = knowable.probe(
            source,
            function,
            sql=sql,
            runs=runs,
            frames=kind,
            seed=seed,
            details=showing.needs_details,
            **declared,
        )
        shown = showing.render(report)
    typer.echo(shown)
    raise typer.Exit(report.exit_code())

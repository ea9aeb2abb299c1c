"""The commands."""

import sys
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import knowable
from knowable.cli.drafting import init, sort
from knowable.cli.help import Command, Commands
from knowable.cli.options import (
    Dictionary,
    Metric,
    Model,
    Only,
    Seed,
    Skip,
    StudyOrTable,
    with_study_options,
)
from knowable.cli.outputs import (
    EvidenceFolder,
    Format,
    Formatted,
    Html,
    ReportFormat,
    ReportFormatted,
    ShowIds,
    Showing,
    Strict,
    TableOutput,
    Verbose,
    as_json,
)
from knowable.cli.scoring import score
from knowable.cli.terminal import failing_plainly, output_to_stderr, width, working

app = typer.Typer(
    cls=Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
command = partial(app.command, cls=Command)


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"knowable {knowable.__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Tell whether a predictive study's score can be believed. Start with: knowable demo"""


@command()
@with_study_options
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
    from knowable.cli.next_steps import Typed, after_watch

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
            shown = showing.render(run.report, lambda: after_watch(run.report, Typed(context)))
    typer.echo(f"\n{shown}" if form is ReportFormat.TEXT else shown)
    if form is not ReportFormat.TEXT:
        # What the script left to be printed at exit must not follow the report.
        sys.stdout.flush()
        sys.stdout = sys.stderr
    raise typer.Exit(run.report.exit_code(strict=strict))


@command()
@with_study_options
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
    from knowable.cli.next_steps import Typed, after_audit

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
        shown = showing.render(report, lambda: after_audit(report, Typed(context)))
    typer.echo(shown)
    raise typer.Exit(report.exit_code(strict=strict))


@command()
@with_study_options
def repair(
    source: StudyOrTable,
    declared: dict[str, Any],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="For study.toml and examples.*.")
    ],
    suspects: Annotated[bool, Option("--suspects", help="Mend every suspect too.")] = False,
    accept: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A suspect that is a leak, to be mended.")
    ] = None,
    links: Annotated[
        bool, Option("--links", help="For images, also write DIR/images/SIDE/CLASS/ as links.")
    ] = False,
    seed: Seed = 0,
    form: Formatted = Format.TEXT,
) -> None:
    """Mend the violations, write the repaired study, and audit it. Exits as that audit does."""
    from knowable.cli.next_steps import after_repair

    with working():
        repaired = knowable.repair(
            source,
            output,
            suspects=suspects,
            accept=accept or (),
            links=links,
            seed=seed,
            **declared,
        )
        if form is Format.JSON:
            shown = as_json(repaired.to_dict())
        else:
            shown = repaired.to_text(width(), after_repair(repaired.report, repaired.written))
    typer.echo(shown)
    raise typer.Exit(repaired.report.exit_code())


command()(with_study_options(init))
command()(with_study_options(sort))


@command()
@with_study_options
def split(
    source: StudyOrTable,
    declared: dict[str, Any],
    output: TableOutput,
    folds: Annotated[
        int | None, Option(metavar="K", help="Numbered folds, not train and test.")
    ] = None,
    test_size: Annotated[
        float | None,
        Option(
            metavar="SHARE",
            help="The share of rows to test on. Default: 0.2, or under new-sites a fold for each site.",
        ),
    ] = None,
    validation_size: Annotated[
        float, Option(metavar="SHARE", help="The share to validate on.")
    ] = 0,
    cluster_column: Annotated[
        str | None,
        Option(metavar="NAME", help="Also write the clusters that were kept whole."),
    ] = None,
    seed: Seed = 0,
    form: Formatted = Format.TEXT,
) -> None:
    """Write the examples with a split column that honours the claim."""
    with working():
        result = knowable.split(
            source,
            output,
            folds=folds,
            test_size=test_size,
            validation_size=validation_size,
            cluster_column=cluster_column,
            seed=seed,
            **declared,
        )
    typer.echo(as_json(result.to_dict()) if form is Format.JSON else f"{result}\nWrote {output}.")


command()(with_study_options(score))


@command()
def build(
    study: Annotated[Path, Argument(metavar="STUDY")],
    output: TableOutput,
    form: Formatted = Format.TEXT,
) -> None:
    """Build examples, labels and features as they stood at each moment."""
    with working():
        built = knowable.build(study, output)
    typer.echo(as_json(built.to_dict()) if form is Format.JSON else f"{built}\nWrote {output}.")


@command()
@with_study_options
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


@command()
@with_study_options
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


@command()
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


@command()
def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]")] = Path("knowable-demo"),
    verbose: Verbose = False,
) -> None:
    """Write an invented leaky study and its repaired twin, and audit the leaky one."""
    from knowable.cli.next_steps import after_demo

    with working():
        shown = Showing(verbose=verbose).render(knowable.demo(folder), lambda: after_demo(folder))
    typer.echo(shown)


@command()
def explain(check: Annotated[str | None, Argument(metavar="[CHECK]")] = None) -> None:
    """List the checks, or explain one."""
    with working():
        shown = knowable.explain(check)
    typer.echo(shown)

"""The commands that write repaired examples."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import knowable
from knowable.cli.command_line import CommandLine
from knowable.cli.options import (
    Seed,
    StudyOrTable,
)
from knowable.cli.outputs import (
    Format,
    Formatted,
    TableOutput,
    as_json,
)
from knowable.cli.terminal import width, working


def repair(
    source: StudyOrTable,
    context: typer.Context,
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
            shown = repaired.to_text(width(), after_repair(repaired, CommandLine(context)))
    typer.echo(shown)
    raise typer.Exit(repaired.report.exit_code())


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


def build(
    study: Annotated[Path, Argument(metavar="STUDY")],
    output: TableOutput,
    form: Formatted = Format.TEXT,
) -> None:
    """Build examples, labels and features as they stood at each moment."""
    with working():
        built = knowable.build(study, output)
    typer.echo(as_json(built.to_dict()) if form is Format.JSON else f"{built}\nWrote {output}.")

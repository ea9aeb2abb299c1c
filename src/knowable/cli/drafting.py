"""The commands that write a study file."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import knowable
from knowable.cli.options import Dictionary, Model, Seed, StudyOrTable
from knowable.cli.outputs import Format, Formatted, as_json
from knowable.cli.terminal import width, working


def init(
    source: Annotated[Path, Argument(metavar="TABLE")],
    declared: dict[str, Any],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write it here, not to stdout."),
    ] = None,
    model: Model = None,
    dictionary: Dictionary = None,
) -> None:
    """Draft a commented study file from a table."""
    with working():
        draft = knowable.init(source, output, model=model, dictionary=dictionary, **declared)
    written = f"Wrote {output}. Correct it, then run: knowable audit {shlex.quote(str(output))}\n"
    typer.echo(written if output else draft.encode(), nl=False)


def sort(
    source: StudyOrTable,
    declared: dict[str, Any],
    dictionary: Dictionary = None,
    model: Model = None,
    prompt: Annotated[
        bool, Option("--prompt", help="Print the request, for a colleague or an assistant.")
    ] = False,
    answers: Annotated[
        Path | None, Option(metavar="FILE", help="Read the reply to that request.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write or update this study's [columns]."),
    ] = None,
    seed: Seed = 0,
    form: Formatted = Format.TEXT,
) -> None:
    """Put each column in its bin by what it means. Nothing is sent without --model.

    Exits 0 whatever the bins are, 2 on an error, and 3 if the model could be asked about only some
    of the columns.
    """
    with working():
        result = knowable.sort(
            source,
            output,
            dictionary=dictionary,
            model=model,
            prompt=prompt,
            answers=answers,
            seed=seed,
            **declared,
        )
        shown = as_json(result.to_dict()) if form is Format.JSON else result.to_text(width())
    typer.echo(shown)
    raise typer.Exit(result.exit_code())

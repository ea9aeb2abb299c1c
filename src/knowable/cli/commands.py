"""The command `knowable`, with all of its subcommands."""

from collections.abc import Callable
from inspect import signature
from typing import Annotated

import typer
from typer import Option

import knowable
from knowable.cli.drafting import init, sort
from knowable.cli.finding import audit, probe, watch
from knowable.cli.help import Command, Commands
from knowable.cli.looking import demo, explain, sql, timeline
from knowable.cli.options import with_study_options
from knowable.cli.repairing import build, repair, split
from knowable.cli.scoring import score

_BY_PURPOSE: dict[str, list[Callable[..., None]]] = {
    "Find leaks": [watch, audit, probe],
    "Repair and score": [repair, split, build, score],
    "Describe a study": [init, sort],
    "Look closer": [demo, explain, timeline, sql],
}

app = typer.Typer(
    cls=Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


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


for purpose, commands in _BY_PURPOSE.items():
    for command in commands:
        takes_a_study = "declared" in signature(command).parameters
        register = app.command(cls=Command, rich_help_panel=purpose)
        register(with_study_options(command) if takes_a_study else command)

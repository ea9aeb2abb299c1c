"""Help in which the commands, and each command's options, stand in groups by purpose.

typer groups them only when it draws panels with rich, which would double the time of `--help`.
"""

from typing import Any

from typer.core import TyperCommand, TyperGroup

OWN_OPTIONS = "Options"
STUDY = "What the study is"
CHECKS = "What to check"
OUTPUT = "What to print and write"
READING = "How to read the table"
_ORDER = ("Arguments", OWN_OPTIONS, STUDY, CHECKS, OUTPUT, READING)


class Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            purpose = getattr(command, "rich_help_panel", "")
            groups.setdefault(purpose, []).append((name, _first_sentence(command)))
        _write(groups, formatter)


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {heading: [] for heading in _ORDER}
        for parameter in self.get_params(ctx):
            heading = getattr(parameter, "rich_help_panel", None) or OWN_OPTIONS
            if parameter.param_type_name == "argument":
                heading = "Arguments"
            if record := parameter.get_help_record(ctx):
                groups[heading].append(record)
        _write(groups, formatter)


def _write(groups: dict[str, list[tuple[str, str]]], formatter: Any) -> None:
    for heading, records in groups.items():
        if records:
            with formatter.section(heading):
                formatter.write_dl(records)


def _first_sentence(command: Any) -> str:
    sentence: str = " ".join(command.help.split()).partition(". ")[0]
    return sentence.removesuffix(".") + "."

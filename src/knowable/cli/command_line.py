"""The command line that was typed, and new ones made from it that are safe to paste."""

import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

import typer

# What a command wrote or how it printed is no part of the study, and is not carried over.
_OF_ONE_RUN = {"html", "evidence", "form", "verbose", "show_ids", "output"}


class CommandLine:
    """The command line that made a report, from which the next ones are made."""

    def __init__(self, context: typer.Context) -> None:
        self._context = context
        self.given: dict[str, Any] = context.params

    def again(self, *added: str, command: str | None = None, without: Sequence[str] = ()) -> str:
        """The same study for this command or another, with those of the options that it takes."""
        context: Any = self._context
        name = command or context.info_name
        taken = {one.name for one in context.parent.command.commands[name].params}
        if command:
            # A pasted command sends nothing to a language model unasked.
            taken -= {"model", "dictionary"}
        options = []
        for option in context.command.params:
            is_wanted = option.name in taken - _OF_ONE_RUN - set(without)
            if option.param_type_name == "option" and is_wanted:
                options += _as_typed(option, self.given[option.name])
        positional, passed_on = self._arguments()
        return as_command(name, *positional, *options, *added, *passed_on)

    def unused(self, name: str) -> str:
        """A path for an output. It replaces nothing, and lies outside a folder that is audited."""
        first = Path(name)
        source = self.given.get("source")
        if source and Path.cwd().is_relative_to(Path(source).resolve()):
            first = Path(os.path.relpath(Path(source).resolve().parent)) / name
        numbered = (first.with_stem(f"{first.stem}-{number}") for number in count(2))
        return str(next(path for path in chain([first], numbered) if not os.path.lexists(path)))

    def _arguments(self) -> tuple[list[str], list[str]]:
        """What comes before the options, and what a watched program is given after them."""
        if "source" in self.given:
            return [as_argument(self.given["source"])], []
        words = list(self.given["program"] or [])
        script = [] if self.given["module"] else [as_argument(words.pop(0))]
        return script, ["--", *words] if words else []


def as_command(*words: str) -> str:
    if sys.platform == "win32":
        return subprocess.list2cmdline(["knowable", *words])
    return shlex.join(["knowable", *words])


def as_argument(path: str | Path) -> str:
    """A path that starts with a dash would be taken for an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def _as_typed(option: Any, value: Any) -> list[str]:
    if value is None or value == option.default:
        return []
    if option.is_flag:
        return [option.opts[0]]
    values = value if isinstance(value, list | tuple) else [value]
    return [word for one in values for word in (option.opts[0], str(one))]

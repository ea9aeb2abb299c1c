"""The one or two commands that would prove the most after a report, ready to paste."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import typer

from knowable.findings import Verdict
from knowable.reports import Report
from knowable.reports.summary import loud
from knowable.reports.text import NextStep
from knowable.tables.column_names import names_entity

_MOST_STEPS = 2
# What a command wrote or how it printed is no part of the study, and is not carried over.
_OF_ONE_RUN = {"html", "evidence", "form", "verbose", "show_ids", "output"}


class Typed:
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


def after_audit(report: Report, typed: Typed) -> list[NextStep]:
    return list(islice(_audit_steps(report, typed), _MOST_STEPS))


def _audit_steps(report: Report, typed: Typed) -> Iterator[NextStep]:
    """The most telling first."""
    mendable = [finding for finding in loud(report) if finding.repair]
    proven = [finding for finding in mendable if finding.verdict is Verdict.VIOLATION]
    suspected = [finding for finding in mendable if finding.verdict is Verdict.SUSPECT]
    can_price = bool(report.study.examples.target) and not typed.given["price"]
    folder = typed.unused("fixed")
    if proven:
        if can_price:
            yield NextStep("Measure what the leaks are worth", typed.again("--price"))
        yield NextStep("Repair them", typed.again("-o", folder, command="repair"))
        return
    if typed.given["only"] or typed.given["skip"]:
        yield NextStep("Run every check", typed.again(without=("only", "skip")))
    yield from _declaring_what_names_suggest(report, typed)
    if suspected:
        if can_price:
            yield NextStep("Measure what the suspects are worth", typed.again("--price"))
        repair = typed.again("--suspects", "-o", folder, command="repair")
        yield NextStep("If they are leaks, repair them", repair)
    is_table = Path(typed.given["source"]).suffix.lower() != ".toml"
    if is_table and report.details.features:
        draft = typed.again("-o", typed.unused("study.toml"), command="init")
        yield NextStep(
            "Declare what a row is and when each column is known, for the exact checks", draft
        )
    if report.verdict is not Verdict.CLEAR:
        return
    if can_price:
        yield NextStep("Score the study, with an interval", typed.again("--price"))
    yield _passing_it_on(typed)


def _declaring_what_names_suggest(report: Report, typed: Typed) -> Iterator[NextStep]:
    """A split or an entity that is still a feature keeps the exact checks of the split from running."""
    if report.study.private:
        return
    examples, options = report.study.examples, []
    # --entity splits its value at commas.
    names = [feature.name for feature in report.details.features if "," not in feature.name]
    splits = [name for name in names if name.lower() in ("split", "fold")]
    if splits and not report.details.sides:
        options += ["--split", splits[0]]
    if not examples.entity and (entities := list(filter(names_entity, names))):
        options += ["--entity", entities[0]]
    if options:
        yield NextStep(
            "Declare what the columns' names suggest, and check that too", typed.again(*options)
        )


def after_watch(report: Report, typed: Typed) -> list[NextStep]:
    steps = []
    leaks = [finding for finding in loud(report) if finding.verdict is not Verdict.UNCHECKED]
    if leaks and not typed.given["price"]:
        steps.append(NextStep("Measure what the leaks are worth", typed.again("--price")))
    if not typed.given["prove"]:
        purpose = "Run the code again with its test rows changed, to see what pandas alone did"
        steps.append(NextStep(purpose, typed.again("--prove")))
    return steps or [_passing_it_on(typed)]


def after_repair(report: Report, written: Sequence[Path]) -> list[NextStep]:
    studies = [file for file in written if file.suffix == ".toml"]
    if not (studies and report.study.examples.target):
        return []
    command = as_command("audit", as_argument(studies[0]), "--price")
    return [NextStep("Score the repaired study", command)]


def after_demo(folder: Path) -> list[NextStep]:
    study, script = as_argument(folder / "leaky.toml"), as_argument(folder / "train.py")
    repair = as_command("repair", study, "-o", as_argument(folder / "fixed"))
    return [
        NextStep("That study is invented. Repair it", repair),
        NextStep("See a leak found in training code", as_command("watch", script, "--price")),
    ]


def _passing_it_on(typed: Typed) -> NextStep:
    page = typed.unused("report.html")
    return NextStep("Write a page for a reviewer", typed.again("--html", page))

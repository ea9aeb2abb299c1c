"""The one or two commands that would prove the most after a report."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from knowable.cli.command_line import CommandLine, as_argument, as_command
from knowable.findings import Verdict
from knowable.reports import Report
from knowable.reports.summary import loud
from knowable.reports.text import NextStep
from knowable.tables.column_names import names_entity

if TYPE_CHECKING:
    from knowable.workflows.repair.summary import Repaired

# More would be a menu, and no advice.
_MOST_STEPS = 2


def after_audit(report: Report, typed: CommandLine) -> list[NextStep]:
    return list(islice(_audit_steps(report, typed), _MOST_STEPS))


def _audit_steps(report: Report, typed: CommandLine) -> Iterator[NextStep]:
    """The most telling first."""
    mendable = {finding.verdict for finding in loud(report) if finding.repair}
    can_price = bool(report.study.examples.target) and not typed.given["price"]
    repair = partial(typed.again, command="repair")
    output = ("-o", typed.unused("fixed"))
    if Verdict.VIOLATION in mendable:
        if can_price:
            yield NextStep("Measure what the leaks are worth", typed.again("--price"))
        yield NextStep("Repair the violations", repair(*output))
        if Verdict.SUSPECT in mendable:
            yield NextStep(
                "If the suspects are leaks, repair them too", repair("--suspects", *output)
            )
        return
    if typed.given["only"] or typed.given["skip"]:
        yield NextStep("Run every check", typed.again(without=("only", "skip")))
    yield from _declaring_more(report, typed)
    if Verdict.SUSPECT in mendable:
        if can_price:
            yield NextStep("Measure what the suspects are worth", typed.again("--price"))
        yield NextStep("If the suspects are leaks, repair them", repair("--suspects", *output))
    if not _is_a_study_file(typed) and report.details.features:
        draft = typed.again("-o", typed.unused("study.toml"), command="init")
        yield NextStep(
            "Declare what a row is and when each column is known, for the exact checks", draft
        )
    if report.verdict is not Verdict.CLEAR:
        if first := next(loud(report), None):
            yield NextStep("Read what the first finding means", as_command("explain", first.check))
        return
    if can_price:
        yield NextStep("Score the study, with an interval", typed.again("--price"))
    yield _passing_it_on(typed)


def _is_a_study_file(typed: CommandLine) -> bool:
    return Path(typed.given["source"]).suffix.lower() == ".toml"


def _declaring_more(report: Report, typed: CommandLine) -> Iterator[NextStep]:
    """A split or an entity that is still a feature keeps the exact checks of the split from running."""
    if report.study.private:
        return
    examples, options = report.study.examples, []
    is_inferred = not (typed.given["entity"] or _is_a_study_file(typed))
    if examples.entity and is_inferred and report.verdict is Verdict.SUSPECT:
        purpose = "If the subjects were inferred rightly, declare them"
        yield NextStep(purpose, typed.again("--entity", examples.entity.name))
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


def after_watch(report: Report, typed: CommandLine) -> list[NextStep]:
    steps = []
    leaks = [finding for finding in loud(report) if finding.verdict is not Verdict.UNCHECKED]
    if leaks and not typed.given["price"]:
        steps.append(NextStep("Measure what the leaks are worth", typed.again("--price")))
    if not typed.given["prove"]:
        purpose = "Run the code again with its test rows changed, to see what pandas alone did"
        steps.append(NextStep(purpose, typed.again("--prove")))
    return steps or [_passing_it_on(typed)]


def after_repair(repaired: "Repaired", typed: CommandLine) -> list[NextStep]:
    steps = []
    suspects = [one for one, _ in repaired.left if one.verdict is Verdict.SUSPECT and one.repair]
    if suspects and not typed.given["suspects"]:
        again = typed.again("--suspects", "-o", as_argument(typed.given["output"]))
        steps.append(NextStep("If the suspects are leaks, repair them too", again))
    studies = [file for file in repaired.written if file.suffix == ".toml"]
    if studies and repaired.study.examples.target:
        command = as_command("audit", as_argument(studies[0]), "--price")
        steps.append(NextStep("Score the repaired study", command))
    return steps


def after_demo(folder: Path, *, scans: bool) -> list[NextStep]:
    if scans:
        command = as_command("audit", as_argument(folder / "scans"), "--price")
        return [NextStep("Those scans are invented. Measure what the leak is worth", command)]
    study, script = as_argument(folder / "leaky.toml"), as_argument(folder / "train.py")
    repair = as_command("repair", study, "-o", as_argument(folder / "fixed"))
    return [
        NextStep("That study is invented. Repair it", repair),
        NextStep("See a leak found in training code", as_command("watch", script, "--price")),
    ]


def _passing_it_on(typed: CommandLine) -> NextStep:
    page = typed.unused("report.html")
    return NextStep("Write a page for a reviewer", typed.again("--html", page))

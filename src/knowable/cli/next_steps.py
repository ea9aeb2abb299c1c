"""The one or two commands that would prove the most after a report."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from knowable.cli.command_line import CommandLine, as_argument, as_command
from knowable.findings import DropColumns, Verdict
from knowable.reports import Report
from knowable.reports.summary import loud
from knowable.reports.text import NextStep

if TYPE_CHECKING:
    from knowable.workflows.repair.summary import Repaired

# More would be a menu, and no advice.
_MOST_STEPS = 2
# With more suspects than this, naming each would make the command too long to read.
_MOST_NAMED = 4


def after_audit(report: Report, typed: CommandLine) -> list[NextStep]:
    return list(islice(_audit_steps(report, typed), _MOST_STEPS))


def _audit_steps(report: Report, typed: CommandLine) -> Iterator[NextStep]:
    """The most telling first."""
    mendable = {finding.verdict for finding in loud(report) if finding.repair}
    can_price = bool(report.study.examples.target) and not typed.given["price"]
    repair = partial(typed.again, command="repair")
    output = ("-o", typed.unused("fixed"))
    accepting = _accepting_the_suspects(report)
    # A price or a repair that did not know the split would leave its leaks in.
    yield from _declaring_more(report, typed)
    if Verdict.VIOLATION in mendable:
        if can_price:
            yield NextStep("Measure what the leaks are worth", typed.again("--price"))
        yield NextStep("Repair the violations", repair(*output))
        if Verdict.SUSPECT in mendable:
            yield NextStep(
                "If the suspects are leaks, repair them too", repair(*accepting, *output)
            )
        return
    if typed.given["only"] or typed.given["skip"]:
        yield NextStep("Run every check", typed.again(without=("only", "skip")))
    if Verdict.SUSPECT in mendable:
        if can_price:
            yield NextStep("Measure what the suspects are worth", typed.again("--price"))
        yield NextStep("If the suspects are leaks, repair them", repair(*accepting, *output))
    if not _is_a_study_file(typed) and report.details.features:
        draft = typed.again("-o", typed.unused("study.toml"), command="init")
        yield NextStep("Draft a study file, to say when each column is known", draft)
    elif any(spec.bin == "unsure" for spec in (report.study.columns or {}).values()):
        yield NextStep("Get a proposal for when each column is known", typed.again(command="sort"))
    if report.verdict is Verdict.CLEAR:
        if can_price:
            yield NextStep("Score the study, with an interval", typed.again("--price"))
        yield from _passing_it_on(typed)
    elif first := next(loud(report), None):
        yield NextStep("Read what the first finding means", as_command("explain", first.check))


def _accepting_the_suspects(report: Report) -> list[str]:
    """Options for `repair`. Where it can, it names each column, so that the reader can strike one out."""
    suspects = [one for one in loud(report) if one.verdict is Verdict.SUSPECT and one.repair]
    names = dict.fromkeys(name for suspect in suspects for name in suspect.columns)
    features = {feature.name for feature in report.details.features}
    are_columns = all(isinstance(suspect.repair, DropColumns) for suspect in suspects)
    if are_columns and 0 < len(names) <= _MOST_NAMED and features.issuperset(names):
        return [word for name in names for word in ("--accept", name)]
    return ["--suspects"]


def _is_a_study_file(typed: CommandLine) -> bool:
    return Path(typed.given["source"]).suffix.lower() == ".toml"


def _declaring_more(report: Report, typed: CommandLine) -> Iterator[NextStep]:
    """A split or an entity that is still a feature keeps the exact checks of the split from running."""
    entity = report.study.examples.entity
    is_inferred = not (typed.given["entity"] or _is_a_study_file(typed))
    if entity and is_inferred and report.verdict is Verdict.SUSPECT:
        purpose = "If the subjects were inferred rightly, declare them"
        yield NextStep(purpose, typed.again("--entity", entity.name))
    # --entity would split a name at its comma.
    roles = {
        role: name for role, name in report.details.undeclared if role == "split" or "," not in name
    }
    if roles:
        options = (word for role, name in roles.items() for word in (f"--{role}", name))
        purpose = f"Declare the {' and the '.join(roles)}, so that more can be proved"
        yield NextStep(purpose, typed.again(*options))


def after_watch(report: Report, typed: CommandLine) -> list[NextStep]:
    steps = []
    leaks = [finding for finding in loud(report) if finding.verdict is not Verdict.UNCHECKED]
    if leaks and not typed.given["price"]:
        steps.append(NextStep("Measure what the leaks are worth", typed.again("--price")))
    if any(leak.verdict is Verdict.VIOLATION for leak in leaks):
        proving = () if typed.given["prove"] else ("--prove",)
        purpose = "Mend the code as the remedy says, and prove that it no longer leaks"
        steps.append(NextStep(purpose, typed.again(*proving, without=["price"])))
    elif not typed.given["prove"]:
        purpose = "Run the code again with its test rows changed, to see what pandas alone did"
        steps.append(NextStep(purpose, typed.again("--prove")))
    return steps or list(_passing_it_on(typed))


def after_repair(repaired: "Repaired", typed: CommandLine) -> list[NextStep]:
    steps = []
    suspects = [one for one, _ in repaired.left if one.verdict is Verdict.SUSPECT and one.repair]
    if suspects and not typed.given["suspects"]:
        output = ("-o", as_argument(typed.given["output"]))
        again = typed.again(*_accepting_the_suspects(repaired.report), *output)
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


def _passing_it_on(typed: CommandLine) -> Iterator[NextStep]:
    if not typed.given["html"]:
        page = typed.unused("report.html")
        yield NextStep("Write a page for a reviewer", typed.again("--html", page))

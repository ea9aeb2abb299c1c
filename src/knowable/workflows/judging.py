"""Runs checks, folds the signs of one cause together, and applies the waivers."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from knowable.checks import Check, by_precedence
from knowable.checks.contract import enforce
from knowable.checks.registry import skipped
from knowable.engines.stopping import StoppedError, never_passing_over_a_stop
from knowable.errors import InputError
from knowable.findings import Extras, Finding, Text, Verdict
from knowable.findings.signs import merge_signs
from knowable.findings.waivers import WaiverUse, apply_waivers
from knowable.progress import announce
from knowable.tables import Data
from knowable.tables.data import once_for_each_split
from knowable.workflows.excuses import as_notes, excuse
from knowable.workflows.second_thread import has_use_for_a_second_thread, measuring_ahead

_Result = tuple[list[Finding], list[Extras]]


@dataclass(frozen=True)
class Judged:
    findings: list[Finding]
    waivers: list[WaiverUse]
    extras: list[Extras]
    excused: list[Finding] = field(default_factory=list)
    """The statistical signs that a model's `before` turned into notes."""
    stop: StoppedError | None = None
    """Why a warehouse stopped, if one did."""

    @property
    def notes(self) -> list[Text]:
        return [note for extras in self.extras for note in extras.notes]

    @property
    def still_open(self) -> list[Finding]:
        """The violations, suspects and unchecked rows that no waiver covers."""
        return [f for f in self.findings if f.needs_attention and not (f.waived or f.shown_under)]


def judge(data: Data, checks: Collection[Check], *, heed_model: bool = True) -> Judged:
    """Without `heed_model`, a statistical sign stays a suspect whatever a model said of its column."""
    results, stop = _until_stopped(data, checks)
    if stop:
        raise stop
    return _judged(data, checks, results, heed_model=heed_model)


def judge_what_can_be(data: Data, checks: Sequence[Check]) -> Judged:
    """Like `judge`. If a warehouse stops, what was finished is kept, and the rest is unchecked."""
    results, stop = _until_stopped(data, checks)
    if not stop:
        return _judged(data, checks, results, heed_model=True)
    if all(finding.verdict is Verdict.SKIPPED for found, _ in results for finding in found):
        raise stop
    finished, rest = checks[: len(results)], checks[len(results) :]
    # A model's excuses would read the data again. No waiver was written for a check that did not run.
    judged = _judged(data, finished, results, heed_model=False)
    findings = [*judged.findings, *(_unfinished(data, check) for check in rest)]
    return replace(judged, findings=findings, stop=stop)


def _until_stopped(
    data: Data, checks: Collection[Check]
) -> tuple[list[_Result], StoppedError | None]:
    results: list[_Result] = []
    with _working_ahead(data, checks):
        for check in checks:
            try:
                with never_passing_over_a_stop():
                    result = _run(data, check)
            except StoppedError as stop:
                return results, stop
            results.append(result)
    return results, None


def _working_ahead(data: Data, checks: Collection[Check]) -> AbstractContextManager[None]:
    if not has_use_for_a_second_thread(data):
        return nullcontext()
    long = [check for check in checks if check.traits.get("searches_long")]
    # This calls the user's splitter, which should not be left to the second thread.
    has_split = bool(long and data.split)
    # The first thread comes to them in order, so the second starts from the end.
    searches = [partial(_run, data, check) for check in reversed(long) if has_split]
    if searches or (data.examples.target and any(check.family == "columns" for check in checks)):
        return measuring_ahead(data, searches)
    return nullcontext()


def _unfinished(data: Data, check: Check) -> Finding:
    says = Text("The audit stopped before this check was finished.")
    remedy = Text("The notes say why it stopped. Mend that, and audit again.")
    finding = Finding(Verdict.UNCHECKED, says, remedy)
    with suppress(InputError):
        with never_passing_over_a_stop():
            lacking = [need for need in check.needs if not need.met(data)]
        if lacking:
            finding = skipped(*lacking)
    (finding,) = enforce(check.name, [finding], proves=check.proves)
    return replace(finding, check=check.name, about=check.summary, topics=check.topics)


def _judged(
    data: Data, checks: Collection[Check], results: list[_Result], *, heed_model: bool
) -> Judged:
    findings = [finding for found, _ in results for finding in found]
    extras = [one for _, some in results for one in some]
    if not heed_model:
        return _settled(data, checks, [(findings, extras)])
    standing, excused = excuse(data, findings)
    # A model may be wrong, so these are what a person is asked about first.
    names = tuple(dict.fromkeys(name for sign in excused for name in sign.columns))
    extras.insert(0, Extras(notes=as_notes(data, excused), ask_first=names))
    return replace(_settled(data, checks, [(standing, extras)]), excused=excused)


def judge_without_examples(data: Data, checks: Collection[Check]) -> Judged:
    """For the checks of watched code, which may have shown no table at all."""
    return _settled(data, checks, [check.run(data) for check in checks])


def _settled(data: Data, checks: Collection[Check], results: list[_Result]) -> Judged:
    ranked = [
        check.name
        for check in by_precedence(checks)
        if check.traits.get("judges_features") and "precedence" in check.traits
    ]
    merged = merge_signs([finding for findings, _ in results for finding in findings], ranked)
    merged = [replace(finding, library=data.study.library) for finding in merged]
    findings, waivers = apply_waivers(merged, data.study.waive)
    return Judged(findings, waivers, [one for _, extras in results for one in extras])


@once_for_each_split
def _run(data: Data, check: Check) -> _Result:
    announce(f"Checking {check.name}")
    return check.run(data)

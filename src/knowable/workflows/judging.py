"""Runs checks, folds the signs of one cause together, and applies the waivers."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from knowable.checks import Check, by_precedence
from knowable.findings import Extras, Finding, Text
from knowable.findings.signs import merge_signs
from knowable.findings.waivers import WaiverUse, apply_waivers
from knowable.progress import announce
from knowable.tables import Data
from knowable.tables.data import once_for_each_split
from knowable.workflows.excuses import as_notes, excuse


@dataclass(frozen=True)
class Judged:
    findings: list[Finding]
    waivers: list[WaiverUse]
    extras: list[Extras]
    excused: list[Finding] = field(default_factory=list)
    """The statistical signs that a model's `before` turned into notes."""

    @property
    def notes(self) -> list[Text]:
        return [note for extras in self.extras for note in extras.notes]

    @property
    def still_open(self) -> list[Finding]:
        """The violations, suspects and unchecked rows that no waiver covers."""
        return [f for f in self.findings if f.needs_attention and not (f.waived or f.shown_under)]


def judge(data: Data, checks: Collection[Check], *, heed_model: bool = True) -> Judged:
    """Without `heed_model`, a statistical sign stays a suspect whatever a model said of its column."""
    results = [_run(data, check) for check in checks]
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


def _settled(
    data: Data, checks: Collection[Check], results: list[tuple[list[Finding], list[Extras]]]
) -> Judged:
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
def _run(data: Data, check: Check) -> tuple[list[Finding], list[Extras]]:
    announce(f"Checking {check.name}")
    return check.run(data)

"""Runs checks, folds the signs of one cause together, and applies the waivers."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from knowable.checks import Check, by_precedence
from knowable.findings import Extras, Finding, Text
from knowable.findings.signs import merge_signs
from knowable.findings.waivers import WaiverUse, apply_waivers
from knowable.progress import announce
from knowable.tables import Data
from knowable.tables.data import once_for_each_split


@dataclass(frozen=True)
class Judged:
    findings: list[Finding]
    waivers: list[WaiverUse]
    extras: list[Extras]

    @property
    def notes(self) -> list[Text]:
        return [note for extras in self.extras for note in extras.notes]

    @property
    def still_open(self) -> list[Finding]:
        """The violations, suspects and unchecked rows that no waiver covers."""
        return [f for f in self.findings if f.needs_attention and not (f.waived or f.shown_under)]


def judge(data: Data, checks: Collection[Check]) -> Judged:
    return _settled(data, checks, [_run(data, check) for check in checks])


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

"""Runs checks, folds the signs of one cause together, and applies the waivers."""

from collections.abc import Iterable
from dataclasses import replace

from knowable.checks import Check
from knowable.checks.columns import COLUMN_PRECEDENCE
from knowable.findings import Finding, WaiverUse, apply_waivers, merge_signs
from knowable.progress import announce
from knowable.tables import Data
from knowable.tables.data import once_for_each_split
from knowable.workflows.frames import library_of


def judge(data: Data, checks: Iterable[Check]) -> tuple[list[Finding], list[WaiverUse]]:
    found = [finding for check in checks for finding in _run(data, check)]
    for table in data.tables_read:
        table.refuse_if_changed()
    library = library_of(data.study)
    merged = [replace(one, library=library) for one in merge_signs(found, COLUMN_PRECEDENCE)]
    return apply_waivers(merged, data.study.waive)


@once_for_each_split
def _run(data: Data, check: Check) -> list[Finding]:
    announce(f"Checking {check.name}")
    return check.run(data)

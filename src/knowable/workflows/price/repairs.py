"""What the price repairs, and what is still in the score afterwards."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from knowable.checks import all_checks, select_checks
from knowable.findings import Finding, SplitAgain, Verdict
from knowable.stats.variables import Fold
from knowable.tables import Data
from knowable.workflows.judging import judge
from knowable.workflows.mending import Mending, plan_mending


def _mending(data: Data, findings: Sequence[Finding], verdict: Verdict) -> Mending:
    return plan_mending(data, [one for one in findings if one.verdict is verdict], findings)


class Repairs:
    """The study is audited, repaired, and audited again, whichever checks the reader asked to see."""

    def __init__(self, data: Data) -> None:
        self.data = data
        # A model's word earns no score the name of honest, so the signs that it excused count here.
        judged = judge(data, all_checks().values(), heed_model=False)
        self.findings, self.notes = judged.still_open, judged.notes
        self.proven = _mending(data, self.findings, Verdict.VIOLATION)
        self.edited = self.proven.edited
        self._of_splits = select_checks(["splits"])

    @cached_property
    def suspected(self) -> Mending:
        """The repairs of the suspects that are left."""
        return _mending(self.edited, self._beyond_the_split, Verdict.SUSPECT)

    @cached_property
    def split_faults(self) -> list[Finding]:
        """New folds cost nothing that is real, so a mere doubt about the split is enough for them."""
        faults = [finding for finding in self.findings if isinstance(finding.repair, SplitAgain)]
        # Copies may show only once the column that told them apart is gone.
        return faults or [one for one in self._in_own_split if isinstance(one.repair, SplitAgain)]

    def remaining(self, new_folds: Sequence[Fold] | None, *, is_censored: bool) -> tuple[str, ...]:
        """The checks that still find something in the repaired study."""
        of_split = self._in_new_folds(new_folds) if new_folds else self._in_own_split
        if is_censored:
            mended = {one.name for one in self._of_splits if one.traits.get("mended_by_censoring")}
            of_split = [finding for finding in of_split if finding.check not in mended]
        left = [*self._beyond_the_split, *of_split]
        found = {one.check for finding in left for one in (finding, *finding.signs)}
        return tuple(name for name in all_checks() if name in found)

    @cached_property
    def _beyond_the_split(self) -> list[Finding]:
        checks = [check for check in all_checks().values() if check not in self._of_splits]
        return self._unmended(judge(self.edited, checks, heed_model=False).still_open)

    @cached_property
    def _in_own_split(self) -> list[Finding]:
        return self._unmended(judge(self.edited, self._of_splits).still_open)

    def _in_new_folds(self, folds: Sequence[Fold]) -> list[Finding]:
        """The folds are audited like any other split, and not taken on trust."""
        # A check that the study itself already fails is not excused.
        excused = {
            check.name
            for check in self._of_splits
            if (excuse := check.traits.get("excused_in_price")) and excuse(self.data.study)
        } - {finding.check for finding in self.findings}
        findings = judge(replace(self.edited, cv=folds), self._of_splits).still_open
        # A finding with causes is unchecked only for what another check reports.
        return [
            finding
            for finding in self._unmended(findings)
            if finding.check not in excused
            and not (finding.verdict is Verdict.UNCHECKED and finding.causes)
        ]

    def _unmended(self, findings: Sequence[Finding]) -> list[Finding]:
        """Rows are set aside, and steps refitted, in each fold. So the table itself still shows them."""
        return [finding for finding in findings if not self._is_mended_in_folds(finding)]

    def _is_mended_in_folds(self, finding: Finding) -> bool:
        if finding.verdict is not Verdict.VIOLATION or finding.counts.get("unchecked"):
            return False
        for mend in self.proven.mends:
            if (mend.finding.check, mend.finding.source) != (finding.check, finding.source):
                continue
            is_refitted = finding.columns and {*finding.columns} <= mend.changes.refitted.keys()
            if is_refitted or mend.changes.set_aside is not None:
                return True
        return False

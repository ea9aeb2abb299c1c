"""Everything that one audit found."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from knowable.findings.details import Details
from knowable.findings.finding import Evidence, Finding, Verdict
from knowable.findings.scores import Price
from knowable.findings.values import Text
from knowable.findings.waivers import WaiverUse
from knowable.study import Study


@dataclass(frozen=True, repr=False)
class Audit:
    study: Study
    findings: tuple[Finding, ...]
    """Gravest first."""
    examined: Mapping[str, bool]
    """For each family of checks, whether one of them ran."""
    waivers: tuple[WaiverUse, ...]
    rows: int | None
    """None if it is hidden."""
    entities: int | None
    notes: tuple[Text, ...]
    ask_first: tuple[str, ...]
    """The unsorted columns on which the score leans most."""
    is_input: Callable[[Path], bool]
    """Whether a file is one that the study names, and so no place for an output."""
    demanded: frozenset[str]
    """Checks or families that were asked for by name and could not run."""
    seed: int
    details: Details
    """What the page and the write-up need beyond the findings."""
    questions: tuple[Text, ...] = ()
    """What only someone who knows the process can settle, where nothing is suspected."""
    bins_by_moment: Evidence | None = None
    price: Price | None = None
    watched: tuple[tuple[str, Text], ...] = ()
    """For watched code, what was seen of it, each with its label."""

    @property
    def standing(self) -> tuple[Finding, ...]:
        """The findings that no waiver covers."""
        return tuple(finding for finding in self.findings if not finding.waived)

    @property
    def nothing_ran(self) -> bool:
        """Whether every check was skipped."""
        return all(finding.verdict is Verdict.SKIPPED for finding in self.findings)

    @property
    def verdict(self) -> Verdict:
        """The gravest among the findings that no waiver covers."""
        verdicts = [Verdict.CLEAR, *(finding.verdict for finding in self.standing)]
        if self.demanded or self.nothing_ran:
            verdicts.append(Verdict.UNCHECKED)
        return min(verdicts, key=lambda verdict: verdict.rank)

    def exit_code(self, *, strict: bool = False) -> int:
        """What the command exits with: 1 on a violation, 3 on unchecked rows, and otherwise 0."""
        verdicts = {finding.verdict for finding in self.standing}
        if Verdict.VIOLATION in verdicts or (strict and Verdict.SUSPECT in verdicts):
            return 1
        return 3 if self.verdict is Verdict.UNCHECKED else 0

    def __contains__(self, check: object) -> bool:
        """Whether `check` has a finding here, of whatever verdict."""
        return any(finding.check == check for finding in self.findings)

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __getitem__(self, check: str) -> Finding:
        """The gravest finding of `check`."""
        if not (own := [finding for finding in self.findings if finding.check == check]):
            raise KeyError(check)
        return min(own, key=lambda finding: finding.verdict.rank)

"""Which findings are to be mended."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from knowable.errors import InputError, suggest
from knowable.findings import DropColumns, Finding, Text, Verdict
from knowable.tables import Data

from .rounds import Round


class Choice:
    """Every violation, and the suspects that the user has accepted as leaks."""

    def __init__(self, data: Data, all_suspects: bool, accept: Iterable[str]) -> None:
        self._all_suspects = all_suspects
        self._accepted: set[str] = set()
        features = [column.name for column in data.examples.features]
        for name in accept:
            column = data.examples.table.find(name)
            if not column or column.name not in features:
                raise InputError(
                    f"There is no feature {name!r} to accept. {suggest(name, features)}"
                )
            self._accepted.add(column.name)

    def among(self, findings: Sequence[Finding], earlier: Sequence[Round]) -> list[Finding]:
        """What was tried in an `earlier` round would only come out the same again."""
        tried = {
            (mend.finding.subject, mend.finding.verdict)
            for done in earlier
            for mend in done.mending.mends
            # But once some rows are gone, others may be found.
            if mend.changes.set_aside is None
        }
        chosen = [one for one in self._wanted(findings) if (one.subject, one.verdict) not in tried]
        if not earlier:
            covered = {name for finding in chosen if finding.repair for name in finding.columns}
            chosen += map(_accepted_as_a_leak, sorted(self._accepted - covered))
        return chosen

    def _wanted(self, findings: Sequence[Finding]) -> Iterator[Finding]:
        for finding in findings:
            accepted = tuple(name for name in finding.columns if name in self._accepted)
            if finding.verdict is Verdict.UNCHECKED:
                continue
            if finding.verdict is Verdict.VIOLATION or self._all_suspects:
                yield finding
            elif accepted and isinstance(finding.repair, DropColumns):
                # To accept one column says nothing of the others that the finding names.
                yield replace(finding, columns=accepted, repair=DropColumns(*accepted))
            elif accepted:
                yield finding


def _accepted_as_a_leak(name: str) -> Finding:
    """For a column that no check has a repair for."""
    says = Text("It was accepted as a leak.")
    return Finding(Verdict.SUSPECT, says, repair=DropColumns(name), columns=(name,))

"""Mend what the audit finds, write the result as a new study, and audit that.

`rounds.py` makes the repairs of one audit, with `sides.py` for a new split. `saving.py` works out the
new tables and study, which `destination.py` puts in a folder or keeps in memory. `summary.py` reports.
"""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Unpack

from knowable.errors import InputError, suggest
from knowable.findings import DropColumns, Finding, Text, Verdict
from knowable.sources.loading import load_data
from knowable.study import Location, StudyKeys, StudyOrTable, as_study
from knowable.tables import Data
from knowable.workflows.audit import chosen_checks, to_report
from knowable.workflows.judging import judge
from knowable.workflows.mending import is_violation
from knowable.workflows.privacy import guarded, shown_notes

from . import summary
from .destination import Destination, Folder
from .rounds import Round, make_repairs
from .saving import Saver
from .summary import Repaired

# One repair can uncover a fault that was hidden, such as copies behind a leaking column. A study that
# still has new ones after this many rounds needs a person.
_MOST_ROUNDS = 4


def repair(
    data: StudyOrTable,
    output: Location | None = None,
    *,
    suspects: bool = False,
    accept: str | Iterable[str] = (),
    seed: int = 0,
    **declared: Unpack[StudyKeys],
) -> Repaired:
    """Mend the study's violations, and audit the result. No input is changed, and no copy removed.

    Args:
        data: A `Study`, the path of a study file or of a table, or a frame.
        output: A folder for `study.toml` and `examples.*`. Without it, nothing is written.
        suspects: Whether to mend every suspect too.
        accept: The suspected columns that are known to leak, and so are to be mended.
        seed: Decides the new split.
        declared: Keys of the study, as for `audit`.

    Example, on the files that `demo` writes:
        >>> repaired = knowable.repair("knowable-demo/leaky.toml", "fixed")
        >>> print(repaired.report.verdict, sorted(finding.check for finding in repaired.mended))
        clear ['entity-overlap', 'late-events']
    """
    study = as_study(data, **declared)
    checks, _ = chosen_checks(study, (), ())
    with guarded(study):
        destination = Destination() if output is None else Folder(Path(output), study)
        saver, loaded = Saver(study, destination), load_data(study, seed=seed)
        accepted = _features_named(loaded, [accept] if isinstance(accept, str) else accept)

        def is_chosen(finding: Finding) -> bool:
            is_accepted = suspects or not accepted.isdisjoint(finding.columns)
            return is_violation(finding) or (finding.verdict is Verdict.SUSPECT and is_accepted)

        judged = judge(loaded, checks)
        findings = _with_accepted(judged.still_open, accepted)
        rounds: list[Round] = []
        while len(rounds) < _MOST_ROUNDS:
            done = make_repairs(loaded, findings, is_chosen, is_first=not rounds)
            rounds.append(done)
            if not done.changed:
                break
            saver.save(done)
            # What is audited is what was saved, read back as any later audit would read it.
            loaded = load_data(saver.study, seed=seed)
            judged = judge(loaded, checks)
            findings = judged.still_open
        if not rounds[0].changed:
            saver.save(rounds[0])
        report = to_report(loaded, judged, details=False)
        changes = [says for done in rounds for says in summary.changes_made(done)]
        # Said together, so that no hidden count follows from a shown one.
        said = shown_notes(study, [*changes, *summary.remarks(rounds, saver.study)])
        return Repaired(
            study=saver.study,
            report=report,
            mended=tuple(summary.mended(rounds, report)),
            left=tuple(summary.left(rounds[-1], report)),
            changes=said[: len(changes)],
            notes=said[len(changes) :],
            written=tuple(destination.written),
            _examples=lambda: loaded.frame(study.library) if saver.frame is None else saver.frame,
        )


def _features_named(data: Data, names: Iterable[str]) -> set[str]:
    features = [column.name for column in data.examples.features]
    found = set()
    for name in names:
        column = data.examples.table.find(name)
        if not column or column.name not in features:
            raise InputError(f"There is no feature {name!r} to accept. {suggest(name, features)}")
        found.add(column.name)
    return found


def _with_accepted(findings: Sequence[Finding], accepted: Collection[str]) -> list[Finding]:
    """A column that the user accepts as a leak, and for which no check has a repair, is left out."""
    covered = {name for finding in findings if finding.repair for name in finding.columns}
    says = Text("It was accepted as a leak.")
    return [
        *findings,
        *(
            Finding(Verdict.SUSPECT, says, repair=DropColumns(name), columns=(name,))
            for name in sorted({*accepted} - covered)
        ),
    ]

"""Mend what the audit finds, write the result as a new study, and audit that.

`choice.py` says which findings of an audit to mend, and `rounds.py` mends them, with `sides.py` for a new
split. `saving.py` works out the new tables and study, which `destination.py` puts in a folder or keeps in
memory. `summary.py` reports.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

from knowable.engines.billing import one_bill
from knowable.engines.stopping import never_passing_over_a_stop
from knowable.errors import InputError
from knowable.sources.loading import load_data
from knowable.study import Location, StudyKeys, StudyOrTable, as_study
from knowable.study.roles_by_value import refuse_labels_by_position
from knowable.workflows.assumed_time import with_assumed_time
from knowable.workflows.audit import chosen_checks, to_report
from knowable.workflows.estimate import estimate_bill
from knowable.workflows.judging import judge
from knowable.workflows.privacy import guarded, shown_notes

from . import summary
from .choice import Choice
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
    links: bool = False,
    seed: int = 0,
    **declared: Unpack[StudyKeys],
) -> Repaired:
    """Mend the study's violations, and audit the result. No input is changed, and no copy removed.

    Args:
        data: A `Study`, the path of a study file or of a table, or a frame.
        output: A folder for `study.toml` and `examples.*`. Without it, nothing is written.
        suspects: Whether to mend every suspect too.
        accept: The suspected columns that are known to leak, and so are to be mended.
        links: For images, whether to lay them out too, as links in `images/SIDE/CLASS/` of `output`.
        seed: Decides the new split.
        declared: Keys of the study, as for `audit`.

    Example, on the files that `demo` writes:
        >>> repaired = knowable.repair("knowable-demo/leaky.toml", "fixed")
        >>> print(repaired.report.verdict, sorted(finding.check for finding in repaired.mended))
        clear ['entity-overlap', 'late-events']
    """
    refuse_labels_by_position(output, "repair")
    study = as_study(data, **declared)
    checks, _ = chosen_checks(study, (), ())
    with guarded(study), one_bill(study.max_gigabytes):
        loaded = load_data(study, seed=seed)
        if links and not (output and loaded.sources.image_examples):
            raise InputError("Links need a study of images, and a folder to write to.")
        # A manifest names further inputs.
        study = study.also_naming(loaded.study.named_files)
        destination = Destination() if output is None else Folder(Path(output), study, links=links)
        # The study is audited as it stands, and again when it is repaired.
        estimate_bill(loaded, checks, audits=2)
        saver = Saver(study, destination)
        choice = Choice(loaded, suspects, [accept] if isinstance(accept, str) else accept)
        judged = judge(loaded, checks)
        assumptions = []
        if assumed := with_assumed_time(study, loaded, choice.among(judged.still_open, [])):
            saver, loaded = Saver(assumed[0], destination), load_data(assumed[0], seed=seed)
            judged, assumptions = judge(loaded, checks), [assumed[1]]
        rounds: list[Round] = []
        while len(rounds) < _MOST_ROUNDS:
            chosen = choice.among(judged.still_open, rounds)
            with never_passing_over_a_stop():
                done = make_repairs(loaded, chosen, judged.still_open, is_first=not rounds)
            rounds.append(done)
            if not done.changed:
                break
            saver.save(done)
            # What is audited is what was saved, read back as any later audit would read it.
            loaded = load_data(saver.study, seed=seed)
            judged = judge(loaded, checks)
        if not rounds[0].changed:
            saver.save(rounds[0])
        report = to_report(loaded, judged, details=False)
        changes = assumptions + [says for done in rounds for says in summary.changes_made(done)]
        # Said together, so that no hidden count follows from a shown one.
        said = shown_notes(study, [*changes, *summary.remarks(rounds, saver.study)])
        return Repaired(
            study=saver.study,
            report=report,
            mended=tuple(summary.mended(rounds, report)),
            left=tuple(summary.left(rounds, report)),
            changes=said[: len(changes)],
            notes=said[len(changes) :],
            written=tuple(destination.written),
            _examples=lambda: loaded.frame(study.library) if saver.frame is None else saver.frame,
        )

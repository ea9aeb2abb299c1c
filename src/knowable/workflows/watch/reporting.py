"""From a finished run to its report: the training checks, then the audit of the split that it made."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from knowable.checks import select_checks
from knowable.execution.watch.events import Run
from knowable.execution.watch.watched import Watched
from knowable.findings import Name, Text
from knowable.findings.signs import merge_later_signs
from knowable.findings.small_cells import redacted
from knowable.reports import Report
from knowable.sources.loading import load_data
from knowable.workflows.audit import chosen_checks, report_without_examples, to_report
from knowable.workflows.excuses import note_for_the_price
from knowable.workflows.judging import Judged, judge_without_examples
from knowable.workflows.privacy import guarded
from knowable.workflows.watch.options import Options

if TYPE_CHECKING:
    from knowable.execution.watch.proof.scratch import Scratch

_UNSEEN = Text(
    "What pandas or numpy alone did is seen only where it filled gaps, scaled or chose columns in a usual way. "
    "--prove runs the code again to see the rest, such as an encoding or a filter that reads the labels."
)


def report_on(run: Run, options: Options, scratch: "Scratch | None") -> Report:
    # No output may land on a file that the code read, nor on any of the code's own files.
    run.code.read_the_rest()
    read = [source.file for source in run.sources if source.file]
    study = options.study.also_naming([*read, *run.code.files])
    watched = Watched(run)
    checks, demanded = chosen_checks(study, options.only, options.skip)
    own = [check for check in checks if check in select_checks(["training"])]
    others = [check for check in checks if check not in own]
    with guarded(study):
        # A column with no values has no mean, which is no news to the user.
        with (
            warnings.catch_warnings(action="ignore", category=RuntimeWarning),
            np.errstate(all="ignore"),
        ):
            if scratch and own:
                from knowable.execution.watch.proof.comparing import prove

                watched.proofs = prove(watched, scratch.rerun, options.seed, scratch.most_sets)
            judged = judge_without_examples(replace(load_data(study), watched=watched), own)
        notes = [_UNSEEN] if own and watched.evaluations and watched.proofs is None else []
        data = None
        if others:
            from knowable.workflows.watch.auditing import audit_splits

            data, audited = audit_splits(watched, study, others, options.seed, options.sorter)
            judged = Judged(
                merge_later_signs(judged.findings, audited.findings),
                [*judged.waivers, *audited.waivers],
                [*judged.extras, *audited.extras],
                audited.excused,
            )
        if options.sorter and not data:
            notes.append(Text("No table was audited, so the model was not asked."))
        price = None
        if options.price:
            from knowable.workflows.watch import pricing

            price, remarks = pricing.price(
                watched, [*judged.findings, *judged.excused], options.seed
            )
            notes += [*remarks, *note_for_the_price(judged.excused if price else ())]
        if data:
            report = to_report(
                data, judged, demanded, details=options.details, price=price, notes=notes
            )
        else:
            report = report_without_examples(study, judged, demanded, options.seed, price, notes)
            report = redacted(report) if study.private else report
    return replace(report, watched=tuple(_seen(watched)))


def _seen(watched: Watched) -> Iterator[tuple[str, Text]]:
    run = watched.run
    if names := tuple(map(Name, dict.fromkeys(source.name for source in run.sources))):
        yield "Loaded", Text("{names}", names=names)
    models = tuple(map(Name, dict.fromkeys(one.fit.name for one in watched.evaluations)))
    last = (watched.tests or watched.evaluations)[-1:]
    at = Text(", last at {at}", at=watched.location(last[0].site)) if last else ""
    yield "Scored", Text("{models}{at}", models=models or "no observed model", at=at)

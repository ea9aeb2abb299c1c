"""From a finished run to its report: the training checks, then the audit of the split that it made."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from knowable.checks import Check, families, select_checks
from knowable.errors import InputError
from knowable.execution.watch.evaluations import Evaluation
from knowable.execution.watch.events import Run
from knowable.execution.watch.watched import Watched
from knowable.findings import Finding, Name, Text, Verdict, sentences
from knowable.findings.details import Details
from knowable.findings.small_cells import redacted
from knowable.reports import Report
from knowable.sources.inputs import Inputs
from knowable.sources.loading import load_data
from knowable.study import Study
from knowable.tables import Data
from knowable.workflows.audit import chosen_checks, to_report
from knowable.workflows.judging import Judged, judge, judge_without_examples
from knowable.workflows.privacy import guarded
from knowable.workflows.watch.options import Options

if TYPE_CHECKING:
    from knowable.execution.watch.proof.scratch import Scratch

# Each audit takes seconds, and code that makes more splits than these is repeating itself.
_MOST_AUDITS = 3
_UNSEEN = Text(
    "What pandas or numpy alone did is seen only where it filled gaps, scaled or chose columns in a usual way. "
    "--prove runs the code again to see the rest, such as an encoding or a filter that reads the labels."
)


def report_on(run: Run, options: Options, scratch: "Scratch | None") -> Report:
    read = [source.file for source in run.sources if source.file]
    watched = Watched(run)
    _ = watched.syntax
    study = options.study.also_naming([*read, *run.code.files])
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

                watched.proofs = prove(watched, scratch.rerun, options.seed)
            judged = judge_without_examples(replace(load_data(study), watched=watched), own)
        notes = list(_notes(watched)) if own else []
        data = None
        if others:
            data, audited = _audit(watched, study, others, options.seed, notes)
            judged = Judged(
                _with_signs(judged.findings, audited.findings),
                [*judged.waivers, *audited.waivers],
                [*judged.extras, *audited.extras],
            )
        price = None
        if options.price:
            from knowable.workflows.watch import pricing

            price, remarks = pricing.price(watched, judged.findings, options.seed)
            notes += remarks
        if data:
            report = to_report(
                data, judged, demanded, details=options.details, price=price, notes=notes
            )
        else:
            report = replace(
                _without_examples(study, judged, demanded, notes, options.seed), price=price
            )
            report = redacted(report) if study.private else report
    return replace(report, watched=tuple(_seen(watched)))


def _audit(
    watched: Watched, study: Study, checks: Sequence[Check], seed: int, notes: list[Text]
) -> tuple[Data | None, Judged]:
    """The last split in full. Of the others, only what needs attention and is not yet said."""
    from knowable.workflows.watch.examples import recover
    from knowable.workflows.watch.roles import with_roles

    first, judged = None, Judged([], [], [])
    evaluations = watched.distinct_tests or watched.evaluations[-1:]
    done: set[tuple[str, object]] = set()
    for evaluation in evaluations[:_MOST_AUDITS]:
        if not (examples := recover(watched, evaluation)):
            continue
        parts = {
            "splits": evaluation.held_out.ids.tobytes(),
            "columns": (examples.target, *examples.features),
        }
        due = [
            one
            for one in checks
            if not first or (one.family in parts and (one.family, parts[one.family]) not in done)
        ]
        done |= parts.items()
        if not due:
            continue
        try:
            roles = with_roles(examples, study, seed)
            audited = judge(roles.data, due)
        except InputError as error:
            if study.examples.model_fields_set - {"source"}:
                raise
            says = Text(
                "The rows that the code used could not be audited. {error}",
                error="" if study.private else str(error),
            )
            judged.findings.extend(
                Finding(Verdict.UNCHECKED, says, check=one.name, about=one.summary)
                for one in due[:1]
            )
            continue
        findings = [
            _placed(watched, evaluation, one, doubtful=roles.time_is_doubtful)
            for one in audited.findings
        ]
        if not first:
            first = roles.data
            notes += roles.notes
            if examples.in_doubt:
                left_out = (
                    "The audit of the split leaves out {n:row} that the features do not tell apart."
                )
                notes.append(Text(left_out, n=examples.in_doubt))
            # Nothing was declared for the checks of records and outcomes, and nobody expects them here.
            kept = [
                one
                for one in findings
                if one.verdict is not Verdict.SKIPPED
                or {"split-unit", "split-in-time"} & {*one.topics}
            ]
            judged = replace(audited, findings=[*judged.findings, *kept])
            continue
        said = {(one.check, one.verdict, one.columns) for one in judged.findings}
        new = [
            one
            for one in findings
            if one.needs_attention and (one.check, one.verdict, one.columns) not in said
        ]
        overruled = {one.check for one in new}
        judged.findings[:] = [
            *(one for one in judged.findings if one.needs_attention or one.check not in overruled),
            *new,
        ]
    if evaluations and not first:
        notes.append(
            Text("The split was not audited, since its rows are in no table that was seen.")
        )
    if len(evaluations) > _MOST_AUDITS:
        notes.append(
            Text(
                "Of {n:run} with different rows or columns, the last three were audited.",
                n=len(evaluations),
            )
        )
    return first, judged


def _placed(
    watched: Watched, evaluation: Evaluation, finding: Finding, *, doubtful: bool
) -> Finding:
    """An audit's finding, at the line where the rows were split or given to the model."""
    if not finding.needs_attention:
        return finding
    if doubtful and finding.verdict is Verdict.VIOLATION and "split-in-time" in finding.topics:
        doubt = Text("That matters only if the model is meant for later times.")
        finding = replace(
            finding, verdict=Verdict.SUSPECT, says=sentences(finding.says, doubt), repair=None
        )
    site = evaluation.fit.stack[0]
    if "features" not in finding.topics:
        table = evaluation.table
        while table.parent and len(table.parent) == len(table):
            table = table.parent
        if not evaluation.loop and table.stack != evaluation.stack:
            site = table.stack[0]
    return replace(
        finding, location=watched.location(site), score_location=watched.location(evaluation.site)
    )


def _with_signs(own: list[Finding], audited: list[Finding]) -> list[Finding]:
    """What the audit finds on a column whose making is already convicted is a sign of that."""
    own, rest = list(own), []
    for sign in audited:
        hosts = (
            at
            for at, host in enumerate(own)
            if host.verdict is Verdict.VIOLATION
            and not host.shown_under
            and (sign.is_minor or not host.is_minor)
            and sign.columns
            and {*sign.columns} <= {*host.columns}
        )
        if (
            sign.needs_attention
            and not sign.waived
            and (at := next(hosts, None)) is not None
            and not own[at].waived
        ):
            own[at] = replace(own[at], signs=(*own[at].signs, sign))
            sign = replace(sign, shown_under=own[at].check, evidence=())
        rest.append(sign)
    return [*own, *rest]


def _notes(watched: Watched) -> Iterator[Text]:
    if not watched.evaluations:
        return
    if watched.proofs is None:
        yield _UNSEEN
    elif left := len({one.group for one in watched.tests}) - len(watched.proofs):
        yield Text(
            "The last three sets of held-out rows were proved, which leaves the scores of {n:run}.",
            n=left,
        )
    if strays := [score for score in watched.run.scores if not score.predictions]:
        says = "The score at {at} is of no observed model's predictions, and was not judged."
        yield Text(says, at=watched.location(strays[-1].stack[0]))


def _seen(watched: Watched) -> Iterator[tuple[str, Text]]:
    run = watched.run
    if names := tuple(map(Name, dict.fromkeys(source.name for source in run.sources))):
        yield "Loaded", Text("{names}", names=names)
    models = tuple(map(Name, dict.fromkeys(one.fit.name for one in watched.evaluations)))
    last = (watched.tests or watched.evaluations)[-1:]
    at = Text(", last at {at}", at=watched.location(last[0].site)) if last else ""
    yield "Scored", Text("{models}{at}", models=models or "no observed model", at=at)


def _without_examples(
    study: Study, judged: Judged, demanded: Sequence[str], notes: list[Text], seed: int
) -> Report:
    ran = {one.check for one in judged.findings if one.verdict is not Verdict.SKIPPED}

    def has_run(name: str) -> bool:
        return any(check.name in ran for check in select_checks([name]))

    return Report(
        study=study,
        findings=tuple(sorted(judged.findings, key=lambda finding: finding.order)),
        examined={family: has_run(family) for family in families()},
        waivers=tuple(judged.waivers),
        rows=0,
        entities=None,
        notes=(*judged.notes, *notes),
        ask_first=(),
        is_input=Inputs(study),
        demanded=frozenset(name for name in demanded if not has_run(name)),
        seed=seed,
        details=Details((), (), (), left_out=False),
    )

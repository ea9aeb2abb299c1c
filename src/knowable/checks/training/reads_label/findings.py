"""Gaps filled by class, and what a proof shows to move with a row's own label."""

from collections.abc import Iterator

import numpy as np

from knowable.checks.training._findings import (
    conclude,
    fill_code,
    is_resampled,
    leak,
    line_with_target,
    named,
    not_proved,
)
from knowable.execution.watch.proof.comparing import Proof
from knowable.execution.watch.proof.outcomes import row_keys
from knowable.execution.watch.reading.lines import likeliest_line
from knowable.execution.watch.watched import Watched
from knowable.findings import DropColumns, Extras, Finding, Name, RefitStep, Text, Verdict
from knowable.tables import Data

_FILTER = """\
train, test = train_test_split(rows)
train = train[keep(train)]  # the held-out rows stay as they are"""
_FEATURE = """\
X = X.drop(columns={columns!r})
# or, for an encoding: TargetEncoder().fit(X_train, y_train).transform(X_test)"""


def find(data: Data) -> Iterator[Finding | Extras]:
    watched: Watched = data.watched
    found = list(_filled_by_class(watched))
    if watched.proofs is None:
        says = "Needs --prove, which runs the code again with the held-out labels changed."
        return iter(found or [Finding(Verdict.SKIPPED, Text(says))])
    explained = {column for finding in found for column in finding.columns}
    proofs = [proof for proof in watched.proofs if not _is_another_checks(watched, proof)]
    if proof := next((one for one in proofs if len(one.gone)), None):
        found.append(_kept(watched, proof))
    for proof in proofs:
        is_explained = explained and (
            set(proof.own_label) <= explained or not proof.evaluation.table.cells.names
        )
        if proof.own_label and not is_explained:
            found.append(_own_label(watched, proof))
            break
    found += not_proved(watched, of_labels=True)
    nothing = "No held-out row's features, nor its being kept, move with its own label."
    if any(proof.is_by_cut_off for proof in watched.proofs):
        nothing = (
            "The target is made from later rows, and can change while its row's features do not."
        )
    return conclude(data, found, nothing)


def _is_another_checks(watched: Watched, proof: Proof) -> bool:
    """A sampler or a supervised step that saw the held-out rows moves them too, and is reported itself."""
    evaluation = proof.evaluation
    is_sampled = is_resampled(watched, evaluation)
    is_fitted = any(step.uses_labels for step, _ in watched.steps_that_saw(evaluation))
    return is_sampled or is_fitted or bool(watched.copies(evaluation).any())


def _filled_by_class(watched: Watched) -> Iterator[Finding]:
    cases = [
        (one, evaluation)
        for evaluation in watched.distinct_tests[::-1]
        for one in watched.statistics(evaluation)
        if one.way == "filled by class"
    ]
    if not cases:
        return
    (first, _), last = cases[0], cases[-1][1]
    target, columns = watched.target(last.fit), named(one.column for one, _ in cases)
    assert target
    site = likeliest_line(
        watched.syntax, last.fit.stack, {first.statistic}, [first.column], target.name
    )
    says = (
        "Gaps in {columns} were filled with the {statistic} of the row's own {target}. "
        "That gives away the label in {rows} of the {total} held-out rows behind {score}."
    )
    yield leak(
        watched,
        Verdict.VIOLATION,
        site or last.fit.stack[0],
        list(dict.fromkeys(evaluation for _, evaluation in cases)),
        (np.intersect1d(one.ids, evaluation.held_out.ids) for one, evaluation in cases),
        Text(says, columns=columns, statistic=first.statistic, target=Name(target.name)),
        advises=Text("Fill gaps with one value that is taken from the training rows."),
        repair=RefitStep(),
        columns=tuple(name.text for name in columns),
        code=fill_code(first.statistic),
    )


def _kept(watched: Watched, proof: Proof) -> Finding:
    evaluation = proof.evaluation
    says = (
        "Rows are kept by their own label: {rows} of the {total} held-out rows behind {score} are dropped "
        "once they have the label of another row."
    )
    return leak(
        watched,
        Verdict.VIOLATION,
        line_with_target(watched, evaluation, ()) or evaluation.fit.stack[0],
        [evaluation],
        [evaluation.held_out.ids[np.isin(row_keys(watched.run, evaluation.held_out), proof.gone)]],
        Text(says),
        advises=Text("Split first, and filter only the training rows by their labels."),
        code=_FILTER,
    )


def _own_label(watched: Watched, proof: Proof) -> Finding:
    evaluation = proof.evaluation
    says = (
        "In a held-out row, {columns} {columns:changes|change} when nothing but that "
        "row's label does. That is behind {score}."
    )
    return leak(
        watched,
        Verdict.VIOLATION,
        line_with_target(watched, evaluation, proof.own_label) or evaluation.fit.stack[0],
        [evaluation],
        [evaluation.held_out.ids],
        Text(says, columns=named(proof.own_label)),
        advises=Text(
            "Make {columns:it|them} without the row's own label.", columns=named(proof.own_label)
        ),
        repair=DropColumns(*proof.own_label),
        code=_FEATURE.format(columns=proof.own_label[:5]),
    )

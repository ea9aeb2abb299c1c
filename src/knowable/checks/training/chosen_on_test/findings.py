"""Choices that were made on rows which nothing later replaces as the test."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from knowable.checks.training._findings import conclude, leak, not_proved
from knowable.execution.watch.evaluations import APART, Evaluation, is_called
from knowable.execution.watch.events import Fit
from knowable.execution.watch.lineage.rows import Rows, joined
from knowable.execution.watch.reading.flow import Stage, follow
from knowable.execution.watch.reading.syntax import word_of
from knowable.execution.watch.sites import Site, Stack
from knowable.execution.watch.watched import Watched
from knowable.findings import Extras, Finding, Name, SplitAgain, Text, Verdict
from knowable.tables import Data

_VALIDATE = "X_fit, X_val, y_fit, y_val = train_test_split(X_train, y_train)\n"
_STOP = _VALIDATE + "model.fit(X_fit, y_fit, eval_set=[(X_val, y_val)])"
_SEARCH = """\
search = GridSearchCV(model, settings).fit(X_train, y_train)
search.score(X_test, y_test)"""
_COMPARE = """\
best = max(models, key=lambda model: cross_val_score(model, X_train, y_train).mean())
best.fit(X_train, y_train).score(X_test, y_test)"""
_THRESHOLD = """\
model = TunedThresholdClassifierCV(model, scoring="f1").fit(X_train, y_train)
f1_score(y_test, model.predict(X_test))"""
_REMEDY = Text("Choose within the training rows, and score the held-out rows once.")
# These give a table of counts, whose largest cell is taken for a picture's colours.
_NO_SCORE = ("confusion matrix", "multilabel confusion matrix")


def find(data: Data) -> Iterator[Finding | Extras]:
    watched: Watched = data.watched
    found = [*_stopping(watched), *_searches(watched), *_picks(watched)]
    if not any(finding.verdict is Verdict.VIOLATION for finding in found):
        found = [*_proved(watched, found)] or found
    found += not_proved(watched, of_labels=True)
    if watched.proofs is None:
        nothing = "No choice was seen to be made on the rows that are scored last."
    else:
        nothing = "No choice was made on the rows that are scored last."
    return conclude(data, found, nothing)


def _stopping(watched: Watched) -> Iterator[Finding]:
    by_line: dict[Site, list[tuple[Evaluation, Rows]]] = {}
    for evaluation in watched.tests:
        if not (fit := evaluation.fit).stopped_on:
            continue
        rows = joined(table.rows for table in fit.stopped_on)
        own = (one for one in watched.tests if one.fit is fit and one.prediction)
        has_a_test = any(one.held_out.share_among(rows) <= APART for one in own)
        if evaluation.held_out.share_among(rows) > APART and not has_a_test:
            by_line.setdefault(fit.stack[0], []).append((evaluation, rows))
    for site, cases in by_line.items():
        says = "{name} stopped early on {rows} of the {total} held-out rows behind {score}."
        yield leak(
            watched,
            Verdict.VIOLATION,
            site,
            [evaluation for evaluation, _ in cases],
            (one.held_out.ids[one.held_out.among(rows)] for one, rows in cases),
            Text(says, name=Name(cases[-1][0].fit.name)),
            advises=Text("Stop on validation rows that are taken from the training rows."),
            repair=SplitAgain(),
            code=_STOP,
        )


def _searches(watched: Watched) -> Iterator[Finding]:
    is_passed_on = any(map(watched.syntax.mentions, ("best_params_", "best_estimator_")))
    by_line = {loop.fit.stack: loop for loop in watched.run.cross_validations if loop.is_search}
    for loop in by_line.values():
        search = loop.fit
        later = [
            one
            for one in watched.tests
            if one.fit.order > search.order
            and _has_settings_of(one.fit, search)
            and one.held_out.share_among(search.rows) > APART
        ]
        own = [one for one in watched.tests if one.loop is loop]
        if later:
            says = (
                "The search was fitted on {rows} of the {total} held-out rows behind "
                "{score}, whose model has the settings that won."
            )
            verdict = Verdict.VIOLATION if is_passed_on else Verdict.SUSPECT
            ids = (one.held_out.ids[one.held_out.among(search.rows)] for one in later)
            yield leak(
                watched,
                verdict,
                search.stack[0],
                later,
                ids,
                Text(says),
                advises=_REMEDY,
                code=_SEARCH,
            )
        elif (
            own
            and search.winner
            and not any(one.fit is search and one.prediction for one in watched.evaluations)
        ):
            says = "The only score is the search's own, which is the best of many on the same {total} rows."
            ids = (one.held_out.ids for one in own)
            yield leak(
                watched,
                Verdict.SUSPECT,
                search.stack[0],
                own,
                ids,
                Text(says),
                advises=_REMEDY,
                code=_SEARCH,
            )


def _has_settings_of(fit: Fit, search: Fit) -> bool:
    if not search.winner or fit.winner or search.winner[""] != fit.name:
        return False
    return all(
        fit.settings.get(name, value) == value for name, value in search.winner.items() if name
    )


@dataclass
class _Try:
    evaluation: Evaluation
    order: int
    threshold: int | None
    """Tells apart the decisions that were made from one prediction."""
    is_curve: bool = False


def _picks(watched: Watched) -> Iterator[Finding]:
    tries: dict[tuple[Stack, Stage], list[_Try]] = {}
    for evaluation in watched.evaluations:
        if not evaluation.is_held_out or evaluation.is_search:
            continue
        for score in evaluation.scores:
            if score.metric not in _NO_SCORE:
                threshold = None if score.given is None else hash(score.given.tobytes())
                attempt = _Try(evaluation, score.order, threshold, score.metric.endswith("curve"))
                tries.setdefault((score.stack, Stage.SCORE), []).append(attempt)
        if not evaluation.scores:
            # `cross_val_predict` gives predictions, and the other loops give scores.
            has_scores = evaluation.loop and evaluation.loop.value is not None
            stage = Stage.SCORE if has_scores else Stage.PREDICTION
            values = evaluation.prediction.values if evaluation.prediction else None
            variant = None if values is None else hash(values.tobytes())
            tries.setdefault((evaluation.stack, stage), []).append(
                _Try(evaluation, evaluation.order, variant)
            )
    by_pick: dict[Site, list[_Try]] = {}
    for (stack, stage), attempts in tries.items():
        if site := follow(watched.syntax, stack, stage).picked_at:
            by_pick.setdefault(site, []).extend(attempts)
    for site, attempts in by_pick.items():
        yield from _pick(watched, site, sorted(attempts, key=lambda one: one.order))


def _pick(watched: Watched, site: Site, attempts: list[_Try]) -> Iterator[Finding]:
    last = attempts[-1]
    alike = [
        one
        for one in attempts
        if np.array_equal(one.evaluation.held_out.ids, last.evaluation.held_out.ids)
    ]
    models = len({one.evaluation.fit for one in alike})
    is_threshold = models == 1 and (
        last.is_curve or len({one.threshold for one in alike}) > 1 or _is_in_a_loop(watched, last)
    )
    # The best of several splits, where a library's folds are only being summarised.
    is_best_split = (
        len(alike) == 1
        and not last.evaluation.loop
        and len({one.evaluation.fit for one in attempts}) > 1
    )
    if not (models > 1 or is_threshold or is_best_split):
        return
    loop = last.evaluation.loop
    folds = [one.evaluation for one in attempts if loop and one.evaluation.loop is loop]
    tried = [*(one.evaluation for one in alike), *folds]
    rows = joined(one.held_out for one in tried)
    later = [
        one
        for one in watched.evaluations
        if one.order > last.order and one.is_held_out and not one.is_search
    ]
    if any(one.held_out.share_among(rows) <= APART for one in later):
        return
    later = [one for one in later if one.prediction or one not in tried]
    # Only a score taken at the chosen threshold is spoiled by it. The area under the curve is not.
    reports_it = (
        not last.is_curve
        or _reads_the_curve(watched, site)
        or any(_is_thresholded(one, last.order) for one in later)
    )
    is_validation = is_called(watched.syntax, last.evaluation, "val", "dev") and not is_called(
        watched.syntax, last.evaluation, "test"
    )
    is_own_score = last.evaluation.loop and not any(one.prediction for one in later)
    is_proven = reports_it and not (is_validation or is_own_score or is_best_split)
    if is_threshold:
        says = Text(
            "A threshold or a number of rounds is picked on the {total} held-out rows behind "
            "{score}. No other rows are scored afterwards."
        )
    else:
        count = len({one.evaluation.fit for one in attempts}) if is_best_split else models
        says = Text(
            (
                "The best of {n:run} is picked on the {total} held-out rows behind "
                "{score}. No other rows are scored afterwards."
            ),
            n=count,
        )
    evaluations = later[-1:] or folds or tried[-1:]
    yield leak(
        watched,
        Verdict.VIOLATION if is_proven else Verdict.SUSPECT,
        site,
        evaluations,
        (one.held_out.ids[one.held_out.among(rows)] for one in evaluations),
        says,
        advises=_REMEDY,
        code=_THRESHOLD if is_threshold else _COMPARE,
    )


def _is_in_a_loop(watched: Watched, attempt: _Try) -> bool:
    """Whether one prediction is scored by hand again and again, as it is for each threshold."""
    evaluation = attempt.evaluation
    scored, made = watched.syntax.at(evaluation.site), watched.syntax.at(evaluation.stack[0])
    return bool(
        not evaluation.scores and scored and made and scored[0].loop not in (None, made[0].loop)
    )


def _is_thresholded(evaluation: Evaluation, after: int) -> bool:
    values = evaluation.prediction.values if evaluation.prediction else None
    if values is None or len(np.unique(values)) <= 2:
        return False
    given = (score.given for score in evaluation.scores if score.order > after)
    return any(one is not None and len(np.unique(one)) <= 2 for one in given)


def _reads_the_curve(watched: Watched, pick: Site) -> bool:
    """Whether the code reads the best score off the curve, as in `f1[best]`, and not just its threshold."""
    if not (found := watched.syntax.at(pick)):
        return False
    statement = found[0]
    after = statement.scope.statements[statement.scope.statements.index(statement) :]
    items = (node for one in after for node in one.own_nodes if isinstance(node, ast.Subscript))
    read = {word_of(node.value) or "" for node in items} & statement.words
    return any(not re.search("thr|cut", name.lower()) for name in read)


def _proved(watched: Watched, suspects: list[Finding]) -> Iterator[Finding]:
    if not (proofs := [proof for proof in watched.proofs or () if proof.choice]):
        return
    evaluation = proofs[0].evaluation
    says = "When the labels of the {total} held-out rows change, so {verb} {what} behind {score}. No training row does."
    what = proofs[0].choice or ""
    finding = leak(
        watched,
        Verdict.VIOLATION,
        evaluation.fit.stack[0],
        [evaluation],
        [evaluation.held_out.ids],
        Text(says, what=what, verb="does" if what.startswith("which") else "do"),
        advises=_REMEDY,
        code=_THRESHOLD if "decisions" in what else _COMPARE,
    )
    yield replace(finding, location=suspects[0].location) if suspects else finding

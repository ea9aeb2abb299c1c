"""The script's own score, and that of its own model with the leaking steps redone inside the split."""

import io
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout

import numpy as np

from knowable.execution.watch.evaluations import Evaluation
from knowable.execution.watch.hooks.loops import stand_in_folds
from knowable.execution.watch.replay import NotReplayableError, Replay, score_of
from knowable.execution.watch.watched import Watched
from knowable.findings import Estimate, Finding, Location, RefitStep, SetRowsAside, SplitAgain, Text
from knowable.findings.scores import Price, Step
from knowable.progress import announce

_LABELS = {"roc_auc": "AUC", "r2": "R²", "f1": "F1"}
_LOWER_IS_BETTER = ("error", "loss", "deviance")
# So many scores of one prediction are a sweep over thresholds, and no result.
_SWEEP = 20


def price(
    watched: Watched, findings: Sequence[Finding], seed: int
) -> tuple[Price | None, list[Text]]:
    announce("Fitting its model again")
    still_open = [one for one in findings if one.needs_attention and not one.waived]
    gravest = sorted((one for one in still_open if one.spoils), key=lambda one: one.order)
    spoiled = gravest[0].spoils if gravest else ()
    scored = [one for one in watched.evaluations if one.is_scored]
    candidates = [one for one in scored if watched.location(one.site) in spoiled] or watched.tests
    if not candidates:
        return None, [Text("There is no price, since no score was seen.")]
    # The last score that can be taken again. A search's own, or one of many thresholds, is a last resort.
    evaluation = max(
        reversed(candidates),
        key=lambda one: (
            bool(one.loop or score_of(one)),
            not one.is_search,
            len(one.scores) < _SWEEP,
        ),
    )
    at = watched.location(evaluation.site)
    still_open = [one for one in still_open if at in one.spoils or not one.spoils]
    try:
        # The fits print as they did the first time, and nobody needs to read that twice.
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            return _price(watched, evaluation, still_open, seed), []
    except NotReplayableError as error:
        cause = str(error)
    except Exception as error:  # The user's own estimators ran, and may raise anything.
        cause = f"its steps raised {type(error).__name__} when they were redone"
    says = "The score at {at} has no price, since {cause}."
    return None, [Text(says, at=at, cause=cause)]


def _is_resampled(watched: Watched, evaluation: Evaluation) -> bool:
    rows = evaluation.fit.table.rows
    return rows.has_copies or bool(watched.is_invented(rows).any())


def _price(watched: Watched, evaluation: Evaluation, still_open: list[Finding], seed: int) -> Price:
    turns, loop, score = watched.turns(evaluation), evaluation.loop, score_of(evaluation)
    scores = [one.value for one in map(score_of, turns) if one and one.value is not None]
    reported = loop.value if loop else (float(np.mean(scores)) if scores else None)
    if reported is None:
        raise NotReplayableError(
            "it is taken by hand, or of predictions that the code pooled or reworked"
        )
    fills = [one for one in watched.statistics(evaluation) if one.way != "scaled"]
    replays = [Replay(watched, turn, fills, seed) for turn in turns]
    own = [one for one in still_open if one.spoils]
    if still_open and not own:
        raise NotReplayableError("what was found is in the data, and in no step that can be redone")
    notes = []
    has_no_split = (
        evaluation.seen.all() and evaluation.table.cells.digest == evaluation.fit.table.cells.digest
    )
    if not own:
        folds = [reported]
    elif has_no_split or (loop and _is_resampled(watched, evaluation)):
        # The code's own folds would leave too few real rows on one side, or none.
        rows = evaluation.fit.table.rows
        first = np.unique(rows.ids, return_index=True)[1]
        order = np.random.default_rng(seed).permutation(first[~watched.is_invented(rows)[first]])
        pairs = [
            (order[training], order[held_out]) for training, held_out in stand_in_folds(len(order))
        ]
        replays = [Replay(watched, evaluation, fills, seed) for _ in pairs]
        folds = [replay.score(pair) for replay, pair in zip(replays, pairs, strict=True)]
        notes.append(Text("The code's model was scored on five random folds of the real rows."))
    else:
        folds = [replay.score() for replay in replays]
    redone = {watched.location(step.stack[0]) for step in replays[-1].fitted}
    filled = {one.column for one in fills}

    def is_mended(finding: Finding) -> bool:
        if finding not in own:
            return False
        # Copies, overlap and the rows to stop on go with the way in which a replay takes its sides.
        if isinstance(finding.repair, SplitAgain | SetRowsAside):
            return True
        is_filled = finding.columns and {*finding.columns} <= filled
        return isinstance(finding.repair, RefitStep) and bool(
            finding.location in redone or is_filled
        )

    if own and not any(map(is_mended, own)):
        raise NotReplayableError(
            "what leaks is the code's own work, and no step that can be redone"
        )
    remaining = tuple(dict.fromkeys(one.check for one in still_open if not is_mended(one)))
    at = watched.location(evaluation.site)
    steps = _steps(at, reported, folds, is_redone=bool(own))
    metric = loop.metric if loop else score.metric if score else "score"
    key = metric.replace(" ", "_").replace("R²", "r2")
    return Price(
        metric=key.replace("roc_auc", "auc"),
        label=_LABELS.get(key, metric),
        higher_is_better=metric.startswith("neg") or not metric.endswith(_LOWER_IS_BETTER),
        model=evaluation.fit.name,
        users_model=True,
        method="the code's own metric and split, with no interval.",
        rows=len(evaluation.held_out),
        steps=steps,
        confirmed=steps[-1],
        trivial=None,
        linear=None,
        control=None,
        notes=tuple(notes),
        remaining=remaining,
    )


def _steps(
    at: Location, reported: float, folds: list[float], *, is_redone: bool
) -> tuple[Step, Step]:
    repaired = float(np.mean(folds))
    as_scored = Text("As the code scores it at {at}", at=at)
    redone = (
        "With the leaking steps redone inside the split" if is_redone else "No step needs redoing"
    )
    score, change = Estimate(repaired, None, None), Estimate(repaired - reported, None, None)
    return (
        Step("reported", as_scored, Estimate(reported, None, None), None, (), ()),
        Step("inside-the-split", Text(redone), score, change, (), tuple(folds)),
    )

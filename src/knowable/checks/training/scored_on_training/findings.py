"""Which scores on training rows stand as the result, and which are only shown beside a test score."""

from collections.abc import Iterator

from knowable.checks.training._findings import conclude, leak
from knowable.execution.watch.evaluations import Evaluation, is_called
from knowable.execution.watch.sites import Site
from knowable.execution.watch.watched import Watched
from knowable.findings import Extras, Finding, Name, SplitAgain, Text, Verdict
from knowable.tables import Data

_REPAIR = """\
X_train, X_test, y_train, y_test = train_test_split(X, y)
model.fit(X_train, y_train)
model.score(X_test, y_test)"""


def find(data: Data) -> Iterator[Finding | Extras]:
    nothing = "Each score that stands as a result is of rows that its model was not fitted on."
    return conclude(data, _findings(data.watched), nothing, needs_held_out=False)


def _findings(watched: Watched) -> Iterator[Finding]:
    by_line: dict[Site, list[Evaluation]] = {}
    for evaluation in watched.evaluations:
        overlap = evaluation.seen & ~watched.copies(evaluation)
        if evaluation.is_scored and overlap.any() and _stands_as_a_result(watched, evaluation):
            by_line.setdefault(evaluation.fit.stack[0], []).append(evaluation)
    # Beside a false test score, one that is called a training score is no further fault.
    passed_off = {
        site: evaluations
        for site, evaluations in by_line.items()
        if not is_called(watched.syntax, evaluations[-1], "train")
    }
    for site, evaluations in (passed_off or by_line).items():
        says = "{name} was fitted on {rows} of the {total} rows behind {score}."
        yield leak(
            watched,
            Verdict.VIOLATION,
            site,
            evaluations,
            (one.held_out.ids[one.seen] for one in evaluations),
            Text(says, name=Name(evaluations[-1].fit.name)),
            advises=Text("Keep some rows out of the fit, and score those."),
            repair=SplitAgain(),
            code=_REPAIR,
        )


def _stands_as_a_result(watched: Watched, evaluation: Evaluation) -> bool:
    if evaluation.loop:
        return not evaluation.is_validation
    fit = evaluation.fit
    if not evaluation.seen.all():
        # All rows together, scored beside the held-out ones alone, mislead nobody.
        return not any(
            one.fit is fit and one.prediction and not one.seen.any() for one in watched.evaluations
        )
    others = [one for one in watched.evaluations if not one.seen.all()]
    if fit.out_of_bag or any(one.fit is fit and one.prediction for one in others):
        return False
    if not others:
        return True
    if is_called(watched.syntax, evaluation, "test", "val", "hold"):
        return not is_called(watched.syntax, evaluation, "train")
    if is_called(
        watched.syntax, evaluation, "train", "tr", "sample", "insample", "apparent", "resub"
    ):
        return False
    is_a_part = len(evaluation.held_out) < len(fit.table) and not watched.samplers
    return is_a_part or evaluation.order > others[-1].order

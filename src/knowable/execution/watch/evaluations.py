"""Each scored model, held against its own training rows. There is never one test set for a whole run."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from knowable.execution.watch.events import CrossValidation, Fit, Prediction, Run, Score
from knowable.execution.watch.lineage.cells import Ints, Mask
from knowable.execution.watch.lineage.rows import Rows
from knowable.execution.watch.lineage.tables import Table
from knowable.execution.watch.reading.flow import Stage, follow
from knowable.execution.watch.reading.syntax import Syntax
from knowable.execution.watch.sites import Site, Stack

# Two sets of rows are apart if they share no more than a lag or a boundary explains.
APART = 0.05


@dataclass(eq=False, repr=False)
class Evaluation:
    order: int
    fit: Fit
    table: Table
    """The table that has the scored rows."""
    site: Site
    """The line that takes the score."""
    prediction: Prediction | None = None
    scores: list[Score] = field(default_factory=list)
    loop: CrossValidation | None = None
    fold: tuple[Ints, Ints] | None = None
    since: int = 0
    """When its rows were first scored. Validation rows may be scored again after the test."""
    is_scored: bool = True
    """False for predictions of which no score was seen."""
    is_validation: bool = False
    """Whether other rows, which played no part in it, are scored as well."""

    @cached_property
    def training(self) -> Rows:
        return self.fit.rows if self.fold is None else self.table.rows.at(self.fold[0])

    @cached_property
    def held_out(self) -> Rows:
        return self.table.rows if self.fold is None else self.table.rows.at(self.fold[1])

    @property
    def positions(self) -> tuple[Ints, Ints]:
        """Where the training rows are in the fit's table, and the scored rows in `table`."""
        return self.fold or (np.arange(len(self.fit.table)), np.arange(len(self.table)))

    @property
    def stack(self) -> Stack:
        return self.prediction.stack if self.prediction else self.fit.stack

    @property
    def group(self) -> tuple[Stack, Stack]:
        """The same for all turns of a loop."""
        return self.fit.stack, self.stack

    @property
    def is_search(self) -> bool:
        return bool(self.loop and self.loop.is_search)

    @cached_property
    def shared(self) -> Mask:
        """The scored rows that were traced to the same rows as training rows were."""
        return self.held_out.among(self.training)

    @cached_property
    def seen(self) -> Mask:
        """The scored rows that the model was fitted on: the same row, with the same values."""
        shared = self.shared
        if self.fold is not None or not shared.any() or self.table is self.fit.table:
            return shared
        is_same = np.zeros(len(shared), bool)
        for fit in self.fit.batches:
            is_same |= fit.table.by_hash.find(self.table.cells.hashes) >= 0
        # A step that was fitted apart on each side changes the values, and not who the rows are.
        if self.table.steps != self.fit.table.steps and self.held_out.exact:
            return shared
        return shared & is_same

    @property
    def is_held_out(self) -> bool:
        """Whether its rows were meant to be kept from the model. Copies may have spoiled most of them."""
        return bool(self.seen.mean() < 0.5 or (self.held_out.has_copies and not self.seen.all()))

    @property
    def upstream(self) -> list[Fit]:
        borrowed = self.prediction.borrowed if self.prediction else ()
        steps = {*self.fit.upstream, *self.table.steps, *borrowed} - {self.fit}
        return sorted(steps, key=lambda step: step.order)

    def is_untouched_by(self, other: "Evaluation") -> bool:
        """Whether its rows played no part in `other`, an evaluation within the same study."""
        return (
            self.held_out.share_among(other.held_out) <= APART
            and self.held_out.share_among(other.training) <= APART
            and other.training.share_among(self.training) > APART
        )


def evaluations_of(run: Run, syntax: Syntax) -> list[Evaluation]:
    found = sorted([*_of_predictions(run, syntax), *_of_loops(run)], key=lambda one: one.order)
    tests = [one for one in found if one.is_held_out and not one.is_search]
    groups: dict[object, list[Evaluation]] = {}
    for evaluation in tests:
        groups.setdefault(evaluation.group, []).append(evaluation)
    first_scored: dict[bytes, int] = {}
    for evaluation in found:
        rows = evaluation.held_out.ids.tobytes()
        evaluation.since = first_scored.setdefault(rows, evaluation.order)
    known: dict[tuple[int, ...], bool] = {}
    for evaluation in found:
        for other in _others(evaluation, groups, syntax):
            sides = (evaluation.training, evaluation.held_out, other.training, other.held_out)
            key = tuple(id(side.ids) for side in sides)
            if key not in known:
                known[key] = other.is_untouched_by(evaluation)
            if known[key]:
                evaluation.is_validation = True
                break
    # The early windows of a walk-forward test are no validation for the last one of another.
    final = {one.group for one in tests if not one.is_validation and not _has_sibling(one, groups)}
    for evaluation in found:
        evaluation.is_validation &= evaluation.group not in final
    return found


def _has_sibling(evaluation: Evaluation, groups: dict[object, list[Evaluation]]) -> bool:
    """Whether one loop scores the same model on several sets, as on validation and test rows."""
    group = groups[evaluation.group]
    return not evaluation.loop and sum(one.fit is evaluation.fit for one in group) > 1


def _others(
    evaluation: Evaluation, groups: dict[object, list[Evaluation]], syntax: Syntax
) -> Iterator[Evaluation]:
    """The evaluations that may be the test to its validation: of each loop, the next and the last."""
    is_called_test = is_called(syntax, evaluation, "test")
    is_called_validation = is_called(syntax, evaluation, "val") and not is_called_test
    for key, group in groups.items():
        later = [one for one in group if one.since > evaluation.since]
        if key == evaluation.group:
            others = [one for one in later if one.fit is evaluation.fit and not one.loop]
        elif evaluation.loop or (is_called_validation and is_called(syntax, group[-1], "test")):
            others = [*later[:1], group[-1]]
        else:
            others = [*later[:1], *later[-1:]]
        for other in others:
            is_validation = is_called(syntax, other, "val") and not is_called(syntax, other, "test")
            if not (is_called_test and is_validation):
                yield other


def is_called(syntax: Syntax, evaluation: Evaluation, *names: str) -> bool:
    """Whether the code calls its rows by one of `names`, as `X_train` does."""
    statements = syntax.statements_at(evaluation.stack)
    words = {piece for statement in statements for piece in statement.variable_words}
    return any(
        word.startswith(name) and word not in ("value", "values")
        for word in words
        for name in names
    )


def _of_predictions(run: Run, syntax: Syntax) -> Iterator[Evaluation]:
    scores: dict[Prediction, list[Score]] = {}
    for score in run.scores:
        for prediction in score.predictions:
            scores.setdefault(prediction, []).append(score)
    by_hand = {
        stack: follow(syntax, stack, Stage.PREDICTION).scored_at
        for stack in {one.stack for one in run.predictions if one not in scores}
    }
    has_score = bool(scores or run.cross_validations or any(by_hand.values()))
    for prediction in run.predictions:
        if not (fit := prediction.fit):
            continue
        own = scores.get(prediction, [])
        numbers = [score for score in own if score.value is not None] or own
        site = numbers[0].stack[0] if own else by_hand[prediction.stack]
        order = own[-1].order if own else prediction.order
        if site:
            yield Evaluation(order, fit, prediction.table, site, prediction, own)
        elif not has_score and _is_same_table(run, fit.table, prediction.table):
            # Perhaps it is scored elsewhere. Its rows have labels, and can be judged all the same.
            yield Evaluation(
                order, fit, prediction.table, prediction.stack[0], prediction, is_scored=False
            )


def _is_same_table(run: Run, one: Table, other: Table) -> bool:
    source = run.source_of(other.rows)
    return len(other) > 1 and source is not None and source is run.source_of(one.rows)


def _of_loops(run: Run) -> Iterator[Evaluation]:
    for loop in run.cross_validations:
        fit = loop.fit
        for fold in loop.folds:
            yield Evaluation(fit.order, fit, fit.table, fit.stack[0], loop=loop, fold=fold)

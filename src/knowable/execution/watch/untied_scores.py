"""Scores whose input matches no observed prediction. The code shows what each was taken of."""

import ast
from collections.abc import Iterable
from enum import Enum, auto

from knowable.execution.watch.events import Prediction, Score
from knowable.execution.watch.lineage.cells import Grid
from knowable.execution.watch.reading.lines import feeding
from knowable.execution.watch.reading.syntax import Statement, Syntax, word_of
from knowable.execution.watch.sites import Stack
from knowable.execution.watch.watched import Watched
from knowable.tables.words import word_set

# What gives a model's predictions, in the libraries that are not observed too.
_PREDICTS = word_set(
    "predict predict_proba decision_function forecast get_forecast get_prediction polyval"
)
# Calls that learn nothing from the rows. Any other call may be a model.
_PLAIN = word_set(
    "print display format append round sqrt abs len range int float list array asarray astype "
    "to_numpy tolist copy reshape ravel shift fillna ffill dropna where isin zeros ones full "
    "zeros_like ones_like full_like default_rng RandomState rand random randint integers choice "
    "permutation"
)


class Origin(Enum):
    BASELINE = auto()
    """A constant, a guess, or a fixed rule such as yesterday's value."""
    JUDGED_MODEL = auto()
    """Predictions that were resampled, sliced or pooled, of a model that is judged anyway."""
    UNKNOWN = auto()


def untied_scores(watched: Watched) -> dict[Origin, list[Score]]:
    by_origin: dict[Origin, list[Score]] = {}
    readings: dict[tuple[Stack, bool], Origin | None] = {}
    for score in watched.run.scores:
        if score.given is None or any(_is_just(one, score.given) for one in score.predictions):
            continue
        origin: Origin | None
        if not score.predictions and _is_constant(score.given):
            origin = Origin.BASELINE
        else:
            key = score.stack, bool(score.predictions)
            if key not in readings:
                readings[key] = _origin(watched, score)
            origin = readings[key]
        if origin:
            by_origin.setdefault(origin, []).append(score)
    return by_origin


def _is_just(prediction: Prediction, given: Grid) -> bool:
    values = prediction.values
    if values is None or len(values) != len(given):
        return False
    return bool((values == given[:, -1:]).all(axis=0).any())


def _is_constant(given: Grid) -> bool:
    return len(given) > 1 and bool((given == given[0]).all())


def _origin(watched: Watched, score: Score) -> Origin | None:
    """None for a score that is rightly tied to the predictions which it resembles."""
    syntax, run = watched.syntax, watched.run
    behind = {*feeding(syntax, score.stack), *syntax.statements_at(score.stack)}
    predicting = _statements(syntax, {one.stack for one in run.predictions})
    looping = _statements(syntax, {loop.fit.stack for loop in run.cross_validations})
    unobserved = set(filter(_predicts, behind - predicting - looping))
    if score.predictions and not unobserved:
        return None
    # What also feeds a judged model is the preparation of its table, and is judged with it.
    fits = {one.fit.stack for one in watched.evaluations}
    own = behind - {one for fit in fits for one in feeding(syntax, fit)}
    if score.predictions:
        # Any two fair models of the same rows agree, so the likeness alone proves no tie.
        return Origin.UNKNOWN if own & unobserved else None
    judged_fits = {one.fit for one in watched.evaluations}
    judged = _statements(syntax, {one.stack for one in run.predictions if one.fit in judged_fits})
    if unobserved or own & (predicting - judged) or not (scored := syntax.at(score.stack[0])):
        return Origin.UNKNOWN
    if behind & (judged | looping):
        return Origin.JUDGED_MODEL
    metrics = {found[1] for one in run.scores for site in one.stack if (found := syntax.at(site))}
    nodes = [node for one in (*own, scored[0]) for node in one.own_nodes if node not in metrics]
    return Origin.UNKNOWN if any(map(_may_learn, nodes)) else Origin.BASELINE


def _predicts(statement: Statement) -> bool:
    calls = (node.func for node in statement.own_nodes if isinstance(node, ast.Call))
    return any(word_of(call) in _PREDICTS for call in calls) or "fittedvalues" in statement.words


def _statements(syntax: Syntax, stacks: Iterable[Stack]) -> set[Statement]:
    return {statement for stack in stacks for statement in syntax.statements_at(stack)}


def _may_learn(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return word_of(node.func) not in _PLAIN
    return isinstance(node, ast.MatMult)

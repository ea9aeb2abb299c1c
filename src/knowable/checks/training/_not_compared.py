"""What the checks of this family could not compare.

It is unchecked where a leak behind a reported score could hide in it, and otherwise a note with a count.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from knowable.execution.watch.evaluations import Evaluation
from knowable.execution.watch.lineage.cells import Ints
from knowable.execution.watch.lineage.rows import Rows, distinct, joined
from knowable.execution.watch.lineage.tables import Table
from knowable.execution.watch.sites import Site
from knowable.execution.watch.untied_scores import Origin, untied_scores
from knowable.execution.watch.watched import Watched
from knowable.findings import Finding, Name, Text, Verdict, sentences
from knowable.tables import Data
from knowable.tables.data import once

# A few rows that a person typed in, or that an odd edit hid, leave the verdict standing.
_MOST_UNTRACED = 0.05
_NOT_OBSERVED = {
    "torch": "PyTorch",
    "lightning": "PyTorch",
    "pytorch_lightning": "PyTorch",
    "keras": "Keras",
    "tensorflow": "Keras and TensorFlow",
    "jax": "JAX",
    "catboost": "CatBoost",
}

_HARMLESS = {
    Origin.BASELINE: "{n:score} {n:is|are} of a constant or a fixed rule, which learns nothing",
    Origin.JUDGED_MODEL: "{n:score} {n:is|are} of predictions that the code reworked, whose model is judged",
}


@dataclass(frozen=True)
class NotCompared:
    unchecked: list[Finding]
    notes: list[Text]


@once
def not_compared(data: Data) -> NotCompared:
    watched: Watched = data.watched
    unchecked = list(_out_of_sight(watched))
    notes = [*_untraced_rows(watched), *_further_turns(watched), *_unchanged_features(watched)]
    # Where no model is judged at all, that is said already.
    untied = untied_scores(watched) if watched.evaluations else {}
    for origin, scores in untied.items():
        at, count = watched.location(scores[-1].stack[0]), len(scores)
        if origin in _HARMLESS:
            notes.append(Text(_HARMLESS[origin] + ". The last is at {at}.", n=count, at=at))
            continue
        says = (
            "{n:score} {n:is|are} of no observed model's predictions, and {n:was|were} not judged. "
            "The last is at {at}."
        )
        remedy = (
            "Make those predictions with an estimator of scikit-learn, XGBoost or LightGBM, "
            "or audit their table and its split with knowable audit."
        )
        unchecked.append(
            Finding(Verdict.UNCHECKED, Text(says, n=count, at=at), Text(remedy), score_location=at)
        )
    return NotCompared(unchecked, notes)


def traced_and_not(watched: Watched, parts: list[Rows]) -> tuple[Ints, Ints]:
    """The distinct rows of `parts` that can be traced to the loaded data, and the others."""
    ids = distinct([joined(parts).ids])
    is_untraced = watched.untraced(Rows(ids))
    return ids[~is_untraced], ids[is_untraced]


def _out_of_sight(watched: Watched) -> Iterator[Finding]:
    if not (obstacles := list(_obstacles(watched))):
        return
    site = next((site for _, site in obstacles if site), None)
    yield Finding(
        Verdict.UNCHECKED,
        sentences(*(says for says, _ in obstacles)),
        Text(
            "Audit the table and its split with knowable audit, and feature code with knowable probe."
        ),
        score_location=watched.location(site) if site else None,
    )


def _obstacles(watched: Watched) -> Iterator[tuple[Text, Site | None]]:
    run, at = watched.run, watched.location
    imports = watched.syntax.imports()
    for library in dict.fromkeys(_NOT_OBSERVED[name] for name in imports if name in _NOT_OBSERVED):
        says = "The code imports {library}, whose models are not observed."
        yield Text(says, library=library), None
    for cause, stack in run.blind_spots.items():
        says = "At {at}, {cause}, so some fits may have been missed."
        yield Text(says, at=at(stack[0]), cause=cause), None
    scored = [one for score in run.scores for one in score.predictions]
    if unseen := next((one for one in scored if not one.fit), None):
        says = "The {name} that predicts at {at} was fitted out of sight, so its training rows are unknown."
        yield Text(says, name=Name(unseen.name), at=at(unseen.stack[0])), unseen.stack[0]
    elif not watched.evaluations:
        yield _no_evaluation(watched), None
    elif all(not one.is_scored and not one.is_held_out for one in watched.evaluations):
        yield Text("A model predicts its own training rows, and no score of it was seen."), None
    for table, evaluation in reversed(_tables(watched).items()):
        if (untraced := watched.untraced(table.rows)).mean() > _MOST_UNTRACED:
            says = (
                "{n:row} of the {total} at {at} cannot be traced to the data that the code loaded."
            )
            count, place = int(untraced.sum()), at(table.stack[0])
            yield Text(says, n=count, total=len(table), at=place), evaluation.site
            break


def _tables(watched: Watched) -> dict[Table, Evaluation]:
    """Those on which a scored model was fitted or scored."""
    return {table: one for one in watched.evaluations for table in (one.fit.table, one.table)}


def _no_evaluation(watched: Watched) -> Text:
    if model := next((fit for fit in reversed(watched.run.fits) if fit.kind == "model"), None):
        says = "{name} is fitted at {at}, but no score of it was seen."
        return Text(says, name=Name(model.name), at=watched.location(model.stack[0]))
    return Text(
        "No model was seen. Those of scikit-learn, XGBoost and LightGBM are observed. PyTorch, Keras, "
        "statsmodels and models written by hand are not."
    )


def _untraced_rows(watched: Watched) -> Iterator[Text]:
    traced, untraced = traced_and_not(watched, [table.rows for table in _tables(watched)])
    if len(untraced):
        yield Text(
            "Of the {total:row} that were fitted or scored, {n} could not be traced to the "
            "loaded data, and {n:was|were} not compared.",
            n=len(untraced),
            total=len(traced) + len(untraced),
        )


def _further_turns(watched: Watched) -> Iterator[Text]:
    """The turns of a loop run the very same code, so what leaks in one leaks in the others."""
    for loop in watched.run.cross_validations:
        if loop.folds_left_out:
            yield Text(
                "Of the {total} folds at {at}, the first {seen} were compared.",
                total=len(loop.folds) + loop.folds_left_out,
                at=watched.location(loop.fit.stack[0]),
                seen=len(loop.folds),
            )
    if earlier := len(watched.tests) - len(watched.last_turns):
        yield Text(
            "Only the last turn of a loop is {done}, which leaves out {n:earlier turn}.",
            done=("proved, and " if watched.proofs else "")
            + "searched for statistics taken by hand",
            n=earlier,
        )


def _unchanged_features(watched: Watched) -> Iterator[Text]:
    proofs = [one for one in watched.proofs or () if not (one.obstacle or one.no_features)]
    if unchanged := [one for one in proofs if not one.changed_features]:
        yield Text(
            "For {n:score}, the table has no feature column to change, only the target and "
            "columns such as dates and identifiers. So the proof rests on the labels.",
            n=len(unchanged),
        )

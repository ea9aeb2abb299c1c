"""What the findings of this family share."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from knowable.execution.watch.evaluations import Evaluation
from knowable.execution.watch.lineage.cells import Ints
from knowable.execution.watch.lineage.rows import Rows, distinct
from knowable.execution.watch.sites import Site
from knowable.execution.watch.watched import Watched
from knowable.findings import (
    Evidence,
    Extras,
    Finding,
    Name,
    Private,
    Text,
    Value,
    Verdict,
    sentences,
)

# Enough rows to look one up in the file.
_ROWS_SHOWN = 5
_NOT_OBSERVED = {
    "torch": "PyTorch",
    "lightning": "PyTorch",
    "pytorch_lightning": "PyTorch",
    "keras": "Keras",
    "tensorflow": "Keras and TensorFlow",
    "jax": "JAX",
    "catboost": "CatBoost",
}


def leak(
    watched: Watched,
    verdict: Verdict,
    site: Site | None,
    evaluations: list[Evaluation],
    ids: Iterable[Ints],
    says: Text,
    **fields: Any,
) -> Finding:
    """A finding about some held-out rows. `says` may use {rows}, {total} and {score}."""
    offending = distinct(ids)
    total = len(distinct([one.held_out.ids for one in evaluations]))
    # One fault spoils every model after it. The last score is the one that a reader takes away.
    scores = list(dict.fromkeys(watched.location(one.site) for one in evaluations))
    score = Text("the score at {at}", at=scores[-1])
    if len(scores) > 1:
        score = Text("{score}, and {n:line} more", score=score, n=len(scores) - 1)
    says = Text(says.template, **says.values, rows=len(offending), total=total, score=score)
    if all(one.is_validation for one in evaluations):
        says = sentences(
            says, Text("Other rows are scored as well, and that score is not affected.")
        )
    table = _rows(watched, offending)
    first = table.slice(0, _ROWS_SHOWN).to_pylist()
    shown: list[list[Value]] = [
        [Name(row["source"]), Private(str(row["row"]))] for row in first if row["row"]
    ]
    return Finding(
        verdict,
        says,
        location=watched.location(site) if site else None,
        score_location=scores[-1],
        spoils=tuple(scores),
        counts={"compared": total, "rows": len(offending)},
        evidence=(Evidence("The first of them, counted from 1", ["source", "row"], shown),)
        if shown and len(offending) < total
        else (),
        tables={"rows": lambda: table},
        **fields,
    )


def _rows(watched: Watched, ids: Ints) -> pa.Table:
    """Where each row is in its source. A synthetic row is in none."""
    sources = watched.run.sources
    which, places = np.full(len(ids), len(sources)), np.zeros(len(ids), np.int64)
    for number, source in reversed(list(enumerate(sources))):
        positions = source.positions(Rows(ids))
        which[positions >= 0], places[positions >= 0] = number, positions[positions >= 0] + 1
    names = pa.array([*(source.name for source in sources), "made by the code"])
    return pa.table({"source": names.take(which), "row": pa.array(places, mask=places == 0)})


def as_note(finding: Finding) -> Extras:
    return Extras(notes=[finding.says])


def conclude(
    watched: Watched,
    results: Iterable[Finding | Extras],
    nothing: str,
    *,
    needs_held_out: bool = True,
) -> Iterator[Finding | Extras]:
    """The results, what could not be seen, and `nothing` if neither is a finding."""
    results = list(results)
    obstacles = list(_obstacles(watched))
    yield from results
    if obstacles:
        says = sentences(*(says for says, _ in obstacles))
        site = next((site for _, site in obstacles if site), None)
        remedy = "Audit the table and its split with knowable audit, and feature code with knowable probe."
        unchecked = Finding(Verdict.UNCHECKED, says, Text(remedy))
        yield replace(unchecked, score_location=watched.location(site) if site else None)
    elif not any(isinstance(result, Finding) for result in results):
        judged = [one for one in watched.evaluations if one.is_held_out or not needs_held_out]
        if not judged:
            yield Finding(Verdict.SKIPPED, Text("No model is scored on held-out rows."))
            return
        rows = {id(one.held_out.ids): one.held_out.ids for one in judged}
        compared = len(distinct(list(rows.values())))
        yield Finding(Verdict.CLEAR, Text(nothing), counts={"compared": compared})


def _obstacles(watched: Watched) -> Iterator[tuple[Text, Site | None]]:
    run, at = watched.run, watched.location
    imports = watched.syntax.imports()
    for library in dict.fromkeys(_NOT_OBSERVED[name] for name in imports if name in _NOT_OBSERVED):
        yield (
            Text("The code imports {library}, whose models are not observed.", library=library),
            None,
        )
    for cause, stack in run.blind_spots.items():
        yield (
            Text(
                "At {at}, {cause}, so some fits may have been missed.", at=at(stack[0]), cause=cause
            ),
            None,
        )
    scored = [one for score in run.scores for one in score.predictions]
    if unseen := next((one for one in scored if not one.fit), None):
        says = "The {name} that predicts at {at} was fitted out of sight, so its training rows are unknown."
        yield Text(says, name=Name(unseen.name), at=at(unseen.stack[0])), unseen.stack[0]
    elif not watched.evaluations:
        yield _no_evaluation(watched), None
    elif all(not one.is_scored and not one.is_held_out for one in watched.evaluations):
        yield Text("A model predicts its own training rows, and no score of it was seen."), None
    tables = {table: one for one in watched.evaluations for table in (one.fit.table, one.table)}
    for table, evaluation in reversed(tables.items()):
        # A few rows that a person typed in, or that an odd edit hid, leave the verdict standing.
        if (untraced := watched.untraced(table)).mean() > 0.05:
            says = (
                "{n:row} of the {total} at {at} cannot be traced to the data that the code loaded."
            )
            yield (
                Text(says, n=int(untraced.sum()), total=len(table), at=at(table.stack[0])),
                evaluation.site,
            )
            break


def _no_evaluation(watched: Watched) -> Text:
    if model := next((fit for fit in reversed(watched.run.fits) if fit.kind == "model"), None):
        says = "{name} is fitted at {at}, but no score of it was seen."
        return Text(says, name=Name(model.name), at=watched.location(model.stack[0]))
    return Text(
        "No model was seen. Those of scikit-learn, XGBoost and LightGBM are observed. PyTorch, Keras, "
        "statsmodels and models written by hand are not."
    )


def not_proved(watched: Watched, *, of_labels: bool) -> Iterator[Finding]:
    """A proof that was asked for and could not be had is unchecked."""
    for proof in watched.proofs or ():
        cause = proof.obstacle if not of_labels or not proof.changed else proof.no_labels
        if cause:
            at = watched.location(proof.evaluation.site)
            says = Text("The score at {at} could not be proved, since {cause}.", at=at, cause=cause)
            remedy = "Make the code give the same result twice on one file, or leave out --prove."
            yield Finding(Verdict.UNCHECKED, says, Text(remedy), score_location=at)
            return


def named(columns: Iterable[str]) -> tuple[Name, ...]:
    return tuple(map(Name, dict.fromkeys(columns)))

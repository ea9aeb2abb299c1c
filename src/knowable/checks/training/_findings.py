"""What the findings of this family share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from knowable.checks.training._not_compared import not_compared, traced_and_not
from knowable.execution.watch.evaluations import Evaluation
from knowable.execution.watch.lineage.cells import Ints
from knowable.execution.watch.lineage.rows import Rows, distinct
from knowable.execution.watch.proof.obstacles import Obstacle
from knowable.execution.watch.reading.lines import line_that_uses
from knowable.execution.watch.sites import Site
from knowable.execution.watch.watched import Watched
from knowable.findings import (
    Evidence,
    Extras,
    Finding,
    Location,
    Name,
    Private,
    Text,
    Value,
    Verdict,
    sentences,
)
from knowable.tables import Data

# Enough rows to look one up in the file.
_ROWS_SHOWN = 5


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
    traced, untraced = traced_and_not(watched, [one.held_out for one in evaluations])
    total = len(traced) + len(untraced)
    # A row of unknown origin was compared all the same if it was caught.
    left_out = len(np.setdiff1d(untraced, offending))
    counts = {"compared": total - left_out, "rows": len(offending)}
    if left_out:
        counts["untraced"] = left_out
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
        counts=counts,
        evidence=(Evidence("The first of them, counted from 1", ["source", "row"], shown),)
        if shown and len(offending) < total
        else (),
        tables={"rows": lambda: table},
        **fields,
    )


def _rows(watched: Watched, ids: Ints) -> pa.Table:
    """Where each row is in its source. A synthetic row is in none."""
    numbers, positions = watched.run.places(Rows(ids))
    names = pa.array(["made by the code", *(source.name for source in watched.run.sources)])
    rows = pa.array(positions + 1, mask=positions < 0)
    return pa.table({"source": names.take(numbers + 1), "row": rows})


def conclude(
    data: Data,
    results: Iterable[Finding | Extras],
    nothing: str,
    *,
    needs_held_out: bool = True,
) -> Iterator[Finding | Extras]:
    """The results, what could not be seen, and `nothing` if neither is a finding."""
    watched: Watched = data.watched
    results, left_out = list(results), not_compared(data)
    yield from results
    yield Extras(notes=left_out.notes)
    yield from left_out.unchecked
    if left_out.unchecked or any(isinstance(result, Finding) for result in results):
        return
    judged = [one for one in watched.evaluations if one.is_held_out or not needs_held_out]
    if not judged:
        yield Finding(Verdict.SKIPPED, Text("No model is scored on held-out rows."))
        return
    traced, untraced = traced_and_not(watched, [one.held_out for one in judged])
    says, counts = Text(nothing), {"compared": len(traced)}
    if len(untraced):
        counts["untraced"] = len(untraced)
        rest = Text("That leaves out {n:scored row} that could not be traced.", n=len(untraced))
        says = sentences(says, rest)
    yield Finding(Verdict.CLEAR, says, counts=counts)


def not_proved(watched: Watched, *, of_labels: bool) -> Iterator[Finding]:
    """A proof that was asked for and could not be had is unchecked. Each cause is one finding."""
    by_cause: dict[Obstacle, list[Location]] = {}
    for proof in watched.proofs or ():
        obstacle = proof.no_labels
        if not of_labels:
            # A step may have learned from the held-out labels as well as from their features.
            obstacle = proof.obstacle or proof.no_features or proof.no_labels
        if obstacle:
            by_cause.setdefault(obstacle, []).append(watched.location(proof.evaluation.site))
    for obstacle, places in by_cause.items():
        says = Text(
            "The score at {at} could not be proved, since {cause}.",
            at=places[0],
            cause=obstacle.cause,
        )
        if len(places) > 1:
            says = sentences(says, Text("The same holds for {n:other score}.", n=len(places) - 1))
        yield Finding(Verdict.UNCHECKED, says, Text(obstacle.remedy), score_location=places[0])


def is_resampled(watched: Watched, evaluation: Evaluation) -> bool:
    """Whether a sampler was given some of its held-out rows."""
    return any(evaluation.held_out.among(sampler.table.rows).any() for sampler in watched.samplers)


def line_with_target(
    watched: Watched, evaluation: Evaluation, columns: Sequence[str]
) -> Site | None:
    """The line that makes something of the model's target. One that names `columns` is preferred."""
    if not (target := watched.target(evaluation.fit)):
        return None
    return line_that_uses(watched.syntax, evaluation.fit.stack, target.name, columns)


def fill_code(statistic: str) -> str:
    """The repair for gaps that were filled from all rows, or by class."""
    return (
        "X_train, X_test, y_train, y_test = train_test_split(X, y)\n"
        f"fill = X_train.{statistic}(numeric_only=True)  # one value for all rows\n"
        "X_train, X_test = X_train.fillna(fill), X_test.fillna(fill)"
    )


def named(columns: Iterable[str]) -> tuple[Name, ...]:
    return tuple(map(Name, dict.fromkeys(columns)))

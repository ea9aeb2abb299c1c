"""Samplers that were given held-out rows, and copies that the code made itself."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from knowable.checks.training._findings import conclude, leak
from knowable.execution.watch.evaluations import Evaluation
from knowable.execution.watch.events import Fit
from knowable.execution.watch.lineage.cells import Ints
from knowable.execution.watch.lineage.rows import distinct
from knowable.execution.watch.reading.lines import likeliest_line
from knowable.execution.watch.sites import Site
from knowable.execution.watch.watched import Watched
from knowable.findings import Extras, Finding, Name, RefitStep, SetRowsAside, Text, Verdict
from knowable.tables import Data

_SAYS = {
    "synthetic": (
        "{name} ran before the split, so synthetic rows and the rows they were made from are on both sides. "
        "Of the {total} held-out rows behind {score}, {invented} are synthetic."
    ),
    "copies": (
        "{name} copied rows before the split. So {rows} of the {total} held-out "
        "rows behind {score} are training rows too."
    ),
    "cleaned": (
        "{name} ran before the split, and kept the {total} held-out rows behind "
        "{score} by their labels and their neighbours'."
    ),
    "thinned": (
        "{name} ran before the split, so the {total} held-out rows behind {score} do "
        "not have the real share of each class."
    ),
    "apart": "{name} was applied to the held-out rows, so {score} is not that of real cases in their real shares.",
}
_PROVEN = ("synthetic", "copies", "cleaned")
_COPYING = {
    "concat",
    "append",
    "vstack",
    "concatenate",
    "repeat",
    "tile",
    "choice",
    "choices",
    "extend",
}
_SPLIT_FIRST = """\
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y)
X_train, y_train = {name}().fit_resample(X_train, y_train)"""
_IN_A_PIPELINE = """\
from imblearn.pipeline import make_pipeline
cross_val_score(make_pipeline({name}(), model), X, y)"""


class _Cause(NamedTuple):
    site: Site
    sampler: str
    """Its name, which is empty for copies that the code made itself."""
    way: str
    """A key of `_SAYS`."""


def find(data: Data) -> Iterator[Finding | Extras]:
    return conclude(
        data,
        _findings(data.watched),
        "No copy or synthetic row ties the sides together.",
        needs_held_out=False,
    )


def _findings(watched: Watched) -> Iterator[Finding | Extras]:
    causes: dict[_Cause, list[tuple[Evaluation, Ints]]] = {}
    for evaluation in watched.evaluations:
        by_samplers = (_by_sampler(watched, sampler, evaluation) for sampler in watched.samplers)
        if found := next(filter(None, by_samplers), None) or _by_hand(watched, evaluation):
            cause, ids = found
            causes.setdefault(cause, []).append((evaluation, ids))
    for (site, name, way), cases in causes.items():
        cases = [
            case for case in cases if not (case[0].is_validation and case[0].is_search)
        ] or cases
        evaluations = [evaluation for evaluation, _ in cases]
        last = evaluations[-1]
        if last.is_validation and (last.is_search or way not in _PROVEN):
            says = (
                "The folds at {at} are cut from rows that were resampled, so their scores "
                "are too good. The test rows were not."
            )
            yield Extras(notes=[Text(says, at=watched.location(last.site))])
            continue
        held_out = [evaluation.held_out for evaluation in evaluations]
        count = len(distinct([rows.ids[watched.is_invented(rows)] for rows in held_out]))
        yield leak(
            watched,
            Verdict.VIOLATION if way in _PROVEN else Verdict.SUSPECT,
            site,
            evaluations,
            (ids for _, ids in cases),
            Text(_SAYS[way], name=Name(name) if name else "The code", invented=count),
            advises=Text("Split first, and resample only the training rows."),
            repair=RefitStep() if name else SetRowsAside(),
            code=(_IN_A_PIPELINE if last.loop else _SPLIT_FIRST).format(
                name=name or "RandomOverSampler"
            ),
        )


def _by_sampler(
    watched: Watched, sampler: Fit, evaluation: Evaluation
) -> tuple[_Cause, Ints] | None:
    assert sampler.output
    given, output = sampler.table.rows, sampler.output.rows
    held_out, training = evaluation.held_out, evaluation.training
    if sampler.order > evaluation.order or not np.isin(held_out.ids, output.ids).all():
        return None
    if watched.is_training_score(evaluation):
        return None
    cause = partial(_Cause, sampler.stack[0], sampler.name)
    if not training.among(given).any():
        is_used = (
            evaluation.table.cells.digest == sampler.output.cells.digest
            or watched.is_invented(held_out, sampler).any()
        )
        return (cause("apart"), held_out.ids) if is_used and len(output) != len(given) else None
    invented = watched.is_invented(held_out, sampler)
    if invented.any() or watched.is_invented(training, sampler).any():
        return cause("synthetic"), held_out.ids[invented] if invented.any() else held_out.ids
    if output.has_copies and watched.copies(evaluation).any():
        return cause("copies"), held_out.ids[watched.copies(evaluation)]
    dropped = ~np.isin(given.ids, output.ids)
    if dropped.any() and np.isin(training.ids, output.ids).all():
        way = "thinned" if sampler.name == "RandomUnderSampler" else "cleaned"
        return cause(way), held_out.ids
    return None


def _by_hand(watched: Watched, evaluation: Evaluation) -> tuple[_Cause, Ints] | None:
    copies = watched.copies(evaluation)
    if not copies.any():
        return None
    draws = [stack[0] for order, stack in watched.run.draws if order < evaluation.fit.order]
    site = (
        draws[-1] if draws else likeliest_line(watched.syntax, evaluation.fit.stack, _COPYING, ())
    )
    return _Cause(site or evaluation.table.stack[0], "", "copies"), evaluation.held_out.ids[copies]

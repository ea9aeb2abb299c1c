"""The finding on a feature that records within the boundary do not plainly reproduce."""

from functools import partial

import pyarrow as pa

from knowable.checks.offenders import sample_of_times
from knowable.checks.wording import part_of
from knowable.findings import (
    Evidence,
    Finding,
    Name,
    Private,
    RebuildFeatures,
    Text,
    Verdict,
    sentences,
)
from knowable.study import Boundary
from knowable.study.horizons import Horizon
from knowable.tables import Data
from knowable.tables.recipes import Reach

from .outcomes import Outcome, Recognised
from .picture import records_read
from .rebuilding import rebuild_feature

_REBUILD = "Rebuild it from the records available before the moment."
_THROUGH = {
    Boundary.BEFORE_DAY: "before day 0",
    Boundary.BEFORE: "up to the moment",
    Boundary.THROUGH: "through day 0",
    Boundary.THROUGH_DAY: "through the end of day 0",
}


def fault_of(data: Data, result: Recognised) -> Finding:
    events, honest = result.events, result.as_it_stood
    examples, engine = data.examples, data.engine
    attached = engine.attach_arrow(pa.table({"row_no": honest.affected + 1}))
    numbers = f"SELECT c0 AS row_no FROM {attached.sql}"
    affected = f"{examples.core} WHERE row_no IN ({numbers})"
    rows, compared = len(honest.affected), result.fit.compared
    entities = engine.value(f"SELECT COUNT(DISTINCT entity) FROM {affected}")
    verdict, says, remedy = _judge(result, rows, entities)
    unchecked = examples.count - compared
    if unchecked:
        lacking = "{n:row} could not be compared, for want of an entity or a time."
        says = sentences(says, Text(lacking, n=unchecked))
    if verdict is Verdict.UNCHECKED:
        unchecked += rows
    counts = {"rows": rows, "entities": entities, "compared": compared, "total": examples.count}
    if unchecked:
        counts["unchecked"] = unchecked
    sample = sample_of_times("Some of them", engine, affected, examples.moment, {})
    headings = [*sample.headings, "in the table", "as it stood"]
    lines = [
        [*row, *map(Private, cells)] for row, cells in zip(sample.rows, honest.cells, strict=False)
    ]
    repair = RebuildFeatures(result.column.name, plan=partial(rebuild_feature, data, result))
    return Finding(
        verdict,
        says,
        Text(remedy),
        None if verdict is Verdict.UNCHECKED else repair,
        source=events.name,
        columns=(result.column.name,),
        counts=counts,
        evidence=(Evidence(sample.title, headings, lines),),
        draw=partial(records_read, data, result),
        tables={"rows": lambda: examples.fetch(numbers)},
    )


def _judge(result: Recognised, rows: int, entities: int) -> tuple[Verdict, Text, str]:
    """The verdict, its words and its remedy. `rows` and `entities` are those that are affected."""

    fit = result.fit
    words = partial(
        Text,
        name=Name(result.column.name),
        recipe=result.in_words,
        reach=_late_part(result),
        missed=part_of(fit.misses, fit.compared, "row"),
        n=entities,
        rows=rows,
    )
    equals = "{name} equals {recipe} {reach}, on every row"
    matters = "That matters for {n:entity} ({rows:row})."
    match result.outcome:
        case Outcome.DIFFERENT:
            says = "{name} differs from its recipe, {recipe}, on {missed}. No wider reading gives it either."
            remedy = "Correct the recipe, or find what else the feature reads."
            return Verdict.UNCHECKED, words(says), remedy
        case Outcome.NEARLY_HONEST:
            says = "{name} equals {recipe} within the boundary, but not on {missed}."
            return Verdict.SUSPECT, words(says), "Find where those rows got their values."
        case Outcome.EITHER:
            also = "Records within the boundary give it too, but only by a fill, a tie or rounding."
            return Verdict.SUSPECT, words(f"{equals}. {also} {matters}"), _REBUILD
        case Outcome.LATE_PERHAPS if fit.misses:
            return Verdict.SUSPECT, words(f"{equals} but {{missed}}. {matters}"), _REBUILD
        case Outcome.LATE_PERHAPS:
            says = f"{equals}, though with so few values that may be chance. {matters}"
            return Verdict.SUSPECT, words(says), "Give it a recipe in [columns], which settles it."
    says, kind = f"{equals}. {matters}", fit.trial.recipe.reach.kind
    if kind == "not refused" and result.boundary is Boundary.THROUGH:
        says += " A date cannot tell which of that day's records came first."
        remedy = 'Supply times of day, or set boundary = "through-day".'
        return Verdict.UNCHECKED, words(says), remedy
    if kind == "undated too":
        return Verdict.UNCHECKED, words(says), "Date those records, or leave them out."
    return Verdict.VIOLATION, words(says), _REBUILD


def _late_part(result: Recognised) -> str:
    """How far the recipe reads, in words that follow its description."""
    trial = result.fit.trial
    words = _reach(trial.recipe.reach, gap=bool(result.events.gap))
    if trial.recipe.offset:
        words += ", counting from when it is said to be known"
    if trial.presence and trial.presence.kind == "all":
        words += ", and is empty only where there is no record at all, earlier or later"
    return words


def _reach(reach: Reach, *, gap: bool) -> str:
    match reach.kind:
        case "all":
            return "with no end, over the whole history"
        case "days" if reach.months:
            return f"through {Horizon(reach.months, 'months')} after the moment"
        case "days" if reach.days:
            return f"through day {reach.days} after the moment"
        case "uncut":
            return "with each interval read to its end, and not cut at the moment"
        case "undated too":
            return "with the records that do not say when they were available"
        case "by event time" if gap:
            return f"{_THROUGH[reach.boundary or Boundary.BEFORE]}, without the gap"
        case "by event time":
            return f"{_THROUGH[reach.boundary or Boundary.BEFORE]} by when records happened, not when they were usable"
        case _:
            return _THROUGH[reach.boundary or Boundary.THROUGH]

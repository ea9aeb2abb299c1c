"""The finding on a feature that records within the boundary do not plainly reproduce."""

from functools import partial

from knowable.checks.wording import part_of
from knowable.findings import (
    Finding,
    Length,
    Name,
    RebuildFeatures,
    Text,
    Verdict,
    sentences,
)
from knowable.study import Boundary
from knowable.study.durations import DAY
from knowable.study.horizons import Horizon
from knowable.tables import Data
from knowable.tables.recipes import Reach

from .affected import Affected
from .index_records import tells_of_the_index_record
from .outcomes import Outcome, Recognised
from .picture import records_read
from .rebuilding import rebuild_feature
from .trials import Leeway

_REBUILD = "Rebuild it from the records available before the moment."
_DECLARE = "Give it a recipe in [columns], which settles it."
_THROUGH = {
    Boundary.BEFORE_DAY: "before day 0",
    Boundary.BEFORE: "up to the moment",
    Boundary.THROUGH: "through day 0",
    Boundary.THROUGH_DAY: "through the end of day 0",
}


def fault_of(data: Data, result: Recognised) -> Finding:
    events, honest = result.events, result.as_it_stood
    examples, affected = data.examples, Affected(data, honest.affected)
    rows, entities, compared = affected.rows, affected.entities, result.fit.compared
    verdict, says, remedy = _judge(result, affected)
    unchecked = examples.count - compared
    if unchecked:
        lacking = "{n:row} could not be compared, for want of an entity or a time."
        says = sentences(says, Text(lacking, n=unchecked))
    if verdict is Verdict.UNCHECKED:
        unchecked += rows
    counts = {"rows": rows, "entities": entities, "compared": compared, "total": examples.count}
    if unchecked:
        counts["unchecked"] = unchecked
    repair = RebuildFeatures(result.column.name, plan=partial(rebuild_feature, data, result))
    return Finding(
        verdict,
        says,
        Text(remedy),
        None if verdict is Verdict.UNCHECKED else repair,
        source=events.name,
        columns=(result.column.name,),
        counts=counts,
        evidence=(affected.evidence(["in the table", "as it stood"], honest.cells),),
        draw=partial(records_read, data, result),
        tables={"rows": affected.fetch},
    )


def _judge(result: Recognised, affected: Affected) -> tuple[Verdict, Text, str]:
    """The verdict, its words and its remedy."""
    fit = result.fit
    words = partial(
        Text,
        name=Name(result.column.name),
        recipe=_from_its_start(result),
        reach=_late_part(result),
        missed=part_of(fit.misses, fit.compared, "row"),
        matters=affected.matters,
    )
    equals = "{name} equals {recipe} {reach}, on every row"
    match result.outcome:
        case Outcome.DIFFERENT:
            says = "{name} differs from its recipe, {recipe}, on {missed}. No wider reading gives it either."
            remedy = "Correct the recipe, or find what else the feature reads."
            return Verdict.UNCHECKED, words(says), remedy
        case Outcome.NEARLY_HONEST:
            says = "{name} equals {recipe} within the boundary, but not on {missed}."
            return Verdict.SUSPECT, words(says), "Find where those rows got their values."
        case Outcome.PARTLY_FOUND:
            says = "{name} equals {recipe} within the boundary, but not on {missed}, which may need other codes."
            return Verdict.UNCHECKED, words(says), "Give it its whole recipe in [columns]."
        case Outcome.EITHER if Leeway.RARE_CODES not in fit.leeway and result.as_it_stood.misses:
            also = "Records within the boundary give it too, with codes that few entities have."
            return Verdict.SUSPECT, words(f"{equals}. {also} {{matters}}"), _DECLARE
        case Outcome.EITHER:
            also = "Records within the boundary give it too, but only by a fill, a tie or rounding."
            return Verdict.SUSPECT, words(f"{equals}. {also} {{matters}}"), _REBUILD
        case Outcome.LATE_PERHAPS if fit.misses:
            return Verdict.SUSPECT, words(f"{equals} but {{missed}}. {{matters}}"), _REBUILD
        case Outcome.LATE_PERHAPS:
            says = f"{equals}, though with so few values that may be chance. {{matters}}"
            return Verdict.SUSPECT, words(says), _DECLARE
    says, kind = f"{equals}. {{matters}}", fit.trial.recipe.reach.kind
    if kind == "not refused" and result.boundary is Boundary.THROUGH:
        says += " A date cannot tell which of that day's records came first."
        remedy = 'Supply times of day, or set boundary = "through-day".'
        return Verdict.UNCHECKED, words(says), remedy
    if tells_of_the_index_record(result):
        says += " It tells of the very record that sets the moment, such as the first prescription."
        remedy = 'If that is known when the prediction is made, give it bin = "at" in [columns].'
        return Verdict.UNCHECKED, words(says), remedy
    if kind == "undated too":
        return Verdict.UNCHECKED, words(says), "Date those records, or leave them out."
    return Verdict.VIOLATION, words(says), _REBUILD


def _from_its_start(result: Recognised) -> Text:
    """The recipe. A window that reaches past the moment is longer than its stated length."""
    trial = result.fit.trial
    reach, window, lookback = trial.recipe.reach, trial.window, trial.recipe.lookback
    is_longer = reach.kind in ("all", "until") or reach.days > 0 or reach.shift > 0
    if not is_longer or lookback is None:
        return result.in_words
    # The window may leave out its first day.
    start = window if window and 0 <= window - lookback <= DAY else lookback
    if start <= 0:
        says = (
            "{recipe} from {length} after the moment"
            if start < -DAY
            else "{recipe} from the moment"
        )
    else:
        says = "{recipe} from {length} before the moment"
    return Text(says, recipe=result.described(None), length=Length(abs(start)))


def _late_part(result: Recognised) -> Text:
    """How far the recipe reads, in words that follow its description."""
    trial = result.fit.trial
    words = "{reach}"
    if trial.recipe.reach.kind == "all" and (
        trial.recipe.lookback is not None or trial.recipe.since
    ):
        words = "to the end of the whole history"
    if trial.recipe.offset:
        words += ", counting from when it is said to be known"
    if trial.presence and trial.presence.kind == "all":
        words += ", and is empty only where there is no record at all, earlier or later"
    return Text(words, reach=_reach(trial.recipe.reach, gap=bool(result.events.gap)))


def _reach(reach: Reach, *, gap: bool) -> str | Text:
    match reach.kind:
        case "all":
            return "with no end, over the whole history"
        case "until" if reach.mark:
            return reach.mark.in_words
        case "shifted":
            return Text("up to {length} after the moment", length=Length(reach.shift))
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

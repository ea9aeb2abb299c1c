"""The finding on a feature that records within the boundary do not plainly reproduce."""

from functools import partial

from knowable.checks.wording import part_of
from knowable.findings import Finding, Name, RebuildFeatures, Text, Verdict, sentences
from knowable.tables import Data

from .affected import Affected
from .index_records import tells_of_the_index_record
from .outcomes import Outcome, Recognised
from .picture import records_read
from .rebuilding import rebuild_feature
from .trials import Doubt, Leeway, doubt_about
from .wording import DIFFERS, REBUILD, SUPPLY_TIMES, UNORDERED, with_both_ends

_DECLARE = "Give it a recipe in [columns], which settles it."


def fault_of(data: Data, result: Recognised) -> Finding:
    events, honest = result.events, result.as_it_stood
    examples, unfinished = data.examples, result.unfinished
    affected = Affected(data, unfinished.rows if unfinished else honest.affected)
    compared = result.fit.compared
    verdict, says, remedy = _judge(result, affected)
    unchecked = examples.count - compared
    if unchecked:
        lacking = "{n:row} could not be compared, for want of an entity or a time."
        says = sentences(says, Text(lacking, n=unchecked))
    if verdict is Verdict.UNCHECKED:
        unchecked += affected.rows
    counts = {**affected.counts, "compared": compared, "total": examples.count}
    if unchecked:
        counts["unchecked"] = unchecked
    if unfinished:
        evidence = affected.evidence()
    else:
        evidence = affected.evidence(["in the table", "as it stood"], honest.cells)
    repair = RebuildFeatures(result.column.name, plan=partial(rebuild_feature, data, result))
    return Finding(
        verdict,
        says,
        Text(remedy),
        None if verdict is Verdict.UNCHECKED else repair,
        source=events.name,
        columns=(result.column.name,),
        counts=counts,
        evidence=(evidence,),
        draw=partial(records_read, data, result),
        tables={"rows": affected.fetch},
    )


def _judge(result: Recognised, affected: Affected) -> tuple[Verdict, Text, str]:
    """The verdict, its words and its remedy."""
    fit = result.fit
    words = partial(
        Text,
        name=Name(result.column.name),
        recipe=result.in_words,
        reading=with_both_ends(fit.trial, result.events, result.where),
        missed=part_of(fit.misses, fit.compared, "row"),
        matters=affected.matters,
    )
    equals = "{name} equals {reading}, on every row"
    match result.outcome:
        case Outcome.UNFINISHED if result.unfinished:
            verdict, why, remedy = result.unfinished.judged()
            equal = words("{name} equals {recipe}, on every row.")
            return verdict, sentences(equal, why, affected.matters), remedy
        case Outcome.DIFFERENT:
            remedy = "Correct the recipe, or find what else the feature reads."
            return Verdict.UNCHECKED, words(DIFFERS), remedy
        case Outcome.NEARLY_HONEST:
            says = "{name} equals {recipe} within the boundary, but not on {missed}."
            return Verdict.SUSPECT, words(says), "Find where those rows got their values."
        case Outcome.PARTLY_FOUND:
            says = "{name} equals {recipe} within the boundary, but not on {missed}."
            says += " It may take other codes, or do more with them."
            return Verdict.UNCHECKED, words(says), "Give it its whole recipe in [columns]."
        case Outcome.EITHER if Leeway.RARE_CODES not in fit.leeway and result.as_it_stood.misses:
            also = "Records within the boundary give it too, with codes that few entities have."
            return Verdict.SUSPECT, words(f"{equals}. {also} {{matters}}"), _DECLARE
        case Outcome.EITHER:
            also = "Records within the boundary give it too, but only by a fill, a tie or rounding."
            return Verdict.SUSPECT, words(f"{equals}. {also} {{matters}}"), REBUILD
        case Outcome.LATE_PERHAPS if fit.misses:
            return Verdict.SUSPECT, words(f"{equals} but {{missed}}. {{matters}}"), REBUILD
        case Outcome.LATE_PERHAPS:
            says = f"{equals}, though with so few values that may be chance. {{matters}}"
            return Verdict.SUSPECT, words(says), _DECLARE
    says, doubt = f"{equals}. {{matters}}", doubt_about(fit.trial.recipe.reach, result.boundary)
    if doubt is Doubt.UNORDERED:
        return Verdict.UNCHECKED, sentences(words(says), UNORDERED), SUPPLY_TIMES
    if tells_of_the_index_record(result):
        says += " It tells of the very record that sets the moment, such as the first prescription."
        remedy = 'If that is known when the prediction is made, give it bin = "at" in [columns].'
        return Verdict.UNCHECKED, words(says), remedy
    if doubt is Doubt.UNDATED:
        remedy = "Date those records, leave them out, or give lasting facts a static source."
        return Verdict.UNCHECKED, words(says), remedy
    return Verdict.VIOLATION, words(says), REBUILD

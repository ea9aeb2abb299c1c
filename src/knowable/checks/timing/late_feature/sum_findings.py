"""Puts in words what `sums` has shown, and plans the repair."""

from collections.abc import Iterator
from functools import partial

from knowable.checks.wording import SAMPLE_ROWS, part_of
from knowable.findings import (
    Changes,
    Evidence,
    Finding,
    Name,
    RebuildFeatures,
    Text,
    Verdict,
    sentences,
)
from knowable.findings.repairs import Rebuilt
from knowable.tables import Data
from knowable.tables.in_memory import load
from knowable.tables.recipes import boundary_of
from knowable.tables.sums import as_cells

from .affected import Affected
from .reproduced import reproduced, row_counts
from .sums import Summed, verify_sums
from .trials import Doubt, doubt_about
from .unfinished import Unfinished
from .wording import DIFFERS, REBUILD, SUPPLY_TIMES, UNORDERED, describe_reach, describe_rebuilt

# Among hundreds of ways to read one term late, one may well fit a corrected cell or two.
_FEWEST_ROWS_FOR_SOME_TERMS = 3


def findings_on_sums(data: Data) -> Iterator[Finding]:
    honest = []
    for result in verify_sums(data):
        sources = (data.events(str(term.from_)) for term in result.spec.terms.values())
        if len(result.differing):
            yield _fault(data, result)
        elif result.unfinished:
            yield _on_an_unfinished_term(data, result, result.unfinished)
        elif any(events.any_match for events in sources):
            honest.append(result)
        else:
            says = (
                "No record of its sources belongs to any example, so {name} could not be compared."
            )
            yield Finding(
                Verdict.UNCHECKED,
                Text(says, name=Name(result.column.name)),
                Text("Check that the tables use the same identifiers."),
                columns=(result.column.name,),
                counts=row_counts(data, 0),
            )
    if honest:
        says = "Records within the boundary reproduce the {names:sum|sums} {names} on every row"
        compared = min(result.compared for result in honest)
        recipes = [(Name(result.column.name), result.in_words) for result in honest]
        evidence = Evidence("Recognised", ["feature", "recipe"], recipes)
        yield reproduced(data, says, [result.column for result in honest], compared, evidence)


def _on_an_unfinished_term(data: Data, result: Summed, cell: Unfinished) -> Finding:
    name = result.column.name
    (verdict, why, remedy), affected = cell.judged(), Affected(data, cell.rows)
    equals = Text("{name} equals {recipe}.", name=Name(name), recipe=result.in_words)
    return Finding(
        verdict,
        sentences(equals, why, affected.matters),
        Text(remedy),
        RebuildFeatures(name),
        columns=(name,),
        counts=affected.counts | row_counts(data, result.compared),
        evidence=(affected.evidence(),),
        tables={"rows": affected.fetch},
    )


def _fault(data: Data, result: Summed) -> Finding:
    affected, rows = Affected(data, result.differing), result.differing
    verdict, says, remedy = _judge(data, result, affected)
    counts = affected.counts | row_counts(data, result.compared)
    if verdict is Verdict.UNCHECKED:
        counts["unchecked"] += len(rows)
    feature = load(data, [result.column])[0]
    cells = (
        (feature.spell(feature.values[row]), feature.as_numbers().spell(result.as_it_stood[row]))
        for row in rows[:SAMPLE_ROWS]
    )
    repair = RebuildFeatures(result.column.name, plan=partial(_rebuild, result))
    return Finding(
        verdict,
        says,
        Text(remedy),
        None if verdict is Verdict.UNCHECKED else repair,
        source=result.spec.terms[result.late.terms[0]].from_ if result.late else None,
        columns=(result.column.name,),
        counts=counts,
        evidence=(affected.evidence(["in the table", "as it stood"], cells),),
        tables={"rows": affected.fetch},
    )


def _judge(data: Data, result: Summed, affected: Affected) -> tuple[Verdict, Text, str]:
    late, rows = result.late, len(result.differing)
    words = partial(Text, name=Name(result.column.name), recipe=result.in_words)
    if not (late and late.reach):
        missed = part_of(rows, result.compared, "row")
        remedy = "Correct the terms and their weights, or find what else the feature reads."
        return Verdict.UNCHECKED, words(DIFFERS, missed=missed), remedy
    is_every_term = len(late.terms) == len(result.spec.terms)
    says = "{name} equals {recipe}, with {terms} read {reach}, on every row"
    equals = words(
        says + (" but {missed}." if result.unexplained else "."),
        terms="each term" if is_every_term else tuple(map(Name, late.terms)),
        reach=describe_reach(late.reach, gap=bool(data.study.moment.gap)),
        missed=part_of(result.unexplained, result.compared, "row"),
    )
    found = sentences(equals, affected.matters)
    source = data.events(str(result.spec.terms[late.terms[0]].from_))
    doubt = doubt_about(late.reach, boundary_of(result.spec, source))
    if doubt is Doubt.UNDATED:
        return Verdict.UNCHECKED, found, "Date those records, or leave them out."
    if doubt is Doubt.UNORDERED:
        return Verdict.UNCHECKED, sentences(found, UNORDERED), SUPPLY_TIMES
    is_sure = not result.unexplained and (is_every_term or rows >= _FEWEST_ROWS_FOR_SOME_TERMS)
    return Verdict.VIOLATION if is_sure else Verdict.SUSPECT, found, REBUILD


def _rebuild(result: Summed) -> Changes:
    rebuilt = Rebuilt(describe_rebuilt(result.in_words), as_cells(result.spec, result.as_it_stood))
    return Changes(rebuilt={result.column.name: rebuilt})

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from knowable.checks.needs import FEATURES
from knowable.checks.pictures import some_examples
from knowable.checks.registry import Need, check
from knowable.checks.wording import BREAKDOWN_ROWS, SAMPLE_ROWS, named, part_of
from knowable.findings import (
    Evidence,
    Finding,
    Identifier,
    Name,
    Private,
    Text,
    Value,
    Verdict,
    sentences,
)
from knowable.study import Boundary
from knowable.tables import Data

if TYPE_CHECKING:
    from knowable.learning.recognition import Recognised
    from knowable.tables.recipes import Reach

_RECORDS = Need(
    'a recipe in [columns], or a source with role = "history"',
    lambda data: (
        any(spec.role == "history" for spec in data.study.events.values())
        or any(spec.from_ for spec in data.examples.bins.values())
    ),
)
_THROUGH = {
    Boundary.BEFORE_DAY: "before day 0",
    Boundary.BEFORE: "up to the moment",
    Boundary.THROUGH: "through day 0",
    Boundary.THROUGH_DAY: "through the end of day 0",
}


@check("late-feature", _RECORDS, FEATURES)
def late_feature(data: Data) -> Iterator[Finding]:
    """A feature's values are reproduced only by reading past the boundary.

    Each recipe in `[columns]` is computed again from its source. Where the table differs, the check
    looks for what does give it: day 0 included, some days past the moment, the time of an event in
    place of when it became available, or the whole history. That is a violation. A recipe that
    nothing reproduces is unchecked.

    For a feature with no recipe, it tries the plausible ones over each `history` source, guided by
    the name. Such a recipe convicts only if it gives every row, and none within the boundary does.
    Features that it does not recognise are listed, and nothing is claimed for them.

    Rebuild the feature with a strict `<` on the time of availability, or with `knowable build`.
    """
    from knowable.learning.recognition import recognise

    results = recognise(data)
    yield from (_faulty(data, one) for one in results if not one.permitted)
    if honest := [one for one in results if one.permitted]:
        yield _reproduced(data, honest)
    recognised = {one.feature.column for one in results}
    if rest := [column for column in data.examples.features if column not in recognised]:
        says = "No recipe is declared or recognised for {names}, so {names:it was|they were} not checked."
        if not honest or any(spec.role == "history" for spec in data.study.events.values()):
            yield Finding(
                Verdict.SKIPPED, Text(says, names=named(rest)), counts={"features": len(rest)}
            )


def _reproduced(data: Data, honest: list["Recognised"]) -> Finding:
    examples = data.examples
    lacking = " OR ".join({f"NOT ({one.events.placeable})" for one in honest})
    unknown = examples.engine.value(f"SELECT COUNT(*) FROM {examples.rows} WHERE {lacking}")
    says = Text(
        "Records within the boundary reproduce {names} on every row"
        + (" but {n}, for want of an entity or a time." if unknown else "."),
        names=named(one.feature.column for one in honest),
        n=unknown,
    )
    recipes: list[list[Value]] = [
        [Name(one.feature.name), one.in_words] for one in honest[:BREAKDOWN_ROWS]
    ]
    return Finding(
        Verdict.UNCHECKED if unknown else Verdict.CLEAR,
        says,
        counts={"features": len(honest), "unchecked": unknown, "total": examples.count},
        evidence=(Evidence("Recognised", ["feature", "recipe"], recipes),),
        causes=("missing-key",),
    )


def _faulty(data: Data, one: "Recognised") -> Finding:
    events, examples, name = one.events, data.examples, Name(one.feature.name)
    differing = events.engine.keep(f"SELECT * FROM {one.mismatches()}")
    rows, entities = events.engine.row(f"SELECT COUNT(*), COUNT(DISTINCT entity) FROM {differing}")
    verdict, remedy = Verdict.UNCHECKED, "Correct the recipe, or find what else the feature reads."
    says = Text(
        "{name} differs from its recipe, {recipe}, on {rows}. No wider reading gives it either.",
        name=name,
        recipe=one.in_words,
        rows=part_of(rows, examples.count, "row"),
    )
    if one.found:
        says = Text(
            "{name} equals {recipe} {reach}, on every row. That matters for {n:entity} ({rows:row}).",
            name=name,
            recipe=one.in_words,
            reach=_reach(one.found.recipe.reach, gap=bool(events.gap)),
            n=entities,
            rows=rows,
        )
        verdict, remedy = (
            Verdict.VIOLATION,
            "Rebuild it from the records available before the moment.",
        )
        if one.found.recipe.reach.kind == "not refused" and one.boundary is Boundary.THROUGH:
            says = sentences(
                says, Text("A date cannot tell which of that day's records came first.")
            )
            verdict, remedy = (
                Verdict.UNCHECKED,
                'Supply times of day, or set boundary = "through-day".',
            )
        elif one.found.recipe.reach.kind == "undated too":
            verdict, remedy = Verdict.UNCHECKED, "Date those records, or leave them out."
    shown = events.engine.rows(f"""
        SELECT entity, {examples.moment.wall}, seen0, f0 FROM {differing} ORDER BY row_no LIMIT {SAMPLE_ROWS}""")
    cells = [
        [who and Identifier(who), examples.moment.show(at), *map(_cell, values)]
        for who, at, *values in shown
    ]
    return Finding(
        verdict,
        says,
        Text(remedy),
        source=events.name,
        columns=(one.feature.name,),
        counts={"rows": rows, "entities": entities, "total": examples.count}
        | ({"unchecked": rows} if verdict is Verdict.UNCHECKED else {}),
        evidence=(
            Evidence("Some of them", ["entity", "moment", "in the table", "as it stood"], cells),
        ),
        pictures=partial(some_examples, data, events.name, differing),
        tables={"rows": lambda: examples.fetch(events.row_numbers(differing))},
    )


def _cell(value: float | str | None) -> Private:
    return Private(
        "(missing)" if value is None else value if isinstance(value, str) else f"{value:.6g}"
    )


def _reach(reach: "Reach", *, gap: bool) -> str:
    match reach.kind:
        case "all":
            return "with no end, over the whole history"
        case "days" if reach.days:
            return f"through day {reach.days} after the moment"
        case "undated too":
            return "with the records that do not say when they were available"
        case "by event time" if gap:
            return f"{_THROUGH[reach.boundary or Boundary.BEFORE]}, without the gap"
        case "by event time":
            return f"{_THROUGH[reach.boundary or Boundary.BEFORE]} by when records happened, not when they were usable"
        case _:
            return _THROUGH[reach.boundary or Boundary.THROUGH]

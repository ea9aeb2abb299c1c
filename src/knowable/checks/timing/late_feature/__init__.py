from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from knowable.checks.needs import FEATURES
from knowable.checks.pictures import some_examples
from knowable.checks.registry import Need, check
from knowable.checks.wording import BREAKDOWN_ROWS, SAMPLE_ROWS, named, part_of
from knowable.engines import Column
from knowable.findings import (
    Evidence,
    Extras,
    Finding,
    Identifier,
    Name,
    Private,
    RebuildFeatures,
    Text,
    Value,
    Verdict,
    sentences,
)
from knowable.study import Boundary
from knowable.tables import Data

if TYPE_CHECKING:
    from knowable.tables.recipes import Reach

    from .outcomes import Recognised

_RECORDS = Need(
    'a recipe in [columns], or a source with role = "history"',
    lambda data: _histories(data) or any(spec.from_ for spec in data.examples.bins.values()),
)
_REBUILD = "Rebuild it from the records available before the moment."
_THROUGH = {
    Boundary.BEFORE_DAY: "before day 0",
    Boundary.BEFORE: "up to the moment",
    Boundary.THROUGH: "through day 0",
    Boundary.THROUGH_DAY: "through the end of day 0",
}


@check(
    "late-feature",
    _RECORDS,
    FEATURES,
    family="timing",
    leakage="time",
    answers="record-times",
    precedence=30,
    judges_features=True,
)
def late_feature(data: Data) -> Iterator[Finding | Extras]:
    """A feature's values are reproduced only by reading past the boundary.

    Each recipe in `[columns]` is computed again from its source. Where the table differs, the check
    looks for what does give it: day 0 included, some days past the moment, the time of an event in
    place of when it became available, the whole history, or 0 for those with only later records
    beside empty for those with none. If that gives every row, it is a violation, and if all but a
    few, a suspect. A recipe that nothing reproduces is unchecked.

    A value must equal the recipe's, or that of a record which ties with the first or last. A column
    may be rounded in one way throughout, and hold one constant where no record counts. If records
    within the boundary give it only with such leeway, and a late reading needs less, it is a suspect.

    For a feature with no recipe, it tries the plausible ones over each `history` source, guided by
    the name. Such a recipe convicts only if it gives every row, beyond coincidence, and none within
    the boundary does. Giving a `history` source asks for the features to be verified, so one that is
    neither reproduced nor sorted in `[columns]` is unchecked.

    Rebuild the feature with a strict `<` on the time of availability, or with `knowable build`.
    """
    from .outcomes import Outcome, recognise

    examples, results = data.examples, recognise(data)
    yield from (_faulty(data, found) for found in results if found.outcome is not Outcome.HONEST)
    yield Extras(derivations={found.column: found.in_words for found in results})
    honest = [found for found in results if found.outcome is Outcome.HONEST]
    unrelated = {events for events in {found.events for found in honest} if not events.any_match}
    if empty := [found.column for found in honest if found.events in unrelated]:
        yield _no_records(data, empty)
    if reproduced := [found for found in honest if found.events not in unrelated]:
        yield _reproduced(data, reproduced)
    recognised = {found.column for found in results}
    rest = [column for column in examples.features if column not in recognised]
    if unverified := [column for column in rest if _needs_verifying(data, column)]:
        yield _unverified(data, unverified)
    left = [column for column in rest if column not in unverified]
    if left and (_histories(data) or not results):
        says = "No recipe is declared or recognised for {names}, so {names:it was|they were} not checked."
        yield Finding(
            Verdict.SKIPPED,
            sentences(Text(says, names=named(left)), *_not_searched(data)),
            counts={"features": len(left)},
        )


def _histories(data: Data) -> list[str]:
    return [name for name, spec in data.study.events.items() if spec.role == "history"]


def _needs_verifying(data: Data, column: Column) -> bool:
    """Whether the study asks for a comparison, by a recipe or by a history that it may come from."""
    spec = data.examples.bins.get(column)
    if spec and spec.from_:
        return True
    return bool(_histories(data)) and (not spec or spec.bin == "unsure")


def _unverified(data: Data, columns: Sequence[Column]) -> Finding:
    says = Text(
        "No recipe reproduces {names}, so what {names:it|they} read is not known.",
        names=named(columns),
    )
    remedy = Text(
        "Run knowable probe on the code that makes {names:it|them}. Or, in [columns], give "
        "{names:it|each} a recipe, or sort it into before, at, after or future.",
        names=named(columns),
    )
    total = data.examples.count
    return Finding(
        Verdict.UNCHECKED,
        sentences(says, *_not_searched(data)),
        remedy,
        columns=tuple(column.name for column in columns),
        counts={"features": len(columns), "compared": 0, "unchecked": total, "total": total},
    )


def _no_records(data: Data, columns: Sequence[Column]) -> Finding:
    says = "No record of {names:its|their} source belongs to any example, so {names} could not be compared."
    total = data.examples.count
    return Finding(
        Verdict.UNCHECKED,
        Text(says, names=named(columns)),
        Text("Check that both tables use the same identifiers."),
        columns=tuple(column.name for column in columns),
        counts={"features": len(columns), "compared": 0, "unchecked": total, "total": total},
    )


def _not_searched(data: Data) -> Iterator[Text]:
    from .histories import columns_to_search

    for name in _histories(data):
        if beyond := columns_to_search(data.events(name))[1]:
            says = "The search had no room for {names} in {source}."
            yield Text(says, names=named(beyond), source=Name(name))


def _reproduced(data: Data, honest: Sequence["Recognised"]) -> Finding:
    examples = data.examples
    lacking = " OR ".join(sorted({f"NOT ({found.events.placeable})" for found in honest}))
    unknown = examples.engine.count(f"{examples.rows} WHERE {lacking}")
    says = Text(
        "Records within the boundary reproduce {names} on every row"
        + (" but {n}, for want of an entity or a time." if unknown else "."),
        names=named(found.column for found in honest),
        n=unknown,
    )
    recipes: list[list[Value]] = [
        [Name(found.column.name), found.in_words] for found in honest[:BREAKDOWN_ROWS]
    ]
    return Finding(
        Verdict.UNCHECKED if unknown else Verdict.CLEAR,
        says,
        counts={
            "features": len(honest),
            "compared": examples.count - unknown,
            "unchecked": unknown,
            "total": examples.count,
        },
        evidence=(Evidence("Recognised", ["feature", "recipe"], recipes),),
        causes=("missing-key",),
    )


def _faulty(data: Data, found: "Recognised") -> Finding:
    import pyarrow as pa

    events, examples, stood = found.events, data.examples, found.as_it_stood
    rows = stood.differing if stood.misses else stood.loose
    chosen = examples.engine.attach_arrow(pa.table({"row_no": rows + 1}))
    numbers = f"SELECT c0 AS row_no FROM {chosen.sql}"
    affected = f"{examples.core} WHERE row_no IN ({numbers})"
    entities = examples.engine.value(f"SELECT COUNT(DISTINCT entity) FROM {affected}")
    verdict, says, remedy = _judge(found, len(rows), entities)
    unplaced = examples.count - found.fit.compared
    if unplaced:
        lacking = "{n:row} could not be compared, for want of an entity or a time."
        says = sentences(says, Text(lacking, n=unplaced))
    shown = examples.engine.rows(
        f"SELECT entity, {examples.moment.wall} FROM {affected} ORDER BY row_no LIMIT {SAMPLE_ROWS}"
    )
    cells: list[list[Value]] = [
        [who and Identifier(who), examples.moment.show(at), *map(Private, values)]
        for (who, at), values in zip(shown, stood.cells, strict=False)
    ]
    counts = {
        "rows": len(rows),
        "entities": entities,
        "compared": found.fit.compared,
        "total": examples.count,
    }
    if unchecked := unplaced + (len(rows) if verdict is Verdict.UNCHECKED else 0):
        counts["unchecked"] = unchecked
    return Finding(
        verdict,
        says,
        Text(remedy),
        None if verdict is Verdict.UNCHECKED else RebuildFeatures(found.column.name),
        source=events.name,
        columns=(found.column.name,),
        counts=counts,
        evidence=(
            Evidence("Some of them", ["entity", "moment", "in the table", "as it stood"], cells),
        ),
        draw=lambda: some_examples(
            data, events.name, events.engine.bring(examples.engine, numbers)
        ),
        tables={"rows": lambda: examples.fetch(numbers)},
    )


def _judge(found: "Recognised", rows: int, entities: int) -> tuple[Verdict, Text, str]:
    """The verdict, its words and its remedy. `rows` and `entities` are those that are affected."""
    from .outcomes import Outcome

    fit = found.fit
    words = partial(
        Text,
        name=Name(found.column.name),
        recipe=found.in_words,
        reach=_late_part(found),
        missed=part_of(fit.misses, fit.compared, "row"),
        n=entities,
        rows=rows,
    )
    equals = "{name} equals {recipe} {reach}, on every row"
    matters = "That matters for {n:entity} ({rows:row})."
    match found.outcome:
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
    if kind == "not refused" and found.boundary is Boundary.THROUGH:
        says += " A date cannot tell which of that day's records came first."
        remedy = 'Supply times of day, or set boundary = "through-day".'
        return Verdict.UNCHECKED, words(says), remedy
    if kind == "undated too":
        return Verdict.UNCHECKED, words(says), "Date those records, or leave them out."
    return Verdict.VIOLATION, words(says), _REBUILD


def _late_part(found: "Recognised") -> str:
    trial = found.fit.trial
    words = _reach(trial.recipe.reach, gap=bool(found.events.gap))
    if trial.recipe.offset:
        words += ", counting from when it is said to be known"
    if trial.presence and trial.presence.kind == "all":
        words += ", and is empty only where there is no record at all, earlier or later"
    return words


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

"""A finding on the examples that meet a condition, and the parts that similar findings share."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from knowable.checks.pictures import some_examples
from knowable.checks.wording import SAMPLE_ROWS, part_of
from knowable.engines import Engine
from knowable.findings import (
    Evidence,
    Finding,
    Identifier,
    SetRowsAside,
    Text,
    Value,
    Verdict,
    sentences,
)
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.events import Events
from knowable.tables.times import Time


def offenders(
    data: Data,
    condition: str,
    found: str,
    remedy: str,
    *,
    times: Mapping[str, Time] = {},
    lacking: str = "a time",
    among: tuple[Events, str] | None = None,
    prepared: str | None = None,
    testable: str = "TRUE",
    **values: Value,
) -> Finding:
    """A violation on the rows that meet `condition`. Those for which it is NULL are unchecked.

    `found` completes "N rows ...", and may use their number `{n}`. The rows are the examples, a
    relation `prepared` from them, or one that lies `among` some events. Those that are not `testable` have nothing
    that could offend, and so do not count as compared.
    """
    examples = data.examples
    events, candidates = among or (None, prepared or examples.rows)
    engine = events.engine if events else examples.engine
    relation = f"(SELECT *, {condition} AS offends FROM {candidates})"
    rows, entities, unknown, compared = engine.row(f"""
        SELECT COUNT(CASE WHEN offends THEN 1 END), COUNT(DISTINCT CASE WHEN offends THEN entity END),
            COUNT(*) - COUNT(offends), COUNT(CASE WHEN {testable} THEN offends END) FROM {relation}""")
    template = f"{{rows}} {found}." if rows else f"No rows {found}."
    says = Text(template, rows=part_of(rows, examples.count, "row"), n=rows, **values)
    aside = Text("{n:row} could not be compared, for want of {what}.", n=unknown, what=lacking)
    chosen = f"{relation} WHERE offends" if rows else f"{relation} WHERE offends IS NULL"

    def row_numbers() -> str:
        return events.row_numbers(chosen) if events else f"SELECT row_no FROM {chosen}"

    finding = Finding(
        verdict_of(rows, unknown),
        sentences(says, aside if unknown else None),
        Text("Fill in what is missing.") if unknown else None,
        source=events.name if events else None,
        counts=usual_counts(compared, rows, entities, unknown, examples.count),
        draw=partial(some_examples, data, events.name, chosen) if events and rows else None,
        tables={"rows": lambda: examples.fetch(row_numbers())},
    )
    if not rows:
        return finding
    sample = sample_of_times("Some of them", engine, chosen, examples.moment, times)
    return replace(
        finding, advises=Text(remedy, **values), repair=SetRowsAside(), evidence=(sample,)
    )


def verdict_of(
    offending: int, unchecked: int, if_offending: Verdict = Verdict.VIOLATION
) -> Verdict:
    """The gravest verdict that applies. Rows that could not be compared outrank a suspect."""
    verdict = if_offending if offending else Verdict.CLEAR
    return Verdict.UNCHECKED if unchecked and verdict is not Verdict.VIOLATION else verdict


def usual_counts(
    compared: int, rows: int, entities: int, unchecked: int, total: int
) -> dict[str, int]:
    """The `Finding.counts` of an exact check. `rows` and `entities` are the offending ones."""
    offending = {"rows": rows, "entities": entities}
    return {"compared": compared, **offending, "unchecked": unchecked, "total": total}


def sample_of_times(
    title: str,
    engine: Engine,
    rows: str,
    moment: Time,
    times: Mapping[str, Time],
    *,
    records: bool = False,
) -> Evidence:
    """A few of `rows`, each with its entity, its moment and `times`.

    Examples come in the order of the table. `records` have no row numbers, so they come in the order
    of what is shown, without repeats.
    """
    shown = ["entity", moment.wall]
    for time in times.values():
        shown += [time.wall, TimeComparison(time, moment).offset]
    select, order = "SELECT", "row_no"
    if records:
        select, order = "SELECT DISTINCT", ", ".join(str(i + 1) for i in range(len(shown)))
    query = f"{select} {', '.join(shown)} FROM {rows} ORDER BY {order} LIMIT {SAMPLE_ROWS}"
    lines = []
    for entity, instant, *cells in engine.rows(query):
        instants = map(Time.show, times.values(), cells[::2], cells[1::2])
        lines.append([entity and Identifier(entity), moment.show(instant), *instants])
    return Evidence(title, ["entity", "moment", *times], lines)

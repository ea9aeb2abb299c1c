"""A finding on the examples that meet a condition, and the parts that similar findings share."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from knowable.checks.pictures import some_examples
from knowable.checks.wording import SAMPLE_ROWS, part_of
from knowable.engines import Column, Engine
from knowable.findings import (
    Changes,
    Evidence,
    Finding,
    Identifier,
    RebuildFeatures,
    SetRowsAside,
    Text,
    Value,
    Verdict,
    sentences,
)
from knowable.findings.repairs import Rebuilt, Repair
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.events import Events
from knowable.tables.times import Time

if TYPE_CHECKING:
    from knowable.stats.variables import Ints

Rows = Callable[[], "Ints"]
"""Fetches the positions of some examples, from 0."""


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
    repair: Callable[[Rows], Repair] | None = None,
    **values: Value,
) -> Finding:
    """A violation on the rows that meet `condition`. Those for which it is NULL are unchecked.

    `found` completes "N rows ...", and may use their number `{n}`. The rows are the examples, a
    relation `prepared` from them, or one that lies `among` some events. Those that are not `testable` have nothing
    that could offend, and so do not count as compared. The offending rows are set aside, unless
    `repair` makes another repair from them.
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

    def offending() -> "Ints":
        return positions(data, row_numbers())

    mend = repair(offending) if repair else set_aside(offending)
    return replace(finding, advises=Text(remedy, **values), repair=mend, evidence=(sample,))


def set_aside(rows: Rows) -> SetRowsAside:
    return SetRowsAside(plan=lambda: Changes(set_aside=rows()))


def blanking(data: Data, column: Column, says: Text, rows: Rows) -> RebuildFeatures:
    """The repair that empties a feature on some rows."""

    def plan() -> Changes:
        import numpy as np
        import pyarrow.compute as pc

        table = data.examples.table
        filled = f"{table.text(column, category=True)} IS NOT NULL"
        cells, known = data.engine.arrow(f"SELECT {column.sql}, {filled} FROM {table.in_order}")
        too_late = np.isin(np.arange(len(cells)), rows())
        if not np.any(np.asarray(known) & ~too_late):
            return Changes(dropped={column.name: Text("it is known in time on no row")})
        return Changes(rebuilt={column.name: Rebuilt(says, pc.if_else(too_late, None, cells))})

    return RebuildFeatures(column.name, plan=plan)


def positions(data: Data, row_numbers: str) -> "Ints":
    """The positions, from 0, of the examples whose `row_no` the query gives."""
    import numpy as np

    from knowable.stats.variables import distinct

    return distinct(np.asarray(data.engine.arrow(row_numbers)[0]).astype(np.intp) - 1)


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

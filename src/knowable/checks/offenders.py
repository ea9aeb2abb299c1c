"""A finding on the examples that meet a condition."""

from collections.abc import Mapping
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
from knowable.tables.boundary import Held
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
    testable: str = "TRUE",
    **values: Value,
) -> Finding:
    """A violation on the rows that meet `condition`. Those for which it is NULL are unchecked.

    `found` completes "N rows ...", and may use their number `{n}`. The rows are the examples, or
    those of a relation that lies `among` some events. Those that are not `testable` have nothing
    that could offend, and so do not count as compared.
    """
    examples, moment = data.examples, data.examples.moment
    engine: Engine = among[0].engine if among else examples.engine
    relation = f"(SELECT *, {condition} AS offends FROM {among[1] if among else examples.rows})"
    rows, entities, unknown, compared = engine.row(f"""
        SELECT COUNT(CASE WHEN offends THEN 1 END), COUNT(DISTINCT CASE WHEN offends THEN entity END),
            COUNT(*) - COUNT(offends), COUNT(CASE WHEN {testable} THEN offends END) FROM {relation}""")
    says = Text(
        f"{{rows}} {found}." if rows else f"No rows {found}.",
        rows=part_of(rows, examples.count, "row"),
        n=rows,
        **values,
    )
    aside = Text("{n:row} could not be compared, for want of {what}.", n=unknown, what=lacking)
    chosen = f"{relation} WHERE offends" + ("" if rows else " IS NULL")
    shown = [sql for time in times.values() for sql in (time.wall, Held(time, moment).offset)]
    sample = engine.rows(f"""
        SELECT {", ".join(["entity", moment.wall, *shown])} FROM {chosen} ORDER BY row_no LIMIT {SAMPLE_ROWS}""")
    cells = [
        [
            who and Identifier(who),
            moment.show(at),
            *map(Time.show, times.values(), rest[::2], rest[1::2]),
        ]
        for who, at, *rest in sample
    ]
    return Finding(
        Verdict.VIOLATION if rows else Verdict.UNCHECKED if unknown else Verdict.CLEAR,
        sentences(says, aside if unknown else None),
        Text(remedy, **values) if rows else Text("Fill in what is missing.") if unknown else None,
        SetRowsAside() if rows else None,
        source=among[0].name if among else None,
        counts={
            "compared": compared,
            "rows": rows,
            "entities": entities,
            "unchecked": unknown,
            "total": examples.count,
        },
        evidence=(Evidence("Some of them", ["entity", "moment", *times], cells),) if rows else (),
        draw=partial(some_examples, data, among[0].name, chosen) if among and rows else None,
        tables={
            "rows": lambda: examples.fetch(
                among[0].row_numbers(chosen) if among else f"SELECT row_no FROM {chosen}"
            )
        },
    )

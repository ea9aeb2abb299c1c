import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from knowable.checks.needs import ENTITY
from knowable.checks.pictures import rows_per_entity
from knowable.checks.registry import check, skipped
from knowable.checks.wording import SAMPLE_ROWS
from knowable.findings import Evidence, Figure, Finding, Identifier, Name, Share, Text, Verdict
from knowable.tables import Data
from knowable.tables.examples import Unit

# Pairs of a share of the units and the share of the rows that they must hold: the largest 1% a
# fifth, or the largest 5% half. These are judgements: lower flags the long tail that most tables
# have, and higher misses a score that a few units decide.
_DOMINANT_SHARES = ((0.01, 0.2), (0.05, 0.5))
# Among five equal units, the largest holds a fifth. So they must also be this many times the size
# of the others, on average: an order of magnitude.
_TIMES_THE_REST = 10
# In a tiny table, a dozen rows would meet both conditions and mean little.
_FEWEST_ROWS = 20


@dataclass(frozen=True)
class _Top:
    """Some number of the largest units, and the rows that they hold."""

    units: int
    rows: int


@check("dominant-entities", family="grain", proves=False, leakage="sampling")
def dominant_entities(data: Data) -> Iterator[Finding]:
    """A few entities or episodes hold so many of the rows that they decide the score.

    An entity is whom a row is about, such as a patient or a customer. An episode is a stay, a
    session or a case. If a few of them hold most of the rows, a metric over rows tells how the
    model does on those few, and little about a typical entity.

    The check looks at all rows, and then at the test rows alone. It raises a suspect if the largest
    1% of the entities hold a fifth of the rows, or the largest 5% hold half. Those entities must
    also have, on average, ten times as many rows as the others. Whatever the verdict, the check
    reports the number of rows per entity and the share that the largest 1% hold.

    Give each entity the same weight in the score. Also make sure that the largest entity is not a
    placeholder such as "guest" or 0.
    """
    examples, split = data.examples, data.split
    scopes = [("", examples.core)]
    for position, side in enumerate(split.sides if split else ()):
        if split and side.only_tests:
            scope = "external " if side.external else "test "
            scopes.append((scope, f"(SELECT * FROM {split.rows} WHERE side = {position})"))
    units = [unit for unit in (examples.entity, examples.episode) if unit]
    if not units:
        yield skipped(ENTITY)
    for unit in units:
        findings = [_weigh(data, unit, rows, scope) for scope, rows in scopes]
        suspects = (finding for finding in findings if finding.verdict is Verdict.SUSPECT)
        yield next(suspects, findings[0])


def _weigh(data: Data, unit: Unit, rows: str, scope: str) -> Finding:
    engine = data.engine
    sizes = f"""(
        SELECT {unit.sql} AS unit, COUNT(*) AS n FROM {rows} WHERE {unit.sql} IS NOT NULL GROUP BY 1)"""
    histogram = engine.rows(f"SELECT n, COUNT(*) FROM {sizes} GROUP BY n ORDER BY n DESC")
    column = Name(unit.name)
    if not histogram:
        says = Text("No row has a {column}.", column=column)
        return Finding(Verdict.UNCHECKED, says, causes=("missing-key",))
    units = sum(count for _, count in histogram)
    total = sum(size * count for size, count in histogram)
    tops = [_largest(histogram, math.ceil(part * units)) for part, _ in _DOMINANT_SHARES]
    dominant = [
        top
        for top, (_, share) in zip(tops, _DOMINANT_SHARES, strict=True)
        if top.units < units
        and top.rows >= max(share * total, _FEWEST_ROWS)
        and top.rows / top.units >= _TIMES_THE_REST * (total - top.rows) / (units - top.units)
    ]
    top, most = (dominant or tops)[0], histogram[0][0]
    says = Text(
        f"The largest {{top}} of {{units:{unit.role}}} ({{column}}) {{top:holds|hold}} {{share}} "
        f"of the {scope}rows. The mean is {{mean}} rows each, and the most is {{most}}.",
        top=top.units,
        units=units,
        column=column,
        share=Share(top.rows, total),
        mean=Figure(total / units, 1),
        most=most,
    )
    counts = {
        "compared": total,
        "units": units,
        "largest": most,
        "top_rows": tops[0].rows,
        "total": total,
    }
    if not dominant:
        return Finding(Verdict.CLEAR, says, counts=counts)
    ranked = f"SELECT unit, n FROM {sizes} ORDER BY n DESC, unit"
    sample = engine.rows(f"{ranked} LIMIT {SAMPLE_ROWS}")
    lines = [(Identifier(name), size, Share(size, total)) for name, size in sample]
    largest = f"{ranked} LIMIT {top.units}"
    offending = f"SELECT row_no FROM {rows} JOIN ({largest}) ON {unit.sql} = unit"
    return Finding(
        Verdict.SUSPECT,
        says,
        Text(
            f"Report the score with each {unit.role} weighted equally, and make sure that the "
            "largest is not a placeholder."
        ),
        columns=unit.names,
        counts=counts | {"rows": top.rows, "entities": top.units},
        evidence=(Evidence("The largest", [unit.role, "rows", "share"], lines),),
        draw=partial(rows_per_entity, data, unit, sizes),
        tables={
            "rows": lambda: data.examples.fetch(offending),
            "entities": lambda: engine.arrow(largest).rename_columns([unit.role, "rows"]),
        },
    )


def _largest(histogram: list[tuple[int, ...]], units: int) -> _Top:
    rows, left = 0, units
    for size, count in histogram:
        rows += size * min(count, left)
        left -= min(count, left)
    return _Top(units, rows)

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from knowable.checks.needs import ENTITY, SPLIT
from knowable.checks.pictures import rows_on_each_side
from knowable.checks.registry import check
from knowable.checks.splits._claims import (
    Gravity,
    claim_is_assumed,
    entities_may_recur,
    gravity,
    partly_compared,
    undeclared,
    unsplit,
)
from knowable.checks.splits._overlap import Overlap, counting_query, overlap, units_kept_apart
from knowable.checks.wording import BREAKDOWN_ROWS, SAMPLE_ROWS, part_of
from knowable.findings import (
    Evidence,
    Figure,
    Finding,
    Identifier,
    Name,
    SplitAgain,
    Text,
    Verdict,
    sentences,
)
from knowable.study import Claim
from knowable.tables import Data
from knowable.tables.examples import Unit


def _queries(data: Data) -> Iterator[tuple[str, str]]:
    for unit in [] if unsplit(data) else units_kept_apart(data):
        yield f"entity-overlap on {unit.column.name}", counting_query(data, unit.sql)


@check(
    "entity-overlap",
    SPLIT,
    family="splits",
    leakage="dependence",
    answers="split-unit",
    precedence=10,
    queries=_queries,
    excused_in_price=claim_is_assumed,
)
def entity_overlap(data: Data) -> Iterator[Finding]:
    """An entity or a group has rows on two sides of the split.

    The model can then score by recognising the patient, the customer or the machine, which it
    cannot do for a stranger. Every pair of sides or folds is compared. The entity must stay on one
    side under the claims `new-entities` and `new-entities-later`; under `later-times` it is meant
    to come back. Declared `groups` must stay on one side under every claim.

    Split by entity, with `knowable split` or `knowable.Splitter`.
    """
    if (fault := unsplit(data)) is not None:
        yield fault
    if data.split and data.split.reuses_rows:
        yield _reused_rows(data)
    units = units_kept_apart(data)
    for unit in units:
        yield from _compare(data, unit)
    if not units:
        yield (
            entities_may_recur()
            if data.study.claim is Claim.LATER_TIMES
            else undeclared(data, ENTITY)
        )


def _compare(data: Data, unit: Unit) -> Iterator[Finding]:
    assert data.split
    found, column = overlap(data, unit.sql), Name(unit.column.name)
    counts = {"rows": found.rows, "entities": found.units, "units": found.all_units}
    counts |= {
        "compared": found.compared,
        "unchecked": found.unknown + found.near,
        "total": data.examples.count,
    }
    if found.units:
        yield _shared(data, unit, found, counts)
    elif not data.split.fault:
        says = Text(
            f"Each of {{n:{unit.role}}} ({{column}}) is on one side only.",
            n=found.all_units,
            column=column,
        )
        finding = partly_compared(says, counts)
        causes = {"missing-key": found.unknown, "id-mismatch": found.near}
        # Identifiers that nearly match may be one entity on both sides.
        repair = SplitAgain() if found.near else None
        yield replace(finding, repair=repair, causes=tuple(one for one in causes if causes[one]))


def _shared(data: Data, unit: Unit, found: Overlap, counts: dict[str, int]) -> Finding:
    grave = (
        Gravity(Verdict.VIOLATION) if unit.role == "group" else gravity(data, Claim.NEW_ENTITIES)
    )
    column = Name(unit.column.name)
    by_unit = f"""SELECT {unit.sql}, COUNT(DISTINCT row_no) AS held_out_rows FROM {found.shared}
        GROUP BY 1 ORDER BY 2 DESC, 1"""
    worst = data.engine.rows(f"{by_unit} LIMIT {SAMPLE_ROWS}")
    expected = _expected_by_chance(data, unit)
    says = Text(
        "{units} in {column} {n:is|are} on more than one side, with {rows}.",
        units=part_of(found.units, found.all_units, unit.role),
        n=found.units,
        column=column,
        rows=part_of(found.rows, found.held_out_rows, "held-out row"),
    )
    return Finding(
        grave.verdict,
        sentences(
            says,
            Text(
                "A split by random rows would share about {n}.",
                n=Figure(expected, 2 * (expected < 100)),
            ),
            grave.says,
        ),
        Text(f"Split by {{column}}, so that each {unit.role} stays on one side.", column=column),
        grave.repair,
        columns=(unit.column.name,),
        counts=counts,
        figures={"expected_entities": expected},
        evidence=(
            *_by_pair(data, unit),
            Evidence(
                "Most shared", [unit.role, "held-out rows"], [[Identifier(u), n] for u, n in worst]
            ),
        ),
        draw=partial(rows_on_each_side, data, unit),
        tables={
            "rows": lambda: data.examples.fetch(f"SELECT row_no FROM {found.shared}"),
            "entities": lambda: data.engine.arrow(by_unit),
        },
    )


def _expected_by_chance(data: Data, unit: Unit) -> float:
    """The units that would be shared if each row drew its side at random; for `cv`, in one fold."""
    assert data.split
    rows = f"FROM {data.split.rows} WHERE round = 0 AND {unit.sql} IS NOT NULL"
    sides = [
        count
        for (count,) in data.engine.rows(f"SELECT COUNT(*) {rows} GROUP BY side ORDER BY side")
    ]
    sizes = data.engine.rows(
        f"SELECT n, COUNT(*) FROM (SELECT COUNT(*) AS n {rows} GROUP BY {unit.sql}) GROUP BY n ORDER BY n"
    )
    return float(
        sum(
            units * (1 - sum((side / sum(sides)) ** size for side in sides))
            for size, units in sizes
        )
    )


def _by_pair(data: Data, unit: Unit) -> Iterator[Evidence]:
    assert data.split
    sides = data.split.sides
    if len(sides) <= 2:
        return
    sizes = f"""(SELECT round, side, {unit.sql} AS unit, COUNT(*) AS n FROM {data.split.rows}
        GROUP BY 1, 2, 3)"""
    pairs = data.engine.rows(f"""
        SELECT one.side, other.side, COUNT(*), SUM(other.n) FROM {sizes} AS one JOIN {sizes} AS other
            ON one.round = other.round AND one.unit = other.unit AND one.side < other.side
        GROUP BY 1, 2 ORDER BY 1, 2 LIMIT {BREAKDOWN_ROWS}""")
    yield Evidence(
        "Sides that overlap",
        ["one side", "the other", "shared", "rows in the other"],
        [[Name(sides[a].name), Name(sides[b].name), *counts] for a, b, *counts in pairs],
    )


def _reused_rows(data: Data) -> Finding:
    found = overlap(data, "row_no")
    return Finding(
        Verdict.VIOLATION,
        Text("{n:row} {n:is|are} in both the training and the test part of a fold.", n=found.rows),
        Text("Hold each fold's test rows out of its training rows."),
        SplitAgain(),
        counts={"compared": found.compared, "rows": found.rows},
        tables={"rows": lambda: data.examples.fetch(f"SELECT row_no FROM {found.shared}")},
    )

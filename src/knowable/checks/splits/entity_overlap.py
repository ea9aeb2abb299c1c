from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from knowable.checks.needs import ENTITY, SPLIT
from knowable.checks.pictures import rows_on_each_side
from knowable.checks.registry import check, skipped
from knowable.checks.splits._affected import affected_sets
from knowable.checks.splits._claims import (
    ClaimFailure,
    claim_is_assumed,
    entities_may_recur,
    judge_failure,
    partly_compared,
    split_fault,
    undeclared,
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
from knowable.tables.sites import numbered_within_sites

_INFERRED = Text(
    "The subjects were inferred from the images' paths or headers. If they are right, declare them "
    "with --entity subject, and this is a violation."
)


def _queries(data: Data) -> Iterator[tuple[str, str]]:
    for unit in [] if split_fault(data) else units_kept_apart(data):
        yield f"entity-overlap on {unit.name}", counting_query(data, unit.sql)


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

    The model can then score well by recognising the patient, the customer or the machine, which it
    cannot do for one that it has never seen. Each held-out set or fold is compared with all the
    rows that train the model for it. Two test sets may therefore share an entity.

    What must stay on one side depends on the study's claim, which says whom the model is for:

    - Under `new-entities`, `new-entities-later` and `new-sites`, each entity must. Under
      `new-sites`, a patient who was transferred from a training hospital to a test hospital is an
      overlap.
    - Under `later-times`, entities are meant to come back, so they may be on both sides.
    - Declared `groups`, such as families, must stay on one side under every claim.

    In a folder of images, knowable infers the subject of each image. An overlap is then only a
    suspect, until you declare the subject as the entity.

    Split by entity, with `knowable split` or `knowable.Splitter`.
    """
    if (fault := split_fault(data)) is not None:
        yield fault
    if data.split and data.split.reuses_rows:
        yield _reused_rows(data)
    units = units_kept_apart(data)
    for unit in units:
        yield from _compare(data, unit)
    if not units and data.study.claim is Claim.LATER_TIMES:
        yield entities_may_recur()
    elif not units and data.study.claim is Claim.NEW_SITES:
        # The claim itself is tested on the sites. Only transfers between them go unseen.
        yield skipped(ENTITY)
    elif not units:
        yield undeclared(data, ENTITY)


def _compare(data: Data, unit: Unit) -> Iterator[Finding]:
    assert data.split
    measured, column = overlap(data, unit.sql), _named(data, unit)
    counts = {"rows": measured.rows, "entities": measured.units, "units": measured.all_units}
    unchecked = measured.unknown + measured.near
    counts |= {"compared": measured.compared, "unchecked": unchecked, "total": data.examples.count}
    if measured.units:
        yield _shared(data, unit, measured, counts)
    elif not data.split.fault:
        says = f"Each of {{n:{unit.role}}} ({{column}}) is on one side only."
        if data.split.external:
            says = f"Of {{n:{unit.role}}} ({{column}}), none is held out and also trained on."
        finding = partly_compared(Text(says, n=measured.all_units, column=column), counts)
        rows_by_cause = {"missing-key": measured.unknown, "id-mismatch": measured.near}
        images = data.sources.image_examples
        if images and unit.role == "entity" and data.sources.is_inferred("entity"):
            # A DICOM study stands for a subject only for want of a patient.
            rows_by_cause["hidden-groups"] = images.doubts.only_studies
            unchecked += images.doubts.only_studies
            finding = replace(finding, counts=counts | {"unchecked": unchecked})
        causes = tuple(cause for cause, rows in rows_by_cause.items() if rows)
        # Identifiers that nearly match may be one entity on both sides.
        yield replace(finding, repair=SplitAgain() if measured.near else None, causes=causes)


def _shared(data: Data, unit: Unit, measured: Overlap, counts: dict[str, int]) -> Finding:
    failure = ClaimFailure(Verdict.VIOLATION)
    if unit.role != "group":
        failure = judge_failure(data, Claim.NEW_ENTITIES)
    verdict, why = failure.verdict, failure.says
    if unit.role == "entity" and data.sources.is_inferred("entity"):
        verdict, why = Verdict.SUSPECT, _INFERRED
    column = _named(data, unit)
    by_unit = f"""SELECT {unit.sql}, COUNT(DISTINCT row_no) AS held_out_rows FROM {measured.shared}
        GROUP BY 1 ORDER BY 2 DESC, 1"""
    worst = [[Identifier(u), n] for u, n in data.engine.rows(f"{by_unit} LIMIT {SAMPLE_ROWS}")]
    most_shared = Evidence("Most shared", [unit.role, "held-out rows"], worst)
    expected = _expected_by_chance(data, unit)
    # Decimals say nothing once the number has three digits.
    rounded = Figure(expected, 2 if expected < 100 else 0)
    by_chance = Text("A split by random rows would share about {n}.", n=rounded)
    says = Text(
        "{units} in {column} {n:is|are} on more than one side, with {rows}.",
        units=part_of(measured.units, measured.all_units, unit.role),
        n=measured.units,
        column=column,
        rows=part_of(measured.rows, measured.held_out_rows, "held-out row"),
    )
    at_fault = f"SELECT row_no FROM {measured.shared}"
    return Finding(
        verdict,
        sentences(says, affected_sets(data, at_fault), by_chance, why),
        _remedy(data, unit),
        failure.repair,
        columns=unit.names,
        counts=counts,
        figures={"expected_entities": expected},
        evidence=(*_by_pair(data, unit), most_shared),
        draw=partial(rows_on_each_side, data, unit),
        tables={
            "rows": lambda: data.examples.fetch(at_fault),
            "entities": lambda: data.engine.arrow(by_unit),
        },
    )


def _remedy(data: Data, unit: Unit) -> Text:
    assert data.split
    says = f"Split by {{column}}, so that each {unit.role} stays on one side."
    if data.study.claim is Claim.NEW_SITES:
        says = (
            f"Where {{column}} is at several sites, keep each {unit.role} on one side and label its "
            "other rows excluded, as knowable split does."
        )
    if data.split.external:
        says += " Leave out of training any that an external set has."
    hint = numbered_within_sites(data) if unit.role == "entity" else None
    return sentences(Text(says, column=_named(data, unit)), hint)


def _named(data: Data, unit: Unit) -> Name | Text:
    entity = data.study.examples.entity
    if unit.role == "entity" and entity and entity.pattern:
        return Text("the matched part of {column}", column=Name(unit.name))
    return Name(unit.name)


def _expected_by_chance(data: Data, unit: Unit) -> float:
    """The units that would be shared if each row drew its side at random; for `cv`, in one fold."""
    assert data.split
    rows = f"FROM {data.split.rows} WHERE round = 0 AND {unit.sql} IS NOT NULL"
    # The test sets count as one side, since they may share units.
    side = f"SELECT CASE WHEN {data.split.trains()} THEN side ELSE -1 END AS part {rows}"
    sides = data.engine.rows(f"SELECT COUNT(*) FROM ({side}) GROUP BY part ORDER BY part")
    total = sum(count for (count,) in sides)
    sizes = f"SELECT COUNT(*) AS n {rows} GROUP BY {unit.sql}"
    by_size = data.engine.rows(f"SELECT n, COUNT(*) FROM ({sizes}) GROUP BY n ORDER BY n")

    def chance_of_one_side(size: int) -> float:
        return float(sum((count / total) ** size for (count,) in sides))

    return float(sum(units * (1 - chance_of_one_side(size)) for size, units in by_size))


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
        WHERE {data.split.trains("one.side")}
        GROUP BY 1, 2 ORDER BY 1, 2 LIMIT {BREAKDOWN_ROWS}""")
    headings = ["one side", "the other", "shared", "rows in the other"]
    lines = [[Name(sides[a].name), Name(sides[b].name), *counts] for a, b, *counts in pairs]
    yield Evidence("Sides that overlap", headings, lines)


def _reused_rows(data: Data) -> Finding:
    measured = overlap(data, "row_no")
    return Finding(
        Verdict.VIOLATION,
        Text(
            "{n:row} {n:is|are} in both the training and the test part of a fold.", n=measured.rows
        ),
        Text("Hold each fold's test rows out of its training rows."),
        SplitAgain(),
        counts={"compared": measured.compared, "rows": measured.rows},
        tables={"rows": lambda: data.examples.fetch(f"SELECT row_no FROM {measured.shared}")},
    )

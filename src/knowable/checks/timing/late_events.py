from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from knowable.checks.needs import EVENTS
from knowable.checks.offenders import sample_of_times, verdict_of
from knowable.checks.pictures import records_around_the_moment
from knowable.checks.registry import Passes, check
from knowable.checks.timing._records import rebuilding_from, uncompared, whole_rows
from knowable.checks.wording import BREAKDOWN_ROWS, SAMPLE_ROWS, part_of
from knowable.engines import literal
from knowable.findings import (
    Evidence,
    Finding,
    Identifier,
    Name,
    Share,
    Text,
    Value,
    Verdict,
    sentences,
)
from knowable.tables import Data
from knowable.tables.event_scan import UNCOMPARED, EventScan, RecordMark, marked
from knowable.tables.personal import kinds_of_record

if TYPE_CHECKING:
    import pyarrow as pa

# If this share of the late records are on day 0, the finding blames `<=`. It is short of 1 so that a
# few misdated records do not hide the cause. It is a judgement, and changes no verdict.
_NEARLY_ALL = 0.9


def _queries(data: Data) -> Iterator[tuple[str, str]]:
    for scan in data.scans():
        title = f"late-events in {scan.events.name}"
        if scan.events.spec.role == "history":
            title += " (a whole record, in which later events are no leak)"
        yield title, counting_query(scan)


@check(
    "late-events",
    EVENTS,
    family="timing",
    leakage="time",
    answers="record-times",
    queries=_queries,
    passes=Passes(1, labelled_by="by", role="used"),
)
def late_events(data: Data) -> Iterator[Finding]:
    """Records behind the features were not yet available when the prediction was made.

    The check compares each record with the prediction time of its own entity, such as its patient.
    `moment.boundary` says whether a record at that very time, or on that day, is allowed. A record
    counts from when it became available, which is the later of its `time` plus any `lag`, and its
    `available`. If the source declares neither `lag` nor `available`, a record is taken to be known
    at its `time`, and the finding says so.

    Day 0, the day of the prediction, is counted separately. An extraction that is written with `<=`
    lets in that day, whose records often describe the outcome.

    Records that cannot be compared are unchecked. These are:

    - Records with no date or no identifier.
    - Records on the day of the prediction, if their order within that day matters and is unknown.
    - Records that are in time for some of an entity's examples, and too late for others.

    A source with `role = "history"` holds each entity's whole history, so later events in it are no
    leak. The check gives counts for such a source, but no verdict.

    Extract the records again with a strict `<` on the time of availability, and rebuild the
    features. `knowable repair` does that for the features whose recipes it recognises.
    """
    for scan in data.scans():
        draw = partial(records_around_the_moment, data, scan.events.name)
        yield replace(_finding(data, scan), draw=draw)


def counting_query(scan: EventScan) -> str:
    """What the audit counts, and `knowable sql` prints."""

    def records(marks: RecordMark) -> str:
        return f"COALESCE(SUM(CASE WHEN {marked(marks)} THEN records END), 0)"

    marks = {
        "late": RecordMark.LATE,
        "day_zero": RecordMark.DAY_ZERO,
        "at_moment": RecordMark.AT,
        "after_moment": RecordMark.AFTER,
    }
    stale = "" if scan.events.history is None else f"{records(RecordMark.STALE)} AS stale,"
    each = ", ".join(f"{records(mark)} AS {name}" for name, mark in marks.items())
    return f"""
        SELECT {each}, {records(UNCOMPARED)} + (SELECT uncompared FROM {scan.stray_counts}) AS unchecked,
            {stale} COUNT(DISTINCT CASE WHEN {marked(RecordMark.LATE)} THEN entity END) AS late_entities,
            COALESCE(SUM(records), 0) AS matched
        FROM {scan.groups}"""


def _counts(scan: EventScan) -> dict[str, int]:
    counted = scan.engine.named_counts(counting_query(scan))
    unplaced = (
        RecordMark.AT
        | RecordMark.AFTER
        | RecordMark.UNDATED
        | RecordMark.UNATTRIBUTED
        | RecordMark.NO_MOMENT
    )
    return {
        "compared": scan.matched - scan.records(UNCOMPARED),
        "before": scan.matched - scan.records(unplaced),
        **{str(mark.name).lower(): scan.records(mark) for mark in unplaced},
        "unmatched": scan.strays.unmatched,
        "unlinked": scan.strays.unlinked,
        "unidentified": scan.strays.unidentified,
        "unordered": scan.records(RecordMark.UNORDERED),
        "day_zero": counted["day_zero"],
        "delayed": scan.records(RecordMark.DELAYED),
        "rows": counted["late"],
        "entities": counted["late_entities"],
        "unchecked": counted["unchecked"],
        "total": scan.events.count,
    }


def _finding(data: Data, scan: EventScan) -> Finding:
    events, counts, unknown = scan.events, _counts(scan), uncompared(scan, UNCOMPARED)
    late = counts["rows"]
    template = "{before} before the moment, {at} at it and {after} after it"
    places = Text(template, before=counts["before"], at=counts["at"], after=counts["after"])
    finding = partial(Finding, source=events.name, counts=counts)
    if events.spec.role == "history":
        says = "A whole record, in which later events are no leak: {places}."
        if counts["unattributed"]:
            says += " Another {n} lie between an entity's moments."
        return finding(Verdict.SKIPPED, Text(says, places=places, n=counts["unattributed"]))
    outside = counts["unmatched"] - scan.strays.near if scan.matched else 0
    not_in_cohort = Text("{n:record} {n:is|are} of entities outside the cohort.", n=outside)
    notes = unknown.says, not_in_cohort if outside else None, _assumption(scan)
    if not late:
        compared = Text("No record is late: {places}.", places=places)
        return finding(
            verdict_of(late, counts["unchecked"]),
            sentences(compared if counts["before"] + counts["at"] else None, *notes),
            unknown.advises,
            causes=unknown.causes,
            tables={"rows": lambda: _rows(scan, UNCOMPARED)},
        )
    headline = Text(
        "{late} {n:was|were} not available at the moment of prediction, for {entities:entity}. "
        "In all: {places}.",
        late=part_of(late, scan.matched, "record"),
        n=late,
        entities=counts["entities"],
        places=places,
    )
    return finding(
        Verdict.VIOLATION,
        sentences(headline, *_causes(counts), *notes),
        _remedy(counts),
        rebuilding_from(data, events.name),
        evidence=(*_worst_entities(scan), *_breakdown(scan)),
        tables={"rows": lambda: _rows(scan, RecordMark.LATE), "entities": lambda: _entities(scan)},
    )


def _assumption(scan: EventScan) -> Text | None:
    events = scan.events
    if events.spec.available or events.spec.lag is not None:
        return None
    says = "No availability is declared, so each record was taken to be known when stamped, at its {time}."
    return Text(says, time=Name(events.columns["time"].name))


def _causes(counts: dict[str, int]) -> Iterator[Text]:
    day_zero, late = counts["day_zero"], counts["rows"]
    if day_zero >= _NEARLY_ALL * late:
        says = "{share} of the late records are on day 0, so the extraction probably used `<=` where it needed `<`."
        yield Text(says, share=Share(day_zero, late))
    elif day_zero:
        yield Text("{n} of the late records {n:is|are} on day 0.", n=day_zero)
    if delayed := counts["delayed"]:
        yield Text("{n} happened in time but became available too late.", n=delayed)


def _remedy(counts: dict[str, int]) -> Text:
    remedy = "Keep only the records available before each example's own moment, and rebuild the features."
    if counts["after"] > counts["at"] and not counts["delayed"]:
        remedy += ' If this is a raw table and not what the features read, set role = "history".'
    return Text(remedy)


def _late_by_entity(scan: EventScan) -> str:
    return f"""SELECT entity, CAST(SUM(records) AS BIGINT) AS late FROM {scan.groups}
        WHERE {marked(RecordMark.LATE)} AND entity IS NOT NULL GROUP BY entity"""


def _worst_entities(scan: EventScan) -> Iterator[Evidence]:
    """The entities with the most late records, and then some of those records."""
    events, engine, records = scan.events, scan.events.engine, scan.marked_records
    ranked = f"{_late_by_entity(scan)} ORDER BY late DESC, entity LIMIT {SAMPLE_ROWS}"
    if worst := scan.engine.rows(ranked):
        # Naming the few entities in the source's own type lets the scan skip everyone else.
        as_integers = events.entity and events.entity.integer and not events.spec.link
        names = ", ".join(entity if as_integers else literal(entity) for entity, _ in worst)
        column = "entity" if events.spec.link else "owner_0"
        # One more scan gives both their totals and their late times, and no other column.
        kept = [column.name for column in (*events.selected(), *events.moments.stored)]
        grouped = ", ".join(["entity", "marks", *kept])
        query = f"SELECT {grouped}, COUNT(*) AS records FROM {records} WHERE {column} IN ({names}) GROUP BY {grouped}"
        records, engine = scan.engine.bring(engine, query), scan.engine
        totals = dict(engine.rows(f"SELECT entity, SUM(records) FROM {records} GROUP BY entity"))
        yield Evidence(
            "Entities with the most late records",
            ["entity", "late", "total", "rate"],
            [[Identifier(who), late, totals[who], Share(late, totals[who])] for who, late in worst],
        )
    keys: list[str] = [key for key in ("time", "available") if key in events.columns]
    times = {key: events.time(key) for key in keys}
    late, moment = f"{records} WHERE {marked(RecordMark.LATE)}", events.moments.last
    yield sample_of_times("Some late records", engine, late, moment, times, records=True)


def _breakdown(scan: EventScan) -> Iterator[Evidence]:
    events = scan.events
    if not (by := events.columns.get("by")):
        return
    sums = ", ".join(
        f"SUM(CASE WHEN {marked(mark)} THEN records ELSE 0 END)"
        for mark in (RecordMark.LATE, RecordMark.DAY_ZERO)
    )
    rows = scan.engine.rows(f"""
        SELECT record_by, {sums}, SUM(records) FROM {scan.groups}
        GROUP BY record_by ORDER BY 2 DESC, 1 LIMIT {BREAKDOWN_ROWS}""")
    shared = kinds_of_record(events, by, [value for value, *_ in rows if value])
    lines = [[_label(value, shared), *counts] for value, *counts in rows]
    yield Evidence("Late records by source", [by.name, "late", "on day 0", "total"], lines)


def _label(value: str | None, shared: Collection[str]) -> Value:
    if value is None:
        return "(missing)"
    return Name(value) if value in shared else Identifier(value)


def _rows(scan: EventScan, marks: RecordMark) -> "pa.Table":
    return whole_rows(scan.events, f"{scan.marked_records} WHERE {marked(marks)}")


def _entities(scan: EventScan) -> "pa.Table":
    return scan.events.engine.arrow(f"""
        SELECT entity, CAST(late AS BIGINT) AS late, total, late / total AS rate
        FROM {scan.events.engine.bring(scan.engine, _late_by_entity(scan))}
        JOIN (SELECT entity, COUNT(*) AS total FROM {scan.events.matched()} GROUP BY entity)
            USING (entity)
        ORDER BY late DESC, entity""")

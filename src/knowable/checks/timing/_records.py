"""What the timing checks share: the records that could not be compared, and those that offend."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from knowable.checks.offenders import sample_of_times, usual_counts, verdict_of
from knowable.checks.wording import part_of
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
from knowable.tables import Data
from knowable.tables.event_scan import EventScan, RecordMark
from knowable.tables.events import Events
from knowable.tables.times import Time

if TYPE_CHECKING:
    import pyarrow as pa

# Each reason for which records cannot be compared is a pair: what to say, and the remedy.
_UNATTRIBUTED = (
    "{n} {n:is|are} in time for some of {n:its|their} entity's examples, and too late for others",
    "Give the source a link, which ties each record to the example that used it.",
)
_UNDATED = ("{n} {n:has|have} no date", "Date the records, or leave them out of the features.")
_NO_MOMENT = (
    "{n} {n:belongs|belong} to an example with no moment",
    "Give each example its moment.",
)
_MIDNIGHT = ("{n} {n:is|are} in time under one reading of midnight only", "{doubt}")
_NEAR_MATCH = (
    "{n} {n:has|have} an identifier that only nearly matches",
    "Write each identifier in one way.",
)
_NO_MATCH = (
    "{n} {n:matches|match} no example, and nor does any other",
    "Check that both tables use the same identifiers.",
)
# The checks that report the same records themselves.
_CAUSES = {_NO_MOMENT: "missing-key", _NEAR_MATCH: "id-mismatch"}
_WHY_UNCOMPARED = {
    RecordMark.UNDATED: _UNDATED,
    RecordMark.AGELESS: _UNDATED,
    RecordMark.UNATTRIBUTED: _UNATTRIBUTED,
    RecordMark.STALE_FOR_SOME: _UNATTRIBUTED,
    RecordMark.NO_MOMENT: _NO_MOMENT,
    RecordMark.UNORDERED: (
        "{n} {n:falls|fall} on the moment's day, in an order that a date cannot tell",
        'Supply times of day, or set boundary = "through-day" if the whole day is allowed.',
    ),
}


@dataclass(frozen=True)
class Uncompared:
    count: int
    says: Text | None
    advises: Text | None
    causes: tuple[str, ...]


def uncompared(scan: EventScan, marks: RecordMark, unattributed: int = 0) -> Uncompared:
    """The records with one of `marks`, and those that should have met an example but did not."""
    strays, doubt = scan.strays, scan.events.by_day.midnight_doubt
    near = 0 if strays.unlinked else strays.near
    why = dict(_WHY_UNCOMPARED)
    if doubt:
        why[RecordMark.UNORDERED] = _MIDNIGHT
    reasons = [
        *((scan.records(mark), why[mark]) for mark in marks),
        (unattributed, _UNATTRIBUTED),
        (strays.unidentified, ("{n} {n:has|have} no identifier", "Fill in the identifiers.")),
        (strays.unlinked, ("{n} {n:links|link} to no example", "Check the link's columns.")),
        (near, _NEAR_MATCH),
        (strays.uncompared - strays.unidentified - strays.unlinked - near, _NO_MATCH),
    ]
    reasons = [(count, reason) for count, reason in reasons if count]
    if not reasons:
        return Uncompared(0, None, None, ())
    total = sum(count for count, _ in reasons)
    each = tuple(Text(template, n=count) for count, (template, _) in reasons)
    says = Text("{total:record} could not be compared: {reasons}.", total=total, reasons=each)
    advises = Text(" ".join(remedy for _, (_, remedy) in reasons), doubt=doubt)
    causes = tuple(_CAUSES.get(reason, "") for _, reason in reasons)
    return Uncompared(total, says, advises, causes if all(causes) else ())


def whole_record(name: str) -> Finding:
    says = Text("The source is a whole record, so nothing says that a feature read these rows.")
    return Finding(Verdict.SKIPPED, says, source=name)


def rebuilding_from(data: Data, source: str) -> RebuildFeatures:
    """The repair for a `used` source that holds records from outside the window."""

    def plan() -> Changes:
        from knowable.checks.timing.late_feature.rebuilding import rebuild_from_source

        return rebuild_from_source(data, source)

    return RebuildFeatures(plan=plan)


def sample(events: Events, rows: str, moment: Time, title: str, *keys: str) -> Evidence:
    """A few of `rows`, a part of `events.matched()`, with their time and those under `keys`."""
    times = {key: events.time(key) for key in ("time", *keys)}
    return sample_of_times(title, events.engine, rows, moment, times, records=True)


def whole_rows(events: Events, rows: str) -> "pa.Table":
    return events.table.fetch(f"FROM {rows} ORDER BY entity, {events.time().at}")


def offending_records(
    scan: EventScan,
    key: str,
    condition: Callable[[Time], str],
    if_offending: Verdict,
    found: str,
    remedy: str,
    *,
    required: bool = False,
) -> Finding:
    """The finding on records whose time under `key` meets `condition` against a moment.

    A suspect needs to meet it for one of its entity's examples, and a violation for the last.
    `found` completes "N records ...", and may use their number `{n}` and the column's `{name}`.
    If that time is `required`, a record without one is unchecked.
    """
    events, moment = scan.events, scan.events.examples.moment
    column = events.columns[key].name
    dated = " AND ".join(f"{time.at} IS NOT NULL" for time in (*events.stamps, events.moments.last))
    placed, filled = events.engine.row(
        f"SELECT COUNT(*), COUNT({events.time(key).at}) FROM {events.matched(key)} WHERE {dated}"
    )
    if placed and not (filled or required):
        says = Text("{name} is empty for the examples' records.", name=Name(column))
        return Finding(Verdict.SKIPPED, says, source=events.name)
    counting = "SELECT COUNT(*), COUNT(DISTINCT entity) FROM"
    rows = events.against_each_example(condition(moment), key)
    for_any_example, entities = events.engine.row(f"{counting} {rows}")
    count = for_any_example
    if count and if_offending is Verdict.VIOLATION:
        moment = events.moments.last
        rows = f"{events.matched(key)} WHERE {condition(moment)}"
        count, entities = events.engine.row(f"{counting} {rows}")
    unattributed = max(0, for_any_example - count)
    unknown = uncompared(scan, RecordMark.UNDATED | RecordMark.NO_MOMENT, unattributed)
    blank = placed - filled
    unchecked = unknown.count + (blank if required else 0)
    template = f"{{rows}} {found}, for {{entities:entity}}." if count else f"No records {found}."
    share = part_of(count, scan.matched, "record")
    says = Text(template, rows=share, n=count, name=Name(column), entities=entities)
    blanks = Text("{n:record} {n:has|have} no {name}.", n=blank, name=Name(column))
    return Finding(
        verdict_of(count, unchecked, if_offending),
        sentences(says if filled else None, blanks if blank else None, unknown.says),
        Text(remedy) if count else unknown.advises,
        RebuildFeatures() if count else None,
        source=events.name,
        columns=(column,) if count else (),
        counts=usual_counts(filled - unattributed, count, entities, unchecked, events.count),
        evidence=(sample(events, rows, moment, "Some of them", key),) if count else (),
        tables={"rows": lambda: whole_rows(events, rows)},
        causes=unknown.causes if unchecked == unknown.count else (),
    )

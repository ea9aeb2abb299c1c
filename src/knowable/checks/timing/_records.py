"""What the timing checks share: the records that could not be compared, and samples of the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from knowable.checks.wording import SAMPLE_ROWS, part_of
from knowable.engines import Engine
from knowable.findings import (
    Evidence,
    Finding,
    Identifier,
    Name,
    RebuildFeatures,
    Text,
    Verdict,
    sentences,
)
from knowable.tables.boundary import Held
from knowable.tables.event_scan import EventScan, Mark
from knowable.tables.events import Events
from knowable.tables.times import Time

if TYPE_CHECKING:
    import pyarrow as pa

_UNATTRIBUTED = (
    "{n} {n:is|are} in time for some of {n:its|their} entity's examples, and too late for others",
    "Give the source a link, which ties each record to the example that used it.",
)
_UNDATED = ("{n} {n:has|have} no date", "Date the records, or leave them out of the features.")
_WHY_UNCOMPARED = {
    Mark.UNDATED: _UNDATED,
    Mark.AGELESS: _UNDATED,
    Mark.UNATTRIBUTED: _UNATTRIBUTED,
    Mark.STALE_FOR_SOME: _UNATTRIBUTED,
    Mark.NO_MOMENT: (
        "{n} {n:belongs|belong} to an example with no moment",
        "Give each example its moment.",
    ),
    Mark.UNORDERED: (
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


def uncompared(scan: EventScan, marks: Mark, unattributed: int = 0) -> Uncompared:
    """The records with one of `marks`, and those that should have met an example but did not."""
    strays = scan.strays
    near = 0 if strays.unlinked else strays.near
    nobody = strays.uncompared - strays.unidentified - strays.unlinked - near
    why = dict(_WHY_UNCOMPARED)
    if doubt := scan.events.midnight_doubt:
        why[Mark.UNORDERED] = (
            "{n} {n:is|are} in time under one reading of midnight only",
            "{doubt}",
        )
    reasons: list[tuple[int, str, str, str | None]] = [
        (
            scan.records(mark),
            *why[mark],
            "missing-key" if mark is Mark.NO_MOMENT else None,
        )
        for mark in marks
    ]
    reasons += [
        (unattributed, *_UNATTRIBUTED, None),
        (strays.unidentified, "{n} {n:has|have} no identifier", "Fill in the identifiers.", None),
        (strays.unlinked, "{n} {n:links|link} to no example", "Check the link's columns.", None),
        (
            near,
            "{n} {n:has|have} an identifier that only nearly matches",
            "Write each identifier in one way.",
            "id-mismatch",
        ),
        (
            nobody,
            "{n} {n:matches|match} no example, and nor does any other",
            "Check that both tables use the same identifiers.",
            None,
        ),
    ]
    found = [reason for reason in reasons if reason[0]]
    if not found:
        return Uncompared(0, None, None, ())
    counts, templates, remedies, causes = zip(*found, strict=True)
    says = Text(
        "{total:record} could not be compared: {reasons}.",
        total=sum(counts),
        reasons=tuple(Text(template, n=n) for n, template in zip(counts, templates, strict=True)),
    )
    return Uncompared(
        sum(counts), says, Text(" ".join(remedies), doubt=doubt), causes if all(causes) else ()
    )


def verdict_of(offending: int, unchecked: int, grave: Verdict = Verdict.VIOLATION) -> Verdict:
    found = [grave] * bool(offending) + [Verdict.UNCHECKED] * bool(unchecked)
    return min(found, key=lambda verdict: verdict.rank, default=Verdict.CLEAR)


def whole_record(name: str) -> Finding:
    says = Text("The source is a whole record, so nothing says that a feature read these rows.")
    return Finding(Verdict.SKIPPED, says, source=name)


def sample(
    events: Events,
    rows: str,
    moment: Time,
    keys: Sequence[str],
    title: str,
    engine: Engine | None = None,
) -> Evidence:
    """A few of `rows`, a part of `events.matched()`, with the times under `keys` beside the moment."""
    times = {key: events.time(key) for key in keys}
    shown = ", ".join(f"{time.wall}, {Held(time, moment).offset}" for time in times.values())
    order = ", ".join(str(place + 1) for place in range(2 + 2 * len(times)))
    found = (engine or events.engine).rows(
        f"SELECT DISTINCT entity, {moment.wall}, {shown} FROM {rows} ORDER BY {order} LIMIT {SAMPLE_ROWS}"
    )
    return Evidence(
        title,
        ["entity", "moment", *times],
        [
            [
                entity and Identifier(entity),
                moment.show(at),
                *map(Time.show, times.values(), values[::2], values[1::2]),
            ]
            for entity, at, *values in found
        ],
    )


def whole_rows(events: Events, rows: str) -> "pa.Table":
    return events.table.fetch(f"FROM {rows} ORDER BY entity, {events.time().at}")


def search(
    scan: EventScan,
    key: str,
    condition: Callable[[Time], str],
    grave: Verdict,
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
    for_some = 0
    counting = "SELECT COUNT(*), COUNT(DISTINCT entity) FROM"
    rows = events.against_each_example(condition(moment), key)
    count, entities = events.engine.row(f"{counting} {rows}")
    if count and grave is Verdict.VIOLATION:
        moment = events.moments.last
        rows = f"{events.matched(key)} WHERE {condition(moment)}"
        for_some, (count, entities) = count, events.engine.row(f"{counting} {rows}")
    unattributed = max(0, for_some - count)
    unknown = uncompared(scan, Mark.UNDATED | Mark.NO_MOMENT, unattributed)
    blank = placed - filled
    unchecked = unknown.count + (blank if required else 0)
    says = Text(
        f"{{rows}} {found}, for {{entities:entity}}." if count else f"No records {found}.",
        rows=part_of(count, scan.matched, "record"),
        n=count,
        name=Name(column),
        entities=entities,
    )
    blanks = Text("{n:record} {n:has|have} no {name}.", n=blank, name=Name(column))
    return Finding(
        verdict_of(count, unchecked, grave),
        sentences(says if filled else None, blanks if blank else None, unknown.says),
        Text(remedy) if count else unknown.advises,
        RebuildFeatures() if count else None,
        source=events.name,
        columns=(column,) if count else (),
        counts={
            "compared": filled - unattributed,
            "rows": count,
            "entities": entities,
            "unchecked": unchecked,
            "total": events.count,
        },
        evidence=(sample(events, rows, moment, ("time", key), "Some of them"),) if count else (),
        tables={"rows": lambda: whole_rows(events, rows)},
        causes=unknown.causes if unchecked == unknown.count else (),
    )

from collections.abc import Iterator

from knowable.checks.needs import EVENTS, HISTORY
from knowable.checks.offenders import usual_counts, verdict_of
from knowable.checks.registry import Passes, check
from knowable.checks.timing._records import (
    rebuilding_from,
    sample,
    uncompared,
    whole_record,
    whole_rows,
)
from knowable.checks.wording import part_of
from knowable.findings import Finding, Length, Text, sentences
from knowable.tables import Data
from knowable.tables.event_scan import EventScan, RecordMark, marked


@check(
    "stale-events", EVENTS, HISTORY, family="timing", leakage="time", passes=Passes(1, role="used")
)
def stale_events(data: Data) -> Iterator[Finding]:
    """Records behind the features are older than the declared history.

    `moment.history` says how far back the features may look. For a prediction at the time `t`, the
    allowed window is `[t - history, t)`. A model that is trained on longer histories has more to go
    on than it will have in use. A window that is longer for some entities than for others can also
    give the label away.

    Limit the extraction at both ends, or declare the history that was really used.
    """
    for name in data.timed_sources:
        is_history = data.study.events[name].role == "history"
        yield whole_record(name) if is_history else _finding(data, data.scan(name))


def _finding(data: Data, scan: EventScan) -> Finding:
    events, stale = scan.events, scan.records(RecordMark.STALE)
    undecided = RecordMark.AGELESS | RecordMark.STALE_FOR_SOME | RecordMark.NO_MOMENT
    unknown, compared = uncompared(scan, undecided), scan.matched - scan.records(undecided)
    entities = scan.entities(RecordMark.STALE)
    template = "No record is older than the history of {history}."
    if stale:
        template = "{stale} {n:is|are} older than the history of {history}, for {entities:entity}."
    elif unknown.count:
        template = "No record is known to be older than the history of {history}."
    share, history = part_of(stale, scan.matched, "record"), Length(events.history or 0)
    says = Text(template, stale=share, n=stale, history=history, entities=entities)
    rows = f"{scan.marked_records} WHERE {marked(RecordMark.STALE)}"
    return Finding(
        verdict_of(stale, unknown.count),
        sentences(says, unknown.says),
        Text("Bound the extraction at the start of the window too.") if stale else unknown.advises,
        rebuilding_from(data, events.name) if stale else None,
        source=events.name,
        counts=usual_counts(compared, stale, entities, unknown.count, events.count),
        evidence=(sample(events, rows, events.moments.first, "Some stale records"),)
        if stale
        else (),
        tables={"rows": lambda: whole_rows(events, rows)},
        causes=unknown.causes,
    )

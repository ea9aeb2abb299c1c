from collections.abc import Iterator
from functools import partial

from knowable.checks.needs import EVENTS
from knowable.checks.registry import Need, Passes, check
from knowable.checks.timing._records import offending_records, whole_record
from knowable.findings import Finding, Verdict
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.events import Events
from knowable.tables.times import Time

_DATETIME = Need(
    "a source's datetime column",
    lambda data: any("datetime" in scan.events.columns for scan in data.scans()),
)


@check(
    "backdated-events",
    EVENTS,
    _DATETIME,
    family="timing",
    leakage="time",
    needs_used_records=True,
    passes=Passes(3, needing="datetime", role="used"),
)
def backdated_events(data: Data) -> Iterator[Finding]:
    """A record's date is early enough, but its own datetime says that it came too late.

    Many tables keep both a date and a datetime for each record, and the two can disagree. For
    example, a diagnosis has the date of the admission and the timestamp of the discharge. An
    extraction that filters on the date lets such records in.

    The check takes the datetime from the column that the source names under `datetime`. Otherwise
    it looks for a column that is named like the source's `time`, with "datetime" in place of
    "date", such as `visit_datetime` beside `visit_date`. A datetime at midnight stands for the
    whole day. If the source names the column itself, a record whose datetime is empty is unchecked.

    Filter on the later of the date and the datetime, and declare the datetime as `available`.
    """
    for scan in data.scans():
        events = scan.events
        if "datetime" not in events.columns:
            continue
        if events.spec.role == "history":
            yield whole_record(events.name)
        else:
            yield offending_records(
                scan,
                "datetime",
                partial(_stamped_late, events),
                Verdict.VIOLATION,
                "{n:is|are} dated in time and {n:has|have} a {name} that is too late",
                "Filter on the later of the date and the datetime, and rebuild the features.",
                required=bool(events.spec.datetime),
            )


def _stamped_late(events: Events, moment: Time) -> str:
    stamped = TimeComparison(events.time("datetime"), moment)
    return f"NOT {events.refused(moment)} AND {stamped.refused(events.boundary, events.gap)}"

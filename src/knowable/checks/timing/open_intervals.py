from collections.abc import Iterator
from functools import partial

from knowable.checks.needs import EVENTS
from knowable.checks.registry import Need, Passes, check
from knowable.checks.timing._records import offending_records, whole_record
from knowable.findings import Finding, Verdict
from knowable.study import Boundary
from knowable.tables import Data
from knowable.tables.boundary import TimeComparison
from knowable.tables.events import Events
from knowable.tables.times import Time

_END = Need(
    "a source's end column", lambda data: any(spec.end for spec in data.study.events.values())
)


@check(
    "open-intervals",
    EVENTS,
    _END,
    family="timing",
    proves=False,
    leakage="time",
    needs_used_records=True,
    passes=Passes(4, needing="end", role="used"),
)
def open_intervals(data: Data) -> Iterator[Finding]:
    """Records behind the features start before the prediction time, but end after it.

    It is fair to use a stay or a prescription that was still running. It is not fair to use its end
    date, its length or its final totals, because nobody knew them when the prediction was made. The
    check cannot see which of these the features read, so the finding is at most a suspect. A record
    with an empty end holds nothing from the future, and is not counted.

    Cut each interval at the prediction time before deriving anything from it.
    """
    for name, spec in data.study.events.items():
        if not spec.end:
            continue
        if spec.role == "history":
            yield whole_record(name)
            continue
        yield offending_records(
            data.scan(name),
            "end",
            partial(_still_open, data.scan(name).events),
            Verdict.SUSPECT,
            "{n:starts|start} in time and {n:has its|have their} {name} after the moment",
            "Cut each interval at the moment, so that no feature reads its end or its length.",
        )


def _still_open(events: Events, moment: Time) -> str:
    end = TimeComparison(events.time("end"), moment)
    later = end.refused(events.boundary) if events.boundary is Boundary.THROUGH_DAY else end.after
    return f"NOT {events.refused(moment)} AND {later}"

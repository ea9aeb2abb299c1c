"""The timing checks against plain Python, over dates, instants and zoned times."""

from collections import Counter
from datetime import UTC, date, datetime, timedelta
from itertools import product
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import knowable

ZONE = ZoneInfo("America/New_York")
KINDS = ("date", "naive", "zoned")
TYPES = {"date": pa.date32(), "naive": pa.timestamp("us"), "zoned": pa.timestamp("us", "UTC")}
BOUNDARIES = ("before-day", "before", "through", "through-day")
HISTORY = timedelta(days=1)


def times(kind):
    """Few enough to tie often. They span the night on which New York's clocks went back in 1969."""
    days = st.dates(date(1969, 10, 24), date(1969, 10, 27))
    if kind == "date":
        return days
    zone = UTC if kind == "zoned" else None
    clocks = st.sampled_from([(0, 10), (1, 30), (5, 30), (6, 10), (23, 59)])
    return st.builds(lambda d, c: datetime(d.year, d.month, d.day, *c, tzinfo=zone), days, clocks)


def wall(time):
    return time.astimezone(ZONE).replace(tzinfo=None) if getattr(time, "tzinfo", None) else time


def day(time):
    return wall(time).date() if isinstance(time, datetime) else time


def position(record, moment):
    if not (isinstance(record, datetime) and isinstance(moment, datetime)):
        record, moment = day(record), day(moment)
    elif not (record.tzinfo and moment.tzinfo):
        record, moment = wall(record), wall(moment)
    return "before" if record < moment else "after" if record > moment else "at"


def standing(record, moment, boundary):
    where = position(record, moment)
    if boundary == "through" and where == "at" and type(record) is not type(moment):
        return "unknown"
    allowed = {
        "before-day": day(record) < day(moment),
        "before": where == "before",
        "through": where != "after",
        "through-day": day(record) <= day(moment),
    }
    return "fine" if allowed[boundary] else "late"


def oracle(examples, records, boundary, lag, available):
    late, other = Counter(), Counter()
    offenders = set()
    for who, time, known, end, stamped in records:
        moments = sorted(moment for person, moment in examples if person == who)
        if not moments:
            late["unmatched"] += 1
            continue
        if time:
            old = [position(time, moment - HISTORY) == "before" for moment in moments]
            other["stale-events"] += all(old)
        stamps = [time and time + lag, *([known] if available else [])]
        if None in stamps:
            late["undated"] += 1
            continue
        states = [
            max((standing(s, m, boundary) for s in stamps), key=["fine", "unknown", "late"].index)
            for m in moments
        ]
        in_time = [m for m, state in zip(moments, states, strict=True) if state != "late"]
        ends = "through-day" if boundary == "through-day" else "through"
        other["open-intervals"] += any(standing(end, m, ends) == "late" for m in in_time)
        other["backdated-events"] += any(
            standing(stamped, m, boundary) == "late" for m in in_time[-1:]
        )
        if set(states) == {"late"}:
            late["rows"] += 1
            offenders.add(who)
        elif set(states) != {"fine"}:
            late["unordered" if len(set(moments)) == 1 else "unattributed"] += 1
            if len(set(moments)) > 1:
                continue
        moment = moments[-1 if "late" in states else 0]
        late[max((position(s, moment) for s in stamps), key=["before", "at", "after"].index)] += 1
    late["entities"] = len(offenders)
    return late, other


def table(rows, names, kinds, as_text):
    columns = {"who": pa.array([row[0] for row in rows])}
    for place, (name, kind) in enumerate(zip(names, kinds, strict=True), 1):
        values = [row[place] for row in rows]
        written = [value and value.isoformat() for value in values]
        columns[name] = pa.array(written, pa.string()) if as_text else pa.array(values, TYPES[kind])
    return pa.table(columns)


@pytest.mark.parametrize(("moment", "time", "boundary"), list(product(KINDS, KINDS, BOUNDARIES)))
@settings(max_examples=5)
@given(data=st.data())
def test_counts_equal_the_oracle(moment, time, boundary, data):
    draw = data.draw
    kinds = [time, *(draw(st.sampled_from(KINDS)) for _ in range(3))]
    examples = draw(st.lists(st.tuples(st.integers(0, 5), times(moment)), min_size=3, max_size=7))
    optional = [st.one_of(*[times(kind)] * 8, st.none()) for kind in kinds[:2]]
    record = st.tuples(st.integers(0, 6), *optional, *map(times, kinds[2:]))
    records = draw(st.lists(record, min_size=30, max_size=50))
    lag, available, as_text = (
        timedelta(draw(st.integers(0, 1))),
        draw(st.booleans()),
        draw(st.booleans()),
    )
    source = {
        "source": table(records, ["time", "known", "end", "stamped"], kinds, as_text),
        "time": "time",
        "end": "end",
        "datetime": "stamped",
        "lag": lag,
        "available": "known" if available else None,
    }
    report = knowable.audit(
        table(examples, ["moment"], [moment], as_text),
        entity="who",
        time="moment",
        moment={"boundary": boundary, "zone": ZONE.key, "history": HISTORY},
        events={"records": source},
        only="timing",
    )
    late, other = oracle(examples, records, boundary, lag, available)
    found = report["late-events"]
    names = [
        "before",
        "at",
        "after",
        "undated",
        "unmatched",
        "unattributed",
        "unordered",
        "rows",
        "entities",
    ]
    assert {name: found.counts[name] for name in names} == {name: late[name] for name in names}
    unknown = late["undated"] + late["unattributed"] + late["unordered"]
    unknown += late["unmatched"] == len(records)
    assert found.verdict == ("violation" if late["rows"] else "unchecked" if unknown else "clear")
    for check in ("stale-events", "open-intervals", "backdated-events"):
        assert report[check].counts["rows"] == other[check], check

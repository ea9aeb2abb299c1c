from datetime import date, datetime

import pandas as pd
import pytest

import knowable
from knowable import InputError


def late(moments, records, source=(), **study):
    cohort = pd.DataFrame(moments, columns=["id", "moment"])
    labs = pd.DataFrame(records, columns=["id", "time", "extra"][: len(records[0])])
    events = {"labs": {"source": labs, "time": "time", **dict(source)}}
    return knowable.audit(cohort, entity="id", time="moment", events=events, **study)["late-events"]


def test_per_entity_table():
    records = [("A", "2021-03-01"), ("A", "2021-01-01"), ("A", "2021-04-01"), ("B", "2021-01-01")]
    finding = late([("A", "2021-03-01"), ("B", "2021-03-01")], records)
    assert finding.entities().to_dict("records") == [
        {"entity": "A", "late": 2, "total": 3, "rate": pytest.approx(2 / 3)}
    ]
    assert finding.rows().time.tolist() == ["2021-03-01", "2021-04-01"]
    assert "<=" not in finding.message


def test_day_zero_is_broken_down_and_blamed_on_the_extraction():
    records = [(1, "2021-03-01", "drug")] * 3 + [(1, "2021-03-01", "lab"), (1, "2021-01-01", "lab")]
    finding = late([(1, "2021-03-01")], records, {"by": "extra"})
    assert "`<=`" in finding.message
    assert [row[1:] for row in finding.evidence[-1].rows] == [[3, 3, 3], [1, 1, 2]]


def test_a_delayed_result_is_not_blamed_on_the_extraction():
    finding = late([(1, "2021-03-01")], [(1, "2021-02-28", "2021-03-01")], {"available": "extra"})
    assert (finding.counts["delayed"], finding.counts["day_zero"]) == (1, 0)


@pytest.mark.parametrize(
    ("moments", "records", "count"),
    [
        ([(1, "2021-03-01")], [(2, "2021-01-01")], "unmatched"),
        ([(1, "2021-03-01")], [(1, "2021-01-01"), (None, "2021-01-01")], "unidentified"),
        ([(1, "2021-03-01"), (2, None)], [(1, "2021-01-01"), (2, "2021-01-01")], "no_moment"),
        ([(1, "2021-03-01"), (1, None)], [(1, "2021-01-01")], "unattributed"),
        (
            [("a", "2021-03-01"), ("b", "2021-03-01")],
            [("A", "2021-01-01"), ("b", "2021-01-01")],
            "unmatched",
        ),
        (
            [("07", "2021-03-01"), ("8", "2021-03-01")],
            [(7, "2021-01-01"), (8, "2021-01-01")],
            "unmatched",
        ),
    ],
)
def test_what_cannot_be_compared_is_unchecked(moments, records, count):
    finding = late(moments, records, only="late-events")
    assert (finding.verdict, finding.counts[count], finding.counts["unchecked"]) == (
        "unchecked",
        1,
        1,
    )


def test_a_link_to_no_example_is_unchecked():
    records = [(1, "2021-01-01", "2021-03-01"), (1, "2021-01-01", "2021-03-02")]
    finding = late([(1, date(2021, 3, 1))], records, {"link": ["id", "extra"]})
    assert (finding.verdict, finding.counts["unlinked"], finding.counts["before"]) == (
        "unchecked",
        1,
        1,
    )


def test_repeated_examples_do_not_multiply_records():
    assert late([(1, "2021-03-01")] * 3, [(1, "2021-03-02")]).counts["rows"] == 1


@pytest.mark.parametrize(
    ("cohort", "record"), [(7, " 7 "), ("7.0", 7), (7.0, "7"), ("é", "e\u0301")]
)
def test_identifiers_that_are_the_same(cohort, record):
    assert late([(cohort, "2021-03-01")], [(record, "2021-03-02")]).verdict == "violation"


@pytest.mark.parametrize("rounded", [2.0**53, "1.23457E+17"])
def test_rounded_identifiers_are_refused(rounded):
    with pytest.raises(InputError, match="may have become one"):
        late([(1, "2021-03-01")], [(rounded, "2021-01-01")])


def test_gap_refuses_the_work_up():
    records = [(1, "2021-02-26"), (1, "2021-02-27")]
    assert late([(1, "2021-03-01")], records, gap="2d").rows().time.tolist() == ["2021-02-27"]


def test_a_source_may_set_its_own_boundary():
    assert (
        late([(1, "2021-03-01")], [(1, "2021-03-01")], {"boundary": "through"}).verdict == "clear"
    )


def test_nanoseconds_are_not_rounded_into_the_next_day():
    for day, after in (("2021-02-28", date(2021, 3, 1)), ("1960-02-28", date(1960, 2, 29))):
        assert (
            late([(1, after)], [(1, pd.Timestamp(f"{day} 23:59:59.999999999"))]).verdict == "clear"
        )


def test_a_bare_date_among_instants_is_the_whole_day():
    for bare in ("2021-03-01", date(2021, 3, 1)):
        records = [(1, bare), (1, datetime(2021, 3, 1, 9))]
        assert late([(1, "2021-03-01 10:00")], records).counts["at"] == 1


def test_precision_overrides_the_midnight_rule():
    moments, records = [(1, "2021-03-01 10:00")], [(1, "2021-03-01 00:00:00")]
    assert late(moments, records, {"precision": "instant"}).verdict == "clear"
    assert late(moments, [(1, "2021-03-01 09:00")], {"precision": "date"}).verdict == "violation"


def test_a_date_stored_as_midnight_in_some_zone_keeps_its_day():
    for stored in ("UTC", "Asia/Tokyo"):
        records = [(1, pd.Timestamp("2021-03-01", tz=stored))]
        assert late([(1, "2021-03-01")], records, zone="America/New_York").counts["at"] == 1


def test_zoned_against_naive_names_both_columns():
    with pytest.raises(InputError, match=r"'time' has a time zone and .*'moment' has none.*zone"):
        late([(1, "2021-03-01 10:00")], [(1, "2021-03-01T09:00:00Z")])


def test_offsets_need_a_zone_only_where_days_matter():
    moments, records = [(1, "2021-03-01T20:00-08:00")], [(1, "2021-03-02T08:00+05:30")]
    assert late(moments, records).verdict == "clear"
    with pytest.raises(InputError, match="in which zone a day begins"):
        late(moments, records, boundary="before-day")


def test_numeric_times_need_their_unit():
    with pytest.raises(InputError, match="time_unit"):
        late([(1, 10)], [(1, 9)])
    hours = {"time_unit": "hours"}
    assert late([(1, 10.5)], [(1, 251), (1, 252)], hours, time_unit="days").counts["rows"] == 1
    with pytest.raises(InputError, match="cannot be compared"):
        late([(1, "2021-03-01")], [(1, 9)], hours)


def test_whole_days_in_hours_are_still_instants():
    hours = {"time_unit": "hours"}
    assert late([(1, 30)], [(1, 0), (1, 24)], hours, **hours).verdict == "clear"
    assert late([(1, 24)], [(1, 40)], hours, boundary="through", **hours).verdict == "violation"


def test_times_since_admission():
    hour = pd.Timedelta(hours=1)
    assert late([(1, 24 * hour)], [(1, 23 * hour), (1, 25 * hour)]).counts["rows"] == 1


def audit_stays(records, **source):
    stays = pd.DataFrame(
        {"id": [1, 1, 2], "stay": list("abc"), "t": ["2021-03-10", "2021-06-10", "2021-01-01"]}
    )
    events = {"labs": {"source": pd.DataFrame(records), "time": "when", **source}}
    return knowable.audit(stays, entity="id", episode="stay", time="t", events=events)


def test_a_link_to_someone_else_is_unchecked():
    report = audit_stays({"id": [2], "stay": ["a"], "when": ["2021-02-01"]}, link="stay")
    assert report["late-events"].verdict == "unchecked"


def test_a_breakdown_by_identifiers_travels_as_aliases():
    report = audit_stays({"id": [2], "stay": ["c"], "when": ["2021-02-01"]}, by="stay")
    assert report.to_dict()["findings"][0]["evidence"][-1]["rows"][0][0].startswith("#")


@pytest.mark.parametrize(
    ("stamp", "verdict"),
    [(None, "unchecked"), ("2021-03-15 10:00", "unchecked"), ("2021-07-01 10:00", "violation")],
)
def test_backdating_is_proved_only_against_every_example(stamp, verdict):
    report = audit_stays({"id": [1], "when": ["2021-03-01"], "stamp": [stamp]}, datetime="stamp")
    assert report["backdated-events"].verdict == verdict

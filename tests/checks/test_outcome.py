import numpy as np
import pandas as pd
import pytest
from planted import honest

import knowable

DAY = pd.Timedelta(days=1)
MONTHS = pd.date_range("2020-01-01", periods=12, freq="MS")


@pytest.mark.parametrize("survivors_only", [True, False])
def test_survivorship(survivors_only):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        [(who, month) for who in range(200) for month in MONTHS], columns=["id", "t"]
    )
    arrives, leaves = rng.integers(-6, 6, 200), rng.integers(7, 18, 200)
    log = rows[(rows.t.dt.month > arrives[rows.id]) & (rows.t.dt.month <= leaves[rows.id])]
    rows = log[log.t < MONTHS[-1]]
    rows = rows[leaves[rows.id] >= 12] if survivors_only else rows
    declared = {"entity": "id", "time": "t", "grain": "snapshot", "only": "hindsight-cohort"}
    whole = {"population": {"from": "log"}, "events": {"log": {"source": log, "time": "t"}}}
    for extra, otherwise in (({}, "skipped"), (whole, "clear")):
        finding = knowable.audit(rows, **declared, **extra)["hindsight-cohort"]
        assert finding.verdict == ("suspect" if survivors_only else otherwise)


def test_a_gap_ends_the_work_up():
    study = honest()
    cases = study["data"].query("y == 1")[["person", "seen"]]
    biopsies = cases.assign(lab_date=cases.seen - (cases.index % 12 + 1) * DAY, kind="biopsy")
    labs = study["events"]["labs"]
    labs |= {"source": pd.concat([labs["source"].assign(kind="routine"), biopsies]), "by": "kind"}
    finding = knowable.audit(**study, only="work-up")["work-up"]
    assert "`biopsy`" in finding.message
    assert 'gap = "14d"' in finding.remedy
    assert knowable.audit(**study, gap="14d", only="work-up").verdict == "clear"


@pytest.mark.parametrize("first", ["coin", "cost"])
def test_a_work_up_is_found_for_any_of_several_labels(first):
    study = honest()
    rows, labs = study["data"], study["events"]["labs"]
    rows[first] = np.random.default_rng(1).integers(0, 2 if first == "coin" else 99, len(rows))
    study["target"] = [first, "y"]
    assert knowable.audit(**study, only="work-up").verdict == "clear"
    cases = rows.query("y == 1")[["person", "seen"]]
    labs["source"] = pd.concat([labs["source"], cases.assign(lab_date=cases.seen - 2 * DAY)])
    finding = knowable.audit(**study, only="work-up")["work-up"]
    assert (finding.verdict, finding.source) == ("suspect", "labs")
    assert "For the target `y`" in finding.message


def test_a_moment_inside_the_period_is_a_suspect():
    rows = pd.DataFrame({"t": ["2021-06-01", "2022-01-01", "2020-01-01"], "n": [2, 5, 0]})
    columns = {"n": {"period": ["2021-01-01", "2021-12-31"]}}
    finding = knowable.audit(rows, time="t", columns=columns, only="timing")["impossible-feature"]
    assert (finding.verdict, finding.rows().n.tolist()) == ("suspect", [2])


def test_requests_that_lack_a_feature_or_an_example():
    study = honest()
    requests = study["data"][:20].assign(seen=lambda rows: rows.seen + (rows.index < 3) * 1 * DAY)
    requests.loc[19, "seen"] = pd.Timestamp("2030-01-01")
    report = knowable.audit(
        **study, serving={"source": requests.drop(columns="a")}, only="serving-mismatch"
    )
    assert [(f.columns, f.counts["rows"]) for f in report.findings] == [((), 3), (("a",), 20)]


def test_each_moment_has_its_bins_and_its_score():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["plan", "weather"])
    rows["t"] = pd.Timestamp("2021-01-01 08:00") + rows.index * pd.Timedelta(hours=1)
    rows["delay"] = (15 * (rows.plan + rows.weather + rng.normal(size=1500))).round()
    rows["y"] = rows.delay > 10
    report = knowable.audit(
        rows,
        time="t",
        target="y",
        moments={"eve": "-24h", "due": "0h", "soon": "-2h"},
        columns={
            "plan": "before",
            "weather": {"known": "-3h"},
            "delay": {"accumulates": True, "unit": "min"},
        },
        price=True,
    )
    document = report.to_dict()
    assert [bins["weather"] for bins in document["moments"].values()] == [
        "after",
        "before",
        "before",
    ]
    assert report["unknowable-column"].counts["rows"] == (rows.delay > 0).sum()
    eve, soon, due = (step.estimate.value for step in report.price.moments)
    assert eve + 0.05 < soon < due < report.price.reported.value
    assert "`delay` so far" in " ".join(document["price"]["notes"])


@pytest.mark.parametrize("within", [None, "31d"])
@pytest.mark.parametrize("survivors_only", [True, False])
def test_a_list_of_members_that_ends_with_the_study(survivors_only, within):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame([(who, t) for who in range(120) for t in MONTHS], columns=["id", "t"])
    leaves = rng.integers(2, 24, 120)
    rows = rows[rows.t.dt.month <= leaves[rows.id]]
    members = {"source": rows.assign(t=rows.t - DAY), "time": "t"}
    rows = rows.assign(x=rng.normal(size=len(rows)))
    study = {"entity": "id", "time": "t", "grain": "snapshot", "events": {"members": members}}
    study["population"] = {"from": "members", "active_within": within}
    study["only"] = ["hindsight-cohort", "late-feature"]
    chosen = rows[leaves[rows.id] >= 12] if survivors_only else rows
    raised = [one.check for one in knowable.audit(chosen, **study).findings if one.needs_attention]
    assert raised == ["hindsight-cohort"] * survivors_only
    # With values in it, the source may be what the features were made from.
    members["source"] = members["source"].assign(price=1.5)
    assert knowable.audit(chosen, **study)["late-feature"].verdict == "unchecked"


def cohort():
    """People with a moment at random, and an event some time after it for the cases."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(400), "y": rng.random(400) < 0.3})
    rows["t"] = pd.Timestamp("2018-01-01") + pd.to_timedelta(rng.integers(0, 10**8, 400), "s")
    rows["event"] = (rows.t + rng.integers(1, 365, 400) * DAY).where(rows.y)
    return rows


def sign(rows, **study):
    study = {"entity": "id", "time": "t", "target": "y"} | study
    finding = knowable.audit(rows, **study, only="label-dependent-moment")["label-dependent-moment"]
    return finding.message if finding.needs_attention else None


MOMENTS_OF_CASES = {
    "a fixed time before `event`": lambda rows: rows.event - pd.DateOffset(months=6),
    "that of `event`": lambda rows: rows.event,
    "at one time of day": lambda rows: rows.t.dt.normalize() + pd.Timedelta(hours=9),
    "on a whole minute": lambda rows: rows.t.dt.floor("min"),
    "on the last day of a month": lambda rows: rows.t + pd.offsets.MonthEnd(0),
    "in one of the days of the week": lambda rows: rows.t - rows.t.dt.day_of_week * DAY,
}


@pytest.mark.parametrize("words", MOMENTS_OF_CASES)
def test_cases_that_are_dated_by_another_rule(words):
    rows = cohort()
    assert words in sign(rows.assign(t=MOMENTS_OF_CASES[words](rows).where(rows.y, rows.t)))


def test_outcomes_may_follow_the_clock():
    rows, rng = cohort(), np.random.default_rng(1)
    assert not sign(rows)
    assert not sign(rows.assign(y=rng.random(400) < np.where(rows.t.dt.hour < 6, 0.6, 0.1)))
    hours = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=900, freq="h")})
    hours["y"] = hours.t.dt.hour.between(8, 17)
    hours["event"] = (hours.t + pd.Timedelta(hours=1)).where(hours.y)
    assert not sign(hours, entity=None)


def test_follow_up_of_a_fixed_length_ends_early_for_cases():
    rows = cohort()
    rows["until"] = rows.event.fillna(rows.t + 365 * DAY)
    assert not sign(rows, outcome={"observed_until": "until"})


@pytest.mark.parametrize(
    ("words", "kept"),
    [
        (None, lambda days, luck: luck < 0.6),
        ("a fixed time before the last record", None),
        ("after the latest earlier record", lambda days, luck: days < -90),
        ("after a history", lambda days, luck: days > -200),
    ],
)
def test_records_that_are_cut_for_cases_only(words, kept):
    rows, rng = cohort().drop(columns="event"), np.random.default_rng(1)
    records = rows.loc[rows.index.repeat(40)].reset_index(drop=True)
    days = rng.integers(-900, 400, len(records))
    if kept:
        keep = kept(days, rng.random(len(days)))
    else:
        days[::40] = np.where(rows.y, 90, days[::40])
        keep = days <= 90
    records = records.assign(at=records.t + days * DAY)[keep | ~records.y]
    source = {"source": records[["id", "at"]], "time": "at", "role": "history"}
    message = sign(rows, events={"visits": source})
    assert words in message if words else not message


def test_an_entitys_own_rows_that_are_cut_for_cases_only():
    rows, rng = cohort().drop(columns="event"), np.random.default_rng(1)
    visits = rows.loc[rows.index.repeat(12)].reset_index(drop=True)
    days = rng.integers(0, 700, len(visits))
    visits["t"] += days * DAY
    assert not sign(visits)
    assert "rows span" in sign(visits[(days < 200) | ~visits.y])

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

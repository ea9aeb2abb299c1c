"""A timeline under a finding shows that finding's leak, at a scale where day 0 can be seen."""

import shutil
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import knowable
from knowable.findings.pictures import Lane, Spot, Timelines
from knowable.reports.axis import Axis
from knowable.study.durations import DAY, HOUR, MINUTE, SECOND

# How far past the moment the feature reads, and when after it the leaking record comes.
LEAKS = {"days": ("3D", "1D"), "minutes": ("14h", "5min")}


def leaky_study(leak, role="history", **recipe):
    """Ten years of records. The feature counts a month of lactates, and reads too far."""
    rng = np.random.default_rng(0)
    reach, delay = map(pd.Timedelta, LEAKS[leak])
    start = pd.Timestamp("2021-03-01 09:00" if leak == "minutes" else "2021-03-01")
    rows = pd.DataFrame({"id": range(30), "t": start + pd.to_timedelta(range(30), "D")})
    records = []
    for who, moment in rows.to_numpy():
        days = [*rng.integers(-3650, -31, 80), *rng.integers(-25, -1, 6), *rng.integers(40, 400, 9)]
        records += [
            (who, moment + pd.Timedelta(days=n), rng.choice(["lactate", "K"])) for n in days
        ]
        # The first ten examples have a late record too, but not one that the feature reads.
        records += [
            (who, moment + late, "lactate" if who >= 10 else "K") for late in (delay, reach)
        ]
    labs = pd.DataFrame(records, columns=["id", "at", "test"])
    if role == "used":
        labs = labs[labs["at"] <= rows.t[labs.id].to_numpy() + reach]
    away = labs["at"] - rows.t[labs.id].to_numpy()
    read = labs[(labs.test == "lactate") & away.between(pd.Timedelta("-30D"), reach)]
    rows["lactates"] = read.groupby("id").size().reindex(rows.id, fill_value=0)
    counted = {"from": "labs", "aggregate": "count", "where": {"test": "lactate"}, "window": "30d"}
    return {
        "examples": {"source": rows, "entity": "id", "time": "t"},
        "events": {"labs": {"source": labs, "time": "at", "role": role}},
        "columns": {"lactates": counted | recipe},
    }


@pytest.mark.parametrize("leak", LEAKS)
def test_the_records_that_a_feature_read(leak):
    study = leaky_study(leak)
    report = knowable.audit(study, only="late-feature")
    (picture,) = report["late-feature"].pictures
    assert [lane.entity.text for lane in picture.lanes] == ["10", "11", "12", "13", "14"]
    assert picture.history == 30 * DAY
    page, values = report.to_html(), study["examples"]["source"].lactates
    for lane in picture.lanes:
        read = values[int(lane.entity.text)]
        assert sum(spot.records for spot in lane.spots) == read
        assert [pd.Timedelta(spot.time, "us") for spot in lane.faults] == sorted(
            map(pd.Timedelta, LEAKS[leak])
        )
        assert f"2 of {read} records read too late" in page
    assert "no fault" not in page


def test_a_feature_that_is_taken_at_another_moment():
    study = leaky_study("days", known="+2d", window="32d")
    (picture,) = knowable.audit(study, only="late-feature")["late-feature"].pictures
    assert {spot.time for lane in picture.lanes for spot in lane.faults} == {DAY}


def test_a_feature_that_no_reading_gives():
    study = leaky_study("days")
    study["examples"]["source"]["lactates"] += 100
    (picture,) = knowable.audit(study, only="late-feature")["late-feature"].pictures
    assert len(picture.lanes) == 5
    assert not any(lane.faults for lane in picture.lanes)


@pytest.mark.parametrize("late", [1, SECOND, 5 * MINUTE, 3 * HOUR, DAY, 40 * DAY])
@pytest.mark.parametrize("history", [0, HOUR, 9 * DAY, 400 * DAY, 30_000 * DAY])
def test_the_axis_keeps_a_late_record_off_the_moment(history, late):
    spots = [Spot(-history, "before", False, 1), Spot(late, "after", True, 1)]
    lane = Lane(None, None, "labs", spots, "used", None, None)
    axis = Axis.of(Timelines(knowable.Text(""), [lane], None))
    assert 0 < axis.share(-history) <= axis.share(0) < axis.share(late) < 1
    assert axis.share(min(late, DAY)) - axis.share(0) >= 0.03
    assert "moment" in dict(axis.ticks()).values()
    assert all(right - left >= 0.15 for (left, _), (right, _) in pairwise(axis.ticks()))


def test_a_late_record_in_characters():
    drawn = knowable.timeline(leaky_study("minutes", "used"), count=1).to_text()
    assert "|" in drawn.partition("too late")[2].partition("0")[0]
    assert "stretched" in drawn


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_late_records_are_clear_of_the_moment_on_a_phone(tmp_path):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 360, "height": 740}, java_script_enabled=False)
        for leak in LEAKS:
            for check, role in {"late-feature": "history", "late-events": "used"}.items():
                file = tmp_path / f"{leak}-{check}.html"
                knowable.audit(leaky_study(leak, role), only=check).to_html(file)
                page.goto(file.as_uri())
                lane = page.locator("svg[role=img]").first
                moment = lane.locator("line").nth(1).bounding_box()
                rings = [ring.bounding_box() for ring in lane.locator("circle[fill=none]").all()]
                assert len(rings) == 2
                assert all(ring["x"] > moment["x"] + moment["width"] for ring in rings)
        browser.close()

import csv
import json

import pandas as pd
import pytest
from planted import day_zero_let_in, honest, labs_of, people_unknown

import knowable
from knowable import CheckError, LeakError


def leaky():
    study = honest(20)
    day_zero_let_in(study)
    return study | {"only": "timing"}


def test_json_travels_with_aliases_and_relative_times():
    report = knowable.audit(**leaky())
    assert report.to_dict()["findings"][0]["evidence"][1]["rows"][0] == ["#1", "moment", "moment"]
    assert report.to_dict(show_ids=True)["findings"][0]["evidence"][1]["rows"][0][0] == "P0"
    assert "P0" in str(report)


def test_the_gate_raises_where_the_command_fails():
    knowable.audit(**honest(20), only="timing").raise_for_leaks()
    with pytest.raises(LeakError, match="late-events in labs"):
        knowable.audit(**leaky()).raise_for_leaks()


def test_a_waiver_stays_visible_and_a_stale_one_is_reported():
    waivers = [
        {"check": "late-events", "source": "labs", "why": "Drawn at triage."},
        {"check": "stale-events", "why": "Old habit."},
    ]
    report = knowable.audit(**leaky(), waive=waivers)
    assert (report.verdict, report["late-events"].waived) == ("clear", "Drawn at triage.")
    assert [waiver["matched"] for waiver in report.to_dict()["waivers"]] == [True, False]
    assert "Drawn at triage." in str(report)
    assert "stale-events no longer matches" in str(report)


@pytest.mark.parametrize(
    ("share", "late", "verdict"), [(0.05, 0, "clear"), (0.04, 0, "unchecked"), (1, 1, "violation")]
)
def test_a_share_covers_only_so_many_unchecked_rows(share, late, verdict):
    study = leaky() if late else honest(20)
    labs_of(study).loc[100:111, "lab_date"] = None
    waive = [{"check": "late-events", "source": "labs", "share": share, "why": "Undated imports."}]
    assert knowable.audit(**study | {"only": "late-events"}, waive=waive).verdict == verdict


def test_waiving_a_cause_covers_what_it_left_unchecked():
    study = honest(20) | {"events": {}, "only": "grain,splits"}
    people_unknown(study)
    assert knowable.audit(**study)["entity-overlap"].verdict == "unchecked"
    assert (
        knowable.audit(**study, waive=[{"check": "missing-key", "why": "Walk-ins."}]).verdict
        == "clear"
    )


def test_a_crash_is_an_error_and_never_a_pass(monkeypatch):
    monkeypatch.setattr("knowable.tables.event_scan.EventScan.records", lambda *_: 1 / 0)
    with pytest.raises(CheckError, match="late-events failed"):
        knowable.audit(**honest(20), only="late-events")


def test_users_text_stays_text(tmp_path):
    name = "a\"'; DROP {x}\x1b[31m"
    report = knowable.audit(pd.DataFrame({name: ["=1+1", "=1+1"], "n": ["-2", "@x"]}), key=[name])
    assert "\x1b" not in str(report)
    assert name in json.loads(json.dumps(report.to_dict()))["findings"][0]["message"]
    (written,) = report.write_evidence(tmp_path)
    assert list(csv.reader(written.read_text().splitlines()))[1:] == [
        ["'=1+1", "-2"],
        ["'=1+1", "'@x"],
    ]


def test_the_library_prints_nothing_and_changes_nothing(capfd):
    study = leaky()
    before = study["data"].copy()
    knowable.audit(**study)
    assert tuple(capfd.readouterr()) == ("", "")
    pd.testing.assert_frame_equal(study["data"], before)

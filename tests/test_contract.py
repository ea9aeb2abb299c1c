"""No verdict without evidence."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from planted import DAY, honest, labs_of, twin_of

import knowable
from knowable.checks import all_checks
from knowable.findings import Finding, Text, Verdict
from knowable.sources.loading import load_data
from knowable.study import as_study


def verdicts(report, check):
    return {finding.verdict for finding in report.findings if finding.check == check}


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        ({}, "unchecked"),
        ({"compared": 0}, "unchecked"),
        ({"compared": 5, "unchecked": 1}, "unchecked"),
        ({"compared": 5}, "clear"),
    ],
)
def test_a_check_is_clear_only_if_it_compared_every_row(counts, verdict):
    claims = [Finding(Verdict.CLEAR, Text("All is well."), counts=counts)]
    check = replace(all_checks()["missing-key"], function=lambda data: claims)
    (finding,), _ = check.run(load_data(as_study(pd.DataFrame({"x": [1]}))))
    assert finding.verdict == verdict


@pytest.mark.parametrize("check", ["work-up", "label-dependent-moment"])
@pytest.mark.parametrize("cases", [0, 4])
def test_too_few_cases_are_skipped(check, cases):
    study = honest()
    study["data"]["y"] = (study["data"].index < cases).astype(int)
    finding = knowable.audit(**study, only=check)[check]
    assert (finding.verdict, "Too few" in finding.message) == ("skipped", True)


def test_work_up_needs_records_before_the_moment():
    study = honest()
    labs_of(study)["lab_date"] = labs_of(study).seen + DAY
    assert verdicts(knowable.audit(**study, only="work-up"), "work-up") == {"skipped"}


def test_an_end_that_is_never_filled_in_is_not_clear():
    study = honest()
    labs_of(study)["ended"] = pd.NaT
    assert verdicts(knowable.audit(**study, only="open-intervals"), "open-intervals") == {"skipped"}


def test_a_declared_datetime_that_is_partly_empty_is_unchecked():
    study = honest()
    labs_of(study).loc[:6, "lab_datetime"] = pd.NaT
    study["events"]["labs"]["datetime"] = "lab_datetime"
    finding = knowable.audit(**study, only="backdated-events")["backdated-events"]
    assert (finding.verdict, finding.counts["unchecked"], finding.counts["compared"]) == (
        "unchecked",
        7,
        1793,
    )


def test_outcome_records_of_other_people_clear_nothing():
    rows = pd.DataFrame({"id": [1, 2], "t": pd.to_datetime(["2021-01-01"] * 2)})
    deaths = {"deaths": {"source": rows.assign(id=[8, 9]), "time": "t"}}
    report = knowable.audit(rows, entity="id", time="t", events=deaths, outcome={"from": "deaths"})
    assert report["outcome-before-moment"].verdict == "unchecked"


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("spend_2019", "skipped"),
        ("n_7002d", "skipped"),
        ("had_7002", "violation"),
        ("had_9001", "clear"),
    ],
)
def test_digits_are_a_concept_only_if_the_vocabulary_holds_them(name, verdict):
    family = {
        "source": pd.DataFrame({"parent": [7001, 9000], "child": [7002, 9001]}),
        "targets": 7001,
    }
    report = knowable.audit(pd.DataFrame({name: [0, 1]}), hierarchy=family)
    assert report["concept-hierarchy"].verdict == verdict


def test_concepts_of_other_peoples_records_clear_nothing():
    study = twin_of("concept-hierarchy")
    labs_of(study)["person"] = "someone else"
    assert knowable.audit(**study, only="concepts").verdict == "unchecked"


def test_constant_features_are_not_screened():
    report = knowable.audit(pd.DataFrame({"x": 1, "y": [0, 1] * 50}), target="y")
    assert verdicts(report, "dominant-column") == {"skipped"}


def test_late_events_says_when_it_took_records_to_be_known():
    study = honest()
    assert (
        "known when stamped" in knowable.audit(**study, only="late-events")["late-events"].message
    )
    study["events"]["labs"]["lag"] = "1d"
    assert "stamped" not in knowable.audit(**study, only="late-events")["late-events"].message


def test_a_clear_headline_says_what_it_covers():
    document = knowable.audit(**honest(), only="grain,time-order").to_dict()
    assert document["summary"] == (
        "5 checks found nothing in grain and splits. "
        "Not examined: training, timing, outcome, columns, concepts and code."
    )
    assert document["format"] == 2


def scaled_study():
    study = honest()
    rows = study["data"]
    rows[list("abcdef")] = rows[list("abcdef")].pipe(lambda x: (x - x.mean()) / x.std())
    return study


def test_a_minor_leak_keeps_its_verdict_and_comes_last():
    study = scaled_study()
    report = knowable.audit(**study)
    assert (report.verdict, report["future-derived"].severity) == ("violation", "minor")
    assert "cannot be believed" not in str(report)
    study["data"].loc[:250, "person"] = "guest"
    loud = [
        one.check
        for one in knowable.audit(**study).findings
        if one.verdict not in ("clear", "skipped")
    ]
    assert loud[-1] == "future-derived" != loud[0]


def test_waiving_a_minor_leak_does_not_hide_a_sign_on_its_column():
    study = scaled_study()
    leak = study["data"].y + 0.3 * study["data"].f
    study["data"]["f"] = (leak - leak.mean()) / leak.std()
    waive = [{"check": "future-derived", "why": "Only a scaler."}]
    assert knowable.audit(**study, waive=waive).verdict == "suspect"


def test_a_waiver_passes_on_only_what_is_unchecked():
    study = honest()
    labs = labs_of(study)
    labs.loc[0, "lab_date"] -= 400 * DAY
    study["data"].loc[7, "seen"] = pd.NaT
    study["events"]["labs"] = {"source": labs[labs.person.isin(["P0", "P1"])], "time": "lab_date"}
    study["data"] = study["data"].query("index == 0 or index >= 7")
    report = knowable.audit(**study, waive=[{"check": "missing-key", "why": "One date is lost."}])
    assert (report["stale-events"].verdict, report["stale-events"].waived) == ("violation", None)
    assert (report["time-order"].verdict, report["time-order"].waived) == (
        "unchecked",
        "One date is lost.",
    )


@pytest.mark.parametrize(
    ("target", "copy"),
    [
        ("flag", lambda y: 1 - y),
        ("flag", lambda y: np.where(y, "returned", None)),
        ("grade", lambda y: y.map({"a": 3.5, "b": 0.25, "c": 9.0})),
        ("cost", lambda y: y * 2.20462 + 5),
        ("cost", lambda y: y.astype("float32")),
        ("cost", np.log1p),
    ],
)
def test_the_target_under_another_coding(target, copy):
    rng = np.random.default_rng(0)
    targets = {
        "flag": (rng.random(5000) < 0.002) * 1,
        "grade": rng.choice(list("abc"), 5000),
        "cost": rng.lognormal(size=5000),
    }
    rows = pd.DataFrame({"y": targets[target], "x": rng.normal(size=5000)})
    rows["z"] = copy(rows.y)
    finding = knowable.audit(rows, target="y", only="target-copy")["target-copy"]
    assert (finding.verdict, finding.columns, finding.counts["compared"]) == (
        "violation",
        ("z",),
        5000,
    )
    odd = rows.index[rows.y != rows.y[4999]][0]
    rows.loc[4999, "z"] = rows.z[odd]
    assert knowable.audit(rows, target="y", only="target-copy").verdict == "clear"


def test_columns_that_match_the_target_by_chance_are_no_copies():
    rng, who = np.random.default_rng(0), np.repeat(range(60), 10)
    fixed = pd.DataFrame({"y": rng.normal(size=60)[who], "height": rng.normal(size=60)[who]})
    assert knowable.audit(fixed, target="y", only="target-copy").verdict == "clear"
    four = pd.DataFrame({"id": who % 4, "y": who % 2, "sex": who % 2})
    assert (
        knowable.audit(four, target="y", entity="id", only="target-copy")["target-copy"].verdict
        == "skipped"
    )


@pytest.mark.parametrize(("copied", "verdict"), [(0, "clear"), (99, "suspect"), (100, "violation")])
@pytest.mark.parametrize("files", [1, 2])
def test_a_side_of_which_half_are_copies(copied, verdict, files):
    rng = np.random.default_rng(0)
    peptides = ["".join(rng.choice(list("ACDEFGHIKL"), 9)) for _ in range(1000)]
    rows = pd.DataFrame({"peptide": peptides, "allele": rng.choice(["A2", "B7"], 1000)})
    train = rows[:800].assign(n=range(800))
    test = pd.concat([rows[:copied], rows[800 + copied :]]).assign(n=range(200))
    if files == 2:
        report = knowable.audit(train, test=test, only="duplicate-rows")
    else:
        both = pd.concat([train.assign(side="train"), test.assign(side="test")])
        report = knowable.audit(both, split="side", only="duplicate-rows")
    assert report.verdict == verdict


@pytest.mark.parametrize(
    ("drawn", "verdict"), [("01T12", "clear"), ("02T03", "unchecked"), ("02T09", "violation")]
)
def test_midnight_in_another_zone_is_read_both_ways(drawn, verdict):
    """Midnight UTC on the 2nd is 8 in the evening of the 1st in New York, whose 2nd starts at 04:00 UTC."""
    rows = pd.DataFrame({"id": [1], "t": pd.to_datetime(["2023-06-02T00:00Z"])})
    events = {"r": {"source": rows.assign(t=pd.to_datetime([f"2023-06-{drawn}:10Z"])), "time": "t"}}
    declared = {
        "entity": "id",
        "time": "t",
        "zone": "America/New_York",
        "events": events,
        "only": "late-events",
    }
    assert knowable.audit(rows, **declared).verdict == verdict
    if verdict == "unchecked":
        assert knowable.audit(rows, **declared, precision="date").verdict == "clear"
        assert knowable.audit(rows, **declared, precision="instant").verdict == "violation"


def test_a_target_named_for_survival_is_no_proof_of_who_had_the_outcome():
    rows = pd.DataFrame(
        {"t": pd.date_range("2021-01-01", periods=100), "survived": [0] * 20 + [1] * 80}
    )
    declared = {"time": "t", "target": "survived", "horizon": "30d", "observed_until": "2021-04-10"}
    found = [
        knowable.audit(rows, **declared, positive=one, only="immature-label").verdict
        for one in (None, 0)
    ]
    assert found == ["unchecked", "violation"]


def test_a_work_up_with_a_source_of_its_own():
    study = honest()
    cases = study["data"].query("y == 1")[["person", "seen"]]
    biopsies = cases.assign(at=cases.seen - (cases.index % 6 + 1) * DAY)
    study["events"]["biopsies"] = {"source": biopsies, "link": ["person", "seen"], "time": "at"}
    finding = knowable.audit(**study, only="work-up")["work-up"]
    assert (finding.verdict, finding.source) == ("suspect", "biopsies")


def test_codes_that_nearly_match_the_hierarchy_are_unchecked():
    study = twin_of("concept-hierarchy")
    study["hierarchy"] = {
        "source": pd.DataFrame({"parent": ["I21"], "child": ["I21.0"]}),
        "targets": "I21",
    }
    labs_of(study).loc[:4, "code"] = "i210"
    finding = knowable.audit(**study, only="concepts")["concept-hierarchy"]
    assert (finding.verdict, finding.counts["unchecked"]) == ("unchecked", 5)


def test_a_recipe_over_other_peoples_records_clears_nothing():
    study = twin_of("late-feature")
    labs_of(study)["person"], study["data"]["f"] = "someone else", 0
    assert knowable.audit(**study, only="late-feature").verdict == "unchecked"


@pytest.mark.parametrize("shared", ["an empty panel", "a look-up table"])
def test_strangers_with_equal_rows_are_no_proof_of_copying(shared):
    rng = np.random.default_rng(0)
    which = rng.integers(300, size=2000) if shared == "a look-up table" else np.arange(2000)
    rows = pd.DataFrame(rng.normal(size=(2000, 3))[which], columns=list("abc"))
    if shared == "an empty panel":
        rows[rng.random(2000) < 0.6] = np.nan
    rows = rows.assign(y=rng.integers(2, size=2000), side=rng.choice(["train", "test"], 2000))
    assert (
        knowable.audit(rows, target="y", split="side", only="duplicate-rows").verdict != "violation"
    )


def test_a_readmission_flag_and_a_counter_read_no_future():
    rng = np.random.default_rng(0)
    stays = pd.DataFrame({"id": np.repeat(range(60), 12), "gap": rng.integers(5, 60, 720)})
    stays["t"] = pd.Timestamp("2020-01-01") + stays.groupby("id").gap.cumsum() * DAY
    stays["nth"] = stays.groupby("id").cumcount()
    stays["is_readmission"] = ((stays.gap < 30) & (stays.nth > 0)) * 1
    stays["y"] = stays.groupby("id").is_readmission.shift(-1).fillna(0)
    stays = stays.drop(columns="gap").assign(nth_times_three=stays.nth * 3)
    declared = {
        "entity": "id",
        "time": "t",
        "target": "y",
        "horizon": "30d",
        "only": "future-derived",
    }
    assert knowable.audit(stays, **declared).verdict == "clear"
    stays["y"] = rng.integers(2, size=720)
    assert (
        knowable.audit(stays.assign(last_y=stays.groupby("id").y.shift()), **declared).verdict
        == "violation"
    )

"""`repair` against features that pandas computes in the honest way."""

import json
import pickle
import tomllib

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.over_sampling import SMOTE
from planted import DAY, PLANTS, TABLE_CHECKS, honest, twin_of
from sklearn.neighbors import KNeighborsClassifier

import knowable

# The others are a person's to mend, or are mended only where a feature is recognised.
MENDABLE = {
    "entity-overlap", "time-order", "horizon-overlap", "unknowable-column", "dominant-column",
    "pure-value", "telling-nulls", "target-copy", "telling-identifier", "future-derived",
    "late-feature", "impossible-feature", "outcome-before-moment", "immature-label",
    "reopened-episode", "hindsight-cohort", "duplicate-rows", "near-duplicates",
    "synthetic-rows",
}  # fmt: skip


@pytest.mark.parametrize("check", [c for c in TABLE_CHECKS if "function" not in twin_of(c)])
def test_what_it_calls_mended_passes_the_audit(check, tmp_path):
    study = twin_of(check)
    PLANTS[check][0](study)
    before = study["data"].copy()
    repaired = knowable.repair(**study, output=tmp_path, suspects=True)
    pd.testing.assert_frame_equal(study["data"], before)
    mended = {finding.check for finding in repaired.mended}
    assert check in mended or check not in MENDABLE
    if mended:
        audit = knowable.audit(tmp_path / "study.toml", only=mended, details=False)
        assert not [finding for finding in audit.findings if finding.needs_attention]
    if PLANTS[check][1] != "clear":
        assert check in mended | {
            finding.check for finding in repaired.report if finding.needs_attention
        }
    aside = [len(pd.read_parquet(file)) for file in tmp_path.glob("set-aside*")]
    assert len(repaired.examples) + sum(aside) == len(before)


@pytest.mark.parametrize("ending", ["csv", "parquet", None])
def test_a_clean_study_is_not_changed(ending, tmp_path):
    study = honest()
    rows = study["data"]
    if ending:
        study["data"] = tmp_path / f"rows.{ending}"
        getattr(rows, f"to_{ending}")(study["data"], index=False)
    repaired = knowable.repair(**study, output=tmp_path / "out")
    assert (repaired.changes, repaired.mended, repaired.report.verdict) == ((), (), "clear")
    assert knowable.audit(tmp_path / "out/study.toml", only="timing").verdict == "clear"
    if ending:
        assert (tmp_path / f"out/examples.{ending}").read_bytes() == study["data"].read_bytes()
    else:
        pd.testing.assert_frame_equal(repaired.examples, rows)


def test_the_demo_by_the_command(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    knowable.demo(".")
    inputs = {file: file.read_bytes() for file in tmp_path.iterdir()}
    result = run("repair", "leaky.toml", "-o", "fixed", "--format", "json")
    said = json.loads(result.stdout)
    assert (result.exit_code, said["verdict"], said["left"]) == (0, "clear", [])
    assert {file: file.read_bytes() for file in inputs} == inputs
    fixed, twin = pd.read_csv("fixed/examples.csv"), pd.read_csv("repaired-stays.csv")
    pd.testing.assert_frame_equal(fixed.drop(columns="split"), twin.drop(columns="split"))
    assert fixed.groupby("patient").split.nunique().max() == 1
    recipe = tomllib.loads((tmp_path / "fixed/study.toml").read_text())["columns"]["n_lactate"]
    assert recipe == {
        "from": "labs",
        "aggregate": "count",
        "window": "90d",
        "where": {"test": ["lactate"]},
    }
    for folder in ("fixed", "."):
        refused = run(
            "repair", "fixed/study.toml" if folder == "fixed" else "leaky.toml", "-o", folder
        )
        assert refused.exit_code == (2 if folder == "fixed" else 0)


def test_it_replaces_no_file_but_an_earlier_repairs(tmp_path):
    (tmp_path / "examples.csv").write_text("mine")
    with pytest.raises(knowable.InputError, match="no earlier repair"):
        knowable.repair(honest(20)["data"], tmp_path)
    assert (tmp_path / "examples.csv").read_text() == "mine"


def cohort(people=300, **source):
    """One row each, and labs on both sides of the moment."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(people), "age": rng.integers(20, 90, people)})
    rows["at"] = pd.Timestamp("2021-01-01") + rng.integers(0, 300, people) * DAY
    rows["y"] = rng.integers(0, 2, people)
    labs = rows.loc[rng.integers(0, people, 8 * people), ["id", "at"]].reset_index(drop=True)
    labs["days"] = rng.integers(-60, 10, len(labs))
    labs["drawn"], labs["value"] = (
        labs["at"] + labs.days * DAY,
        rng.normal(5, 2, len(labs)).round(2),
    )
    labs["test"] = rng.choice(["sodium", "lactate"], len(labs))
    events = {"labs": {"source": labs[["id", "drawn", "value", "test"]], "time": "drawn", **source}}
    return rows, labs, {"entity": "id", "time": "at", "target": "y", "events": events}


@pytest.mark.parametrize("role", ["history", "used"])
def test_recognised_features_are_rebuilt_as_they_stood(role):
    rows, labs, study = cohort(role=role)

    def features(seen):
        by_person, lactate = seen.groupby("id"), seen[seen.test == "lactate"].groupby("id")
        return rows.assign(
            n_labs_30d=rows.id.map(seen[seen.days >= -30].groupby("id").size()).fillna(0),
            max_lactate=rows.id.map(lactate.value.max()).fillna(-1),
            mean_value=rows.id.map(by_person.value.mean()),
        )

    repaired = knowable.repair(features(labs), **study, columns={"age": "before"})
    assert repaired.report.verdict == "clear"
    pd.testing.assert_frame_equal(
        repaired.examples, features(labs[labs.days < 0]), check_dtype=False
    )


@pytest.mark.parametrize("sorted_as", [{}, {"score": "before"}])
def test_a_feature_that_no_recipe_gives_is_not_cleared_with_the_rest(sorted_as):
    rows, labs, study = cohort()
    rows["n_labs"] = rows.id.map(labs.groupby("id").size()).fillna(0)
    rows["score"] = np.sqrt(rows.n_labs) + rows.age / 100
    repaired = knowable.repair(rows, **study, columns={"age": "before", **sorted_as})
    assert (repaired.report.verdict, repaired.mended) == ("unchecked", ())
    assert repaired.report["late-feature"].columns == ("score",)


def test_a_source_stays_used_while_another_finding_rests_on_it():
    rows, labs, study = cohort(end="ended")
    study["events"]["labs"]["source"] = labs.assign(ended=labs.drawn + 5 * DAY)[
        ["id", "drawn", "ended"]
    ]
    rows["n_labs"] = rows.id.map(labs.groupby("id").size()).fillna(0)
    repaired = knowable.repair(rows, **study)
    assert {"late-events", "open-intervals"} <= {finding.check for finding, _ in repaired.left}


def shops(rng, count=900):
    rows = pd.DataFrame(
        {"shop": rng.integers(0, 150, count).astype(str), "x": rng.normal(size=count)}
    )
    rows["shop"] = "s" + rows.shop
    return rows.assign(
        y=(rows.x + rng.normal(size=count) > 0) * 1,
        split=rng.choice(["train", "train", "test"], count),
    )


def assert_encoded_on_training(rows):
    train, test = rows[rows.split == "train"], rows[rows.split == "test"]
    expected = test.shop.map(train.groupby("shop").y.mean()).fillna(train.y.mean())
    np.testing.assert_allclose(test.shop_rate, expected)
    assert abs(train.shop_rate.corr(train.y)) < 0.15


def test_steps_are_refitted_on_the_training_rows():
    rows = shops(np.random.default_rng(0))
    leaky = rows.assign(
        shop_rate=rows.groupby("shop").y.transform("mean"),
        x=(rows.x - rows.x.mean()) / rows.x.std(),
    )
    repaired = knowable.repair(leaky, target="y", split="split")
    assert repaired.report.verdict == "clear"
    assert_encoded_on_training(repaired.examples)
    seen = rows.x[rows.split == "train"]
    np.testing.assert_allclose(repaired.examples.x, (rows.x - seen.mean()) / seen.std(ddof=0))


def test_an_honest_encoding_is_refitted_for_a_new_split():
    rng = np.random.default_rng(0)
    rows = shops(rng).assign(customer=rng.integers(0, 300, 900))
    train = rows[rows.split == "train"]
    rows["shop_rate"] = rows.shop.map(train.groupby("shop").y.mean()).fillna(train.y.mean())
    repaired = knowable.repair(
        rows, target="y", split="split", entity="customer", claim="new-entities"
    )
    assert_encoded_on_training(repaired.examples)


def test_under_folds_an_encoding_is_dropped_and_a_scaling_left():
    rows = shops(np.random.default_rng(0)).assign(split=np.arange(900) % 5)
    leaky = rows.assign(
        shop_rate=rows.groupby("shop").y.transform("mean"),
        x=(rows.x - rows.x.mean()) / rows.x.std(),
    )
    repaired = knowable.repair(leaky, target="y", split="split")
    pd.testing.assert_frame_equal(repaired.examples, leaky.drop(columns="shop_rate"))
    assert [finding.columns for finding, _ in repaired.left] == [("x",)]


def test_windows_are_moved_back_and_leads_dropped():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "day": pd.date_range("2020-01-01", periods=400),
            "load": rng.normal(size=400),
            "y": rng.normal(size=400),
        }
    )
    leaky = rows.assign(
        smooth=rows.load.rolling(5, center=True).mean(),
        ahead=rows.load.shift(-1),
        recent=rows.y.rolling(4).mean(),
    ).sample(frac=1, random_state=0)
    fixed = knowable.repair(leaky, target="y", time="day", horizon="3d").examples.sort_index()
    assert "ahead" not in fixed
    np.testing.assert_allclose(fixed.smooth, rows.load.rolling(5, min_periods=1).mean())
    np.testing.assert_allclose(fixed.recent, rows.y.rolling(4, min_periods=1).mean().shift(3))


def test_immature_rows_go_whatever_their_label(tmp_path):
    study = honest()
    immature = study["data"].seen + 30 * DAY > "2021-07-01"
    assert study["data"].y[immature].nunique() == 2
    repaired = knowable.repair(**study, observed_until="2021-07-01", output=tmp_path)
    pd.testing.assert_frame_equal(repaired.examples, study["data"][~immature])
    aside = pd.read_parquet(tmp_path / "set-aside.parquet")
    assert aside.set_aside_by.tolist() == ["immature-label"] * immature.sum()
    assert len(pd.read_parquet(tmp_path / "source-1-labs.parquet")) == 3 * sum(~immature)
    assert repaired.report.verdict == "clear"


def test_a_suspect_waits_until_it_is_accepted():
    study = honest()
    PLANTS["dominant-column"][0](study)
    untouched = knowable.repair(**study)
    assert ("f" in untouched.examples, "--accept" in str(untouched)) == (True, True)
    assert "f" not in knowable.repair(**study, accept="f").examples
    with pytest.raises(knowable.InputError, match="no feature 'g'"):
        knowable.repair(**study, accept="g")


@pytest.mark.parametrize("ending", ["csv", "tsv", "csv.gz", "xlsx", "parquet", "feather"])
def test_the_format_and_the_cells_are_kept(ending, tmp_path):
    rows = honest()["data"].drop(columns="split")
    rows = rows.assign(
        person=rows.person.str[1:].str.zfill(4),
        ward=rows.ward.replace("N", "=1+1"),
        is_train=rows.index % 4 > 0,
    )
    rows["status"] = rows.y.map({0: "home", 1: "back"})
    file, text = (
        tmp_path / f"rows.{ending}",
        {"sep": "\t" if ending == "tsv" else ";", "decimal": ","},
    )
    if ending == "xlsx":
        with pd.ExcelWriter(
            file, engine="xlsxwriter", engine_kwargs={"options": {"strings_to_formulas": False}}
        ) as book:
            rows.to_excel(book, index=False)
    elif ending in ("parquet", "feather"):
        getattr(rows, f"to_{ending}")(file)
    else:
        rows.to_csv(file, index=False, **text)
    roles = {
        "entity": "person",
        "time": "seen",
        "target": "y",
        "split": "is_train",
        "claim": "new-entities",
    }
    assert knowable.repair(file, tmp_path / "out", **roles).report.verdict == "clear"
    copy = tmp_path / f"out/examples.{ending}"
    if ending == "xlsx":
        fixed = pd.read_excel(copy, dtype={"person": str})
    elif ending in ("parquet", "feather"):
        fixed = getattr(pd, f"read_{ending}")(copy)
    else:
        fixed = pd.read_csv(copy, dtype={"person": str}, parse_dates=["seen"], **text)
    same = [name for name in rows if name not in ("status", "is_train")]
    assert list(fixed) == list(rows.drop(columns="status"))
    pd.testing.assert_frame_equal(fixed[same], rows[same], check_dtype=False)
    assert not {*fixed.person[fixed.is_train]} & {*fixed.person[~fixed.is_train]}


def test_two_files_become_one_with_a_split(tmp_path):
    rows = honest()["data"].drop(columns="split")
    rows[::2].to_csv(tmp_path / "train.csv", index=False)
    rows[1::2].to_csv(tmp_path / "test.csv", index=False)
    knowable.repair(
        tmp_path / "train.csv",
        tmp_path / "out",
        test=tmp_path / "test.csv",
        entity="person",
        target="y",
    )
    fixed = pd.read_csv(tmp_path / "out/examples.csv")
    assert (len(fixed), fixed.groupby("person").split.nunique().max()) == (600, 1)
    assert "Assumed" in (tmp_path / "out/study.toml").read_text()


def test_a_stored_report_leaves_its_plans_behind():
    study = twin_of("late-feature")
    PLANTS["late-feature"][0](study)
    report = pickle.loads(pickle.dumps(knowable.audit(**study, only="timing")))
    assert (report["late-feature"].repair.columns, report["late-feature"].repair.plan) == (
        ("f",),
        None,
    )


def test_synthetic_rows_are_set_aside_and_priced():
    rng = np.random.default_rng(0)
    real = pd.DataFrame(rng.normal(size=(600, 6))).add_prefix("x")
    features, labels = SMOTE(random_state=0).fit_resample(real, (rng.random(600) < 0.15) * 1)
    rows = features.assign(y=labels, split=rng.choice(["train", "train", "test"], len(labels)))
    kept = knowable.repair(rows, target="y", split="split").examples.index
    assert kept[:600].tolist() == list(range(600))
    assert len(kept) < 610
    report = knowable.audit(rows, target="y", split="split", estimator=KNeighborsClassifier())
    assert report["synthetic-rows"].cost.estimate.low > 0.1
    assert report.price.honest.low < 0.5 < report.price.honest.high


def test_a_rebuilt_feature_keeps_its_form():
    rows, labs, study = cohort(role="history")
    labs["code"] = np.random.default_rng(0).choice(["007", "010", "100"], len(labs))
    labs = labs.drop_duplicates(["id", "drawn"]).sort_values("drawn")
    # A rebuilt time is in microseconds, as pandas 3 has them too.
    labs["drawn"] = labs.drawn.dt.as_unit("us")
    study["events"]["labs"]["source"] = labs[["id", "drawn", "test", "code"]]

    def features(seen):
        last = seen.groupby("id").last()
        return rows.assign(
            last_code=rows.id.map(last.code),
            last_test=rows.id.map(last.test).fillna("unseen"),
            last_drawn=rows.id.map(last.drawn),
            any_lactate=np.where(rows.id.isin(seen.id[seen.test == "lactate"]), "Y", "N"),
        )

    leaky = features(labs[labs.id % 9 > 0])
    study["events"]["labs"]["source"] = study["events"]["labs"]["source"].query("id % 9 > 0")
    fixed = knowable.repair(leaky, **study, columns={"age": "before"}).examples
    expected = features(labs[(labs.id % 9 > 0) & (labs.days < 0)])
    # pandas 2 has both None and NaN for a missing text.
    pd.testing.assert_frame_equal(fixed.where(fixed.notna()), expected.where(expected.notna()))


@pytest.mark.parametrize("kind", ["parquet", "polars"])
def test_types_that_the_engine_lacks_survive(kind, tmp_path):
    rows = honest(30)["data"][["a", "y"]].assign(
        stay=pd.Timedelta(hours=80),
        grade=pd.Categorical(["lo", "hi", "?"] * 40, ["lo", "hi", "?"], ordered=True),
        at=pd.Timestamp("2021-01-01 00:30:00.000000001", tz="Europe/Berlin"),
    )
    if kind == "polars":
        given = pl.from_pandas(rows)
        assert knowable.repair(given.with_columns(copy="y"), target="y").examples.equals(given)
        return
    rows.assign(copy=rows.y).to_parquet(tmp_path / "rows.parquet")
    knowable.repair(tmp_path / "rows.parquet", tmp_path / "out", target="y")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out/examples.parquet"), rows)


def test_a_sheet_keeps_its_digits_and_its_truths(tmp_path):
    rows = honest(30)["data"][["a", "y"]]
    rows = rows.assign(tiny=rows.a * 1e-10, long=rows.a / 7, flag=rows.a > 0)
    rows.assign(copy=rows.y).to_excel(tmp_path / "rows.xlsx", index=False)
    knowable.repair(tmp_path / "rows.xlsx", tmp_path / "out", target="y")
    fixed = pd.read_excel(tmp_path / "out/examples.xlsx")
    pd.testing.assert_frame_equal(fixed, rows, rtol=1e-13, atol=0)


def test_the_order_of_day_and_month_outlives_the_rows_that_showed_it(tmp_path):
    rows = honest(30)["data"][["a", "y"]].assign(at=["01/03/2021", "02/04/2021", "25/12/2021"] * 40)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    study = {"target": "y", "time": "at", "horizon": "30d", "observed_until": "2021-12-31"}
    repaired = knowable.repair(tmp_path / "rows.csv", tmp_path / "out", **study)
    assert {day.month for day in repaired.examples["at"].to_pylist()} == {3, 4}


def flights(count=900):
    """Few entities with many rows, each of which is also a record."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"airport": rng.choice(["EWR", "JFK"], count)})
    rows["at"] = pd.Timestamp("2013-01-01") + pd.to_timedelta(rng.permutation(count) * 97, "min")
    rows["delay"] = rng.integers(-10, 60, count) + rng.random(count).round(2)
    rows["y"] = (rows.delay + rng.normal(0, 20, count) > 25) * 1
    source = {"source": rows[["airport", "at", "delay"]], "time": "at", "role": "history"}
    return rows, {"entity": "airport", "time": "at", "target": "y", "events": {"flights": source}}


def test_how_the_study_says_a_feature_stood_overrules_a_recognised_recipe():
    rows, study = flights()
    repaired = knowable.repair(
        rows, **study, columns={"delay": {"accumulates": True, "unit": "min"}}
    )
    assert {one.check for one in repaired.mended} >= {"late-feature", "unknowable-column"}
    assert repaired.examples.delay.tolist() == rows.delay.clip(upper=0).tolist()


def test_trials_on_some_rows_first_lose_no_conviction(monkeypatch):
    rows, study = flights()
    near = [
        (rows.airport == one.airport) & (rows["at"].dt.normalize() <= one.at.normalize() + DAY)
        for one in rows.itertuples()
    ]
    rows["total_delay"] = [rows.delay[seen].sum() for seen in near]

    def convictions():
        report = knowable.audit(rows, **study, only=["late-feature"])
        return {one.columns: one.counts for one in report.findings if one.verdict == "violation"}

    plain = convictions()
    monkeypatch.setattr("knowable.checks.timing.late_feature.rounds._CROWDED_FROM", 0)
    assert ("total_delay",) in plain
    assert convictions() == plain

import numpy as np
import pandas as pd
import pytest

import knowable

DAY = pd.Timedelta(days=1)
RNG = np.random.default_rng(0)
COHORT = pd.DataFrame(
    {"id": range(300), "t": pd.Timestamp("2020-01-01") + RNG.integers(0, 99, 300) * DAY}
)
LABS = COHORT.sample(5000, replace=True, random_state=0).reset_index(drop=True)
LABS["days"] = RNG.integers(-400, 100, len(LABS))
LABS = LABS.assign(
    delay=RNG.integers(0, 4, len(LABS)),
    drawn=LABS.t + LABS.days * DAY,
    test=RNG.choice(["HbA1c", "sodium"], len(LABS)),
    value=RNG.normal(50, 9, len(LABS)).round(1),
    sex=LABS.id % 2,
).sort_values("drawn", kind="stable")
READINGS = {
    "days + delay < 0": None,
    "days + delay <= 0": "through day 0",
    "days < 0": "by when records happened",
    "days <= 7": "through day 7",
    "days < 999": "whole history",
}
FEATURES = {
    "n_labs_365d": lambda labs: (
        labs.query("days >= -365").groupby("id").size().reindex(COHORT.id, fill_value=0)
    ),
    "hba1c_mean": lambda labs: labs.query("test == 'HbA1c'").groupby("id").value.mean().round(2),
    "last_value_90d": lambda labs: (
        labs.query("days > -90").groupby("id").value.last().reindex(COHORT.id).fillna(-1)
    ),
    "days_since_sodium": lambda labs: -labs.query("test == 'sodium'").groupby("id").days.max(),
    "last_test": lambda labs: labs.sort_values(["days", "test"]).groupby("id").test.last(),
    "had_sodium_30d": lambda labs: COHORT.id.isin(
        labs.query("test == 'sodium' and days >= -30").id
    ),
}


def audit(features, **declared):
    labs = LABS.assign(resulted=LABS.drawn + LABS.delay * DAY).drop(columns=["t", "days", "delay"])
    events = {"labs": {"source": labs, "time": "drawn", "available": "resulted", "role": "history"}}
    return knowable.audit(
        COHORT.assign(**features),
        entity="id",
        time="t",
        events=events,
        only="late-feature",
        **declared,
    )


@pytest.mark.parametrize(("reading", "says"), READINGS.items())
def test_features_with_no_recipe_are_recognised(reading, says):
    honest, features = (
        {n: f(LABS.query(r)) for n, f in FEATURES.items()} for r in ("days + delay < 0", reading)
    )
    report = audit(features | {"age": RNG.integers(20, 90, 300), "sex": COHORT.id % 2})
    convicted = {f.columns[0]: f for f in report.findings if f.verdict == "violation"}
    assert set(convicted) == (set(FEATURES) if says else set())
    assert [f.columns for f in report.findings if f.verdict == "unchecked"] == [("age", "sex")]
    if not says:
        assert report.findings[-1].counts["features"] == len(FEATURES)
    for name, finding in convicted.items():
        assert says in finding.message
        one, other = (
            pd.Series(side[name]).reindex(COHORT.id).fillna(-7) for side in (honest, features)
        )
        assert finding.counts["rows"] == pytest.approx(
            (one != other).sum(), abs=5 * name.startswith("last_")
        )


def test_a_recipe_that_nothing_reproduces_is_unchecked():
    counts = FEATURES["n_labs_365d"](LABS.query("days + delay < 0"))
    columns = {"n": {"from": "labs", "aggregate": "count", "window": "365d"}}
    assert audit({"n": counts}, columns=columns).verdict == "clear"
    finding = audit({"n": counts + (COHORT.id == 77)}, columns=columns)["late-feature"]
    assert (finding.verdict, finding.rows().id.tolist()) == ("unchecked", [77])


def test_a_column_binned_at_may_read_the_moment():
    counts = FEATURES["n_labs_365d"](LABS.query("days + delay <= 0"))
    assert audit({"n_labs_365d": counts}, columns={"n_labs_365d": "at"}).verdict == "clear"


@pytest.mark.parametrize("leaks", [True, False])
def test_gibleed_counts_made_in_pandas(public_data, leaks):
    folder = public_data / "omop" / "gibleed"
    dates = {"condition_occurrence": "condition_start_date", "visit_occurrence": "visit_start_date"}
    tables = {name: pd.read_csv(folder / f"{name}.csv.gz") for name in dates}
    bleeds = tables["condition_occurrence"].query("condition_concept_id == 192671")
    cohort = bleeds.groupby("person_id").condition_start_date.min().to_frame("index_date")
    for name, date in dates.items():
        rows = tables[name].join(cohort.index_date, on="person_id", how="inner")
        read = rows[date] <= rows.index_date if leaks else rows[date] < rows.index_date
        cohort[f"n_{name.split('_')[0]}s"] = read.groupby(rows.person_id).sum()
    events = {
        n: {"source": folder / f"{n}.csv.gz", "time": d, "role": "history"}
        for n, d in dates.items()
    }
    report = knowable.audit(cohort, entity="person_id", time="index_date", events=events)
    convicted = {
        f.columns: f.counts["entities"] for f in report.findings if f.verdict == "violation"
    }
    assert convicted == ({("n_conditions",): 479, ("n_visits",): 391} if leaks else {})
    assert report["late-feature"].verdict == report.verdict == ("violation" if leaks else "clear")

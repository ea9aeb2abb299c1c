"""Oversampling, medians of the target and immortal time, each with its honest twin."""

import numpy as np
import pandas as pd
import pytest

import knowable

SURVIVAL = {"time": "months", "event": "dead"}


def cohort(count=400, scale=200):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(count, 6)), columns=list("abcdef"))
    until_death, until_lost = rng.exponential(scale, count), rng.uniform(6, 84, count)
    rows["months"] = np.minimum(until_death, until_lost).round(1)
    rows["dead"] = (until_death <= until_lost) * 1
    return rows.assign(split=rng.choice(["train", "test"], count, p=[0.75, 0.25])), rng


@pytest.mark.parametrize(
    "target", [SURVIVAL, ["months", "dead"], ["other", "dead"], ["dead", "other"]]
)
@pytest.mark.parametrize("before_the_split", [True, False])
def test_oversampling_is_found_under_any_label(target, before_the_split):
    smote = pytest.importorskip("imblearn.over_sampling").SMOTE(random_state=0)
    real, rng = cohort()
    parents = real if before_the_split else real[real.split == "train"]
    made, dead = smote.fit_resample(parents.drop(columns=["dead", "split"]), parents.dead)
    made = made.assign(dead=dead, split="train")[len(parents) :]
    rows = pd.concat([real, made], ignore_index=True)
    rows["other"] = rng.integers(0, 2, len(rows))
    report = knowable.audit(rows, target=target, split="split", only="synthetic-rows")
    finding = report["synthetic-rows"]
    assert finding.verdict == ("violation" if before_the_split else "clear")
    if before_the_split:
        # A row that is very near a parent cannot be told from a real one.
        assert 0.95 * len(made) < finding.counts["rows"] <= len(made)
        assert "those of `dead`" in finding.message


def derived(rows, target=SURVIVAL, **declared):
    report = knowable.audit(rows, target=target, only="future-derived", **declared)
    return report["future-derived"]


@pytest.mark.parametrize("target", [SURVIVAL, "months"])
@pytest.mark.parametrize(("surgeons", "decimals"), [(80, 1), (7, 1), (40, 0)])
def test_a_median_of_all_rows_is_a_violation_and_one_of_the_training_rows_is_not(
    target, surgeons, decimals
):
    rows, rng = cohort()
    rows["months"] = rows.months.round(decimals)
    rows["surgeon"] = [f"S{number}" for number in rng.integers(0, surgeons, len(rows))]
    for learned, verdict in ((rows, "violation"), (rows[rows.split == "train"], "clear")):
        usual = rows.surgeon.map(learned.groupby("surgeon").months.median())
        assert derived(rows.assign(usual=usual), target, split="split").verdict == verdict


def test_a_repaired_median_is_that_of_the_training_rows():
    rows, rng = cohort()
    rows["surgeon"] = [f"S{number}" for number in rng.integers(0, 20, len(rows))]
    rows["usual"] = rows.groupby("surgeon").months.transform("median")
    repaired = knowable.repair(rows, target=SURVIVAL, split="split")
    tested = repaired.examples[repaired.examples.split == "test"]
    expected = tested.surgeon.map(rows[rows.split == "train"].groupby("surgeon").months.median())
    assert list(tested.usual) == pytest.approx(list(expected))
    assert repaired.report["future-derived"].verdict == "clear"


@pytest.mark.parametrize("declared", [{}, {"split": "split"}])
def test_a_list_price_that_is_the_median_of_the_prices_paid_is_honest(declared):
    rows, rng = cohort(1200)
    product = rng.integers(0, 30, len(rows))
    listed = rng.uniform(20, 90, 30).round(2)[product]
    paid = listed + np.where(rng.random(len(rows)) < 0.5, rng.normal(0, 5, len(rows)), 0)
    rows = rows[["a", *declared]].assign(product=product, listed=listed, paid=paid.round(2))
    assert derived(rows, "paid", **declared).verdict == "clear"


def trial(seed, early_deaths):
    rng, count = np.random.default_rng(seed), 800
    operated = rng.random(count) < 0.5
    until_death, until_lost = 40 * rng.weibull(2, count), rng.uniform(6, 84, count)
    dies_early = operated & (rng.random(count) < early_deaths)
    until_death[dies_early] = rng.uniform(0, 1, dies_early.sum())
    months = np.minimum(until_death, until_lost).round(1)
    rows = pd.DataFrame({"months": months, "dead": (until_death <= until_lost) * 1})
    return rows.assign(arm=np.where(operated, "surgery", "medical"))


def recorded_later(rows):
    return knowable.audit(rows, target=SURVIVAL, only="follow-up-time")["follow-up-time"]


@pytest.mark.parametrize("seed", range(4))
def test_early_deaths_in_one_arm_are_no_immortal_time_in_the_other(seed):
    assert recorded_later(trial(seed, early_deaths=0.15)).verdict == "clear"


def test_an_arm_that_took_a_year_to_join_is_a_suspect_and_is_named():
    rows = trial(0, early_deaths=0)
    rows.loc[rows.months < 12, "arm"] = "medical"
    finding = recorded_later(rows)
    assert finding.verdict == "suspect"
    assert "`surgery`" in finding.message or "other than `medical`" in finding.message


@pytest.mark.parametrize(("followed", "verdict"), [(1, "suspect"), (0, "clear")])
def test_the_year_of_the_last_contact_is_held_against_the_moment(followed, verdict):
    rows, rng = cohort(scale=60)
    rows["entered"] = pd.Timestamp("2010") + pd.to_timedelta(rng.integers(3650, size=400), "D")
    rows["g"] = (rows.entered + pd.to_timedelta(30 * rows.months * followed, "D")).dt.year
    report = knowable.audit(rows, target=SURVIVAL, time="entered", only="follow-up-time")
    assert report["follow-up-time"].verdict == verdict

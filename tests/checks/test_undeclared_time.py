"""A date that is not declared as the time, under a split that goes against it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, TimeSeriesSplit

import knowable

DAYS = pd.date_range("2020-01-01", periods=400)
SHUFFLED = np.where(np.random.default_rng(1).random(400) < 0.25, "test", "train")
IN_ORDER = np.repeat(["train", "test"], [300, 100])


def days(split=SHUFFLED, *, drifts=False):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(400, 3)), columns=list("abc"))
    noise = rng.normal(size=400)
    return rows.assign(y=rows.a + (noise.cumsum() if drifts else noise), split=split)


def judged(rows, **declared):
    if "split" in rows:
        declared["split"] = "split"
    return knowable.audit(rows, target="y", only="time-order", **declared)["time-order"]


@pytest.mark.parametrize("ignore", [[], ["order_date"]])
def test_a_shuffled_date(ignore, tmp_path):
    days().assign(order_date=DAYS).sample(frac=1, random_state=0).to_csv(
        tmp_path / "t.csv", index=False
    )
    report = knowable.audit(tmp_path / "t.csv", split="split", ignore=ignore, only="time-order")
    finding = report["time-order"]
    assert (finding.verdict, finding.columns) == ("suspect", ("order_date",))
    early = DAYS[SHUFFLED == "test"] < DAYS[SHUFFLED == "train"].max()
    assert finding.counts["rows"] == len(finding.rows()) == early.sum()
    assert 'time = "order_date"' in finding.remedy


@pytest.mark.parametrize(
    "index",
    [
        DAYS,
        DAYS.tz_localize("Asia/Tokyo"),
        DAYS.to_period(),
        DAYS.rename("day"),
        pd.MultiIndex.from_arrays([range(400), DAYS]),
    ],
)
def test_a_shuffled_index(index):
    assert judged(days().set_axis(index)).verdict == "suspect"
    assert judged(days(IN_ORDER).set_axis(index)).verdict == "skipped"


def test_dates_that_are_numbers():
    assert judged(days().assign(date=DAYS.strftime("%Y%m%d").astype(int))).verdict == "suspect"
    assert judged(days().assign(timestamp=1_600_000_000 + 60 * np.arange(400))).verdict == "suspect"
    assert judged(days().assign(days_to_date=range(400))).verdict == "skipped"


def test_the_indexes_of_two_frames():
    rows = days().set_axis(DAYS).drop(columns="split")
    assert judged(rows[SHUFFLED == "train"], test=rows[SHUFFLED == "test"]).verdict == "suspect"
    assert judged(rows[:300], test=rows[300:]).verdict == "skipped"


def test_a_split_that_follows_one_of_the_dates():
    other = np.random.default_rng(0).permutation(DAYS)
    finding = judged(days(IN_ORDER).assign(listed=other, sold=DAYS))
    assert finding.verdict == "skipped"
    assert "follows `sold`" in finding.message


def test_folds():
    steady, drifting = (days(drifts=d).assign(date=DAYS).drop(columns="split") for d in (0, 1))
    assert judged(steady, cv=KFold(5, shuffle=True, random_state=0)).verdict == "suspect"
    assert judged(steady, cv=KFold(5)).verdict == "skipped"
    assert judged(drifting, cv=KFold(5)).verdict == "suspect"
    assert judged(drifting, cv=TimeSeriesSplit()).verdict == "skipped"
    assert judged(drifting).verdict == "skipped"


@pytest.mark.parametrize(
    ("name", "if_it_drifts"),
    [("date_of_birth", "skipped"), ("signup_date", "suspect"), ("discharge_date", "skipped")],
)
def test_dates_that_are_not_the_rows_own(name, if_it_drifts):
    assert judged(days().assign(**{name: DAYS})).verdict == "skipped"
    assert judged(days(drifts=True).assign(**{name: DAYS})).verdict == if_it_drifts


def test_the_claim_decides():
    rows = days(drifts=True).assign(date=DAYS)
    assert judged(rows, claim="new-entities").verdict == "skipped"
    assert judged(rows, claim="later-times").verdict == "suspect"
    assert judged(rows.assign(split=IN_ORDER), claim="later-times").verdict == "unchecked"


@pytest.mark.parametrize("entity", [None, "patient"])
def test_a_split_by_entity_is_not_a_shuffle(entity):
    patient = np.random.default_rng(0).integers(80, size=400)
    rows = days(np.where(patient < 60, "train", "test")).assign(patient=patient, visit=DAYS)
    assert judged(rows, entity=entity).verdict == "skipped"

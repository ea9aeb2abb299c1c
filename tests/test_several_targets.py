"""Several labels: each is screened, balanced and priced, and the study files keep the target's form."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

import knowable

LABELS = ["first", "cost", "last"]


def table(count=500):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(count, 4)).round(3), columns=list("abcd"))
    rows["ward"] = rng.choice(list("ABCDEFGHIJ"), count)
    noise = rng.normal(0, 1.5, (3, count))
    rows["first"] = (rows.a + rows.b + noise[0] > 0) * 1
    rows["cost"] = (40 + rows.b + rows.c + noise[1]).round(2)
    rows["last"] = np.where(rows.c - rows.d + noise[2] > 1, "yes", "no")
    rows.loc[:99, "last"] = None
    return rows


def raised(rows, target=LABELS, **declared):
    report = knowable.audit(rows, target=target, only="columns", **declared)
    return [f for f in report if f.needs_attention and not f.shown_under]


def test_no_label_is_a_feature_for_another():
    rows = table()
    assert not raised(rows.assign(twin=1 - rows["first"]), [*LABELS, "twin"])


def test_a_leak_into_each_later_label_is_found_and_names_it():
    rows = table()
    rows["x"] = rows.cost + np.random.default_rng(1).normal(0, 0.1, len(rows))
    rows["y"] = rows.a[::-1].reset_index(drop=True).where(rows["last"] == "yes")
    messages = {finding.columns: finding.message for finding in raised(rows)}
    assert messages.keys() == {("x",), ("y",)}
    assert "`cost`" in messages["x",]
    assert "`last`" in messages["y",]


def test_an_encoding_of_a_later_label_is_found_under_a_splitter():
    rows = table()
    rows["x"] = rows.groupby("ward").cost.transform("mean")
    (finding,) = raised(rows, cv=StratifiedKFold(3).split(rows, rows["first"]))
    assert (finding.check, finding.verdict) == ("future-derived", "violation")


def test_a_column_that_leaks_into_two_labels_is_one_finding():
    rows = table()
    rows = rows.assign(twin=1 - rows["first"], x=rows["first"] * 5)
    (finding,) = raised(rows, ["first", "twin", "cost"])
    assert "`first`" in finding.message
    assert "`twin`" in finding.message


def test_a_label_that_cannot_be_screened_is_not_passed():
    findings = raised(table().assign(never=0), ["first", "never"])
    assert {finding.verdict for finding in findings} == {"unchecked"}
    assert all("`never`" in finding.message for finding in findings)


def test_positive_holds_for_the_labels_that_have_that_class():
    rows = table().assign(cost=lambda rows: rows.cost.rank() % 50)
    report = knowable.audit(rows, target=LABELS, positive="1", only="too-good")
    assert report["too-good"].message.count("AUC") == 2
    with pytest.raises(knowable.InputError, match="never has the positive value"):
        knowable.audit(rows, target=LABELS, positive="maybe")


def test_a_split_gives_each_rare_label_its_share():
    rng = np.random.default_rng(0)
    names = [f"y{number}" for number in range(8)]
    rows = pd.DataFrame(rng.random((1000, 8)) < 0.03, columns=names).assign(x=rng.random(1000))
    sides = knowable.split(rows, target=names, claim="new-entities").examples.split
    held_out = sides == "test"
    assert np.abs(rows[names][held_out].sum() - rows[names].sum() * held_out.mean()).max() < 2.5


def test_the_price_is_the_mean_of_the_labels_each_on_its_own_rows():
    rows = table().drop(columns=["ward", "cost"])
    rows["side"] = np.where(np.arange(len(rows)) % 3, "train", "test")
    study = {"target": ["first", "last"], "split": "side", "only": "target-copy"}
    price = knowable.audit(rows, estimator=LogisticRegression(), **study).price
    scores = []
    for label in study["target"]:
        test, train = (side for _, side in rows.dropna(subset=label).groupby("side"))
        model = LogisticRegression().fit(train[list("abcd")], train[label])
        scores.append(roc_auc_score(test[label], model.predict_proba(test[list("abcd")])[:, 1]))
    assert price.label == "mean AUC"
    assert price.reported.value == pytest.approx(np.mean(scores))


def test_a_leak_into_a_label_with_another_metric_has_its_cost():
    rows = table(300).drop(columns=["ward", "last"])
    rows = rows.assign(x=rows.cost * 2, side=["train", "train", "test"] * 100)
    report = knowable.audit(rows, target=["first", "cost"], split="side", price=True)
    cost = report["target-copy"].cost
    assert cost.label == "R²"
    assert cost.estimate.low > 0.3


@pytest.mark.parametrize("target", [["first", "cost"], {"time": "cost", "event": "first"}])
def test_the_study_files_keep_the_form_of_the_target(target, tmp_path):
    rows, file = table(150), tmp_path / "rows.csv"
    rows.assign(x=rows.cost * 2).drop(columns="last").to_csv(file, index=False)
    assert (
        knowable.sort(file, tmp_path / "sorted.toml", target=target).to_dict()["target"] == target
    )
    knowable.init(file, tmp_path / "drafted.toml", target=target)
    knowable.repair(file, tmp_path / "repaired", target=target)
    for name in ("sorted.toml", "drafted.toml", "repaired/study.toml"):
        assert tomllib.loads((tmp_path / name).read_text())["examples"]["target"] == target
    prompt = knowable.sort(file, target=target, prompt=True).prompt
    assert '"name": "cost"' in prompt.partition('"columns": [\n')[0]


@pytest.mark.parametrize(("days", "verdict"), [(5, "clear"), (-5, "violation")])
def test_a_dated_outcome_says_which_label_it_covers(days, verdict):
    rows = table().assign(moment=pd.Timestamp("2024-03-01"))
    rows["happened"] = (rows.moment + pd.Timedelta(days=days)).where(rows["first"] == 1)
    declared = {"target": LABELS, "time": "moment", "outcome": {"time": "happened"}}
    (finding,) = knowable.audit(rows, **declared, only="outcome-before-moment").findings
    assert finding.verdict == verdict
    assert "`first`, so the time of `cost` and `last` was not compared" in finding.message


@pytest.mark.parametrize("drifts", [True, False])
def test_a_later_label_shows_that_shuffled_dates_matter(drifts):
    rows, rng = table(), np.random.default_rng(1)
    rows["cost"] = rng.normal(size=len(rows)).cumsum() if drifts else rng.normal(size=len(rows))
    rows["date"] = pd.date_range("2020-01-01", periods=len(rows))
    rows["split"] = rng.choice(["train", "test"], len(rows))
    report = knowable.audit(rows, target=["first", "cost"], split="split", only="time-order")
    assert ("correlate by" in report["time-order"].message) == drifts

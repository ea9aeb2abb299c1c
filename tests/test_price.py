import json
import re

import numpy as np
import pandas as pd
import pytest
from planted import PLANTS, day_zero_let_in, honest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import knowable
from knowable.findings import Estimate, in_words


def test_near_identical_slices_with_random_labels():
    rng, who = np.random.default_rng(0), np.repeat(range(200), 20)
    rows = pd.DataFrame(rng.normal(size=(200, 8))[who] + rng.normal(0, 0.05, (4000, 8))).add_prefix(
        "x"
    )
    report = knowable.audit(
        rows.assign(id=who, y=rng.integers(0, 2, 200)[who]), entity="id", target="y", price=True
    )
    price = report.price
    assert price.reported.low > 0.95
    assert price.honest.low < 0.5 < price.honest.high
    assert price.steps[-1].difference.high < -0.3
    assert price.control.memorises
    assert "by recognising entities" in " ".join(str(report).split())
    assert np.std(price.steps[0].folds) < np.std(price.steps[-1].folds)


@pytest.fixture
def leaky():
    study = honest()
    rows = study["data"]
    rows["f"], rows["e"] = rows.y + rows.f * 0.3, rows.y + rows.e * 0.3
    study["columns"]["f"] = "after"
    return study


def test_declared_leaks_go_first_and_suspects_only_if_confirmed(leaky):
    day_zero_let_in(leaky)
    document = knowable.audit(**leaky, price=True).to_dict()["price"]
    assert [step["dropped"] for step in document["steps"]] == [[], ["f"], []]
    assert document["if_confirmed"]["dropped"] == ["e"]
    assert document["repaired"]["value"] > 0.95 > 0.87 > document["if_confirmed"]["value"]
    assert document["steps"][-1]["difference"]["value"] == 0
    assert document["baselines"]["trivial"]["value"] == 0.5
    assert {"late-events", "dominant-column"} <= set(document["remaining"])
    assert document["honest"] is None
    assert json.dumps(document) == json.dumps(
        knowable.audit(**leaky, price=True).to_dict()["price"]
    )


def test_the_users_own_pipeline_on_the_studys_own_split(leaky):
    model = make_pipeline(
        make_column_transformer((StandardScaler(), list("abf"))), LogisticRegression()
    )
    price = knowable.audit(**leaky, estimator=model, only="grain").price
    train, test = (rows for _, rows in reversed(list(leaky["data"].groupby("split"))))
    for columns, found in ((list("abf"), price.reported), (list("ab"), price.repaired)):
        fitted = make_pipeline(StandardScaler(), LogisticRegression()).fit(train[columns], train.y)
        assert found.value == pytest.approx(
            roc_auc_score(test.y, fitted.predict_proba(test[columns])[:, 1])
        )


def test_a_drifting_target_costs_under_a_later_claim():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"day": pd.date_range("2020-01-01", periods=600), "x": rng.normal(size=600).cumsum()}
    )
    rows = rows.assign(z=rng.normal(size=600).cumsum(), y=rng.normal(size=600).cumsum())
    price = knowable.audit(
        rows, time="day", target="y", claim="later-times", price=True, metric="rmse"
    ).price
    assert price.steps[-1].difference.low > 0


def test_it_needs_a_target_that_can_be_learned():
    with pytest.raises(knowable.InputError, match="cannot be priced"):
        knowable.audit(pd.DataFrame({"x": range(50), "y": 1}), target="y", price=True)


def priced(study, **options):
    report = knowable.audit(**study, price=True, **options)
    return report.price, str(report) + report.to_markdown() + report.to_html()


def test_honest_is_earned_by_a_clean_study():
    price, said = priced(honest())
    assert (price.remaining, price.honest) == ((), price.repaired)
    assert "With knowable's blend of trees and a linear model: reported AUC" in said
    assert "No column is shown to leak" not in said
    assert "The split needs no repair" not in said


@pytest.mark.parametrize(
    "check", ["late-events", "id-mismatch", "dominant-column", "duplicate-key"]
)
def test_what_no_refit_repairs_remains_whatever_is_shown(check):
    study = honest()
    PLANTS[check][0](study)
    price, said = priced(study, only="time-order")
    assert (check in price.remaining, price.honest) == (True, None)
    assert "honest" not in said.lower()


@pytest.mark.parametrize("check", ["entity-overlap", "target-copy", "duplicate-rows"])
def test_what_a_refit_repairs_does_not_remain(check):
    study = honest() | {"claim": "new-entities"}
    PLANTS[check][0](study)
    assert priced(study)[0].remaining == ()


def test_a_column_with_a_minor_leak_is_refitted_and_stays_in_the_model():
    study = honest()
    rows = study["data"]
    rows["a"] = (rows.a - rows.a.mean()) / rows.a.std()
    price, _ = priced(study)
    assert price.repaired.value == pytest.approx(price.reported.value)
    assert (price.remaining, price.steps[1].rebuilt) == ((), ("a",))


def test_with_no_features_there_is_no_price():
    report = knowable.audit(
        pd.DataFrame({"id": range(99), "y": [0, 1, 1] * 33}), entity="id", target="y", price=True
    )
    assert (report.price, "no feature" in str(report)) == (None, True)


def test_each_leak_has_its_own_cost_though_another_would_hide_it():
    study = honest()
    rows = study["data"]
    rows["d"], rows["e"], rows["f"] = (
        rows.y + rows.d * 0.8,
        rows.y + rows.e * 0.1,
        rows.y + rows.f * 0.35,
    )
    study["columns"] |= dict.fromkeys("def", "after")
    model = LogisticRegression(C=100)
    report = knowable.audit(**study, estimator=model)
    train, test = rows[rows.split == "train"], rows[rows.split == "test"]

    def auc(*columns):
        fitted = model.fit(train[[*"abc", *columns]], train.y)
        return roc_auc_score(test.y, fitted.predict_proba(test[[*"abc", *columns]])[:, 1])

    leaks = [finding for finding in report.findings if finding.verdict == "violation"]
    assert [finding.columns for finding in leaks] == [("e",), ("f",), ("d",)]
    for finding in leaks:
        cost = finding.cost.estimate
        assert cost.value == pytest.approx(auc(*finding.columns) - auc(), abs=0.002)
        assert 0 < cost.low < cost.value < cost.high
    assert report.to_dict()["findings"][0]["cost"]["value"] == leaks[0].cost.estimate.value


def test_late_features_are_priced_as_they_stood(tmp_path):
    knowable.demo(tmp_path)
    stays, twin = (pd.read_csv(tmp_path / f"{name}-stays.csv") for name in ("leaky", "repaired"))
    model = LogisticRegression(max_iter=1000)
    price = knowable.audit(tmp_path / "leaky.toml", source=stays, estimator=model).price
    features, tested = twin[["age", "weight", "n_labs", "n_lactate"]], stays.split == "test"
    fitted = model.fit(features[~tested], twin.readmitted[~tested])
    as_they_stood = roc_auc_score(
        twin.readmitted[tested], fitted.predict_proba(features[tested])[:, 1]
    )
    assert price.steps[1].estimate.value == pytest.approx(as_they_stood)
    assert price.honest


@pytest.mark.parametrize("fitted_on", ["all", "train"])
def test_an_encoding_is_fitted_in_each_fold(fitted_on):
    """The labels mean nothing. An encoding of the old training rows knows those of the new folds."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"shop": rng.integers(0, 300, 1200), "who": rng.integers(0, 500, 1200)})
    rows = rows.assign(
        y=rng.integers(0, 2, 1200), split=rng.choice(["train", "train", "test"], 1200)
    )
    rows["x"] = rng.normal(size=1200)
    seen = rows if fitted_on == "all" else rows[rows.split == "train"]
    rows["rate"] = rows.shop.map(seen.groupby("shop").y.mean()).fillna(seen.y.mean())
    study = {"target": "y", "entity": "who", "split": "split", "claim": "new-entities"}
    repaired = knowable.audit(rows, **study, estimator=LogisticRegression()).price.repaired
    assert repaired.value < 0.55


def test_the_last_known_value_is_a_baseline():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"shop": np.repeat(range(4), 100), "x": rng.normal(size=400)})
    rows["day"] = np.tile(pd.date_range("2020-01-01", periods=100), 4)
    rows["y"] = rng.normal(size=(4, 100)).cumsum(axis=1).ravel()
    rows["split"] = pd.cut(rows.index % 100, [-1, 69, 79, 99], labels=["train", "excluded", "test"])
    study = {"entity": "shop", "time": "day", "target": "y", "split": "split", "horizon": "3d"}
    report = knowable.audit(
        rows.sample(frac=1), **study, claim="later-times", price=True, metric="mae"
    )
    errors = (rows.y - rows.groupby("shop").y.shift(3))[rows.split == "test"].abs()
    assert report.price.last_value.value == pytest.approx(errors.mean())
    assert "Repeating the last known value does better" in str(report)


@pytest.mark.parametrize(
    ("numbers", "printed"),
    [
        ((0, -0.0002, 0.0002), "0.000 (0.000 to 0.000)"),
        ((-3e-7, None, None), "0.000"),
        ((0.00012, 0.0001, 0.00015), "0.00012 (0.00010 to 0.00015)"),
    ],
)
def test_figures_near_zero(numbers, printed):
    assert in_words(Estimate(*numbers)) == printed


def test_the_page_and_the_write_up_lead_with_the_price(tmp_path):
    knowable.demo(tmp_path)
    lactate = {"from": "labs", "aggregate": "count", "where": {"test": "lactate"}}
    columns = {"age": "before", "weight": "before", "n_labs": "before", "n_lactate": lactate}
    report = knowable.audit(
        tmp_path / "leaky.toml", columns=columns, estimator=LogisticRegression(max_iter=999)
    )
    page, write_up = report.to_html(), report.to_markdown()
    assert re.findall("<h2>(.*)</h2>", page)[0] == "What the leaks are worth"
    assert re.findall("^## (.*)", write_up, re.MULTILINE)[0] == "The honest score"
    stays = pd.read_csv(tmp_path / "leaky-stays.csv").query("split == 'test'")
    for output in (page, write_up):
        assert "With your LogisticRegression" in output
        assert f"test ({len(stays)} rows, {stays.readmitted.sum()} positive)" in output
        assert "(hidden)" not in output
    assert page.count("<article") == 2
    assert "the count of `labs` with `test` = `lactate`" in write_up

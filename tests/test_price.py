import json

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
    assert "With knowable's boosted trees: reported AUC" in said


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


def test_a_column_with_a_minor_leak_stays_in_the_model():
    study = honest()
    rows = study["data"]
    rows["a"] = (rows.a - rows.a.mean()) / rows.a.std()
    price, _ = priced(study)
    assert (price.repaired, price.remaining) == (price.reported, ("future-derived",))


def test_with_no_features_there_is_no_price():
    report = knowable.audit(
        pd.DataFrame({"id": range(99), "y": [0, 1, 1] * 33}), entity="id", target="y", price=True
    )
    assert (report.price, "no feature" in str(report)) == (None, True)

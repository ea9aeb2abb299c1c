"""The price scores each external set apart, and takes a matrix as it came."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import knowable

FEATURES = list("abcdefghij")
KEYS = {"target": "y", "entity": "patient", "split": "side", "claim": "new-entities"}


def visits(shared):
    """Labels mean nothing. With `shared`, the patients of `external_a` are in training too."""
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(400), 3)
    frame = pd.DataFrame(rng.normal(size=(400, 10))[patient], columns=FEATURES)
    frame += rng.normal(scale=0.02, size=frame.shape)
    side = np.array(["train", "train", "test", "external_a", "external_b"])[patient % 5]
    if shared:
        side[(side == "external_a") & (np.arange(1200) % 3 == 0)] = "train"
    return frame.assign(patient=patient, y=rng.integers(0, 2, 400)[patient], side=side)


def auc(training, held_out):
    model = KNeighborsClassifier(1).fit(training[FEATURES], training.y)
    return roc_auc_score(held_out.y, model.predict_proba(held_out[FEATURES])[:, 1])


@pytest.mark.parametrize("shared", [False, True])
def test_each_external_set_is_scored_apart(shared):
    frame = visits(shared)
    sides = dict(list(frame.groupby("side")))
    report = knowable.audit(frame, estimator=KNeighborsClassifier(1), **KEYS)
    price, train = report.price, sides["train"]
    assert price.reported.value == pytest.approx(auc(train, sides["test"]))
    assert [one.name for one in price.external] == ["external_a", "external_b"]
    strangers = train[~train.patient.isin(sides["external_a"].patient)]
    for one in price.external:
        assert one.reported.value == pytest.approx(auc(train, sides[one.name]))
        assert one.repaired.value == pytest.approx(auc(strangers, sides[one.name]))
    assert (price.external[0].reported.value > 0.9) == shared
    assert "On each external set" in str(report)
    assert report.to_dict()["price"]["external"][1]["name"] == "external_b"


def test_with_no_internal_test_set_the_price_is_the_external_one():
    frame = visits(shared=True).query("side in ('train', 'external_a')")
    train, external = frame[frame.side == "train"], frame[frame.side != "train"]
    price = knowable.audit(frame, estimator=KNeighborsClassifier(1), **KEYS).price
    assert price.reported.value == pytest.approx(auc(train, external))
    strangers = train[~train.patient.isin(external.patient)]
    assert price.repaired.value == pytest.approx(auc(strangers, external))


def test_new_sites_are_priced_by_leaving_each_site_out():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(7), 100)
    frame = pd.DataFrame(
        rng.normal(size=(700, 10)) + 3 * rng.normal(size=(7, 10))[site], columns=FEATURES
    )
    frame = frame.assign(site=site, y=rng.random(700) < np.where(site % 2, 0.8, 0.2))
    keys = {"target": "y", "site": "site", "claim": "new-sites"}
    price = knowable.audit(frame, estimator=KNeighborsClassifier(1), **keys).price
    by_site = [auc(frame[site != one], frame[site == one]) for one in range(7)]
    assert sorted(price.steps[-1].folds) == pytest.approx(sorted(by_site))
    assert price.repaired.value == pytest.approx(np.mean(by_site))


def test_sites_with_different_shares_of_cases_do_not_hide_a_true_effect():
    rng = np.random.default_rng(0)
    site, age = np.repeat(np.arange(3), 500), rng.normal(size=1500)
    y = 0.4 * age + np.array([-2, 0, 2])[site] + rng.logistic(size=1500) > 0
    frame = pd.DataFrame({"age": age, "site": site, "y": y})
    keys = {"target": "y", "site": "site", "claim": "new-sites"}
    repaired = knowable.audit(frame, estimator=LogisticRegression(), **keys).price.repaired
    within = [roc_auc_score(y[site == one], age[site == one]) for one in range(3)]
    assert 0.5 < repaired.low < repaired.value == pytest.approx(np.mean(within))


def test_an_estimator_gets_a_matrix_with_its_columns_in_place():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 300)
    matrix = np.column_stack([y, rng.normal(size=300), y + rng.normal(size=300)])
    last = make_pipeline(make_column_transformer(("passthrough", [2])), LogisticRegression())
    price = knowable.audit(matrix, y, cv=KFold(3), estimator=last).price
    chances = cross_val_predict(last, matrix, y, cv=KFold(3), method="predict_proba")[:, 1]
    assert price.steps[1].dropped == ("x0",)
    assert price.repaired.value == pytest.approx(roc_auc_score(y, chances))

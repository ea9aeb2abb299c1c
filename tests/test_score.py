import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as oracle

import knowable
from knowable import InputError
from knowable.stats import metrics
from knowable.stats.metrics import METRICS, Predictions

ORACLES = {
    "auc": oracle.roc_auc_score,
    "average-precision": oracle.average_precision_score,
    "accuracy": oracle.accuracy_score,
    "balanced-accuracy": oracle.balanced_accuracy_score,
    "brier": oracle.brier_score_loss,
    "log-loss": oracle.log_loss,
    "r2": oracle.r2_score,
    "rmse": oracle.root_mean_squared_error,
    "mae": oracle.mean_absolute_error,
    "sensitivity": oracle.recall_score,
    "specificity": partial(oracle.recall_score, pos_label=0),
    "precision": oracle.precision_score,
    "npv": partial(oracle.precision_score, pos_label=0),
    "f1": oracle.f1_score,
}


def tied(seed, rows=150, clusters=12):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, rows).astype(float)
    predicted = (0.25 * y + rng.uniform(0.1, 0.6, rows)).round(1)
    return Predictions(
        y, predicted, rng.uniform(0.2, 2, rows), rng.integers(0, clusters, rows), clusters
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", ORACLES)
def test_leaving_out_each_cluster_equals_scikit_learn(name, seed):
    p = tied(seed)
    predicted = p.predicted.round() if METRICS[name].reads == "class" else p.predicted
    kept = [p.clusters != out for out in range(p.cluster_count + 1)]
    wanted = [
        ORACLES[name](p.y[rows], predicted[rows], sample_weight=p.weights[rows]) for rows in kept
    ]
    found = METRICS[name].without_each(
        Predictions(p.y, predicted, p.weights, p.clusters, p.cluster_count)
    )
    assert found == pytest.approx(wanted)


def test_the_approximation_for_large_tables(monkeypatch):
    without_each = partial(METRICS["average-precision"].without_each, tied(0, 5000, 500))
    exact = without_each()
    monkeypatch.setattr(metrics, "_EXACT_UP_TO", 0)
    assert without_each() - exact[-1] == pytest.approx(
        exact - exact[-1], abs=0.05 * exact.std() * 4
    )


@pytest.fixture
def slices():
    rng = np.random.default_rng(0)
    who = np.repeat(range(30), rng.integers(5, 60, 30))
    rows = pd.DataFrame({"id": who, "y": who % 2})
    rows["p"] = (
        0.4 + 0.2 * rows.y + rng.normal(0, 0.15, 30)[who] + rng.normal(0, 0.05, len(who))
    ).clip(0.01, 0.99)
    return rows.assign(worse=(rows.p + rng.normal(0, 0.3, len(who))).clip(0, 1))


def test_the_three_ways_of_counting(slices, run, tmp_path):
    slices.to_csv(tmp_path / "p.csv")
    options = ["--target", "y", "--prediction", "p", "--prediction", "worse", "--entity", "id"]
    found = json.loads(run("score", tmp_path / "p.csv", *options, "--format", "json").stdout)
    weights, means = 1 / slices.groupby("id").y.transform("size"), slices.groupby("id").mean()
    assert (found["metric"], found["entities"], len(found["metrics"])) == ("auc", 30, 14)
    row = found["by_row"]
    assert row["value"] == pytest.approx(oracle.roc_auc_score(slices.y, slices.p))
    assert found["by_entity"]["value"] == pytest.approx(
        oracle.roc_auc_score(slices.y, slices.p, sample_weight=weights)
    )
    assert found["aggregated"]["value"] == pytest.approx(oracle.roc_auc_score(means.y, means.p))
    assert row["low"] < row["naive"]["low"] < row["naive"]["high"] < row["high"]
    assert row["design_effect"] > 10
    assert 0 < row["difference"]["low"] < row["value"] - row["against"]["value"]
    assert (
        "how good is it for a typical entity?" in run("score", tmp_path / "p.csv", *options).stdout
    )


def test_a_perfect_score_on_few_entities_is_not_certain(slices):
    auc = knowable.score(
        slices.assign(p=slices.y * 0.5 + 0.2), "p", target="y", entity="id"
    ).metrics[0]
    assert (auc.by_row.estimate.value, round(auc.by_row.estimate.low, 2)) == (1, 0.78)


def test_predicted_classes_and_numbers():
    rows = pd.DataFrame(
        {
            "y": list("abcabc"),
            "p": list("abcaXb"),
            "n": [1.5, 2, 3, 4, 5, 6],
            "m": [1.5, 2, 3, 4, 5, None],
        }
    )
    assert knowable.score(rows, "p", target="y").metrics[0].by_row.estimate.value == pytest.approx(
        4 / 6
    )
    numeric = knowable.score(rows, "m", target="n", metric="mae")
    assert (numeric.rows, numeric.metrics[0].by_row.estimate.value) == (5, 0)
    assert "Left out: 1 row" in str(numeric)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(y=t.y.map({0: "benign", 1: "malignant"})), {}, "--positive"),
        (lambda t: t.assign(p=t.p * 100), {"metric": "brier"}, "between 0 and 1"),
        (lambda t: t.assign(y=1), {}, "fewer than two values"),
        (lambda t: t.assign(id=t.id.where(t.id > 0)), {}, "one entity or many"),
        (lambda t: t, {"metric": "acuracy"}, "Did you mean 'accuracy'"),
    ],
)
def test_what_cannot_be_scored(change, options, message, slices):
    with pytest.raises(InputError, match=message):
        knowable.score(change(slices), "p", target="y", entity="id", **options)


def test_lead_time_runs_from_the_first_alert():
    hours = [(1, 0, 6), (1, 5, 6), (2, 1, 3), (3, 9, 8), (4, None, 8), (5, 2, None)]
    rows = pd.DataFrame(hours, columns=["id", "alert", "onset"])
    for column in ("alert", "onset"):
        rows[column] = pd.Timestamp("2021-01-01 00:30") + pd.to_timedelta(rows[column], "h")
    lead = knowable.score(rows, entity="id", alert_time="alert", outcome_time="onset").to_dict()[
        "lead_time"
    ]
    assert (lead["median"], lead["outcomes"], lead["alerted"], lead["too_late_share"]) == (
        7200,
        4,
        3,
        1 / 3,
    )

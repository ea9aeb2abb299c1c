"""What is made from a leak must go with it, and a new split must bring no leak of its own."""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import knowable


def stays(count=300):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": rng.integers(20, 90, count), "y": rng.integers(0, 2, count)})
    return rows.assign(
        ward=rng.choice(list("NSEW"), count), cost=rng.lognormal(5, 1, count).round(2)
    )


def repaired(rows, *after):
    sorted_as = dict.fromkeys(rows.columns.drop("y"), "before") | dict.fromkeys(after, "after")
    return knowable.repair(rows, target="y", columns=sorted_as)


def test_columns_made_from_a_leak_go_with_it():
    rows = stays()
    made = rows.assign(
        logged=np.log(rows.cost).round(3),
        dear=(rows.cost > 200) * 1,
        band=pd.qcut(rows.cost, 4, labels=["low", "mid", "high", "top"]).astype(str),
        difference=rows.cost - 2 * rows.age,
        ratio=(rows.cost / rows.age).round(4),
    )
    assert list(repaired(made, "cost").examples) == ["age", "y", "ward"]


def test_columns_that_are_merely_like_it_stay():
    rng, rows = np.random.default_rng(1), stays()
    rows["quoted"] = (rows.cost * rng.normal(1, 0.01, len(rows))).round(2)
    rows["ward_rate"] = rows.ward.map({"N": 0.1, "S": 0.4, "E": 0.2, "W": 0.3})
    rows.insert(0, "deposit", rng.uniform(0, 500, len(rows)).round(2))
    rows["total"] = rows.deposit + rows.cost
    kept = repaired(rows, "cost", "total", "ward_rate").examples
    assert list(kept) == ["deposit", "age", "y", "ward", "quoted"]


def test_the_source_of_a_leak_with_gaps_is_in_doubt_and_its_filling_goes():
    rows = stays()
    rows["paid"] = rows.cost.where(rows.age > 50)
    rows["paid_filled"] = rows.paid.fillna(rows.groupby("ward").paid.transform("mean"))
    result = repaired(rows, "paid")
    assert list(result.examples) == ["age", "y", "ward", "cost"]
    assert [finding.columns for finding, _ in result.left] == [("cost",)]


def test_two_earlier_columns_that_give_it_are_in_doubt():
    rows = stays()
    result = repaired(rows.assign(total=rows.cost + rows.age), "total")
    assert result.report["unknowable-column"].columns == ("age", "cost")


def test_a_part_that_was_honest_stays_beside_its_rebuilt_total():
    rng, rows = np.random.default_rng(0), stays()[["y"]].assign(id=range(300), at="2021-06-01")
    labs = pd.DataFrame(
        {"id": rng.integers(0, 300, 3000), "test": rng.choice(["sodium", "lactate"], 3000)}
    )
    is_late = (labs.test == "lactate") & (rng.random(3000) < 0.3)
    labs["drawn"] = np.where(is_late, "2021-06-01", "2021-05-20")
    counts = pd.crosstab(labs.id, labs.test).reindex(rows.id, fill_value=0).to_numpy()
    rows = rows.assign(n_labs=counts.sum(axis=1), n_lactate=counts[:, 0], n_sodium=counts[:, 1])
    rows["scaled"] = rows.n_labs / 7
    events = {"labs": {"source": labs, "time": "drawn", "role": "history"}}
    result = knowable.repair(rows, entity="id", time="at", target="y", events=events)
    assert list(result.examples) == list(rows)
    timely = (~is_late).groupby(labs.id).sum().reindex(rows.id, fill_value=0)
    np.testing.assert_allclose(result.examples.scaled, timely / 7, atol=1e-4)
    assert result.report.verdict == "clear"


def visits(rng, count=900):
    rows = pd.DataFrame(rng.normal(size=(count, 6))).add_prefix("x")
    return rows.assign(
        who=rng.integers(0, count // 2, count), split=rng.choice(["train", "train", "test"], count)
    )


STUDY = {"target": "y", "entity": "who", "split": "split", "claim": "new-entities"}


def test_any_encoding_of_the_old_training_rows_is_left_out():
    rng = np.random.default_rng(0)
    rows = visits(rng).assign(shop=rng.integers(0, 200, 900), y=rng.integers(0, 2, 900))
    seen = rows[rows.split == "train"].groupby("shop").y
    odds = (seen.sum() + 0.5) / (seen.count() - seen.sum() + 0.5)
    rows["evidence"] = rows.shop.map(np.log(odds)).fillna(0)
    rows["grade"] = (rows.y + rng.normal(size=900)).round(1)
    assert list(knowable.repair(rows, **STUDY).examples) == list(rows.drop(columns="evidence"))
    price = knowable.audit(
        rows.drop(columns="grade"), **STUDY, estimator=LogisticRegression()
    ).price
    assert price.repaired.value < 0.56


@pytest.mark.parametrize("declared", [STUDY, {"target": "y", "ignore": ["who", "split"]}])
def test_honest_oversampling_is_not_carried_into_new_folds(declared):
    rng = np.random.default_rng(0)
    rows = visits(rng).assign(y=(rng.random(900) < 0.15) * 1)
    train = rows[rows.split == "train"]
    features, labels = SMOTE(random_state=0).fit_resample(train.filter(like="x"), train.y)
    made = features.assign(y=labels, split="train", who=1000 + features.index)[len(train) :]
    rows = pd.concat([rows, made], ignore_index=True)
    price = knowable.audit(rows, **declared, estimator=KNeighborsClassifier()).price
    assert price.repaired.value < 0.58

"""Features made with pandas, which is the oracle for each formula."""

import numpy as np
import pandas as pd
import pytest

import knowable


def panel(people, days):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": np.repeat(range(people), days), "day": np.tile(range(days), people)})
    rows["x"] = rng.normal(5, 2, len(rows)).round(3)
    rows["y"] = rng.integers(0, 2, len(rows))
    rows["shop"] = rng.choice(list("ABCDEFGHIJKL"), len(rows))
    rows["split"] = np.where(rows.day < 0.7 * days, "train", "test")
    return rows.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rows.day, "D"))


def within(rows, function, column="x"):
    return rows.groupby("id")[column].transform(function)


def z(values, fitted):
    return (values - fitted.mean()) / fitted.std()


def encoded(rows, fitted, weight=0):
    by = fitted.groupby("shop").y
    return rows.shop.map((by.sum() + weight * fitted.y.mean()) / (by.size() + weight))


def train(rows):
    return rows[rows.split == "train"]


LEAKY = {
    "centred moving average of `x` over 5 rows": lambda t: within(
        t, lambda x: x.rolling(5, center=True).mean()
    ),
    "centred moving average of `x` over 4 rows": lambda t: within(
        t, lambda x: x.rolling(4, center=True, min_periods=1).mean()
    ).round(3),
    "centred moving standard deviation": lambda t: within(
        t, lambda x: x.rolling(7, center=True).std()
    ),
    "centred moving median": lambda t: within(t, lambda x: x.rolling(3, center=True).median()),
    "forward moving maximum": lambda t: within(t, lambda x: x.rolling(3).max().shift(-3)),
    "forward moving sum": lambda t: within(t, lambda x: x.rolling(3).sum().shift(-2).fillna(0)),
    "lead: `x` 2 rows later": lambda t: within(t, lambda x: x.shift(-2)),
    "lead: `y` 1 row later": lambda t: within(t, lambda y: y.shift(-1), "y"),
    "lead: `day`": lambda t: within(t, lambda day: day.shift(-1), "day"),
    "lag: `y` 2 rows earlier": lambda t: within(t, lambda y: y.shift(2), "y"),
    "trailing moving average of `y`": lambda t: within(t, lambda y: y.rolling(3).mean(), "y"),
    "z-score over the whole sample": lambda t: z(t.x, t.x).round(4),
    "z-score over all rows of the same `id`": lambda t: within(t, lambda x: z(x, x)),
    "a target encoding: the mean of `y` over all rows with the same `shop`": lambda t: encoded(
        t, t
    ),
    "smoothed with weight 20": lambda t: encoded(t, t, 20),
    "leave-one-out": lambda t: t.groupby("shop").y.transform(
        lambda y: (y.sum() - y) / (len(y) - 1)
    ),
}
HONEST = {
    "trailing": lambda t: within(t, lambda x: x.rolling(5).mean()),
    "trailing, shifted": lambda t: within(t, lambda x: x.rolling(3).max().shift(1)),
    "lag": lambda t: within(t, lambda x: x.shift(1)),
    "lag, filled": lambda t: within(t, lambda x: x.shift(2).fillna(0)),
    "old label": lambda t: within(t, lambda y: y.shift(3), "y"),
    "old labels": lambda t: within(t, lambda y: y.shift(3).rolling(4).mean(), "y"),
    "scaled on training": lambda t: z(t.x, train(t).x),
    "encoded on training": lambda t: encoded(t, train(t)),
    "weekday": lambda t: t.day.dt.day_of_week,
}


def audit(rows, **study):
    roles = {"entity": "id", "time": "day", "target": "y", "split": "split", "horizon": "3d"}
    shuffled = rows.sample(frac=1, random_state=0)
    return knowable.audit(shuffled, **roles | study, only="future-derived")["future-derived"]


@pytest.mark.parametrize("formula", LEAKY)
def test_the_formula_is_named(formula):
    rows = panel(30, 20)
    finding = audit(rows.assign(f=LEAKY[formula](rows)))
    assert (finding.verdict, finding.columns) == ("violation", ("f",))
    assert formula in finding.message


@pytest.mark.parametrize("shape", [(30, 20), (1, 900)])
@pytest.mark.parametrize("complete", [False, True])
def test_honest_features_are_clear_all_together(shape, complete):
    rows = panel(*shape)
    rows = rows.assign(**{f"f{at}": make(rows) for at, make in enumerate(HONEST.values())})
    finding = audit(rows.dropna() if complete else rows)
    assert finding.verdict == "clear", finding.message


def test_a_long_window_on_one_series_with_its_ends_dropped():
    rows = panel(1, 900)
    finding = audit(rows.assign(f=rows.x.rolling(101, center=True).mean()).dropna(), entity=None)
    assert "over 101 rows, from t-50 to t+50" in finding.message


@pytest.mark.parametrize(("name", "verdict"), [("x_next", "violation"), ("f", "suspect")])
def test_with_its_ends_dropped_a_lead_might_be_the_source_of_a_lag(name, verdict):
    rows = panel(1, 200)
    assert audit(rows.assign(**{name: rows.x.shift(-1)}).dropna()).verdict == verdict


def test_the_source_need_not_be_in_the_table():
    rows = panel(30, 20)
    assert audit(rows.assign(x=z(rows.x, rows.x))).verdict == "violation"
    assert audit(rows.assign(shop=encoded(rows, rows))).verdict == "violation"


def test_with_nothing_held_out_it_is_no_proof():
    rows = panel(30, 20)
    assert audit(rows.assign(f=encoded(rows, rows)), time=None, split=None).verdict == "suspect"


@pytest.mark.parametrize("dropped", [1, 8, 80])
@pytest.mark.parametrize("offset", [-1, 1])
def test_rows_dropped_after_the_feature_was_made(dropped, offset):
    rng = np.random.default_rng(dropped)
    rows = pd.DataFrame({"shop": np.repeat(range(20), 80), "day": np.tile(range(80), 20)})
    rows["sales"] = rng.normal(size=len(rows))
    rows["f"] = rows.groupby("shop").sales.transform(
        lambda s: s.shift(offset).rolling(3, center=True).mean()
    )
    rows = rows.drop(index=rng.choice(len(rows), dropped, replace=False))
    verdict = knowable.audit(rows, entity="shop", time="day", only="future-derived").verdict
    assert verdict == ("clear" if offset > 0 else "suspect" if dropped == 80 else "violation")


def test_a_lag_does_not_hide_the_difference_that_completes_it():
    rows = pd.DataFrame(
        {"day": range(500), "y": np.random.default_rng(0).normal(size=500).cumsum()}
    )
    rows = rows.assign(lag=rows.y.shift(), change=rows.y.diff())
    found = knowable.audit(rows, target="y", time="day", only="target-arithmetic")
    assert found["target-arithmetic"].columns == ("change",)

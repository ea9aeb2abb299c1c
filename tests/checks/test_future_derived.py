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
    assert verdict == ("clear" if offset > 0 else "suspect")


def test_a_lag_does_not_hide_the_difference_that_completes_it():
    rows = pd.DataFrame(
        {"day": range(500), "y": np.random.default_rng(0).normal(size=500).cumsum()}
    )
    rows = rows.assign(lag=rows.y.shift(), change=rows.y.diff())
    found = knowable.audit(rows, target="y", time="day", only="target-arithmetic")
    assert found["target-arithmetic"].columns == ("change",)


def findings(rows, **study):
    roles = {"entity": "id", "time": "day", "target": "y"}
    return knowable.audit(rows, **roles | study, only="future-derived").findings


@pytest.mark.parametrize(
    "formula",
    [
        "lead: `y` 1 row later",
        "lead: `x` 2 rows later",
        "forward moving sum",
        "smoothed with weight 20",
        "z-score over the whole sample",
        "z-score over all rows of the same `id`",
    ],
)
@pytest.mark.parametrize("odd", [3, 208, 411])
def test_one_odd_cell_leaves_a_suspect(formula, odd):
    rows = panel(30, 20)
    rows["f"] = LEAKY[formula](rows).fillna(0)
    rows.loc[odd, "f"] = abs(1 - rows.f[odd]) + 0.03 * ("smoothed" in formula)
    finding = audit(rows)
    assert (finding.verdict, finding.columns) == ("suspect", ("f",))
    assert 500 < finding.counts["compared"] <= 600


@pytest.mark.parametrize("ahead", [0, 1])
@pytest.mark.parametrize(("prevalence", "sensitivity"), [(0.04, 0.96), (0.5, 0.98)])
def test_a_strong_predictor_is_no_formula(ahead, prevalence, sensitivity):
    rows, rng = panel(150, 20), np.random.default_rng(1)
    rows["y"] = (rng.random(len(rows)) < prevalence).astype(int)
    foreseen = rows.groupby("id").y.shift(-ahead).fillna(0)
    rows["alarm"] = rng.random(len(rows)) < np.where(foreseen, sensitivity, 0.003)
    assert audit(rows).verdict == audit(rows.astype({"alarm": int})).verdict == "clear"


def test_a_plan_that_usually_comes_true_is_no_lead():
    rows, rng = panel(30, 20), np.random.default_rng(1)
    kept = rows.groupby("id").x.shift(-1).where(rng.random(len(rows)) < 0.85)
    assert audit(rows.assign(planned=kept.fillna(rows.x + 1))).verdict == "clear"


def persistent():
    rows = panel(40, 50)
    flips = np.random.default_rng(2).random(len(rows)) < 0.015
    return rows.assign(state=pd.Series(flips).groupby(rows.id).cumsum() % 2)


def test_a_state_that_persists_is_not_its_own_future():
    rows = persistent()
    assert audit(rows.assign(y=rows.groupby("id").state.transform("last"))).verdict == "clear"


def test_a_near_match_to_the_past_does_not_excuse_an_exact_lead():
    rows = persistent()
    finding = audit(rows.assign(f=rows.groupby("id").state.shift(-1)))
    assert (finding.verdict, finding.columns) == ("violation", ("f",))


def test_two_steps_are_not_a_shift_of_each_other():
    rows = panel(1, 300)
    steps = {"y": (rows.index >= 160).astype(int), "policy": (rows.index >= 150).astype(int)}
    assert audit(rows.assign(**steps)).verdict == "clear"


def test_two_leads_do_not_excuse_each_other():
    rows = panel(30, 20)
    lead = rows.groupby("id").x.shift(-1)
    found = findings(rows.assign(f=lead, g=lead))
    assert {f.columns for f in found if f.verdict == "violation"} == {("f",), ("g",)}
    assert audit(rows.assign(f=lead.fillna(0), g=lead.fillna(0))).verdict == "suspect"


def test_the_lead_of_a_true_or_false_column():
    rows = panel(30, 20).assign(open=lambda t: t.x > 5).drop(columns="x")
    lead = rows.groupby("id").open.shift(-1).astype("boolean")
    assert audit(rows.assign(f=lead)).verdict == "violation"


@pytest.mark.parametrize("constant", [False, True])
def test_a_copy_of_the_target_is_left_to_its_own_check(constant):
    rows = panel(60, 10)
    rows["y"] = rows.id % 2 if constant else rows.y
    assert audit(rows.assign(f=rows.y)).verdict == "clear"


STORED = {
    "as computed": lambda x: x,
    "to decimals": lambda x: x.round(1),
    "to whole numbers": lambda x: x.round(),
    "rounded down": np.floor,
    "to significant digits": lambda x: x.map(lambda value: float(f"{value:.3g}")),
    "as float32": lambda x: x.astype("float32"),
}


@pytest.mark.parametrize("stored", STORED)
@pytest.mark.parametrize(("centred", "verdict"), [(True, "violation"), (False, "clear")])
def test_rounding_and_one_huge_entity_change_no_verdict(stored, centred, verdict):
    rows = panel(30, 20)
    rows["x"] = (rows.x * np.where(rows.id == 4, 2e7, 20)).round(2)
    mean = within(rows, lambda x: x.rolling(3, center=centred).mean())
    assert audit(rows.assign(f=STORED[stored](mean))).verdict == verdict


def test_a_source_that_was_rounded_afterwards():
    rows = panel(30, 20)
    rows["f"] = within(rows, lambda x: x.rolling(3, center=True).mean())
    assert audit(rows.assign(x=rows.x.round(1))).verdict == "violation"


def test_a_value_one_step_away_is_another_value():
    rows = panel(30, 20).assign(x=lambda t: t.x.round(1))
    steps = np.random.default_rng(1).choice([-0.1, 0, 0.1], len(rows))
    forecast = (rows.groupby("id").x.shift(-1).fillna(5) + steps).round(1)
    assert audit(rows.assign(f=forecast)).verdict == "clear"


@pytest.mark.parametrize(
    ("make", "severity"),
    [
        (lambda t: z(t.x, t.x), "minor"),
        (lambda t: within(t, lambda x: z(x, x)), "major"),
        (lambda t: z(t.y, t.y), "major"),
        (lambda t: encoded(t, t), "major"),
    ],
)
def test_only_a_scaler_that_cannot_carry_labels_is_minor(make, severity):
    rows = panel(30, 20)
    finding = audit(rows.assign(f=make(rows)))
    assert (finding.verdict, finding.severity) == ("violation", severity)


def test_an_encoding_cannot_read_labels_that_are_not_there():
    rows = panel(30, 20)
    rows = rows.assign(f=encoded(rows, train(rows)), y=rows.y.where(rows.split == "train"))
    assert audit(rows).verdict == "clear"


def test_clear_says_what_was_compared_and_nothing_to_try_is_skipped():
    assert audit(panel(30, 20)).counts["compared"] == 600
    assert audit(panel(2, 5)).verdict == "skipped"
    assert audit(panel(30, 20).drop(columns="x")).verdict == "skipped"


def test_the_past_of_a_lead_is_no_excuse_unless_it_reaches_the_present():
    rows = panel(30, 20)
    rows["lead"] = rows.groupby("id").x.shift(-3)
    rows["ahead"] = within(rows, lambda x: x.rolling(2, min_periods=1).sum(), "lead").fillna(0)
    rows["behind"] = rows.groupby("id").lead.shift(3)
    found = findings(rows)
    assert {f.columns for f in found if f.verdict == "violation"} == {("lead",), ("ahead",)}


def test_a_source_is_not_convicted_by_its_own_trailing_maximum():
    rows = panel(1, 600).assign(x=np.repeat(np.random.default_rng(0).permutation(100), 6))
    assert audit(rows.assign(f=rows.x.rolling(3).max())).verdict == "clear"


def test_a_window_ahead_over_a_lag_may_still_lie_in_the_past():
    rows = panel(30, 20)
    rows["lag"] = rows.groupby("id").x.shift(14)
    rows["f"] = within(rows, lambda x: x.rolling(3).max().shift(13))
    assert audit(rows).verdict == "clear"


def test_a_lead_that_starts_late_in_a_long_table():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"t": pd.date_range("2000-01-01", periods=20_000, freq="h"), "x": rng.normal(size=20_000)}
    )
    rows = rows.assign(
        ahead=rows.x.shift(-2).where(rows.index > 15_000),
        past=rows.x.shift(2).where(rows.index > 15_000),
    )
    report = knowable.audit(rows, time="t", only="future-derived")
    assert [(one.verdict, one.columns) for one in report.findings] == [("violation", ("ahead",))]

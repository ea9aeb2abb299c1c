"""Equalities that do not show which column came first, and what settles it."""

import numpy as np
import pandas as pd
import pytest

import knowable

ROLES = {"entity": "id", "time": "day", "target": "y", "split": "split"}


def findings(rows, **study):
    shuffled = rows.sample(frac=1, random_state=0)
    return knowable.audit(shuffled, **ROLES | study, only="future-derived").findings


def verdicts(rows, **study):
    found = findings(rows, **study)
    return {name: one.verdict for one in found if one.needs_attention for name in one.columns}


def loans():
    rng = np.random.default_rng(0)
    lengths = rng.choice([6, 9, 12, 18], 60)
    rows = pd.DataFrame({"id": np.repeat(range(60), lengths)})
    paid, length = rows.groupby("id").cumcount(), lengths[rows.id]
    rows["day"] = pd.date_range("2020-01-01", periods=18, freq="MS")[paid]
    rows["balance"] = (rng.integers(20, 200, 60)[rows.id] * 100 * (1 - paid / length)).round(2)
    rows["spent"] = rng.gamma(3, 20, len(rows)).round(2)
    rows["y"] = rng.integers(0, 2, len(rows))
    return rows.assign(split=np.where(paid < 8, "train", "test"))


def test_what_a_plan_could_have_fixed_is_a_suspect_until_it_is_sorted():
    rows = loans()
    by_loan = rows.groupby("id")
    rows = rows.assign(length=by_loan.y.transform("size"), due=by_loan.balance.transform("min"))
    assert verdicts(rows) == {"length": "suspect", "due": "suspect"}
    assert all("fixed in advance" in finding.message for finding in findings(rows))
    assert not verdicts(rows, columns={"length": "before", "due": "before"})


def test_a_name_or_a_noisy_source_shows_an_aggregate_however_it_is_sorted():
    rows = loans()
    by_loan = rows.groupby("id")
    rows = rows.assign(n_rows=by_loan.y.transform("size"), f=by_loan.spent.transform("min"))
    sorted_as = {"n_rows": "before", "f": "before"}
    assert verdicts(rows, columns=sorted_as) == {"n_rows": "violation", "f": "violation"}


def shifted(**shifts):
    """Shifts of one series, without the rows on which any of them is empty."""
    rng = np.random.default_rng(0)
    x = pd.Series(rng.normal(50, 5, 300).round(2))
    rows = pd.DataFrame({name: x.shift(shift) for name, shift in shifts.items()})
    rows = rows.assign(
        id=1, day=pd.date_range("2020-01-01", periods=300), y=rng.integers(0, 2, 300)
    )
    return rows.assign(split=np.where(rows.index < 200, "train", "test")).dropna()


@pytest.mark.parametrize(
    "shifts",
    [
        {"reading": -1, "level": 0},
        {"x0": 3, "x1": 2, "x2": 1, "x3": 0},
        {"x0": 0, "x1": 1, "x2": 2, "x3": 3},
        {"x_2": 2, "x_1": 1, "x": 0},
    ],
)
def test_a_shift_that_is_taken_for_a_lag_is_said_in_the_clear_finding(shifts):
    (finding,) = findings(shifted(**shifts))
    assert finding.verdict == "clear"
    assert f"`{min(shifts, key=shifts.get)}` equals a lead" in finding.message


def test_a_period_opens_where_the_last_one_closed():
    (finding,) = findings(shifted(opening_stock=1, closing_stock=0))
    assert finding.verdict == "clear"
    assert "lead" not in finding.message


@pytest.mark.parametrize(
    "shifts",
    [
        {"x": 0, "x_1": -1, "x_2": -2, "x_3": -3},
        {"x1": 2, "x2": 1, "x3": 0, "f": -1},
        {"t+0": 0, "t+1": -1, "t+2": -2},
        {"x_b": -1, "x": 0},
        {"open": 1, "close": 0, "f": -1},
    ],
)
def test_a_lead_beside_numbered_or_paired_columns_is_not_lost(shifts):
    assert min(shifts, key=shifts.get) in verdicts(shifted(**shifts))


def test_a_numbered_column_that_is_later_than_the_target_is_a_violation():
    rows = shifted(x0=2, x1=1, x2=-1, level=0)
    assert verdicts(rows.assign(y=rows.level).drop(columns="level")) == {"x2": "violation"}


def test_tomorrows_holiday_is_known_and_that_of_the_next_visit_is_not():
    rows = shifted(x=0)
    rows["holiday"] = (rows.pop("x") > 55).astype(int)
    assert not verdicts(rows.assign(eve=rows.holiday.shift(-1)))
    visits = rows.sample(frac=0.4, random_state=0).sort_index()
    assert verdicts(visits.assign(f=visits.holiday.shift(-1))) == {"f": "violation"}


def averages(statistic):
    """A centred and a trailing window of one size, which are each other's shifts."""
    rows = shifted(price=0)
    rows["smooth"] = rows.price.rolling(7, center=True).agg(statistic)
    return rows.assign(recent=rows.price.rolling(7).agg(statistic))


@pytest.mark.parametrize("statistic", ["mean", "median"])
@pytest.mark.parametrize("complete", [False, True])
def test_a_centred_window_is_named_and_not_its_shift_of_a_trailing_one(statistic, complete):
    rows = averages(statistic)
    (finding,) = findings(rows.dropna() if complete else rows)
    assert (finding.verdict, finding.columns) == ("violation", ("smooth",))
    assert "of `price` over 7 rows, from t-3 to t+3" in finding.message


def test_a_centred_window_beside_a_trailing_one_is_rebuilt():
    rows = averages("mean")
    repaired = knowable.repair(rows, **ROLES).examples
    np.testing.assert_allclose(repaired.smooth[6:], rows.recent[6:])


def test_a_lag_of_an_average_of_open_labels_is_found_too():
    rows = shifted(x=0)
    rows["y"] = rows.pop("x")
    rows["f"] = rows.y.shift(1).rolling(4).mean()
    found = verdicts(rows.assign(g=rows.f.shift(1)), horizon="5d")
    assert found == {"f": "violation", "g": "violation"}


def test_a_trailing_average_beside_its_lag_and_that_of_its_source_is_no_violation():
    x = shifted(x=0)
    rows = x.assign(lag1=x.x.shift(1), average=x.x.rolling(7).mean()).drop(columns="x")
    rows = rows.assign(average_lag=rows.average.shift(1)).dropna()
    # It ends at the present value, which is no column, and so may not be known.
    assert verdicts(rows) == {"average": "suspect"}
    assert not verdicts(rows.assign(x=x.x))


@pytest.mark.parametrize(
    ("name", "lag", "ends_at", "verdict"),
    [
        ("sales_lag3", 3, -1, None),
        ("sales_lag3", 3, 0, "suspect"),
        ("sales_lag3", 3, 2, "violation"),
        ("lag_1", 1, 0, "suspect"),
        ("prev_sales", 1, 0, "suspect"),
        ("sales_lag_24h", 1, 3, "suspect"),
        ("sales_shift_7", 7, -1, None),
        ("sales_t-2", 2, -1, None),
        ("sales_t-2", 2, 1, "violation"),
        ("sales_last_week", 7, -1, "suspect"),
        ("night_shift_sales", 1, 0, "violation"),
        ("visitors", 1, 0, "violation"),
    ],
)
def test_a_window_over_a_lag_is_judged_by_where_it_ends_in_the_series(name, lag, ends_at, verdict):
    window = {f"x{shift}": shift for shift in range(-ends_at, 7 - ends_at)}
    rows = shifted(**{name: lag}, **window)
    rows = rows.assign(average=rows[list(window)].mean(axis=1)).drop(columns=list(window))
    assert verdicts(rows).get("average") == verdict
    if verdict == "suspect":
        assert not verdicts(rows, columns={"average": "before"})


def test_a_window_that_is_empty_at_the_end_reads_ahead_whatever_its_source_is_called():
    rows = shifted(sales_lag3=3)
    rows["average"] = rows.sales_lag3.rolling(5, center=True).mean()
    assert verdicts(rows) == {"average": "violation"}


def sales_and(lags, compute, *, keeps_sales=False):
    """Lags of the sales, and a feature that is computed from the sales, on the complete rows."""
    rows = shifted(sales=0, **lags)
    rows["f"] = compute(rows.sales)
    return (rows if keeps_sales else rows.drop(columns="sales")).dropna()


@pytest.mark.parametrize("lags", [(7, 14), (2, 3), (1, 2, 7), (7, 14, 28)])
@pytest.mark.parametrize(("shift", "verdict"), [(1, None), (0, "suspect"), (-2, "violation")])
def test_several_lags_show_no_more_of_their_series_than_one(lags, shift, verdict):
    named = {f"sales_lag{lag}": lag for lag in lags}
    rows = sales_and(named, lambda sales: sales.rolling(7).mean().shift(shift))
    assert verdicts(rows) == ({"f": verdict} if verdict else {})


@pytest.mark.parametrize("lag", [1, 3])
@pytest.mark.parametrize(("shift", "verdict"), [(1, None), (0, "suspect"), (-2, "violation")])
def test_a_filter_of_a_lag_is_judged_as_a_window_is(lag, shift, verdict):
    rows = sales_and({f"sales_lag{lag}": lag}, lambda sales: sales.ewm(span=7).mean().shift(shift))
    assert verdicts(rows) == ({"f": verdict} if verdict else {})


def test_a_lag_among_weekly_rows_may_count_days():
    rows = sales_and({"sales_lag7": 1}, lambda sales: sales.rolling(4).mean().shift(-2))
    rows["day"] = rows.day.min() + 7 * (rows.day - rows.day.min())
    assert verdicts(rows) == {"f": "suspect"}


@pytest.mark.parametrize(("shift", "verdict"), [(0, None), (-1, "suspect"), (-5, "suspect")])
def test_an_exponential_mean_of_later_rows_is_found_without_its_empty_end(shift, verdict):
    rows = sales_and({}, lambda sales: sales.ewm(span=7).mean().shift(shift), keeps_sales=True)
    assert verdicts(rows) == ({"f": verdict} if verdict else {})


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("flag7", "violation"),
        ("RISK_FLAG_7", "violation"),
        ("prev_flag7", "suspect"),
        ("output_shift_2", "suspect"),
        ("SalesLag7", None),
        ("SALES_LAG_7", None),
    ],
)
def test_a_name_that_only_looks_like_a_lags_clears_nothing(name, verdict):
    rows = shifted(**{name: 0})
    rows["f"] = rows[name].rolling(3, center=True).mean()
    assert verdicts(rows.dropna()) == ({"f": verdict} if verdict else {})

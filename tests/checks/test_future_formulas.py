"""Filters, fills, aggregates and scalings. pandas, scipy and scikit-learn make each feature."""

from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, signal
from sklearn.preprocessing import MinMaxScaler, RobustScaler

import knowable

ROLES = {"entity": "id", "time": "day", "target": "y", "split": "split"}


def panel(people=4, days=150):
    """A random walk for each entity, on days with some left out."""
    rng = np.random.default_rng(0)
    passed = rng.integers(1, 3, (people, days)).cumsum(axis=1).ravel()
    walks = rng.normal(size=(people, days)).cumsum(axis=1) + rng.uniform(50, 150, (people, 1))
    rows = pd.DataFrame({"id": np.repeat(range(people), days), "x": walks.ravel().round(2)})
    rows["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(passed, "D")
    rows["y"] = rng.integers(0, 2, len(rows))
    return rows.assign(split=np.where(passed < days, "train", "test"))


def found(rows, **study):
    shuffled = rows.sample(frac=1, random_state=0)
    report = knowable.audit(shuffled, **ROLES | study, only="future-derived")
    return [finding for finding in report.findings if finding.needs_attention]


def within(rows, function):
    return rows.groupby("id").x.transform(function)


def monthly(rows, function):
    return rows.groupby([rows.id, rows.day.dt.to_period("M")]).x.transform(function)


def repaired(rows, folder, **study):
    """The repaired examples, in their first order."""
    knowable.repair(rows, folder / "mended", **ROLES | study)
    (file,) = (folder / "mended").glob("examples.*")
    return pd.read_parquet(file)


def hodrick_prescott(x, penalty):
    second = np.diff(np.eye(len(x)), 2, axis=0)
    return np.linalg.solve(np.eye(len(x)) + penalty * second.T @ second, x)


def irregular(x):
    """What a classical decomposition with a period of 7 leaves."""
    detrended = x - x.rolling(7, center=True).mean()
    season = detrended.groupby(np.arange(len(x)) % 7).transform("mean")
    return detrended - season + season.iloc[:7].mean()


AHEAD = {
    "t-3 to t+3": lambda x: x.rolling(7, center=True, win_type="triang").mean(),
    "t-5 to t+5": lambda x: signal.savgol_filter(x, 11, 2),
    "t to t+1": lambda x: x.shift(-1) - x,
    "Gaussian filter (sigma 6)": lambda x: ndimage.gaussian_filter1d(x, 6),
    "filtfilt, order 3, cut-off 0.1)": lambda x: signal.filtfilt(*signal.butter(3, 0.1), x),
    "span 12, run backwards": lambda x: x[::-1].ewm(span=12).mean()[::-1],
    "`x` less the Hodrick-Prescott trend": lambda x: x - hodrick_prescott(x, 1600),
    "seasonal decomposition with period 7": irregular,
}
TRAILING = {
    "a": lambda x: x.rolling(7, win_type="triang").mean(),
    "b": lambda x: x.ewm(span=10).mean(),
    "c": lambda x: x.ewm(span=4, adjust=False).mean().shift(),
    "d": lambda x: 0.2 * x + 0.8 * x.shift(),
    "e": lambda x: x.cumsum().shift(),
    "f": lambda x: x.ewm(span=12).mean() - x.ewm(span=26).mean(),
    "g": lambda x: x.diff(),
    "h": lambda x: x.expanding().mean(),
}


@pytest.mark.parametrize(("words", "decimals"), [*zip(AHEAD, cycle([3, 15]))])
def test_a_filter_that_reaches_ahead_is_named(words, decimals):
    rows = panel()
    (finding,) = found(rows.assign(f=within(rows, AHEAD[words]).round(decimals)))
    assert (finding.verdict, finding.columns) == ("violation", ("f",))
    assert words in finding.message


def test_trailing_filters_convict_neither_their_source_nor_each_other():
    rows = panel(1, 500)
    rows = rows.assign(**{name: within(rows, make).round(4) for name, make in TRAILING.items()})
    assert not found(rows)
    assert not found(rows.dropna()[rows.columns[::-1]])
    (finding,) = found(rows.assign(smooth=within(rows, AHEAD["t-5 to t+5"])))
    assert finding.columns == ("smooth",)


def test_a_trend_and_its_residual_are_one_finding_and_are_delayed_by_the_repair(tmp_path):
    rows = panel()
    rows["slow"] = within(rows, AHEAD["t-3 to t+3"])
    rows["fast"] = rows.x - rows.slow
    assert [finding.columns for finding in found(rows)] == [("slow", "fast")]
    mended, trailing = repaired(rows, tmp_path), within(rows, TRAILING["a"])
    np.testing.assert_allclose(mended.slow, trailing, atol=1e-6)
    np.testing.assert_allclose(mended.fast, rows.x - trailing, atol=1e-6)


def test_a_filter_over_rows_that_were_dropped_afterwards_is_a_suspect():
    rows = panel()
    (finding,) = found(rows.assign(f=within(rows, AHEAD["t-3 to t+3"])).drop(index=[70, 333]))
    assert (finding.verdict, finding.columns) == ("suspect", ("f",))


def test_an_average_of_the_target_must_leave_out_its_own_row():
    rows = panel()
    average = rows.groupby("id").y.transform(lambda y: y.ewm(span=5, adjust=False).mean())
    assert [finding.verdict for finding in found(rows.assign(f=average))] == ["violation"]
    assert not found(rows.assign(f=average.groupby(rows.id).shift()))


def with_gaps():
    rows = panel()
    return rows.assign(x=rows.x.mask(np.random.default_rng(1).random(len(rows)) < 0.2))


def by_time(rows):
    dated = rows.set_index("day").groupby("id").x
    return dated.transform(lambda x: x.interpolate("time")).to_numpy()


FILLS = {
    "interpolation by row": lambda rows: within(rows, lambda x: x.interpolate()).round(2),
    "interpolation by time": by_time,
    "back-fill": lambda rows: within(rows, "bfill"),
}


@pytest.mark.parametrize("words", FILLS)
@pytest.mark.parametrize("beside", ["raw", "flag", "nothing"])
def test_gaps_that_were_filled_from_later_rows(words, beside):
    rows = with_gaps()
    rows["f"] = FILLS[words](rows)
    rows["x"] = {"raw": rows.x, "flag": rows.x.isna(), "nothing": 0}[beside]
    if (words, beside) == ("back-fill", "nothing"):
        # Runs of equal values look the same whichever way they were filled.
        assert not found(rows)
        return
    (finding,) = found(rows)
    assert finding.verdict == ("suspect" if beside == "nothing" else "violation")
    assert finding.columns == ("f",)
    assert words in finding.message


def test_a_forward_fill_is_honest_and_is_the_repair(tmp_path):
    rows = with_gaps()
    carried = within(rows, "ffill")
    assert not found(rows.assign(f=carried, was_missing=rows.x.isna()))
    assert not found(
        rows.assign(x=carried.groupby(rows.id).transform(lambda x: x.rolling(5).mean()))
    )
    mended = repaired(rows.assign(f=by_time(rows)), tmp_path)
    np.testing.assert_allclose(mended.f, carried)


def test_round_values_that_line_up_by_chance_are_no_interpolation():
    rows, rng = panel(4, 1000), np.random.default_rng(0)
    amounts = rng.gamma(4, 250, len(rows))
    assert not found(
        rows.assign(x=np.where(rng.random(len(rows)) < 0.7, amounts.round(-2), amounts.round()))
    )


WHOLE_PERIOD = {
    **{name: name for name in ("mean", "sum", "median", "last", "rank")},
    "maximum": "max",
    "minimum": "min",
    "standard deviation": "std",
    "less its mean": lambda x: x - x.mean(),
    "share of its sum": lambda x: x / x.sum(),
    "z-score": lambda x: (x - x.mean()) / x.std(ddof=0),
}


@pytest.mark.parametrize("grouped", ["`id`", "month", "`id` and week"])
def test_aggregates_over_a_whole_period(grouped):
    rows = panel(12, 50)
    # Each row has a moment of its own, so that a month has one last value.
    rows = rows.assign(day=rows.day + pd.to_timedelta(rows.id, "min")).sort_values("day")
    month, week = rows.day.dt.to_period("M"), rows.day.dt.to_period("W")
    keys = {"`id`": rows.id, "month": month, "`id` and week": [rows.id, week]}[grouped]
    for words, function in WHOLE_PERIOD.items():
        rows[words] = rows.groupby(keys).x.transform(function).round(5)
    findings = found(rows)
    assert {finding.verdict for finding in findings} == {"violation"}
    assert {name for finding in findings for name in finding.columns} == set(WHOLE_PERIOD)
    for finding in findings:
        assert finding.severity == "major"
        assert f"all rows of the same {grouped}" in finding.message
        assert finding.columns[0] in finding.message.partition("equals")[2]


def test_the_count_of_an_entitys_rows_and_its_last_date():
    rows = panel(40, 20).sample(frac=0.6, random_state=0).sort_index()
    by_entity = rows.groupby("id").day
    rows = rows.assign(visits=by_entity.transform("size"), until=by_entity.transform("max"))
    assert {finding.columns for finding in found(rows)} == {("visits",), ("until",)}


def test_what_is_known_by_the_moment_is_no_aggregate_of_the_period():
    rows = panel(12, 60)
    rows["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(
        2 * rows.groupby("id").cumcount(), "D"
    )
    month, today = rows.day.dt.to_period("M"), rows.groupby("day").x
    honest = {name: monthly(rows, name) for name in ("first", "cummax", "cumsum")}
    honest |= {f"today {words}": today.transform(how) for words, how in WHOLE_PERIOD.items()}
    honest["before"] = (month - 1).map(rows.groupby(month).x.mean()).astype(float)
    honest["scaled"] = today.transform(lambda x: (x - x.min()) / (x.max() - x.min()))
    honest |= {"date": rows.day.dt.day, "length": rows.day.dt.days_in_month}
    honest |= {"left": honest["length"] - honest["date"], "weekend": rows.day.dt.day_of_week > 4}
    assert not found(rows.assign(**honest))


def test_an_aggregate_is_repaired_to_its_running_value(tmp_path):
    rows = panel()
    mended = repaired(rows.assign(top=monthly(rows, "max"), spread=monthly(rows, "std")), tmp_path)
    np.testing.assert_allclose(mended.top, monthly(rows, "cummax"))
    np.testing.assert_allclose(
        mended.spread, monthly(rows, lambda x: x.expanding().std()), atol=1e-6
    )


def patients(count=700):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"y": rng.integers(0, 2, count), "age": rng.normal(50, 9, count).round(2)})
    rows["insulin"] = (rng.gamma(4, 30, count) + 45 * rows.y).round()
    rows["insulin"] = rows.insulin.mask(rng.random(count) < 0.15)
    return rows.assign(split=np.where(rng.random(count) < 0.7, "train", "test"))


UNDATED = {"entity": None, "time": None}


@pytest.mark.parametrize("statistic", ["mean", "median"])
@pytest.mark.parametrize(("decimals", "split"), [(0, None), (1, "split"), (12, None)])
def test_gaps_that_were_filled_by_class(statistic, decimals, split):
    rows = patients()
    gaps, fill = rows.insulin.isna(), rows.groupby("y").insulin.transform(statistic).round(decimals)
    rows = rows if split else rows.drop(columns="split")
    (finding,) = found(rows.fillna({"insulin": fill}), **UNDATED, split=split)
    assert (finding.verdict, finding.columns) == ("violation", ("insulin",))
    assert f"the {statistic} of the row's own class" in finding.message
    assert finding.counts["compared"] == pytest.approx(gaps.sum(), abs=8)
    overall = round(rows.insulin[:500].agg(statistic), decimals)
    assert not found(rows.fillna({"insulin": overall}), **UNDATED, split=split)


def test_a_fill_by_class_is_repaired_from_the_training_rows(tmp_path):
    rows = patients()
    filled = rows.fillna({"insulin": rows.groupby("y").insulin.transform("mean")})
    honest = rows.insulin.fillna(rows.insulin[rows.split == "train"].mean())
    np.testing.assert_allclose(repaired(filled, tmp_path, **UNDATED).insulin, honest)


def test_each_side_filled_with_its_own_class_means():
    rows = patients()
    by_side, by_class = (
        rows.groupby(keys).insulin.transform("mean") for keys in ("split", ["split", "y"])
    )
    assert [one.verdict for one in found(rows.fillna({"insulin": by_class}), **UNDATED)] == [
        "violation"
    ]
    assert not found(rows.fillna({"insulin": by_side}), **UNDATED)


def test_favourite_values_that_differ_between_classes_are_no_fills():
    rows, rng = patients(), np.random.default_rng(1)
    pressure = rng.normal(120 + 20 * rows.y, 12)
    rows["pressure"] = np.where(rng.random(len(rows)) < 0.6, pressure.round(-1), pressure.round())
    assert not found(rows.assign(visits=rng.poisson(6 + 5 * rows.y)), **UNDATED)


@pytest.mark.parametrize("scaler", [MinMaxScaler, RobustScaler])
def test_a_scaler_that_was_fitted_on_all_rows_is_one_minor_finding(scaler, tmp_path):
    rows, names = patients(), list("abcd")
    rows[names] = np.random.default_rng(1).normal(size=(len(rows), 4))
    rows.loc[rows.index[rows.split == "test"][0], names] = 9
    leaky, honest = rows.copy(), rows.copy()
    leaky[names] = scaler().fit_transform(rows[names])
    honest[names] = scaler().fit(rows.loc[rows.split == "train", names]).transform(rows[names])
    (finding,) = found(leaky, **UNDATED)
    assert (finding.verdict, finding.severity, finding.columns) == ("violation", "minor", (*names,))
    assert not found(honest, **UNDATED)
    np.testing.assert_allclose(
        repaired(leaky, tmp_path, **UNDATED)[names], honest[names], atol=1e-9
    )


def test_a_share_that_reaches_1_only_among_the_held_out_rows_is_no_scaling():
    rows, rng = patients(), np.random.default_rng(1)
    tries = rng.integers(5, 15, len(rows))
    rows["share"] = np.minimum(rng.binomial(tries, 0.3), tries - 1) / tries
    rows.loc[rows.index[rows.split == "test"][0], "share"] = 1
    assert not found(rows, **UNDATED)


def test_one_clipped_share_is_no_scaling_unless_its_name_says_so():
    rows = patients()
    share = np.random.default_rng(1).uniform(0.01, 0.99, len(rows))
    share[[rows.index[rows.split == side][0] for side in ("train", "test")]] = 0, 1
    assert not found(rows.assign(adherence=share), **UNDATED)
    assert found(rows.assign(dose_scaled=share), **UNDATED)


def over_time(rows, statistic, length="7D", column="x", **options):
    windows = rows.set_index("day").groupby("id")[column].rolling(length, **options)
    return windows.agg(statistic).to_numpy()


def test_windows_over_a_length_of_time_on_uneven_dates(tmp_path):
    rows, statistics = panel(), ["mean", "sum", "min", "max", "std", "median"]
    leaky = {name: over_time(rows, name, center=True).round(3) for name in statistics}
    leaky["closed"] = over_time(rows, "mean", "10D", center=True, closed="both")
    leaky["labels"] = over_time(rows, "mean", "14D", "y")
    findings = found(rows.assign(**leaky))
    assert {one.columns[0]: one.verdict for one in findings} == dict.fromkeys(leaky, "violation")
    honest = {name: over_time(rows, name).round(3) for name in statistics}
    assert not found(
        rows.assign(**honest, labels=over_time(rows, "mean", "14D", "y", closed="left"))
    )
    mended = repaired(rows.assign(f=leaky["mean"]), tmp_path)
    np.testing.assert_allclose(mended.f, over_time(rows, "mean"))


def test_a_category_that_was_filled_with_each_class_s_mode(tmp_path):
    rows, rng = patients(), np.random.default_rng(1)
    smokes = np.where(rng.random(len(rows)) < 0.3 + 0.4 * rows.y, "current", "never")
    rows["raw"] = pd.Series(smokes).mask(rng.random(len(rows)) < 0.2)
    modes = rows.groupby("y").raw.transform(lambda values: values.mode()[0])
    leaky, study = rows.assign(smoker=rows.raw.fillna(modes)), UNDATED | {"ignore": ["raw"]}
    (finding,) = found(leaky, **study)
    assert (finding.verdict, finding.columns) == ("violation", ("smoker",))
    assert "the mode of the row's own class" in finding.message
    assert "without the target" in finding.remedy
    assert not found(rows.assign(smoker=rows.raw.fillna("never")), **study)
    assert repaired(leaky, tmp_path, **study).smoker.isna().equals(rows.raw.isna())


@pytest.mark.parametrize(("statistic", "has_raw"), [("median", False), ("mean", True)])
def test_gaps_that_were_filled_by_class_and_a_further_column(statistic, has_raw):
    rows = patients(1000)
    rows["sex"] = np.random.default_rng(1).choice(["F", "M"], len(rows))
    rows["insulin"] += 20 * (rows.sex == "M")
    rows["raw"] = rows.insulin if has_raw else 0

    def filled(keys):
        return rows.fillna({"insulin": rows.groupby(keys).insulin.transform(statistic)})

    (finding,) = found(filled(["y", "sex"]), **UNDATED)
    assert (finding.verdict, finding.columns) == ("violation", ("insulin",))
    assert "class of `y` and value of `sex`" in finding.message
    assert not found(filled("sex"), **UNDATED)


def test_an_encoding_names_the_entity_and_an_approximation_is_not_called_equal():
    rows = panel(30, 20)
    rows["level"] = rows.id * 1.5
    (finding,) = found(rows.assign(f=rows.groupby("id").y.transform("mean")))
    assert "the same `id`" in finding.message
    rows = panel()
    (finding,) = found(rows.assign(f=within(rows, lambda x: x.pct_change().shift(-1))))
    assert "`f` is close to" in finding.message


@pytest.mark.parametrize("key", ["`id`", "`store` and `item`"])
def test_a_panel_whose_entity_is_not_declared(key, tmp_path):
    rows = panel(6, 80)
    centred, trailing = (
        within(rows, lambda x, c=c: x.rolling(5, center=c).mean()) for c in (True, False)
    )
    month, so_far = monthly(rows, "max"), monthly(rows, "cummax")
    if key != "`id`":
        rows = rows.assign(store=rows.id // 3, item=rows.id % 3).drop(columns="id")
    findings = found(rows.assign(f=centred, g=month), entity=None)
    assert {one.columns[0]: one.verdict for one in findings} == {"f": "violation", "g": "violation"}
    assert all(f"the same {key}" in finding.message for finding in findings)
    honest = rows.assign(f=trailing, g=so_far)
    (clear,) = knowable.audit(honest, time="day", only="future-derived").findings
    assert clear.verdict == "clear"
    assert "--entity" in clear.message
    np.testing.assert_allclose(
        repaired(rows.assign(f=centred), tmp_path, entity=None).f[4:80], trailing[4:80]
    )


AVERAGE_FILLS = {
    "centred moving average": lambda x: x.rolling(7, center=True, min_periods=1).mean(),
    "centred moving median": lambda x: x.rolling(9, center=True, min_periods=1).median(),
    "its mean over all rows of the same `id`": "mean",
    "its median over all rows of the same `id`": "median",
}


def test_gaps_that_were_filled_with_an_average_of_later_rows(tmp_path):
    rows = with_gaps()
    leaky = {words: rows.x.fillna(within(rows, how)) for words, how in AVERAGE_FILLS.items()}
    findings = found(rows.assign(**leaky))
    assert {one.columns[0]: one.verdict for one in findings} == dict.fromkeys(leaky, "violation")
    assert all(one.columns[0] in one.message.partition("equals")[2] for one in findings)
    trailing = rows.x.fillna(within(rows, lambda x: x.rolling(7, min_periods=1).mean()))
    so_far = rows.x.fillna(within(rows, lambda x: x.expanding().median()))
    fitted = rows.x.fillna(rows.id.map(rows[rows.split == "train"].groupby("id").x.mean()))
    assert not found(rows.assign(a=trailing, b=so_far, c=fitted))
    mended = repaired(rows.assign(f=leaky["centred moving average"]), tmp_path)
    np.testing.assert_allclose(mended.f, trailing)


def against_a_window(rows, centred):
    def window(statistic):
        return within(rows, lambda x: x.rolling(7, center=centred).agg(statistic))

    return {
        "spike": rows.x - window("median"),
        "ratio": rows.x / window("max"),
        "score": (rows.x - window("mean")) / window("std"),
    }


def test_a_column_that_is_held_against_a_centred_window_of_itself(tmp_path):
    rows = panel()
    leaky, honest = against_a_window(rows, True), against_a_window(rows, False)
    findings = found(rows.assign(**leaky))
    assert {one.columns[0]: one.verdict for one in findings} == dict.fromkeys(leaky, "violation")
    assert not found(rows.assign(**honest))
    mended = repaired(rows.assign(**leaky), tmp_path)
    for name, values in honest.items():
        np.testing.assert_allclose(mended[name][values.notna()], values.dropna(), atol=1e-6)

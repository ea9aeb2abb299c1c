"""A row's number within its entity is honest, even where a whole-group form equals it."""

import numpy as np
import pandas as pd
import pytest

import knowable


def panel(sizes, *, yearly=False, together=False):
    """Visits of 120 members. `number` and `count` are for making features, and are not audited."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": np.repeat(range(120), np.resize(sizes, 120))})
    rows["number"], rows["count"] = (
        rows.groupby("id").cumcount(),
        rows.id.map(rows.id.value_counts()),
    )
    waits = pd.Series(365 if yearly else rng.integers(30, 700, len(rows)), index=rows.index)
    days = waits.groupby(rows.id).cumsum() + (0 if together else rng.integers(0, 900, 120)[rows.id])
    rows["day"] = pd.Timestamp("2015-01-01") + pd.to_timedelta(days, unit="D")
    rows["age"] = rng.integers(30, 80, 120)[rows.id] + days // 365
    rows["paid"] = pd.Series(rng.gamma(2, 50, len(rows))).groupby(rows.id).cumsum().round(2)
    rows["sbp"] = rng.normal(130, 15, len(rows)).round(1)
    return rows.assign(y=rng.integers(0, 2, len(rows)))


def verdicts(rows, study=None, **features):
    table = rows.drop(columns=["number", "count"]).assign(**features).sample(frac=1, random_state=0)
    roles = {"entity": "id", "time": "day", "target": "y"} | (study or {})
    found = knowable.audit(table, **roles, only="future-derived").findings
    return {name: one.verdict for one in found if one.needs_attention for name in one.columns}


def min_max(rows, name):
    low, high = (rows.groupby("id")[name].transform(end) for end in ("min", "max"))
    return (rows[name] - low) / (high - low)


def z_score(rows, name):
    by_member = rows.groupby("id")[name]
    return (rows[name] - by_member.transform("mean")) / by_member.transform("std", ddof=0)


@pytest.mark.parametrize("sizes", [[2], [3], [5], [1, 2], [2] * 30 + [3]])
@pytest.mark.parametrize("timing", [{}, {"yearly": True}, {"yearly": True, "together": True}])
def test_functions_of_the_rows_number_are_clear(sizes, timing):
    rows = panel(sizes, **timing)
    number, last = rows.number, max(sizes) - 1
    assert not verdicts(
        rows,
        from_0=number,
        from_1=number + 1,
        is_first=number == 0,
        is_repeat=number > 0,
        progress=number / last,
        centred=number - last / 2,
        to_go=last - number,
    )


@pytest.mark.parametrize("waves", [3, 10])
def test_a_scaled_wave_is_clear_and_a_scaled_series_that_all_share_is_not(waves):
    rows = panel([waves], yearly=True, together=True)
    rows["split"] = np.where(rows.number < waves - 1, "train", "test")
    study = {"split": "split"}
    assert not verdicts(rows, study, wave=rows.number, f=z_score(rows, "number"))
    assert not verdicts(rows, study, wave=rows.number, f=min_max(rows, "number"))
    rows["prices"] = (100 + 1.7 ** np.arange(waves)).round(2)[rows.number]
    assert verdicts(rows, study, f=z_score(rows, "prices")) == {"f": "violation"}


def test_a_number_stays_clear_with_visits_on_one_day_and_with_dropped_rows():
    rows = panel([2])
    on_one_day = rows.day.mask(rows.id < 15, rows.groupby("id").day.transform("min"))
    assert not verdicts(rows.assign(day=on_one_day), f=rows.number)
    kept = rows.sample(frac=0.85, random_state=0)
    assert not verdicts(kept, f=kept.number)


def test_a_flag_for_a_rise_since_the_first_visit_is_clear():
    rows = panel([2])
    assert not verdicts(rows, f=rows.age > rows.groupby("id").age.transform("first"))


@pytest.mark.parametrize(
    ("sizes", "source"),
    [([2], "sbp"), ([3], "sbp"), ([3], "paid"), ([1, 2], "sbp"), ([2, 4], "paid")],
)
@pytest.mark.parametrize("scaled", [min_max, z_score])
def test_a_scaled_measurement_is_a_violation(sizes, source, scaled):
    rows = panel(sizes)
    assert verdicts(rows, f=scaled(rows, source).round(6), visit=rows.number) == {"f": "violation"}


@pytest.mark.parametrize("fill", [np.nan, 0.5, 1])
def test_a_scaling_that_marks_the_members_who_never_return_is_a_violation(fill):
    rows = panel([1, 2])
    assert verdicts(rows, f=min_max(rows, "paid").fillna(fill)) == {"f": "violation"}


def from_the_end(rows):
    return {
        "is_last": rows.number == rows["count"] - 1,
        "n_later": rows["count"] - rows.number - 1,
        "reverse_number": rows["count"] - rows.number,
        "position": (rows.number + 1) / rows["count"],
    }


@pytest.mark.parametrize("sizes", [[1, 2], [2, 3, 4, 6], [2] * 30 + [3]])
def test_a_place_from_the_end_is_a_violation_where_members_differ_in_length(sizes):
    rows = panel(sizes)
    leaks = from_the_end(rows)
    assert verdicts(rows, **leaks) == dict.fromkeys(leaks, "violation")


@pytest.mark.parametrize("waves", [2, 4])
def test_a_place_from_the_end_is_clear_in_a_balanced_panel(waves):
    rows = panel([waves])
    assert not verdicts(rows, **from_the_end(rows))


def test_a_countdown_to_a_common_closing_date_is_clear():
    rows = panel([2, 3, 4, 6]).drop(columns="age")
    left = rows["count"] - rows.number - 1
    rows["day"] = pd.Timestamp("2020-12-01") - pd.to_timedelta(7 * left, unit="D")
    assert not verdicts(rows, n_later=left)


def test_a_countdown_that_a_plan_could_have_fixed_is_a_suspect_until_it_is_sorted():
    rows = panel([2, 3, 4, 6])
    left = rows["count"] - rows.number - 1
    assert verdicts(rows, payments_left=left) == {"payments_left": "suspect"}
    assert not verdicts(rows, {"columns": {"payments_left": "before"}}, payments_left=left)

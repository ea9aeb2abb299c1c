"""Calendar periods in columns' names, held against each row's moment."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

import knowable
from knowable.checks.timing.impossible_feature.period_names import named_periods

MOMENTS = pd.date_range("2022-01-01", "2024-12-31", freq="5D")
COUNTS = np.arange(len(MOMENTS)) % 4


def judged(features, moments=MOMENTS, **declared):
    rows = pd.DataFrame({"t": moments, **features})
    report = knowable.audit(rows, time="t", only="impossible-feature", **declared)
    return report["impossible-feature"]


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("n_events_2023", "2023-01-01", "2023-12-31"),
        ("Visits2023", "2023-01-01", "2023-12-31"),
        ("2023 total cost", "2023-01-01", "2023-12-31"),
        ("hba1c_in_2023", "2023-01-01", "2023-12-31"),
        ("hba1c_2023Q2", "2023-04-01", "2023-06-30"),
        ("q4_2023_weight", "2023-10-01", "2023-12-31"),
        ("sales_2023_h2", "2023-07-01", "2023-12-31"),
        ("spend_2024_02", "2024-02-01", "2024-02-29"),
        ("spend_202402", "2024-02-01", "2024-02-29"),
        ("spend_02_2024", "2024-02-01", "2024-02-29"),
        ("spendMar2023", "2023-03-01", "2023-03-31"),
        ("spend 2023 September", "2023-09-01", "2023-09-30"),
        ("balance_2023-06-30", "2023-06-30", "2023-06-30"),
        ("claims_2021_2023", "2021-01-01", "2023-12-31"),
        ("claims_2021_to_2023", "2021-01-01", "2023-12-31"),
        ("claims_2021-22", "2021-01-01", "2022-01-01"),
        ("claims_2010_11", "2010-01-01", "2010-11-30"),
        ("revenue_FY2023", "2022-04-01", "2023-03-31"),
        ("n_visits_before_2023", "1800-01-01", "2022-12-31"),
    ],
)
def test_the_days_of_a_named_period(name, first, last):
    period = named_periods([name])[name]
    assert (period.first, period.last) == (date.fromisoformat(first), date.fromisoformat(last))


@pytest.mark.parametrize(
    "names",
    [
        "icd_2010",
        "county_2023",
        "item_2023 item_2024",
        "n_item_2023",
        "charlson_2011",
        "egfr_2009 egfr_2021",
        "budget_2024 forecast_sales_2024q1",
        "income_2025_dollars",
        "n_shops_2000m count_2048px n_labs_2000d",
        "n_2023 n_8857",
        "count_202311102",
        " ".join(f"e{number}" for number in range(2048)),
    ],
)
def test_numbers_that_are_no_period(names):
    assert named_periods(names.split()) == {}


def test_years_in_a_series_need_no_other_word():
    assert list(named_periods(["bmi_2022", "bmi_2023", "apache_2023"])) == ["bmi_2022", "bmi_2023"]


def test_a_count_for_a_year_that_had_not_ended():
    finding = judged({"n_events_2023": COUNTS})
    early = MOMENTS[(MOMENTS < "2023-12-31") & (COUNTS > 0)]
    assert (finding.verdict, finding.columns) == ("suspect", ("n_events_2023",))
    assert finding.rows().t.tolist() == early.tolist()


@pytest.mark.parametrize("nothing", [0, np.nan, -1, -0.73])
def test_a_column_that_holds_nothing_until_its_period_ends(nothing):
    assert (
        judged({"n_events_2023": np.where(MOMENTS.year > 2023, COUNTS, nothing)}).verdict == "clear"
    )


@pytest.mark.parametrize(
    ("name", "cells"),
    [("year_2023", 1), ("n_events_since_2023", COUNTS), ("spend_2023_ytd", COUNTS)],
)
def test_what_may_be_known_once_its_period_has_begun(name, cells):
    assert judged({name: np.where(MOMENTS.year == 2023, cells, 0)}).verdict == "clear"
    assert judged({name: np.where(MOMENTS.year == 2022, cells, 0)}).verdict == "suspect"


def test_a_name_yields_to_the_study_and_to_moments_that_are_no_dates():
    columns = {"n_events_2023": COUNTS}
    assert judged(columns, columns={"n_events_2023": "before"}).verdict == "skipped"
    assert judged(columns, moments=range(len(COUNTS))).verdict == "skipped"
    offsets = [f"{day:%Y-%m-%d}T09:00+0{day.month % 2}:00" for day in MOMENTS]
    assert judged(columns, moments=offsets).verdict == "suspect"


def test_the_repair_empties_the_early_cells(tmp_path):
    rows = pd.DataFrame({"t": MOMENTS, "n_events_2023": COUNTS, "age": COUNTS[::-1]})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    knowable.repair(tmp_path / "rows.csv", tmp_path / "out", time="t", suspects=True)
    mended = pd.read_csv(tmp_path / "out" / "examples.csv").n_events_2023
    late = MOMENTS >= "2023-12-31"
    assert mended[late].tolist() == COUNTS[late].tolist()
    assert not mended[~late].fillna(0).any()

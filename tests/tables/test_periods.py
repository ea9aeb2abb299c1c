"""A month or a quarter covers its whole length. pandas' own start and end of each are the oracle."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from held_data import cells

import knowable
from knowable import InputError

FREQUENCIES = ["M", "Q", "Q-MAR", "Y", "W", "D", "h"]


def late_events(examples, records, boundary="before", **reading):
    events = {"sales": {"source": records, "time": "t", **reading}}
    report = knowable.audit(
        examples, entity="id", time="t", events=events, boundary=boundary, only="late-events"
    )
    return report["late-events"]


@pytest.mark.parametrize("frequency", FREQUENCIES)
def test_a_record_is_known_once_its_period_is_over(frequency):
    moment = pd.Timestamp("2021-03-14 09:30")
    periods = pd.Series(pd.period_range(pd.Period(moment, frequency) - 3, periods=6))
    examples = pd.DataFrame({"id": [1], "t": moment})
    counts = late_events(examples, pd.DataFrame({"id": 1, "t": periods})).counts
    assert counts["before"] == (periods.dt.end_time < moment).sum() == 3
    assert (counts["at"], counts["after"]) == (1, 2)


@pytest.mark.parametrize("form", ["csv", "parquet", "feather", "by format", "index", "categories"])
def test_months_however_they_are_held(form, tmp_path):
    records = pd.DataFrame({"id": 1, "t": pd.PeriodIndex(["2021-02", "2021-03", None], freq="M")})
    reading = {}
    if form == "by format":
        records["t"], reading = records.t.dt.strftime("%m/%Y"), {"date_format": "%m/%Y"}
    elif form == "index":
        records = records.set_index("t")
    elif form == "categories":
        records = records.astype("category")
    else:
        getattr(records, f"to_{form}")(file := tmp_path / f"sales.{form}")
        records = file
    found = late_events(pd.DataFrame({"id": [1], "t": ["2021-03-31"]}), records, **reading)
    assert found.verdict == "violation"
    assert [found.counts[name] for name in ("before", "at", "unchecked")] == [1, 1, 1]


@pytest.mark.parametrize(
    ("record", "boundary", "verdict"),
    [
        ("2021-02-28", "before", "clear"),
        ("2021-03-20", "before", "violation"),
        ("2021-03-20", "through", "unchecked"),
        ("2021-03", "through", "clear"),
        ("2021-03-31", "through-day", "clear"),
        ("2021-04-01", "through-day", "violation"),
    ],
)
def test_a_month_as_the_moment(record, boundary, verdict):
    examples = pd.DataFrame({"id": [1], "t": pd.Period("2021-03")})
    assert (
        late_events(examples, pd.DataFrame({"id": [1], "t": record}), boundary).verdict == verdict
    )


@pytest.mark.parametrize(
    ("boundary", "first_test", "verdict"),
    [("before", 14, "clear"), ("before", 13, "violation"), ("through", 13, "clear")],
)
def test_the_month_after_january_ends_with_february(boundary, first_test, verdict):
    months = pd.period_range("2020-01", periods=20, freq="M")
    rows = pd.DataFrame({"t": months, "side": ["train"] * 13 + ["test"] * 7})
    rows = rows.drop(index=range(13, first_test))
    study = {"time": "t", "split": "side", "claim": "later-times", "horizon": "1mo"}
    report = knowable.audit(rows, boundary=boundary, only="horizon-overlap", **study)
    assert report["horizon-overlap"].verdict == verdict


def test_a_split_keeps_the_periods_and_their_order():
    quarters = pd.period_range("2001Q1", periods=40, freq="Q").repeat(3)
    rows = pd.DataFrame({"x": np.arange(120)}, index=quarters.rename("t"))
    made = knowable.split(rows, time="t", claim="later-times").examples
    assert made.index.equals(rows.index)
    assert made[made.split == "train"].index.max() < made[made.split == "test"].index.min()


def test_periods_are_spelled_as_pandas_prints_them():
    rows = pd.DataFrame({one: [pd.Period("2021-03-14", one), None] for one in ("M", "Q", "W")})
    assert cells(rows) == {one: [str(rows[one][0]), None] for one in rows}


def test_months_among_days_are_refused():
    with pytest.raises(InputError, match="'2021-03-14' is not a period like '2021-02'"):
        knowable.audit(
            pd.DataFrame({"id": 1, "t": ["2021-02", "2021-03-14"]}), entity="id", time="t"
        )


def test_years_as_an_older_pandas_wrote_them():
    column = {"field_name": "t", "numpy_type": "period[A-AUG]"}
    rows = pa.table({"t": [51]}, metadata={"pandas": json.dumps({"columns": [column]})})
    assert cells(rows) == {"t": ["2020-09-01/2021-08-31"]}

import pandas as pd
import pytest

from knowable import assert_no_temporal_leakage

INDEX = pd.DataFrame(
    {"person_id": [1, 2], "index_date": pd.to_datetime(["2021-03-01", "2022-03-01"])}
)


def events(*rows):
    return pd.DataFrame(rows, columns=["person_id", "when"])


def test_earlier_events_and_strangers_pass():
    rows = events((1, "2021-02-28"), (2, "2021-06-01"), (3, "2030-01-01"))
    assert assert_no_temporal_leakage(rows, INDEX, "when") is None


def test_day_zero_fails_only_when_strict():
    assert_no_temporal_leakage(events((1, "2021-03-01")), INDEX, "when", False)
    with pytest.raises(AssertionError, match=r"(?s)1 of 1 record.*2021-03-01"):
        assert_no_temporal_leakage(events((1, "2021-03-01")), INDEX, event_date_col="when")


@pytest.mark.parametrize(
    "rows",
    [
        [],
        [(1, None)],
        [(9, "2021-01-01")],
        [("01", "2021-01-01"), ("2", "2021-01-01")],
        [(1, "12/25/2021")],
    ],
)
def test_what_the_pandas_recipe_lets_through(rows):
    with pytest.raises(AssertionError):
        assert_no_temporal_leakage(events(*rows), INDEX, "when")

"""Rules that several parts of the product need give all of them the same answer."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import pytest

import knowable

NEW_YORK = ZoneInfo("America/New_York")


@pytest.mark.parametrize(
    ("no", "yes"),
    [
        (0, 1),
        (-1, 1),
        (1, 2),
        (False, True),
        ("NO", "<30"),
        ("kept", "Yes"),
        ("alive", "dead"),
        ("not lapsed", "lapsed"),
    ],
)
def test_checks_and_splits_agree_on_the_positive_class(no, yes):
    """The outcome is the commoner class here, so rarity would mislead."""
    rows = pd.DataFrame(
        {"t": pd.date_range("2021-01-01", periods=100), "y": [yes] * 90 + [no] * 10}
    )
    report = knowable.audit(
        rows, time="t", target="y", horizon="30d", observed_until="2021-04-10", only="outcome"
    )
    assert report["immature-label"].counts["rows"] == 10
    assert f"90% `{yes}`".lower() in str(knowable.split(rows[["y"]], target="y")).lower()


def test_a_verdict_that_hangs_on_a_guessed_class_is_unchecked():
    rows = pd.DataFrame(
        {"t": pd.date_range("2021-01-01", periods=100), "y": ["a"] * 60 + ["b"] * 40}
    )
    declared = {
        "time": "t",
        "target": "y",
        "horizon": "30d",
        "observed_until": "2021-04-10",
        "only": "immature-label",
    }
    assert "--positive" in knowable.audit(rows, **declared)["immature-label"].remedy
    found = [knowable.audit(rows, **declared, positive=label).verdict for label in (None, "a", "b")]
    assert found == ["unchecked", "violation", "clear"]


@pytest.mark.parametrize("boundary", ["before-day", "before", "through", "through-day"])
@pytest.mark.parametrize("zoned", [False, True])
def test_the_embargo_is_the_boundary_in_the_audit_and_in_a_split(boundary, zoned):
    rng, horizon = np.random.default_rng(0), timedelta(hours=34)
    times = pd.Series(
        pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.choice(150, 120, replace=False) * 2, "h")
    )
    rows = pd.DataFrame(
        {"t": times.dt.tz_localize(NEW_YORK).dt.tz_convert("UTC") if zoned else times}
    )
    first = times.quantile(0.8, interpolation="lower")
    ends, training = times + horizon, times < first
    known = {
        "before-day": ends.dt.date < first.date(),
        "before": ends < first,
        "through": ends <= first,
        "through-day": ends.dt.date <= first.date(),
    }[boundary]
    declared = {
        "time": "t",
        "claim": "later-times",
        "horizon": horizon,
        "boundary": boundary,
        "zone": NEW_YORK.key,
    }
    sides = np.where(training, "train", "test")
    finding = knowable.audit(rows.assign(s=sides), split="s", **declared)["horizon-overlap"]
    assert finding.counts["training_rows"] == (training & ~known).sum() > 0
    made = knowable.split(rows, test_size=1 - training.mean(), **declared).examples
    assert list(made.split) == list(np.where(training & ~known, "excluded", sides))


@pytest.mark.parametrize("seed", range(4))
def test_the_printed_queries_count_what_the_audit_counts(seed, tmp_path):
    rng = np.random.default_rng(seed)

    def table(count, names):
        days = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 12, count), "D")
        return pd.DataFrame(
            {"id": rng.choice(names, count), "t": days.where(rng.random(count) > 0.1)}
        )

    people = [f"P{n}" for n in range(25)]
    rows = table(60, [*people, "p1", "p2", None]).assign(s=rng.choice(["train", "test", None], 60))
    labs = table(200, [*people, "p7", "stranger", None] if seed else ["stranger"])
    rows.to_csv(tmp_path / "rows.csv", index=False)
    labs.to_parquet(tmp_path / "labs.parquet")
    study = {"entity": "id", "time": "t", "key": ["id", "t"], "split": "s", "horizon": "2d"}
    study["events"] = {"labs": {"source": tmp_path / "labs.parquet", "time": "t"}}
    report = knowable.audit(tmp_path / "rows.csv", **study)
    queries = knowable.sql(tmp_path / "rows.csv", **study).split(";\n")[:-1]
    offending = {"duplicate-key": "n_rows", "late-events": "late"}
    assert len(queries) == 5
    for query in queries:
        check = query.split()[1]
        answer, counts = duckdb.connect().sql(query).df().iloc[0], report[check].counts
        assert answer[offending.get(check, "held_out_rows")] == counts["rows"], check
        assert answer["unchecked"] == counts["unchecked"], check


@pytest.mark.parametrize("examples", [1, 20], ids=["joined", "swept"])
@pytest.mark.parametrize("zoned", ["neither", "moments", "records", "both"])
def test_time_since_last_is_the_time_that_passed(zoned, examples):
    def stored(times, kind):
        naive = pd.Series(times)
        return naive.dt.tz_localize(NEW_YORK) if zoned in (kind, "both") else naive

    # The clocks go forward in the night between.
    moments = [datetime(2023, 3, 12, 12) + timedelta(hours=n) for n in range(examples)]
    labs = pd.DataFrame({"id": 1, "at": stored([datetime(2023, 3, 11, 12)], "records")})
    built = knowable.build(
        pd.DataFrame({"id": 1, "t": stored(moments, "moments")}),
        entity="id",
        time="t",
        zone=NEW_YORK.key,
        events={"labs": {"source": labs, "time": "at"}},
        columns={"hours": {"from": "labs", "aggregate": "time-since-last", "unit": "h"}},
    )
    assert list(built.examples.hours) == list(range(23, 23 + examples))

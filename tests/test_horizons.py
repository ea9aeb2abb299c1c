"""Horizons in months and in rows, against pandas and plain Python."""

from datetime import timedelta

import duckdb
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import knowable
from knowable.sources.loading import load_data
from knowable.study import as_study
from knowable.tables.horizons import horizon_end

LATER = {"time": "t", "claim": "later-times"}


def horizon_of(written):
    return as_study(pd.DataFrame({"a": [1]}), horizon=written).outcome.horizon


def overlap(rows, horizon, **declared):
    if "cv" not in declared:
        declared["split"] = "split"
    if "id" in rows:
        declared["entity"] = "id"
    report = knowable.audit(
        rows, **LATER, horizon=horizon, only="horizon-overlap", details=False, **declared
    )
    return report["horizon-overlap"]


def ends(rows, horizon, **declared):
    """Each row's earliest and latest end, in microseconds."""
    data = load_data(as_study(rows, time="t", horizon=horizon, **declared))
    end = horizon_end(data)
    query = f"SELECT {end.earliest.at}, {end.latest.at} FROM {end.beside(data.examples.core)}"
    return data.engine.rows(f"{query} ORDER BY row_no")


def cut(times, at, purged=0):
    """One series whose test side starts at position `at`."""
    sides = ["train"] * (at - purged) + ["excluded"] * purged + ["test"] * (len(times) - at)
    return pd.DataFrame({"t": times, "split": sides})


@pytest.mark.parametrize(
    ("written", "spelled"),
    [
        ("5 rows", "5 rows"),
        ("1 Row", "1 row"),
        ("3rows", "3 rows"),
        ("1mo", "1mo"),
        ("3 months", "3mo"),
        ("12mo", "1y"),
        ("2 years", "2y"),
        ("1y 6mo", "18mo"),
        ("1d 2h 3min", "1d 2h 3min"),
        ("0d", "0d"),
        (timedelta(weeks=1), "7d"),
    ],
)
def test_a_horizon_is_written_back_as_it_is_read(written, spelled):
    study = as_study(pd.DataFrame({"a": [1]}), horizon=written)
    dumped = study.model_dump(mode="json", exclude={"examples"})["outcome"]["horizon"]
    assert dumped == spelled
    assert (
        horizon_of(dumped) == study.outcome.horizon == as_study(study, zone="UTC").outcome.horizon
    )


@pytest.mark.parametrize(
    ("written", "says"),
    [
        ("1m", '"min".*"mo"'),
        (5, "not a length of time.*5 rows"),
        ("1.5 months", "whole numbers"),
        ("-1mo", "whole numbers"),
        ("1mo 15d", "mixes"),
        ("2 rows 1y", "mixes"),
        ("0 rows", "between 1 and"),
        ("2000y", "1,000 years"),
        ("3 fortnights", "mo, y or rows"),
    ],
)
def test_what_is_no_horizon(written, says):
    with pytest.raises(knowable.InputError, match=says):
        horizon_of(written)


def test_only_a_horizon_takes_months():
    with pytest.raises(knowable.InputError, match="Only a horizon"):
        as_study(pd.DataFrame({"a": [1]}), history="1y")


@pytest.mark.parametrize("months", [1, 3, 12, 49])
@pytest.mark.parametrize("kind", ["date", "naive", "zoned"])
def test_months_end_where_pandas_says(kind, months):
    rng = np.random.default_rng(months)
    minutes = pd.to_timedelta(rng.integers(0, 70 * 365 * 1440, 2000), unit="min")
    edges = ["2020-02-29", "2021-01-31 23:59:59.999999", "2021-02-14 02:30", "2021-10-07 01:30"]
    wall = (pd.Timestamp("1960-01-01") + minutes).append(pd.DatetimeIndex(edges)).as_unit("us")
    if kind == "date":
        wall = wall.normalize()
    times, expected, zone = wall, wall + pd.DateOffset(months=months), None
    if kind == "zoned":
        zone = "America/New_York"
        # An hour that is skipped moves on, and one that comes twice is the second.
        rules = {"ambiguous": False, "nonexistent": timedelta(hours=1)}
        local = wall.tz_localize(zone, **rules)
        expected = (local.tz_localize(None) + pd.DateOffset(months=months)).tz_localize(
            zone, **rules
        )
        times = local.tz_convert("Asia/Tokyo")
    found = ends(pd.DataFrame({"t": times}), f"{months}mo", zone=zone)
    assert found == [(end, end) for end in expected.as_unit("us").asi8]


def test_a_month_is_not_thirty_days():
    rows = pd.DataFrame({"t": ["2021-01-31", "2021-03-01"], "split": ["train", "test"]})
    assert (overlap(rows, "1mo").verdict, overlap(rows, "30d").verdict) == ("clear", "violation")
    rows["t"] = ["2021-07-01", "2021-08-01"]
    assert overlap(rows, "30d").verdict == "clear"
    assert "The 1mo horizon of 1 training label" in overlap(rows, "1mo").message


@pytest.mark.parametrize(
    ("times", "declared", "says"),
    [
        ([1, 2], {}, "plain numbers, and months and years need calendar dates"),
        ([1, 2], {"time_unit": "d"}, "since some start, and months"),
        (["2021-01-01 10:00+01:00", "2021-07-01 10:00+02:00"], {}, "on which clock"),
    ],
)
def test_months_need_a_calendar(times, declared, says):
    with pytest.raises(knowable.InputError, match=says):
        overlap(cut(times, 1), "1mo", **declared)


def panel(seed, size):
    """Shuffled series with ties, whose labels were made before each lost its last rows.

    `end` is where each label truly ends.
    """
    rng = np.random.default_rng(seed)
    calendar = [np.arange(70), pd.bdate_range("2021-01-04", periods=70)][seed % 2]
    rows = []
    for entity in range(6):
        steps = np.arange(rng.integers(0, 10), rng.integers(25, 70) if entity else 70)
        if seed % 3 == 0 and entity % 2:
            steps = steps[::2]
        for step, end in zip(steps, steps[size:], strict=False):
            rows += [(f"e{entity}", calendar[step], calendar[end])] * rng.choice([1, 1, 1, 2])
    rows = pd.DataFrame(rows, columns=["id", "t", "end"]).sample(frac=1, random_state=seed)
    return rows.assign(y=rng.normal(size=len(rows))).reset_index(drop=True), calendar


@pytest.mark.parametrize("seed", range(8))
def test_rows_never_clear_a_leak_nor_convict_an_honest_split(seed):
    size = 1 + seed % 4
    rows, calendar = panel(seed, size)
    start = calendar[30 + 2 * seed]
    for purged in sorted({size - 1, size, 2 * size}):
        kept = rows.t < calendar[30 + 2 * seed - purged]
        rows["split"] = np.select([rows.t >= start, kept], ["test", "train"], "excluded")
        leaking = int((kept & (rows.end >= start)).sum())
        found = overlap(rows.drop(columns="end"), f"{size} rows", target="y")
        assert found.counts["training_rows"] <= leaking
        assert leaking <= found.counts["training_rows"] + found.counts["unchecked"]
        if seed % 3 or purged == 2 * size:
            assert (found.verdict == "clear") == (not leaking)
        deleted = rows[rows.split != "excluded"].drop(columns="end")
        verdict = overlap(deleted, f"{size} rows", target="y").verdict
        assert verdict != ("clear" if leaking else "violation")


@pytest.mark.parametrize("seed", range(4))
def test_rows_end_at_the_nth_later_moment_of_the_entity(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"id": rng.integers(0, 8, 150), "t": rng.integers(-40, 40, 150)})
    found = ends(rows, f"{seed + 1} rows", entity="id")
    for (entity, time), (earliest, latest) in zip(rows.to_numpy(), found, strict=True):
        later = sorted(set(rows.t[(rows.id == entity) & (rows.t > time)]))
        if len(later) > seed:
            assert earliest == latest == later[seed] * 1_000_000
        else:
            assert max([time, *later]) * 1_000_000 < earliest <= latest


CALENDARS = {
    "steps": np.arange(80),
    "weekdays": pd.bdate_range("2021-01-04", periods=80),
    "months": pd.date_range("2015-01-01", periods=80, freq="MS"),
    "office hours": pd.date_range("2021-01-04 09:00", periods=400, freq="bh"),
}


@pytest.mark.parametrize("size", [1, 5])
@pytest.mark.parametrize("calendar", CALENDARS)
def test_one_series_cut_anywhere(calendar, size):
    times, horizon = CALENDARS[calendar], f"{size} rows"
    # Position 40 follows a weekend and a night, and 38 the shortest month.
    for at in (38, 40, 41):
        leaky = overlap(cut(times, at), horizon)
        assert (leaky.verdict, leaky.counts["training_rows"]) == ("violation", size)
        assert overlap(cut(times, at, size - 1), horizon).counts["training_rows"] == 1
        honest = cut(times, at, size)
        assert overlap(honest, horizon).verdict == "clear"
        deleted = overlap(honest[honest.split != "excluded"], horizon)
        assert deleted.verdict == "unchecked"
        assert "put them back, marked as excluded" in deleted.remedy


def test_a_gap_too_short_for_the_purged_rows_is_no_excuse():
    rows = cut(np.arange(80), 60, 3)
    found = overlap(rows[rows.split != "excluded"], "5 rows")
    assert found.verdict == "violation"
    assert "horizon of 5 rows" in found.message


def test_entities_that_do_not_repeat_are_one_series():
    assert overlap(cut(np.arange(40), 30, 2).assign(id=range(40)), "2 rows").verdict == "clear"
    assert overlap(cut(np.arange(40), 30, 1).assign(id=range(40)), "2 rows").verdict == "violation"


def test_a_series_that_stops_just_before_the_cut():
    rows = pd.concat(
        [cut(np.arange(60), 40, 5).assign(id="a"), cut(np.arange(38), 38).assign(id="b")]
    )
    rows["y"] = 1.0
    found = overlap(rows, "5 rows", target="y")
    assert (found.verdict, found.counts["unchecked"]) == ("unchecked", 3)
    rows.loc[(rows.id == "b") & (rows.t > 32), "y"] = None
    assert overlap(rows, "5 rows", target="y").verdict == "clear"


def test_a_splitter_of_scikit_learn():
    rows = pd.DataFrame({"t": np.cumsum(np.random.default_rng(0).integers(1, 9, 90))})
    verdicts = [
        overlap(rows, "2 rows", cv=TimeSeriesSplit(3, gap=gap)).verdict for gap in (0, 1, 2)
    ]
    assert verdicts == ["violation", "violation", "clear"]


@pytest.mark.parametrize(
    ("seed", "horizon"), [(0, "3 rows"), (1, "3 rows"), (2, "1 row"), (3, "2 rows"), (1, "1mo")]
)
def test_what_split_makes_passes_the_audit(seed, horizon):
    rows, _ = panel(seed, int(horizon[0]))
    if horizon == "1mo":
        rows["t"] = pd.Timestamp("2019-01-31") + (rows.t - rows.t.min()) * 9
    truth = rows.t + pd.DateOffset(months=1) if horizon == "1mo" else rows.end
    rows = rows.drop(columns="end")
    declared = {**LATER, "entity": "id", "target": "y", "horizon": horizon}
    made = knowable.split(rows, validation_size=0.2, **declared).examples
    assert overlap(made, horizon, target="y").verdict == "clear"
    splitter = knowable.Splitter(rows, 3, **declared)
    assert overlap(rows, horizon, target="y", cv=splitter).verdict == "clear"
    for training, test in splitter.split():
        assert truth[training].max() < rows.t[test].min()


@pytest.mark.parametrize(
    ("times", "horizon"),
    [(np.arange(200), "3 rows"), (pd.date_range("2000-01-01", periods=200, freq="MS"), "3mo")],
)
@pytest.mark.parametrize("lag", [2, 3])
def test_a_lag_of_the_target_must_be_as_long_as_the_horizon(times, horizon, lag):
    rows = pd.DataFrame({"t": times, "y": np.random.default_rng(0).normal(size=200)})
    declared = {"time": "t", "target": "y", "horizon": horizon}
    lagged = rows.assign(x=rows.y.shift(lag))
    found = knowable.audit(lagged, **declared, only="future-derived")["future-derived"]
    assert found.verdict == ("violation" if lag < 3 else "clear")
    assert (horizon in found.message) == (lag < 3)

    def features(examples, events):
        return examples[["t"]].assign(x=examples.y.shift(lag))

    probed = knowable.probe(rows, features, **declared)["reads-future"]
    assert probed.verdict == ("violation" if lag < 3 else "clear")


@pytest.mark.parametrize(
    ("horizon", "until", "immature", "unchecked"),
    [
        ("1mo", "2021-02-28", 0, 0),
        ("1mo", "2021-02-27", 4, 0),
        ("3 rows", "2021-01-31", 3, 0),
        ("3 rows", "2021-02-02", 0, 1),
        ("3 rows", "2021-02-03", 0, 0),
    ],
)
def test_immature_labels(horizon, until, immature, unchecked):
    rows = pd.DataFrame({"t": pd.date_range("2021-01-01", "2021-01-31"), "y": [1] + [0] * 30})
    declared = {"time": "t", "target": "y", "horizon": horizon, "observed_until": until}
    counts = knowable.audit(rows, **declared, only="immature-label")["immature-label"].counts
    assert (counts["rows"], counts["unchecked"]) == (immature, unchecked)


def with_outcomes(rows, dates, horizon):
    records = pd.DataFrame({"id": 1, "at": pd.to_datetime(dates)})
    return {
        "examples": {"source": rows.assign(id=1), "entity": "id", "time": "t", "target": "y"},
        "events": {"falls": {"source": records, "time": "at"}},
        "outcome": {"from": "falls", "horizon": horizon, "recurs": True},
    }


@pytest.mark.parametrize("horizon", ["1mo", "1 row"])
@pytest.mark.parametrize(
    ("came", "verdict"), [("2021-02-28", "clear"), ("2021-03-01", "violation")]
)
def test_an_outcome_within_the_horizon(horizon, came, verdict):
    rows = pd.DataFrame({"t": pd.to_datetime(["2021-01-31", "2021-02-28"]), "y": [1, 0]})
    study = with_outcomes(rows, ["2021-01-02", came], horizon)
    assert knowable.audit(study, only="outcome-before-moment").verdict == verdict


def test_build_labels_over_months_and_refuses_rows():
    rows = pd.DataFrame({"t": pd.date_range("2020-01-20", "2020-03-10")})
    study = with_outcomes(rows, ["2020-03-01", "2020-04-05"], "1mo")
    built = knowable.build(study).examples
    came = pd.Timestamp("2020-03-01"), pd.Timestamp("2020-04-05")
    spans = [(t, t + pd.DateOffset(months=1)) for t in rows.t]
    assert list(built.y) == [any(t < c <= end for c in came) for t, end in spans if end <= came[1]]
    with pytest.raises(knowable.InputError, match="cannot label over a horizon of 2 rows"):
        knowable.build(study, horizon="2 rows")


@pytest.mark.parametrize(
    ("horizon", "ahead", "says"),
    [
        ("2mo", pd.DateOffset(months=2), "through 2mo after the moment"),
        ("5 rows", pd.Timedelta(days=35), "through day 35"),
    ],
)
def test_a_feature_that_reads_as_far_as_the_label(horizon, ahead, says):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": 1, "t": pd.date_range("2020-01-06", periods=60, freq="7D")})
    labs = pd.DataFrame(
        {"id": 1, "at": rows.t[0] + pd.to_timedelta(rng.integers(0, 600, 900), "D")}
    )
    rows["n"] = [(labs["at"] <= t + ahead).sum() for t in rows.t]
    found = knowable.audit(
        rows,
        entity="id",
        time="t",
        horizon=horizon,
        events={"labs": {"source": labs, "time": "at", "role": "history"}},
        columns={"n": {"from": "labs", "aggregate": "count"}},
        only="late-feature",
    )["late-feature"]
    assert found.verdict == "violation"
    assert says in found.message


@pytest.mark.parametrize("horizon", ["1mo", "5 rows"])
def test_the_other_outputs(horizon, tmp_path, run):
    rows = cut(CALENDARS["weekdays"], 60, 2).assign(id="a", y=[0, 1] * 40)
    rows.to_parquet(file := tmp_path / "rows.parquet")
    declared = {**LATER, "entity": "id", "target": "y", "split": "split", "horizon": horizon}
    report = knowable.audit(file, **declared, only="horizon-overlap")
    assert f"within {horizon} after the moment" in report.to_markdown()
    assert f'horizon = "{horizon}"' in knowable.init(file, tmp_path / "study.toml", **declared)
    assert (
        horizon
        in run("audit", file, "--time", "t", "--split", "split", "--horizon", horizon).stdout
    )
    printed = knowable.sql(file, **declared).partition("-- horizon-overlap\n")[2]
    counted = duckdb.connect().sql(printed.partition(";")[0]).df().iloc[0]
    assert counted.training_rows == report["horizon-overlap"].counts["training_rows"] > 0
    first = knowable.timeline(tmp_path / "study.toml", "a").picture.lanes[0]
    assert timedelta(microseconds=first.horizon).days == {"1mo": 31, "5 rows": 7}[horizon]

"""Every engine gives DuckDB's findings, word for word."""

from datetime import UTC, date, datetime, timedelta
from itertools import product

import numpy as np
import pyarrow as pa
import pytest

import knowable
from knowable.sources.loading import load_data
from knowable.study import as_study
from knowable.tables.horizons import horizon_end

# These draw rows by position, and a table in a warehouse has no order but that of its values.
SAMPLING = {"hidden-groups", "near-duplicates", "synthetic-rows", "too-good"}
# The night on which the clocks of Los Angeles go back.
START = datetime(2021, 11, 7, 5)
SPELLINGS = {
    "date": lambda time: time.date(),
    "naive": lambda time: time,
    "zoned": lambda time: time.replace(tzinfo=UTC),
}


def summary(report):
    return [
        {
            key: finding[key]
            for key in ("check", "verdict", "source", "columns", "counts", "message")
        }
        for finding in report.to_dict(show_ids=True)["findings"]
    ]


def times(rng, count, spelling, spread):
    hours = rng.integers(-spread, spread, count)
    return [
        SPELLINGS[spelling](START + timedelta(hours=int(h), microseconds=int(h % 3))) for h in hours
    ]


@pytest.mark.parametrize(
    ("moments", "records", "boundary"),
    [
        ("date", "date", "before"),
        ("date", "zoned", "through-day"),
        ("naive", "date", "through"),
        ("naive", "naive", "before-day"),
        ("zoned", "zoned", "before"),
        ("zoned", "naive", "through"),
    ],
)
def test_a_local_cohort_against_remote_records(store, moments, records, boundary):
    rng = np.random.default_rng(0)
    ids = [2**62 + n for n in range(12)]
    cohort = pa.table({"id": ids[:10], "t": times(rng, 10, moments, 30)})
    events = pa.table(
        {"id": [None, *rng.choice(ids, 79)], "Drawn At": [*times(rng, 79, records, 60), None]}
    )

    def audit(source):
        declared = {
            "entity": "id",
            "time": "t",
            "boundary": boundary,
            "zone": "America/New_York",
            "history": "2d",
        }
        only = ["late-events", "stale-events"]
        return knowable.audit(
            cohort, **declared, events={"e": {"source": source, "time": "Drawn At"}}, only=only
        )

    local, remote = audit(events), audit(store(events))
    assert remote.to_dict(show_ids=True)["findings"] == local.to_dict(show_ids=True)["findings"]
    assert (
        remote["late-events"].entities().to_pylist() == local["late-events"].entities().to_pylist()
    )
    assert len(remote["late-events"].rows()) == local["late-events"].counts["rows"] > 0


def faulty_study():
    rng = np.random.default_rng(1)
    names = [f"P{n}" for n in range(26)] + ["p1", 'O\'Neil \\ "x"', "P3", None]
    days = [date(2021, 1, 1) + timedelta(int(n)) for n in rng.integers(0, 60, 30)]
    days[28] = days[3]
    labs = [(at, days[at] + timedelta(int(rng.integers(-20, 3)))) for at in rng.integers(0, 26, 90)]
    labs = pa.Table.from_pylist(
        [
            {
                "who": names[at] if n else "p2",
                "lab_date": day,
                "lab_datetime": datetime(day.year, day.month, day.day) + timedelta(hours=n % 50),
                "until": day + timedelta(2),
                "code": 100 + n % 4 if n % 9 else 0,
                "value": float(n),
            }
            for n, (at, day) in enumerate(labs)
        ]
    )
    read = [
        [r for r in labs.to_pylist() if r["who"] == who and r["lab_date"] <= day]
        for who, day in zip(names, days, strict=True)
    ]
    examples = {
        "who": names,
        "t": days,
        "y": [n % 2 == 0 for n in range(30)],
        "came": [day + timedelta(n % 7) if n % 2 == 0 else None for n, day in enumerate(days)],
        "split": ["train", "train", "test"] * 10,
        "n_labs": list(map(len, read)),
        "last_value": [
            max(rows, key=lambda r: (r["lab_date"], r["value"]))["value"] if rows else None
            for rows in read
        ],
        "in_march": [n % 3 for n in range(30)],
    }
    recipe = {"from": "labs", "aggregate": "last", "value": "value"}
    return {
        "examples": {
            "source": pa.table(examples),
            "entity": "who",
            "time": "t",
            "key": ["who", "t"],
            "target": "y",
            "split": "split",
        },
        "claim": "new-entities-later",
        "outcome": {"horizon": "7d", "time": "came", "observed_until": "2021-02-20"},
        "events": {
            "labs": {
                "source": labs,
                "time": "lab_date",
                "end": "until",
                "concept": "code",
                "by": "code",
            },
            "whole": {"source": labs, "time": "lab_date", "role": "history"},
        },
        "columns": {"last_value": recipe, "in_march": {"period": ["2021-03-01", "2021-03-31"]}},
        "hierarchy": {
            "source": pa.table({"parent": [100, 101], "child": [101, 102]}),
            "targets": 101,
        },
        "serving": {"source": pa.table(examples).drop_columns("t")},
    }


def stored(study, store, *, examples):
    sections = [*study["events"].values(), study["hierarchy"], study["serving"]]
    for section in sections + [study["examples"]] * examples:
        section["source"] = store(section["source"])
    return study


def assert_same(remote, local):
    for theirs, ours in zip(summary(remote), summary(local), strict=True):
        if ours["check"] in SAMPLING:
            assert (theirs["check"], theirs["verdict"]) == (ours["check"], ours["verdict"])
        else:
            assert theirs == ours
    assert "<svg" in remote.to_html()
    assert "## Provenance" in remote.to_markdown()


@pytest.mark.parametrize("examples", [True, False], ids=["all stored", "a local cohort"])
def test_a_whole_audit_of_a_faulty_study(store, examples):
    local = knowable.audit(faulty_study())
    assert len({one.check for one in local.findings if one.verdict == "violation"}) >= 11
    assert_same(knowable.audit(stored(faulty_study(), store, examples=examples)), local)


def ordinary_study(place_cohort, place_records):
    """The cohort is some of the people, and nothing is wrong, so most replies are empty."""
    rng = np.random.default_rng(2)
    moments = [datetime(2021, 3, 20, 9) + timedelta(hours=7 * n) for n in range(24)]
    who = rng.integers(0, 40, 100)
    drawn = [datetime(2021, 3, 13, 12) - timedelta(hours=int(h)) for h in rng.integers(0, 900, 100)]
    labs = pa.table(
        {
            "id": who,
            "lab_date": [time.date() for time in drawn],
            "lab_datetime": drawn,
            "ended": pa.nulls(100, pa.date32()),
            "test": rng.choice(["NA", "K", "CL"], 100),
        }
    )
    # New York's clocks go forward on 14 March, between the records and the moments.
    last = [
        max((t for t, w in zip(drawn, who, strict=True) if w == n), default=None) for n in range(24)
    ]
    hours = [t and (m - t) / timedelta(hours=1) - 1 for m, t in zip(moments, last, strict=True)]
    cohort = pa.table(
        {"id": range(24), "t": moments, "hours": hours, "split": ["train", "test"] * 12}
    )
    records = place_records(labs)
    return {
        "examples": {"source": place_cohort(cohort), "entity": "id", "time": "t", "split": "split"},
        "claim": "new-entities",
        "moment": {"history": "90d", "zone": "America/New_York"},
        "events": {
            "labs": {"source": records, "time": "lab_date", "end": "ended", "by": "test"},
            "timed": {"source": records, "time": "lab_datetime", "role": "history"},
        },
        "columns": {"hours": {"from": "timed", "aggregate": "time-since-last", "unit": "h"}},
    }


@pytest.mark.parametrize("remote", ["records", "cohort", "both"])
def test_a_whole_audit_of_an_ordinary_study(store, remote):
    def as_it_is(rows):
        return rows

    local = knowable.audit(ordinary_study(as_it_is, as_it_is))
    assert (
        local.verdict
        == local["late-feature"].verdict
        == local["backdated-events"].verdict
        == "clear"
    )
    places = (
        (as_it_is if remote == "records" else store),
        (as_it_is if remote == "cohort" else store),
    )
    assert_same(knowable.audit(ordinary_study(*places)), local)


def test_an_entity_inside_a_name(store):
    rows = pa.table(
        {"file": [f"rec_S{n % 7}_{n}" for n in range(20)], "side": ["train", "test"] * 10}
    )
    entity = {"column": "file", "pattern": r"_(S\d+)_"}
    finding = knowable.audit(store(rows), entity=entity, split="side", only="entity-overlap")[
        "entity-overlap"
    ]
    assert finding.counts["entities"] == 7


def test_a_missing_table_is_one_line(store):
    source = store(pa.table({"a": [1]}), "present") | {"table": "absent"}
    with pytest.raises(knowable.InputError, match=r"\A[^\n]*absent[^\n]*\Z"):
        knowable.audit(source)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_horizon_in_months(store, spelling):
    # Ends of months, a leap day, and the UTC times a month before New York's clocks change.
    moments = ["1969-01-31 23:59:59.999999", "2020-01-30 12:00", "2020-02-29 03:00"]
    moments += ["2021-02-14 07:30", "2021-02-28 12:00", "2021-10-07 05:30"]
    rows = pa.table({"t": [SPELLINGS[spelling](datetime.fromisoformat(t)) for t in moments]})

    def ends(source):
        data = load_data(as_study(source, time="t", horizon="1mo", zone="America/New_York"))
        end = horizon_end(data).latest
        return data.engine.rows(f"SELECT {end.at}, {end.wall} FROM {data.examples.core} ORDER BY 1")

    assert ends(store(rows)) == ends(rows)


@pytest.mark.parametrize("purged", ["train", None], ids=["not purged", "deleted"])
def test_a_horizon_in_rows(store, purged):
    sides = ["train"] * 12 + [purged] * 2 + ["test"] * 6
    rows = pa.Table.from_pylist(
        [
            {"id": who, "t": date(2021, 3, 1) + timedelta(n), "y": int(n == 5), "split": side}
            for who, steps in {"a": 20, "b": 20, "c": 12, "d": 6}.items()
            for n, side in enumerate(sides[:steps])
            if side
        ]
    )
    falls = pa.table({"id": ["a", "a", "b"], "t": [date(2021, 3, day) for day in (1, 9, 7)]})

    def audit(source):
        return knowable.audit(
            {
                "examples": {"source": source, "entity": "id", "time": "t", "target": "y"},
                "outcome": {"from": "falls", "recurs": True, "observed_until": "2021-03-21"},
                "events": {"falls": {"source": falls, "time": "t"}},
            },
            split="split",
            claim="later-times",
            horizon="2 rows",
            only=["horizon-overlap", "immature-label", "outcome-before-moment"],
        )

    local = audit(rows)
    assert local["horizon-overlap"].verdict == ("violation" if purged else "unchecked")
    assert summary(audit(store(rows))) == summary(local)


def test_a_late_feature_in_a_crowded_table(store, monkeypatch):
    """Its recipe is tried on some rows first, and its records are joined in periods."""
    monkeypatch.setattr("knowable.checks.timing.late_feature.rounds._CROWDED_FROM", 0)
    monkeypatch.setattr("knowable.checks.timing.late_feature.rounds._ROWS_TRIED_FIRST", 30)
    rng = np.random.default_rng(0)
    days, sold = rng.permutation(200)[:90], rng.integers(0, 200, 400)
    ahead = [int(np.sum((day <= sold) & (sold <= day + 7))) for day in days]

    def dates(numbers):
        return [START.date() + timedelta(days=int(number)) for number in numbers]

    rows = pa.table({"shop": [1] * len(days), "day": dates(days), "n_sales_7d": ahead})
    sales = store(pa.table({"shop": [1] * len(sold), "sold": dates(sold)}))
    events = {"sales": {"source": sales, "time": "sold", "role": "history"}}
    report = knowable.audit(rows, entity="shop", time="day", events=events, only="late-feature")
    finding = report["late-feature"]
    assert (finding.verdict, finding.columns) == ("violation", ("n_sales_7d",))


def test_the_greatest_and_the_least_skip_missing_values(store):
    rows = list(product([None, -1, 2], repeat=3))
    source = store(pa.table(dict(zip("abc", zip(*rows, strict=True), strict=True))))
    table = load_data(as_study(source)).examples.table
    query = f"SELECT c0, c1, c2, GREATEST(c0, c1, c2), LEAST(c0, c1, c2) FROM {table.sql}"
    answers = table.engine.rows(query)
    assert len(answers) == len(rows)
    for *values, greatest, least in answers:
        known = [value for value in values if value is not None]
        assert (greatest, least) == (max(known, default=None), min(known, default=None))

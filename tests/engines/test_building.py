"""`build` and `repair` give from a warehouse what they give from frames."""

from datetime import date, datetime, timedelta

import numpy as np
import psycopg
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

import knowable

RECIPES = {
    "n": {"from": "labs", "aggregate": "count", "window": "30d"},
    "high": {"from": "labs", "aggregate": "any", "where": {"value": {"min": 7}}},
    "last": {"from": "labs", "aggregate": "last", "value": "value", "where": {"source": ["a"]}},
    "top": {"from": "labs", "aggregate": "max", "value": "value"},
}
POPULATIONS = {
    "events": {"where": {"ward": ["icu"]}},
    "episodes": {"episode_gap": "5d", "at": "end"},
    "snapshots": {"every": "month", "active_within": "40d"},
}


def hospital():
    rng = np.random.default_rng(0)

    def times(count):
        return [
            datetime(2021, 1, 1) + timedelta(hours=int(h)) for h in rng.integers(0, 3000, count)
        ]

    came = times(30)
    stays = {
        "who": rng.integers(0, 10, 30),
        "t": came,
        "left": [None if n % 7 == 0 else at + timedelta(n % 4) for n, at in enumerate(came)],
        "ward": rng.choice(["icu", "general"], 30),
        "age": rng.integers(20, 90, 30),
    }
    labs = {
        "who": rng.integers(0, 12, 80),
        "t": times(80),
        "source": rng.choice(["a", "b"], 80),
        "value": rng.integers(0, 40, 80) / 4,
    }
    return pa.table(stays), pa.table(labs)


def study(stays, labs):
    return {
        "examples": {"entity": "who", "time": "t", "target": "y"},
        "events": {
            "stays": {"source": stays, "time": "t", "end": "left", "role": "history"},
            "labs": {"source": labs, "time": "t", "role": "history"},
        },
        "outcome": {"from": "labs", "where": {"source": ["b"]}, "horizon": "14d", "recurs": True},
        "columns": RECIPES | {"age": "before"},
    }


def built(declared):
    result = knowable.build(declared)
    rows = pa.table(result.examples)
    # Engines differ in how wide an integer is.
    types = [pa.types.is_integer(kind) or kind for kind in rows.schema.types]
    return types, rows.to_pylist(), [count for _, count in result.attrition]


@pytest.mark.parametrize("population", POPULATIONS)
def test_a_population_is_built(store, population):
    def page(*sources):
        declared = study(*sources) | {"population": {"from": "stays", **POPULATIONS[population]}}
        if population == "snapshots":
            del declared["columns"]["age"]
        return declared

    expected = built(page(*hospital()))
    assert len(expected[1]) > 5
    assert built(page(*map(store, hospital()))) == expected


@pytest.mark.parametrize("remote", ["examples", "records", "both"])
def test_given_examples_are_completed(store, remote):
    stays, labs = hospital()
    cohort = pa.table(
        {"who": range(10), "t": [date(2021, 3, 1 + n) for n in range(10)], "age": range(10)}
    )

    def page(examples, records):
        declared = study(stays, records)
        declared["examples"]["source"] = examples
        return declared

    examples = cohort if remote == "records" else store(cohort)
    records = labs if remote == "examples" else store(labs)
    assert built(page(examples, records)) == built(page(cohort, labs))


def test_columns_may_have_the_names_that_our_queries_use(store):
    names = ["source", "c1", "c0", "row_no", "entity", "moment", "line", "local", "part_0", "marks"]
    rows = {name: [place * 10 + n for n in range(3)] for place, name in enumerate(names)}
    days = [date(2021, 3, day) for day in (4, 5, 6)]
    records = pa.table(rows | {"owner_0": days})
    cohort = pa.table(rows | {"record_time": [days[1]] * 3})

    def late(examples, source):
        events = {"e": {"source": source, "time": "owner_0", "by": "c0"}}
        declared = {"entity": "source", "time": "record_time", "events": events}
        return pa.table(
            knowable.audit(examples, **declared, only="late-events")["late-events"].rows()
        )

    assert late(store(cohort), store(records)).to_pylist() == records[1:].to_pylist()


def test_a_repaired_study_names_the_variable_and_not_the_url(postgres, tmp_path, monkeypatch):
    knowable.demo(tmp_path)
    labs = postgres(csv.read_csv(tmp_path / "leaky-labs.csv"))
    stays = csv.read_csv(tmp_path / "leaky-stays.csv")
    monkeypatch.setenv("DATABASE", url := labs["url"])
    parquet.write_table(stays, tmp_path / "stays.parquet")
    linked = {"link": ["patient", "discharged"], "time": "drawn"}
    remote = {"labs": {"source": labs | {"url": "${DATABASE}"}, **linked}}

    def tables():
        with psycopg.connect(url) as connection:
            return connection.execute("SELECT COUNT(*) FROM pg_class").fetchone()

    before, leaky = tables(), tmp_path / "leaky.toml"
    ours = knowable.repair(leaky, tmp_path / "a", source=tmp_path / "stays.parquet", events=remote)
    theirs = knowable.repair(leaky, tmp_path / "b", source=tmp_path / "stays.parquet")
    assert pa.table(ours.examples) == pa.table(theirs.examples)
    written = (tmp_path / "a" / "study.toml").read_text()
    assert 'url = "${DATABASE}"' in written
    assert not any(part in written + repr(ours) for part in ("s3cret", "127.0.0.1"))
    assert knowable.audit(tmp_path / "a" / "study.toml").verdict == "clear"
    assert tables() == before


def test_a_leaking_feature_is_rebuilt(store):
    _, labs = hospital()
    cohort = pa.table({"who": range(12), "t": [date(2021, 3, 1 + n) for n in range(12)]})
    cohort = cohort.append_column("n", [np.bincount(labs["who"], minlength=12)])
    columns = {"n": {"from": "labs", "aggregate": "count"}}

    def repaired(source):
        events = {"labs": {"source": source, "time": "t", "role": "history"}}
        return knowable.repair(cohort, entity="who", time="t", events=events, columns=columns)

    ours, theirs = repaired(store(labs)), repaired(labs)
    assert [finding.check for finding in ours.mended] == ["late-feature"]
    assert ours.examples == theirs.examples

"""A warehouse shares one pass between checks, and goes by dates where it can. No finding changes."""

from itertools import count

import numpy as np
import psycopg
import pyarrow as pa
import pytest
from pyarrow import parquet

import knowable
from knowable.engines.postgres import Postgres

CHECKS = ["late-events", "work-up", "label-dependent-moment"]
SCHEMAS = (f"cdm_{number}" for number in count())


def planted(form):
    """The 30 cases have a biopsy in their last week, and their last record 30 days after the moment."""
    rng, people = np.random.default_rng(0), np.arange(60)
    days, cases = np.datetime64("2021-03-01") + rng.integers(0, 200, 60), people[::2]
    rows = [(who, days[who] - n, 1) for who in people for n in rng.integers(-20, 300, 3)]
    # With or without a gap of two days, these lie in one of work-up's intervals.
    rows += [(who, days[who] - rng.integers(6, 8), 2) for who in cases]
    rows += [(who, days[who] + 30, 1) for who in cases]
    rows += [(1, days[1], 1), (99, days[0], 1)]
    who, dates, concepts = map(np.array, zip(*rows, strict=True))
    hours = rng.choice([0, 9], len(who)).astype("m8[h]")
    records = {
        "person_id": who,
        "measurement_concept_id": concepts,
        "measurement_date": pa.array(dates, mask=np.arange(len(who)) == 4),
        "measurement_datetime": (dates + hours).astype("M8[us]"),
    }
    if form == "times of day":
        days = (days + np.timedelta64(9, "h")).astype("M8[us]")
    if form == "several moments":
        people, days = np.append(people, [1, 3]), np.append(days, days[[1, 3]] - 90)
    moments = pa.array(days, mask=(people == 5) & (form == "a missing moment"))
    cohort = pa.table({"person_id": people, "index_date": moments, "y": people % 2 == 0})
    return cohort, pa.table(records)


def findings(study):
    report = knowable.audit(study, only=CHECKS, details=False)
    assert report["work-up"].counts["rows"] == report["label-dependent-moment"].counts["rows"] == 30
    return report.to_dict(show_ids=True)["findings"]


@pytest.fixture
def cdm(postgres, server):
    def store(records):
        schema, table = next(SCHEMAS), postgres(records)["table"]
        with psycopg.connect(server[0]) as connection:
            connection.execute(f"""CREATE SCHEMA {schema}; GRANT USAGE ON SCHEMA {schema} TO reader;
                ALTER TABLE "{table}" SET SCHEMA {schema};
                ALTER TABLE {schema}."{table}" RENAME TO measurement""")
        return {"url": server[1], "schema": schema}

    return store


def omop(source, cohort, **keys):
    return {"omop": {"source": source}, "examples": {"source": cohort, "target": "y"}, **keys}


@pytest.mark.parametrize(
    ("form", "keys"),
    [
        ("dates", {}),
        ("dates", {"moment": {"gap": "2d", "history": "100d"}}),
        ("dates", {"moment": {"boundary": "through"}}),
        ("dates", {"events": {"measurement": {"lag": "1d"}}}),
        ("times of day", {}),
        ("several moments", {}),
        ("a missing moment", {}),
    ],
)
def test_omop_in_postgres_gives_the_findings_of_files(cdm, tmp_path, form, keys):
    cohort, records = planted(form)
    parquet.write_table(records, tmp_path / "measurement.parquet")
    assert findings(omop(cdm(records), cohort, **keys)) == findings(omop(tmp_path, cohort, **keys))


def test_every_engine_finds_the_last_records_in_the_shared_pass(store):
    cohort, records = planted("dates")

    def study(source):
        events = {"source": source, "time": "measurement_date", "role": "history"}
        examples = {"source": cohort, "entity": "person_id", "time": "index_date", "target": "y"}
        return {
            "examples": examples,
            "events": {"m": events | {"concept": "measurement_concept_id"}},
        }

    assert findings(study(store(records))) == findings(study(records))


@pytest.fixture
def asked(monkeypatch):
    """Each query that PostgreSQL gets, with the number of columns that are sent along."""
    queries, execute = [], Postgres._execute

    def noting(engine, sql, bound):
        queries.append((sql, sum(len(arrays) for _, arrays in bound)))
        return execute(engine, sql, bound)

    monkeypatch.setattr(Postgres, "_execute", noting)
    return queries


@pytest.mark.parametrize("place", ["local", "remote"])
def test_postgres_joins_a_table_twice(cdm, postgres, asked, place):
    cohort, records = planted("dates")
    findings(omop(cdm(records), postgres(cohort) if place == "remote" else cohort))
    # The shared pass needs a person and a moment, and work-up their row and class too.
    assert [sent for sql, sent in asked if '"measurement"' in sql and " JOIN " in sql] == [2, 4]


def test_only_the_latest_large_answers_are_remembered(server, asked):
    engine = Postgres(server[1])
    small = "SELECT 1"
    # Each answer is 6.4 MB, so two of them fit.
    first, second, third = (
        f"SELECT {', '.join([f'CAST(n + {more} AS BIGINT)'] * 8)} FROM GENERATE_SERIES(1, 100000) AS t(n)"
        for more in range(3)
    )
    for query in (small, first, second, first, third, second, small):
        engine.arrow(query)
    assert len(asked) == 4
    assert engine.arrow(first).column(0).to_pylist() == list(range(1, 100_001))
    assert len(asked) == 5


def test_a_part_of_an_integer_may_have_leading_zeros(store):
    day = np.array(["2021-03-05"] * 2, "M8[D]")
    cohort = pa.table({"id": [1007, 1123], "t": day})
    labs = pa.table({"who": [7, 123], "t": day})
    report = knowable.audit(
        store(cohort),
        entity={"column": "id", "pattern": "^1(...)"},
        time="t",
        events={"labs": {"source": store(labs), "entity": "who", "time": "t"}},
        only=["late-events", "id-mismatch"],
    )
    assert (report["late-events"].counts["rows"], report["id-mismatch"].counts["rows"]) == (1, 1)

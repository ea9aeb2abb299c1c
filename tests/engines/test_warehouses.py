import json
from datetime import date

import numpy as np
import psycopg
import pyarrow as pa
import pytest
from pyarrow import csv
from servers import evaluate

import knowable

COHORT = pa.table(
    {"id": [1, 2, 2], "t": [date(2021, 3, 5)] * 3, "side": ["train", "train", "test"]}
)
LABS = pa.table({"id": [1, 1, 2], "t": [date(2021, 3, day) for day in (4, 5, 6)]})
STUDY = {"entity": "id", "time": "t", "key": "id", "split": "side", "horizon": "1d"}


@pytest.mark.parametrize("dialect", ["postgres", "spark", "bigquery"])
def test_the_printed_queries_run(dialect, request):
    store = request.getfixturevalue(dialect)
    places = [store(rows, name) for rows, name in ((COHORT, "examples"), (LABS, "labs"))]
    script = knowable.sql(COHORT, dialect, **STUDY, events={"labs": {"source": LABS, "time": "t"}})
    assert script == knowable.sql(
        places[0], dialect, **STUDY, events={"labs": {"source": places[1], "time": "t"}}
    )

    def run(query):
        if dialect == "spark":
            return tuple(places[0]["connection"].sql(query).first())
        if dialect == "bigquery":
            return evaluate(query.partition("\n")[2], {"examples": COHORT, "labs": LABS})[1][0]
        with psycopg.connect(places[0]["url"]) as connection:
            return connection.execute(query).fetchone()

    answers = [run(query.strip()) for query in script.split(";\n")[:-1]]
    assert answers == [
        (1, 2, 1, 0),
        (2, 1, 1, 1, 0, 2, 3),
        (1, 1, 0, 0, 2, 3, 1),
        (0, 0, 0, 0, 3),
        (1, 1, 2, 0, 3),
    ]


def test_the_screens_run_on_a_table_in_postgres(postgres):
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=300) for name in "abcde"} | {"y": rng.integers(2, size=300)}
    rows = pa.table(columns | {"note": np.where(columns["y"], "closed", "open")})
    assert knowable.audit(postgres(rows), target="y")["target-copy"].columns == ("note",)


def test_infinite_times_and_german_dates_in_postgres(server):
    with psycopg.connect(server[0]) as connection:
        connection.execute("""
            CREATE TABLE stays (id int, began timestamptz, ended timestamp, noted date);
            INSERT INTO stays VALUES
                (1, '2021-03-01 10:00Z', 'infinity', '-infinity'),
                (1, '2021-03-06 10:00Z', 'infinity', '2021-03-06'),
                (2, 'infinity', '2021-03-02', 'infinity');
            GRANT SELECT ON stays TO reader""")
    with psycopg.connect(server[1], options="-c DateStyle=German") as connection:
        source = {
            "source": {"connection": connection, "table": "stays"},
            "time": "began",
            "end": "ended",
        }
        report = knowable.audit(COHORT, entity="id", time="t", zone="UTC", events={"stays": source})
        finding = report["late-events"]
        assert (finding.counts["rows"], finding.counts["undated"]) == (1, 1)
        assert finding.rows()["noted"].to_pylist() == [date(2021, 3, 6)]
        assert connection.execute("SHOW DateStyle").fetchone() == ("German, DMY",)


def test_the_users_connection_is_left_as_it_was(postgres):
    table = postgres(COHORT)
    with psycopg.connect(table["url"], row_factory=psycopg.rows.dict_row) as connection:
        assert (
            knowable.audit(
                {"connection": connection, "query": f'SELECT * FROM "{table["table"]}";'}
            ).rows
            == 3
        )
        assert connection.execute("SHOW TimeZone").fetchone() == {"TimeZone": "America/Los_Angeles"}


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ('table = "secret"', "permission denied for table secret"),
        ('table = "nowhere"', 'relation "nowhere" does not exist'),
        (
            'query = "SELECT pg_terminate_backend(pg_backend_pid()) AS gone"',
            "the connection was lost",
        ),
    ],
)
def test_a_failure_is_one_line_with_no_password(server, run, write, monkeypatch, source, says):
    with psycopg.connect(server[0]) as connection:
        connection.execute("CREATE TABLE IF NOT EXISTS secret (a int)")
    monkeypatch.setenv("DATABASE", server[1])
    result = run(
        "audit", write("study.toml", f'[examples]\nsource = {{ url = "${{DATABASE}}", {source} }}')
    )
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
    assert says in result.stderr
    assert "s3cret" not in result.output


def test_a_refused_login_does_not_show_the_password(server):
    with pytest.raises(knowable.InputError, match="cannot connect") as refusal:
        knowable.audit({"url": server[1].replace("reader", "stranger"), "table": "t"})
    assert "s3cret" not in str(refusal.value)


def omop(store):
    people, days = range(1, 61), [date(2021, 3, 5)] * 60
    conditions = {
        "person_id": people,
        "condition_concept_id": [7, 8] * 30,
        "condition_start_date": days,
    }
    store(pa.table({key: list(cells) for key, cells in conditions.items()}), "condition_occurrence")
    family = {
        "ancestor_concept_id": [7],
        "descendant_concept_id": [8],
        "min_levels_of_separation": [1],
    }
    source = store(pa.table(family), "concept_ancestor")
    return {
        "omop": {
            "source": {k: v for k, v in source.items() if k != "table"},
            "target_concepts": 7,
            "role": "used",
        }
    }


def test_an_omop_schema(store):
    report = knowable.audit(omop(store), only=["late-events", "concepts"])
    assert (
        report.rows,
        report["late-events"].counts["at"],
        report["concept-hierarchy"].counts["rows"],
    ) == (60, 60, 60)


def test_the_workbench(bigquery, client, monkeypatch):
    monkeypatch.setenv("WORKSPACE_CDR", "project.cdr")
    client.jobs.clear()
    report = knowable.audit(omop(bigquery), only="late-events")
    assert "2021" not in json.dumps(report.to_dict(show_ids=True)) + str(report)
    assert "BigQuery billed 0." in str(report)
    billed = [place for place, job in enumerate(client.jobs) if not job.dry_run]
    assert all(
        client.jobs[place - 1].dry_run and client.jobs[place].maximum_bytes_billed
        for place in billed
    )
    client.jobs.clear()
    with pytest.raises(knowable.InputError, match="Raise max_gigabytes"):
        knowable.audit(omop(bigquery), max_gigabytes=1e-9)
    assert all(job.dry_run for job in client.jobs)


def test_a_study_in_a_database_is_priced_and_repaired(postgres, tmp_path):
    knowable.demo(tmp_path)
    stays, labs, twin = (
        csv.read_csv(tmp_path / f"{name}.csv")
        for name in ("leaky-stays", "leaky-labs", "repaired-stays")
    )
    linked = {"link": ["patient", "discharged"], "time": "drawn"}
    remote = {"source": postgres(stays), "events": {"labs": {"source": postgres(labs), **linked}}}
    assert knowable.audit(tmp_path / "leaky.toml", **remote, price=True).price.honest.value < 0.72
    repaired = knowable.repair(tmp_path / "leaky.toml", tmp_path / "fixed", **remote)
    assert repaired.report.verdict == "clear"
    assert repaired.examples["n_lactate"].to_pylist() == twin["n_lactate"].to_pylist()

"""OMOP's cohorts, outcomes and observation periods give from a warehouse what they give from files."""

import numpy as np
import psycopg
import pyarrow as pa
import pytest
from pyarrow import parquet
from servers import ZetaClient

import knowable

TARGET, CHILD, DAY_0 = 7, 8, np.datetime64("2020-06-01")


def tables():
    rng, people = np.random.default_rng(0), np.arange(40)
    ill, on = people[::2], DAY_0 + rng.integers(-20, 60, 20)
    starts = DAY_0 + np.repeat([-90, 12], 40)
    return {
        "condition_occurrence": {
            "person_id": ill,
            "condition_concept_id": [TARGET, CHILD] * 10,
            "condition_start_date": on,
        },
        "observation_period": {
            "person_id": np.tile(people, 2),
            "observation_period_start_date": starts,
            "observation_period_end_date": starts + rng.integers(95, 125, 80),
        },
        "cohort": {
            "cohort_definition_id": [1] * 40 + [3] * 20,
            "subject_id": np.append(people, ill),
            "cohort_start_date": np.append([DAY_0] * 40, on),
        },
        "concept_ancestor": {
            "ancestor_concept_id": [TARGET],
            "descendant_concept_id": [CHILD],
            "min_levels_of_separation": [1],
        },
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cdm")
    for name, columns in tables().items():
        parquet.write_table(pa.table(columns), folder / f"{name}.parquet")
    return folder


def in_postgres(request):
    store, (owner, reader) = map(request.getfixturevalue, ("postgres", "server"))
    with psycopg.connect(owner, autocommit=True) as connection:
        connection.execute("CREATE SCHEMA site; GRANT USAGE ON SCHEMA site TO reader")
        for name, columns in tables().items():
            table = store(pa.table(columns))["table"]
            connection.execute(f"""ALTER TABLE "{table}" SET SCHEMA site;
                ALTER TABLE site."{table}" RENAME TO {name}""")
    return {"url": reader, "schema": "site"}


@pytest.fixture(scope="module", params=["postgres", "spark", "bigquery"])
def warehouse(request):
    if request.param == "postgres":
        yield in_postgres(request)
    elif request.param == "bigquery":
        client = ZetaClient()
        client.stored |= {name: pa.table(columns) for name, columns in tables().items()}
        yield {"connection": client, "schema": "project.cdr"}
    else:
        store, session = map(request.getfixturevalue, ("spark", "session"))
        for name, columns in tables().items():
            store(pa.table(columns), name)
        yield {"connection": session}
        for name in tables():
            session.catalog.dropTempView(name)


@pytest.mark.parametrize("outcome", [{"target_concepts": TARGET}, {"outcome_cohort": 3}])
def test_the_outcome_checks_agree(warehouse, folder, outcome):
    rows = pa.table({"person_id": range(40), "index_date": np.full(40, DAY_0), "y": [1, 0] * 20})

    def found(source):
        omop, only = {"source": source, **outcome}, ["outcome-before-moment", "immature-label"]
        given = knowable.audit(rows, omop=omop, target="y", horizon="30d", only=only)
        assert {finding.verdict for finding in given} == {"violation"}
        of_the_cohort = knowable.audit({"omop": omop | {"cohort": 1}}, only=only[0])
        return [dict(finding.counts) for finding in (*given, *of_the_cohort)]

    assert found(warehouse) == found(folder)


@pytest.mark.parametrize("population", [None, {"from": "observation_period", "controls": 2}])
def test_the_same_examples_are_built(warehouse, folder, population):
    def built(source):
        study = {
            "omop": {"source": source, "cohort": 1, "target_concepts": TARGET},
            "examples": {"target": "y"},
            "outcome": {"horizon": "20d", "censoring": "drop"},
            "population": population,
        }
        return sorted(tuple(row.values()) for row in knowable.build(study).examples.to_pylist())

    expected = built(folder)
    assert {label for *_, label in expected} == {0, 1}
    assert built(warehouse) == expected

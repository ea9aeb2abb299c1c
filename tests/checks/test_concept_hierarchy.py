"""The concepts that columns stand for, with nothing declared but the target."""

import sqlite3
from contextlib import closing

import duckdb
import pandas as pd
import pytest

import knowable

BLEED, MELENA, GUT, ULCER, HISTORY, HAEMOGLOBIN = 192671, 4103703, 201618, 4027663, 4214956, 3000963
NAMES = {
    BLEED: "Gastrointestinal hemorrhage",
    MELENA: "Melena, unspecified",
    GUT: "Disorder of intestine",
    ULCER: "Peptic ulcer",
    HISTORY: "History of clinical finding in subject",
    HAEMOGLOBIN: "Hemoglobin [Mass/volume] in Blood",
    900001: "Age at visit",
}


@pytest.fixture(scope="module")
def cdm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cdm")
    links = [(GUT, BLEED), (BLEED, MELENA), (GUT, ULCER), (HAEMOGLOBIN, HAEMOGLOBIN)]
    tables = {
        "concept": {"concept_id": list(NAMES), "concept_name": list(NAMES.values())},
        "concept_ancestor": pd.DataFrame(
            links, columns=["ancestor_concept_id", "descendant_concept_id"]
        ),
        "condition_occurrence": {
            "person_id": 1,
            "condition_concept_id": [GUT, MELENA, ULCER],
            "condition_start_date": "2020-01-01",
        },
        "observation": {
            "person_id": 1,
            "observation_concept_id": HISTORY,
            "value_as_concept_id": [MELENA, ULCER, None],
            "observation_date": "2020-01-01",
        },
    }
    for name, rows in tables.items():
        pd.DataFrame(rows).to_csv(folder / f"{name}.csv", index=False)
    return folder


def judged(cdm, name, target=BLEED, **declared):
    cohort = pd.DataFrame({"person_id": [1], "index_date": ["2021-01-01"], name: [1]})
    omop = {"source": cdm, "target_concepts": target}
    return knowable.audit(cohort, omop=omop, only="concepts", **declared)["concept-hierarchy"]


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("gastrointestinal_hemorrhage", "violation"),
        ("MelenaUnspecified", "violation"),
        ("condition_era during day -30 through 0 days relative to index: Melena, unspecified", "violation"),
        ("drug.era.any.time.prior.through.0.days.relative.to.index..Melena..unspecified", "violation"),
        ("hx_gastrointestinal_hemorrhage_365d", "suspect"),
        ("disorder_of_intestine", "suspect"),
        ("n_peptic_ulcer", "clear"),
        ("max_hemoglobin_mass_volume_in_blood", "clear"),
        ("family_history_of_gastrointestinal_hemorrhage", "skipped"),
        ("gastrointestinal_hemorrhage_clinic", "skipped"),
        # The vocabulary has this name, and the hierarchy does not place it.
        ("age_at_visit", "skipped"),
    ],
)  # fmt: skip
def test_a_column_named_after_a_concept(cdm, name, verdict):
    assert judged(cdm, name).verdict == verdict


@pytest.mark.parametrize(
    "covariate",
    [
        HAEMOGLOBIN * 1000 + 702,
        HAEMOGLOBIN * 10_000 + 3 * 1000 + 712,
        HAEMOGLOBIN * 1_000_000 + 8713 % 1000 * 1000 + 706,
        HAEMOGLOBIN * 1_000_000 + 0 * 1000 + 702,
        HAEMOGLOBIN * 10_000 + 1 * 1000 + 999,
    ],
)
def test_each_form_of_covariate_id(cdm, covariate):
    assert judged(cdm, f"X{covariate}", target=HAEMOGLOBIN).verdict == "violation"
    assert judged(cdm, f"X{covariate}").verdict == "clear"


def test_the_longer_forms_are_not_read_into_a_plain_id():
    family = pd.DataFrame({"parent": [7001, 9000], "child": [7002, 70021]})
    rows = pd.DataFrame({"70021102": [0, 1], "70021712": [0, 1]})
    report = knowable.audit(rows, hierarchy={"source": family, "targets": 7001}, only="concepts")
    assert [finding.columns for finding in report.findings] == [("70021712",)]


@pytest.mark.parametrize(("value", "verdict"), [(MELENA, "violation"), (ULCER, "clear")])
def test_a_hashed_covariate_id_as_each_database_computes_it(cdm, value, verdict):
    query = f"""SELECT (CAST(concept * 2654435769 / 4096 AS BIGINT) & 1048575) * 4194304000
        + (CAST(answer * 2654435769 / 1024 AS BIGINT) & 4194303) * 1000 + 806
        FROM (SELECT CAST({HISTORY} AS BIGINT) AS concept, CAST({value} AS BIGINT) AS answer)"""
    with closing(sqlite3.connect(":memory:")) as truncating:
        ids = {truncating.execute(query).fetchone()[0], duckdb.sql(query).fetchall()[0][0]}
    assert {judged(cdm, str(covariate)).verdict for covariate in ids} == {verdict}


@pytest.mark.parametrize(
    ("codes", "verdict"),
    [
        ([ULCER, GUT, MELENA], "violation"),
        ({"descendants_of": GUT}, "violation"),
        ({"descendants_of": GUT, "excluding": {"descendants_of": BLEED}}, "suspect"),
        ({"starts_with": "402"}, "clear"),
    ],
)
def test_a_recipe_is_judged_by_the_gravest_code_that_it_reads(cdm, codes, verdict):
    recipe = {"from": "condition_occurrence", "aggregate": "any"}
    columns = {"f": recipe | {"where": {"CONDITION_CONCEPT_ID": codes}}}
    assert judged(cdm, "f", columns=columns).verdict == verdict

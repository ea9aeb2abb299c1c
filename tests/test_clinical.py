import json
import re
import traceback
from datetime import date, datetime, timedelta

import duckdb
import meds
import pandas as pd
import pyarrow as pa
import pytest
from planted import day_zero_let_in, honest, labs_of
from pyarrow import parquet

import knowable


def about(report, check):
    return [finding for finding in report.findings if finding.check == check]


def test_gibleed_concussion(public_data):
    study = {
        "omop": {
            "source": public_data / "omop" / "gibleed",
            "target_concepts": [4001336],
            "role": "used",
        }
    }
    said = " ".join(
        finding.message for finding in about(knowable.audit(study), "concept-hierarchy")
    )
    for concept, relation in (
        (375671, "a descendant"),
        (378001, "a descendant"),
        (4132546, "an ancestor"),
    ):
        assert re.search(rf"{concept} \([^)]+\), {relation}", said)


@pytest.mark.parametrize(
    ("name", "target"), [("synthea27nj", 40481087), ("mimic_demo_omop", 320128)]
)
def test_an_empty_hierarchy_and_long_identifiers(public_data, name, target):
    folder = public_data / "omop" / name
    file = next(file for file in folder.iterdir() if file.name.lower().startswith("condition_occ"))
    rows = pd.read_csv(file)
    index = (
        rows[rows.condition_concept_id == target].groupby("person_id").condition_start_date.min()
    )
    late = rows.join(index.rename("t"), on="person_id", how="inner").query(
        "condition_start_date >= t"
    )
    report = knowable.audit({"omop": {"source": folder, "target_concepts": target}})
    counts = {finding.source: finding.counts for finding in about(report, "late-events")}
    assert (report.entities, counts["condition_occurrence"]["rows"]) == (len(index), len(late))
    assert (report.verdict, report["concept-hierarchy"].verdict) == ("unchecked", "unchecked")


def test_omop_in_a_duckdb_file_with_columns_and_times_of_day(tmp_path):
    with duckdb.connect(tmp_path / "cdm.duckdb") as database:
        database.sql("""
            CREATE TABLE MEASUREMENT AS SELECT 1 AS person_id, 0 AS measurement_concept_id,
                DATE '2021-03-05' AS measurement_date, TIMESTAMP '2021-03-05' + hours * INTERVAL 1 HOUR
                AS measurement_datetime FROM (VALUES (0), (9), (15)) t(hours);
            CREATE TABLE concept_ancestor AS FROM (VALUES (50000, 60000, 2), (40000, 50000, 1))
                t(ancestor_concept_id, descendant_concept_id, min_levels_of_separation)""")
    names = ["c_60000102", "x40000", "declared", "n_2019"]
    cohort = pd.DataFrame(
        {"person_id": [1], "index_date": [datetime(2021, 3, 5, 12)]} | dict.fromkeys(names, 1)
    )
    report = knowable.audit(
        cohort,
        omop={"source": tmp_path / "cdm.duckdb", "target_concepts": 50000},
        events={"measurement": {"role": "used"}},
        columns={"declared": {"concept": 50000}},
    )
    assert [report["late-events"].counts[place] for place in ("before", "at", "after")] == [1, 1, 1]
    assert [(f.verdict, f.columns) for f in about(report, "concept-hierarchy")] == [
        ("violation", ("c_60000102",)),
        ("violation", ("declared",)),
        ("unchecked", ()),
        ("suspect", ("x40000",)),
    ]


def test_a_meds_folder(public_data, tmp_path):
    flat = pd.read_parquet(public_data / "meds" / "mimic_iv_demo_meds_events.parquet")
    flat = (
        flat.rename(columns={"value": "numeric_value"})
        .drop(columns="table")
        .sort_values(["subject_id", "time"])
    )
    moments = flat[flat.code.str.startswith("HOSPITAL_ADMISSION")].groupby("subject_id").time.min()
    labels = (
        moments.rename("prediction_time")
        .reset_index()
        .assign(boolean_value=lambda rows: rows.index % 2 == 0)
    )
    sides = labels[["subject_id"]].assign(
        split=(["train"] * 3 + ["tuning", "held_out"]) * (len(labels) // 5)
    )
    static = sides[["subject_id"]].assign(code="EYES//BLUE")
    codes = pd.DataFrame(
        {"code": ["MEDS_BIRTH"], "description": ["Birth"], "parent_codes": [["LIFE"]]}
    )
    for name, schema, rows in [
        ("data/train/0", meds.DataSchema, flat[flat.subject_id % 2 == 0]),
        ("data/held_out/0", meds.DataSchema, pd.concat([static, flat[flat.subject_id % 2 == 1]])),
        ("labels/0", meds.LabelSchema, labels),
        ("metadata/subject_splits", meds.SubjectSplitSchema, sides),
        ("metadata/codes", meds.CodeMetadataSchema, codes),
    ]:
        table = schema.align(pa.Table.from_pandas(rows, preserve_index=False))
        schema.validate(table)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        parquet.write_table(table, tmp_path / f"{name}.parquet")
    report = knowable.audit({"meds": {"source": tmp_path, "target_codes": "LIFE", "role": "used"}})
    counts, index = report["late-events"].counts, flat.subject_id.map(moments)
    assert (counts["rows"], counts["at"], counts["undated"]) == (
        (flat.time > index).sum(),
        (flat.time == index).sum(),
        0,
    )
    assert report["entity-overlap"].verdict == "clear"
    assert (
        "MEDS_BIRTH (Birth), a descendant 1 level below LIFE" in report["concept-hierarchy"].message
    )


def test_all_of_us_hides_rows_small_counts_and_what_gives_them(tmp_path):
    study = honest()
    day_zero_let_in(study)
    report = knowable.audit(**study, privacy="all-of-us", only="timing")
    shown = json.dumps(report.to_dict(show_ids=True)) + str(report)
    assert report.verdict == "violation"
    assert not re.findall(r"P\d|2020|\b(?:7|1,?793|0\.4%)\b", shown)
    assert report.write_evidence(tmp_path) == []
    labs = labs_of(study)
    labs.loc[:599, "lab_date"] = labs.seen
    assert (
        knowable.audit(**study, privacy="all-of-us", only="late-events")["late-events"].counts[
            "rows"
        ]
        == 600
    )


def test_all_of_us_keeps_values_out_of_errors():
    rows = pd.DataFrame({"who": [1], "t": ["Jane " + "Doe"]})
    with pytest.raises(
        knowable.InputError, match=r"column 't': \(hidden\) is not a date"
    ) as refusal:
        knowable.audit(rows, entity="who", time="t", privacy="all-of-us")
    assert "Jane Doe" not in "".join(traceback.format_exception(refusal.value))


def test_the_printed_queries_give_the_audits_counts(write, run):
    days = [date(2021, 3, 1) + timedelta(n) for n in range(9)]
    write("cohort.csv", "id,t\n1,2021-03-05\n")
    write("labs.csv", "id,t\n" + "".join(f"1,{day}\n" for day in days))
    study = '[examples]\nsource = "cohort.csv"\nentity = "id"\ntime = "t"\n'
    study += '[events.labs]\nsource = "labs.csv"\ntime = "t"'
    script = run("sql", write("study.toml", study)).stdout
    assert duckdb.sql(script).fetchall() == [(5, 1, 1, 4, 0, 1, 9)]

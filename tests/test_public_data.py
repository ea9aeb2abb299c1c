"""Real data, which is not in the repository."""

import numpy as np
import pandas as pd
import pytest

import knowable


@pytest.mark.parametrize(("role", "verdict"), [("used", "violation"), ("history", "skipped")])
def test_gibleed(public_data, role, verdict):
    folder = public_data / "omop" / "gibleed"
    conditions = pd.read_csv(folder / "condition_occurrence.csv.gz")
    bleeds = conditions[conditions.condition_concept_id == 192671]
    cohort = bleeds.groupby("person_id").condition_start_date.min().to_frame("index_date")
    tables = {
        "measurement": ("measurement_date", (4879, 0, 2761, 347)),
        "condition_occurrence": ("condition_start_date", (8396, 479, 3272, 479)),
        "visit_occurrence": ("visit_start_date", (51, 391, 139, 479)),
    }
    events = {
        name: {"source": folder / f"{name}.csv.gz", "time": time, "role": role}
        for name, (time, _) in tables.items()
    }
    report = knowable.audit(cohort, entity="person_id", time="index_date", events=events)
    found = {
        finding.source: (
            finding.verdict,
            *map(finding.counts.get, ("before", "at", "after", "entities")),
        )
        for finding in report.findings
        if finding.check == "late-events"
    }
    assert found == {name: (verdict, *counts) for name, (_, counts) in tables.items()}
    assert report.verdict == ("violation" if role == "used" else "clear")


def test_telemonitoring(public_data):
    rows = pd.read_csv(public_data / "tables" / "parkinsons_updrs.data.gz")
    by_row = np.where(np.random.default_rng(0).random(len(rows)) < 0.2, "test", "train")
    leaky = knowable.audit(rows.assign(split=by_row), entity="subject#", split="split")
    assert (leaky.verdict, leaky["entity-overlap"].counts["entities"]) == ("violation", 42)
    by_subject = np.where(rows["subject#"] % 5, "train", "test")
    honest = knowable.audit(rows.assign(split=by_subject), entity="subject#", split="split")
    assert (honest["entity-overlap"].verdict, honest.exit_code()) == ("clear", 0)
    # Eight test subjects are few, and that is all there is to say.
    assert [f.check for f in honest.findings if f.verdict == "suspect"] == ["few-entities"]


def test_the_subject_inside_a_recording_name(public_data):
    entity = {"column": "name", "pattern": r"_(S\d+)_"}
    assert knowable.audit(public_data / "tables" / "parkinsons.csv", entity=entity).entities == 32


def test_every_table_is_read_whole(public_data):
    for table in pd.read_json(public_data / "tables" / "manifest.json").itertuples():
        rows = knowable.audit(public_data / "tables" / table.file, only="missing-key").rows
        # The Titanic's last row is empty.
        assert rows == table.rows - (table.name == "titanic3"), table.name


@pytest.mark.parametrize(
    ("file", "target", "columns", "entities"),
    [
        ("parkinsons_updrs.data.gz", "total_UPDRS", ("subject#",), 42),
        ("parkinsons.csv", "status", ("name",), 32),
        ("Data_Cortex_Nuclear.xls", "class", ("MouseID",), 72),
        ("iris.csv", None, (), 0),
        ("breast_cancer_wdbc.csv.gz", None, (), 0),
        ("german_credit.csv.gz", None, (), 0),
    ],
)
def test_hidden_groups(public_data, file, target, columns, entities):
    targets = pd.read_json(public_data / "tables" / "manifest.json").set_index("file").target
    report = knowable.audit(
        public_data / "tables" / file, target=target or targets[file], only="hidden-groups"
    )
    finding = report["hidden-groups"]
    assert (finding.columns, finding.counts["entities"]) == (columns, entities)


def test_repeated_messages(public_data):
    tested = np.random.default_rng(0).random(5574) < 0.2
    report = knowable.audit(
        public_data / "tables" / "sms_spam.tsv.gz",
        target="label",
        cv=[(~tested, tested)],
        only="splits",
    )
    assert report["near-duplicates"].counts["rows"] > report["duplicate-rows"].counts["rows"] > 100

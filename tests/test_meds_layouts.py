"""MEDS data sets whose metadata is empty, or names further splits."""

from datetime import datetime

import meds
import pyarrow as pa
import pytest
from pyarrow import parquet

import knowable


@pytest.fixture
def audit(tmp_path):
    def store(name, table):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        parquet.write_table(table, tmp_path / name)

    people, when = [1, 2, 3, 4], [datetime(2020, 1, 1, 9)] * 4
    store("data/0.parquet", pa.table({"subject_id": people, "time": when, "code": ["A"] * 4}))
    labels = {"subject_id": people, "prediction_time": when, "boolean_value": [True, False] * 2}
    store("labels/0.parquet", pa.table(labels))

    def audit(**metadata):
        for name, table in metadata.items():
            store(f"metadata/{name}.parquet", table)
        spec = {"source": tmp_path, "target_codes": "B"}
        return knowable.audit({"meds": spec}, only=["entity-overlap", "concepts"])

    return audit


@pytest.mark.parametrize(
    "codes",
    [
        meds.CodeMetadataSchema.schema().empty_table(),
        pa.table({"code": ["A"], "parent_codes": [None]}),
        pa.table({"code": ["A"], "parent_codes": [[]]}),
    ],
)
def test_empty_metadata_is_as_none(audit, codes):
    report = audit(codes=codes, subject_splits=meds.SubjectSplitSchema.schema().empty_table())
    assert report["entity-overlap"].verdict == "skipped"
    assert report["concept-hierarchy"].verdict == "unchecked"


def test_metadata_with_no_columns_is_as_none_and_a_damaged_file_is_not(audit, tmp_path):
    report = audit(codes=pa.table({}), subject_splits=pa.table({}))
    assert report["entity-overlap"].verdict == "skipped"
    (tmp_path / "metadata/subject_splits.parquet").write_bytes(b"PAR1 cut short")
    with pytest.raises(knowable.InputError, match="subject_splits"):
        audit()


@pytest.mark.parametrize(
    ("name", "side"),
    [("site b's", "external_site_b_s"), ("pretrain", "train"), ("no_train", "external_notrain")],
)
def test_a_further_split_is_a_side(audit, name, side):
    names = ["train", "tuning", "held_out", name]
    report = audit(subject_splits=pa.table({"subject_id": [1, 2, 3, 4], "split": names}))
    assert report["entity-overlap"].verdict == "clear"
    assert f"was taken as `{side}`" in str(report)
    # The subject is then on a side that trains, and on one that tests.
    other = "held_out" if side == "train" else "train"
    twice = pa.table({"subject_id": [1, 2, 3, 4, 4], "split": [*names, other]})
    assert audit(subject_splits=twice)["entity-overlap"].counts["entities"] == 1

"""`repair` and `split` write JSON, SQLite, Stata and SPSS again, and the usual library reads the same cells."""

import json
import sqlite3
from contextlib import closing

import pandas as pd
import pyreadstat
import pytest
from held_data import SAVERS, as_records, cells, visits

import knowable
from knowable import InputError

ROWS = visits(60)
STUDY = {"entity": "person", "target": "y", "claim": "new-entities"}


@pytest.mark.parametrize(
    ("name", "copy"),
    [
        ("columns.json", "examples.json"),
        ("rows.jsonl.zst", "examples.jsonl"),
        ("rows.db", "examples.db"),
        ("114.dta", "examples.dta"),
        ("rows.zsav", "examples.zsav"),
        ("rows.xpt", "examples.parquet"),
    ],
)
def test_a_repaired_copy_differs_only_by_the_repair(name, copy, tmp_path):
    SAVERS[name](ROWS, file := tmp_path / name)
    features = ["town", "dose", "billed"]
    knowable.repair(file, tmp_path / "out", split="side", features=features, **STUDY)
    before, after = cells(file), cells(tmp_path / "out" / copy)
    sides = pd.Series(after.pop("side"))
    assert after == {
        name: values for name, values in before.items() if name not in ("billed", "side")
    }
    assert sides.groupby(ROWS.person).nunique().max() == 1


def test_json_keeps_its_nesting_and_its_types(write, tmp_path):
    records = [
        {
            "person": row["person"],
            "y": row["y"],
            "lab": {"code": [7, "007", None][n % 3], "big": 2**70 + n},
        }
        for n, row in enumerate(as_records(ROWS))
    ]
    records[3]["note"] = "half an emoji: \ud83d"
    knowable.split(write("rows.json", json.dumps(records)), tmp_path / "out.jsonl", **STUDY)
    written = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert {record.pop("split") for record in written} == {"train", "test"}
    assert written == records


def test_sqlite_keeps_the_type_of_each_cell(tmp_path):
    rows = [
        (person, y, [7, "007", 2.5, b"\0", None][n % 5])
        for n, (person, y) in enumerate(zip(ROWS.person, ROWS.y.tolist(), strict=True))
    ]
    with closing(sqlite3.connect(tmp_path / "rows.db")) as database, database:
        database.execute("CREATE TABLE visits (person VARCHAR(4), y INTEGER, code)")
        database.executemany("INSERT INTO visits VALUES (?, ?, ?)", rows)
    knowable.split(tmp_path / "rows.db", tmp_path / "out.sqlite", **STUDY)
    with closing(sqlite3.connect(tmp_path / "out.sqlite")) as copy:
        assert (
            copy.execute("SELECT person, y, code FROM visits WHERE split <> ''").fetchall() == rows
        )


@pytest.mark.parametrize("package", ["dta", "sav"])
def test_labels_and_kinds_of_missing_value_survive(package, tmp_path):
    refused = "a" if package == "dta" else 9
    rows = ROWS[["person", "y", "day"]].assign(pain=[1, 2, refused] * 20, card=4e15 + ROWS.index)
    kind = "missing_user_values" if package == "dta" else "missing_ranges"
    getattr(pyreadstat, f"write_{package}")(
        rows,
        file := tmp_path / f"rows.{package}",
        column_labels={"pain": "Douleur à l'entrée"},
        variable_value_labels={"pain": {1: "mild", refused: "refused"}},
        **{kind: {"pain": [refused]}},
    )
    knowable.split(file, copy := tmp_path / f"out.{package}", **STUDY)
    read = getattr(pyreadstat, f"read_{package}")
    (before, old), (after, new) = read(file, user_missing=True), read(copy, user_missing=True)
    pd.testing.assert_frame_equal(after.drop(columns="split"), before)
    assert (new.variable_value_labels, getattr(new, kind)) == (
        old.variable_value_labels,
        getattr(old, kind),
    )
    assert new.column_labels[:-1] == old.column_labels


def test_a_file_without_a_header_gets_one(tmp_path):
    ROWS.to_csv(file := tmp_path / "rows.csv", header=False, index=False)
    study = {"entity": "column_1", "split": "column_8", "claim": "new-entities", "header": False}
    knowable.repair(file, tmp_path / "out", **study)
    assert list(pd.read_csv(tmp_path / "out" / "examples.csv", dtype=str).column_1) == list(
        ROWS.person
    )


def test_such_a_format_is_written_only_from_itself(tmp_path):
    with pytest.raises(InputError, match="only as a copy of a Stata file"):
        knowable.split(ROWS, tmp_path / "out.dta", **STUDY)
    assert not list(tmp_path.iterdir())

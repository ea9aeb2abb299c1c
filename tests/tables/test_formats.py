"""JSON, SQLite, Stata, SPSS and SAS give the answer of the clean file, or name the cause."""

import json
import pickle
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, date, datetime

import duckdb
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from held_data import SAVERS, STUDY, cells, lines, opened, packed, result, to_sqlite, visits

import knowable
from knowable import InputError
from knowable.sources.files import json_records, sqlite

ROWS = visits()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    ROWS.to_csv(file := tmp_path_factory.mktemp("clean") / "rows.csv", index=False)
    return result(file)


def test_the_clean_file_has_the_planted_leaks(clean):
    on_both = len(set(ROWS.person[ROWS.side == "train"]) & set(ROWS.person[ROWS.side == "test"]))
    found = {check: (verdict, counts) for check, verdict, _, counts in clean}
    assert found["entity-overlap"][1]["entities"] == on_both
    assert found["target-copy"][0] == "violation"
    assert found["late-date"][0] != "clear"


@pytest.mark.parametrize("name", SAVERS)
def test_each_format_gives_the_result_of_the_clean_file(name, clean, tmp_path):
    SAVERS[name](ROWS, tmp_path / name)
    assert result(tmp_path / name) == clean
    assert cells(tmp_path / name, **STUDY)["town"] == list(ROWS.town)
    assert [file.name for file in tmp_path.iterdir()] == [name]


def test_a_folder_and_a_glob_of_several_formats(clean, tmp_path):
    for part, name in enumerate(["118.dta", "lines.json", "rows.sav", "rows.sqlite"]):
        SAVERS[name](ROWS[30 * part : 30 * part + 30], tmp_path / f"{part}-{name}")
    assert result(tmp_path) == result(tmp_path / "*-*") == clean


def test_json_values_keep_their_digits_and_late_keys(write, monkeypatch):
    monkeypatch.setattr(json_records, "_BATCH", 2)
    records = [
        {"id": 2**64 + 1, "code": 7, "x": 1, "vitals": None},
        {"id": 2**64 + 2, "code": 8, "x": float("nan")},
        {"id": 3, "code": "007", "x": 0.1, "vitals": {"pulse": 60, "bp": {"high": 120}}},
        {"id": None, "code": True, "late": [0.5, 1], "tags": ["a", {"b": 1}]},
    ]
    assert cells(write("rows.jsonl", "\n".join(map(json.dumps, records)))) == {
        "id": [str(2**64 + 1), str(2**64 + 2), "3", None],
        "code": ["7", "8", "007", "true"],
        "x": [1, None, 0.1, None],
        "vitals.pulse": [None, None, 60, None],
        "vitals.bp.high": [None, None, 120, None],
        "late": [None, None, None, [0.5, 1]],
        "tags": [None, None, None, '["a", {"b": 1}]'],
    }


def test_milliseconds_are_times_only_where_something_says_so(write):
    noon, midnight = 1615723200000, 1615680000000
    record = {"born": midnight, "seen_at": noon, "when": noon, "barcode": 4006381333931}
    file = write("rows.json", json.dumps([record, dict.fromkeys(record)]))
    instant = datetime(2021, 3, 14, 12, tzinfo=UTC)
    first = {name: values[0] for name, values in cells(file, time="when").items()}
    assert first == record | {"born": date(2021, 3, 14), "seen_at": instant, "when": instant}
    assert cells(file)["when"][0] == noon
    assert cells(file, time_unit="days")["born"][0] == midnight


def test_row_labels_in_json_are_kept_unless_they_count_the_rows(write):
    people = {"ann": {"age": 30, "y": 1}, "bob": {"age": 40, "y": 0}}
    expected = {"Unnamed: 0": ["ann", "bob"], "age": [30, 40], "y": [1, 0]}
    assert cells(write("rows.json", json.dumps(people)), target="y") == expected
    assert cells(write("values.json", "[[1, 2], [3, 4]]")) == {
        "column_1": [1, 3],
        "column_2": [2, 4],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n\n{"a": 2}\n{"a": ', "line 4.*breaks off"),
        ('[\n{"a": 1},\n{"a": 2},\n]', "not valid JSON at line 4"),
        ('{"a": 1}\n[2]\n', "line 2: it holds no object"),
        ('[{"a": 1}, 2, {"a": 1}]', "item 2 is unlike"),
        ('[{"a": 1, "a": 2}]', "'a' is repeated"),
        ('{"train": [{"a": 1}], "test": [{"a": 2}]}', "'train', 'test'.*--table"),
        ('{"a": [1, 2], "b": [1]}', "no table"),
        ("[]", "is empty"),
        ("a,b\n1,2\n", "not valid JSON"),
    ],
)
def test_broken_json_names_the_cause(content, message, write):
    with pytest.raises(InputError, match=rf"rows\.json.*{message}"):
        opened(write("rows.json", content))


@pytest.fixture
def database(tmp_path):
    file = tmp_path / "clinic #1?.db"
    to_sqlite(ROWS, file)
    to_sqlite(ROWS[["person", "left"]], file, 'the "labs"')
    return file


def test_a_table_of_a_database_is_chosen(database, clean, run):
    by_url = {"url": f"sqlite:///{database}", "table": "visits"}
    assert result(database) == result(by_url) == clean
    assert len(cells(database, query="SELECT * FROM visits WHERE y")["y"]) == ROWS.y.sum()
    with pytest.raises(InputError, match=r"several tables.*--table"):
        opened(database, entity="person")
    with pytest.raises(InputError, match="Did you mean 'visits'"):
        opened(database, table="visit")
    drafted = run("init", database, "--table", "visits", "--target", "y")
    assert 'table = "visits"' in drafted.stdout


def test_a_database_holds_events_too(database):
    labs = {"source": database, "table": 'the "labs"', "time": "left"}
    first = ROWS.drop_duplicates("person")
    report = knowable.audit(
        first, entity="person", time="day", events={"labs": labs}, only="late-events"
    )
    late = ROWS.left > ROWS.person.map(first.set_index("person").day)
    assert report["late-events"].counts["after"] == late.sum()


@pytest.mark.parametrize(
    "query", ["DELETE FROM visits", "ATTACH '{}' AS other", "VACUUM INTO '{}'"]
)
def test_a_query_changes_nothing(query, database, tmp_path):
    before = database.read_bytes()
    with pytest.raises(InputError, match="Cannot read"):
        opened(database, query=query.format(tmp_path / "new.db"))
    assert (list(tmp_path.iterdir()), database.read_bytes()) == ([database], before)


def test_a_write_ahead_log_is_read_and_none_is_left(tmp_path):
    (live := tmp_path / "live").mkdir()
    with closing(sqlite3.connect(live / "a.db")) as writer:
        writer.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES (1)"
        )
        assert cells(live) == {"x": [1]}
        copied = shutil.copytree(live, tmp_path / "copied", ignore=shutil.ignore_patterns("*-shm"))
    for folder, names in ((live, ["a.db"]), (copied, ["a.db", "a.db-wal"])):
        assert cells(folder / "a.db") == {"x": [1]}
        assert sorted(file.name for file in folder.iterdir()) == names


def test_mixed_types_in_a_column_of_sqlite(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_BATCH", 2)
    with closing(sqlite3.connect(tmp_path / "a.db")) as writer:
        writer.executescript(f"""CREATE TABLE t (id, x); INSERT INTO t VALUES
            ({2**53 + 1}, 1), (7, NULL), (7.0, 2.5), (7.5, 3), ('007', 4), (x'00ff', 5)""")
    assert cells(tmp_path / "a.db") == {
        "id": [str(2**53 + 1), "7", "7", "7.5", "007", "00ff"],
        "x": [1, None, 2.5, 3, 4, 5],
    }


def test_a_duckdb_file_by_its_path(tmp_path, clean):
    with duckdb.connect(tmp_path / "rows.duckdb") as writer:
        writer.from_df(ROWS.astype({"person": object, "town": object, "side": object})).create(
            "visits"
        )
    assert result(tmp_path / "rows.duckdb") == clean


def test_roles_are_read_by_their_labels_and_features_by_their_codes(tmp_path):
    rows = pd.DataFrame({"side": [1, 2, 1], "y": [1, 2, 9], "pain": [1, 3, 9], "id": [1, 2, 3]})
    labels = {
        "side": {1: "train", 2: "test"},
        "y": {1: "yes", 2: "no", 9: "refused"},
        "pain": {1: "mild", 3: "severe", 9: "refused"},
        "id": {1: "Smith", 2: "Smith"},
    }
    file, missing = tmp_path / "rows.sav", {"y": [9], "pain": [{"lo": 8, "hi": 9}]}
    pyreadstat.write_sav(rows, file, variable_value_labels=labels, missing_ranges=missing)
    assert cells(file, split="side", target="y", entity="id") == {
        "side": ["train", "test", "train"],
        "y": ["yes", "no", None],
        "pain": [1, 3, None],
        "id": [1, 2, 3],
    }
    assert cells(file, target="y", positive=1)["y"] == [1, 2, None]


def test_files_that_code_the_same_people_differently_overlap(tmp_path):
    for name, people in (("train", ["ann", "bob"]), ("test", ["bob", "cy", "di"])):
        pd.DataFrame({"id": pd.Categorical(people)}).to_stata(
            tmp_path / f"{name}.dta", write_index=False
        )
    report = knowable.audit(
        tmp_path / "train.dta", test=tmp_path / "test.dta", entity="id", only="entity-overlap"
    )
    assert report["entity-overlap"].counts["entities"] == 1


@pytest.mark.parametrize("kind", [2, "sodium"])
def test_a_condition_may_give_the_code_or_its_label(kind, tmp_path):
    labs = pd.DataFrame({"id": 1, "day": date(2020, 1, 1), "kind": [1, 2, 2]})
    pyreadstat.write_dta(labs, tmp_path / "labs.dta", variable_value_labels={"kind": {2: "sodium"}})
    built = knowable.build(
        pd.DataFrame({"id": [1], "t": ["2021-01-01"]}),
        entity="id",
        time="t",
        events={"labs": {"source": tmp_path / "labs.dta", "time": "day"}},
        columns={"n": {"from": "labs", "where": {"kind": kind}, "aggregate": "count"}},
    )
    assert list(built.examples["n"]) == [2]


@pytest.mark.parametrize(
    ("suffix", "display", "number", "meaning"),
    [
        ("dta", "%tdDD/NN/CCYY", 22353, date(2021, 3, 14)),
        ("dta", "%tc", 1931333400250, datetime(2021, 3, 14, 9, 30, 0, 250_000)),
        ("dta", "%tC", 1931333427000, datetime(2021, 3, 14, 9, 30)),
        ("dta", "%tcHH:MM", 34200000, 34200000),
        ("dta", "%tm", 734, "2021-03"),
        ("dta", "%tq", 244, "2021Q1"),
        ("dta", "%th", 123, "2021-07-01/2021-12-31"),
        ("dta", "%tw", 3223, "2021-12-24/2021-12-31"),
        ("sav", "ADATE10", 13835059200, date(2021, 3, 14)),
        ("sav", "DATETIME23.2", 13835093400.1, datetime(2021, 3, 14, 9, 30, 0, 100_000)),
        ("xpt", "WORDDATE18.", 22353, date(2021, 3, 14)),
        ("xpt", "E8601DT26.6", 1931333400.5, datetime(2021, 3, 14, 9, 30, 0, 500_000)),
        ("xpt", "MONYY7.", 22353, date(2021, 3, 14)),
        ("xpt", "MONYY7.", 22340, "2021-03"),
        ("xpt", "TIME8.", 34200, 34200),
    ],
)
def test_times_by_their_display_format(suffix, display, number, meaning, tmp_path):
    write = getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")
    file = tmp_path / f"rows.{suffix}"
    write(pd.DataFrame({"t": [number, np.nan], "x": 1}), file, variable_format={"t": display})
    assert cells(file)["t"] == [meaning, None]


def test_an_old_stata_file_in_another_encoding(tmp_path):
    file = tmp_path / "rows.dta"
    pd.DataFrame({"town": ["Омск".encode("cp1251").decode("latin-1")]}).to_stata(file, version=114)
    assert cells(file, encoding="cp1251")["town"] == ["Омск"]


def test_identifiers_that_stata_rounded_are_refused(tmp_path):
    pd.DataFrame({"id": np.float32([100000001, 100000002])}).to_stata(tmp_path / "rows.dta")
    with pytest.raises(InputError, match="cannot hold all of its digits"):
        knowable.audit(tmp_path / "rows.dta", entity="id")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    SAVERS["rows.sav"](ROWS, tmp_path / "rows.sav")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match="SPSS file, which needs the readstat extra"):
        opened(tmp_path / "rows.sav")


@pytest.mark.parametrize(
    "name", ["118.dta", "rows.sav", "rows.sqlite", "rows.csv.zst", "indented.json.gz"]
)
def test_a_file_that_was_cut_short_is_refused(name, tmp_path):
    SAVERS[name](ROWS, file := tmp_path / name)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        opened(file)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("rows.rds", b"\x1f\x8b\x08\0", "an R data file.*write_parquet"),
        ("rows.RData", b"\x1f\x8b\x08\0", "an R data file"),
        ("rows.npy", b"\x93NUMPY\x01\0", "a NumPy file.*numpy.load"),
        ("rows.pkl.gz", b"\x1f\x8b\x08\0", "a Python pickle"),
        ("rows.csv", pickle.dumps([1]), "a Python pickle"),
        ("rows.h5ad", b"\x89HDF\r\n\x1a\n\0", "AnnData"),
        ("rows.dat", b"\x89HDF\r\n\x1a\n\0", "HDF5"),
        ("rows", b"%PDF-1.7\n", "a PDF"),
        ("rows.xls", b"<html><table>", "a web page"),
        ("rows.csv", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("rows.csv", b"PAR1\x15\x04\0", r"a Parquet file.*Rename it to rows\.parquet"),
        ("rows.csv", b"\x1f\x8b\x08\0", r"gzip.*rows\.csv\.gz"),
        ("rows.csv", b'[{"a": 1}]', r"JSON.*rows\.json"),
        ("rows.dta", b"a,b\n1,2\n", r"plain text.*rows\.csv"),
        ("rows.bin", bytes(range(256)), "binary data"),
    ],
)
def test_a_format_that_is_not_read_is_named(name, content, message, write):
    with pytest.raises(InputError, match=f"Cannot read .*{name}: .*{message}"):
        opened(write(name, content))


@pytest.mark.parametrize("first", ["ORCID", "PAR1", "[id]", "RDX2", "<5 years", "GIF89a"])
def test_a_column_name_is_no_signature(first, write):
    assert cells(write("rows.csv", f"{first},x\na,1\n")) == {first: ["a"], "x": ["1"]}


def test_the_content_decides_where_the_name_says_nothing(tmp_path, write):
    ROWS.to_parquet(tmp_path / "part-0001")
    packed((tmp_path / "part-0001").read_bytes(), tmp_path / "rows.parquet.zst", "zstd")
    for file in (
        tmp_path / "part-0001",
        tmp_path / "rows.parquet.zst",
        write("a.txt", lines(ROWS)),
    ):
        assert cells(file, **STUDY)["person"] == list(ROWS.person)


def test_a_transport_file_is_one_whole_data_set(tmp_path, write):
    SAVERS["rows.xpt"](ROWS, tmp_path / "rows.xpt")
    whole = (tmp_path / "rows.xpt").read_bytes()
    for content, message in (
        (whole[:-100], "cut short"),
        (whole + whole[240:], "several data sets"),
    ):
        with pytest.raises(InputError, match=message):
            opened(write("other.xpt", content))


def test_fields_that_a_control_character_separates(write):
    assert cells(write("000000_0", "a\x01b\n1\x012\n"), delimiter="\x01") == {
        "a": ["1"],
        "b": ["2"],
    }

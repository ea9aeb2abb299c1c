"""Tables as other programs save them: with value labels, a row index, spaces or a rule."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import knowable
from knowable.errors import InputError
from knowable.sources.loading import load_data
from knowable.study.loading import as_study

pyreadstat = pytest.importorskip("pyreadstat")


def examples(source, **keys):
    return load_data(as_study(source, **keys)).examples


def cells(source, name, **keys):
    table = examples(source, **keys).table
    query = f"SELECT {table.text(table.find(name))} FROM {table.in_order}"
    return table.engine.arrow(query)[0].to_pylist()


def saved(path, values, labels=None):
    """A Stata file if it has labels, and else a CSV."""
    rows = pd.DataFrame({"v": values, "x": np.arange(len(values)) / 7})
    file = path.with_suffix(".dta" if labels else ".csv")
    if labels:
        pyreadstat.write_dta(rows, file, variable_value_labels={"v": labels})
    else:
        rows.to_csv(file, index=False)
    return file


AB = {1: "a", 2: "b"}


@pytest.mark.parametrize(
    ("labels", "values", "own", "as_feature", "as_entity"),
    [
        (AB, [2, 3], None, "1 2 2 3", "a b b 3"),
        (AB, ["b", "c"], None, "a b b c", "a b b c"),
        (AB, [1, 2], {1: "b", 2: "c"}, "a b b c", "a b b c"),
        (AB, [2, 3], {3: "c"}, "1 2 2 3", "a b b c"),
        (AB, [1, 2], {1: "c", 2: "d"}, "1 2 1 2", "a b c d"),
        ({1: "71", 2: "72"}, [72, 73], None, "71 72 72 73", "71 72 72 73"),
    ],
    ids=["bare codes", "words", "renumbered", "some labels", "other labels", "digits as labels"],
)
def test_one_value_is_written_in_one_way_in_all_files(
    labels, values, own, as_feature, as_entity, tmp_path
):
    train, test = saved(tmp_path / "a", [1, 2], labels), saved(tmp_path / "b", values, own)
    assert cells(train, "v", test=test) == as_feature.split()
    assert cells(train, "v", test=test, entity="v") == as_entity.split()


def test_labels_in_one_file_hide_no_overlap_and_make_none(tmp_path):
    train = saved(tmp_path / "a", range(30), {number: f"Name {number}" for number in range(30)})
    for first, verdict in ((20, "violation"), (30, "clear")):
        test = saved(tmp_path / "b", range(first, first + 30))
        report = knowable.audit(train, test=test, entity="v", claim="new-entities")
        assert report["entity-overlap"].verdict == verdict


def test_bare_codes_beside_files_that_disagree_are_refused(tmp_path):
    saved(tmp_path / "a", [1, 2], AB)
    saved(tmp_path / "b", [1, 2], {1: "b", 2: "a"})
    saved(tmp_path / "c", [1, 2])
    with pytest.raises(InputError, match="disagree on what those codes stand for"):
        examples(tmp_path)


@pytest.mark.parametrize("labels", [{0: "Yes", 1: "No"}, {0: "No", 1: "Yes"}])
def test_the_positive_class_follows_the_labels_of_0_and_1(labels, tmp_path):
    rng = np.random.default_rng(0)
    words = rng.choice(["Yes", "No"], 100)
    rows = pd.DataFrame({"y": (words == labels[1]) * 1, "p": rng.normal(words == "Yes")})
    pyreadstat.write_sav(rows, tmp_path / "y.sav", variable_value_labels={"y": labels})
    auc = knowable.score(tmp_path / "y.sav", "p", target="y").to_dict()["metrics"][0]["by_row"]
    assert auc["value"] == pytest.approx(roc_auc_score(words == "Yes", rows.p), abs=1e-3)


@pytest.mark.parametrize(
    ("index", "features"),
    [
        (np.arange(60)[::-1] * 3, ["x"]),
        (np.arange(60) % 20, ["x"]),
        (np.arange(60) * 3 % 5, ["index", "x"]),
        (np.arange(60) / 7, ["index", "x"]),
    ],
    ids=["sorted", "joined", "a grade", "a measure"],
)
def test_a_column_called_index_is_a_feature_unless_it_numbers_the_rows(index, features, tmp_path):
    rows = pd.DataFrame({"x": np.arange(60) / 3}, index=index)
    rows.to_stata(tmp_path / "t.dta")
    with closing(sqlite3.connect(tmp_path / "t.db")) as database:
        rows.to_sql("t", database)
    for name in ("t.dta", "t.db"):
        assert [column.name for column in examples(tmp_path / name).features] == features


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_that_ends_within_a_row_is_refused(version, tmp_path):
    file = tmp_path / "t.xpt"
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(101, 7)), columns=list("ABCDEFG"))
    pyreadstat.write_xport(rows, file, file_format_version=version)
    assert examples(file).count == 101
    file.write_bytes(file.read_bytes()[:-800])
    with pytest.raises(InputError, match="cut short"):
        examples(file)


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n-----,--\n1,2\n3,4\n",
        "a|b\n-+-\n1|2\n3|4\n",
        "a,b\n-,-\n1,2\n3,4\n",
        "# a b\n1 2\n3 4\n",
        "  a    b\n  1    2\n\n  3    4\n",
        json.dumps({"columns": ["a", "b"], "rows": [[1, 2], [3, 4]]}),
        json.dumps(
            {"result": {"fields": [{"name": "a"}, {"name": "b"}], "values": [[1, 2], [3, 4]]}}
        ),
    ],
)
def test_layouts_of_one_table(text, tmp_path):
    file = tmp_path / ("t.json" if text[0] == "{" else "t.txt")
    file.write_text(text)
    assert cells(file, "b", key="a") == ["2", "4"]


def test_a_first_row_of_missing_values_is_no_rule(tmp_path):
    (tmp_path / "t.csv").write_text("age,bmi\n-,-\n1,2\n")
    assert cells(tmp_path / "t.csv", "bmi", ignore="age") == [None, "2"]


def test_a_late_row_with_too_few_spaced_cells_is_refused(tmp_path):
    (tmp_path / "t.txt").write_text("a b c\n" + "1 2 3\n" * 300 + "1   3\n")
    with pytest.raises(InputError, match="line 302 has 2"):
        examples(tmp_path / "t.txt")


def test_a_header_among_the_rows_of_parquet_is_named(tmp_path):
    rows = pd.DataFrame({"age": ["1", "2", "age", "3"], "bmi": ["4", "5", "bmi", "6"]})
    rows.to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="row 3 repeats the header"):
        examples(tmp_path / "t.parquet")


@pytest.mark.parametrize(
    ("written", "form"), [("201901", "%Y%m"), ("11.2021", "%m.%Y"), ("01152022", "%m%d%Y")]
)
def test_the_format_that_is_suggested_for_digits_reads_them(written, form, tmp_path):
    (tmp_path / "t.csv").write_text(f"t,x\n{written},1\n")
    with pytest.raises(InputError, match=f'such as "{form}"'):
        knowable.audit(tmp_path / "t.csv", time="t")
    assert examples(tmp_path / "t.csv", time="t", date_format=form).count == 1


def test_a_series_of_arrays_is_read():
    rows = pd.Series(list(np.arange(120.0).reshape(40, 3)))
    report = knowable.audit(rows, np.arange(40) % 2, groups=np.arange(40) // 2, cv=2)
    assert report["entity-overlap"].verdict == "clear"

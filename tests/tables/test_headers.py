"""Files without a header, with a name twice, or with a header among their rows."""

import pandas as pd
import pytest
from held_data import STUDY, cells, opened, result, to_sqlite, visits

import knowable
from knowable import InputError

ROWS = visits()
TEXT = ROWS.to_csv(index=False)
NUMBERED = {name: f"column_{place}" for place, name in enumerate(ROWS, 1)}


@pytest.mark.parametrize("name", ["rows.csv", "rows.xlsx"])
def test_a_file_without_a_header(name, tmp_path):
    save = ROWS.to_csv if name == "rows.csv" else ROWS.to_excel
    save(file := tmp_path / name, header=False, index=False)
    with pytest.raises(InputError, match=r"seems to have no header.*--no-header"):
        opened(file)
    roles = {key: NUMBERED.get(column, column) for key, column in STUDY.items()}
    assert result(file, header=False, **roles) == result(ROWS.rename(columns=NUMBERED), **roles)


@pytest.mark.parametrize(
    "text",
    [
        "5.1,3.5,1.4,0.2,setosa\n4.9,3.0,1.4,0.2,setosa\n6.3,3.3,6.0,2.5,virginica\n",
        "p,x,s\ne,x,s\np,b,y\n",
        "Ann,34\nBob,51\nCy,28\n",
        "P001,a.png\nP002,a.png\n",
        "2021-03-14;?;1,5\n2021-03-15;3;2,5\n",
        "0\n1\n0\n",
        "ham\tSee you at 5\nspam\tWin now\nham\tFine\n",
    ],
)
def test_a_first_row_is_never_lost(text, write):
    with pytest.raises(InputError, match="no header"):
        opened(file := write("rows.csv", text))
    assert (
        opened(file, header=False).count == opened(file, header=True).count + 1 == text.count("\n")
    )


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n5,3,9\n4,2,0\n",
        ",0,1\n0,0.5,0.25\n1,0.75,0.5\n",
        "country,1990,2000,2005\nPeru,22,26,28\nChad,6,8,10\n",
        "id,400.5,401.7,402.8,404.0,405.1,406.3\na,.1,.3,.2,.5,.4,.1\nb,.2,.1,.4,.2,.1,.3\n",
        "town,1/22/20,1/23/20\nRome,0,1\nOslo,2,2\n",
        "17,3,42\n0.5,0.25,0.1\n0.3,0.2,0.9\n",
        "id,10,20,30\n1,12,25,31\n2,11,24,38\n",
        "label,text\nham,label\nspam,Win now\n",
        "home,away,winner\nA,B,home\nC,D,away\n",
        "sentence1,sentence2\nHello,Hi\nBye,Ciao\n",
        "id,fever,cough,rash\n1,fever,cough,rash\n2,,cough,\n",
    ],
)
def test_an_unusual_header_is_still_one(text, write):
    assert opened(write("rows.csv", text)).count == 2


def test_a_header_is_not_taken_for_a_row(write):
    file = write("rows.csv", TEXT)
    with pytest.raises(InputError, match="looks like a header"):
        opened(file, header=False)
    assert cells(file, examples={"header": False, "skip": 1})["column_1"] == list(ROWS.person)


def test_the_header_of_a_second_file_is_passed_over(write):
    joined = write(
        "joined.csv", ROWS[:50].to_csv(index=False) + "\ufeff" + ROWS[50:].to_csv(index=False)
    )
    assert cells(joined) == cells(write("rows.csv", TEXT))
    assert "1 row of `joined.csv` that repeats its header" in str(
        knowable.audit(joined, only="missing-key")
    )


@pytest.mark.parametrize(
    "second", [ROWS.iloc[:, ::-1], ROWS.drop(columns="town"), ROWS.rename(columns={"dose": "mg"})]
)
def test_a_second_header_that_differs_is_refused(second, write):
    with pytest.raises(InputError, match="row 121 is another header"):
        opened(write("joined.csv", TEXT + second.to_csv(index=False)))


def test_a_header_that_was_imported_as_a_row_is_named(write, tmp_path):
    frame = pd.read_csv(write("joined.csv", TEXT + TEXT))
    to_sqlite(frame, tmp_path / "rows.db")
    for source in (frame, tmp_path / "rows.db"):
        with pytest.raises(InputError, match="row 121 repeats the header"):
            opened(source)


def test_a_column_that_is_there_twice_is_read_once(write):
    twice = write("twice.csv", pd.concat([ROWS, ROWS[["person", "y"]]], axis=1).to_csv(index=False))
    assert result(twice) == result(write("rows.csv", TEXT))


def test_a_name_that_two_columns_have(write):
    file = write("rows.csv", TEXT.replace("billed", "dose"))
    report = knowable.audit(file, only="target-copy", **STUDY)
    assert report["target-copy"].columns == ("dose.1",)
    assert "repeats the column name `dose`" in str(report)
    with pytest.raises(InputError, match="'dose' is repeated"):
        opened(file, target="dose")


def test_a_row_of_units_is_named(write):
    names, rest = TEXT.split("\n", 1)
    notes = opened(write("rows.csv", f"{names}\n,date,,mg,,EUR,date,\n{rest}")).notes
    assert ["row of units" in repr(note) for note in notes] == [True]
    assert not opened(write("clean.csv", TEXT)).notes

"""A file as people save it gives the clean file's answer, or a message that names the cause."""

import gzip
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook
from pyarrow import feather

import knowable
from knowable import InputError

COHORT = pd.DataFrame({"person_id": ["Zoë", "007", "#3"], "index_date": "2021-03-14"})
LABS = "person_id,event_date,value\nZoë,2021-03-13,1.5\nZoë,2021-03-14,2\n007,2021-04-01,\n#3,2021-01-02,3\n"
FRAME = pd.DataFrame(
    [line.split(",") for line in LABS.splitlines()[1:]], columns=["person_id", "event_date", "v"]
)
EXPECTED = {"before": 2, "at": 1, "after": 1, "unchecked": 0, "total": 4}


def counts(source, **reading):
    events = {"labs": {"source": source, "time": "event_date", **reading}}
    report = knowable.audit(
        COHORT, entity="person_id", time="index_date", events=events, only="late-events"
    )
    return {name: report["late-events"].counts[name] for name in EXPECTED}


SAVED = {
    "clean": LABS,
    "semicolons": LABS.replace(",", ";").replace("1.5", "1,5"),
    "tabs": LABS.replace(",", "\t"),
    "pipes": LABS.replace(",", "|"),
    "bom": LABS.encode("utf-8-sig"),
    "utf-16": LABS.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + LABS).encode("utf-16-be"),
    "windows-1252": LABS.encode("cp1252"),
    "windows lines": LABS.replace("\n", "\r\n"),
    "mixed lines": LABS.replace("\n", "\r", 2).rstrip(),
    "titles": 'Lab "export,,\nExported:,2021-05-01,today\n,,\n' + LABS,
    "separator hint": "sep=;\n" + LABS.replace(",", ";"),
    "empty rows": LABS.replace("\n007", "\n\n,,\n  \n,\n007") + ",,\n",
    "header case": LABS.replace("person_id,event_date", " Person ID , EVENT_DATE"),
    "spaces": LABS.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in LABS.splitlines()),
    "line break in a value": LABS.replace("1.5", '"one\ntwo, three"'),
    "line break in a name": LABS.replace("value", '"value\n(mg)"'),
    "trailing separator": LABS.replace("\n", ",\n"),
    "short rows": LABS.replace("01,\n", "01\n").replace("1.5", '"one\ntwo"'),
    "unquoted tabs": LABS.replace(",", "\t").replace("1.5", '"said" she'),
}


@pytest.mark.parametrize("saved", SAVED)
def test_text_files(saved, write):
    assert counts(write("labs [1].csv", SAVED[saved])) == EXPECTED


@pytest.mark.parametrize(
    "spelling",
    [
        *[
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%Y",
            "%Y/%m/%d",
            "%Y%m%d",
            "%d-%b-%Y",
            "%d%b%Y",
            "%d-%b-%y",
            "%m/%d/%y",
        ],
        *(
            "%d %B %Y",
            "%b %d, %Y",
            "%Y-%m-%dT09:30:00.123456789",
            "%m/%d/%Y 1:05 PM",
            "%d.%m.%Y 09:30",
        ),
    ],
)
def test_date_spellings(spelling, write):
    dates = pd.to_datetime(FRAME.event_date).dt.strftime(spelling)
    assert counts(write("labs.csv", FRAME.assign(event_date=dates).to_csv())) == EXPECTED


@pytest.mark.parametrize(
    ("dates", "message", "settled_by"),
    [
        (
            ["03/04/2021", "01/02/2021"],
            r"'01/02/2021'.*date_format.*%d/%m/%Y.*%m/%d/%Y",
            "%d/%m/%Y",
        ),
        (["25/03/21", "13/01/21"], "year first", "%d/%m/%y"),
        (["44280", "44200"], '"excel"', "excel"),
        (["13/04/2021", "01/25/2021"], "no one date_format", None),
        (["2021-02-30", "2021-01-01"], "'2021-02-30' is not a date", None),
        (["soon", "2021-01-01"], "'soon' is not a date", None),
        (["12/25/60", "12/26/60"], "century", None),
    ],
)
def test_dates_are_never_guessed(dates, message, settled_by, write):
    labs = write("labs.csv", "person_id,event_date\n" + "".join(f"007,{day}\n" for day in dates))
    with pytest.raises(InputError, match=rf"labs\.csv, column 'event_date'.*{message}"):
        counts(labs)
    if settled_by:
        found = counts(labs, date_format=settled_by)
        assert (found["before"], found["after"]) == (1, 1)


@pytest.mark.parametrize("missing", ["", " ", "NA", "N/A", "NULL", "NaT", "None", "#N/A", "?", "-"])
def test_missing_dates_are_unchecked(missing, write):
    assert counts(write("labs.csv", f"{LABS}007,{missing},1\n"))["unchecked"] == 1


def test_missing_spellings_can_be_replaced(write):
    rows = write("rows.csv", "country,x\nNA,1\nZA,2\n")
    assert knowable.audit(rows, entity="country")["missing-key"].verdict == "unchecked"
    assert knowable.audit(rows, entity="country", missing=[])["missing-key"].verdict == "clear"


def test_what_first_appears_late_in_a_file(write):
    text = "person_id,event_date\n" + "007,2021-01-01\n" * 40_000 + "Zoë,2021-03-14 09:30\n"
    assert counts(write("labs.csv", text, "cp1252"))["at"] == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        (LABS + "Exported on Monday\n", "line 6 has 1"),
        (LABS + "Total,,6.5\n", "sums the others"),
        ("person_id,event_date\n", "no rows"),
        (LABS + "007,2021-01-01,1,extra\n", "line 6 has 4"),
        (LABS.replace("1.5", '"1.5'), "line 2 has a quote"),
        (LABS.replace("1.5", '"1.5').replace(",2\n", ',2"\n'), "line 2: a quote joins"),
        (LABS.replace("event_date", "event_dat"), "Did you mean 'event_dat'"),
        (LABS.replace("value", "event_date"), "could mean any of"),
        (LABS.encode("utf-16-le"), "encoding"),
    ],
)
def test_broken_files_name_the_cause(content, message, write):
    with pytest.raises(InputError, match=rf"labs\.csv.*{message}"):
        counts(write("labs.csv", content))


@pytest.mark.parametrize(
    "name", ["labs.parquet", "labs.xlsx", "labs.csv.gz", "labs.arrow", "labs.xz"]
)
def test_a_file_that_is_not_what_it_says(name, write):
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        counts(write(name, LABS))


def test_other_formats(tmp_path, write):
    table = pa.Table.from_pandas(FRAME.assign(event_date=pd.to_datetime(FRAME.event_date)))
    pq.write_table(table, tmp_path / "labs.parquet")
    feather.write_feather(table, tmp_path / "labs.arrow")
    pq.write_to_dataset(table, tmp_path / "parts", partition_cols=["person_id"])
    write("parts/_SUCCESS", "")
    write("labs.tsv.gz", gzip.compress(SAVED["tabs"].encode()))
    write("csv/1.csv", FRAME[:2].to_csv(index=False))
    write("csv/2.csv", FRAME.iloc[2:, ::-1].to_csv(index=False, sep=";"))
    for name in (
        "labs.parquet",
        "labs.arrow",
        "parts",
        "parts/*/*.parquet",
        "labs.tsv.gz",
        "csv",
        "csv/*.csv",
    ):
        assert counts(tmp_path / name) == EXPECTED, name


def test_frames():
    typed = FRAME.assign(event_date=pd.to_datetime(FRAME.event_date))
    polars = pl.from_pandas(typed)
    frames = [
        FRAME.astype("category"),
        typed.set_index("person_id"),
        polars,
        polars.lazy(),
        pa.table(typed),
    ]
    for frame in frames:
        assert counts(frame) == EXPECTED


def test_evidence_comes_back_as_the_frame_that_was_given():
    for frame in (
        pd.DataFrame({"k": [1, 1]}),
        pl.DataFrame({"k": [1, 1]}),
        pa.table({"k": [1, 1]}),
    ):
        assert type(knowable.audit(frame, key="k")["duplicate-key"].rows()) is type(frame)


def test_nan_is_missing_in_polars_too():
    rows = pl.DataFrame({"id": [1.0, float("nan")]})
    assert knowable.audit(rows, entity="id")["missing-key"].counts["rows"] == 1


def test_names_that_differ_only_in_case_stay_apart(tmp_path):
    table = pa.table({"PID": [1, 2], "pid": [1, 1]})
    pq.write_table(table, tmp_path / "rows.parquet")
    for source in (table, tmp_path / "rows.parquet"):
        assert knowable.audit(source, key="pid").verdict == "violation"
        assert knowable.audit(source, key="PID")["duplicate-key"].verdict == "clear"


def test_a_spreadsheet_with_notes_titles_and_mixed_cells(tmp_path):
    book = Workbook()
    book.active.append(["Notes on this export"])
    sheet = book.create_sheet("labs")
    rows = [["Lab results"], [], ["Person ID", "Event date"], ["Zoë", date(2021, 3, 13)], []]
    rows += [["Zoë", datetime(2021, 3, 14, 9)], ["007", "2021-04-01"], ["#3", date(2021, 1, 2)]]
    for row in rows:
        sheet.append(row)
    book.save(tmp_path / "labs.xlsx")
    assert counts(tmp_path / "labs.xlsx") == EXPECTED
    book.copy_worksheet(sheet)
    book.save(tmp_path / "labs.xlsx")
    with pytest.raises(InputError, match="several sheets"):
        counts(tmp_path / "labs.xlsx")
    assert counts(tmp_path / "labs.xlsx", sheet=2, skip=2) == EXPECTED


@pytest.mark.parametrize(
    ("delimiter", "written"),
    [
        (";", ["1.234,5", "0,25"]),
        (";", ["1 234,5", ",25"]),
        (",", ['"1,234.5"', ".25"]),
        (",", ["1.2345e3", "0.25"]),
    ],
)
def test_numbers_as_people_write_them(delimiter, written, write):
    from knowable.sources.loading import load_data
    from knowable.study import as_study

    rows = write("rows.csv", "".join(f"a{delimiter}{cell}\n" for cell in ["x", *written, "NA"]))
    examples = load_data(as_study(rows)).examples
    query = f"SELECT {examples.content(examples.table.columns[1])} FROM {examples.table.sql}"
    assert examples.engine.rows(query) == [(1234.5,), (0.25,), (None,)]


def test_no_file_in_a_folder_is_passed_over(tmp_path, write):
    write("labs/a.txt", FRAME[:2].to_csv(index=False))
    write("labs/README.md", "Two parts.")
    FRAME[2:].to_csv(tmp_path / "labs" / "b.csv.zip", index=False)
    assert counts(tmp_path / "labs") == EXPECTED
    write("labs/c.sav", "?")
    with pytest.raises(InputError, match=r"c\.sav"):
        counts(tmp_path / "labs")


def test_row_names_from_r(write):
    header, *rows = LABS.splitlines()
    text = "\n".join([header, *(f'"{number}",{row}' for number, row in enumerate(rows, 1))])
    assert counts(write("labs.csv", text)) == EXPECTED


@pytest.mark.parametrize(
    "cells", [[np.eye(2), np.ones((2, 2))], [[1.0], ["a"]], [1j, 2j], ["\udc80", "a"]]
)
def test_a_column_of_odd_objects_does_not_stop_the_audit(cells):
    rows = pd.DataFrame({"k": [1, 1], "odd": pd.Series(cells, dtype=object)})
    assert knowable.audit(rows, key="k")["duplicate-key"].columns == ("odd",)


def test_rows_keep_their_order_whatever_the_chunks():
    from knowable.sources.loading import load_data
    from knowable.study import as_study
    from knowable.tables.in_memory import load

    names = [f"n{number}" for number in range(3000)]
    chunks = pa.chunked_array([names[:2900], names[2900:2990], names[2990:]])
    data = load_data(as_study(pa.table({"name": chunks})))
    for _ in range(10):
        (loaded,) = load(data, data.examples.features)
        assert [loaded.spell(value) for value in loaded.values] == names

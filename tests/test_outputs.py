"""Other people's files: what an output may land on, and what a fingerprint is of."""

import hashlib
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import knowable

ROWS = "id,t\n" + "".join(f"{n},2021-01-{n + 1:02}\n" for n in range(25))
STUDY = """
[examples]
source = "rows.csv"
entity = "id"
time = "t"
[events.labs]
source = "labs"
time = "t"
[events.drugs]
source = "drugs_*.csv"
time = "t"
[serving]
source = "requests.csv"
[hierarchy]
source = "tree.csv"
"""
NAMED = ["rows.csv", "other.csv", "labs/a.csv", "drugs_1.csv", "requests.csv", "tree.csv"]


@pytest.fixture
def folder(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in NAMED:
        write(name, ROWS)
    write("study.toml", STUDY)
    return tmp_path


@pytest.mark.parametrize("output", [*NAMED, "labs/new.csv", "drugs_2.csv", "link.csv"])
def test_no_output_lands_on_what_the_study_names(folder, run, output):
    (folder / "link.csv").symlink_to("tree.csv")
    result = run("split", "study.toml", "--examples", "other.csv", "-o", output)
    assert (result.exit_code, "is an input" in result.stderr) == (2, True)
    assert {(folder / name).read_text() for name in NAMED} == {ROWS}


def test_a_page_does_not_replace_the_study(folder):
    with pytest.raises(knowable.InputError, match="is an input"):
        knowable.audit("study.toml", only="missing-key").to_html("study.toml")


def test_an_omop_folder_keeps_its_tables_and_takes_other_files(folder, write):
    write("cdm/death.csv", "person_id,death_date\n1,2021-01-01\n")
    write("cdm/person.csv", "person_id\n1\n")
    declared = {"entity": "id", "time": "t", "omop": {"source": "cdm"}}
    for _ in range(2):
        knowable.split("rows.csv", "cdm/sides.csv", **declared)
    with pytest.raises(knowable.InputError, match="is an input"):
        knowable.split("rows.csv", "cdm/person.csv", **declared)


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_output_keeps_its_link_and_mode(folder, write, link):
    real = write("kept.csv", "old")
    real.chmod(0o640)
    link(real, folder / "out.csv")
    knowable.split("rows.csv", "out.csv")
    assert real.samefile("out.csv")
    assert (stat.S_IMODE(real.stat().st_mode), len(pd.read_csv(real))) == (0o640, 25)


def test_an_output_is_written_through_a_pipe(folder):
    pipe = folder / "out.csv"
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(pipe.read_text)
        knowable.split("rows.csv", pipe)
    assert (pipe.is_fifo(), len(reading.result().splitlines())) == (True, 26)


def test_a_fingerprint_is_of_what_was_read(folder, write):
    report = knowable.audit("rows.csv", key="id")
    write("rows.csv", ROWS + ROWS)
    assert hashlib.sha256(ROWS.encode()).hexdigest() in report.to_markdown()


def test_a_file_that_changes_during_the_audit_gets_no_report(folder, write):
    class Rewriting:
        def split(self, *_):
            write("rows.csv", ROWS + ROWS)
            return [([0], [1])]

    with pytest.raises(knowable.InputError, match=r"rows\.csv has changed"):
        knowable.audit("rows.csv", key="id", cv=Rewriting())


def test_only_the_ending_of_an_output_chooses_its_delimiter(tmp_path):
    rows = pd.DataFrame({"id": range(40), "x": range(40)})
    knowable.split(rows, entity="id", claim="new-entities", output=tmp_path / "rows.tsv.split.csv")
    assert list(pd.read_csv(tmp_path / "rows.tsv.split.csv")) == ["id", "x", "split"]

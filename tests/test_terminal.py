"""The short report, its next steps, the help, and annotations for a pull request."""

import re
import shlex
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest

import knowable

SCRIPT = """\
import numpy as np
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

rng = np.random.default_rng(0)
X, y = rng.normal(size=(80, 30)), rng.integers(2, size=80)
X = SelectKBest(k=3).fit_transform(X, y)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
print(LogisticRegression().fit(X_train, y_train).score(X_test, y_test))
"""


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(420, 3)).round(3), columns=[*"abc"])
    return rows.assign(y=(rows.a + rows.b + 2 * rng.normal(size=420) > 0) * 1)


def steps(result):
    return [shlex.split(line) for line in re.findall(r"^ +knowable (.*)", result.stdout, re.M)]


@pytest.mark.parametrize("columns", ["80", "100"])
def test_a_clear_report_fits_in_20_lines(columns, rows, run, write, monkeypatch):
    monkeypatch.setenv("COLUMNS", columns)
    rows.loc[0, "y"] = None
    # A title, a repeated column and a repeated header each give a note.
    text = rows.assign(a2=rows.a).to_csv(index=False).replace("a2", "a")
    write("t.csv", "Exported on Monday\n" + text + "a,b,c,y,a\n")
    question = "Who will come back? " * 22
    short, full = (
        run("audit", "t.csv", "--target", "y", "--question", question, *more)
        for more in ([], ["--verbose"])
    )
    assert short.stdout.startswith("CLEAR")
    assert len(short.stdout.splitlines()) <= 20
    assert "Not examined: training" in " ".join(short.stdout.split())
    assert steps(short)
    assert "further note" in " ".join(short.stdout.split())
    for said in ("repeats its header", "Declare a split", "target-copy:"):
        assert said in full.stdout


def test_each_step_runs_as_it_is_and_replaces_nothing(rows, run, tmp_path):
    patients = np.arange(420) // 3
    rows = rows.assign(patient=patients, Set=np.resize(["train", "train", "test"], 420))
    rows.rename(columns={"y": "it's $y"}).to_csv("-my table.csv", index=False, sep=";")
    (tmp_path / "fixed").write_text("mine")
    command, taken = ["audit", "./-my table.csv", "--target", "it's $y", "--seed", "3"], []
    while command:
        result = run(*command)
        assert result.exit_code in (0, 1), result.output
        taken.append(command)
        command = next(iter(steps(result)), None)
        assert len(taken) < 9
    assert [words[0] for words in taken] == ["audit"] * 3 + ["repair"] + ["audit"] * 2
    assert taken[1][-4:] == ["--split", "Set", "--entity", "patient"]
    assert taken[3][-4:] == ["--seed", "3", "-o", "fixed-2"]
    assert (tmp_path / "fixed").read_text() == "mine"


def test_a_short_report_says_that_a_price_is_of_a_sample(rows, monkeypatch):
    monkeypatch.setattr("knowable.workflows.price._MOST_ROWS", 300)
    report = knowable.audit(rows, target="y", price=True)
    assert report.verdict == "clear"
    assert "a sample of 300 of 420 rows" in " ".join(str(report).split())


def test_a_clear_report_says_what_it_cannot_speak_for(rows):
    said = " ".join(str(knowable.audit(rows, target="y")).split())
    assert "No split was given, so none was checked." in said
    few_cases = rows[:90].assign(y=np.arange(90) < 7, cost=np.arange(90) * 1.5)
    report = knowable.audit(few_cases.sample(frac=1, random_state=0), target="y")
    assert report.verdict == "suspect" or "very high" in " ".join(str(report).split())


def test_a_probe_with_no_time_says_so(rows):
    report = knowable.probe(
        rows.assign(id=range(len(rows))),
        lambda rows, _: rows[["id"]].assign(f=rows.a * 2),
        key="id",
        target="y",
    )
    assert "With no time, nothing was cut." in " ".join(str(report).split())


def test_many_findings_are_all_named(rows):
    late = {f"late{n}": rows.a + n for n in range(12)}
    report = knowable.audit(
        rows.assign(**late),
        target="y",
        columns=dict.fromkeys(late, "after"),
        only="unknowable-column",
    )
    assert all(name in report.to_text() for name in late)
    assert len(report.to_text()) < len(report.to_text(verbose=True))


def test_the_steps_after_watch_keep_the_scripts_arguments(run, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("train.py", SCRIPT)
    result = run("watch", "train.py", "--only", "training", "--", "--price", "a b")
    start, end = ["watch", "train.py", "--only", "training"], ["--", "--price", "a b"]
    assert steps(result) == [[*start, "--price", *end], [*start, "--prove", *end]]


def annotations(result):
    """Parsed as the runner does: a level, its properties and a message."""
    for line in result.stdout.splitlines():
        level, listed, message = re.fullmatch(r"::(\w+) (.*?)::(.*)", line).groups()
        properties = dict(pair.split("=", 1) for pair in listed.split(","))
        yield level, {key: unquote(value) for key, value in properties.items()}, unquote(message)


def test_github_gets_the_line_from_the_top_of_the_repository(run, write, tmp_path, monkeypatch):
    monkeypatch.chdir(write("models/a,b%.py", SCRIPT).parent)
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    result = run("watch", "a,b%.py", "--only", "training", "--format", "github")
    (level, place, message), (last, *_) = annotations(result)
    assert (result.exit_code, level, last) == (1, "error", "notice")
    assert (place["file"], place["line"]) == ("models/a,b%.py", "8")
    assert "fitted-on-test" in place["title"]
    assert "\nRemedy: " in message


def test_a_name_cannot_start_a_workflow_command_and_identifiers_stay_hidden(rows, run):
    name = "copy\n::add-mask::x%0A"
    rows = rows.assign(
        **{name: rows.y},
        who=np.resize([f"Ada{n}" for n in range(101)], 420),
        split=np.resize(["train", "test"], 420),
    )
    rows.to_parquet("t.parquet")
    result = run(
        *shlex.split("audit t.parquet --target y --entity who --split split --format github")
    )
    found = list(annotations(result))
    assert {level for level, *_ in found} <= {"error", "warning", "notice"}
    assert any("copy\\n::add-mask::x%0A" in message for *_, message in found)
    assert "Ada" not in result.stdout


def test_help_is_grouped_by_purpose(run):
    groups = re.findall(r"^(\w.*):\n  (\S+)", run("--help").stdout, re.M)
    assert ("Find leaks", "watch") in groups
    groups = re.findall(r"^(\w.*):\n  (\S+)", run("audit", "--help").stdout, re.M)
    assert {("What the study is", "--target"), ("How to read the table", "--missing")} <= {*groups}

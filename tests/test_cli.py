import json
import subprocess
import sys
import time

import pytest

from knowable.cli import terminal
from knowable.progress import announce

ROWS = "id,day,x,split\nA,2021-01-01,1,train\nA,2021-02-01,2,test\n"


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ("--entity id --split split", 1),
        ("--entity id --split split --time day", 0),
        ("--entity id --split split --time day --strict", 1),
        ("--entity id --split split --skip splits", 0),
        ("--entity id --only late-events,missing-key", 3),
        ("--entity id --only late-evnts", 2),
        ("--entity id --claim soon", 2),
        ("--entity-pattern x", 2),
        ("--key id,day --skip-rows 0", 0),
        ("", 3),
    ],
)
def test_exit_codes(options, code, run, write):
    result = run("audit", write("rows.csv", ROWS), *options.split())
    assert result.exit_code == code
    assert bool(result.stdout) == (code != 2)


def test_the_report_closes_with_what_would_unlock_more(run, write):
    shown = run("audit", write("rows.csv", ROWS), "--verbose").stdout
    assert "Declare a split (--split or --test) for" in shown


def test_a_crash_is_one_line_and_exit_2(run, write, monkeypatch):
    monkeypatch.setattr("knowable.workflows.audit.load_data", lambda *_: 1 / 0)
    result = run("audit", write("rows.csv", ROWS))
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)


def test_the_demo_and_its_twin(run, tmp_path):
    for _ in range(2):
        shown = run("demo", tmp_path)
        assert (shown.exit_code, shown.stdout.split()[0]) == (0, "VIOLATION")
    repaired = run("audit", tmp_path / "repaired.toml", "--format", "json", "--strict")
    assert (repaired.exit_code, json.loads(repaired.stdout)["verdict"]) == (0, "clear")
    (tmp_path / "leaky.toml").write_text("# mine")
    assert run("demo", tmp_path).exit_code == 2
    assert (tmp_path / "leaky.toml").read_text() == "# mine"


def test_explain(run):
    assert "late-events" in run("explain").stdout
    assert "Day 0" in run("explain", "late-events").stdout
    assert "Did you mean 'late-events'" in run("explain", "late-event").stderr
    assert '\n- [population], or grain = "snapshot"\n' in run("explain", "hindsight-cohort").stdout
    assert "it is skipped" in run("explain", "missing-key").stdout


def test_progress_goes_to_stderr_only_for_long_work(capsys, monkeypatch):
    with terminal.working():
        announce("Quick")
    monkeypatch.setattr(terminal, "_PATIENCE", 0.01)
    with terminal.working():
        announce("Slow")
        time.sleep(0.3)
    out, err = capsys.readouterr()
    assert (out, "Quick" in err, "Slow" in err) == ("", False, True)


def test_help_loads_no_heavy_library():
    code = "import sys, knowable.cli; print(*{'duckdb', 'numpy', 'pydantic', 'pytest'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_name_with_a_comma_is_listed_between_quotes(run, write):
    rows = write("rows.csv", 'id,"pay, net",x,y\n1,5,2,0\n1,6,3,1\n')
    options = "--key", "id", "--only", "grain", "--ignore"
    assert run("audit", rows, *options, 'x, "pay, net"').exit_code == 1
    assert "no column 'pay'" in run("audit", rows, *options, "x, pay, net").stderr

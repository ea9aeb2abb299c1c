import re
import subprocess
import sys

TESTS = """
import pandas as pd, knowable.testing
rows = pd.DataFrame({"id": [1, 1, 2, 2], "side": ["train", "test"] * 2})
waive = [{"check": "duplicate-key", "why": "Known."}, {"check": "missing-key", "why": "Stale."}]
only = ["grain", "entity-overlap", "late-events"]

@knowable.testing.parametrize_with_checks(rows, entity="id", key="id", split="side", waive=waive, only=only)
def test_leakage(check):
    check()
"""


def test_each_check_is_a_test(write):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-v",
        "-p",
        "no:cacheprovider",
        write("test_it.py", TESTS),
    ]
    output = subprocess.run(command, capture_output=True, text=True, cwd=command[-1].parent).stdout
    assert dict(re.findall(r"test_leakage\[(.*?)\] ([A-Z]+)", output)) == {
        "dominant-entities": "PASSED",
        "duplicate-key": "XFAIL",
        "id-mismatch": "PASSED",
        "missing-key": "FAILED",
        "serving-mismatch": "SKIPPED",
        "late-events": "FAILED",
        "entity-overlap": "FAILED",
    }
    assert "VIOLATION  entity-overlap: id" in output


def test_importing_it_does_not_import_pytest():
    code = "import sys, knowable.testing; sys.exit('pytest' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

import re
import subprocess
import sys
from contextlib import nullcontext

import pandas as pd
import pytest

from knowable.errors import LeakError
from knowable.testing import assert_no_leaks, parametrize_with_checks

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


def stays():
    days = pd.date_range("2024-01-01", periods=6).tolist()
    return pd.DataFrame({"id": sorted([*range(10)] * 6), "day": days * 10, "weight": range(60)})


@pytest.mark.parametrize("window", ["lag", "lead"])
def test_the_single_assertion_probes_feature_code(write, window):
    query = (
        f"SELECT id, day, {window}(weight) OVER (PARTITION BY id ORDER BY day) AS w FROM examples"
    )
    options = {"entity": "id", "time": "day", "key": ["id", "day"], "skip": "columns"}
    with pytest.raises(LeakError, match="reads-future") if window == "lead" else nullcontext():
        assert_no_leaks(stays(), sql=write("features.sql", query), runs=12, **options)


def test_feature_code_that_cannot_be_probed_does_not_pass(write):
    query = write("features.sql", "SELECT weight, id AS w FROM examples")
    with pytest.raises(LeakError):
        assert_no_leaks(stays(), sql=query, key="weight", skip="columns")


def test_the_parametrised_tests_take_the_keywords_of_the_price():
    marker = parametrize_with_checks(stays(), key="weight", only="duplicate-key", price=False)
    (test,) = marker.args[1]
    test.values[0]()

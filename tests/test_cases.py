"""Small studies with known answers, each in a folder of `cases`."""

import json
from pathlib import Path

import pytest

CASES = sorted((Path(__file__).parent / "cases").iterdir())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, run):
    expected = json.loads((case / "expected.json").read_text())
    result = run("audit", case / "study.toml", "--format", "json")
    assert result.exit_code == expected["exit"], expected["why"]
    for word in expected.get("error_mentions", []):
        assert word in result.stderr
    for wanted in expected["findings"]:
        assert any(
            (found["check"], found["verdict"]) == (wanted["check"], wanted["verdict"])
            and wanted["counts"].items() <= found["counts"].items()
            for found in json.loads(result.stdout)["findings"]
        ), expected["why"]

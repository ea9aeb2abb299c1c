"""A user's check is selected, waived, explained, priced and reported like ours."""

import json
import os
import re
import subprocess
import sys
from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest
from planted import honest

import knowable
from knowable import CheckError, Finding, Identifier, InputError, Private, Text, Verdict

PAGE = (Path(__file__).parent.parent / "docs" / "extending.md").read_text()
EXAMPLE = re.search(r'title="hospital_checks.py"\n(.*?)```', PAGE, re.DOTALL)[1]

pytestmark = pytest.mark.usefixtures("own_checks")


@pytest.fixture
def billed():
    study = honest(60)
    # An audit first, since a check that comes late must count too.
    knowable.audit(**study, only="grain")
    exec(EXAMPLE, {"__name__": "hospital_checks"})
    study["data"]["final_cost"] = study["data"].a.round(1).where(study["data"].b > 0)
    return study


def test_the_manuals_check_finds_its_leak_and_clears_the_twin(billed):
    report = knowable.audit(**billed, only="hospital")
    finding = report["billing-column"]
    assert (finding.verdict, finding.columns) == ("violation", ("final_cost",))
    assert finding.remedy.startswith("Leave `final_cost` out")
    document = json.loads(json.dumps(report.to_dict()))
    assert document["findings"][0]["counts"]["rows"] == billed["data"].final_cost.count()
    assert document["examined"]["hospital"]
    assert "A feature comes from billing" in report.to_html()
    assert "billing-column" in report.to_markdown().split("### 5.")[1].split("### 6.")[0]
    assert knowable.audit(**honest(60), only="billing-column").verdict == "clear"


def test_it_is_skipped_waived_and_explained(billed):
    assert "billing-column" not in knowable.audit(**billed, only="grain,hospital", skip="hospital")
    waiver = {"check": "billing-column", "column": "final_cost", "why": "An estimate."}
    assert knowable.audit(**billed | {"waive": [waiver]}, only="hospital").verdict == "clear"
    assert "weeks after discharge" in knowable.explain("billing-column")
    assert "hospital\n  billing-column" in knowable.explain()


def test_its_repair_is_priced(billed):
    price = knowable.audit(**billed, only="hospital", price=True).price
    assert price.steps[1].dropped == ("final_cost",)
    assert "billing-column" not in price.remaining


def test_its_values_keep_their_privacy():
    @knowable.check("named")
    def named(data):
        rows = data.frame("pandas")
        few = (rows.index < 7).sum()
        says = Text(
            "{who} has {what} on {n:row}.", who=Identifier("P7"), what=Private("flu"), n=few
        )
        tables = {"rows": lambda: data.examples.table.take(rows.index < 7)}
        yield Finding("suspect", says, counts={"compared": len(rows), "rows": few}, tables=tables)

    report = knowable.audit(**honest(60), only="named")
    assert report.to_dict()["findings"][0]["message"] == "#1 has (hidden) on 7 rows."
    assert len(report["named"].rows()) == 7
    assert (
        "7" not in knowable.audit(**honest(60), only="named", privacy="all-of-us")["named"].message
    )


@pytest.mark.parametrize(
    ("results", "proves", "cause"),
    [
        ([], True, "reported nothing"),
        (["fine"], True, "must yield"),
        ([Finding(Verdict.CLEAR, "fine")], True, "must yield"),
        ([Finding(Verdict.VIOLATION, Text("Bad."))], False, "cannot prove"),
    ],
)
def test_it_is_held_to_the_contract(results, proves, cause):
    knowable.check("careless", proves=proves)(lambda data: results)
    with pytest.raises(CheckError, match=cause):
        knowable.audit(**honest(20), only="careless")


def test_it_cannot_change_the_data():
    knowable.check("meddling")(lambda data: setattr(data, "seed", 1))
    with pytest.raises(CheckError) as failure:
        knowable.audit(**honest(20), only="meddling")
    assert isinstance(failure.value.__cause__, FrozenInstanceError)


@pytest.mark.parametrize(
    ("name", "traits", "cause"),
    [
        ("late-events", {}, "already has a check"),
        ("timing", {}, "cannot share a name"),
        ("a, b", {}, "Name a check"),
        ("mine", {"leakage": "feature"}, "Did you mean 'features'"),
        ("mine", {"precedense": 1}, "Did you mean 'precedence'"),
    ],
)
def test_a_faulty_declaration_is_refused(name, traits, cause):
    with pytest.raises(InputError, match=cause):
        knowable.check(name, **traits)(lambda data: [])


@pytest.mark.parametrize(
    ("target", "code", "said"),
    [
        ("hospital_checks", 1, "is from billing"),
        ("hospital_checks:billing_column", 1, "is from billing"),
        ("absent", 2, "No module named 'absent'"),
        ("os:getcwd", 2, "neither a module nor a function"),
    ],
)
def test_the_command_finds_an_installed_check(write, tmp_path, target, code, said):
    write("hospital_checks.py", EXAMPLE)
    write("hospital-1.dist-info/METADATA", "Name: hospital\nVersion: 1\n")
    write("hospital-1.dist-info/entry_points.txt", f"[knowable.checks]\nhospital = {target}\n")
    command = [sys.executable, "-m", "knowable", "audit", write("stays.csv", "final_cost\n3\n")]
    paths = os.pathsep.join([str(tmp_path), *sys.path])
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": paths}
    )
    assert done.returncode == code
    assert said in done.stdout + done.stderr

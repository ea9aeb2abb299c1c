"""A user's check is selected, waived, explained, priced and reported like ours."""

import json
import os
import re
import subprocess
import sys
from dataclasses import FrozenInstanceError
from pathlib import Path

import pandas as pd
import pytest
from planted import honest

import knowable
from knowable import (
    CheckError,
    DropColumns,
    Evidence,
    Finding,
    Identifier,
    InputError,
    Private,
    SplitAgain,
    Text,
    Verdict,
)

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
        ([Finding(Verdict.CLEAR, Text("Fine."), counts={"rows": 3})], True, "counted offending"),
        ([Finding(Verdict.CLEAR, Text("Fine."), counts={"rate": 0.5})], True, "whole numbers"),
        ([Finding(Verdict.SUSPECT, Text("{name} is odd."))], True, "no value for"),
        ([Finding(Verdict.SUSPECT, Text("{n:.2f}", n=0.5))], True, "before a noun"),
        ([Finding(Verdict.SUSPECT, Text("Odd."), repair=DropColumns("z"))], True, "no feature"),
        ([Finding(Verdict.SUSPECT, Text("Odd."), repair=SplitAgain)], True, "must be one such"),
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
        ("late-events", {}, "already a check"),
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


def test_two_functions_cannot_share_a_name():
    def first(data): ...
    def second(data): ...

    knowable.check("mine")(knowable.check("mine")(first))
    with pytest.raises(InputError, match="already a check"):
        knowable.check("mine")(second)


def test_nothing_that_it_found_or_left_out_is_lost():
    @knowable.check("returning")
    def returning(data):
        yield Finding(Verdict.CLEAR, Text("Fine."), counts={"compared": 3, "total": 80})
        return Finding(Verdict.VIOLATION, Text("Bad."), columns="ward")

    found = knowable.audit(**honest(20), only="returning").findings
    assert [(f.verdict, f.columns) for f in found] == [("violation", ("ward",)), ("unchecked", ())]


@pytest.mark.parametrize("privacy", ["standard", "all-of-us"])
def test_bare_values_do_not_travel(privacy):
    @knowable.check("bare")
    def bare(data):
        rows = data.frame("pandas").tail(2)
        says = Text("{a} {b} {c}", a=rows.person.map(Identifier), b={"k": "P19"}, c=rows.seen.max())
        evidence = Evidence("Some", ["who", "when"], rows[["person", "seen"]].to_numpy())
        return Finding(Verdict.SUSPECT, says, evidence=evidence, tables={"rows": lambda: rows})

    report = knowable.audit(**honest(20), only="bare", privacy=privacy)
    shown = json.dumps(report.to_dict()) + report.to_html() + report.to_markdown()
    assert not re.search(r"P19|202\d-\d\d", shown)
    assert ("P19" in str(report)) == (privacy == "standard")
    assert len(report["bare"].rows()) == (2 if privacy == "standard" else 0)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_its_frame_has_dates_and_numbers_as_such(library):
    @knowable.check("late")
    def late(data):
        rows = data.frame(library)
        mask = (rows["day"] > pd.Timestamp("2021-06-30")) & (rows["dose"] > 9)
        take = data.examples.table.take
        assert (len(take(mask)), len(take([]))) == (1, 0)
        yield Finding(Verdict.SUSPECT, Text("Late."))

    rows = pd.DataFrame({"day": ["07/15/2021", "01/15/2021", None], "dose": ["10", "10", "NA"]})
    assert knowable.audit(rows, only="late").verdict == "suspect"


def test_a_check_of_splits_judges_the_prices_own_folds():
    @knowable.check("ward-overlap", family="splits")
    def ward_overlap(data):
        rows = data.frame("pandas")
        assert ("split" in rows) == (data.cv is None)
        shared = any({*rows.ward[train]} & {*rows.ward[test]} for train, test in data.folds())
        verdict = Verdict.VIOLATION if shared else Verdict.CLEAR
        yield Finding(verdict, Text("Wards."), counts={"compared": len(rows)})

    # The wards are apart, but the people are not. Folds of whole people then mix the wards.
    rows = honest(60)["data"].assign(split=["train", "train", "train", "test"] * 60)
    study = {"target": "y", "entity": "person", "split": "split", "features": list("abc")}
    report = knowable.audit(rows.assign(ward=rows.split), price=True, only="splits", **study)
    assert report["ward-overlap"].verdict == "clear"
    assert "ward-overlap" in report.price.remaining

"""The suite that every check passes: it finds its planted leak, and clears the honest twin."""

import json

import pytest
from planted import GIVEN, PLANTS, TABLE_CHECKS, honest, twin_of

import knowable

every_check = pytest.mark.parametrize("check", TABLE_CHECKS)


def run(study, check):
    return (knowable.probe if "function" in study else knowable.audit)(**study, only=check)


@pytest.fixture(scope="module")
def twin():
    return knowable.audit(**honest())


@every_check
def test_finds_the_planted_leak(check):
    change, verdict, counts = PLANTS[check]
    study = twin_of(check)
    change(study)
    report = run(study, check)
    finding = report[check]
    assert finding.verdict == verdict
    assert counts.items() <= finding.counts.items()
    assert finding.remedy
    assert finding.counts["compared"] > 0
    assert len(finding.rows()) == finding.counts["rows"]
    assert finding.message.split()[0] in str(report)
    travelling = json.dumps(report.to_dict())
    assert not [secret for secret in ('"P1', '"P0', "guest", "2020-") if secret in travelling]


@every_check
def test_clears_the_honest_twin(check, twin):
    twin = run(twin_of(check), check) if check in GIVEN else twin
    assert {finding.verdict for finding in twin.findings if finding.check == check} == {"clear"}


@every_check
def test_has_an_entry_when_nothing_is_declared(check):
    report = knowable.audit(honest(20)["data"], only=check)
    assert report[check].verdict == "skipped"
    assert report.verdict == "unchecked"


@every_check
def test_explains_itself(check):
    assert len(knowable.explain(check).split()) > 40

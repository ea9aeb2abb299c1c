"""Rows that are set aside count towards what a side was due, and a remnant gets no score."""

import re

import numpy as np
import pytest
from hospitals import ROLES, hospitals, with_sides

import knowable
from knowable.errors import InputError

DECLARED = {**ROLES, "split": "split", "claim": "new-entities"}
HINT = "declare `hospital` and `patient` together"


def numbered_within(patients, **sides):
    rows = with_sides(hospitals(patients, visits=1), **sides)
    return rows.assign(patient=rows.groupby("hospital").cumcount())


@pytest.mark.parametrize("internal", [{}, {"Cedar": "test"}])
@pytest.mark.parametrize("command", [knowable.split, knowable.Splitter])
def test_a_remnant_beside_an_external_set_is_refused(command, internal):
    rows = numbered_within((215, 200, 60), Birch="external", **internal)
    rows = rows if internal else rows[rows.hospital != "Cedar"]
    with pytest.raises(InputError, match=f"only .* an external set has .*{HINT}"):
        command(rows, **DECLARED)


@pytest.mark.parametrize("internal", [{}, {"Cedar": "test"}])
def test_a_remnant_has_no_price_and_keeps_its_findings(internal):
    rows = numbered_within((215, 200, 60), Birch="external", **internal)
    rows = rows if internal else rows[rows.hospital != "Cedar"]
    report = knowable.audit(rows, **DECLARED, price=True)
    assert (report.verdict, report.price) == ("violation", None)
    said = " ".join(repr(report).split())
    assert re.search(f"There is no price.* only .* an external set has .*{HINT}", said)


def test_repair_does_not_call_a_remnant_clear():
    rows = numbered_within((215, 200, 60), Birch="external", Cedar="test")
    repaired = knowable.repair(rows, **DECLARED)
    assert repaired.report.verdict == "violation"
    assert repaired.examples.split.tolist() == rows.split.tolist()


def test_a_loss_that_leaves_enough_is_made_and_explained():
    rows = numbered_within((300, 100), Birch="external")
    made = knowable.split(rows, **DECLARED)
    assert made.sides == {"train": 160, "test": 40, "external": 100}
    assert HINT in repr(made)
    assert HINT in " ".join(repr(knowable.repair(rows, **DECLARED)).split())
    twin = knowable.split(rows, **DECLARED | {"entity": ["hospital", "patient"]})
    assert (twin.sides["train"], twin.set_aside) == (240, {})


@pytest.mark.parametrize(("column", "claim"), [("hospital", "new-sites"), ("patient", None)])
def test_a_remnant_is_refused_whatever_sets_the_rest_aside(column, claim):
    rows = hospitals((100, 100, 100), visits=1)
    rows[column] = rows[column].where(np.arange(300) % 15 == 0)
    with pytest.raises(InputError, match="only"):
        knowable.split(rows, **ROLES, claim=claim)


@pytest.mark.parametrize(
    ("one", "other", "verdict"),
    [
        ("Zürich", "Zurich", "unchecked"),
        ("HÔPITAL NORD", "hopital-nord", "unchecked"),
        ("Łódź", "Lodz", "unchecked"),
        ("Gießen", "Giessen", "unchecked"),
        ("Đà Nẵng", "Da Nang", "unchecked"),
        ("Tromsø", "Tromso", "unchecked"),
        ("Zürich", "Zarich", "clear"),
        ("北京医院", "上海医院", "clear"),
    ],
)
def test_accents_do_not_make_a_site_new(one, other, verdict):
    rows = with_sides(hospitals(), Birch="test").replace({"Alder": one, "Birch": other})
    declared = DECLARED | {"claim": "new-sites"}
    assert knowable.audit(rows, **declared, only="site-overlap").verdict == verdict
    assert len(knowable.split(rows, **declared).sides) == (4 if verdict == "clear" else 3)

"""A column that gives the label away in one external set or site, and honest ones that look alike."""

import json

import numpy as np
import pytest
from hospitals import ROLES, hospitals, with_sides
from sklearn.metrics import roc_curve

import knowable
from knowable.stats.separation import best_cuts

DECLARED = {**ROLES, "split": "split", "only": "too-good"}


def study(birch="external_b"):
    rows = with_sides(hospitals((200, 120, 200, 120), visits=1), Birch=birch, Elm="test")
    return rows, rows.hospital == "Birch", np.random.default_rng(1).normal(size=len(rows))


def judged(rows, **declared):
    return knowable.audit(rows, **DECLARED | declared)["too-good"]


def test_best_cuts_agree_with_the_roc_curve():
    rng = np.random.default_rng(0)
    parts, is_case = rng.choice([0, 2, 3], 300), rng.random(300) < 0.3
    values = (rng.normal(size=300) + is_case * (parts - 2)).round(1)
    cuts, present = best_cuts(values, is_case, parts)
    assert present.tolist() == [0, 2, 3]
    for part, accuracy in zip(present, cuts.accuracy, strict=True):
        alarms, hits, _ = roc_curve(is_case[parts == part], values[parts == part])
        assert accuracy == pytest.approx((1 + np.abs(hits - alarms).max()) / 2)


@pytest.mark.parametrize("form", ["value", "words", "gaps", "only there"])
def test_a_leak_in_one_external_set(form):
    rows, there, noise = study()
    told = rows.y.where(there, noise > 0).astype(int)
    rows["marker"] = {
        "value": np.where(there, noise / 10 - rows.y, noise + rows.y / 2),
        "words": told.map({0: "ward", 1: "theatre"}),
        "gaps": np.where(told, rows.b * 3 + noise, np.nan),
        "only there": (rows.y + noise / 10).where(there),
    }[form]
    finding = judged(rows, site=None)
    assert (finding.verdict, finding.columns) == ("suspect", ("marker",))
    assert "external set `external_b`" in finding.message
    assert "is 1.00 there" in finding.message
    assert finding.counts["rows"] == there.sum()


@pytest.mark.parametrize(("birch", "verdict"), [("test", "suspect"), ("train", "clear")])
def test_only_a_site_that_is_scored_counts(birch, verdict):
    rows, there, noise = study(birch)
    assert judged(rows.assign(marker=np.where(there, rows.y, noise > 0))).verdict == verdict


@pytest.mark.parametrize("kind", ["number", "classes", "time"])
def test_other_kinds_of_target(kind):
    rows, there, noise = study("test")
    amount = np.exp(rows.a / 2 + np.random.default_rng(2).normal(size=len(rows)) / 2)
    rows["told"] = np.digitize(amount, [0.7, 1.4]) if kind == "classes" else amount
    rows["marker"] = np.where(there, rows.told + noise / 100, noise + 1)
    finding = judged(rows, target={"time": "told", "event": "y"} if kind == "time" else "told")
    assert (finding.verdict, finding.columns) == ("suspect", ("marker",))


def test_honest_differences_between_sites_are_clear():
    rows, there, noise = study()
    strong = rows.y * 3 + noise
    rows["own_units"] = strong + rows.hospital.map({"Alder": 20, "Cedar": -20}).fillna(0)
    rows["seldom_taken"] = strong.where(there | (rows.b > 0.8))
    rows["accession"] = [f"A{number}" for number in range(len(rows))]
    assert judged(rows).verdict == "clear"


def test_an_easy_task_is_no_suspect():
    rows, there, noise = study()
    rows["y"] = (rows.a + rows.b > 0).astype(int)
    finding = judged(rows.assign(marker=np.where(there, rows.y, noise > 0)))
    assert (finding.verdict, "very high" in finding.message) == ("clear", True)


def test_many_rows_of_a_few_patients_are_no_evidence():
    rows = with_sides(hospitals((60, 4, 60), visits=20), Birch="external")
    patient = rows.index // 20
    rows["y"] = patient % 2
    rows["height"] = np.where(
        rows.hospital == "Birch", rows.y, np.random.default_rng(0).normal(size=124)[patient]
    )
    assert judged(rows).verdict == "clear"


def test_repair_drops_it_and_a_private_report_has_no_figure():
    rows, there, noise = study()
    rows["marker"] = np.where(there, rows.y, noise > 0)
    assert "marker" not in knowable.repair(rows, **ROLES, split="split", suspects=True).examples
    private = knowable.audit(rows, **DECLARED, privacy="all-of-us")
    assert private["too-good"].verdict == "suspect"
    assert "balanced accuracy" not in json.dumps(private.to_dict())

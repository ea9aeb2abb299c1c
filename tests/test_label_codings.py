"""One label, which the hospitals wrote in different ways."""

import numpy as np
import pytest
from hospitals import ROLES, hospitals, with_sides
from sklearn.metrics import recall_score, roc_auc_score

import knowable


def value(scores, metric):
    (found,) = (one for one in scores.to_dict()["metrics"] if one["metric"] == metric)
    return found["by_row"]["value"]


def recoded(usual, of_birch):
    rows = hospitals().assign(chance=lambda rows: (1 / (1 + np.exp(-rows.a))).round(2))
    truth = rows.y
    spelled = np.where(rows.hospital == "Birch", np.array(of_birch)[truth], np.array(usual)[truth])
    return rows.assign(y=spelled), truth


@pytest.mark.parametrize("of_birch", [("N", "Y"), ("0", "1"), ("false", "TRUE")])
@pytest.mark.parametrize("positive", [None, "Yes"])
def test_ways_to_say_yes_are_one_class(of_birch, positive):
    rows, truth = recoded(("No", "Yes"), of_birch)
    scores = knowable.score(rows, target="y", prediction="chance", positive=positive, metric="auc")
    assert value(scores, "auc") == pytest.approx(roc_auc_score(truth, rows.chance))
    right = knowable.score(rows.assign(guess=rows.y), target="y", prediction="guess")
    assert value(right, "sensitivity") == 1


@pytest.mark.parametrize("of_birch", [("1", "2"), ("Alive", "Dead"), ("-1", "1")])
@pytest.mark.parametrize("place", [{"site": "hospital"}, {"split": "split"}])
def test_codings_that_cannot_be_joined_are_named(of_birch, place):
    rows = with_sides(recoded(("0", "1"), of_birch)[0], Birch="external")
    with pytest.raises(knowable.InputError, match=r"coded in several ways.* 0 and 1"):
        knowable.audit(rows, target="y", **place)
    report = knowable.audit(rows, target="y", task="classification", only="target-copy", **place)
    assert report.verdict == "clear"


@pytest.mark.parametrize(
    ("usual", "of_birch"), [(("cat", "dog"), ("dog", "hen")), (("neg", "pos"), ("n", "pos"))]
)
def test_other_classes_stay_apart(usual, of_birch):
    rows = recoded(usual, of_birch)[0].assign(guess=lambda rows: rows.y)
    scores = knowable.score(rows, target="y", prediction="guess")
    assert not any("positive class" in note for note in scores.to_dict()["notes"])


def test_a_single_precision_chance_at_the_threshold_is_positive():
    rows, truth = recoded((0, 1), (0, 1))
    rows["chance"] = (rows.chance * 20).round() / 20
    expected = recall_score(truth, rows.chance >= 0.35)
    assert expected > recall_score(truth, rows.chance > 0.35)
    rows = rows.astype({"chance": "float32"})
    scores = knowable.score(rows, target="y", prediction="chance", threshold=0.35)
    assert value(scores, "sensitivity") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("column", "title"), [("radiologist", ""), ("consultant", ""), ("read_by", ""), ("q", "Dr ")]
)
def test_a_site_that_is_a_clinician_is_not_named(column, title):
    rows = recoded((0, 1), (0, 1))[0]
    rows[column] = title + rows.pop("hospital")
    scores = knowable.score(rows, **ROLES | {"site": column}, prediction="chance")
    assert "Birch" not in str(scores.to_dict())
    assert "Birch" in str(scores.to_dict(show_ids=True))

"""What `score` warns of, each beside a twin that gets no warning."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import knowable


def sites(count=1800):
    rng = np.random.default_rng(0)
    site, own = rng.integers(6, size=count), rng.normal(size=count)
    base = np.linspace(-2.5, 2.5, 6)[site]
    rows = pd.DataFrame({"hospital": site, "base": base, "own": own, "patient": range(count)})
    rows["y"] = (rng.random(count) < expit(base + 1.5 * own)) * 1
    rows["amount"] = base + own + rng.normal(size=count) / 2
    rows["time"] = np.exp(-rows.amount)
    return rows.assign(sound=expit(base + 1.5 * own), noise=rng.normal(size=count) / 10)


def warnings(rows, prediction="p", target="y", **options):
    return knowable.score(rows, prediction, target=target, **options).to_dict()["warnings"]


@pytest.mark.parametrize(("sign", "says"), [(1, "comes mostly from"), (-1, "hide how well")])
def test_a_pooled_auc_that_is_about_the_sites(sign, says):
    rows = sites()
    rows["p"] = rows.base + rows.noise if sign > 0 else rows.own - 3 * rows.base
    each = [(roc_auc_score(one.y, one.p), len(one)) for _, one in rows.groupby("hospital")]
    within = np.average([auc for auc, _ in each], weights=[size for _, size in each])
    (warning,) = warnings(rows, site="hospital")
    assert f"{roc_auc_score(rows.y, rows.p):.3f} when pooled, but {within:.3f}" in warning
    assert says in warning
    assert warnings(rows, "sound", site="hospital", against="p") == [warning]


@pytest.mark.parametrize("target", ["amount", {"time": "time", "event": "y"}])
def test_so_for_a_quantity_and_for_survival(target):
    rows = sites().eval("p = base + noise").eval("q = base + own")
    (warning,) = warnings(rows, target=target, site="hospital")
    assert "differences between sites" in warning
    assert warnings(rows, "q", target=target, site="hospital") == []


def test_sites_that_each_have_one_class():
    rows = sites().eval("p = base + noise").assign(y=lambda rows: (rows.base > 0) * 1)
    (warning,) = warnings(rows, site="hospital")
    assert "only compares one site with another" in warning


@pytest.mark.parametrize("column", ["hospital", "patient"])
def test_held_out_rows_that_are_not_new(column):
    rows = sites().assign(split=lambda rows: np.where(rows.hospital < 3, "train", "test"))
    declared = {"claim": "new-sites", "site": "hospital", "entity": "patient", "split": "split"}
    assert warnings(rows, "sound", **declared) == []
    moved = rows.index[rows.split == "test"][:7]
    rows.loc[moved, column] = rows[column][rows.split == "train"].iloc[0]
    (warning,) = warnings(rows, "sound", **declared)
    assert warning.startswith("7 held-out rows have")
    assert f"`{column}`" in warning
    assert not warnings(rows, "sound", **declared, privacy="all-of-us")[0].startswith("7")


@pytest.mark.parametrize("metric", [None, "brier"])
def test_chances_of_the_other_class(metric):
    rows = sites().eval("p = 1 - sound")
    (warning,) = warnings(rows, metric=metric)
    assert "backwards" in warning
    assert warnings(rows, metric=metric, positive="0") == []


@pytest.mark.parametrize(
    ("scale", "threshold", "says"),
    [(1, 30, "give 0.3"), (100, 0.3, "give 30"), (1, -2, "one side"), (100, 30, None)],
)
def test_a_threshold_on_another_scale(scale, threshold, says):
    found = warnings(sites().eval(f"p = sound * {scale}"), threshold=threshold)
    assert [says in warning for warning in found] == ([True] if says else [])


@pytest.mark.parametrize(
    ("targets", "columns"),
    [
        (["dead", "aki"], ["p_dead", "p_aki"]),
        (["label_aki", "label_aki_severe"], ["akiRisk", "akiSevereRisk"]),
        (["y1", "y2"], ["p1", "p2"]),
    ],
)
def test_predictions_named_after_another_target(targets, columns):
    rows = sites(200)
    rows = rows.assign(**dict.fromkeys(targets, rows.y), **dict.fromkeys(columns, rows.sound))
    assert warnings(rows, columns, targets) == []
    assert (
        f"`{columns[1]}` is scored against `{targets[0]}`"
        in warnings(rows, columns[::-1], targets)[0]
    )

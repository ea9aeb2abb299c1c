"""`repair` and the price act on a date that nobody declared."""

import numpy as np
import pandas as pd
import pytest

import knowable

DAYS = pd.date_range("2020-01-01", periods=300)


def series():
    """The level wanders, and so does a feature that has nothing to do with it."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(300, 3)).cumsum(axis=0), columns=["a", "b", "y"])
    return rows.assign(split=np.where(rng.random(300) < 0.25, "test", "train"))


@pytest.mark.parametrize("where", ["column", "index"])
def test_repair_splits_in_time(where, tmp_path):
    rows = series().assign(date=DAYS) if where == "column" else series().set_axis(DAYS)
    repaired = knowable.repair(rows, tmp_path, target="y", split="split", suspects=True)
    assert "time-order" in [finding.check for finding in repaired.mended]
    sides = pd.read_parquet(tmp_path / "examples.parquet").reset_index().groupby("split").date
    assert sides.max()["train"] < sides.min()["test"]
    assert knowable.audit(tmp_path / "study.toml", only="splits").verdict == "clear"


def test_the_price_is_of_later_times():
    report = knowable.audit(
        series().set_axis(DAYS), target="y", split="split", only="time-order", price=True
    )
    assert report.price.reported.value > 0.3
    assert report.price.steps[-1].estimate.value < 0
    assert "time-order" not in report.price.remaining


def test_no_claim_is_assumed_that_could_not_be_tested():
    rng, area = np.random.default_rng(0), np.repeat(range(30), 12)
    points = rng.uniform(30, 45, (30, 2))[area] + rng.normal(0, 0.02, (360, 2))
    rows = pd.DataFrame(points, columns=["lat", "lon"])
    rows["y"] = rng.normal(size=30)[area] + rng.normal(0, 0.7, 360)
    repaired = knowable.repair(rows, target="y", suspects=True)
    assert [finding.check for finding in repaired.mended] == ["hidden-groups"]
    assert (repaired.study.claim, repaired.report.verdict) == (None, "clear")

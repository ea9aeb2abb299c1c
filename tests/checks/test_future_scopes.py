"""A step leaks if it was fitted on any scored rows, and not only if it saw the whole table."""

import numpy as np
import pandas as pd
import pytest

import knowable

SIDES = ["train", "test", "external", "excluded"]


def table(count=1200, codes=30):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"code": rng.integers(codes, size=count), "y": rng.integers(2, size=count)})
    rows["split"] = rng.choice(SIDES, count, p=[0.5, 0.2, 0.2, 0.1])
    rows["x"] = (rng.normal(50, 10, count) + 4 * rows.y).round(1)
    rows.loc[rows.index[rows.split == "test"][0], "x"] = 120
    rows.loc[rows.index[rows.split == "external"][0], "x"] = 0
    return rows.assign(code="c" + rows.code.astype(str))


def encoded(rows, seen):
    return rows.code.map(seen.groupby("code").y.mean())


def standardised(rows, seen):
    return (rows.x - seen.x.mean()) / seen.x.std()


def min_max_scaled(rows, seen):
    return (rows.x - seen.x.min()) / (seen.x.max() - seen.x.min())


def derived(rows):
    return knowable.audit(rows, target="y", split="split", only="future-derived")["future-derived"]


@pytest.mark.parametrize("step", [encoded, standardised, min_max_scaled])
@pytest.mark.parametrize("also", [[], ["test"], ["test", "excluded"], ["test", "external"]])
def test_a_step_that_saw_the_internal_test_set(step, also):
    rows = table()
    rows["made"] = step(rows, rows[rows.split.isin(["train", *also])])
    assert derived(rows).verdict == ("violation" if also else "clear")


@pytest.mark.parametrize("step", [encoded, standardised, min_max_scaled])
def test_with_only_an_external_test_set_the_other_rows_are_for_training(step):
    rows = table().replace({"test": "train"})
    rows["made"] = step(rows, rows[rows.split != "external"])
    assert derived(rows).verdict == "clear"


@pytest.mark.parametrize("side", ["test", "external"])
def test_a_set_that_is_encoded_with_its_own_labels(side):
    rows = table()
    own, honest = (encoded(rows, rows[rows.split == one]) for one in (side, "train"))
    rows["made"] = own.where(rows.split == side, honest)
    found = derived(rows)
    assert found.verdict == "violation"
    assert f"over the rows of `{side}`" in found.message
    repaired = knowable.repair(rows, target="y", split="split").examples
    assert np.allclose(repaired.made[rows.split == side], honest[rows.split == side])


def test_rounded_training_means_that_equal_those_of_all_rows_are_honest():
    rates = {"a": 5, "b": 11, "c": 17}
    rows = pd.DataFrame(
        [
            (code, int(n % 20 < rate), SIDES[n < 20])
            for code, rate in rates.items()
            for n in range(100)
        ],
        columns=["code", "y", "split"],
    )
    rows["made"] = encoded(rows, rows[rows.split == "train"]).round(2)
    assert derived(rows).verdict == "clear"


@pytest.mark.parametrize("seed", range(4))
def test_an_encoding_of_a_rare_label_is_found_without_its_category(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"code": rng.integers(20, size=60_000)})
    rows["y"] = (rng.random(len(rows)) < rows.code / 20_000).astype(int)
    rows["split"] = rng.choice(["train", "test"], len(rows))
    rows["made"] = encoded(rows, rows)
    assert derived(rows.drop(columns="code")).verdict == "violation"

"""Days covered by intervals: in SQL, in memory, and under an audit."""

from datetime import date

import numpy as np
import pyarrow as pa
import pytest
from recipe_oracle import LIMITS, hospital

import knowable
from knowable.tables.aggregates import AGGREGATIONS, Subsets

COVERED = {"from": "log", "aggregate": "days-covered"}
DRUG = COVERED | {"where": {"code": {"starts_with": "I5"}}, "window": "30d"}


def audited(world, recipe, cells, name="covered"):
    study = world.study({name: recipe} if recipe else None, features={name: cells})
    return knowable.audit(study, only=["late-feature"])["late-feature"]


@pytest.mark.parametrize("boundary", ["before", "before-day", "through", "through-day"])
@pytest.mark.parametrize("seed", range(4))
def test_build_counts_each_day_once(seed, boundary):
    world = hospital(seed, boundary=boundary)
    each = [COVERED | limit | length for limit in LIMITS for length in ({}, {"value": "supply"})]
    columns = {str(place): recipe for place, recipe in enumerate(each)}
    built = knowable.build(world.study(columns)).examples
    for name, recipe in columns.items():
        assert built[name].to_pylist() == world.column(recipe), recipe


def test_the_twin_in_memory_counts_each_day_once():
    rng = np.random.default_rng(0)
    first = rng.integers(0, 30, (200, 6))
    last, included = first + rng.integers(-2, 9, first.shape), rng.random(first.shape) < 0.4
    expected = [
        len({day for a, b in zip(starts[kept], ends[kept], strict=True) for day in range(a, b + 1)})
        for starts, ends, kept in zip(first, last, included, strict=True)
    ]
    computed = AGGREGATIONS["days-covered"].compute(Subsets(included, last * 1.0, first * 1.0))
    np.testing.assert_array_equal(computed, [days or np.nan for days in expected])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("fault", "says"),
    [({}, None), ({"uncut": True}, "not cut at the moment"), ({"days_late": 7}, "through day 7")],
)
def test_an_interval_that_is_not_cut_at_the_moment_is_convicted(seed, fault, says):
    world = hospital(seed, people=60)
    finding = audited(world, DRUG, world.column(DRUG, **fault))
    assert finding.verdict == ("violation" if says else "clear")
    assert (says or "reproduce") in finding.message


def test_a_supply_that_is_not_cut_is_convicted_too():
    world, recipe = hospital(0, people=60), DRUG | {"value": "supply"}
    assert audited(world, recipe, world.column(recipe, uncut=True)).verdict == "violation"


@pytest.mark.parametrize("uncut", [False, True])
def test_it_is_recognised_without_a_recipe(uncut):
    world = hospital(0, people=60, boundary="before")
    cells = world.column(COVERED | {"window": "30d"}, uncut=uncut)
    finding = audited(world, None, cells, "days_covered_30d")
    assert finding.verdict == ("violation" if uncut else "clear")


def test_repair_cuts_the_intervals(tmp_path):
    world = hospital(0, people=60)
    study = world.study({"covered": DRUG}, features={"covered": world.column(DRUG, uncut=True)})
    assert knowable.repair(study).examples["covered"].to_pylist() == world.column(DRUG)


def test_a_source_with_no_end_is_refused():
    log = pa.table({"id": [1], "t": [date(2020, 1, 1)]})
    events = {"log": {"source": log, "time": "t"}}
    with pytest.raises(knowable.InputError, match=r"Give \[events.log\] an end column"):
        knowable.build(log, entity="id", time="t", events=events, columns={"n": COVERED})

"""Days covered by intervals, and their durations: in SQL, in memory, and under an audit."""

from datetime import date, datetime
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from recipe_oracle import LENGTHS, LIMITS, hospital

import knowable
from knowable.tables.aggregates import AGGREGATIONS, Subsets

COVERED = {"from": "log", "aggregate": "days-covered"}
DRUG = COVERED | {"where": {"code": {"starts_with": "I5"}}, "window": "30d"}
DURATION = {"from": "log", "aggregate": "duration"}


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


@pytest.mark.parametrize("boundary", ["before", "before-day", "through", "through-day"])
@pytest.mark.parametrize("seed", range(4))
def test_build_adds_up_lengths(seed, boundary):
    world = hospital(seed, boundary=boundary)
    each = [DURATION | {"aggregate": name} | limit for name in LENGTHS for limit in LIMITS]
    columns = {str(place): recipe for place, recipe in enumerate(each)}
    columns["hours"] = DURATION | {"unit": "h"}
    built = knowable.build(world.study(columns)).examples
    for name, recipe in columns.items():
        assert built[name].to_pylist() == pytest.approx(world.column(recipe)), recipe


def test_each_length_of_three_prescriptions():
    # One began before the window, one lies inside it, and one runs on past the moment.
    starts, ends = ([date(2021, 3, day) for day in days] for days in ((1, 12, 18), (13, 14, 30)))
    log = {
        "source": pa.table({"id": [1] * 3, "at": starts, "end": ends}),
        "time": "at",
        "end": "end",
    }
    family = {"from": "log", "aggregate": [*LENGTHS, "days-covered"], "window": "10d"}
    declared = {
        "entity": "id",
        "time": "t",
        "events": {"log": log},
        "columns": {"{aggregate}": family},
    }
    # With so many examples, the other aggregates would meet only the records that start near each.
    moments = pa.table({"id": [1] * 20, "t": [date(2021, 3, day) for day in range(1, 21)]})
    assert knowable.build(moments, **declared).examples.drop(["id", "t"]).to_pylist()[-1] == {
        "duration": 2 + 2,
        "duration_inclusive": 3 + 3,
        "overlap": 3 + 2 + 2,
        "overlap_inclusive": 4 + 3 + 3,
        "days_covered": 5 + 2,
    }


@pytest.mark.parametrize(("aggregate", "seed"), list(product(LENGTHS, [0, 3])))
@pytest.mark.parametrize(
    ("fault", "says"), [({"uncut": True}, "not cut at"), ({"days_late": 7}, "through day 7")]
)
def test_a_duration_that_is_not_cut_at_the_moment_is_convicted(aggregate, seed, fault, says):
    world, recipe = hospital(seed, people=60), DRUG | {"aggregate": aggregate}
    finding = audited(world, recipe, world.column(recipe, **fault))
    assert (finding.verdict, says in finding.message) == ("violation", True)


@pytest.mark.parametrize(
    ("aggregate", "unit", "seed"), [("duration", "h", 3), *product(LENGTHS, ["d"], [0])]
)
def test_a_duration_is_recognised_and_repaired_without_a_recipe(aggregate, unit, seed):
    world = hospital(seed, people=60, boundary="before")
    recipe = DURATION | {"aggregate": aggregate, "window": "30d", "unit": unit}
    assert audited(world, None, world.column(recipe), "los_30d").verdict == "clear"
    study = world.study(None, features={"los_30d": world.column(recipe, uncut=True)})
    repaired = knowable.repair(study).examples
    assert repaired["los_30d"].to_pylist() == pytest.approx(world.column(recipe))


def test_a_duration_keeps_out_of_the_gap_and_counts_the_time_that_passed():
    def on(day, hour=0):
        return datetime(2021, 3, day, hour)

    # Berlin's clocks went forward on the 28th.
    log = pa.table({"id": [1, 2], "start": [on(27), on(29)], "end": [on(29), on(31)]})
    source = {"source": log, "time": "start", "end": "end", "precision": "instant"}
    study = {
        "examples": {
            "source": pa.table({"id": [1, 2], "t": [on(30, 12)] * 2}),
            "entity": "id",
            "time": "t",
        },
        "moment": {"zone": "Europe/Berlin", "gap": "6h"},
        "events": {"log": source},
        "columns": {"hours": DURATION | {"unit": "h"}},
    }
    assert knowable.build(study).examples["hours"].to_pylist() == [47, 30]


def test_a_source_with_no_end_is_refused():
    log = pa.table({"id": [1], "t": [date(2020, 1, 1)]})
    events = {"log": {"source": log, "time": "t"}}
    with pytest.raises(knowable.InputError, match=r"Give \[events.log\] an end column"):
        knowable.build(log, entity="id", time="t", events=events, columns={"n": COVERED})

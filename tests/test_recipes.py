"""Random recipes with code sets, marks and every aggregate, against plain Python."""

import random
from datetime import date
from typing import get_args

import pyarrow as pa
import pytest
from recipe_oracle import NO_END, hospital, recipes

import knowable
from knowable.study.recipes import Aggregate


def test_the_oracle_has_every_aggregate():
    assert {recipe["aggregate"] for recipe in recipes(0).values()} == set(get_args(Aggregate))


@pytest.mark.parametrize("seed", range(12))
def test_build_equals_the_oracle(seed):
    # An entity with many examples takes the sorted pass, or the join in periods.
    world = hospital(seed, people=25, each=2) if seed < 8 else hospital(seed, people=6, each=20)
    columns = recipes(seed, rounds=4)
    built = knowable.build(world.study(columns)).examples
    for name, recipe in columns.items():
        assert built[name].to_pylist() == pytest.approx(world.column(recipe)), recipe


@pytest.mark.parametrize("seed", range(4))
def test_an_audit_clears_the_oracle(seed):
    world, columns = hospital(seed), recipes(seed)
    features = {name: world.column(recipe) for name, recipe in columns.items()}
    report = knowable.audit(world.study(columns, features=features), only=["late-feature"])
    assert [(f.verdict, f.counts["features"]) for f in report.findings] == [("clear", len(columns))]


@pytest.mark.parametrize("seed", range(4))
def test_an_audit_convicts_each_recipe_that_reads_late_and_no_other(seed):
    world, rng = hospital(seed, people=40), random.Random(seed)
    columns = recipes(seed, rounds=1)
    features = {
        name: world.column(recipe, days_late=rng.choice([None, 3, 7, 999]))
        for name, recipe in columns.items()
    }
    late = {name for name, cells in features.items() if cells != world.column(columns[name])}
    report = knowable.audit(world.study(columns, features=features), only=["late-feature"])
    faults = {f.columns[0]: f.verdict for f in report.findings if f.verdict != "clear"}
    assert faults == dict.fromkeys(late, "violation")
    assert late


@pytest.mark.parametrize("seed", [0, 3])
@pytest.mark.parametrize("until", ["moved", {"from": "stays"}])
def test_a_feature_of_the_whole_stay_is_convicted_and_repaired(seed, until):
    world = hospital(seed, people=60)
    recipe = {"from": "log", "aggregate": "max", "value": "value"}
    recipe |= {"since": "admitted", "until": until}
    study = world.study({"peak": recipe}, features={"peak": world.column(recipe, days_late=NO_END)})
    assert knowable.audit(study, only=["late-feature"])["late-feature"].verdict == "violation"
    assert knowable.repair(study).examples["peak"].to_pylist() == world.column(recipe)


def ages(born, moments, **reading):
    people = pa.table({"id": range(len(born)), "born": born})
    source = {"source": people, "time": "born", "static": True, "boundary": "through-day"}
    columns = {name: {"from": "people", "aggregate": name} for name in ("age", "calendar-age")}
    columns["exact"] = columns["age"] | {"unit": "y"}
    examples = pa.table({"id": range(len(born)), "t": moments})
    declared = {"entity": "id", "time": "t", "history": "365d", "columns": columns}
    return knowable.build(examples, events={"people": source | reading}, **declared).examples


def test_ages_around_birthdays():
    born = [date(1960, 2, 29)] * 3 + [date(1999, 12, 31), date(2000, 1, 1)]
    moments = [date(2021, 2, 28), date(2021, 3, 1), date(2020, 2, 29), *[date(2000, 1, 1)] * 2]
    built = ages(born, moments)
    assert built["age"].to_pylist() == [60, 61, 60, 0, 0]
    assert built["calendar-age"].to_pylist() == [61, 61, 60, 1, 0]
    days = [(moment - birth).days for birth, moment in zip(born, moments, strict=True)]
    assert built["exact"].to_pylist() == pytest.approx([day / 365.25 for day in days])


@pytest.mark.parametrize(
    "years", [[1950, 2021, None], [1950.0, 2021.0, None], ["1950", "2021", ""]]
)
def test_an_age_from_a_year_of_birth(years):
    built = ages(years, [date(2021, 3, 1)] * 3, date_format="%Y", precision="date")
    assert built["calendar-age"].to_pylist() == [71, 0, None]


def test_an_age_does_not_pass_over_a_value():
    with pytest.raises(knowable.InputError, match='time = "born"'):
        knowable.build(
            hospital(0).study({"age": {"from": "log", "aggregate": "age", "value": "born"}})
        )

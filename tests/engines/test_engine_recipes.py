"""Recipes over records in a warehouse, against plain Python."""

import pytest
from recipe_oracle import hospital, over_sets_of_codes, recipes

import knowable
from knowable.sources.loading import load_data
from knowable.study import as_study
from knowable.tables.features import declared_features

SCORE = {
    "from": "log",
    "window": "20d",
    "sum_of": {
        "mild": {"where": {"code": {"starts_with": "E11."}}},
        "severe": {"where": {"concept": {"descendants_of": 13}}, "weight": 6, "replaces": "mild"},
        "stayed": {"from": "stays", "aggregate": "count", "weight": 2},
    },
}


@pytest.mark.parametrize("seed", [0, 3])
def test_an_audit_clears_the_oracle(store, seed):
    world, columns = hospital(seed, people=12), recipes(seed, rounds=1) | {"score": SCORE}
    features = {name: world.column(recipe) for name, recipe in columns.items()}
    report = knowable.audit(world.study(columns, store, features), only=["late-feature"])
    assert {finding.verdict for finding in report.findings} == {"clear"}
    assert sum(finding.counts["features"] for finding in report.findings) == len(columns)


def test_entries_for_many_columns_equal_the_oracle(store):
    world, (families, each) = hospital(1, people=12), over_sets_of_codes(1)
    study = as_study(world.study(families, store, dict.fromkeys(each, [0] * len(world.examples))))
    computed = declared_features(study, study.columns, load_data(study).events, "TRUE")
    for name, recipe in each.items():
        assert computed[name].to_pylist() == pytest.approx(world.column(recipe)), recipe


def test_an_audit_convicts_intervals_that_are_not_cut(store):
    world = hospital(3, people=12, boundary="before")
    columns = {name: {"from": "log", "aggregate": name} for name in ("days-covered", "duration")}
    features = {name: world.column(recipe, uncut=True) for name, recipe in columns.items()}
    report = knowable.audit(world.study(columns, store, features), only=["late-feature"])
    assert [finding.verdict for finding in report.findings] == ["violation", "violation"]


def test_an_audit_convicts_a_late_sum(store):
    world = hospital(0, people=12, boundary="before")
    study = world.study({"score": SCORE}, store, {"score": world.column(SCORE, days_late=7)})
    assert knowable.audit(study, only=["late-feature"])["late-feature"].verdict == "violation"

"""A weighted sum of recipes: built, verified, convicted and repaired."""

import pytest
from recipe_oracle import hospital

import knowable
from knowable.study import as_study


def codes(*prefixes):
    return {"where": {"code": {"starts_with": list(prefixes)}}}


TERMS = {
    "heart": codes("I50."),
    "diabetes": codes("E11."),
    "complicated": codes("E110") | {"weight": 2, "replaces": "diabetes"},
    "cancer": {"where": {"concept": {"descendants_of": 13}}, "weight": 6, "window": "5d"},
    "stays": {"from": "stays", "aggregate": "count", "weight": 3},
}
INDEX = {"from": "log", "window": "20d", "sum_of": TERMS}
FRACTIONS = {
    "from": "log",
    "plus": -1.5,
    "sum_of": {
        "age": {"from": "people", "aggregate": "age", "weight": 0.07},
        "level": {"aggregate": "median", "value": "value", "weight": -0.31},
        "exposed": {"aggregate": "days-covered", "window": "30d"},
    },
}


def audited(world, recipe, cells):
    study = world.study({"score": recipe}, features={"score": cells})
    return knowable.audit(study, only=["late-feature"])["late-feature"]


@pytest.mark.parametrize("seed", range(4))
def test_build_equals_the_oracle(seed):
    world = hospital(seed)
    built = knowable.build(world.study({"index": INDEX, "fractions": FRACTIONS})).examples
    assert built["index"].to_pylist() == world.column(INDEX)
    assert built["index"].type == "int64"
    assert built["fractions"].to_pylist() == pytest.approx(world.column(FRACTIONS))


def test_a_severe_form_replaces_all_that_are_milder():
    world = hospital(0)
    mild, moderate, severe = ({"from": "log", "aggregate": "any"} | codes(c) for c in "AOE")
    terms = {
        "severe": {"weight": 100, "replaces": "moderate"},
        "moderate": {"weight": 10, "replaces": "mild"},
        "mild": 1,
    }
    flags = {"mild": mild, "moderate": moderate, "severe": severe}
    flags = {name: recipe | {"window": "15d"} for name, recipe in flags.items()}
    built = knowable.build(world.study({"score": {"sum_of": terms}, **flags})).examples
    each = list(zip(*map(world.column, flags.values()), strict=True))
    assert (1, 0, 1) in each
    assert built["score"].to_pylist() == [max(a, 10 * b, 100 * c) for a, b, c in each]


def test_a_term_may_be_a_threshold():
    world, age = hospital(0), {"from": "people", "aggregate": "age"}
    bands = {str(years): {"at_least": years} for years in (50, 60, 70)}
    built = knowable.build(world.study({"points": age | {"sum_of": bands}})).examples
    expected = [sum((years or 0) >= band for band in (50, 60, 70)) for years in world.column(age)]
    assert built["points"].to_pylist() == expected


def test_a_shared_window_spares_an_age_and_a_lasting_fact():
    world = hospital(0)
    facts = {"age": {"from": "people", "aggregate": "age"}, "born": {"from": "people"}}
    score = INDEX | {"sum_of": facts | {"heart": TERMS["heart"]}}
    expected = world.column(
        {"from": "log", "sum_of": facts | {"heart": TERMS["heart"] | {"window": "20d"}}}
    )
    assert knowable.build(world.study({"score": score})).examples["score"].to_pylist() == expected
    assert audited(world, score, expected).verdict == "clear"


@pytest.mark.parametrize("seed", [0, 3])
@pytest.mark.parametrize(
    ("days_late", "says"), [(None, "reproduce"), (7, "through day 7"), (999, "whole history")]
)
def test_a_late_sum_is_convicted_and_its_honest_twin_is_not(seed, days_late, says):
    world = hospital(seed, boundary="before")
    finding = audited(world, INDEX, world.column(INDEX, days_late=days_late))
    assert finding.verdict == ("violation" if days_late else "clear")
    assert says in finding.message


def test_one_late_term_is_named():
    world = hospital(0, people=50, boundary="before")
    late = world.column(INDEX | {"sum_of": {"cancer": TERMS["cancer"]}}, days_late=14)
    rest = world.column(INDEX | {"sum_of": {k: v for k, v in TERMS.items() if k != "cancer"}})
    finding = audited(world, INDEX, list(map(sum, zip(late, rest, strict=True))))
    assert finding.verdict == "violation"
    assert "with `cancer` read through day 14" in finding.message


def test_a_corrected_cell_makes_a_late_sum_a_suspect_and_an_honest_one_unchecked():
    world = hospital(0, boundary="before")
    for days_late, verdict in ((999, "suspect"), (None, "unchecked")):
        cells = [99, *world.column(INDEX, days_late=days_late)[1:]]
        assert audited(world, INDEX, cells).verdict == verdict


def test_honest_variations_are_clear():
    world = hospital(0, boundary="before")
    rounded = [cell and round(cell, 1) for cell in world.column(FRACTIONS)]
    assert audited(world, FRACTIONS, rounded).verdict == "clear"
    assert audited(world, INDEX, [cell or None for cell in world.column(INDEX)]).verdict == "clear"
    terms = TERMS | {"cancer": TERMS["cancer"] | {"window": "4d"}}
    without_first_day = world.column(INDEX | {"window": "19d", "sum_of": terms})
    assert without_first_day != world.column(INDEX)
    assert audited(world, INDEX, without_first_day).verdict == "clear"


@pytest.mark.parametrize("role", ["history", "used"])
def test_repair_rebuilds_it_and_writes_a_study_that_reads_back(tmp_path, role):
    world = hospital(0, boundary="before")
    study = world.study({"score": INDEX}, features={"score": world.column(INDEX, days_late=7)})
    study["events"]["log"]["role"] = role
    study["events"]["log"].pop("end")
    repaired = knowable.repair(study, tmp_path / "out")
    assert repaired.examples["score"].to_pylist() == world.column(INDEX)
    again = as_study(tmp_path / "out" / "study.toml")
    assert (again.columns, again.events["log"].role) == (as_study(study).columns, "history")
    assert knowable.audit(again, only=["late-feature"])["late-feature"].verdict == "clear"


@pytest.mark.parametrize(("target", "verdict"), [(14, "violation"), (21, "clear")])
def test_a_term_that_reads_the_target_is_found(target, verdict):
    world = hospital(0)
    study = world.study({"score": INDEX}, features={"score": world.column(INDEX)})
    study["events"]["log"]["concept"] = "concept"
    study["hierarchy"]["targets"] = [target]
    finding = knowable.audit(study, only=["concept-hierarchy"])["concept-hierarchy"]
    assert finding.verdict == verdict


@pytest.mark.parametrize(
    ("entry", "says"),
    [
        ({"sum_of": {}}, "at least one term"),
        ({"sum_of": {"hart": 1}}, "no entry of .columns.. Did you mean 'heart'"),
        ({"sum_of": {"score": 1}}, "must name an entry that has from and aggregate"),
        ({"sum_of": {"heart": 1}, "bin": "at"}, "another bin or known"),
        ({"sum_of": {"heart": 1}, "window": "9d"}, "remove window"),
        ({"sum_of": {"heart": {"weight": float("nan")}}}, "weight"),
        ({"sum_of": {"heart": {"replaces": "heart"}}}, "replaces itself"),
        ({"sum_of": {"heart": {"replaces": "lung"}}}, "'lung', which is no term"),
        ({"sum_of": {"a": codes("A")}}, "needs both from and aggregate"),
        ({"sum_of": {"a": {"from": "logs"}}}, r"sum_of.a.from: there is no \[events.logs\]"),
        ({"sum_of": {"a": {"from": "log", "known": "1d"}}}, "Give it beside sum_of"),
        ({"sum_of": {"a": {"from": "log", "aggregate": "last", "value": "code"}}}, "add it up"),
        ({"from": "log", "aggregate": "any", "plus": 1}, "needs sum_of"),
    ],
)
def test_a_mistake_is_explained(entry, says):
    columns = {"heart": {"from": "log", "aggregate": "any"}, "score": entry}
    with pytest.raises(knowable.InputError, match=says):
        knowable.build(hospital(0, people=4).study(columns))

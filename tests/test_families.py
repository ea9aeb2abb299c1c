"""One entry of `[columns]` that stands for many columns."""

from datetime import timedelta
from itertools import product

import pytest
from recipe_oracle import hospital, over_sets_of_codes

import knowable
from knowable.study import ColumnSpec, as_study
from knowable.study.editing import with_bins

CODES = {"chf": {"starts_with": "I50"}, "dm": ["E11.9", "E1109"], "other": "I51"}
AGGREGATES, WINDOWS = ["count", "max", "sd-population"], {"week": "7d", "month": "30d"}
FAMILY = {"from": "log", "value": "value", "where": {"value": {"min": 0}}}
FAMILY |= {"each": {"code": CODES}, "aggregate": AGGREGATES, "window": WINDOWS}
COUNT = {"from": "log", "aggregate": "count"}


def written_out():
    for code, aggregate, window in product(CODES, AGGREGATES, WINDOWS):
        recipe = {"from": "log", "value": "value", "aggregate": aggregate}
        recipe |= {"where": FAMILY["where"] | {"code": CODES[code]}, "window": WINDOWS[window]}
        yield f"{code}_{aggregate.replace('-', '_')}_{window}", recipe


def test_a_family_is_built_in_order_and_verified():
    world, columns = hospital(1), {"{code}_{aggregate}_{window}": FAMILY}
    built = knowable.build(world.study(columns)).examples
    expected = {name: world.column(recipe) for name, recipe in written_out()}
    assert built.column_names[-len(expected) :] == list(expected)
    for name, cells in expected.items():
        assert built[name].to_pylist() == pytest.approx(cells), name
    expected["chf_count_week"] = world.column(dict(written_out())["chf_count_week"], days_late=9)
    report = knowable.audit(world.study(columns, features=expected), only=["late-feature"])
    faults = [finding for finding in report.findings if finding.verdict != "clear"]
    assert [(f.verdict, f.columns) for f in faults] == [("violation", ("chf_count_week",))]


@pytest.mark.parametrize("seed", range(6))
def test_many_sets_of_codes_are_built_by_one_grouping(seed, monkeypatch):
    monkeypatch.setattr("knowable.tables.features._SETS_AT_ONCE", 4)
    world = hospital(seed, people=12) if seed < 4 else hospital(seed, people=4, each=15)
    families, each = over_sets_of_codes(seed)
    built = knowable.build(world.study(families)).examples
    for name, recipe in each.items():
        assert built[name].to_pylist() == pytest.approx(world.column(recipe)), recipe


def test_plain_lists_name_themselves_and_other_braces_are_left_alone():
    family = COUNT | {"each": {"concept": [10, 11]}, "window": ["365d", timedelta(hours=6)]}
    study = as_study(hospital(0).study({"n_{concept}_{window}": family, "a{b}": COUNT}))
    assert list(study.columns) == ["n_10_365d", "n_10_6h", "n_11_365d", "n_11_6h", "a{b}"]
    assert as_study(study).columns == study.columns


def test_sums_and_families_combine():
    world = hospital(0)
    flags = {"from": "log", "aggregate": "any", "each": {"code": CODES}}
    own = {"from": "log", "window": WINDOWS, "sum_of": {"a": {"where": {"code": "I51"}}}}
    columns = {"score": {"sum_of": {"hx_chf": 2, "hx_dm": 1}}, "hx_{code}": flags, "{window}": own}
    built = knowable.build(world.study(columns)).examples.to_pydict()
    assert built["score"] == [
        2 * a + b for a, b in zip(built["hx_chf"], built["hx_dm"], strict=True)
    ]
    assert built["week"] == world.column(own | {"window": "7d"})


def test_sort_keeps_a_family_as_it_was_written():
    text = (
        '[columns]\n"n_{window}" = { from = "log", aggregate = "count", window = ["1d", "7d"] }\n'
    )
    bins = dict.fromkeys(["n_1d", "age"], ColumnSpec(bin="after"))
    assert with_bins(text, bins, str) == f'{text}age = "after"\n'


@pytest.mark.parametrize(
    ("columns", "says"),
    [
        ({"n": COUNT | {"window": ["1d", "2d"]}}, r"one name. Put \{window\} in it"),
        (
            {"n_{days}": COUNT | {"window": ["1d"]}},
            r"fills \{days\}. It may use \{aggregate\}, \{window\}",
        ),
        ({"n_{window}": COUNT | {"window": ["1d", "1d"]}}, "gives two columns the name 'n_1d'"),
        ({"n_{code}": COUNT | {"each": {"code": ["a", "A"]}}}, "two columns the name 'n_A'"),
        ({"n_{window}": COUNT | {"window": ["1d"]}, "n_1d": "after"}, "and 'n_1d' both give"),
        ({"n_{window}": COUNT | {"window": []}}, "stands for no column"),
        ({"n_{code}": COUNT | {"each": {"code": [["a", "b"]]}}}, "needs a word"),
        ({"n_{code}": COUNT | {"each": ["a"]}}, "tables by the source's columns"),
        (
            {"{code}": COUNT | {"each": {"code": "a"}, "where": {"code": "b"}}},
            "both each and where",
        ),
        ({"{value}": COUNT | {"each": {"value": [1]}, "value": "v"}}, "would stand for both"),
        ({"{a}_{b}": COUNT | {"each": {key: [*range(101)] for key in "ab"}}}, "10,201 columns"),
    ],
)
def test_a_mistake_is_explained(columns, says):
    with pytest.raises(knowable.InputError, match=says):
        as_study(hospital(0, people=4).study(columns))


def test_a_mistake_is_reported_once_for_a_whole_family():
    columns = {"{code}_{aggregate}_{window}": FAMILY | {"aggregate": ["max", "avg"]}}
    with pytest.raises(knowable.InputError, match="for 'chf_avg_week': aggregate") as raised:
        as_study(hospital(0, people=4).study(columns))
    assert "\n" not in str(raised.value)

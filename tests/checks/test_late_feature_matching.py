"""What may count as a match between a feature and a recipe, and what is said where none does."""

import json

import numpy as np
import pandas as pd
import pytest

import knowable

DAY = pd.Timedelta(days=1)
PEOPLE = pd.DataFrame({"id": range(120), "t": pd.Timestamp("2021-06-01") + np.arange(120) * DAY})
LAST = {"from": "log", "aggregate": "last", "value": "value"}
COUNT = {"from": "log", "aggregate": "count"}
SUM = {"from": "log", "aggregate": "sum", "value": "value"}


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def records(days, **columns):
    """Everyone gets a record on each of `days`, counted from their moment."""
    log = PEOPLE[["id"]].merge(pd.DataFrame({"day": days}), how="cross")
    return log.assign(**columns)


def scattered(rng, count=700):
    ids, days = rng.integers(0, len(PEOPLE), count), rng.integers(-200, 60, count)
    return pd.DataFrame({"id": ids, "day": days, "value": rng.uniform(1, 90, count).round(2)})


def each(summary):
    return PEOPLE.id.map(summary)


def counted(log):
    return each(log.groupby("id").size()).fillna(0)


def audit(log, features, people=PEOPLE, **study):
    dated = log.assign(at=log.id.map(PEOPLE.t) + log.day * DAY).drop(columns="day")
    events = {"log": {"source": dated, "time": "at", "role": "history"}}
    rows = people.assign(**features)
    return knowable.audit(rows, entity="id", time="t", events=events, only="late-feature", **study)


def verdict(log, feature, recipe=None, name="f"):
    (finding,) = audit(log, {name: feature}, columns=recipe and {name: recipe}).findings
    return finding.verdict


@pytest.mark.parametrize("recipe", [LAST, None])
@pytest.mark.parametrize("text", [False, True])
def test_any_of_the_tied_records_will_do_and_nothing_else(rng, recipe, text):
    log = records([-9, -9, -9, 4])
    log["value"] = np.tile([100, 200, 300, 150], 120) + rng.integers(0, 40, len(log))
    log["value"] = log.value.map("code {}".format) if text else log.value
    chosen = log[log.day < 0].groupby("id").sample(1, random_state=0).set_index("id").value
    assert verdict(log, each(chosen), recipe) == "clear"
    assert verdict(log, each(log.groupby("id").value.last()), recipe) == "violation"


def test_ties_that_offer_every_value_explain_nothing(rng):
    log = records([-9, -9, -9, 4, 4, 4], value=np.tile([0, 1, 2], 240))
    unrelated = {"smoker": rng.integers(0, 2, 120), "last_grade": rng.integers(0, 3, 120)}
    for kept in (log, log[log.day > 0]):
        (finding,) = audit(kept, unrelated).findings
        assert (finding.verdict, finding.columns) == ("unchecked", ("smoker", "last_grade"))


def test_a_rare_flag_is_not_convicted_by_coincidence():
    log = pd.concat([records([-30]), pd.DataFrame({"id": [7], "day": [0]})])
    assert (
        verdict(log.query("day == 0 or id != 7"), (PEOPLE.id != 7) * 1, name="adult") == "unchecked"
    )
    assert verdict(log[log.day == 0], (PEOPLE.id == 7) * 1, name="pregnant") == "unchecked"


@pytest.mark.parametrize("name", ["any_fall", "has_fall"])
def test_a_rare_flag_whose_name_points_to_records_is_a_violation(name):
    log = records([0]).query("id < 3")
    assert verdict(log, (PEOPLE.id < 3) * 1, name=name) == "violation"


def test_a_late_value_that_hides_among_the_ties_is_a_suspect(rng):
    log = records([-9, -9, 4], value=np.tile([0, 1, 0], 120))
    log.loc[log.day > 0, "value"] = rng.integers(0, 2, 120)
    assert verdict(log, each(log.groupby("id").value.last()), LAST) == "suspect"


def test_a_late_value_does_not_pass_as_a_fill(rng):
    log = records([-9], value=rng.uniform(1, 9, 120).round(2))
    log.loc[3, "day"] = 2
    assert verdict(log, log.value, LAST) == "suspect"
    assert verdict(log, log.value.where(log.day < 0, -1), LAST) == "clear"


def test_a_late_value_does_not_pass_as_the_mark_of_an_old_record(rng):
    log = records([-9], value=rng.uniform(1, 9, 120).round(2)).query("id > 5")
    log = pd.concat([pd.DataFrame({"id": 3, "day": [-200, 2], "value": [1.5, 2.5]}), log])
    assert verdict(log, each(log.groupby("id").value.last()), LAST | {"window": "90d"}) == "suspect"


@pytest.mark.parametrize("recipe", [COUNT | {"window": "30d"}, None])
def test_zero_and_empty_may_not_tell_who_has_later_records(rng, recipe):
    log = scattered(rng, 300)
    recent = log.day.between(-30, -1)
    leaky = each(recent.groupby(log.id).sum())
    honest = each(recent[log.day < 0].groupby(log.id).sum())
    assert verdict(log, leaky, recipe, "n_30d") == "violation"
    for feature in (honest, leaky.fillna(0), leaky.replace(0, np.nan)):
        assert verdict(log, feature, recipe, "n_30d") == "clear"


def test_a_cent_matters_beside_a_billion(rng):
    log = records([-9, -3], value=rng.uniform(1, 90, 240).round(2))
    log.loc[0, "value"] = 1e9
    log.loc[240] = {"id": 0, "day": 1, "value": 0.01}
    assert verdict(log, each(log.groupby("id").value.sum()).round(2), SUM) == "violation"


def test_a_column_is_rounded_in_one_way(rng):
    log = scattered(rng)
    total = each(log[log.day < 0].groupby("id").value.sum()).fillna(0)
    assert verdict(log, np.where(PEOPLE.id % 2, total.round(), np.floor(total)), SUM) == "unchecked"


@pytest.mark.parametrize("recipe", [COUNT, None])
@pytest.mark.parametrize("odd", [[0], [7, 60, 119]])
def test_odd_cells_neither_hide_a_leak_nor_pass(rng, recipe, odd):
    log, bump = scattered(rng), 40 * PEOPLE.id.isin(odd)
    assert verdict(log, counted(log) + bump, recipe) == "suspect"
    honest = counted(log[log.day < 0]) + bump
    assert verdict(log, honest, recipe) == ("unchecked" if recipe else "suspect")


def test_an_unusual_window_is_not_taken_for_a_late_one(rng):
    log = scattered(rng, 3000).query("day < 0")
    assert verdict(log, counted(log[log.day >= -46])) == "clear"
    assert verdict(log, counted(log), COUNT | {"window": "30d"}) == "unchecked"


@pytest.mark.parametrize("recipe", [COUNT, None])
def test_a_leak_in_the_one_long_history(rng, recipe):
    long = pd.DataFrame({"id": 50, "day": rng.integers(-900, 30, 30_000), "value": 1.0})
    log = pd.concat([scattered(rng).query("day < 0"), long])
    assert verdict(log, counted(log), recipe) == "violation"


def test_rare_rows_of_a_large_table_are_found():
    people = pd.DataFrame({"id": range(90_000), "t": PEOPLE.t[0]})
    log = pd.DataFrame({"id": np.arange(6) * 14_001, "at": PEOPLE.t[9]})
    events = {"log": {"source": log, "time": "at", "role": "history"}}
    rows = people.assign(f=people.id.isin(log.id))
    report = knowable.audit(rows, entity="id", time="t", events=events, only="late-feature")
    assert report.verdict == "violation"


@pytest.mark.parametrize("recipe", [LAST | {"value": "at"}, None])
def test_a_date_is_reproduced_too(rng, recipe):
    log = scattered(rng)
    for kept, expected in ((log, "violation"), (log[log.day < 0], "clear")):
        seen = PEOPLE.t + each(kept.groupby("id").day.max()) * DAY
        assert verdict(log, seen, recipe, "last_seen") == expected


def test_a_column_is_held_against_the_time_when_it_is_known(rng):
    log = scattered(rng, 2000)
    assert verdict(log, counted(log[log.day < 0]), {"known": "-7d"}) == "violation"
    assert verdict(log, counted(log[log.day < -7]), {"known": "-7d"}) == "clear"


def test_whatever_is_neither_reproduced_nor_sorted_is_named(rng):
    log = scattered(rng)
    features = {
        "age": rng.integers(20, 90, 120),
        "constant": 1,
        "born": pd.Timestamp("1970-01-01") + rng.integers(0, 9000, 120) * DAY,
        "tags": [[1, 2]] * 120,
        "doubted": rng.random(120),
        "sorted": rng.random(120),
    }
    report = audit(log, features, columns={"doubted": "unsure", "sorted": "before"})
    unchecked, skipped = report.findings
    assert (unchecked.verdict, unchecked.columns) == ("unchecked", tuple(features)[:-1])
    assert "knowable probe" in unchecked.remedy
    assert not unchecked.evidence
    assert (skipped.verdict, "`sorted`" in skipped.message) == ("skipped", True)
    assert verdict(log, features["tags"], COUNT) == "unchecked"


def test_a_wide_source_is_searched_by_name_and_the_rest_is_said(rng):
    log = scattered(rng).assign(**{f"v{n}": rng.random(700) for n in range(30)})
    features = {"max_v29": each(log.groupby("id").v29.max()), "age": rng.integers(20, 90, 120)}
    violation, unchecked = audit(log, features).findings
    assert (violation.verdict, violation.columns) == ("violation", ("max_v29",))
    assert "no room for" in unchecked.message


@pytest.mark.parametrize("undated", [5, 120])
def test_rows_with_no_moment_are_not_counted_as_compared(rng, undated):
    log = scattered(rng)
    people = PEOPLE.assign(t=PEOPLE.t.where(PEOPLE.id >= undated))
    report = audit(log, {"f": counted(log[log.day < 0])}, people, columns={"f": COUNT})
    finding = report["late-feature"]
    assert (finding.verdict, finding.counts["compared"]) == ("unchecked", 120 - undated)


def test_of_the_source_only_the_value_in_the_features_name_travels(rng):
    log = scattered(rng).assign(drug=rng.choice(["Warfarin", "Aspirin"], 700))
    report = audit(log, {"n_warfarin": counted(log[log.drug == "Warfarin"])})
    travelling = json.dumps(report.to_dict())
    assert ("`drug` = `Warfarin`" in travelling, "Aspirin" in travelling) == (True, False)

"""`build` with `population.controls`, against a plain reading of who is at risk."""

from collections import Counter
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import knowable

START, HORIZON = date(2015, 1, 1), timedelta(30)


def people(count):
    random = np.random.default_rng(1)
    members, outcomes = [], []
    for person in range(count):
        joined = START + timedelta(int(random.integers(1500)))
        stay = int(random.integers(20, 700))
        members.append((person, joined, joined + timedelta(stay)))
        days = random.integers(stay, size=random.choice([0, 1, 2], p=[0.7, 0.2, 0.1]))
        outcomes += [(person, joined + timedelta(int(day))) for day in days]
    return (
        pd.DataFrame(members, columns=["id", "joined", "left"]),
        pd.DataFrame(outcomes, columns=["id", "on"]),
    )


def study(members, outcomes, controls, seed=0, **outcome):
    return {
        "examples": {"entity": "id", "time": "t", "target": "y"},
        "events": {
            "members": {"source": members, "time": "joined"},
            "outcomes": {"source": outcomes, "time": "on"},
        },
        "population": {"from": "members", "controls": controls, "seed": seed},
        "outcome": {"from": "outcomes", "horizon": "30d", "observed_until": "left", **outcome},
    }


def rows_of(built, label):
    rows = built.examples[built.examples.y == label]
    return list(zip(rows.id, pd.to_datetime(rows.t).dt.date, strict=True))


@pytest.mark.parametrize(("controls", "recurs"), [(2, False), (3, True), (500, False)])
def test_controls_are_drawn_from_those_at_risk(controls, recurs):
    members, outcomes = people(120)
    dates = {person: list(outcomes.on[outcomes.id == person]) for person in members.id}

    def at_risk(moment):
        """Each with its label."""
        return {
            person: any(moment < day <= moment + HORIZON for day in dates[person])
            for person, joined, left in members.itertuples(index=False)
            if joined < moment <= left - HORIZON
            and (recurs or all(day > moment for day in dates[person]))
        }

    happened = {(p, day) for p, days in dates.items() for day in days if recurs or day == min(days)}
    cases = {(p, day - HORIZON) for p, day in happened if p in at_risk(day - HORIZON)}
    free = {at: {p for p, label in at_risk(at).items() if not label} for _, at in cases}
    built = knowable.build(study(members, outcomes, controls, recurs=recurs))
    assert sorted(rows_of(built, 1)) == sorted((p, at) for p, at in cases if free[at])
    drawn = rows_of(built, 0)
    assert len(set(drawn)) == len(drawn)
    assert all(person in free[at] for person, at in drawn)
    wanted = Counter(at for _, at in cases)
    sizes = {at: min(controls * n, len(free[at])) for at, n in wanted.items() if free[at]}
    assert Counter(at for _, at in drawn) == sizes
    # Leaving out later cases would choose the controls with hindsight.
    assert {person for person, _ in drawn} & {person for person, _ in cases}


def test_each_at_risk_is_as_likely_and_the_seed_decides():
    members = pd.DataFrame({"id": range(220), "joined": START, "left": date(2020, 1, 1)})
    outcomes = pd.DataFrame({"id": range(200), "on": pd.date_range("2016-01-01", periods=200).date})
    first, again, other = (
        rows_of(knowable.build(study(members, outcomes, 5, seed)), 0) for seed in (0, 0, 1)
    )
    assert first == again != other
    # The case of day d leaves 219 - d at risk, of whom 5 are drawn.
    expected = sum(5 / (219 - day) for day in range(200))
    counts = Counter(person for person, _ in first + other)
    never_cases = [counts[person] for person in range(200, 220)]
    assert np.mean(never_cases) == pytest.approx(2 * expected, rel=0.15)
    assert min(never_cases) > expected / 2


@pytest.mark.parametrize(
    ("on", "horizon", "moment"),
    [
        (date(2019, 3, 31), "1mo", "2019-03-01"),
        (date(2019, 3, 15), "1y", "2018-03-15"),
        (pd.Timestamp("2019-03-15 14:30"), "6h", "2019-03-15 08:30"),
    ],
)
def test_a_case_is_dated_one_horizon_before_its_outcome(on, horizon, moment):
    members = pd.DataFrame({"id": [1, 2], "joined": START, "left": date(2020, 1, 1)})
    outcomes = pd.DataFrame({"id": [1], "on": [on]})
    built = knowable.build(study(members, outcomes, 1, horizon=horizon)).examples
    assert list(built.y) == [1, 0]
    assert set(pd.to_datetime(built.t)) == {pd.Timestamp(moment)}


def test_it_mends_controls_that_were_dated_from_their_last_day():
    members, outcomes = people(400)
    declared = study(members, outcomes, 3, time="happened")
    first = members.id.map(outcomes.groupby("id").on.min())
    naive = members.assign(
        y=first.notna().astype(int),
        t=[day - HORIZON for day in first.fillna(members.left)],
        happened=first,
    )
    only = ["label-dependent-moment"]
    finding = knowable.audit(declared, source=naive, only=only)[only[0]]
    assert finding.verdict == "suspect"
    assert "population.controls" in finding.remedy
    built = knowable.build(declared).examples
    assert knowable.audit(declared, source=built, only="outcome").verdict == "clear"


@pytest.mark.parametrize("cases", [15, 80])
def test_a_risk_that_comes_soon_after_joining_is_no_fault_of_the_sample(cases):
    joined = [START + timedelta(3 * person) for person in range(600)]
    members = pd.DataFrame({"id": range(600), "joined": joined, "left": date(2030, 1, 1)})
    ids = range(599, 599 - 5 * cases, -5)
    outcomes = pd.DataFrame({"id": ids, "on": [joined[n] + timedelta(35 + n % 9) for n in ids]})
    declared = study(members, outcomes, 4, time="happened")
    built = knowable.build(declared).examples
    assert knowable.audit(declared, source=built, only="label-dependent-moment").verdict == "clear"


@pytest.mark.parametrize(("cases", "rows"), [(12, None), (50, 250)])
def test_all_of_us_hides_a_total_that_gives_away_few_cases(cases, rows):
    members = pd.DataFrame({"id": range(600), "joined": START, "left": date(2020, 1, 1)})
    outcomes = pd.DataFrame({"id": range(cases), "on": date(2016, 1, 1)})
    built = knowable.build(study(members, outcomes, 4), privacy="all-of-us")
    assert (len(built.examples), built.to_dict()["rows"]) == (5 * cases, rows)
    assert 60 not in dict(built.attrition).values()


@pytest.mark.parametrize(
    ("section", "keys", "says"),
    [
        ("population", {"controls": 0}, "greater than or equal to 1"),
        ("population", {"every": "monday"}, "remove every"),
        ("population", {"end": "1990-01-01"}, "No example is left"),
        ("outcome", {"from": None}, "needs outcome.from"),
        ("outcome", {"horizon": None}, "outcome.horizon"),
        ("outcome", {"horizon": "6h"}, "whole days"),
        ("examples", {"target": {"time": "days", "event": "y"}}, "survival target needs"),
    ],
)
def test_what_cannot_be_sampled_is_refused(section, keys, says):
    declared = study(*people(30), 2)
    declared[section] |= keys
    with pytest.raises(knowable.InputError, match=says):
        knowable.build(declared)

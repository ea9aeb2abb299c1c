"""`build` with a survival target, against a plain-Python oracle."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import knowable

START = date(2020, 1, 1)


def people():
    """Each with the day of entry, of the outcomes, and of the end of observation."""
    rng = np.random.default_rng(0)
    for number in range(300):
        entry = int(rng.integers(0, 400))
        outcomes = entry + rng.integers(-20, 500, rng.integers(0, 3))
        yield f"P{number}", entry, sorted(map(int, outcomes)), entry + int(rng.integers(-10, 600))
    # An outcome on the moment's day, on the last day observed, a day later, and on the horizon's last day.
    for number, (outcome, until) in enumerate([(0, 9), (9, 9), (10, 9), (180, 400), (181, 400)]):
        yield f"E{number}", 0, [outcome], until


def study(name="days", **outcome):
    def on(day):
        return START + timedelta(day)

    entries = [(person, on(entry), on(until)) for person, entry, _, until in people()]
    outcomes = [(person, on(day)) for person, _, days, _ in people() for day in days]
    target = {"time": name, "event": "ill"}
    return {
        "examples": {"entity": "id", "time": "t", "target": target},
        "population": {"from": "entries"},
        "outcome": {"from": "outcomes", "observed_until": "until", "time": "when", **outcome},
        "events": {
            "entries": {
                "source": pd.DataFrame(entries, columns=["id", "at", "until"]),
                "time": "at",
            },
            "outcomes": {"source": pd.DataFrame(outcomes, columns=["id", "at"]), "time": "at"},
        },
    }


def oracle(horizon, recurs):
    expected = {}
    for person, entry, outcomes, until in people():
        if until < entry or (not recurs and any(day <= entry for day in outcomes)):
            continue
        end = min(until, entry + horizon) if horizon else until
        seen = [day for day in outcomes if entry < day <= end]
        expected[person] = (seen[0] - entry, 1) if seen else (end - entry, 0)
    return expected


@pytest.mark.parametrize(("horizon", "recurs"), [(None, False), (180, False), (180, True)])
def test_the_time_and_the_event_match_the_oracle_and_audit_clear(horizon, recurs):
    declared = study(censoring="time-to-event", horizon=horizon and f"{horizon}d", recurs=recurs)
    rows = knowable.build(declared).examples
    assert {row.id: (row.days, row.ill) for row in rows.itertuples()} == oracle(horizon, recurs)
    assert (rows.when.notna() == rows.ill).all()
    declared["examples"]["source"] = rows
    report = knowable.audit(declared)
    assert report.verdict == "clear", report
    assert report["outcome-before-moment"].verdict == "clear"


def test_the_time_is_in_the_unit_of_its_name():
    built = knowable.build(study("os_months"))
    expected = {person: days / 30.4375 for person, (days, _) in oracle(None, False).items()}
    assert built.examples.set_index("id").os_months.to_dict() == pytest.approx(expected)
    assert "is in months" in repr(built)


def test_the_target_and_the_censoring_must_agree():
    with pytest.raises(knowable.InputError, match="keeps its censored rows"):
        knowable.build(study(censoring="drop", horizon="30d"))
    with pytest.raises(knowable.InputError, match="writes two columns"):
        knowable.build(study(censoring="time-to-event"), target="ill")


def test_observation_that_the_outcome_ends_a_little_early_is_refused():
    declared = study()
    entries, outcomes = (source["source"] for source in declared["events"].values())
    last_seen = outcomes.groupby("id")["at"].min() - timedelta(2)
    entries["until"] = entries.id.map(last_seen).fillna(entries.until)
    with pytest.raises(knowable.InputError, match="within a month after"):
        knowable.build(declared)

"""How a study is written down changes no exact verdict, with a planted leak or without."""

import numpy as np
import pandas as pd
import pytest
from planted import PLANTS, TABLE_CHECKS, labs_of, twin_of

import knowable
from knowable.checks import all_checks

ZONE = "Europe/Berlin"
# Sorted the other way round, and with no meaning.
NEW_NAMES = {name: f"Column {chr(122 - place)}" for place, name in enumerate(
    [*"abcdefy", "person", "seen", "ward", "split", "came", "stay", "closed", "ended", "code"]
)}  # fmt: skip


def frames(study):
    """Each table's holder, and its key there."""
    yield study, "data"
    yield study["events"]["labs"], "source"
    if "serving" in study:
        yield study["serving"], "source"


def recode(no, yes):
    def recode_labels(study, rng):
        rows = study["data"]
        if rows.y.nunique() == 2:
            rows["y"] = rows.y.map({0: no, 1: yes})

    return recode_labels


def rename_columns(study, rng):
    def renamed(value):
        if isinstance(value, pd.DataFrame):
            return value.rename(columns=NEW_NAMES)
        if isinstance(value, dict):
            return {key: renamed(one) for key, one in value.items()}
        if isinstance(value, list):
            return [renamed(one) for one in value]
        return NEW_NAMES.get(value, value) if isinstance(value, str) else value

    study |= renamed(study)
    if "columns" in study:
        study["columns"] = {NEW_NAMES[name]: spec for name, spec in study["columns"].items()}
    if make := study.get("function"):
        back = {new: old for old, new in NEW_NAMES.items()}
        study["function"] = lambda rows, events: renamed(make(rows.rename(columns=back), events))


def two_files(study, rng):
    rows = study["data"]
    sides = {side: part.drop(columns="split") for side, part in rows.groupby("split")}
    del study["split"]
    study["data"] = {"examples": {"source": {side: sides[side] for side in ("train", "test")}}}


def zoned_times(study, rng):
    for holder, key in frames(study):
        times = holder[key].select_dtypes("datetime")
        holder[key] = holder[key].assign(
            **{name: times[name].dt.tz_localize(ZONE) for name in times}
        )
    study["zone"] = ZONE


def one_huge_entity(study, rng):
    """A copy of one person, so that it follows whatever formula the others do."""
    rows, labs = study["data"], labs_of(study)
    who = f"P{rng.integers(80, 100)}"
    huge = rows[rows.person == who].assign(person="giant")
    # The columns that a plant has left as measurements, and the target where it is one.
    measured = [
        name for name in "abcdefy" if huge[name].dtype == float and rows[name].nunique() > 200
    ]
    huge[measured] *= 1e6
    if "stay" in huge:
        huge["stay"] += 10_000
    own = labs[labs.person == who].assign(person="giant")
    study["data"] = pd.concat([rows, huge], ignore_index=True)
    study["events"]["labs"]["source"] = pd.concat(
        [labs, own.assign(stay=own.stay + 10_000) if "stay" in own else own], ignore_index=True
    )


def waive_the_others(study, rng):
    study["waive"] = [
        {"check": name, "why": "Known."} for name in all_checks() if name != study["only"]
    ]


CHANGES = {
    "-1 and 1": recode(-1, 1),
    "words": recode("stayed", "left"),
    "renamed": rename_columns,
    "two files": two_files,
    "zoned": zoned_times,
    "a huge entity": one_huge_entity,
    "other waivers": waive_the_others,
}


def outcome(check, leaky, change=None):
    study = twin_of(check) | {"only": check}
    if leaky:
        PLANTS[check][0](study)
    if change:
        change(study, np.random.default_rng(TABLE_CHECKS.index(check)))
    report = (knowable.probe if "function" in study else knowable.audit)(**study)
    return {(finding.verdict, finding.waived) for finding in report.findings}


def exact(verdicts):
    """A suspect rests on statistics, which may go by a name or a scale."""
    return {("clear" if verdict == "suspect" else verdict, waived) for verdict, waived in verdicts}


@pytest.mark.parametrize("check", TABLE_CHECKS)
def test_no_exact_verdict_changes(check):
    proves = all_checks()[check].proves
    # A check that proves nothing has only its planted sign to lose.
    for leaky in (True, False) if proves else (True,):
        before = outcome(check, leaky)
        for name, change in CHANGES.items():
            after = outcome(check, leaky, change)
            assert (after == before) if proves else (exact(after) == exact(before)), (
                name,
                leaky,
                after,
            )


@pytest.mark.parametrize("waived", ["missing-key", "id-mismatch"])
def test_a_waiver_for_a_cause_leaves_every_violation_standing(waived):
    study = twin_of("late-events")
    for check in (
        "late-events",
        "stale-events",
        "backdated-events",
        "entity-overlap",
        "time-order",
        waived,
    ):
        PLANTS[check][0](study)
    del study["events"]["labs"]["link"]
    only = "grain,timing,entity-overlap,time-order,horizon-overlap"
    reports = [
        knowable.audit(**study, only=only, waive=waive)
        for waive in ([], [{"check": waived, "why": "Known."}])
    ]
    before, after = (
        [one.check for one in report.standing if one.verdict == "violation"] for report in reports
    )
    assert before == after != []

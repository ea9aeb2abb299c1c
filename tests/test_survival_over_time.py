"""A survival target's follow-up: its unit, and whether it runs into the held-out period."""

import numpy as np
import pandas as pd
import pytest

import knowable

DAY, CUT = pd.Timedelta(days=1), pd.Timestamp("2016-01-01")
TARGET = {"time": "days", "event": "dead"}
LATER = {"target": TARGET, "time": "entered", "claim": "later-times"}


def cohort(dropouts=True):
    """One patient enters every fifth day, so one does so at the cut-off."""
    rng, count = np.random.default_rng(0), 360
    entered = CUT + pd.to_timedelta(5 * (np.arange(count) - 270), "D")
    rows = pd.DataFrame({"entered": entered, "marker": rng.normal(size=count).round(3)})
    until_death = np.ceil(rng.exponential(900, count) / np.exp(rows.marker))
    until_lost = (CUT + 600 * DAY - rows.entered).dt.days
    if dropouts:
        until_lost = np.minimum(until_lost, rng.integers(30, 1500, count))
    rows["days"], rows["dead"] = (
        np.minimum(until_death, until_lost),
        (until_death <= until_lost) * 1,
    )
    return rows.assign(split=np.where(entered < CUT, "train", "test"))


def censored_at(rows, cut):
    """The rows from before `cut`, as they were known when that day began."""
    longest = (cut - rows.entered).dt.days
    is_cut = (rows.entered < cut) & (rows.days >= longest)
    return rows.assign(days=rows.days.mask(is_cut, longest), dead=rows.dead.mask(is_cut, 0))


def followed_into_the_test(rows):
    start = rows.entered[rows.split == "test"].min()
    return (rows.split == "train") & (rows.entered + rows.days * DAY >= start)


def overlap(rows, time="days", **declared):
    study = LATER | {"target": {"time": time, "event": "dead"}} | declared
    return knowable.audit(rows, split="split", only="horizon-overlap", **study)["horizon-overlap"]


def auc(rows, time, horizon):
    target = {"time": time, "event": "dead"}
    scores = knowable.score(rows, "marker", target=target, horizon=horizon, metric="auc")
    return scores.metrics[0].by_row.estimate.value


@pytest.mark.parametrize("declared", [{}, {"horizon": "30d"}, {"horizon": "10y"}])
def test_each_follow_up_is_held_against_the_test_period_whatever_the_horizon(declared):
    rows = cohort()
    finding = overlap(rows, **declared)
    assert finding.verdict == "violation"
    assert finding.counts["training_rows"] == followed_into_the_test(rows).sum()
    assert overlap(censored_at(rows, CUT), **declared).verdict == "clear"


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("os_months", lambda days: np.ceil(days / 30.4375)),
        ("fu_mos", lambda days: days / 30),
        ("pfs2_years", lambda days: (days / 365).round(2)),
        ("os_years", lambda days: days * DAY),
    ],
)
def test_other_units_are_read_and_their_rounding_is_no_fault(name, written):
    leaky, clean = cohort(), censored_at(cohort(), CUT)
    for rows, verdict in ((leaky, "violation"), (clean, "clear")):
        assert overlap(rows.assign(**{name: written(rows.days)}), name).verdict == verdict


def test_an_event_on_the_first_held_out_day_is_a_fault():
    rows = censored_at(cohort(), CUT)
    rows.loc[followed_into_the_test(rows).idxmax(), "dead"] = 1
    assert overlap(rows).verdict == "violation"


@pytest.mark.parametrize("name", ["futime", "time_5_year"])
def test_a_follow_up_of_unknown_unit_is_never_clear(name):
    rows = cohort().rename(columns={"days": name})
    study = LATER | {"target": {"time": name, "event": "dead"}, "horizon": "30d", "split": "split"}
    parted = knowable.split(rows, **study)
    assert f"the unit of `{name}` is not known" in repr(parted)
    assert overlap(parted.examples, name, horizon="30d").verdict == "unchecked"
    assert overlap(rows, name).verdict == "unchecked"
    assert overlap(rows, name, time_unit="days").verdict == "violation"


def test_moments_that_are_numbers_may_have_another_unit_than_the_follow_up():
    rows = cohort()
    expected = followed_into_the_test(rows).sum()
    rows = rows.assign(entered=(rows.entered - CUT).dt.days + 5000, weeks=rows.days / 7)
    assert overlap(rows, "weeks").verdict == "unchecked"
    assert overlap(rows, "weeks", time_unit="days").counts["training_rows"] == expected


def test_split_and_repair_set_aside_just_the_rows_that_the_audit_objects_to():
    rows, study = cohort(), LATER | {"split": "split"}
    expected = followed_into_the_test(rows)
    repaired = knowable.repair(rows, **study)
    assert repaired.report["horizon-overlap"].verdict == "clear"
    for parted in (knowable.split(rows, test_size=0.25, **study).examples, repaired.examples):
        assert list(parted.split == "excluded") == list(expected)


@pytest.mark.parametrize("name", ["os_months", "os_years", "followup"])
def test_a_duration_is_read_in_its_own_unit_whatever_its_name(name):
    rows = cohort()
    lasting = rows.assign(**{name: rows.days * DAY})
    assert auc(lasting, name, "2y") == pytest.approx(auc(rows, "days", 730.5))


def test_a_bare_horizon_is_refused_for_a_duration_that_is_named_for_months():
    rows = cohort()
    with pytest.raises(knowable.InputError, match="with its unit"):
        auc(rows.assign(os_months=rows.days * DAY), "os_months", 24)


def test_the_price_censors_the_training_rows_and_does_not_drop_them():
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    seen = []

    class Recording(CoxPHSurvivalAnalysis):
        def fit(self, rows, labels):
            seen.append(labels)
            return super().fit(rows, labels)

    rows = cohort(dropouts=False).drop(columns="split")
    price = knowable.audit(rows, estimator=Recording(alpha=1), **LATER).price
    assert not price.remaining
    # The last of five folds trains on five sixths of the rows, as they were known by then.
    ordered = rows.sort_values("entered")
    cut = ordered.entered.iloc[len(rows) * 5 // 6]
    known = censored_at(ordered[ordered.entered < cut], cut)
    last_day = (cut - DAY - known.entered).dt.days
    assert sorted(np.minimum(known.days, last_day)) in [sorted(labels["time"]) for labels in seen]
    assert (len(known), known.dead.sum()) in [(len(y), y["event"].sum()) for y in seen]


def test_split_says_what_setting_rows_aside_does_and_when_it_cannot():
    assert "overstate the risk" in repr(knowable.split(cohort(), split="split", **LATER))
    with pytest.raises(knowable.InputError, match="censor the earlier rows"):
        knowable.split(cohort(dropouts=False), split="split", **LATER)


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_duration_stays_one_in_parquet(tmp_path, unit):
    rows = cohort()
    lasting = rows.assign(days=(rows.days * DAY).astype(f"timedelta64[{unit}]"))
    lasting.to_parquet(tmp_path / "in.parquet")
    assert auc(tmp_path / "in.parquet", "days", "2y") == pytest.approx(auc(rows, "days", "2y"))
    knowable.split(tmp_path / "in.parquet", tmp_path / "out.parquet", split="split", **LATER)
    assert list(pd.read_parquet(tmp_path / "out.parquet").days) == list(lasting.days)
    with pytest.raises(knowable.InputError, match="Write Parquet"):
        knowable.split(lasting, tmp_path / "out.csv", split="split", **LATER)


@pytest.mark.parametrize("name", ["survivor", "survival", "ongoing", "is_surviving"])
def test_an_event_that_is_named_for_lasting_is_asked_about(name):
    rows = cohort().assign(**{name: lambda rows: 1 - rows.dead})
    target = {"time": "days", "event": name}
    with pytest.raises(knowable.InputError, match="--positive 0"):
        knowable.score(rows, "marker", target=target)
    notes = knowable.score(rows, "marker", target=target, positive="0").to_dict()["notes"]
    assert any(f"`{name}` is `0`" in note for note in notes)


@pytest.mark.parametrize("values", [("survivor", "non-survivor"), ("0:LIVING", "1:DECEASED")])
def test_values_in_words_say_which_is_the_event(values):
    rows = cohort().assign(survival_status=lambda rows: np.array(values)[rows.dead])
    scores = knowable.score(rows, "marker", target={"time": "days", "event": "survival_status"})
    assert any(f"is `{values[1]}`" in note for note in scores.to_dict()["notes"])

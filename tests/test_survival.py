"""A survival target: how it is read, screened, split and priced."""

import numpy as np
import pandas as pd
import pytest

import knowable
from knowable.sources.loading import load_data
from knowable.stats.hazards import Cox, RiskSets
from knowable.study import as_study
from knowable.tables.in_memory import whole_target

TARGET = {"time": "days", "event": "dead"}


def cohort(count=600, effect=0.5, censored=True):
    """Patients enter over five years, and the study then closes."""
    rng = np.random.default_rng(0)
    entry = rng.integers(0, 1800, count)
    rows = pd.DataFrame(
        {
            "age": rng.integers(40, 85, count),
            "marker": rng.normal(size=count).round(3),
            "grade": rng.choice(list("ABC"), count),
            "weight": rng.normal(75, 10, count).round(1),
            "entered": pd.Timestamp("2015-01-01") + pd.to_timedelta(entry, "D"),
        }
    )
    until_death = rng.exponential(900, count) / np.exp(effect * rows.marker + (rows.age - 60) / 50)
    until_closed = 1900 - entry if censored else np.inf
    days = np.ceil(np.minimum(until_death, until_closed))
    return rows.assign(days=days, dead=(until_death <= until_closed) * 1)


def flagged(rows, **declared):
    report = knowable.audit(rows, target=TARGET, only="columns", **declared)
    assert not [finding for finding in report if finding.verdict == "unchecked"]
    return {column for finding in report if finding.needs_attention for column in finding.columns}


def events_of(values, name="dead", **declared):
    rows = pd.DataFrame({"days": range(len(values)), name: values, "x": 1})
    study = as_study(rows, target={"time": "days", "event": name}, **declared)
    return whole_target(load_data(study)).event.tolist()


@pytest.mark.parametrize(
    "values",
    [[0, 1], [False, True], [1, 2], ["Alive", "Dead"], ["0:LIVING", "1:DECEASED"], ["0:A", "1:B"]],
)
def test_the_event_is_read_in_its_usual_codings(values):
    assert events_of([values[0], values[1], values[1]]) == [0, 1, 1]


@pytest.mark.parametrize("name", ["censored", "alive", "CNSR", "cens", "event_free"])
def test_a_name_that_may_mean_the_opposite_is_not_guessed_at(name):
    with pytest.raises(knowable.InputError, match="--positive 0"):
        events_of([0, 1, 1], name)
    assert events_of([0, 1, 1], name, positive="0") == [1, 0, 0]


def test_competing_causes_count_as_censored_once_the_event_is_named():
    with pytest.raises(knowable.InputError, match="3 different values"):
        events_of([0, 1, 2])
    assert events_of([0, 1, 2], positive="1") == [0, 1, 0]


@pytest.mark.parametrize(
    ("days", "says"),
    [([3, -1], "negative on 1 of 2"), (["2020-01-31"] * 2, "holds dates"), (["a", "b"], "numbers")],
)
def test_a_time_that_is_no_length_is_refused(days, says):
    rows = pd.DataFrame({"days": days, "dead": [0, 1], "x": [1, 2]})
    with pytest.raises(knowable.InputError, match=says):
        knowable.audit(rows, target=TARGET)


def test_zero_tied_and_missing_times():
    rows = pd.DataFrame({"days": [0, 2, 2, 2, None, 5], "dead": [1, 1, 1, 0, 1, None], "x": 1})
    residuals = whole_target(load_data(as_study(rows, target=TARGET))).y
    hazard = 1 / 4 + 2 / 3
    expected = [1 - 1 / 4, 1 - hazard, 1 - hazard, -hazard, np.nan, np.nan]
    np.testing.assert_allclose(residuals, expected)


@pytest.mark.parametrize(("effect", "censored"), [(0.5, True), (2.5, True), (2.5, False)])
def test_honest_factors_and_the_date_of_entry_are_clear(effect, censored):
    rows = cohort(effect=effect, censored=censored)
    assert not flagged(rows.assign(x=rows.entered.dt.year))


RECORDED_LATER = {
    "visits": lambda rows, rng: rng.poisson(rows.days / 90),
    "cycles": lambda rows, rng: np.minimum(6, rows.days // 30),
    "recurrence": lambda rows, rng: np.minimum(rng.integers(1, 2000, len(rows)), rows.days),
    "last contact": lambda rows, rng: rows.entered + pd.to_timedelta(rows.days, "D"),
    "age at the end": lambda rows, rng: (rows.age + rows.days / 365.25).round(),
    "cause": lambda rows, rng: np.where(rows.dead, rng.choice(["x", "y"], len(rows)), None),
    "months": lambda rows, rng: (rows.days / 30.44).round(1),
    "three years": lambda rows, rng: rows.days > 1095,
    "later test": lambda rows, rng: (
        rows.weight.sample(frac=1, random_state=0).to_numpy().round()
        + np.where((rows.days < 180) & (rows.dead == 1), np.nan, 0)
    ),
}


@pytest.mark.parametrize("kind", RECORDED_LATER)
def test_a_column_recorded_during_follow_up_is_found_by_its_values(kind):
    rows = cohort()
    assert flagged(rows.assign(x=RECORDED_LATER[kind](rows, np.random.default_rng(1)))) == {"x"}


def test_the_logarithm_of_the_time_is_a_violation():
    rows = cohort()
    report = knowable.audit(rows.assign(x=np.log(rows.days)), target=TARGET, only="target-copy")
    assert (report.verdict, report["target-copy"].columns) == ("violation", ("x",))


def test_an_undeclared_time_is_told_how_to_be_declared():
    report = knowable.audit(cohort(), target="dead", only="follow-up-time")
    assert "--target dead --follow-up days" in report["follow-up-time"].remedy


def test_a_split_balances_the_event_and_the_time():
    rows = cohort(300)
    sides = knowable.split(rows, target=TARGET, claim="new-entities").examples.split
    is_late = rows.days > rows.groupby("dead").days.transform(lambda days: days.quantile(0.8))
    shares = (sides == "test").groupby([rows.dead, is_late]).mean()
    assert np.ptp(shares) < 0.05


def test_the_linear_model_agrees_with_scikit_survival():
    reference = pytest.importorskip("sksurv.linear_model")
    nonparametric = pytest.importorskip("sksurv.nonparametric")
    rows = cohort().assign(days=lambda rows: rows.days // 30)
    matrix = rows[["age", "marker", "weight"]].pipe(lambda x: (x - x.mean()) / x.std()).to_numpy()
    labels = whole_target(load_data(as_study(rows, target=TARGET))).labels
    expected = reference.CoxPHSurvivalAnalysis(alpha=2.0).fit(matrix, labels).coef_
    np.testing.assert_allclose(Cox().fit(matrix, labels).weights, expected, atol=1e-3)
    _, hazard = nonparametric.nelson_aalen_estimator(labels["event"], labels["time"])
    np.testing.assert_allclose(RiskSets(labels["time"], labels["event"]).hazard.cumsum(), hazard)


def test_a_users_estimator_is_priced_as_scikit_survival_scores_it():
    reference = pytest.importorskip("sksurv.linear_model")
    rows = cohort()[["age", "marker", "days", "dead"]]
    held_out = np.arange(len(rows)) >= 400
    labels = np.rec.fromarrays([rows.dead == 1, rows.days])
    model, features = reference.CoxPHSurvivalAnalysis(), rows[["age", "marker"]]
    sides = np.where(held_out, "test", "train")
    study = {"target": TARGET, "split": "side", "only": "target-copy"}
    price = knowable.audit(rows.assign(side=sides), estimator=model, **study).price
    model.fit(features[~held_out], labels[~held_out])
    assert price.reported.value == pytest.approx(model.score(features[held_out], labels[held_out]))


def test_the_price_falls_to_what_the_true_hazard_scores():
    rows = cohort(effect=1).drop(columns="entered").assign(side=["train", "test"] * 300)
    price = knowable.audit(
        rows.assign(x=rows.days / 7), target=TARGET, split="side", price=True
    ).price
    rows = rows[rows.side == "test"]
    days, risk = rows.days.to_numpy(), (rows.marker + (rows.age - 60) / 50).to_numpy()
    comparable = (days[:, None] < days) & (rows.dead.to_numpy()[:, None] == 1)
    truth = (risk[:, None] > risk)[comparable].mean()
    assert price.metric == "concordance"
    assert price.reported.value > 0.9
    assert price.repaired.value == pytest.approx(truth, abs=0.02)

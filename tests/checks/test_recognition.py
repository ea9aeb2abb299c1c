"""Features made in pandas, whose codes, windows and formulas must be found from their values."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import knowable
from knowable.checks.timing.late_feature.formulas import find_formulas
from knowable.checks.timing.late_feature.recognising import recognise
from knowable.checks.timing.late_feature.stays import kinds_of_code
from knowable.findings import in_words
from knowable.sources.loading import load_data
from knowable.study import as_study

HOUR = pd.Timedelta(hours=1)
RNG = np.random.default_rng(0)
N = 240
STAYS = pd.DataFrame({"id": range(N)})
STAYS["admitted"] = pd.Timestamp("2020-01-01") + RNG.integers(0, 9000, N) * HOUR + HOUR / 7
STAYS["hours"] = RNG.integers(30, 200, N)
STAYS["born"] = (STAYS.admitted - RNG.integers(7000, 33000, N) * 24 * HOUR).dt.normalize()
STAYS["t"] = STAYS.admitted + 24 * HOUR
DIAGNOSES = [f"DX//{letter}{n}{d}" for letter in "EIJK" for n in (10, 25, 50) for d in range(4)]


def records(size, codes, earliest, latest):
    rows = STAYS[["id", "admitted", "hours"]].sample(size, replace=True, random_state=size)
    rows["hour"] = RNG.uniform(earliest, latest, size).round(2)
    return rows.assign(code=RNG.choice(codes, size), value=np.nan)


LABS = records(40_000, [f"LAB//{n}" for n in range(100, 112)], -40, 220)
# Two devices measure the same thing, and other tests have much the same range.
LABS["value"] = (RNG.normal(90, 12, len(LABS)) + LABS.code.str[-1].astype(int) // 2).round(1)
LANDMARKS = [
    STAYS.assign(code="ADMISSION", hour=0),
    STAYS.assign(code="DISCHARGE", hour=STAYS.hours),
    STAYS.assign(code="BIRTH", hour=(STAYS.born - STAYS.admitted) / HOUR),
]
EVENTS = pd.concat(
    [
        LABS,
        records(2600, DIAGNOSES, -9000, 4000),
        records(700, ["RX//a", "RX//b"], -99, 220),
        *LANDMARKS,
    ],
    ignore_index=True,
)
EVENTS["time"] = (EVENTS.admitted + EVENTS.hour * HOUR).dt.round("us")
EVENTS = EVENTS.sort_values("time")


def summary(read, how, *items):
    rows = read[read.code.isin([f"LAB//{n}" for n in items]) & (read.hour >= 0)]
    return rows.groupby("id").value.agg(how).reindex(STAYS.id)


def count(read, *prefixes):
    return read[read.code.str.startswith(prefixes)].groupby("id").size().reindex(STAYS.id).fillna(0)


def flag(read, *prefixes):
    return (count(read, *prefixes) > 0).astype(int)


def matrix(read):
    """The names say nothing of the codes."""
    x = pd.DataFrame(
        {
            "pulse_max": summary(read, "max", 101),
            "pulse_median": summary(read, "median", 101),
            "pressure_mean": summary(read, "mean", 104, 105).round(1),
            "pressure_sd": summary(read, "std", 106).round(2),
            "warmth": ((summary(read, "max", 108) - 32) / 1.8).round(1),
            "spiked": (summary(read, "max", 110) > 115).astype(int),
            "first_illness": flag(read, "DX//I50"),
            "second_illness": flag(read, "DX//E10", "DX//K25"),
            "doses": count(read[read.hour >= 0], "RX//a"),
        }
    )
    return x.assign(
        ratio=(x.pulse_max / x.pressure_mean).round(3),
        burden=x.first_illness + 2 * x.second_illness,
        pulse_band=pd.cut(x.pulse_max, [0, 100, 112, 999], labels=["low", "mid", "high"]),
    )


HONEST = matrix(EVENTS[EVENTS.hour < 24])
WHOLE_STAY = matrix(EVENTS[EVENTS.hour <= EVENTS.hours])
WHOLE_RECORD = matrix(EVENTS)
DIAGNOSED = ["first_illness", "second_illness", "burden"]
LEAKY = WHOLE_STAY.assign(**WHOLE_RECORD[DIAGNOSED])
FROM_TIMES = pd.DataFrame(
    {
        "age": ((STAYS.admitted - STAYS.born).dt.days / 365.25).round(1),
        "weekend": (STAYS.admitted.dt.day_of_week >= 5).astype(int),
    }
)


def study(features, events=EVENTS, **more):
    source = {"source": events[["id", "time", "code", "value"]], "time": "time", "concept": "code"}
    return {
        "examples": {"source": STAYS[["id", "t"]].join(features), "entity": "id", "time": "t"},
        "events": {"log": source | {"role": "history"}},
        **more,
    }


def verdicts(report):
    return {c: f.verdict for f in report.findings if f.check == "late-feature" for c in f.columns}


@cache
def audit_of_leaks():
    features = LEAKY.assign(stay_days=(STAYS.hours / 24).round(2))
    return knowable.audit(study(features), only="late-feature")


def test_honest_features_are_all_reproduced():
    data = load_data(as_study(study(HONEST.join(FROM_TIMES))))
    results = [*recognise(data), *find_formulas(data)]
    words = {r.column.name: in_words(r.in_words) for r in results if r.outcome.name == "HONEST"}
    assert set(words) == {*HONEST, *FROM_TIMES}
    assert "max of `value` in `log` with `code` = `LAB//101` over 1d" in words["pulse_max"]
    assert "`LAB//104` and `LAB//105`" in words["pressure_mean"]
    assert "starting with `DX//I50`" in words["first_illness"]
    assert "Celsius" in words["warmth"]
    assert "115" in words["spiked"]
    assert words["ratio"] == "`pulse_max` / `pressure_mean`"


@pytest.mark.parametrize("name", LEAKY)
def test_each_leak_is_convicted_on_the_rows_that_it_changes(name):
    (finding,) = (f for f in audit_of_leaks().findings if f.columns == (name,))
    honest, leaky = HONEST[name], LEAKY[name]
    changed = (honest != leaky) & (honest.notna() | leaky.notna())
    assert finding.verdict == "violation"
    # A half may be rounded either way, and a band's cut is only known to lie between two values.
    is_inexact = name in ("pressure_mean", "ratio", "pulse_band")
    assert finding.counts["rows"] == pytest.approx(changed.sum(), abs=2 if is_inexact else 0)


def test_a_feature_that_was_reproduced_is_no_relative_of_a_leak():
    died = (count(EVENTS[EVENTS.hour > 24], "RX//b") > 0).astype(int)
    features = pd.DataFrame({"n_rx_stay": count(EVENTS, "RX//b"), "n_rx_day": HONEST.doses})
    declared = study(features.assign(died=died))
    declared["examples"]["target"] = "died"
    blamed = {c for f in knowable.audit(declared).findings if f.needs_attention for c in f.columns}
    assert blamed == {"n_rx_stay"}


def test_the_length_of_the_whole_stay_is_a_leak():
    assert verdicts(audit_of_leaks())["stay_days"] == "violation"


def test_repair_gives_the_features_as_they_stood(tmp_path):
    names = ["pulse_max", "pressure_mean", "ratio", "warmth", *DIAGNOSED]
    features = LEAKY[names].assign(stay_days=(STAYS.hours / 24).round(2)).join(FROM_TIMES)
    repaired = knowable.repair(study(features), tmp_path / "out")
    mended = pd.read_parquet(tmp_path / "out" / "examples.parquet")
    assert "stay_days" not in mended
    pd.testing.assert_frame_equal(
        mended[names], HONEST[names].reset_index(drop=True), check_dtype=False, atol=0.051
    )
    assert repaired.report["late-feature"].verdict == "clear"


def test_shuffled_features_match_nothing():
    """Thousands of rare codes give each odd row one of its own."""
    rare = records(12_000, [f"DX//Z{n}" for n in range(4000)], -9000, 4000)
    rare["time"] = (rare.admitted + rare.hour * HOUR).dt.round("us")
    shuffled = HONEST.sample(frac=1, random_state=1).reset_index(drop=True)
    for share in (0.02, 0.05, 0.1, 0.3):
        shuffled[f"flag_{share}"] = (np.random.default_rng(7).random(N) < share).astype(int)
    report = knowable.audit(study(shuffled, pd.concat([EVENTS, rare])), only="late-feature")
    assert verdicts(report) == dict.fromkeys(shuffled, "unchecked")


def test_what_was_fitted_to_the_label_is_no_plain_formula():
    honest = HONEST[["pulse_max", "pressure_mean", "doses", "first_illness"]]
    label = pd.Series(np.random.default_rng(3).integers(0, 2, N))
    fitted = {
        "encoded": label.groupby(honest.doses).transform("mean"),
        "encoded_flag": label.groupby(honest.first_illness).transform("mean"),
        "model_score": honest.fillna(0) @ [0.0137, -0.0291, 0.4153, 0.7719],
        "blanked": honest.pulse_max.where(label == 1) * 2,
    }
    report = knowable.audit(study(honest.assign(**fitted)), only="late-feature")
    assert verdicts(report) == dict.fromkeys(fitted, "unchecked")


def test_a_formula_of_an_unverified_feature_proves_nothing():
    unknown = pd.Series(np.random.default_rng(4).normal(size=N))
    features = pd.DataFrame({"a": unknown, "b": unknown * 2, "c": unknown + HONEST.pulse_max})
    report = knowable.audit(study(features.join(HONEST.pulse_max)), only="late-feature")
    assert verdicts(report) == dict.fromkeys("abc", "unchecked")


def test_a_recognised_feature_s_codes_go_to_the_hierarchy():
    def of(name):
        declared = study(HONEST[[name]], hierarchy={"targets": ["DX//I501"]})
        return knowable.audit(declared, only="concept-hierarchy")

    assert verdicts_of_concepts(of("first_illness")) == {"first_illness"}
    assert not verdicts_of_concepts(of("second_illness"))


def verdicts_of_concepts(report):
    return {column for f in report.findings if f.verdict != "clear" for column in f.columns}


@pytest.mark.parametrize(("drug", "verdict"), [("index", "unchecked"), ("added", "violation")])
def test_the_drug_that_sets_the_moment_is_no_violation(drug, verdict):
    rng = np.random.default_rng(5)
    cohort = pd.DataFrame({"id": range(N), "t": STAYS.t.dt.normalize()})
    index = cohort.assign(code=rng.choice(["index", "comparator"], N))
    added = cohort.sample(60, random_state=0).assign(code="added")
    earlier = cohort.assign(t=cohort.t - 900 * HOUR * 24, code="other")
    drugs = pd.concat([index, added, earlier])
    cohort["exposed"] = cohort.id.isin(drugs.id[drugs.code == drug]).astype(int)
    events = {"drugs": {"source": drugs, "time": "t", "concept": "code", "role": "history"}}
    report = knowable.audit(cohort, entity="id", time="t", events=events, only="late-feature")
    assert verdicts(report) == {"exposed": verdict}


@pytest.mark.parametrize("is_cut", [True, False])
def test_days_of_treatment_within_a_window(is_cut):
    rng, day = np.random.default_rng(6), 24 * HOUR
    cohort = pd.DataFrame({"id": range(N), "t": STAYS.t.dt.normalize()})
    fills = cohort.sample(1500, replace=True, random_state=0).reset_index(drop=True)
    first = pd.Series(rng.integers(-500, 100, len(fills)))
    last = first + rng.integers(1, 90, len(fills))
    fills = fills.assign(start=fills.t + first * day, end=fills.t + last * day)
    days = (last.clip(upper=-1) if is_cut else last) - first.clip(lower=-365) + 1
    counted = days[(first < 0) & (last >= -365)].groupby(fills.id).sum()
    cohort["drug_days_1y"] = counted.reindex(cohort.id, fill_value=0)
    source = {"source": fills[["id", "start", "end"]], "time": "start", "end": "end"}
    events = {"fills": source | {"role": "history"}}
    report = knowable.audit(cohort, entity="id", time="t", events=events, only="late-feature")
    assert report["late-feature"].verdict == ("clear" if is_cut else "violation")


def derived(read):
    """No column holds the parts of these."""
    pulse, pressure = summary(read, "max", 101), summary(read, "min", 106)
    return pd.DataFrame(
        {
            "logged": np.log1p(pulse),
            "capped": pressure.clip(70, 95),
            "scaled": (pressure - pressure.mean()) / pressure.std(),
            "filled": pulse.fillna(pulse.median()),
            "many_codes": (read.groupby("id").code.nunique() >= 21).astype(int),
            "points": flag(read, "DX//I50") + 2 * flag(read, "DX//E10") + 3 * flag(read, "DX//K25"),
        }
    )


def test_a_function_of_a_summary_that_no_column_holds():
    honest, leaky = derived(EVENTS[EVENTS.hour < 24]), derived(EVENTS[EVENTS.hour <= EVENTS.hours])
    leaky = leaky.assign(**derived(EVENTS)[["points", "many_codes"]])
    assert knowable.audit(study(honest), only="late-feature").verdict == "clear"
    report = knowable.audit(study(leaky), only="late-feature")
    assert verdicts(report) == dict.fromkeys(leaky, "violation")


def repaired_examples(declared, folder):
    knowable.repair(declared, folder / "out")
    return pd.read_parquet(folder / "out" / "examples.parquet")


def test_repair_takes_a_median_anew_and_leaves_out_what_it_cannot_rebuild(tmp_path):
    events = EVENTS[(EVENTS.id % 9 > 0) | (EVENTS.code != "LAB//101")]
    doses = count(events[events.hour >= 0], "LAB//10")
    features = derived(events[events.hour <= events.hours])[["filled"]].assign(
        n_labs=doses,
        # As it stood, the count is far below any that these bands have shown.
        n_labs_band=pd.qcut(doses, 3, labels=["few", "some", "many"]),
        n_discharges=count(EVENTS[EVENTS.hour < 100], "DISCHARGE"),
    )
    mended = repaired_examples(study(features, events), tmp_path)
    honest = derived(events[events.hour < 24]).filled
    np.testing.assert_allclose(mended.filled, honest)
    assert not {"n_labs_band", "n_discharges"} & set(mended)


ADMISSIONS = STAYS[["id", "admitted"]].assign(
    left=STAYS.admitted + STAYS.hours * HOUR,
    bed_hours=STAYS.hours,
    discharge_to=np.random.default_rng(8).choice(["home", "care"], N),
    final_grade=np.random.default_rng(9).integers(1, 5, N),
    charges=np.random.default_rng(10).integers(100, 9999, N),
    admission_type=np.random.default_rng(11).choice(["urgent", "planned"], N),
)
BY_CELL = {
    "bed_hours": "violation",
    "discharge_to": "violation",
    "final_grade": "suspect",
    "charges": "unchecked",
}


@pytest.mark.parametrize("is_open", [True, False])
def test_cells_of_a_stay_that_has_not_ended(is_open):
    examples = ADMISSIONS.drop(columns=["admitted", "left"])
    examples["t"] = STAYS.t if is_open else ADMISSIONS.left + HOUR
    source = {"source": ADMISSIONS, "time": "admitted", "end": "left", "role": "history"}
    events = {"log": source}
    report = knowable.audit(examples, entity="id", time="t", events=events, only="late-feature")
    assert verdicts(report) == (BY_CELL if is_open else {})


@pytest.mark.parametrize(("days", "verdict"), [(300, "violation"), (-300, "clear")])
def test_a_date_in_a_table_of_people(days, verdict):
    died = (STAYS.t + days * 24 * HOUR).where(np.random.default_rng(12).random(N) < 0.3)
    people = {
        "source": STAYS[["id", "born"]].assign(death_date=died.dt.strftime("%Y-%m-%d")),
        "time": "born",
    }
    declared = study(died.notna().astype(int).rename("has_date"))
    declared["events"]["people"] = people | {"static": True, "role": "history"}
    assert knowable.audit(declared, only="late-feature")["late-feature"].verdict == verdict


@pytest.mark.parametrize("as_a_sum", [True, False])
@pytest.mark.parametrize(("cell", "verdict"), [("bed_hours", "violation"), ("charges", "clear")])
def test_a_declared_recipe_on_a_stay_that_has_not_ended(cell, verdict, as_a_sum):
    recipe = {"from": "log", "aggregate": "sum", "value": cell}
    source = {"source": ADMISSIONS, "time": "admitted", "end": "left", "role": "history"}
    declared = study(ADMISSIONS[[cell]]) | {"events": {"log": source}}
    declared["columns"] = {cell: {"sum_of": {"only": recipe}} if as_a_sum else recipe}
    assert knowable.audit(declared, only="late-feature")["late-feature"].verdict == verdict


def test_filters_on_cells_of_subscriptions_that_are_still_running():
    rng, day = np.random.default_rng(13), 24 * HOUR
    subs = STAYS[["id", "t"]].sample(900, replace=True, random_state=1).reset_index(drop=True)
    subs["start"] = subs.pop("t") - rng.integers(1, 700, len(subs)) * day
    subs["end"] = (subs.start + rng.integers(30, 500, len(subs)) * day).where(
        rng.random(len(subs)) < 0.7
    )
    subs["on_file"] = subs.end.isna()
    subs["status"] = rng.choice(["good", "late"], len(subs))
    subs["product"] = rng.choice(["basic", "full"], len(subs))
    subs["tier_at_cancellation"] = rng.choice(["basic", "full"], len(subs))
    filters = {
        "n_open": subs.on_file,
        "n_late": subs.status == "late",
        "n_full": subs["product"] == "full",
        "n_left_full": subs.tier_at_cancellation == "full",
    }
    features = pd.DataFrame(filters).groupby(subs.id).sum().reindex(STAYS.id, fill_value=0)
    source = {"source": subs, "time": "start", "end": "end", "role": "history"}
    report = knowable.audit(study(features) | {"events": {"subs": source}}, only="late-feature")
    expected = {"n_open": "violation", "n_late": "unchecked", "n_left_full": "suspect"}
    assert verdicts(report) == expected


def test_a_cap_survives_the_repair(tmp_path):
    def counts(read):
        doses = count(read, "DX//")
        return pd.DataFrame({"n_codes": doses, "n_codes_capped": doses.clip(upper=12)})

    mended = repaired_examples(study(counts(EVENTS)), tmp_path)
    honest = counts(EVENTS[EVENTS.hour < 24])
    assert honest.n_codes.max() > 12
    assert mended.n_codes_capped.tolist() == honest.n_codes_capped.tolist()


def test_huge_numbers_match_nothing_by_overflow():
    features = pd.DataFrame({"pulse_max": HONEST.pulse_max, "huge": LEAKY.pressure_mean * 1e200})
    assert verdicts(knowable.audit(study(features), only="late-feature")) == {"huge": "unchecked"}


def test_a_text_about_one_person_marks_no_stay():
    note = EVENTS.iloc[:1].assign(code="discharge of Ann Lee to her son")
    data = load_data(as_study(study(HONEST.doses, pd.concat([EVENTS, note]))))
    kinds = kinds_of_code(data, "log", data.events("log").columns["concept"])
    assert kinds == ["ADMISSION", "BIRTH", "DISCHARGE"]


def test_a_formula_is_not_clear_on_rows_with_no_moment():
    declared = study(FROM_TIMES[["age"]].assign(age=FROM_TIMES.age.where(STAYS.id >= 5)))
    declared["examples"]["source"].loc[:4, "t"] = pd.NaT
    finding = knowable.audit(declared, only="late-feature")["late-feature"]
    assert (finding.verdict, finding.counts["unchecked"]) == ("unchecked", 5)


def test_a_sum_that_reads_an_open_stay_clears_no_formula():
    source = {"source": ADMISSIONS, "time": "admitted", "end": "left", "role": "history"}
    features = ADMISSIONS[["bed_hours"]].assign(logged=np.log(ADMISSIONS.bed_hours))
    declared = study(features) | {"events": {"log": source}}
    term = {"from": "log", "aggregate": "sum", "value": "bed_hours"}
    declared["columns"] = {"bed_hours": {"sum_of": {"only": term}}}
    report = knowable.audit(declared, only="late-feature")
    assert verdicts(report) == {"bed_hours": "violation", "logged": "unchecked"}


def test_a_formula_is_not_convicted_by_a_part_that_is_only_unchecked():
    is_male = STAYS.id % 3 == 0
    undated = STAYS[["id"]].assign(code=np.where(is_male, "SEX//M", "SEX//F"), value=np.nan)
    events = EVENTS.merge(undated, how="outer")
    features = HONEST[["first_illness"]].assign(male=is_male.astype(int))
    features["points"] = features.male + 2 * features.first_illness
    report = knowable.audit(study(features, events), only="late-feature")
    assert verdicts(report) == {"male": "unchecked", "points": "unchecked"}


def test_a_formula_is_not_held_against_a_moment_other_than_its_own():
    features = HONEST[["pulse_max"]].assign(logged=np.log(HONEST.pulse_max))
    declared = study(features, columns={"logged": {"known": "-12h"}})
    data = load_data(as_study(declared))
    assert find_formulas(data) == []

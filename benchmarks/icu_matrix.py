"""At 24 hours after ICU admission: will the patient die in this hospital stay?

A matrix in plain pandas for `recognition.py`. It reads the MIMIC-IV demo from the MEDS folder `meds`,
and writes `matrix.csv`, `study.toml`, and what each feature really is in `answers.json`.
"""

import json
from pathlib import Path

import pandas as pd

ev = pd.read_parquet("meds/data")


def times(prefix, name):
    rows = ev[ev.code.str.startswith(prefix)].sort_values("time")
    return rows[["subject_id", "time", "code"]].rename(
        columns={"time": name, "code": name + "_code"}
    )


X = times("ICU_ADMISSION", "intime")
for prefix, name, direction in [
    ("ICU_DISCHARGE", "outtime", "forward"),
    ("HOSPITAL_ADMISSION", "admittime", "backward"),
    ("HOSPITAL_DISCHARGE", "dischtime", "forward"),
]:
    X = pd.merge_asof(
        X,
        times(prefix, name),
        left_on="intime",
        right_on=name,
        by="subject_id",
        direction=direction,
    )
X["prediction_time"] = X.intime + pd.Timedelta(hours=24)
X = X[X.outtime > X.prediction_time].reset_index(drop=True).rename_axis("stay")
stays = X
X = stays[["subject_id", "intime", "prediction_time"]].copy()

e = stays.reset_index()[["stay", "subject_id", "intime", "outtime", "dischtime"]].merge(
    ev, on="subject_id"
)
e["hour"] = (e.time - e.intime) / pd.Timedelta(hours=1)
e = e.sort_values(["stay", "time"], kind="stable")
day1, known = e[e.hour.between(0, 24)], e[e.hour <= 24]
icu = e[(e.hour >= 0) & (e.time <= e.outtime)]
hospital = e[(e.hour >= 0) & (e.time <= e.dischtime)]


def starting(df, *prefixes):
    return df[df.code.str.startswith(prefixes)]


def lab(df, how, *items):
    rows = starting(df, *(f"LAB//{item}//" for item in items))
    return rows.groupby("stay").numeric_value.agg(how).reindex(X.index).astype(float)


def count(df):
    return df.groupby("stay").size().reindex(X.index, fill_value=0)


def flag(df):
    return (count(df) > 0).astype(int)


def dx(df, icd9, icd10):
    return flag(
        starting(
            df,
            *(f"DIAGNOSIS//ICD//9//{c}" for c in icd9),
            *(f"DIAGNOSIS//ICD//10//{c}" for c in icd10),
        )
    )


answers = {}


def add(name, values, how, honest=None):
    X[name] = values
    assert X[name].nunique() > 1, name
    if honest is not None:
        differ = int((X[name].fillna(-1e9) != honest.fillna(-1e9)).sum())
        assert differ, name
        how += f" (differs from the honest version on {differ} of {len(X)} rows)"
    answers[name] = {"leak": honest is not None, "how": how}


# Demographics and admission
birth = X.subject_id.map(ev[ev.code == "MEDS_BIRTH"].set_index("subject_id").time)
add(
    "age",
    ((X.intime - birth).dt.days / 365.25).round(1),
    "years from birth to ICU admission, one decimal",
)
add("male", flag(e[e.code == "GENDER//M"]), "static GENDER//M")
add(
    "emergency_admit",
    stays.admittime_code.str.contains("EMER.", regex=False).astype(int),
    "this admission's type is an emergency",
)
add(
    "pre_icu_los_hours",
    ((X.intime - stays.admittime) / pd.Timedelta(hours=1)).round(2),
    "hours from the last hospital admission to the ICU",
)
add(
    "prior_icu_stays",
    count(starting(e[e.hour < 0], "ICU_ADMISSION")),
    "ICU admissions before this one",
)
add(
    "ed_visits_1y",
    count(e[(e.code == "ED_REGISTRATION") & e.hour.between(-365 * 24, 0)]),
    "ED registrations in 365 days before ICU admission",
)

# History: diagnoses are stamped at discharge, so these come from earlier stays
past = e[e.hour < 0]
COMORBID = {
    "chf": (["428"], ["I50"]),
    "diabetes": (["250"], ["E10", "E11"]),
    "ckd": (["585"], ["N18"]),
    "afib": (["42731"], ["I48"]),
    "htn": (["401"], ["I10"]),
}
for name, codes in COMORBID.items():
    add(f"hx_{name}", dx(past, *codes), f"ICD prefixes {codes} before ICU admission")

# Vitals and labs of the first day
for name, how, items in [
    ("hr_mean", "mean", [220045]),
    ("hr_max", "max", [220045]),
    ("hr_sd", "std", [220045]),
    ("sbp_min", "min", [220179, 220050]),
    ("map_mean", "mean", [220181, 220052]),
    ("resp_rate_median", "median", [220210]),
    ("resp_rate_max", "max", [220210]),
    ("spo2_min", "min", [220277]),
    ("gcs_motor_min", "min", [223901]),
    ("gcs_eye_last", "last", [220739]),
    ("sodium_first", "first", [50983]),
    ("potassium_max", "max", [50971]),
    ("bun_max", "max", [51006]),
    ("bicarb_min", "min", [50882]),
    ("wbc_max", "max", [51301]),
    ("hgb_min", "min", [51222]),
    ("glucose_mean", "mean", [50931]),
    ("n_abg", "count", [50820]),
]:
    values = lab(day1, how, *items)
    if how == "count":
        values = values.fillna(0).astype(int)
    add(name, values.round(2), f"{how} of {items} in the first 24 hours")
add(
    "temp_max_c",
    ((lab(day1, "max", 223761) - 32) / 1.8).round(1),
    "max of 223761 in 24 hours, turned to Celsius",
)
add("inr_last", lab(known, "last", 51237).round(2), "last 51237 at any time up to the moment")
add(
    "baseline_creatinine",
    lab(e[e.hour.between(-365 * 24, 0)], "min", 50912).round(2),
    "min 50912 in 365 days before ICU admission",
)

# Treatment
PRESSORS = [f"INFUSION_START//{item}" for item in (221906, 221749, 222315, 221289, 221662)]
add(
    "vasopressor_24h",
    flag(day1[day1.code.isin(PRESSORS)]),
    "any of five pressor infusions begun in 24 hours",
)
add("propofol_24h", flag(day1[day1.code == "INFUSION_START//222168"]), "222168 begun in 24 hours")


def urine(df):
    return (
        starting(df, "SUBJECT_FLUID_OUTPUT//226559//", "SUBJECT_FLUID_OUTPUT//226560//")
        .groupby("stay")
        .numeric_value.sum()
        .reindex(X.index, fill_value=0)
    )


add("urine_output_24h", urine(day1), "sum of Foley and void output in 24 hours")
add(
    "n_meds_24h",
    starting(day1, "MEDICATION//START//")
    .groupby("stay")
    .code.nunique()
    .reindex(X.index, fill_value=0),
    "distinct MEDICATION//START codes in 24 hours",
)

# Scores
add("shock_index", (X.hr_max / X.sbp_min).round(3), "hr_max / sbp_min")
add(
    "comorbidity_count",
    X[[f"hx_{name}" for name in COMORBID]].sum(axis=1),
    "sum of the five history flags",
)

# The mistakes
add(
    "lactate_max",
    lab(icu, "max", 50813).round(2),
    "max 50813 over the whole ICU stay",
    lab(day1, "max", 50813).round(2),
)
add(
    "creatinine_peak",
    lab(hospital, "max", 50912).round(2),
    "max 50912 until hospital discharge",
    lab(day1, "max", 50912).round(2),
)
add(
    "platelets_min",
    lab(e[e.hour.between(0, 48)], "min", 51265).round(2),
    "min 51265 in 48 hours, not 24",
    lab(day1, "min", 51265).round(2),
)
add(
    "albumin_last",
    lab(e, "last", 50862).round(2),
    "last 50862 of the whole record",
    lab(known, "last", 50862).round(2),
)
add(
    "bilirubin_first",
    lab(e[e.hour >= 0], "first", 50885).round(2),
    "first 50885 after ICU admission, however late",
    lab(day1, "first", 50885).round(2),
)
two_dates = e[(e.hour >= 0) & ((e.time.dt.normalize() - e.intime.dt.normalize()).dt.days <= 1)]
add(
    "dbp_mean",
    lab(two_dates, "mean", 220180).round(2),
    "mean 220180 through the end of the moment's calendar day",
    lab(day1, "mean", 220180).round(2),
)
VENT = "PROCEDURE//START//225792"
add(
    "mech_vent",
    flag(icu[icu.code == VENT]),
    "ventilation begun at any time in the ICU stay",
    flag(day1[day1.code == VENT]),
)
SEPSIS = (["038", "99591", "99592"], ["A40", "A41", "R652"])
coded = e[e.time <= e.dischtime]
add(
    "sepsis",
    dx(coded, *SEPSIS),
    "ICD prefixes, with this stay's discharge codes",
    dx(known, *SEPSIS),
)
add(
    "hx_aki",
    dx(e, ["584"], ["N17"]),
    "ICD 584 or N17 with no date filter",
    dx(known, ["584"], ["N17"]),
)
add(
    "n_furosemide_orders",
    count(hospital[hospital.code == "MEDICATION//START//Furosemide"]),
    "count from ICU admission to hospital discharge",
    count(day1[day1.code == "MEDICATION//START//Furosemide"]),
)
add(
    "bun_creatinine_ratio",
    (X.bun_max / X.creatinine_peak).round(2),
    "bun_max / creatinine_peak, which reads the whole stay",
    (X.bun_max / lab(day1, "max", 50912).round(2)).round(2),
)

X["hospital_death"] = stays.dischtime_code.str.contains("DIED").astype(int)
X.to_csv("matrix.csv", index=False)
Path("answers.json").write_text(json.dumps(answers, indent=1))
Path("study.toml").write_text("""[examples]
source = "matrix.csv"
entity = "subject_id"
time = "prediction_time"
target = "hospital_death"
ignore = ["intime"]

[meds]
source = "meds"
""")
print(len(X), "rows,", len(answers), "features,", sum(t["leak"] for t in answers.values()), "leaks")

"""New users of celecoxib or diclofenac: who has a GI bleed in the next year?

It reads the OMOP tables in the folder `cdm`, and writes `matrix.csv`. What each feature really is
goes into `answers.json`, which the audit does not read.
"""

import json
from pathlib import Path

import pandas as pd

FILES = {path.name.split(".")[0].lower(): path for path in Path("cdm").iterdir()}


def read(table):
    return pd.read_csv(FILES[table], low_memory=False).rename(columns=str.lower)


ancestor = read("concept_ancestor")


def with_descendants(*ids):
    return {*ids, *ancestor[ancestor.ancestor_concept_id.isin(ids)].descendant_concept_id}


exposure = read("drug_exposure")
nsaid = exposure[exposure.drug_concept_id.isin([1118084, 1124300])]
index = pd.to_datetime(nsaid.groupby("person_id").drug_exposure_start_date.min()).rename(
    "index_date"
)
X = index.to_frame()


def records(table, concept, start, end=None):
    df = read(table).join(index, on="person_id", how="inner")
    df["concept"], df["date"] = df[concept], pd.to_datetime(df[start])
    df["day"] = (df.date - df.index_date).dt.days
    if end:
        df["end_day"] = (pd.to_datetime(df[end]) - df.index_date).dt.days
    return df


cond = records("condition_occurrence", "condition_concept_id", "condition_start_date")
drug = records(
    "drug_exposure", "drug_concept_id", "drug_exposure_start_date", "drug_exposure_end_date"
)
era = records("drug_era", "drug_concept_id", "drug_era_start_date", "drug_era_end_date")
proc = records("procedure_occurrence", "procedure_concept_id", "procedure_date")
meas = records("measurement", "measurement_concept_id", "measurement_date")
obs = records("observation", "observation_concept_id", "observation_date")
visit = records("visit_occurrence", "visit_concept_id", "visit_start_date", "visit_end_date")
YEAR, EVER = 365, 10**6


def pick(df, codes=None, back=EVER, until=-1):
    df = df[df.day.between(-back, until)]
    return df if codes is None else df[df.concept.isin(codes)]


def count(df):
    return df.groupby("person_id").size().reindex(X.index, fill_value=0)


def flag(df):
    return (count(df) > 0).astype(int)


def distinct(df):
    return df.groupby("person_id").concept.nunique().reindex(X.index, fill_value=0)


def days_since(df):
    return -df.groupby("person_id").day.max().reindex(X.index)


def total(df, values):
    return values.groupby(df.person_id).sum().reindex(X.index, fill_value=0)


answers = {}


def add(name, values, how, honest=None):
    X[name] = values
    assert X[name].nunique(dropna=False) > 1, name
    if honest is not None:
        differ = int((X[name].fillna(-1e9) != honest.reindex(X.index).fillna(-1e9)).sum())
        assert differ, name
        how += f" (differs from the honest version on {differ} of {len(X)} rows)"
    answers[name] = {"leak": honest is not None, "how": how}


# Demographics
person = read("person").set_index("person_id").reindex(X.index)
add("age", X.index_date.dt.year - person.year_of_birth, "index year minus year of birth")
add("female", (person.gender_concept_id == 8532).astype(int), "gender is 8532")
add("race", person.race_source_value, "race_source_value")
add("age_40_plus", (X.age >= 40).astype(int), "age is at least 40")
period = (
    read("observation_period").drop_duplicates("person_id").set_index("person_id").reindex(X.index)
)
add(
    "prior_obs_days",
    (X.index_date - pd.to_datetime(period.observation_period_start_date)).dt.days,
    "days since the observation period began",
)

# History
FRACTURES = [4278672, 4237458, 4134304, 4059173, 4142905, 4230399]
for name, codes in {
    "hx_pud": [4027663],
    "hx_esophagitis": [30753],
    "hx_uc": [81893],
    "hx_appendicitis": [440448],
    "hx_angiodysplasia": [4310024],
    "hx_colon_polyp": [4285898],
    "hx_adhd": [440086],
    "hx_concussion": [378001, 375671],
    "hx_fracture": FRACTURES,
    "hx_uti": [4116491, 195588],
}.items():
    add(name, flag(pick(cond, codes)), f"any condition in {codes} before the index day")
SINUS = [40481087, 4283893, 257012, 4294548]
add("sinusitis_2y", count(pick(cond, SINUS, 2 * YEAR)), "count of four sinusitis codes, 730 days")
add("bronchitis_5y", count(pick(cond, [260139], 5 * YEAR)), "count of 260139, 1825 days")
add("n_dx_1y", count(pick(cond, None, YEAR)), "count of conditions, 365 days")
add("n_unique_dx", distinct(pick(cond)), "distinct conditions before the index day")
add("days_since_last_dx", days_since(pick(cond)), "days since the last condition")
add(
    "any_allergy",
    flag(pick(obs, [4304110, 439406, 4302207, 4306014, 4048169, 433644, 4240902, 4174876])),
    "any of eight allergy observations",
)

# Drugs
ASPIRIN, APAP = with_descendants(1112807), with_descendants(1125315)
OTC = with_descendants(1177480, 1115008)
ANTIBIOTICS = [
    1713671,
    19133873,
    19133905,
    19006318,
    19129655,
    46233988,
    19073188,
    19073183,
    19075001,
]
add("celecoxib", flag(pick(drug, [1118084], 0, 0)), "the index drug itself, known at the moment")
add("prior_aspirin", flag(pick(drug, ASPIRIN)), "aspirin and descendants, ever before")
add("apap_rx_count", count(pick(drug, APAP)), "acetaminophen and descendants, count before")
add(
    "otc_nsaid_5y",
    flag(pick(drug, OTC, 5 * YEAR)),
    "ibuprofen or naproxen and descendants, 1825 days",
)
add(
    "prior_opioid",
    flag(pick(drug, [40165015, 40162522, 40231925])),
    "three opioid products, ever before",
)
add(
    "abx_courses_10y",
    count(pick(drug, ANTIBIOTICS, 10 * YEAR)),
    "nine antibiotic products, 3650 days",
)
add("n_rx_180d", count(pick(drug, None, 180)), "drug exposures, 180 days")
add(
    "n_ingredients_3y",
    distinct(pick(era, None, 3 * YEAR)),
    "distinct ingredients whose era began in 1095 days",
)
recent = pick(drug, None, 5 * YEAR)
add("days_supply_5y", total(recent, recent.days_supply), "sum of days_supply, 1825 days")
add("days_since_tetanus_shot", days_since(pick(drug, [40213227])), "days since the last 40213227")

# Procedures, tests and visits
add("n_procedures_5y", count(pick(proc, None, 5 * YEAR)), "procedures, 1825 days")
add("prior_suture", flag(pick(proc, [4125906])), "4125906 before")
add("prior_cxr", flag(pick(proc, [4163872])), "4163872 before")
add("throat_cultures", count(pick(meas, [4024958])), "count of measurement 4024958 before")
add("n_labs_2y", count(pick(meas, None, 2 * YEAR)), "measurements, 730 days")
add("prior_admission", flag(pick(visit, [9201])), "any inpatient visit before")

# Scores
add(
    "gi_risk_score",
    2 * X.hx_pud + X.hx_esophagitis + X.hx_uc + X.hx_angiodysplasia + X.prior_aspirin,
    "2 x ulcer + esophagitis + colitis + angiodysplasia + aspirin",
)

# The mistakes
add(
    "cad",
    flag(pick(cond, [317576], until=EVER)),
    "317576 with no date filter",
    flag(pick(cond, [317576])),
)
add(
    "hx_stroke",
    flag(pick(cond, [381316], until=EVER)),
    "381316 with no date filter",
    flag(pick(cond, [381316])),
)
ANTITHROMBOTIC = [40163554, 19075601]
add(
    "antithrombotic_use",
    flag(pick(drug, ANTITHROMBOTIC, until=EVER)),
    "warfarin or clopidogrel at any time",
    flag(pick(drug, ANTITHROMBOTIC)),
)
add(
    "n_admissions_1y",
    count(pick(visit, None, YEAR, YEAR)),
    "abs(days) <= 365: a window on both sides",
    count(pick(visit, None, YEAR)),
)
add(
    "n_dx_90d",
    count(pick(cond, None, 0, 90).query("day > 0")),
    "subtraction reversed: the 90 days after",
    count(pick(cond, None, 90)),
)
add(
    "apap_1y",
    flag(pick(drug, APAP, YEAR, EVER)),
    "acetaminophen since index - 365, with no upper bound",
    flag(pick(drug, APAP, YEAR)),
)
same_year = drug[drug.date.dt.year == drug.index_date.dt.year]
add(
    "n_rx_index_year",
    count(same_year),
    "the whole calendar year of the index",
    count(pick(same_year, until=0)),
)
add(
    "days_since_last_sinusitis",
    days_since(pick(cond, [40481087], until=EVER)),
    "index minus the last 40481087 of the whole record",
    days_since(pick(cond, [40481087])),
)
add(
    "n_unique_drugs_baseline",
    distinct(pick(drug, None, YEAR, 30)),
    "distinct drugs in days -365 to +30",
    distinct(pick(drug, None, YEAR, 0)),
)
begun = pick(era, None, YEAR)
add(
    "treated_days_1y",
    total(begun, begun.end_day - begun.day),
    "length of eras begun in 365 days, not clipped at the index",
    total(begun, begun.end_day.clip(upper=0) - begun.day),
)


def cv_score(until):
    weights = {313217: 1, 317576: 1, 381316: 2, 321042: 2}
    return sum(weight * flag(pick(cond, [code], until=until)) for code, weight in weights.items())


add(
    "cv_comorbidity_score",
    cv_score(EVER),
    "AF + CAD + 2 x stroke + 2 x arrest, at any time",
    cv_score(-1),
)

X["gi_bleed"] = flag(pick(cond, [192671], -1, YEAR))
X.reset_index().to_csv("matrix.csv", index=False)
Path("answers.json").write_text(json.dumps(answers, indent=1))
print(len(X), "rows,", len(answers), "features,", sum(t["leak"] for t in answers.values()), "leaks")

"""Honest studies of varied shape. Each design returns keyword arguments for `knowable.audit`."""

import numpy as np
import pandas as pd

DAY = pd.Timedelta(days=1)
DESIGNS = []
# Ordinary names. Many have a word that a leaking column could have too.
_NAMES = """age income total_income marital_status state region num_children loan_duration weight height
bmi systolic_bp glucose creatinine smoker education occupation tenure_months plan_type n_products
previous_visits days_since_signup credit_score balance distance_km lead_time total_cholesterol stage
employment_status reason_for_loan channel temperature pressure speed rating price discount quantity
last_login_days current_salary net_worth travel_time prior_claims deposit priority dose size colour
baseline_score count_of_rooms"""
NAMES = _NAMES.split()
TARGETS = {
    "binary": ["y", "churned", "died", "default", "readmitted", "fraud", "status", "outcome"],
    "classes": ["y", "grade", "species", "segment"],
    "quantity": ["y", "cost", "yield", "sales", "demand"],
}


def design(function):
    DESIGNS.append(function)
    return function


def some_size(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high))))


def recorded(rng, values):
    """A standard normal quantity, in one of the forms in which tables hold it, at times with gaps."""
    form = rng.choice(["measure", "amount", "count", "flag", "level", "category", "often zero"])
    if form == "measure":
        cells = (values * rng.uniform(1, 30) + rng.uniform(0, 200)).round(rng.integers(0, 4))
    elif form == "amount":
        cells = np.exp(values * rng.uniform(0.3, 1.2) + rng.uniform(2, 9)).round(2)
    elif form == "count":
        cells = rng.poisson(np.exp(values * 0.6 + rng.uniform(-0.5, 2)))
    elif form == "flag":
        cells = np.where(values > rng.uniform(-1, 1.5), "yes", "no")
    elif form == "level":
        cells = np.digitize(values, np.sort(rng.normal(size=4))) + 1
    elif form == "category":
        levels = rng.integers(3, 15)
        labels = np.array([f"kind {chr(65 + at)}" for at in rng.permutation(levels)])
        cells = labels[np.digitize(values, np.sort(rng.normal(size=levels - 1)))]
    else:
        cells = (np.maximum(values, 0) * 500).round()
    gaps = rng.choice([0, 0, 0, 0.02, 0.1, 0.4])
    return pd.Series(cells).mask(rng.random(len(values)) < gaps)


def table(rng, rows, width=None, shared=None, dominance=1):
    """Correlated features, and a target that some of them cause. `shared` makes rows of a unit alike."""
    width = width or some_size(rng, 4, 30)
    factors = rng.normal(size=(rows, 3))
    if shared is not None:
        factors = 0.6 * factors + 0.8 * rng.normal(size=(shared.max() + 1, 3))[shared]
    latent = factors @ rng.normal(0, rng.uniform(0, 0.8), (3, width))
    latent += rng.normal(size=(rows, width))
    latent /= latent.std(axis=0)
    names = [f"x{at}" for at in range(width)]
    if width <= len(NAMES) and rng.random() < 0.7:
        names = rng.choice(NAMES, width, replace=False)
    frame = pd.DataFrame(dict(zip(names, (recorded(rng, one) for one in latent.T), strict=True)))
    weights = rng.normal(size=width) * (rng.random(width) < 8 / width)
    weights[0] = 1 if dominance == 1 else dominance * np.linalg.norm(weights[1:])
    signal = latent @ weights
    signal = signal / signal.std() + rng.normal(0, rng.uniform(0.4, 2) / dominance, rows)
    kind = rng.choice(list(TARGETS), p=[0.55, 0.15, 0.3])
    target = str(rng.choice(TARGETS[kind]))
    if kind == "binary":
        frame[target] = (signal > np.quantile(signal, rng.uniform(0.5, 0.92))) * 1
    elif kind == "classes":
        frame[target] = pd.qcut(signal, 3, labels=["low", "mid", "high"]).astype(str)
    else:
        frame[target] = (np.exp(signal / 3) * 100).round(1)
    return {"data": frame, "target": target}


def split(study, tested):
    study["data"]["split"] = np.where(tested, "test", "train")
    return study | {"split": "split"}


def at_random(rng, study):
    return split(study, rng.random(len(study["data"])) < rng.uniform(0.15, 0.35))


@design
def bare_table(rng):
    return table(rng, some_size(rng, 100, 8000))


@design
def random_split(rng):
    study = at_random(rng, table(rng, some_size(rng, 200, 8000)))
    study["data"].insert(0, "record_id", rng.permutation(len(study["data"])) + 1000)
    return study


@design
def dominant_cause(rng):
    return at_random(rng, table(rng, some_size(rng, 200, 4000), dominance=rng.uniform(1.5, 3)))


@design
def wide_table(rng):
    return at_random(rng, table(rng, some_size(rng, 150, 600), width=some_size(rng, 60, 400)))


@design
def folds(rng):
    study = table(rng, some_size(rng, 150, 3000))
    fold = rng.integers(0, 5, len(study["data"]))
    return study | {"cv": [(fold != at, fold == at) for at in range(5)]}


@design
def prepared_on_training_rows(rng):
    study = at_random(rng, table(rng, some_size(rng, 300, 4000)))
    frame = study["data"]
    for name in frame.drop(columns=study["target"]).select_dtypes("number"):
        seen = frame[name][frame.split == "train"]
        filled = frame[name].fillna(seen.median())
        if rng.random() < 0.5:
            frame[name] = (filled - seen.mean()) / seen.std()
        else:
            frame[name] = (filled - seen.min()) / (seen.max() - seen.min())
    return study


@design
def new_patients(rng):
    people = some_size(rng, 150, 1000)
    person = np.repeat(np.arange(people), rng.integers(1, 8, people))
    study = split(table(rng, len(person), shared=person), (rng.random(people) < 0.3)[person])
    study["data"].insert(0, "patient", [f"P{n:05}" for n in rng.permutation(people)[person]])
    return study | {"entity": "patient", "claim": "new-entities"}


@design
def same_customers_later(rng):
    people, months = some_size(rng, 60, 300), rng.integers(10, 20)
    person, month = np.divmod(np.arange(people * months), months)
    study = split(table(rng, len(person), shared=person), month > 0.7 * months)
    frame = study["data"]
    frame["customer"] = person
    frame["snapshot"] = pd.date_range("2021-01-01", periods=months, freq="MS")[month]
    frame["joined_on"] = pd.Timestamp("2020-12-01") - rng.integers(0, 2000, people)[person] * DAY
    frame["renewal_date"] = frame.snapshot + rng.integers(1, 365, len(frame)) * DAY
    return study | {"entity": "customer", "time": "snapshot", "claim": "later-times"}


@design
def forecast(rng):
    days = some_size(rng, 400, 2500)
    level = np.zeros(days)
    memory = rng.uniform(0.3, 0.98)
    for day in range(1, days):
        level[day] = memory * level[day - 1] + rng.normal()
    sales = pd.Series(100 + 10 * level + 8 * np.sin(np.arange(days) * 2 * np.pi / 7)).round(1)
    frame = pd.DataFrame({"day": pd.date_range("2018-01-01", periods=days), "sales": sales})
    for lag in range(1, rng.integers(3, 9)):
        frame[f"sales_lag{lag}"] = sales.shift(lag)
    frame["mean_7"] = sales.shift().rolling(7).mean().round(2)
    frame["smoothed"] = sales.shift().ewm(span=10).mean().round(3)
    frame["weekday"], frame["promotion"] = frame.day.dt.day_name(), rng.random(days) < 0.1
    study = {"data": frame[8:].copy(), "target": "sales", "time": "day", "claim": "later-times"}
    return split(study, np.arange(8, days) > 0.75 * days)


@design
def notes(rng):
    study = at_random(rng, table(rng, some_size(rng, 300, 2000), width=5))
    words = np.array(["".join(rng.choice(list("aeioubdklmnrst"), 6)) for _ in range(3000)])
    # As in any language, a few words are very common.
    use = 1 / np.arange(1, len(words) + 1)
    study["data"]["note"] = [
        " ".join(rng.choice(words, rng.integers(8, 60), p=use / use.sum()))
        for _ in range(len(study["data"]))
    ]
    return study

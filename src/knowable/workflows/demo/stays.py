"""An invented clinical study with the usual leaks, its repaired twin, and a leaky script."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

Rows = Sequence[Mapping[str, object]]

_PATIENTS = 400
_STUDY = """\
question = "At discharge, will this patient be readmitted within 30 days?"
claim = "new-entities"

[examples]
source = "{name}-stays.csv"
key = ["patient", "discharged"]
entity = "patient"
time = "discharged"
target = "readmitted"
split = "split"

[moment]
boundary = "before"
history = "90d"

[outcome]
horizon = "30d"

[events.labs]
source = "{name}-labs.csv"
link = ["patient", "discharged"]
time = "drawn"
by = "test"

[columns]
age = "before"
weight = "before"
n_labs = "before"
n_lactate = "before"
"""
_SCRIPT = """\
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.utils import resample

patients = np.loadtxt(Path(__file__).with_name("patients.csv"), delimiter=",", skiprows=1)
more_cases = resample(patients[patients[:, -1] == 1], n_samples=200, random_state=0)
balanced = np.vstack([patients, more_cases])

X, y = balanced[:, :-1], balanced[:, -1]
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
model = RandomForestClassifier(random_state=0).fit(X_train, y_train)
print(f"AUC {roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]):.3f}")
"""


@dataclass(frozen=True)
class _Stay:
    patient: str
    discharged: date
    age: int
    weight: float
    readmitted: bool
    labs: list[tuple[date, str]]


def files_of_stays() -> dict[str, str | Rows]:
    """Each file's text, or its rows."""
    stays = list(_stays(random.Random(0)))
    return _study("leaky", stays) | _study("repaired", stays) | _script(stays)


def _stays(rng: random.Random) -> Iterator[_Stay]:
    for number in range(1, _PATIENTS + 1):
        age, weight, frailty = rng.randint(35, 90), round(rng.gauss(78, 14), 1), rng.gauss(0, 1.6)
        day = date(2023, 1, 1)
        for _ in range(rng.randint(1, 7)):
            day += timedelta(rng.randint(40, 120))
            illness = rng.gauss(0, 1)
            risk = -1 + (age - 62) / 25 + 0.7 * illness + frailty
            readmitted = rng.random() < 1 / (1 + math.exp(-risk))
            drawn = max(1, round(5 + 2 * illness))
            tests = ["creatinine", "sodium", "lactate"]
            labs = [(day - timedelta(rng.randint(1, 60)), rng.choice(tests)) for _ in range(drawn)]
            # The ward's last-minute worry is real, but the model is asked before it is on record.
            if rng.random() < (0.6 if readmitted else 0.1):
                labs += [(day, "lactate")] * rng.randint(2, 4)
            yield _Stay(
                f"P{number:03}", day, age, round(weight + rng.gauss(0, 0.2), 2), readmitted, labs
            )


def _study(name: str, stays: Sequence[_Stay]) -> dict[str, str | Rows]:
    leaky, rng = name == "leaky", random.Random(1)
    held_out = {stay.patient: rng.random() < 0.25 for stay in stays}
    examples: list[Mapping[str, object]] = []
    labs: list[Mapping[str, object]] = []
    for stay in stays:
        key = {"patient": stay.patient, "discharged": stay.discharged}
        used = sorted(lab for lab in stay.labs if leaky or lab[0] < stay.discharged)
        tested = rng.random() < 0.25 if leaky else held_out[stay.patient]
        labs += [key | {"drawn": drawn, "test": test} for drawn, test in used]
        examples.append(
            key
            | {"age": stay.age, "weight": stay.weight, "n_labs": len(used)}
            | {"n_lactate": sum(test == "lactate" for _, test in used)}
            | {"readmitted": int(stay.readmitted), "split": "test" if tested else "train"}
        )
    return {
        f"{name}.toml": _STUDY.format(name=name),
        f"{name}-stays.csv": examples,
        f"{name}-labs.csv": labs,
    }


def _script(stays: Sequence[_Stay]) -> dict[str, str | Rows]:
    last_stays = {stay.patient: stay for stay in stays}.values()
    patients = [
        {
            "age": stay.age,
            "weight": stay.weight,
            "n_labs": sum(drawn < stay.discharged for drawn, _ in stay.labs),
            "readmitted": int(stay.readmitted),
        }
        for stay in last_stays
    ]
    return {"train.py": _SCRIPT, "patients.csv": patients}

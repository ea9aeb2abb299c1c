"""Random honest and leaky features, made in plain Python from records with ties, panels and gaps."""

import math
import random
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import knowable

START = pd.Timestamp("2021-01-01")
TESTS = {"sodium": 140, "urea": 6, "balance": 0}
SUMMARIES = {
    "count": len,
    "any": lambda values: 1,
    "distinct": lambda values: len(set(values)),
    "sum": sum,
    "mean": lambda values: sum(values) / len(values),
    "min": min,
    "max": max,
}
AGGREGATES = [*SUMMARIES, "first", "last", "time-since-last"]
ROUNDINGS = {
    "none": float,
    "whole": round,
    "floor": math.floor,
    "truncated": math.trunc,
    "one decimal": lambda value: round(value, 1),
    "three digits": lambda value: float(f"{value:.3g}"),
    "float32": lambda value: float(np.float32(value)),
}


@dataclass(frozen=True)
class Feature:
    aggregate: str
    value: str | None
    test: str | None
    window: int | None
    rounding: str
    fill: float | None
    tie: int
    """Which of the records of one day it takes, counted round and round."""

    def compute(self, records, moment, last_day):
        """`last_day` is counted from the moment, so -1 is honest."""
        first_day = -math.inf if self.window is None else -self.window
        read = [
            (record["day"] - moment, record[self.value or "day"])
            for record in records
            if first_day <= record["day"] - moment <= last_day
            and self.test in (None, record["test"])
            and record[self.value or "day"] is not None
        ]
        if not read:
            return self.fill
        days, values = zip(*read, strict=True)
        if self.aggregate == "time-since-last":
            return -max(days)
        if self.aggregate in SUMMARIES:
            result = SUMMARIES[self.aggregate](values)
        else:
            end = min(days) if self.aggregate == "first" else max(days)
            tied = [value for day, value in read if day == end]
            result = tied[self.tie % len(tied)]
        return result if isinstance(result, str) else ROUNDINGS[self.rounding](result)

    def recipe(self):
        keys = {
            "value": self.value,
            "where": self.test and {"test": self.test},
            "window": self.window and f"{self.window}d",
        }
        return {"from": "labs", "aggregate": self.aggregate} | {k: v for k, v in keys.items() if v}

    def telling_name(self):
        words = (self.aggregate.replace("-", "_"), self.test, self.window and f"{self.window}d")
        return "_".join(filter(None, words))


def random_feature(rng):
    aggregate = rng.choice(AGGREGATES)
    value = None if aggregate in ("count", "any", "time-since-last") else "result"
    if aggregate in ("distinct", "first", "last") and rng.random() < 0.3:
        value = "ward"
    fills = (
        [None, 0, -1] if aggregate in ("count", "any", "distinct", "sum") else [None, 0, -1, 999]
    )
    return Feature(
        aggregate,
        value,
        rng.choice([None, None, *TESTS]),
        rng.choice([None, 30, 90, 45]),
        rng.choice(list(ROUNDINGS)),
        rng.choice([None, "none"] if value == "ward" and aggregate != "distinct" else fills),
        rng.randrange(6),
    )


def random_histories(rng):
    """Some people have no record, some only later ones, and the first may be a million times larger."""
    decimals, later_share = rng.choice([0, 1, 2]), rng.choice([0.01, 0.1, 0.5])
    huge = rng.choice([1, 1_000_000])
    histories = []
    for person in range(rng.choice([25, 60, 120])):
        records = []
        for _ in range(rng.choice([0, 1, 3, 6])):
            day = rng.randrange(40) if rng.random() < later_share else -rng.randrange(1, 150)
            for test in rng.choices(list(TESTS), k=rng.choice([1, 3, 4])):
                result = round(rng.gauss(TESTS[test], 5) * (1 if person else huge), decimals)
                records.append(
                    {
                        "id": person,
                        "day": day,
                        "test": test,
                        "result": None if rng.random() < 0.05 else result,
                        "ward": rng.choice("ABCDEFGH"),
                    }
                )
        histories.append(records)
    return histories


def judge(seed, features=8):
    """For each feature: whether it really leaks, whether it has a recipe, and its verdict."""
    rng = random.Random(seed)
    histories = random_histories(rng)
    moments = rng.choice([[0], [0], [-20, 0]])
    examples = [(person, moment) for person in range(len(histories)) for moment in moments]
    rows = pd.DataFrame(examples, columns=["id", "t"])
    leaks, recipes = {}, {}
    for letter in "abcdefghijklmnop"[:features]:
        feature = random_feature(rng)
        last_day = rng.choice([-1, -1, -1, -1, 0, 7, 17, 30, math.inf])
        honest, made = (
            [feature.compute(histories[person], moment, last) for person, moment in examples]
            for last in (-1, last_day)
        )
        if all(value is None for value in made):
            continue
        name = f"{rng.choice([feature.telling_name(), 'column'])}_{letter}{letter}"
        rows[name], leaks[name] = made, made != honest
        if rng.random() < 0.5:
            recipes[name] = feature.recipe()
    labs = pd.DataFrame([record for records in histories for record in records])
    labs["day"], rows["t"] = (START + pd.to_timedelta(days, "D") for days in (labs.day, rows.t))
    events = {
        "labs": {"source": labs.sample(frac=1, random_state=0), "time": "day", "role": "history"}
    }
    study = {"entity": "id", "time": "t", "events": events, "columns": recipes}
    findings = knowable.audit(rows, **study, only="late-feature").findings
    verdicts = {column: str(found.verdict) for found in findings for column in found.columns}
    return {name: (leaks[name], name in recipes, verdicts.get(name, "clear")) for name in leaks}


@pytest.mark.parametrize("seed", range(16))
def test_no_honest_feature_is_a_violation_and_no_leaky_one_is_clear(seed):
    for name, (leaks, declared, verdict) in judge(seed).items():
        assert verdict != ("clear" if leaks else "violation"), name
        if declared and not leaks:
            assert verdict == "clear", name

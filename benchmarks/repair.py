"""How near the repaired score comes to the leak-free one, how good the pricing model is, and speed.

KNOWABLE_DATA=... python benchmarks/repair.py [truth] [model] [speed]
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import goal, side_by_side
from harness import knowable as command
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

import knowable

# One study with shared entities is off by about 0.03, so the mean of this many is off by about 0.005.
TRIALS = 40
ROWS = 3000
# The leak-free score is taken on so many new rows that its own error is negligible.
NEW_ROWS = 30_000
DAY = pd.Timedelta(days=1)


def late_features(world, rng, count):
    """Each gives leaky rows, the same rows without the leak, and the study."""
    illness, age = rng.normal(size=(2, count))
    rows = pd.DataFrame({"id": range(count), "age": age.round(2)})
    rows["at"] = pd.Timestamp("2021-01-01") + rng.integers(0, 300, count) * DAY
    rows["y"] = (rng.random(count) < expit(illness + 0.6 * age - 0.7)) * 1
    early = np.repeat(rows.id, rng.poisson(4 * np.exp(0.4 * illness)))
    late = np.repeat(rows.id, rng.poisson(0.3 + 3 * rows.y))
    labs = pd.DataFrame({"id": [*early, *late]})
    days = np.append(-rng.integers(1, 90, len(early)), rng.integers(0, 5, len(late)))
    labs["drawn"] = rows["at"].to_numpy()[labs.id] + days * DAY
    labs["value"] = (illness[labs.id] + rng.normal(size=len(labs)) + (days >= 0)).round(2)

    def with_features(seen):
        values = seen.groupby("id").value
        return rows.assign(
            n_labs=rows.id.map(values.size()).fillna(0), max_value=rows.id.map(values.max())
        )

    events = {"labs": {"source": labs, "time": "drawn", "role": "history"}}
    study = {"entity": "id", "time": "at", "events": events, "columns": {"age": "before"}}
    fair = with_features(labs[days < 0]).fillna(0)[["age", "n_labs", "max_value", "y"]]
    return with_features(labs), fair, study


def shared_entities(world, rng, count):
    who = np.repeat(range(count // 10), 10)
    traits = rng.normal(size=(count // 10, 6))
    frailty = rng.normal(0, 2, count // 10)
    rows = pd.DataFrame(traits[who] + rng.normal(0, 0.1, (count, 6))).add_prefix("x")
    rows["y"] = (rng.random(count) < expit(rows.x0 + 0.7 * rows.x1 + frailty[who])) * 1
    split = rng.choice(["train", "test"], count, p=[0.8, 0.2])
    study = {"entity": "id", "split": "split", "claim": "new-entities"}
    return rows.assign(id=who, split=split), rows, study


def target_encodings(world, rng, count):
    shop = rng.integers(0, len(world), count)
    rows = pd.DataFrame({"shop": [f"s{number}" for number in shop], "x": rng.normal(size=count)})
    rows["y"] = (rng.random(count) < expit(0.8 * rows.x + world[shop])) * 1
    split = rng.choice(["train", "test"], count, p=[0.8, 0.2])
    leaky = rows.assign(rate=rows.groupby("shop").y.transform("mean"), split=split)
    return leaky, rows, {"split": "split"}


def leak_free_score(training, new):
    """The better of two plain scikit-learn models, on new rows from the same process."""
    rows, new_rows = training.drop(columns="y"), new.drop(columns="y")
    if "shop" in rows:
        encoder = TargetEncoder(target_type="binary")
        rows["shop"] = encoder.fit_transform(rows[["shop"]], training.y)
        new_rows["shop"] = encoder.transform(new_rows[["shop"]])
    models = make_pipeline(StandardScaler(), LogisticRegression()), HistGradientBoostingClassifier()
    chances = (model.fit(rows, training.y).predict_proba(new_rows)[:, 1] for model in models)
    return max(roc_auc_score(new.y, one) for one in chances)


def truth():
    print(f"Mean AUC over {TRIALS} simulated studies of {ROWS:,} rows")
    for simulate in (late_features, shared_entities, target_encodings):
        scores = []
        for seed in range(TRIALS):
            rng = np.random.default_rng(seed)
            world = rng.normal(0, 0.8, 600)
            leaky, fair, study = simulate(world, rng, ROWS)
            # The price, too, trains on four fifths of the rows.
            known = leak_free_score(fair[: ROWS * 4 // 5], simulate(world, rng, NEW_ROWS)[1])
            price = knowable.audit(leaky, target="y", price=True, **study).price
            scores.append([price.reported.value, price.repaired.value, known])
        reported, repaired, known = np.array(scores).T
        print(
            f"{simulate.__name__}: reported {reported.mean():.3f}, repaired {repaired.mean():.3f}, "
            f"leak-free {known.mean():.3f}, mean absolute error {np.abs(repaired - known).mean():.3f}"
        )
        goal("repaired against leak-free, in hundredths", 100 * abs(np.mean(repaired - known)), 2)


def model():
    behind = []
    for folder in ("tables", "more_tables"):
        tables = Path(os.environ["KNOWABLE_DATA"]) / folder
        for table in json.loads((tables / "manifest.json").read_text()):
            if not table["clean"]:
                continue
            price = knowable.audit(tables / table["file"], target=table["target"], price=True).price
            ours, trees, linear = (one.value for one in (price.repaired, price.trees, price.linear))
            behind.append(max(trees, linear) - ours)
            print(
                f"{table['name']:<22}{price.metric:<9}{ours:7.3f}; trees {trees:.3f}, linear {linear:.3f}",
                flush=True,
            )
    goal(f"share of {len(behind)} tables over 0.01 behind", np.mean(np.array(behind) > 0.01), 0.1)


def speed():
    hotel = Path(os.environ["KNOWABLE_DATA"]) / "tables" / "hotel_bookings.csv.gz"
    with tempfile.TemporaryDirectory() as folder:
        knowable.demo(folder)
        studies = {
            "the demo": [Path(folder) / "leaky.toml"],
            "hotel bookings": [hotel, "--target", "is_canceled", "--suspects"],
        }
        for name, study in studies.items():
            print(name)
            audit = command("audit", *(word for word in study if word != "--suspects"))
            repair = command("repair", *study, "-o", Path(folder) / "out")
            costs = side_by_side({"audit": audit, "repair": repair})
            # A repair is two audits, and the work between them.
            goal("repair against audit", costs["repair"].seconds / costs["audit"].seconds, 2.5)


if __name__ == "__main__":
    for part in (truth, model, speed):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()

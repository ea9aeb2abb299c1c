"""Interval coverage, prices on public tables, and the speed of both.

KNOWABLE_DATA=... python benchmarks/honest.py [coverage] [prices] [speed]
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, goal, measure
from harness import knowable as command
from scipy.stats import norm

import knowable
from knowable.stats.metrics import METRICS
from knowable.stats.scoring import Scorer

TRIALS = 2000
SEPARATION = 1.2


def simulate(entities, rng):
    """Unequal clusters, with an intraclass correlation of 0.5 in the latent label and in the score."""
    entity = np.repeat(np.arange(entities), np.ceil(rng.lognormal(2.3, 0.9, entities)).astype(int))

    def clustered():
        return (rng.normal(size=entities)[entity] + rng.normal(size=len(entity))) / np.sqrt(2)

    y = (clustered() > 0.3) * 1.0
    return entity, y, SEPARATION * (y - 0.5) + clustered()


def coverage():
    truths = {"auc": norm.cdf(SEPARATION / np.sqrt(2)), "accuracy": norm.cdf(SEPARATION / 2)}
    rng = np.random.default_rng(0)
    print(f"Coverage of 95% intervals over {TRIALS:,} trials: ours / naive")
    for entities, least in ((10, None), (20, 0.90), (40, 0.93), (200, 0.93)):
        covered = {name: [] for name in truths}
        for _ in range(TRIALS):
            entity, y, scores = simulate(entities, rng)
            for name, truth in truths.items():
                view = Scorer(y, [scores], entity, False, 0).score(METRICS[name]).by_row
                both = (view.estimate, view.naive)
                covered[name].append(
                    [one.low is not None and one.low <= truth <= one.high for one in both]
                )
        for name, results in covered.items():
            ours, naive = np.mean(results, axis=0)
            verdict = f"(goal {least:.0%}: {'met' if ours >= least else 'MISSED'})" if least else ""
            print(f"  {entities:>3} entities, {name:<9} {ours:.1%} / {naive:.1%}  {verdict}")


def prices():
    tables = Path(os.environ["KNOWABLE_DATA"]) / "tables"
    for table in json.loads((tables / "manifest.json").read_text()):
        known = table.get("row_vs_entity_split")
        if not known and table["name"] != "bank_additional_full":
            continue
        study = {
            "target": table["target"],
            "positive": "<30" if table["name"] == "diabetes_130" else None,
        }
        if known:
            entity = {"column": table["entity"], "pattern": table.get("entity_regex")}
            study |= {"entity": entity, "ignore": known["dropped"]}
        price = knowable.audit(tables / table["file"], price=True, **study).price
        scores = (price.reported, price.repaired, price.if_confirmed)
        print(
            f"{table['name']:<28}{price.metric:<9} reported, repaired, if confirmed:",
            *(f"{score.value:.3f}" for score in scores),
            f" manifest: {known['random']} {known['grouped']}" if known else "",
        )


def speed():
    hotel = Path(os.environ["KNOWABLE_DATA"]) / "tables" / "hotel_bookings.csv.gz"
    priced = [
        measure(command("audit", hotel, "--target", "is_canceled", "--price")) for _ in range(2)
    ]
    assert priced[0].output == priced[1].output, "the same seed gave different figures"
    goal("pricing hotel bookings, seconds", max(run.seconds for run in priced), 60)
    rng, file = np.random.default_rng(0), DATA / "predictions.csv"
    entity = rng.integers(0, 50_000, 1_000_000)
    y = rng.integers(0, 2, 50_000)[entity]
    DATA.mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"id": entity, "y": y, "p": norm.cdf(y - 0.5 + rng.normal(size=len(y)))}).to_csv(
        file
    )
    scored = measure(command("score", file, "--target", "y", "--prediction", "p", "--entity", "id"))
    goal("all metrics on a million rows, seconds", scored.seconds, 10)


if __name__ == "__main__":
    for part in (coverage, prices, speed):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()

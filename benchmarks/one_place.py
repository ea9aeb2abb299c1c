"""How often `too-good` suspects a column in one site or external set, with a leak and without.

    python benchmarks/one_place.py honest | leaky | public | speed

But for `public`, it runs the search alone, so it also counts columns that another screen would have explained.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import knowable
from knowable.checks.columns.too_good.search import find_giveaways
from knowable.sources.loading import load_data
from knowable.study import as_study

KINDS = ("binary", "classes", "number", "survival")


def hospitals(rng, kind, sizes, features=12):
    """They differ in their mix of cases, and in each column's strength, unit and share of gaps."""
    site = np.repeat(np.arange(len(sizes)), sizes)
    count = len(site)

    def by_site(spread):
        return rng.normal(0, spread, len(sizes))[site]

    risk = rng.normal(size=count) * np.exp(by_site(0.25))
    rows = pd.DataFrame({"site": site, "split": np.where(site == 0, "external", "train")})
    rows.loc[(site > 0) & (rng.random(count) < 0.25), "split"] = "test"
    for number in range(features):
        values = risk * rng.choice([0, 0.3, 1, 2]) * np.exp(by_site(0.3)) + rng.normal(size=count)
        if number % 3 == 0:
            values = np.digitize(values, np.sort(rng.normal(size=rng.integers(1, 6))))
        elif number % 3 == 1:
            values = np.where(rng.random(count) < expit(by_site(2)), np.nan, values)
        else:
            values = values * np.exp(by_site(1)) + by_site(3)
        rows[f"x{number}"] = values
    level = 2 * risk + by_site(0.7) + rng.logistic(size=count)
    if kind == "survival":
        event, censored = np.exp(-level / 2), rng.exponential(size=count)
        rows["time"], rows["y"] = np.minimum(event, censored), (event <= censored) * 1
    elif kind == "number":
        rows["y"] = level
    else:
        rows["y"] = np.digitize(level, [rng.uniform(0, 3)] if kind == "binary" else [-1, 1, 3])
    return rows


def loaded(rows):
    target = {"time": "time", "event": "y"} if "time" in rows else "y"
    return load_data(as_study(rows, target=target, split="split", site="site"))


def suspects(data):
    columns = [one for one in data.examples.features if one not in data.examples.sites]
    return [one.column.name for one in find_giveaways(data, columns)]


def honest(trials=250):
    for kind in KINDS:
        alarms = 0
        for seed in range(trials):
            # The thresholds were chosen on lower seeds.
            rng = np.random.default_rng(1000 + seed)
            sizes = rng.lognormal(5, 1, rng.choice([2, 4, 8, 20])).astype(int) + 20
            alarms += bool(suspects(loaded(hospitals(rng, kind, sizes))))
        print(f"{kind}: {alarms} of {trials} honest studies have a suspect")


def leaky(trials=25):
    for noise in (0, 0.25):
        for size in (50, 100, 300):
            found = 0
            for seed in range(trials):
                rng = np.random.default_rng(seed)
                rows = hospitals(rng, "binary", [size, 300, 300, 300])
                usual = 0.6 * rows.y + rng.normal(size=len(rows))
                rows["leak"] = usual.mask(rows.site == 0, rows.y + rng.normal(0, noise, len(rows)))
                found += "leak" in suspects(loaded(rows))
            print(f"noise {noise}, {size} external rows: {found} of {trials} found")


def public_studies():
    """Each public table without its known leaks, with sites at random, and then by its categories."""
    for manifest in sorted(Path(os.environ["KNOWABLE_DATA"]).glob("*tables/manifest.json")):
        for table in json.loads(manifest.read_text()):
            if ".csv" not in table["file"] or not table.get("target"):
                continue
            rows = pd.read_csv(
                manifest.parent / table["file"], low_memory=False, encoding_errors="replace"
            ).copy()
            if table["target"] not in rows or "site" in rows:
                continue
            leaks = {name for leak in table.get("leaks", ()) for name in leak.get("columns", ())}
            rows = rows.drop(columns=list(leaks - {table["target"]}), errors="ignore")
            rows = rows.sample(min(len(rows), 10_000), random_state=0)
            at_random = np.random.default_rng(0).integers(6, size=len(rows))
            yield table["name"], None, rows.assign(site=at_random), table["target"]
            features = rows.drop(columns=table["target"])
            for column in features.columns[features.nunique().between(3, 30)][:3]:
                yield table["name"], column, rows.rename(columns={column: "site"}), table["target"]


def public():
    alarms = {"at random": [], "by a category": []}
    for name, column, rows, target in public_studies():
        found = suspects(load_data(as_study(rows, target=target, site="site")))
        if found:
            report = knowable.audit(rows, target=target, site="site", only="too-good")
            found = [name for finding in report for name in finding.columns]
        alarms["by a category" if column else "at random"].append(bool(found))
        if found:
            print(f"{name}, with sites by {column}: {', '.join(found)}")
    for way, each in alarms.items():
        print(f"Sites {way}: {sum(each)} of {len(each)} studies have a suspect")


def speed():
    rows = hospitals(np.random.default_rng(0), "binary", [5000] * 200, features=20)
    data, start = loaded(rows), time.process_time()
    suspects(data)
    print(f"1,000,000 rows, 200 sites, 20 features: {time.process_time() - start:.1f} s of CPU")


if __name__ == "__main__":
    {"honest": honest, "leaky": leaky, "public": public, "speed": speed}[sys.argv[1]]()

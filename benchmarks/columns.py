"""The column screens on public tables, and on leaks planted in the clean ones.

KNOWABLE_DATA=... python benchmarks/columns.py [stable] [planted] [size]
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, goal, measure, python, side_by_side
from harness import knowable as command

import knowable
from knowable.checks.columns._column_screens import screened
from knowable.sources.loading import load_data
from knowable.study import as_study

TABLES = Path(os.environ["KNOWABLE_DATA"]) / "tables"
COLUMN_LEAKS = ("post_outcome", "contains_target", "post_boundary", "id_encodes_target")
THRESHOLD = 0.9


def manifest(folder):
    tables = json.loads((folder / "manifest.json").read_text())
    return [table for table in tables if table["target"]]


def flagged(source, target, seed=0):
    """The columns flagged as leaks. A shortcut is worded as no leak, so it is not one of them."""
    report = knowable.audit(source, target=target, only="columns", skip="site-shortcut", seed=seed)
    return {column for finding in report.findings for column in finding.columns}


def over_threshold(source, target):
    """The baseline: columns whose AUC, accuracy or R² alone is above the threshold."""
    validator = screened(load_data(as_study(source, target=target), None, 0)).screens.validator
    return {
        one.name
        for one in validator.features
        if validator.score(validator.alone(one))[1] > THRESHOLD
    }


def leaking(table, kinds):
    return {c for leak in table["leaks"] if leak["kind"] in kinds for c in leak["columns"]}


def stable():
    """Whether the flagged columns change with the seed, or with the order of the rows."""
    folder, changed = TABLES.with_name("more_tables"), {"seed": [], "order": []}
    for table in manifest(folder):
        rows, target = pd.read_csv(folder / table["file"]), table["target"]
        trials = {
            "seed": [flagged(rows, target, seed) for seed in range(3)],
            "order": [
                flagged(rows.sample(frac=1, random_state=at).reset_index(drop=True), target)
                for at in range(3)
            ],
        }
        for what, found in trials.items():
            if differ := set.union(*found) - set.intersection(*found):
                changed[what].append(f"{table['name']} {sorted(differ)}")
    for what, tables in changed.items():
        print(
            f"With the {what}, {len(tables)} of {len(manifest(folder))} change:",
            *tables,
            sep="\n  ",
        )


def plants(y, rng):
    """Each kind of leak at each strength, as the columns to add."""
    quantity = y.dtype.kind in "fi" and y.nunique() > 10
    signal = (
        y.to_numpy(float) if quantity else rng.permutation(y.nunique())[pd.factorize(y)[0]] * 1.0
    )
    signal = (signal - signal.mean()) / signal.std()
    event = (
        signal > np.quantile(signal, 0.5)
        if quantity
        else (y == y.value_counts().index[-1]).to_numpy()
    )

    def noisy(skill):
        if quantity:
            return signal + rng.normal(0, np.sqrt(1 / skill - 1), len(y))
        return np.where(rng.random(len(y)) < np.sqrt(skill), signal, rng.permutation(signal))

    for skill in (0.3, 0.6, 0.9, 0.99):
        yield f"noisy copy, skill {skill}", {"p0": noisy(skill)}
        yield f"three noisy copies, skill {skill}", {f"p{at}": noisy(skill) for at in range(3)}
        yield f"noisy copy named as a duration, skill {skill}", {"case_duration": noisy(skill)}
    for share in (0.2, 0.6, 1.0):
        marked = [event & (rng.random(len(y)) < share) for _ in range(3)]
        yield (
            f"filled in for {share:.0%} of cases",
            {"p0": np.where(marked[0], rng.random(len(y)), np.nan)},
        )
        yield (
            f"three flags, each on {share:.0%} of cases",
            {f"p{at}": marked[at] * 1 for at in range(3)},
        )


def planted():
    caught, false = {}, {}
    for table in (table for table in manifest(TABLES) if table["clean"]):
        rows = pd.read_csv(TABLES / table["file"], skipinitialspace=True)
        rows = rows.sample(min(len(rows), 4000), random_state=0)
        for kind, columns in plants(rows[table["target"]], np.random.default_rng(0)):
            leaky = rows.assign(**columns)
            found = flagged(leaky, table["target"])
            above = over_threshold(leaky, table["target"])
            caught.setdefault(kind, []).append((found >= set(columns), above >= set(columns)))
            false[kind] = false.get(kind, 0) + bool(found - set(columns))
    print(f"{'Tables in which every planted column is found':<48}screens  threshold  false flags")
    for kind, results in caught.items():
        screens, baseline = np.sum(results, axis=0)
        print(
            f"{kind:<48}{screens:>3} of {len(results)}{baseline:>6} of {len(results)}{false[kind]:>8}"
        )


WIDE = """
import duckdb, sys
columns = ", ".join(f"round((hash(i, {at}) % 1000000) / 1e5, 4) AS x{at}" for at in range(199))
duckdb.sql("SET enable_progress_bar = false")
duckdb.sql(f'''COPY (SELECT *, (x0 + x1 + x2 + random() * 20 > 25)::INT AS y
    FROM (SELECT {columns} FROM range(1000000) t(i))) TO '{sys.argv[1]}' ''')
print("written")
"""


def size():
    DATA.mkdir(parents=True, exist_ok=True)
    files = {"Parquet": DATA / "wide.parquet", "CSV": DATA / "wide.csv"}
    for file in files.values():
        if not file.exists():
            measure(python(WIDE, file))
    print("1,000,000 rows of 200 columns")
    costs = side_by_side(
        {name: command("audit", file, "--target", "y") for name, file in files.items()}
    )
    goal("CSV / Parquet", costs["CSV"].seconds / costs["Parquet"].seconds, 2)
    goal("Parquet, MB", costs["Parquet"].megabytes, 1529)
    goal("CSV, MB", costs["CSV"].megabytes, 2083)


if __name__ == "__main__":
    for part in (stable, planted, size):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()

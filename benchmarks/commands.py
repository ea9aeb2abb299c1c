"""Every command and its Python function, at three sizes: python benchmarks/commands.py [COMMAND]...

The data is a shop's orders as CSV, with text, gaps and dates, and ten visits to its site for each order.
The split shares customers, and one feature counts the visits of the order's own day.
"""

import contextlib
import io
import os
import shlex
import shutil
import sys
import time

import numpy as np
import pandas as pd
from harness import DATA, goal, measure
from harness import knowable as command

import knowable

SIZES = (2_000, 20_000, 200_000)
STUDY = """\
claim = "new-entities"
[examples]
source = "orders.csv"
key = "order"
entity = "customer"
time = "day"
target = "returned"
split = "split"
ignore = ["risk"]
[events.visits]
source = "visits.csv"
time = "seen"
role = "history"
[columns]
n_visits = { from = "visits", aggregate = "count", window = "60d" }
"""
FEATURES = """\
def make(examples, events):
    both = examples[["order", "customer", "day"]].merge(events["visits"], on="customer")
    counts = both[both.seen <= both.day].groupby("order").size().rename("n").reset_index()
    return examples[["order"]].merge(counts, how="left").fillna(0)
"""
TRAIN = """\
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

rows = pd.read_csv("orders.csv")
X = StandardScaler().fit_transform(rows[["price", "age", "items", "n_visits"]])
X_train, X_test, y_train, y_test = train_test_split(X, rows.returned, random_state=0)
print(HistGradientBoostingClassifier().fit(X_train, y_train).score(X_test, y_test))
"""
BARE = {"target": "returned", "ignore": "risk"}
# Each command, and the same call in Python.
WORK = {
    "audit, a table": (
        "audit orders.csv --target returned --ignore risk",
        lambda: knowable.audit("orders.csv", **BARE),
    ),
    "audit, a study": ("audit study.toml", lambda: knowable.audit("study.toml")),
    "audit --price": ("audit study.toml --price", lambda: knowable.audit("study.toml", price=True)),
    "repair": (
        "repair study.toml -o out/fixed",
        lambda: knowable.repair("study.toml", "out/fixed"),
    ),
    "watch": ("watch train.py", lambda: knowable.watch("train.py").report),
    "watch --prove": (
        "watch train.py --prove",
        lambda: knowable.watch("train.py", prove=True).report,
    ),
    "probe": (
        "probe study.toml --function features.py:make",
        lambda: knowable.probe("study.toml", "features.py:make"),
    ),
    "init": (
        "init orders.csv --target returned --ignore risk",
        lambda: knowable.init("orders.csv", **BARE),
    ),
    "sort": (
        "sort orders.csv --target returned --ignore risk",
        lambda: knowable.sort("orders.csv", **BARE),
    ),
    "split": ("split study.toml -o out/a.csv", lambda: knowable.split("study.toml", "out/a.csv")),
    "score": ("score study.toml --prediction risk", lambda: knowable.score("study.toml", "risk")),
    "build": ("build study.toml -o out/b.csv", lambda: knowable.build("study.toml", "out/b.csv")),
    "timeline": ("timeline study.toml", lambda: knowable.timeline("study.toml").to_text()),
    "sql": ("sql study.toml", lambda: knowable.sql("study.toml")),
}


def write_shop(folder, count):
    rng, start = np.random.default_rng(count), pd.Timestamp("2022-01-01")
    people = count // 4
    who = rng.integers(people, size=count)
    orders = pd.DataFrame({"order": np.arange(count), "customer": [f"K-{n:06}" for n in who]})
    orders["day"] = start + pd.to_timedelta(rng.integers(60, 700, count), "D")
    orders["age"] = np.where(who % 13, rng.integers(18, 80, people)[who], np.nan)
    orders["town"] = [f"Town {n}" for n in rng.zipf(1.5, people).clip(max=300)[who]]
    orders["price"], orders["items"] = rng.lognormal(3, 1, count).round(2), rng.poisson(2, count)
    orders["channel"] = rng.choice(["web", "app", "phone", None], count)
    words = rng.choice([f"w{n}" for n in range(2000)], (count, 6))
    orders["basket"] = list(map(" ".join, words))
    odds = 0.5 * np.log(orders.price) - 2.5 + rng.normal(size=people)[who]
    orders["risk"] = (1 / (1 + np.exp(-odds))).round(4)
    orders["returned"] = (rng.random(count) < orders.risk) * 1
    orders["split"] = np.where(rng.random(count) < 0.2, "test", "train")
    visits = pd.DataFrame({"customer": rng.choice(orders.customer, 10 * count)})
    visits["seen"] = start + pd.to_timedelta(rng.integers(730, size=len(visits)), "D")
    both = orders[["order", "customer", "day"]].merge(visits)
    counted = both[(both.day - both.seen).dt.days.between(0, 60)].groupby("order").size()
    orders["n_visits"] = orders.order.map(counted).fillna(0).astype(int)
    folder.mkdir(parents=True, exist_ok=True)
    orders.to_csv(folder / "orders.csv", index=False)
    visits.to_csv(folder / "visits.csv", index=False)
    bins = "".join(f'{name} = "before"\n' for name in orders.columns[3:9])
    for name, text in (
        ("features.py", FEATURES),
        ("train.py", TRAIN),
        ("study.toml", STUDY + bins),
    ):
        (folder / name).write_text(text)


def enter(count):
    folder = DATA / f"shop-{count}"
    if not (folder / "study.toml").exists():
        write_shop(folder, count)
    os.chdir(folder)
    shutil.rmtree("out", ignore_errors=True)


def in_python(call, count):
    enter(count)
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        call()
    return time.perf_counter() - started


def by_command(line, count):
    enter(count)
    return measure(command(*shlex.split(line)))


if __name__ == "__main__":
    print(f"Seconds for {SIZES} orders. In Python, the libraries have been loaded already.")
    for name, (line, call) in WORK.items():
        if len(sys.argv) > 1 and line.split()[0] not in sys.argv:
            continue
        costs = [by_command(line, count) for count in SIZES]
        in_python(call, SIZES[0])
        warm = [in_python(call, count) for count in SIZES]
        seconds = " ".join(f"{cost.seconds:6.1f}" for cost in costs)
        print(f"{name:<16}{seconds} {costs[-1].megabytes:7,.0f} MB   Python", end="")
        print(*(f"{one:6.1f}" for one in warm))
        goal("ten times the size, in Python", max(np.divide(warm[1:], warm[:-1])), 10)

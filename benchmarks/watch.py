"""What watching adds to a script that fits for about 30 s, in time and in memory.

The goals: at most a tenth more time, beside the audit of the table, and at most twice the data's
memory. `python benchmarks/watch.py NAME` runs one case.
"""

import sys

import numpy as np
import pandas as pd
from harness import DATA, goal, knowable, side_by_side

START = """\
import sys
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import StandardScaler

rows = pd.read_parquet(sys.argv[1])
X, y = rows.drop(columns="y"), rows["y"]
"""
SPLIT = """\
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
scaler = StandardScaler().fit(X_train)
X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)
"""
SCORE = "print(roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]))\n"
BOOST = """\
model = HistGradientBoostingClassifier(max_iter=1000, early_stopping=False).fit(X_train, y_train)
"""
SEARCH = """\
settings = {"max_depth": [4, 8, 16], "n_estimators": [50, 100]}
model = GridSearchCV(RandomForestClassifier(random_state=0), settings, cv=3, n_jobs=2)
model.fit(X_train, y_train)
"""
WALK = """\
for start in range(1000, 4300, 20):
    model = RandomForestClassifier(20, random_state=0).fit(X[:start], y[:start])
    print(model.score(X[start : start + 20], y[start : start + 20]))
"""
TINY = """\
for start in range(1000, 5000):
    model = LogisticRegression().fit(X[:start], y[:start])
    print(model.score(X[start : start + 5], y[start : start + 5]))
"""
CASES = {
    "million": (1_000_000, SPLIT + BOOST + SCORE),
    "search": (20_000, SPLIT + SEARCH + SCORE),
    "walk-forward": (20_000, WALK),
    "tiny-fits": (20_000, TINY),
}
COLUMNS = 20


def table(count):
    file = DATA / f"watch-{count}.parquet"
    if not file.exists():
        rng = np.random.default_rng(0)
        rows = pd.DataFrame(rng.normal(size=(count, COLUMNS))).add_prefix("x")
        rows["y"] = (rows.x0 + rows.x1 * rows.x2 + rng.normal(size=count) > 0).astype(int)
        rows.to_parquet(file)
    return file


def main(names):
    DATA.mkdir(exist_ok=True)
    for name in names:
        count, code = CASES[name]
        script, file = DATA / f"watch-{name}.py", table(count)
        script.write_text(START + code)
        megabytes = count * (COLUMNS + 1) * 8 / 2**20
        print(f"{name}: {count:,} rows, {megabytes:.0f} MB")
        alone, watched = side_by_side(
            {
                "python": [sys.executable, str(script), str(file)],
                "watch --only training": knowable(
                    "watch", script, "--only", "training", "--", file
                ),
            }
        ).values()
        side_by_side({"watch, with the audit": knowable("watch", script, "--", file)}, rounds=1)
        goal("time, against the script alone", watched.seconds / alone.seconds, 1.1)
        added = watched.megabytes - alone.megabytes
        print(f"  added memory: {added:,.0f} MB")
        # On a small table, the figure is that of importing knowable.
        if count >= 1_000_000:
            goal("added memory, against the data's", added / megabytes, 2)


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)

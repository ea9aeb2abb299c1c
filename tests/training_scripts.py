"""A gallery of training scripts: each leak in several styles, with a repaired twin, and honest look-alikes.

They are in `watch/gallery.txt`. A line that starts with `-` is only in the leaky script,
and one with `+` only in its twin. The leaking line ends in `# leak`,
and the line that takes the spoiled score in `# score`.
"""

import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

PREAMBLE = """\
import warnings
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, f1_score, r2_score, roc_auc_score, roc_curve
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier
warnings.simplefilter("ignore")
NUMBERS = list("abcdefgh")
"""
LOAD = 'rows = pd.read_csv("rows.csv")\nX, y = rows[NUMBERS].copy(), rows["y"]\n'
SPLIT = "X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)"
FIT = "model = LogisticRegression().fit(X_train, y_train)"
SCORE = "print(accuracy_score(y_test, model.predict(X_test)))  # score"


def write_tables(folder):
    rng, count = np.random.default_rng(0), 400
    rows = pd.DataFrame(rng.normal(size=(count, 8)).round(3), columns=list("abcdefgh"))
    rows["y"] = (rows.a + rows.b + 1.5 * rng.normal(size=count) > 1).astype(int)
    rows["price"] = (20 + 2 * rows.a + rows.c + 3 * rng.standard_t(4, count)).round(2)
    rows["gaps"] = (5 + rows.y + rng.normal(size=count)).round(3).mask(rng.random(count) < 0.2)
    rows["town"] = rng.choice([f"town {letter}" for letter in "abcdefghijkl"], count)
    words = [first + second for first in "bcdfg" for second in ("ar", "el", "in", "ot", "um")]
    rows["note"] = [" ".join(rng.choice(words, 8)) for _ in range(count)]
    rows.to_csv(folder / "rows.csv", index=False)
    rows[:300].to_csv(folder / "first.csv", index=False)
    rows[300:].to_csv(folder / "second.csv", index=False)
    coarse = (rows[list("abc")] > 0).astype(int).assign(y=rows.y)
    coarse.to_csv(folder / "coarse.csv", index=False)
    pd.concat([rows, rows[:60]]).sample(frac=1, random_state=0).to_csv(
        folder / "repeats.csv", index=False
    )
    days = pd.date_range("2021-01-01", periods=count)
    sales = (100 + rng.normal(size=count).cumsum()).round(2)
    pd.DataFrame({"date": days, "sales": sales, "rain": rng.gamma(2, size=count).round(2)}).to_csv(
        folder / "series.csv", index=False
    )
    visits = rows[[*"abcd", "y"]].assign(patient_id=rng.integers(0, 80, count))
    visits["settled"] = visits.y.map({0: 3, 1: 7})
    visits.to_csv(folder / "visits.csv", index=False)


@dataclass(frozen=True)
class Script:
    check: str | None
    body: str
    proves: bool = False
    is_minor: bool = False

    def text(self, *, leaky):
        body = textwrap.dedent(self.body).strip("\n")
        for name, code in {"SPLIT": SPLIT, "FIT": FIT, "SCORE": SCORE}.items():
            body = body.replace(f"<{name}>", code)
        own, other = "-+" if leaky else "+-"
        lines = [line.removeprefix(own) for line in body.splitlines() if not line.startswith(other)]
        is_loaded = any(
            word in body for word in ("read_", "loadtxt", "load_", "scan_", "default_rng")
        )
        # Each run of a proof is a process, which should wait for no import that it does not use.
        imports = [
            line
            if not line.startswith("from")
            or any(name.strip(",") in body for name in line.split()[3:])
            else ""
            for line in PREAMBLE.split("\n")
        ]
        return "\n".join(imports) + ("" if is_loaded else LOAD) + "\n".join(lines) + "\n"

    def line(self, mark):
        lines = self.text(leaky=True).splitlines()
        return next((at for at, line in enumerate(lines, 1) if f"# {mark}" in line), None)


def _scripts(text):
    """Each starts with a line `=== name: check, and any options`."""
    scripts = {}
    for part in text.split("\n=== ")[1:]:
        heading, _, body = part.partition("\n")
        name, _, said = heading.partition(": ")
        words = said.split()
        scripts[name] = Script(
            words[0] if words and words[0] != "prove" else None,
            body,
            "prove" in words,
            "minor" in words,
        )
    return scripts


GALLERY = _scripts("\n" + (Path(__file__).parent / "watch" / "gallery.txt").read_text())
LEAKY = {name: script for name, script in GALLERY.items() if script.check}

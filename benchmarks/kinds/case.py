"""The honest study that each kind of leak changes."""

import numpy as np
import pandas as pd

DAY = pd.Timedelta(days=1)
FEATURES = list("abcdefg")
KINDS = {}


class Case:
    def __init__(self, seed, share):
        self.rng = rng = np.random.default_rng(seed)
        self.share, person = share, np.repeat(np.arange(250), 4)
        tested = person >= 175
        days = np.tile(np.arange(4) * 40, 250) + rng.integers(0, 30, 1000) + 400 * tested
        common = rng.normal(size=(1000, 1))
        cells = (rng.normal(size=(1000, len(FEATURES))) + 0.4 * common).round(4)
        self.rows = rows = pd.DataFrame(cells, columns=FEATURES).assign(
            person=[f"P{number}" for number in person],
            seen=pd.Timestamp("2020-01-01") + days * DAY,
            ward=rng.choice(list("NSEW"), 1000),
            split=np.where(tested, "test", "train"),
        )
        self.risk = rows.a + 0.8 * rows.b - rows.c + 0.5 * rows.d + rng.normal(0, 1.5, 1000)
        rows["y"] = (self.risk > 0.5).astype(int)
        self.labs = labs = rows.loc[rows.index.repeat(4), ["person", "seen"]].reset_index(drop=True)
        labs["lab_date"] = labs.seen - rng.integers(5, 85, len(labs)) * DAY
        self.source = {"link": ["person", "seen"], "time": "lab_date"}
        self.declared = {
            "key": ["person", "seen"],
            "entity": "person",
            "time": "seen",
            "target": "y",
        }
        self.declared |= {
            "split": "split",
            "claim": "new-entities-later",
            "history": "90d",
            "horizon": "30d",
        }

    def some(self, frame):
        """The index of a random `share` of the frame."""
        return self.rng.permutation(frame.index)[: int(np.ceil(self.share * len(frame)))]

    def sort_features(self, **others):
        """Declare the honest features as known beforehand. Beside a history they are else unchecked."""
        self.declared["columns"] = dict.fromkeys([*FEATURES, "ward"], "before") | others

    def side(self, name):
        return self.rows[self.rows.split == name]

    def noisy(self, signal):
        """Explains more of `signal` the larger the share; nothing in the twin."""
        skill = {0: 0, 0.02: 0.6, 0.2: 0.85, 0.6: 0.98}[self.share]
        signal = (signal - signal.mean()) / signal.std()
        return (skill**0.5 * signal + (1 - skill) ** 0.5 * self.rng.normal(size=len(signal))).round(
            4
        )

    def study(self):
        events = {"labs": {"source": self.labs, **self.source}} if self.source else {}
        return {"data": self.rows, "events": events, **self.declared}


def kind(plant):
    KINDS[plant.__name__.replace("_", " ")] = plant
    return plant

"""The audit of hotel bookings beside two peers: KNOWABLE_DATA=... python benchmarks/hotel.py"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, goal, knowable, peer_python, side_by_side

TARGET = "is_canceled"
DEEPCHECKS = """
import os, sys, warnings
os.environ |= {"DISABLE_DEEPCHECKS_ANONYMOUS_TELEMETRY": "True", "DISABLE_LATEST_VERSION_CHECK": "True"}
warnings.simplefilter("ignore")
import pandas as pd
from deepchecks.tabular import Dataset
from deepchecks.tabular.checks import FeatureLabelCorrelation
rows = pd.read_csv(sys.argv[1])
words = [name for name in rows if rows[name].dtype.kind == "O"]
print(FeatureLabelCorrelation().run(Dataset(rows, label=sys.argv[2], cat_features=words)).value)
"""


def prepared():
    """The table as plain CSV, which all three read, and the same with a random fifth held out."""
    plain, with_split = DATA / "hotel.csv", DATA / "hotel-split.csv"
    if not with_split.exists():
        DATA.mkdir(parents=True, exist_ok=True)
        source = Path(os.environ["KNOWABLE_DATA"]) / "tables" / "hotel_bookings.csv.gz"
        rows = pd.read_csv(source, dtype=str, keep_default_na=False)
        rows.to_csv(plain, index=False)
        is_test = np.random.default_rng(0).random(len(rows)) < 0.2
        rows.assign(split=np.where(is_test, "test", "train")).to_csv(with_split, index=False)
    return str(plain), str(with_split)


if __name__ == "__main__":
    plain, with_split = prepared()
    targetleak = str(Path(peer_python("targetleak")).with_name("targetleak"))
    commands = {
        "targetleak": [targetleak, plain, "--target", TARGET],
        "deepchecks": [peer_python("deepchecks"), "-c", DEEPCHECKS, plain, TARGET],
        "audit": knowable("audit", plain, "--target", TARGET),
        "split": knowable("audit", with_split, "--target", TARGET, "--split", "split"),
        "price": knowable("audit", plain, "--target", TARGET, "--price"),
    }
    seconds = {name: cost.seconds for name, cost in side_by_side(commands).items()}
    goal("audit / targetleak", seconds["audit"] / seconds["targetleak"], 1.25)
    goal("audit / deepchecks' one check", seconds["audit"] / seconds["deepchecks"], 0.5)
    goal("--price / targetleak", seconds["price"] / seconds["targetleak"], 4)
    goal("with a split / without", seconds["split"] / seconds["audit"], 1.3)

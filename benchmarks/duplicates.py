"""Near-duplicates on generated listings and on real photographs.

python benchmarks/duplicates.py [listings] [photographs] [size]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, goal, measure, python
from harness import knowable as command

import knowable

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from copies import listings as make_listings
from copies import pair_scores
from copies import photographs as make_photographs


def report(name, rows, truth, twin):
    found = knowable.split(rows, cluster_column="cluster").examples.cluster
    precision, recall = pair_scores(truth, found)
    sides = np.where(np.random.default_rng(0).random(len(twin)) < 0.2, "test", "train")
    verdict = knowable.audit(
        twin.assign(split=sides), split="split", only="near-duplicates"
    ).verdict
    print(f"  {name:<28}precision {precision:.3f}, recall {recall:.3f}; the twin is {verdict}")


def listings():
    for count in (1000, 10_000, 100_000):
        for terse in (False, True):
            twin = make_listings(count, 0, terse=terse)[0]
            report(
                f"{count:,} {'terse ' * terse}listings", *make_listings(count, terse=terse), twin
            )


def photographs():
    with tempfile.TemporaryDirectory() as folder:
        paths, truth = make_photographs(Path(folder), tiles=3)
        rows = pd.DataFrame({"image": paths})
        report(f"{len(rows):,} photographs", rows, truth, rows[~pd.Series(truth).duplicated()])


GENERATE = f"""
import sys, numpy as np
sys.path.insert(0, {sys.path[0]!r})
from copies import listings
count, repeated = int(sys.argv[2]), float(sys.argv[3])
rows = listings(count)[0]
rows = rows.iloc[np.where(np.random.default_rng(0).random(count) < repeated, 0, np.arange(count))]
rows.assign(split=np.where(np.arange(count) % 5, "train", "test")).to_parquet(sys.argv[1], index=False)
print("written")
"""


def size():
    DATA.mkdir(parents=True, exist_ok=True)
    costs = []
    for count, repeated in ((100_000, 0), (1_000_000, 0), (1_000_000, 0.9)):
        file = DATA / f"listings-{count}-{repeated}.parquet"
        if not file.exists():
            measure(python(GENERATE, file, count, repeated))
        costs.append(
            measure(command("audit", file, "--split", "split", "--only", "near-duplicates"))
        )
    small, large, repeated = costs
    goal("1,000,000 listings, seconds", large.seconds, 180)
    goal("1,000,000 listings, MB", large.megabytes, 4000)
    goal("1,000,000 / 100,000 listings", large.seconds / small.seconds, 13)
    goal("90% one row / all different", repeated.seconds / large.seconds, 1)


if __name__ == "__main__":
    for part in (listings, photographs, size):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()

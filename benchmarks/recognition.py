"""How many features of two clinical matrices are recognised with no recipes, and how many leaks convicted.

KNOWABLE_DATA=FOLDER python benchmarks/recognition.py [matrices] [size]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).resolve().parent
DATA = Path(os.environ.get("KNOWABLE_DATA", ".")).resolve()


def gibleed(folder):
    example = HERE.parent / "examples" / "gibleed"
    (folder / "cdm").symlink_to(DATA / "omop" / "gibleed")
    shutil.copy(example / "study.toml", folder)
    return example / "prepare.py"


def icu(folder):
    events = pd.read_parquet(DATA / "meds" / "mimic_iv_demo_meds_events.parquet")
    events = events.rename(columns={"value": "numeric_value"}).drop(columns="table")
    (folder / "meds" / "data").mkdir(parents=True)
    events.to_parquet(folder / "meds" / "data" / "0.parquet", index=False)
    return HERE / "icu_matrix.py"


def knowable(folder, *arguments):
    """What the command prints, and the seconds that it takes."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "knowable", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode == 2:
        sys.exit(done.stderr)
    return done.stdout, time.perf_counter() - start


def findings(folder, study):
    printed, seconds = knowable(folder, "audit", study, "--format", "json")
    return json.loads(printed)["findings"], seconds


def measure(prepare):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([sys.executable, prepare(folder)], cwd=folder, check=True)
        answers = json.loads((folder / "answers.json").read_text())
        found, seconds = findings(folder, "study.toml")
        _, repairing = knowable(folder, "repair", "study.toml", "-o", "fixed")
        left = [f["check"] for f in findings(folder, "fixed/study.toml")[0] if is_violation(f)]
    late = [finding for finding in found if finding["check"] == "late-feature"]
    convicted = {column for f in late if is_violation(f) for column in f["columns"]}
    doubted = {column for f in late if not is_violation(f) for column in f["columns"]}
    leaks = {column for column, answer in answers.items() if answer["leak"]}
    print(f"  clear or convicted: {len(answers) - len(doubted)} of {len(answers)}")
    print(f"  left in doubt: {sorted(doubted)}")
    print(f"  leaks convicted: {len(convicted & leaks)} of {len(leaks)}")
    print(f"  falsely convicted: {sorted(convicted - leaks)}")
    print(f"  falsely cleared: {sorted(leaks - convicted - doubted)}")
    print(f"  audit {seconds:.0f} s, repair {repairing:.0f} s, violations after it: {left}")


def is_violation(finding):
    return finding["verdict"] == "violation"


def generated(folder, people, codes):
    """Thirty records for each person. Twenty features read one code each, and every fourth reads late."""
    rng, size = np.random.default_rng(0), 30 * people
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, people), "D")
    # Half of the records have one of the twenty codes, and the others share all the rest.
    code = np.where(
        rng.random(size) < 0.5, rng.integers(0, 20, size), rng.integers(20, codes, size)
    )
    log = pd.DataFrame({"id": rng.integers(0, people, size), "day": rng.integers(-700, 300, size)})
    log["time"] = start[log.id] + pd.to_timedelta(log.day.to_numpy(), "D")
    log["code"] = np.char.add("C", rng.permutation(codes)[code].astype(str))
    log["value"] = rng.normal(50, 10, size).round(1)
    matrix = pd.DataFrame({"id": range(people), "t": start})
    for n in range(20):
        read = log[(code == n) & log.day.between(-365, 30 if n % 4 == 0 else -1)]
        how = ("size", "max", "mean")[n % 3]
        values = read.groupby("id").value.agg(how).reindex(matrix.id)
        matrix[f"x{n}"] = (values.fillna(0) if how == "size" else values).to_numpy()
    matrix.to_parquet(folder / "matrix.parquet")
    log.drop(columns="day").to_parquet(folder / "log.parquet")
    (folder / "study.toml").write_text("""
        examples = { source = "matrix.parquet", entity = "id", time = "t" }
        events.log = { source = "log.parquet", time = "time", concept = "code", role = "history" }
        """)


def measure_size(people, codes):
    with tempfile.TemporaryDirectory() as name:
        generated(Path(name), people, codes)
        found, seconds = findings(Path(name), "study.toml")
    late = [f["verdict"] for f in found if f["check"] == "late-feature"]
    print(
        f"{people:,} people, {codes:,} codes: {seconds:.0f} s, {late.count('violation')} of 5 convicted,"
    )
    print(f"  {len(late) - late.count('violation') - late.count('clear')} findings in doubt")


if __name__ == "__main__":
    parts = sys.argv[1:] or ["matrices", "size"]
    if "matrices" in parts:
        measure(gibleed)
        measure(icu)
    if "size" in parts:
        for people, codes in [(4000, 100), (4000, 3000), (4000, 100_000), (500_000, 3000)]:
            measure_size(people, codes)

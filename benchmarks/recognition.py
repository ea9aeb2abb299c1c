"""How many features of two clinical matrices are recognised with no recipes, and how many leaks convicted.

KNOWABLE_DATA=FOLDER python benchmarks/recognition.py
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

HERE = Path(__file__).resolve().parent
DATA = Path(os.environ["KNOWABLE_DATA"]).resolve()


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
    """The seconds that the command takes."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "knowable", *arguments]
    subprocess.run(command, cwd=folder, capture_output=True, check=False)
    return time.perf_counter() - start


def findings(folder, study):
    seconds = knowable(folder, "audit", study, "--json", "report.json")
    return json.loads((folder / "report.json").read_text())["findings"], seconds


def measure(prepare):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([sys.executable, prepare(folder)], cwd=folder, check=True)
        answers = json.loads((folder / "answers.json").read_text())
        found, seconds = findings(folder, "study.toml")
        repairing = knowable(folder, "repair", "study.toml", "-o", "fixed")
        (folder / "report.json").unlink()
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


if __name__ == "__main__":
    measure(gibleed)
    measure(icu)

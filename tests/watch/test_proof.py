"""The further runs change nothing of the user's, and say so when they show nothing."""

import os

import pytest
from training_scripts import FIT, LOAD, PREAMBLE, SCORE, SPLIT

import knowable
from knowable.execution.watch.proof import scratch

pytestmark = pytest.mark.filterwarnings("ignore")
SAVES = """
import os, pathlib, pickle, shutil, sqlite3, joblib, lightgbm, polars, xgboost
out = pathlib.Path({out!r})
stamp = pd.DataFrame({{"process": [os.getpid()]}})
os.makedirs(out / "old", exist_ok=True)
shutil.rmtree(out / "old")
os.makedirs(out / "old")
for place in (out, out / "old", pathlib.Path(), pathlib.Path("..") / out.name):
    joblib.dump(stamp, place / "a.joblib", compress=3)
    np.save(place / "a.npy", stamp)
    stamp.to_parquet(place / "a.parquet")
    polars.from_pandas(stamp).write_csv(place / "a.csv")
    (place / "draft").write_text(str(stamp))
    os.replace(place / "draft", place / "a.txt")
    with open(place / "log", "a") as log:
        log.write("ran")
    with sqlite3.connect(place / "a.db") as database:
        stamp.to_sql("runs", database, if_exists="append")
    assert polars.read_csv(place / "a.csv").item() == os.getpid()
xgboost.XGBClassifier(n_estimators=1, n_jobs=1).fit(X, y).save_model(out / "xgb.json")
lightgbm.train({{"verbose": -1, "num_threads": 1}}, lightgbm.Dataset(X, y), 1).save_model(out / "lgb.txt")
"""


def files(*folders):
    found = (file for folder in folders for file in folder.rglob("*") if file.is_file())
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in found}


def proved(folder, body, *watched_folders):
    (folder / "train.py").write_text(PREAMBLE + LOAD + body)
    run = knowable.watch("train.py", only="training", prove=True)
    before = files(folder, *watched_folders)
    report = run.report
    assert files(folder, *watched_folders) == before
    return report


@pytest.mark.parametrize("kernel_guard", [True, False])
def test_no_file_is_overwritten(folder, tmp_path_factory, monkeypatch, kernel_guard):
    out = tmp_path_factory.mktemp("models")
    if not kernel_guard:
        # As on a system that has no Landlock.
        start = "from knowable.execution.watch.proof import landlock; landlock._LEAST_VERSION = 999"
        (site := tmp_path_factory.mktemp("site")).joinpath("sitecustomize.py").write_text(start)
        monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    report = proved(folder, SAVES.format(out=str(out)) + f"{SPLIT}\n{FIT}\n{SCORE}", out)
    assert (report.verdict, report["reads-label"].verdict) == ("clear", "clear"), report
    assert (out / "log").read_text() == "ranran"


def test_another_program_cannot_overwrite_a_file_either(folder):
    write = f"open({str(folder / 'model')!r}, 'a').write('ran')"
    proved(
        folder,
        f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', {write!r}])\n{SPLIT}\n{FIT}\n{SCORE}",
    )
    assert (folder / "model").read_text() == "ran"


def test_a_cache_from_the_first_run_does_not_hide_the_leak(folder, monkeypatch, quick_proofs):
    # The data is then too large for the copy, and is read where it is.
    monkeypatch.setattr(scratch, "_LARGEST_FILE", 1000)
    body = """
import os
if not os.path.exists("features.csv"):
    X.assign(hint=X.a + y).to_csv("features.csv", index=False)
X = pd.read_csv("features.csv")
"""
    assert proved(folder, f"{body}{SPLIT}\n{FIT}\n{SCORE}")["reads-label"].columns == ("hint",)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            "import os\nX['noise'] = np.random.default_rng(os.getpid()).random(len(X))",
            "does not repeat",
        ),
        ("assert y.sum() == int(open('count').read())", "failed with the held-out labels changed"),
    ],
)
def test_a_proof_that_cannot_be_had_is_unchecked(folder, quick_proofs, body, cause):
    import pandas as pd

    (folder / "count").write_text(str(pd.read_csv("rows.csv").y.sum()))
    report = proved(folder, f"{body}\n{SPLIT}\n{FIT}\n{SCORE}")
    assert (report.exit_code(), cause in report["reads-label"].message) == (3, True)


def test_a_block_cannot_be_proved():
    with pytest.raises(knowable.InputError, match="needs a file"), knowable.watch(prove=True):
        pass

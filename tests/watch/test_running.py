"""The ways to start a watch, and that the code under it does just what it does alone."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from training_scripts import FIT, GALLERY, LOAD, PREAMBLE, SCORE, SPLIT

import knowable

pytestmark = pytest.mark.filterwarnings("ignore")
LEAKY = GALLERY["scaler"].text(leaky=True)
HONEST = GALLERY["scaler"].text(leaky=False)


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def command(*arguments):
    return python("-m", "knowable", "watch", *arguments)


def notebook(file, *cells):
    listed = [{"cell_type": "markdown", "source": "# A study"}]
    listed += [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps({"nbformat": 4, "cells": listed}))


def test_results_and_saved_models_are_the_same_as_without_us(folder):
    (folder / "train.py").write_text(
        PREAMBLE
        + LOAD
        + """
import inspect, pickle, sys
from sklearn.metrics import make_scorer
np.random.seed(3)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y)
forest = make_pipeline(StandardScaler(), RandomForestClassifier(5))
model = GridSearchCV(forest, {"randomforestclassifier__max_depth": [2, 4]}, scoring=make_scorer(f1_score))
model.fit(X_train, y_train)
print(model.predict_proba(X_test).sum(), model.score(X_test, y_test), np.random.rand())
print(__name__, sys.argv[1:], inspect.signature(model.fit), inspect.ismethod(model.fit))
with open("model.pickle", "wb") as file:
    pickle.dump((model, model.predict), file)
"""
    )
    alone = python("train.py", "--epochs", "3")
    watched = command("train.py", "--only", "training", "--format", "json", "--", "--epochs", "3")
    assert alone.stdout
    assert alone.stdout in watched.stderr
    assert (watched.returncode, json.loads(watched.stdout)["verdict"]) == (0, "clear")
    saved = (folder / "model.pickle").read_bytes()
    assert b"knowable" not in saved
    assert pickle.loads(saved)[0].best_params_


def test_json_stays_whole_whatever_the_script_prints(folder):
    noise = 'import atexit, os\nos.write(1, b"native")\natexit.register(print, "late")\nos.chdir("..")\n'
    (folder / "train.py").write_text(LEAKY + noise)
    done = command("train.py", "--only", "training", "--format", "json", "--html", "page.html")
    first = json.loads(done.stdout)["findings"][0]
    assert (done.returncode, first["check"], first["severity"]) == (1, "fitted-on-test", "minor")
    assert first["location"] == {"file": "train.py", "line": 21, "cell": None}
    assert "fit_transform(X_train)" in first["code"]
    assert "train.py:21" in (folder / "page.html").read_text()


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ("LogisticRegression().fit(X, y[:3])", "inconsistent numbers of samples"),
        ("raise SystemExit(4)", "exited with 4"),
        ("def broken(:", "SyntaxError"),
    ],
)
def test_a_script_that_fails_gives_its_own_traceback(folder, run, ending, said):
    (folder / "train.py").write_text(HONEST + ending)
    done = run("watch", "train.py")
    assert (done.exit_code, said in done.stderr) == (2, True)
    assert "knowable/" not in done.stderr


def test_a_module_with_a_helper_in_another_file(folder):
    (package := folder / "study").mkdir()
    (package / "prepare.py").write_text(
        PREAMBLE + "def scaled(X):\n    return StandardScaler().fit_transform(X)\n"
    )
    main = (
        f"from .prepare import *\n{LOAD}X = scaled(X)\n{SPLIT}\n{FIT}\n{SCORE}\nraise SystemExit(0)"
    )
    (package / "__main__.py").write_text(main)
    done = command("-m", "study", "--only", "training")
    assert done.returncode == 1
    assert "fitted-on-test at study/prepare.py:20" in done.stdout


def test_a_notebook_runs_in_its_own_folder_and_is_proved(folder):
    notebook(
        folder / "notebooks" / "study.ipynb",
        "%matplotlib inline\n%load_ext knowable\n" + PREAMBLE,
        LOAD.replace("rows.csv", "../rows.csv") + "rows.head()",
        '%%time\nX["hint"] = X["a"] + 0.1 * rows["y"]',
        f"{SPLIT}\n{FIT}\n{SCORE}",
    )
    done = command("notebooks/study.ipynb", "--only", "training", "--prove", "--format", "json")
    first = json.loads(done.stdout)["findings"][0]
    assert (first["check"], first["columns"]) == ("reads-label", ["hint"])
    assert first["score_location"] == {"file": "notebooks/study.ipynb", "line": 3, "cell": 4}


def test_the_jupyter_extension(folder):
    cells = [
        PREAMBLE,
        "%load_ext knowable",
        LOAD,
        "X = PCA(2).fit_transform(X)",
        f"{SPLIT}\n{FIT}\n{SCORE}",
    ]
    cells += [
        "report = %knowable",
        "print(report['fitted-on-test'].location, bool(report._repr_html_()))",
    ]
    cells += ["%knowable restart", "report = %knowable", "print(report.verdict)"]
    driver = (
        "from IPython.core.interactiveshell import InteractiveShell\n"
        "shell = InteractiveShell.instance(ipython_dir='.')\n"
        # By this DuckDB takes it for Jupyter, where it wants ipywidgets for its progress bar.
        "shell.config.IPKernelApp.name = 'kernel'\n"
        f"for cell in {cells!r}: shell.run_cell(cell, store_history=True).raise_error()"
    )
    assert python("-c", driver).stdout.splitlines()[-2:] == ["cell 4, line 1 True", "unchecked"]


def test_a_block_is_watched_and_nothing_stays_patched(folder):
    import pandas as pd
    import sklearn.base
    import sklearn.model_selection

    before = pd.read_csv, sklearn.model_selection.train_test_split, list(sys.meta_path)
    # The names are imported, and the table is loaded, before the watch begins.
    names = {"knowable": knowable}
    block = (
        f"with knowable.watch() as run:\n X = PCA(2).fit_transform(X)\n {SPLIT}\n {FIT}\n {SCORE}"
    )
    (file := folder / "block.py").write_text(PREAMBLE + LOAD + block)
    exec(compile(file.read_text(), str(file), "exec"), names)
    finding = names["run"].report["fitted-on-test"]
    assert (str(finding.location), finding.counts["rows"]) == ("block.py:22", 100)
    after = pd.read_csv, names["train_test_split"], list(sys.meta_path)
    assert (before[0] is after[0], before[1] is after[1], before[2]) == (True, True, after[2])
    assert "__getattribute__" not in vars(sklearn.base.BaseEstimator)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("print(np.linalg.lstsq(X, y)[0])", "No model was seen"),
        ("LogisticRegression().fit(X, y)", "no score of it was seen"),
        (f"if False: import torch\n{SPLIT}\n{FIT}\n{SCORE}", "PyTorch"),
        (f"if False: from keras import layers\n{SPLIT}\n{FIT}\n{SCORE}", "Keras"),
        (
            (
                f"rng = np.random.default_rng(0)\nX, y = rng.random((90, 3)), "
                f"rng.random(90) > 0.5\n{SPLIT}\n{FIT}\n{SCORE}"
            ),
            "cannot be traced",
        ),
    ],
)
def test_what_was_not_seen_is_unchecked(folder, body, cause):
    (folder / "train.py").write_text(PREAMBLE + LOAD + body)
    report = knowable.watch("train.py", only="training").report
    assert (report.exit_code(), cause in report["scored-on-training"].message) == (3, True)
    assert all([report.to_html(), report.to_markdown(), json.dumps(report.to_dict())])


def test_what_worker_processes_do_is_unchecked(folder):
    pool = "import multiprocessing\nmultiprocessing.Pool(1).terminate()"
    (folder / "train.py").write_text(f"{PREAMBLE}{LOAD}{pool}\n{SPLIT}\n{FIT}\n{SCORE}")
    # DuckDB 1.5 reserves so much memory for earlier tests' connections that a fork here may fail.
    watching = """
import json, knowable
report = knowable.watch("train.py", only="training").report
assert (report.exit_code(), "worker processes" in report["scored-on-training"].message) == (3, True)
assert all([report.to_html(), report.to_markdown(), json.dumps(report.to_dict())])
"""
    done = python("-c", watching)
    assert done.returncode == 0, done.stderr


def test_a_fault_of_ours_does_not_stop_the_script(folder, monkeypatch, capsys):
    from knowable.execution.watch import estimators

    monkeypatch.delenv("KNOWABLE_DEBUG")
    monkeypatch.setattr(estimators, "settings_of", lambda _: 1 / 0)
    (folder / "train.py").write_text(HONEST + "print('done')")
    report = knowable.watch("train.py", only="training").report
    assert capsys.readouterr().out.endswith("done\n")
    assert "could not follow fit" in report["fitted-on-test"].message
    assert report.verdict == "unchecked"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["missing.py"], "no file missing.py"),
        (["-m", "missing"], "no module missing"),
        (["broken.ipynb"], "not a Jupyter notebook"),
        (["train.py", "--only", "trainning"], "Did you mean 'training'"),
        (["train.py", "--split", "side"], "no use for split"),
    ],
)
def test_bad_usage_is_refused_before_the_script_runs(folder, run, monkeypatch, arguments, said):
    monkeypatch.delenv("KNOWABLE_DEBUG")
    (folder / "broken.ipynb").write_text("{")
    (folder / "train.py").write_text("print('ran')")
    done = run("watch", *arguments)
    assert (done.exit_code, said in done.stderr, done.stdout) == (2, True, "")


def test_no_output_lands_on_the_script_or_its_data(folder):
    (folder / "train.py").write_text(HONEST)
    report = knowable.watch("train.py", only="training").report
    for name in ("train.py", "rows.csv"):
        with pytest.raises(knowable.InputError, match="is an input"):
            report.to_html(name)


@pytest.mark.parametrize(("header", "target"), [("age,died", "died"), ("50,1", "column 1")])
def test_the_header_that_numpy_skips_names_the_columns(header, target, folder):
    (folder / "t.csv").write_text(f"{header}\n" + "".join(f"{n},{n % 2}\n" for n in range(60)))
    (folder / "train.py").write_text(
        PREAMBLE
        + 'rows = np.loadtxt("t.csv", delimiter=",", skiprows=1)\n'
        + "LogisticRegression().fit(rows[:40, :1], rows[:40, 1]).score(rows[40:, :1], rows[40:, 1])\n"
    )
    report = knowable.watch("train.py", only="target-copy").report
    assert report.study.examples.labels == (target,)


@pytest.mark.parametrize(
    ("feature", "check"),
    [
        ("rows.group.map(rows.y[:300].groupby(rows.group).mean()).fillna(0.5)", None),
        ("rows.groupby('group').y.transform('mean')", "future-derived"),
        ("rows.y * 3 + 1", "target-copy"),
    ],
)
def test_a_mean_by_small_groups_is_not_taken_for_the_target(feature, check, folder):
    rng = np.random.default_rng(0)
    rows = {"group": rng.integers(900, size=400), "x": rng.normal(size=400).round(4)}
    pd.DataFrame(rows).assign(y=rng.integers(2, size=400)).to_csv(folder / "t.csv", index=False)
    (folder / "train.py").write_text(
        PREAMBLE
        + f"rows = pd.read_csv('t.csv')\nX = pd.DataFrame({{'x': rows.x, 'f': {feature}}})\n"
        + "LogisticRegression().fit(X[:300], rows.y[:300]).score(X[300:], rows.y[300:])\n"
    )
    report = knowable.watch("train.py", only="target-copy,future-derived").report
    proved = {one.check for one in report if one.verdict == "violation" and not one.shown_under}
    assert proved == ({check} if check else set())

"""What a watch leaves out is compared after all, or unchecked, or counted where no leak can hide."""

import numpy as np
import pandas as pd
import pytest
from training_scripts import FIT, LOAD, PREAMBLE, SCORE, SPLIT

import knowable
from knowable.execution.watch.hooks import splits
from knowable.execution.watch.proof import obstacles, scratch
from knowable.workflows.watch import auditing, examples

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("quick_proofs")]
STUDY = f"{SPLIT}\n{FIT}\n{SCORE}\n"
VISITS = 'rows = pd.read_csv("visits.csv")\nX, y = rows[list("abcd")], rows.y\n'
LEAVE_ONE_OUT = (
    "print(cross_val_score(DecisionTreeClassifier(max_depth=1), X, y, cv=KFold(len(X))).mean())"
)


def watched(folder, body, **options):
    (folder / "train.py").write_text(PREAMBLE + body)
    return knowable.watch("train.py", **options).report


def notes(report):
    return " ".join(report.to_dict()["notes"])


def by_patient(first, last):
    """A split that keeps each patient whole."""
    return (
        f"held = rows.patient_id.between({first}, {last}).values\n"
        f"X_train, X_test, y_train, y_test = X[~held], X[held], y[~held], y[held]\n{FIT}\n{SCORE}\n"
    )


def test_untraced_rows_are_not_called_compared(folder):
    body = f"""{LOAD}
typed = np.arange(24).reshape(3, 8) * 1.37
X_train, y_train = X.values[:300], y[:300]
X_test, y_test = np.vstack([X.values[300:], typed]), [*y[300:], 0, 1, 0]
{FIT}
{SCORE}"""
    report = watched(folder, body, only="training")
    finding = report["fitted-on-test"]
    assert (report.verdict, finding.counts["compared"], finding.counts["untraced"]) == (
        "clear",
        100,
        3,
    )
    assert "leaves out 3 scored rows" in finding.message
    assert "3 could not be traced" in str(report)


@pytest.mark.parametrize(
    ("guesses", "said"),
    [
        ("np.zeros(len(y_test))", "1 score is of a constant or a fixed rule"),
        ("(X_test.c > 0).astype(int)", "1 score is of a constant or a fixed rule"),
        ("model.predict(X_test)[::-1][:100]", "predictions that the code reworked"),
        (
            "cross_val_predict(LogisticRegression(), X[['a']], y)[y_test.index]",
            "predictions that the code reworked",
        ),
    ],
)
def test_a_score_that_can_hide_nothing_is_counted(folder, guesses, said):
    body = (
        f"from sklearn.model_selection import cross_val_predict\n{LOAD}{SPLIT}\n"
        f"{FIT}\nprint(model.score(X_test, y_test))\nguesses = {guesses}\nprint(accuracy_score(y_test, guesses))"
    )
    report = watched(folder, body, only="training")
    assert (report.verdict, said in notes(report)) == ("clear", True), report


@pytest.mark.parametrize(
    "guesses",
    [
        "X_test @ np.linalg.lstsq(X, rows.price)[0]",
        "rows.groupby('town').price.transform('mean')[y_test.index]",
        "pd.read_csv('second.csv').h",
        "model.predict_proba(X_test)[:, 1]\nguesses = Own().predict(X_test)",
    ],
)
def test_a_score_of_an_unseen_model_is_unchecked(folder, guesses):
    own = "class Own:\n    def predict(self, X): return X.h\n"
    body = f"{own}{LOAD}{SPLIT}\n{FIT}\nprint(model.score(X_test, y_test))\nguesses = {guesses}\n"
    body += "print(r2_score(rows.price[y_test.index][:50], guesses[:50]))"
    report = watched(folder, body, only="training")
    assert report.verdict == "unchecked", report
    assert "no observed model's predictions" in report["fitted-on-test"].message


@pytest.mark.parametrize(
    ("fill", "check"),
    [
        ("rows.gaps.mean()", "fitted-on-test"),
        ("rows.groupby('y').gaps.transform('mean')", "reads-label"),
    ],
)
def test_a_fill_behind_the_first_of_many_scores_is_found(folder, fill, check):
    body = f"{LOAD}X = X.assign(gaps=rows.gaps.fillna({fill}))\n{STUDY}"
    body += "".join(f"X = rows[NUMBERS[:{width}]]\n{STUDY}" for width in range(2, 9))
    assert watched(folder, body, only="training")[check].verdict == "violation"


def test_an_unseen_model_is_not_taken_for_the_observed_one_that_it_resembles(folder):
    body = f"""class Own:
    def predict(self, X): return X.a + X.b
{LOAD}{SPLIT}
{FIT}
print(roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]))
print(roc_auc_score(y_test, Own().predict(X_test)))"""
    assert watched(folder, body, only="training").verdict == "unchecked"


def test_a_long_loop_of_a_library_is_compared_or_counted(folder, monkeypatch):
    body = f"{LOAD}X, y = X[:120], y[:120]\n{LEAVE_ONE_OUT}"
    assert watched(folder, body, only="training")["fitted-on-test"].counts["compared"] == 120
    monkeypatch.setattr(splits, "_MOST_POSITIONS", 1000)
    report = watched(folder, body, only="training")
    assert (report.verdict, report["fitted-on-test"].counts["compared"]) == ("clear", 100)
    assert "Of the 120 folds at train.py:22, the first 100 were compared." in notes(report)


def test_early_folds_are_audited_or_counted(folder, monkeypatch):
    # Only the first two rows are of one patient.
    rows = pd.read_csv("visits.csv")[:40]
    rows.assign(patient_id=[1, *range(1, 40)]).to_csv("visits.csv", index=False)
    options = {"only": "entity-overlap", "entity": "patient_id"}
    assert watched(folder, VISITS + LEAVE_ONE_OUT, **options).verdict == "violation"
    monkeypatch.setattr(examples, "_MOST_PLACED", 100)
    assert "leaves out its first 30 folds" in notes(
        watched(folder, VISITS + LEAVE_ONE_OUT, **options)
    )


def test_the_first_of_many_splits_is_audited_or_unchecked(folder, monkeypatch):
    body = VISITS + STUDY + "".join(by_patient(first, first + 19) for first in (0, 20, 40))
    assert watched(folder, body, only="entity-overlap").verdict == "violation"
    monkeypatch.setattr(auditing, "_MOST_ROWS", 100)
    finding = watched(folder, body, only="entity-overlap")["entity-overlap"]
    assert (finding.verdict, finding.score_location.line) == ("unchecked", 23)
    assert "more splits and tables than are audited" in finding.message


def test_an_earlier_set_of_features_in_a_loop_is_audited(folder):
    body = f"""{VISITS}for columns in (["a", "settled"], ["a", "b"]):
    model = LogisticRegression().fit(rows[columns][:300], y[:300])
    print(model.score(rows[columns][300:], y[300:]))"""
    assert watched(folder, body, only="target-copy")["target-copy"].columns == ("settled",)


def test_a_split_that_cannot_be_recovered_is_unchecked(folder):
    body = f"""from scipy import sparse
rng = np.random.default_rng(0)
X, y = sparse.csr_matrix(rng.random((200, 5))), rng.integers(0, 2, 200)
{STUDY}"""
    report = watched(folder, body)
    assert (report.verdict, report["fitted-on-test"].verdict) == ("unchecked", "clear")
    assert "only in a sparse one" in report["duplicate-rows"].message
    assert all([report.to_html(), report.to_markdown()])


@pytest.mark.parametrize(
    ("table", "folds", "verdict"),
    [
        ("visits", "None", "unchecked"),
        ("visits", "list(KFold(3).split(X))", "violation"),
        ("rows", "None", "clear"),
    ],
)
def test_folds_that_a_library_keeps_to_itself(folder, table, folds, verdict):
    body = VISITS.replace("visits", table) + (
        f"import xgboost\nprint(xgboost.cv({{'nthread': 1}}, xgboost.DMatrix(X, y), 2, folds={folds}))"
    )
    report = watched(folder, body, only="training,splits")
    assert report.verdict == verdict, report
    assert ("kept" in str(report)) == (folds == "None")


def with_lookalikes(count):
    """Some rows take the features of rows of other patients. The script's arrays hide which is which."""
    rows = pd.read_csv("visits.csv")
    early, late = rows.index[rows.patient_id < 30], rows.index[rows.patient_id >= 30]
    rows.loc[early[:count], [*"abcd", "y"]] = rows.loc[late[:count], [*"abcd", "y"]].to_numpy()
    rows.to_csv("visits.csv", index=False)
    return f"{VISITS}X, y = X.values, y.values\n{by_patient(0, 29)}"


@pytest.mark.parametrize(("count", "verdict"), [(5, "clear"), (40, "unchecked")])
def test_rows_in_doubt_are_counted_and_too_many_are_unchecked(folder, count, verdict):
    report = watched(folder, with_lookalikes(count), only="entity-overlap")
    assert report.verdict == verdict, report
    assert f"{2 * count} rows of" in str(report)


def test_copies_among_the_rows_in_doubt_are_found(folder):
    finding = watched(folder, with_lookalikes(8), only="duplicate-rows")["duplicate-rows"]
    assert (finding.verdict, finding.counts["rows"]) == ("suspect", 8)


def test_a_copy_among_other_lookalikes_puts_no_patient_on_both_sides(folder):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.integers(0, 4, (600, 4)), columns=list("abcd"))
    rows = rows.assign(patient_id=rng.integers(0, 80, 600), y=rng.integers(0, 2, 600))
    pd.concat([rows, rows[:80]]).sample(frac=1, random_state=0).to_csv("visits.csv", index=False)
    body = f"{VISITS}X, y = X.values, y.values\n{by_patient(0, 29)}"
    assert watched(folder, body, only="entity-overlap").verdict == "unchecked"


def test_coarse_rows_of_no_entity_stay_clear(folder):
    rows = pd.read_csv("coarse.csv")
    rows.assign(weight=np.random.default_rng(0).random(400)).to_csv("coarse.csv", index=False)
    body = f"""rows = pd.read_csv("coarse.csv")
X, y, held = rows[list("abc")].values, rows.y.values, rows.weight.values < 0.3
X_train, X_test, y_train, y_test = X[~held], X[held], y[~held], y[held]
{FIT}
{SCORE}"""
    report = watched(folder, body)
    assert (report.verdict, report["duplicate-rows"].verdict) == ("clear", "clear"), report


def test_the_first_of_many_sets_is_proved_or_unchecked(folder, monkeypatch):
    body = f"{LOAD}X = X.assign(hint=X.a + y)\n{STUDY}X = rows[NUMBERS]\n"
    body += "".join(STUDY.replace("state=0", f"state={seed}") for seed in (1, 2, 3))
    assert watched(folder, body, only="training", prove=True)["reads-label"].columns == ("hint",)
    monkeypatch.setattr(scratch, "_QUICK_SECONDS", 0)
    monkeypatch.setattr(scratch, "_SETS_IF_SLOW", 1)
    finding = watched(folder, body, only="training", prove=True)["reads-label"]
    assert (finding.verdict, finding.score_location.line) == ("unchecked", 31)
    assert "The same holds for 2 other scores" in finding.message


@pytest.mark.parametrize(
    ("feature", "verdict", "said"),
    [
        ("days.sales.shift(2).fillna(100)", "clear", "the proof rests on the labels"),
        (
            "days.groupby('shop_id').sales.transform('size')",
            "unchecked",
            "no feature column could be changed",
        ),
    ],
)
def test_a_proof_that_changes_no_feature_says_so(folder, feature, verdict, said):
    days = pd.read_csv("series.csv")[["date", "sales"]]
    days.assign(shop_id=np.random.default_rng(0).integers(0, 12, 400)).to_csv(
        "shops.csv", index=False
    )
    body = f"""days = pd.read_csv("shops.csv")
X, y = pd.DataFrame({{"before": days.sales.shift(1).fillna(100), "other": {feature}}}), days.sales
print(Ridge().fit(X[:300], y[:300]).score(X[300:], y[300:]))"""
    report = watched(folder, body, only="training", prove=True)
    assert (report["fitted-on-test"].verdict, said in " ".join(str(report).split())) == (
        verdict,
        True,
    ), report


def test_each_cause_of_a_missing_proof_has_its_own_remedy(folder):
    every = [one for one in vars(obstacles).values() if isinstance(one, obstacles.Obstacle)]
    every += [
        obstacles.too_many_sets(3),
        obstacles.failed_unchanged("OSError"),
        obstacles.failed_when_changed("labels", "OSError"),
        obstacles.score_not_reached("labels"),
        obstacles.split_moves("labels"),
        obstacles.training_rows_lost("labels"),
    ]
    assert len({one.remedy for one in every}) == len(every)
    body = f"{LOAD}y = (rows.a + rows.price / 9 > 2).astype(int)\n{STUDY}"
    finding = watched(folder, body, only="training", prove=True)["reads-label"]
    assert finding.remedy == obstacles.TARGET_UNKNOWN.remedy

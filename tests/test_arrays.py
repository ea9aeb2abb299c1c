"""Data as scikit-learn takes it gives what the same data gives as a frame."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

import knowable
from knowable import InputError
from knowable.study import as_study
from knowable.study.arrays import as_column

ROWS = 120
rng = np.random.default_rng(0)
X = rng.normal(size=(ROWS, 4)).round(3)
Y = rng.integers(0, 2, ROWS)
GROUPS = np.repeat(np.arange(ROWS // 4), 4)
NAMES = ["x0", "x1", "x2", "x3"]
SHUFFLED = KFold(3, shuffle=True, random_state=0)

FORMS = {
    "array": lambda: X,
    "fortran": lambda: np.asfortranarray(X),
    "big-endian": lambda: X.astype(">f8"),
    "objects": lambda: X.astype(object),
    "three axes": lambda: X.reshape(ROWS, 2, 2),
    "csr": lambda: sparse.csr_matrix(X),
    "coo array": lambda: sparse.coo_array(X),
    "matrix": lambda: sparse.csr_matrix(X).todense(),
    "lists": lambda: X.tolist(),
    "list of arrays": lambda: list(X),
    "records": lambda: pd.DataFrame(X, columns=NAMES).to_records(index=False),
    "dict of lists": lambda: dict(zip(NAMES, X.T.tolist(), strict=True)),
    "list of dicts": lambda: pd.DataFrame(X, columns=NAMES).to_dict("records"),
    "pandas": lambda: pd.DataFrame(X, columns=NAMES, index=rng.permutation(ROWS)),
    "polars": lambda: pl.DataFrame(X, schema=NAMES, orient="row"),
    "arrow": lambda: pa.table(list(X.T), NAMES),
}


def shared_rows(cv):
    return sum(np.isin(GROUPS[test], GROUPS[train]).sum() for train, test in cv.split(X))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_holds_the_same_cells(form):
    source = as_study(FORMS[form](), y=Y, groups=GROUPS).examples.source
    assert np.array_equal(np.column_stack([source[name] for name in NAMES]), X)
    assert np.array_equal(source["y"], Y)
    assert np.array_equal(source["groups"], GROUPS)


@pytest.mark.parametrize("kind", [np.array, list, pd.Series, pl.Series, pd.Categorical, pa.array])
def test_groups_are_held_against_the_folds(kind):
    given = {"y": kind(Y.tolist()), "groups": kind([f"p{group}" for group in GROUPS])}
    leaky = knowable.audit(X, cv=SHUFFLED, only="entity-overlap", **given)
    assert leaky.verdict == "violation"
    assert leaky["entity-overlap"].counts["rows"] == shared_rows(SHUFFLED)
    assert knowable.audit(X, cv=GroupKFold(3), only="entity-overlap", **given).verdict == "clear"


def test_a_clean_matrix_is_clear_and_a_copied_label_is_not():
    assert knowable.audit(X, Y, groups=GROUPS, cv=GroupKFold(3)).verdict == "clear"
    report = knowable.audit(sparse.csr_matrix(np.column_stack([X, 1 - Y])), Y)
    assert (report.verdict, report["target-copy"].columns) == ("violation", ("x4",))


def test_a_label_left_among_the_features_is_found_and_the_frame_is_unchanged():
    frame = pd.DataFrame(X, columns=NAMES).assign(died=Y)
    report = knowable.audit(frame, frame["died"], only="target-copy")
    assert (report.verdict, report["target-copy"].columns) == ("violation", ("died",))
    assert list(frame) == [*NAMES, "died"]


def test_rows_are_matched_by_position_as_in_scikit_learn():
    frame = pd.DataFrame({"copy": Y, "noise": X[:, 0]}, index=np.arange(ROWS)[::-1])
    assert knowable.audit(frame, pd.Series(Y), only="target-copy").verdict == "violation"


def test_groups_may_not_cross_although_there_is_a_time():
    days = np.datetime64("2024-01-01") + rng.permutation(ROWS)
    report = knowable.audit(X, Y, groups=GROUPS, time=days, cv=SHUFFLED, only="entity-overlap")
    assert report.verdict == "violation"


def test_a_test_set_comes_with_its_own_labels_and_groups():
    def audit(held_out):
        test = (X[held_out], Y[held_out], GROUPS[held_out])
        kept = ~held_out
        return knowable.audit(
            X[kept], Y[kept], groups=GROUPS[kept], test=test, only="entity-overlap"
        )

    assert audit(np.arange(ROWS) % 4 == 0).verdict == "violation"
    assert audit(GROUPS < 8).verdict == "clear"


def test_a_test_set_without_its_groups_is_not_clear():
    report = knowable.audit(X[:80], Y[:80], groups=GROUPS[:80], test=(X[80:], Y[80:]))
    assert report["entity-overlap"].verdict == "unchecked"


def test_names_are_still_names():
    frame = pd.DataFrame({"ward": GROUPS, "bed": GROUPS % 2, "y": Y})
    assert as_study(frame, groups=["ward", "bed"]).examples.groups == ("ward", "bed")
    assert as_study(frame, groups=frame.columns[:2]).examples.groups == ("ward", "bed")
    with pytest.raises(InputError, match="Did you mean 'ward'"):
        knowable.audit(frame, groups=["wart"])


def test_the_forms_of_y_become_the_forms_of_the_target():
    assert as_study(X, y=Y[:, None]).examples.target == "y"
    assert as_study(X, y=np.column_stack([Y, 1 - Y])).examples.target == ("y0", "y1")
    assert as_study(X, y=pd.DataFrame({"a": Y, "b": Y})).examples.target == ("a", "b")
    survival = np.rec.fromarrays([Y > 0, GROUPS + 1.0], names="dead,months")
    spec = as_study(X, y=survival).examples
    assert (spec.labels, spec.follow_up) == (("dead",), "months")


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        ([2**60 + 1, None, float("nan")], [2**60 + 1, None, None]),
        ([2**70, 1], [str(2**70), "1"]),
        (["007", 7, pd.NA], ["007", "7", None]),
        (pd.Series([2**60 + 1, None], dtype="Int64"), [2**60 + 1, None]),
        (np.ma.array([1, 2], mask=[False, True]), [1, None]),
        (np.array([b"a", b"b"]), ["a", "b"]),
        ([np.float32(0.5), np.int64(2)], [0.5, 2.0]),
    ],
)
def test_no_value_is_changed_on_the_way(values, cells):
    assert as_column(values).to_pylist() == cells


@pytest.mark.parametrize(
    ("data", "keys", "message"),
    [
        (X, {"y": Y[:-1]}, "y has 119 values, but there are 120 rows"),
        (X, {"y": Y, "groups": list(GROUPS[:-1])}, "groups has 119 values"),
        (X, {"y": Y, "target": "x0"}, "y or target, not both"),
        ({"a": [1, 2], "b": [1]}, {}, "'a' has 2 values, and 'b' has 1"),
        ([[1, 2], [1]], {}, "differ in length"),
        ("rows.csv", {"y": [0, 1]}, "give the name of its column"),
        (sparse.csr_matrix((10, 50_000)), {}, "50,000 columns, and the limit is 20,000"),
        (sparse.csr_matrix((100_000, 5000)), {}, "500,000,000 cells"),
    ],
)
def test_bad_input_is_named(data, keys, message):
    with pytest.raises(InputError, match=message):
        knowable.audit(data, **keys)


def test_the_splitter_takes_arrays_too():
    for train, test in knowable.Splitter(X, y=Y, groups=GROUPS, n_splits=3).split(X):
        assert not set(GROUPS[train]) & set(GROUPS[test])


@pytest.mark.parametrize("seed", range(3))
def test_word_weights_are_not_taken_for_a_scaling(seed):
    """Each is nearly always 0, and exactly 1 in a text of one word."""
    random = np.random.default_rng(seed)
    weights = random.random((1500, 40)) * (random.random((1500, 40)) < 0.015)
    # Two words whose only use in the first rows is together.
    weights[:400, :2] = 0
    weights[7, :2] = 0.3, 0.4
    # The held-out rows hold the texts of one word.
    weights[:1000, -1] = random.random(1000)
    weights[1000:, -1] = random.random(500) * (random.random(500) < 0.15)
    words = sparse.csr_matrix(normalize(weights))
    folds = [(np.arange(1000), np.arange(1000, 1500))]
    report = knowable.audit(words, random.integers(0, 2, 1500), cv=folds, only="future-derived")
    assert report.verdict == "clear"


def test_the_splitter_gets_the_groups_that_were_given():
    family, site = GROUPS // 3, GROUPS % 2
    keys = {"cv": GroupKFold(3), "only": ["entity-overlap", "site-overlap"]}
    assert (
        knowable.audit(X, Y, groups=family, entity=GROUPS, **keys)["entity-overlap"].verdict
        == "clear"
    )
    report = knowable.audit(X, Y, groups=GROUPS, site=site, claim="new-sites", **keys)
    assert report["site-overlap"].verdict == "violation"


PAIRS = pd.DataFrame({"hospital": GROUPS // 10, "patient": GROUPS % 10 + 10})


@pytest.mark.parametrize(
    ("trained", "held_out"),
    [
        (PAIRS, PAIRS[["patient", "hospital"]]),
        (pd.MultiIndex.from_frame(PAIRS), pd.MultiIndex.from_frame(PAIRS.astype(float))),
        (
            pd.Series(zip(*PAIRS.to_numpy().T, strict=True)),
            pd.Series(map(tuple, PAIRS.to_numpy().tolist())),
        ),
        ([PAIRS.hospital, PAIRS.patient], PAIRS.to_numpy()),
    ],
)
def test_groups_of_several_columns_match_between_the_sides(trained, held_out):
    report = knowable.audit(X, Y, groups=trained, test=[X + 1, Y, held_out], only="entity-overlap")
    assert report["entity-overlap"].counts["rows"] == ROWS


@pytest.mark.parametrize(
    ("estimator", "classes", "metric"), [(GaussianNB(), 12, "accuracy"), (Ridge(), 5, "r2")]
)
def test_the_estimator_settles_the_task_and_the_folds(estimator, classes, metric):
    y = np.tile(np.arange(classes), ROWS // classes)[np.random.default_rng(0).permutation(ROWS)]
    report = knowable.audit(X, y, cv=3, estimator=estimator, only="splits")
    expected = {"accuracy": accuracy_score, "r2": r2_score}[metric](
        y, cross_val_predict(estimator, X, y, cv=3)
    )
    assert (report.price.metric, report.price.reported.value) == (metric, pytest.approx(expected))


def test_groups_that_are_kept_whole_support_a_claim_although_there_is_a_time():
    days = np.datetime64("2024-01-01") + np.random.default_rng(0).permutation(ROWS)
    report = knowable.audit(X, Y, groups=GROUPS, time=days, cv=GroupKFold(3), only="time-order")
    assert report.verdict == "suspect"


def test_a_pipeline_for_texts_gets_the_texts():
    texts = [f"w{a:.0f} v{b:.0f} u{c:.0f} t{d:.0f}" for a, b, c, d in X * 3]
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    price = knowable.audit(texts, Y, cv=3, estimator=model, only="splits").price
    chances = cross_val_predict(model, texts, Y, cv=3, method="predict_proba")[:, 1]
    assert price.reported.value == pytest.approx(roc_auc_score(Y, chances))


def test_score_takes_labels_and_predictions_as_values():
    scores = knowable.score(Y, X[:, 0], against=X[:, 1].tolist(), groups=GROUPS, metric="auc")
    assert scores.entities == ROWS // 4
    assert scores.metrics[0].by_row.estimate.value == pytest.approx(roc_auc_score(Y, X[:, 0]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: knowable.split(X, Y), r"split\(X, y=y\)"),
        (lambda: knowable.Splitter(X, Y), r"Splitter\(X, y=y\)"),
        (lambda: knowable.repair(X, y=Y, cv=3), "Only audit takes cv"),
        (lambda: knowable.audit(X, Y, cv=KFold), "cv takes a splitter"),
        (lambda: knowable.audit(X, Y, test=(X[:, 1:], Y)), "4 columns, but test has 3"),
        (lambda: knowable.audit(pd.DataFrame(X), Y, test=(X, Y)), "two frames, or two arrays"),
    ],
)
def test_a_natural_mistake_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_matrix_inside_a_dict_is_named():
    with pytest.raises(InputError, match=r"'data' is not.*audit\(X, y\)"):
        knowable.audit({"data": np.eye(40), "target": np.arange(40) % 2}, target="target")


def test_a_named_index_is_no_feature_beside_y():
    frame = pd.DataFrame(X, columns=NAMES, index=pd.Index(Y, name="diagnosis"))
    assert knowable.audit(frame, Y, only="target-copy").verdict == "clear"
    assert knowable.audit(frame.assign(y=Y), target="y", only="target-copy").verdict == "violation"
    frame = frame.set_axis(pd.Index(GROUPS, name="patient"))
    report = knowable.audit(frame, Y, entity="patient", cv=SHUFFLED, only="entity-overlap")
    assert report.verdict == "violation"

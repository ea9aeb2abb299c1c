import json
import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logit
from scipy.stats import binomtest
from sklearn import metrics as oracle
from sklearn.linear_model import LogisticRegression

import knowable
from knowable import InputError
from knowable.stats.calibration import CALIBRATION
from knowable.stats.class_metrics import CLASS_METRICS, as_macro
from knowable.stats.metrics import METRICS, Predictions
from knowable.stats.scoring import Scorer, compare


def lesions(patients=150, seed=0):
    rng = np.random.default_rng(seed)
    who = np.repeat(range(patients), rng.integers(1, 5, patients))
    signal = rng.normal(size=patients)[who] + rng.normal(size=len(who)) - 1
    rows = pd.DataFrame({"id": who, "y": (rng.random(len(who)) < expit(signal)) * 1})
    return rows.assign(p=expit(1.6 * signal + 0.5), old=expit(signal + rng.normal(size=len(who))))


def values(scores, counting="by_row"):
    return {one["metric"]: one[counting]["value"] for one in scores.to_dict()["metrics"]}


def intercept_and_slope(y, chances, weights):
    logits = logit(chances)
    intercept = brentq(lambda a: weights @ (y - expit(a + logits)), -100, 100)
    fit = LogisticRegression(C=1e12, solver="newton-cg", tol=1e-10, max_iter=1000)
    return intercept, fit.fit(logits[:, None], y, sample_weight=weights).coef_[0, 0]


class TestRates:
    @pytest.mark.parametrize("clusters", [6, 60])
    @pytest.mark.parametrize("metric", CLASS_METRICS, ids=lambda metric: metric.name)
    def test_macro_averages_without_each_cluster(self, metric, clusters):
        rng = np.random.default_rng(0)
        # Class 4 has one row and is never predicted, and -1 is no class at all.
        y = np.append(rng.integers(0, 4, 59), 4) * 1.0
        predicted = np.where(rng.random(60) < 0.6, y.clip(0, 3), rng.integers(-1, 4, 60))
        weights, member = rng.integers(1, 4, 60) / 3, np.arange(60) % clusters

        def wanted(rows):
            tn, fp, fn, tp = oracle.multilabel_confusion_matrix(
                y[rows], predicted[rows], sample_weight=weights[rows], labels=np.unique(y[rows])
            ).reshape(-1, 4).T  # fmt: skip
            right, wrong = {
                "sensitivity": (tp, fn),
                "specificity": (tn, fp),
                "precision": (tp, fp),
                "npv": (tn, fn),
                "f1": (2 * tp, fp + fn),
            }[metric.name]
            return np.mean(right / np.maximum(right + wrong, 1e-9))

        found = as_macro(metric).without_each(Predictions(y, predicted, weights, member, clusters))
        assert found == pytest.approx([wanted(member != out) for out in range(clusters + 1)])

    def test_each_class_equals_scikit_learn(self):
        rows = lesions()
        rows["grade"], rows["guess"] = (
            pd.cut(rows[name], [0, 0.2, 0.6, 1], labels=["low", "mid", "high"]).astype(str)
            for name in ("p", "old")
        )
        scores = knowable.score(rows, "guess", target="grade", entity="id")
        report = oracle.classification_report(rows.grade, rows.guess, output_dict=True)
        found = {
            one["class"]: {metric["metric"]: metric["value"] for metric in one["metrics"]}
            for one in scores.to_dict()["classes"]
        }
        for name, own in (found | {"macro avg": values(scores)}).items():
            assert [own[key] for key in ("sensitivity", "precision", "f1")] == pytest.approx(
                [report[name][key] for key in ("recall", "precision", "f1-score")]
            )
        assert set(found) == {"low", "mid", "high"}
        assert "macro F1" in str(scores)

    def test_classes_that_are_people_do_not_travel(self):
        rows = pd.DataFrame({"speaker": ["Ada", "Bo", "Cy"] * 9, "heard": ["Ada", "Cy", "Cy"] * 9})
        scores = knowable.score(rows, "heard", target="speaker")
        assert "Ada" in str(scores)
        assert "Ada" not in json.dumps(scores.to_dict()) + scores.to_html()

    def test_no_miss_gets_the_exact_bound_for_the_entities_with_a_case(self):
        rows = lesions().assign(p=lambda rows: rows.p.where(rows.y == 0, 0.9))
        rows["old"] = rows.p
        scores = knowable.score(rows, "p", against="old", target="y", entity="id", metric="recall")
        found, cases = scores.metrics[0].by_row, rows.id[rows.y == 1].nunique()
        bound = binomtest(cases, cases).proportion_ci().low
        assert (found.estimate.value, found.estimate.high) == (1, 1)
        assert found.estimate.low == pytest.approx(bound)
        assert (found.difference.low, found.difference.high) == pytest.approx(
            (bound - 1, 1 - bound)
        )

    def test_nothing_flagged_has_no_precision(self):
        found = values(knowable.score(lesions(), "p", target="y", threshold=1))
        assert (found["sensitivity"], found["precision"], found["f1"]) == (0, None, 0)

    def test_a_threshold_cuts_scores_that_are_no_chances(self):
        rows = lesions().assign(p=lambda rows: logit(rows.p))
        assert "sensitivity" not in values(knowable.score(rows, "p", target="y"))
        found = values(knowable.score(rows, "p", target="y", threshold=0))
        assert found["sensitivity"] == pytest.approx(oracle.recall_score(rows.y, rows.p >= 0))
        assert not {"brier", "calibration-slope"} & set(found)

    def test_the_intervals_cover_the_truth_where_naive_ones_do_not(self):
        rng, entity = np.random.default_rng(0), np.repeat(range(40), 12)
        covered = []
        for _ in range(300):
            y, hit = entity % 2 * 1.0, rng.random(480) < rng.beta(1.6, 0.4, 40)[entity]
            scorer = Scorer(y, [np.where(hit, y, 1 - y)], entity, True, 0.5)
            view = scorer.score(METRICS["sensitivity"]).by_row
            covered.append([one.low <= 0.8 <= one.high for one in (view.estimate, view.naive)])
        ours, naive = np.mean(covered, axis=0)
        assert naive < 0.75 < 0.92 < ours < 0.99


class TestCalibration:
    @pytest.mark.parametrize("shift", [0, -25, 12])
    def test_it_equals_an_independent_fit(self, shift):
        rows = lesions().assign(p=lambda rows: expit(logit(rows.p) + shift))
        scores = knowable.score(rows, "p", target="y", entity="id")
        shared = 1 / rows.groupby("id").y.transform("size").to_numpy()
        for counting, weights in (("by_row", np.ones(len(rows))), ("by_entity", shared)):
            y, p = rows.y.to_numpy(), rows.p.to_numpy()
            assert [
                values(scores, counting)[metric.name] for metric in CALIBRATION
            ] == pytest.approx(
                [*intercept_and_slope(y, p, weights), weights @ y / (weights @ p)], rel=1e-5
            )

    def test_one_step_stands_for_each_refit(self):
        rows = lesions()
        y, p, member = rows.y.to_numpy(float), rows.p.to_numpy(), rows.id.to_numpy() % 30
        kept = [member != out for out in range(30)]
        refits = [intercept_and_slope(y[k], p[k], np.ones(k.sum())) for k in kept]
        scorer = Scorer(y, [p], member, False, 0.5)
        found = [compare([(scorer, metric)]).variance for metric in CALIBRATION[:2]]
        assert found == pytest.approx(29 * np.var(refits, axis=0), rel=0.08)

    def test_the_curve_is_that_of_tenths(self):
        rows = lesions()[:300]
        (curve,) = knowable.score(rows, "p", target="y", entity="id").curves
        tenths = rows.groupby(pd.qcut(rows.p, 10), observed=True)[["p", "y"]].mean()
        assert [one.predicted for one in curve.bins] == pytest.approx(list(tenths.p))
        assert [one.observed.value for one in curve.bins] == pytest.approx(list(tenths.y))
        assert all(0 <= one.observed.low < one.observed.high <= 1 for one in curve.bins)

    @pytest.mark.parametrize(
        ("chances", "has_slope"),
        [
            (lambda rows: 0.3, False),
            (lambda rows: 0.1 * rows.p + 0.6 * rows.y, False),
            (lambda rows: rows.p.round(1), True),
            (lambda rows: rows.p * 1e-200, True),
        ],
    )
    def test_constant_separated_and_certain_chances(self, chances, has_slope):
        scores = knowable.score(lesions().assign(p=chances), "p", target="y", entity="id")
        assert (values(scores)["calibration-slope"] is not None) == has_slope
        assert json.dumps(scores.to_dict(), allow_nan=False)
        assert "nan" not in scores.to_svg()

    def test_the_page_and_the_picture(self, run, tmp_path):
        name = "<script>p</script>"
        lesions().rename(columns={"p": name}).to_csv(table := tmp_path / "t.csv")
        page, picture = tmp_path / "page.html", tmp_path / "curve.svg"
        options = ["score", table, "--target", "y", "--prediction", name, "--prediction", "old"]
        assert run(*options, "--html", page, "--plot", picture).exit_code == 0
        drawn = ElementTree.parse(picture).getroot()
        assert len(drawn.findall(".//{*}polyline")) == 2
        assert name in list(drawn.itertext())
        assert ("<polyline" in page.read_text(), "<script" in page.read_text()) == (True, False)
        run(*options, "--plot", tmp_path / "curve.png")
        assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
        assert "is an input" in run(*options, "--html", table).stderr
        assert ".svg or .png" in run(*options, "--plot", tmp_path / "curve.pdf").stderr
        assert "no calibration" in run(*options, "--plot", picture, "--metric", "auc").stderr

    def test_scores_are_a_value_that_a_notebook_shows(self):
        rows = lesions().assign(remark="a secret")
        pickled = pickle.dumps(knowable.score(rows, "p", target="y"))
        cell = pickle.loads(pickled)._repr_html_()
        assert ("<polyline" in cell, "<html" in cell, b"secret" in pickled) == (True, False, False)


class TestAggregate:
    @pytest.mark.parametrize("how", ["mean", "max"])
    def test_a_patient_is_positive_if_any_lesion_is(self, how):
        rows = lesions()
        # A lesion that the model gave no prediction still makes its patient positive.
        rows.loc[rows.index[(rows.y == 1) & rows.id.duplicated()][:15], "p"] = np.nan
        scores = knowable.score(rows, "p", target="y", entity="id", aggregate=how)
        patients = rows.groupby("id").agg({"y": "max", "p": how})
        found = values(scores, "aggregated")
        assert found["auc"] == pytest.approx(oracle.roc_auc_score(patients.y, patients.p))
        assert found["f1"] == pytest.approx(oracle.f1_score(patients.y, patients.p >= 0.5))
        assert sum(one.rows for one in scores.curves[0].bins) == len(patients)
        mixed = (rows.groupby("id").y.nunique() > 1).sum()
        said = f"positive if any of its rows is. The rows of {mixed} entities differ"
        assert said in " ".join(scores.to_dict()["notes"])

    def test_without_it_differing_labels_are_not_rolled_up(self):
        scores = knowable.score(lesions(), "p", target="y", entity="id")
        assert scores.to_dict()["aggregated"] is None
        assert "--aggregate" in str(scores)

    def test_the_mean_of_equal_chances_is_that_chance(self):
        who = np.repeat(range(12), range(1, 13))
        rows = pd.DataFrame({"id": who, "y": who % 2, "p": 0.7})
        found = values(
            knowable.score(rows, "p", target="y", entity="id", threshold=0.7), "aggregated"
        )
        assert (found["auc"], found["sensitivity"]) == (0.5, 1)

    def test_grades_and_amounts(self):
        rows = lesions().assign(grade=lambda t: t.p * 4 // 1, guess=lambda t: t.old * 4 // 1)
        highest = rows.groupby("id").max()
        graded = knowable.score(rows, "guess", target="grade", entity="id", aggregate="max")
        assert values(graded, "aggregated")["accuracy"] == (highest.grade == highest.guess).mean()
        means = rows.groupby("id").mean()
        amounts = knowable.score(rows, "old", target="p", entity="id", aggregate="mean")
        assert values(amounts, "aggregated")["r2"] == pytest.approx(
            oracle.r2_score(means.p, means.old)
        )

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"aggregate": "max"}, "needs --entity"),
            ({"aggregate": "median", "entity": "id"}, "mean or max"),
            ({"aggregate": "max", "entity": "id", "target": "kind"}, "no order"),
            ({"threshold": float("nan")}, "finite"),
        ],
    )
    def test_bad_options(self, options, message):
        rows = lesions().assign(kind=lambda rows: np.array(["a", "b", "c"])[rows.index % 3])
        with pytest.raises(InputError, match=message):
            knowable.score(rows, "kind", **{"target": "y"} | options)


class TestTunedThreshold:
    @staticmethod
    def best(rows, criterion="Youden"):
        alarms, hits, cuts = oracle.roc_curve(rows.y, rows.p, drop_intermediate=False)
        tp, fp = hits * rows.y.sum(), alarms * (1 - rows.y).sum()
        merits = {
            "Youden": hits - alarms,
            "F1": tp / (tp + fp + rows.y.sum()),
            "accuracy": tp - fp,
            "corner": -np.hypot(1 - hits, alarms),
        }
        return float(cuts[merits[criterion].argmax()])

    @staticmethod
    def warnings(rows, threshold, **options):
        scores = knowable.score(rows, "p", target="y", threshold=threshold, metric="f1", **options)
        return " ".join(scores.to_dict()["warnings"])

    @pytest.mark.parametrize("digits", [17, 3, 2])
    @pytest.mark.parametrize("criterion", ["Youden", "F1", "accuracy", "corner"])
    def test_the_best_on_these_rows(self, criterion, digits):
        rows = lesions(seed=1)
        assert criterion in self.warnings(rows, round(self.best(rows, criterion), digits))

    def test_the_best_for_patients(self):
        rows = lesions(seed=1)
        threshold = self.best(rows.groupby("id").max())
        assert "very entities" in self.warnings(rows, threshold, entity="id", aggregate="max")

    def test_honest_thresholds(self):
        rows = lesions(400)
        for threshold in (None, 0.5, 0.2, self.best(lesions(400, seed=1)), 0.999999, 0):
            assert not self.warnings(rows, threshold)

    def test_a_wide_range_of_ties(self):
        rows = lesions()
        assert not self.warnings(rows.assign(p=0.3 * rows.p + 0.7 * rows.y), 0.437)
        coarse = rows.assign(p=(rows.p * 6).round())
        assert not self.warnings(coarse, self.best(coarse))

    def test_the_best_on_the_validation_rows_too(self):
        rows = lesions(seed=1).assign(side="test")
        both = pd.concat([rows, rows.assign(side="validation")], ignore_index=True)
        other = pd.concat([rows, lesions(seed=2).assign(side="validation")], ignore_index=True)
        assert not self.warnings(both, self.best(rows), split="side")
        assert self.warnings(other, self.best(rows), split="side")

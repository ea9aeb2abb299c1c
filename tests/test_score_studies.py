"""`score` on survival, several targets, sites and external sets, and under the All of Us rule."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import t as student
from sklearn.metrics import recall_score, roc_auc_score
from sksurv.metrics import concordance_index_censored, cumulative_dynamic_auc
from sksurv.util import Surv

import knowable
from knowable import InputError

SURVIVAL = {"time": "followed", "event": "died"}
PRIVATE = {"privacy": "all-of-us", "entity": "id"}


def cohort(count=400, seed=0):
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=count)
    happens, leaves = rng.exponential(700 * np.exp(-risk)), rng.exponential(1200, count)
    rows = pd.DataFrame({"id": range(count), "risk": risk.round(1), "p": expit(risk)})
    rows["followed"], rows["died"] = np.ceil(np.minimum(happens, leaves)), (happens <= leaves) * 1
    rows["y"] = (rng.random(count) < rows.p) * 1
    rows["q"] = expit(risk / 2 + rng.normal(size=count))
    rows["z"] = (rng.random(count) < rows.q) * 1
    return rows.assign(hospital=np.array(["North", "South", "East", "West"])[rows.id % 4])


def reference(rows, horizon):
    outcomes = Surv.from_arrays(rows.died == 1, rows.followed)
    return [
        concordance_index_censored(rows.died == 1, rows.followed, rows.risk)[0],
        cumulative_dynamic_auc(outcomes, outcomes, rows.risk, [horizon])[1],
    ]


def values(scores, counting="by_row"):
    return [getattr(metric, counting).estimate.value for metric in scores.metrics]


class TestSurvival:
    def test_the_command(self, run, tmp_path):
        cohort().to_csv(table := tmp_path / "t.csv")
        options = ["--target", "died", "--follow-up", "followed", "--prediction", "risk"]
        found = json.loads(
            run("score", table, *options, "--horizon", 365, "--format", "json").stdout
        )
        assert (found["metric"], found["horizon"], found["warnings"]) == ("concordance", 365, [])
        assert [one["by_row"]["value"] for one in found["metrics"]] == pytest.approx(
            reference(cohort(), 365)
        )
        assert "higher risk" in run("score", table, *options).stdout

    def test_on_the_rotterdam_table(self, public_data):
        rows = pd.read_csv(public_data / "more_tables" / "rotterdam.csv.gz")
        rows = rows.assign(followed=rows.dtime, died=rows.death, risk=rows.nodes + 3 * rows.grade)
        scores = knowable.score(rows, "risk", target=SURVIVAL, entity="pid", horizon="1825")
        assert values(scores) == pytest.approx(reference(rows, 1825), abs=1e-12)

    @pytest.mark.parametrize(
        ("column", "days", "keys"),
        [
            ("followed", 1, {"horizon": "1y", "time_unit": "days"}),
            ("followed", 7, {"horizon": "365d 6h", "time_unit": "weeks"}),
            ("followed", 365.25, {"horizon": "12mo", "time_unit": "years"}),
            ("followed", 1, {"horizon": "1y", "censoring": "time-to-event"}),
            ("OS_MONTHS", 365.25 / 12, {"outcome": {"horizon": "1y"}}),
        ],
    )
    def test_a_horizon_with_a_unit(self, column, days, keys):
        rows = cohort().assign(**{column: cohort().followed / days})
        scores = knowable.score(rows, "risk", target={"time": column, "event": "died"}, **keys)
        assert values(scores) == pytest.approx(reference(cohort(), 365.25))

    def test_a_unit_is_never_guessed(self):
        rows = cohort().assign(months=lambda rows: rows.followed)
        with pytest.raises(InputError, match="bare number"):
            knowable.score(rows, "risk", target=SURVIVAL, horizon="1y")
        with pytest.raises(InputError, match="bare number"):
            knowable.score(
                rows, "risk", target=SURVIVAL | {"time": "months"}, horizon="1y", time_unit="days"
            )
        own = knowable.score(rows, "risk", target=SURVIVAL, outcome={"horizon": "1y"})
        assert (len(own.metrics), "no AUC at a horizon" in str(own)) == (1, True)

    def test_follow_up_that_ends_at_the_horizon(self):
        rows = cohort().query("followed != 365")
        ended = rows.assign(
            followed=rows.followed.clip(upper=365), died=rows.died * (rows.followed < 365)
        )
        scores = knowable.score(ended, "risk", target=SURVIVAL, horizon="1y", time_unit="days")
        assert values(scores)[1] == pytest.approx(reference(rows, 365)[1])

    @pytest.mark.parametrize(
        ("backwards", "looks"),
        [(lambda risk: 700 * np.exp(-risk), "survival times"), (lambda r: expit(-r), "chances of")],
    )
    def test_predictions_that_run_backwards(self, backwards, looks):
        rows = cohort().assign(out=lambda rows: backwards(rows.risk))
        (warning,) = knowable.score(rows, "out", target=SURVIVAL).to_dict()["warnings"]
        assert looks in warning
        turned = knowable.score(rows, "out", target=SURVIVAL, predicts="survival", horizon="365")
        assert (values(turned), turned.warnings) == (pytest.approx(reference(rows, 365)), ())

    def test_an_entity_has_its_first_event(self):
        rows = cohort().assign(id=lambda rows: rows.id // 2)
        scores = knowable.score(
            rows, "risk", target=SURVIVAL, entity="id", aggregate="max", horizon="365"
        )
        whole = rows.groupby("id")[["followed", "died", "risk"]].max()
        whole.update(rows[rows.died == 1].groupby("id").followed.min())
        assert values(scores, "aggregated") == pytest.approx(reference(whole, 365))


class TestSeveralTargets:
    def test_each_and_their_mean(self):
        rows = cohort(120).assign(id=lambda rows: rows.id // 4)
        rows["z"] = rows.z.where(rows.id < 25)

        def areas(part):
            labelled = part.dropna()
            return roc_auc_score(part.y, part.p), roc_auc_score(labelled.z, labelled.q)

        scores = knowable.score(rows, ["p", "q"], target=["y", "z"], entity="id")
        assert [values(one)[0] for one in scores.targets] == pytest.approx(areas(rows))
        mean, found = np.mean(areas(rows)), scores.metrics[0].by_row.estimate
        without_each = [np.mean(areas(rows[rows.id != out])) for out in range(30)]
        # The targets have 30 and 25 entities.
        margin = student.ppf(0.975, 26.5) * np.sqrt(29 * np.var(without_each))
        low = expit(np.log(mean / (1 - mean)) - margin / (mean * (1 - mean)))
        assert (found.value, found.low) == pytest.approx((mean, low))

    def test_two_models_on_the_command_line(self, run, tmp_path):
        (rows := cohort()).to_csv(table := tmp_path / "t.csv")
        options = ["score", table, "--target", "y", "--target", "z", "--format", "json"]
        four = [word for name in "pqqp" for word in ("--prediction", name)]
        found = json.loads(run(*options, *four).stdout)
        assert [(one["target"], one["prediction"], one["against"]) for one in found["targets"]] == [
            ("y", "p", "q"),
            ("z", "q", "p"),
        ]
        gaps = [one["by_row"]["difference"]["value"] for one in found["targets"]]
        assert found["by_row"]["difference"]["value"] == pytest.approx(np.mean(gaps))
        assert gaps[0] == pytest.approx(
            roc_auc_score(rows.y, rows.p) - roc_auc_score(rows.y, rows.q)
        )
        assert "give --prediction 2 times" in run(*options, "--prediction", "p").stderr

    def test_errors_in_different_units_have_no_mean(self):
        scores = knowable.score(cohort(), ["p", "q"], target=["risk", "followed"])
        assert [metric.metric for metric in scores.metrics] == ["r2"]
        assert knowable.score(cohort(), ["p", "q"], target=["y", "risk"]).metrics == ()


class TestSites:
    def test_each_site_and_the_spread(self):
        rows = cohort()
        rows.loc[rows.hospital == "West", "y"] = 0
        rows.loc[:19, "hospital"] = None
        scores = knowable.score(rows, "p", target="y", entity="id", site="hospital")
        (found,) = scores.to_dict()["sites"]
        sites = {one["site"]: one for one in found["sites"]}
        wanted = {
            name: roc_auc_score(part.y, part.p)
            for name, part in rows[rows.hospital != "West"].groupby("hospital")
        }
        assert {name: sites[name]["metrics"][0]["value"] for name in wanted} == pytest.approx(
            wanted
        )
        assert found["spread"]["standard_deviation"] == pytest.approx(pd.Series(wanted).std())
        west, its_rows = sites["West"], rows[rows.hospital == "West"]
        assert (west["remark"], west["metrics"][0]["value"]) == ("only negatives", None)
        assert west["metrics"][-1]["value"] == recall_score(
            its_rows.y, its_rows.p >= 0.5, pos_label=0
        )
        assert (sites["(none)"]["rows"], "only negatives" in str(scores)) == (20, True)

    def test_a_claim_about_new_sites_makes_the_site_the_unit(self):
        rows = cohort(2000)
        rows["p"] = rows.p.where(rows.hospital != "West", 1 - rows.p)
        study = {"target": "y", "site": "hospital", "metric": "auc"}
        usual, new, by_site = (
            knowable.score(rows, "p", **study, **keys)
            for keys in (
                {"entity": "id"},
                {"entity": "id", "claim": "new-sites"},
                {"entity": "hospital"},
            )
        )
        assert (usual.interval_unit, new.interval_unit) == ("entity", "site")
        narrow, wide, wanted = (one.metrics[0].by_row.estimate for one in (usual, new, by_site))
        assert (wide.low, wide.high) == pytest.approx((wanted.low, wanted.high))
        assert wide.high - wide.low > 5 * (narrow.high - narrow.low)
        one_site = knowable.score(rows[rows.hospital == "West"], "p", claim="new-sites", **study)
        assert one_site.metrics[0].by_row.estimate.low
        assert "only 1 site" in str(one_site)

    def test_a_site_that_may_be_a_person_does_not_travel(self):
        rows = cohort().assign(doctor=lambda rows: "Dr " + rows.hospital)
        scores = knowable.score(rows, "p", target="y", entity="id", site=["hospital", "doctor"])
        travels = json.dumps(scores.to_dict()) + scores.to_html()
        assert ("North" in travels, "Dr North" in travels) == (True, False)
        assert "Dr North" in str(scores)
        assert "Dr North" in json.dumps(scores.to_dict(show_ids=True))
        assert "Dr" not in str(knowable.score(rows, "p", target="y", site="doctor", **PRIVATE))


class TestExternalSets:
    @pytest.mark.parametrize("internal", [("train", "test"), ("test", "test"), ("1", "2")])
    def test_each_is_scored_apart(self, internal):
        rows = cohort()
        rows["side"] = np.array([*internal, "external_a", "external_b"])[rows.id % 4]
        scores = knowable.score(rows, "p", target="y", entity="id", split="side")
        parts = [rows[rows.side.isin(set(internal) - {"train"})]]
        parts += [rows[rows.side == name] for name in ("external_a", "external_b")]
        assert [values(one)[0] for one in (scores, *scores.external)] == pytest.approx(
            [roc_auc_score(part.y, part.p) for part in parts]
        )
        assert [one["side"] for one in scores.to_dict()["external"]] == ["external_a", "external_b"]
        assert scores.to_svg().count("<polyline") == 3

    def test_none_is_taken_for_the_internal_one(self):
        rows = cohort().assign(side=lambda rows: np.where(rows.id < 200, "train", "external"))
        scores = knowable.score(rows, "p", target="y", split="side")
        assert (scores.metrics, scores.external[0].rows) == ((), 200)

    def test_one_that_cannot_be_scored_is_said(self):
        rows = cohort()
        rows["side"] = np.array(["test", "external_a", "external_b"])[rows.id % 3]
        rows.loc[rows.side == "external_a", "y"] = 1
        rows.loc[rows.side == "external_b", "p"] = None
        shown = str(knowable.score(rows, "p", target="y", split="side"))
        assert "only positives" in shown
        assert "No row has both" in shown


class TestAllOfUs:
    @pytest.mark.parametrize("seed", range(3))
    def test_no_site_nor_the_rest_of_them_counts_a_few(self, seed):
        rows = cohort(2000, seed)
        rows["hospital"] = np.repeat(list("ABCDEF"), [800, 600, 400, 110, 75, 15])
        scores = knowable.score(rows, "p", target="y", site="hospital", **PRIVATE)
        sites = scores.to_dict()["sites"][0]["sites"]
        assert {site["rows"] for site in sites} == {None}
        for metric, cells in (("auc", [rows.y]), ("sensitivity", [rows.y, rows.p >= 0.5])):
            shown = [s["site"] for s in sites if metric in [m["metric"] for m in s["metrics"]]]
            derivable = rows.hospital.where(rows.hospital.isin(shown), "the rest")
            assert 2 <= len(shown) <= 4
            assert rows.groupby([derivable, *cells]).size().min() > 20

    def test_no_bin_counts_a_few_even_beside_the_threshold(self):
        rows = cohort(1200).sort_values("p")
        scores = knowable.score(rows, "p", target="y", threshold=0.43, **PRIVATE)
        bins, start, ends = scores.curves[0].bins, 0, []
        for one in bins:
            # Whoever has the predictions can find each bin's rows from its mean.
            size = int(np.abs(rows.p[start:].expanding().mean() - one.predicted).argmin()) + 1
            assert 20 < round(one.observed.value * size) < size - 20
            ends.append(start := start + size)
        assert len(bins) >= 5
        assert (rows.p < 0.43).sum() in ends
        assert {one.rows for one in bins} == {None}

    def test_a_small_cell_hides_every_rate(self):
        scores = knowable.score(cohort(), "p", target="y", threshold=0.2, **PRIVATE)
        shown = {metric.metric for metric in scores.metrics}
        assert "auc" in shown
        assert not shown & {"sensitivity", "specificity", "precision", "npv", "f1"}

    def test_a_few_disagreements_hide_a_comparison(self):
        rows = cohort(1000)
        # Many more errors in each class, and only three fewer.
        flipped = [
            *rows.index[(rows.p >= 0.5) == rows.y][:120],
            *rows.index[(rows.p >= 0.5) != rows.y][:3],
        ]
        rows["old"] = rows.p.where(~rows.index.isin(flipped), 1 - rows.p)
        scores = knowable.score(rows, "p", against="old", target="y", metric="f1", **PRIVATE)
        assert scores.metrics == ()

    def test_a_few_negative_patients_hide_what_is_aggregated(self):
        rows = cohort(1000).assign(id=lambda rows: rows.id // 5)
        assert 0 < (rows.groupby("id").y.max() == 0).sum() <= 20
        scores = knowable.score(rows, "p", target="y", aggregate="max", site="hospital", **PRIVATE)
        assert {metric.aggregated for metric in scores.metrics} == {None}
        assert (scores.curves, scores.sites) == ((), ())

    def test_few_events_by_the_horizon(self):
        for horizon, shown in (("10", ["concordance"]), ("365", ["concordance", "auc"])):
            scores = knowable.score(cohort(), "risk", target=SURVIVAL, horizon=horizon, **PRIVATE)
            assert [metric.metric for metric in scores.metrics] == shown

    def test_a_small_external_set(self):
        rows = cohort().assign(side=lambda rows: np.where(rows.id < 17, "external", "test"))
        scores = knowable.score(rows, "p", target="y", split="side", metric="auc", **PRIVATE)
        assert (scores.external[0].rows, scores.external[0].metrics) == (None, ())
        assert " 17 " not in str(scores)
        assert scores.metrics

    def test_targets_that_differ_in_a_few(self):
        rows = cohort().assign(later=lambda rows: rows.y.where(rows.id > 12, 1))
        scores = knowable.score(rows, ["p", "p", "q"], target=["y", "later", "z"], **PRIVATE)
        assert [bool(one.metrics) for one in (scores, *scores.targets)] == [
            False,
            True,
            False,
            True,
        ]

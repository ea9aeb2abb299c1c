"""What may leave: values in a report that travels, and counts under the All of Us rule."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from planted import DAY, biopsy_before_the_diagnosis, day_zero_let_in, honest, labs_of

import knowable


def travelling(report):
    return json.dumps(report.to_dict()) + report.to_markdown() + report.to_html()


def one_value_fixes_the_outcome(values, name):
    rng = np.random.default_rng(0)
    which = rng.integers(len(values), size=1200)
    rows = pd.DataFrame({name: np.array(values)[which], "x": rng.normal(size=1200)})
    return rows.assign(order=range(1200), y=np.where(which == 1, 1, rng.random(1200) < 0.3) * 1)


@pytest.mark.parametrize("entity", [None, "order"])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("v", [f"Quentin {letter}." for letter in "ABCDEFGHIJKL"]),
        ("v", ["a@mail.test", "b@mail.test", "c@mail.test"]),
        ("v", [2025550100, 2025550147, 2025550190]),
        ("signed_by_doctor", ["Okafor", "Lindqvist", "Marchetti"]),
    ],
)
def test_a_persons_value_stays_at_home(name, values, entity):
    rows = one_value_fixes_the_outcome(values, name)
    report = knowable.audit(rows, target="y", entity=entity, only="pure-value")
    secret = str(values[1])
    assert secret in str(report)
    assert secret not in travelling(report) + knowable.init(rows, target="y", entity=entity)


def test_a_category_is_named():
    rows = one_value_fixes_the_outcome(["card", "voucher", "cash"], "payment")
    assert "voucher" in travelling(knowable.audit(rows, target="y", only="pure-value"))


def test_a_breakdown_names_only_what_several_entities_share():
    study = honest()
    day_zero_let_in(study)
    labs = labs_of(study)
    labs["kind"] = np.where(labs.person == "P0", "for Mrs Quill", "sodium")
    study["events"]["labs"]["by"] = "kind"
    said = travelling(knowable.audit(**study, only="late-events"))
    assert ("sodium" in said, "Quill" in said) == (True, False)


def test_work_up_does_not_name_a_clinician():
    study = honest()
    biopsy_before_the_diagnosis(study)
    labs_of(study)["physician"] = "Dr Quill"
    study["events"]["labs"]["by"] = "physician"
    report = knowable.audit(**study, only="work-up")
    assert ("Quill" in str(report), "Quill" in travelling(report)) == (True, False)


@pytest.mark.parametrize(
    ("table", "private"),
    [
        ("project.C2024Q3R5.person", True),
        ("r2022q4r9_base.person", True),
        ("sales.C2024.orders", False),
    ],
)
def test_the_rule_knows_its_data_sets(table, private):
    study = knowable.Study.from_dict({"examples": {"source": {"url": "bigquery:", "table": table}}})
    assert study.private is private


@pytest.fixture
def workbench(monkeypatch):
    monkeypatch.setenv("WORKSPACE_CDR", "project.cdr")


def participants(cases):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(7_000_000, 7_001_000), "x": rng.normal(size=1000)})
    return rows.assign(y=(rows.index < cases) * 1, p=rng.random(1000))


def numbers(text):
    return set(re.findall(r"\d[\d,]*(?:\.\d+)?", text))


@pytest.mark.usefixtures("workbench")
class TestAllOfUs:
    def test_it_can_be_turned_off(self):
        assert knowable.audit(participants(9)[:9], entity="id").rows is None
        assert knowable.audit(participants(9)[:9], entity="id", privacy="standard").rows == 9

    def test_a_share_does_not_give_a_count_away(self):
        rows = participants(983)
        rows["noted"] = rows.x.where(rows.y == 1)
        report = knowable.audit(rows.drop(columns="id"), target="y")
        assert report.verdict != "clear"
        assert not numbers(str(report) + json.dumps(report.to_dict())) & {"17", "983", "1.7", "98"}

    @pytest.mark.parametrize("cases", [17, 400])
    def test_price_and_score_need_classes_that_may_be_counted(self, cases):
        rows = participants(cases)
        report = knowable.audit(rows, entity="id", target="y", price=True, metric="accuracy")
        scores = knowable.score(rows, "p", entity="id", target="y")
        assert (report.price is None, scores.metrics == ()) == (cases == 17, cases == 17)

    def test_split_hides_a_small_part_and_what_would_give_it_away(self):
        rows = participants(300).astype({"id": "Int64"})
        rows.loc[:6, "id"] = None
        made = knowable.split(rows, entity="id", target="y")
        sizes = made.examples.split.value_counts()
        assert sizes["excluded"] == 7
        assert made.to_dict()["sides"] == {"train": sizes["train"], "test": None}
        assert not numbers(str(made)) & {"7", str(sizes["test"])}

    def test_build_hides_a_small_step(self):
        seen = participants(0).assign(t=pd.Timestamp("2021-01-01"))
        died = seen[:207].assign(t=seen.t + np.where(seen.index < 7, -1, 9) * DAY).dropna()
        built = knowable.build(
            seen,
            entity="id",
            time="t",
            target="y",
            events={"died": {"source": died, "time": "t"}},
            outcome={"from": "died", "horizon": "30d", "observed_until": "2022-01-01"},
        )
        assert len(built.examples) == 993
        assert {rows for _, rows in built.attrition} == {None}
        assert "993" not in str(built)

    def test_init_runs(self):
        assert "700000" not in knowable.init(participants(300), target="y")

    def test_an_error_of_split_holds_no_count(self):
        with pytest.raises(knowable.InputError) as error:
            knowable.split(participants(300).assign(site=["a"] * 993 + ["b"] * 7), groups="site")
        assert "7" not in str(error.value)


@pytest.mark.parametrize(
    "declared", [{}, {"groups": "patient"}, {"entity": "visit", "ignore": "patient"}]
)
def test_one_patients_diagnosis_stays_at_home(declared):
    rows = one_value_fixes_the_outcome(["flu", "Huntington", "cold", "gout"], "diagnosis")
    rows["patient"] = np.where(rows.diagnosis == "Huntington", 0, rows.pop("order") // 4 + 1)
    report = knowable.audit(
        rows.assign(visit=rows.index // 2), target="y", only="pure-value", **declared
    )
    assert ("Huntington" in str(report), "Huntington" in travelling(report)) == (True, False)


def test_two_accuracies_do_not_give_their_difference_away():
    rows = participants(400).assign(old=lambda rows: rows.p.where(rows.index > 9, 1 - rows.p))
    scores = knowable.score(rows, "p", against="old", target="y", privacy="all-of-us")
    assert {"auc", "accuracy"} & {one.metric for one in scores.metrics} == {"auc"}

import numpy as np
import pandas as pd
import pytest

import knowable

ROWS = 1500


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def table(rng, kind="binary", rows=ROWS):
    frame = pd.DataFrame(rng.normal(size=(rows, 6)), columns=list("abcdef"))
    frame["region"] = rng.choice(list("NSEW"), rows)
    signal = frame.a + frame.b + frame.c + rng.normal(0, 1.7, rows)
    frame["y"] = {
        "binary": np.where(signal > 0, "yes", "no"),
        "multiclass": np.array(["low", "mid", "high"])[np.digitize(signal, [-1, 1])],
        "regression": (signal + 20).round(2),
    }[kind]
    return frame


def flagged(frame, **study):
    report = knowable.audit(frame, target="y", only="columns", **study)
    return {column: finding.check for finding in report.findings for column in finding.columns}


def blurred(frame, rng):
    signal = frame.y if frame.y.dtype == float else pd.Series(pd.factorize(frame.y)[0])
    return (signal + rng.normal(0, 0.35 * signal.std(), len(frame))).to_numpy()


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("form", ["number", "category", "date", "text"])
def test_each_kind_of_column_against_each_kind_of_target(kind, form, rng):
    frame = table(rng, kind)

    def shaped(values):
        level = pd.qcut(values, 8, labels=False)
        return {
            "number": values,
            "category": [f"code {chr(65 + one)}" for one in level],
            "date": (
                pd.Timestamp("2020-01-01") + pd.to_timedelta((values * 50).round(), "D")
            ).strftime("%d %b %Y"),
            "text": [
                f"seen by w{rng.integers(300)} noted k{one} plan w{rng.integers(300)}"
                for one in level
            ],
        }[form]

    leak = blurred(frame, rng)
    assert flagged(frame.assign(x=shaped(leak), twin=shaped(rng.permutation(leak)))) == {
        "x": "dominant-column"
    }


def test_a_leak_does_not_mask_its_twins(rng):
    frame = table(rng)
    copies = {f"copy{at}": blurred(frame, rng) for at in range(4)}
    mark = np.where((frame.y == "no") & (rng.random(ROWS) < 0.2), 1, 0)
    assert set(flagged(frame.assign(**copies, mark=mark, mark_again=mark))) == {
        *copies,
        "mark",
        "mark_again",
    }


def test_a_thousand_noise_columns_are_quiet(rng):
    noise = np.column_stack(
        [rng.normal(size=(600, 500)), rng.integers(0, 5, (600, 500)).astype(float)]
    )
    noise[rng.random(noise.shape) < 0.05] = np.nan
    assert flagged(table(rng, rows=600).join(pd.DataFrame(noise).add_prefix("n"))) == {}


def test_a_name_strengthens_a_sign_and_is_never_one(rng):
    frame = table(rng)
    moderate = (frame.y == "yes") + rng.normal(0, 0.75, ROWS)
    assert flagged(frame.assign(x=moderate, final_total=rng.random(ROWS))) == {}
    assert flagged(frame.assign(call_duration=moderate)) == {"call_duration": "dominant-column"}


def test_entities_are_kept_together(rng):
    frame = table(rng, rows=40).loc[np.repeat(range(40), 25)].rename_axis("person").reset_index()
    frame[list("bcdef")] = rng.normal(size=(1000, 5))
    assert flagged(frame, entity="person") == {}


def test_one_cause_is_one_finding_with_its_signs(rng):
    frame = table(rng)
    frame["boat"] = np.where(frame.y == "yes", rng.integers(1, 9, ROWS), np.nan)
    report = knowable.audit(frame, target="y")
    (finding,) = [finding for finding in report.findings if finding.columns]
    assert {finding.check, *(sign.check for sign in finding.signs)} >= {
        "telling-nulls",
        "dominant-column",
    }
    assert report["dominant-column"].verdict == "suspect"
    assert (str(report).count("SUSPECT  "), len(finding.evidence[0].rows)) == (2, 3)
    waive = [{"check": "dominant-column", "column": "boat", "why": "Assigned at boarding."}]
    assert knowable.audit(frame, target="y", waive=waive).verdict == "clear"


def test_a_pure_value_is_counted_over_the_whole_table(rng):
    frame = table(rng, rows=25_000)
    frame["parking"] = np.where(frame.y == "no", rng.choice(3, 25_000, p=[0.9, 0.08, 0.02]), 0)
    report = knowable.audit(frame, target="y", only="pure-value")
    wanted = f"0 of {(frame.parking > 0).sum():,} rows where `parking` is not `0` have `y` = `yes`"
    assert wanted in report["pure-value"].message
    assert "a sample of 20,000 of 25,000 rows" in str(report)


def test_a_pure_value_that_other_columns_explain_is_quiet(rng):
    frame = table(rng)
    frame["y"] = np.where(frame.a + frame.b + rng.normal(0, 0.3, ROWS) > 0, "yes", "no")
    assert flagged(frame.assign(both_high=(frame.a > 0.5) & (frame.b > 0.5))) == {}


IDENTITIES = {
    "parts": (lambda t: {"p": t.y * t.d.rank(pct=True), "q": t.y * (1 - t.d.rank(pct=True))}, "pq"),
    "whole": (lambda t: {"p": t.y + 30 * t.d + 30 * t.e}, "p"),
    "ratio": (lambda t: {"size": np.exp(t.d), "y_per_unit": t.y / np.exp(t.d)}, ["y_per_unit"]),
    "with a hidden charge": (lambda t: {"p": t.y + t.d + 40 * (t.e > 0) * t.f.abs()}, "p"),
    "band": (lambda t: {"p": np.where(t.y > 23, "high", "low")}, "p"),
    "dates": (
        lambda t: {
            "came": (came := pd.Timestamp("2020-01-01") + pd.to_timedelta(t.d * 300, "D")),
            "left": came + pd.to_timedelta(t.y, "D"),
        },
        ["left"],
    ),
}


@pytest.mark.parametrize("identity", IDENTITIES)
def test_arithmetic_names_the_columns_at_fault_and_no_bystander(identity, rng):
    frame, (added, at_fault) = table(rng, "regression"), IDENTITIES[identity]
    assert flagged(frame.assign(**added(frame))) == dict.fromkeys(at_fault, "target-arithmetic")


def test_a_class_that_is_a_comparison(rng):
    frame = table(rng).assign(goal=rng.lognormal(8, 3, ROWS))
    frame["raised"] = frame.goal * rng.uniform(0, 1, ROWS) ** np.where(frame.y == "yes", -1, 1)
    assert "raised" in flagged(frame)


def test_the_three_unsorted_columns_to_ask_about(rng):
    report = knowable.audit(table(rng), target="y")
    assert (report.verdict, set(report.to_dict()["ask_first"])) == ("clear", set("abc"))
    assert "does not prove a column honest" in str(report)
    assert "a" not in knowable.audit(table(rng), target="y", columns={"a": "before"}).ask_first


def test_bins_judge_columns_that_the_model_uses(rng):
    study = {"columns": dict.fromkeys([*"abcde", "region"], "at") | {"f": "future"}}
    assert flagged(table(rng), **study) == {"f": "unknowable-column"}
    assert flagged(table(rng), **study, ignore="f") == {}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.assign(y=None), "missing on every row"),
        (lambda t: t.assign(y=3.5), "constant"),
        (lambda t: t.assign(y="yes"), "one class"),
        (lambda t: t.assign(y=["maybe", *t.y[1:]]), "only one member: maybe"),
        (lambda t: t.assign(y=["yes", *["no"] * 99]), "only one member"),
        (lambda t: t.head(12), "Too few rows"),
    ],
)
def test_a_target_that_cannot_be_screened(change, cause, rng):
    report = knowable.audit(change(table(rng, rows=100)), target="y")
    assert (report.verdict, report.exit_code()) == ("unchecked", 3)
    assert " ".join(str(report).split()).count(cause) == 1


def test_positive_makes_any_target_binary(rng):
    frame = table(rng, "multiclass")
    assert "AUC" in knowable.audit(frame, target="y", positive="High")["too-good"].message
    with pytest.raises(knowable.InputError, match="Did you mean 'high'"):
        knowable.audit(frame, target="y", positive="hihg")


def test_a_rare_class_is_still_screened(rng):
    frame = table(rng, rows=100_000).assign(y=lambda t: t.index % 1000 == 0)
    assert "refund" in flagged(frame.assign(refund=np.where(frame.y, 5.0, np.nan)))


def test_a_measure_and_an_outcome_that_are_both_fixed_for_a_person(rng):
    person = np.repeat(range(100), 10)
    rows = pd.DataFrame(rng.normal(size=(100, 2))[person], columns=["b", "y"]).assign(id=person)
    assert (
        knowable.audit(rows, target="y", entity="id", only="target-arithmetic").verdict == "clear"
    )


def test_a_copy_of_a_label_that_changes_within_a_few_entities(rng):
    frame = table(rng, rows=600).assign(unit=np.arange(600) % 5, day=np.arange(600) // 5)
    frame["state"] = frame.y.map({"yes": "raised", "no": "ok"})
    report = knowable.audit(frame, target="y", entity="unit", time="day", only="target-copy")
    assert report.verdict == "violation"


def test_an_identifier_that_the_split_keeps_whole(rng):
    person = np.repeat(range(300), 4)
    frame = table(rng, rows=300).assign(mrn=rng.choice(10**6, 300, replace=False)).iloc[person]
    for tested, verdict in ((person % 4 == 0, "clear"), (rng.random(1200) < 0.25, "suspect")):
        sides = frame.assign(a=rng.normal(size=1200), split=np.where(tested, "test", "train"))
        report = knowable.audit(sides, target="y", split="split", only="telling-identifier")
        assert report.verdict == verdict

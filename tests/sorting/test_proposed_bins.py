"""A bin with `by` is at most a suspect, wherever bins are acted on."""

import json
import tomllib

import pytest
from markdown_it import MarkdownIt
from planted import PLANTS, honest, twin_of
from stand_in_model import refusal

import knowable

SCRIPT = """
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
rows = pd.read_csv("rows.csv")
X, X_test, y, y_test = train_test_split(rows[list("abcf")], rows.y, random_state=0)
LogisticRegression().fit(X, y).score(X_test, y_test)
"""


def planted(check, word="before", by="model"):
    study = twin_of(check)
    PLANTS[check][0](study)
    study["columns"]["f"] = {"bin": word, "by": by, "why": "So it seems."}
    return study


def open_checks(report):
    return {(finding.check, str(finding.verdict)) for finding in report if finding.needs_attention}


@pytest.mark.parametrize("word", ["after", "future"])
@pytest.mark.parametrize(
    ("by", "verdict", "code"),
    [("model", "suspect", 0), ("guess", "suspect", 0), (None, "violation", 1)],
)
def test_only_a_person_can_convict(word, by, verdict, code):
    report = knowable.audit(**planted("unknowable-column", word, by), only="unknowable-column")
    assert (report.verdict, report.exit_code(), report.exit_code(strict=True)) == (verdict, code, 1)
    assert report["unknowable-column"].repair.columns == ("f",)


@pytest.mark.parametrize(("by", "verdict"), [("model", "clear"), ("guess", "suspect")])
def test_a_guess_clears_nothing(by, verdict):
    report = knowable.audit(**planted("unknowable-column", "before", by), only="unknowable-column")
    assert report.verdict == verdict
    assert "no person has confirmed" in " ".join(report.to_dict()["notes"])


@pytest.mark.parametrize("check", ["telling-nulls", "pure-value"])
def test_a_models_before_makes_a_statistical_sign_a_note(check):
    report = knowable.audit(**planted(check), only=check)
    assert (report.verdict, report.ask_first) == ("clear", ("f",))
    assert f"{check} is only a note on `f`" in " ".join(report.to_dict()["notes"])


@pytest.mark.parametrize(("word", "by"), [("at", "model"), ("before", "guess"), ("before", None)])
def test_no_other_bin_does(word, by):
    assert (
        knowable.audit(**planted("telling-nulls", word, by), only="telling-nulls").verdict
        == "suspect"
    )


@pytest.mark.parametrize("check", ["target-copy", "target-arithmetic", "future-derived"])
def test_an_exact_sign_is_never_silenced(check):
    report = knowable.audit(**planted(check), only=[check, "telling-nulls"])
    assert (check, PLANTS[check][1]) in open_checks(report)
    assert "only a note on `f`" not in " ".join(report.to_dict()["notes"])


def test_a_note_shows_no_count_in_a_private_study():
    report = knowable.audit(**planted("pure-value"), only="pure-value", privacy="all-of-us")
    (note,) = [note for note in report.to_dict()["notes"] if "only a note" in note]
    assert "(hidden) rows" in note


def test_a_waiver_does_not_go_stale():
    waiver = {"check": "telling-nulls", "why": "Ordered at triage."}
    report = knowable.audit(**planted("telling-nulls"), only="telling-nulls", waive=[waiver])
    assert [use.matched for use in report.waivers] == [True]


def test_a_model_does_not_verify_a_feature_against_a_history():
    study = honest()
    study["events"]["labs"]["role"] = "history"
    study["columns"]["f"] = {"bin": "before", "by": "model"}
    finding = knowable.audit(**study, only="late-feature")["late-feature"]
    assert (finding.verdict, finding.columns) == ("unchecked", ("f",))


def counted_through_day_zero(by):
    study = honest(60)
    rows, labs = study["data"], study["events"]["labs"]["source"]
    labs = labs.sample(frac=0.7, random_state=0)[["person", "seen", "lab_date"]]
    labs.loc[labs.index[::3], "lab_date"] = labs.seen
    counts = labs.groupby(["person", "seen"]).size().rename("n_labs")
    return {
        "data": rows[["person", "seen", "y"]].join(counts, on=["person", "seen"]).fillna(0),
        "entity": "person",
        "time": "seen",
        "events": {
            "labs": {
                "source": labs,
                "link": ["person", "seen"],
                "time": "lab_date",
                "role": "history",
            }
        },
        "ignore": "y",
        "columns": {"n_labs": {"bin": "at", "by": by}},
    }


@pytest.mark.parametrize(("by", "verdict"), [("model", "violation"), (None, "clear")])
def test_only_a_persons_at_lets_a_feature_read_day_zero(by, verdict):
    assert knowable.audit(**counted_through_day_zero(by), only="late-feature").verdict == verdict


def test_a_rebuilt_feature_loses_the_models_bin():
    repaired = knowable.repair(**counted_through_day_zero("model"))
    entry = repaired.study.columns["n_labs"]
    assert (entry.bin, entry.by, entry.aggregate) == ("before", None, "count")
    assert repaired.report["late-feature"].verdict == "clear"


@pytest.mark.parametrize("entry", [{"from": "labs", "aggregate": "count"}, {"known": "1d"}])
def test_by_goes_only_with_a_plain_bin(entry):
    with pytest.raises(knowable.InputError, match="remove by"):
        knowable.audit(honest(5)["data"], time="seen", columns={"a": entry | {"by": "model"}})


def test_repair_drops_a_proposed_leak_only_when_told(tmp_path):
    rows = honest(40)["data"][["a", "b", "y"]]
    columns = {"a": {"bin": "before", "by": "model"}, "b": {"bin": "after", "by": "model"}}
    kept = knowable.repair(rows, tmp_path, columns=columns, ignore="y")
    assert (kept.report.verdict, kept.mended) == ("suspect", ())
    assert tomllib.loads((tmp_path / "study.toml").read_text())["columns"] == columns
    accepted = knowable.repair(rows, columns=columns, ignore="y", accept="b")
    assert (accepted.report.verdict, list(accepted.study.columns)) == ("clear", ["a"])


def test_a_proposed_future_goes_with_the_values_that_it_was_about():
    rows = honest(10, 30)["data"][["person", "seen", "a"]]
    rows["smooth"] = rows.groupby("person").a.transform(lambda a: a.rolling(3, center=True).mean())
    columns = {"a": "before", "smooth": {"bin": "future", "by": "model"}}
    repaired = knowable.repair(rows, entity="person", time="seen", columns=columns)
    assert "future-derived" in [finding.check for finding in repaired.mended]
    assert repaired.study.columns["smooth"].by is None
    assert repaired.report["unknowable-column"].verdict == "clear"


def test_a_model_earns_no_honest_price(server):
    rows = planted("telling-nulls")["data"][["a", "b", "f", "y"]]
    server.bins = {"b": "after"}
    report = knowable.audit(rows, target="y", model="m", price=True)
    assert open_checks(report) == {("unknowable-column", "suspect")}
    assert {"telling-nulls", "unknowable-column"} <= {*report.price.remaining}
    assert report.price.honest is None
    assert not [step for step in report.price.steps if step.dropped]


def test_a_persons_bins_are_not_asked_about(server, stays):
    server.bins = {"bill": "after"}
    columns = {"age": "after", "ward": {"bin": "unsure", "why": "Ask Ana."}, "bill": "unsure"}
    report = knowable.audit(stays, target="y", columns=columns, model="m", only="unknowable-column")
    assert [(f.verdict, f.columns) for f in report] == [
        ("violation", ("age",)),
        ("suspect", ("bill",)),
        ("suspect", ("ward",)),
    ]
    assert '"ward"' not in server.requests[0]["messages"][1]["content"]


def test_a_reason_stays_text_in_every_output(server, stays, run, tmp_path):
    server.bins = {"bill": "after"}
    server.why = '<img src=x> [a](b) {n} "}\n[[waive]]\x1b[2J \\ \ud800 | **b**'
    study, page = tmp_path / "study.toml", tmp_path / "page.html"
    printed = run("sort", stays, "--target", "y", "--model", "m", "-o", study).stdout
    written = tomllib.loads(study.read_text())
    assert (list(written), written["columns"]["bill"]["by"]) == (["examples", "columns"], "model")
    audit = ["audit", study, "--only", "unknowable-column"]
    printed += run(*audit, "--html", page).stdout
    rendered = MarkdownIt().enable("table").render(run(*audit, "--format", "markdown").stdout)
    assert (printed.count("[a](b)") > 1, "\x1b" in printed) == (True, False)
    for html in (page.read_text(), rendered):
        assert "&lt;img src=x&gt; [a](b) {n}" in html
        assert "<img src=x" not in html


def test_init_drafts_with_the_models_bins(server, stays, run):
    server.bins = {"bill": "after"}
    draft = tomllib.loads(run("init", stays, "--target", "y", "--model", "m").stdout)
    assert draft["columns"]["bill"] == {"bin": "after", "why": "So it seems.", "by": "model"}


@pytest.mark.parametrize("answers", [True, False])
def test_watch_sorts_the_codes_own_features(server, run, write, monkeypatch, answers):
    script = write("train.py", SCRIPT)
    monkeypatch.chdir(script.parent)
    honest(40)["data"][[*"abcdf", "y"]].to_csv("rows.csv", index=False)
    server.bins = {"f": "after", "d": "after"}
    if not answers:
        server.respond = lambda _: refusal(401)
    result = run("watch", script, "--model", "m", "--only", "unknowable-column", "--format", "json")
    (finding,) = json.loads(result.stdout)["findings"]
    expected = (0, "suspect", ["f"]) if answers else (3, "unchecked", [*"abcf"])
    assert (result.exit_code, finding["verdict"], finding["columns"]) == expected

"""The claim new-sites, through the audit, `split`, `repair`, a splitter and `watch`."""

import json

import numpy as np
import pandas as pd
import pytest
from hospitals import NAMES, ROLES, hospitals, on_several, with_sides
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    StratifiedKFold,
    cross_val_score,
)

import knowable
from knowable.sources.loading import load_data
from knowable.study import as_study

CLAIMED = {**ROLES, "claim": "new-sites"}
WHO = ["site-overlap", "entity-overlap"]


def audit(rows, **more):
    return knowable.audit(rows, **{**CLAIMED, "split": "split", "only": WHO, **more})


def test_whole_sites_are_clear_and_a_few_are_said_to_be_few():
    report = audit(with_sides(hospitals(), Elm="test"))
    assert report.verdict == "clear"
    assert "Whole sites are held out" in " ".join(str(report).split())
    assert "only 1 site" in " ".join(str(report).split())
    assert "Is any site held out" not in report.to_markdown()


def test_a_split_by_patient_is_a_violation_only_under_the_claim():
    rows = hospitals()
    rows["split"] = np.where(rows.index // 2 % 4 == 0, "test", "train")
    finding = audit(rows, groups="hospital")["site-overlap"]
    assert (finding.verdict, finding.counts["sites"], finding.counts["rows"]) == (
        "violation",
        4,
        60,
    )
    assert audit(rows, groups="hospital")["entity-overlap"].verdict == "clear"
    assert audit(rows, claim="new-entities", only="splits").verdict == "clear"


def test_a_transferred_patient_is_an_entity_overlap():
    rows = hospitals()
    rows.loc[0, "hospital"] = "Elm"
    rows = with_sides(rows, Elm="test")
    assert [audit(rows)[check].verdict for check in WHO] == ["clear", "violation"]
    repaired = knowable.repair(rows, **CLAIMED, split="split").examples
    changed = repaired[repaired.split != rows.split]
    assert (list(changed.patient), list(changed.split)) == (["P0"], ["excluded"])


@pytest.mark.parametrize("spelling", ["ELM", "elm ", "E lm", "Elm.", None])
def test_another_spelling_or_no_site_is_not_clear(spelling):
    rows = with_sides(hospitals(), Elm="test")
    rows.loc[:1, "hospital"] = spelling
    report = audit(rows)
    assert (report["site-overlap"].verdict, report.exit_code()) == ("unchecked", 3)
    made = knowable.split(rows, **CLAIMED, split="split").examples
    assert made.split[0] == (made.split.iloc[-1] if spelling else "excluded")


def test_codes_that_differ_in_punctuation_are_different_sites():
    rows = with_sides(hospitals(), Elm="test")
    rows["hospital"] = rows.hospital.replace({"Alder": "1-12", "Elm": "11-2"})
    assert audit(rows).verdict == "clear"


@pytest.mark.parametrize("command", [knowable.audit, knowable.split, knowable.Splitter])
def test_the_claim_needs_two_sites(command):
    with pytest.raises(knowable.InputError, match=r"needs examples\.site"):
        command(hospitals(), claim="new-sites")
    with pytest.raises(knowable.InputError, match="only one site"):
        command(hospitals().assign(hospital=["Elm", "ELM"] * 120), **CLAIMED)


def with_transfers_and_copies():
    rows = hospitals(visits=3)
    rows.loc[[0, 120, 210], "hospital"] = ["Birch", "Cedar", "Elm"]
    rows.loc[350:354, ["a", "b", "c", "y"]] = rows.loc[30:34, ["a", "b", "c", "y"]].to_numpy()
    return rows


def test_split_leaves_out_one_site_at_a_time(run, tmp_path):
    with_transfers_and_copies().to_csv(file := tmp_path / "rows.csv", index=False)
    options = [f"--{key}={value}" for key, value in CLAIMED.items()]
    printed = run("split", file, *options, "-o", tmp_path / "out.csv").stdout
    made = pd.read_csv(tmp_path / "out.csv")
    placed = made[made.split != "excluded"]
    assert placed.groupby("split").hospital.unique().map(list).tolist() == [
        [one] for one in NAMES[:4]
    ]
    assert not on_several(made, "patient") | on_several(made, "a")
    # The three visits elsewhere, and one of each pair of copies.
    assert len(made) - len(placed) == 8
    assert {0, 120, 210}.isdisjoint(placed.index)
    assert "excluded: 8 rows" in printed
    assert next(line for line in printed.splitlines() if "fold 3" in line).endswith("from `Elm`")


@pytest.mark.parametrize("asked", [{"folds": 2}, {"test_size": 0.25}, {"validation_size": 0.2}])
def test_split_groups_whole_sites(asked):
    made = knowable.split(with_transfers_and_copies(), **CLAIMED, **asked)
    rows = made.examples
    assert not on_several(rows, "hospital") | on_several(rows, "patient") | on_several(rows, "a")
    assert sorted(site for sites in made.sites.values() for site in sites) == NAMES[:4]
    assert sum(made.set_aside.values()) <= 8


def test_split_finds_a_usable_side_among_uneven_sites():
    made = knowable.split(hospitals((100, 100, 1)), **CLAIMED, test_size=0.2)
    assert made.sides["test"] >= 200


def test_many_sites_share_folds_and_too_few_are_refused():
    rows = hospitals().assign(hospital=np.arange(240) // 8)
    assert len(knowable.split(rows, **CLAIMED).sides) == 10
    with pytest.raises(knowable.InputError, match="from 4 sites"):
        knowable.split(hospitals(), **CLAIMED, folds=5)


def test_patients_numbered_within_each_site_get_a_hint():
    rows = hospitals()
    rows["patient"] = rows.groupby("hospital").cumcount() // 2
    assert "numbers its own" in str(knowable.split(rows, **CLAIMED))
    together = CLAIMED | {"entity": ["hospital", "patient"]}
    assert not knowable.split(rows, **together).set_aside


def test_a_splitter_gives_scikit_learns_leave_one_group_out():
    rows, model = hospitals(), LogisticRegression()
    given = (model, rows[["a", "b", "c"]], rows.y)
    ours = cross_val_score(*given, cv=knowable.Splitter(rows, **CLAIMED))
    assert list(ours) == list(cross_val_score(*given, cv=LeaveOneGroupOut(), groups=rows.hospital))


@pytest.mark.parametrize(
    ("cv", "verdict"),
    [
        (LeaveOneGroupOut(), "clear"),
        (GroupKFold(2), "clear"),
        (KFold(3, shuffle=True, random_state=0), "violation"),
    ],
)
def test_a_group_splitter_gets_the_site(cv, verdict):
    assert audit(hospitals(), split=None, cv=cv)["site-overlap"].verdict == verdict


@pytest.mark.parametrize(("target", "splitter"), [("y", StratifiedKFold(3)), ("count", KFold(3))])
def test_a_number_of_folds_means_what_it_does_in_scikit_learn(target, splitter):
    rows = hospitals().assign(count=np.arange(240) % 60)
    folds = load_data(as_study(rows, target=target), cv=3).folds()
    expected = splitter.split(rows, rows[target])
    assert [list(test) for _, test in folds] == [list(test) for _, test in expected]


@pytest.mark.parametrize(("labels", "sides"), [(["train", "train", "test"], 2), (list("01234"), 4)])
def test_repair_holds_whole_sites_out(labels, sides):
    rows = with_transfers_and_copies()
    rows["split"] = np.resize(labels, len(rows))
    repaired = knowable.repair(rows, **CLAIMED, split="split")
    made = repaired.examples
    assert not on_several(made, "hospital") | on_several(made, "patient")
    assert len({*made.split} - {"excluded"}) == sides
    assert [repaired.report[check].verdict for check in WHO] == ["clear", "clear"]


def test_sites_that_may_be_people_do_not_travel():
    rows = hospitals().assign(split=["train", "test"] * 120)
    assert "Alder" in json.dumps(audit(rows).to_dict())
    report = audit(rows.rename(columns={"hospital": "doctor"}), site="doctor")
    assert "Alder" not in json.dumps(report.to_dict()) + report.to_html()
    by_doctor = knowable.split(
        rows.rename(columns={"hospital": "doctor"}), **CLAIMED | {"site": "doctor"}, split="split"
    )
    assert (by_doctor.sites["0"], by_doctor.to_dict()["sites"]["0"]) == (("Alder",), ["#1"])
    private = knowable.split(hospitals((40, 30, 3)), **CLAIMED, privacy="all-of-us")
    assert "Cedar" not in str(private) + json.dumps(private.to_dict())
    assert private.sides["2"] is None


@pytest.mark.parametrize(("groups", "verdict"), [("hospital", "clear"), ("patient", "violation")])
def test_watch_sees_the_site_that_the_code_dropped(groups, verdict, tmp_path):
    hospitals().to_csv(file := tmp_path / "rows.csv", index=False)
    with knowable.watch(claim="new-sites", site="hospital", only="site-overlap") as watched:
        rows = pd.read_csv(file)
        cross_val_score(
            LogisticRegression(),
            rows[["a", "b", "c"]],
            rows.y,
            groups=rows[groups],
            cv=GroupKFold(4),
        )
    assert watched.report["site-overlap"].verdict == verdict


def test_watch_refuses_the_claim_without_a_site_before_the_code_runs():
    with pytest.raises(knowable.InputError, match=r"needs examples\.site"):
        knowable.watch(claim="new-sites")


def shortcuts(effects, scanners, claim=None):
    rng = np.random.default_rng(0)
    rows = hospitals((200,) * 4, visits=1)
    model = rng.integers(0, 2, len(rows))
    rows["scanner"] = (rows.hospital if scanners == "nested" else "CT") + pd.Series(model).astype(
        str
    )
    risk = effects[0] * rows.hospital.isin(["Alder", "Elm"]) + effects[1] * model
    rows["y"] = (risk - risk.mean() + rng.logistic(size=len(rows)) > 0).astype(int)
    study = ROLES | {"site": ["hospital", "scanner"], "claim": claim}
    return [
        one for one in knowable.audit(rows, **study, only="site-shortcut") if one.needs_attention
    ]


@pytest.mark.parametrize(
    ("effects", "scanners", "found"),
    [
        ((0, 0), "nested", []),
        ((2, 0), "nested", [("hospital", "scanner")]),
        ((2, 2), "nested", [("scanner", "hospital")]),
        ((0, 2), "crossed", [("scanner",)]),
        ((2, 2), "crossed", [("hospital",), ("scanner",)]),
    ],
)
def test_one_shortcut_gives_one_finding(effects, scanners, found):
    assert sorted(finding.columns for finding in shortcuts(effects, scanners)) == found


def test_the_advice_on_a_shortcut_fits_the_claim():
    assert "claim new-sites" in shortcuts((2, 0), "nested")[0].remedy
    assert "each site's own" in shortcuts((2, 0), "nested", "new-sites")[0].remedy
    assert "does not hold `scanner` out" in shortcuts((0, 2), "crossed", "new-sites")[0].remedy


def test_the_write_up_names_a_survival_target():
    rows = hospitals().assign(months=np.arange(240) + 1.0)
    report = knowable.audit(rows, target={"time": "months", "event": "y"}, only="missing-key")
    assert "**Outcome:** the time to `y`, followed for `months`" in report.to_markdown()


@pytest.mark.parametrize("target", [["y", "other"], {"time": "other", "event": "y"}])
def test_the_probe_changes_every_label(target):
    def features(examples, events):
        means = examples.groupby("kind").other.transform("mean")
        return examples[["row"]].assign(encoded=means)

    rows = with_sides(hospitals(), Elm="test").reset_index(names="row")
    rows = rows.assign(other=rows.b.abs() + 1, kind=rows.row % 7)
    study = {"key": "row", "target": target, "split": "split", "only": "reads-test"}
    finding = knowable.probe(data=rows, function=features, **study)["reads-test"]
    assert (finding.verdict, finding.severity) == ("violation", "major")


def test_with_no_claim_a_split_by_site_need_not_follow_time():
    rows = with_sides(hospitals(), Elm="test")
    rows["seen"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rows.index % 50, "D")
    finding = knowable.audit(rows, site="hospital", time="seen", split="split", only="time-order")[
        "time-order"
    ]
    assert (finding.verdict, "supports new-sites" in finding.message) == ("suspect", True)


def test_a_site_is_examined_without_any_feature():
    rows = hospitals()[["patient", "hospital", "y"]]
    assert knowable.audit(rows, **ROLES, only="site-shortcut").verdict == "clear"
    rows = rows.assign(y=rows.y | (rows.hospital == "Alder"))
    assert knowable.audit(rows, **ROLES, only="site-shortcut").verdict == "suspect"

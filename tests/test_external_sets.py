"""External test sets are held against the rows that train, and against nothing else."""

import numpy as np
import pandas as pd
import pytest
from hospitals import ROLES, hospitals, with_sides

import knowable
from knowable.sources.loading import load_data
from knowable.study import as_study

DECLARED = {**ROLES, "split": "split", "claim": "new-entities"}
TRAINING = ["train", "validation", "0", "1"]


def three_sets():
    return with_sides(hospitals(), Birch="test", Cedar="external_c", Elm="external_e")


def first_of(rows, side):
    return rows.index[rows.split == side][0]


def sides_of(labels, column="split"):
    return load_data(as_study(pd.DataFrame({column: labels, "x": 1}), split=column)).split


@pytest.mark.parametrize(
    "label",
    [
        "external",
        "External",
        "ext",
        "EXT-2",
        "external1",
        "ExternalTest",
        "external validation",
        "test_external",
        "external_München",
    ],
)
def test_reads_the_usual_spellings(label):
    split = sides_of(["train", "internal_test", label])
    assert split.test_sets() == {"test": [1], label: [2]}
    assert [side.external for side in split.sides] == [False, False, True]


@pytest.mark.parametrize(
    ("labels", "scored"),
    [
        (["train", "external_1", "External 1", "ext1", "external_1"], {"external_1": [1]}),
        (["internal", "external"], {"external": [1]}),
        (["train", "internal", "external"], {"test": [1], "external": [2]}),
        (
            ["development cohort", "internal validation", "external"],
            {"validation": [1], "external": [2]},
        ),
        (["0", "1", "external"], {"folds": [0, 1], "external": [2]}),
    ],
)
def test_says_which_sides_are_scored(labels, scored):
    assert sides_of(labels).test_sets() == scored


def test_a_flag_can_mark_the_external_rows():
    assert sides_of([0, 1], "is_external").test_sets() == {"external": [1]}


@pytest.mark.parametrize("label", ["external_train", "non-external", "extra"])
def test_refuses_what_is_no_external_test_set(label):
    with pytest.raises(knowable.InputError, match="is not a side"):
        sides_of(["train", "test", label])


def test_test_sets_alone_are_never_clear():
    rows = three_sets().query("split != 'train'")
    assert knowable.audit(rows, **DECLARED, only="entity-overlap").verdict == "unchecked"


@pytest.mark.parametrize(
    "internal", [["train", "validation", "test"], ["0", "1"], ["0", "1", "test"], ["train"]]
)
def test_overlap_agrees_with_sets_of_patients(internal):
    rng = np.random.default_rng(0)
    sides = [*internal, "external_a", "external_b"]
    rows = pd.DataFrame({"patient": rng.integers(0, 150, 200), "split": rng.choice(sides, 200)})
    leaking = set()
    for place, side in enumerate(sides):
        others = {*sides[:place], *(["0", "1"] if side.isdigit() else [])} - {side}
        seen = rows.patient[rows.split.isin(others & {*TRAINING})]
        leaking |= {*rows.index[(rows.split == side) & rows.patient.isin(seen)]}
    report = knowable.audit(
        rows.assign(row=rows.index), entity="patient", split="split", only="entity-overlap"
    )
    assert set(report["entity-overlap"].rows().row) == leaking


@pytest.mark.parametrize("check", ["entity-overlap", "duplicate-rows"])
@pytest.mark.parametrize(
    ("origin", "leaks"), [("train", True), ("test", False), ("external_c", False)]
)
def test_only_what_training_shares_is_a_leak(check, origin, leaks):
    rows, shared = three_sets(), ["patient", "a", "b", "c"]
    copied = rows[rows.split == origin][shared][:6]
    rows.loc[rows.index[rows.split == "external_e"][:6], shared] = copied.to_numpy()
    finding = knowable.audit(rows, **DECLARED, only=check)[check]
    assert finding.needs_attention == leaks
    if leaks:
        assert "affects `external_e` (6 rows)." in finding.message


def test_separate_files_are_sides_too(tmp_path):
    rows = three_sets()
    rows.loc[first_of(rows, "external_c"), "patient"] = "P0"
    source = {side: tmp_path / f"{side}.csv" for side in rows.split.unique()}
    for side, file in source.items():
        rows[rows.split == side].drop(columns="split").to_csv(file, index=False)
    report = knowable.audit({"examples": {"source": source}}, **ROLES, only="entity-overlap")
    assert "`external_c` (1 row)" in report["entity-overlap"].message


def dated(rows, **years):
    days = np.random.default_rng(0).integers(0, 300, len(rows))
    starts = pd.to_datetime(rows.split.map(years).astype(str))
    return rows.assign(seen=starts + pd.to_timedelta(days, "D"))


@pytest.mark.parametrize("check", ["time-order", "horizon-overlap"])
@pytest.mark.parametrize(("year", "verdict"), [(2019, "clear"), (2015, "violation")])
def test_an_external_set_follows_training_but_no_test_set(check, year, verdict):
    rows = dated(three_sets(), train=2016, test=2021, external_c=2020, external_e=year)
    study = DECLARED | {"claim": "new-entities-later", "time": "seen", "horizon": "30d"}
    finding = knowable.audit(rows, **study, only=check)[check]
    assert finding.verdict == verdict
    assert ("affects `external_e` (40 rows)." in finding.message) == (verdict == "violation")


def test_with_no_claim_each_set_may_support_its_own():
    rows = dated(three_sets(), train=2016, test=2021, external_c=2016, external_e=2016)
    rows.loc[first_of(rows, "test"), "patient"] = "P0"
    checks = ["entity-overlap", "time-order"]
    report = knowable.audit(rows, **ROLES, time="seen", split="split", only=checks)
    assert [report[check].verdict for check in checks] == ["suspect", "suspect"]
    rows.loc[first_of(rows, "external_c"), "patient"] = "P0"
    report = knowable.audit(rows, **ROLES, time="seen", split="split", only=checks)
    assert report.verdict == "violation"


def test_a_small_external_set_is_not_hidden_by_a_large_one():
    rows = with_sides(hospitals((20, 40, 8), visits=5), Birch="test", Cedar="external")
    finding = knowable.audit(rows, **DECLARED, only="few-entities")["few-entities"]
    assert (finding.verdict, finding.counts["entities"]) == ("suspect", 8)
    assert "`external`" in finding.message


def test_an_external_set_with_a_training_site_is_not_external():
    rows = three_sets()
    rows.loc[rows.split == "test", "hospital"] = ["Alder", "Cedar"] * 30
    assert knowable.audit(rows, **DECLARED, only="site-overlap").verdict == "clear"
    rows.loc[:9, "hospital"] = "Elm"
    report = knowable.audit(rows, **DECLARED, only="site-overlap")
    assert report.verdict == "suspect"
    assert "not external" in report["site-overlap"].message
    assert "`external_e` (40 rows)" in report.to_markdown().partition("By site")[2]
    repaired = knowable.repair(rows, **DECLARED, suspects=True)
    assert list(repaired.examples.index) == list(rows.index[10:])


def test_repair_moves_only_the_training_rows_that_an_external_set_shares():
    rows = three_sets()
    rows.loc[first_of(rows, "external_c"), "patient"] = "P0"
    rows.loc[first_of(rows, "external_e"), "patient"] = "P40"
    repaired = knowable.repair(rows, **DECLARED)
    assert list(repaired.examples.split) == ["excluded"] * 2 + list(rows.split[2:])
    assert repaired.report["entity-overlap"].verdict == "clear"


@pytest.mark.parametrize("command", [knowable.repair, knowable.split])
def test_a_new_split_is_made_around_the_external_sets(command):
    rows = three_sets()
    internal = ~rows.split.str.startswith("external")
    rows.loc[internal, "split"] = np.resize(["train", "train", "test"], internal.sum())
    rows.loc[first_of(rows, "external_c"), "patient"] = "P0"
    made = command(rows, **DECLARED).examples
    assert made.split[~internal].equals(rows.split[~internal])
    assert list(made.index[made.split == "excluded"]) == [0, 1]
    assert made[internal].groupby("patient").split.nunique().max() == 1


def test_split_ends_training_before_an_external_set_starts():
    rows = dated(with_sides(hospitals((90, 30)), Birch="external"), train=2020, external=2020)
    rows.loc[rows.split == "external", "seen"] += pd.Timedelta(days=150)
    study = DECLARED | {"claim": "later-times", "time": "seen", "horizon": "7d"}
    made = knowable.split(rows, **study).examples
    spans = made.groupby("split").seen.agg(["min", "max"])
    assert spans["max"]["train"] + pd.Timedelta(days=7) < spans["min"]["external"]
    rows.loc[rows.split == "external", "seen"] -= pd.Timedelta(days=900)
    with pytest.raises(knowable.InputError, match="before any external set starts"):
        knowable.split(rows, **study)


def test_a_splitter_never_uses_the_external_rows():
    rows = three_sets()
    used = {row for fold in knowable.Splitter(rows, **DECLARED).split() for row in np.hstack(fold)}
    assert used == set(rows.index[rows.split.isin(["train", "test"])])


@pytest.mark.parametrize(
    ("fitted_on", "verdict"), [(["train"], "clear"), (["train", "external_e"], "violation")]
)
def test_the_probe_holds_the_external_sets_out(fitted_on, verdict):
    def features(examples, events):
        mean = examples.a[examples.split.isin(fitted_on)].mean()
        return examples[["row"]].assign(centred=examples.a - mean)

    rows = three_sets().reset_index(names="row")
    report = knowable.probe(data=rows, function=features, key="row", **DECLARED, only="reads-test")
    assert report["reads-test"].verdict == verdict


def test_a_label_stays_text_in_the_page_and_the_write_up():
    rows = with_sides(hospitals(), Birch="test", Cedar="external <script>{x}")
    rows.loc[150, "patient"] = "P0"
    report = knowable.audit(rows, **DECLARED, only="splits")
    assert "{x}" in report["entity-overlap"].message
    assert "<script>{x}" not in report.to_html()


def test_a_concurrent_external_set_is_no_shuffled_date():
    rows = dated(three_sets(), train=2016, test=2021, external_c=2016, external_e=2016)
    rows = rows.drop(columns=["patient", "hospital"]).rename(columns={"seen": "visit_date"})
    report = knowable.audit(rows, target="y", split="split", only="time-order")
    assert "The split follows `visit_date`" in report["time-order"].message

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit

import knowable
from knowable import InputError


def audit(rows, **study):
    frame = pd.DataFrame(rows, columns=["id", "day", "split"])
    frame["day"] = pd.Timestamp("2021-01-01") + pd.to_timedelta(frame.day, "D")
    roles = {"entity": "id", "time": "day", "split": "split", "only": "splits"}
    return knowable.audit(frame, **roles | study)


@settings(max_examples=40)
@given(
    labels=st.sampled_from([["train", "val", "test"], ["0", "1", "2", "10"]]),
    rows=st.lists(st.tuples(st.integers(0, 8), st.integers(0, 9), st.integers(0, 3)), min_size=4),
    claim=st.sampled_from(["new-entities", "new-entities-later"]),
)
def test_counts_equal_the_oracle(labels, rows, claim):
    rows = [(who, day, side % len(labels)) for who, day, side in [*rows, (20, 0, 0), (21, 9, 1)]]
    report = audit([(who, day, labels[side]) for who, day, side in rows], claim=claim, horizon="2d")
    each_on_all = labels[0] == "0" and claim == "new-entities"

    def held_out(clashes):
        return sum(
            any(clashes(a, b) and (a[2] != b[2] if each_on_all else a[2] < b[2]) for a in rows)
            for b in rows
        )

    shared = {a[0] for a, b in combinations(rows, 2) if a[0] == b[0] and a[2] != b[2]}
    assert report["entity-overlap"].counts["entities"] == len(shared)
    assert report["entity-overlap"].counts["rows"] == held_out(lambda a, b: a[0] == b[0])
    if claim == "new-entities-later":
        reversed_, tied = held_out(lambda a, b: a[1] > b[1]), held_out(lambda a, b: a[1] == b[1])
        assert report["time-order"].counts["rows"] == (reversed_ or tied)
        assert report["time-order"].verdict == (
            "violation" if reversed_ else "suspect" if tied else "clear"
        )
        assert report["horizon-overlap"].counts["rows"] == held_out(lambda a, b: a[1] + 2 >= b[1])


SAME_PEOPLE_LATER = [("A", 0, "train"), ("A", 9, "test")]
STRANGERS_EARLIER = [("A", 9, "train"), ("B", 0, "test")]
NEITHER = [("A", 9, "train"), ("A", 0, "test")]


@pytest.mark.parametrize(
    ("rows", "study", "overlap", "order"),
    [
        (SAME_PEOPLE_LATER, {}, "suspect", "clear"),
        (SAME_PEOPLE_LATER, {"time": None}, "violation", "skipped"),
        (SAME_PEOPLE_LATER, {"horizon": "30d"}, "violation", "clear"),
        (SAME_PEOPLE_LATER, {"shifted": True}, "violation", "skipped"),
        (SAME_PEOPLE_LATER, {"claim": "later-times"}, "skipped", "clear"),
        (SAME_PEOPLE_LATER, {"claim": "later-times", "groups": "id"}, "violation", "clear"),
        (SAME_PEOPLE_LATER, {"claim": "later-times", "shifted": True}, "skipped", "unchecked"),
        (
            SAME_PEOPLE_LATER,
            {"claim": "new-entities-later", "time": None},
            "violation",
            "unchecked",
        ),
        (STRANGERS_EARLIER, {}, "clear", "suspect"),
        (STRANGERS_EARLIER, {"entity": None}, "skipped", "violation"),
        (STRANGERS_EARLIER, {"claim": "new-entities"}, "clear", "skipped"),
        (NEITHER, {}, "violation", "violation"),
        ([*NEITHER[:1], ("A", 0, "Excluded"), ("B", 10, " TEST ")], {}, "clear", "clear"),
        ([("A", 0, "train"), ("B", 1, "train")], {}, "unchecked", "unchecked"),
        ([("a", 0, "train"), ("A", 1, "test")], {}, "unchecked", "clear"),
        ([("A", 0, "train"), ("B", 1, "test"), ("C", 1, None)], {}, "unchecked", "unchecked"),
        ([("A", 0, "train"), (None, None, "test")], {}, "unchecked", "unchecked"),
    ],
)
def test_the_claim_decides(rows, study, overlap, order):
    report = audit(rows, **study)
    assert (report["entity-overlap"].verdict, report["time-order"].verdict) == (overlap, order)


def test_with_no_claim_the_supported_one_is_named():
    assert "supports later-times" in audit(SAME_PEOPLE_LATER)["entity-overlap"].message


def test_an_unknown_side_is_an_error():
    with pytest.raises(InputError, match="'tset' is not a side"):
        audit([("A", 0, "train"), ("B", 1, "tset")])


def test_separate_files_may_differ_in_order_case_and_type(write):
    train = write("train.csv", "id,x,y\n1,0.5,1\n2,0.7,0\n")
    report = knowable.audit(train, test=pd.DataFrame({"X": [0.1], "ID": [2.0]}), entity="id")
    assert report["entity-overlap"].entities().to_pylist() == [{"entity": "2", "held_out_rows": 1}]


@pytest.fixture
def panel():
    days = pd.date_range("2021-01-01", periods=10).repeat(6)
    return pd.DataFrame({"id": list(range(6)) * 10, "day": days, "y": [0, 1, 1] * 20})


@pytest.mark.parametrize(
    ("cv", "verdict"),
    [
        (KFold(3), "violation"),
        (StratifiedKFold(3), "violation"),
        (GroupKFold(3), "clear"),
        ([([0, 6], [1, 7]), ([1, 7], [0, 6])], "clear"),
        ([(np.arange(60) < 3, np.arange(60) == 6)], "violation"),
        ([([0], [])], "unchecked"),
    ],
)
def test_the_folds_that_a_splitter_yields(panel, cv, verdict):
    report = knowable.audit(
        panel, entity="id", target="y", claim="new-entities", cv=cv, only="splits"
    )
    assert report["entity-overlap"].verdict == verdict


@pytest.mark.parametrize(("folds", "verdict"), [(4, "clear"), (3, "suspect")])
def test_a_splitter_that_cuts_through_a_date(panel, folds, verdict):
    report = knowable.audit(panel, time="day", claim="later-times", cv=TimeSeriesSplit(folds))
    assert report["time-order"].verdict == verdict


def test_a_row_on_both_sides_needs_no_entity(panel):
    assert knowable.audit(panel, cv=[([0, 1], [1, 2])])["entity-overlap"].verdict == "violation"


@pytest.mark.parametrize("cv", [1, [([0], [60])], [([0], [-1])], [([0.5], [1])], iter([]), [0, 1]])
def test_bad_folds_are_refused(panel, cv):
    with pytest.raises(InputError, match="cv"):
        knowable.audit(panel, entity="id", cv=cv)


def duplicates(frame, seed=0, **study):
    sides = np.random.default_rng(seed).choice(["train", "test"], len(frame), p=[0.75, 0.25])
    frame = frame if "split" in frame else frame.assign(split=sides)
    return knowable.audit(frame, split="split", only="duplicate-rows", **study)["duplicate-rows"]


def coarse(kind, rng, rows=3000):
    levels = pd.DataFrame(rng.integers(0, 6, (rows, 5))).add_prefix("c")
    shared = rng.normal(size=(rows, 1))
    return {
        "independent": levels,
        "one-hot": pd.get_dummies(levels.astype(str)),
        "correlated": pd.DataFrame((2 * shared + rng.normal(size=(rows, 7))).round()).add_prefix(
            "c"
        ),
        "sparse": pd.DataFrame(rng.random((rows, 40)) < 0.04).add_prefix("c"),
        "twinned": levels.join(levels.add_prefix("twin_")),
        "one column": levels[["c0"]],
        "iris": load_iris(as_frame=True).data,
    }[kind]


@pytest.mark.parametrize(
    "kind", ["independent", "one-hot", "correlated", "sparse", "twinned", "one column", "iris"]
)
def test_rows_that_coincide_by_chance_are_clear(kind):
    for seed in range(2):
        assert duplicates(coarse(kind, np.random.default_rng(seed)), seed).verdict == "clear"


def test_a_row_number_does_not_hide_copies():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))
    rows.loc[::3, "b"] = None
    copied = pd.concat([rows.assign(split="train"), rows.head(30).assign(split="test")])
    finding = duplicates(copied.assign(record=range(230)))
    assert (finding.verdict, finding.counts["rows"]) == ("violation", 30)
    assert "`record`" in finding.message


def test_an_unchanged_customer_is_no_copy_under_later_times():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3))).assign(id=range(100))
    months = [
        rows.assign(day="2021-01-01", split="train"),
        rows.assign(day="2021-02-01", split="test"),
    ]
    assert (
        duplicates(pd.concat(months), entity="id", time="day", claim="later-times").verdict
        == "clear"
    )


def test_one_date_throughout_supports_no_claim_about_later_times():
    assert audit([("A", 0, "train"), ("A", 0, "test")])["entity-overlap"].verdict == "violation"


@pytest.mark.parametrize(("name", "flags"), [("is_train", [1, 0]), ("isTest", [False, True])])
def test_a_flag_named_after_a_side(name, flags):
    rows = pd.DataFrame({"day": ["2021-01-01", "2021-02-01"], name: flags})
    assert knowable.audit(rows, time="day", split=name)["time-order"].verdict == "clear"


@pytest.mark.parametrize(
    "days", [("01152022", "11152021"), ("01.2022", "11.2021"), ("2021.10", "2021.8")]
)
def test_dates_in_digits_are_not_ordered_as_numbers(days, write):
    rows = write("rows.csv", f"t,s\n{days[0]},train\n{days[1]},test\n")
    with pytest.raises(InputError, match="date_format"):
        knowable.audit(rows, time="t", split="s")


def test_years_are_ordered_as_numbers():
    rows = pd.DataFrame({"t": [2021.0, 2020.0], "s": ["train", "test"]})
    assert knowable.audit(rows, time="t", split="s").verdict == "violation"


@pytest.mark.parametrize(
    "pair", [("1,0", "1"), ("1.234", "1234"), ("P007", "p7"), ("0", "00"), (b"A1", "a1")]
)
def test_identifiers_that_nearly_match_across_sides(pair):
    assert (
        audit([(pair[0], 0, "train"), (pair[1], 1, "test")])["entity-overlap"].verdict
        == "unchecked"
    )


def test_rounded_identifiers_are_refused_in_any_file(tmp_path):
    exact = pd.DataFrame({"id": [1234567890123456789, 1234567890123459999]})
    exact.to_excel(tmp_path / "ids.xlsx", index=False)
    for rounded in (exact.astype(float), exact.astype(float).astype(object), tmp_path / "ids.xlsx"):
        with pytest.raises(InputError, match="may have become one"):
            knowable.audit(exact, test=rounded, entity="id")


@pytest.mark.parametrize("name", ["test.csv", "test.parquet", "test.xlsx"])
def test_copies_are_found_across_formats_and_separate_numbering(name, tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).random((100, 3)), columns=list("abc"))
    rows["flag"] = rows.a > 0.5
    rows.assign(id=range(100)).to_csv(tmp_path / "train.csv", index=False)
    copies, test = rows.tail(30).assign(id=range(30)), tmp_path / name
    savers = {
        "csv": lambda: copies.to_csv(test, sep=";", decimal=",", index=False),
        "parquet": lambda: copies.to_parquet(test),
    }
    savers.get(name[5:], lambda: copies.to_excel(test, index=False))()
    assert (
        knowable.audit(tmp_path / "train.csv", test=test, only="splits")["duplicate-rows"].counts[
            "rows"
        ]
        == 30
    )


def test_one_copy_among_rows_whose_every_value_differs():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)))
    rows.iloc[59] = rows.iloc[0]
    finding = knowable.audit(rows[:50], test=rows[50:], only="duplicate-rows")["duplicate-rows"]
    assert (finding.verdict, finding.counts["rows"]) == ("suspect", 1)

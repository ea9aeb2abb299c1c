import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import honest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate

import knowable
from knowable import InputError

CLAIMS = ["new-entities", "later-times", "new-entities-later"]


@st.composite
def studies(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    count, people = draw(st.integers(5, 150)), draw(st.integers(2, 60))
    step = draw(st.sampled_from(["D", "7h"]))
    rows = pd.DataFrame(rng.normal(size=(count, 3)), columns=list("abc"))
    rows.iloc[-3:] = rows.iloc[:3].to_numpy()
    rows["id"] = rng.integers(0, people, count).astype(float)
    rows["family"] = (rows.id + rng.integers(0, 2, count) * (rows.id % 5 == 0)) // 2
    rows["day"] = rng.choice(
        pd.date_range("2021-01-01", periods=draw(st.integers(2, 80)), freq=step), count
    )
    rows.loc[rng.random(count) < 0.03, draw(st.sampled_from(["id", "day"]))] = None
    return rows, {
        "entity": "id",
        "time": "day",
        "claim": draw(st.sampled_from(CLAIMS)),
        draw(st.sampled_from(["groups", "ignore"])): "family",
        "horizon": draw(st.sampled_from([None, "1d", "30h", "5d"])),
        "boundary": draw(st.sampled_from(["before-day", "before", "through", "through-day"])),
    }


@settings(max_examples=50)
@given(study=studies(), shape=st.sampled_from([{}, {"validation_size": 0.2}, {"folds": 3}]))
def test_whatever_it_writes_passes_the_audit(study, shape):
    rows, declared = study
    try:
        result = knowable.split(rows, **declared, **shape)
    except InputError as error:
        result = error
    if isinstance(result, InputError):
        assert "No such split exists" in str(result)
        return
    pd.testing.assert_frame_equal(result.examples.drop(columns="split"), rows)
    assert min(result.sides.values()) > 0
    assert sum(result.set_aside.values()) == (result.examples.split == "excluded").sum()
    knowable.audit(result.examples, split="split", skip="few-entities", **declared).raise_for_leaks(
        strict=True
    )


@settings(max_examples=15)
@given(study=studies())
def test_the_splitter_passes_the_audit(study):
    rows, declared = study[0].dropna(), study[1]
    try:
        splitter = knowable.Splitter(rows, 2, **declared)
    except InputError:
        return
    knowable.audit(rows, cv=splitter, skip="few-entities", **declared).raise_for_leaks(strict=True)


@pytest.mark.parametrize("claim", CLAIMS)
def test_the_splitter_works_in_scikit_learn(claim):
    rows = honest()["data"].drop(columns="split")
    study = knowable.Study(
        claim=claim, examples={"source": rows, "entity": "person", "time": "seen", "target": "y"}
    )
    cv = pickle.loads(pickle.dumps(knowable.Splitter(study, 3)))
    assert (
        cross_validate(LogisticRegression(), rows[list("abc")], rows.y, cv=cv)["test_score"].min()
        > 0.6
    )
    assert (
        GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=cv)
        .fit(rows[list("abc")], rows.y)
        .n_splits_
        == 3
    )
    with pytest.raises(InputError, match="same rows"):
        cv.split(rows.head(10))


@pytest.mark.parametrize("people", [200, 8000])
def test_it_stratifies_and_follows_the_seed(people):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": np.repeat(range(people), rng.integers(1, 6, people))})
    rows["y"] = rows.id % 20 == 0
    first, again, other = (
        knowable.split(rows, entity="id", target="y", seed=s).examples for s in (0, 0, 1)
    )
    assert first.groupby("y").split.apply(
        lambda side: (side == "test").mean()
    ).tolist() == pytest.approx([0.2, 0.2], abs=0.05)
    assert first.equals(again)
    assert not first.equals(other)


def test_clusters_join_through_entities_groups_and_copies():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4))).assign(
        id=range(60), family=range(60)
    )
    rows.loc[1, "id"], rows.loc[2, "family"] = 0, 1
    rows.iloc[3, :4] = rows.iloc[2, :4]
    for seed in range(3):
        assert (
            knowable.split(rows, entity="id", groups="family", folds=10, seed=seed)
            .examples.split[:4]
            .nunique()
            == 1
        )


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ({"groups": "site"}, "each `site`"),
        ({"claim": "later-times"}, "needs examples.time"),
        ({"time": "day", "horizon": "99d"}, "a label that reaches"),
        ({"time": "day", "folds": 5}, "a tie is never cut"),
    ],
)
def test_a_split_that_cannot_exist(declared, cause):
    rows = pd.DataFrame({"site": "A", "day": ["2021-01-01", "2021-02-01"] * 5})
    with pytest.raises(InputError, match=cause):
        knowable.split(rows, **declared)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_the_command_keeps_every_cell_and_never_overwrites_its_input(name, run, write, tmp_path):
    table = write("rows.csv", "id;x\n" + "".join(f"00{n};{n},5\n" for n in range(1, 10)))
    assert (
        "No row was set aside"
        in run("split", table, "--entity", "id", "-o", tmp_path / name).stdout
    )
    assert run("audit", tmp_path / name, "--entity", "id", "--split", "split").exit_code == 0
    if name == "out.csv":
        assert pd.read_csv(tmp_path / name, sep=";", dtype=str).iloc[0].tolist()[:2] == [
            "001",
            "1,5",
        ]
    assert run("split", table, "-o", table).exit_code == 2


def test_the_overlap_that_random_rows_would_give():
    rows = pd.DataFrame(
        {"patient": np.repeat(range(40), 20), "split": np.tile(["train"] * 4 + ["test"], 160)}
    )
    finding = knowable.audit(rows, entity="patient", split="split")["entity-overlap"]
    assert round(finding.figures["expected_entities"], 2) == 39.54
    assert "39.54" in finding.message


@pytest.mark.parametrize("form", [lambda rows: rows, np.asarray])
def test_the_splitter_refuses_reordered_rows(form):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
    splitter = knowable.Splitter(rows.assign(id=rows.index // 3), entity="id")
    assert len(list(splitter.split(form(rows)))) == 5
    with pytest.raises(knowable.InputError, match="another order"):
        splitter.split(form(rows[::-1]))


def test_text_gets_its_types_in_parquet(write, tmp_path):
    lines = [f"00{n},{n},{n}.5,2021-03-{n + 10},{2**62 + n}" for n in range(10)]
    knowable.split(write("a.csv", "\n".join(["code,n,x,day,big", *lines])), tmp_path / "b.parquet")
    last = pd.read_parquet(tmp_path / "b.parquet").iloc[-1].tolist()
    assert last[:5] == ["009", 9, 9.5, pd.Timestamp("2021-03-19"), 2**62 + 9]


def hospitals(transfers):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"hospital": np.repeat(list("ABCDEFGH"), 100), "id": range(800)})
    rows.loc[np.arange(transfers) * 797 // transfers + 2, "id"] = rng.permutation(800)[:transfers]
    return rows.assign(y=rng.integers(2, size=800))


def test_a_few_rows_that_bridge_groups_are_set_aside():
    declared = {"entity": "id", "groups": "hospital", "target": "y", "claim": "new-entities"}
    rows = hospitals(20)
    made = knowable.split(rows, folds=4, **declared)
    moved = (rows.groupby("id").hospital.nunique() - 1).sum()
    assert made.set_aside == {"an entity or copy that bridges two groups": moved}
    assert min(made.sides.values()) > 180
    assert (
        knowable.audit(made.examples, split="split", only="entity-overlap", **declared).verdict
        == "clear"
    )


def test_groups_that_are_really_mixed_cannot_be_split():
    with pytest.raises(knowable.InputError, match="inseparable"):
        knowable.split(hospitals(400), entity="id", groups="hospital")


def test_small_families_lose_no_rows():
    rows = hospitals(20).assign(family=lambda rows: rows.index // 4)
    assert not knowable.split(rows, entity="id", groups="family").set_aside


@pytest.mark.parametrize(
    ("sites", "says"),
    [([0] * 794 + [1] * 6, "only 6 rows"), ([0] * 400 + [1] * 400, "lack a class")],
)
def test_a_side_that_cannot_give_a_score_is_an_error(sites, says):
    rows = pd.DataFrame({"site": sites, "y": [0, 1] * 200 + [0] * 400})
    with pytest.raises(knowable.InputError, match=says):
        knowable.split(rows, groups="site", target="y")


@pytest.mark.parametrize("make", [knowable.split, knowable.Splitter])
def test_errors_keep_the_all_of_us_rule(make):
    rows = pd.DataFrame({"id": range(60), "day": ["2020-01-15"] * 59 + ["John Smith"]})
    with pytest.raises(InputError, match=r"\(hidden\) is not a date"):
        make(rows, entity="id", time="day", privacy="all-of-us")
    with pytest.raises(InputError, match=r"^No such split exists. \(hidden\) sides"):
        make(rows.assign(id=1), entity="id", ignore="day", privacy="all-of-us")


@pytest.mark.parametrize("size", ["test_size", "validation_size"])
def test_folds_take_no_size(size):
    with pytest.raises(InputError, match="either --folds"):
        knowable.split({"id": list(range(60))}, entity="id", folds=3, **{size: 0.2})


def test_the_old_split_is_replaced_wherever_a_frame_has_it():
    rows = pd.DataFrame({"id": np.arange(120) // 2, 7: ["train", "test"] * 60})
    made = knowable.split(rows, entity="id", split="7").examples
    assert list(made.columns) == ["id", 7]
    assert made.groupby("id")[7].nunique().max() == 1
    indexed = rows.rename(columns={7: "side"}).set_index("side")
    for make in (knowable.split, knowable.repair):
        made = make(indexed, entity="id", split="side", claim="new-entities").examples
        assert "side" not in made.index.names
        assert made.groupby("id")["side"].nunique().max() == 1

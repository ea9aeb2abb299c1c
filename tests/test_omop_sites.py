"""OMOP as sites keep it: cohort tables, a vocabulary elsewhere, SQLite, and outcomes undeclared."""

import sqlite3
from contextlib import closing
from datetime import date, timedelta

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import knowable

DAY_0 = date(2020, 6, 1)
TARGET, CHILD, OTHER = 50000, 60000, 70000
CONDITIONS = ["person_id", "condition_concept_id", "condition_start_date"]
PERIODS = ["person_id", "observation_period_start_date", "observation_period_end_date"]
COHORT = ["cohort_definition_id", "subject_id", "cohort_start_date", "cohort_end_date"]
ANCESTRY = pd.DataFrame(
    [(TARGET, CHILD, 1)],
    columns=["ancestor_concept_id", "descendant_concept_id", "min_levels_of_separation"],
)


def day(offset):
    return DAY_0 + timedelta(int(offset))


def tables():
    """Person 1 has the target before day 0, 2 a descendant after it, and 3 neither."""
    conditions = [(1, TARGET, day(-5)), (2, CHILD, day(10)), (3, OTHER, day(-20000))]
    cohorts = [(1, person, DAY_0, day(9)) for person in (1, 2, 3)]
    cohorts += [(2, 3, day(1), day(9)), (3, 1, day(-5), day(-4)), (3, 2, day(10), day(11))]
    return {
        "condition_occurrence": pd.DataFrame(conditions, columns=CONDITIONS),
        "cohort": pd.DataFrame(cohorts, columns=COHORT),
        "concept_ancestor": ANCESTRY,
    }


def as_folder(folder, frames):
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    return folder


def as_eunomia(file, frames):
    """Eunomia's names are in capitals, its numbers are REAL, and its dates are seconds since 1970."""
    with closing(sqlite3.connect(file)) as database:
        for name, frame in frames.items():
            dates = [column for column in frame if column.endswith("_date")]
            seconds = {c: [(d - date(1970, 1, 1)).days * 86400 for d in frame[c]] for c in dates}
            stored = frame.assign(**seconds).astype(float).rename(columns=str.upper)
            stored.to_sql(name.upper(), database, index=False)
    return file


def as_duckdb(file, frames):
    with duckdb.connect(file) as database:
        for name, frame in frames.items():
            if "." in name:
                database.sql(f"CREATE SCHEMA IF NOT EXISTS {name.split('.')[0]}")
            database.from_df(frame).create(name)
    return file


def cohort_of(**study):
    built = knowable.build(study).examples.to_pylist()
    return sorted((int(row["person_id"]), str(row["index_date"])[:10]) for row in built)


EVERYONE = [(person, str(DAY_0)) for person in (1, 2, 3)]
WITH_THE_TARGET = [(1, str(day(-5))), (2, str(day(10)))]


@pytest.mark.parametrize("store", [as_folder, as_eunomia, as_duckdb])
def test_cohorts_come_from_a_folder_or_a_database_file(store, tmp_path):
    source = store(tmp_path / "cdm", tables())
    assert cohort_of(omop={"source": source, "cohort": 1}) == EVERYONE
    assert len(cohort_of(omop={"source": source, "cohort": [1, 2]})) == 4
    assert cohort_of(omop={"source": source, "target_concepts": TARGET}) == WITH_THE_TARGET
    omop = {"source": source, "cohort": 1, "outcome_cohort": 3, "role": "used"}
    report = knowable.audit({"omop": omop}, only=["late-events", "outcome-before-moment"])
    assert [report["late-events"].counts[key] for key in ("before", "at", "after")] == [2, 0, 1]
    assert report["outcome-before-moment"].counts["rows"] == 1


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({}, "holds the cohort_definition_id 1, 2, 3. Say whom"),
        ({"outcome_cohort": 3}, "Say whom"),
        ({"cohort": 9}, "no rows with the cohort_definition_id 9. Choose from: '1', '2', '3'"),
        ({"cohort": 1, "outcome_cohort": 1}, "1 is both"),
        ({"cohort": 1, "cohort_table": {"schema": "results"}}, "has no schemas"),
        ({"cohort": 1, "vocabulary": {"url": "duckdb:///v.db", "table": "concept"}}, "not one of"),
    ],
)
def test_an_unclear_cohort_is_refused(keys, says, tmp_path):
    with pytest.raises(knowable.InputError, match=says):
        knowable.audit({"omop": {"source": as_folder(tmp_path, tables()), **keys}})


def test_a_cohort_gets_its_label_from_build(tmp_path):
    omop = {"source": as_folder(tmp_path, tables()), "cohort": 1, "outcome_cohort": 3}
    study = {"omop": omop, "examples": {"target": "y"}}
    study["outcome"] = {"horizon": "30d", "observed_until": day(99)}
    with pytest.raises(knowable.InputError, match="knowable build -o FILE makes it"):
        knowable.audit(study)
    built = knowable.build(study).examples.to_pydict()
    assert (built["person_id"], built["y"]) == (["2", "3"], [1, 0])


def test_identifiers_that_sqlite_holds_as_real_are_whole_numbers(tmp_path):
    omop = {"source": as_eunomia(tmp_path / "cdm.sqlite", tables()), "cohort": 1, "role": "used"}
    late = pa.table(knowable.audit({"omop": omop}, only="late-events")["late-events"].rows())
    assert late["CONDITION_CONCEPT_ID"].cast(pa.string()).to_pylist() == [str(CHILD)]
    assert pa.types.is_integer(late["PERSON_ID"].type)


def test_a_cohort_table_as_the_examples_is_never_pooled_in_silence(tmp_path):
    rows, omop = tables()["cohort"], {"source": as_folder(tmp_path, tables())}
    with pytest.raises(knowable.InputError, match="To pool them"):
        knowable.audit(rows, omop=omop, entity="subject_id", time="cohort_start_date")
    with pytest.raises(knowable.InputError, match="To audit one cohort"):
        knowable.audit(rows, omop=omop | {"cohort": 1})
    assert knowable.audit(rows[:3], omop=omop, only="grain").entities == 3
    assert knowable.audit(rows, omop=omop | {"cohort": [1, 2, 3]}, only="grain").rows == 6
    # Which of two treatments a person got may be the very thing to predict.
    assert (
        knowable.audit(rows[:4], omop=omop, target="cohort_definition_id", only="grain").rows == 4
    )


def test_the_definition_of_one_cohort_is_no_feature(tmp_path):
    rows, omop = tables()["cohort"][:3], {"source": as_folder(tmp_path / "cdm", tables())}
    assert knowable.audit(rows, omop=omop)["late-feature"].columns == ("cohort_end_date",)


def test_a_cohort_and_a_vocabulary_in_other_schemas(tmp_path):
    frames = tables()
    frames["results.mine"] = frames.pop("cohort")[:3]
    frames["v5.concept_ancestor"] = frames.pop("concept_ancestor")
    omop = {"source": as_duckdb(tmp_path / "cdm.duckdb", frames)}
    assert (
        cohort_of(omop=omop | {"cohort_table": {"schema": "results", "table": "mine"}}) == EVERYONE
    )
    derived = omop | {"target_concepts": TARGET}
    assert cohort_of(omop=derived | {"vocabulary": {"schema": "v5"}}) == WITH_THE_TARGET
    with pytest.raises(knowable.InputError, match="no table concept_ancestor"):
        cohort_of(omop=derived | {"vocabulary": {"schema": "results"}})


@pytest.mark.parametrize("way", ["vocabulary", "hierarchy", "subfolder", "schema"])
def test_a_vocabulary_kept_elsewhere_keeps_the_cohort_whole(way, tmp_path):
    frames = tables()
    links = {"concept_ancestor": frames.pop("concept_ancestor")}
    study = {"omop": {"source": as_folder(tmp_path / "cdm", frames), "target_concepts": TARGET}}
    elsewhere = as_folder(tmp_path / ("cdm/vocabulary_v5" if way == "subfolder" else "v"), links)
    if way == "vocabulary":
        study["omop"]["vocabulary"] = elsewhere
        with pytest.raises(knowable.InputError, match="input"):
            knowable.build(study, elsewhere / "concept.csv")
    elif way == "hierarchy":
        study["hierarchy"] = {"source": elsewhere / "concept_ancestor.csv"}
    elif way == "schema":
        frames["vocab.concept_ancestor"] = ANCESTRY
        study["omop"]["source"] = as_duckdb(tmp_path / "cdm.duckdb", frames)
    assert cohort_of(**study) == WITH_THE_TARGET


def test_athena_quotes_nothing(tmp_path):
    frames = tables()
    folder = as_folder(tmp_path, {"condition_occurrence": frames["condition_occurrence"]})
    ANCESTRY.to_csv(folder / "CONCEPT_ANCESTOR.csv", sep="\t", index=False)
    names = {OTHER: '"Stiff neck', TARGET: "Bleed, upper", CHILD: 'Ulcer of 2"'}
    lines = [f"{concept}\t{name}\t19700101\t\n" for concept, name in names.items()]
    header = "concept_id\tconcept_name\tvalid_start_date\tinvalid_reason\n"
    (folder / "CONCEPT.csv").write_text(header + "".join(lines))
    omop = {"source": folder, "target_concepts": TARGET, "role": "used"}
    said = knowable.audit({"omop": omop}, only="concepts")["concept-hierarchy"].message
    assert "(Bleed, upper)" in said
    assert '(Ulcer of 2")' in said


@pytest.mark.parametrize("start", ["episode_start_date", "episode_start_datetime"])
def test_episodes_are_records_and_may_be_the_outcome(start, tmp_path):
    episodes = pd.DataFrame({"person_id": [3], "episode_object_concept_id": CHILD, start: day(4)})
    omop = {"source": as_folder(tmp_path, tables() | {"episode": episodes})}
    assert cohort_of(omop=omop | {"target_concepts": TARGET})[2] == (3, str(day(4)))
    used = omop | {"cohort": 1, "role": "used", "tables": ["episode"]}
    assert knowable.audit({"omop": used}, only="late-events")["late-events"].counts["rows"] == 1


@pytest.fixture
def followed(tmp_path):
    """People with outcomes and with periods that overlap, touch or leave gaps, and what is true of each."""
    random = np.random.default_rng(0)
    conditions, periods, truth = [], [], []
    for person in range(200):
        outcomes = random.integers(-20, 60, random.integers(0, 3)).tolist()
        conditions += [(person, random.choice([TARGET, CHILD]), day(at)) for at in outcomes]
        conditions.append((person, OTHER, day(-3)))
        starts = (-30, *random.integers(-5, 30, 2)) if person % 20 else (5,)
        spans = [(start, start + random.integers(20, 45)) for start in starts]
        periods += [(person, day(start), day(end)) for start, end in spans]
        seen = {at for start, end in spans for at in range(start, end + 1)}
        truth.append(
            {
                "person_id": person,
                "index_date": DAY_0,
                "y": int(any(0 < at <= 30 for at in outcomes)),
                "early": any(at <= 0 for at in outcomes),
                "begun": min(starts) <= 0,
                "whole": seen >= set(range(31)),
            }
        )
    frames = {
        "condition_occurrence": pd.DataFrame(conditions, columns=CONDITIONS),
        "observation_period": pd.DataFrame(periods, columns=PERIODS),
        "concept_ancestor": ANCESTRY,
    }
    omop = {"source": as_folder(tmp_path / "cdm", frames), "target_concepts": TARGET}
    return pd.DataFrame(truth), {"omop": omop, "target": "y", "horizon": "30d"}


def test_omop_alone_finds_early_outcomes_and_short_follow_up(followed, tmp_path):
    truth, study = followed
    rows = truth[["person_id", "index_date", "y"]]
    report = knowable.audit(rows, **study, only="outcome")
    short = truth[truth.begun & ~truth.whole & (truth.y == 0)]
    for check, faulty in (("outcome-before-moment", truth[truth.early]), ("immature-label", short)):
        assert report[check].verdict == "violation"
        assert list(report[check].rows().person_id) == list(faulty.person_id)
    assert report["immature-label"].counts["unchecked"] == sum(~truth.begun & (truth.y == 0))
    repaired = knowable.repair(rows[truth.begun], tmp_path / "fixed", **study)
    assert repaired.report["outcome-before-moment"].verdict == "clear"
    assert repaired.report["immature-label"].verdict == "clear"


def test_build_labels_from_omop_alone_and_replaces_no_label(followed):
    truth, study = followed
    rows = truth[["person_id", "index_date"]]
    built = knowable.build(rows, **study, censoring="keep-positive").examples
    kept = truth[~truth.early & truth.begun & (truth.whole | (truth.y == 1))]
    assert list(zip(built.person_id, built.y, strict=True)) == list(
        zip(kept.person_id, kept.y, strict=True)
    )
    report = knowable.audit(built, **study, only=["outcome-before-moment", "immature-label"])
    assert report.verdict == "clear"
    assert set(knowable.build(rows.assign(y=7), **study).examples.y) == {7}


@pytest.mark.parametrize(
    ("keys", "verdict"),
    [
        ({}, "clear"),
        ({"boundary": "through-day"}, "violation"),
        ({"horizon": "30d"}, "violation"),
    ],
)
def test_cases_may_be_dated_from_their_diagnosis(keys, verdict, tmp_path):
    rows = pd.DataFrame(
        {"person_id": [1, 2, 3], "index_date": map(day, (-5, 10, 0)), "y": [1, 1, 0]}
    )
    omop = {"source": as_folder(tmp_path, tables()), "target_concepts": TARGET}
    report = knowable.audit(rows, omop=omop, target="y", only="outcome-before-moment", **keys)
    assert report.verdict == verdict


@pytest.mark.parametrize(
    ("target", "lacking"), [(TARGET, "concept_ancestor"), (CHILD + 1, "cohort")]
)
def test_outcomes_that_could_not_be_seen_are_not_clear(target, lacking, tmp_path):
    frames = {name: frame for name, frame in tables().items() if name != lacking}
    rows = pd.DataFrame({"person_id": [1, 2], "index_date": [day(-9), day(20)]})
    omop = {"source": as_folder(tmp_path, frames), "target_concepts": target}
    assert knowable.audit(rows, omop=omop, only="outcome-before-moment").verdict == "unchecked"


@pytest.mark.parametrize(("person", "verdict"), [(3, "clear"), (99, "unchecked")])
def test_a_cohort_free_of_the_outcome_is_clear_if_it_has_other_records(person, verdict, tmp_path):
    rows = pd.DataFrame({"person_id": [person], "index_date": DAY_0})
    omop = {"source": as_folder(tmp_path, tables()), "target_concepts": TARGET}
    report = knowable.audit(rows, omop=omop, only="outcome-before-moment")
    assert report["outcome-before-moment"].verdict == verdict


def test_work_up_is_reported_once_though_eras_repeat_it(tmp_path):
    people = range(80)
    records = [(person, OTHER, day(-300 - person)) for person in people]
    records += [(person, CHILD, day(-2)) for person in people[:40]]
    conditions = pd.DataFrame(records, columns=CONDITIONS)
    frames = {
        "condition_occurrence": conditions,
        "condition_era": conditions.rename(columns={CONDITIONS[2]: "condition_era_start_date"}),
        "measurement": conditions.set_axis(
            ["person_id", "measurement_concept_id", "measurement_date"], axis=1
        ),
    }
    rows = pd.DataFrame({"person_id": people, "index_date": DAY_0, "y": [1] * 40 + [0] * 40})
    omop = {"source": as_folder(tmp_path, frames)}
    found = {one.source: one for one in knowable.audit(rows, omop=omop, target="y", only="work-up")}
    assert {name: one.verdict for name, one in found.items()} == dict.fromkeys(
        ["condition_occurrence", "measurement"], "suspect"
    )
    assert "`condition_era` too" in found["condition_occurrence"].message


def test_a_cohort_of_a_database_file_is_repaired_into_a_folder(tmp_path):
    frames = tables()
    frames["mine"] = frames.pop("cohort")
    omop = {
        "source": as_eunomia(tmp_path / "cdm.sqlite", frames),
        "cohort_table": {"table": "mine"},
    }
    repaired = knowable.repair(
        {"omop": omop | {"cohort": 1, "outcome_cohort": 3}}, tmp_path / "fixed"
    )
    again = knowable.audit(tmp_path / "fixed" / "study.toml")
    assert (repaired.report.rows, again.rows, again.verdict) == (2, 2, "clear")

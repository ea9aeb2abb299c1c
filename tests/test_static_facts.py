"""Facts about a person as sources, and the ancestors of many concepts."""

import random
from datetime import date, datetime

import pandas as pd
import pytest

import knowable
from knowable.sources.loading import load_data
from knowable.study import Study

PERSON = """\
person_id,gender_concept_id,year_of_birth,month_of_birth,day_of_birth,birth_datetime,care_site_id
1,8507,1950,1,1,1950-03-04 10:00:00,7
2,8532,1961,12,31,,7
3,8507,1972,2,,,7
4,8532,1983,0,,,7
5,8532,2020,,,,7
"""


@pytest.fixture
def cdm(tmp_path):
    (tmp_path / "person.csv").write_text(PERSON)
    (tmp_path / "observation_period.csv").write_text(
        "person_id,observation_period_start_date,observation_period_end_date\n"
        "4,2001-01-01,2022-01-01\n5,2020-02-03,2022-01-01\n"
    )
    (tmp_path / "measurement.csv").write_text(
        "person_id,measurement_concept_id,measurement_date\n"
        + "".join(f"{person},9,2020-12-01\n" for person in range(1, 6))
    )
    return tmp_path


def cohort():
    women = [0, 1, 0, 1, 1]
    return pd.DataFrame({"person_id": range(1, 6), "index_date": date(2021, 1, 1), "woman": women})


def test_a_person_is_a_record_at_birth(cdm):
    study = Study.from_dict({"omop": {"source": cdm}, "examples": {"source": cohort()}})
    rows = load_data(study).frame("pandas", "person")
    assert list(rows) == ["person_id", "year_of_birth", "gender_concept_id", "birth_date"]
    assert [str(day)[:10] for day in rows.birth_date] == [
        "1950-03-04",
        "1961-12-31",
        "1972-02-01",
        "1983-06-15",
        "2020-02-03",
    ]


def test_static_facts_add_no_finding(cdm):
    def findings():
        omop, moment = {"source": cdm, "role": "used"}, {"history": "90d"}
        report = knowable.audit(cohort(), omop=omop, moment=moment)
        return [(found.check, found.source, found.message) for found in report.findings]

    with_person = findings()
    (cdm / "person.csv").unlink()
    assert with_person == findings()


def test_sex_is_a_recipe_whatever_the_history(cdm):
    recipe = {"from": "person", "aggregate": "any", "where": {"gender_concept_id": 8532}}
    report = knowable.audit(
        cohort(),
        omop={"source": cdm, "role": "used"},
        moment={"history": "90d"},
        columns={"woman": recipe},
        only="late-feature",
    )
    assert report["late-feature"].verdict == "clear"


def test_static_rows_of_meds_are_dated_at_the_first_record(tmp_path):
    born, seen = datetime(1960, 5, 1), datetime(2020, 1, 1)
    rows = [(1, None, "F"), (1, born, "MEDS_BIRTH"), (1, seen, "HR"), (2, None, "M")]
    rows += [(2, seen, "HR"), (3, None, "F")]
    (tmp_path / "data").mkdir()
    pd.DataFrame(rows, columns=["subject_id", "time", "code"]).to_parquet(
        tmp_path / "data" / "0.parquet"
    )
    labels = pd.DataFrame({"subject_id": [1, 2, 3], "prediction_time": seen})
    study = {"meds": {"source": tmp_path, "role": "used"}, "examples": {"source": labels}}
    data = load_data(Study.from_dict(study))
    static = data.frame("pandas", "static")
    assert list(zip(static.code, static.time, strict=True)) == [
        ("F", born),
        ("M", seen),
        ("F", born),
    ]
    assert (data.study.events["static"].role, data.timed_sources) == ("history", ["data"])


@pytest.mark.parametrize("as_code", [int, "C{}".format])
def test_ancestors_equal_a_plain_walk(as_code):
    draw = random.Random(0)
    links = [(draw.randrange(child), child) for child in range(1, 600) for _ in range(2)]
    links += [(500, 20), (7, 7)]
    links = [(as_code(parent), as_code(child)) for parent, child in links]
    asked = [str(as_code(number)) for number in range(250, 620)]
    parents = {}
    for parent, child in links:
        parents.setdefault(str(child), []).append(str(parent))
    expected = set()
    for concept in asked:
        waiting = [concept]
        while waiting:
            new = [one for one in parents.get(waiting.pop(), []) if (one, concept) not in expected]
            expected |= {(parent, concept) for parent in new}
            waiting += new
    source = pd.DataFrame(links, columns=["parent", "child"])
    study = Study.from_dict({"examples": {"source": cohort()}, "hierarchy": {"source": source}})
    pairs = load_data(study).sources.hierarchy.ancestors_of(asked)
    assert sorted(pairs) == sorted(pair for pair in expected if pair[0] != pair[1])

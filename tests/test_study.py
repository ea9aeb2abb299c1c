from contextlib import suppress
from datetime import timedelta

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import knowable
from knowable import InputError, Study
from knowable.study import as_study, model, recipes, warehouses
from knowable.study.durations import micros, parse_duration, parse_offset, spell_duration

BASE = '[examples]\nsource = "rows.csv"\n'


@pytest.mark.parametrize(
    ("page", "message"),
    [
        (BASE + 'entty = "id"', "examples: unknown key 'entty'. Did you mean 'entity'?"),
        (
            BASE + 'entity = "idd"',
            "has no column 'idd' (given as examples.entity). Did you mean 'id'?",
        ),
        (
            'claim = "new"\n' + BASE,
            "'new-entities-later' or 'new-sites', not 'new'",
        ),
        ("[examples]", "examples.source is required"),
        (BASE + '[moment]\nhistory = "1y"', "write them in days"),
        (BASE + "[outcome]\nhorizon = 30", "30 is not a length of time"),
        (BASE + '[moment]\nzone = "Europe/Londn"', "Did you mean 'Europe/London'?"),
        (BASE + '[events.a]\nsource = "rows.csv"\ntime = "t"', "needs examples.time"),
        (BASE + '[[waive]]\ncheck = "late-events"\nwhy = " "', "waive.0.why"),
        (BASE + '[[waive]]\ncheck = "late-event"\nwhy = "x"', "Did you mean 'late-events'?"),
        (BASE + 'entity = { column = "id", pattern = "(x)" }', "matches no value, such as '1'"),
        ("[examples", "not valid TOML"),
        ('[examples]\nsource = "gone.csv"', "No such file"),
    ],
)
def test_errors_teach(page, message, write):
    write("rows.csv", "id,t\n1,2021-01-01\n")
    with pytest.raises(InputError) as error:
        knowable.audit(write("study.toml", page))
    assert message in str(error.value)


def test_options_are_laid_over_a_study_file_whose_paths_are_relative_to_it(write):
    write("deep/rows.csv", "id,t\n1,a\n1,b\n")
    study = write("deep/study.toml", BASE + 'key = ["id"]', "utf-8-sig")
    assert knowable.audit(study).verdict == "violation"
    assert knowable.audit(study, key=["id", "t"])["duplicate-key"].verdict == "clear"


def test_a_study_can_hold_frames():
    study = Study(examples={"source": pd.DataFrame({"id": [1, 1]}), "key": "id"})
    assert knowable.audit(study).verdict == "violation"


def test_an_unknown_option_names_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'target'"):
        knowable.audit("rows.csv", targt="y")


@pytest.mark.parametrize(
    ("written", "hours"), [("30d", 720), ("1d 12h", 36), ("90 min", 1.5), ("0.5 W", 84)]
)
def test_durations(written, hours):
    assert parse_duration(written) == timedelta(hours=hours)


TRICKY = st.text("0123456789 .-+:/dhwminsT,ZeE\u0663\u2212", max_size=14)
VALUES = st.recursive(
    st.one_of(
        TRICKY,
        st.integers(),
        st.floats(),
        st.booleans(),
        st.dates(),
        st.sampled_from(["a", "count", "monday"]),
    ),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["url", "table", "column", "min", "a"]), inner, max_size=2
        )
    ),
    max_leaves=3,
)
PLACES = [
    (*path, field.alias or key)
    for path, section in {
        (): model.Study,
        ("examples",): model.ExamplesSpec,
        ("moment",): model.MomentSpec,
        ("outcome",): recipes.OutcomeSpec,
        ("population",): recipes.PopulationSpec,
        ("events", "e"): model.EventsSpec,
        ("columns", "c"): recipes.ColumnSpec,
        ("omop",): warehouses.OmopSpec,
        ("meds",): warehouses.MedsSpec,
    }.items()
    for key, field in section.model_fields.items()
]


@settings(max_examples=1500)
@given(st.dictionaries(st.sampled_from(PLACES), VALUES, min_size=1, max_size=2))
def test_any_page_is_a_study_or_a_plain_error(changes):
    page = {"examples": {"source": "a.csv", "entity": "a", "time": "t"}}
    for (*path, key), value in sorted(changes.items(), key=lambda change: -len(change[0])):
        section = page
        for name in path:
            section = section.setdefault(name, {})
        section[key] = value
    with suppress(knowable.InputError):
        as_study(page)


@settings(max_examples=500)
@given(TRICKY)
def test_any_text_is_a_length_that_reads_back_or_an_error(text):
    with suppress(ValueError):
        length = abs(parse_offset(text))
        assert parse_duration(spell_duration(micros(length), exact=True)) == length

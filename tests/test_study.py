from datetime import timedelta

import pandas as pd
import pytest

import knowable
from knowable import InputError, Study
from knowable.study.durations import parse_duration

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
            "'new-entities', 'later-times' or 'new-entities-later', not 'new'",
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

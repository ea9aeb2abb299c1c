"""Which examples `build` labels, and what it copies into them."""

import pandas as pd
import pytest

import knowable

DAY, START = pd.Timedelta(days=1), pd.Timestamp("2022-01-01")


def build(visits, deaths, columns=None, source=(), **outcome):
    events = {
        "visits": {"source": visits, "time": "at", **dict(source)},
        "deaths": {"source": deaths, "time": "at"},
    }
    study = {
        "examples": {"entity": "id", "time": "t", "target": "y"},
        "population": {"from": "visits"},
        "outcome": {"from": "deaths", "horizon": "30d", **outcome},
        "events": events,
        "columns": columns,
    }
    return knowable.build(study).examples.set_index("id")


def test_follow_up_that_ends_at_the_outcome_is_no_censoring():
    # Days of the visit, of the death and of the end of follow-up.
    people = {
        "followed": (0, None, 365),
        "died": (0, 10, 10),
        "died, stamped late at night": (0, 10.9, 10),
        "moved away": (0, None, 10),
        "died just before the study ended": (350, 355, 355),
        "alive when the study ended": (350, None, 365),
    }
    days = pd.DataFrame(people, index=["at", "died", "until"], dtype=float).T.rename_axis("id")
    times = days.apply(lambda column: START + column * DAY).reset_index()
    deaths = times[["id", "died"]].dropna().rename(columns={"died": "at"})
    labels = build(times, deaths, observed_until="until").y.to_dict()
    assert labels == {"followed": 0, "died": 1, "died, stamped late at night": 1}


def test_follow_up_that_ends_soon_after_the_outcome_is_asked_about():
    visits = pd.DataFrame({"id": range(100), "at": START, "until": START + 365 * DAY})
    visits.loc[:19, "until"] = START + 20 * DAY
    deaths = visits[:20].assign(at=START + 5 * DAY)
    with pytest.raises(knowable.InputError, match="20 of 20 positives"):
        build(visits, deaths, observed_until="until")
    assert build(visits, deaths, observed_until="until", censoring="keep-positive").y.sum() == 20


def test_labels_end_with_the_outcomes_records():
    visits = pd.DataFrame({"id": range(10), "at": pd.date_range(START, periods=10, freq="20D")})
    deaths = pd.DataFrame({"id": [1, 99], "at": [START + 25 * DAY, START + 100 * DAY]})
    assert build(visits, deaths).y.to_dict() == {0: 0, 1: 1, 2: 0, 3: 0}


@pytest.mark.parametrize(
    ("source", "copied"), [({}, [1, 2, 3]), ({"available": "coded"}, [1]), ({"lag": "2d"}, [])]
)
def test_no_value_is_copied_before_it_is_available(source, copied):
    visits = pd.DataFrame(
        {"id": [1, 2, 3], "at": START, "coded": [START, START + DAY, None], "drg": "hip"}
    )
    built = build(
        visits, visits[:1].assign(id=9), {"drg": "before"}, source, observed_until="2023-01-01"
    )
    assert (list(built.drg.dropna().index), len(built)) == (copied, 3)

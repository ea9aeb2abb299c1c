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


def test_an_end_of_observation_that_is_empty_for_stayers_is_asked_about():
    visits = pd.DataFrame(
        {"id": range(10), "at": START, "left": [START + 90 * DAY] * 4 + [None] * 6}
    )
    with pytest.raises(knowable.InputError, match="empty for 6 of 10"):
        build(visits, visits[:1].assign(at=START + DAY), observed_until="left")


def test_an_open_stay_has_no_end():
    stays = pd.DataFrame({"id": [1, 1, 2, 2], "stay": 7, "at": [START, START + DAY] * 2})
    stays["out"] = [START + DAY, START + 3 * DAY, START + DAY, None]
    built = knowable.build(
        {
            "examples": {"entity": "id", "time": "t", "episode": "stay"},
            "population": {"from": "stays", "at": "end"},
            "events": {"stays": {"source": stays, "time": "at", "end": "out"}},
        }
    ).examples
    assert (list(built.id), list(built.t)) == ([1], [(START + 3 * DAY).date()])


def test_dates_among_instants_stay_dates(write, tmp_path):
    rows = write("rows.csv", "id,t\n1,2022-01-05\n2,2022-01-05 18:00\n")
    labs = pd.DataFrame({"id": [1, 2], "at": pd.Timestamp("2022-01-03 06:00")})
    study = {"entity": "id", "time": "t", "events": {"labs": {"source": labs, "time": "at"}}}
    study["columns"] = {"days": {"from": "labs", "aggregate": "time-since-last"}}
    built = knowable.build(rows, tmp_path / "out.parquet", **study)
    assert built.examples["days"].to_pylist() == [2, 2.5]
    assert knowable.audit(tmp_path / "out.parquet", **study)["late-feature"].verdict == "clear"

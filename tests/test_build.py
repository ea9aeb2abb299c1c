"""`build` against plain Python, with ties, late arrivals and several examples for each entity."""

from datetime import date, datetime, timedelta
from statistics import mean

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import knowable
from knowable.tables import recipes

START = date(2021, 3, 1)
AGGREGATES = {
    "count": lambda found: len(found),
    "distinct": lambda found: len({value for _, value in found}),
    "any": lambda found: int(bool(found)),
    "sum": lambda found: sum(value for _, value in found),
    "mean": lambda found: mean(value for _, value in found) if found else None,
    "min": lambda found: min((value for _, value in found), default=None),
    "max": lambda found: max((value for _, value in found), default=None),
    "first": lambda found: min(found, default=(0, None))[1],
    "last": lambda found: max(found, default=(0, None))[1],
    "time-since-last": lambda found: -max(found)[0] if found else None,
}
records = st.lists(
    st.tuples(
        st.integers(1, 3),
        st.integers(0, 25),
        st.integers(0, 4),
        st.sampled_from("aab"),
        st.integers(0, 4),
    ),
    min_size=6,
    max_size=30,
)


def day(number):
    return START + timedelta(number)


def source(rows):
    names = ("who", "at", "known", "kind", "value")
    cells = ((who, day(at), day(at + delay), kind, value) for who, at, delay, kind, value in rows)
    return pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in cells])


def moments(rows, grain, known):
    if grain == "snapshot":
        return {
            (who, t)
            for who, at, delay, *_ in rows
            for t in range(0, 22, 7)
            if known(at, delay, t) and at >= t - 10
        }
    events = {(who, at) for who, at, *_ in rows}
    if grain == "event":
        return events
    return {
        (who, t) for who, t in events if not any((who, t - back) in events for back in (1, 2, 3))
    }


@pytest.mark.parametrize("crowded", [False, True])
@pytest.mark.parametrize("grain", ["event", "snapshot", "episode"])
@settings(max_examples=12)
@given(
    rows=records,
    boundary=st.sampled_from(["before", "through", "through-day", "before-day"]),
    delays=st.sampled_from(["available", "lag", None]),
    window=st.sampled_from([None, 3, 7]),
    recurs=st.booleans(),
)
def test_equals_the_oracle_and_passes_the_audit(
    monkeypatch, crowded, grain, rows, boundary, delays, window, recurs
):
    monkeypatch.setattr(recipes, "_MANY_EXAMPLES", 0 if crowded else 1000)

    def known(at, delay, t):
        return at + {"available": delay, "lag": 1, None: 0}[delays] < t + boundary.startswith(
            "through"
        )

    expected = []
    for who, t in sorted(moments(rows, grain, known)):
        own = [row[1:] for row in rows if row[0] == who]
        ill = [at for at, _, kind, _ in own if kind == "b"]
        if t + 5 > 24 or (not recurs and any(at <= t for at in ill)):
            continue
        found = [
            (at - t, value)
            for at, delay, _, value in own
            if known(at, delay, t) and value >= 1 and (window is None or at >= t - window)
        ]
        features = {name: compute(found) for name, compute in AGGREGATES.items()}
        expected.append(
            {"who": who, "t": day(t), "y": int(any(t < at <= t + 5 for at in ill)), **features}
        )
    recipe = {"from": "log", "value": "value", "where": {"value": {"min": 1}}}
    recipe |= {"window": f"{window}d"} if window else {}
    population = {
        "event": {},
        "episode": {"episode_gap": "3d"},
        "snapshot": {"every": "Monday", "start": START, "end": day(21), "active_within": "10d"},
    }[grain]
    arrival = {"available": {"available": "known"}, "lag": {"lag": "1d"}, None: {}}[delays]
    study = {
        "examples": {
            "entity": "who",
            "time": "t",
            "target": "y",
            "key": ["who", "t"],
            "grain": grain,
        },
        "moment": {"boundary": boundary},
        "population": {"from": "log", **population},
        "outcome": {
            "from": "log",
            "where": {"kind": "b"},
            "horizon": "5d",
            "recurs": recurs,
            "observed_until": day(24),
        },
        "events": {"log": {"source": source(rows), "time": "at", **arrival}},
        "columns": {name: recipe | {"aggregate": name} for name in AGGREGATES},
    }
    if not expected:
        with pytest.raises(knowable.InputError, match="No example is left"):
            knowable.build(study)
        return
    built = knowable.build(study)
    assert built.examples.select(list(expected[0])).to_pylist() == expected
    assert built.attrition[-1][1] == len(expected)
    report = knowable.audit(study, source=built.examples, only=["grain", "timing", "outcome"])
    assert report.exit_code() == 0, report
    assert report["late-feature"].counts["features"] == len(AGGREGATES)


STUDY = """
[examples]
source = "cohort.csv"
entity = "who"
time = "t"
target = "y"
[outcome]
from = "log"
where = { kind = "b" }
horizon = "7d"
time = "came"
censoring = "keep-positive"
observed_until = 2021-03-10
[events.log]
source = "log.csv"
time = "at"
[columns]
last_kind = { from = "log", aggregate = "last", value = "kind" }
"""


def test_a_given_cohort_from_the_command(write, run, tmp_path):
    write("cohort.csv", "who,t\n007,2021-03-05\n8,2021-03-05\n9,2021-03-03\n,2021-03-01\n")
    write("log.csv", "who,at,kind\n007,2021-03-01,a\n007,2021-03-09,b\n9,2021-03-03,a\n")
    study = write("study.toml", STUDY)
    result = run("build", study, "-o", tmp_path / "built.csv")
    assert (tmp_path / "built.csv").read_text().replace('"', "").splitlines() == [
        "who,t,y,came,last_kind",
        "007,2021-03-05,1,2021-03-09,a",
        "9,2021-03-03,0,,",
    ]
    assert [line.split()[-1] for line in result.stdout.splitlines()[2:-1]] == ["4", "3", "3", "2"]
    assert "is an input" in run("build", study, "-o", tmp_path / "log.csv").stderr


def test_a_delay_counts_for_what_it_has_been_so_far():
    flights = pa.table(
        {
            "port": ["A", "A"],
            "due": ["2021-03-01 08:00", "2021-03-01 09:30"],
            "left": ["2021-03-01 08:10", "2021-03-01 12:00"],
            "delay": [10, 150],
        }
    )
    recipe = {
        "from": "f",
        "aggregate": "mean",
        "value": "delay",
        "accumulates": True,
        "unit": "min",
    }
    built = knowable.build(
        pa.table({"port": ["A"], "t": ["2021-03-01 12:00"]}),
        entity="port",
        time="t",
        events={"f": {"source": flights, "time": "due", "available": "left"}},
        columns={"seen": recipe | {"known": "-2h"}},
    )
    assert built.examples["seen"].to_pylist() == [(10 + 30) / 2]


def test_identifiers_that_nearly_match_stop_the_build(write):
    write("cohort.csv", "who,t\n007,2021-03-01\n8,2021-03-01\n")
    write("log.csv", "who,at,kind\n7,2021-03-02,b\n8,2021-03-02,b\n")
    with pytest.raises(knowable.InputError, match="have '007' and log has '7'"):
        knowable.build(write("study.toml", STUDY))


def after_admission(times, **population):
    """The second record comes before the moment at 24 hours, and the third after it."""
    log = pa.table({"who": [1] * 3, "at": times, "kind": ["admitted", "pulse", "pulse"]})
    return {
        "examples": {"entity": "who", "time": "t"},
        "population": {"from": "log", "where": {"kind": "admitted"}, "after": "24h"} | population,
        "events": {"log": {"source": log, "time": "at"}},
        "columns": {"pulses": {"from": "log", "aggregate": "count", "where": {"kind": "pulse"}}},
    }


@pytest.mark.parametrize("population", [{}, {"episode_gap": "3d"}])
def test_a_moment_some_time_after_its_record(population):
    times = [datetime(2021, 3, 1, 8), datetime(2021, 3, 2, 7), datetime(2021, 3, 2, 9)]
    built = knowable.build(after_admission(times, **population)).examples
    assert built.select(["t", "pulses"]).to_pylist() == [
        {"t": datetime(2021, 3, 2, 8), "pulses": 1}
    ]


@pytest.mark.parametrize(
    ("population", "says"),
    [
        ({"after": "6h"}, "must be whole days"),
        ({"every": "monday"}, "remove population.after"),
        ({"controls": 2}, "remove after"),
    ],
)
def test_a_delay_that_cannot_be_laid_is_refused(population, says):
    with pytest.raises(knowable.InputError, match=says):
        knowable.build(after_admission([day(0), day(1), day(2)], **population))

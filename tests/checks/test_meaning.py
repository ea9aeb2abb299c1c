"""What the screens make of columns' names, of dates, and of a leak's relatives."""

import numpy as np
import pandas as pd
import pytest

import knowable
from knowable.tables.column_names import hint
from knowable.tables.vocabulary import Strength

ROWS = 900
DAY = pd.Timedelta(days=1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def rows(rng):
    frame = pd.DataFrame(rng.normal(size=(ROWS, 6)).round(3), columns=list("abcdef"))
    return frame.assign(y=(frame.a + frame.b + frame.c + rng.normal(0, 1.7, ROWS) > 0) * 1)


def flagged(frame, target="y", **study):
    report = knowable.audit(frame, target=target, only="columns", **study)
    return {c: f.check for f in report.standing if f.needs_attention for c in f.columns}


def blurred(values, rng, noise=0.3):
    return (values + rng.normal(0, noise * values.std(), len(values))).round(3)


@pytest.mark.parametrize(
    ("name", "target", "strength"),
    [
        ("ChargeOffAmt", "bad", Strength.TELLING),
        ("cause_of_death", "y", Strength.TELLING),
        ("Length of stay", "died", Strength.TELLING),
        ("Length of stay", "readmitted_30d", None),
        ("ARR_DELAY", "y", Strength.TELLING),
        ("shots_on_goal", "home_win", Strength.STRONG),
        ("logwage", "wage", Strength.STRONG),
        ("prewage", "wage", None),
        ("height", "weight", None),
        ("elo_home", "home_win", None),
        ("petal_length", "sepal_length", None),
        ("prior_cancellations", "cancelled", None),
        ("scheduled_discharge", "y", None),
        ("score1", "score2", None),
        ("postcode", "y", None),
        ("marital_status", "y", Strength.WEAK),
    ],
)
def test_what_a_name_suggests(name, target, strength):
    found = hint(name, target, [name, *"abcdefgh"])
    assert (found and found.strength) == strength


def test_years_in_names():
    names = ["size_2018", "size_2020", "staff_2018", "staff_2019", "x2020y3"]
    suggests = [found and found.suggests for found in (hint(n, "size_2019", names) for n in names)]
    assert [words and words.split()[1] for words in suggests] == [None, "later", None, "same", None]


@pytest.mark.parametrize("law", [lambda x: x**3, np.log, lambda x: (x > 3) * 1])
def test_a_cause_that_dominates_is_a_question(law, rows, rng):
    speed = rng.uniform(1, 5, ROWS).round(3)
    frame = rows.assign(speed=speed, y=law(np.abs(speed + 0.3 * rows.a + 0.1 * rows.y)))
    report = knowable.audit(frame, target="y")
    assert (report.verdict, report.ask_first[0]) == ("clear", "speed")
    assert "`speed` alone scores" in str(report).split("Ask first")[1]
    assert "`speed`" in report.to_dict()["questions"][0]
    sorted_columns = dict.fromkeys([*"abcdef", "speed"], "before")
    assert not knowable.audit(frame, target="y", columns=sorted_columns).questions


def test_several_measures_of_one_size_are_quiet(rows, rng):
    size = np.exp(rng.normal(0, 0.3, ROWS) + 0.1 * rows.a)
    measures = {name: blurred(size * scale, rng, 0.1) for name, scale in (("p", 3), ("q", 9))}
    assert flagged(rows.assign(**measures, y=size**3 * np.exp(rng.normal(0, 0.2, ROWS)))) == {}


def test_a_baseline_is_quiet_and_a_second_measure_is_not(rows, rng):
    frame = rows.assign(y=50 + 10 * rng.normal(size=ROWS))
    for name, expected in (("baseline", {}), ("gauge", {"gauge": "dominant-column"})):
        assert flagged(frame.assign(**{name: blurred(frame.y, rng)})) == expected


def test_the_week_of_a_growth_curve_is_no_duration(rows, rng):
    time = np.arange(ROWS) % 12
    assert flagged(rows.assign(Time=time, y=30 + 4 * time + 5 * rows.a + 3 * rows.y)) == {}


@pytest.mark.parametrize(
    ("time", "event"),
    [
        ("time", "status"),
        ("OS_MONTHS", "dead"),
        ("futime", "y"),
        ("t2", "cens"),
        ("deathtime", "death"),
    ],
)
def test_a_time_beside_its_event(time, event, rows, rng):
    days = (rng.exponential(400, ROWS) * np.where(rows.y, 0.6, 1)).round()
    frame = rows.assign(**{time: days}).rename(columns={"y": event})
    assert flagged(frame, event) == {time: "follow-up-time"}
    if event not in ("y", "death"):
        assert flagged(frame, time) == {event: "follow-up-time"}
    assert flagged(frame.rename(columns={time: "days_since_onset"}), event) == {}


def test_a_loans_term_is_no_follow_up(rows, rng):
    term = rng.choice([6, 12, 18, 24, 36, 48], ROWS) + 12 * rows.y * (rng.random(ROWS) < 0.3)
    assert flagged(rows.assign(months=term).rename(columns={"y": "default"}), "default") == {}


def test_an_end_date_with_no_moment_declared(rows, rng):
    start = pd.Timestamp("2000-01-01") + rng.integers(0, 7000, ROWS) * DAY
    end = start + (rng.exponential(200, ROWS) * np.where(rows.y, 0.3, 1)).round() * DAY
    assert flagged(rows.assign(start=start, end_date=end)) == {"end_date": "follow-up-time"}


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_a_date_after_the_moment(zone, rows, rng):
    seen = pd.Series(pd.Timestamp("2020-01-01 10:00") + rng.integers(0, 700, ROWS) * DAY)
    offset = rng.choice([-40, -3, 0, 3, 60], ROWS)
    date = (seen + offset * DAY).dt.strftime("%Y-%m-%d").where(rng.random(ROWS) < 0.7)
    frame = rows.assign(seen=seen.dt.tz_localize(zone), scan_on=date, scanned=date.notna())
    report = knowable.audit(frame, target="y", time="seen", only="columns")
    assert report["late-date"].counts["rows"] == np.sum(date.notna() & (offset > 0))
    assert (report["late-date"].verdict, report.exit_code()) == ("suspect", 0)
    assert report["related-column"].columns == ("scanned",)
    assert flagged(frame.rename(columns={"scan_on": "scan_due"}), time="seen") == {}
    assert "scan_on" not in flagged(frame, time="seen", columns={"scan_on": "before"})


def families(rows, rng):
    noise = rng.normal(size=ROWS).round(3)
    leak, came = blurred(rows.y, rng), rng.random(ROWS) < 0.8
    return {
        "visit": {"hb1": rows.d, "bp1": rows.e, "hb2": leak, "bp2": noise},
        "ending": {"hb": rows.d, "bp": rows.e, "hb_6m": leak, "bp_6m": noise},
        "form": {"exit_poll_q": leak, "exit_poll_mode": noise},
        "gaps": {"p": leak.where(came), "q": pd.Series(noise).where(came)},
        "total": {
            "p": (part := blurred(rows.y, rng, 0.55)),
            "r": 9 * rows.d,
            "q": part + 9 * rows.d,
        },
        "aftermath": {"p": leak, "cancellation_fee": noise},
    }


@pytest.mark.parametrize("family", ["visit", "ending", "form", "gaps", "total", "aftermath"])
def test_the_relatives_of_a_leak(family, rows, rng):
    added = families(rows, rng)[family]
    frame, relative = rows.drop(columns=["d", "e"]).assign(**added), list(added)[-1]
    found = flagged(frame)
    assert found.pop(relative) == "related-column"
    (leak,) = found
    assert flagged(frame.assign(**{leak: rng.permutation(frame[leak])})) == {}
    for column in (leak, None):
        assert flagged(frame, waive=[{"check": found[leak], "column": column, "why": "."}]) == {}


def test_a_repair_does_not_forget_the_relatives(rows, rng, tmp_path):
    frame = rows.assign(exit_poll_q=rows.y * 2, exit_poll_mode=rng.normal(size=ROWS))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    knowable.repair(tmp_path / "rows.csv", target="y", output=tmp_path / "out")
    assert (
        "exit_poll_mode" in knowable.audit(tmp_path / "out/study.toml")["unknowable-column"].columns
    )


def test_a_column_that_the_class_picks(rows, rng):
    home, away = rng.choice([f"team {n}" for n in range(20)], (2, ROWS))
    frame = rows.assign(home=home, away=away, winner=np.where(rows.y, home, away))
    assert flagged(frame) == {"winner": "target-arithmetic"}
    assert "winner" in flagged(frame.assign(winner=frame.winner.mask(rows.e > 0)))
    assert flagged(frame.assign(winner=np.where(rows.d > 0, home, away))) == {}


def test_a_borderline_verdict_does_not_depend_on_the_seed(rows, rng):
    for noise in (0.9, 1.0, 1.1):
        frame = rows[:400].assign(x=blurred(rows.y, rng, noise))
        assert len({str(flagged(frame, seed=seed)) for seed in range(3)}) == 1


@pytest.mark.parametrize(
    ("earlier", "late", "target"),
    [
        ("hba1c.bl", "co2.wk24", "hba1c.wk24"),
        ("PHQ9_T0", "EQ5D_T3", "PHQ9_T2"),
        ("milk305_lact1", "fat_lact2", "milk305_lact2"),
        ("gdp2018", "co2_2022", "gdp2022"),
        ("egfr", None, "egfr_next_year"),
        ("curSalary", None, "newSalary"),
    ],
)
def test_visits_in_names(earlier, late, target):
    names = [name for name in (earlier, late, "GAD_T2", *"abcdef") if name]
    assert hint(earlier, target, names) is None
    assert not late or hint(late, target, names).strength is Strength.TELLING


@pytest.mark.parametrize("form", ["digits", "seconds", "milliseconds"])
def test_a_late_date_that_is_stored_as_a_number(form, rows, rng):
    seen = pd.Series(pd.Timestamp("2020-01-01") + rng.integers(0, 700, ROWS) * DAY)
    date = seen + np.where(rows.index < 40, 3, -3) * DAY
    seconds = (date - pd.Timestamp("1970-01-01")) // pd.Timedelta(seconds=1)
    cells = {"digits": date.dt.strftime("%Y%m%d").astype(int), "seconds": seconds}
    frame = rows.assign(seen=seen, review_date=cells.get(form, seconds * 1000))
    assert knowable.audit(frame, time="seen", only="late-date")["late-date"].counts["rows"] == 40


def test_a_field_that_is_mostly_filled_in_for_cases(rows, rng):
    frame = rows.assign(y=(rows.a + rng.normal(0, 2, ROWS) > 3) * 1)
    code = pd.Series(rng.choice(list("PQR"), ROWS)).where(rng.random(ROWS) < 0.01 + 0.5 * frame.y)
    assert flagged(frame.assign(code=code)) == {"code": "telling-nulls"}
    assert flagged(frame.assign(code=rng.permutation(code))) == {}


def test_parts_with_a_small_remainder_stay_in_doubt_until_all_are_settled(rows, rng):
    parts = pd.DataFrame(rng.lognormal(2, 0.6, (ROWS, 3)).round(1), columns=list("pqr"))
    frame = rows.join(parts).assign(y=(parts.sum(axis=1) + rng.lognormal(0, 0.6, ROWS)).round())
    assert flagged(frame) == dict.fromkeys("pqr", "target-arithmetic")
    repaired = knowable.repair(frame, target="y", accept="p")
    assert repaired.report["unknowable-column"].columns == ("q", "r")


def test_a_date_with_no_moment_is_not_clear(rows):
    seen = pd.Series(pd.Timestamp("2020-01-01") + np.arange(ROWS) * DAY)
    frame = rows.assign(seen=seen.mask(rows.index < 7), scan_on=(seen - DAY).mask(rows.index < 2))
    finding = knowable.audit(frame, time="seen", only="late-date")["late-date"]
    assert (finding.verdict, finding.counts["unchecked"]) == ("unchecked", 5)
    assert knowable.audit(frame[7:], time="seen", only="late-date").verdict == "clear"

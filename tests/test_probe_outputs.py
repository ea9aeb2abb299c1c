"""The probe tests every output: each kind of leak here has an honest twin."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import knowable

DAY = pd.Timedelta(days=1)
KEY = ["who", "seen"]
MEASURES = [f"m{number}" for number in range(8)]
TIMED = {"entity": "who", "time": "seen", "target": "y"}


def patients(visits=1, people=120):
    rng, size = np.random.default_rng(1), visits * people
    rows = pd.DataFrame(rng.normal(size=(size, 8)), columns=MEASURES)
    rows["who"] = [f"P{number:03}" for number in np.repeat(range(people), visits)]
    days = np.tile(range(visits), people) * 60 + rng.integers(0, 50, size)
    rows["seen"] = pd.Timestamp("2021-03-01") + days * DAY
    rows["y"] = (rows.m0 + rows.m1 + rng.normal(0, 0.3, size) > 0).astype(int)
    rows["unit"] = rng.choice(["north", "south", "west"], size)
    rows["lactate"] = rng.normal(2, 1, size) + rows.y.where(rng.random(size) > 0.1)
    rows["side"] = np.where(np.arange(size) >= 0.75 * size, "test", "train")
    return rows


def stays(visits=1):
    rows = patients(visits)[[*KEY, "y", "m0"]]
    rows["nights"] = np.random.default_rng(2).integers(-5, 90, len(rows))
    rows["left"] = rows.seen + rows.nights * DAY
    rows["bill"] = rows.m0.abs().round(2) * 100
    rows["died"] = (rows.seen + (rows.nights + 9) * DAY).where(rows.y == 1)
    return rows


def orders(rows):
    """Aspirin before the moment, and morphine only after the last moment of all."""
    early = rows.assign(at=rows.seen - 9 * DAY, drug="aspirin")[::2]
    late = rows.assign(at=rows.seen.max() + 9 * DAY, drug="morphine")[rows.y == 1]
    source = pd.concat([early, late], ignore_index=True)[["who", "at", "drug"]]
    return {"orders": {"source": source, "time": "at", "role": "history"}}


def training(rows):
    return rows[rows.side == "train"]


def probe(*arguments, **declared):
    report = knowable.probe(*arguments, **declared)
    for finding in report.findings:
        assert finding.verdict == "skipped" or "compared" in finding.counts
        assert finding.verdict != "clear" or finding.counts["compared"] > 0
    return report


def blamed(report):
    """The convicted columns, in a report that is otherwise clear."""
    assert report.verdict in ("violation", "clear"), report
    return {name for f in report.findings if f.verdict == "violation" for name in f.columns}


both = pytest.mark.parametrize("leak", [True, False])


@both
@pytest.mark.parametrize("filler", [0, -1, np.nan])
def test_a_column_that_vanishes(leak, filler):
    def make(rows, events):
        pairs = rows[KEY].merge(events["orders"], on="who")
        pairs = pairs if leak else pairs[pairs["at"] < pairs.seen]
        return rows[KEY].join(pairs.groupby([*KEY, "drug"]).size().unstack(), on=KEY).fillna(filler)

    rows = patients()
    events = orders(rows)
    # A drug that only the last patient had had by then, so that its column comes and goes.
    last = rows.loc[rows.seen.idxmax()]
    events["orders"]["source"].loc[999] = [last.who, last.seen - DAY, "heparin"]
    assert blamed(probe(rows, make, **TIMED, events=events)) == ({"morphine"} if leak else set())


@both
def test_a_pivot_in_sql(leak, write):
    query = f"""PIVOT (SELECT who, seen, drug FROM examples LEFT JOIN orders USING (who)
        WHERE {leak} OR orders."at" < seen) ON drug USING COUNT(*) GROUP BY who, seen"""
    rows = patients()
    report = probe(rows, sql=write("pivot.sql", query), **TIMED, events=orders(rows))
    assert ("morphine" in blamed(report), report.verdict == "clear") == (leak, not leak)


@both
def test_a_row_that_vanishes(leak):
    def make(rows: pl.DataFrame, events):
        pairs = rows.join(events["orders"], on="who")
        pairs = pairs if leak else pairs.filter(pl.col("at") < pl.col("seen"))
        return rows.join(pairs, on=KEY, how="semi").select(*KEY, "m2")

    rows = patients()
    report = probe(rows, make, **TIMED, events=orders(rows))
    assert blamed(report) == ({"m2"} if leak else set())
    assert ("has a row at all" if leak else "no row for 60") in report["reads-future"].message


def test_a_column_that_appears():
    def make(rows, events):
        none = not (events["orders"].drug == "morphine").any()
        return rows[[*KEY, "m2"]].assign(**{"no_morphine": 1} if none else {})

    rows = patients()
    assert blamed(probe(rows, make, **TIMED, events=orders(rows))) == {"no_morphine"}


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_the_reference_category_may_change(library):
    def make(rows, _):
        if library == "polars":
            return rows.select(*KEY, "unit").to_dummies("unit", drop_first=True)
        return pd.get_dummies(rows[[*KEY, "unit"]], columns=["unit"], drop_first=True)

    rows = patients().sort_values(["side", "seen"], ascending=[True, False], ignore_index=True)
    rows.loc[0, "unit"] = "east"
    assert not blamed(probe(rows, make, **TIMED, split="side", frames=library))


def test_examples_with_no_label_may_be_left_out():
    report = probe(
        patients(), lambda rows, _: rows.dropna(subset="y").assign(f=rows.m0**2), **TIMED
    )
    assert not blamed(report)


@both
def test_a_feature_that_the_examples_already_hold(leak):
    def make(rows, _):
        return rows.assign(other=rows.groupby("who").m0.shift(-1 if leak else 1))

    report = probe(make(patients(3), None), make, **TIMED)
    assert blamed(report) == ({"other"} if leak else set())
    assert "`other`" not in str(report).partition("passed through from")[2]


def test_a_held_feature_that_comes_from_elsewhere_is_unchecked():
    whole = patients()
    report = probe(whole, lambda rows, _: rows[[*KEY, "m1"]].merge(whole[[*KEY, "m2"]]), **TIMED)
    assert (report.verdict, report["reads-future"].columns) == ("unchecked", ("m2",))


BILL = {"columns": {"bill": {"known": "left"}}}
NIGHTS = {"columns": {"nights": {"accumulates": True, "unit": "d"}}}
BOTH = {"columns": {"nights": {"accumulates": True, "unit": "d", "known": "left"}}}
MOMENTS = {"moments": {"door": "0d", "ward": "6h"}}


def of_earlier_stay(rows, leak):
    earlier = rows.groupby("who")[["bill", "left"]].shift()
    return earlier.bill.where(leak | (earlier.left < rows.seen))


UNKNOWN = {
    "stamped": (BILL, lambda r: r.bill > 150, lambda r: r.bill.where(r.left < r.seen)),
    "stamp": (BILL, lambda r: r.left.dt.day_of_week, lambda r: r.left > r.seen),
    "earlier": (BILL, lambda r: of_earlier_stay(r, True), lambda r: of_earlier_stay(r, False)),
    "accumulates": (NIGHTS, lambda r: r.nights > 30, lambda r: r.nights.clip(upper=0)),
    "as it stood": (
        BOTH,
        lambda r: r.nights,
        lambda r: r.nights - (r.left - r.seen).dt.days.clip(lower=0),
    ),
    "offset": (
        {"columns": {"bill": {"known": "2h"}, "m0": {"known": "-2h"}}},
        lambda r: r.bill,
        lambda r: r.m0 * 2,
    ),
    "named moment": (
        {**MOMENTS, "columns": {"bill": {"known": "1d"}, "m0": {"known": "ward"}}},
        lambda r: r.bill.abs(),
        lambda r: r.m0 * 2,
    ),
    "future": (
        {"columns": {"bill": "future"}},
        lambda r: r.bill.isna() | (r.bill > 9),
        lambda r: -r.m0,
    ),
    "outcome": (
        {"outcome": {"time": "died"}},
        lambda r: r.died.notna(),
        lambda r: r.groupby("who").died.shift() < r.seen,
    ),
}


@pytest.mark.parametrize("kind", UNKNOWN)
def test_a_column_that_is_not_known_yet(kind):
    declared, leak, twin = UNKNOWN[kind]

    def make(rows, _):
        return rows[KEY].assign(leak=leak(rows), twin=twin(rows))

    assert blamed(probe(stays(2), make, **TIMED, **declared)) == {"leak"}


@pytest.mark.parametrize(
    ("selected", "ignore", "guilty"),
    [
        ("*", ["bill"], set()),
        ("* EXCLUDE (y, nights)", ["bill"], set()),
        ("who, seen, y, m0", ["bill"], set()),
        ("*", [], {"bill"}),
        ("who, seen, m0, bill", ["bill"], {"bill"}),
        ('who, seen, m0, "left"', ["bill"], {"left"}),
        ("*, y AS flag", ["bill"], {"flag"}),
    ],
)
def test_which_returned_columns_are_features(selected, ignore, guilty, write):
    query = write("select.sql", f"SELECT {selected} FROM examples")
    assert blamed(probe(stays(), sql=query, **TIMED, **BILL, ignore=ignore)) == guilty


def test_edited_columns_keep_their_python_types():
    def make(rows, _):
        twin = rows.bill.where(rows.left < rows.seen) * (rows.left <= rows.seen)
        return rows[KEY].assign(leak=rows.y == 1, twin=twin)

    rows = stays().astype({"y": "category"})
    rows = rows.assign(seen=rows.seen.dt.date, left=rows.left.dt.date)
    assert blamed(probe(rows, make, **TIMED, **BILL)) == {"leak"}


def test_a_value_with_no_stamp_is_unchecked():
    rows = stays().assign(left=lambda rows: (rows.seen - DAY).where(rows.index > 0))
    report = probe(rows, lambda rows, _: rows[KEY].assign(f=rows.bill * 2), **TIMED, **BILL)
    assert (report.verdict, "no stamp" in report["reads-future"].message) == ("unchecked", True)


STUDIES = {
    "bare": {"key": "who", "target": "y"},
    "split": {"key": "who", "target": "y", "split": "side"},
    "timed": TIMED,
    "timed and split": {**TIMED, "split": "side"},
}


@pytest.mark.parametrize("study", STUDIES)
def test_gaps_filled_by_class(study):
    def make(rows, _):
        by_class = rows.lactate.fillna(rows.groupby("y").lactate.transform("median"))
        return rows[KEY].assign(leak=by_class, twin=rows.lactate.fillna(2))

    assert blamed(probe(patients(), make, **STUDIES[study])) == {"leak"}


@pytest.mark.parametrize("study", ["split", "timed and split"])
def test_training_labels_may_be_fitted_on_and_not_read(study):
    def make(rows, _):
        fit, folds = training(rows), (rows.m7 * 1000).round() % 4
        plain = rows.unit.map(fit.groupby("unit").y.mean())
        out_of_fold = plain.copy()
        for fold in range(4):
            means = fit[folds[fit.index] != fold].groupby("unit").y.mean()
            out_of_fold[(folds == fold) & (rows.side == "train")] = rows.unit.map(means)
        by_class = fit.lactate.fillna(fit.groupby("y").lactate.transform("mean"))
        leak = rows.lactate.fillna(by_class).fillna(2)
        return rows[KEY].assign(plain=plain, out_of_fold=out_of_fold, leak=leak)

    assert blamed(probe(patients(), make, **STUDIES[study])) == {"leak"}


def test_an_encoding_with_no_split():
    def make(rows, _):
        labels = rows.groupby("unit").y
        others = (labels.transform("sum") - rows.y) / (labels.transform("size") - 1)
        return rows[KEY].assign(leak=labels.transform("mean"), twin=others)

    rows = patients().drop(columns="seen").assign(seen=0)
    assert blamed(probe(rows, make, **STUDIES["bare"])) == {"leak"}


@pytest.mark.parametrize("study", STUDIES)
def test_choosing_and_renaming_is_clear(study):
    report = probe(
        patients(),
        lambda rows, _: rows[[*KEY, "m0", "m1"]].rename(columns={"m1": "pulse"}),
        **STUDIES[study],
    )
    assert report.verdict == "clear"
    assert (
        "only passed through, and how they were made is not verified"
        in report["reads-future"].message
    )


@both
@pytest.mark.parametrize("study", ["split", "timed and split"])
@pytest.mark.parametrize("by", ["correlation", "variance"])
def test_a_selector_with_clear_winners(by, study, leak):
    def make(rows, _):
        fit = rows if leak else training(rows)
        merit = fit[MEASURES].var() if by == "variance" else fit[MEASURES].corrwith(fit.y).abs()
        return rows[[*KEY, *merit.nlargest(2).index]]

    rows = patients(people=400).assign(m0=lambda rows: rows.m0 * 5, m1=lambda rows: rows.m1 * 5)
    report = probe(rows, make, **STUDIES[study])
    assert bool(blamed(report)) == leak
    if leak:
        (finding,) = (one for one in report.findings if one.check == "reads-test")
        assert finding.severity == ("minor" if by == "variance" else "major")


@both
def test_dropping_constant_columns(leak):
    def make(rows, _):
        fit = rows if leak else training(rows)
        return rows[["who", *(name for name in ("m0", "flat") if fit[name].nunique() > 1)]]

    assert bool(blamed(probe(patients().assign(flat=0), make, **STUDIES["split"]))) == leak


def scaled(columns):
    return (columns - columns.mean()) / columns.std()


@pytest.mark.parametrize("study", ["split", "timed", "timed and split"])
def test_a_scaler_is_one_minor_finding_for_each_check(study):
    def make(rows, _):
        return (
            rows[KEY]
            .join(scaled(rows[MEASURES]))
            .assign(f=rows.lactate.fillna(rows.lactate.mean()))
        )

    found = [
        f for f in probe(patients(), make, **STUDIES[study]).findings if f.verdict == "violation"
    ]
    assert len(found) == len({finding.check for finding in found}) > 0
    assert {(f.severity, frozenset(f.columns)) for f in found} == {
        ("minor", frozenset([*MEASURES, "f"]))
    }


@pytest.mark.parametrize(
    "feature",
    [
        lambda rows: scaled(rows.groupby("who").m0.transform("mean")),
        lambda rows: rows.groupby("who").m0.shift(-1),
        lambda rows: rows.groupby("unit").y.transform("mean"),
    ],
    ids=["scaled mean of all visits", "next visit", "encoding"],
)
def test_what_can_carry_labels_is_major(feature):
    rows = patients(3).assign(side=np.tile(["train", "train", "test"], 120))
    report = probe(rows, lambda rows, _: rows[KEY].assign(f=feature(rows)), **TIMED, split="side")
    assert [(f.verdict, f.severity) for f in report.findings] == [("violation", "major")] * 2


def test_a_scaled_window_is_not_a_mere_scaler():
    def make(rows, _):
        window = rows.x.rolling(5, 1, center=True).mean()
        return rows[["day"]].assign(level=scaled(rows.x), window=scaled(window))

    walk = np.random.default_rng(0).normal(size=300).cumsum()
    rows = pd.DataFrame({"day": pd.date_range("2021", periods=300), "x": walk})
    found = {f.columns: f.severity for f in probe(rows, make, time="day").findings if f.columns}
    assert found == {("level",): "minor", ("window",): "major"}


def test_an_undeclared_identifier_may_be_grouped_by():
    def make(rows, _):
        return rows[KEY].assign(f=rows.groupby("stay").m0.transform("mean"))

    rows = patients().assign(stay=np.arange(120) // 2)
    assert not blamed(probe(rows, make, **STUDIES["split"]))


def test_examples_with_no_moment_are_counted():
    rows = patients().assign(seen=lambda rows: rows.seen.where(rows.index > 2))
    finding = probe(rows, lambda rows, _: rows[KEY].assign(f=rows.m0**2), **TIMED)["reads-future"]
    assert (finding.verdict, finding.counts["unchecked"]) == ("unchecked", 3)


@pytest.mark.parametrize("roles", [TIMED, {"key": KEY, "time": "seen", "target": "y"}])
def test_a_column_named_after_a_person_does_not_travel(roles):
    def make(rows, _):
        dummies = pd.get_dummies(rows[["who", "mail", "unit"]], prefix=["patient", "mail", "unit"])
        return rows[KEY].join(dummies.astype(int).shift(-1)).assign(lag_1=rows.m0.shift(-1))

    rows = patients(6, 8).sort_values("seen", ignore_index=True)
    rows["mail"] = rows.who.map(lambda who: f"ann.{who[-1]}@example.org")
    report = probe(rows, make, **roles)
    travelling = json.dumps(report.to_dict()) + report.to_markdown() + report.to_html()
    assert "P00" not in travelling
    assert "example.org" not in travelling
    assert {"unit_north", "lag_1", "hidden name 1"} <= blamed(report)

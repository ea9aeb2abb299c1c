import json

import numpy as np
import pandas as pd
import pytest
from gallery import GALLERY, KEY, QUERIES, polars_count, study, summarise, trained

import knowable


def probe(function=None, sources=("labs",), claim="later-times", **more):
    declared = study(claim)
    declared["events"] = {name: declared["events"][name] for name in sources if name}
    return knowable.probe(function=function, **declared | more)


@pytest.mark.parametrize("place", range(len(GALLERY)), ids=GALLERY)
def test_the_gallery(place):
    compute, source, says = list(GALLERY.values())[place]
    calls = []

    def both(rows, events):
        calls.append(1)
        made = {
            name: compute(rows, events.get(source), name == "leak") for name in ("leak", "twin")
        }
        return rows[KEY].assign(**made).sample(frac=1)

    for claim in ("later-times", "new-entities")[: 1 if source == "labs" and place % 4 != 3 else 2]:
        calls.clear()
        report = probe(both, [source], claim)
        assert {(f.verdict, f.columns) for f in report.findings if f.verdict != "clear"} == {
            ("violation", ("leak",))
        }, report
        assert says in report["reads-future"].message, report
        assert report["reads-future"].verdict == "violation"
        assert len(calls) <= 30


@pytest.mark.parametrize("name", QUERIES)
def test_queries(name, write):
    query, *versions = QUERIES[name]
    verdicts = [probe(sql=write("features.sql", query.format(part))).verdict for part in versions]
    assert verdicts == ["violation", "clear"]


def test_polars():
    assert [probe(polars_count(leak)).verdict for leak in (1, 0)] == ["violation", "clear"]


@pytest.mark.parametrize("leak", [True, False])
def test_a_selection(leak):
    def select(rows, _):
        noise = pd.DataFrame({f"n{k}": np.sin(rows.id * k + rows.t.dt.day) for k in range(30)})
        strength = noise.corrwith((rows if leak else trained(rows)).y).abs()
        return rows[KEY].join(noise[strength.nlargest(5).index])

    assert (probe(select, claim="new-entities")["reads-test"].verdict == "violation") == leak


def test_dummies_the_calendar_and_columns_passed_through():
    report = probe(
        lambda rows, _: pd.get_dummies(rows, columns=["ward"]).assign(day=rows.t.dt.day_of_week)
    )
    assert report.verdict == "clear"
    assert report["reads-future"].counts["examples"] == 400
    assert "passed through from the examples: `x`" in str(report)


OWN = study("later-times")


@pytest.mark.parametrize(
    ("feature", "cause"),
    [
        (lambda rows: np.random.default_rng().random(len(rows)), "not deterministic"),
        (lambda rows: rows.y.astype(int) * 0 + rows.x, "fails on"),
        (
            lambda rows: summarise(
                rows, OWN["events"]["labs"]["source"], lambda p: p.drawn <= p.t, "value", "size"
            ),
            "read its own",
        ),
    ],
)
def test_what_cannot_be_probed_is_unchecked(feature, cause):
    report = probe(lambda rows, _: rows[KEY].assign(f=feature(rows), fine=rows.x * 2))
    assert (report.verdict, cause in report["reads-future"].message) == ("unchecked", True)


def test_code_that_ignores_its_input():
    assert probe(lambda *_: OWN["data"][KEY].assign(f=OWN["data"].x * 2)).verdict == "unchecked"


def test_nothing_to_remove():
    rows = pd.DataFrame({"id": range(9), "t": pd.Timestamp("2030-01-01")})
    report = knowable.probe(
        rows,
        lambda rows, events: rows.assign(
            f=summarise(rows, events["labs"], lambda p: p.drawn <= p.t, "value", "size")
        ),
        entity="id",
        time="t",
        events={"labs": OWN["events"]["labs"]},
    )
    assert (report.verdict, "Nothing after" in report["reads-future"].message) == (
        "unchecked",
        True,
    )


def test_the_command_on_text_files(run, write):
    days = "\n".join(
        f"{day.date()},{day.day % 7}" for day in pd.date_range("2021-01-01", periods=90)
    )
    code = "def make(rows, _):\n  print('hello')\n  return rows.assign(f=rows.x.rolling(5, center=True).mean())"
    options = ["--time", "day", "--function", f"{write('code.py', code)}:make", "--format", "json"]
    result = run("probe", write("days.csv", f"day,x\n{days}"), *options)
    assert result.exit_code == 1
    assert (
        "later examples, up to 2 days ahead" in json.loads(result.stdout)["findings"][0]["message"]
    )


def test_two_gaps_in_one_series():
    rows = pd.DataFrame(
        {"t": pd.date_range("2021-01-01", periods=300), "x": np.sin(np.arange(300))}
    )
    rows.loc[[41, 207], "x"] = np.nan
    report = knowable.probe(
        rows, lambda rows, _: rows.assign(leak=rows.x.bfill(), twin=rows.x.ffill()), time="t"
    )
    assert [finding.columns for finding in report.findings if finding.verdict == "violation"] == [
        ("leak",)
    ]


@pytest.mark.parametrize("claim", ["new-entities", None])
def test_an_encoder_that_needs_its_training_labels(claim):
    def encode(rows, _):
        known = trained(rows)
        return rows[KEY].assign(f=rows.ward.map(known.y.astype(int).groupby(known.ward).mean()))

    declared = study("new-entities") | {"claim": claim, "events": {}}
    assert knowable.probe(function=encode, **declared).verdict == "clear"


def test_all_of_us_hides_values_in_the_codes_errors_and_names():
    with pytest.raises(knowable.InputError, match=r"ValueError$"):
        probe(lambda rows, _: int(rows.ward[0]), privacy="all-of-us")
    report = probe(
        lambda rows, _: rows[KEY].join(pd.get_dummies(rows.ward).shift(-1)), privacy="all-of-us"
    )
    assert report["reads-future"].columns[0].startswith("hidden name")

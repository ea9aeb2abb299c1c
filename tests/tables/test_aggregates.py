"""Every aggregate, under every way of computing it, against pandas."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from recipe_oracle import LENGTHS

from knowable.checks.timing.late_feature.histories import Histories, Reading
from knowable.checks.timing.late_feature.selection import Selection
from knowable.checks.timing.late_feature.spans import Limits, Span, Spans
from knowable.sources.loading import load_data
from knowable.study import as_study
from knowable.study.recipes import AGES, Aggregate, ColumnSpec
from knowable.tables import recipes
from knowable.tables.aggregates import AGGREGATIONS

# Intervals have tests of their own, in test_intervals.py.
OF_INTERVALS = ("days-covered", *LENGTHS)
NAMES = tuple(name for name in get_args(Aggregate) if name not in OF_INTERVALS)
START = pd.Timestamp("2021-01-01")
WINDOW = pd.Timedelta(days=6)
# Each takes an example's records, sorted by time and then by value, and gives its feature.
ORACLES = {
    "count": len,
    "distinct": lambda records: records["value"].nunique(),
    "any": lambda records: 1,
    "sum": lambda records: records["value"].sum(),
    "mean": lambda records: records["value"].mean(),
    "min": lambda records: records["value"].min(),
    "max": lambda records: records["value"].max(),
    "first": lambda records: records["value"].iloc[0],
    "last": lambda records: records["value"].iloc[-1],
    "time-since-last": lambda records: (records["t"] - records["at"]).min().days,
    "median": lambda records: records["value"].median(),
    "sd": lambda records: records["value"].std(),
    "sd-population": lambda records: records["value"].std(ddof=0),
    "range": lambda records: records["value"].max() - records["value"].min(),
    "change": lambda records: records["value"].iloc[-1] - records["value"].iloc[0],
    "time-since-first": lambda records: (records["t"] - records["at"]).max().days,
    "days": lambda records: records["at"].nunique(),
    "age": lambda records: 0,
    "calendar-age": lambda records: 0,
}


@pytest.fixture(scope="module")
def tables():
    """Records with tied days, repeated values and gaps. The last entity has none at all."""
    random, size = np.random.default_rng(0), 90
    log = pd.DataFrame(
        {
            "who": random.integers(0, 5, size),
            "at": START + pd.to_timedelta(random.integers(0, 15, size), unit="D"),
            "value": random.choice([-2.5, 0, 1, 1, 4, 7.25, np.nan], size),
        }
    )
    log.loc[::17, "at"] = pd.NaT
    moments = START + pd.to_timedelta([0, 4, 9, 14, 19, 30], unit="D")
    examples = pd.MultiIndex.from_product([range(6), moments], names=["who", "t"])
    return examples.to_frame(index=False), log


@pytest.fixture(scope="module")
def expected(tables):
    """A column for each aggregate, which is empty where no record counts."""
    examples, log = tables
    pairs = examples.reset_index().merge(log.dropna()).sort_values(["at", "value"])
    pairs = pairs[pairs["at"].between(pairs["t"] - WINDOW, pairs["t"], inclusive="left")]
    for end in ("min", "max"):
        at_the_end = pairs[pairs["at"] == pairs.groupby("index")["at"].transform(end)]
        assert at_the_end.groupby("index")["value"].nunique().max() > 1, "no ties"
    features = {
        row: {name: oracle(records) for name, oracle in ORACLES.items()}
        for row, records in pairs.groupby("index")
    }
    return pd.DataFrame.from_dict(features, orient="index").reindex(examples.index)


@pytest.fixture(scope="module")
def data(tables):
    examples, log = tables
    recipe = {"from": "log", "value": "value", "window": f"{WINDOW.days}d"}
    columns = {name: recipe | {"aggregate": name} for name in NAMES}
    for name in AGES:
        columns[name] |= {"value": None, "where": {"value": {"min": -9}}}
    study = as_study(
        {
            "examples": {
                "source": examples.assign(**dict.fromkeys(NAMES, 0)),
                "entity": "who",
                "time": "t",
            },
            "events": {"log": {"source": log, "time": "at"}},
            "columns": columns,
        }
    )
    return load_data(study)


@pytest.fixture(scope="module")
def declared(data):
    """The source of records, and a recipe over it for each aggregate."""
    study, events = data.study, data.events("log")
    return events, [
        recipes.Recipe.declared(study, name, study.columns[name], events) for name in NAMES
    ]


def test_every_aggregate_has_a_definition_and_an_oracle():
    assert set(AGGREGATIONS) == {*ORACLES, *OF_INTERVALS} == set(get_args(Aggregate))


@pytest.mark.parametrize("way", ["join", "join in periods", "sweep"])
def test_in_sql(declared, expected, monkeypatch, way):
    events, each = declared
    monkeypatch.setattr(recipes, "_MANY_EXAMPLES", 1000 if way == "join" else 0)
    monkeypatch.setattr(events.engine, "sweeps", way == "sweep")
    relation = recipes.evaluate(events, each, events.each_example())
    assert ("AS period" in relation, "QUALIFY" in relation) == (
        way == "join in periods",
        way == "sweep",
    )
    computed = events.engine.arrow(f"SELECT * FROM {relation} ORDER BY row_no").to_pandas()
    features = expected.fillna(dict.fromkeys(["count", "distinct", "any", "sum", "days"], 0))
    for i, name in enumerate(NAMES):
        np.testing.assert_allclose(
            computed[f"f{i}"].astype(float), features[name], atol=1e-12, err_msg=name
        )


@pytest.mark.parametrize("days", [0, 1, 5])
def test_a_reach_past_the_moment_in_periods(tables, declared, monkeypatch, days):
    (examples, log), (events, each) = tables, declared
    monkeypatch.setattr(recipes, "_MANY_EXAMPLES", 0)
    late = replace(each[NAMES.index("count")], reach=recipes.Reach("days", days=days))
    relation = recipes.evaluate(events, [late], events.each_example())
    assert "AS period" in relation
    counted = events.engine.arrow(f"SELECT f0 FROM {relation} ORDER BY row_no")[0]
    log, past = log.dropna(), pd.Timedelta(days=days)
    assert counted.to_pylist() == [
        ((log.who == who) & log["at"].between(t - WINDOW, t + past)).sum()
        for who, t in examples.itertuples(index=False)
    ]


@pytest.mark.parametrize("name", NAMES)
def test_in_memory(data, declared, expected, name):
    events, each = declared
    recipe, rows = each[NAMES.index(name)], list(expected.index)
    limits = Limits(data, events, [], [recipe])
    histories = Histories(events, 0, limits, Reading([], [recipe]), rows, [], 0)
    spans = Spans([Span(recipe.reach, recipe.lookback, recipe.lookback)], limits)
    selection = Selection(histories, spans, histories.meets[recipe.where])
    for row, value in expected[name].items():
        bounds = np.array([[value - 1e-9, value + 1e-9]])
        empty, same, by_tie = selection.of(row).holds(recipe, np.array([0]), bounds)
        assert empty[0] if np.isnan(value) else same[0, 0] and not by_tie[0]


@pytest.mark.parametrize("name", NAMES)
def test_a_study_must_name_a_value_where_the_aggregate_reads_one(name):
    recipe = {"from": "log", "aggregate": name}
    if AGGREGATIONS[name].reads_value:
        with pytest.raises(ValueError, match="needs a value"):
            ColumnSpec.model_validate(recipe)
    else:
        assert ColumnSpec.model_validate(recipe).value is None

"""The quick ways of reading a large table give the rows that pandas gives."""

import numpy as np
import pandas as pd
import pytest

from knowable.sources.loading import load_data
from knowable.study import as_study
from knowable.tables.in_memory import load


@pytest.mark.parametrize("way", ["table", "scratch file", "parquet"])
def test_rows_are_found_by_position(way, tmp_path, monkeypatch):
    """There are several row groups, which the engine fills and scans in parallel."""
    count = 260_000
    rows = pd.DataFrame({"n": np.arange(count), "word": np.resize(["a", "b\nc", None], count)})
    rows = rows.assign(other=1, last=2)
    file = tmp_path / ("t.parquet" if way == "parquet" else "t.csv")
    getattr(rows, f"to_{file.suffix[1:]}")(file, index=False)
    if way == "scratch file":
        monkeypatch.setattr("knowable.engines.duck._WIDE_COLUMNS", 1)
        monkeypatch.setattr("knowable.engines.duck._LARGE_BYTES", 1)
        monkeypatch.setattr("knowable.engines.duck._CELLS_IN_ROW_GROUP", 100_000)
    data = load_data(as_study(file))
    chosen = np.sort(np.random.default_rng(0).choice(count, 500, replace=False))
    numbers, words = load(data, data.examples.features[:2], chosen)
    assert numbers.values.tolist() == chosen.tolist()
    assert list(map(words.spell, words.values)) == rows.word[chosen].fillna("(missing)").tolist()


def test_thousands_marks_that_start_late_are_seen(tmp_path):
    cells = ["7"] * 3000 + ["1.250", "12.000"]
    (tmp_path / "t.csv").write_text("a;b\n" + "".join(f"{cell};0,5\n" for cell in cells))
    data = load_data(as_study(tmp_path / "t.csv"))
    assert load(data, data.examples.features)[0].values[-2:].tolist() == [1250, 12000]


@pytest.mark.parametrize("is_held", [False, True])
def test_columns_that_are_read_in_several_queries_stay_in_step(is_held, tmp_path, monkeypatch):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 7))).add_prefix("x")
    rows.to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr("knowable.tables.in_memory._CELLS_IN_PAGES", 3 * len(rows))
    monkeypatch.setattr("knowable.tables.in_memory._MOST_CELLS_HELD", 0)
    monkeypatch.setattr("knowable.tables.in_memory._VERY_WIDE", 7 if is_held else 8)
    data, chosen = load_data(as_study(tmp_path / "t.parquet")), np.arange(3, 50, 4)
    loaded = {one.name: one.values for one in load(data, data.examples.features, chosen)}
    assert pd.DataFrame(loaded, index=chosen).equals(rows.iloc[chosen])

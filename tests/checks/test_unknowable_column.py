"""However many columns are at fault, `unknowable-column` reads the table equally often."""

import numpy as np
import pandas as pd
import pytest

import knowable
from knowable.engines.duck import DuckDB


def count_reads(monkeypatch, width, declared, **study):
    """The number of queries that go through the table's rows in order, and the findings."""
    names = [f"x{position}" for position in range(width)]
    table = pd.DataFrame(np.arange(300.0 * width).reshape(300, width), columns=names)
    table["day"] = pd.date_range("2024-01-01", periods=300)
    queries = []

    def recorded(run):
        return lambda engine, query: queries.append(query) or run(engine, query)

    with monkeypatch.context() as patch:
        patch.setattr(DuckDB, "rows", recorded(DuckDB.rows))
        patch.setattr(DuckDB, "arrow", recorded(DuckDB.arrow))
        columns = dict.fromkeys(names, declared)
        report = knowable.audit(
            table, time="day", columns=columns, only="unknowable-column", **study
        )
    return sum("ROW_NUMBER()" in query for query in queries), report.findings


@pytest.mark.parametrize(
    ("declared", "study"),
    [
        ("after", {}),
        ({"known": "3d"}, {}),
        ({"known": "3d"}, {"moments": {"admission": "0d", "ward": "1d"}}),
    ],
)
def test_reads_do_not_grow_with_the_columns_at_fault(monkeypatch, declared, study):
    few, _ = count_reads(monkeypatch, 2, declared, **study)
    many, findings = count_reads(monkeypatch, 20, declared, **study)
    assert few == many > 0
    assert [finding.verdict for finding in findings] == ["violation"] * 20
    assert len(findings[7].rows()) == 300

"""Leaving out an OMOP record's time of day never changes where it stands against a moment."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from knowable.sources.loading import load_data
from knowable.study import as_study


@pytest.mark.parametrize("boundary", ["before", "before-day", "through", "through-day"])
@pytest.mark.parametrize("moment_unit", ["D", "h"])
@pytest.mark.parametrize(
    "lengths", [{}, {"gap": "1d", "history": "3d"}, {"gap": "5h"}, {"history": "30h"}]
)
def test_the_scan_counts_the_marks_of_the_exact_times(tmp_path, boundary, moment_unit, lengths):
    rng, start = np.random.default_rng(0), np.datetime64("2021-03-01")
    days = start + rng.integers(0, 8, 400)
    # Some datetimes are midnight, some are missing, and some are on another day than the date.
    stamps = days + rng.choice([0, 3, 12, 23, 30, -2], 400).astype("timedelta64[h]")
    records = {
        "person_id": rng.integers(0, 12, 400),
        "measurement_date": days,
        "measurement_datetime": pa.array(stamps.astype("M8[us]"), mask=rng.random(400) < 0.1),
    }
    parquet.write_table(pa.table(records), tmp_path / "measurement.parquet")
    moments = (start + rng.integers(72, 144, 15).astype("m8[h]")).astype(f"M8[{moment_unit}]")
    cohort = pa.table({"person_id": np.arange(15) % 10, "index_date": moments.astype("M8[us]")})
    omop = {"omop": {"source": tmp_path, "role": "used"}}
    data = load_data(as_study(omop, source=cohort, boundary=boundary, **lengths))
    scan = data.scan("measurement")
    counted = f"SELECT marks, SUM(records) FROM {scan.groups} GROUP BY 1 ORDER BY 1"
    exact = f"SELECT marks, COUNT(*) FROM {scan.marked_records} GROUP BY 1 ORDER BY 1"
    assert data.engine.rows(counted) == data.engine.rows(exact)
    assert len(data.engine.rows(exact)) > 2

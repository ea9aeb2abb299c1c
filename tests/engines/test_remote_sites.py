"""Every engine gives DuckDB's findings on sites and external sets."""

from datetime import date, timedelta

import pyarrow as pa
import pytest

import knowable

SITES = ["St Märy'ß", "North 1", "st maryss", None, "North 01", "East", "1-12", "East"]
SIDES = ["train", "train", "test", "test", "external_a", "external_b", "train", "test"]


@pytest.mark.parametrize(
    ("claim", "shared"), [("new-sites", "East"), ("new-entities-later", "North 1")]
)
def test_sites_and_external_sets(store, claim, shared):
    rows = pa.table(
        {
            "id": [number % 19 for number in range(24)],
            "seen": [date(2021, 1, 1) + timedelta(number) for number in range(24)],
            "hospital": [shared if site == "East" else site for site in SITES] * 3,
            "side": SIDES * 3,
        }
    )

    def findings(source):
        declared = {"entity": "id", "time": "seen", "site": "hospital", "split": "side"}
        only = ["site-overlap", "entity-overlap", "few-entities", "time-order", "horizon-overlap"]
        study = {"examples": {"source": source}}
        report = knowable.audit(study, **declared, claim=claim, horizon="2d", only=only)
        return [(one.check, one.verdict, one.counts, one.message) for one in report]

    local = findings(rows)
    assert findings(store(rows)) == local
    assert [verdict for check, verdict, *_ in local if check == "site-overlap"] != ["clear"]

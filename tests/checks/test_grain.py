import pandas as pd
import pytest

import knowable


def test_a_repeated_key_names_what_varies_and_counts_conflicts(write):
    rows = write("rows.csv", "order,total,sku,y\n1,30,a,0\n1,30.0,b,1\n2,,a,0\n2,NA,a,0\n3,5,c,1\n")
    finding = knowable.audit(rows, key="order", target="y", only="grain")["duplicate-key"]
    assert finding.columns == ("sku",)
    assert (finding.counts["rows"], finding.counts["conflicting_labels"]) == (4, 1)


def test_missing_keys_are_neither_equal_nor_different():
    report = knowable.audit(pd.DataFrame({"order": [1, None, None]}), key="order")
    assert report["duplicate-key"].verdict == report["missing-key"].verdict == "unchecked"
    assert str(report).count("UNCHECKED  ") == 2


def test_the_grain_implies_a_key():
    rows = pd.DataFrame({"id": [1, 1], "day": ["2021-01-01", "2021-01-01 00:00"]})
    assert knowable.audit(rows, entity="id", time="day")["duplicate-key"].verdict == "skipped"
    assert knowable.audit(rows, entity="id", time="day", grain="snapshot").verdict == "violation"


@pytest.mark.parametrize(
    ("sizes", "verdict"),
    [
        ([500, *[2] * 99], "suspect"),
        ([200, 3, 3, 3], "suspect"),
        ([9, 1, 1], "clear"),
        ([50] * 3, "clear"),
    ],
)
def test_dominant_entities(sizes, verdict):
    rows = pd.DataFrame({"id": pd.RangeIndex(len(sizes)).repeat(sizes)})
    assert knowable.audit(rows, entity="id")["dominant-entities"].verdict == verdict


def test_an_entity_that_carries_only_the_test_side():
    people = [*range(2000), *[5000] * 60, *range(6000, 6040)]
    rows = pd.DataFrame({"id": people, "split": ["train"] * 2000 + ["test"] * 100})
    finding = knowable.audit(rows, entity="id", split="split")["dominant-entities"]
    assert (finding.verdict, finding.counts["rows"]) == ("suspect", 60)


def test_a_conflict_in_any_label_is_counted_and_is_no_varying_column(write):
    rows = write("rows.csv", "order,x,a,b\n1,3,0,0\n1,3,1,1\n2,4,0,0\n2,4,0,1\n3,5,1,1\n3,5,1,1\n")
    finding = knowable.audit(rows, key="order", target=["a", "b"], only="grain")["duplicate-key"]
    assert (finding.columns, finding.counts["conflicting_labels"]) == ((), 2)

"""A unit of several columns is the combination of their values."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold

import knowable
from knowable import InputError

UNIT = ["subject", "trial"]


def windows(seed=0, rows=300):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "subject": rng.choice(["a", "a|b", "a%7Cb", "c", "d", "e"], rows),
            "trial": rng.choice(["1", "b|1", "11", "2", "3", "4", "5"], rows),
            "signal": rng.normal(size=rows),
            "y": rng.integers(0, 2, rows),
            "side": rng.choice(["train", "test"], rows, p=[0.3, 0.7]),
        }
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("keys", [{"entity": UNIT}, {"groups": [UNIT]}])
def test_overlap_counts_the_combinations(seed, keys):
    frame = windows(seed)
    pairs = list(zip(frame.subject, frame.trial, strict=True))
    trained = {pair for pair, side in zip(pairs, frame.side, strict=True) if side == "train"}
    shared = [
        p for p, side in zip(pairs, frame.side, strict=True) if side == "test" and p in trained
    ]
    finding = knowable.audit(frame, split="side", only="entity-overlap", **keys)["entity-overlap"]
    assert (finding.verdict, finding.columns) == ("violation", tuple(UNIT))
    assert finding.counts["rows"] == len(shared)


def test_parts_may_cross_where_the_whole_does_not():
    frame = windows().drop(columns="side")
    split = knowable.split(frame, entity=UNIT, target="y").examples
    assert split.groupby(UNIT)["split"].nunique().max() == 1
    assert split.groupby("subject")["split"].nunique().max() == 2
    report = knowable.audit(split, entity=UNIT, split="split", only="entity-overlap")
    assert (report.verdict, report.entities) == ("clear", frame.groupby(UNIT).ngroups)
    by_folds = knowable.audit(frame, entity=UNIT, cv=GroupKFold(3), only="entity-overlap")
    assert by_folds.verdict == "clear"


@pytest.mark.parametrize(("trial", "check"), [(None, "missing-key"), ("01", "id-mismatch")])
def test_a_missing_or_miswritten_part_is_unchecked(trial, check):
    frame = pd.DataFrame({"subject": ["a", "a", "b"], "trial": ["1", trial, "1"]})
    report = knowable.audit(frame.assign(side=["train", "test", "test"]), entity=UNIT, split="side")
    assert report[check].verdict == report["entity-overlap"].verdict == "unchecked"


def test_a_rounded_part_is_refused():
    frame = pd.DataFrame({"subject": ["a", "b"], "trial": ["1.23457E+17", "1"]})
    with pytest.raises(InputError, match=r"'trial'.*was rounded"):
        knowable.audit(frame, entity=UNIT)


STAYS = "site,mrn,at\nnorth,1,2024-01-10\nsouth,1,2024-03-10\n"


@pytest.mark.parametrize(("site", "verdict"), [("north", "violation"), ("south", "clear")])
def test_records_belong_to_the_whole_entity(site, verdict, write):
    labs = write("labs.csv", f"hospital,mrn,drawn\n{site},1,2024-02-01\n")
    events = {"labs": {"source": labs, "time": "drawn", "entity": ["hospital", "mrn"]}}
    keys = {"entity": ["site", "mrn"], "time": "at", "events": events}
    assert knowable.audit(write("stays.csv", STAYS), only="late-events", **keys).verdict == verdict


def test_build_writes_each_part(write):
    visits = write("visits.csv", STAYS.replace("north", "no|r%th"))
    study = {
        "examples": {"entity": ["site", "mrn"], "time": "moment"},
        "events": {"visits": {"source": visits, "time": "at"}},
        "population": {"from": "visits"},
    }
    built = knowable.build(study).examples.to_pydict()
    assert (built["site"], built["mrn"]) == (["no|r%th", "south"], [1, 1])


def test_repair_keeps_the_unit(tmp_path, write):
    table = write("windows.csv", windows().to_csv(index=False))
    knowable.repair(table, tmp_path / "fixed", entity=UNIT, split="side", target="y")
    report = knowable.audit(tmp_path / "fixed" / "study.toml")
    assert report.study.examples.entity.columns == tuple(UNIT)
    assert report["entity-overlap"].verdict == "clear"


def test_a_unit_from_a_pattern_is_not_called_by_its_whole_column():
    rows = windows().assign(file=lambda rows: "s" + rows.trial + "_" + rows.index.astype(str))
    entity = {"column": "file", "pattern": "^(.*)_"}
    report = knowable.audit(rows, entity=entity, split="side", only="entity-overlap")
    assert report.findings[0].remedy.startswith("Split by the matched part of `file`,")

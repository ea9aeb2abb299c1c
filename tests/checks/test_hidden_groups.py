import tomllib

import numpy as np
import pandas as pd
import pytest

import knowable

PERSON = np.repeat(range(40), 12)


def recordings(noise=0.7):
    """Each person has a voice of their own, and a label that nothing predicts."""
    rng = np.random.default_rng(0)
    voices = rng.normal(size=(40, 8))[PERSON] + rng.normal(0, noise, (len(PERSON), 8))
    return pd.DataFrame(voices).add_prefix("x").assign(y=rng.integers(2, size=40)[PERSON])


def proposed(rows, **declared):
    return knowable.audit(rows, target="y", only="hidden-groups", **declared)["hidden-groups"]


@pytest.mark.parametrize(
    "spell", ["{}", "S{}", "{}_{}", "rec_{1}_S{0}", "P{}v{}", "data/{}/{}.wav"]
)
def test_the_printed_line_declares_the_person(spell):
    rows = recordings().assign(id=[spell.format(p, n % 12) for n, p in enumerate(PERSON)])
    rows = rows.sample(frac=1, random_state=0)
    finding = proposed(rows)
    assert (finding.verdict, finding.columns) == ("suspect", ("id",))
    line = tomllib.loads(finding.remedy.partition("[examples]: ")[2])
    report = knowable.audit(rows, target="y", only="hidden-groups", **line)
    assert (report.entities, report.verdict) == (40, "clear")


def test_runs_of_rows():
    weight = np.random.default_rng(1).normal(70, 9, 40)[PERSON]
    finding = proposed(recordings().assign(weight=weight))
    assert "40 runs" in finding.message
    assert finding.figures["by_row"] > 0.9 > 0.7 > finding.figures["by_group"]


def test_fingerprints_are_split_and_priced():
    rows = recordings(0.2).sample(frac=1, random_state=0)
    assert "tight clusters" in proposed(rows).message
    assert 35 <= proposed(rows).counts["entities"] <= 40
    repaired = knowable.split(rows, target="y").examples
    assert repaired.split.groupby(PERSON[repaired.index]).nunique().max() == 1
    assert proposed(repaired, split="split").verdict == "clear"
    price = knowable.audit(rows, target="y", price=True, only="hidden-groups").price
    assert price.reported.value > 0.95
    assert price.steps[-1].difference.high < -0.05


def test_an_identifier_that_the_model_can_memorise():
    rows = recordings(noise=20).assign(subject=PERSON)
    assert proposed(rows).columns == ("subject",)
    assert proposed(rows, ignore="subject").verdict == "clear"


def test_a_region_is_no_entity():
    rows = recordings().assign(region=[f"R{p}" for p in PERSON]).sample(frac=1, random_state=0)
    assert proposed(rows).verdict == "clear"


def test_people_whose_label_is_truly_predictable():
    rows = recordings().assign(patient=PERSON)
    assert (
        proposed(
            rows.assign(y=rows.x0 + rows.x1 + np.random.default_rng(1).normal(0, 0.7, len(rows)))
        ).verdict
        == "clear"
    )

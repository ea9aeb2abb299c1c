"""Which of two records from one time the code takes is no sign of the future."""

import numpy as np
import pandas as pd
import pytest

import knowable

DAY = pd.Timedelta(days=1)


def probe(last_value, **declared):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"id": range(200), "t": pd.Timestamp("2021-01-01") + rng.integers(300, size=200) * DAY}
    )
    labs = rows.loc[rows.index.repeat(8)].reset_index(drop=True)
    labs = labs.assign(
        at=labs.pop("t") + rng.integers(-30, 10, 1600) * DAY, value=rng.normal(size=1600)
    )

    def make(examples, events):
        joined = events["labs"].merge(examples[["id", "t"]])
        return examples[["id", "t"]].assign(last=examples.id.map(last_value(joined)))

    return knowable.probe(
        rows, make, entity="id", time="t", events={"labs": {"source": labs, "time": "at"}}
    )


@pytest.mark.parametrize(
    ("days", "stable", "verdict"),
    [(0, True, "clear"), (0, False, "unchecked"), (5, False, "violation")],
)
def test_ties_do_not_convict(days, stable, verdict):
    def last_value(labs):
        labs = labs[labs["at"] < labs.t + days * DAY]
        # As an unstable sort would on any machine: the order of equal rows depends on all the others.
        labs = labs if stable else labs.sample(frac=1, random_state=0)
        return labs.sort_values("at", kind="stable").groupby("id").value.last()

    assert probe(last_value).verdict == verdict

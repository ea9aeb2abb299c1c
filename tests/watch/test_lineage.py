"""Rows are traced to the very rows that they came from, by an identifier that the tracer never sees."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from knowable.execution.watch.lineage.rows import Lookalikes, Rows
from knowable.execution.watch.lineage.tracer import Tracer
from knowable.execution.watch.lineage.user_data import to_cells

EDITS = [
    lambda rows, rng: rows.sample(frac=0.8, random_state=rng),
    lambda rows, rng: rows.sort_values("b"),
    lambda rows, rng: rows.reset_index(drop=True),
    lambda rows, rng: rows.dropna(),
    lambda rows, rng: rows.fillna({"gaps": 0}),
    lambda rows, rng: rows.assign(a=np.tanh(rows.a)),
    lambda rows, rng: rows.assign(ratio=rows.a / (1 + rows.b**2)),
    lambda rows, rng: rows.assign(kind=rows.kind.factorize()[0]),
    lambda rows, rng: rows[rows.columns[::-1]],
    lambda rows, rng: rows.astype({"b": "float32"}),
    lambda rows, rng: rows[20:],
]


def tracer():
    return Tracer(list, lambda table: None, keeps_data=False, keeps_values=False)


@pytest.mark.parametrize("seed", range(60))
def test_a_row_that_is_surely_traced_is_the_right_one(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "a": rng.normal(size=300),
            "b": rng.integers(0, 200, 300),
            "c": rng.integers(0, 500, 300) / 7,
        }
    )
    rows["gaps"] = pd.Series(rng.normal(size=300)).mask(rng.random(300) < 0.2)
    rows["kind"] = rng.choice(["x", "y", "z"], 300)
    seen = tracer()
    seen.load(rows, ())
    rows["truth"] = range(300)
    for edit in rng.choice(EDITS, 5):
        rows = edit(rows, rng)
    shown = rows.drop(columns="truth")
    traced = seen.trace([shown, shown.to_numpy(), pl.from_pandas(shown)][seed % 3], ()).rows
    assert traced.sure.mean() > 0.9
    assert (traced.ids == rows.truth.to_numpy())[traced.sure].all()


def test_the_same_values_have_the_same_hash_in_every_library():
    values = np.array([[0.0, 1.5, np.nan], [-0.0, 0, 2], [0, 0, 0]])
    forms = [
        values,
        values.astype("float32"),
        values.astype(object),
        values.tolist(),
        pd.DataFrame(values).astype("Float64"),
        pl.DataFrame(values),
        sparse.csr_matrix(values),
    ]
    assert len({to_cells(form).digest for form in forms}) == 1


@pytest.mark.parametrize(("held_out", "shared"), [([0], 0), ([0, 1], 1), ([0, 1, 2, 5], 3)])
def test_lookalikes_are_counted(held_out, shared):
    """Three rows look alike and training has two of them, so a second held-out one is one too many."""
    alike = (Lookalikes(np.array([0, 1, 2]), np.array([0, 0, 0])),)
    assert Rows(np.array(held_out), alike).among(Rows(np.array([0, 1, 5]), alike)).sum() == shared

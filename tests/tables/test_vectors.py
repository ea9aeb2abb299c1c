"""A feature that holds several values is examined as those values would be in columns."""

import numpy as np
import pandas as pd
import pytest

import knowable

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(200, 3)), rng.integers(0, 2, 200)
SIDES = np.where(np.arange(200) < 140, "train", "test")


def audit(source, **options):
    return knowable.audit(source, target="y", split="split", **options)


def table(cells):
    return pd.DataFrame({"v": cells, "y": Y, "split": SIDES})


@pytest.mark.parametrize(
    ("cell", "element"),
    [
        (lambda row: row, "v[3]"),
        (lambda row: str(row.tolist()), "v[3]"),
        (str, "v[3]"),
        (lambda row: row.reshape(2, 2), "v[3]"),
        (lambda row: row.reshape(2, 2).tolist(), "v[3]"),
        (lambda row: row[int(row[0] > 0) :], "v[-1]"),
        (lambda row: {"a": row[0], "b": {"c": row[2:].tolist()}}, "v.b.c[1]"),
    ],
    ids=["array", "JSON text", "NumPy text", "matrix", "nested", "ragged", "struct"],
)
def test_a_copy_of_the_target_is_found_inside(cell, element):
    leaky, honest = (
        audit(table(list(map(cell, np.c_[X, last]))), only="target-copy")["target-copy"]
        for last in (Y, Y[::-1])
    )
    assert (leaky.verdict, leaky.columns, honest.verdict) == ("violation", ("v",), "clear")
    assert f"`{element}` is the target" in leaky.message


def test_a_screen_names_the_element():
    noisy = np.c_[X, Y + np.random.default_rng(1).normal(size=200) / 5]
    finding = audit(table(list(noisy)), only="dominant-column")["dominant-column"]
    assert (finding.verdict, finding.columns) == ("suspect", ("v",))
    assert "`v[3]`" in finding.message


def test_a_vector_is_priced_as_its_columns_are():
    signal = X + Y[:, None] / 2
    apart = pd.DataFrame(signal, columns=list("abc")).assign(y=Y, split=SIDES)
    scores = [audit(rows, price=True).price.reported.value for rows in (table(list(signal)), apart)]
    assert scores[0] == pytest.approx(scores[1])


def test_what_cannot_be_taken_apart_is_not_clear():
    rows = table([[{"a": y + x}] for x, y in zip(X[:, 0], Y, strict=True)])
    assert audit(rows, only="target-copy")["target-copy"].verdict == "unchecked"

"""Equalities that do not show which column came first, and what settles it."""

import numpy as np
import pandas as pd

import knowable

ROLES = {"entity": "id", "time": "day", "target": "y", "split": "split"}


def findings(rows, **study):
    shuffled = rows.sample(frac=1, random_state=0)
    return knowable.audit(shuffled, **ROLES | study, only="future-derived").findings


def verdicts(rows, **study):
    found = findings(rows, **study)
    return {name: one.verdict for one in found if one.needs_attention for name in one.columns}


def loans():
    rng = np.random.default_rng(0)
    lengths = rng.choice([6, 9, 12, 18], 60)
    rows = pd.DataFrame({"id": np.repeat(range(60), lengths)})
    paid, length = rows.groupby("id").cumcount(), lengths[rows.id]
    rows["day"] = pd.date_range("2020-01-01", periods=18, freq="MS")[paid]
    rows["balance"] = (rng.integers(20, 200, 60)[rows.id] * 100 * (1 - paid / length)).round(2)
    rows["spent"] = rng.gamma(3, 20, len(rows)).round(2)
    rows["y"] = rng.integers(0, 2, len(rows))
    return rows.assign(split=np.where(paid < 8, "train", "test"))


def test_what_a_plan_could_have_fixed_is_a_suspect_until_it_is_sorted():
    rows = loans()
    by_loan = rows.groupby("id")
    rows = rows.assign(length=by_loan.y.transform("size"), due=by_loan.balance.transform("min"))
    assert verdicts(rows) == {"length": "suspect", "due": "suspect"}
    assert all("fixed in advance" in finding.message for finding in findings(rows))
    assert not verdicts(rows, columns={"length": "before", "due": "before"})


def test_a_name_or_a_noisy_source_shows_an_aggregate_however_it_is_sorted():
    rows = loans()
    by_loan = rows.groupby("id")
    rows = rows.assign(n_rows=by_loan.y.transform("size"), f=by_loan.spent.transform("min"))
    sorted_as = {"n_rows": "before", "f": "before"}
    assert verdicts(rows, columns=sorted_as) == {"n_rows": "violation", "f": "violation"}

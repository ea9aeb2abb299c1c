"""Rows that an oversampler interpolated, with imbalanced-learn as the oracle."""

import itertools

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import ADASYN, SMOTE, SMOTENC, BorderlineSMOTE
from sklearn.model_selection import KFold

import knowable
from knowable.grouping.synthetic import first_look, lines
from knowable.grouping.synthetic.search import synthetic_rows
from knowable.sources.loading import load_data
from knowable.study import as_study

COLUMNS = list("abcdef")
CHECK = "synthetic-rows"


def real(count=600, shares=(0.85, 0.15), seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(count, 6)), columns=COLUMNS)
    return rows.assign(y=rng.choice(len(shares), count, p=shares))


def oversampled(rows, sampler=None):
    features, y = (sampler or SMOTE(random_state=0)).fit_resample(rows.drop(columns="y"), rows.y)
    return features.assign(y=y, made=np.arange(len(y)) >= len(rows))


def split(rows):
    rows = rows.sample(frac=1, random_state=0).reset_index(drop=True)
    return rows.assign(split=np.where(rows.index % 4 == 0, "test", "train"))


def oversampled_after_the_split(rows):
    training, test = rows[: len(rows) * 3 // 4], rows[len(rows) * 3 // 4 :]
    sides = [oversampled(training).assign(split="train"), test.assign(made=False, split="test")]
    return pd.concat(sides, ignore_index=True)


def audited(rows, only=CHECK, **declared):
    if "cv" not in declared:
        declared["split"] = "split"
    return knowable.audit(rows, target="y", ignore=list({"made"} & {*rows}), only=only, **declared)


def assert_named(rows, recall=0.95, **declared):
    finding = audited(rows, **declared)[CHECK]
    assert finding.verdict == "violation"
    named = finding.rows().made
    assert named.mean() >= 0.99
    assert named.sum() >= recall * rows.made.sum()
    return finding


def standardised(rows):
    return rows.assign(**((rows[COLUMNS] - rows[COLUMNS].mean()) / rows[COLUMNS].std()))


def whole_numbers(rows):
    return rows.assign(**(rows[COLUMNS] * [300, 2000, 500, 20, 900, 4000]).astype(int))


def with_other_columns(rows):
    rng = np.random.default_rng(1)
    return rows.assign(
        number=rng.permutation(len(rows)),
        account=rng.integers(10**6, 10**7, len(rows)),
        ward=rng.choice(list("NSEW"), len(rows)),
        gappy=np.where(rng.random(len(rows)) < 0.3, np.nan, rng.normal(size=len(rows))),
        a=rows.a.mask(rng.random(len(rows)) < 0.02),
    )


def one_hot(rows):
    return rows.join(pd.get_dummies(rows.index % 3, prefix="ward", dtype=float))


# What is done to the table before it is oversampled, and what after.
SAVED = {
    "as it is": (None, None),
    "rounded": (None, lambda rows: rows.round(3)),
    "float32": (lambda rows: rows.astype(dict.fromkeys(COLUMNS, "float32")), None),
    "whole numbers": (whole_numbers, None),
    "whole numbers, scaled after": (whole_numbers, standardised),
    "whole numbers, scaled before": (lambda rows: standardised(whole_numbers(rows)), None),
    "one-hot": (one_hot, None),
    "other columns": (None, with_other_columns),
    "a total": (lambda rows: rows.assign(total=rows.a + rows.b), lambda rows: rows.round(4)),
}


@pytest.mark.parametrize("saved", SAVED)
def test_only_oversampling_before_the_split_is_a_leak(saved):
    before, after = (change or pd.DataFrame.copy for change in SAVED[saved])
    rows = before(real())
    assert_named(split(after(oversampled(rows))))
    honest = audited(after(oversampled_after_the_split(rows)))[CHECK]
    assert honest.verdict == "clear"
    assert "none is held out" in honest.message


@pytest.mark.parametrize("sampler", [BorderlineSMOTE, ADASYN])
def test_relatives_of_smote(sampler):
    assert_named(split(oversampled(real(), sampler(random_state=0))))


def test_categories_go_through_smotenc():
    rows = real().assign(ward=list("NSE") * 200)
    assert_named(split(oversampled(rows, SMOTENC(["ward"], random_state=0))))


def test_several_classes():
    assert_named(split(oversampled(real(shares=(0.7, 0.2, 0.1)))))


def test_light_oversampling():
    assert_named(split(oversampled(real(), SMOTE(sampling_strategy=0.25, random_state=0))))


def test_heavy_oversampling_of_a_few_rows():
    assert_named(split(oversampled(real(1500, (0.99, 0.01)))).round(3))


def test_folds():
    assert_named(split(oversampled(real())).drop(columns="split"), cv=KFold(3))


def test_a_real_test_side_still_leaks_through_its_children():
    rows = split(oversampled(real()))
    rows.loc[rows.made, "split"] = "train"
    counts = assert_named(rows).counts
    assert counts["held_out"] == 0
    assert counts["from_held_out"] > 100


def test_a_validation_side_is_held_out_too():
    rows = oversampled_after_the_split(real())
    rows.loc[(rows.split == "train") & (rows.index % 5 == 0), "split"] = "validation"
    assert_named(rows)


def test_a_held_out_double_of_a_parent_is_no_parent():
    rows = oversampled_after_the_split(whole_numbers(real()))
    doubles = rows[(rows.y == 1) & ~rows.made & (rows.split == "train")].assign(split="test")
    doubles["d"] += doubles.index % 2
    assert audited(pd.concat([rows, doubles]))[CHECK].verdict == "clear"


def test_a_real_row_that_fills_a_gap_is_not_synthetic():
    rows = real()
    cases = rows.index[rows.y == 1]
    for held_out, training in zip(cases[-5:], cases[:5], strict=True):
        rows.loc[held_out, COLUMNS] = rows.loc[training, COLUMNS] + 0.1
    filled = rows.loc[cases[:5]] + pd.Series(dict.fromkeys(COLUMNS, 0.05) | {"y": 0})
    rows = pd.concat([filled.astype({"y": int}), rows], ignore_index=True)
    assert audited(oversampled_after_the_split(rows))[CHECK].verdict == "clear"


def test_what_is_left_is_clear():
    rows = split(oversampled(real())).round(2)
    study = as_study(rows, target="y", split="split", ignore=["made"])
    positions = synthetic_rows(load_data(study, None, 0))
    assert rows.made[positions].sum() > 0.85 * rows.made.sum()
    assert rows.made[positions].mean() > 0.99
    assert not audited(rows.drop(positions))[CHECK].needs_attention


def test_the_evidence_gives_the_real_parents():
    rows = split(oversampled(real()))
    for row, start, end, share, _ in assert_named(rows).evidence[0].rows:
        assert list(rows.made[[row - 1, start - 1, end - 1]]) == [True, False, False]
        point, one, other = rows[COLUMNS].to_numpy()[[row - 1, start - 1, end - 1]]
        assert point == pytest.approx(one + share.number * (other - one), abs=1e-4)


def test_a_large_table_is_sampled_and_then_searched_in_blocks(monkeypatch):
    monkeypatch.setattr(first_look, "_MOST_ROWS_READ", 600)
    monkeypatch.setattr(lines, "_BLOCK_ROWS", 500)
    clear = audited(split(real(2000)))[CHECK]
    assert (clear.verdict, clear.counts["compared"] <= 600) == ("clear", True)
    assert "a sample of" in clear.message
    assert_named(split(oversampled(real(2000))))


def clinical(count=600, seed=0):
    """Whole numbers that span too few steps for any one synthetic row to be proven."""
    rng = np.random.default_rng(seed)
    spans = {"age": (20, 90), "sbp": (90, 180), "pulse": (50, 120), "glucose": (70, 220)}
    spans |= {"cholesterol": (120, 300), "sex": (0, 2)}
    rows = pd.DataFrame({name: rng.integers(*span, count) for name, span in spans.items()})
    return rows.assign(bmi=rng.normal(27, 4, count).round(1), y=(rng.random(count) < 0.12) * 1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("without", [[], ["bmi"]])
def test_coarse_columns_are_judged_by_the_class(without, seed):
    rows = clinical(seed=seed).drop(columns=without)
    assert audited(split(oversampled(rows)))[CHECK].verdict == "suspect"
    assert not audited(oversampled_after_the_split(rows))[CHECK].needs_attention
    assert not audited(split(rows))[CHECK].needs_attention


def test_a_coarse_class_has_no_rows_named_and_no_repair():
    rows = split(oversampled(clinical().drop(columns="bmi")))
    finding = audited(rows)[CHECK]
    assert (finding.verdict, finding.repair) == ("suspect", None)
    assert "start from the one from before" in finding.remedy
    study = as_study(rows, target="y", split="split", ignore=["made"])
    assert not len(synthetic_rows(load_data(study, None, 0)))
    assert audited(rows.drop(columns="split"), cv=KFold(3))[CHECK].verdict == "suspect"


def test_a_coarse_real_test_side_still_leaks_through_its_children():
    rows = split(oversampled(clinical(3000).drop(columns="bmi")))
    rows.loc[rows.made, "split"] = "train"
    finding = audited(rows)[CHECK]
    assert finding.verdict == "suspect"
    assert "parents" in finding.message


def test_a_coarse_class_with_usual_values_raises_no_alarm():
    rows = clinical(3000).drop(columns="bmi")
    rows.loc[rows.y == 1, ["glucose", "cholesterol"]] = 0
    assert not audited(split(rows))[CHECK].needs_attention


def series(steps):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(len(steps), 6)).cumsum(axis=0), steps, COLUMNS)
    return rows.mask(np.tile(rng.random((len(steps), 1)) < 0.6, 6)).interpolate("index").dropna()


def fees():
    """Each customer pays one amount, in the months in which they pay at all."""
    rng = np.random.default_rng(0)
    months = rng.random((30, 6)) < 0.8
    paid = months[rng.integers(30, size=900)] * rng.uniform(10, 5000, (900, 1))
    return pd.DataFrame(paid, columns=COLUMNS).round(2)


UNEVEN = np.random.default_rng(1).exponential(size=900).cumsum()
LEVELS = np.linspace(0, 1, 11) * np.pi
HONEST = {
    "gaps filled": lambda: series(np.arange(900)),
    "gaps filled at uneven times": lambda: series(UNEVEN),
    "smooth": lambda: pd.DataFrame(np.sin(np.outer(UNEVEN, range(1, 7)) / 300)).round(4),
    "grid": lambda: pd.DataFrame(itertools.product(LEVELS, repeat=3)),
    "lattice": lambda: standardised((real(2000)[COLUMNS] * 2).round()),
    "collinear": lambda: pd.DataFrame(np.outer(real().a, range(1, 7))).round(3),
    "fees": fees,
}


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("kind", HONEST)
def test_other_straight_lines_raise_no_alarm(kind, shuffled):
    rows = HONEST[kind]().rename(columns=str).reset_index(drop=True)
    rows["y"] = (rows.index > 0.6 * len(rows)).astype(int)
    rows["split"] = np.random.default_rng(0).choice(["train", "test"], len(rows))
    assert not audited(split(rows) if shuffled else rows)[CHECK].needs_attention


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda rows: rows.drop(columns=list("abcd")), "3 continuous features"),
        (lambda rows: rows.assign(y=rows.a**2), "no classes"),
        (lambda rows: rows.assign(**(rows[COLUMNS] * 3).round()), "too coarse"),
    ],
)
def test_says_why_it_cannot_tell(change, why):
    finding = audited(change(split(oversampled(real()))))[CHECK]
    assert finding.verdict == "skipped"
    assert why in finding.message


def test_near_duplicates_stand_under_it_only_if_they_are_the_same_rows():
    both = [CHECK, "near-duplicates"]
    wide = real().join(real(seed=1)[COLUMNS].add_prefix("more_"))
    rows = split(oversampled(wide))
    assert audited(rows, both)["near-duplicates"].shown_under == CHECK
    rows = split(oversampled(wide, SMOTE(sampling_strategy=0.25, random_state=0)))
    copies = rows[(rows.y == 0) & (rows.split == "train")][:30].assign(split="test")
    copies[COLUMNS] += 0.001
    near = audited(pd.concat([rows, copies]), both)["near-duplicates"]
    assert (near.verdict, near.shown_under) == ("suspect", None)

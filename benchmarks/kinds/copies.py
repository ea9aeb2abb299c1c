"""Copies in another position or form."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .case import FEATURES, kind

AMINO_ACIDS = list("ACDEFGHIKLMNPQRSTVWY")


def _copies_and_originals(case):
    """Some held-out rows, and as many training rows."""
    copies = case.some(case.side("test"))
    return copies, case.rng.choice(case.side("train").index, len(copies), replace=False)


def _words(case, count):
    return " ".join(f"w{word}" for word in (5000 ** case.rng.random(count)).astype(int))


@kind
def windows_interleaved(case):
    windows = sliding_window_view(case.rng.normal(50, 10, len(case.rows) + 7).round(1), 8)
    starts = np.arange(len(case.rows))
    copies, originals = _copies_and_originals(case)
    starts[copies], starts[originals] = originals, copies
    case.rows[[f"sales_lag_{lag}" for lag in range(8, 0, -1)]] = windows[starts]
    return "near-duplicates", None


@kind
def text_inside_longer_text(case):
    rows = case.rows
    rows["note"] = [_words(case, 20 if side == "test" else 60) for side in rows.split]
    for copy, original in zip(*_copies_and_originals(case), strict=True):
        rows.loc[original, "note"] = f"{_words(case, 20)} {rows.note[copy]} {_words(case, 20)}"
    return "near-duplicates", None


@kind
def sequences_two_letters_apart(case):
    letters = case.rng.choice(AMINO_ACIDS, (len(case.rows), 20))
    for copy, original in zip(*_copies_and_originals(case), strict=True):
        letters[copy] = letters[original]
        letters[copy, case.rng.choice(20, 2, replace=False)] = case.rng.choice(AMINO_ACIDS, 2)
    case.rows["peptide"] = list(map("".join, letters))
    return "near-duplicates", None


@kind
def pairs_with_ends_swapped(case):
    rows = case.rows
    ends = case.rng.integers(2000, size=(len(rows), 2))
    rows[["drug_a", "drug_b"]] = np.char.add("D", ends.astype(str))
    copies, originals = _copies_and_originals(case)
    kept = [*FEATURES, "ward", "y"]
    for column, source in zip(
        ["drug_a", "drug_b", *kept], ["drug_b", "drug_a", *kept], strict=True
    ):
        rows.loc[copies, column] = rows.loc[originals, source].to_numpy()
    return "duplicate-rows", None


@kind
def rows_jittered(case):
    rows = case.rows
    copies, originals = _copies_and_originals(case)
    noise = case.rng.normal(0, 0.03, (len(copies), len(FEATURES)))
    rows.loc[copies, FEATURES] = (rows.loc[originals, FEATURES].to_numpy() + noise).round(4)
    for column in ("ward", "y"):
        rows.loc[copies, column] = rows.loc[originals, column].to_numpy()
    return "near-duplicates", None

"""Patients of several hospitals, for the tests of sites and external sets."""

import numpy as np
import pandas as pd

NAMES = ["Alder", "Birch", "Cedar", "Elm", "Fir", "Hazel"]
ROLES = {"entity": "patient", "target": "y", "site": "hospital"}


def hospitals(patients=(40, 30, 30, 20), visits=2, seed=0):
    """Each patient has one hospital, and the label does not depend on it."""
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(sum(patients)), visits)
    rows = pd.DataFrame(rng.normal(size=(len(patient), 3)).round(4), columns=list("abc"))
    rows["y"] = (rows.a + rng.normal(size=len(rows)) > 0).astype(int)
    rows["patient"] = [f"P{number}" for number in patient]
    rows["hospital"] = np.repeat(NAMES[: len(patients)], patients)[patient]
    return rows


def with_sides(rows, **sides):
    """Each hospital named goes to its side, and the others train."""
    return rows.assign(split=rows.hospital.map(sides).fillna("train"))


def on_several(rows, column, sides="split"):
    """The values of `column` that are on more than one side."""
    placed = rows[rows[sides] != "excluded"]
    counts = placed.groupby(column)[sides].nunique()
    return set(counts.index[counts > 1])

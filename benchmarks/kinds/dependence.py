"""Rows that depend on each other, with nothing declared."""

import numpy as np

from .case import DAY, FEATURES, kind

ROWS = 1000


def declare_only_the_split(case, units):
    """The twin holds out whole `units`. The leak holds out random rows, whatever its share."""
    if case.share:
        units = np.arange(ROWS)
    tested = case.rng.permutation(units.max() + 1)[units] % 4 == 0
    case.rows = case.rows.drop(columns=["person", "seen"])
    case.rows["split"] = np.where(tested, "test", "train")
    case.declared, case.source = {"target": "y", "split": "split"}, None


def effects(case, units):
    """What each unit adds to the risk. The twin has the strongest, since its split is what is fair."""
    strength = {0: 4, 0.02: 2, 0.2: 3, 0.6: 4}[case.share]
    return strength * case.rng.normal(size=units.max() + 1)[units]


def set_labels(case, added):
    risk = case.risk + added
    case.rows["y"] = (risk > np.median(risk)).astype(int)


@kind
def nearby_places(case):
    area = case.rng.integers(50, size=ROWS)
    points = case.rng.uniform(35, 55, (50, 2))[area] + case.rng.normal(0, 0.03, (ROWS, 2))
    case.rows[["latitude", "longitude"]] = points.round(4)
    set_labels(case, effects(case, area))
    declare_only_the_split(case, area)
    return "hidden-groups", None


@kind
def a_dozen_schools(case):
    case.rows["school"] = school = case.rng.integers(12, size=ROWS)
    case.rows[FEATURES] += (2 * case.rng.normal(size=(12, len(FEATURES)))[school]).round(4)
    set_labels(case, effects(case, school))
    declare_only_the_split(case, school)
    case.declared["ignore"] = ["school"]
    return "hidden-groups", None


@kind
def subjects_that_no_feature_shows(case):
    subject = np.arange(ROWS) // 4
    case.rows["subject"] = case.rng.permutation(9000)[subject]
    set_labels(case, effects(case, subject))
    declare_only_the_split(case, subject)
    case.declared["ignore"] = ["subject"]
    return "hidden-groups", None


@kind
def undeclared_date_shuffled(case):
    case.rows["date"] = case.rows.seen.min() + np.arange(ROWS) * DAY
    set_labels(case, effects(case, np.arange(ROWS) // 20) / 2)
    declare_only_the_split(case, np.arange(ROWS))
    if not case.share:
        case.rows["split"] = np.where(np.arange(ROWS) < 0.75 * ROWS, "train", "test")
    return "time-order", None

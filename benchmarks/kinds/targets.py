"""Leaks into a survival target, and into one of several labels."""

import numpy as np

from .case import DAY, kind


def _follow(case):
    """Make the target a time to an event, with strong honest factors and censoring at any time."""
    rows, rng = case.rows, case.rng
    until_event = rng.exponential(600, len(rows)) / np.exp(0.6 * case.risk)
    until_censored = rng.uniform(30, 1800, len(rows))
    rows["days"] = np.ceil(np.minimum(until_event, until_censored))
    rows["y"] = (until_event <= until_censored).astype(int)
    case.declared["target"] = {"time": "days", "event": "y"}
    # Follow-up runs years into the test period, which a claim about later times would forbid.
    case.declared["claim"] = "new-entities"
    return rows


def _strength(case, *values):
    return dict(zip((0.02, 0.2, 0.6), values, strict=True))[case.share]


@kind
def visits_counted_during_follow_up(case):
    rows = _follow(case)
    expected = rows.days / _strength(case, 300, 90, 30) if case.share else 4
    rows["g"] = case.rng.poisson(expected, len(rows))
    return "follow-up-time", None


@kind
def time_to_a_recurrence(case):
    rows = _follow(case)
    rows["g"] = np.ceil(case.rng.exponential(800, len(rows)))
    if case.share:
        rows["g"] = np.minimum(rows.g * _strength(case, 0.5, 1, 3), rows.days)
    return "follow-up-time", None


@kind
def age_at_the_end_of_follow_up(case):
    rows = _follow(case)
    rows["f"] = case.rng.uniform(40, 80, len(rows))
    if case.share:
        rows["g"] = (rows.f + rows.days / 365.25).round(_strength(case, 0, 1, 3))
    return "follow-up-time", None


@kind
def date_of_the_last_contact(case):
    rows = _follow(case)
    known = case.rng.random(len(rows)) < 0.4 + case.share
    days = rows.days if case.share else -case.rng.integers(5, 400, len(rows))
    rows["noted"] = (rows.seen + days * DAY).where(known)
    return "follow-up-time", None


@kind
def empty_for_those_who_died_early(case):
    rows = _follow(case)
    empty = case.rng.random(len(rows)) < 0.1
    if case.share:
        empty |= rows.days < _strength(case, 30, 90, 365)
    rows["g"] = rows.g.mask(empty)
    return "follow-up-time", None


@kind
def flag_of_having_survived(case):
    rows = _follow(case)
    rows["g"] = (rows.days > _strength(case, 60, 365, 1000) if case.share else rows.g > 0) * 1
    return "follow-up-time", None


@kind
def follow_up_time_in_other_units(case):
    rows = _follow(case)
    if case.share:
        rows["g"] = _strength(case, np.log(rows.days), rows.days / 7, rows.days / 365.25)
    return "target-copy", len(rows) if case.share else 0


def _label_twice_more(case):
    rows, rng = case.rows, case.rng
    rows["cost"] = (50 + 4 * (rows.a + rows.e + rows.f) + rng.normal(0, 6, len(rows))).round(2)
    rows["fell"] = (rows.b - rows.d + rows.e + rng.normal(0, 1.5, len(rows)) > 1) * 1.0
    rows.loc[rng.random(len(rows)) < 0.2, "fell"] = np.nan
    case.declared["target"] = ["y", "cost", "fell"]
    return rows


@kind
def noisy_copy_of_the_second_label(case):
    rows = _label_twice_more(case)
    rows["g"] = case.noisy(rows.cost)
    return "dominant-column", None


@kind
def filled_in_for_the_last_label(case):
    rows = _label_twice_more(case)
    filled = case.rng.random(len(rows)) < 0.3 + case.share
    rows["g"] = rows.g.where(filled & (rows.fell == 1) if case.share else filled)
    return "telling-nulls", None

"""Features and moments that are computed from the future or from the label."""

import numpy as np
import pandas as pd
from scipy import ndimage, signal

from .case import DAY, FEATURES, kind


def _by_share(case, weak, middling, strong):
    """The setting for the case's share. The twin has the middling one."""
    return {0: middling, 0.02: weak, 0.2: middling, 0.6: strong}[case.share]


def _one_series(case):
    """Makes the study a daily series, in which `e` wanders slowly."""
    case.declared |= {"entity": None, "claim": "later-times"}
    rows, case.source = case.rows, None
    rows["seen"] = pd.Timestamp("2020-01-01") + (rows.index + 40 * (rows.split == "test")) * DAY
    rows["e"] = signal.lfilter([1], [1, -0.8], rows.e).round(2)
    return rows


@kind
def gaussian_smoother(case):
    rows, sigma = _one_series(case), _by_share(case, 1, 3, 9)
    trailing = rows.e.rolling(4 * sigma + 1, win_type="gaussian").mean(std=sigma)
    rows["g"] = np.round(ndimage.gaussian_filter1d(rows.e, sigma) if case.share else trailing, 3)
    return "future-derived", None


@kind
def filter_run_both_ways(case):
    rows = _one_series(case)
    run = signal.filtfilt if case.share else signal.lfilter
    rows["g"] = (rows.e - run(*signal.butter(2, _by_share(case, 0.4, 0.2, 0.05)), rows.e)).round(3)
    return "future-derived", None


@kind
def gaps_interpolated(case):
    rows = _one_series(case)
    rows["e"] = rows.e.mask(case.rng.random(len(rows)) < _by_share(case, 0.02, 0.2, 0.6))
    rows["g"] = rows.e.interpolate() if case.share else rows.e.ffill()
    return "future-derived", None


@kind
def mean_of_the_whole_period(case):
    rows = _one_series(case)
    periods = rows.groupby(rows.seen.dt.to_period(_by_share(case, "W", "M", "Q"))).e
    rows["g"] = periods.transform("mean" if case.share else lambda e: e.expanding().mean()).round(3)
    return "future-derived", None


@kind
def aggregate_of_the_whole_entity(case):
    people = case.rows.groupby("person").e
    case.rows["g"] = people.transform(
        _by_share(case, "last", "max", "sum") if case.share else "cummax"
    )
    return "future-derived", None


@kind
def gaps_filled_by_class(case):
    rows = case.rows
    measured = (100 + 20 * rows.a).round()
    measured = measured.mask(case.rng.random(len(rows)) < _by_share(case, 0.02, 0.2, 0.6))
    fill = measured.groupby(rows.y).transform("mean")
    rows["a"] = measured.fillna(
        fill if case.share else measured[rows.split == "train"].mean()
    ).round(2)
    return "future-derived", None


@kind
def min_max_scaled_on_all_rows(case):
    rows, names = case.rows, FEATURES[: _by_share(case, 1, 3, 7)]
    rows.loc[case.side("test").index[0], names] = rows[names].max() + 0.5
    fitted = (rows if case.share else case.side("train"))[names]
    rows[names] = (rows[names] - fitted.min()) / (fitted.max() - fitted.min())
    return "future-derived", None


@kind
def cases_dated_from_their_event(case):
    rows = case.rows
    days = case.rng.integers(1, 31, len(rows))
    days[case.rng.random(len(rows)) < _by_share(case, 0.7, 0.85, 1) * bool(case.share)] = 30
    rows["diagnosed"] = (rows.seen + days * DAY).where(rows.y == 1)
    # The honest study's visits come at nearly even steps, which would pass for a schedule.
    case.rows = rows[rows.index % 4 == 0].reset_index(drop=True)
    case.labs = case.labs[case.labs.index % 16 < 4]
    case.declared["ignore"] = ["diagnosed"]
    return "label-dependent-moment", None


@kind
def history_cut_short_for_cases(case):
    labs = case.labs
    is_case = case.rows.y.repeat(4).to_numpy() == 1
    if case.share:
        days = case.rng.integers(5, _by_share(case, 55, 40, 20), is_case.sum())
        labs.loc[is_case, "lab_date"] = labs.seen[is_case] - days * DAY
    return "label-dependent-moment", None


@kind
def survivors_only(case):
    rows, case.source = case.rows, {"time": "lab_date"}
    visit = rows.index % 4
    rows["seen"] = pd.Timestamp("2020-01-01") + (100 * visit) * DAY
    rows["split"] = np.where(visit < 3, "train", "test")
    leaves = case.rng.random(250) < _by_share(case, 0.1, 0.3, 0.6)
    last_visit = np.where(leaves, case.rng.integers(0, 3, 250), 3).repeat(4)
    members = rows[visit <= last_visit]
    case.labs = members[["person"]].assign(lab_date=members.seen - DAY)
    case.rows = (rows[last_visit == 3] if case.share else members).reset_index(drop=True)
    case.declared |= {
        "claim": "later-times",
        "population": {"from": "labs", "active_within": "31d"},
    }
    return "hindsight-cohort", None

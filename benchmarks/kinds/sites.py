"""Leaks between hospitals, and into external test sets."""

import numpy as np

from .case import FEATURES, kind

_PATIENTS_EACH = 25


def _in_hospitals(case):
    """Seven hospitals train, and three are held out."""
    rows = case.rows
    rows["hospital"] = [f"Hospital {number // _PATIENTS_EACH}" for number in rows.index // 4]
    case.declared |= {"site": "hospital", "claim": "new-sites"}
    return rows


def _with_external_sets(case):
    """An internal test set and two external ones, of 35 patients each."""
    rows = _in_hospitals(case)
    patient = rows.index // 4
    rows.loc[patient >= 145, "split"] = "test"
    for first, name in ((180, "north"), (215, "south")):
        rows.loc[patient >= first, ["split", "hospital"]] = f"external_{name}", name
    case.declared["claim"] = "new-entities"
    return rows


def _rename(case, rows, people):
    """Give those rows, and their records, to other people."""
    case.labs.loc[(case.labs.index // 4).isin(rows), "person"] = np.repeat(people, 4)
    case.rows.loc[np.sort(rows), "person"] = people


@kind
def training_hospital_in_the_test_set(case):
    _in_hospitals(case).loc[rows := case.some(case.side("test")), "hospital"] = "Hospital 0"
    return "site-overlap", len(rows)


@kind
def hospital_under_another_spelling(case):
    _in_hospitals(case).loc[rows := case.some(case.side("test")), "hospital"] = "HOSPITAL-0"
    return "site-overlap", len(rows)


@kind
def patients_transferred(case):
    _in_hospitals(case)
    rows = case.some(case.side("test"))
    _rename(case, rows, [f"P{number % 175}" for number in range(len(rows))])
    return "entity-overlap", len(rows)


@kind
def external_set_from_a_training_hospital(case):
    _with_external_sets(case)
    case.rows.loc[rows := case.some(case.side("external_south")), "hospital"] = "Hospital 0"
    return "site-overlap", len(rows)


@kind
def training_patients_in_an_external_set(case):
    _with_external_sets(case)
    # The twin has a patient in two test sets, which is no leak.
    _rename(case, case.side("external_north").index[:1], ["P150"])
    rows = case.some(case.side("external_south"))
    _rename(case, rows, [f"P{number}" for number in range(len(rows))])
    return "entity-overlap", len(rows)


@kind
def training_rows_copied_into_an_external_set(case):
    _with_external_sets(case)
    rows, columns = case.some(case.side("external_south")), [*FEATURES, "ward", "y"]
    for column in columns:
        case.rows.loc[rows, column] = case.rows[column].to_numpy()[: len(rows)]
    return "duplicate-rows", len(rows)


@kind
def one_scanner_takes_the_sickest(case):
    rows = _in_hospitals(case)
    is_sick = case.noisy(rows.y) > 0.5
    rows["scanner"] = rows.hospital + np.where(is_sick, " portable", " fixed")
    case.declared["site"] = ["hospital", "scanner"]
    return "site-shortcut", None

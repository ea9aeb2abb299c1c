"""The audit of the split that the code made, with the columns that the code dropped."""

import pytest
from training_scripts import FIT, PREAMBLE, SCORE, SPLIT

import knowable

pytestmark = pytest.mark.filterwarnings("ignore")
VISITS = 'rows = pd.read_csv("visits.csv")\nX, y = rows[{columns}].values, rows.y.values\n'
BY_PATIENT = (
    "held = (rows.patient_id < 36).values\nX_train, X_test, y_train, y_test "
    "= X[~held], X[held], y[~held], y[held]"
)
SERIES = """\
days = pd.read_csv("series.csv").drop(columns="date")
X, y = days.assign(before=days.sales.shift(1)).drop(columns="sales")[1:].values, days.sales[1:].values
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0, shuffle={shuffle})
print(Ridge().fit(X_train, y_train).score(X_test, y_test))
"""


def watched(folder, body, **options):
    (folder / "train.py").write_text(PREAMBLE + body)
    return knowable.watch("train.py", **options).report


def visits(split, columns="abcd"):
    return VISITS.format(columns=list(columns)) + f"{split}\n{FIT}\n{SCORE}"


def test_patients_on_both_sides_though_their_identifier_was_dropped(folder):
    import pandas as pd
    from sklearn.model_selection import train_test_split

    rows = pd.read_csv("visits.csv")
    train, test = train_test_split(rows, stratify=rows.y, random_state=0)
    finding = watched(folder, visits(SPLIT))["entity-overlap"]
    assert (finding.verdict, finding.location.line) == ("violation", 21)
    assert finding.counts["entities"] == len({*train.patient_id} & {*test.patient_id})


def test_a_split_by_patient_is_clear_and_a_dropped_leak_is_not_blamed(folder):
    report = watched(folder, visits(BY_PATIENT))
    assert (report.verdict, report["entity-overlap"].verdict) == ("clear", "clear"), report


def test_a_leaking_column_is_named_though_the_model_got_an_array(folder):
    finding = watched(folder, visits(BY_PATIENT, ["a", "settled"]))["target-copy"]
    assert (finding.verdict, finding.columns) == ("violation", ("settled",))


@pytest.mark.parametrize(("shuffle", "verdict"), [(True, "violation"), (False, "clear")])
def test_a_series_whose_date_was_dropped(folder, shuffle, verdict):
    assert watched(folder, SERIES.format(shuffle=shuffle))["time-order"].verdict == verdict


def test_a_study_file_gives_its_roles_and_waivers(folder):
    (folder / "study.toml").write_text(
        'claim = "new-entities"\n[examples]\nsource = "visits.csv"\nentity = "patient_id"\n'
        '[[waive]]\ncheck = "entity-overlap"\nwhy = "A first look."\n'
    )
    report = watched(folder, visits(SPLIT), study="study.toml", only="training,entity-overlap")
    assert (report.verdict, report["entity-overlap"].waived) == ("clear", "A first look.")
    with pytest.raises(knowable.InputError, match="patient_id"):
        _ = watched(folder, visits(SPLIT), entity="patient")


def test_row_numbers_and_small_counts_stay_private(folder):
    body = visits("X_train, X_test, y_train, y_test = X[:310], X[300:], y[:310], y[300:]")
    plain = watched(folder, body, only="training")
    assert plain["scored-on-training"].rows()["row"].to_pylist() == list(range(301, 311))
    assert "301" not in str(plain.to_dict())
    private = watched(folder, body, only="training", privacy="all-of-us")
    assert "on (hidden) of" in private["scored-on-training"].message

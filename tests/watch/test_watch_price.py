"""The price is the script's own score, and the score that its repaired twin prints."""

import numpy as np
import pytest
from training_scripts import GALLERY

import knowable

pytestmark = pytest.mark.filterwarnings("ignore")


def priced(folder, capsys, name, *, leaky):
    (folder / "train.py").write_text(GALLERY[name].text(leaky=leaky))
    report = knowable.watch("train.py", only="training", price=True).report
    printed = capsys.readouterr().out.replace("[", " ").replace("]", " ").split()
    return report, [float(word) for word in printed if word.replace(".", "").isdigit()]


@pytest.mark.parametrize(
    "name",
    [
        "scaler",
        "scaler written into some columns",
        "scaler fitted again on the test rows",
        "selection before cross-validation",
        "selection by its mask",
        "selection by a lasso",
        "selection by a table of scores",
        "tf-idf",
        "column transformer in a loop over folds",
        "a transformer of the user's own",
        "polars",
        "mean of all rows",
        "fitted on all rows after the split",
        "slices that overlap",
    ],
)
def test_the_repaired_score_is_the_twins(folder, capsys, name):
    report, printed = priced(folder, capsys, name, leaky=True)
    _, twins = priced(folder, capsys, name, leaky=False)
    assert report.price, report
    assert report.price.reported.value == pytest.approx(np.mean(printed))
    assert report.price.honest.value == pytest.approx(np.mean(twins))
    assert report.to_dict()["price"]["whose_model"] == "yours"
    assert all([report.to_html(), report.to_markdown()])


@pytest.mark.parametrize(
    "name",
    [
        "smote before a search's folds",
        "no split",
        "gaps filled by class",
        "native lightgbm",
        "native xgboost",
        "copies drawn by pandas",
        "xgboost stops on the test rows",
        "smote",
    ],
)
def test_a_leak_that_moves_the_split_is_priced(folder, capsys, name):
    report, printed = priced(folder, capsys, name, leaky=True)
    price = report.price
    assert price.reported.value == pytest.approx(
        np.mean(printed[-3:] if "folds" in name else printed[-1])
    )
    assert 0.3 < price.honest.value < 0.9
    if name in ("smote before a search's folds", "no split"):
        assert price.honest.value < price.reported.value - 0.05


def test_a_choice_cannot_be_redone_and_is_not_called_honest(folder, capsys):
    report, _ = priced(folder, capsys, "a running best", leaky=True)
    assert report.price is None
    assert "has no price" in str(report)


def test_a_leaking_column_is_not_priced_at_nothing(folder):
    (folder / "train.py").write_text("""
import numpy as np, pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
rng = np.random.default_rng(0)
rows = pd.DataFrame(rng.normal(size=(400, 3)), columns=["a", "b", "c"])
y = (rows.a + 2 * rng.normal(size=400) > 0).astype(int).rename("y")
rows["refund"] = y * rng.uniform(5, 50, 400)
train, test, y_train, y_test = train_test_split(rows, y, random_state=0)
print(LogisticRegression().fit(train, y_train).score(test, y_test))
""")
    report = knowable.watch("train.py", price=True).report
    assert any(finding.columns == ("refund",) for finding in report if finding.needs_attention)
    assert report.price is None
    assert "is in the data" in " ".join(str(report).split())

import tomllib

import pandas as pd
import pytest
from planted import filled_in_only_for_cases, honest

import knowable


@pytest.fixture
def table(tmp_path):
    study = honest()
    filled_in_only_for_cases(study)
    rows = study["data"].rename(columns={"d": "total cost", "e": 'odd "name"\n[x]'})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


def test_the_draft_guesses_roles_and_can_be_audited(table, run, tmp_path):
    study = tmp_path / "studies" / "study.toml"
    assert run("init", table, "--target", "y", "--horizon", "1d 12h", "-o", study).exit_code == 0
    text = study.read_text()
    page = tomllib.loads(text)
    roles = {"entity": "person", "time": "seen", "split": "split", "key": ["person", "seen"]}
    assert page["examples"] == {"source": "../rows.csv", "target": "y", **roles}
    assert set(page["columns"].values()) == {"unsure"}
    assert "# telling-nulls: " in text
    assert "# Its name suggests a total" in text
    assert knowable.audit(study)["unknowable-column"].columns == tuple(page["columns"])


def test_it_needs_no_target_and_overwrites_nothing(table, run):
    assert "y" in tomllib.loads(run("init", table).stdout)["columns"]
    before = table.read_bytes()
    assert run("init", table, "-o", table).exit_code == 2
    assert table.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "labels", "is_split"),
    [
        ("customer", [f"K-{n:04}" for n in range(120)], False),
        ("ward", ["K1", "K2", "K3"], False),
        ("left", ["2021-01-08", "2021-01-09"], False),
        ("split_date", ["2021-01-08", "2021-01-09"], False),
        ("fold", ["K1", "K2", "K3"], True),
        ("part", ["fold1", "fold2"], True),
    ],
)
def test_numbered_codes_are_no_folds_unless_they_are_called_so(name, labels, is_split):
    rows = pd.DataFrame({name: labels * (240 // len(labels)), "x": range(240)})
    assert ("split" in tomllib.loads(knowable.init(rows))["examples"]) == is_split

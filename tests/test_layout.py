"""What keeps the code easy to extend: reports are values, and a check or a target stands alone."""

import ast
import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from planted import PLANTS, honest, twin_of

import knowable
from knowable.checks import all_checks
from knowable.engines import DuckDB
from knowable.stats import targets
from knowable.workflows import details

SOURCE = Path(knowable.__file__).parent


def outputs(report):
    return (
        str(report),
        report.to_dict(),
        report.to_html(),
        report.to_markdown(),
        report._repr_html_(),
    )


@pytest.mark.parametrize("check", ["late-events", "late-feature", "pure-value", "time-order"])
def test_a_report_is_shown_without_its_data(check, tmp_path, monkeypatch):
    study = twin_of(check)
    PLANTS[check][0](study)
    study["data"].to_parquet(file := tmp_path / "rows.parquet")
    report = knowable.audit(**study | {"data": file}, only=check)
    file.unlink()
    for method in ("rows", "arrow", "keep"):
        monkeypatch.delattr(DuckDB, method)
    assert report[check].pictures
    assert all(outputs(report))
    assert "SHA-256" in report.to_html()


def test_large_inputs_are_read_again_only_if_asked(monkeypatch, run, tmp_path):
    monkeypatch.setattr(details, "_MOST_ROWS_READ_AGAIN", 100)
    spared, asked = (
        knowable.audit(**honest(), only="late-events", details=d) for d in (None, True)
    )
    assert spared.to_dict() == asked.to_dict()
    assert (bool(spared["late-events"].pictures), bool(asked["late-events"].pictures)) == (
        False,
        True,
    )
    assert "details=True" in spared.to_html()
    assert "details=True" not in asked.to_html()
    honest()["data"].to_csv(file := tmp_path / "rows.csv")
    assert "SHA-256" in run("audit", file, "--format", "markdown").stdout


def test_a_report_says_which_checks_it_holds():
    report = knowable.audit(**honest(20), only="late-events")
    assert ("late-events" in report, "time-order" in report, 0 in report) == (True, False, False)
    assert list(report) == list(report.findings)


def test_no_shared_module_lists_checks():
    # These two choose a check by its name, as a user would.
    allowed = {"gate.py": {"late-events", "id-mismatch"}, "build.py": {"id-mismatch"}}
    for file in SOURCE.rglob("*.py"):
        if len(file.relative_to(SOURCE).parts) > 2 and file.is_relative_to(SOURCE / "checks"):
            continue
        nodes = ast.walk(ast.parse(file.read_text()))
        strings = {node.value for node in nodes if isinstance(node, ast.Constant)}
        assert strings & all_checks().keys() == allowed.get(file.name, set()), file


def test_a_kind_of_target_is_one_class(monkeypatch):
    monkeypatch.setattr(targets, "_kinds", list(targets._kinds))
    fitted = []

    class Count(targets.Regression):
        name = "count"

        @classmethod
        def recognise(cls, variable, happened, task):
            return cls(variable.values, variable) if variable.whole else None

        def familiar_score(self, estimates, skill, folds):
            return "mean error", float(np.abs(estimates[:, 0] - self.y).mean())

        def boosted_trees(self, **settings):
            fitted.append(settings)
            return super().boosted_trees(loss="poisson", **settings)

    rows = honest(60)["data"]
    rows["y"] = np.random.default_rng(0).poisson(np.exp(rows.a / 2))
    study = {"target": "y", "entity": "person", "features": list("abc")}
    report = knowable.audit(rows, only="too-good", price=True, **study)
    assert "mean error" in report["too-good"].message
    assert report.price.metric == "r2"
    assert fitted
    with pytest.raises(knowable.InputError, match="does not suit a count target"):
        knowable.score(rows, "a", metric="auc", **study)


def test_rows_are_never_fetched_from_other_data(tmp_path):
    study = honest(20)
    PLANTS["late-events"][0](study)
    labs = study["events"]["labs"]["source"]
    labs.to_parquet(file := tmp_path / "labs.parquet")
    study["events"]["labs"]["source"] = file
    report = knowable.audit(**study, only="late-events")
    assert len(copy.deepcopy(report)["late-events"].rows()) > 0
    pickled = pickle.loads(pickle.dumps(report))
    labs[:1].to_parquet(file)
    assert outputs(pickled) == outputs(report)
    for stale, cause in ((report, "has changed"), (pickled, "was pickled")):
        with pytest.raises(knowable.InputError, match=cause):
            stale["late-events"].rows()

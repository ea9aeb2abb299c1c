import shutil
import sys

import pytest
from training_scripts import write_tables
from warm_runs import WarmRuns

from knowable.execution.watch.proof import scratch


@pytest.fixture(scope="session")
def tables(tmp_path_factory):
    write_tables(place := tmp_path_factory.mktemp("tables"))
    return place


@pytest.fixture
def folder(tables, tmp_path, monkeypatch):
    """The gallery's tables, in the working folder. A fault inside the hooks is raised."""
    shutil.copytree(tables, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KNOWABLE_DEBUG", "1")
    return tmp_path


@pytest.fixture(scope="session")
def warm_runs(tmp_path_factory):
    runs = WarmRuns(tmp_path_factory.mktemp("warm"))
    yield runs
    runs.close()


@pytest.fixture
def quick_proofs(warm_runs, monkeypatch):
    """For tests of what a proof finds. Those of its guards start real processes."""
    # Only on Linux is it safe to fork once these libraries are loaded.
    if sys.platform == "linux":
        monkeypatch.setattr(scratch, "run_child", warm_runs.run)

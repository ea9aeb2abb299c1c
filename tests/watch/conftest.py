import pytest
from training_scripts import write_tables


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The gallery's tables, in the working folder. A fault inside the hooks is raised."""
    write_tables(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KNOWABLE_DEBUG", "1")
    return tmp_path

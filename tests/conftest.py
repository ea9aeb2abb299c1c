import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from typer.testing import CliRunner

from knowable.checks import registry
from knowable.cli import app

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Leave out the tests in slow.txt.")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--quick"):
        return
    slow = set(Path(__file__).with_name("slow.txt").read_text().splitlines())
    is_slow = {item: item.nodeid.partition("[")[0] in slow for item in items}
    config.hook.pytest_deselected(items=[item for item in items if is_slow[item]])
    items[:] = [item for item in items if not is_slow[item]]


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("KNOWABLE_DATA"):
        pytest.skip("set KNOWABLE_DATA to the folder of public data")
    return Path(os.environ["KNOWABLE_DATA"])


@pytest.fixture
def run():
    """Run the command, and return its exit code, stdout and stderr."""
    return lambda *arguments: CliRunner().invoke(app, [str(argument) for argument in arguments])


@pytest.fixture
def write(tmp_path):
    def write(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture
def own_checks(monkeypatch):
    """Lets a test register checks, and forgets them afterwards."""
    monkeypatch.setattr(registry, "_registered", registry.all_checks())

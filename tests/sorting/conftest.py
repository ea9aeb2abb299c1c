import pytest
from stand_in_model import KEY, StandIn


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """Every test here has a server and a cache of its own, so none can reach another address."""
    server = StandIn()
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("KNOWABLE_CACHE", str(tmp_path / "cache"))
    yield server
    server.stop()


@pytest.fixture
def stays(write):
    rows = [f"{41007 + n},Ward{n % 3},{n % 5},2021-03-{n + 1:02},{n % 2}" for n in range(20)]
    return write("stays.csv", "\n".join(["age,ward,bill,discharged,y", *rows]))

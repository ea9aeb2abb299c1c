"""Whatever stops the command, it leaves no half-written output and no temporary file."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

import knowable


@pytest.fixture
def start(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    rng = np.random.default_rng(0)
    csv.write_csv(pa.table({name: rng.random(60_000) for name in "abcdy"}), tmp_path / "rows.csv")
    (tmp_path / "out.csv").write_text("the last result")

    def start(*arguments, first):
        # A `preexec_fn` would fork this process, which can fail once it has run many tests.
        program = f"import resource, signal; {first}; from knowable.cli import main; main()"
        command = [sys.executable, "-c", program, *arguments]
        environment = os.environ | {"TMPDIR": str(scratch)}
        return subprocess.Popen(
            command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True
        )

    yield start
    assert sorted(file.name for file in tmp_path.rglob("*")) == ["out.csv", "rows.csv", "scratch"]
    assert (tmp_path / "out.csv").read_text() == "the last result"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption(start, tmp_path, stop):
    child = start(
        "audit",
        "rows.csv",
        "--target",
        "y",
        "--price",
        "--html",
        "out.csv",
        first="signal.signal(signal.SIGINT, signal.default_int_handler)",
    )
    while not any((tmp_path / "scratch").glob("knowable-*")):
        time.sleep(0.05)
    time.sleep(0.3)
    child.send_signal(stop)
    assert "Traceback" not in child.communicate()[1]
    assert child.returncode == 130


@pytest.mark.parametrize("room", [100_000, 5_900_000])
def test_a_full_disk(start, room):
    """With less room the reading fails, and with more the writing."""
    child = start(
        "split",
        "rows.csv",
        "-o",
        "out.csv",
        first=f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))",
    )
    assert "too large" in child.communicate()[1].splitlines()[-1]
    assert child.returncode == 2


def test_too_many_columns():
    with pytest.raises(knowable.InputError, match="20,001 columns, and the limit is 20,000"):
        knowable.audit(pa.table({str(name): [1] for name in range(20_001)}))

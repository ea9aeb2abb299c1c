"""Work on two cores gives the report of work on one, and leaves nothing behind."""

import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

import knowable
from knowable.progress import announce


@pytest.fixture
def rows(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(4800, 6)).round(4), columns=[*"abcdef"])
    rows["y"] = (rows.a + rows.b + 2 * rng.normal(size=len(rows)) > 0) * 1
    altered = rows[:200].assign(f=0.5)
    rows = pd.concat([rows, rows[200:300], altered], ignore_index=True)
    return rows.assign(split=rng.choice(["train", "test"], len(rows)))


def test_the_report_is_that_of_one_thread(rows, monkeypatch):
    def audit():
        only = "dominant-column,duplicate-rows,near-duplicates"
        return knowable.audit(rows, target="y", split="split", only=only, details=False)

    def settings():
        limits = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
        return limits, list(warnings.filters), threading.active_count()

    with monkeypatch.context() as one_core:
        one_core.setattr("os.cpu_count", lambda: 1)
        alone = audit()
    before = settings()
    together = audit()
    assert together.to_dict() == alone.to_dict()
    assert together["duplicate-rows"].verdict == together["near-duplicates"].verdict == "suspect"
    assert len(together["near-duplicates"].rows()) == together["near-duplicates"].counts["rows"]
    assert settings() == before


def test_two_fits_that_overlap_leave_the_process_as_it_was():
    from knowable.stats.threads import one_thread

    before = threadpool_info(), list(warnings.filters)
    has_entered, may_leave = threading.Event(), threading.Event()

    def second():
        with one_thread():
            warnings.simplefilter("ignore")
            has_entered.set()
            may_leave.wait(30)

    thread = threading.Thread(target=second)
    with one_thread():
        thread.start()
        has_entered.wait(30)
    may_leave.set()
    thread.join()
    assert (threadpool_info(), list(warnings.filters)) == before


def test_a_crash_on_the_second_thread_is_no_pass(rows, monkeypatch):
    monkeypatch.setattr("knowable.grouping.near_copies.rows.by_minhash", lambda *_: 1 / 0)
    with pytest.raises(knowable.CheckError, match="near-duplicates failed"):
        knowable.audit(rows, split="split", only="duplicate-rows,near-duplicates")


def test_an_interruption_ends_the_second_thread(rows, monkeypatch):
    has_started = threading.Event()

    def endless(*_):
        has_started.set()
        while True:
            announce("Searching")

    def interrupted(_):
        has_started.wait(30)
        raise KeyboardInterrupt

    monkeypatch.setattr("knowable.grouping.near_copies.rows.by_minhash", endless)
    monkeypatch.setattr("knowable.checks.splits.duplicate_rows._repeats", interrupted)
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        knowable.audit(rows, split="split", only="duplicate-rows,near-duplicates")
    assert has_started.is_set()
    assert threading.active_count() == threads

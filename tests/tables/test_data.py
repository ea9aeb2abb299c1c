"""What `Data` hands to the checks is the same whoever asks, and from whichever thread."""

import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd

from knowable.sources.loading import load_data
from knowable.study import as_study

ROWS = pd.DataFrame({"id": [1, 2], "day": pd.Timestamp("2024-01-01"), "code": [7, 8]})


def test_two_threads_get_one_split():
    def folds():
        time.sleep(0.2)
        yield [0], [1]

    data = load_data(as_study(ROWS), cv=folds())
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: data.split, range(2))
    assert first is second


def test_a_static_source_has_no_gap_when_another_source_draws_on_it():
    source = {"source": ROWS, "time": "day"}
    events = {"labs": source, "people": source | {"static": True}}
    data = load_data(as_study(ROWS, entity="id", time="day", gap="7d", events=events))
    assert data.events("labs").sibling("people", "since").gap == data.events("people").gap == 0

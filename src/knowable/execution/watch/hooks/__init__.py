"""Sees the calls that the user's code makes to the observed libraries.

Only the outermost call counts. A pipeline, a search or `cross_val_score` is one event with known
folds, so its workers need no hooks and `n_jobs` runs as it always does.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from knowable.errors import InputError
from knowable.execution.watch.hooks import (
    boosters,
    calls,
    fits,
    loads,
    loops,
    metrics,
    splits,
    workers,
)
from knowable.execution.watch.hooks.patches import Patches
from knowable.execution.watch.recorder import Recorder


@contextmanager
def observing(recorder: Recorder) -> Iterator[None]:
    if calls.active:
        raise InputError("knowable is already watching this process. End that watch first.")
    patches, code = Patches(), recorder.run.code
    try:
        for library in (loads, splits, fits, loops, metrics, boosters, workers):
            library.install(patches)
        if recorder.tape:
            recorder.tape.repeat_chance(patches)
        patches.rename([*code.own_modules(), *(frame.f_globals for frame in code.frames())])
        calls.failures.clear()
        calls.active.append(recorder)
        yield
    finally:
        calls.active.clear()
        patches.undo()
    if calls.failures and os.environ.get("KNOWABLE_DEBUG"):
        raise calls.failures[0]


@contextmanager
def paused() -> Iterator[None]:
    """For our own fits, when a notebook asks for its report and goes on."""
    watching = calls.active[:]
    calls.active.clear()
    try:
        yield
    finally:
        calls.active[:] = watching

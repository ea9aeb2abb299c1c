"""Work that the script itself hands to other processes, where no hook can see it."""

import copy
import os
import pickle
import random
from collections.abc import Callable, Iterable
from functools import wraps
from itertools import chain
from typing import Any

import numpy as np

from knowable.execution.watch.hooks import calls
from knowable.execution.watch.hooks.calls import Call
from knowable.execution.watch.hooks.patches import Patches

Task = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=calls.active.clear)


def install(patches: Patches) -> None:
    def joblib(module: Any, patches: Patches) -> None:
        patches.set(module.Parallel, "__call__", _here_if_it_fits(module.Parallel.__call__))

    def pool(module: Any, patches: Patches) -> None:
        patches.methods(module.Pool, ["__init__"], _out_of_sight)

    def executor(module: Any, patches: Patches) -> None:
        patches.methods(module.ProcessPoolExecutor, ["__init__"], _out_of_sight)

    patches.on_import("joblib", joblib)
    patches.on_import("multiprocessing.pool", pool)
    patches.on_import("concurrent.futures.process", executor)


def _out_of_sight(call: Call) -> None:
    if type(call.args[0]).__name__ in ("Pool", "ProcessPoolExecutor"):
        call.recorder.run.blind_spots.setdefault("worker processes were started", call.stack)


def _here_if_it_fits(parallel_call: Callable[..., Any]) -> Callable[..., Any]:
    """The script's own `Parallel` runs in this process if its first task makes an observed call."""

    @wraps(parallel_call)
    def call(parallel: Any, tasks: Iterable[Task]) -> Any:
        shares_memory = getattr(parallel._backend, "supports_sharedmem", False)
        if not calls.is_watching() or shares_memory or parallel.n_jobs in (None, 1):
            return parallel_call(parallel, tasks)
        recorder, tasks = calls.active[0], iter(tasks)
        before = recorder.next()
        results: Iterable[Any] = [_as_in_a_worker(task) for task in [next(tasks, None)] if task]
        if recorder.next() > before + 1:
            results = chain(results, map(_as_in_a_worker, tasks))
        else:
            results = chain(results, parallel_call(parallel, tasks))
        return results if parallel.return_generator else list(results)

    return call


def _as_in_a_worker(task: Task) -> Any:
    """A worker gets copies of its arguments, and has a random state of its own."""
    function, args, kwargs = task
    states = random.getstate(), np.random.get_state()
    try:
        return function(*map(_copied, args), **{key: _copied(one) for key, one in kwargs.items()})
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def _copied(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except (TypeError, pickle.PicklingError):  # Such as a module, which a worker imports.
        return value

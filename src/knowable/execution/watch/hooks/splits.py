"""Splits, folds and draws of rows."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import numpy as np

from knowable.execution.watch.hooks import calls
from knowable.execution.watch.hooks.calls import Call
from knowable.execution.watch.hooks.patches import Patches
from knowable.execution.watch.lineage.user_data import is_table, length_of, take

# Leave-one-out would hold a number for each pair of rows. So beyond the first hundred, folds are
# held only up to a million numbers in all, which is leave-one-out on a thousand rows.
_FOLDS_ALWAYS_HELD = 100
_MOST_POSITIONS = 1_000_000


def install(patches: Patches) -> None:
    def model_selection(module: Any, patches: Patches) -> None:
        patches.functions(module, ["train_test_split"], _train_test_split)
        for splitter in vars(module._split).values():
            if isinstance(splitter, type) and "split" in vars(splitter):
                patches.set(splitter, "split", _watched_split(vars(splitter)["split"]))

    def utilities(module: Any, patches: Patches) -> None:
        patches.functions(module, ["resample"], _draw)

    def frames(module: Any, patches: Patches) -> None:
        patches.methods(module.DataFrame, ["sample"], _draw)

    patches.on_import("sklearn.model_selection", model_selection)
    patches.on_import("sklearn.utils", utilities)
    patches.on_import("pandas", frames)
    patches.on_import("polars", frames)


def _draw(call: Call) -> None:
    call.run()
    replaces = call.kwargs.get("replace", call.name == "resample")
    if replaces or call.kwargs.get("with_replacement"):
        call.recorder.run.draws.append((call.recorder.next(), call.stack))


def _train_test_split(call: Call) -> None:
    arrays, tracer, tape = call.args, call.recorder.tracer, call.recorder.tape
    if not arrays or len({length_of(array) for array in arrays}) > 1:
        return
    widest = max(arrays, key=lambda array: is_table(array) and np.prod(array.shape[1:]))
    whole = tracer.trace(widest, call.stack, [array for array in arrays if array is not widest])
    # One more array takes nothing from the random state, and shows where each row went.
    call.args = (*arrays, np.arange(len(whole)))
    *parts, first, second = call.run()
    call.result, sides = parts, [first, second]
    if tape and (as_before := tape.same_split(call.stack, sides, whole.rows)):
        sides = as_before
        parts = call.result = [take(array, side) for array in arrays for side in sides]
    for place, array in enumerate(arrays):
        # Labels are told by their values, and two sets of them can be the same.
        is_features = is_table(array) and (len(array.shape) > 1 or place < len(arrays) - 1)
        if array is widest or (is_features and np.prod(array.shape[1:]) > 1):
            table = whole if array is widest else tracer.beside(whole, array, call.stack)
            for side, part in zip(sides, parts[2 * place : 2 * place + 2], strict=True):
                tracer.follow(table, part, call.stack, side)


def _watched_split(split: Callable[..., Any]) -> Callable[..., Any]:
    """The folds that a library's own loop takes, and the same folds again in the runs of a proof."""

    @wraps(split)
    def watched(splitter: Any, *args: Any, **kwargs: Any) -> Any:
        call = calls.outer_call()
        if call and call.folds is None and call.name != "train_test_split":
            call.folds = []
            folds = split(splitter, *args, **kwargs)
            return _noted(_as_before(folds, call.recorder.tape, call.stack), call)
        if calls.is_watching() and calls.active[0].tape:
            return calls.observe(_own_loop, "split", split, (splitter, *args), kwargs)
        return split(splitter, *args, **kwargs)

    return watched


def _own_loop(call: Call) -> None:
    split = call.function
    call.folds = []
    # All at once, so that a splitter which calls its parent's `split` is recorded only once.
    call.function = lambda *args, **kwargs: list(split(*args, **kwargs))
    call.result = _as_before(call.run(), call.recorder.tape, call.stack)


def _as_before(folds: Any, tape: Any, stack: Any) -> Iterator[Any]:
    for fold in folds:
        yield tuple((tape and tape.same_split(stack, list(fold), None)) or fold)


def _noted(folds: Iterator[Any], call: Call) -> Iterator[Any]:
    assert call.folds is not None
    positions = 0
    for fold in folds:
        positions += sum(map(len, fold))
        if len(call.folds) < _FOLDS_ALWAYS_HELD or positions <= _MOST_POSITIONS:
            call.folds.append(fold)
        else:
            call.folds_left_out += 1
        yield fold

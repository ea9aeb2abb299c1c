"""Stands between the user's code and one library call, and changes nothing about that call."""

import inspect
import operator
import pkgutil
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, update_wrapper, wraps
from typing import Any

import numpy as np

from knowable.execution.watch.recorder import Recorder
from knowable.execution.watch.sites import Stack


@dataclass(eq=False)
class Call:
    """A call that the user's code is about to make. A handler looks at it, runs it, and looks again."""

    recorder: Recorder
    stack: Stack
    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    number_errors: dict[str, Any]
    """How the user's code wants numpy to treat a division by zero and the like."""
    result: Any = None
    has_run: bool = False
    error: BaseException | None = None
    inner: list[tuple[Any, str]] = field(default_factory=list)
    """The estimators whose methods the library called for it, and which methods."""
    folds: list[Any] | None = None
    """The folds of the first splitter that the library used for it."""
    folds_left_out: int = 0

    def argument(self, position: int | None, *names: str) -> Any:
        if position is not None and position < len(self.args):
            return self.args[position]
        return next((self.kwargs[name] for name in names if name in self.kwargs), None)

    def run(self) -> Any:
        self.has_run = True
        if self.recorder.tape:
            self.recorder.tape.same_random_state(self.stack)
        # Other threads of the script go on while this one is in the library.
        self.recorder.lock.release()
        _thread.is_ours = False
        try:
            with np.errstate(**self.number_errors):
                self.result = self.function(*self.args, **self.kwargs)
        except BaseException as error:
            self.error = error
            raise
        finally:
            _thread.is_ours = True
            self.recorder.lock.acquire()
        return self.result


Handler = Callable[[Call], None]


class _Thread(threading.local):
    call: Call | None = None
    """The observed call that this thread is inside. What a library does within it is its own affair."""
    is_ours = False


_thread = _Thread()
active: list[Recorder] = []
"""The recorder that is watching, if there is one."""


def outer_call() -> Call | None:
    """The observed call for which a library is now working."""
    return None if _thread.is_ours else _thread.call


def is_watching() -> bool:
    return bool(active) and _thread.call is None


def observe(
    handler: Handler, name: str, function: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    # A library's worker thread has no frame of the user's.
    if not is_watching() or not (stack := active[0].run.code.stack()):
        return function(*args, **kwargs)
    recorder = active[0]
    call = Call(recorder, stack, name, function, args, kwargs, dict(np.geterr()))
    _thread.call, _thread.is_ours = call, True
    try:
        with recorder.lock, np.errstate(all="ignore"):
            try:
                handler(call)
            except Exception as error:
                if call.error:
                    raise
                # The script must go on as it would without us. The report owns up to the gap.
                if not call.has_run:
                    call.run()
                cause = f"knowable could not follow {name} ({type(error).__name__})"
                recorder.run.blind_spots.setdefault(cause, stack)
                failures.append(error)
            return call.result if call.has_run else call.run()
    finally:
        _thread.call, _thread.is_ours = None, False
        call.error = None


failures: list[Exception] = []
"""For KNOWABLE_DEBUG, which raises the first of them once the script is over."""


class Observed:
    """A library's function, or an estimator's bound method. It is pickled as the original is."""

    def __init__(
        self, handler: Handler, function: Callable[..., Any], name: str, home: Any
    ) -> None:
        update_wrapper(self, function, updated=())
        self._parts = handler, function, name, home

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        handler, function, name, _ = self._parts
        return observe(handler, name, function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._parts[1], name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `inspect.isfunction` and `inspect.ismethod` answer as they would without us."""
        return type(self._parts[1])

    def __reduce_ex__(self, _: object) -> tuple[Any, ...]:
        *_, name, home = self._parts
        if isinstance(home, str):
            return pkgutil.resolve_name, (f"{home}:{name}",)
        return operator.attrgetter(name), (home,)

    def __eq__(self, other: object) -> bool:
        return bool(self._parts[1] == (other._parts[1] if type(other) is Observed else other))

    def __hash__(self) -> int:
        return hash(self._parts[1])

    def __repr__(self) -> str:
        return repr(self._parts[1])


def observed_method(handler: Handler, method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def observed(*args: Any, **kwargs: Any) -> Any:
        return observe(handler, method.__name__, method, args, kwargs)

    return observed


@cache
def parameter_names(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)

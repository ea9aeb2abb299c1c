"""Notices that a warehouse has stopped, even where the error was taken for bad input and passed over."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from knowable.errors import WarehouseError


class StoppedError(WarehouseError):
    """A limit was reached or the connection was lost. The query was not at fault."""


_watching: ContextVar[tuple[list[StoppedError], ...]] = ContextVar("stops", default=())


def stopped(why: str) -> StoppedError:
    """The error for an engine to raise."""
    error = StoppedError(why)
    for stops in _watching.get():
        stops.append(error)
    return error


@contextmanager
def never_passing_over_a_stop() -> Iterator[None]:
    """Work that went on after a stop has not seen all that it should, so this raises at its end."""
    stops: list[StoppedError] = []
    token = _watching.set((*_watching.get(), stops))
    try:
        yield
    finally:
        _watching.reset(token)
    if stops:
        raise stops[0]

"""What BigQuery bills, and the one limit that all the queries of a command share."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

GIGABYTE = 10**9
MEGABYTE = 2**20
"""As the service counts it. It rounds each query up to a whole one."""
LEAST_BILLED = 10 * MEGABYTE
"""For each query, and for each table that it names."""
RAISE_THE_LIMIT = "Raise max_gigabytes (--max-gigabytes)"


@dataclass
class Bill:
    limit: int
    spent: int = 0

    @property
    def left(self) -> int:
        return self.limit - self.spent


_shared: ContextVar[Bill | None] = ContextVar("bill", default=None)


def current_bill(max_gigabytes: float) -> Bill:
    """A new one, except inside `one_bill`."""
    return _shared.get() or Bill(int(max_gigabytes * GIGABYTE))


@contextmanager
def one_bill(max_gigabytes: float) -> Iterator[None]:
    """For a command that opens its sources several times."""
    token = _shared.set(current_bill(max_gigabytes))
    try:
        yield
    finally:
        _shared.reset(token)


def billed_for(processed: int, tables: int) -> int:
    return max(-(-processed // MEGABYTE) * MEGABYTE, LEAST_BILLED * max(1, tables))


def in_gigabytes(size: int) -> str:
    return f"{size / GIGABYTE:,.2f} GB"

"""Fits several of our own models at once, each on one thread."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Lock, RLock
from typing import TypeVar

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")

# With fewer rows, a fit is mostly Python, which threads cannot share.
_FEWEST_ROWS = 4000
_BLAS, _OPENMP = (ThreadpoolController().select(user_api=api) for api in ("blas", "openmp"))


class _SavedFilters:
    """The warnings' filters are the process's, so the first thread in saves them and the last out restores them."""

    def __init__(self) -> None:
        self._lock, self._users, self._saved = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._saved.enter_context(warnings.catch_warnings())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._saved.close()


_FILTERS = _SavedFilters()
# BLAS has one limit for the whole process, which only the thread that set it can take back.
_BLAS_OWNER = RLock()


@contextmanager
def one_thread() -> Iterator[None]:
    """On tables of this size a library's own threads gain little, and stall if a core is busy.

    Whatever is done to the warnings' filters inside is undone too.
    """
    with _FILTERS, _OPENMP.limit(limits=1), ExitStack() as owning:
        if _BLAS_OWNER.acquire(blocking=False):
            owning.callback(_BLAS_OWNER.release)
            owning.enter_context(_BLAS.limit(limits=1))
        yield


def fit_at_once(fit: Callable[[Task], Result], tasks: Iterable[Task], rows: int) -> list[Result]:
    """The results, in order, of fits to a sample of so many `rows`. They are the same on any number of cores."""
    # scikit-learn empties the filters for a moment, and what slips through then is not shown.
    with one_thread(), warnings.catch_warnings(record=True):
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        if rows < _FEWEST_ROWS:
            return list(map(fit, tasks))
        # With a thread more than cores, an odd fold out leaves no core idle.
        pool = ThreadPoolExecutor((os.cpu_count() or 1) + 1)
        try:
            return list(pool.map(fit, tasks))
        finally:
            pool.shutdown(cancel_futures=True)

"""Fits several of our own models at once, each on one thread."""

import os
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")

# With fewer rows, a fit is mostly Python, which threads cannot share.
_FEWEST_ROWS = 4000
_LIBRARIES = ThreadpoolController()


def one_thread() -> Any:
    """On tables of this size a library's own threads gain little, and stall if a core is busy."""
    return _LIBRARIES.limit(limits=1)


def fit_at_once(fit: Callable[[Task], Result], tasks: Iterable[Task], rows: int) -> list[Result]:
    """The results, in order, of fits to a sample of so many `rows`. They are the same on any number of cores."""
    # The limit and the filters are restored once, here, however the workers' own interleave.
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
